//! Reads an input's column chunk as levels and dictionary indices.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{ConvertedType, Encoding, LogicalType, TimeUnit, Type as Physical};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::ChunkReader;
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use crate::values::{Values, Width};
use crate::{Result, damaged, hybrid};

/// A position in one column chunk of an input. It holds the chunk's dictionary and one page.
pub struct ChunkCursor {
    pages: Box<dyn PageReader>,
    column: ColumnDescPtr,
    rows_left: usize,
    /// Levels that the footer promises in pages not yet read.
    levels_left: usize,
    pub(crate) dictionary: Option<Values<Bytes>>,
    /// Each dictionary entry's index in the dictionary that `renumbered_for` identifies.
    pub(crate) renumbering: Vec<u32>,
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

/// Whether two leaf columns have the same physical type, logical type and greatest levels.
///
/// The caller must know that equal levels mean the same in both, that is, that their parents match.
pub fn has_same_type(input: &ColumnDescriptor, output: &ColumnDescriptor) -> bool {
    input.physical_type() == output.physical_type()
        && Width::of(input) == Width::of(output)
        && input.max_def_level() == output.max_def_level()
        && input.max_rep_level() == output.max_rep_level()
        && input.max_def_level() <= u8::MAX.into()
        && meaning(input) == meaning(output)
}

/// Whether a [`ChunkCursor`] can read every encoding that the chunk's footer lists.
pub fn has_mergeable_pages(chunk: &ColumnChunkMetaData) -> bool {
    // Old writers list BIT_PACKED for levels that they never write, but write RLE where they do.
    let has_levels = chunk.column_descr().max_def_level() > 0;
    let lists_rle = chunk.encodings().any(|encoding| encoding == Encoding::RLE);
    chunk.encodings().all(|encoding| match encoding {
        Encoding::PLAIN | Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY | Encoding::RLE => true,
        #[expect(deprecated)]
        Encoding::BIT_PACKED => lists_rle || !has_levels,
        _ => false,
    })
}

impl ChunkCursor {
    /// Opens a chunk of a row group of `rows` rows.
    pub fn new<R: ChunkReader + 'static>(file: Arc<R>, chunk: &ColumnChunkMetaData, rows: usize) -> Result<Self> {
        let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
        if start < 0 || chunk.compressed_size() < 0 || chunk.num_values() < 0 {
            return damaged("the footer gives a negative offset or size");
        }
        Ok(Self {
            pages: Box::new(SerializedPageReader::new(file, chunk, rows, None)?),
            column: chunk.column_descr_ptr(),
            rows_left: rows,
            levels_left: chunk.num_values() as usize,
            dictionary: None,
            renumbering: Vec::new(),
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

    /// The rows not yet taken or skipped.
    pub fn rows_left(&self) -> usize {
        self.rows_left
    }

    /// Passes over `rows` rows.
    pub fn skip(&mut self, mut rows: usize) -> Result<()> {
        while self.has_more(rows)? {
            rows -= self.take(rows, usize::MAX).rows;
        }
        Ok(())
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
                return if self.rows_left == 0 {
                    Ok(false)
                } else {
                    damaged("a column has fewer rows than its row group")
                };
            }
            self.load_page()?;
        }
        if self.rows_left == 0 && self.is_at_row_start() {
            return damaged("a column has more rows than its row group");
        }
        Ok(rows > 0 || !self.is_at_row_start())
    }

    #[inline]
    pub(crate) fn is_at_row_start(&self) -> bool {
        self.repetitions.get(self.next_level).is_none_or(|&level| level == 0)
    }

    /// The most bytes that one value of the page can take.
    pub(crate) fn widest_value(&self) -> usize {
        self.plain.as_ref().or(self.dictionary.as_ref()).map_or(1, Values::widest).max(1)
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
        let values = if self.page_has_nulls { self.count_values(start..end) } else { end - start };
        let span = Span { levels: start..end, values: self.next_value..self.next_value + values, rows };
        (self.next_level, self.next_value) = (end, span.values.end);
        self.rows_left -= rows;
        span
    }

