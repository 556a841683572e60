//! The types of the options whose value is one of a few words.

use std::time::Duration;

use serde::{Deserialize, Serialize};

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

/// The rules by which a compaction chooses its work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Rules {
    /// Those of Spark's `rewrite_data_files`, which leave the table as tidy as one run can.
    Spark,
    /// Only the work that pays over many runs.
    Economical,
}

/// The cheapest way by which rows may reach their new file, when they are not sorted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Method {
    /// Healthy row groups are copied, with the statistics that their writer gave them.
    #[default]
    Auto,
    /// Pages are merged or spliced, and all statistics computed afresh.
    Merge,
    /// Every value is decoded to Arrow, and encoded again.
    Arrow,
}

/// The engine that does the work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Engine {
    /// icepress itself.
    #[default]
    Native,
    /// Athena's `OPTIMIZE` or `VACUUM`.
    Athena,
    /// Spark's `rewrite_data_files`, on EMR on EC2.
    EmrEc2,
    /// Spark's `rewrite_data_files`, on EMR on EKS.
    EmrEks,
}

/// Which file groups go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum JobOrder {
    /// No order is promised.
    None,
    /// The smallest groups go first.
    BytesAsc,
    /// The largest groups go first.
    BytesDesc,
    /// The groups with the fewest files go first.
    FilesAsc,
    /// The groups with the most files go first.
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

/// The age that switches a step on, or the word that overrides such an age from another source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum AgeOrOff {
    /// The step is not taken.
    Off,
    /// The step is taken, with this age.
    Age(Duration),
}

/// The moment from which row retention counts a row's age.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum RowTtlFrom {
    /// The last commit that added rows, so that a table whose writer has stalled keeps its own.
    #[default]
    LastWrite,
    /// The present.
    Clock,
}

impl AgeOrOff {
    /// The age that an option gives, in milliseconds, unless the option is unset or off.
    pub(crate) fn millis(option: Option<Self>) -> Option<i64> {
        match option? {
            Self::Off => None,
            Self::Age(age) => Some(age.as_millis() as i64),
        }
    }
}
