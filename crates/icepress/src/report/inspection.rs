//! What [`Table::inspect`](crate::Table::inspect) tells.

use serde::Serialize;

use super::cleanup::{CleanupReport, CleanupReports};
use super::compaction::Report;
use crate::catalog::TableName;

/// A table's health, its settings, and what the next run would do.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// The table's name.
    pub table: TableName,
    /// The number of live data files.
    pub files: u64,
    /// The size of the live data files.
    pub bytes: u64,
    /// The rows of the live data files, before deletes are applied.
    pub rows: u64,
    /// A histogram of the sizes of the live data files.
    pub file_sizes: Vec<SizeClass>,
    /// The partitions that most need compacting.
    pub worst_partitions: Vec<PartitionLoad>,
    /// The table's live delete files.
    pub deletes: DeleteLoad,
    /// The number and the age of the table's snapshots.
    pub snapshots: Snapshots,
    /// What each tag, and each branch but the maintained one, keeps in storage.
    pub refs: Vec<RefLoad>,
    /// The bytes that the next run's expiry would free. Orphans are not counted.
    pub reclaimable_bytes: u64,
    /// What maintenance has written and cost lately.
    pub recent_runs: RecentRuns,
    /// The options that are in force.
    pub settings: Vec<Setting>,
    /// What maintenance would do now.
    pub next_run: NextRun,
}

/// The data files within one range of sizes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SizeClass {
    /// The range, in words.
    pub label: String,
    /// The number of data files in the range.
    pub files: u64,
    /// The size of the data files in the range, added up.
    pub bytes: u64,
}

/// One partition's files.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct PartitionLoad {
    /// The partition's values, as people read them.
    pub partition: String,
    /// The number of data files in the partition.
    pub files: u64,
    /// The number of data files that are under the minimum size.
    pub small_files: u64,
    /// The size of the partition's data files.
    pub bytes: u64,
    /// The number of delete files in the partition.
    pub delete_files: u64,
}

/// Delete files, by kind.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct DeleteLoad {
    /// The number of position delete files.
    pub position_files: u64,
    /// The number of equality delete files.
    pub equality_files: u64,
    /// The number of deletion vectors.
    pub vectors: u64,
    /// The number of positions and keys in the deletes of all kinds.
    pub rows: u64,
    /// The size of the deletes of all kinds.
    pub bytes: u64,
}

/// A table's snapshots. Times are in milliseconds since the Unix epoch.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Snapshots {
    /// The number of snapshots.
    pub count: u64,
    /// When the oldest snapshot was made.
    pub oldest_ms: Option<i64>,
    /// When the newest snapshot was made.
    pub newest_ms: Option<i64>,
    /// The number of snapshots that the next run would expire.
    pub expirable: u64,
}

/// The data files and delete files that a ref's snapshot has, and the maintained branch's head has
/// not.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RefLoad {
    /// The ref's name.
    pub name: String,
    /// `tag` or `branch`.
    pub kind: &'static str,
    /// The ref's snapshot.
    pub snapshot_id: String,
    /// When expiry may remove the ref, in milliseconds since the Unix epoch, if it ever may.
    pub expires_ms: Option<i64>,
    /// The number of the files.
    pub files: u64,
    /// The size of the files.
    pub bytes: u64,
    /// The size of those that no other ref has.
    pub bytes_alone: u64,
}

/// The totals of the runs of the last thirty days. A table's first run is left out, since it meets a
/// backlog.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct RecentRuns {
    /// The number of runs.
    pub runs: u64,
    /// When the totals start, in milliseconds since the Unix epoch, if there are any runs.
    pub since_ms: Option<i64>,
    /// The size of the data files and delete files that writers added.
    pub bytes_arrived: u64,
    /// The size of the data files and delete files that the runs added.
    pub bytes_written: u64,
    /// The bytes written for each that arrived, if any did.
    pub write_ratio: Option<f64>,
    /// An estimate of what thirty days at this rate would cost on AWS, in US dollars.
    pub estimated_monthly_cost_usd: Option<f64>,
}

/// The value that one option has for a table.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Setting {
    /// The option's name, with hyphens.
    pub name: &'static str,
    /// The option's value, as it would be typed.
    pub value: String,
    /// Where the value comes from.
    pub source: &'static str,
}

/// What maintenance would do now.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NextRun {
    /// What the run would do, in words.
    pub message: String,
    /// The compaction, as a dry run reports it.
    pub compaction: Option<Report>,
    /// The merge of manifests that would follow the compaction.
    pub manifests: Option<CleanupReport>,
    /// The expiry that would follow the merge, with each file that it would delete.
    pub expire: Option<CleanupReport>,
    /// The removal of orphans that would follow, with each file that it would delete.
    pub orphans: Option<CleanupReport>,
    /// The further steps that are switched on, such as row retention.
    #[serde(skip_serializing_if = "CleanupReports::is_empty")]
    pub lifecycle: CleanupReports,
    /// An estimate of what the run would cost on AWS, in US dollars.
    pub estimated_cost_usd: f64,
}
