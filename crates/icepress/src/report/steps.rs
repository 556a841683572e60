//! The parts of a [`CleanupReport`](crate::CleanupReport) that only some steps have.
//!
//! Snapshot ids are text, because JSON readers round large numbers.

use serde::{Deserialize, Serialize};

use super::compaction::Report;
use crate::runtime::units::{count_of, format_size};

/// The holders that an erasure's sentence names.
const HOLDERS_IN_SENTENCE: usize = 3;

/// What row retention removed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ExpiredRows {
    /// The column that gives a row its age.
    pub column: String,
    /// The date, or the time in UTC, before which a row is too old.
    pub cutoff: String,
    /// The rows before the cutoff that left the table's files, even if already deleted.
    pub rows_removed: u64,
    /// The data files that were removed whole.
    pub files_dropped: u64,
    /// The size of the files that were removed whole.
    pub bytes_dropped: u64,
}

/// The files that a step replaced.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Rewrite {
    /// The data files that were replaced.
    pub files_rewritten: u64,
    /// The size of the replaced data files.
    pub bytes_rewritten: u64,
    /// The data files that took their place.
    pub files_written: u64,
    /// The size of the new data files.
    pub bytes_written: u64,
    /// The delete files that left the table.
    pub delete_files_removed: u64,
    /// The manifests that an erasure replaced, because they described files that are gone.
    pub manifests_purged: u64,
}

/// A restore point.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NewTag {
    /// The tag's name.
    pub name: String,
    /// The tagged snapshot.
    pub snapshot_id: String,
    /// When expiry may remove the tag, in milliseconds since the Unix epoch.
    pub expires_ms: i64,
}

/// A table's new statistics.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct DistinctCounts {
    /// The snapshot that was measured.
    pub snapshot_id: String,
    /// The location of the Puffin file, unless this is a dry run.
    pub path: Option<String>,
    /// Whether earlier sketches were extended.
    pub is_incremental: bool,
    /// The data files that were read.
    pub files_read: u64,
    /// The whole size of the data files that were read.
    pub bytes_read: u64,
    /// The estimates. A dry run has none.
    pub columns: Vec<DistinctCount>,
}

/// An estimate of one column's distinct values.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DistinctCount {
    /// The column's name.
    pub name: String,
    /// The number of distinct values, not counting null.
    pub distinct: u64,
}

/// Which deleted rows of a table may still be stored, and where. Times are RFC 3339 text in UTC.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Erasure {
    /// How the oldest deletion stands.
    pub state: ErasureState,
    /// The table's UUID.
    pub table_uuid: String,
    /// The branch whose deletions these are.
    pub branch: String,
    /// The head of that branch when it was checked.
    pub snapshot_id: Option<String>,
    /// When the table was checked.
    pub checked_at: String,
    /// The version of icepress that checked it.
    pub icepress_version: String,
    /// The value of `erase-within`, if it is set.
    pub within: Option<String>,
    /// Every deletion that was committed before this time has been erased. It is absent until that
    /// is known of any time.
    pub erased_before: Option<String>,
    /// The oldest deletion whose rows may still be stored.
    pub oldest_deletion: Option<Deletion>,
    /// What may hold that deletion's rows, with those that are late first.
    pub holders: Vec<Holder>,
    /// The number of holders, which is more than the list has if that was cut short.
    pub holder_count: u64,
    /// The places that were not looked at, each as a sentence.
    pub unchecked: Vec<String>,
    /// From when a person must act unless the state has changed, in milliseconds since the Unix
    /// epoch. It is absent if there is no deadline.
    pub alarm_ms: Option<i64>,
}

/// How a table's oldest deletion stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErasureState {
    /// No deleted row is stored.
    Erased,
    /// Deleted rows may be stored, and maintenance is expected to remove them in time.
    Pending,
    /// Something keeps the rows that will not go in time by itself.
    HeldBack,
    /// The deadline has passed.
    Overdue,
}

