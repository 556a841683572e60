//! How a rewrite shares out its memory and its disk.

use crate::compaction::model::ChunkSummary;
use crate::options::defaults;
use crate::runtime::limits::{MAX_WHOLE_FILE_BYTES, footer_memory};

const MIB: u64 = 1 << 20;

/// The memory that a sort is expected to take for each stored byte of its chunk.
const SORT_MEMORY_PER_BYTE: u64 = 48;
const MIN_SORT_MEMORY: u64 = 64 * MIB;

/// The memory that bin-packing is expected to take for each stored byte of a small chunk, and of a
/// large one. Dictionaries and open pages are uncompressed.
const SMALL_PACK_MEMORY_PER_BYTE: u64 = 8;
const LARGE_PACK_MEMORY_PER_BYTE: u64 = 3;

const MEMORY_PER_EQUALITY_KEY: u64 = 64;
/// The memory that a chunk is expected to take, however little it holds.
const BASE_CHUNK_MEMORY: u64 = 4 * MIB;

const MAX_LOOKAHEAD_BYTES: u64 = 32 * MIB;
const MAX_BATCH_BYTES: u64 = 12 * MIB;
const MIN_UPLOAD_PART_BYTES: u64 = 8 * MIB;
const MAX_UPLOAD_PART_BYTES: u64 = 64 * MIB;

/// One presorted input may be open for each so much of the memory budget, within the bounds below.
const MEMORY_PER_PRESORTED_INPUT: u64 = 64 * MIB;
const MIN_PRESORTED_INPUTS: u64 = 8;
const MAX_PRESORTED_INPUTS: u64 = 32;

/// However small the budget, open pages and dictionaries may take this much, and so may cursors.
const MIN_WORKING_BYTES: u64 = 16 * MIB;
const MIN_SORT_BATCH_BYTES: u64 = MIB / 4;
/// A sort holds no more than this, since its buffers count in 32 bits.
const MAX_SORT_BYTES: u64 = 8 << 30;

/// The bytes of memory and of local disk that a rewrite may use.
///
/// Two inputs (one in use, one ahead) take a sixth of the memory each, and two row groups (one
/// open, one uploading) a fifth each. The keys of equality deletes take a quarter, and are gone
/// before the rows are read. A sort holds two fifths, and has no row groups until it has done with
/// its inputs. All of these count bytes as they are in memory, which can be any multiple of their
/// stored size.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    memory: u64,
    pub disk: u64,
    /// The most that decoding may add to the chunk's memory in any one place. This is less for a
    /// small chunk, which runs beside others.
    headroom: u64,
    /// The budget that the user gave, of which `memory` may be a share.
    pub whole_memory: u64,
}

impl Budget {
    pub(crate) const DEFAULT: Self =
        Self::new(defaults::MEMORY_BUDGET_BYTES, defaults::DISK_BUDGET_BYTES);

    pub(crate) const fn new(memory: u64, disk: u64) -> Self {
        Self {
            memory,
            disk,
            headroom: memory,
            whole_memory: memory,
        }
    }

    /// The most memory that a chunk will take of this budget, and the budget that it is to go by.
    pub(crate) fn share_of(self, chunk: &ChunkSummary, is_sorted: bool) -> (u64, Self) {
        let for_data = if is_sorted {
            chunk
                .bytes
                .saturating_mul(SORT_MEMORY_PER_BYTE)
                .max(MIN_SORT_MEMORY)
        } else {
            let if_small = chunk.bytes.saturating_mul(SMALL_PACK_MEMORY_PER_BYTE);
            let if_large = chunk.bytes.saturating_mul(LARGE_PACK_MEMORY_PER_BYTE);
            if_small.min(self.memory / 4).max(if_large)
        };
        let for_keys = chunk.equality_keys.saturating_mul(MEMORY_PER_EQUALITY_KEY);
        let memory = for_data
            .saturating_add(for_keys)
            .saturating_add(BASE_CHUNK_MEMORY)
            .min(self.memory);
        if !is_sorted {
            let headroom = memory.max(self.memory / 32);
            return (memory, Self { headroom, ..self });
        }

        // Decoded rows can be any multiple of their stored size, so a sort is held to its share.
        let disk =
            (u128::from(self.disk) * u128::from(memory) / u128::from(self.memory.max(1))) as u64;
        (
            memory,
            Self {
                memory,
                disk,
                ..self
            },
        )
    }

