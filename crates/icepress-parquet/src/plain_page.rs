//! A plain page of an input as it is stored, which a cursor offers for splicing.

use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::Page;

use crate::page_header::PageContent;

/// A plain data page in an input.
pub(crate) struct PlainPage {
    /// What its header says.
    pub content: PageContent,
    /// The page without its header, compressed with `codec`.
    pub stored_body: Bytes,
    pub codec: Compression,
    pub uncompressed_size: usize,
    /// The size of what follows the levels.
    pub value_bytes: usize,
    pub levels: usize,
}

/// What the header of a data page says, given that the page is plain.
pub(crate) fn plain_content(page: &Page) -> PageContent {
    let levels = page.num_values() as usize;
    match *page {
        Page::DataPageV2 {
            num_nulls,
            num_rows,
            def_levels_byte_len,
            rep_levels_byte_len,
            ..
        } => PageContent::PlainV2 {
            levels,
            nulls: num_nulls as usize,
            rows: num_rows as usize,
            definition_bytes: def_levels_byte_len as usize,
            repetition_bytes: rep_levels_byte_len as usize,
        },
        _ => PageContent::Data {
            levels,
            encoding: Encoding::PLAIN,
        },
    }
}
