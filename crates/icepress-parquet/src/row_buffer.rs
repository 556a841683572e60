//! Holds the rows of one leaf column in memory, so that they can be written in any order.
//!
//! Each level has a *slot*, which is the index of its value among the buffer's *entries*. While a
//! column has few distinct values, each is an entry once, and its slots take two bytes. The entries
//! of an input's dictionary are then looked up once, and not once for each row.

use std::mem;
use std::ops::Range;

use parquet::errors::Result;
use parquet::schema::types::ColumnDescPtr;

use crate::compatibility::check_fits;
use crate::cursor::{ChunkCursor, DECODED_LEVEL_BYTES};
use crate::dictionary::{Dictionary, Renumbering};
use crate::id::Id;
use crate::input_page::Span;
use crate::open_page::OpenPage;
use crate::values::{Width, clear_to_size};

/// The most entries that narrow slots can tell apart. A column with more is no longer interned.
const MAX_SHARED_ENTRIES: usize = 1 << u16::BITS;

/// The most levels that are taken from a cursor at a time, unless one row has more.
const STEP_LEVELS: usize = 4096;

/// If no value of a flat column is wider than this, each counts as the widest.
const MAX_UNMEASURED_VALUE_BYTES: usize = 64;

/// The rows of one leaf column, which are numbered as they are appended.
pub struct RowBuffer {
    column: ColumnDescPtr,
    pub(crate) entries: Dictionary,
    /// Tells whether a cursor's renumbering is for these entries.
    entries_id: Id,
    /// The slot of a level that has no value means nothing.
    slots: Slots,
    /// The repetition levels, or nothing if the column is not repeated.
    repetitions: Vec<u8>,
    /// The definition levels, or nothing while every level has a value.
    definitions: Vec<u8>,
    /// The first level of each row, or nothing if the column is not repeated.
    row_starts: Vec<usize>,
    /// No value takes more bytes than this.
    widest_value: usize,
    /// Each entry's index in the dictionary that `renumbered_for` identifies.
    pub(crate) renumbering: Renumbering,
    pub(crate) renumbered_for: Option<Id>,
}

enum Slots {
    Narrow(Vec<u16>),
    Wide(Vec<u32>),
}

impl RowBuffer {
    /// Makes an empty buffer for the rows of an output's `column`.
    pub fn new(column: ColumnDescPtr) -> Self {
        Self {
            entries: Dictionary::new(Width::of(&column)),
            entries_id: Id::new(),
            slots: Slots::Narrow(Vec::new()),
            repetitions: Vec::new(),
            definitions: Vec::new(),
            row_starts: Vec::new(),
            widest_value: 1,
            renumbering: Renumbering::default(),
            renumbered_for: None,
            column,
        }
    }

    /// The column whose rows the buffer holds.
    pub fn column(&self) -> &ColumnDescPtr {
        &self.column
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        if self.is_repeated() {
            self.row_starts.len()
        } else {
            self.slots.len()
        }
    }

    /// The memory that the buffer takes.
    pub fn memory(&self) -> u64 {
        let levels = self.repetitions.capacity() + self.definitions.capacity();
        let row_starts = size_of::<usize>() * self.row_starts.capacity();
        let values = self.slots.memory() + self.entries.memory() + self.renumbering.memory();
        (levels + row_starts + values) as u64
    }

    /// The part of [`memory`](Self::memory) that holds rows.
    pub fn used_memory(&self) -> u64 {
        let levels = self.repetitions.len() + self.definitions.len();
        let row_starts = size_of::<usize>() * self.row_starts.len();
        let slots = self.slots.width() * self.slots.len();
        (levels + row_starts + slots + self.entries.used_memory()) as u64
    }

    /// Takes the next `rows` rows of `input`. After a failure the buffer must be abandoned.
    pub fn append(&mut self, input: &mut ChunkCursor, mut rows: usize) -> Result<()> {
        if input.renumbered_for != Some(self.entries_id) {
            check_fits(input.column(), &self.column)?;
            input.renumbered_for = Some(self.entries_id);
            input.renumbering = Renumbering::default();
        }

        let mut indices = Vec::new();
        while input.has_more(rows)? {
            let span = input.take(rows, STEP_LEVELS);
            rows -= span.rows;
            self.widest_value = self.widest_value.max(input.widest_value());

            indices.clear();
            self.add_entries(input, span.values.clone(), &mut indices);
            if self.shares_entries() && self.entries.values().len() > MAX_SHARED_ENTRIES {
                self.entries.stop_interning();
                self.slots.widen();
            }
            self.push_levels(input, &span, &indices);
        }
        Ok(())
    }

