//! What all reports have: a status, the files that were left alone, and the failures.

use serde::{Deserialize, Serialize};

use super::skip_reason::SkipReason;
use crate::runtime::error::Error;

/// The paths that are kept for each reason. They are few enough that a report fits in any payload.
const MAX_EXAMPLES: usize = 3;

/// How a step or a run ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// The table needs no change.
    #[default]
    NothingToDo,
    /// A plan with work in it was stored.
    Planned,
    /// There is work to do, and nothing was written.
    DryRun,
    /// A snapshot was committed.
    Committed,
    /// A clean-up changed the table or deleted files, and is finished.
    Done,
    /// The deadline passed. Running the step again goes on from where it stopped.
    MoreRunsNeeded,
    /// A concurrent writer won, and nothing was committed.
    Conflict,
    /// The catalog did not say whether the commit landed. Nothing was deleted.
    Unknown,
    /// Something failed. File groups that did not fail may have been committed.
    Failed,
    /// Another engine's job was started, and not waited for.
    Started,
    /// Nothing was changed, and what would have been was recorded.
    Observed,
    /// The table is paused.
    Paused,
    /// The table is suspended, after repeated failures.
    Suspended,
    /// No run may start at this hour.
    Blackout,
    /// Another run is working on the table.
    Busy,
    /// The table was dropped or replaced, or another system owns it.
    Skipped,
    /// Someone stopped the run.
    Stopped,
}

/// Files that were left alone for one reason.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Skipped {
    /// A fixed word for the reason, such as `too_few_files`.
    pub reason: String,
    /// The reason, with the rule that applied.
    pub detail: String,
    /// The number of files.
    pub files: u64,
    /// The size of the files.
    pub bytes: u64,
    /// The paths of a few of the files.
    pub examples: Vec<String>,
}

/// An error, and the chunk that it stopped.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    /// The chunk's number, if the error belongs to one.
    pub chunk: Option<u64>,
    /// The damaged or missing file, if the error is about one that was left out while the work went
    /// on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// What went wrong.
    #[serde(flatten)]
    pub error: Error,
}

impl Skipped {
    /// Whether the files were left alone for this reason.
    pub(crate) fn is(&self, reason: SkipReason) -> bool {
        self.reason == reason.word()
    }

    /// Whether the files were left alone for one of these reasons.
    pub(crate) fn is_any(&self, reasons: &[SkipReason]) -> bool {
        reasons.iter().any(|&reason| self.is(reason))
    }

    /// Counts a file under its reason. `detail` is called only if the list does not have the
    /// reason yet.
    pub(crate) fn add_to(
        list: &mut Vec<Self>,
        reason: SkipReason,
        detail: impl FnOnce() -> String,
        path: &str,
        bytes: u64,
    ) {
        let index = match list.iter().position(|skipped| skipped.is(reason)) {
            Some(index) => index,
            None => {
                list.push(Self::of_no_files(reason, detail()));
                list.len() - 1
            }
        };

        let skipped = &mut list[index];
        skipped.files += 1;
        skipped.bytes += bytes;
        if skipped.examples.len() < MAX_EXAMPLES {
            skipped.examples.push(path.to_owned());
        }
    }

    fn of_no_files(reason: SkipReason, detail: String) -> Self {
        Self {
            reason: reason.word().to_owned(),
            detail,
            files: 0,
            bytes: 0,
            examples: Vec::new(),
        }
    }
}

impl Failure {
    /// A damaged or missing file that a chunk left out, and went on without.
    pub(crate) fn of_damaged_file(chunk: usize, file: String, error: Error) -> Self {
        Self {
            file: Some(file),
            ..Self::of_chunk(chunk, error)
        }
    }

    /// An error that stopped one chunk.
    pub(crate) fn of_chunk(chunk: usize, error: Error) -> Self {
        Self {
            chunk: Some(chunk as u64),
            file: None,
            error,
        }
    }

    /// An error that belongs to no chunk.
    pub(crate) fn of_error(error: Error) -> Self {
        Self {
            chunk: None,
            file: None,
            error,
        }
    }
}
