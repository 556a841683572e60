//! The leaves of one column, as they take rows.
//!
//! An open page and a dictionary can take megabytes for each leaf, and a table can have thousands
//! of leaves. So when those of a row group take too much together, each that is over its share
//! shrinks.
//!
//! Compressed pages cannot shrink. Those of one batch are about as large as its input, unless long
//! values have lost a dictionary or a shared prefix. Such a batch *overruns*, and fails.

use std::sync::atomic::{AtomicU64, Ordering};

use icepress_parquet::{ChunkCursor, ColumnMerger, RowBuffer, StoredChunk};
use parquet::errors::{ParquetError, Result};

use crate::data::read::Source;

/// How much a leaf may grow before the batch is checked for an overrun.
const STEP_BYTES: u64 = 4 << 20;

/// Where the rows of one column go.
pub(crate) trait Leaves {
    /// Appends the next `rows` rows of a cursor to the leaf with this number within the column.
    fn append(&mut self, leaf: usize, cursor: &mut ChunkCursor, rows: usize) -> Result<()>;
}

/// One column of the open row group.
pub(crate) struct OutputColumn<'a> {
    pub(super) leaves: &'a mut [ColumnMerger],
    pub(super) memory: &'a WorkingMemory,
}

/// What the leaves of the open row group hold together, during one batch.
pub(crate) struct WorkingMemory {
    /// All but their compressed pages.
    used: AtomicU64,
    limit: u64,
    /// What each leaf may keep when the limit is passed.
    share: u64,
    /// The compressed pages that the batch has added.
    growth: AtomicU64,
    max_growth: u64,
}

impl WorkingMemory {
    pub(crate) fn of(leaves: &[ColumnMerger], limit: u64, max_growth: u64) -> Self {
        Self {
            used: AtomicU64::new(leaves.iter().map(ColumnMerger::working_memory).sum()),
            limit,
            share: limit / 2 / leaves.len().max(1) as u64,
            growth: AtomicU64::new(0),
            max_growth,
        }
    }

    pub(crate) fn is_overrun(&self) -> bool {
        self.growth.load(Ordering::Relaxed) > self.max_growth
    }

    /// Notes that a leaf has gone from one size to another, and returns the new total.
    fn update(&self, before: u64, after: u64) -> u64 {
        let change = after.wrapping_sub(before);
        let used_before = self.used.fetch_add(change, Ordering::Relaxed);
        used_before.wrapping_add(change)
    }
}

impl OutputColumn<'_> {
    /// Appends the rows with these numbers from a buffer for each leaf.
    pub(crate) fn append_rows(&mut self, buffers: &mut [RowBuffer], rows: &[u32]) -> Result<()> {
        for (leaf, buffer) in buffers.iter_mut().enumerate() {
            let step_rows = (STEP_BYTES as usize).div_ceil(buffer.widest_value());
            for step in rows.chunks(step_rows) {
                self.change(leaf, |merger| merger.append_rows(buffer, step))?;
            }
        }
        Ok(())
    }

    /// Makes a stored chunk all of a leaf's rows, unless it must be merged. Returns whether it did.
    pub(crate) fn copy(&mut self, leaf: usize, chunk: &StoredChunk<'_, Source>) -> Result<bool> {
        self.leaves[leaf].copy(chunk)
    }

    /// Compresses the finished pages, so that their size in the file is known.
    pub(crate) fn compress(&mut self) -> Result<()> {
        for leaf in 0..self.leaves.len() {
            self.change(leaf, ColumnMerger::compress)?;
        }
        Ok(())
    }

    /// Lets `work` change a leaf, and then shrinks the leaf if memory is short.
    fn change<T>(
        &mut self,
        leaf: usize,
        work: impl FnOnce(&mut ColumnMerger) -> Result<T>,
    ) -> Result<T> {
        let merger = &mut self.leaves[leaf];
        let before = merger.working_memory();
        let compressed_before = merger.compressed_bytes();
        let outcome = work(merger)?;
        let after = merger.working_memory();

        let memory = self.memory;
        if memory.update(before, after) > memory.limit && after > memory.share {
            merger.shrink_to(memory.share)?;
            memory.update(after, merger.working_memory());
        }

        let growth = merger.compressed_bytes() - compressed_before;
        if growth > 0 {
            memory.growth.fetch_add(growth, Ordering::Relaxed);
        }
        if memory.is_overrun() {
            return Err(ParquetError::General("the batch has overrun".to_owned()));
        }
        Ok(outcome)
    }
}

impl Leaves for OutputColumn<'_> {
    fn append(&mut self, leaf: usize, cursor: &mut ChunkCursor, mut rows: usize) -> Result<()> {
        while rows > 0 {
            rows = self.change(leaf, |merger| {
                merger.append_within(cursor, rows, STEP_BYTES)
            })?;
        }
        Ok(())
    }
}

impl Leaves for Vec<RowBuffer> {
    fn append(&mut self, leaf: usize, cursor: &mut ChunkCursor, rows: usize) -> Result<()> {
        self[leaf].append(cursor, rows)
    }
}
