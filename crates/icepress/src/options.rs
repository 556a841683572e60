//! The options that flags, execution input and table properties share.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::units::{parse_age, parse_count, parse_size, parse_switch};

/// Options that describe one run. Left on a table, they would make every run rewrite it, keep to part
/// of it, or go without a guard.
const NOT_PROPERTIES: [&str; 5] = ["rewrite-all", "where", "branch", "allow-recent-orphans", "allow-mass-deletion"];

const MIN_ORPHAN_AGE: Duration = Duration::from_hours(24);

/// An option's name and description, for building a front end.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct OptionInfo {
    /// The name, with hyphens.
    pub name: &'static str,
    /// A word for its value, or none if it is a switch.
    pub value_name: Option<&'static str>,
    /// What it does.
    pub help: &'static str,
    scope: Scope,
}

/// The operations that an option matters to.
#[derive(Clone, Copy, Debug)]
enum Scope {
    Compact,
    Manifests,
    Expire,
    Orphans,
    Maintain,
    /// Those that add a snapshot.
    Snapshots,
    /// Those that delete files.
    Deletion,
}

impl OptionInfo {
    /// Whether it matters to `compact`, `manifests`, `expire`, `orphans` or `maintain`.
    pub fn is_for(&self, operation: &str) -> bool {
        matches!(
            (self.scope, operation),
            (_, "maintain")
                | (Scope::Compact | Scope::Snapshots, "compact")
                | (Scope::Manifests | Scope::Snapshots, "manifests")
                | (Scope::Expire | Scope::Deletion, "expire")
                | (Scope::Orphans | Scope::Deletion, "orphans")
        )
    }
}

/// How a kind of value is read.
struct Syntax<T> {
    value_name: Option<&'static str>,
    expected: &'static str,
    parse: fn(&str) -> Option<T>,
}

const SIZE: Syntax<u64> =
    Syntax { value_name: Some("SIZE"), expected: "a size such as 512MB or 536870912", parse: parse_size };
const POSITIVE_SIZE: Syntax<u64> = Syntax {
    expected: "a size above zero, such as 512MB or 536870912",
    parse: |text| parse_size(text).filter(|&size| size > 0),
    ..SIZE
};
const COUNT: Syntax<u64> = Syntax {
    value_name: Some("N"),
    expected: "a whole number above zero",
    parse: |text| parse_count(text).filter(|&count| count > 0),
};
const RATIO: Syntax<f64> = Syntax {
    value_name: Some("RATIO"),
    expected: "a number above 0 and at most 1",
    parse: |text| text.trim().parse().ok().filter(|&ratio| ratio > 0.0 && ratio <= 1.0),
};
const AGE: Syntax<Duration> =
    Syntax { value_name: Some("AGE"), expected: "an age such as 36h or `5 days`", parse: parse_age };
const SWITCH: Syntax<bool> = Syntax { value_name: None, expected: "true or false", parse: parse_switch };
const NAME: Syntax<String> = Syntax {
    value_name: Some("NAME"),
    expected: "a name",
    parse: |text| Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
};
const EXPRESSION: Syntax<String> = Syntax { value_name: Some("EXPR"), expected: "an SQL condition", ..NAME };
const ORDER: Syntax<String> = Syntax { value_name: Some("ORDER"), expected: "a list of columns", ..NAME };
const STRATEGY: Syntax<Strategy> =
    Syntax { value_name: Some("NAME"), expected: "auto, binpack, sort or zorder", parse: parse_word };
const JOB_ORDER: Syntax<JobOrder> = Syntax {
    value_name: Some("ORDER"),
    expected: "none, bytes-asc, bytes-desc, files-asc or files-desc",
    parse: parse_word,
};
const SPEC: Syntax<OutputSpec> = Syntax {
    value_name: Some("ID"),
    expected: "a partition spec's id, or `current`",
    parse: |text| text.trim().parse().ok().map(OutputSpec::Id).or_else(|| parse_word(text)),
};

