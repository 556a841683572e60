//! Reads an input's column chunk as levels and dictionary indices.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::BooleanBuffer;
use bytes::Bytes;
use parquet::basic::{ConvertedType, Encoding, LogicalType, TimeUnit, Type as Physical};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::ChunkReader;
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use crate::dictionary::Renumbering;
use crate::page::Pages;
use crate::values::{Values, Width};
use crate::{Result, damaged, delta, hybrid};

/// A position in one column chunk of an input. It holds the chunk's dictionary and one page.
pub struct ChunkCursor {
    pages: Pages,
    column: ColumnDescPtr,
    /// Which rows are wanted, unless all are. The others are taken out of each page as it is read.
    kept: Option<BooleanBuffer>,
    /// The rows, wanted or not, that start in pages read so far and in later ones.
    stored_rows: (usize, usize),
    rows_left: usize,
    /// Levels that the footer promises in pages not yet read.
    levels_left: usize,
    pub(crate) dictionary: Option<Values<Bytes>>,
    /// Each dictionary entry's index in the dictionary that `renumbered_for` identifies.
    pub(crate) renumbering: Renumbering,
    pub(crate) renumbered_for: u64,
    pub(crate) repetitions: Vec<u8>,
    pub(crate) definitions: Vec<u8>,
    /// The page's values. If there are none, `indices` has them.
    pub(crate) plain: Option<Values<Bytes>>,
    pub(crate) indices: Vec<u32>,
    page_levels: usize,
    page_has_nulls: bool,
    next_level: usize,
    next_value: usize,
}

/// A stretch of the cursor's page.
pub(crate) struct Span {
    pub levels: Range<usize>,
    pub values: Range<usize>,
    /// The rows that start in it.
    pub rows: usize,
}

/// Whether two leaf columns have the same physical type, logical type and greatest levels. An input that has no
/// levels, and so no nulls, also fits an output that may have nulls.
///
/// The caller must know that equal levels mean the same in both, that is, that their parents match.
pub fn fits(input: &ColumnDescriptor, output: &ColumnDescriptor) -> bool {
    input.physical_type() == output.physical_type()
        && Width::of(input) == Width::of(output)
        && [0, output.max_def_level()].contains(&input.max_def_level())
        && input.max_rep_level() == output.max_rep_level()
        && output.max_def_level() <= u8::MAX.into()
        && meaning(input) == meaning(output)
}

/// Whether a [`ChunkCursor`] can read every encoding that the chunk's footer lists.
pub fn has_mergeable_pages(chunk: &ColumnChunkMetaData) -> bool {
    // Old writers list BIT_PACKED for levels that they never write, but write RLE where they do.
    let has_levels = chunk.column_descr().max_def_level() > 0;
    let lists_rle = chunk.encodings().any(|encoding| encoding == Encoding::RLE);
    chunk.encodings().all(|encoding| match encoding {
        #[expect(deprecated)]
        Encoding::BIT_PACKED => lists_rle || !has_levels,
        _ => true,
    })
}

