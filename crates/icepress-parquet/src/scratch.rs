//! Column chunks that belong to no file, in which a sort keeps its rows for a while.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::Compression;
use parquet::errors::Result;
use parquet::file::reader::ChunkReader;
use parquet::schema::types::ColumnDescPtr;

use crate::column::ColumnMerger;
use crate::cursor::ChunkCursor;
use crate::options::ColumnOptions;
use crate::page::Pages;
use crate::row_buffer::RowBuffer;

/// A dictionary may take as much as so many pages.
const DICTIONARY_PAGES: usize = 8;

/// What must be known of a scratch chunk to read its pages.
#[derive(Clone, Copy)]
pub struct ScratchChunk {
    rows: usize,
    levels: usize,
    codec: Compression,
}

impl ScratchChunk {
    /// Encodes some rows of a buffer, in the order given. Returns the chunk and its pages.
    pub fn write(
        buffer: &mut RowBuffer,
        rows: &[u32],
        page_bytes: usize,
        codec: Compression,
    ) -> Result<(Self, Vec<Bytes>)> {
        let dictionary_pages = if buffer.shares_entries() {
            DICTIONARY_PAGES
        } else {
            0
        };
        let options = ColumnOptions {
            compression: codec,
            page_bytes,
            // A cursor holds several bytes for each level, however few bits the page does.
            page_rows: page_bytes / size_of::<u32>(),
            dictionary_bytes: dictionary_pages * page_bytes,
            has_statistics: false,
            ..ColumnOptions::default()
        };

        let mut merger = ColumnMerger::new(buffer.column().clone(), options)?;
        merger.finds_extremes = false;
        merger.append_rows(buffer, rows)?;
        let closed = merger.close()?;

        let chunk = Self {
            rows: rows.len(),
            levels: closed.result.metadata.num_values() as usize,
            codec,
        };
        Ok((chunk, closed.pages))
    }

    /// Opens the chunk, whose pages are all that `pages` holds.
    pub fn open<R: ChunkReader + 'static>(
        self,
        pages: Arc<R>,
        column: ColumnDescPtr,
    ) -> ChunkCursor {
        let bytes = 0..pages.len();
        let pages = Pages::within(pages, bytes, self.codec);
        ChunkCursor::of_pages(pages, column, self.rows, self.levels)
    }
}