/// A commit that removed rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Deletion {
    /// The commit's snapshot, if that is known.
    pub snapshot_id: Option<String>,
    /// When the rows were deleted, as nearly as the evidence tells.
    pub deleted_at: String,
    /// What shows the deletion.
    pub evidence: Evidence,
    /// Since when the head of the branch has been without the rows, if it is.
    pub rewritten_at: Option<String>,
    /// When the rows are to be gone, if `erase-within` is set.
    pub deadline: Option<String>,
}

/// What shows that rows were deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Evidence {
    /// The deletion's own snapshot, which gives its exact time.
    Snapshot,
    /// Delete files whose snapshots had expired. The time is the latest possible.
    DeleteFiles,
    /// Snapshots expired unseen, or were rolled back, so rows may have been deleted. The time is
    /// that of the last look at the table before, or if there was none, the latest possible.
    MissingHistory,
}

/// Something that may hold deleted rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Holder {
    /// What kind of thing it is.
    pub kind: HolderKind,
    /// The name of the ref, the id of the snapshot, or the location of the file or version.
    pub name: String,
    /// The snapshot, unless this is a file or a version.
    pub snapshot_id: Option<String>,
    /// When expiry may remove it, if that is known.
    pub until: Option<String>,
    /// Whether it is expected to outlast the deadline or, with none, to stay until someone acts.
    pub is_late: bool,
    /// Why it stays, as a clause.
    pub detail: String,
}

/// The kinds of thing that can hold deleted rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum HolderKind {
    /// A tag.
    Tag,
    /// A branch other than the maintained one.
    Branch,
    /// A file that could not be rewritten, or has not been deleted.
    File,
    /// A snapshot that has not expired.
    Snapshot,
    /// An old version of a file, in a bucket with versioning.
    BucketVersion,
}

impl ExpiredRows {
    pub(super) fn has_removed_any(&self) -> bool {
        self.rows_removed > 0 || self.files_dropped > 0
    }

    pub(super) fn describe(&self) -> String {
        let rows = count_of(self.rows_removed, "row");
        let mut words = format!("{rows} with {} before {}", self.column, self.cutoff);
        if self.files_dropped > 0 {
            let files = count_of(self.files_dropped, "whole file");
            words += &format!(", with {files} ({})", format_size(self.bytes_dropped));
        }
        words
    }
}

impl Rewrite {
    /// Adds what one round committed, or what its plan expects.
    pub(crate) fn add(&mut self, round: &Report) {
        self.files_rewritten += round.files_rewritten;
        self.bytes_rewritten += round.bytes_rewritten;
        self.files_written += round.files_written;
        self.bytes_written += round.bytes_written;
        self.delete_files_removed += round.delete_files_removed;
    }
}

impl DistinctCounts {
    pub(super) fn describe(&self) -> String {
        let noun = if self.is_incremental {
            "new file"
        } else {
            "file"
        };
        let files = count_of(self.files_read, noun);
        let size = format_size(self.bytes_read);
        format!("the distinct values in {files} ({size})")
    }
}

impl Erasure {
    /// How the erasure stands, as a sentence.
    pub(crate) fn describe(&self) -> String {
        let Some(deletion) = &self.oldest_deletion else {
            return "No deleted row is stored.".to_owned();
        };

        let rows = format!(
            "Rows deleted at {} may still be stored",
            deletion.deleted_at
        );
        let late = self.holders.iter().filter(|holder| holder.is_late);
        let names: Vec<String> = late.take(HOLDERS_IN_SENTENCE).map(Holder::title).collect();
        let mut sentence = match (self.state, &deletion.deadline) {
            (ErasureState::Overdue, Some(deadline)) => format!("{rows}, past {deadline}"),
            (_, Some(deadline)) => format!("{rows}, and are to be gone by {deadline}"),
            (_, None) => rows,
        };
        if !names.is_empty() {
            sentence += &format!("; held back by {}", names.join(", "));
        }
        sentence + "."
    }
}

impl Holder {
    /// The holder's kind and name, as a sentence would have them.
    #[doc(hidden)]
    pub fn title(&self) -> String {
        let kind = match self.kind {
            HolderKind::Tag => "tag",
            HolderKind::Branch => "branch",
            HolderKind::File => "file",
            HolderKind::Snapshot => "snapshot",
            HolderKind::BucketVersion => "bucket version",
        };
        format!("{kind} {}", self.name)
    }
}