impl ChunkCursor {
    /// Opens a chunk of a row group of `rows` rows.
    pub fn new<R: ChunkReader + 'static>(
        file: Arc<R>,
        chunk: &ColumnChunkMetaData,
        rows: usize,
    ) -> Result<Self> {
        Ok(Self {
            pages: Pages::new(file, chunk)?,
            column: chunk.column_descr_ptr(),
            kept: None,
            stored_rows: (0, rows),
            rows_left: rows,
            levels_left: chunk.num_values() as usize,
            dictionary: None,
            renumbering: Renumbering::default(),
            renumbered_for: 0,
            repetitions: Vec::new(),
            definitions: Vec::new(),
            plain: None,
            indices: Vec::new(),
            page_levels: 0,
            page_has_nulls: false,
            next_level: 0,
            next_value: 0,
        })
    }

    /// Leaves out the rows whose bits are not set. There must be a bit for each row, and none taken yet.
    pub fn keeping(self, kept: BooleanBuffer) -> Result<Self> {
        if self.stored_rows != (0, kept.len()) {
            return damaged("a mask does not fit its row group");
        }
        Ok(Self {
            rows_left: kept.count_set_bits(),
            kept: Some(kept),
            ..self
        })
    }

    /// The rows not yet taken.
    pub fn rows_left(&self) -> usize {
        self.rows_left
    }

    /// Whether so many rows are all that the chunk stores.
    pub(crate) fn is_whole(&self, rows: usize) -> bool {
        rows == self.stored_rows.0 + self.stored_rows.1
    }

    pub(crate) fn column(&self) -> &ColumnDescPtr {
        &self.column
    }

    /// Whether a caller that wants `rows` more rows has anything to take. A row can span pages,
    /// so this may be true for no rows. Loads the next page if need be.
    #[inline]
    pub(crate) fn has_more(&mut self, rows: usize) -> Result<bool> {
        if rows > self.rows_left {
            return damaged("more rows were asked of a column than its row group has");
        }
        while self.next_level == self.page_levels {
            if self.levels_left == 0 {
                return if self.stored_rows.1 == 0 {
                    Ok(false)
                } else {
                    damaged("a column has fewer rows than its row group")
                };
            }
            self.load_page()?;
        }
        Ok(rows > 0 || !self.is_at_row_start())
    }

    #[inline]
    pub(crate) fn is_at_row_start(&self) -> bool {
        self.repetitions
            .get(self.next_level)
            .is_none_or(|&level| level == 0)
    }

    /// The most bytes that one value of the page can take.
    pub(crate) fn widest_value(&self) -> usize {
        self.plain
            .as_ref()
            .or(self.dictionary.as_ref())
            .map_or(1, Values::widest)
            .max(1)
    }

    /// Moves on in this page by at most `rows` rows, and starts no row beyond `levels` levels.
    #[inline]
    pub(crate) fn take(&mut self, rows: usize, levels: usize) -> Span {
        let start = self.next_level;
        let (end, rows) = if self.repetitions.is_empty() {
            let taken = rows.min(levels).min(self.page_levels - start);
            (start + taken, taken)
        } else {
            let (mut end, mut taken) = (start, 0);
            for &level in &self.repetitions[start..] {
                if level == 0 && (taken == rows || end - start >= levels) {
                    break;
                }
                taken += usize::from(level == 0);
                end += 1;
            }
            (end, taken)
        };
        let values = if self.page_has_nulls {
            self.count_values(start..end)
        } else {
            end - start
        };
        let span = Span {
            levels: start..end,
            values: self.next_value..self.next_value + values,
            rows,
        };
        (self.next_level, self.next_value) = (end, span.values.end);
        self.rows_left -= rows;
        span
    }

    fn count_values(&self, levels: Range<usize>) -> usize {
        count_equal(&self.definitions[levels], self.column.max_def_level() as u8)
    }

    fn load_page(&mut self) -> Result<()> {
        let is_first = self.stored_rows.0 == 0;
        let (max_repetition, max_definition) =
            (self.column.max_rep_level(), self.column.max_def_level());
        let (levels, encoding, repetitions, definitions, body) = match self.pages.get_next_page()? {
            None => return damaged("a column holds fewer values than the footer says"),
            Some(Page::DictionaryPage {
                buf,
                num_values,
                encoding,
                ..
            }) => {
                if !is_first
                    || self.dictionary.is_some()
                    || !matches!(encoding, Encoding::PLAIN | Encoding::PLAIN_DICTIONARY)
                {
                    return damaged("a column has an unexpected dictionary page");
                }
                self.dictionary = Some(self.parse_plain(buf, num_values as usize)?);
                return Ok(());
            }
            Some(Page::DataPage {
                mut buf,
                num_values,
                encoding,
                def_level_encoding,
                rep_level_encoding,
                ..
            }) => {
                let mut split_levels = |max: i16, encoding| match encoding {
                    _ if max == 0 => Ok(Bytes::new()),
                    Encoding::RLE => split_prefixed(&mut buf),
                    _ => damaged("a page's levels are not run-length encoded"),
                };
                let repetitions = split_levels(max_repetition, rep_level_encoding)?;
                let definitions = split_levels(max_definition, def_level_encoding)?;
                (num_values as usize, encoding, repetitions, definitions, buf)
            }
            Some(Page::DataPageV2 {
                mut buf,
                num_values,
                encoding,
                def_levels_byte_len,
                rep_levels_byte_len,
                ..
            }) => {
                let repetitions = split(&mut buf, rep_levels_byte_len as usize)?;
                let definitions = split(&mut buf, def_levels_byte_len as usize)?;
                (num_values as usize, encoding, repetitions, definitions, buf)
            }
        };
        if levels > self.levels_left || max_repetition == 0 && levels > self.stored_rows.1 {
            return damaged("a column holds more values than the footer says");
        }
        if levels == 0 {
            return Ok(());
        }
        decode_levels(&repetitions, max_repetition, levels, &mut self.repetitions)?;
        decode_levels(&definitions, max_definition, levels, &mut self.definitions)?;
        (self.page_levels, self.next_level, self.next_value) = (levels, 0, 0);
        self.levels_left -= levels;
        if is_first && !self.is_at_row_start() {
            return damaged("a column starts in the middle of a row");
        }
        let values = if max_definition == 0 {
            levels
        } else {
            self.count_values(0..levels)
        };
        self.page_has_nulls = values < levels;
        self.load_values(encoding, body, values)?;

        let rows = if max_repetition == 0 {
            levels
        } else {
            count_equal(&self.repetitions, 0)
        };
        let (first_row, rows_to_come) = self.stored_rows;
        if rows > rows_to_come {
            return damaged("a column has more rows than its row group");
        }
        self.stored_rows = (first_row + rows, rows_to_come - rows);
        self.drop_unwanted(first_row..first_row + rows);
        Ok(())
    }

    /// `rows` are those that start in the page.
    fn drop_unwanted(&mut self, mut rows: Range<usize>) {
        let Some(kept) = &self.kept else { return };
        let continues_a_row = !self.is_at_row_start();
        rows.start -= usize::from(continues_a_row);
        let kept = kept.slice(rows.start, rows.len());
        if kept.count_set_bits() == kept.len() {
            return;
        }
        let starts = (0..self.repetitions.len()).filter(|&at| at == 0 || self.repetitions[at] == 0);
        let starts: Vec<usize> = starts.collect();
        let level_of = |row: usize| match starts.get(row) {
            None if starts.is_empty() => row,
            start => start.copied().unwrap_or(self.page_levels),
        };
        let levels: Vec<_> = kept
            .set_slices()
            .map(|(start, end)| level_of(start)..level_of(end))
            .collect();
        let (mut level, mut value) = (0, 0);
        let mut value_at = |next: usize| {
            value += if self.page_has_nulls {
                self.count_values(level..next)
            } else {
                next - level
            };
            level = next;
            value
        };
        let values: Vec<_> = levels
            .iter()
            .map(|stretch| value_at(stretch.start)..value_at(stretch.end))
            .collect();
        match &mut self.plain {
            Some(plain) => *plain = plain.select(&values),
            None => keep_only(&mut self.indices, &values),
        }
        keep_only(&mut self.repetitions, &levels);
        keep_only(&mut self.definitions, &levels);
        self.page_levels = levels.iter().map(Range::len).sum();
    }

    fn load_values(&mut self, encoding: Encoding, mut body: Bytes, count: usize) -> Result<()> {
        let width = Width::of(&self.column);
        let decoded = |plain: Vec<u8>| Values::parse(plain.into(), width, count).map(Some);
        self.plain = match (encoding, self.column.physical_type(), width) {
            _ if count == 0 => Some(self.parse_plain(Bytes::new(), 0)?),
            (Encoding::PLAIN, ..) => Some(self.parse_plain(body, count)?),
            (
                Encoding::DELTA_BINARY_PACKED,
                Physical::INT32 | Physical::INT64,
                Width::Fixed(size),
            ) => decoded(delta::numbers(&body, count, size)?)?,
            (Encoding::DELTA_LENGTH_BYTE_ARRAY, Physical::BYTE_ARRAY, _)
            | (
                Encoding::DELTA_BYTE_ARRAY,
                Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY,
                _,
            ) => decoded(delta::strings(
                &body,
                count,
                encoding == Encoding::DELTA_BYTE_ARRAY,
                width,
            )?)?,
            (Encoding::BYTE_STREAM_SPLIT, physical, Width::Fixed(size))
                if physical != Physical::BOOLEAN =>
            {
                decoded(delta::join_streams(&body, count, size)?)?
            }
            (Encoding::RLE, Physical::BOOLEAN, _) => {
                let mut flags = Vec::new();
                hybrid::decode::<u8>(&split_prefixed(&mut body)?, 1, count, &mut flags)?;
                decoded(flags)?
            }
            (Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY, ..) => {
                let bits = split(&mut body, 1)?[0];
                hybrid::decode(&body, bits.into(), count, &mut self.indices)?;
                let greatest = self
                    .indices
                    .iter()
                    .fold(0, |greatest, &index| index.max(greatest));
                if greatest as usize >= self.dictionary.as_ref().map_or(0, Values::len) {
                    return damaged("a page refers to an entry that its dictionary lacks");
                }
                None
            }
            _ => {
                return damaged(&format!(
                    "a page uses the encoding {encoding}, which its type cannot have"
                ));
            }
        };
        Ok(())
    }

    fn parse_plain(&self, mut body: Bytes, count: usize) -> Result<Values<Bytes>> {
        if self.column.physical_type() == Physical::BOOLEAN {
            let bits = split(&mut body, count.div_ceil(8))?;
            let mut flags = vec![0; count.next_multiple_of(8)];
            hybrid::unpack::<u8, 1>(&bits, &mut flags);
            body = flags.into();
        }
        Values::parse(body, Width::of(&self.column), count)
    }
}

