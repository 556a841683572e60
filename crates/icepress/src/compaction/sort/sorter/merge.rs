//! Merges runs into one.

use std::iter;

use arrow_array::BinaryArray;
use arrow_buffer::ScalarBuffer;

use super::block::{Block, Run};
use crate::runtime::error::Result;

/// A merge that is under way.
struct RunMerger {
    /// The runs that have rows left, as a binary heap with the least next row on top.
    #[expect(clippy::vec_box, reason = "cursors are swapped for nearly every row")]
    heap: Vec<Box<RunCursor>>,
}

/// A run, and the place of its next row.
struct RunCursor {
    /// The blocks after the current one.
    rest: Run,
    block: Block,
    /// The keys and ordinals of `block`, kept at hand since every comparison needs them.
    keys: BinaryArray,
    ordinals: ScalarBuffer<u32>,
    /// The index of the next row in `block`.
    row: usize,
    /// The index of `block` among those that the next merged block is gathered from.
    source: usize,
}

/// Merges runs by their keys. Rows with equal keys come out in the order of their ordinals.
pub(super) fn merge(mut runs: Vec<Run>) -> Result<Run> {
    if runs.len() == 1 {
        return Ok(runs.remove(0));
    }

    let mut heap = Vec::new();
    for mut run in runs {
        if let Some(block) = next_block_with_rows(&mut run)? {
            heap.push(Box::new(RunCursor::new(block, run)));
        }
    }
    // A sorted list is a heap.
    heap.sort_by(|a, b| a.next_row().cmp(&b.next_row()));

    let mut merger = RunMerger { heap };
    Ok(Box::new(iter::from_fn(move || {
        merger.next_block().transpose()
    })))
}

impl RunMerger {
    /// Merges the next block, which is about as large as the runs' own.
    fn next_block(&mut self) -> Result<Option<Block>> {
        let Some(max_rows) = self.heap.iter().map(|cursor| cursor.block.len()).max() else {
            return Ok(None);
        };

        let mut sources = Vec::new();
        for cursor in &mut self.heap {
            cursor.source = sources.len();
            sources.push(cursor.block.clone());
        }
        // Blocks of large rows have few, so counting blocks too keeps the output small.
        let max_sources = 2 * sources.len() + 2;

        let mut rows = Vec::with_capacity(max_rows);
        while rows.len() < max_rows
            && sources.len() < max_sources
            && let Some(least) = self.heap.first_mut()
        {
            rows.push((least.source, least.row));
            least.row += 1;

            if least.row == least.ordinals.len() {
                if let Some(block) = next_block_with_rows(&mut least.rest)? {
                    least.start_block(block.clone(), sources.len());
                    sources.push(block);
                } else {
                    self.heap.swap_remove(0);
                }
            }
            self.sift_down_top();
        }
        Block::gather(&sources, &rows).map(Some)
    }

    /// Restores the heap after its top has changed.
    fn sift_down_top(&mut self) {
        let mut parent = 0;
        while let Some(left_cursor) = self.heap.get(2 * parent + 1) {
            let left = 2 * parent + 1;
            let right = left + 1;
            let is_right_less = self
                .heap
                .get(right)
                .is_some_and(|right_cursor| right_cursor.next_row() < left_cursor.next_row());
            let child = if is_right_less { right } else { left };

            if self.heap[parent].next_row() < self.heap[child].next_row() {
                break;
            }
            self.heap.swap(parent, child);
            parent = child;
        }
    }
}

impl RunCursor {
    fn new(block: Block, rest: Run) -> Self {
        Self {
            rest,
            keys: block.keys().clone(),
            ordinals: block.ordinals().values().clone(),
            block,
            row: 0,
            source: 0,
        }
    }

    fn start_block(&mut self, block: Block, source: usize) {
        self.keys = block.keys().clone();
        self.ordinals = block.ordinals().values().clone();
        self.block = block;
        self.row = 0;
        self.source = source;
    }

    /// The key and the ordinal of the run's next row, by which runs are compared.
    #[inline]
    fn next_row(&self) -> (&[u8], u32) {
        (self.keys.value(self.row), self.ordinals[self.row])
    }
}

fn next_block_with_rows(run: &mut Run) -> Result<Option<Block>> {
    for block in run {
        let block = block?;
        if block.len() > 0 {
            return Ok(Some(block));
        }
    }
    Ok(None)
}
