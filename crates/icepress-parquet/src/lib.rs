//! Joins Parquet column chunks page by page, without decoding their values.
//!
//! Small files are nearly always dictionary-encoded. The *page merge* enters each input's
//! dictionary into the output's once, then only renumbers the rows' indices. Levels carry over
//! as they are, so nested columns merge like flat ones.
//!
//! - A [`ChunkCursor`] reads one column chunk of one input.
//! - A [`ColumnMerger`] takes rows from cursors, and builds one column of a row group. Or it copies a
//!   [`StoredChunk`] whole.
//! - A [`FileMerger`] holds a merger for each leaf column, and writes the file.
//!
//! This crate knows nothing of Iceberg, and does no I/O of its own.

mod chunk;
mod column;
mod compress;
mod copy;
mod cursor;
mod delta;
mod dictionary;
mod dictionary_trial;
mod file;
mod footer;
mod hybrid;
mod limits;
mod order;
mod page;
mod sink;
mod thrift;
mod truncate;
mod values;
mod zstd_level_chooser;

pub use column::{BloomOptions, ColumnMerger, ColumnOptions};
pub use copy::StoredChunk;
pub use cursor::{ChunkCursor, fits, has_mergeable_pages};
pub use file::{ColumnSummary, FileMerger, FileSummary};
pub use footer::read_footer;
pub use limits::MAX_FOOTER_BYTES;
pub use page::Pages;
pub use truncate::{lower_bound, upper_bound};

use parquet::errors::{ParquetError, Result};

#[cold]
fn damaged<T>(what: &str) -> Result<T> {
    Err(ParquetError::General(what.to_owned()))
}
