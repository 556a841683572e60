//! Merges runs.
//!
//! The keys alone decide which run each of the next rows comes from. Each column then takes those
//! rows from every run into a buffer, and writes them from there in their order.

use arrow_array::Array;
use icepress_parquet::RowBuffer;
use parquet::schema::types::ColumnDescPtr;

use super::in_memory::{buffers_for, used_memory_of};
use super::run::{KeyBlock, Run, RunColumn};
use super::sorted_rows::SortedRows;
use crate::compaction::sort::key_prefix::prefix_of;
use crate::data::write::OutputColumn;
use crate::runtime::allowance::{Allowance, Claim};
use crate::runtime::error::{Error, Result};
use crate::runtime::task::for_each_largest_first;

/// Where runs take turns no more often than once in so many rows, their rows need no buffer. Whole
/// pages of a presorted input can then be spliced.
const MIN_ROWS_PER_TURN: usize = 1024;

/// A merge that is under way. Rows with equal keys come out in the order of their ordinals.
pub(super) struct Merge {
    /// The runs that have rows left, as a binary heap with the least next row on top.
    #[expect(clippy::vec_box, reason = "cursors are swapped for nearly every row")]
    heap: Vec<Box<KeyCursor>>,
    run_count: usize,
    columns: Vec<MergedColumn>,
    /// The number of the run that each of the selected rows comes from.
    selected: Vec<u32>,
    memory: Allowance,
}

/// The place of a run's next row among its keys.
struct KeyCursor {
    run: u32,
    /// The blocks after the current one.
    rest: Box<dyn Iterator<Item = Result<KeyBlock>> + Send>,
    block: KeyBlock,
    row: usize,
    /// The start of the row's key, which decides most comparisons.
    prefix: u128,
}

/// One column of every run.
struct MergedColumn {
    leaves: Vec<ColumnDescPtr>,
    runs: Vec<Box<dyn RunColumn>>,
    /// Empty buffers that still have their dictionaries, if memory has allowed them to be kept.
    buffers: Option<(Vec<RowBuffer>, Claim)>,
    /// The size of the rows that last went through the buffers.
    last_buffered_bytes: u64,
}

/// How the selected rows get from the runs to the output.
enum Route {
    /// Each run in turn gives so many rows.
    Direct(Vec<(usize, usize)>),
    /// Each run gives its `counts` rows to a buffer, from which they are written in this `order`.
    Buffered { counts: Vec<usize>, order: Vec<u32> },
}

impl Merge {
    pub(super) fn new(
        runs: Vec<Run>,
        leaves_by_column: &[Vec<ColumnDescPtr>],
        memory: Allowance,
    ) -> Result<Self> {
        let new_column = |leaves: &Vec<ColumnDescPtr>| MergedColumn {
            leaves: leaves.clone(),
            runs: Vec::new(),
            buffers: None,
            last_buffered_bytes: 0,
        };
        let mut columns: Vec<MergedColumn> = leaves_by_column.iter().map(new_column).collect();

        let run_count = runs.len();
        let mut heap = Vec::new();
        for (number, mut run) in (0..).zip(runs) {
            for (column, of_run) in columns.iter_mut().zip(run.columns) {
                column.runs.push(of_run);
            }
            if let Some(block) = next_block_with_rows(&mut run.keys)? {
                heap.push(Box::new(KeyCursor {
                    run: number,
                    rest: run.keys,
                    prefix: prefix_of(block.keys.value(0)),
                    block,
                    row: 0,
                }));
            }
        }
        // A sorted list is a heap.
        heap.sort_by(|a, b| a.key_and_ordinal().cmp(&b.key_and_ordinal()));

        Ok(Self {
            heap,
            run_count,
            columns,
            selected: Vec::new(),
            memory,
        })
    }

    /// Restores the heap after its top has changed.
    fn sift_down_top(&mut self) {
        let mut parent = 0;
        while let Some(left_cursor) = self.heap.get(2 * parent + 1) {
            let left = 2 * parent + 1;
            let right = left + 1;
            let right_cursor = self.heap.get(right);
            let is_right_less = right_cursor.is_some_and(|cursor| cursor.precedes(left_cursor));
            let child = if is_right_less { right } else { left };

            if self.heap[parent].precedes(&self.heap[child]) {
                break;
            }
            self.heap.swap(parent, child);
            parent = child;
        }
    }

