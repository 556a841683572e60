//! Decodes a data page of an input, a stretch at a time.
//!
//! A few bytes of a page can stand for millions of levels, so a page is never decoded whole.

use bytes::Bytes;
use parquet::basic::{Encoding, Type as PhysicalType};
use parquet::column::page::Page;
use parquet::errors::Result;
use parquet::schema::types::ColumnDescriptor;

use crate::delta::{self, DeltaNumbers, DeltaStrings};
use crate::error::damaged;
use crate::hybrid::{self, Decoder};
use crate::input_page::{InputPage, count_equal};
use crate::values::{Values, Width};

/// The most levels that are decoded at a time.
const STRETCH_LEVELS: usize = 1 << 16;
/// About the most that is decoded at a time of values that share their prefixes.
const STRETCH_BYTES: usize = 1 << 20;

/// What is left of a data page of either version.
pub(crate) struct PageDecoder {
    levels_left: usize,
    repetitions: Decoder<u8>,
    definitions: Decoder<u8>,
    values: ValueDecoder,
    /// The size of the page once it is decompressed.
    page_bytes: usize,
    /// The size of the values that have been made plain, and are held.
    decoded_bytes: usize,
}

/// What is left of a page's values.
enum ValueDecoder {
    /// No value has been read yet. A page of nulls may store nothing that could be.
    Unread(Encoding, Bytes),
    Indices(Decoder<u32>),
    /// Values in the form that [`Values`] holds them in.
    Plain(Bytes),
    Numbers(Box<DeltaNumbers>),
    Strings(Box<DeltaStrings>),
}

impl PageDecoder {
    /// Splits a decompressed data page into its levels and its values.
    pub(crate) fn new(column: &ColumnDescriptor, page: Page) -> Result<Self> {
        let levels = page.num_values() as usize;
        let encoding = page.encoding();
        let mut body = page.buffer().clone();
        let page_bytes = body.len();

        let repetitions;
        let definitions;
        match page {
            Page::DataPage {
                def_level_encoding,
                rep_level_encoding,
                ..
            } => {
                repetitions =
                    split_v1_levels(&mut body, column.max_rep_level(), rep_level_encoding)?;
                definitions =
                    split_v1_levels(&mut body, column.max_def_level(), def_level_encoding)?;
            }
            Page::DataPageV2 {
                def_levels_byte_len,
                rep_levels_byte_len,
                ..
            } => {
                repetitions = split(&mut body, rep_levels_byte_len as usize)?;
                definitions = split(&mut body, def_levels_byte_len as usize)?;
            }
            Page::DictionaryPage { .. } => {
                return damaged("a column has an unexpected dictionary page");
            }
        }

        let width_of = |max_level: i16| hybrid::bit_width(max_level as u32);
        Ok(Self {
            levels_left: levels,
            repetitions: Decoder::new(repetitions, width_of(column.max_rep_level()))?,
            definitions: Decoder::new(definitions, width_of(column.max_def_level()))?,
            values: ValueDecoder::Unread(encoding, body),
            page_bytes,
            decoded_bytes: 0,
        })
    }

    pub(crate) fn levels_left(&self) -> usize {
        self.levels_left
    }

    pub(crate) fn memory(&self) -> usize {
        self.page_bytes + self.decoded_bytes
    }

    /// The size of the page's values, if they are plain and none has been read.
    pub(crate) fn plain_value_bytes(&self) -> Option<usize> {
        match &self.values {
            ValueDecoder::Unread(Encoding::PLAIN, body) => Some(body.len()),
            _ => None,
        }
    }

