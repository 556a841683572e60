//! The work of one chunk.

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
    pub inputs: Vec<Input>,
    pub deletes: Vec<ManifestEntry>,
    /// The family of sorted files that the new ones join.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub family: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Input {
    #[serde(flatten)]
    pub entry: ManifestEntry,
    pub rewrite: Rewrite,
    /// If the file is not rewritten, its position deletes are merged into one file.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub merge_deletes: bool,
    /// Only the row groups that start within these bytes belong to this chunk.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub byte_range: Option<Range<u64>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Rewrite {
    Always,
    /// Only if an equality delete matches one of its rows.
    IfMatched,
    Never,
}

impl Input {
    pub(crate) fn bytes(&self) -> u64 {
        self.byte_range
            .as_ref()
            .map_or(self.entry.file.bytes(), |range| {
                range.end.saturating_sub(range.start)
            })
    }
}
