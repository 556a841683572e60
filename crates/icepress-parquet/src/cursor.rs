//! Walks through an input's column chunk, page by page, and checks its counts against the footer's.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::BooleanBuffer;
use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::Page;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::ChunkReader;
use parquet::schema::types::ColumnDescPtr;

use crate::dictionary::Renumbering;
use crate::error::damaged;
use crate::id::Id;
use crate::input_page::{InputPage, Span};
use crate::page::Pages;
use crate::page_decoder::{PageDecoder, parse_dictionary};
use crate::plain_page::{PlainPage, plain_content};
use crate::values::Values;

/// The memory that a level is counted as once it is decoded, beside its value.
pub(crate) const DECODED_LEVEL_BYTES: u64 = 8;

/// A position in one column chunk of an input. The cursor holds the chunk's dictionary and one
/// page.
pub struct ChunkCursor {
    pages: Pages,
    column: ColumnDescPtr,
    /// Which rows are kept, unless all are. The others are taken out of each page as it is read.
    kept: Option<BooleanBuffer>,
    /// How far the chunk has been decoded.
    decoded: Counts,
    /// The kept rows not yet taken.
    rows_left: usize,
    /// The rest of the page that `page` is a stretch of.
    decoder: Option<PageDecoder>,
    /// Where that page starts, and how much of it has been taken.
    bookmark: Bookmark,
    pub(crate) page_id: Id,
    /// That page as it is stored, if it is plain and nothing has been taken from it or dropped.
    pub(crate) plain_page: Option<PlainPage>,
    pub(crate) page: InputPage,
    pub(crate) dictionary: Option<Values<Bytes>>,
    /// Each dictionary entry's index in the dictionary that `renumbered_for` identifies.
    pub(crate) renumbering: Renumbering,
    pub(crate) renumbered_for: Option<Id>,
}

/// The rows and levels on either side of a place in a chunk. Rows count whether kept or not.
#[derive(Clone, Copy, Debug)]
struct Counts {
    /// The rows that start before the place.
    rows_before: usize,
    /// The rows that the footer promises after it.
    rows_after: usize,
    /// The levels that the footer promises after it.
    levels_after: usize,
}

/// What it takes to bring a new cursor to where another one is, in a few bytes.
#[derive(Clone, Copy, Debug)]
pub struct Bookmark {
    /// The offset of the current data page in the file, unless there has been none.
    page_offset: Option<u64>,
    at_page_start: Counts,
    /// The kept rows that start in the page and have been taken.
    rows_taken: usize,
    /// The kept rows that start in the page or after it.
    rows_left_at_page_start: usize,
}

