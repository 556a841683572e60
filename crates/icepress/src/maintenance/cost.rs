//! Estimates what a run costs on the stack.
//!
//! This is a model. It works out from a run's reports what each step used, and prices that as
//! us-east-1 does, in US dollars. Nothing here has been billed.

use std::ops::{Add, Mul};

use serde::{Deserialize, Serialize};

use crate::options::defaults;
use crate::report::{CleanupReport, Report};

const PRICE_PER_GB_SECOND: f64 = 0.000_016_666_7;
/// The template's default size of a function.
const FUNCTION_MEMORY_MB: f64 = 3008.0;
/// The price of one second of an x86 function of the default size.
const PRICE_PER_SECOND: f64 = PRICE_PER_GB_SECOND * FUNCTION_MEMORY_MB / 1024.0;
const PRICE_PER_READ: f64 = 0.000_000_4;
/// A listing costs as much as a write.
const PRICE_PER_WRITE: f64 = 0.000_005;
const PRICE_PER_CATALOG_CALL: f64 = 0.000_001;
/// The price of one transition of the state machine.
const PRICE_PER_TRANSITION: f64 = 0.000_025;
const PRICE_PER_ATHENA_BYTE: f64 = 5e-12;
/// The price of storing one byte for one day, at $0.023 for a GiB and a month of 30 days.
const PRICE_PER_BYTE_DAY: f64 = 0.023 / (1u64 << 30) as f64 / 30.0;

const DAY_MS: f64 = 86_400_000.0;
/// A replaced file waits, on average, this much longer than its snapshot must be kept.
const DAYS_UNTIL_NEXT_EXPIRY: f64 = 0.5;

/// The network limits the speed of bin-packing, and of reading key columns.
const NETWORK_BYTES_PER_SECOND: f64 = 60e6;
/// The processor limits the speed of sorting.
const SORT_BYTES_PER_SECOND: f64 = 12e6;
/// The size of a part under the memory budget of a function of the default size.
const BYTES_PER_UPLOAD_PART: f64 = 56e6;
/// Objects are listed and deleted in batches of this many.
const OBJECTS_PER_BATCH: f64 = 1000.0;

/// A look in five folders for another owner, and the loading of the table.
const LOOK_AT_TABLE: Usage = Usage {
    reads: 1.0,
    writes: 5.0,
    catalog_calls: 1.0,
    ..Usage::NONE
};
/// What every run uses besides its looks at the table: the policy, pauses, the lease, checkpoints
/// and the history.
const RUN: Usage = Usage {
    seconds: 3.0,
    reads: 12.0,
    writes: 5.0,
    catalog_calls: 3.0,
    transitions: 12.0,
    ..Usage::NONE
};
/// Admission, the first plan and the clean-up each look at the table.
const LOOKS_PER_RUN: f64 = 3.0;
/// A new snapshot: its manifests, their list and the metadata file.
const COMMIT: Usage = Usage {
    seconds: 0.5,
    reads: 2.0,
    writes: 4.0,
    catalog_calls: 2.0,
    ..Usage::NONE
};
/// What a round uses besides its commit and its chunks: its stored plan, and two more invocations.
const ROUND: Usage = Usage {
    seconds: 1.0,
    reads: 6.0,
    writes: 4.0,
    transitions: 6.0,
    ..Usage::NONE
};
/// A chunk's task and result are each written once, and read by its rewrite and by the commit.
const CHUNK: Usage = Usage {
    reads: 5.0,
    writes: 2.0,
    ..Usage::NONE
};
/// One invocation that rewrites. It takes a large chunk, or a batch of small ones.
const BATCH: Usage = Usage {
    seconds: 0.3,
    transitions: 4.0,
    ..Usage::NONE
};
const MAX_BATCH_CHUNKS: f64 = 25.0;
const MAX_BATCH_BYTES: f64 = 256e6;
/// What an expiry uses besides its files: a commit, the catalog's listing, checkpoints, the index
/// of manifests, and a queue and a record for each kind of file that it deletes.
const EXPIRY: Usage = Usage {
    seconds: 2.0,
    reads: 12.0,
    writes: 13.0,
    catalog_calls: 8.0,
    ..Usage::NONE
};
/// Expiry reads an expired snapshot's list and about one manifest, and as much that is new.
const READS_PER_EXPIRED_SNAPSHOT: f64 = 4.0;
/// Orphan removal reads each snapshot's list, and about one manifest of its own.
const READS_PER_KEPT_SNAPSHOT: f64 = 2.0;
/// A conversion reads a file's footer, the keys of a few row groups, and its earlier deletes.
const READS_PER_EXAMINED_FILE: f64 = 6.0;
/// One read, of which many are under way at once.
const READ: Usage = Usage {
    seconds: 0.002,
    reads: 1.0,
    ..Usage::NONE
};
/// A new file, which the commit checks with one read.
const NEW_FILE: Usage = Usage {
    seconds: 0.01,
    reads: 1.0,
    writes: 1.0,
    ..Usage::NONE
};
/// A page of a listing, or a batch of deletes.
const BATCH_OF_OBJECTS: Usage = Usage {
    seconds: 0.5,
    writes: 1.0,
    ..Usage::NONE
};

