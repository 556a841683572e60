//! An external sort of Arrow rows, within a memory and a disk budget.
//!
//! Rows travel in *blocks*, whose last two columns are each row's *ordinal*, which is its place in
//! the input, and its key. Blocks gather in memory until it is full. They are then sorted into a
//! *run*, which is spilled to disk. At the end all runs are merged. Equal keys keep their order.

mod merge;
mod spill;

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_array::{Array, ArrayRef, BinaryArray, RecordBatch, UInt32Array};
use rayon::prelude::*;

use crate::error::{OrCorrupt, Result};
use spill::Spill;

/// Each open run holds a file, a decoder and a block.
const MAX_SPILLS: usize = 64;
const MIN_BLOCK_BYTES: u64 = 128 << 10;
const MAX_BLOCK_ROWS: u64 = 16_384;

#[derive(Clone)]
pub(crate) struct Block(RecordBatch);

/// Blocks in the order of their keys. Advancing it blocks.
pub(crate) type Run = Box<dyn Iterator<Item = Result<Block>> + Send>;

pub(crate) struct Sorter {
    memory_bytes: u64,
    disk_bytes: u64,
    held: Vec<Block>,
    held_bytes: u64,
    spills: Vec<Spill>,
    presorted: Vec<Run>,
    /// How many times memory has been full.
    pub spilled_runs: usize,
}

/// A held row. Most comparisons end at the start of its key, and so touch no other memory.
#[derive(Clone, Copy)]
struct Entry {
    prefix: (u64, u64),
    block: u32,
    row: u32,
}

impl Block {
    pub(crate) fn new(arrays: Vec<ArrayRef>, first_ordinal: u32, keys: BinaryArray) -> Result<Self> {
        let ordinals = UInt32Array::from_iter_values((first_ordinal..).take(keys.len()));
        let columns = arrays.into_iter().chain([Arc::new(ordinals) as ArrayRef, Arc::new(keys)]);
        RecordBatch::try_from_iter_with_nullable(columns.map(|array| ("", array, true))).map(Self).or_corrupt()
    }

    pub(crate) fn len(&self) -> usize {
        self.0.num_rows()
    }

    pub(crate) fn arrays(&self) -> &[ArrayRef] {
        &self.0.columns()[..self.0.num_columns() - 2]
    }

    pub(crate) fn ordinals(&self) -> &UInt32Array {
        self.0.column(self.0.num_columns() - 2).as_primitive::<UInt32Type>()
    }

    fn keys(&self) -> &BinaryArray {
        self.0.column(self.0.num_columns() - 1).as_binary()
    }

    /// The rows at these places, each a block's number and a row in it.
    fn gather(blocks: &[Self], places: &[(usize, usize)]) -> Result<Self> {
        let gather = |column: usize| {
            let arrays: Vec<&dyn Array> = blocks.iter().map(|block| block.0.column(column).as_ref()).collect();
            arrow_select::interleave::interleave(&arrays, places)
        };
        let columns = (0..blocks[0].0.num_columns()).into_par_iter().map(gather).collect::<Result<_, _>>();
        columns.and_then(|columns| RecordBatch::try_new(blocks[0].0.schema(), columns)).map(Self).or_corrupt()
    }
}

impl Sorter {
    pub(crate) fn new(memory_bytes: u64, disk_bytes: u64) -> Self {
        let (held, spills, presorted) = Default::default();
        Self { memory_bytes, disk_bytes, held, held_bytes: 0, spills, presorted, spilled_runs: 0 }
    }

    /// Whether both budgets are used up, so that nothing more may be added.
    pub(crate) fn is_full(&self) -> bool {
        self.held_bytes >= self.memory_bytes && !self.has_room_to_spill()
    }

    pub(crate) fn add(&mut self, block: Block) -> Result<()> {
        if self.held_bytes >= self.memory_bytes {
            self.spill()?;
        }
        self.held_bytes += (block.0.get_array_memory_size() + 2 * size_of::<Entry>() * block.len()) as u64;
        self.held.extend((block.len() > 0).then_some(block));
        Ok(())
    }

    /// Adds rows that are in order already. They are not read until the end, and never spilled.
    pub(crate) fn add_run(&mut self, run: Run) {
        self.presorted.push(run);
    }

    pub(crate) fn finish(mut self) -> Result<Run> {
        // Many open runs need the memory themselves.
        if self.spills.len() >= MAX_SPILLS / 8 && self.has_room_to_spill() {
            self.spill()?;
        }
        let mut runs: Vec<Run> = self.sort_held().into_iter().chain(self.presorted).collect();
        for spill in self.spills {
            runs.push(spill.read()?);
        }
        merge::merge(runs)
    }

