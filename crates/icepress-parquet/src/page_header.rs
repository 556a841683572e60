//! Parses and writes the Thrift header that precedes each page.
//!
//! A header has four numbers that all pages share, and then a nested struct whose fields depend on
//! the kind of page.

use parquet::basic::Encoding;
use parquet::errors::Result;

use crate::error::damaged;
use crate::limits::{check_page_size, check_page_values};
use crate::thrift::{self, Reader, Shape};

// The ids of the last of a `PageHeader`'s shared numbers, and of its nested structs.
const CRC: usize = 4;
const DATA_PAGE_HEADER: usize = 5;
const DICTIONARY_PAGE_HEADER: usize = 7;
const DATA_PAGE_HEADER_V2: usize = 8;

/// The id of `num_values`, in the nested struct of every kind of page.
const NUM_VALUES: usize = 1;

/// The field ids of a `DictionaryPageHeader`.
pub(crate) mod dictionary_field {
    pub(crate) const ENCODING: usize = 2;
}

/// The field ids of a `DataPageHeader`.
pub(crate) mod v1_field {
    pub(crate) const ENCODING: usize = 2;
    pub(crate) const DEFINITION_LEVEL_ENCODING: usize = 3;
    pub(crate) const REPETITION_LEVEL_ENCODING: usize = 4;
}

/// The field ids of a `DataPageHeaderV2`.
pub(crate) mod v2_field {
    pub(crate) const NUM_NULLS: usize = 2;
    pub(crate) const NUM_ROWS: usize = 3;
    pub(crate) const ENCODING: usize = 4;
    pub(crate) const DEFINITION_LEVELS_BYTE_LENGTH: usize = 5;
    pub(crate) const REPETITION_LEVELS_BYTE_LENGTH: usize = 6;
    pub(crate) const IS_COMPRESSED: usize = 7;
}

/// The numbers and booleans of a nested struct, by id.
type NestedFields = [Option<i64>; v2_field::IS_COMPRESSED + 1];

/// The encodings, by their numbers in the format. Number 1 was never used.
#[expect(deprecated, reason = "old files name `BIT_PACKED`")]
const ENCODINGS: [Encoding; 10] = [
    Encoding::PLAIN,
    Encoding::BIT_PACKED,
    Encoding::PLAIN_DICTIONARY,
    Encoding::RLE,
    Encoding::BIT_PACKED,
    Encoding::DELTA_BINARY_PACKED,
    Encoding::DELTA_LENGTH_BYTE_ARRAY,
    Encoding::DELTA_BYTE_ARRAY,
    Encoding::RLE_DICTIONARY,
    Encoding::BYTE_STREAM_SPLIT,
];

/// The kinds of page, with their numbers in the format.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PageKind {
    Data = 0,
    Dictionary = 2,
    DataV2 = 3,
}

/// The header of an input's page. The sizes and the value count are within the limits.
pub(crate) struct PageHeader {
    pub kind: PageKind,
    /// The size of the header and the stored body together.
    pub page_size: usize,
    pub header_size: usize,
    /// The size of the body once it is decompressed.
    pub uncompressed_size: usize,
    /// The number of a dictionary's entries, or of a data page's levels.
    pub values: usize,
    pub checksum: Option<u32>,
    nested_fields: NestedFields,
}

impl PageHeader {
    /// Parses the header at the start of `bytes`.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader::new(bytes);
        let mut nested_id = None;
        let mut nested_fields = NestedFields::default();
        let [_, page_type, uncompressed_size, stored_size, checksum] =
            reader.read_numbers_with(|reader, id, wire_type| match id {
                DATA_PAGE_HEADER | DICTIONARY_PAGE_HEADER | DATA_PAGE_HEADER_V2 => {
                    nested_fields = reader.read_numbers()?;
                    nested_id = Some(id);
                    Ok(())
                }
                _ => reader.skip(wire_type, Shape::Any),
            })?;
        let header_size = bytes.len() - reader.rest().len();

        let kind = match nested_id {
            Some(DATA_PAGE_HEADER) => PageKind::Data,
            Some(DICTIONARY_PAGE_HEADER) => PageKind::Dictionary,
            Some(DATA_PAGE_HEADER_V2) => PageKind::DataV2,
            _ => return unknown_kind(),
        };
        if page_type != Some(kind as i64) {
            return unknown_kind();
        }

