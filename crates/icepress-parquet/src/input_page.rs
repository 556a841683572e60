//! Decodes a data page of an input into levels, and either plain values or dictionary indices.

use std::ops::Range;

use arrow_buffer::BooleanBuffer;
use bytes::Bytes;
use parquet::basic::{Encoding, Type as PhysicalType};
use parquet::errors::Result;
use parquet::schema::types::ColumnDescriptor;

use crate::error::damaged;
use crate::values::{Values, Width};
use crate::{delta, hybrid};

/// The parts of a data page of either version, decompressed but not decoded.
pub(crate) struct EncodedPage {
    pub levels: usize,
    pub repetitions: Bytes,
    pub definitions: Bytes,
    pub values: Bytes,
    /// The encoding of `values`.
    pub encoding: Encoding,
}

/// A decoded data page, and a position in it. One page's buffers are reused for the next.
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

    /// Decodes the levels of `encoded`, and moves to their start.
    pub(crate) fn load_levels(
        &mut self,
        column: &ColumnDescriptor,
        encoded: &EncodedPage,
    ) -> Result<()> {
        let count = encoded.levels;
        decode_levels(
            &encoded.repetitions,
            column.max_rep_level(),
            count,
            &mut self.repetitions,
        )?;
        decode_levels(
            &encoded.definitions,
            column.max_def_level(),
            count,
            &mut self.definitions,
        )?;
        self.levels = count;
        self.next_level = 0;
        self.next_value = 0;
        Ok(())
    }

    /// Decodes the values of `encoded`, whose levels must have been loaded.
    pub(crate) fn load_values(
        &mut self,
        column: &ColumnDescriptor,
        encoded: EncodedPage,
        dictionary_entries: usize,
    ) -> Result<()> {
        let count = if self.max_definition == 0 {
            self.levels
        } else {
            count_equal(&self.definitions, self.max_definition as u8)
        };
        self.has_nulls = count < self.levels;

        if count == 0 {
            self.plain = Some(parse_plain(column, Bytes::new(), 0)?);
            return Ok(());
        }
        self.plain = match encoded.encoding {
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => {
                decode_indices(encoded.values, count, dictionary_entries, &mut self.indices)?;
                None
            }
            Encoding::PLAIN => Some(parse_plain(column, encoded.values, count)?),
            encoding => Some(decode_to_plain(column, encoding, encoded.values, count)?),
        };
        Ok(())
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

/// Finds `count` plain values in `body`. Booleans are unpacked to a byte each.
pub(crate) fn parse_plain(
    column: &ColumnDescriptor,
    mut body: Bytes,
    count: usize,
) -> Result<Values<Bytes>> {
    if column.physical_type() == PhysicalType::BOOLEAN {
        let bits = split(&mut body, count.div_ceil(8))?;
        let mut booleans = vec![0; count.next_multiple_of(8)];
        hybrid::unpack::<u8, 1>(&bits, &mut booleans);
        body = booleans.into();
    }
    Values::parse(body, Width::of(column), count)
}

/// Decodes `count` values that are neither plain nor dictionary-encoded.
fn decode_to_plain(
    column: &ColumnDescriptor,
    encoding: Encoding,
    mut body: Bytes,
    count: usize,
) -> Result<Values<Bytes>> {
    use PhysicalType::{BOOLEAN, BYTE_ARRAY, FIXED_LEN_BYTE_ARRAY, INT32, INT64};

    let width = Width::of(column);
    let plain = match (encoding, column.physical_type()) {
        (Encoding::DELTA_BINARY_PACKED, INT32) => delta::decode_int32(&body, count)?,
        (Encoding::DELTA_BINARY_PACKED, INT64) => delta::decode_int64(&body, count)?,
        (Encoding::DELTA_LENGTH_BYTE_ARRAY, BYTE_ARRAY) => {
            delta::decode_length_byte_array(&body, count)?
        }
        (Encoding::DELTA_BYTE_ARRAY, BYTE_ARRAY | FIXED_LEN_BYTE_ARRAY) => {
            delta::decode_byte_array(&body, count, width)?
        }
        (Encoding::BYTE_STREAM_SPLIT, BOOLEAN) => return wrong_encoding(encoding),
        (Encoding::BYTE_STREAM_SPLIT, _) => match width {
            Width::Fixed(size) => delta::join_byte_streams(&body, count, size)?,
            Width::Variable => return wrong_encoding(encoding),
        },
        (Encoding::RLE, BOOLEAN) => {
            let runs = split_length_prefixed(&mut body)?;
            let mut booleans = Vec::new();
            hybrid::decode::<u8>(&runs, 1, count, &mut booleans)?;
            booleans
        }
        _ => return wrong_encoding(encoding),
    };
    Values::parse(plain.into(), width, count)
}

fn wrong_encoding<T>(encoding: Encoding) -> Result<T> {
    damaged(&format!(
        "a page uses the encoding {encoding}, which its type cannot have"
    ))
}

/// Replaces `out` with `count` indices, and fails unless all of them are in the dictionary.
fn decode_indices(
    mut body: Bytes,
    count: usize,
    dictionary_entries: usize,
    out: &mut Vec<u32>,
) -> Result<()> {
    let bit_width = split(&mut body, 1)?[0];
    hybrid::decode(&body, bit_width.into(), count, out)?;

    // A fold with no early exit vectorises.
    let greatest = out.iter().fold(0, |greatest, &index| index.max(greatest));
    if greatest as usize >= dictionary_entries {
        return damaged("a page refers to an entry that its dictionary lacks");
    }
    Ok(())
}

/// Replaces `out` with `count` levels, unless the column stores none.
fn decode_levels(data: &[u8], max_level: i16, count: usize, out: &mut Vec<u8>) -> Result<()> {
    if max_level == 0 {
        return Ok(());
    }
    hybrid::decode(data, hybrid::bit_width(max_level as u32), count, out)?;

    // A fold with no early exit vectorises.
    let greatest = out.iter().fold(0, |greatest, &level| level.max(greatest));
    if i16::from(greatest) > max_level {
        return damaged("a page has a level that its schema does not allow");
    }
    Ok(())
}

/// Counts the levels that equal `wanted`.
fn count_equal(levels: &[u8], wanted: u8) -> usize {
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

/// Splits one kind of levels off the front of a data page of version 1.
pub(crate) fn split_v1_levels(
    body: &mut Bytes,
    max_level: i16,
    encoding: Encoding,
) -> Result<Bytes> {
    if max_level == 0 {
        return Ok(Bytes::new());
    }
    if encoding != Encoding::RLE {
        return damaged("a page's levels are not run-length encoded");
    }
    split_length_prefixed(body)
}

/// Splits `length` bytes off the front of a page's body.
pub(crate) fn split(body: &mut Bytes, length: usize) -> Result<Bytes> {
    if length > body.len() {
        return damaged("a page is shorter than its header says");
    }
    Ok(body.split_to(length))
}

/// Splits a length of four bytes off the front of a page's body, and then that many bytes.
fn split_length_prefixed(body: &mut Bytes) -> Result<Bytes> {
    let prefix = split(body, size_of::<u32>())?;
    let length = u32::from_le_bytes([prefix[0], prefix[1], prefix[2], prefix[3]]);
    split(body, length as usize)
}
