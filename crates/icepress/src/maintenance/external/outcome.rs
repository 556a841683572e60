//! The reports of a compaction by another engine.
//!
//! Engines do not say what they did, so that is read from the summaries of the table's snapshots.

use std::collections::BTreeMap;

use super::statement::ExternalStatement;
use crate::catalog::Catalog;
use crate::context::Context;
use crate::options::Engine;
use crate::report::{JobReport, Report, Status};
use crate::runtime::error::Result;
use crate::spec::metadata::{MAIN, Snapshot, TableMetadata};

impl ExternalStatement {
    /// The report of a compaction that gave up, because writers kept winning.
    pub fn lost(so_far: Report, message: String) -> Report {
        Report {
            status: Status::Conflict,
            message,
            ..so_far
        }
    }

    /// The report of a compaction that has not been done: that of a dry run, or of a job that was
    /// only started.
    pub fn report(&self, status: Status, job_id: Option<String>) -> Report {
        let message = match &job_id {
            Some(id) => format!("Started {id} on {}: {}", self.engine, self.statement),
            None => format!("Would run on {}: {}", self.engine, self.statement),
        };
        let bytes_scanned = if self.engine == Engine::Athena {
            self.expected_bytes
        } else {
            0
        };
        let job = JobReport {
            engine: self.engine,
            statement: self.statement.clone(),
            job_id,
            bytes_scanned,
        };

        Report {
            table: self.table.to_string(),
            status,
            message,
            job: Some(job),
            ..Report::default()
        }
    }

    /// The report of a compaction that has ended.
    ///
    /// Every `replace` snapshot that `main` has gained since the statement was made counts as the
    /// job's.
    pub async fn outcome(
        &self,
        context: &Context,
        catalog: &dyn Catalog,
        job_id: Option<String>,
        bytes_scanned: u64,
    ) -> Result<Report> {
        let table = TableMetadata::load(context, catalog, &self.table).await?;
        let mut report = self.report(Status::NothingToDo, job_id);
        if let Some(job) = &mut report.job {
            job.bytes_scanned = bytes_scanned;
        }

        if let Some(head) = table.head(MAIN)? {
            let ancestors_of = table.ancestry();
            self.add_snapshots(&mut report, &ancestors_of(head.snapshot_id));
        }

        if report.status == Status::NothingToDo {
            let engine = self.engine;
            report.message = format!("The job on {engine} succeeded, and committed nothing.");
        } else {
            report.describe();
        }
        Ok(report)
    }

    /// Fills in a report's figures from the snapshots of `main`, which come newest first.
    fn add_snapshots(&self, report: &mut Report, snapshots: &[&Snapshot]) {
        if let Some(head) = snapshots.first() {
            let after = head.summary();
            report.files_after = figure(&after, "total-data-files");
            report.bytes_after = figure(&after, "total-files-size");
            report.delete_files_after = figure(&after, "total-delete-files");
        }

        let mut new_snapshots = Vec::new();
        for &snapshot in snapshots {
            let is_earlier_head = self.head == Some(snapshot.snapshot_id.to_string());
            if is_earlier_head {
                let before = snapshot.summary();
                report.files_before = figure(&before, "total-data-files");
                report.bytes_before = figure(&before, "total-files-size");
                report.delete_files_before = figure(&before, "total-delete-files");
                break;
            }
            new_snapshots.push(snapshot);
        }

        for snapshot in new_snapshots.into_iter().rev() {
            if snapshot.only_replaces() {
                add_commit(report, snapshot);
            }
        }
    }
}

/// Counts a `replace` snapshot as the latest round of the compaction.
fn add_commit(report: &mut Report, snapshot: &Snapshot) {
    report.status = Status::Committed;
    report.snapshot_id = Some(snapshot.snapshot_id.to_string());
    report.rounds += 1;

    let summary = snapshot.summary();
    report.files_rewritten += figure(&summary, "deleted-data-files");
    report.bytes_rewritten += figure(&summary, "removed-files-size");
    report.files_written += figure(&summary, "added-data-files");
    report.bytes_written += figure(&summary, "added-files-size");
    report.rows_written += figure(&summary, "added-records");
    report.delete_files_removed += figure(&summary, "removed-delete-files");
}

/// A number in a snapshot's summary. One that is missing or cannot be read counts as zero.
fn figure(summary: &BTreeMap<String, String>, key: &str) -> u64 {
    match summary.get(key) {
        Some(text) => text.parse().unwrap_or(0),
        None => 0,
    }
}
