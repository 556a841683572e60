//! Sorts the blocks that are in memory into a run.

use arrow_array::{ArrayRef, BinaryArray, RecordBatch};
use rayon::prelude::*;

use super::block::{Block, RowAddress, Run, gather_column};
use crate::compaction::sort::key_prefix::{PREFIX_BYTES, prefix_of};
use crate::runtime::error::{OrCorrupt, Result};

/// The memory that sorting needs for each row, beside the row itself.
pub(super) const BYTES_PER_ROW: usize = 2 * size_of::<SortEntry>();

const MAX_BLOCK_ROWS: u64 = 16_384;

/// Stands for a row while the rows are sorted. Most comparisons end at the start of its key, and so
/// touch no other memory.
#[derive(Clone, Copy)]
struct SortEntry {
    /// The high and the low half of the key's prefix. A `u128` is aligned to 16 bytes, which would
    /// make the entry larger.
    prefix: (u64, u64),
    block: u32,
    row: u32,
}

/// One column of all the rows, from which the blocks of the run are made.
enum RunColumn {
    /// An array for each block of the run that is still to come.
    Sorted(std::vec::IntoIter<ArrayRef>),
    /// An array for each block of the input. Each block of the run is gathered when it is needed.
    Unsorted(Vec<ArrayRef>),
}

/// Sorts blocks, of which there is at least one, and none without rows.
///
/// `total_bytes` is the memory that they take, and `block_bytes` what each block of the run should.
pub(super) fn sort(blocks: Vec<Block>, total_bytes: u64, block_bytes: u64) -> Result<Run> {
    let sorted_rows = sort_rows(&blocks);
    let row_bytes = (total_bytes / sorted_rows.len() as u64).max(1);
    let block_rows = (block_bytes / row_bytes).clamp(1, MAX_BLOCK_ROWS) as usize;

    let schema = blocks[0].batch.schema();
    let mut columns = Vec::with_capacity(schema.fields().len());
    for arrays in into_columns(blocks) {
        columns.push(RunColumn::new(
            arrays,
            &sorted_rows,
            block_rows,
            total_bytes,
        )?);
    }

    let block_starts = (0..sorted_rows.len()).step_by(block_rows);
    Ok(Box::new(block_starts.map(move |start| {
        let end = sorted_rows.len().min(start + block_rows);
        let mut arrays = Vec::with_capacity(columns.len());
        for column in &mut columns {
            if let Some(array) = column.next_array(&sorted_rows[start..end])? {
                arrays.push(array);
            }
        }
        let batch = RecordBatch::try_new(schema.clone(), arrays).or_corrupt()?;
        Ok(Block { batch })
    })))
}

/// For each column, its array in each block. The blocks are dropped, so that each column's memory
/// is freed as soon as that column is sorted.
fn into_columns(blocks: Vec<Block>) -> Vec<Vec<ArrayRef>> {
    let arrays_of = |column: usize| {
        blocks
            .iter()
            .map(|block| block.batch.column(column).clone())
            .collect()
    };
    (0..blocks[0].batch.num_columns()).map(arrays_of).collect()
}

impl RunColumn {
    /// Puts a column in order at once, unless it takes over a quarter of all the rows' memory.
    ///
    /// One column fits the processor's caches far better than whole rows do, so each is put in
    /// order by itself. For that it is held twice, which one that is most of the table cannot be.
    fn new(
        arrays: Vec<ArrayRef>,
        sorted_rows: &[RowAddress],
        block_rows: usize,
        total_bytes: u64,
    ) -> Result<Self> {
        let column_bytes: u64 = arrays
            .iter()
            .map(|array| array.get_array_memory_size() as u64)
            .sum();
        if column_bytes > total_bytes / 4 {
            return Ok(Self::Unsorted(arrays));
        }

        let sorted: Vec<ArrayRef> = sorted_rows
            .par_chunks(block_rows)
            .map(|rows| gather_column(arrays.iter(), rows))
            .collect::<Result<_>>()?;
        Ok(Self::Sorted(sorted.into_iter()))
    }

    /// The column's array in the next block of the run, which has these rows.
    fn next_array(&mut self, rows: &[RowAddress]) -> Result<Option<ArrayRef>> {
        match self {
            Self::Sorted(arrays) => Ok(arrays.next()),
            Self::Unsorted(arrays) => gather_column(arrays.iter(), rows).map(Some),
        }
    }
}

/// The addresses of all rows, in the order of their keys.
fn sort_rows(blocks: &[Block]) -> Vec<RowAddress> {
    let keys_by_block: Vec<&BinaryArray> = blocks.iter().map(Block::keys).collect();
    let mut entries = Vec::with_capacity(blocks.iter().map(Block::len).sum());
    let mut longest_key = 0;
    for (block, keys) in (0..).zip(&keys_by_block) {
        for (row, key) in (0..).zip(keys.iter().flatten()) {
            let prefix = prefix_of(key);
            entries.push(SortEntry {
                prefix: ((prefix >> 64) as u64, prefix as u64),
                block,
                row,
            });
            longest_key = longest_key.max(key.len());
        }
    }

    // These sorts are stable, and merge the stretches that they find in order.
    if longest_key <= PREFIX_BYTES {
        entries.sort_by_key(|entry| entry.prefix);
    } else {
        let key = |entry: &SortEntry| keys_by_block[entry.block as usize].value(entry.row as usize);
        entries.sort_by(|a, b| a.prefix.cmp(&b.prefix).then_with(|| key(a).cmp(key(b))));
    }

    entries
        .iter()
        .map(|entry| (entry.block as usize, entry.row as usize))
        .collect()
}
