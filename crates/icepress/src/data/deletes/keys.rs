//! A hash set for the keys of equality deletes that have the same key columns.

use std::hash::BuildHasher;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array};
use arrow_row::{RowConverter, Rows, SortField};
use arrow_schema::DataType;
use foldhash::fast::FixedState;
use hashbrown::HashTable;

use crate::data::read::{null_depths, only_leaf};
use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::spec::arrays::{cast, with_one_nan};
use crate::spec::column::Column;

/// The size of a slot, with the hash table's own byte for it.
const SLOT_BYTES: usize = size_of::<Slot>() + 1;
/// The most rows that one call of [`KeySet::insert`] adds. A set keeps this much room to spare.
const MAX_BATCH_ROWS: usize = 16_384;

/// Maps each key to the *rank* of the newest delete that has it: a number that rises with the
/// delete's sequence number. Null equals null, and any NaN equals any other.
pub(super) struct KeySet {
    /// A column for each part of the key, as [`Column::leading_to`] makes them.
    pub columns: Vec<Column>,
    /// Encodes a key as bytes. A key that is one integer needs none, since a slot holds it.
    converter: Option<RowConverter>,
    slots: HashTable<Slot>,
    /// Encoded keys, each after its length.
    arena: Vec<u8>,
    /// The rank of the null key, where the key is one integer.
    null_rank: Option<u32>,
    /// For each part of the key that lies in a struct, the depths at which deletes have nulls, as
    /// the bits of [`null_depths`].
    null_depths: Vec<u64>,
    max_keys: usize,
    max_arena_bytes: usize,
}

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Slot {
    /// The integer, or where the key starts in the arena.
    key: u64,
    rank: u32,
}

impl KeySet {
    /// A set that takes about `max_bytes` at most, with room made for `expected_keys`.
    pub(super) fn new(columns: Vec<Column>, expected_keys: u64, max_bytes: u64) -> Result<Self> {
        let converter = converter_for(&columns)?;

        // The arena doubles as it grows, so it is full at one third of the memory, and may take
        // two. The slots get the last third, or everything if there is no arena.
        let max_arena_bytes = (max_bytes as usize / 3).max(1);
        let table_bytes = if converter.is_some() {
            max_bytes / 3
        } else {
            max_bytes
        };
        let capacity = capacity_within(table_bytes as usize);

        Ok(Self {
            null_depths: vec![0; columns.len()],
            columns,
            converter,
            slots: HashTable::with_capacity(capacity.min(expected_keys as usize)),
            arena: Vec::new(),
            null_rank: None,
            max_keys: capacity.saturating_sub(MAX_BATCH_ROWS).max(1),
            max_arena_bytes,
        })
    }

    pub(super) fn is_full(&self) -> bool {
        self.slots.len() >= self.max_keys || self.arena.len() >= self.max_arena_bytes
    }

    pub(super) fn is_empty(&self) -> bool {
        self.slots.is_empty() && self.null_rank.is_none()
    }

    pub(super) fn clear(&mut self) {
        self.slots.clear();
        self.arena.clear();
        self.null_rank = None;
    }

    /// Adds a batch of keys from a delete file of this rank. Each array is one part of the key.
    pub(super) fn insert(&mut self, arrays: Vec<ArrayRef>, rank: u32) -> Result<()> {
        self.record_null_depths(&arrays);
        match &self.converter {
            None => self.insert_integers(&integer_keys(arrays)?, rank),
            Some(converter) => {
                let keys = encoded_keys(converter, arrays)?;
                self.insert_encoded(&keys, rank);
            }
        }
        Ok(())
    }

    /// The rows of a batch whose keys are in a delete of at least `min_rank`.
    pub(super) fn matches(&self, arrays: Vec<ArrayRef>, min_rank: u32) -> Result<Vec<usize>> {
        let rows = match &self.converter {
            None => {
                let keys = integer_keys(arrays.clone())?;
                let ranks = keys.iter().map(|key| self.rank_of_integer(key));
                deleted_rows(ranks, min_rank)
            }
            Some(converter) => {
                let keys = encoded_keys(converter, arrays.clone())?;
                let ranks = keys.iter().map(|key| self.rank_of_encoded(key.data()));
                deleted_rows(ranks, min_rank)
            }
        };
        self.check_null_depths(&arrays, &rows)?;
        Ok(rows)
    }

    fn insert_integers(&mut self, keys: &Int64Array, rank: u32) {
        let hasher = FixedState::default();
        for key in keys {
            let Some(key) = key.map(i64::cast_unsigned) else {
                self.null_rank = self.null_rank.max(Some(rank));
                continue;
            };
            let entry = self.slots.entry(
                hasher.hash_one(key),
                |slot| slot.key == key,
                |slot| hasher.hash_one(slot.key),
            );
            let slot = entry.or_insert(Slot { key, rank }).into_mut();
            slot.rank = rank.max(slot.rank);
        }
    }

