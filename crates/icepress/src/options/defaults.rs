//! The values that hold when nobody sets an option. Each constant is named after its option.
//!
//! The table of options states each of them in words, and its tests hold the words to the values.
//! Three kinds of default have no constant: a switch is off, a limit is absent, and an enum that
//! implements [`Default`] takes that value.

use std::time::Duration;

use chrono_tz::Tz;

use super::values::{JobOrder, Rules, Strategy};
use crate::spec::metadata::MAIN;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
const TIB: u64 = 1 << 40;

// Compaction.

/// The rules of a run of `maintain`. `compact` has Spark's.
pub(crate) const RULES: Rules = Rules::Economical;
pub(crate) const STRATEGY: Strategy = Strategy::Auto;
pub(crate) const OVERLAP_THRESHOLD: f64 = 0.15;
/// The share of its rows that overlapping files must bring a file under the economical rules,
/// unless `overlap-threshold` is set. A row is then sorted about three times in full-sized files.
pub(crate) const ECONOMICAL_OVERLAP_ROWS: f64 = 0.5;
pub(crate) const BRANCH: &str = MAIN;
/// The target size on a table whose properties give none.
pub(crate) const TARGET_FILE_SIZE_BYTES: u64 = 512 * MIB;
/// The default of `min-file-size-bytes`, as a multiple of the target.
pub(crate) const MIN_FILE_SIZE_RATIO: f64 = 0.75;
/// The default of `max-file-size-bytes`, as a multiple of the target.
pub(crate) const MAX_FILE_SIZE_RATIO: f64 = 1.8;
pub(crate) const MIN_INPUT_FILES: u64 = 5;
/// The default of `max-small-files`, unless `min-input-files` is more.
pub(crate) const MAX_SMALL_FILES: u64 = 6;
pub(crate) const LAST_MERGE_AFTER: Duration = Duration::from_hours(24);
pub(crate) const DELETE_RATIO_THRESHOLD: f64 = 0.3;
pub(crate) const EQUALITY_DELETE_FILE_THRESHOLD: u64 = 10;
pub(crate) const MAX_FILE_GROUP_SIZE_BYTES: u64 = 100 * GIB;
/// The limit of a run of `maintain`. `compact` has none.
pub(crate) const MAX_BYTES_PER_RUN: u64 = TIB;
pub(crate) const QUIET_TIME: Duration = Duration::ZERO;
pub(crate) const REWRITE_JOB_ORDER: JobOrder = JobOrder::None;
pub(crate) const MAX_CONCURRENT_FILE_GROUP_REWRITES: u64 = 5;
/// The default of `max-chunk-size-bytes`, unless twice the target is more.
pub(crate) const MAX_CHUNK_SIZE_BYTES: u64 = 4 * GIB;
pub(crate) const MEMORY_BUDGET_BYTES: u64 = GIB;
pub(crate) const DISK_BUDGET_BYTES: u64 = 16 * GIB;

// Clean-up.

pub(crate) const MIN_INPUT_MANIFESTS: u64 = 2;
/// Every merge of manifests adds a snapshot, so `maintain` waits until it is worth one.
pub(crate) const MIN_INPUT_MANIFESTS_UNDER_MAINTAIN: u64 = 10;
/// The age of the snapshots to keep on a table whose properties give none.
pub(crate) const EXPIRE_OLDER_THAN: Duration = days(5);
/// The count of the snapshots to keep on a table whose properties give none.
pub(crate) const RETAIN_LAST: u64 = 1;
pub(crate) const FLINK_CHECKPOINT_AGE: Duration = days(35);
pub(crate) const ORPHANS_OLDER_THAN: Duration = days(3);

// Runs of `maintain`.

pub(crate) const EXPIRY_INTERVAL: Duration = Duration::from_hours(24);
pub(crate) const ORPHANS_INTERVAL: Duration = Duration::from_hours(24);
pub(crate) const COMPACTION: bool = true;
pub(crate) const MANIFEST_MERGING: bool = true;
pub(crate) const EXPIRY: bool = true;
pub(crate) const ORPHAN_REMOVAL: bool = true;
pub(crate) const TIME_ZONE: Tz = chrono_tz::UTC;
pub(crate) const MAX_BYTES_PER_DAY: u64 = 2 * TIB;
pub(crate) const DUE_AFTER_COMMITS: u64 = 20;
pub(crate) const DUE_AFTER: Duration = Duration::from_hours(6);
pub(crate) const MIN_INTERVAL: Duration = Duration::from_mins(10);

// Row retention, restore points, cold data and statistics.

pub(crate) const ROW_TTL_MAX_SHARE: f64 = 0.5;
/// The default of `row-ttl-lateness` is `row-ttl` divided by this, or else the least below.
pub(crate) const ROW_TTL_LATENESS_DIVISOR: u32 = 10;
/// With this lateness, the files of a table that is partitioned by day are never rewritten.
pub(crate) const LEAST_ROW_TTL_LATENESS: Duration = days(1);
pub(crate) const ERASE_LEAD: Duration = Duration::ZERO;
pub(crate) const RESTORE_POINTS: &str = "none";
pub(crate) const COLD_CODEC: &str = "zstd";
pub(crate) const COLD_LEVEL: u64 = 15;
pub(crate) const STATISTICS: bool = false;

// Other engines.

/// How long another engine's job may run before it is cancelled.
pub const ENGINE_TIMEOUT: Duration = Duration::from_hours(12);

const fn days(count: u64) -> Duration {
    Duration::from_hours(24 * count)
}