    /// Removes the rows. Shared entries stay, since the next rows are likely to have them too.
    pub fn clear(&mut self) {
        clear_to_size(&mut self.repetitions);
        clear_to_size(&mut self.definitions);
        clear_to_size(&mut self.row_starts);
        match &mut self.slots {
            Slots::Narrow(slots) => clear_to_size(slots),
            Slots::Wide(slots) => {
                clear_to_size(slots);
                self.entries.clear();
                self.forget_entries();
            }
        }
    }

    /// Removes the rows, and the shared entries too.
    pub fn reset(&mut self) {
        self.clear();
        if self.shares_entries() {
            self.entries = Dictionary::new(Width::of(&self.column));
            self.forget_entries();
        }
    }

    /// Says about how much memory each row would take if its values were decoded. What is the same
    /// for all rows is returned. Any rest is added to `sizes`, which is given a place for each row.
    pub fn measure_rows(&self, sizes: &mut Vec<u32>) -> u64 {
        let level_bytes = DECODED_LEVEL_BYTES as usize;
        let is_fixed = self.entries.values().width() != Width::Variable;
        let is_uniform = is_fixed || self.widest_value <= MAX_UNMEASURED_VALUE_BYTES;
        if is_uniform && !self.is_repeated() {
            return (level_bytes + self.widest_value) as u64;
        }

        sizes.resize(self.rows(), 0);
        for (row, size) in sizes.iter_mut().enumerate() {
            let levels = self.levels_of(row);
            let mut bytes = levels.len() * level_bytes;
            if is_uniform {
                bytes += levels.len() * self.widest_value;
            } else {
                for level in levels.filter(|&level| self.has_value(level)) {
                    let entry = self.slots.get(level) as usize;
                    bytes += self.entries.values().encoded(entry).len();
                }
            }
            *size = size.saturating_add(u32::try_from(bytes).unwrap_or(u32::MAX));
        }
        0
    }

    /// Whether each distinct value is an entry only once.
    pub(crate) fn shares_entries(&self) -> bool {
        matches!(self.slots, Slots::Narrow(_))
    }

    /// No value takes more bytes than this, which is at least 1.
    pub fn widest_value(&self) -> usize {
        self.widest_value
    }

    /// Adds the levels of the first of `rows` to `page`, and replaces `entries` with the entry of
    /// each of their values. No row is started beyond `max_levels` levels. Returns the number of
    /// rows.
    pub(crate) fn gather(
        &self,
        rows: &[u32],
        max_levels: usize,
        page: &mut OpenPage,
        entries: &mut Vec<u32>,
    ) -> usize {
        entries.clear();
        if self.is_repeated() {
            return self.gather_repeated(rows, max_levels, page, entries);
        }

        let rows = &rows[..rows.len().min(max_levels)];
        if self.definitions.is_empty() {
            self.slots.gather(rows, entries);
            page.push_rows(rows.len(), rows.len(), &[], &[]);
            return rows.len();
        }

        let definition_of = |&row: &u32| self.definitions[row as usize];
        let definitions: Vec<u8> = rows.iter().map(definition_of).collect();
        let max_definition = self.column.max_def_level() as u8;
        for (&row, &definition) in rows.iter().zip(&definitions) {
            if definition == max_definition {
                entries.push(self.slots.get(row as usize));
            }
        }
        page.push_rows(rows.len(), rows.len(), &[], &definitions);
        rows.len()
    }

    fn gather_repeated(
        &self,
        rows: &[u32],
        max_levels: usize,
        page: &mut OpenPage,
        entries: &mut Vec<u32>,
    ) -> usize {
        let mut levels_taken = 0;
        for (rows_taken, &row) in rows.iter().enumerate() {
            if levels_taken >= max_levels {
                return rows_taken;
            }
            let levels = self.levels_of(row as usize);
            levels_taken += levels.len();

            let repetitions = &self.repetitions[levels.clone()];
            let definitions = self.definitions.get(levels.clone()).unwrap_or_default();
            page.push_rows(1, levels.len(), repetitions, definitions);

            let with_values = levels.filter(|&level| self.has_value(level));
            entries.extend(with_values.map(|level| self.slots.get(level)));
        }
        rows.len()
    }