    /// Replaces what `page` holds with the next stretch of this one.
    pub(crate) fn decode_next(
        &mut self,
        column: &ColumnDescriptor,
        dictionary_entries: usize,
        page: &mut InputPage,
    ) -> Result<()> {
        self.start_counted_values(column)?;
        let mut levels = self.levels_left.min(STRETCH_LEVELS);
        if let ValueDecoder::Strings(strings) = &mut self.values {
            levels = strings.count_within(STRETCH_BYTES, levels)?;
        }

        self.levels_left -= levels;
        decode_levels(
            &mut self.repetitions,
            column.max_rep_level(),
            levels,
            &mut page.repetitions,
        )?;
        decode_levels(
            &mut self.definitions,
            column.max_def_level(),
            levels,
            &mut page.definitions,
        )?;
        let count = page.restart(levels);

        if count > 0 {
            self.start_values()?;
        }
        let width = Width::of(column);
        let mut hold = |plain: Vec<u8>| {
            self.decoded_bytes = plain.capacity();
            Values::parse(plain.into(), width, count)
        };
        page.plain = match &mut self.values {
            ValueDecoder::Unread(..) => Some(Values::parse(Bytes::new(), width, 0)?),
            ValueDecoder::Indices(decoder) => {
                decode_indices(decoder, count, dictionary_entries, &mut page.indices)?;
                None
            }
            ValueDecoder::Plain(rest) => {
                let values = Values::parse(rest.clone(), width, count)?;
                split(rest, values.byte_range(0..count).end)?;
                Some(values)
            }
            ValueDecoder::Numbers(numbers) => Some(hold(numbers.read_plain(count, width)?)?),
            ValueDecoder::Strings(strings) => Some(hold(strings.read_plain(count, width)?)?),
        };
        Ok(())
    }

    /// Prepares to read plain values or indices, unless that is done. There must be a value.
    fn start_values(&mut self) -> Result<()> {
        let ValueDecoder::Unread(encoding, body) = &self.values else {
            return Ok(());
        };
        let mut body = body.clone();
        self.values = if *encoding == Encoding::PLAIN {
            ValueDecoder::Plain(body)
        } else {
            let bit_width = split(&mut body, 1)?[0];
            ValueDecoder::Indices(Decoder::new(body, bit_width.into())?)
        };
        Ok(())
    }

    /// Prepares to read values that cannot be found without knowing their number, if the page has
    /// such and that is not done.
    fn start_counted_values(&mut self, column: &ColumnDescriptor) -> Result<()> {
        use PhysicalType::{BOOLEAN, BYTE_ARRAY, FIXED_LEN_BYTE_ARRAY, INT32, INT64};

        let ValueDecoder::Unread(encoding, body) = &self.values else {
            return Ok(());
        };
        let needs_count = match *encoding {
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => false,
            Encoding::PLAIN => column.physical_type() == BOOLEAN,
            _ => true,
        };
        if !needs_count {
            return Ok(());
        }

        let body = body.clone();
        let count = self.count_later_values(column)?;
        self.values = match (*encoding, column.physical_type()) {
            _ if count == 0 => ValueDecoder::Plain(Bytes::new()),
            (Encoding::DELTA_BINARY_PACKED, INT32 | INT64) => {
                ValueDecoder::Numbers(DeltaNumbers::new(body, count)?.into())
            }
            (Encoding::DELTA_LENGTH_BYTE_ARRAY, BYTE_ARRAY) => {
                ValueDecoder::Strings(DeltaStrings::of_lengths(body, count)?.into())
            }
            (Encoding::DELTA_BYTE_ARRAY, BYTE_ARRAY | FIXED_LEN_BYTE_ARRAY) => {
                ValueDecoder::Strings(DeltaStrings::of_prefixes(body, count)?.into())
            }
            (encoding, _) => {
                let plain = decode_to_plain(column, encoding, body, count)?;
                self.decoded_bytes = plain.len();
                ValueDecoder::Plain(plain.into())
            }
        };
        Ok(())
    }

    /// Counts the values in the stretches that have not been decoded.
    fn count_later_values(&self, column: &ColumnDescriptor) -> Result<usize> {
        if column.max_def_level() == 0 {
            return Ok(self.levels_left);
        }

        let mut decoder = self.definitions.clone();
        let mut definitions = Vec::new();
        let mut count = 0;
        for start in (0..self.levels_left).step_by(STRETCH_LEVELS) {
            let levels = STRETCH_LEVELS.min(self.levels_left - start);
            decoder.read(levels, &mut definitions)?;
            count += count_equal(&definitions, column.max_def_level() as u8);
        }
        Ok(count)
    }
}