    fn route(&self) -> Route {
        let turns = || self.selected.chunk_by(|run, next_run| run == next_run);
        let max_turns = 1 + self.selected.len() / MIN_ROWS_PER_TURN;
        if turns().nth(max_turns).is_none() {
            return Route::Direct(turns().map(|turn| (turn[0] as usize, turn.len())).collect());
        }

        let mut counts = vec![0; self.run_count];
        for &run in &self.selected {
            counts[run as usize] += 1;
        }

        let mut next_in_buffer = Vec::with_capacity(counts.len());
        let mut start = 0;
        for &count in &counts {
            next_in_buffer.push(start);
            start += count as u32;
        }

        let mut order = Vec::with_capacity(self.selected.len());
        for &run in &self.selected {
            order.push(next_in_buffer[run as usize]);
            next_in_buffer[run as usize] += 1;
        }
        Route::Buffered { counts, order }
    }
}

impl SortedRows for Merge {
    fn select(&mut self, max_rows: usize, max_bytes: u64) -> Result<Vec<u32>> {
        self.selected.clear();
        let mut ordinals = Vec::new();
        let mut bytes = 0;

        while let Some(least) = self.heap.first_mut() {
            self.selected.push(least.run);
            ordinals.push(least.block.ordinals.value(least.row));
            bytes += u64::from(least.block.sizes.value(least.row));

            if !least.advance()? {
                self.heap.swap_remove(0);
            }
            self.sift_down_top();
            if ordinals.len() >= max_rows || bytes >= max_bytes {
                break;
            }
        }
        Ok(ordinals)
    }

    fn write(&mut self, columns: Vec<OutputColumn<'_>>) -> Result<()> {
        let route = self.route();
        let memory = &self.memory;
        for_each_largest_first(
            columns.into_iter().zip(&mut self.columns),
            |(_, column)| column.last_buffered_bytes,
            |(mut output, column)| {
                column.write(&route, &mut output, memory)?;
                output.compress().map_err(Error::other)
            },
        )
    }
}

impl MergedColumn {
    fn write(
        &mut self,
        route: &Route,
        output: &mut OutputColumn<'_>,
        memory: &Allowance,
    ) -> Result<()> {
        let (counts, order) = match route {
            Route::Buffered { counts, order } => (counts, order),
            Route::Direct(turns) => {
                for &(run, rows) in turns {
                    self.runs[run].append_to(output, rows, memory)?;
                }
                return Ok(());
            }
        };

        let mut buffers = match self.buffers.take() {
            Some((buffers, _claim)) => buffers,
            None => buffers_for(&self.leaves),
        };
        for (run, &rows) in self.runs.iter_mut().zip(counts) {
            if rows > 0 {
                run.append_to(&mut buffers, rows, memory)?;
            }
        }
        output
            .append_rows(&mut buffers, order)
            .map_err(Error::other)?;

        self.last_buffered_bytes = used_memory_of(&buffers);
        for buffer in &mut buffers {
            buffer.clear();
        }
        let claim = memory.claim(buffers.iter().map(RowBuffer::memory).sum());
        self.buffers = claim.map(|claim| (buffers, claim));
        Ok(())
    }
}

impl KeyCursor {
    /// Moves to the next row. Returns false if there is none.
    #[inline]
    fn advance(&mut self) -> Result<bool> {
        self.row += 1;
        if self.row == self.block.keys.len() {
            let Some(block) = next_block_with_rows(&mut self.rest)? else {
                return Ok(false);
            };
            self.block = block;
            self.row = 0;
        }
        self.prefix = prefix_of(self.block.keys.value(self.row));
        Ok(true)
    }

    #[inline]
    fn precedes(&self, other: &Self) -> bool {
        if self.prefix != other.prefix {
            return self.prefix < other.prefix;
        }
        self.key_and_ordinal() < other.key_and_ordinal()
    }

    fn key_and_ordinal(&self) -> (&[u8], u32) {
        let block = &self.block;
        (block.keys.value(self.row), block.ordinals.value(self.row))
    }
}

fn next_block_with_rows(
    blocks: &mut dyn Iterator<Item = Result<KeyBlock>>,
) -> Result<Option<KeyBlock>> {
    for block in blocks {
        let block = block?;
        if !block.keys.is_empty() {
            return Ok(Some(block));
        }
    }
    Ok(None)
}
