//! An external sort of Arrow rows, within a memory and a disk budget.
//!
//! Rows travel in *blocks*, which gather in memory until it is full. They are then sorted into a
//! *run*, which is *spilled* to disk. At the end all runs are merged.
//!
//! - [`block`] defines blocks and runs.
//! - [`in_memory`] sorts the blocks that are in memory into a run.
//! - [`spill`] writes a run to disk, and reads it back.
//! - [`merge`] merges runs into one.
//!
//! Rows with equal keys keep their order, which is that of their ordinals. The sorter does not
//! refuse rows, so its caller keeps to the disk budget by stopping at [`Sorter::is_full`].

mod block;
mod in_memory;
mod merge;
mod spill;

use std::cmp::Reverse;
use std::mem;

use crate::runtime::error::Result;
pub(crate) use block::{Block, Run};
use spill::Spill;

/// At so many spills, the smaller half of them are merged into one. Each run that is open for the
/// final merge holds a file, a decoder and a block.
const MAX_SPILLS: usize = 64;

/// With so many spills, the final merge needs the memory itself, so the last rows are spilled too.
const MANY_SPILLS: usize = MAX_SPILLS / 8;

const MIN_BLOCK_BYTES: u64 = 128 << 10;

/// Takes in blocks, and gives all their rows back as one run.
pub(crate) struct Sorter {
    memory_budget: u64,
    disk_budget: u64,
    /// The blocks that are in memory, and not yet sorted.
    unsorted: Vec<Block>,
    /// The memory that `unsorted` takes, with what sorting it will take.
    unsorted_bytes: u64,
    spills: Vec<Spill>,
    presorted: Vec<Run>,
    /// How many times the rows in memory have been spilled.
    pub spilled_runs: usize,
}

impl Sorter {
    /// Makes a sorter that may use so many bytes of memory and of disk.
    pub(crate) fn new(memory_budget: u64, disk_budget: u64) -> Self {
        Self {
            memory_budget,
            disk_budget,
            unsorted: Vec::new(),
            unsorted_bytes: 0,
            spills: Vec::new(),
            presorted: Vec::new(),
            spilled_runs: 0,
        }
    }

    /// Whether both budgets are used up, so that nothing more may be added.
    pub(crate) fn is_full(&self) -> bool {
        self.is_memory_full() && !self.has_room_to_spill()
    }

    /// Adds rows in any order. If memory is full, the rows in it are spilled first.
    pub(crate) fn add(&mut self, block: Block) -> Result<()> {
        if self.is_memory_full() {
            self.spill()?;
        }

        let sorting_bytes = in_memory::BYTES_PER_ROW * block.len();
        self.unsorted_bytes += (block.batch.get_array_memory_size() + sorting_bytes) as u64;
        if block.len() > 0 {
            self.unsorted.push(block);
        }
        Ok(())
    }

    /// Adds rows that are in order already. They are not read until the end, and never spilled.
    pub(crate) fn add_run(&mut self, run: Run) {
        self.presorted.push(run);
    }

    /// Gives every row that was added, in the order of their keys.
    pub(crate) fn finish(mut self) -> Result<Run> {
        if self.spills.len() >= MANY_SPILLS && self.has_room_to_spill() {
            self.spill()?;
        }

        let mut runs = Vec::new();
        if let Some(run) = self.sort_in_memory()? {
            runs.push(run);
        }
        runs.extend(self.presorted);
        for spill in self.spills {
            runs.push(spill.read()?);
        }
        merge::merge(runs)
    }

    fn is_memory_full(&self) -> bool {
        self.unsorted_bytes >= self.memory_budget
    }

    fn spilled_bytes(&self) -> u64 {
        self.spills.iter().map(|spill| spill.bytes).sum()
    }

    fn has_room_to_spill(&self) -> bool {
        let mut needed = self.spilled_bytes() + self.unsorted_bytes;
        // Merging the smaller half of the spills takes their room twice for a while.
        if self.spills.len() + 1 >= MAX_SPILLS {
            needed += needed / 2;
        }
        needed <= self.disk_budget
    }

    fn spill(&mut self) -> Result<()> {
        if let Some(run) = self.sort_in_memory()? {
            self.spills.push(Spill::write(run)?);
            self.spilled_runs += 1;
        }
        if self.spills.len() >= MAX_SPILLS {
            self.merge_smaller_spills()?;
        }
        Ok(())
    }

    fn merge_smaller_spills(&mut self) -> Result<()> {
        self.spills.sort_by_key(|spill| Reverse(spill.bytes));
        let mut smaller = Vec::new();
        for spill in self.spills.drain(MAX_SPILLS / 2..) {
            smaller.push(spill.read()?);
        }

        let merged = merge::merge(smaller)?;
        self.spills.push(Spill::write(merged)?);
        Ok(())
    }

    /// Takes the rows that are in memory, if there are any, and sorts them into a run.
    fn sort_in_memory(&mut self) -> Result<Option<Run>> {
        let blocks = mem::take(&mut self.unsorted);
        let total_bytes = mem::take(&mut self.unsorted_bytes);
        if blocks.is_empty() {
            return Ok(None);
        }

        // One block of each of the most spills that there can be takes a quarter of the memory.
        let block_bytes = (self.memory_budget / (4 * MAX_SPILLS as u64)).max(MIN_BLOCK_BYTES);
        in_memory::sort(blocks, total_bytes, block_bytes).map(Some)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::cast::AsArray;
    use arrow_array::types::UInt64Type;
    use arrow_array::{BinaryArray, UInt64Array};

    use super::*;

    /// Rows with few distinct keys, which differ only after their prefixes.
    fn block(first_ordinal: u32, rows: u32) -> Block {
        let values: Vec<u64> = (first_ordinal..first_ordinal + rows).map(value).collect();
        let key = |value: &u64| [[0; 8], [0; 8], value.to_be_bytes()].concat();
        let keys = BinaryArray::from_iter_values(values.iter().map(key));
        Block::new(
            vec![Arc::new(UInt64Array::from(values))],
            first_ordinal,
            keys,
        )
        .unwrap()
    }

    /// One of 256 values, scattered over the ordinals.
    fn value(ordinal: u32) -> u64 {
        u64::from(ordinal).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56
    }

    #[test]
    fn more_runs_than_can_be_open_come_out_in_a_stable_order() {
        let mut sorter = Sorter::new(16 << 10, u64::MAX);
        for number in 0..150 {
            sorter.add(block(number * 250, 250)).unwrap();
        }
        assert!(sorter.spilled_runs > 2 * MAX_SPILLS);
        assert!(sorter.spills.len() < MAX_SPILLS);

        let mut sorted = Vec::new();
        for block in sorter.finish().unwrap().map(Result::unwrap) {
            let values = block.arrays()[0].as_primitive::<UInt64Type>().values();
            for (&value, &ordinal) in values.iter().zip(block.ordinals().values()) {
                sorted.push((value, ordinal));
            }
        }

        let mut expected: Vec<_> = (0..150 * 250)
            .map(|ordinal| (value(ordinal), ordinal))
            .collect();
        expected.sort_unstable();
        assert_eq!(sorted, expected);
    }

    #[test]
    fn the_sorter_is_full_before_its_spills_exceed_the_disk_budget() {
        let mut sorter = Sorter::new(1, 100_000);
        let mut blocks = 0;
        while !sorter.is_full() {
            sorter.add(block(blocks * 100, 100)).unwrap();
            blocks += 1;
        }

        let spilled = sorter.spilled_bytes();
        assert!((50_000..=100_000).contains(&spilled), "{spilled}");
    }
}
