//! Sorts the blocks that are in memory into a run.

use arrow_array::{ArrayRef, BinaryArray, RecordBatch};
use rayon::prelude::*;

use super::{Block, PREFIX_BYTES, Run, gather, prefix_of};
use crate::runtime::error::{OrCorrupt, Result};

/// The memory that sorting needs beside the rows.
pub(super) const BYTES_PER_ROW: usize = 2 * size_of::<Entry>();
const MAX_BLOCK_ROWS: u64 = 16_384;

/// A row. Most comparisons end at the start of its key, and so touch no other memory.
#[derive(Clone, Copy)]
struct Entry {
    prefix: (u64, u64),
    block: u32,
    row: u32,
}

enum Column {
    /// An array for each block of the run.
    Sorted(std::vec::IntoIter<ArrayRef>),
    /// An array for each block of the input.
    Unsorted(Vec<ArrayRef>),
}

/// `bytes` is the memory that the blocks take, and `block_bytes` what each of the run's should.
pub(super) fn sort(blocks: Vec<Block>, bytes: u64, block_bytes: u64) -> Result<Run> {
    let (places, schema) = (sorted_places(&blocks), blocks[0].0.schema());
    let block_rows =
        (block_bytes / (bytes / places.len() as u64).max(1)).clamp(1, MAX_BLOCK_ROWS) as usize;
    let column = |at: usize| {
        blocks
            .iter()
            .map(|block| block.0.column(at).clone())
            .collect()
    };
    let columns: Vec<Vec<ArrayRef>> = (0..schema.fields().len()).map(column).collect();
    drop(blocks);

    // One column fits the processor's caches far better than whole rows do, so each is put in order by
    // itself. For that it is held twice, which one that is most of the table cannot be.
    let sort_column = |arrays: Vec<ArrayRef>| {
        if arrays
            .iter()
            .map(|array| array.get_array_memory_size() as u64)
            .sum::<u64>()
            > bytes / 4
        {
            return Ok(Column::Unsorted(arrays));
        }
        let sorted = places
            .par_chunks(block_rows)
            .map(|places| gather(arrays.iter(), places));
        Ok(Column::Sorted(
            sorted.collect::<Result<Vec<_>>>()?.into_iter(),
        ))
    };
    let mut columns = columns
        .into_iter()
        .map(sort_column)
        .collect::<Result<Vec<_>>>()?;
    Ok(Box::new((0..places.len()).step_by(block_rows).map(
        move |first| {
            let next = |column: &mut Column| match column {
                Column::Sorted(arrays) => arrays.next().map(Ok),
                Column::Unsorted(arrays) => Some(gather(
                    arrays.iter(),
                    &places[first..places.len().min(first + block_rows)],
                )),
            };
            RecordBatch::try_new(
                schema.clone(),
                columns.iter_mut().filter_map(next).collect::<Result<_>>()?,
            )
            .map(Block)
            .or_corrupt()
        },
    )))
}

/// Each row's block and its place in it, in the order of the keys.
fn sorted_places(blocks: &[Block]) -> Vec<(usize, usize)> {
    let keys: Vec<&BinaryArray> = blocks.iter().map(Block::keys).collect();
    let (mut entries, mut longest) = (Vec::with_capacity(blocks.iter().map(Block::len).sum()), 0);
    for (block, keys) in (0..).zip(&keys) {
        for (row, key) in (0..).zip(keys.iter().flatten()) {
            let start = prefix_of(key);
            entries.push(Entry {
                prefix: ((start >> 64) as u64, start as u64),
                block,
                row,
            });
            longest = longest.max(key.len());
        }
    }
    // This sort is stable, and merges the stretches that it finds in order.
    let key = |entry: &Entry| keys[entry.block as usize].value(entry.row as usize);
    match longest <= PREFIX_BYTES {
        true => entries.sort_by_key(|entry| entry.prefix),
        false => entries.sort_by(|a, b| a.prefix.cmp(&b.prefix).then_with(|| key(a).cmp(key(b)))),
    }
    entries
        .iter()
        .map(|entry| (entry.block as usize, entry.row as usize))
        .collect()
}
