//! An external sort of Arrow rows, within a memory and a disk budget.
//!
//! Rows travel in *blocks*, whose last two columns are each row's *ordinal*, which is its place in
//! the input, and its key. Blocks gather in memory until it is full. They are then sorted into a
//! *run*, which is spilled to disk. At the end all runs are merged. Equal keys keep their order.

mod in_memory;
mod merge;
mod spill;

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_array::{Array, ArrayRef, BinaryArray, RecordBatch, UInt32Array};

use crate::runtime::error::{OrCorrupt, Result};
use spill::Spill;

/// Each open run holds a file, a decoder and a block.
const MAX_SPILLS: usize = 64;
pub(crate) const PREFIX_BYTES: usize = 16;
const MIN_BLOCK_BYTES: u64 = 128 << 10;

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

impl Block {
    pub(crate) fn new(
        arrays: Vec<ArrayRef>,
        first_ordinal: u32,
        keys: BinaryArray,
    ) -> Result<Self> {
        let ordinals = UInt32Array::from_iter_values((first_ordinal..).take(keys.len()));
        let columns = arrays
            .into_iter()
            .chain([Arc::new(ordinals) as ArrayRef, Arc::new(keys)]);
        RecordBatch::try_from_iter_with_nullable(columns.map(|array| ("", array, true)))
            .map(Self)
            .or_corrupt()
    }

    pub(crate) fn len(&self) -> usize {
        self.0.num_rows()
    }

    pub(crate) fn arrays(&self) -> &[ArrayRef] {
        &self.0.columns()[..self.0.num_columns() - 2]
    }

    pub(crate) fn ordinals(&self) -> &UInt32Array {
        self.0
            .column(self.0.num_columns() - 2)
            .as_primitive::<UInt32Type>()
    }

    fn keys(&self) -> &BinaryArray {
        self.0.column(self.0.num_columns() - 1).as_binary()
    }

    /// The rows at these places, each a block's number and a row in it.
    fn gather(blocks: &[Self], places: &[(usize, usize)]) -> Result<Self> {
        let column = |at: usize| gather(blocks.iter().map(|block| block.0.column(at)), places);
        let columns = (0..blocks[0].0.num_columns())
            .map(column)
            .collect::<Result<_>>()?;
        RecordBatch::try_new(blocks[0].0.schema(), columns)
            .map(Self)
            .or_corrupt()
    }
}

impl Sorter {
    pub(crate) fn new(memory_bytes: u64, disk_bytes: u64) -> Self {
        let (held, spills, presorted) = Default::default();
        Self {
            memory_bytes,
            disk_bytes,
            held,
            held_bytes: 0,
            spills,
            presorted,
            spilled_runs: 0,
        }
    }

    /// Whether both budgets are used up, so that nothing more may be added.
    pub(crate) fn is_full(&self) -> bool {
        self.held_bytes >= self.memory_bytes && !self.has_room_to_spill()
    }

    pub(crate) fn add(&mut self, block: Block) -> Result<()> {
        if self.held_bytes >= self.memory_bytes {
            self.spill()?;
        }
        self.held_bytes +=
            (block.0.get_array_memory_size() + in_memory::BYTES_PER_ROW * block.len()) as u64;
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
        let mut runs: Vec<Run> = self
            .sort_held()?
            .into_iter()
            .chain(self.presorted)
            .collect();
        for spill in self.spills {
            runs.push(spill.read()?);
        }
        merge::merge(runs)
    }

    fn has_room_to_spill(&self) -> bool {
        let spilled: u64 = self.spills.iter().map(|spill| spill.bytes).sum();
        // Joining the smaller half of the runs takes their room twice for a while.
        let for_joining = if self.spills.len() + 1 >= MAX_SPILLS {
            (spilled + self.held_bytes) / 2
        } else {
            0
        };
        spilled + for_joining + self.held_bytes <= self.disk_bytes
    }

    fn spill(&mut self) -> Result<()> {
        if let Some(run) = self.sort_held()? {
            self.spills.push(Spill::write(run)?);
            self.spilled_runs += 1;
        }
        if self.spills.len() >= MAX_SPILLS {
            self.spills
                .sort_by_key(|spill| std::cmp::Reverse(spill.bytes));
            let smaller = self
                .spills
                .drain(MAX_SPILLS / 2..)
                .map(Spill::read)
                .collect::<Result<_>>()?;
            self.spills.push(Spill::write(merge::merge(smaller)?)?);
        }
        Ok(())
    }

    fn sort_held(&mut self) -> Result<Option<Run>> {
        let (blocks, bytes) = (
            std::mem::take(&mut self.held),
            std::mem::take(&mut self.held_bytes),
        );
        let block_bytes = (self.memory_bytes / (4 * MAX_SPILLS as u64)).max(MIN_BLOCK_BYTES);
        (!blocks.is_empty())
            .then(|| in_memory::sort(blocks, bytes, block_bytes))
            .transpose()
    }
}

/// A key's first bytes, as a number. No key is the start of another, so the padding decides nothing.
#[inline]
pub(crate) fn prefix_of(key: &[u8]) -> u128 {
    let (mut start, length) = ([0; PREFIX_BYTES], key.len().min(PREFIX_BYTES));
    start[..length].copy_from_slice(&key[..length]);
    u128::from_be_bytes(start)
}

fn gather<'a>(
    arrays: impl Iterator<Item = &'a ArrayRef>,
    places: &[(usize, usize)],
) -> Result<ArrayRef> {
    arrow_select::interleave::interleave(&arrays.map(AsRef::as_ref).collect::<Vec<_>>(), places)
        .or_corrupt()
}

#[cfg(test)]
mod tests {
    use arrow_array::types::UInt64Type;

    use super::*;

    /// Rows with few distinct keys, which differ only after their prefixes.
    fn block(first: u32, rows: u32) -> Block {
        let values: Vec<u64> = (first..first + rows).map(value).collect();
        let keys = BinaryArray::from_iter_values(
            values
                .iter()
                .map(|value| [[0; 8], [0; 8], value.to_be_bytes()].concat()),
        );
        Block::new(
            vec![Arc::new(arrow_array::UInt64Array::from(values))],
            first,
            keys,
        )
        .unwrap()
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
            sorted.extend(
                values
                    .iter()
                    .copied()
                    .zip(block.ordinals().values().iter().copied()),
            );
        }
        let mut expected: Vec<_> = (0..150 * 250)
            .map(|ordinal| (value(ordinal), ordinal))
            .collect();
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
