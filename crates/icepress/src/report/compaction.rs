//! What a compaction did, or is planned to do.

use serde::{Deserialize, Serialize};

use super::outcome::{Failure, Skipped, Status};
use super::skip_reason::SkipReason;
use crate::options::Engine;
use crate::runtime::error::Error;
use crate::runtime::units::{count_of, format_size};

/// Few enough that a report fits in any payload.
const MAX_FAILURES: usize = 20;

/// The outcome of planning, committing, or a whole compaction.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[must_use = "a conflict, an unknown outcome and a failed chunk are reported here, not as errors"]
pub struct Report {
    /// The table, as `db.name`.
    pub table: String,
    /// How it ended.
    pub status: Status,
    /// The same, as a sentence.
    pub message: String,
    /// The last snapshot that was committed. It is text because JSON readers round large numbers.
    pub snapshot_id: Option<String>,
    /// The snapshots that were committed.
    pub rounds: u64,
    /// The chunks that were planned.
    pub chunks: u64,
    /// Live data files before.
    pub files_before: u64,
    /// Live data files after; in a plan, an estimate.
    pub files_after: u64,
    /// The size of the live data files before.
    pub bytes_before: u64,
    /// Their size after.
    pub bytes_after: u64,
    /// Data files that were replaced; in a plan, that will be.
    pub files_rewritten: u64,
    /// Their size.
    pub bytes_rewritten: u64,
    /// New data files; in a plan, an estimate.
    pub files_written: u64,
    /// Their size.
    pub bytes_written: u64,
    /// Their rows.
    pub rows_written: u64,
    /// Rows of the replaced files that had been deleted, and so were left out.
    pub rows_deleted: u64,
    /// Live delete files before.
    pub delete_files_before: u64,
    /// Live delete files after.
    pub delete_files_after: u64,
    /// Delete files that no longer apply, and were dropped.
    pub delete_files_removed: u64,
    /// New delete files.
    pub delete_files_written: u64,
    /// When sorting, how many other files a file overlapped on average. Files of one pass do not count.
    pub overlap_before: Option<f64>,
    /// The same afterwards. A plan does not know it.
    pub overlap_after: Option<f64>,
    /// What was left alone, and why.
    pub skipped: Vec<Skipped>,
    /// What went wrong; at most the first twenty.
    pub failures: Vec<Failure>,
    /// The job, if another engine did the work.
    #[serde(flatten)]
    pub job: Option<JobReport>,
    /// Whether planning again may find more to do.
    #[serde(skip)]
    pub(crate) work_may_remain: bool,
}

/// A compaction that another engine was given.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobReport {
    /// The engine.
    pub engine: Engine,
    /// What it was told.
    pub statement: String,
    /// Its id for the last query, step or job run, once there is one.
    pub job_id: Option<String>,
    /// The bytes that Athena bills.
    pub bytes_scanned: u64,
}

impl Report {
    /// The report of a run that an error stopped.
    pub fn of_error(table: &str, error: Error) -> Self {
        let mut report = Self {
            table: table.to_owned(),
            ..Self::default()
        };
        report.fail(Failure::of_error(error));
        report.describe();
        report
    }

    /// The report of a run that did not look at the table, for this reason.
    pub fn idle(table: &str, message: &str) -> Self {
        Self {
            table: table.to_owned(),
            message: message.to_owned(),
            ..Self::default()
        }
    }

    /// Whether another round of planning may find more to do.
    pub fn work_may_remain(&self) -> bool {
        self.work_may_remain
    }

