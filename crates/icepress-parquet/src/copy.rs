//! Takes over a column chunk as it is stored, with its statistics, page indexes and bloom filter.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{ColumnOrder, Compression, Type as PhysicalType};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, OffsetIndexBuilder, ParquetMetaData};
use parquet::file::page_index::offset_index::OffsetIndexMetaData;
use parquet::file::reader::ChunkReader;
use parquet::file::statistics::Statistics;
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use crate::chunk::ClosedChunk;
use crate::compatibility::{fits, has_mergeable_pages};
use crate::error::damaged;
use crate::indexes::{PageLocation, read_bloom_filter, read_column_index, read_offset_index};
use crate::options::ColumnOptions;
use crate::order::{Bounds, Extremes, Order, is_spatial};
use crate::page::Pages;
use crate::page_header::PageKind;
use crate::values::Width;

/// An input's claim about a chunk's uncompressed size is not checked, so it is cut to this.
const MAX_UNCOMPRESSED_SIZE: i64 = 1 << 48;

/// A column chunk of an input, which may be fit to copy.
pub struct StoredChunk<'a, R> {
    /// A footer that was read with its statistics.
    pub footer: &'a ParquetMetaData,
    /// The number of the chunk's row group.
    pub row_group: usize,
    /// The number of the chunk's leaf column.
    pub leaf: usize,
    /// A reader that holds at least the chunk's pages.
    pub pages: Arc<R>,
    /// A reader that holds the chunk's indexes and its bloom filter.
    pub file: &'a R,
    /// Whether the chunk is known to have no NaN, of which Parquet's statistics say nothing.
    pub lacks_nans: bool,
}

/// What the footer says about a chunk's values, where it can be relied on.
struct TrustedStatistics {
    nulls: u64,
    extremes: Extremes,
}

/// The pages of a chunk, as they are stored.
struct ChunkPages {
    /// Every page, the dictionary page among them.
    pages: Vec<Bytes>,
    /// Where each data page is. A page's first row is taken to be its first level, which is right
    /// only for a column that is not repeated.
    locations: Vec<PageLocation>,
    levels: i64,
}

impl<R: ChunkReader + 'static> StoredChunk<'_, R> {
    /// Copies the chunk for the output's `column`. Returns nothing if a copy would lack something
    /// that merging gives, or be in another codec.
    pub(crate) fn copy(
        &self,
        column: &ColumnDescPtr,
        options: &ColumnOptions,
    ) -> Result<Option<ClosedChunk>> {
        let row_group = self.footer.row_group(self.row_group);
        let chunk = row_group.column(self.leaf);
        let rows = row_group.num_rows();

        let can_copy = fits(chunk.column_descr(), column)
            && chunk.column_descr().max_def_level() == column.max_def_level()
            && has_mergeable_pages(chunk)
            && meets_options(chunk, options)
            // Java gives these a least and a greatest value, which the spec forbids.
            && !is_spatial(column);
        if !can_copy {
            return Ok(None);
        }
        let Some(statistics) = self.trusted_statistics(chunk, column) else {
            return Ok(None);
        };
        let Some(ChunkPages {
            pages,
            mut locations,
            levels,
        }) = self.read_pages(chunk, options)?
        else {
            return Ok(None);
        };

        let is_flat = column.max_rep_level() == 0;
        let levels_match_rows = if is_flat {
            levels == rows
        } else {
            levels >= rows
        };
        if locations.is_empty() || levels != chunk.num_values() || !levels_match_rows {
            return damaged("a column does not hold the values that the footer says");
        }

        // Only its own offset index tells where the rows of a repeated column start.
        if !is_flat {
            let Some(index) = read_offset_index(self.file, chunk)? else {
                return Ok(None);
            };
            if !index_matches_pages(&index, &locations, rows) {
                return Ok(None);
            }
            locations = index;
        }

        let chunk_start = start_of(chunk);
        let data_page_offset = locations[0].offset - chunk_start;
        let result = ColumnCloseResult {
            bytes_written: chunk.compressed_size() as u64,
            rows_written: rows as u64,
            metadata: copy_metadata(chunk, column, data_page_offset)?,
            bloom_filter: read_bloom_filter(self.file, chunk)?,
            column_index: read_column_index(self.file, chunk, locations.len())?,
            offset_index: Some(build_offset_index(&locations, chunk_start, rows)),
        };
        Ok(Some(ClosedChunk {
            pages,
            result,
            nulls: statistics.nulls,
            extremes: statistics.extremes,
        }))
    }

    /// Reads the chunk's pages and verifies their checksums. Returns nothing if there is an empty
    /// data page, or a dictionary that the options forbid.
    fn read_pages(
        &self,
        chunk: &ColumnChunkMetaData,
        options: &ColumnOptions,
    ) -> Result<Option<ChunkPages>> {
        let mut offset = start_of(chunk);
        let mut reader = Pages::new(self.pages.clone(), chunk)?;
        let mut pages = Vec::new();
        let mut locations = Vec::new();
        let mut levels = 0;

        while let Some((header, stored)) = reader.next_stored()? {
            let size = header.page_size as i64;
            if header.kind == PageKind::Dictionary {
                if options.dictionary_bytes == 0 {
                    return Ok(None);
                }
                if !pages.is_empty() {
                    return damaged("a column has an unexpected dictionary page");
                }
            } else {
                if header.values == 0 {
                    return Ok(None);
                }
                locations.push(PageLocation {
                    offset,
                    size,
                    first_row: levels,
                });
                levels += header.values as i64;
            }
            offset += size;
            pages.push(stored);
        }
        Ok(Some(ChunkPages {
            pages,
            locations,
            levels,
        }))
    }

