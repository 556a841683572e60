//! Converts between pages as a file stores them and their uncompressed bodies.
//!
//! [`Pages`] reads the pages of an input's column chunk. [`StoredPage`] makes a page of the output.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::Compression;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::ChunkReader;

use crate::compress::{compress, decompress};
use crate::error::damaged;
use crate::limits::{MAX_HEADER_BYTES, check_page_size};
use crate::page_header::{
    PageContent, PageHeader, PageKind, dictionary_field, v1_field, v2_field, write_header,
};

/// How much is read at first to find a header, which does not tell its own size.
const FIRST_HEADER_READ_BYTES: usize = 1 << 10;
/// How many times as much is read after each failure to parse a header.
const HEADER_READ_GROWTH: usize = 128;
/// The room that is reserved for the header of a page of the output.
const WRITTEN_HEADER_BYTES: usize = 40;

/// The pages of one column chunk. Checksums are verified, and sizes are held to limits before
/// anything is allocated.
pub struct Pages {
    /// Reads a number of bytes at an offset in the file.
    fetch: Box<dyn Fn(u64, usize) -> Result<Bytes> + Send>,
    compression: Compression,
    next_offset: u64,
    end_offset: u64,
}

impl Pages {
    /// Opens a chunk of a footer that [`read_footer`](crate::read_footer) gave.
    pub fn new<R: ChunkReader + 'static>(
        file: Arc<R>,
        chunk: &ColumnChunkMetaData,
    ) -> Result<Self> {
        let (start, length) = chunk.byte_range();
        if start + length > file.len() {
            return damaged("the footer places a column outside the file");
        }
        Ok(Self::within(
            file,
            start..start + length,
            chunk.compression(),
        ))
    }

    /// Opens the pages that lie in these `bytes` of a file.
    pub(crate) fn within<R: ChunkReader + 'static>(
        file: Arc<R>,
        bytes: Range<u64>,
        compression: Compression,
    ) -> Self {
        Self {
            fetch: Box::new(move |offset, length| file.get_bytes(offset, length)),
            compression,
            next_offset: bytes.start,
            end_offset: bytes.end,
        }
    }

    pub(crate) fn codec(&self) -> Compression {
        self.compression
    }

    /// The offset of the next page in the file.
    pub(crate) fn offset(&self) -> u64 {
        self.next_offset
    }

    /// Passes over the pages before `offset`.
    pub(crate) fn seek(&mut self, offset: u64) -> Result<()> {
        if !(self.next_offset..self.end_offset).contains(&offset) {
            return damaged("a page was sought outside its column");
        }
        self.next_offset = offset;
        Ok(())
    }

    pub(crate) fn is_at_dictionary(&self) -> Result<bool> {
        let header = self.peek_header()?;
        Ok(header.is_some_and(|header| header.kind == PageKind::Dictionary))
    }

    /// Reads and decompresses the next page. Its body is also returned as it is stored, unless the
    /// page has opted out of the chunk's codec.
    pub(crate) fn next_with_stored_body(&mut self) -> Result<Option<(Page, Option<Bytes>)>> {
        let Some((header, stored)) = self.next_stored()? else {
            return Ok(None);
        };
        let body = stored.slice(header.header_size..);
        let page = match header.kind {
            PageKind::Dictionary => self.dictionary_page(&header, &body)?,
            PageKind::Data => self.data_page_v1(&header, &body)?,
            PageKind::DataV2 => self.data_page_v2(&header, &body)?,
        };
        Ok(Some((page, header.is_compressed().then_some(body))))
    }

    /// Reads the next page's header, and the page as it is stored, header and all.
    pub(crate) fn next_stored(&mut self) -> Result<Option<(PageHeader, Bytes)>> {
        let Some(header) = self.peek_header()? else {
            return Ok(None);
        };
        let stored = (self.fetch)(self.next_offset, header.page_size)?;
        self.next_offset += header.page_size as u64;

        if let Some(checksum) = header.checksum
            && checksum != crc32fast::hash(&stored[header.header_size..])
        {
            return damaged("a page does not match its checksum");
        }
        Ok(Some((header, stored)))
    }

    fn peek_header(&self) -> Result<Option<PageHeader>> {
        let bytes_left = (self.end_offset - self.next_offset) as usize;
        if bytes_left == 0 {
            return Ok(None);
        }

        let mut read_bytes = FIRST_HEADER_READ_BYTES;
        let header = loop {
            let bytes = (self.fetch)(self.next_offset, read_bytes.min(bytes_left))?;
            let parsed = PageHeader::parse(&bytes);
            let can_read_more = read_bytes < bytes_left.min(MAX_HEADER_BYTES);
            if parsed.is_ok() || !can_read_more {
                break parsed?;
            }
            read_bytes *= HEADER_READ_GROWTH;
        };

        if header.page_size > bytes_left {
            return damaged("a page runs past the end of its column");
        }
        Ok(Some(header))
    }

    fn dictionary_page(&self, header: &PageHeader, body: &Bytes) -> Result<Page> {
        let buf = decompress(self.compression, body, 0, header.uncompressed_size)?;
        // No value takes less than a bit.
        if header.values > buf.len() * 8 {
            return damaged("a dictionary holds fewer values than its header says");
        }
        Ok(Page::DictionaryPage {
            buf,
            num_values: header.values as u32,
            encoding: header.encoding(dictionary_field::ENCODING)?,
            is_sorted: false,
        })
    }

    fn data_page_v1(&self, header: &PageHeader, body: &Bytes) -> Result<Page> {
        Ok(Page::DataPage {
            buf: decompress(self.compression, body, 0, header.uncompressed_size)?,
            num_values: header.values as u32,
            encoding: header.encoding(v1_field::ENCODING)?,
            def_level_encoding: header.encoding(v1_field::DEFINITION_LEVEL_ENCODING)?,
            rep_level_encoding: header.encoding(v1_field::REPETITION_LEVEL_ENCODING)?,
            statistics: None,
        })
    }

    fn data_page_v2(&self, header: &PageHeader, body: &Bytes) -> Result<Page> {
        let definition_bytes = header.count(v2_field::DEFINITION_LEVELS_BYTE_LENGTH)?;
        let repetition_bytes = header.count(v2_field::REPETITION_LEVELS_BYTE_LENGTH)?;
        let level_bytes = definition_bytes + repetition_bytes;
        if level_bytes > body.len().min(header.uncompressed_size) {
            return damaged("a page is shorter than its levels");
        }

        // The levels are never compressed. The values are, unless the header says otherwise.
        let buf = if header.is_compressed() {
            decompress(
                self.compression,
                body,
                level_bytes,
                header.uncompressed_size,
            )?
        } else {
            body.clone()
        };

        Ok(Page::DataPageV2 {
            buf,
            num_values: header.values as u32,
            encoding: header.encoding(v2_field::ENCODING)?,
            num_nulls: header.count(v2_field::NUM_NULLS)? as u32,
            num_rows: header.count(v2_field::NUM_ROWS)? as u32,
            def_levels_byte_len: definition_bytes as u32,
            rep_levels_byte_len: repetition_bytes as u32,
            is_compressed: false,
            statistics: None,
        })
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let next = self.next_with_stored_body()?;
        Ok(next.map(|(page, _stored_body)| page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        let Some(header) = self.peek_header()? else {
            return Ok(None);
        };
        let num_rows = match header.kind {
            PageKind::DataV2 => header.field(v2_field::NUM_ROWS).map(|rows| rows as usize),
            PageKind::Data | PageKind::Dictionary => None,
        };
        let is_dict = header.kind == PageKind::Dictionary;
        Ok(Some(PageMetadata {
            num_rows,
            num_levels: if is_dict { None } else { Some(header.values) },
            is_dict,
        }))
    }

    fn skip_next_page(&mut self) -> Result<()> {
        if let Some(header) = self.peek_header()? {
            self.next_offset += header.page_size as u64;
        }
        Ok(())
    }
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

/// A page of the output, as the file holds it.
pub(crate) struct StoredPage {
    /// The header and the compressed body.
    pub bytes: Bytes,
    /// The size that `bytes` would have without compression.
    pub uncompressed_size: usize,
}

impl StoredPage {
    /// Compresses `body`, and puts a header with a checksum before it.
    pub(crate) fn new(content: PageContent, body: &[u8], compression: Compression) -> Result<Self> {
        check_page_size(body.len())?;
        compress(compression, body, |stored_body| {
            Self::of_compressed(content, body.len(), stored_body)
        })
    }

    /// Puts a header with a checksum before a body that was compressed from `body_size` bytes.
    pub(crate) fn of_compressed(
        content: PageContent,
        body_size: usize,
        stored_body: &[u8],
    ) -> Self {
        let mut page = Vec::with_capacity(WRITTEN_HEADER_BYTES + stored_body.len());
        write_header(content, body_size, stored_body, &mut page);
        let uncompressed_size = page.len() + body_size;
        page.extend_from_slice(stored_body);
        Self {
            bytes: page.into(),
            uncompressed_size,
        }
    }
}
