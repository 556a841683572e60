//! The output's dictionary, and the renumbering of an input's indices into it.
//!
//! To *intern* a value is to find its index in the dictionary, adding it if it is new. Values are
//! compared by their bytes, so `-0.0` and each NaN stay distinct. The loops here run once for each
//! value of a merge, so measure any change to them.

use std::hash::BuildHasher;
use std::ops::Range;

use bytes::Bytes;
use foldhash::fast::FixedState;
use hashbrown::HashTable;

use crate::hybrid;
use crate::order::{Bounds, Extremes, Order};
use crate::values::{Values, Width};

/// Stands for an index that is not known yet.
const UNKNOWN: u32 = u32::MAX;
/// Stands for the index of an entry that is about to be interned.
const QUEUED: u32 = UNKNOWN - 1;

/// A key has eight bytes. The top one is a short string's length, and the others are the string.
const KEY_BYTES: usize = 8;
const KEY_TOP_BYTE_SHIFT: u32 = 56;
/// The top byte of the key of a longer string, which is a hash.
const HASH_MARK: u64 = 0xff << KEY_TOP_BYTE_SHIFT;

/// The direct lookup of numbers may have this many slots, and some more for each entry. So it stays
/// within a few times the size of the hash table.
const BASE_NUMBER_SLOTS: usize = 1 << 10;
const NUMBER_SLOTS_PER_ENTRY: usize = 16;

/// The dictionary of one column chunk of the output, or the entries of a row buffer.
pub(crate) struct Dictionary {
    values: Values<Vec<u8>>,
    table: HashTable<TableEntry>,
    /// The indices of small numbers, by value, as far as they are known. Ids, dates and amounts are
    /// mostly such numbers, and this spares them the hash table.
    index_by_number: Vec<u32>,
    extreme_entries: ExtremeEntries,
    /// Whether a value is looked up before it is added.
    interns: bool,
}

/// What the hash table holds for a value. Packing brings it down to 12 bytes.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct TableEntry {
    /// The bits of the value's [`Key`].
    key: u64,
    index: u32,
}

/// What a value is looked up by.
#[derive(Clone, Copy)]
enum Key {
    /// The value itself, so equal keys mean equal values.
    Value(u64),
    /// The hash of a value that is too long to be its own key.
    Hash(u64),
}

impl Dictionary {
    pub(crate) fn new(width: Width) -> Self {
        Self {
            values: Values::new(width),
            table: HashTable::new(),
            index_by_number: Vec::new(),
            extreme_entries: ExtremeEntries::default(),
            interns: true,
        }
    }

    pub(crate) fn values(&self) -> &Values<Vec<u8>> {
        &self.values
    }

