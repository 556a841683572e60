//! What [`Table::inspect`](crate::Table::inspect) tells.

use serde::Serialize;

use super::{CleanupReport, Report};
use crate::catalog::TableName;

/// A table's health, its settings, and what the next run would do.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// Its name.
    pub table: TableName,
    /// Its live data files.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// Their rows, before deletes.
    pub rows: u64,
    /// A histogram of their sizes.
    pub file_sizes: Vec<SizeClass>,
    /// The partitions that most need compacting.
    pub worst_partitions: Vec<PartitionLoad>,
    /// Its live delete files.
    pub deletes: DeleteLoad,
    /// Its history.
    pub snapshots: Snapshots,
    /// What the next run's expiry would free. Orphans are not counted.
    pub reclaimable_bytes: u64,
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
    /// How many there are.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
}

/// One partition's files.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct PartitionLoad {
    /// Its values, as people read them.
    pub partition: String,
    /// Its data files.
    pub files: u64,
    /// Those under the minimum size.
    pub small_files: u64,
    /// The size of its data files.
    pub bytes: u64,
    /// Its delete files.
    pub delete_files: u64,
}

/// Delete files, by kind.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct DeleteLoad {
    /// Position delete files.
    pub position_files: u64,
    /// Equality delete files.
    pub equality_files: u64,
    /// Deletion vectors.
    pub vectors: u64,
    /// The positions and keys in them all.
    pub rows: u64,
    /// Their size.
    pub bytes: u64,
}

/// A table's snapshots. Times are in milliseconds since the Unix epoch.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Snapshots {
    /// How many there are.
    pub count: u64,
    /// When the oldest was made.
    pub oldest_ms: Option<i64>,
    /// When the newest was.
    pub newest_ms: Option<i64>,
    /// How many the next run would expire.
    pub expirable: u64,
}

/// One option.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Setting {
    /// Its name, with hyphens.
    pub name: &'static str,
    /// Its value, as it would be typed.
    pub value: String,
    /// Where that comes from.
    pub source: &'static str,
}

/// What maintenance would do now.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NextRun {
    /// In words.
    pub message: String,
    /// The compaction, as a dry run reports it.
    pub compaction: Option<Report>,
    /// The merge of manifests that would follow it.
    pub manifests: Option<CleanupReport>,
    /// The expiry that would follow that, with each file that it would delete.
    pub expire: Option<CleanupReport>,
    /// The removal of orphans that would come last, with each file that it would delete.
    pub orphans: Option<CleanupReport>,
    /// What it would cost on AWS.
    pub estimated_cost_usd: f64,
}
