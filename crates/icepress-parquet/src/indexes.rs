//! Reads the column index, the offset index and the bloom filter of an input's column chunk.
//!
//! The `parquet` crate trusts the lengths that these claim, so their bytes are checked here.

use std::slice;

use bytes::Bytes;
use parquet::bloom_filter::Sbbf;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::index_reader;
use parquet::file::reader::ChunkReader;

use crate::error::damaged;
use crate::shapes::COLUMN_INDEX_FIELDS;
use crate::thrift::{Reader, Shape, wire};

// The ids of the lists in a `ColumnIndex`.
const NULL_PAGES: usize = 1;
const MIN_VALUES: usize = 2;
const MAX_VALUES: usize = 3;
const NULL_COUNTS: usize = 5;
const REPETITION_LEVEL_HISTOGRAMS: usize = 6;
const DEFINITION_LEVEL_HISTOGRAMS: usize = 7;

/// The id of `OffsetIndex.page_locations`.
const PAGE_LOCATIONS: usize = 1;

/// How much is read to find a bloom filter's header, which does not tell its own size.
const BLOOM_HEADER_READ_BYTES: u64 = 64;
const BLOOM_BLOCK_BYTES: i32 = 32;
/// A Thrift union that holds its first choice, an empty struct.
const FIRST_CHOICE_OF_UNION: &[u8] = &[0x1c, 0, 0];

/// Where a data page is in its file and in its row group.
pub(crate) struct PageLocation {
    pub offset: i64,
    /// The size of the page as it is stored, with its header.
    pub size: i64,
    pub first_row: i64,
}

/// Reads a chunk's column index, if it has one. Fails unless the index describes `pages` pages.
pub(crate) fn read_column_index<R: ChunkReader>(
    file: &R,
    chunk: &ColumnChunkMetaData,
    pages: usize,
) -> Result<Option<ColumnIndexMetaData>> {
    let place = chunk.column_index_offset().zip(chunk.column_index_length());
    let Some((offset, length)) = place else {
        return Ok(None);
    };
    let bytes = fetch(file, offset, length)?;
    check_column_index(&bytes, chunk, pages)?;

    #[expect(deprecated, reason = "nothing else reads the index of one chunk")]
    let indexes = index_reader::read_columns_indexes(file, slice::from_ref(chunk))?;
    Ok(indexes.and_then(|mut indexes| indexes.pop()))
}

fn check_column_index(bytes: &[u8], chunk: &ColumnChunkMetaData, pages: usize) -> Result<()> {
    let column = chunk.column_descr();
    let mut matches_pages = true;

    Reader::new(bytes).read_struct(|reader, id, wire_type| {
        let length = if wire_type == wire::LIST {
            Some(reader.lookahead().list_header()?.length)
        } else {
            None
        };
        // A histogram has a count for each level of each page, or is empty.
        let fits_histograms =
            |max_level: i16| length == Some(0) || length == Some(pages * (max_level as usize + 1));
        matches_pages &= match id {
            NULL_PAGES | MIN_VALUES | MAX_VALUES | NULL_COUNTS => length == Some(pages),
            REPETITION_LEVEL_HISTOGRAMS => fits_histograms(column.max_rep_level()),
            DEFINITION_LEVEL_HISTOGRAMS => fits_histograms(column.max_def_level()),
            _ => true,
        };
        reader.skip(wire_type, Shape::of_field(COLUMN_INDEX_FIELDS, id))
    })?;

    if !matches_pages {
        return damaged("a column index does not match its pages");
    }
    Ok(())
}

/// Reads a chunk's offset index, if it has one.
pub(crate) fn read_offset_index<R: ChunkReader>(
    file: &R,
    chunk: &ColumnChunkMetaData,
) -> Result<Option<Vec<PageLocation>>> {
    let place = chunk.offset_index_offset().zip(chunk.offset_index_length());
    let Some((offset, length)) = place else {
        return Ok(None);
    };
    let bytes = fetch(file, offset, length)?;

    let mut locations = Vec::new();
    Reader::new(&bytes).read_struct(|reader, id, wire_type| {
        if id != PAGE_LOCATIONS || wire_type != wire::LIST {
            return reader.skip(wire_type, Shape::Any);
        }
        let pages = reader.list_header()?.length;
        for _ in 0..pages {
            locations.push(read_page_location(reader)?);
        }
        Ok(())
    })?;
    Ok(Some(locations))
}

/// Reads one entry of an offset index. A missing field becomes -1, which matches no page.
fn read_page_location(reader: &mut Reader<'_>) -> Result<PageLocation> {
    let [_, offset, size, first_row] = reader.read_numbers()?;
    Ok(PageLocation {
        offset: offset.unwrap_or(-1),
        size: size.unwrap_or(-1),
        first_row: first_row.unwrap_or(-1),
    })
}

/// Reads a chunk's bloom filter, if it has one.
pub(crate) fn read_bloom_filter<R: ChunkReader>(
    file: &R,
    chunk: &ColumnChunkMetaData,
) -> Result<Option<Sbbf>> {
    let Some(offset) = chunk.bloom_filter_offset() else {
        return Ok(None);
    };
    let rest_of_file = file.len().saturating_sub(offset as u64);
    let start = fetch(
        file,
        offset,
        rest_of_file.min(BLOOM_HEADER_READ_BYTES) as i32,
    )?;

    // After its size, the header has three unions. The format knows one algorithm, one hash and no
    // compression.
    let mut reader = Reader::new(&start);
    let [_, size] = reader.read_numbers_with(|reader, _, wire_type| {
        if !reader.rest().starts_with(FIRST_CHOICE_OF_UNION) {
            return damaged("a bloom filter is of no known kind");
        }
        reader.skip(wire_type, Shape::Any)
    })?;
    let header_size = start.len() - reader.rest().len();

    let Some(size) = size.and_then(|size| i32::try_from(size).ok()) else {
        return outside_the_file();
    };
    if size <= 0 || size % BLOOM_BLOCK_BYTES != 0 {
        return outside_the_file();
    }
    let bits = fetch(file, offset + header_size as i64, size)?;
    Ok(Some(Sbbf::new(&bits)))
}

/// Reads bytes that the footer points to, and fails unless they lie within the file.
fn fetch<R: ChunkReader>(file: &R, offset: i64, length: i32) -> Result<Bytes> {
    if offset < 0 || length < 0 || offset as u64 + length as u64 > file.len() {
        return outside_the_file();
    }
    file.get_bytes(offset as u64, length as usize)
}

fn outside_the_file<T>() -> Result<T> {
    damaged("the footer places an index or a bloom filter outside the file")
}
