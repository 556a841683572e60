//! What a manifest list says about one manifest.

use super::entry::{ManifestEntry, Status};
use crate::runtime::error::{Error, Result};
use crate::spec::value::Value;

/// A manifest list's record of one manifest.
#[derive(Clone, Debug, Default)]
pub(crate) struct ManifestFile {
    pub path: String,
    pub length: i64,
    pub spec_id: i32,
    pub holds_deletes: bool,
    /// The sequence number of the commit that added the manifest. It is 0 in version 1.
    pub sequence_number: i64,
    /// The least data sequence number of the manifest's live entries.
    pub min_sequence_number: i64,
    pub added_snapshot_id: i64,
    /// The counts of files and rows, which version 1 may leave out.
    pub counts: Option<Counts>,
    /// A summary for each field of the partition spec.
    pub partitions: Option<Vec<FieldSummary>>,
    pub key_metadata: Option<Box<[u8]>>,
    /// The first of the row ids that the manifest's data files inherit, in version 3.
    pub first_row_id: Option<i64>,
    /// The encoded values of the list's unknown fields. A new manifest has none.
    pub unknown: Option<Vec<u8>>,
}

/// The files and rows of a manifest's entries, by their status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Counts {
    pub added: FilesAndRows,
    pub existing: FilesAndRows,
    pub deleted: FilesAndRows,
}

/// A number of files, and the number of rows in them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct FilesAndRows {
    pub files: i64,
    pub rows: i64,
}

/// The values that one partition field takes in a manifest. The bounds leave out nulls and NaNs.
#[derive(Clone, Debug, Default)]
pub(crate) struct FieldSummary {
    pub contains_null: bool,
    pub contains_nan: Option<bool>,
    pub lower: Option<Value>,
    pub upper: Option<Value>,
}

impl ManifestFile {
    /// Whether the manifest may have an entry that is not marked deleted.
    pub(crate) fn may_be_live(&self) -> bool {
        self.counts.is_none_or(|counts| counts.live_files() != 0)
    }

    /// The record of a new manifest in the commit with this sequence number, which differs with
    /// each attempt.
    pub(crate) fn in_commit(&self, sequence_number: i64) -> Self {
        Self {
            sequence_number,
            min_sequence_number: self.min_sequence_number.min(sequence_number),
            ..self.clone()
        }
    }

    /// Fails if the manifest that was read is shorter than the list says, unless it has as many
    /// live files as the list says. Avro cannot tell that a file was cut between two blocks.
    pub(super) fn check_whole(&self, length: usize, live_files: usize) -> Result<()> {
        let is_short = (length as i64) < self.length;
        let listed_live_files = self.counts.map(|counts| counts.live_files());
        if is_short && listed_live_files != Some(live_files as i64) {
            return Err(Error::corrupt(format!(
                "it has {length} bytes, but its list says {}",
                self.length
            )));
        }
        Ok(())
    }
}

impl Counts {
    /// Counts one more entry.
    pub(crate) fn add(&mut self, entry: &ManifestEntry) {
        let count = match entry.status {
            Status::Added => &mut self.added,
            Status::Existing => &mut self.existing,
            Status::Deleted => &mut self.deleted,
        };
        count.files += 1;
        count.rows = count.rows.saturating_add(entry.file.record_count);
    }

    pub(crate) fn live_files(&self) -> i64 {
        self.added.files.saturating_add(self.existing.files)
    }

    pub(crate) fn live_rows(&self) -> i64 {
        self.added.rows.saturating_add(self.existing.rows)
    }
}
