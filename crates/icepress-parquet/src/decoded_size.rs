//! Tells how much memory a column chunk takes once it is decoded, without decoding its rows.
//!
//! The stored size says little of that. A few bytes of run lengths can stand for millions of
//! levels, and a few bytes of indices or of shared prefixes for any amount of text.

use std::sync::Arc;

use parquet::basic::Encoding;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::ChunkReader;

use crate::cursor::DECODED_LEVEL_BYTES;
use crate::page::Pages;
use crate::page_decoder::parse_dictionary;
use crate::values::Width;

/// The form in which rows are held.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// Values that a dictionary holds stay there, as in a [`RowBuffer`](crate::RowBuffer).
    Indices,
    /// Each value is written out, as in Arrow.
    Values,
}

/// The most memory that a chunk's rows can take. For [`Form::Values`] this reads its dictionary.
pub fn most_decoded_bytes<R: ChunkReader + 'static>(
    file: Arc<R>,
    chunk: &ColumnChunkMetaData,
    form: Form,
) -> Result<u64> {
    let levels = chunk.num_values().max(0) as u64;
    let stored_bytes = chunk.uncompressed_size().max(0) as u64;

    let widest_value = match Width::of(chunk.column_descr()) {
        Width::Fixed(size) => return Ok(levels.saturating_mul(DECODED_LEVEL_BYTES + size as u64)),
        Width::Variable if lists(chunk, Encoding::DELTA_BYTE_ARRAY) => stored_bytes,
        Width::Variable if form == Form::Values => longest_entry(file, chunk)?,
        Width::Variable => 0,
    };
    let level_bytes = DECODED_LEVEL_BYTES.saturating_add(widest_value);
    Ok(levels
        .saturating_mul(level_bytes)
        .saturating_add(stored_bytes))
}

/// The size of the longest entry of a chunk's dictionary, or zero if it has none.
fn longest_entry<R: ChunkReader + 'static>(
    file: Arc<R>,
    chunk: &ColumnChunkMetaData,
) -> Result<u64> {
    let mut pages = Pages::new(file, chunk)?;
    if !has_dictionary(chunk) || !pages.is_at_dictionary()? {
        return Ok(0);
    }
    let Some(page) = pages.next().transpose()? else {
        return Ok(0);
    };

    let count = page.num_values() as usize;
    let entries = parse_dictionary(chunk.column_descr(), page.buffer().clone(), count)?;
    Ok(entries.widest() as u64)
}

fn has_dictionary(chunk: &ColumnChunkMetaData) -> bool {
    lists(chunk, Encoding::PLAIN_DICTIONARY) || lists(chunk, Encoding::RLE_DICTIONARY)
}

fn lists(chunk: &ColumnChunkMetaData, wanted: Encoding) -> bool {
    chunk.encodings().any(|encoding| encoding == wanted)
}