    /// The largest file, or row group of a larger file, that is fetched with one request.
    pub(super) fn fetch_bytes(self) -> u64 {
        (self.memory / 6).min(MAX_WHOLE_FILE_BYTES)
    }

    /// How much is fetched ahead of its use. This is over two batches, so that the network has work
    /// while one is merged.
    pub(super) fn lookahead_bytes(self) -> u64 {
        self.fetch_bytes().min(MAX_LOOKAHEAD_BYTES)
    }

    /// The most input that is merged in one batch. This is enough to keep the cores busy between
    /// two waits for each other.
    pub(super) fn batch_bytes(self) -> u64 {
        (self.memory / 32).min(MAX_BATCH_BYTES)
    }

    /// The size of the parts in which a file is uploaded. That is 32 MiB under the default budget.
    pub(super) fn upload_part_bytes(self) -> u64 {
        (self.memory / 32).clamp(MIN_UPLOAD_PART_BYTES, MAX_UPLOAD_PART_BYTES)
    }

    /// The memory at which a row group is ended, whatever size the table asks for.
    pub(super) fn row_group_memory(self) -> u64 {
        (self.memory / 5).min(self.headroom)
    }

    /// The memory for the open pages and the dictionaries of a row group.
    pub(super) fn working_bytes(self) -> u64 {
        (self.memory / 6).min(self.headroom).max(MIN_WORKING_BYTES)
    }

    /// The memory that the inputs' pages and dictionaries may keep from one batch to the next.
    pub(super) fn cursor_bytes(self) -> u64 {
        (self.memory / 8).min(self.headroom).max(MIN_WORKING_BYTES)
    }

    /// The most input that is merged in one batch, if each batch must decode its pages again.
    pub(super) fn large_batch_bytes(self) -> u64 {
        (self.memory / 10).max(self.batch_bytes())
    }

    /// The most that the rows of a batch may take when they are decoded, if that is known.
    pub(super) fn decoded_batch_bytes(self) -> u64 {
        (self.memory / 6).min(self.headroom).max(MIN_WORKING_BYTES)
    }

    /// The most that a batch whose rows were not measured may add to the output.
    pub(super) fn max_batch_growth(self) -> u64 {
        self.decoded_batch_bytes() / 2 * 3
    }

    /// The memory for the bloom filters of a row group.
    pub(super) fn bloom_filter_bytes(self) -> u64 {
        (self.whole_memory / 16).max(MIN_WORKING_BYTES)
    }

    /// The memory for the footer of an input, or of an output.
    pub(super) fn footer_bytes(self) -> u64 {
        footer_memory(self.whole_memory)
    }

    /// The memory for the keys of equality deletes.
    pub(super) fn equality_key_bytes(self) -> u64 {
        self.memory / 4
    }

    /// The memory for the rows that a sort holds before it spills them.
    pub(super) fn sort_bytes(self) -> u64 {
        (self.memory / 5 * 2).min(MAX_SORT_BYTES)
    }

    /// The most that one batch may add to the rows that a sort holds.
    pub(super) fn sort_batch_bytes(self) -> u64 {
        (self.sort_bytes() / 4).max(MIN_SORT_BATCH_BYTES)
    }

    /// How many presorted inputs may be open at once. Each holds a page of each leaf, and its share
    /// of a fetch.
    pub(super) fn max_presorted_inputs(self) -> usize {
        let affordable = self.memory / MEMORY_PER_PRESORTED_INPUT;
        affordable.clamp(MIN_PRESORTED_INPUTS, MAX_PRESORTED_INPUTS) as usize
    }
}
