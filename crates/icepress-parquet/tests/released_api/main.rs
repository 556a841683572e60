//! The public API of `icepress-parquet`, as it was released. See docs/compatibility.md.
//!
//! These functions are never called: they only have to compile. A release adds lines, and no line is ever changed or
//! removed.

#![allow(dead_code, clippy::type_complexity, reason = "spelling out each signature is the purpose")]

use std::fmt::Debug;
use std::sync::Arc;

use arrow_buffer::BooleanBuffer;
use bytes::Bytes;
use icepress_parquet::{
    BloomOptions, ChunkCursor, ColumnMerger, ColumnOptions, ColumnSummary, FileMerger, FileSummary, MAX_FOOTER_BYTES,
    Pages, StoredChunk, fits, has_mergeable_pages, lower_bound, read_footer, upper_bound,
};
use parquet::basic::Compression;
use parquet::column::page::PageReader;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::reader::ChunkReader;
use parquet::schema::types::{ColumnDescriptor, TypePtr};

const _: usize = MAX_FOOTER_BYTES;

fn is_send<T: Send>() {}

fn is_data<T: Clone + Debug + Send + Sync>() {}

fn functions() {
    let _: fn(&ColumnDescriptor, &ColumnDescriptor) -> bool = fits;
    let _: fn(&ColumnChunkMetaData) -> bool = has_mergeable_pages;
    let _: fn(&[u8], bool) -> Result<ParquetMetaData> = read_footer;
    let _: fn(&[u8], usize, bool) -> Option<&[u8]> = lower_bound;
    let _: fn(&[u8], usize, bool) -> Option<Vec<u8>> = upper_bound;
}

fn column_options(options: ColumnOptions) {
    is_data::<ColumnOptions>();
    let _: fn() -> ColumnOptions = Default::default;
    let _: fn(&ColumnOptions, Compression) -> bool = ColumnOptions::has_codec;
    let _: Compression = options.compression;
    let _: usize = options.page_bytes;
    let _: usize = options.page_rows;
    let _: usize = options.dictionary_bytes;
    let _: Option<BloomOptions> = options.bloom;
}

fn bloom_options(options: &BloomOptions) {
    is_data::<BloomOptions>();
    let _: fn() -> BloomOptions = Default::default;
    let _copy: BloomOptions = *options;
    let _: usize = options.max_bytes;
    let _: f64 = options.false_positive_rate;
}

fn chunk_cursor<R: ChunkReader + 'static>() {
    is_send::<ChunkCursor>();
    let _: fn(Arc<R>, &ColumnChunkMetaData, usize) -> Result<ChunkCursor> = ChunkCursor::new;
    let _: fn(ChunkCursor, BooleanBuffer) -> Result<ChunkCursor> = ChunkCursor::keeping;
    let _: fn(&ChunkCursor) -> usize = ChunkCursor::rows_left;
}

fn pages<R: ChunkReader + 'static>(pages: Pages) -> Box<dyn PageReader> {
    let _: fn(Arc<R>, &ColumnChunkMetaData) -> Result<Pages> = Pages::new;
    Box::new(pages)
}

/// Callers build a `StoredChunk` from its fields, so a new field would break them.
fn stored_chunk<'a, R>(footer: &'a ParquetMetaData, pages: Arc<R>, file: &'a R) -> StoredChunk<'a, R> {
    StoredChunk { footer, row_group: 0_usize, leaf: 0_usize, pages, file, lacks_nans: false }
}

fn column_merger<R: ChunkReader + 'static>() {
    is_send::<ColumnMerger>();
    let _: fn(&mut ColumnMerger, &mut ChunkCursor, usize) -> Result<()> = ColumnMerger::append;
    let _: fn(&mut ColumnMerger, &StoredChunk<'_, R>) -> Result<bool> = ColumnMerger::copy;
    let _: fn(&mut ColumnMerger) -> Result<()> = ColumnMerger::compress;
}

fn file_merger(schema: TypePtr, options: impl Fn(&ColumnDescriptor) -> ColumnOptions) {
    is_send::<FileMerger>();
    let _: Result<FileMerger> = FileMerger::new(schema, options);
    let _: fn(&mut FileMerger, &str, String) = FileMerger::add_metadata;
    let _: fn(&mut FileMerger) -> &mut [ColumnMerger] = FileMerger::columns_mut;
    let _: fn(&mut FileMerger) -> Vec<Bytes> = FileMerger::take_output;
    let _: fn(&FileMerger) -> u64 = FileMerger::written_bytes;
    let _: fn(&FileMerger) -> usize = FileMerger::row_groups;
    let _: fn(&FileMerger) -> u64 = FileMerger::open_bytes;
    let _: fn(&FileMerger) -> u64 = FileMerger::open_uncompressed_bytes;
    let _: fn(&FileMerger) -> u64 = FileMerger::memory;
    let _: fn(&mut FileMerger) -> Result<()> = FileMerger::end_row_group;
    let _: fn(&mut FileMerger) -> Result<FileSummary> = FileMerger::finish;
}

fn file_summary(summary: FileSummary) {
    is_data::<FileSummary>();
    let _: u64 = summary.bytes;
    let _: u64 = summary.rows;
    let _: Vec<u64> = summary.row_group_offsets;
    let _: Vec<ColumnSummary> = summary.columns;
}

fn column_summary(summary: ColumnSummary) {
    fn is_compared<T: Default + Eq>() {}

    is_compared::<ColumnSummary>();
    is_data::<ColumnSummary>();
    let _: u64 = summary.bytes;
    let _: u64 = summary.values;
    let _: u64 = summary.nulls;
    let _: u64 = summary.nans;
    let _: Option<(Vec<u8>, Vec<u8>)> = summary.range;
}
