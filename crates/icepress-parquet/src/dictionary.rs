//! The output's dictionary. Values are compared by their bytes, so `-0.0` and each NaN stay distinct.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use hashbrown::HashTable;

use crate::values::{Values, Width};

pub(crate) struct Dictionary {
    values: Values<Vec<u8>>,
    table: HashTable<Entry>,
    /// Whether a value fits in a key, so that equal keys prove equal values.
    inline: bool,
}

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Entry {
    key: u64,
    index: u32,
}

impl Dictionary {
    pub(crate) fn new(width: Width) -> Self {
        Self { values: Values::new(width), table: HashTable::new(), inline: matches!(width, Width::Fixed(4 | 8)) }
    }

    pub(crate) fn values(&self) -> &Values<Vec<u8>> {
        &self.values
    }

    pub(crate) fn memory(&self) -> usize {
        self.values.memory() + self.table.allocation_size()
    }

    /// Frees the hash table. Nothing may be interned afterwards.
    pub(crate) fn seal(&mut self) {
        self.table = HashTable::new();
    }

    /// The index of a plain-encoded value, which is added if it is new.
    #[inline]
    pub(crate) fn intern(&mut self, encoded: &[u8]) -> u32 {
        let state = FixedState::default();
        let key = match *encoded {
            [a, b, c, d] if self.inline => u32::from_le_bytes([a, b, c, d]).into(),
            [a, b, c, d, e, f, g, h] if self.inline => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
            _ => state.hash_one(encoded),
        };
        let hash = state.hash_one(key);
        let is_equal = |entry: &Entry| {
            let same_key = { entry.key } == key;
            same_key && (self.inline || self.values.encoded(entry.index as usize) == encoded)
        };
        if let Some(entry) = self.table.find(hash, is_equal) {
            return entry.index;
        }
        let index = self.values.len() as u32;
        self.values.push_encoded(encoded);
        self.table.insert_unique(hash, Entry { key, index }, |entry| state.hash_one(entry.key));
        index
    }
}