impl ChunkCursor {
    /// Opens a chunk of a row group of `rows` rows.
    pub fn new<R: ChunkReader + 'static>(
        file: Arc<R>,
        chunk: &ColumnChunkMetaData,
        rows: usize,
    ) -> Result<Self> {
        let pages = Pages::new(file, chunk)?;
        let levels = chunk.num_values() as usize;
        Ok(Self::of_pages(
            pages,
            chunk.column_descr_ptr(),
            rows,
            levels,
        ))
    }

    pub(crate) fn of_pages(
        pages: Pages,
        column: ColumnDescPtr,
        rows: usize,
        levels: usize,
    ) -> Self {
        let decoded = Counts {
            rows_before: 0,
            rows_after: rows,
            levels_after: levels,
        };
        Self {
            pages,
            kept: None,
            decoded,
            rows_left: rows,
            decoder: None,
            bookmark: Bookmark {
                page_offset: None,
                at_page_start: decoded,
                rows_taken: 0,
                rows_left_at_page_start: rows,
            },
            page_id: Id::new(),
            plain_page: None,
            page: InputPage::new(&column),
            column,
            dictionary: None,
            renumbering: Renumbering::default(),
            renumbered_for: None,
        }
    }

    /// Leaves out the rows whose bits are not set. There must be a bit for each row, and no row may
    /// have been taken yet.
    pub fn keeping(self, kept: BooleanBuffer) -> Result<Self> {
        if self.decoded.rows_before != 0 || self.decoded.rows_after != kept.len() {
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

    /// The memory that the cursor holds, beyond that of the file that it reads.
    #[doc(hidden)]
    pub fn memory(&self) -> u64 {
        let page = self.decoder.as_ref().map_or(0, PageDecoder::memory);
        let dictionary = self
            .dictionary
            .as_ref()
            .map_or(0, |entries| entries.bytes().len() + entries.offset_bytes());
        (page + dictionary + self.page.memory() + self.renumbering.memory()) as u64
    }

    /// Marks the cursor's place, so that its memory can be freed until more rows are wanted.
    #[doc(hidden)]
    pub fn bookmark(&self) -> Bookmark {
        self.bookmark
    }

    /// Moves a new cursor to the bookmark of another, which had the same chunk and the same mask.
    #[doc(hidden)]
    pub fn resuming(mut self, bookmark: Bookmark) -> Result<Self> {
        let Some(page_offset) = bookmark.page_offset else {
            return Ok(self);
        };
        if self.pages.is_at_dictionary()? {
            self.load_page()?;
        }

        self.pages.seek(page_offset)?;
        self.decoded = bookmark.at_page_start;
        self.rows_left = bookmark.rows_left_at_page_start;
        self.measure(bookmark.rows_taken)?;
        Ok(self)
    }

    /// Passes over the next `rows` rows, and returns the memory that they would take if each of
    /// their values were decoded.
    #[doc(hidden)]
    pub fn measure(&mut self, mut rows: usize) -> Result<u64> {
        let mut bytes = 0;
        while self.has_more(rows)? {
            let span = self.take(rows, usize::MAX);
            rows -= span.rows;

            let value_bytes = match (&self.page.plain, &self.dictionary) {
                (Some(values), _) => values.byte_range(span.values).len(),
                (None, Some(entries)) => entries.bytes_at(&self.page.indices[span.values]),
                (None, None) => 0,
            };
            bytes += span.levels.len() as u64 * DECODED_LEVEL_BYTES + value_bytes as u64;
        }
        Ok(bytes)
    }

    /// Gives `visit` each value of the rows that are left, as it is stored but for its length. An
    /// entry of the dictionary is given once if any row uses it, and else not at all.
    #[doc(hidden)]
    pub fn visit_values(mut self, mut visit: impl FnMut(&[u8])) -> Result<()> {
        let mut is_used = Vec::new();
        while self.has_more(self.rows_left)? {
            let span = self.take(self.rows_left, usize::MAX);
            match (&self.page.plain, &self.dictionary) {
                (Some(values), _) => {
                    for index in span.values {
                        visit(values.get(index));
                    }
                }
                (None, Some(entries)) => {
                    is_used.resize(entries.len(), false);
                    for &index in &self.page.indices[span.values] {
                        is_used[index as usize] = true;
                    }
                }
                (None, None) => {}
            }
        }

        let entries = self.dictionary.iter().flat_map(Values::iter);
        for (entry, is_used) in entries.zip(is_used) {
            if is_used {
                visit(entry);
            }
        }
        Ok(())
    }

    /// The number of rows that the chunk stores, kept or not.
    #[inline]
    pub(crate) fn stored_rows(&self) -> usize {
        self.decoded.rows_before + self.decoded.rows_after
    }

    pub(crate) fn column(&self) -> &ColumnDescPtr {
        &self.column
    }

    /// Whether a caller that wants `rows` more rows has anything to take. A row can span pages,
    /// so this may be true for no rows. Decodes more if need be.
    #[inline]
    pub(crate) fn has_more(&mut self, rows: usize) -> Result<bool> {
        if rows > self.rows_left {
            return damaged("more rows were asked of a column than its row group has");
        }
        // Only a repeated column's next page can hold more of the last row.
        if rows == 0 && self.rows_left > 0 && self.column.max_rep_level() == 0 {
            return Ok(false);
        }
        while self.page.is_exhausted() {
            if self.decoded.levels_after == 0 {
                if self.decoded.rows_after > 0 {
                    return damaged("a column has fewer rows than its row group");
                }
                return Ok(false);
            }
            self.decode_more()?;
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
        self.bookmark.rows_taken += span.rows;
        self.plain_page = None;
        span
    }

    /// Decodes the next stretch of the current page, or else loads the next page.
    fn decode_more(&mut self) -> Result<()> {
        let decoder = self.decoder.as_mut();
        let Some(decoder) = decoder.filter(|decoder| decoder.levels_left() > 0) else {
            return self.load_page();
        };

        let levels_before = decoder.levels_left();
        let dictionary_entries = self.dictionary.as_ref().map_or(0, Values::len);
        decoder.decode_next(&self.column, dictionary_entries, &mut self.page)?;
        self.decoded.levels_after -= levels_before - decoder.levels_left();
        if self.decoded.rows_before == 0 && !self.page.is_at_row_start() {
            return damaged("a column starts in the middle of a row");
        }

        let rows = self.page.count_row_starts();
        if rows > self.decoded.rows_after {
            return damaged("a column has more rows than its row group");
        }
        let first_row = self.decoded.rows_before;
        self.decoded.rows_before += rows;
        self.decoded.rows_after -= rows;
        self.remove_dropped_rows(first_row..first_row + rows);
        Ok(())
    }

    fn load_page(&mut self) -> Result<()> {
        // The last page is freed first, so that two are never held.
        self.decoder = None;
        self.page.plain = None;

        let page_offset = self.pages.offset();
        let Some((page, stored_body)) = self.pages.next_with_stored_body()? else {
            return damaged("a column holds fewer values than the footer says");
        };
        if page.is_dictionary_page() {
            return self.load_dictionary(&page);
        }

        let levels = page.num_values() as usize;
        let is_flat = self.column.max_rep_level() == 0;
        if levels > self.decoded.levels_after || (is_flat && levels > self.decoded.rows_after) {
            return damaged("a column holds more values than the footer says");
        }

        let content = plain_content(&page);
        let uncompressed_size = page.buffer().len();
        let decoder = PageDecoder::new(&self.column, page)?;
        self.plain_page = match (stored_body, decoder.plain_value_bytes()) {
            (Some(stored_body), Some(value_bytes)) => Some(PlainPage {
                content,
                stored_body,
                codec: self.pages.codec(),
                uncompressed_size,
                value_bytes,
                levels,
            }),
            _ => None,
        };

        self.decoder = Some(decoder);
        self.page_id = Id::new();
        self.bookmark = Bookmark {
            page_offset: Some(page_offset),
            at_page_start: self.decoded,
            rows_taken: 0,
            rows_left_at_page_start: self.rows_left,
        };
        Ok(())
    }

    fn load_dictionary(&mut self, page: &Page) -> Result<()> {
        let comes_first = self.decoded.rows_before == 0 && self.dictionary.is_none();
        let is_plain = matches!(
            page.encoding(),
            Encoding::PLAIN | Encoding::PLAIN_DICTIONARY
        );
        if !comes_first || !is_plain {
            return damaged("a column has an unexpected dictionary page");
        }

        let entries = page.num_values() as usize;
        let body = page.buffer().clone();
        self.dictionary = Some(parse_dictionary(&self.column, body, entries)?);
        Ok(())
    }

    /// Applies the mask to the stretch that was just decoded. `rows` are those that start in it.
    fn remove_dropped_rows(&mut self, mut rows: Range<usize>) {
        let Some(kept) = &self.kept else {
            return;
        };
        if !self.page.is_at_row_start() {
            // The stretch begins with the rest of the row before.
            rows.start -= 1;
        }
        let kept = kept.slice(rows.start, rows.len());
        if kept.count_set_bits() < kept.len() {
            self.page.retain_rows(&kept);
            self.plain_page = None;
        }
    }
}
