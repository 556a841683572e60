//! Holds rows in memory, and sorts them.
//!
//! Sorted rows are read in no order that a cache could follow. So a row's key, ordinal and size are
//! looked up by its number only where there is no other way to know them.

use std::ops::Range;

use arrow_array::builder::BinaryBuilder;
use arrow_array::{Array, BinaryArray, UInt32Array};
use icepress_parquet::RowBuffer;
use parquet::schema::types::ColumnDescPtr;
use rayon::prelude::*;

use super::run::KeyBlock;
use super::sorted_rows::SortedRows;
use crate::compaction::sort::key_prefix::{PREFIX_BYTES, prefix_of};
use crate::data::write::OutputColumn;
use crate::runtime::error::{Error, Result};
use crate::runtime::task::for_each_largest_first;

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
    /// The rows are cut into stretches, in each of which the ordinals count up by one.
    stretches: Vec<OrdinalStretch>,
    pub(super) longest: usize,
}

struct OrdinalStretch {
    first_row: u32,
    first_ordinal: u32,
}

/// About the memory that each row takes when it is decoded.
struct DecodedSizes {
    common_bytes: u32,
    /// What each row takes beyond that, or nothing if all rows are alike.
    extra_bytes: Vec<u32>,
}

/// Rows that stay where they are, and the order in which to take them.
pub(super) struct SortedInMemory {
    pub rows: UnsortedRows,
    /// The numbers of the rows, in the order of their keys.
    pub order: Vec<u32>,
    /// The entry of each row of `order`.
    entries: Vec<SortEntry>,
    sizes: DecodedSizes,
    /// The part of `order` that was last selected.
    selected: Range<usize>,
}

/// Stands for a row while the rows are sorted. Most comparisons end at the start of its key, and so
/// touch no other memory.
#[derive(Clone, Copy)]
struct SortEntry {
    /// The high and the low half of the key's prefix. A `u128` is aligned to 16 bytes, which would
    /// make the entry larger.
    prefix: (u64, u64),
    row: u32,
    /// The length of the key, if the prefix holds all of it.
    short_length: Option<u8>,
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
        let values: u64 = self.columns.iter().map(|it| used_memory_of(it)).sum();
        values + (self.keys.memory() + self.keys.len() * SORTING_BYTES_PER_ROW) as u64
    }

    /// Removes the rows, and keeps their memory for the next.
    pub(super) fn clear(&mut self) {
        self.keys.bytes.clear();
        self.keys.ends.clear();
        self.keys.stretches.clear();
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

        let (entries, sizes) = rayon::join(|| self.keys.sorted_entries(), || self.row_sizes());
        Ok(SortedInMemory {
            rows: self,
            order: entries.par_iter().map(|entry| entry.row).collect(),
            entries,
            sizes,
            selected: 0..0,
        })
    }

    fn row_sizes(&self) -> DecodedSizes {
        let mut common_bytes = 0;
        let mut extra_bytes = Vec::new();
        for buffer in self.columns.iter().flatten() {
            common_bytes += buffer.measure_rows(&mut extra_bytes);
        }
        DecodedSizes {
            common_bytes: u32::try_from(common_bytes).unwrap_or(u32::MAX),
            extra_bytes,
        }
    }
}

impl DecodedSizes {
    #[inline]
    fn of(&self, row: u32) -> u32 {
        let extra_bytes = self.extra_bytes.get(row as usize).copied().unwrap_or(0);
        self.common_bytes.saturating_add(extra_bytes)
    }
}

/// An empty buffer for each of a column's leaves.
pub(super) fn buffers_for(leaves: &[ColumnDescPtr]) -> Vec<RowBuffer> {
    leaves.iter().cloned().map(RowBuffer::new).collect()
}

/// The memory that holds the rows of a column.
pub(crate) fn used_memory_of(buffers: &[RowBuffer]) -> u64 {
    buffers.iter().map(RowBuffer::used_memory).sum()
}