macro_rules! options {
    ($(#[doc = $help:literal] $scope:ident $name:literal $field:ident: $type:ty = $syntax:ident,)*) => {
        /// What the caller asked for. What is not set here comes from the table's `icepress.*`
        /// properties, then its standard properties, then the defaults.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub struct Options {
            $(#[doc = $help] #[serde(default, skip_serializing_if = "Option::is_none")] pub $field: Option<$type>,)*
        }

        impl Options {
            /// Every option.
            pub const ALL: &[OptionInfo] =
                &[$(OptionInfo { name: $name, scope: Scope::$scope, value_name: $syntax.value_name, help: $help.trim_ascii() },)*];

            /// Sets an option from text. The name may have hyphens or underscores.
            pub fn set(&mut self, name: &str, text: &str) -> Result<()> {
                let wrong = |expected| Error::invalid(format!("{name} must be {expected}, not `{text}`"));
                match name.replace('_', "-").as_str() {
                    $($name => self.$field = Some(($syntax.parse)(text).ok_or_else(|| wrong($syntax.expected))?),)*
                    _ => return Err(Self::unknown(name, &[])),
                }
                Ok(())
            }

            fn or(self, fallback: Self) -> Self {
                Self { $($field: self.$field.or(fallback.$field),)* }
            }
        }
    };
}

options! {
    /// binpack, sort, zorder, or auto: sort if there is a sort order [default: auto]
    Compact "strategy" strategy: Strategy = STRATEGY,
    /// Such as 'a DESC, bucket(16, b)' or 'zorder(a, b)' [default: the table's sort order]
    Compact "sort-order" sort_order: String = ORDER,
    /// Sort a file again once overlapping files bring it this share of its rows [default: 0.15]
    Compact "overlap-threshold" overlap_threshold: f64 = RATIO,
    /// Consider only the files that may hold a row for which this SQL condition is true
    Compact "where" filter: String = EXPRESSION,
    /// The branch to maintain [default: main]
    Snapshots "branch" branch: String = NAME,
    /// Rewrite every file, whatever its size
    Compact "rewrite-all" rewrite_all: bool = SWITCH,
    /// The size of the new files [default: write.target-file-size-bytes, else 512 MiB]
    Compact "target-file-size-bytes" target_file_size_bytes: u64 = POSITIVE_SIZE,
    /// Smaller files are candidates [default: 0.75 of the target]
    Compact "min-file-size-bytes" min_file_size_bytes: u64 = SIZE,
    /// Larger files are candidates [default: 1.8 times the target]
    Compact "max-file-size-bytes" max_file_size_bytes: u64 = POSITIVE_SIZE,
    /// This many candidates in a partition are always worth rewriting [default: 5]
    Compact "min-input-files" min_input_files: u64 = COUNT,
    /// Rewrite a file to which this many delete files apply [default: no limit]
    Compact "delete-file-threshold" delete_file_threshold: u64 = COUNT,
    /// Rewrite a file once this share of its rows is deleted [default: 0.3]
    Compact "delete-ratio-threshold" delete_ratio_threshold: f64 = RATIO,
    /// Retire a partition's equality delete files once it has this many [default: 10]
    Compact "equality-delete-file-threshold" equality_delete_file_threshold: u64 = COUNT,
    /// Move the rows of every other partition spec to this one
    Compact "output-spec-id" output_spec_id: OutputSpec = SPEC,
    /// The most bytes that are judged together as one file group [default: 100 GiB]
    Compact "max-file-group-size-bytes" max_file_group_size_bytes: u64 = POSITIVE_SIZE,
    /// The most files in one file group [default: no limit]
    Compact "max-file-group-input-files" max_file_group_input_files: u64 = COUNT,
    /// The most files that one run rewrites [default: no limit]
    Compact "max-files-to-rewrite" max_files_to_rewrite: u64 = COUNT,
    /// Which file groups go first [default: none]
    Compact "rewrite-job-order" rewrite_job_order: JobOrder = JOB_ORDER,
    /// The most chunks that one process rewrites at once [default: 5]
    Compact "max-concurrent-file-group-rewrites" max_concurrent_file_group_rewrites: u64 = COUNT,
    /// The most input bytes in one chunk [default: 4 GiB, or twice the target if that is more]
    Compact "max-chunk-size-bytes" max_chunk_size_bytes: u64 = POSITIVE_SIZE,
    /// Refuse a table whose live files are larger than this in all [default: no limit]
    Compact "max-table-size-bytes" max_table_size_bytes: u64 = SIZE,
    /// The memory that one process uses for rewriting [default: 1 GiB]
    Compact "memory-budget-bytes" memory_budget_bytes: u64 = POSITIVE_SIZE,
    /// The room in the temporary folder that one process uses for sorting [default: 16 GiB]
    Compact "disk-budget-bytes" disk_budget_bytes: u64 = SIZE,
    /// Merge small manifests once there are this many of one kind [default: 2, or 10 under maintain]
    Manifests "min-input-manifests" min_input_manifests: u64 = COUNT,
    /// Snapshots older than this may expire [default: history.expire.max-snapshot-age-ms, else 5 days]
    Expire "expire-older-than" expire_older_than: Duration = AGE,
    /// Keep at least this many snapshots of each branch [default: history.expire.min-snapshots-to-keep, else 1]
    Expire "retain-last" retain_last: u64 = COUNT,
    /// For this long, keep what a Flink job needs to restore a checkpoint [default: 35 days]
    Deletion "flink-checkpoint-age" flink_checkpoint_age: Duration = AGE,
    /// Only files older than this can be orphans. It must exceed the longest write [default: 3 days]
    Orphans "orphans-older-than" orphans_older_than: Duration = AGE,
    /// Accept an orphan age under 24 hours, which can delete the files of a write in progress
    Orphans "allow-recent-orphans" allow_recent_orphans: bool = SWITCH,
    /// Go on even if most of the table's objects look orphaned
    Orphans "allow-mass-deletion" allow_mass_deletion: bool = SWITCH,
    /// How often to look for orphans [default: 24 hours]
    Maintain "orphans-interval" orphans_interval: Duration = AGE,
}

/// How rows are laid out in the new files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Strategy {
    /// Sorts if the options or the table give an order.
    Auto,
    /// Rows keep their order.
    #[serde(alias = "bin-pack")]
    Binpack,
    /// Rows are sorted.
    Sort,
    /// Rows are clustered on several columns at once.
    #[serde(alias = "z-order")]
    Zorder,
}

