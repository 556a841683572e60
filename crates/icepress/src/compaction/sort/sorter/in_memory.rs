//! Holds rows in memory, and sorts them.

use std::ops::Range;

use arrow_array::{Array, BinaryArray};
use icepress_parquet::RowBuffer;
use parquet::schema::types::ColumnDescPtr;
use rayon::prelude::*;

use super::SortedRows;
use crate::compaction::sort::key_prefix::{PREFIX_BYTES, prefix_of};
use crate::data::write::OutputColumn;
use crate::runtime::error::{Error, Result};

/// The memory that sorting needs for each row: its entry, its size and its place in the order.
const SORTING_BYTES_PER_ROW: usize = size_of::<SortEntry>() + 2 * size_of::<u32>();

/// Rows in the order in which they came. Each column must be given the rows that the keys are.
pub(crate) struct UnsortedRows {
    pub keys: Keys,
    /// For each column, a buffer for each of its leaves.
    pub columns: Vec<Vec<RowBuffer>>,
}

/// The key and the ordinal of each row. Ordinals ascend.
#[derive(Default)]
pub(crate) struct Keys {
    bytes: Vec<u8>,
    /// Where each key ends in `bytes`.
    ends: Vec<usize>,
    pub(super) ordinals: Vec<u32>,
    pub(super) longest: usize,
}

/// Rows that stay where they are, and the order in which to take them.
pub(super) struct SortedInMemory {
    pub rows: UnsortedRows,
    /// The numbers of the rows, in the order of their keys.
    pub order: Vec<u32>,
    /// About the memory that each row takes when it is decoded.
    pub sizes: Vec<u32>,
    /// The part of `order` that was last selected.
    selected: Range<usize>,
}

/// Stands for a row while the rows are sorted. Most comparisons end at the start of its key, and so
/// touch no other memory.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct SortEntry {
    /// The high and the low half of the key's prefix. A `u128` is aligned to 16 bytes, which would
    /// make the entry larger.
    prefix: (u64, u64),
    row: u32,
}

impl UnsortedRows {
    pub(super) fn new(columns: &[Vec<ColumnDescPtr>]) -> Self {
        Self {
            keys: Keys::default(),
            columns: columns.iter().map(|leaves| buffers_for(leaves)).collect(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.keys.len() == 0
    }

    /// The memory that the rows take, with what sorting them will take.
    pub(super) fn memory(&self) -> u64 {
        let values: u64 = self
            .columns
            .iter()
            .flatten()
            .map(RowBuffer::used_memory)
            .sum();
        values + (self.keys.memory() + self.keys.len() * SORTING_BYTES_PER_ROW) as u64
    }

    /// Removes the rows, and keeps their memory for the next.
    pub(super) fn clear(&mut self) {
        self.keys.bytes.clear();
        self.keys.ends.clear();
        self.keys.ordinals.clear();
        self.keys.longest = 0;
        for buffer in self.columns.iter_mut().flatten() {
            buffer.reset();
        }
    }

    pub(super) fn sort(self) -> Result<SortedInMemory> {
        let mut buffers = self.columns.iter().flatten();
        if buffers.any(|buffer| buffer.rows() != self.keys.len()) {
            return Err(Error::other("a column of the sort has lost its keys' rows"));
        }

        let (order, sizes) = rayon::join(|| self.keys.order(), || self.row_sizes());
        Ok(SortedInMemory {
            rows: self,
            order,
            sizes,
            selected: 0..0,
        })
    }

    fn row_sizes(&self) -> Vec<u32> {
        let mut sizes = vec![0; self.keys.len()];
        let mut common_bytes = 0;
        for buffer in self.columns.iter().flatten() {
            common_bytes += buffer.measure_rows(&mut sizes);
        }

        let common_bytes = u32::try_from(common_bytes).unwrap_or(u32::MAX);
        for size in &mut sizes {
            *size = size.saturating_add(common_bytes);
        }
        sizes
    }
}

/// An empty buffer for each of a column's leaves.
pub(super) fn buffers_for(leaves: &[ColumnDescPtr]) -> Vec<RowBuffer> {
    leaves.iter().cloned().map(RowBuffer::new).collect()
}

impl Keys {
    /// Adds the keys of some rows, whose ordinals count up from `first_ordinal`.
    pub(crate) fn add(&mut self, keys: &BinaryArray, first_ordinal: u32) {
        for row in 0..keys.len() {
            let key = keys.value(row);
            self.bytes.extend_from_slice(key);
            self.ends.push(self.bytes.len());
            self.longest = self.longest.max(key.len());
        }
        self.ordinals.extend((first_ordinal..).take(keys.len()));
    }

    #[inline]
    pub(super) fn get(&self, row: u32) -> &[u8] {
        let row = row as usize;
        let start = row.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start..self.ends[row]]
    }

    fn len(&self) -> usize {
        self.ends.len()
    }

    fn memory(&self) -> usize {
        self.bytes.len() + (size_of::<usize>() + size_of::<u32>()) * self.len()
    }

    /// The numbers of all rows, in the order of their keys. The work is shared among the cores.
    fn order(&self) -> Vec<u32> {
        let entry_of = |row: u32| {
            let prefix = prefix_of(self.get(row));
            SortEntry {
                prefix: ((prefix >> 64) as u64, prefix as u64),
                row,
            }
        };
        let rows = (0..self.len() as u32).into_par_iter();
        let mut entries: Vec<SortEntry> = rows.map(entry_of).collect();

        if self.longest <= PREFIX_BYTES {
            entries.par_sort_unstable();
        } else {
            entries.par_sort_unstable_by(|a, b| {
                let by_whole_key = || self.get(a.row).cmp(self.get(b.row));
                let by_key = a.prefix.cmp(&b.prefix).then_with(by_whole_key);
                by_key.then(a.row.cmp(&b.row))
            });
        }
        entries.iter().map(|entry| entry.row).collect()
    }
}

impl SortedInMemory {
    /// How many rows, from this place in the order on, fit in the limits. One always does.
    pub(super) fn count_within(&self, start: usize, max_rows: usize, max_bytes: u64) -> usize {
        let mut count = 0;
        let mut bytes = 0;
        for &row in self.order[start..].iter().take(max_rows.max(1)) {
            count += 1;
            bytes += u64::from(self.sizes[row as usize]);
            if bytes >= max_bytes {
                break;
            }
        }
        count
    }
}

impl SortedRows for SortedInMemory {
    fn select(&mut self, max_rows: usize, max_bytes: u64) -> Result<Vec<u32>> {
        let start = self.selected.end;
        self.selected = start..start + self.count_within(start, max_rows, max_bytes);

        let ordinals = &self.rows.keys.ordinals;
        let rows = self.order[self.selected.clone()].iter();
        Ok(rows.map(|&row| ordinals[row as usize]).collect())
    }

    fn write(&mut self, columns: Vec<OutputColumn<'_>>) -> Result<()> {
        let rows = &self.order[self.selected.clone()];
        columns
            .into_par_iter()
            .zip(&mut self.rows.columns)
            .with_max_len(1)
            .try_for_each(|(mut column, buffers)| {
                column.append_rows(buffers, rows)?;
                column.compress()
            })
            .map_err(Error::other)
    }
}
