//! Walks through an input's column chunk, page by page, and checks its counts against the footer's.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::BooleanBuffer;
use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::{Page, PageReader};
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::ChunkReader;
use parquet::schema::types::ColumnDescPtr;

use crate::dictionary::Renumbering;
use crate::error::damaged;
use crate::input_page::{EncodedPage, InputPage, Span, parse_plain, split, split_v1_levels};
use crate::page::Pages;
use crate::values::Values;

/// A position in one column chunk of an input. The cursor holds the chunk's dictionary and one
/// page.
pub struct ChunkCursor {
    pages: Pages,
    column: ColumnDescPtr,
    /// Which rows are kept, unless all are. The others are taken out of each page as it is read.
    kept: Option<BooleanBuffer>,
    /// The rows, kept or not, that start in the pages read so far.
    rows_read: usize,
    /// The rows, kept or not, that the footer promises in pages not yet read.
    rows_unread: usize,
    /// The levels that the footer promises in pages not yet read.
    levels_unread: usize,
    /// The kept rows not yet taken.
    rows_left: usize,
    pub(crate) page: InputPage,
    pub(crate) dictionary: Option<Values<Bytes>>,
    /// Each dictionary entry's index in the output dictionary that `renumbered_for` identifies.
    pub(crate) renumbering: Renumbering,
    pub(crate) renumbered_for: Option<u64>,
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
            rows_read: 0,
            rows_unread: rows,
            levels_unread: chunk.num_values() as usize,
            rows_left: rows,
            page: InputPage::new(chunk.column_descr()),
            dictionary: None,
            renumbering: Renumbering::default(),
            renumbered_for: None,
        })
    }

    /// Leaves out the rows whose bits are not set. There must be a bit for each row, and no row may
    /// have been taken yet.
    pub fn keeping(self, kept: BooleanBuffer) -> Result<Self> {
        if self.rows_read != 0 || self.rows_unread != kept.len() {
            return damaged("a mask does not fit its row group");
        }
        Ok(Self {
            rows_left: kept.count_set_bits(),
            kept: Some(kept),
            ..self
        })
    }

    /// The number of rows not yet taken.
    pub fn rows_left(&self) -> usize {
        self.rows_left
    }

    /// The number of rows that the chunk stores, kept or not.
    #[inline]
    pub(crate) fn stored_rows(&self) -> usize {
        self.rows_read + self.rows_unread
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
        while self.page.is_exhausted() {
            if self.levels_unread == 0 {
                if self.rows_unread > 0 {
                    return damaged("a column has fewer rows than its row group");
                }
                return Ok(false);
            }
            self.load_page()?;
        }
        Ok(rows > 0 || !self.page.is_at_row_start())
    }

    /// The most bytes that one value of the page can take, and at least 1.
    pub(crate) fn widest_value(&self) -> usize {
        match self.page.plain.as_ref().or(self.dictionary.as_ref()) {
            Some(values) => values.widest().max(1),
            None => 1,
        }
    }

    /// Moves on in this page by at most `max_rows` rows, and starts no row beyond `max_levels`
    /// levels.
    #[inline]
    pub(crate) fn take(&mut self, max_rows: usize, max_levels: usize) -> Span {
        let span = self.page.take(max_rows, max_levels);
        self.rows_left -= span.rows;
        span
    }

    fn load_page(&mut self) -> Result<()> {
        let Some(page) = self.pages.get_next_page()? else {
            return damaged("a column holds fewer values than the footer says");
        };
        match page {
            Page::DictionaryPage {
                buf,
                num_values,
                encoding,
                ..
            } => self.load_dictionary(buf, num_values as usize, encoding),
            Page::DataPage {
                mut buf,
                num_values,
                encoding,
                def_level_encoding,
                rep_level_encoding,
                ..
            } => {
                let max_repetition = self.column.max_rep_level();
                let max_definition = self.column.max_def_level();
                let repetitions = split_v1_levels(&mut buf, max_repetition, rep_level_encoding)?;
                let definitions = split_v1_levels(&mut buf, max_definition, def_level_encoding)?;
                self.load_data_page(EncodedPage {
                    levels: num_values as usize,
                    repetitions,
                    definitions,
                    values: buf,
                    encoding,
                })
            }
            Page::DataPageV2 {
                mut buf,
                num_values,
                encoding,
                def_levels_byte_len,
                rep_levels_byte_len,
                ..
            } => {
                let repetitions = split(&mut buf, rep_levels_byte_len as usize)?;
                let definitions = split(&mut buf, def_levels_byte_len as usize)?;
                self.load_data_page(EncodedPage {
                    levels: num_values as usize,
                    repetitions,
                    definitions,
                    values: buf,
                    encoding,
                })
            }
        }
    }

    fn load_dictionary(&mut self, body: Bytes, entries: usize, encoding: Encoding) -> Result<()> {
        let comes_first = self.rows_read == 0 && self.dictionary.is_none();
        let is_plain = matches!(encoding, Encoding::PLAIN | Encoding::PLAIN_DICTIONARY);
        if !comes_first || !is_plain {
            return damaged("a column has an unexpected dictionary page");
        }
        self.dictionary = Some(parse_plain(&self.column, body, entries)?);
        Ok(())
    }

    fn load_data_page(&mut self, encoded: EncodedPage) -> Result<()> {
        let levels = encoded.levels;
        let is_flat = self.column.max_rep_level() == 0;
        if levels > self.levels_unread || (is_flat && levels > self.rows_unread) {
            return damaged("a column holds more values than the footer says");
        }
        if levels == 0 {
            return Ok(());
        }

        self.page.load_levels(&self.column, &encoded)?;
        self.levels_unread -= levels;
        if self.rows_read == 0 && !self.page.is_at_row_start() {
            return damaged("a column starts in the middle of a row");
        }

        let dictionary_entries = self.dictionary.as_ref().map_or(0, Values::len);
        self.page
            .load_values(&self.column, encoded, dictionary_entries)?;

        let rows = self.page.count_row_starts();
        if rows > self.rows_unread {
            return damaged("a column has more rows than its row group");
        }
        let first_row = self.rows_read;
        self.rows_read += rows;
        self.rows_unread -= rows;
        self.remove_dropped_rows(first_row..self.rows_read);
        Ok(())
    }

    /// Applies the mask to the page that was just loaded. `rows` are those that start in it.
    fn remove_dropped_rows(&mut self, mut rows: Range<usize>) {
        let Some(kept) = &self.kept else {
            return;
        };
        if !self.page.is_at_row_start() {
            // The page begins with the rest of the row before.
            rows.start -= 1;
        }
        let kept = kept.slice(rows.start, rows.len());
        if kept.count_set_bits() < kept.len() {
            self.page.retain_rows(&kept);
        }
    }
}