    /// Appends to `indices` the entry of each of some values of the input's page.
    fn add_entries(
        &mut self,
        input: &mut ChunkCursor,
        values: Range<usize>,
        indices: &mut Vec<u32>,
    ) {
        if let Some(plain) = &input.page.plain {
            self.entries.intern_range(plain, values, indices);
        } else if let Some(dictionary) = &input.dictionary {
            let old_indices = &input.page.indices[values];
            let renumbering = &mut input.renumbering;
            renumbering.apply(dictionary, old_indices, &mut self.entries, indices);
        }
    }

    /// Adds the levels of a span, whose values are the entries at `indices`.
    fn push_levels(&mut self, input: &ChunkCursor, span: &Span, indices: &[u32]) {
        let first_level = self.slots.len();
        if let Some(repetitions) = input.page.repetitions.get(span.levels.clone()) {
            let numbered = (first_level..).zip(repetitions);
            let starts = numbered.filter(|&(_, &repetition)| repetition == 0);
            self.row_starts.extend(starts.map(|(level, _)| level));
            self.repetitions.extend_from_slice(repetitions);
        }

        let max_definition = self.column.max_def_level() as u8;
        if indices.len() == span.levels.len() {
            self.slots.extend(indices.iter().copied());
            if !self.definitions.is_empty() {
                self.definitions.resize(self.slots.len(), max_definition);
            }
            return;
        }

        let definitions = &input.page.definitions[span.levels.clone()];
        self.definitions.resize(first_level, max_definition);
        self.definitions.extend_from_slice(definitions);

        let mut indices = indices.iter().copied();
        self.slots.extend(definitions.iter().map(|&definition| {
            if definition == max_definition {
                indices.next().unwrap_or_default()
            } else {
                0
            }
        }));
    }

    /// Makes void all that was known of the entries, once they have been removed.
    fn forget_entries(&mut self) {
        self.entries_id = Id::new();
        self.widest_value = 1;
        self.renumbering = Renumbering::default();
        self.renumbered_for = None;
    }

    fn is_repeated(&self) -> bool {
        self.column.max_rep_level() > 0
    }

    #[inline]
    fn has_value(&self, level: usize) -> bool {
        let definition = self.definitions.get(level);
        definition.is_none_or(|&definition| i16::from(definition) == self.column.max_def_level())
    }

    #[inline]
    fn levels_of(&self, row: usize) -> Range<usize> {
        if !self.is_repeated() {
            return row..row + 1;
        }
        let next_start = self.row_starts.get(row + 1).copied();
        self.row_starts[row]..next_start.unwrap_or(self.slots.len())
    }
}

impl Slots {
    fn len(&self) -> usize {
        match self {
            Self::Narrow(slots) => slots.len(),
            Self::Wide(slots) => slots.len(),
        }
    }

    /// The bytes that a slot takes.
    fn width(&self) -> usize {
        match self {
            Self::Narrow(_) => size_of::<u16>(),
            Self::Wide(_) => size_of::<u32>(),
        }
    }

    fn memory(&self) -> usize {
        match self {
            Self::Narrow(slots) => self.width() * slots.capacity(),
            Self::Wide(slots) => self.width() * slots.capacity(),
        }
    }

    #[inline]
    fn get(&self, level: usize) -> u32 {
        match self {
            Self::Narrow(slots) => slots[level].into(),
            Self::Wide(slots) => slots[level],
        }
    }

    /// Appends the slots of some levels to `out`.
    fn gather(&self, levels: &[u32], out: &mut Vec<u32>) {
        let levels = levels.iter().map(|&level| level as usize);
        match self {
            Self::Narrow(slots) => out.extend(levels.map(|level| u32::from(slots[level]))),
            Self::Wide(slots) => out.extend(levels.map(|level| slots[level])),
        }
    }

    /// Appends slots, which must fit.
    fn extend(&mut self, more: impl Iterator<Item = u32>) {
        match self {
            Self::Narrow(slots) => slots.extend(more.map(|slot| slot as u16)),
            Self::Wide(slots) => slots.extend(more),
        }
    }

    fn widen(&mut self) {
        if let Self::Narrow(slots) = self {
            *self = Self::Wide(mem::take(slots).into_iter().map(u32::from).collect());
        }
    }
}