    /// Adds the next round of the same run.
    pub fn add_round(&mut self, next: Report) {
        self.work_may_remain = next.work_may_remain;
        // A later round that finds nothing, or loses, takes nothing away from what landed.
        if matches!(next.status, Status::NothingToDo | Status::Conflict) {
            return;
        }
        // What one round lost or left, the next has planned again.
        let is_retried =
            |skipped: &Skipped| skipped.is_any(&[SkipReason::LostToWriter, SkipReason::OverLimit]);
        self.skipped.retain(|skipped| !is_retried(skipped));
        self.skipped
            .extend(next.skipped.into_iter().filter(is_retried));
        self.status = next.status;
        self.rounds += next.rounds;
        self.chunks += next.chunks;
        let is_unknown = next.status == Status::Unknown;
        for failure in std::mem::take(&mut self.failures)
            .into_iter()
            .chain(next.failures)
        {
            self.fail(failure);
        }
        if is_unknown {
            self.status = Status::Unknown;
        }
        if next.snapshot_id.is_some() {
            self.snapshot_id = next.snapshot_id;
            self.overlap_after = next.overlap_after;
            self.files_after = next.files_after;
            self.bytes_after = next.bytes_after;
            self.delete_files_after = next.delete_files_after;
            self.files_rewritten += next.files_rewritten;
            self.bytes_rewritten += next.bytes_rewritten;
            self.files_written += next.files_written;
            self.bytes_written += next.bytes_written;
            self.rows_written += next.rows_written;
            self.rows_deleted += next.rows_deleted;
            self.delete_files_removed += next.delete_files_removed;
            self.delete_files_written += next.delete_files_written;
        }
        self.message = next.message;
        self.describe();
    }

    pub(crate) fn skip(
        &mut self,
        reason: SkipReason,
        detail: impl FnOnce() -> String,
        path: &str,
        bytes: u64,
    ) {
        Skipped::add_to(&mut self.skipped, reason, detail, path, bytes);
    }

    /// A damaged file is listed once, however often it is met.
    pub(crate) fn fail(&mut self, failure: Failure) {
        self.status = Status::Failed;
        let is_listed = failure.file.is_some()
            && self
                .failures
                .iter()
                .any(|listed| listed.file == failure.file);
        if !is_listed {
            self.failures.push(failure);
        }
        // Whatever is cut off, a failure of the run itself must show.
        self.failures.sort_by_key(|failure| failure.file.is_some());
        self.failures.truncate(MAX_FAILURES);
    }

    /// Whether all that went wrong is that damaged files were left out.
    pub(crate) fn has_only_damaged_files(&self) -> bool {
        !self.failures.is_empty() && self.failures.iter().all(|failure| failure.file.is_some())
    }

    /// Writes the message. A conflict and an unknown outcome keep the one that gives their cause.
    pub(crate) fn describe(&mut self) {
        self.message = match self.status {
            Status::NothingToDo => match self.skipped.as_slice() {
                [] if self.files_before == 0 => {
                    "Nothing to do: the table has no data files.".to_owned()
                }
                [] => "Nothing to do: no file needs to change.".to_owned(),
                skipped => {
                    let reasons = skipped.iter().map(|skipped| {
                        format!("{}: {}", count_of(skipped.files, "file"), skipped.detail)
                    });
                    format!("Nothing to do. {}.", reasons.collect::<Vec<_>>().join(". "))
                }
            },
            Status::Planned => {
                format!(
                    "Planned {} to {}.",
                    count_of(self.chunks, "chunk"),
                    self.changes("rewrite", "drop")
                )
            }
            Status::DryRun => format!("Would {}.", self.changes("rewrite", "drop")),
            Status::Committed => format!("Committed: {}.", self.changes("rewrote", "dropped")),
            Status::Failed => {
                let cause = self
                    .failures
                    .first()
                    .map(|failure| failure.error.to_string())
                    .unwrap_or_default();
                match self.snapshot_id {
                    Some(_) => format!(
                        "{cause}. The rest was committed: {}.",
                        self.changes("rewrote", "dropped")
                    ),
                    None => cause,
                }
            }
            _ => return,
        };
    }

    fn changes(&self, rewrite: &str, drop: &str) -> String {
        let (inputs, outputs) = (
            count_of(self.files_rewritten, "file"),
            count_of(self.files_written, "file"),
        );
        let data = format!(
            "{rewrite} {inputs} ({}) as {outputs}",
            format_size(self.bytes_rewritten)
        );
        let deletes = format!(
            "{drop} {}",
            count_of(self.delete_files_removed, "delete file")
        );
        match (self.files_rewritten, self.delete_files_removed) {
            (0, 0) => format!("{drop} the delete files that are no longer needed"),
            (0, _) => deletes,
            (_, 0) => data,
            _ => format!("{data} and {deletes}"),
        }
    }
}