    /// Returns the null count and the extremes, if the footer has them in a form that can be relied
    /// on.
    fn trusted_statistics(
        &self,
        chunk: &ColumnChunkMetaData,
        column: &ColumnDescriptor,
    ) -> Option<TrustedStatistics> {
        let statistics = chunk.statistics()?;
        let nulls = statistics.null_count_opt()?;
        let values = chunk.num_values() as u64;

        let file = self.footer.file_metadata();
        let has_expected_order =
            file.column_order(self.leaf) == ColumnOrder::TYPE_DEFINED_ORDER(column.sort_order());
        // Before it took Arrow's name, this writer compared decimals wrongly.
        let writer_is_too_old = file
            .created_by()
            .is_some_and(|writer| writer.starts_with("parquet-cpp version"));
        let is_float = matches!(
            column.physical_type(),
            PhysicalType::FLOAT | PhysicalType::DOUBLE
        );
        let may_have_nans = is_float && !self.lacks_nans;
        if !has_expected_order || writer_is_too_old || may_have_nans {
            return None;
        }

        // There must be bounds exactly if there is a value.
        let order = Order::of(column).ok()?;
        let has_bounds =
            statistics.min_bytes_opt().is_some() && statistics.max_bytes_opt().is_some();
        let range = if nulls < values {
            Some(valid_bounds(statistics, order, Width::of(column))?)
        } else if nulls == values && !has_bounds {
            None
        } else {
            return None;
        };

        Some(TrustedStatistics {
            nulls,
            extremes: Extremes { range, nans: 0 },
        })
    }
}

/// Returns the bounds in `statistics`, if it has both, in the current fields, and they make sense.
fn valid_bounds(statistics: &Statistics, order: Order, width: Width) -> Option<Bounds> {
    let min = statistics.min_bytes_opt()?;
    let max = statistics.max_bytes_opt()?;
    if statistics.is_min_max_deprecated() {
        return None;
    }

    for bound in [min, max] {
        let has_right_length = width == Width::Variable || width == Width::Fixed(bound.len());
        if !has_right_length || order.is_nan(bound) {
            return None;
        }
    }
    if order.compare(min, max).is_gt() {
        return None;
    }
    Some(Bounds::new(min, max))
}

/// Whether a stored chunk is written as the options ask.
fn meets_options(chunk: &ColumnChunkMetaData, options: &ColumnOptions) -> bool {
    // Only the pages would show which of three framings a writer meant by `LZ4`.
    let codec = chunk.compression();
    let meets_codec = options.has_codec(codec) && codec != Compression::LZ4;
    let meets_bloom = options.bloom.is_none() || chunk.bloom_filter_offset().is_some();
    let meets_range = !options.needs_exact_range || has_exact_bounds(chunk);
    meets_codec && meets_bloom && meets_range && options.has_statistics
}

/// Whether a chunk's writer is known not to have shortened its bounds.
fn has_exact_bounds(chunk: &ColumnChunkMetaData) -> bool {
    if chunk.column_type() != PhysicalType::BYTE_ARRAY {
        return true;
    }
    chunk
        .statistics()
        .is_some_and(|statistics| statistics.min_is_exact() && statistics.max_is_exact())
}

/// Whether an offset index lists exactly these pages, and gives each at least one of `rows` rows.
fn index_matches_pages(index: &[PageLocation], pages: &[PageLocation], rows: i64) -> bool {
    let place = |page: &PageLocation| (page.offset, page.size);
    let has_same_places = index.iter().map(place).eq(pages.iter().map(place));
    let starts_at_first_row = index.first().is_some_and(|page| page.first_row == 0);
    let row_boundaries = index.iter().map(|page| page.first_row).chain([rows]);
    has_same_places && starts_at_first_row && row_boundaries.is_sorted_by(|a, b| a < b)
}

/// Builds an offset index whose offsets count from `chunk_start`.
fn build_offset_index(pages: &[PageLocation], chunk_start: i64, rows: i64) -> OffsetIndexMetaData {
    let mut index = OffsetIndexBuilder::new();
    for (number, page) in pages.iter().enumerate() {
        let end_row = pages.get(number + 1).map_or(rows, |next| next.first_row);
        index.append_offset_and_size(page.offset - chunk_start, page.size as i32);
        index.append_row_count(end_row - page.first_row);
    }
    index.build()
}

/// Makes the metadata of a copy of `chunk`, with offsets that count from the chunk's start.
fn copy_metadata(
    chunk: &ColumnChunkMetaData,
    column: &ColumnDescPtr,
    data_page_offset: i64,
) -> Result<ColumnChunkMetaData> {
    let dictionary_page_offset = if data_page_offset > 0 { Some(0) } else { None };
    let uncompressed_size = chunk.uncompressed_size().clamp(0, MAX_UNCOMPRESSED_SIZE);

    let mut metadata = ColumnChunkMetaData::builder(column.clone())
        .set_compression(chunk.compression())
        .set_encodings_mask(*chunk.encodings_mask())
        .set_total_compressed_size(chunk.compressed_size())
        .set_total_uncompressed_size(uncompressed_size)
        .set_num_values(chunk.num_values())
        .set_dictionary_page_offset(dictionary_page_offset)
        .set_data_page_offset(data_page_offset);
    if let Some(statistics) = chunk.statistics() {
        metadata = metadata.set_statistics(statistics.clone());
    }
    if let Some(encoding_stats) = chunk.page_encoding_stats() {
        metadata = metadata.set_page_encoding_stats(encoding_stats.clone());
    }
    metadata.build()
}

/// The offset of a chunk's first page in its file.
fn start_of(chunk: &ColumnChunkMetaData) -> i64 {
    let (start, _length) = chunk.byte_range();
    start as i64
}