fn count_equal(levels: &[u8], wanted: u8) -> usize {
    // Sums of a byte's width vectorise well.
    let count = |block: &[u8]| {
        usize::from(
            block
                .iter()
                .map(|&level| u8::from(level == wanted))
                .sum::<u8>(),
        )
    };
    levels.chunks(128).map(count).sum()
}

/// Moves the stretches together, unless there are no items at all.
fn keep_only<T: Copy>(items: &mut Vec<T>, stretches: &[Range<usize>]) {
    let (mut end, has_items) = (0, !items.is_empty());
    for stretch in stretches.iter().take_while(|_| has_items) {
        items.copy_within(stretch.clone(), end);
        end += stretch.len();
    }
    items.truncate(end);
}

fn decode_levels(data: &[u8], max: i16, count: usize, out: &mut Vec<u8>) -> Result<()> {
    if max > 0 {
        hybrid::decode(data, hybrid::width_of(max as u32), count, out)?;
        if i16::from(out.iter().fold(0, |greatest, &level| level.max(greatest))) > max {
            return damaged("a page has a level that its schema does not allow");
        }
    }
    Ok(())
}

fn split(data: &mut Bytes, length: usize) -> Result<Bytes> {
    if length > data.len() {
        damaged("a page is shorter than its header says")
    } else {
        Ok(data.split_to(length))
    }
}