/// What a run's cost depends on, and its reports do not say.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct TableFacts {
    pub snapshots: u64,
    /// How long snapshots, and so the files that a run replaces, are kept.
    pub retention_ms: i64,
}

/// Amounts of all that is billed.
#[derive(Clone, Copy)]
struct Usage {
    seconds: f64,
    reads: f64,
    writes: f64,
    catalog_calls: f64,
    transitions: f64,
    byte_days: f64,
    athena_bytes: f64,
}

/// Estimates the cost of a run in US dollars, to six decimal places. What EMR costs is not known,
/// and is left out.
pub(super) fn of_run<'a>(
    table: TableFacts,
    compaction: Option<&Report>,
    cleanups: impl Iterator<Item = &'a CleanupReport>,
) -> f64 {
    let mut usage = RUN + LOOK_AT_TABLE * LOOKS_PER_RUN;
    if let Some(report) = compaction {
        usage = usage + of_compaction(report) + of_replaced_files(table, report);
    }
    for report in cleanups {
        usage = usage + of_cleanup(table, report);
    }
    (usage.price() * 1e6).round() / 1e6
}

fn of_compaction(report: &Report) -> Usage {
    let survey = READ * (report.manifests as f64 + 1.0);
    if let Some(job) = &report.job {
        let athena_bytes = job.bytes_scanned as f64;
        return Usage {
            athena_bytes,
            ..survey
        };
    }

    // A dry run has committed no round, and tells of the first.
    let rounds = report.rounds.max(report.chunks.min(1)) as f64;
    let round = ROUND + COMMIT + LOOK_AT_TABLE + survey;
    // Every round is followed by another plan, unless it only packed files.
    let only_packs = report.delete_files_before == 0 && report.overlap_before.is_none();
    let later_plans = if only_packs {
        (rounds - 1.0).max(0.0)
    } else {
        rounds
    };
    survey + round * rounds + (LOOK_AT_TABLE + survey) * later_plans + of_chunks(report)
}

fn of_chunks(report: &Report) -> Usage {
    let chunks = report.chunks as f64;
    let bytes_read = (report.bytes_rewritten + report.bytes_examined) as f64;
    let fewest_batches = (chunks / MAX_BATCH_CHUNKS).ceil();
    let batches = (bytes_read / MAX_BATCH_BYTES).clamp(fewest_batches, chunks);

    let files_read = (report.files_rewritten + report.delete_files_removed) as f64
        + report.files_examined as f64 * READS_PER_EXAMINED_FILE;
    let new_files = (report.files_written + report.delete_files_written) as f64;

    let rewrite_speed = if report.overlap_before.is_some() {
        SORT_BYTES_PER_SECOND
    } else {
        NETWORK_BYTES_PER_SECOND
    };
    // A file of several parts takes two more requests, to begin and to complete its upload.
    let parts = (report.bytes_written as f64 / BYTES_PER_UPLOAD_PART).floor();
    let streaming = Usage {
        seconds: report.bytes_rewritten as f64 / rewrite_speed
            + report.bytes_examined as f64 / NETWORK_BYTES_PER_SECOND,
        writes: parts + 2.0 * parts.min(report.files_written as f64),
        ..Usage::NONE
    };
    CHUNK * chunks + BATCH * batches + READ * files_read + NEW_FILE * new_files + streaming
}

/// The storage of the files that a run has replaced. Each new delete file is replaced in its turn.
fn of_replaced_files(table: TableFacts, report: &Report) -> Usage {
    let bytes = (report.bytes_rewritten + report.delete_bytes_written) as f64;
    let days = table.retention_ms as f64 / DAY_MS + DAYS_UNTIL_NEXT_EXPIRY;
    Usage {
        byte_days: bytes * days,
        ..Usage::NONE
    }
}

fn of_cleanup(table: TableFacts, report: &CleanupReport) -> Usage {
    let objects = (report.objects_listed + report.files_deleted) as f64;
    let mut usage = READ + BATCH_OF_OBJECTS * (objects / OBJECTS_PER_BATCH).ceil();
    if report.manifests_after < report.manifests_before {
        usage = usage + COMMIT + READ * report.manifests_before as f64;
    }
    if report.snapshots_expired > 0 {
        let reads = report.snapshots_expired as f64 * READS_PER_EXPIRED_SNAPSHOT;
        usage = usage + EXPIRY + READ * reads;
    }
    if report.objects_listed > 0 {
        usage = usage + READ * (table.snapshots as f64 * READS_PER_KEPT_SNAPSHOT);
    }
    usage + of_lifecycle_step(table, report)
}

