//! What a clean-up did.

use serde::{Deserialize, Serialize};

use super::{Failure, Skipped, Status};
use crate::catalog::Neighbour;
use crate::report::SkipReason;
use crate::runtime::error::Error;
use crate::runtime::units::{count_of, format_size};

/// The outcome of merging manifests, expiring snapshots or removing orphans. In a dry run, the
/// figures are those that a real run would give.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[must_use = "a failure is reported here, with what was done before it"]
pub struct CleanupReport {
    /// The table, as `db.name`.
    pub table: String,
    /// How it ended.
    pub status: Status,
    /// The same, as a sentence.
    pub message: String,
    /// The snapshot that merging manifests committed last.
    pub snapshot_id: Option<String>,
    /// Live manifests before merging.
    pub manifests_before: u64,
    /// Live manifests after.
    pub manifests_after: u64,
    /// Snapshots that were removed.
    pub snapshots_expired: u64,
    /// Branches and tags that were removed, being past their own age limits.
    pub refs_removed: Vec<String>,
    /// Objects that were looked at for orphans.
    pub objects_listed: u64,
    /// Files that were deleted.
    pub files_deleted: u64,
    /// Their size.
    pub bytes_deleted: u64,
    /// In a dry run, each of those files.
    pub files: Vec<DeadFile>,
    /// In a real run, the folders in which the lists of those files are stored.
    pub deletion_lists: Vec<String>,
    /// What was left alone, and why.
    pub skipped: Vec<Skipped>,
    /// What went wrong.
    pub failures: Vec<Failure>,
}

/// A file that nothing needs any more.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeadFile {
    /// Its location.
    pub path: String,
    /// What it was.
    pub reason: Reason,
    /// Its size.
    pub bytes: u64,
}

/// Why a file is dead. Files are deleted in this order, so that what is left can always be found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// A data file that only expired snapshots had.
    Data,
    /// A delete file that only they had.
    Deletes,
    /// A manifest that only they had.
    Manifest,
    /// The manifest list of one.
    ManifestList,
    /// The statistics of one.
    Statistics,
    /// A metadata file that has left the table's log.
    Metadata,
    /// No snapshot has it.
    Orphan,
}

/// The three clean-ups that follow a compaction. One that is absent has not been reached.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CleanupReports {
    /// Merging manifests.
    pub manifests: Option<CleanupReport>,
    /// Expiring snapshots.
    pub expire: Option<CleanupReport>,
    /// Removing orphans.
    pub orphans: Option<CleanupReport>,
}

impl CleanupReports {
    /// The reports so far, in order.
    pub fn reports(&self) -> impl Iterator<Item = &CleanupReport> {
        [&self.manifests, &self.expire, &self.orphans]
            .into_iter()
            .flatten()
    }

    /// Whether the deadline stopped the work.
    pub fn needs_more_runs(&self) -> bool {
        self.reports()
            .any(|report| report.status == Status::MoreRunsNeeded)
    }

    /// Drops the dry run's lists of files, which have no bound.
    pub fn without_files(mut self) -> Self {
        [&mut self.manifests, &mut self.expire, &mut self.orphans]
            .into_iter()
            .flatten()
            .for_each(|report| report.files.clear());
        self
    }
}

impl CleanupReport {
    pub(crate) fn skip(
        &mut self,
        reason: SkipReason,
        detail: impl FnOnce() -> String,
        path: &str,
        bytes: u64,
    ) {
        Skipped::add_to(&mut self.skipped, reason, detail, path, bytes);
    }

    /// Notes another table, or a namespace of them, of which less is known than the guards would like.
    pub(crate) fn note_unread(&mut self, name: &str, detail: impl FnOnce() -> String) {
        let is_noted = |skipped: &Skipped| {
            skipped.is(SkipReason::UnreadNeighbour) && skipped.examples.iter().any(|it| it == name)
        };
        if !self.skipped.iter().any(is_noted) {
            self.skip(SkipReason::UnreadNeighbour, detail, name, 0);
        }
    }

    pub(crate) fn note_if_unlisted(&mut self, neighbour: &Neighbour) {
        if let Some(error) = &neighbour.listing_error {
            let detail = || {
                format!("tables that cannot be listed were not checked against this one: {error}")
            };
            self.note_unread(&neighbour.name, detail);
        }
    }

    /// Adds a file that a dry run would delete.
    pub(crate) fn list(&mut self, file: DeadFile) {
        self.files_deleted += 1;
        self.bytes_deleted += file.bytes;
        self.files.push(file);
    }

    pub(crate) fn fail(&mut self, error: Error) {
        (self.status, self.message) = (Status::Failed, error.to_string());
        self.failures.push(Failure::of_error(error));
    }

    /// Sets the status and the message of work that met no trouble. `idle` says why there was none to do.
    pub(crate) fn conclude(&mut self, is_finished: bool, is_dry_run: bool, idle: &str) {
        let verb = |real, dry| if is_dry_run { dry } else { real };
        let changes = [
            (self.manifests_before > self.manifests_after).then(|| {
                format!(
                    "{} {} manifests into {}",
                    verb("merged", "would merge"),
                    self.manifests_before,
                    self.manifests_after
                )
            }),
            (self.snapshots_expired > 0).then(|| {
                format!(
                    "{} {}",
                    verb("expired", "would expire"),
                    count_of(self.snapshots_expired, "snapshot")
                )
            }),
            (!self.refs_removed.is_empty()).then(|| {
                format!(
                    "{} {}",
                    verb("removed", "would remove"),
                    count_of(self.refs_removed.len() as u64, "ref")
                )
            }),
            (self.files_deleted > 0).then(|| {
                format!(
                    "{} {} ({})",
                    verb("deleted", "would delete"),
                    count_of(self.files_deleted, "file"),
                    format_size(self.bytes_deleted)
                )
            }),
        ];
        let mut changes = changes.into_iter().flatten().collect::<Vec<_>>().join(", ");
        changes
            .get_mut(..1)
            .into_iter()
            .for_each(str::make_ascii_uppercase);
        (self.status, self.message) = match (is_finished, changes.is_empty()) {
            (false, true) => (Status::MoreRunsNeeded, "Not finished yet.".to_owned()),
            (false, false) => (
                Status::MoreRunsNeeded,
                format!("{changes}; not finished yet."),
            ),
            (true, true) => (Status::NothingToDo, idle.to_owned()),
            (true, false) => (
                if is_dry_run {
                    Status::DryRun
                } else {
                    Status::Done
                },
                format!("{changes}."),
            ),
        };
    }
}
