//! A decoded stretch of an input's data page: levels, and either plain values or dictionary
//! indices.

use std::ops::Range;

use arrow_buffer::BooleanBuffer;
use bytes::Bytes;
use parquet::schema::types::ColumnDescriptor;

use crate::values::Values;

/// A decoded stretch of a page, and a position in it. Most pages are one stretch. The buffers of
/// one are reused for the next.
pub(crate) struct InputPage {
    /// The repetition levels, or nothing if the column is not repeated.
    pub repetitions: Vec<u8>,
    /// The definition levels, or nothing if the column has no nulls by its schema.
    pub definitions: Vec<u8>,
    /// The page's values, unless it is dictionary-encoded.
    pub plain: Option<Values<Bytes>>,
    /// The page's indices into the chunk's dictionary. They mean something only if `plain` is none.
    pub indices: Vec<u32>,
    /// The definition level at which there is a value.
    max_definition: i16,
    levels: usize,
    has_nulls: bool,
    next_level: usize,
    next_value: usize,
}

/// A part of an input's page.
pub(crate) struct Span {
    pub levels: Range<usize>,
    pub values: Range<usize>,
    /// The number of rows that start in the span.
    pub rows: usize,
}

impl InputPage {
    /// Makes an empty page for `column`.
    pub(crate) fn new(column: &ColumnDescriptor) -> Self {
        Self {
            repetitions: Vec::new(),
            definitions: Vec::new(),
            plain: None,
            indices: Vec::new(),
            max_definition: column.max_def_level(),
            levels: 0,
            has_nulls: false,
            next_level: 0,
            next_value: 0,
        }
    }

    /// Moves to the start of `levels` levels that have just been decoded into this page. Returns
    /// the number of their values.
    pub(crate) fn restart(&mut self, levels: usize) -> usize {
        let values = if self.max_definition == 0 {
            levels
        } else {
            count_equal(&self.definitions, self.max_definition as u8)
        };
        self.has_nulls = values < levels;
        self.levels = levels;
        self.next_level = 0;
        self.next_value = 0;
        values
    }

    /// The memory that the page takes, beyond the bytes that it was decoded from.
    pub(crate) fn memory(&self) -> usize {
        let levels = self.repetitions.capacity() + self.definitions.capacity();
        let indices = size_of::<u32>() * self.indices.capacity();
        levels + indices + self.plain.as_ref().map_or(0, Values::offset_bytes)
    }

    /// Counts the rows that start in the page.
    pub(crate) fn count_row_starts(&self) -> usize {
        if self.repetitions.is_empty() {
            self.levels
        } else {
            count_equal(&self.repetitions, 0)
        }
    }

    #[inline]
    pub(crate) fn is_exhausted(&self) -> bool {
        self.next_level == self.levels
    }

    #[inline]
    pub(crate) fn is_at_row_start(&self) -> bool {
        self.repetitions
            .get(self.next_level)
            .is_none_or(|&level| level == 0)
    }

    /// Moves on by at most `max_rows` rows, and starts no row beyond `max_levels` levels.
    #[inline]
    pub(crate) fn take(&mut self, max_rows: usize, max_levels: usize) -> Span {
        let start = self.next_level;
        let mut end = start;
        let mut rows = 0;
        if self.repetitions.is_empty() {
            rows = max_rows.min(max_levels).min(self.levels - start);
            end += rows;
        } else {
            for &level in &self.repetitions[start..] {
                let starts_row = level == 0;
                if starts_row && (rows == max_rows || end - start >= max_levels) {
                    break;
                }
                // Adding the boolean saves a branch for each level.
                rows += usize::from(starts_row);
                end += 1;
            }
        }

        let values = self.next_value..self.next_value + self.count_values(start..end);
        self.next_level = end;
        self.next_value = values.end;
        Span {
            levels: start..end,
            values,
            rows,
        }
    }

    /// Removes the rows whose bits are not set, from a page of which nothing has been taken. There
    /// is a bit for each row that has a level in the page, even if the row starts before it.
    pub(crate) fn retain_rows(&mut self, kept: &BooleanBuffer) {
        let level_ranges = self.levels_of_rows(kept);
        let value_ranges = self.values_of_levels(&level_ranges);

        match &mut self.plain {
            Some(plain) => *plain = plain.select(&value_ranges),
            None => retain_ranges(&mut self.indices, &value_ranges),
        }
        retain_ranges(&mut self.repetitions, &level_ranges);
        retain_ranges(&mut self.definitions, &level_ranges);
        self.levels = level_ranges.iter().map(Range::len).sum();
    }

    /// Returns the range of levels for each run of kept rows.
    fn levels_of_rows(&self, kept: &BooleanBuffer) -> Vec<Range<usize>> {
        let runs = kept.set_slices();
        if self.repetitions.is_empty() {
            return runs.map(|(start, end)| start..end).collect();
        }

        let first_levels: Vec<usize> = (0..self.repetitions.len())
            .filter(|&level| level == 0 || self.repetitions[level] == 0)
            .collect();
        let first_level_of = |row: usize| first_levels.get(row).copied().unwrap_or(self.levels);
        runs.map(|(start, end)| first_level_of(start)..first_level_of(end))
            .collect()
    }

    /// Returns the range of values for each of `level_ranges`, which must ascend.
    fn values_of_levels(&self, level_ranges: &[Range<usize>]) -> Vec<Range<usize>> {
        let mut value_ranges = Vec::with_capacity(level_ranges.len());
        let mut last_level_end = 0;
        let mut last_value_end = 0;
        for levels in level_ranges {
            let start = last_value_end + self.count_values(last_level_end..levels.start);
            let end = start + self.count_values(levels.clone());
            value_ranges.push(start..end);
            last_level_end = levels.end;
            last_value_end = end;
        }
        value_ranges
    }

    /// Counts the levels in this range that have a value.
    #[inline]
    fn count_values(&self, levels: Range<usize>) -> usize {
        if self.has_nulls {
            count_equal(&self.definitions[levels], self.max_definition as u8)
        } else {
            levels.end - levels.start
        }
    }
}

/// Counts the levels that equal `wanted`.
pub(crate) fn count_equal(levels: &[u8], wanted: u8) -> usize {
    // Sums of a byte's width vectorise well, and the count of so short a block fits in one.
    const BLOCK: usize = 128;
    let count_in_block = |block: &[u8]| {
        let count: u8 = block.iter().map(|&level| u8::from(level == wanted)).sum();
        usize::from(count)
    };
    levels.chunks(BLOCK).map(count_in_block).sum()
}

/// Keeps only the items in `ranges`, which must ascend. An empty vector stays empty.
fn retain_ranges<T: Copy>(items: &mut Vec<T>, ranges: &[Range<usize>]) {
    if items.is_empty() {
        return;
    }
    let mut end = 0;
    for range in ranges {
        items.copy_within(range.clone(), end);
        end += range.len();
    }
    items.truncate(end);
}
