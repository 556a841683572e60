//! Lets a plain page of an input go into the output as it is stored, with no second compression.
//!
//! The page's levels and values still pass through the open page, which checks them and finds
//! their bounds. Only if the open page turns out to hold that one page, whole, does the stored page
//! take its place. So a splice can be given up at any moment, and nothing is lost.

use parquet::basic::{Compression, PageType, Type as PhysicalType};
use parquet::schema::types::ColumnDescriptor;

use crate::cursor::ChunkCursor;
use crate::id::Id;
use crate::options::ColumnOptions;
use crate::page::StoredPage;
use crate::page_header::PageContent;
use crate::plain_page::PlainPage;

/// A page of fewer bytes than this, before compression, is joined to its neighbours unless it is at
/// least half full. Small pages compress and scan worse.
pub const MIN_SPLICED_PAGE_BYTES: usize = 64 << 10;

/// A page may be so many times the size that the options ask for. Writers check it only now and
/// then.
const MAX_OVERSHOOT: usize = 2;

/// A page of an input, ready for the output.
pub(crate) struct Splice {
    /// Tells which of the spans that are taken belong to the page.
    pub page_id: Id,
    pub levels: usize,
    value_bytes: usize,
    content: PageContent,
    pub page: StoredPage,
}

impl Splice {
    /// The splice of the page at whose start `input` is, if that page is fit for `column`.
    pub(crate) fn of(
        input: &ChunkCursor,
        column: &ColumnDescriptor,
        options: &ColumnOptions,
    ) -> Option<Self> {
        let plain = input.plain_page.as_ref()?;

        // Only the page would show which of three framings a writer meant by `LZ4`.
        let has_codec = options.has_codec(plain.codec) && plain.codec != Compression::LZ4;
        let has_same_levels = input.column().max_def_level() == column.max_def_level();
        // The open page holds a boolean in a byte, and a stored one in a bit.
        let is_boolean = column.physical_type() == PhysicalType::BOOLEAN;
        if !has_codec || !has_same_levels || is_boolean || !input.page.is_at_row_start() {
            return None;
        }
        if !plain.has_good_size(options) {
            return None;
        }

        let content = plain.content;
        Some(Self {
            page_id: input.page_id,
            levels: plain.levels,
            value_bytes: plain.value_bytes,
            content,
            page: StoredPage::of_compressed(content, plain.uncompressed_size, &plain.stored_body),
        })
    }

    /// Whether the stored page agrees with what was counted while it was decoded.
    pub(crate) fn agrees_with(&self, rows: usize, nulls: usize, value_bytes: usize) -> bool {
        // Some writers leave bytes after the last value, which are no part of the table.
        if self.value_bytes != value_bytes {
            return false;
        }
        match self.content {
            // Writers and readers disagree on how to compress no values.
            PageContent::PlainV2 {
                nulls: claimed_nulls,
                rows: claimed_rows,
                ..
            } => claimed_nulls == nulls && claimed_rows == rows && value_bytes > 0,
            _ => true,
        }
    }

    pub(crate) fn page_type(&self) -> PageType {
        match self.content {
            PageContent::PlainV2 { .. } => PageType::DATA_PAGE_V2,
            _ => PageType::DATA_PAGE,
        }
    }
}

impl PlainPage {
    fn has_good_size(&self, options: &ColumnOptions) -> bool {
        let is_tiny = self.uncompressed_size < MIN_SPLICED_PAGE_BYTES.min(options.page_bytes / 2)
            && self.levels < options.page_rows / 2;
        let is_huge = self.uncompressed_size > options.page_bytes.saturating_mul(MAX_OVERSHOOT);
        !is_tiny && !is_huge
    }
}