/// The commits, the reading and the rewriting of row retention, erasure and the like.
fn of_lifecycle_step(table: TableFacts, report: &CleanupReport) -> Usage {
    let mut usage = Usage::NONE;
    let has_dropped_files = report.rows.as_ref().is_some_and(|it| it.files_dropped > 0);
    if has_dropped_files || !report.tags.is_empty() {
        usage = usage + COMMIT;
    }
    if let Some(counts) = &report.distinct_counts {
        let reading = Usage {
            seconds: counts.bytes_read as f64 / NETWORK_BYTES_PER_SECOND,
            ..Usage::NONE
        };
        usage = usage + COMMIT + READ * counts.files_read as f64 + reading;
    }
    if let Some(rewrite) = &report.rewrite {
        let as_compaction = Report {
            chunks: rewrite.files_written,
            files_rewritten: rewrite.files_rewritten,
            bytes_rewritten: rewrite.bytes_rewritten,
            files_written: rewrite.files_written,
            bytes_written: rewrite.bytes_written,
            ..Report::default()
        };
        usage = usage + COMMIT + of_chunks(&as_compaction);
        usage = usage + of_replaced_files(table, &as_compaction);
    }
    usage
}

impl Default for TableFacts {
    fn default() -> Self {
        Self {
            snapshots: 0,
            retention_ms: defaults::EXPIRE_OLDER_THAN.as_millis() as i64,
        }
    }
}

impl Usage {
    const NONE: Self = Self {
        seconds: 0.0,
        reads: 0.0,
        writes: 0.0,
        catalog_calls: 0.0,
        transitions: 0.0,
        byte_days: 0.0,
        athena_bytes: 0.0,
    };

    fn price(self) -> f64 {
        self.seconds * PRICE_PER_SECOND
            + self.reads * PRICE_PER_READ
            + self.writes * PRICE_PER_WRITE
            + self.catalog_calls * PRICE_PER_CATALOG_CALL
            + self.transitions * PRICE_PER_TRANSITION
            + self.byte_days * PRICE_PER_BYTE_DAY
            + self.athena_bytes * PRICE_PER_ATHENA_BYTE
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            seconds: self.seconds + other.seconds,
            reads: self.reads + other.reads,
            writes: self.writes + other.writes,
            catalog_calls: self.catalog_calls + other.catalog_calls,
            transitions: self.transitions + other.transitions,
            byte_days: self.byte_days + other.byte_days,
            athena_bytes: self.athena_bytes + other.athena_bytes,
        }
    }
}

impl Mul<f64> for Usage {
    type Output = Self;

    fn mul(self, times: f64) -> Self {
        Self {
            seconds: self.seconds * times,
            reads: self.reads * times,
            writes: self.writes * times,
            catalog_calls: self.catalog_calls * times,
            transitions: self.transitions * times,
            byte_days: self.byte_days * times,
            athena_bytes: self.athena_bytes * times,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIB: u64 = 1 << 40;

    fn cost(days_kept: i64, report: &Report, cleanups: &[CleanupReport]) -> f64 {
        let table = TableFacts {
            snapshots: 1000,
            retention_ms: days_kept * DAY_MS as i64,
        };
        of_run(table, Some(report), cleanups.iter())
    }

    #[test]
    fn a_run_with_nothing_to_do_costs_what_the_manual_says() {
        let idle = cost(5, &Report::default(), &[]);
        assert_eq!(format!("{idle:.4}"), "0.0006");
    }

    #[test]
    fn a_replaced_tebibyte_costs_the_list_price_for_each_month_that_it_is_kept() {
        let report = Report {
            bytes_rewritten: TIB,
            ..Report::default()
        };
        let for_a_month = cost(35, &report, &[]) - cost(5, &report, &[]);
        assert_eq!(format!("{for_a_month:.2}"), "23.55");
    }

    #[test]
    fn a_conversion_and_each_step_of_clean_up_cost_something() {
        let idle = cost(5, &Report::default(), &[CleanupReport::default()]);
        let conversion = Report {
            files_examined: 1000,
            delete_files_written: 1000,
            ..Report::default()
        };
        assert!(cost(5, &conversion, &[]) > idle + 1000.0 * PRICE_PER_WRITE);

        let mut steps = vec![CleanupReport::default(); 3];
        steps[0].manifests_before = 1000;
        steps[1].snapshots_expired = 1000;
        steps[2].objects_listed = 1;
        for step in steps {
            let with_step = cost(5, &Report::default(), &[step]);
            assert!(with_step > idle + 1000.0 * PRICE_PER_READ);
        }
    }
}