/// Finds the `count` entries in the body of a dictionary page.
pub(crate) fn parse_dictionary(
    column: &ColumnDescriptor,
    mut body: Bytes,
    count: usize,
) -> Result<Values<Bytes>> {
    if column.physical_type() == PhysicalType::BOOLEAN {
        body = unpack_booleans(body, count)?.into();
    }
    Values::parse(body, Width::of(column), count)
}

/// Gives a byte for each of `count` plain booleans.
fn unpack_booleans(mut body: Bytes, count: usize) -> Result<Vec<u8>> {
    let bits = split(&mut body, count.div_ceil(8))?;
    let mut booleans = vec![0; count.next_multiple_of(8)];
    hybrid::unpack::<u8, 1>(&bits, &mut booleans);
    Ok(booleans)
}

/// Decodes `count` booleans or split byte streams at once.
fn decode_to_plain(
    column: &ColumnDescriptor,
    encoding: Encoding,
    mut body: Bytes,
    count: usize,
) -> Result<Vec<u8>> {
    use PhysicalType::BOOLEAN;

    let width = Width::of(column);
    match (encoding, column.physical_type()) {
        (Encoding::PLAIN, BOOLEAN) => unpack_booleans(body, count),
        (Encoding::BYTE_STREAM_SPLIT, BOOLEAN) => wrong_encoding(encoding),
        (Encoding::BYTE_STREAM_SPLIT, _) => match width {
            Width::Fixed(size) => delta::join_byte_streams(&body, count, size),
            Width::Variable => wrong_encoding(encoding),
        },
        (Encoding::RLE, BOOLEAN) => {
            let runs = split_length_prefixed(&mut body)?;
            let mut booleans = Vec::new();
            Decoder::new(runs, 1)?.read(count, &mut booleans)?;
            Ok(booleans)
        }
        _ => wrong_encoding(encoding),
    }
}

fn wrong_encoding<T>(encoding: Encoding) -> Result<T> {
    damaged(&format!(
        "a page uses the encoding {encoding}, which its type cannot have"
    ))
}

/// Replaces `out` with `count` indices, and fails unless all of them are in the dictionary.
fn decode_indices(
    decoder: &mut Decoder<u32>,
    count: usize,
    dictionary_entries: usize,
    out: &mut Vec<u32>,
) -> Result<()> {
    decoder.read(count, out)?;

    // A fold with no early exit vectorises.
    let greatest = out.iter().fold(0, |greatest, &index| index.max(greatest));
    if greatest as usize >= dictionary_entries {
        return damaged("a page refers to an entry that its dictionary lacks");
    }
    Ok(())
}

/// Replaces `out` with `count` levels, unless the column stores none.
fn decode_levels(
    decoder: &mut Decoder<u8>,
    max_level: i16,
    count: usize,
    out: &mut Vec<u8>,
) -> Result<()> {
    if max_level == 0 {
        return Ok(());
    }
    decoder.read(count, out)?;

    // A fold with no early exit vectorises.
    let greatest = out.iter().fold(0, |greatest, &level| level.max(greatest));
    if i16::from(greatest) > max_level {
        return damaged("a page has a level that its schema does not allow");
    }
    Ok(())
}

/// Splits one kind of levels off the front of a data page of version 1.
fn split_v1_levels(body: &mut Bytes, max_level: i16, encoding: Encoding) -> Result<Bytes> {
    if max_level == 0 {
        return Ok(Bytes::new());
    }
    if encoding != Encoding::RLE {
        return damaged("a page's levels are not run-length encoded");
    }
    split_length_prefixed(body)
}

/// Splits `length` bytes off the front of a page's body.
fn split(body: &mut Bytes, length: usize) -> Result<Bytes> {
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
