//! The keys of equality deletes that share their key columns.

use std::hash::BuildHasher;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array};
use arrow_row::{RowConverter, SortField};
use arrow_schema::DataType;
use foldhash::fast::FixedState;
use hashbrown::HashTable;

use crate::data::read::{null_depths, only_leaf};
use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::spec::arrays::{cast, with_one_nan};
use crate::spec::column::Column;

/// A slot and the hash table's own byte for it.
const SLOT_BYTES: usize = size_of::<Slot>() + 1;
/// The most rows that one call adds.
const BATCH_SLACK: usize = 16_384;

/// Maps each key to the *age* of the newest delete that has it: a number that rises with its
/// sequence number. Null equals null, and any NaN equals any other.
pub(super) struct KeySet {
    /// One for each part of the key, as [`Column::leading_to`] makes them.
    pub columns: Vec<Column>,
    /// Absent when the key is one integer, which a slot holds itself.
    converter: Option<RowConverter>,
    slots: HashTable<Slot>,
    /// Encoded keys, each after its length.
    arena: Vec<u8>,
    null_age: Option<u32>,
    /// For each part of the key that lies in a struct, the depths at which deletes have nulls.
    null_depths: Vec<u64>,
    max_keys: usize,
    max_arena_bytes: usize,
}

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Slot {
    /// The integer, or where the key starts in the arena.
    key: u64,
    age: u32,
}

impl KeySet {
    /// A set that takes about `max_bytes` at most, with room made for `expected_keys`.
    pub(super) fn new(columns: Vec<Column>, expected_keys: u64, max_bytes: u64) -> Result<Self> {
        let types: Vec<DataType> = columns
            .iter()
            .flat_map(Column::leaves)
            .map(|(leaf, _)| leaf.field.data_type().clone())
            .collect();
        let converter = match types[..] {
            [DataType::Int32 | DataType::Int64] => None,
            _ => Some(
                RowConverter::new(types.into_iter().map(SortField::new).collect()).or_corrupt()?,
            ),
        };
        let slot_bytes = if converter.is_some() {
            max_bytes / 3
        } else {
            max_bytes
        } as usize;
        // The table's size is a power of two, and it grows when seven eighths full.
        let capacity = (1usize << (slot_bytes / SLOT_BYTES).max(1).ilog2()) / 8 * 7;
        Ok(Self {
            null_depths: vec![0; columns.len()],
            columns,
            converter,
            slots: HashTable::with_capacity(capacity.min(expected_keys as usize)),
            arena: Vec::new(),
            null_age: None,
            max_keys: capacity.saturating_sub(BATCH_SLACK).max(1),
            // The arena doubles as it grows.
            max_arena_bytes: (max_bytes as usize / 3).max(1),
        })
    }

    pub(super) fn is_full(&self) -> bool {
        self.slots.len() >= self.max_keys || self.arena.len() >= self.max_arena_bytes
    }

    pub(super) fn is_empty(&self) -> bool {
        self.slots.is_empty() && self.null_age.is_none()
    }

    pub(super) fn clear(&mut self) {
        self.slots.clear();
        self.arena.clear();
        self.null_age = None;
    }

    pub(super) fn insert(&mut self, arrays: Vec<ArrayRef>, age: u32) -> Result<()> {
        for (seen, array) in self
            .null_depths
            .iter_mut()
            .zip(&arrays)
            .filter(|(_, array)| array.data_type().is_nested())
        {
            *seen = null_depths(array)
                .into_iter()
                .fold(*seen, |seen, depth| seen | depth);
        }
        let (state, arena) = (FixedState::default(), &mut self.arena);
        let Some(converter) = &self.converter else {
            for key in &integers(arrays)? {
                let Some(key) = key.map(i64::cast_unsigned) else {
                    self.null_age = self.null_age.max(Some(age));
                    continue;
                };
                let entry = self.slots.entry(
                    state.hash_one(key),
                    |slot| { slot.key } == key,
                    |slot| state.hash_one(slot.key),
                );
                let slot = entry.or_insert(Slot { key, age }).into_mut();
                slot.age = age.max(slot.age);
            }
            return Ok(());
        };
        for row in &converter.convert_columns(&leaves(arrays)?).or_corrupt()? {
            let key = row.data();
            let entry = self.slots.entry(
                state.hash_one(key),
                |slot| stored(arena, slot) == key,
                |slot| state.hash_one(stored(arena, slot)),
            );
            let add = || {
                let start = arena.len() as u64;
                arena.extend_from_slice(&(key.len() as u32).to_le_bytes());
                arena.extend_from_slice(key);
                Slot { key: start, age }
            };
            let slot = entry.or_insert_with(add).into_mut();
            slot.age = age.max(slot.age);
        }
        Ok(())
    }

    /// The rows whose keys a delete of at least `min_age` has.
    ///
    /// To the spec, a key under a null struct equals a null key. To Java it does not. Neither answer
    /// may be written into the table, so a match that could rest on it is refused.
    pub(super) fn matches(&self, arrays: Vec<ArrayRef>, min_age: u32) -> Result<Vec<usize>> {
        let rows = self.matches_by_spec(arrays.clone(), min_age)?;
        for (seen, array) in self
            .null_depths
            .iter()
            .zip(&arrays)
            .filter(|(seen, _)| **seen != 0)
        {
            let depths = null_depths(array);
            if rows
                .iter()
                .any(|&row| depths[row] != 0 && depths[row] != *seen)
            {
                return Err(Error::unsupported(
                    "an equality delete matches a row only if a null struct equals a struct of nulls, on which readers disagree",
                ));
            }
        }
        Ok(rows)
    }

    fn matches_by_spec(&self, arrays: Vec<ArrayRef>, min_age: u32) -> Result<Vec<usize>> {
        let state = FixedState::default();
        let is_deleted =
            |(row, age): (usize, Option<u32>)| age.is_some_and(|age| age >= min_age).then_some(row);
        let Some(converter) = &self.converter else {
            let age = |key: Option<i64>| match key.map(i64::cast_unsigned) {
                Some(key) => self
                    .slots
                    .find(state.hash_one(key), |slot| { slot.key } == key)
                    .map(|slot| slot.age),
                None => self.null_age,
            };
            return Ok(integers(arrays)?
                .iter()
                .map(age)
                .enumerate()
                .filter_map(is_deleted)
                .collect());
        };
        let age = |key: &[u8]| {
            self.slots
                .find(state.hash_one(key), |slot| stored(&self.arena, slot) == key)
                .map(|slot| slot.age)
        };
        let rows = converter.convert_columns(&leaves(arrays)?).or_corrupt()?;
        Ok(rows
            .iter()
            .map(|row| age(row.data()))
            .enumerate()
            .filter_map(is_deleted)
            .collect())
    }
}

fn stored<'a>(arena: &'a [u8], slot: &Slot) -> &'a [u8] {
    let (length, rest) = arena[slot.key as usize..]
        .split_first_chunk()
        .unwrap_or((&[0; 4], &[]));
    &rest[..u32::from_le_bytes(*length) as usize]
}

fn leaves(arrays: Vec<ArrayRef>) -> Result<Vec<ArrayRef>> {
    arrays
        .into_iter()
        .map(|array| only_leaf(array).map(with_one_nan))
        .collect()
}

fn integers(arrays: Vec<ArrayRef>) -> Result<Int64Array> {
    Ok(cast(&leaves(arrays)?[0], &DataType::Int64)?
        .as_primitive::<Int64Type>()
        .clone())
}
