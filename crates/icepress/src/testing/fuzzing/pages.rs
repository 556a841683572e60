//! The target for Parquet's footers, pages, page indexes and bloom filters, which it sends through
//! the page merge and the copy.

use std::sync::Arc;

use bytes::Bytes;
use icepress_parquet::{BloomOptions, ChunkCursor, ColumnOptions, FileMerger, StoredChunk};
use parquet::basic::Compression;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};

use crate::data::read::parquet::{FooterStatistics, parse_footer};
use crate::runtime::error::{OrCorrupt, Result};

/// A row group with more rows or values than this is passed over. The limit stands for the check
/// that a rewrite makes: it goes on only if a file has the rows that its manifest says.
const MAX_VALUES: i64 = 20_000;

// The bits of the input's first byte.
pub(super) const COPIES: u8 = 1;
pub(super) const DROPS_ROWS: u8 = 1 << 1;
pub(super) const HAS_TINY_DICTIONARY: u8 = 1 << 2;
pub(super) const HAS_BLOOM_FILTER: u8 = 1 << 3;

/// The first byte of the input, which chooses how the file is rewritten.
#[derive(Clone, Copy, Default)]
struct Choice(u8);

impl Choice {
    fn has(self, bit: u8) -> bool {
        self.0 & bit != 0
    }
}

/// Rewrites a Parquet file. The input is a byte that chooses how, and then the file.
pub fn pages(data: &[u8]) {
    let Some((&first_byte, file)) = data.split_first() else {
        return;
    };
    let choice = Choice(first_byte);
    let Ok(merged) = merge(&Bytes::copy_from_slice(file), choice) else {
        return;
    };

    // What was merged was understood, so it must merge again. What was copied was never looked
    // into.
    if !choice.has(COPIES) {
        merge(&merged, Choice::default()).unwrap();
    }
}

fn merge(file: &Bytes, choice: Choice) -> Result<Bytes> {
    let footer = parse_footer(file, FooterStatistics::Read)?;
    let schema = footer.file_metadata().schema_descr().root_schema_ptr();
    let options = column_options(choice);
    let mut merger = FileMerger::new(schema, |_| options.clone()).or_corrupt()?;

    for (row_group, group) in footer.row_groups().iter().enumerate() {
        if !is_too_large(group) {
            merge_row_group(&mut merger, file, &footer, row_group, choice)?;
        }
    }
    merger.finish().or_corrupt()?;
    Ok(merger.take_output().concat().into())
}

fn column_options(choice: Choice) -> ColumnOptions {
    let mut options = ColumnOptions::default();
    options.compression = Compression::UNCOMPRESSED;
    options.page_rows = 50;
    options.dictionary_bytes = if choice.has(HAS_TINY_DICTIONARY) {
        40
    } else {
        1 << 20
    };
    options.bloom = choice.has(HAS_BLOOM_FILTER).then(small_bloom_filter);
    options
}

fn small_bloom_filter() -> BloomOptions {
    let mut bloom = BloomOptions::default();
    bloom.max_bytes = 64;
    bloom
}

fn is_too_large(group: &RowGroupMetaData) -> bool {
    let mut chunks = group.columns().iter();
    group.num_rows() > MAX_VALUES || chunks.any(|chunk| chunk.num_values() > MAX_VALUES)
}

fn merge_row_group(
    merger: &mut FileMerger,
    file: &Bytes,
    footer: &ParquetMetaData,
    row_group: usize,
    choice: Choice,
) -> Result<()> {
    let group = footer.row_group(row_group);
    let rows = group.num_rows() as usize;

    for (leaf, column) in merger.columns_mut().iter_mut().enumerate() {
        let pages = Arc::new(file.clone());
        let mut cursor = ChunkCursor::new(pages.clone(), group.column(leaf), rows).or_corrupt()?;

        if choice.has(COPIES) {
            let stored = StoredChunk {
                footer,
                row_group,
                leaf,
                pages,
                file,
                lacks_nans: true,
            };
            let was_copied = column.copy(&stored).or_corrupt()?;
            if was_copied {
                continue;
            }
        } else if choice.has(DROPS_ROWS) {
            let is_kept = (0..rows).map(|row| row % 7 < 4).collect();
            cursor = cursor.keeping(is_kept).or_corrupt()?;
        }

        let rows_left = cursor.rows_left();
        column.append(&mut cursor, rows_left).or_corrupt()?;
    }
    merger.end_row_group().or_corrupt()?;
    Ok(())
}
