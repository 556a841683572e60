//! What a manifest list says about one manifest.

use super::entry::{ManifestEntry, Status};
use crate::runtime::error::{Error, Result};
use crate::spec::value::Value;

/// A list's record of one manifest.
#[derive(Clone, Debug, Default)]
pub(crate) struct ManifestFile {
    pub path: String,
    pub length: i64,
    pub spec_id: i32,
    pub holds_deletes: bool,
    pub sequence_number: i64,
    pub min_sequence_number: i64,
    pub added_snapshot_id: i64,
    /// Version 1 may leave them out.
    pub counts: Option<Counts>,
    pub partitions: Option<Vec<FieldSummary>>,
    pub key_metadata: Option<Box<[u8]>>,
    pub first_row_id: Option<i64>,
    /// The encoded values of the list's unknown fields. A new manifest has none.
    pub unknown: Option<Vec<u8>>,
}

/// Files and rows, each indexed by [`Status`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Counts {
    pub files: [i64; 3],
    pub rows: [i64; 3],
}

#[derive(Clone, Debug, Default)]
pub(crate) struct FieldSummary {
    pub contains_null: bool,
    pub contains_nan: Option<bool>,
    pub lower: Option<Value>,
    pub upper: Option<Value>,
}

impl Counts {
    pub(crate) fn add(&mut self, entry: &ManifestEntry) {
        self.files[entry.status as usize] += 1;
        self.rows[entry.status as usize] =
            self.rows[entry.status as usize].saturating_add(entry.file.record_count);
    }

    pub(crate) fn live_files(&self) -> i64 {
        self.files[Status::Added as usize].saturating_add(self.files[Status::Existing as usize])
    }

    pub(crate) fn live_rows(&self) -> i64 {
        self.rows[Status::Added as usize].saturating_add(self.rows[Status::Existing as usize])
    }
}

impl ManifestFile {
    /// Avro cannot tell that a file was cut between two blocks.
    pub(super) fn check_whole(&self, length: usize, live_files: usize) -> Result<()> {
        if (length as i64) < self.length
            && self
                .counts
                .is_none_or(|counts| counts.live_files() != live_files as i64)
        {
            return Err(Error::corrupt(format!(
                "it has {length} bytes, but its list says {}",
                self.length
            )));
        }
        Ok(())
    }

    pub(crate) fn may_be_live(&self) -> bool {
        self.counts.is_none_or(|counts| counts.live_files() != 0)
    }

    /// The record of a new manifest in the commit with this sequence number, which differs with each attempt.
    pub(crate) fn in_commit(&self, sequence_number: i64) -> Self {
        Self {
            sequence_number,
            min_sequence_number: self.min_sequence_number.min(sequence_number),
            ..self.clone()
        }
    }
}
