//! What a compaction did, or is planned to do.

use serde::{Deserialize, Serialize};

use super::outcome::{Failure, Skipped, Status};
use super::skip_reason::SkipReason;
use crate::options::Engine;
use crate::runtime::error::Error;
use crate::runtime::units::{count_of, format_size};

/// The failures that a report lists. They are few enough that it fits in any payload.
const MAX_FAILURES: usize = 20;

/// The reasons for which a round leaves files that the next may take.
const BACKLOG: [SkipReason; 2] = [SkipReason::LostToWriter, SkipReason::OverLimit];

/// The outcome of planning, committing, or a whole compaction.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[must_use = "a conflict, an unknown outcome and a failed chunk are reported here, not as errors"]
pub struct Report {
    /// The table, as `db.name`.
    pub table: String,
    /// How the compaction ended.
    pub status: Status,
    /// What the compaction did, as a sentence.
    pub message: String,
    /// The last snapshot that was committed. It is text because JSON readers round large numbers.
    pub snapshot_id: Option<String>,
    /// The number of snapshots that were committed.
    pub rounds: u64,
    /// The number of chunks that were planned.
    pub chunks: u64,
    /// Live data files before the compaction.
    pub files_before: u64,
    /// Live data files after the compaction. In a plan, this is an estimate.
    pub files_after: u64,
    /// The size of the live data files before the compaction.
    pub bytes_before: u64,
    /// The size of the live data files after the compaction.
    pub bytes_after: u64,
    /// Data files that were replaced or, in a plan, that will be.
    pub files_rewritten: u64,
    /// The size of the replaced data files.
    pub bytes_rewritten: u64,
    /// New data files. In a plan, this is an estimate.
    pub files_written: u64,
    /// The size of the new data files.
    pub bytes_written: u64,
    /// The rows of the new data files.
    pub rows_written: u64,
    /// Rows of the replaced files that had been deleted, and so were left out.
    pub rows_deleted: u64,
    /// Live delete files before the compaction.
    pub delete_files_before: u64,
    /// Live delete files after the compaction.
    pub delete_files_after: u64,
    /// Delete files that no longer apply, and were dropped.
    pub delete_files_removed: u64,
    /// New delete files.
    pub delete_files_written: u64,
    /// The size of the new delete files.
    pub delete_bytes_written: u64,
    /// Those of the removed delete files that held equality deletes, and that a conversion retired.
    /// In a plan, this is an estimate.
    pub delete_files_converted: u64,
    /// Data files that were examined in order to convert equality deletes.
    pub files_examined: u64,
    /// The size of the examined files' key columns, as their manifests give it.
    pub bytes_examined: u64,
    /// The manifests of the snapshot that was planned first.
    pub manifests: u64,
    /// When sorting, how many other files a file overlapped on average, before the compaction.
    /// Files of one pass do not count.
    pub overlap_before: Option<f64>,
    /// When sorting, how many other files a file overlaps on average, after the compaction. A plan
    /// does not know this.
    pub overlap_after: Option<f64>,
    /// What was left alone, and why.
    pub skipped: Vec<Skipped>,
    /// What went wrong. At most twenty failures are listed.
    pub failures: Vec<Failure>,
    /// The job, if another engine did the work.
    #[serde(flatten)]
    pub job: Option<JobReport>,
    /// Those of a round's `rows_deleted` that were before the cutoff of row retention.
    #[serde(skip)]
    pub(crate) rows_expired: u64,
    /// Whether planning again may find more to do.
    #[serde(skip)]
    pub(crate) work_may_remain: bool,
    /// Whether the next round is to convert equality deletes.
    #[serde(skip)]
    pub(crate) conversion_is_next: bool,
    /// Whether this round was a conversion, whatever came of it.
    #[serde(skip)]
    pub(crate) is_conversion: bool,
}

/// A compaction that another engine was given.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobReport {
    /// The engine that was given the work.
    pub engine: Engine,
    /// The SQL statement that the engine was given.
    pub statement: String,
    /// The engine's id for the last query, step or job run, once there is one.
    pub job_id: Option<String>,
    /// The bytes that Athena bills.
    pub bytes_scanned: u64,
}

/// Whether a message tells of changes that are yet to be made, or that have been.
#[derive(Clone, Copy)]
enum Tense {
    Future,
    Past,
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

    /// The report of a run that did not look at the table. `message` says why.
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

        self.rounds += next.rounds;
        self.chunks += next.chunks;
        if next.snapshot_id.is_some() {
            self.add_committed_figures(&next);
        }

        // What one round lost or left, the next has planned again.
        let is_planned_again = |skipped: &Skipped| skipped.is_any(&BACKLOG);
        self.skipped.retain(|skipped| !is_planned_again(skipped));
        for skipped in next.skipped {
            if is_planned_again(&skipped) {
                self.skipped.push(skipped);
            }
        }