    /// The size of the dictionary page, before compression.
    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.values.bytes().len()
    }

    /// The bits that an index takes in a page, and at least 1.
    #[inline]
    pub(crate) fn index_width(&self) -> usize {
        let last_index = self.values.len().saturating_sub(1);
        hybrid::bit_width(last_index as u32).max(1)
    }

    pub(crate) fn memory(&self) -> usize {
        let index_by_number = size_of::<u32>() * self.index_by_number.capacity();
        self.values.memory() + self.table.allocation_size() + index_by_number
    }

    /// The memory without the room that is reserved for more values.
    pub(crate) fn used_memory(&self) -> usize {
        self.memory() - self.values.memory() + self.values.used_memory()
    }

    /// Removes the entries of a dictionary that no longer interns. Room for as many stays.
    pub(crate) fn clear(&mut self) {
        self.values.clear_to_size();
    }

    /// Frees the lookup tables. From now on each value becomes a new entry, whatever is there.
    pub(crate) fn stop_interning(&mut self) {
        self.table = HashTable::new();
        self.index_by_number = Vec::new();
        self.interns = false;
    }

    /// Interns a range of the values of `source`, and appends their indices to `indices`.
    #[inline]
    pub(crate) fn intern_range(
        &mut self,
        source: &Values<Bytes>,
        range: Range<usize>,
        indices: &mut Vec<u32>,
    ) {
        if self.interns {
            indices.reserve(range.len());
            self.intern(source, range, |_, index| indices.push(index));
        } else {
            let first_index = self.values.len() as u32;
            self.values.extend(source, range);
            indices.extend(first_index..self.values.len() as u32);
        }
    }

    /// Interns the values at these `positions` of `source`, and calls `found` with the position and
    /// the index of each.
    #[inline]
    pub(crate) fn intern<B: AsRef<[u8]>>(
        &mut self,
        source: &Values<B>,
        positions: impl Iterator<Item = usize>,
        mut found: impl FnMut(usize, u32),
    ) {
        if !self.interns {
            for position in positions {
                found(position, self.values.len() as u32);
                self.values.push_encoded(source.encoded(position));
            }
            return;
        }

        let bytes = source.bytes();
        // Each width has a loop of its own, tight enough for one lookup to start while others wait
        // for memory.
        match source.width() {
            Width::Fixed(4) => positions.for_each(|position| {
                let (values, _) = bytes.as_chunks::<4>();
                let value = &values[position];
                let number = u64::from(u32::from_le_bytes(*value));
                found(position, self.intern_number(number, value));
            }),
            Width::Fixed(8) => positions.for_each(|position| {
                let (values, _) = bytes.as_chunks::<8>();
                let value = &values[position];
                let number = u64::from_le_bytes(*value);
                found(position, self.intern_number(number, value));
            }),
            _ => positions.for_each(|position| {
                let encoded = source.byte_range(position..position + 1);
                let length = source.get(position).len();
                let key = if length < KEY_BYTES {
                    Key::Value(short_string_key(&bytes[encoded.end - length..], length))
                } else {
                    Key::Hash(FixedState::default().hash_one(source.get(position)) | HASH_MARK)
                };
                found(position, self.intern_by_key(key, &bytes[encoded]));
            }),
        }
    }

    /// Finds the extremes of the entries at `indices`.
    pub(crate) fn extremes(&mut self, order: Order, indices: &[u32]) -> Extremes {
        // A page of few distinct values soon shows both of the dictionary's own extremes.
        if self.values.len() <= indices.len() / 2 {
            self.extreme_entries.update(order, &self.values);
            let ExtremeEntries {
                min, max, has_nan, ..
            } = self.extreme_entries;
            if !has_nan && indices.contains(&min) && indices.contains(&max) {
                let min = self.values.get(min as usize);
                let max = self.values.get(max as usize);
                return Extremes {
                    range: Some(Bounds::new(min, max)),
                    nans: 0,
                };
            }
        }
        order.extremes(&self.values, Some(indices))
    }

    /// Interns a value of four or eight bytes, whose bits are `number`.
    #[inline(always)]
    fn intern_number(&mut self, number: u64, encoded: &[u8]) -> u32 {
        let slot = usize::try_from(number).unwrap_or(usize::MAX);
        if let Some(&index) = self.index_by_number.get(slot)
            && index != UNKNOWN
        {
            return index;
        }

        let index = self.intern_by_key(Key::Value(number), encoded);
        if slot < NUMBER_SLOTS_PER_ENTRY * self.values.len() + BASE_NUMBER_SLOTS {
            if slot >= self.index_by_number.len() {
                self.index_by_number.resize(slot + 1, UNKNOWN);
            }
            self.index_by_number[slot] = index;
        }
        index
    }

    #[inline(always)]
    fn intern_by_key(&mut self, key: Key, encoded: &[u8]) -> u32 {
        let (Key::Value(bits) | Key::Hash(bits)) = key;
        let found = match key {
            Key::Value(_) => self.table.find(hash_key(bits), |entry| entry.key == bits),
            Key::Hash(_) => self.table.find(hash_key(bits), |entry| {
                entry.key == bits && self.values.encoded(entry.index as usize) == encoded
            }),
        };
        match found {
            Some(entry) => entry.index,
            None => self.add(bits, encoded),
        }
    }

    /// Adds a value that is not there yet. This is never inlined, to keep the lookup loops small.
    #[inline(never)]
    fn add(&mut self, key: u64, encoded: &[u8]) -> u32 {
        let index = self.values.len() as u32;
        self.values.push_encoded(encoded);
        let entry = TableEntry { key, index };
        self.table
            .insert_unique(hash_key(key), entry, |entry| hash_key(entry.key));
        index
    }
}