    fn count_values(&self, levels: Range<usize>) -> usize {
        let defined = self.column.max_def_level() as u8;
        // Sums of a byte's width vectorise well.
        let count = |block: &[u8]| usize::from(block.iter().map(|&level| u8::from(level == defined)).sum::<u8>());
        self.definitions[levels].chunks(128).map(count).sum()
    }

    fn load_page(&mut self) -> Result<()> {
        let is_first = self.page_levels == 0;
        let (max_repetition, max_definition) = (self.column.max_rep_level(), self.column.max_def_level());
        let (levels, encoding, repetitions, definitions, body) = match self.pages.get_next_page()? {
            None => return damaged("a column holds fewer values than the footer says"),
            Some(Page::DictionaryPage { buf, num_values, encoding, .. }) => {
                if !is_first
                    || self.dictionary.is_some()
                    || !matches!(encoding, Encoding::PLAIN | Encoding::PLAIN_DICTIONARY)
                {
                    return damaged("a column has an unexpected dictionary page");
                }
                self.dictionary = Some(self.parse_plain(buf, num_values as usize)?);
                return Ok(());
            }
            Some(Page::DataPage { mut buf, num_values, encoding, def_level_encoding, rep_level_encoding, .. }) => {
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
                mut buf, num_values, encoding, def_levels_byte_len, rep_levels_byte_len, ..
            }) => {
                let repetitions = split(&mut buf, rep_levels_byte_len as usize)?;
                let definitions = split(&mut buf, def_levels_byte_len as usize)?;
                (num_values as usize, encoding, repetitions, definitions, buf)
            }
        };
        if levels > self.levels_left || max_repetition == 0 && levels > self.rows_left {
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
        let values = if max_definition == 0 { levels } else { self.count_values(0..levels) };
        self.page_has_nulls = values < levels;
        self.load_values(encoding, body, values)
    }

    fn load_values(&mut self, encoding: Encoding, mut body: Bytes, count: usize) -> Result<()> {
        self.plain = match encoding {
            _ if count == 0 => Some(self.parse_plain(Bytes::new(), 0)?),
            Encoding::PLAIN => Some(self.parse_plain(body, count)?),
            Encoding::RLE if self.column.physical_type() == Physical::BOOLEAN => {
                let mut flags = Vec::new();
                hybrid::decode::<u8>(&split_prefixed(&mut body)?, 1, count, &mut flags)?;
                Some(Values::parse(flags.into(), Width::Fixed(1), count)?)
            }
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => {
                let width = split(&mut body, 1)?[0];
                hybrid::decode(&body, width.into(), count, &mut self.indices)?;
                let greatest = self.indices.iter().fold(0, |greatest, &index| index.max(greatest));
                if greatest as usize >= self.dictionary.as_ref().map_or(0, Values::len) {
                    return damaged("a page refers to an entry that its dictionary lacks");
                }
                None
            }
            _ => return damaged(&format!("a page uses the encoding {encoding}, which the footer does not list")),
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
    if length > data.len() { damaged("a page is shorter than its header says") } else { Ok(data.split_to(length)) }
}

fn split_prefixed(data: &mut Bytes) -> Result<Bytes> {
    let prefix = split(data, 4)?;
    split(data, u32::from_le_bytes([prefix[0], prefix[1], prefix[2], prefix[3]]) as usize)
}

/// A column's annotation, in a form that is equal however old its writer was.
fn meaning(column: &ColumnDescriptor) -> (Option<LogicalType>, ConvertedType) {
    let logical = match (column.logical_type_ref(), column.converted_type()) {
        // A narrow signed integer is stored as the wide one with the same value.
        (Some(LogicalType::Integer { is_signed: true, .. }), _) => None,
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
        (None, ConvertedType::DECIMAL) => {
            Some(LogicalType::Decimal { scale: column.type_scale(), precision: column.type_precision() })
        }
        (None, ConvertedType::TIMESTAMP_MICROS) => {
            Some(LogicalType::Timestamp { is_adjusted_to_u_t_c: true, unit: TimeUnit::MICROS })
        }
        (None, other) => return (None, other),
    };
    (logical, ConvertedType::NONE)
}
