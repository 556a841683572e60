//! Footers, pages, page indexes and bloom filters, through the page merge and the copy.

use std::sync::Arc;

use bytes::Bytes;
use icepress_parquet::{BloomOptions, ChunkCursor, ColumnOptions, FileMerger, StoredChunk};
use parquet::basic::Compression;

use crate::data::read::parquet::parse_footer;
use crate::runtime::error::{OrCorrupt, Result};

/// A rewrite goes on only if a file has the rows that its manifest says. This stands for that check.
const MAX_VALUES: i64 = 20_000;

/// A byte that chooses what is done, then a file.
pub fn pages(data: &[u8]) {
    let Some((&choice, file)) = data.split_first() else {
        return;
    };
    // What was merged was understood, so it must merge again. What was copied was never looked into.
    if let Ok(merged) = merge(&Bytes::copy_from_slice(file), choice)
        && choice & 1 == 0
    {
        merge(&merged, 0).unwrap();
    }
}

fn merge(file: &Bytes, choice: u8) -> Result<Bytes> {
    let [copies, drops_rows, is_plain, has_bloom] = [1, 2, 4, 8].map(|bit| choice & bit > 0);
    let footer = parse_footer(file, true)?;
    let mut options = ColumnOptions::default();
    (options.compression, options.page_rows) = (Compression::UNCOMPRESSED, 50);
    options.dictionary_bytes = if is_plain { 40 } else { 1 << 20 };
    options.bloom = has_bloom.then(BloomOptions::default);
    options
        .bloom
        .iter_mut()
        .for_each(|bloom| bloom.max_bytes = 64);
    let schema = footer.file_metadata().schema_descr().root_schema_ptr();
    let mut merger = FileMerger::new(schema, |_| options.clone()).or_corrupt()?;
    for (row_group, group) in footer.row_groups().iter().enumerate() {
        if group
            .columns()
            .iter()
            .map(|chunk| chunk.num_values())
            .chain([group.num_rows()])
            .max()
            > Some(MAX_VALUES)
        {
            continue;
        }
        let rows = group.num_rows() as usize;
        for (leaf, column) in merger.columns_mut().iter_mut().enumerate() {
            let pages = Arc::new(file.clone());
            let mut cursor =
                ChunkCursor::new(pages.clone(), group.column(leaf), rows).or_corrupt()?;
            let stored = StoredChunk {
                footer: &footer,
                row_group,
                leaf,
                pages,
                file,
                lacks_nans: true,
            };
            if copies && column.copy(&stored).or_corrupt()? {
                continue;
            }
            if drops_rows && !copies {
                cursor = cursor
                    .keeping((0..rows).map(|row| row % 7 < 4).collect())
                    .or_corrupt()?;
            }
            let wanted = cursor.rows_left();
            column.append(&mut cursor, wanted).or_corrupt()?;
        }
        merger.end_row_group().or_corrupt()?;
    }
    merger.finish().or_corrupt()?;
    Ok(merger.take_output().concat().into())
}