/// The indices of the least and the greatest entry, among those compared so far.
#[derive(Clone, Copy, Default)]
struct ExtremeEntries {
    min: u32,
    max: u32,
    has_nan: bool,
    /// How many entries, from the first, have been compared.
    compared: usize,
}

impl ExtremeEntries {
    /// Takes in the entries that have been added since the last call.
    fn update(&mut self, order: Order, entries: &Values<Vec<u8>>) {
        for index in self.compared..entries.len() {
            let entry = entries.get(index);
            self.has_nan |= order.is_nan(entry);
            if order.compare(entry, entries.get(self.min as usize)).is_lt() {
                self.min = index as u32;
            } else if order.compare(entry, entries.get(self.max as usize)).is_gt() {
                self.max = index as u32;
            }
        }
        self.compared = entries.len();
    }
}

/// For each entry of an input's dictionary, its index in the output's.
///
/// Unless every row is taken, entries are interned on first use, so the value of a dropped row
/// never reaches the output.
#[derive(Default)]
pub(crate) struct Renumbering {
    new_indices: Vec<u32>,
}

impl Renumbering {
    /// Interns every entry, used or not.
    pub(crate) fn of_all(entries: &Values<Bytes>, dictionary: &mut Dictionary) -> Self {
        let mut new_indices = vec![UNKNOWN; entries.len()];
        dictionary.intern(entries, 0..entries.len(), |old, new| new_indices[old] = new);
        Self { new_indices }
    }

    pub(crate) fn memory(&self) -> usize {
        size_of::<u32>() * self.new_indices.capacity()
    }

    /// Appends to `out` what `old_indices`, which refer to `entries`, are in `dictionary`.
    pub(crate) fn apply<B: AsRef<[u8]>>(
        &mut self,
        entries: &Values<B>,
        old_indices: &[u32],
        dictionary: &mut Dictionary,
        out: &mut Vec<u32>,
    ) {
        const BLOCK: usize = 256;
        self.new_indices.resize(entries.len(), UNKNOWN);
        let new_indices = self.new_indices.as_mut_slice();

        out.reserve(old_indices.len());
        for block in old_indices.chunks(BLOCK) {
            let start = out.len();
            out.extend(block.iter().map(|&old| new_indices[old as usize]));
            // A fold with no early exit vectorises.
            let has_unknown = out[start..]
                .iter()
                .fold(false, |has, &new| has | (new == UNKNOWN));
            if !has_unknown {
                continue;
            }

            // This loop has no branch, because whether an entry is new cannot be predicted. Every
            // index is written to the end of the queue, but the queue grows only for a new one. The
            // `%` only spares a bounds check, and the `min` changes only `UNKNOWN`.
            let mut queue = [0; BLOCK];
            let mut queued = 0;
            for &old in block {
                let new = &mut new_indices[old as usize];
                queue[queued % BLOCK] = old;
                queued += usize::from(*new == UNKNOWN);
                *new = (*new).min(QUEUED);
            }

            let positions = queue[..queued].iter().map(|&old| old as usize);
            dictionary.intern(entries, positions, |old, new| new_indices[old] = new);
            for (new, &old) in out[start..].iter_mut().zip(block) {
                *new = new_indices[old as usize];
            }
        }
    }
}

#[inline(always)]
fn hash_key(key: u64) -> u64 {
    FixedState::default().hash_one(key)
}

/// Makes the key of the string of `length` bytes, fewer than eight, at the start of `rest_of_page`.
#[inline(always)]
fn short_string_key(rest_of_page: &[u8], length: usize) -> u64 {
    // Loading a whole word and masking it is quicker than copying a varying number of bytes.
    let word = match rest_of_page.first_chunk() {
        Some(word) => u64::from_le_bytes(*word),
        None => load_partial_word(rest_of_page),
    };
    let string_mask = (1 << (8 * length)) - 1;
    (word & string_mask) | ((length as u64) << KEY_TOP_BYTE_SHIFT)
}

/// Reads fewer than eight bytes as a little-endian number. Only the end of a page needs this.
#[cold]
fn load_partial_word(bytes: &[u8]) -> u64 {
    let mut word = 0;
    for &byte in bytes.iter().rev() {
        word = (word << 8) | u64::from(byte);
    }
    word
}