    fn has_room_to_spill(&self) -> bool {
        let spilled: u64 = self.spills.iter().map(|spill| spill.bytes).sum();
        // Joining the smaller half of the runs takes their room twice for a while.
        let for_joining = if self.spills.len() + 1 >= MAX_SPILLS { (spilled + self.held_bytes) / 2 } else { 0 };
        spilled + for_joining + self.held_bytes <= self.disk_bytes
    }

    fn spill(&mut self) -> Result<()> {
        if let Some(run) = self.sort_held() {
            self.spills.push(Spill::write(run)?);
            self.spilled_runs += 1;
        }
        if self.spills.len() >= MAX_SPILLS {
            self.spills.sort_by_key(|spill| std::cmp::Reverse(spill.bytes));
            let smaller = self.spills.drain(MAX_SPILLS / 2..).map(Spill::read).collect::<Result<_>>()?;
            self.spills.push(Spill::write(merge::merge(smaller)?)?);
        }
        Ok(())
    }

    fn sort_held(&mut self) -> Option<Run> {
        let (blocks, bytes) = (std::mem::take(&mut self.held), std::mem::take(&mut self.held_bytes));
        let keys: Vec<&BinaryArray> = blocks.iter().map(Block::keys).collect();
        let (mut entries, mut longest) = (Vec::with_capacity(blocks.iter().map(Block::len).sum()), 0);
        for (block, keys) in (0..).zip(&keys) {
            for (row, key) in (0..).zip(keys.iter().flatten()) {
                let (mut start, length) = ([0; 16], key.len().min(16));
                start[..length].copy_from_slice(&key[..length]);
                let start = u128::from_be_bytes(start);
                entries.push(Entry { prefix: ((start >> 64) as u64, start as u64), block, row });
                longest = longest.max(key.len());
            }
        }
        // No key is the start of another, so the padding decides nothing. This sort is stable, and
        // merges the stretches that it finds in order.
        let key = |entry: &Entry| keys[entry.block as usize].value(entry.row as usize);
        match longest <= 16 {
            true => entries.par_sort_by_key(|entry| entry.prefix),
            false => entries.par_sort_by(|a, b| a.prefix.cmp(&b.prefix).then_with(|| key(a).cmp(key(b)))),
        }
        let row_bytes = bytes.checked_div(entries.len() as u64)?;
        let block_rows = ((self.memory_bytes / (4 * MAX_SPILLS as u64)).max(MIN_BLOCK_BYTES) / row_bytes.max(1))
            .clamp(1, MAX_BLOCK_ROWS) as usize;
        Some(Box::new((0..entries.len()).step_by(block_rows).map(move |first| {
            let some = entries[first..].iter().take(block_rows);
            Block::gather(&blocks, &some.map(|entry| (entry.block as usize, entry.row as usize)).collect::<Vec<_>>())
        })))
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::types::UInt64Type;

    use super::*;

    /// Rows with few distinct keys, which differ only after their prefixes.
    fn block(first: u32, rows: u32) -> Block {
        let values: Vec<u64> = (first..first + rows).map(value).collect();
        let keys =
            BinaryArray::from_iter_values(values.iter().map(|value| [[0; 8], [0; 8], value.to_be_bytes()].concat()));
        Block::new(vec![Arc::new(arrow_array::UInt64Array::from(values))], first, keys).unwrap()
    }

    fn value(ordinal: u32) -> u64 {
        u64::from(ordinal).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56
    }

    #[test]
    fn more_runs_than_can_be_open_come_out_in_a_stable_order() {
        let mut sorter = Sorter::new(16 << 10, u64::MAX);
        (0..150).for_each(|number| sorter.add(block(number * 250, 250)).unwrap());
        assert!(sorter.spilled_runs > 2 * MAX_SPILLS && sorter.spills.len() < MAX_SPILLS);

        let mut sorted = Vec::new();
        for block in sorter.finish().unwrap().map(Result::unwrap) {
            let values = block.arrays()[0].as_primitive::<UInt64Type>().values();
            sorted.extend(values.iter().copied().zip(block.ordinals().values().iter().copied()));
        }
        let mut expected: Vec<_> = (0..150 * 250).map(|ordinal| (value(ordinal), ordinal)).collect();
        expected.sort_unstable();
        assert_eq!(sorted, expected);
    }

    #[test]
    fn the_sorter_is_full_before_its_spills_exceed_the_disk_budget() {
        let (mut sorter, mut blocks) = (Sorter::new(1, 100_000), 0);
        while !sorter.is_full() {
            sorter.add(block(blocks * 100, 100)).unwrap();
            blocks += 1;
        }
        let spilled: u64 = sorter.spills.iter().map(|spill| spill.bytes).sum();
        assert!((50_000..=100_000).contains(&spilled), "{spilled}");
    }
}
