//! How a rewrite shares out its memory and its disk.

use crate::compaction::model::ChunkSummary;

/// Two inputs (one in use, one ahead) and two row groups (one open, one uploading) take a sixth of
/// the memory each, and the keys of equality deletes a quarter. A sort holds a third, and has no
/// row groups until it has done with its inputs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    pub memory: u64,
    pub disk: u64,
}

impl Budget {
    pub(crate) const DEFAULT: Self = Self {
        memory: 1 << 30,
        disk: 16 << 30,
    };

    /// The most memory that a chunk will take of this budget, and the budget that it is to go by.
    pub(crate) fn share_of(self, chunk: &ChunkSummary, is_sorted: bool) -> (u64, Self) {
        // Dictionaries and open pages are uncompressed.
        let for_data = match is_sorted {
            true => chunk.bytes.saturating_mul(48).max(64 << 20),
            false => chunk
                .bytes
                .saturating_mul(8)
                .min(self.memory / 4)
                .max(chunk.bytes.saturating_mul(3)),
        };
        let memory = for_data
            .saturating_add(chunk.equality_keys.saturating_mul(64))
            .saturating_add(4 << 20)
            .min(self.memory);
        // Decoded rows can be any multiple of their stored size, so a sort is held to its share.
        let disk =
            (u128::from(self.disk) * u128::from(memory) / u128::from(self.memory.max(1))) as u64;
        (
            memory,
            if is_sorted {
                Self { memory, disk }
            } else {
                self
            },
        )
    }

    /// The largest file, or row group of a larger file, that is fetched with one request.
    pub(super) fn fetch_bytes(self) -> u64 {
        (self.memory / 6).min(crate::runtime::limits::MAX_WHOLE_FILE_BYTES)
    }

    /// Over two batches, so that the network has work while one is merged.
    pub(super) fn lookahead_bytes(self) -> u64 {
        self.fetch_bytes().min(32 << 20)
    }

    /// Large enough to keep the cores busy between two waits for each other.
    pub(super) fn batch_bytes(self) -> u64 {
        (self.memory / 32).min(12 << 20)
    }

    /// The memory at which a row group is ended, whatever size the table asks for.
    pub(super) fn row_group_memory(self) -> u64 {
        self.memory / 5
    }

    pub(super) fn key_bytes(self) -> u64 {
        self.memory / 4
    }

    pub(super) fn sort_bytes(self) -> u64 {
        self.memory / 3
    }

    /// How many sorted inputs may be open at once. Each holds a decoded batch, and its share of a fetch.
    pub(super) fn presorted_inputs(self) -> usize {
        (self.memory >> 26).clamp(8, 32) as usize
    }
}
