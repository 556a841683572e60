//! The work of one chunk, as planning hands it to a rewrite. This is a stored format.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::spec::manifest::ManifestEntry;
use crate::spec::partition::Partition;

/// Files of one partition, and every delete file that may apply to them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ChunkTask {
    pub partition: Partition,
    /// The spec of the new files. If it is not the partition's, rows are partitioned afresh.
    pub output_spec_id: i32,
    /// Results name an input by its place in this list.
    pub inputs: Vec<Input>,
    pub deletes: Vec<ManifestEntry>,
    /// The family of sorted files that the new ones join.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub family: Option<u32>,
}

/// A data file of a chunk, and what is to be done with it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Input {
    #[serde(flatten)]
    pub entry: ManifestEntry,
    pub rewrite: Rewrite,
    /// Whether to merge the file's position deletes into one file, if it is not rewritten.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub merge_deletes: bool,
    /// If the file is split, only the row groups that start within these bytes belong to the chunk.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub byte_range: Option<Range<u64>>,
}

/// Whether an input is to be rewritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Rewrite {
    Always,
    /// The input is rewritten only if an equality delete matches one of its rows.
    IfMatched,
    Never,
}

impl Input {
    /// The size of the file, or of the chunk's piece of it.
    pub(crate) fn bytes(&self) -> u64 {
        match &self.byte_range {
            Some(range) => range.end.saturating_sub(range.start),
            None => self.entry.file.bytes(),
        }
    }

    /// Whether the input is a whole file, or the first piece of one.
    pub(crate) fn starts_its_file(&self) -> bool {
        match &self.byte_range {
            Some(range) => range.start == 0,
            None => true,
        }
    }
}
