//! Reads and writes the pages of a column chunk: headers, checksums and compression.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::ChunkReader;

use crate::compress::{compress, decompress};
use crate::limits::{MAX_HEADER_BYTES, MAX_PAGE_BYTES, MAX_PAGE_VALUES, check};
use crate::thrift::{self, Reader, Shape};
use crate::{Result, damaged};

/// By their numbers in the format. Number 1 was never used.
#[expect(deprecated)]
const ENCODINGS: [Encoding; 10] = {
    use Encoding::*;
    [
        PLAIN,
        BIT_PACKED,
        PLAIN_DICTIONARY,
        RLE,
        BIT_PACKED,
        DELTA_BINARY_PACKED,
        DELTA_LENGTH_BYTE_ARRAY,
        DELTA_BYTE_ARRAY,
        RLE_DICTIONARY,
        BYTE_STREAM_SPLIT,
    ]
};

/// The pages of one column chunk. Checksums are verified, and sizes held to limits before anything is allocated.
pub struct Pages {
    fetch: Box<dyn Fn(u64, usize) -> Result<Bytes> + Send>,
    compression: Compression,
    next: u64,
    end: u64,
}

pub(crate) struct Header {
    pub kind: Kind,
    /// The size of the header and the stored body together.
    pub size: usize,
    pub values: usize,
    own_size: usize,
    uncompressed_size: usize,
    checksum: Option<u32>,
    /// The fields of the header for its kind, by id.
    fields: [Option<i64>; 8],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Data = 0,
    Dictionary = 2,
    DataV2 = 3,
}