impl Keys {
    /// Adds the keys of some rows, whose ordinals count up from `first_ordinal`.
    pub(crate) fn add(&mut self, keys: &BinaryArray, first_ordinal: u32) {
        let first_row = self.len() as u32;
        if self.stretches.is_empty() || self.ordinal(first_row) != first_ordinal {
            self.stretches.push(OrdinalStretch {
                first_row,
                first_ordinal,
            });
        }

        for row in 0..keys.len() {
            let key = keys.value(row);
            self.bytes.extend_from_slice(key);
            self.ends.push(self.bytes.len());
            self.longest = self.longest.max(key.len());
        }
    }

    #[inline]
    fn ordinal(&self, row: u32) -> u32 {
        let started = self.stretches.partition_point(|it| it.first_row <= row);
        let stretch = &self.stretches[started - 1];
        stretch.first_ordinal + (row - stretch.first_row)
    }

    #[inline]
    fn get(&self, row: u32) -> &[u8] {
        let row = row as usize;
        let start = row.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start..self.ends[row]]
    }

    fn len(&self) -> usize {
        self.ends.len()
    }

    fn memory(&self) -> usize {
        self.bytes.len() + size_of::<usize>() * self.len()
    }

    /// The entries of all rows, in the order of their keys. The work is shared among the cores.
    fn sorted_entries(&self) -> Vec<SortEntry> {
        let entry_of = |row: u32| {
            let key = self.get(row);
            let prefix = prefix_of(key);
            SortEntry {
                prefix: ((prefix >> 64) as u64, prefix as u64),
                row,
                short_length: (key.len() <= PREFIX_BYTES).then_some(key.len() as u8),
            }
        };
        let rows = (0..self.len() as u32).into_par_iter();
        let mut entries: Vec<SortEntry> = rows.map(entry_of).collect();

        if self.longest <= PREFIX_BYTES {
            entries.par_sort_unstable_by_key(|entry| (entry.whole_prefix(), entry.row));
        } else {
            entries.par_sort_unstable_by(|a, b| {
                let by_whole_key = || self.get(a.row).cmp(self.get(b.row));
                let by_key = a.prefix.cmp(&b.prefix).then_with(by_whole_key);
                by_key.then(a.row.cmp(&b.row))
            });
        }
        entries
    }
}

impl SortEntry {
    #[inline]
    fn whole_prefix(&self) -> u128 {
        let (high, low) = self.prefix;
        (u128::from(high) << 64) | u128::from(low)
    }
}

impl SortedInMemory {
    /// The keys, the ordinals and the sizes of the rows at these places in the order.
    pub(super) fn key_block(&self, places: Range<usize>) -> KeyBlock {
        let keys = &self.rows.keys;
        let entries = &self.entries[places];

        let mut picked = BinaryBuilder::with_capacity(entries.len(), entries.len() * PREFIX_BYTES);
        for entry in entries {
            match entry.short_length {
                Some(length) => {
                    let prefix = entry.whole_prefix().to_be_bytes();
                    picked.append_value(&prefix[..usize::from(length)]);
                }
                None => picked.append_value(keys.get(entry.row)),
            }
        }

        let rows = entries.iter().map(|entry| entry.row);
        KeyBlock {
            keys: picked.finish(),
            ordinals: UInt32Array::from_iter_values(rows.clone().map(|row| keys.ordinal(row))),
            sizes: UInt32Array::from_iter_values(rows.map(|row| self.sizes.of(row))),
        }
    }

    /// How many rows, from this place in the order on, fit in the limits. One always does.
    pub(super) fn count_within(&self, start: usize, max_rows: usize, max_bytes: u64) -> usize {
        let mut count = 0;
        let mut bytes = 0;
        for &row in self.order[start..].iter().take(max_rows.max(1)) {
            count += 1;
            bytes += u64::from(self.sizes.of(row));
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

        let rows = self.order[self.selected.clone()].iter();
        Ok(rows.map(|&row| self.rows.keys.ordinal(row)).collect())
    }

    fn write(&mut self, columns: Vec<OutputColumn<'_>>) -> Result<()> {
        let rows = &self.order[self.selected.clone()];
        for_each_largest_first(
            columns.into_iter().zip(&mut self.rows.columns),
            |(_, buffers)| used_memory_of(buffers),
            |(mut column, buffers)| {
                column.append_rows(buffers, rows).map_err(Error::other)?;
                column.compress().map_err(Error::other)
            },
        )
    }
}
