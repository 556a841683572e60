//! How a rewrite shares out its memory.

use crate::state::ChunkSummary;

/// Two inputs (one in use, one ahead) and two row groups (one open, one uploading) take a sixth
/// each, and the keys of equality deletes a quarter.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget(pub u64);

impl Budget {
    pub(crate) const DEFAULT: Self = Self(1 << 30);

    /// The most that a chunk will take of this budget.
    pub(crate) fn needed_by(self, chunk: &ChunkSummary) -> u64 {
        // Dictionaries and open pages are uncompressed.
        let for_data = chunk.bytes.saturating_mul(8).min(self.0 / 4).max(chunk.bytes.saturating_mul(3));
        for_data.saturating_add(chunk.equality_keys.saturating_mul(64)).saturating_add(4 << 20).min(self.0)
    }

    /// The largest file, or row group of a larger file, that is fetched with one request.
    pub(super) fn fetch_bytes(self) -> u64 {
        self.0 / 6
    }

    pub(super) fn lookahead_bytes(self) -> u64 {
        self.fetch_bytes().min(32 << 20)
    }

    /// Large enough to keep the cores busy between two waits for each other.
    pub(super) fn batch_bytes(self) -> u64 {
        (self.0 / 32).min(16 << 20)
    }

    /// The memory at which a row group is ended, whatever size the table asks for.
    pub(super) fn row_group_memory(self) -> u64 {
        self.0 / 5
    }

    pub(super) fn key_bytes(self) -> u64 {
        self.0 / 4
    }
}
