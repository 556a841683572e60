//! Turns the outcome of a commit into its report.
//!
//! A report takes its figures from the snapshot's summary and from nowhere else. So a repeated
//! commit, which finds only its snapshot, answers as the first did.

use std::collections::BTreeMap;

use super::committer::{Ending, OwnSnapshot};
use crate::report::{Failure, Report, Status};
use crate::spec::summary_keys::{
    BYTES_AFTER_KEY, BYTES_EXAMINED_KEY, BYTES_REWRITTEN_KEY, BYTES_WRITTEN_KEY, CONVERTED_KEY,
    DELETE_BYTES_WRITTEN_KEY, DELETE_FILES_AFTER_KEY, FILES_AFTER_KEY, FILES_EXAMINED_KEY,
    OVERLAP_KEY, ROWS_DELETED_KEY, ROWS_EXPIRED_KEY,
};
use crate::transaction::unknown_outcome_message;

/// Replaces the plan's estimates with what happened.
pub(super) fn conclude(report: &mut Report, ending: Ending, failures: Vec<Failure>) {
    let mut summary = BTreeMap::new();
    match ending {
        Ending::Committed(snapshot) | Ending::CommittedEarlier(snapshot) => {
            let OwnSnapshot { id, summary: own } = snapshot;
            report.status = Status::Committed;
            report.snapshot_id = Some(id.to_string());
            report.rounds = 1;
            summary = own;
        }
        Ending::Previewed(expected) => {
            report.status = Status::DryRun;
            summary = expected;
        }
        Ending::NothingToCommit => report.status = Status::NothingToDo,
        Ending::Conflict(cause) => {
            let table = &report.table;
            report.status = Status::Conflict;
            report.message =
                format!("Nothing was committed to {table}, because of a conflict: {cause}.");
        }
        Ending::Unknown(error) => {
            report.status = Status::Unknown;
            report.message = unknown_outcome_message(&report.table, &error);
        }
    }
    take_figures(report, &summary);

    // An unknown outcome needs more attention than any failure beside it.
    let is_unknown = report.status == Status::Unknown;
    for failure in failures {
        report.fail(failure);
    }
    if is_unknown {
        report.status = Status::Unknown;
    }
    report.describe();
}

/// Fills in a report from a snapshot's summary, which is empty if there is no snapshot.
fn take_figures(report: &mut Report, summary: &BTreeMap<String, String>) {
    let figure = |key: &str| -> u64 {
        let parsed = summary.get(key).and_then(|text| text.parse().ok());
        parsed.unwrap_or(0)
    };
    report.files_rewritten = figure("deleted-data-files");
    report.files_written = figure("added-data-files");
    report.rows_written = figure("added-records");
    report.delete_files_removed = figure("removed-delete-files");
    report.delete_files_written = figure("added-delete-files");
    report.bytes_rewritten = figure(BYTES_REWRITTEN_KEY);
    report.bytes_written = figure(BYTES_WRITTEN_KEY);
    report.rows_deleted = figure(ROWS_DELETED_KEY);
    report.rows_expired = figure(ROWS_EXPIRED_KEY);
    report.delete_bytes_written = figure(DELETE_BYTES_WRITTEN_KEY);
    report.delete_files_converted = figure(CONVERTED_KEY);
    report.files_examined = figure(FILES_EXAMINED_KEY);
    report.bytes_examined = figure(BYTES_EXAMINED_KEY);

    if summary.is_empty() {
        report.files_after = report.files_before;
        report.bytes_after = report.bytes_before;
        report.delete_files_after = report.delete_files_before;
        report.overlap_after = report.overlap_before;
    } else {
        report.files_after = figure(FILES_AFTER_KEY);
        report.bytes_after = figure(BYTES_AFTER_KEY);
        report.delete_files_after = figure(DELETE_FILES_AFTER_KEY);
        report.overlap_after = summary.get(OVERLAP_KEY).and_then(|text| text.parse().ok());
    }
}