fn split_prefixed(data: &mut Bytes) -> Result<Bytes> {
    let prefix = split(data, 4)?;
    split(
        data,
        u32::from_le_bytes([prefix[0], prefix[1], prefix[2], prefix[3]]) as usize,
    )
}

/// A column's annotation, in a form that is equal however old its writer was.
fn meaning(column: &ColumnDescriptor) -> (Option<LogicalType>, ConvertedType) {
    let logical = match (column.logical_type_ref(), column.converted_type()) {
        // A narrow signed integer is stored as the wide one with the same value.
        (
            Some(LogicalType::Integer {
                is_signed: true, ..
            }),
            _,
        ) => None,
        (Some(logical), _) => Some(logical.clone()),
        (
            None,
            ConvertedType::NONE
            | ConvertedType::INT_8
            | ConvertedType::INT_16
            | ConvertedType::INT_32
            | ConvertedType::INT_64,
        ) => None,
        (None, ConvertedType::UTF8) => Some(LogicalType::String),
        (None, ConvertedType::DATE) => Some(LogicalType::Date),
        (None, ConvertedType::DECIMAL) => Some(LogicalType::Decimal {
            scale: column.type_scale(),
            precision: column.type_precision(),
        }),
        (None, ConvertedType::TIMESTAMP_MICROS) => Some(LogicalType::Timestamp {
            is_adjusted_to_u_t_c: true,
            unit: TimeUnit::MICROS,
        }),
        (None, other) => return (None, other),
    };
    (logical, ConvertedType::NONE)
}
