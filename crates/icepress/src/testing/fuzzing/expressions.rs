//! The target for the text that users type: filters, patterns and the values of options.

use super::fixtures::{NOW_MS, SPECS, TABLE, partition_value};
use crate::compaction::model::Settings;
use crate::expr::filter::Filter;
use crate::maintenance::Pattern;
use crate::options::Options;
use crate::spec::manifest::DataFile;
use crate::spec::partition::Partition;

/// Options whose values each have a different syntax.
const OPTION_NAMES: [&str; 6] = [
    "sort-order",
    "target-file-size-bytes",
    "quiet-time",
    "min-input-files",
    "blackout",
    "time-zone",
];

/// Reads the input as a filter, as a list of table patterns, and as the value of several options.
pub fn expressions(data: &[u8]) {
    let Ok(text) = str::from_utf8(data) else {
        return;
    };
    use_as_filter(text);
    let _ = Pattern::list(text);
    for name in OPTION_NAMES {
        use_as_option(name, text);
    }
}

fn use_as_filter(text: &str) {
    let Ok(filter) = Filter::parse(text, &TABLE.config, 0) else {
        return;
    };
    for spec_id in 0..SPECS {
        let partition = Partition {
            spec_id,
            values: vec![partition_value()],
        };
        let file = DataFile {
            partition,
            ..DataFile::default()
        };
        filter.may_match(&TABLE.config, &file);
    }
}

fn use_as_option(name: &str, text: &str) {
    let mut options = Options::default();
    if options.set(name, text).is_ok() {
        let _ = options.get(name);
        let _ = options.blackout_end_ms(NOW_MS);
        let _ = Settings::new(&options, &TABLE.config);
    }
}
