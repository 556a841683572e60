//! Chooses how many rows of a row group to decode at a time, so that a batch stays small.

use std::sync::Arc;

use icepress_parquet::Pages;
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::Page;
use parquet::file::metadata::ColumnChunkMetaData;

use crate::data::read::batches::{BATCH_BYTES, MAX_BATCH_ROWS};
use crate::data::read::source::Source;
use crate::runtime::error::{OrCorrupt, Result};

/// How many times [`BATCH_BYTES`] a batch may take if each value is the longest of its dictionary.
const WORST_CASE_FACTOR: u64 = 4;

/// The rows in a batch of these column chunks, from a row group that has `rows` rows. The call
/// reads the dictionaries of string columns.
pub(super) fn batch_rows(
    source: &Source,
    chunks: &[&ColumnChunkMetaData],
    rows: u64,
) -> Result<usize> {
    let stored_bytes: u64 = chunks
        .iter()
        .map(|chunk| chunk.uncompressed_size().max(0) as u64)
        .sum();

    // A few bytes of dictionary indices can stand for any amount of text.
    let mut worst_case_bytes = 0;
    for chunk in chunks {
        let values = chunk.num_values().max(0) as u64;
        worst_case_bytes += longest_dictionary_entry(source, chunk)?.saturating_mul(values);
    }

    let stored_row_bytes = stored_bytes / rows;
    let worst_case_row_bytes = worst_case_bytes / rows;
    let row_bytes = stored_row_bytes.max(worst_case_row_bytes / WORST_CASE_FACTOR);
    let batch_rows = BATCH_BYTES / row_bytes.max(1);
    Ok(batch_rows.clamp(1, MAX_BATCH_ROWS) as usize)
}

/// The length of the longest string in a chunk's dictionary, or zero if it has none.
fn longest_dictionary_entry(source: &Source, chunk: &ColumnChunkMetaData) -> Result<u64> {
    let has_dictionary = chunk.encodings().any(|encoding| {
        matches!(
            encoding,
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY
        )
    });
    if chunk.column_type() != Physical::BYTE_ARRAY || !has_dictionary {
        return Ok(0);
    }

    let mut pages = Pages::new(Arc::new(source.clone()), chunk).or_corrupt()?;
    let first_page = pages.next().transpose().or_corrupt()?;
    let Some(Page::DictionaryPage { buf, .. }) = first_page else {
        return Ok(0);
    };

    // Each entry comes after its length.
    let mut rest: &[u8] = buf.as_ref();
    let mut longest = 0;
    while let Some((length, after)) = rest.split_first_chunk() {
        let length = u32::from_le_bytes(*length);
        longest = length.max(longest);
        rest = after.get(length as usize..).unwrap_or_default();
    }
    Ok(u64::from(longest))
}
