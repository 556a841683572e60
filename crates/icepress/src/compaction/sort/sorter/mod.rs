//! An external sort, within a memory and a disk budget.
//!
//! Only keys are compared and merged. Values stay in Parquet's own form, with their dictionaries,
//! and follow their keys one column at a time, each on its own core.
//!
//! Rows gather in memory until it is full. They are then sorted, and *spilled* as a *run*. At the
//! end all runs are merged. Each row has an *ordinal*, which is its place in the sort's input.
//!
//! - [`in_memory`] holds rows, and sorts them.
//! - [`run`] defines runs.
//! - [`spill`] makes a run of sorted rows, which it keeps in [`scratch`] space.
//! - [`merge`] merges runs.
//!
//! Rows with equal keys keep the order of their ordinals. The sorter does not refuse rows, so its
//! caller keeps to the disk budget by stopping at [`Sorter::is_full`].

mod in_memory;
mod merge;
mod run;
mod scratch;
mod sorted_rows;
mod spill;
#[cfg(test)]
mod tests;

use std::mem;

use parquet::basic::Compression;
use parquet::schema::types::ColumnDescPtr;

use crate::runtime::allowance::Allowance;
use crate::runtime::error::Result;
pub(crate) use in_memory::{Keys, UnsortedRows, used_memory_of};
use merge::Merge;
pub(crate) use run::{KeyBlock, Run, RunColumn};
use scratch::Scratch;
pub(crate) use sorted_rows::SortedRows;

/// The most runs that are spilled. Each takes a block of keys in the merge.
const MAX_SPILLS: u64 = 1024;
const MEMORY_PER_SPILL: u64 = 256 << 10;
/// The memory that it takes to remember one leaf of one spill.
const MEMORY_PER_SPILLED_LEAF: u64 = 512;
/// However small the budget, so much may go to knowing the spills.
const MIN_MEMORY_FOR_SPILLS: u64 = 64 << 20;

/// The pages of a spill are of such a size that so many runs can each keep one for each leaf.
const RUNS_WITH_OPEN_PAGES: u64 = 256;
const MIN_PAGE_BYTES: u64 = 2 << 10;
const MAX_PAGE_BYTES: u64 = 128 << 10;

/// Pages are not compressed while the spills stay within this size, and within an eighth of the
/// disk budget. The system's cache takes them faster than any codec.
const MAX_UNCOMPRESSED_BYTES: u64 = 1 << 30;

/// However small the budget, the cursors of a merge may keep so much.
const MIN_MERGE_MEMORY: u64 = 16 << 20;

/// Takes in rows, and gives them back in the order of their keys.
pub(crate) struct Sorter {
    /// The leaves of each column.
    columns: Vec<Vec<ColumnDescPtr>>,
    memory_budget: u64,
    disk_budget: u64,
    unsorted: UnsortedRows,
    runs: Vec<Run>,
    disk: Scratch,
    /// How many times the rows in memory have been spilled.
    pub spilled_runs: u64,
}

impl Sorter {
    /// Makes a sorter for columns that have these leaves. It may use so many bytes of memory and of
    /// disk.
    pub(crate) fn new(
        columns: Vec<Vec<ColumnDescPtr>>,
        memory_budget: u64,
        disk_budget: u64,
    ) -> Self {
        Self {
            unsorted: UnsortedRows::new(&columns),
            columns,
            memory_budget,
            disk_budget,
            runs: Vec::new(),
            disk: Scratch::on_disk(),
            spilled_runs: 0,
        }
    }

    /// Whether both budgets are used up, so that nothing more may be added.
    pub(crate) fn is_full(&self) -> bool {
        self.is_memory_full() && !self.has_room_to_spill()
    }

    /// The rows in memory, to which more may be added. If memory is full, it is spilled first.
    pub(crate) fn unsorted(&mut self) -> Result<&mut UnsortedRows> {
        if self.is_memory_full() {
            self.spill_to_disk()?;
        }
        Ok(&mut self.unsorted)
    }

    /// Adds rows that are in order already. They are not read until the end, and never spilled.
    pub(crate) fn add_run(&mut self, run: Run) {
        self.runs.push(run);
    }

    /// The memory that the pages and dictionaries of all runs may take while they are merged.
    pub(crate) fn merge_memory(&self) -> u64 {
        (self.memory_budget / 4 * 3).max(MIN_MERGE_MEMORY)
    }

    /// Gives every row that was added, in the order of their keys.
    pub(crate) fn finish(mut self) -> Result<Box<dyn SortedRows>> {
        if self.runs.is_empty() {
            return Ok(Box::new(self.unsorted.sort()?));
        }

        // The merge needs the memory, unless the last rows take little of it.
        let is_small = self.unsorted.memory() <= self.memory_budget / 4;
        if !is_small && self.has_room_to_spill() {
            self.spill_to_disk()?;
        } else if !self.unsorted.is_empty() {
            self.spill(&Scratch::InMemory, Compression::LZ4_RAW)?;
        }

        let memory = Allowance::new(self.merge_memory());
        Ok(Box::new(Merge::new(self.runs, &self.columns, memory)?))
    }

    fn is_memory_full(&self) -> bool {
        !self.unsorted.is_empty() && self.unsorted.memory() >= self.memory_budget
    }

    fn has_room_to_spill(&self) -> bool {
        let memory_per_spill = MEMORY_PER_SPILL + self.leaf_count() * MEMORY_PER_SPILLED_LEAF;
        let memory_for_spills = (self.memory_budget / 4).max(MIN_MEMORY_FOR_SPILLS);
        let max_spills = (memory_for_spills / memory_per_spill).min(MAX_SPILLS);

        let needed_disk = self.disk.bytes() + self.unsorted.memory();
        self.spilled_runs < max_spills && needed_disk <= self.disk_budget
    }

    fn leaf_count(&self) -> u64 {
        self.columns.iter().map(|leaves| leaves.len() as u64).sum()
    }

    fn spill_to_disk(&mut self) -> Result<()> {
        self.spilled_runs += 1;
        let needed_disk = self.disk.bytes() + self.unsorted.memory();
        // zstd would take less room than LZ4, but a quarter of the whole sort's time.
        let codec = if needed_disk <= MAX_UNCOMPRESSED_BYTES.min(self.disk_budget / 8) {
            Compression::UNCOMPRESSED
        } else {
            Compression::LZ4_RAW
        };
        self.spill(&self.disk.clone(), codec)
    }

    fn spill(&mut self, scratch: &Scratch, codec: Compression) -> Result<()> {
        let unsorted = mem::replace(&mut self.unsorted, UnsortedRows::new(&[]));
        let page_bytes = self.memory_budget / (self.leaf_count().max(1) * RUNS_WITH_OPEN_PAGES);
        let format = spill::Format {
            codec,
            stripe_bytes: self.memory_budget / 4,
            page_bytes: page_bytes.clamp(MIN_PAGE_BYTES, MAX_PAGE_BYTES) as usize,
        };

        let mut sorted = unsorted.sort()?;
        self.runs.push(spill::write(&mut sorted, format, scratch)?);
        self.unsorted = sorted.rows;
        self.unsorted.clear();
        Ok(())
    }
}
