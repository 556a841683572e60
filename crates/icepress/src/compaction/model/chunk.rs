//! The work of one chunk, as planning hands it to a rewrite. This is a stored format.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::spec::manifest::ManifestEntry;
use crate::spec::partition::Partition;

/// A Parquet file up to this size is fetched whole, even if only its key columns are wanted. Its
/// footer and a few row groups would take more requests, and hardly fewer bytes.
pub(crate) const WHOLE_FETCH_FOR_KEYS_BYTES: u64 = 512 << 10;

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
    /// Whether this is the last merge of a partition that has gone quiet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_last_merge: bool,
    /// Whether the new files lie on top of larger sorted ones, and so get small row groups.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_overlay: bool,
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
    /// How much is expected to be read of a file of which only the key columns are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_bytes: Option<u64>,
}

/// Whether an input is to be rewritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Rewrite {
    Always,
    /// The input is rewritten only if an equality delete matches one of its rows.
    IfMatched,
    Never,
    /// The input stays, and the rows that equality deletes match are deleted by position.
    Convert,
}

impl ChunkTask {
    /// Whether the chunk converts equality deletes. It then does nothing else.
    pub(crate) fn converts(&self) -> bool {
        let first = self.inputs.first();
        first.is_some_and(|input| input.rewrite == Rewrite::Convert)
    }
}

impl Input {
    /// The size of the file, or of the chunk's piece of it, or of its key columns.
    pub(crate) fn bytes(&self) -> u64 {
        match &self.byte_range {
            Some(range) => range.end.saturating_sub(range.start),
            None => self.key_bytes.unwrap_or(self.entry.file.bytes()),
        }
    }

    /// Whether the input is read to find out which equality deletes it keeps alive.
    pub(crate) fn is_examined(&self) -> bool {
        matches!(self.rewrite, Rewrite::IfMatched | Rewrite::Convert)
    }

    /// Whether the input is a whole file, or the first piece of one.
    pub(crate) fn starts_its_file(&self) -> bool {
        match &self.byte_range {
            Some(range) => range.start == 0,
            None => true,
        }
    }
}
