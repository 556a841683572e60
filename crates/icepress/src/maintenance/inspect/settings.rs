//! Says what value each option has on a table, and where that value comes from.

use std::time::Duration;

use crate::compaction::model::Settings;
use crate::options::{Layer, OptionInfo, Options};
use crate::report::inspection::Setting;
use crate::runtime::error::Result;
use crate::runtime::units::{format_age, format_size};
use crate::spec::config::TableConfig;

/// The source of a value that nobody has set.
const DEFAULT_SOURCE: &str = "default";
/// The value of an option that nobody has set, and whose help states no default.
const NOT_SET: &str = "not set";

// The standard table properties that stand in for an option: Iceberg's, and then Athena's.
const TARGET_SIZE_KEYS: [&str; 2] = [
    "write.target-file-size-bytes",
    "write_target_data_file_size_bytes",
];
const SNAPSHOT_AGE_KEYS: [&str; 2] = [
    "history.expire.max-snapshot-age-ms",
    "vacuum_max_snapshot_age_seconds",
];
const SNAPSHOT_COUNT_KEYS: [&str; 2] = [
    "history.expire.min-snapshots-to-keep",
    "vacuum_min_snapshots_to_keep",
];

/// Gives the value and the source of every option, in the order of [`Options::ALL`]. `settings` are
/// the options as a compaction of the table would take them.
pub(super) fn explain(
    options: &Options,
    table: &TableConfig,
    settings: &Settings,
) -> Result<Vec<Setting>> {
    let layers = options.layers(table)?;
    let resolved = options.resolve(table)?;
    let derived = derived_settings(table, settings)?;

    let mut explained = Vec::new();
    for option in Options::ALL {
        if let Some(setting) = given_setting(option.name, &layers, &resolved) {
            explained.push(setting);
        } else if let Some(setting) = derived.iter().find(|setting| setting.name == option.name) {
            explained.push(setting.clone());
        } else {
            explained.push(default_setting(option));
        }
    }
    Ok(explained)
}

/// The value that the caller, an `icepress.*` property or the policy gives an option, if one does.
fn given_setting(name: &'static str, layers: &[Layer], resolved: &Options) -> Option<Setting> {
    // A layer's value may have been set aside, as `binpack` is beneath a sort order.
    resolved.get(name)?;

    for layer in layers {
        if let Some(value) = layer.options.get(name) {
            return Some(Setting {
                name,
                value,
                source: layer.source,
            });
        }
    }
    None
}

/// The values that follow from the table's standard properties, or from other options.
fn derived_settings(table: &TableConfig, settings: &Settings) -> Result<Vec<Setting>> {
    let mut derived = vec![Setting {
        name: "target-file-size-bytes",
        value: format_size(settings.target_file_size),
        source: source_among(table, TARGET_SIZE_KEYS),
    }];

    let mut by_rule = vec![
        ("min-file-size-bytes", format_size(settings.min_file_size)),
        ("max-file-size-bytes", format_size(settings.max_file_size)),
        ("max-chunk-size-bytes", format_size(settings.max_chunk_size)),
        (
            "convert-equality-deletes",
            settings.converts_equality_deletes.to_string(),
        ),
        ("read-cold-files", (!settings.avoids_cold_files).to_string()),
    ];
    match settings.tiers {
        Some(tiers) => by_rule.push(("max-small-files", tiers.max_small_files.to_string())),
        None => by_rule.push(("rules", "spark".to_owned())),
    }
    for (name, value) in by_rule {
        derived.push(Setting {
            name,
            value,
            source: DEFAULT_SOURCE,
        });
    }

    let (age_ms, count) = table.declared_retention()?;
    if let Some(age_ms) = age_ms {
        derived.push(Setting {
            name: "expire-older-than",
            value: format_age(Duration::from_millis(age_ms as u64)),
            source: source_among(table, SNAPSHOT_AGE_KEYS),
        });
    }
    if let Some(count) = count {
        derived.push(Setting {
            name: "retain-last",
            value: count.to_string(),
            source: source_among(table, SNAPSHOT_COUNT_KEYS),
        });
    }
    Ok(derived)
}

/// The first of these properties that the table has, or else [`DEFAULT_SOURCE`].
fn source_among(table: &TableConfig, keys: [&'static str; 2]) -> &'static str {
    let declared = keys.into_iter().find(|key| table.property(key).is_some());
    declared.unwrap_or(DEFAULT_SOURCE)
}

fn default_setting(option: &OptionInfo) -> Setting {
    Setting {
        name: option.name,
        value: option.default_text().unwrap_or(NOT_SET).to_owned(),
        source: DEFAULT_SOURCE,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;
    use crate::testing::samples::{history, options};

    /// An option's value and source, as `value (source)`.
    fn shown(name: &str, pairs: &[(&str, &str)], properties: Json) -> String {
        let table = history([], json!({"properties": properties})).config;
        let settings = Settings::new(&Options::default(), &table).unwrap();

        let explained = explain(&options(pairs), &table, &settings).unwrap();
        let setting = explained
            .iter()
            .find(|setting| setting.name == name)
            .unwrap();
        format!("{} ({})", setting.value, setting.source)
    }

    #[test]
    fn a_default_is_shown_in_the_words_of_the_help() {
        let by_default = |name: &str| shown(name, &[], json!({}));
        assert_eq!(by_default("orphans-older-than"), "3 days (default)");
        assert_eq!(by_default("expire-older-than"), "5 days (default)");
        assert_eq!(by_default("max-files-to-rewrite"), "no limit (default)");
        assert_eq!(by_default("where"), "not set (default)");
    }

    #[test]
    fn a_size_that_follows_from_the_target_is_worked_out() {
        let minimum = shown("min-file-size-bytes", &[], json!({}));
        assert_eq!(minimum, "384.0 MiB (default)");
    }

    #[test]
    fn the_source_is_the_first_that_gives_a_value() {
        let mut properties = json!({"vacuum_min_snapshots_to_keep": "2"});
        let kept = shown("retain-last", &[], properties.clone());
        assert_eq!(kept, "2 (vacuum_min_snapshots_to_keep)");

        properties["icepress.retain-last"] = json!("3");
        let kept = shown("retain-last", &[], properties.clone());
        assert_eq!(kept, "3 (table property)");

        let kept = shown("retain-last", &[("retain-last", "4")], properties);
        assert_eq!(kept, "4 (option)");
    }

    #[test]
    fn a_strategy_that_a_sort_order_sets_aside_is_not_shown() {
        let properties = json!({"icepress.strategy": "binpack"});
        let strategy = shown("strategy", &[("sort-order", "id")], properties);
        assert_eq!(strategy, "auto (default)");
    }
}