        let stored_size = check_page_size(to_count(stored_size)?)?;
        let values = check_page_values(to_count(nested_fields[NUM_VALUES])?)?;
        let uncompressed_size = check_page_size(to_count(uncompressed_size)?)?;
        Ok(Self {
            kind,
            page_size: header_size + stored_size,
            header_size,
            uncompressed_size,
            values,
            checksum: checksum.map(|checksum| checksum as u32),
            nested_fields,
        })
    }

    /// The field `id` of the nested struct, if it is there. A boolean is 0 or 1.
    pub(crate) fn field(&self, id: usize) -> Option<i64> {
        self.nested_fields[id]
    }

    /// Whether the chunk's codec applies. A page of version 2 can say that it does not.
    pub(crate) fn is_compressed(&self) -> bool {
        self.kind != PageKind::DataV2 || self.field(v2_field::IS_COMPRESSED) != Some(0)
    }

    /// The field `id` of the nested struct, which must be a count.
    pub(crate) fn count(&self, id: usize) -> Result<usize> {
        to_count(self.field(id))
    }

    /// The field `id` of the nested struct, which must be an encoding.
    pub(crate) fn encoding(&self, id: usize) -> Result<Encoding> {
        match ENCODINGS.get(self.count(id)?) {
            Some(&encoding) => Ok(encoding),
            None => damaged("a page has an unknown encoding"),
        }
    }
}

/// What the header of an output's page says about its content.
#[derive(Clone, Copy)]
pub(crate) enum PageContent {
    Dictionary {
        entries: usize,
    },
    /// A data page of version 1.
    Data {
        levels: usize,
        encoding: Encoding,
    },
    /// A plain data page of version 2 with compressed values. Only a splice makes one.
    PlainV2 {
        levels: usize,
        nulls: usize,
        rows: usize,
        definition_bytes: usize,
        repetition_bytes: usize,
    },
}

/// Appends the header of a page whose body of `uncompressed_size` bytes is stored as `stored_body`.
pub(crate) fn write_header(
    content: PageContent,
    uncompressed_size: usize,
    stored_body: &[u8],
    out: &mut Vec<u8>,
) {
    let kind = match content {
        PageContent::Dictionary { .. } => PageKind::Dictionary,
        PageContent::Data { .. } => PageKind::Data,
        PageContent::PlainV2 { .. } => PageKind::DataV2,
    };
    let shared_fields = [
        kind as i32,
        uncompressed_size as i32,
        stored_body.len() as i32,
        crc32fast::hash(stored_body) as i32,
    ];
    thrift::write_numbers(&shared_fields, out);

    match content {
        PageContent::Dictionary { entries } => {
            let fields = [entries as i32, number_of(Encoding::PLAIN)];
            thrift::write_struct((DICTIONARY_PAGE_HEADER - CRC) as u8, &fields, out);
        }
        PageContent::Data { levels, encoding } => {
            let level_encoding = number_of(Encoding::RLE);
            let fields = [
                levels as i32,
                number_of(encoding),
                level_encoding,
                level_encoding,
            ];
            thrift::write_struct((DATA_PAGE_HEADER - CRC) as u8, &fields, out);
        }
        PageContent::PlainV2 {
            levels,
            nulls,
            rows,
            definition_bytes,
            repetition_bytes,
        } => {
            let fields = [
                levels as i32,
                nulls as i32,
                rows as i32,
                number_of(Encoding::PLAIN),
                definition_bytes as i32,
                repetition_bytes as i32,
            ];
            thrift::write_struct((DATA_PAGE_HEADER_V2 - CRC) as u8, &fields, out);
        }
    }
    out.push(thrift::STOP);
}

fn number_of(encoding: Encoding) -> i32 {
    let position = ENCODINGS.iter().position(|&known| known == encoding);
    position.unwrap_or_default() as i32
}

fn to_count(field: Option<i64>) -> Result<usize> {
    const MAX_COUNT: i64 = i32::MAX as i64;
    match field {
        Some(number @ 0..=MAX_COUNT) => Ok(number as usize),
        _ => damaged("a page's header lacks a count, or has an impossible one"),
    }
}

fn unknown_kind<T>() -> Result<T> {
    damaged("a page is of no known kind")
}
