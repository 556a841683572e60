//! The output's dictionary. Values are compared by their bytes, so `-0.0` and each NaN stay distinct.

use std::hash::BuildHasher;

use bytes::Bytes;
use foldhash::fast::FixedState;
use hashbrown::HashTable;

use crate::order::{Extremes, Order};
use crate::values::{Values, Width};

/// Marks an entry of an input's dictionary that no row has used yet.
const UNSEEN: u32 = u32::MAX;
/// The top byte of a short string's key is its length. That of a hash is this.
const HASHED: u64 = 0xff << 56;

pub(crate) struct Dictionary {
    values: Values<Vec<u8>>,
    table: HashTable<Entry>,
    /// The indices of small numbers, by value, as far as they are known. Ids, dates and amounts are mostly such.
    by_value: Vec<u32>,
    /// The least and the greatest of the first `ranked` entries.
    ends: [u32; 2],
    ranked: usize,
    has_nan: bool,
}

/// For each entry of an input's dictionary, its index in the output's. Unless every row is taken, entries are
/// interned on first use, so the value of a dropped row never reaches the output.
#[derive(Default)]
pub(crate) struct Renumbering {
    indices: Vec<u32>,
    seen: usize,
}

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Entry {
    /// The value itself if it fits, or else its hash.
    key: u64,
    index: u32,
}

impl Dictionary {
    pub(crate) fn new(width: Width) -> Self {
        Self {
            values: Values::new(width),
            table: HashTable::new(),
            by_value: Vec::new(),
            ends: [0; 2],
            ranked: 0,
            has_nan: false,
        }
    }

    pub(crate) fn values(&self) -> &Values<Vec<u8>> {
        &self.values
    }

    pub(crate) fn memory(&self) -> usize {
        self.values.memory() + self.table.allocation_size() + 4 * self.by_value.capacity()
    }

    /// Frees the hash table. Nothing may be interned afterwards.
    pub(crate) fn seal(&mut self) {
        (self.table, self.by_value) = Default::default();
    }

    /// Tells `found` the index of the value at each of these places of `source`, having added those that are new.
    /// Each width has a loop of its own, tight enough for one lookup to start while others wait for memory.
    #[inline]
    pub(crate) fn intern(
        &mut self,
        source: &Values<Bytes>,
        places: impl Iterator<Item = usize>,
        mut found: impl FnMut(usize, u32),
    ) {
        let bytes = source.bytes();
        match source.width() {
            Width::Fixed(4) => places.for_each(|at| {
                let value = &bytes.as_chunks().0[at];
                found(
                    at,
                    self.index_of_number(u32::from_le_bytes(*value).into(), value),
                );
            }),
            Width::Fixed(8) => places.for_each(|at| {
                let value = &bytes.as_chunks().0[at];
                found(at, self.index_of_number(u64::from_le_bytes(*value), value));
            }),
            _ => places.for_each(|at| {
                let (span, length) = (source.span(at..at + 1), source.get(at).len());
                let key = if length < 8 {
                    let value = &bytes[span.end - length..];
                    let word = value
                        .first_chunk()
                        .map_or_else(|| short_word(value), |word| u64::from_le_bytes(*word));
                    word & ((1 << (8 * length)) - 1) | (length as u64) << 56
                } else {
                    FixedState::default().hash_one(source.get(at)) | HASHED
                };
                found(at, self.index_of(key, &bytes[span], length < 8));
            }),
        }
    }

    /// The extremes of the entries at `indices`.
    pub(crate) fn extremes(&mut self, order: Order, indices: &[u32]) -> Extremes {
        // A page of few distinct values soon shows both of the dictionary's own.
        if self.values.len() <= indices.len() / 2 {
            for index in std::mem::replace(&mut self.ranked, self.values.len())..self.values.len() {
                let (value, ends) = (
                    self.values.get(index),
                    self.ends.map(|end| self.values.get(end as usize)),
                );
                self.has_nan |= order.is_nan(value);
                if order.compare(value, ends[0]).is_lt() {
                    self.ends[0] = index as u32;
                } else if order.compare(value, ends[1]).is_gt() {
                    self.ends[1] = index as u32;
                }
            }
            if !self.has_nan && self.ends.iter().all(|end| indices.contains(end)) {
                let [min, max] = self.ends.map(|end| self.values.get(end as usize).to_vec());
                return Extremes {
                    range: Some((min, max)),
                    nans: 0,
                };
            }
        }
        order.extremes(&self.values, Some(indices))
    }

    #[inline(always)]
    fn index_of_number(&mut self, number: u64, encoded: &[u8]) -> u32 {
        let slot = usize::try_from(number).unwrap_or(usize::MAX);
        if let Some(&index) = self.by_value.get(slot).filter(|&&index| index != UNSEEN) {
            return index;
        }
        let index = self.index_of(number, encoded, true);
        // It stays within a few times the size of the hash table.
        if slot < 16 * self.values.len() + (1 << 14) {
            if slot >= self.by_value.len() {
                self.by_value.resize(slot + 1, UNSEEN);
            }
            self.by_value[slot] = index;
        }
        index
    }

    #[inline(always)]
    fn index_of(&mut self, key: u64, encoded: &[u8], key_is_value: bool) -> u32 {
        let has_key = |entry: &Entry| { entry.key } == key;
        let found = match key_is_value {
            true => self.table.find(spread(key), has_key),
            false => self.table.find(spread(key), |entry| {
                has_key(entry) && self.values.encoded(entry.index as usize) == encoded
            }),
        };
        match found {
            Some(entry) => entry.index,
            None => self.add(key, encoded),
        }
    }

    #[inline(never)]
    fn add(&mut self, key: u64, encoded: &[u8]) -> u32 {
        let index = self.values.len() as u32;
        self.values.push_encoded(encoded);
        self.table
            .insert_unique(spread(key), Entry { key, index }, |entry| spread(entry.key));
        index
    }
}

impl Renumbering {
    /// Interns every entry, used or not.
    pub(crate) fn of_all(entries: &Values<Bytes>, dictionary: &mut Dictionary) -> Self {
        let mut indices = vec![UNSEEN; entries.len()];
        dictionary.intern(entries, 0..entries.len(), |old, new| indices[old] = new);
        Self {
            seen: indices.len(),
            indices,
        }
    }

    /// Appends to `out` what these indices into `entries` are in `dictionary`.
    pub(crate) fn apply(
        &mut self,
        entries: &Values<Bytes>,
        old: &[u32],
        dictionary: &mut Dictionary,
        out: &mut Vec<u32>,
    ) {
        const BLOCK: usize = 256;
        self.indices.resize(entries.len(), UNSEEN);
        let indices = self.indices.as_mut_slice();
        let mut fresh = [0; BLOCK];
        for block in old.chunks(BLOCK) {
            if self.seen == indices.len() {
                break;
            }
            // No branch here: whether an entry is new cannot be predicted.
            let mut count = 0;
            for &old in block {
                let slot = &mut indices[old as usize];
                fresh[count % BLOCK] = old;
                count += usize::from(*slot == UNSEEN);
                *slot = (*slot).min(UNSEEN - 1);
            }
            dictionary.intern(
                entries,
                fresh[..count].iter().map(|&old| old as usize),
                |old, new| indices[old] = new,
            );
            self.seen += count;
        }
        out.extend(old.iter().map(|&old| indices[old as usize]));
    }
}

#[inline(always)]
fn spread(key: u64) -> u64 {
    FixedState::default().hash_one(key)
}

#[cold]
fn short_word(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .rev()
        .fold(0, |word, &byte| word << 8 | u64::from(byte))
}