    fn insert_encoded(&mut self, keys: &Rows, rank: u32) {
        let hasher = FixedState::default();
        let arena = &mut self.arena;
        for row in keys {
            let key = row.data();
            let entry = self.slots.entry(
                hasher.hash_one(key),
                |slot| stored_key(arena, slot) == key,
                |slot| hasher.hash_one(stored_key(arena, slot)),
            );
            let new_slot = || Slot {
                key: store_key(arena, key),
                rank,
            };
            let slot = entry.or_insert_with(new_slot).into_mut();
            slot.rank = rank.max(slot.rank);
        }
    }

    fn rank_of_integer(&self, key: Option<i64>) -> Option<u32> {
        let Some(key) = key.map(i64::cast_unsigned) else {
            return self.null_rank;
        };
        let hash = FixedState::default().hash_one(key);
        let slot = self.slots.find(hash, |slot| slot.key == key)?;
        Some(slot.rank)
    }

    fn rank_of_encoded(&self, key: &[u8]) -> Option<u32> {
        let hash = FixedState::default().hash_one(key);
        let has_key = |slot: &Slot| stored_key(&self.arena, slot) == key;
        let slot = self.slots.find(hash, has_key)?;
        Some(slot.rank)
    }

    fn record_null_depths(&mut self, arrays: &[ArrayRef]) {
        for (seen, array) in self.null_depths.iter_mut().zip(arrays) {
            if array.data_type().is_nested() {
                for depth in null_depths(array) {
                    *seen |= depth;
                }
            }
        }
    }

    /// Refuses the matches if one could rest on nulls at different depths.
    ///
    /// To the spec, a key under a null struct equals a null key. To Java it does not. Neither
    /// answer may be written into the table.
    fn check_null_depths(&self, arrays: &[ArrayRef], matched_rows: &[usize]) -> Result<()> {
        for (&seen, array) in self.null_depths.iter().zip(arrays) {
            if seen == 0 {
                continue;
            }
            let depths = null_depths(array);
            for &row in matched_rows {
                let is_null = depths[row] != 0;
                if is_null && depths[row] != seen {
                    return Err(Error::unsupported(
                        "an equality delete matches a row only if a null struct equals a struct \
                         of nulls, on which readers disagree",
                    ));
                }
            }
        }
        Ok(())
    }
}

/// The converter that encodes keys of these columns, or `None` if a key is one integer.
fn converter_for(columns: &[Column]) -> Result<Option<RowConverter>> {
    let types: Vec<DataType> = columns
        .iter()
        .flat_map(Column::leaves)
        .map(|(leaf, _)| leaf.field.data_type().clone())
        .collect();
    if matches!(types[..], [DataType::Int32 | DataType::Int64]) {
        return Ok(None);
    }

    let fields = types.into_iter().map(SortField::new).collect();
    Ok(Some(RowConverter::new(fields).or_corrupt()?))
}

/// How many keys a hash table can hold without growing beyond `bytes`.
fn capacity_within(bytes: usize) -> usize {
    // The table's size is a power of two, and it grows when seven eighths full.
    let affordable_slots = (bytes / SLOT_BYTES).max(1);
    let slots = 1usize << affordable_slots.ilog2();
    slots / 8 * 7
}

/// The rows that are deleted, given for each row the rank of the newest delete that has its key.
fn deleted_rows(ranks: impl Iterator<Item = Option<u32>>, min_rank: u32) -> Vec<usize> {
    let mut rows = Vec::new();
    for (row, rank) in ranks.enumerate() {
        if rank.is_some_and(|rank| rank >= min_rank) {
            rows.push(row);
        }
    }
    rows
}

/// Appends an encoded key to the arena, and returns where it starts.
fn store_key(arena: &mut Vec<u8>, key: &[u8]) -> u64 {
    let start = arena.len() as u64;
    arena.extend_from_slice(&(key.len() as u32).to_le_bytes());
    arena.extend_from_slice(key);
    start
}

/// The encoded key to which a slot points.
fn stored_key<'a>(arena: &'a [u8], slot: &Slot) -> &'a [u8] {
    match arena[slot.key as usize..].split_first_chunk() {
        Some((length, rest)) => &rest[..u32::from_le_bytes(*length) as usize],
        None => &[],
    }
}

/// The parts of the key, taken out of their structs and with every NaN made the same.
fn key_parts(arrays: Vec<ArrayRef>) -> Result<Vec<ArrayRef>> {
    arrays
        .into_iter()
        .map(|array| only_leaf(array).map(with_one_nan))
        .collect()
}

fn integer_keys(arrays: Vec<ArrayRef>) -> Result<Int64Array> {
    let parts = key_parts(arrays)?;
    let keys = cast(&parts[0], &DataType::Int64)?;
    Ok(keys.as_primitive::<Int64Type>().clone())
}

fn encoded_keys(converter: &RowConverter, arrays: Vec<ArrayRef>) -> Result<Rows> {
    converter.convert_columns(&key_parts(arrays)?).or_corrupt()
}
