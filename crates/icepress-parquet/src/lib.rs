//! Joins Parquet column chunks page by page, without decoding their values.
//!
//! Small files are nearly always dictionary-encoded. The *page merge* enters each input's
//! dictionary into the output's once, then only renumbers the rows' indices. Levels carry over
//! as they are, so nested columns merge like flat ones.
//!
//! - A [`ChunkCursor`] reads one column chunk of one input.
//! - A [`ColumnMerger`] takes rows from cursors, and builds one column of a row group. It can
//!   instead copy a [`StoredChunk`] whole. A plain page that fits the output is *spliced*, which is
//!   to say that it is not compressed again.
//! - A [`FileMerger`] holds a merger for each leaf column, and writes the file.
//!
//! This crate knows nothing of Iceberg, and does no I/O of its own. A size that an input claims is
//! checked before memory is allocated for it.
//!
//! In this crate, the *levels* of a page are its pairs of repetition and definition levels. There
//! is one for each value and one for each null, so their count is what Parquet calls `num_values`.
//! "The page merge" in `docs/architecture.md` explains the design.

// Reading an input.
mod compatibility;
mod cursor;
mod decoded_size;
mod footer;
mod indexes;
mod input_page;
mod page;
mod page_decoder;
mod plain_page;
mod recompression;

// Putting rows in another order.
mod row_buffer;
mod scratch;

// Building the output.
mod chunk;
mod column;
mod copy;
mod dictionary;
mod dictionary_trial;
mod file;
mod open_page;
mod options;
mod sink;
mod splice;
mod statistics;
mod truncate;
mod zstd_level_chooser;

// Parquet's formats and encodings.
mod compress;
mod delta;
mod hybrid;
mod page_header;
mod shapes;
mod thrift;

// Used throughout.
mod error;
mod id;
mod limits;
mod order;
mod values;

pub use column::ColumnMerger;
pub use compatibility::{fits, has_mergeable_pages};
pub use copy::StoredChunk;
pub use cursor::ChunkCursor;
pub use file::{ColumnSummary, FileMerger, FileSummary};
pub use footer::read_footer;
pub use limits::MAX_FOOTER_BYTES;
pub use options::{BloomOptions, ColumnOptions};
pub use page::Pages;
pub use truncate::{lower_bound, upper_bound};

// What icepress itself needs to sort and sample rows, and to keep to its memory budget. This is no
// part of the crate's public API, and may change in any release.
#[doc(hidden)]
pub use {
    cursor::Bookmark,
    decoded_size::{Form, most_decoded_bytes},
    recompression::recompressed_share,
    row_buffer::RowBuffer,
    scratch::ScratchChunk,
    splice::MIN_SPLICED_PAGE_BYTES,
};