/// Which file groups go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum JobOrder {
    /// No order is promised.
    None,
    /// The smallest.
    BytesAsc,
    /// The largest.
    BytesDesc,
    /// Those with the fewest files.
    FilesAsc,
    /// Those with the most files.
    FilesDesc,
}

/// The partition spec that rows are moved to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum OutputSpec {
    /// The table's default spec.
    Current,
    /// The spec with this id.
    Id(i32),
}

impl Options {
    /// The error for a name that is neither an option nor one of a front end's `other` keys.
    /// It names the nearest that is.
    pub fn unknown(name: &str, other: &[&str]) -> Error {
        let separator = if name.contains('-') && other.is_empty() { "-" } else { "_" };
        let known = other.iter().copied().chain(Self::ALL.iter().map(|option| option.name));
        let known: Vec<String> = known.map(|known| known.replace(['-', '_'], separator)).collect();
        let letters = |text: &str| text.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "");
        let likeness = |known: &String| strsim::jaro_winkler(&letters(known), &letters(name));
        let hint = match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
            Some(nearest) if likeness(nearest) > 0.75 => format!("did you mean `{nearest}`?"),
            _ => format!("the known ones are {}", known.join(", ")),
        };
        Error::invalid(format!("there is no option `{name}`; {hint}"))
    }

    /// Refuses options that contradict each other, or are unsafe on any table.
    pub(crate) fn check(&self) -> Result<()> {
        if self.strategy == Some(Strategy::Binpack) && self.sort_order.is_some() {
            return Err(Error::invalid("the strategy binpack keeps rows in their order, so it takes no sort-order"));
        }
        self.check_orphan_age()
    }

    pub(crate) fn check_orphan_age(&self) -> Result<()> {
        if self.orphans_older_than.is_some_and(|age| age < MIN_ORPHAN_AGE) && self.allow_recent_orphans != Some(true) {
            return Err(Error::invalid(
                "an orphan age under 24 hours can delete the files of a write in progress; allow-recent-orphans accepts that",
            ));
        }
        Ok(())
    }

    /// Fills what is not set from a table's `icepress.*` properties.
    pub(crate) fn or_properties(&self, properties: &BTreeMap<String, String>) -> Result<Self> {
        let mut from_table = Self::default();
        for (key, value) in properties {
            let Some(name) = key.strip_prefix("icepress.") else { continue };
            let outcome = if NOT_PROPERTIES.contains(&name.replace('_', "-").as_str()) {
                Err(Error::invalid("this option can be given only for one run"))
            } else {
                from_table.set(name, value)
            };
            outcome.map_err(|error| Error::refused(format!("table property {key}: {error}")))?;
        }
        Ok(self.clone().or(from_table))
    }
}

fn parse_word<T: serde::de::DeserializeOwned>(text: &str) -> Option<T> {
    serde_json::from_value(text.trim().to_ascii_lowercase().replace('_', "-").into()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misspelt_name_gets_the_right_one_in_its_own_style() {
        let message = |name| Options::default().set(name, "1").unwrap_err().to_string();
        assert!(message("min_input_file").contains("`min_input_files`"));
        assert!(message("target-file-size").contains("`target-file-size-bytes`"));
        assert!(Options::unknown("dryRun", &["table", "dry_run"]).to_string().contains("`dry_run`"));
    }

    #[test]
    fn what_the_caller_set_wins_over_table_properties() {
        let properties = [("icepress.min-input-files", "3"), ("icepress.max-table-size-bytes", "1 KB"), ("owner", "x")];
        let properties = properties.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
        let options = Options { min_input_files: Some(9), ..Options::default() }.or_properties(&properties).unwrap();
        assert_eq!((options.min_input_files, options.max_table_size_bytes), (Some(9), Some(1024)));
    }

    #[test]
    fn rewrite_all_cannot_be_left_on_a_table() {
        let properties = [("icepress.rewrite-all".to_owned(), "true".to_owned())].into();
        assert!(Options::default().or_properties(&properties).is_err());
    }
}