        // A failure in any round fails the run, unless the last round's outcome is unknown.
        self.status = next.status;
        let mut failures = std::mem::take(&mut self.failures);
        failures.extend(next.failures);
        for failure in failures {
            self.fail(failure);
        }
        if next.status == Status::Unknown {
            self.status = Status::Unknown;
        }

        self.message = next.message;
        self.describe();
    }

    /// Takes over what earlier rounds lost or left, for a round that has not planned it again.
    pub(crate) fn inherit_backlog(&mut self, earlier: &Report) {
        for left in earlier.skipped.iter().filter(|it| it.is_any(&BACKLOG)) {
            match self.skipped.iter_mut().find(|it| it.reason == left.reason) {
                Some(own) => {
                    own.files += left.files;
                    own.bytes += left.bytes;
                }
                None => self.skipped.push(left.clone()),
            }
        }
    }

    /// Adds what a later round committed, and takes its view of the table afterwards.
    fn add_committed_figures(&mut self, next: &Report) {
        self.snapshot_id = next.snapshot_id.clone();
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
        self.delete_bytes_written += next.delete_bytes_written;
        self.delete_files_converted += next.delete_files_converted;
        self.files_examined += next.files_examined;
        self.bytes_examined += next.bytes_examined;
    }

    /// Counts a file as left alone. `detail` is called only for the first file with the reason.
    pub(crate) fn skip(
        &mut self,
        reason: SkipReason,
        detail: impl FnOnce() -> String,
        path: &str,
        bytes: u64,
    ) {
        Skipped::add_to(&mut self.skipped, reason, detail, path, bytes);
    }

    /// Marks the report as failed, and lists the failure. A damaged file is listed once, however
    /// often it is met.
    pub(crate) fn fail(&mut self, failure: Failure) {
        self.status = Status::Failed;

        let has_same_file = |listed: &Failure| listed.file == failure.file;
        let is_listed = failure.file.is_some() && self.failures.iter().any(has_same_file);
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
            Status::NothingToDo => self.describe_nothing_to_do(),
            Status::Planned => {
                let chunks = count_of(self.chunks, "chunk");
                let changes = self.describe_changes(Tense::Future);
                format!("Planned {chunks} to {changes}.")
            }
            Status::DryRun => format!("Would {}.", self.describe_changes(Tense::Future)),
            Status::Committed => format!("Committed: {}.", self.describe_changes(Tense::Past)),
            Status::Failed => self.describe_failure(),
            _ => return,
        };
    }

    fn describe_nothing_to_do(&self) -> String {
        if !self.skipped.is_empty() {
            let mut reasons = Vec::new();
            for skipped in &self.skipped {
                let files = count_of(skipped.files, "file");
                reasons.push(format!("{files}: {}", skipped.detail));
            }
            format!("Nothing to do. {}.", reasons.join(". "))
        } else if self.files_before == 0 {
            "Nothing to do: the table has no data files.".to_owned()
        } else {
            "Nothing to do: no file needs to change.".to_owned()
        }
    }

    fn describe_failure(&self) -> String {
        let cause = match self.failures.first() {
            Some(failure) => failure.error.to_string(),
            None => String::new(),
        };
        if self.snapshot_id.is_none() {
            return cause;
        }
        let changes = self.describe_changes(Tense::Past);
        format!("{cause}. The rest was committed: {changes}.")
    }

    /// Words such as "rewrote 4 files (1.0 MiB) as 1 file and dropped 2 delete files".
    fn describe_changes(&self, tense: Tense) -> String {
        let (rewrite, convert, examine, drop) = match tense {
            Tense::Future => ("rewrite", "convert", "examine", "drop"),
            Tense::Past => ("rewrote", "converted", "examined", "dropped"),
        };

        let mut changes = Vec::new();
        if self.files_rewritten > 0 {
            let inputs = count_of(self.files_rewritten, "file");
            let size = format_size(self.bytes_rewritten);
            let outputs = count_of(self.files_written, "file");
            changes.push(format!("{rewrite} {inputs} ({size}) as {outputs}"));
        }
        if self.delete_files_converted > 0 {
            let converted = count_of(self.delete_files_converted, "equality delete file");
            changes.push(format!("{convert} {converted}"));
        } else if self.files_examined > 0 {
            let examined = count_of(self.files_examined, "file");
            changes.push(format!("{examine} {examined} for equality deletes"));
        }
        let dropped = self
            .delete_files_removed
            .saturating_sub(self.delete_files_converted);
        if dropped > 0 {
            let delete_files = count_of(dropped, "delete file");
            changes.push(format!("{drop} {delete_files}"));
        }

        if changes.is_empty() {
            return format!("{drop} the delete files that are no longer needed");
        }
        changes.join(" and ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A round that committed four files of 100 bytes as one of 300.
    fn committed(snapshot_id: &str, files_before: u64) -> Report {
        let mut report = Report {
            status: Status::Committed,
            snapshot_id: Some(snapshot_id.to_owned()),
            rounds: 1,
            chunks: 2,
            files_before,
            files_after: files_before - 3,
            bytes_before: files_before * 100,
            bytes_after: files_before * 100 - 100,
            files_rewritten: 4,
            bytes_rewritten: 400,
            files_written: 1,
            bytes_written: 300,
            rows_written: 50,
            rows_deleted: 5,
            work_may_remain: true,
            ..Report::default()
        };
        report.describe();
        report
    }

    /// A round that meant to rewrite nine files, and committed nothing.
    fn uncommitted(status: Status, message: &str) -> Report {
        Report {
            status,
            chunks: 1,
            files_rewritten: 9,
            ..Report::idle("db.t", message)
        }
    }

    fn damaged(file: &str) -> Failure {
        let error = Error::corrupt(format!("{file} has no footer"));
        Failure::of_damaged_file(0, file.to_owned(), error)
    }

    #[test]
    fn rounds_add_up_between_the_first_before_and_the_last_after() {
        let mut run = committed("1", 10);
        run.add_round(committed("2", 7));

        assert_eq!(run.status, Status::Committed);
        assert_eq!(run.snapshot_id.as_deref(), Some("2"));
        assert_eq!((run.rounds, run.chunks), (2, 4));
        assert_eq!((run.files_before, run.files_after), (10, 4));
        assert_eq!((run.bytes_before, run.bytes_after), (1000, 600));
        assert_eq!(run.bytes_written, 600);
        assert_eq!((run.rows_written, run.rows_deleted), (100, 10));
        assert_eq!(
            run.message,
            "Committed: rewrote 8 files (800 B) as 2 files."
        );
    }

    #[test]
    fn an_idle_or_lost_round_changes_only_whether_work_may_remain() {
        for status in [Status::NothingToDo, Status::Conflict] {
            let mut run = committed("1", 10);
            let shown_before = serde_json::json!(run);

            run.add_round(uncommitted(status, "Nothing landed."));

            assert_eq!(serde_json::json!(run), shown_before, "{status:?}");
            assert!(!run.work_may_remain(), "{status:?}");
        }
    }

    #[test]
    fn a_failed_round_fails_the_run_and_keeps_what_was_committed() {
        let mut failed = uncommitted(Status::Failed, "");
        failed.fail(Failure::of_error(Error::other("the disk is full")));
        let mut run = committed("1", 10);

        run.add_round(failed);

        assert_eq!(run.status, Status::Failed);
        assert_eq!(run.snapshot_id.as_deref(), Some("1"));
        assert_eq!(run.files_after, 7);
        assert_eq!(
            run.message,
            "the disk is full. The rest was committed: rewrote 4 files (400 B) as 1 file."
        );
    }

    #[test]
    fn a_damaged_file_is_listed_once_and_outlasts_a_clean_round() {
        let mut run = committed("1", 10);
        run.fail(damaged("a.parquet"));
        let mut second = committed("2", 7);
        second.fail(damaged("a.parquet"));

        run.add_round(second);
        run.add_round(committed("3", 4));

        assert_eq!(run.status, Status::Failed);
        assert_eq!(run.failures.len(), 1);
        assert!(run.has_only_damaged_files());
    }

    #[test]
    fn a_failure_of_the_run_itself_shows_however_many_files_are_damaged() {
        let mut run = committed("1", 10);
        for number in 0..MAX_FAILURES {
            run.fail(damaged(&format!("{number}.parquet")));
        }

        run.add_round(Report::of_error("db.t", Error::other("the disk is full")));

        assert_eq!(run.failures.len(), MAX_FAILURES);
        assert_eq!(run.failures[0].error.to_string(), "the disk is full");
        assert!(!run.has_only_damaged_files());
    }

    #[test]
    fn an_unknown_outcome_outranks_a_failure_and_keeps_its_message() {
        let mut run = committed("1", 10);
        run.fail(damaged("a.parquet"));

        run.add_round(uncommitted(Status::Unknown, "The catalog did not answer."));

        assert_eq!(run.status, Status::Unknown);
        assert_eq!(run.message, "The catalog did not answer.");
        assert_eq!(run.files_rewritten, 4);
    }

    #[test]
    fn only_what_is_planned_again_is_skipped_as_the_last_round_says() {
        let mut run = committed("1", 10);
        run.skip(SkipReason::WellSized, String::new, "first", 1);
        run.skip(SkipReason::LostToWriter, String::new, "first", 1);
        run.skip(SkipReason::OverLimit, String::new, "first", 1);
        let mut second = committed("2", 7);
        second.skip(SkipReason::WellSized, String::new, "second", 1);
        second.skip(SkipReason::OverLimit, String::new, "second", 1);

        run.add_round(second);

        let skipped: Vec<_> = run
            .skipped
            .iter()
            .map(|skipped| (skipped.reason.as_str(), skipped.examples[0].as_str()))
            .collect();
        assert_eq!(skipped, [("well_sized", "first"), ("over_limit", "second")]);
    }
}