impl Pages {
    /// Opens a chunk of a footer that [`read_footer`](crate::read_footer) gave.
    pub fn new<R: ChunkReader + 'static>(
        file: Arc<R>,
        chunk: &ColumnChunkMetaData,
    ) -> Result<Self> {
        let (next, length) = chunk.byte_range();
        if next + length > file.len() {
            return damaged("the footer places a column outside the file");
        }
        let fetch = Box::new(move |start, length| file.get_bytes(start, length));
        Ok(Self {
            fetch,
            compression: chunk.compression(),
            next,
            end: next + length,
        })
    }

    /// The next page as it is stored, header and all.
    pub(crate) fn next_stored(&mut self) -> Result<Option<(Header, Bytes)>> {
        let Some(header) = self.peek()? else {
            return Ok(None);
        };
        let stored = (self.fetch)(self.next, header.size)?;
        self.next += header.size as u64;
        if header
            .checksum
            .is_some_and(|checksum| checksum != crc32fast::hash(&stored[header.own_size..]))
        {
            return damaged("a page does not match its checksum");
        }
        Ok(Some((header, stored)))
    }

    fn peek(&self) -> Result<Option<Header>> {
        let (left, mut length) = ((self.end - self.next) as usize, 1 << 10);
        if left == 0 {
            return Ok(None);
        }
        loop {
            // A header does not tell its own size.
            match Header::parse(&(self.fetch)(self.next, length.min(left))?) {
                Err(_) if length < left.min(MAX_HEADER_BYTES) => length *= 128,
                Ok(header) if header.size > left => {
                    return damaged("a page runs past the end of its column");
                }
                header => return header.map(Some),
            }
        }
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let Some((header, stored)) = self.next_stored()? else {
            return Ok(None);
        };
        let (body, num_values) = (stored.slice(header.own_size..), header.values as u32);
        let inflate =
            |levels| decompress(self.compression, &body, levels, header.uncompressed_size);
        Ok(Some(match header.kind {
            Kind::Dictionary => {
                let buf = inflate(0)?;
                if header.values > buf.len() * 8 {
                    return damaged("a dictionary holds fewer values than its header says");
                }
                Page::DictionaryPage {
                    buf,
                    num_values,
                    encoding: header.encoding(2)?,
                    is_sorted: false,
                }
            }
            Kind::Data => Page::DataPage {
                buf: inflate(0)?,
                num_values,
                encoding: header.encoding(2)?,
                def_level_encoding: header.encoding(3)?,
                rep_level_encoding: header.encoding(4)?,
                statistics: None,
            },
            Kind::DataV2 => {
                let (definitions, repetitions) =
                    (count(header.fields[5])?, count(header.fields[6])?);
                if definitions + repetitions > body.len().min(header.uncompressed_size) {
                    return damaged("a page is shorter than its levels");
                }
                Page::DataPageV2 {
                    buf: if header.fields[7] == Some(0) {
                        body.clone()
                    } else {
                        inflate(definitions + repetitions)?
                    },
                    num_values,
                    encoding: header.encoding(4)?,
                    num_nulls: count(header.fields[2])? as u32,
                    num_rows: count(header.fields[3])? as u32,
                    def_levels_byte_len: definitions as u32,
                    rep_levels_byte_len: repetitions as u32,
                    is_compressed: false,
                    statistics: None,
                }
            }
        }))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        Ok(self.peek()?.map(|header| PageMetadata {
            num_rows: header.fields[3]
                .filter(|_| header.kind == Kind::DataV2)
                .map(|rows| rows as usize),
            num_levels: (header.kind != Kind::Dictionary).then_some(header.values),
            is_dict: header.kind == Kind::Dictionary,
        }))
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.next += self.peek()?.map_or(0, |header| header.size as u64);
        Ok(())
    }
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl Header {
    fn parse(bytes: &[u8]) -> Result<Self> {
        let (mut reader, mut inner) = (Reader { rest: bytes }, None);
        let [_, kind, uncompressed_size, stored_size, checksum] =
            reader.numbers(|reader, id, kind| match id {
                5 | 7 | 8 => reader
                    .numbers(|reader, _, kind| reader.pass(kind, Shape::Any))
                    .map(|own| inner = Some((id, own))),
                _ => reader.pass(kind, Shape::Any),
            })?;
        let (kind, fields) = match (kind, inner) {
            (Some(0), Some((5, fields))) => (Kind::Data, fields),
            (Some(2), Some((7, fields))) => (Kind::Dictionary, fields),
            (Some(3), Some((8, fields))) => (Kind::DataV2, fields),
            _ => return damaged("a page is of no known kind"),
        };
        let own_size = bytes.len() - reader.rest.len();
        Ok(Self {
            kind,
            size: own_size + check("a page's size", count(stored_size)?, MAX_PAGE_BYTES)?,
            values: check("a page's value count", count(fields[1])?, MAX_PAGE_VALUES)?,
            own_size,
            uncompressed_size: check("a page's size", count(uncompressed_size)?, MAX_PAGE_BYTES)?,
            checksum: checksum.map(|checksum| checksum as u32),
            fields,
        })
    }

    fn encoding(&self, id: usize) -> Result<Encoding> {
        ENCODINGS
            .get(count(self.fields[id])?)
            .copied()
            .map_or_else(|| damaged("a page has an unknown encoding"), Ok)
    }
}

/// A page as the file holds it, and the size that it would have without compression.
pub(crate) fn store(
    kind: Kind,
    encoding: Encoding,
    values: usize,
    body: &[u8],
    compression: Compression,
) -> Result<(Bytes, usize)> {
    check("a page's size", body.len(), MAX_PAGE_BYTES)?;
    let number = |encoding| {
        ENCODINGS
            .iter()
            .position(|&known| known == encoding)
            .unwrap_or_default() as i32
    };
    let own = [
        values as i32,
        number(encoding),
        number(Encoding::RLE),
        number(Encoding::RLE),
    ];
    compress(compression, body, |stored| {
        let mut page = Vec::with_capacity(stored.len() + 40);
        let common = [
            kind as i32,
            body.len() as i32,
            stored.len() as i32,
            crc32fast::hash(stored) as i32,
        ];
        thrift::write_numbers(&common, &mut page);
        match kind {
            Kind::Dictionary => thrift::write_struct(3, &own[..2], &mut page),
            _ => thrift::write_struct(1, &own, &mut page),
        }
        page.push(0);
        let uncompressed_size = page.len() + body.len();
        page.extend_from_slice(stored);
        (page.into(), uncompressed_size)
    })
}

fn count(field: Option<i64>) -> Result<usize> {
    match field {
        Some(number @ 0..=0x7fff_ffff) => Ok(number as usize),
        _ => damaged("a page's header lacks a count, or has an impossible one"),
    }
}
