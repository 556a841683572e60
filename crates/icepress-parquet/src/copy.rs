//! Takes over a column chunk as it is stored, with its statistics, page indexes and bloom filter.

use std::sync::Arc;

use parquet::basic::{ColumnOrder, Compression, Type as Physical};
use parquet::bloom_filter::Sbbf;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{ColumnChunkMetaData, OffsetIndexBuilder, ParquetMetaData};
use parquet::file::reader::ChunkReader;
use parquet::schema::types::ColumnDescPtr;

use crate::chunk::ClosedChunk;
use crate::column::ColumnOptions;
use crate::cursor::{fits, has_mergeable_pages};
use crate::order::{Extremes, Order};
use crate::page::{Kind, Pages};
use crate::thrift::{Reader, Shape};
use crate::values::Width;
use crate::{Result, damaged, footer};

/// A column chunk of an input, which may be fit to copy.
pub struct StoredChunk<'a, R> {
    /// A footer that was read with its statistics.
    pub footer: &'a ParquetMetaData,
    /// The number of the chunk's row group.
    pub row_group: usize,
    /// The number of its leaf column.
    pub leaf: usize,
    /// Holds at least the chunk's pages.
    pub pages: Arc<R>,
    /// Holds its indexes and its bloom filter.
    pub file: &'a R,
    /// Whether it is known to have no NaN, of which Parquet's statistics say nothing.
    pub lacks_nans: bool,
}

impl<R: ChunkReader + 'static> StoredChunk<'_, R> {
    /// Gives nothing if a copy would lack something that merging gives, or be in another codec.
    pub(crate) fn copy(
        &self,
        column: &ColumnDescPtr,
        options: &ColumnOptions,
    ) -> Result<Option<ClosedChunk>> {
        let group = self.footer.row_group(self.row_group);
        let (chunk, rows) = (group.column(self.leaf), group.num_rows());
        let is_fit = fits(chunk.column_descr(), column)
            && chunk.column_descr().max_def_level() == column.max_def_level()
            && has_mergeable_pages(chunk)
            && suits(chunk, options);
        let Some((nulls, extremes)) = is_fit.then(|| self.summary(chunk, column)).flatten() else {
            return Ok(None);
        };

        // Each data page's offset, size and first level.
        let (start, mut reader) = (
            chunk.byte_range().0 as i64,
            Pages::new(self.pages.clone(), chunk)?,
        );
        let (mut pages, mut places, mut offset, mut levels) = (Vec::new(), Vec::new(), start, 0);
        while let Some((header, stored)) = reader.next_stored()? {
            match header.kind {
                Kind::Dictionary if options.dictionary_bytes == 0 => return Ok(None),
                Kind::Dictionary if pages.is_empty() => {}
                Kind::Dictionary => return damaged("a column has an unexpected dictionary page"),
                _ if header.values == 0 => return Ok(None),
                _ => {
                    places.push([offset, header.size as i64, levels]);
                    levels += header.values as i64;
                }
            }
            offset += header.size as i64;
            pages.push(stored);
        }
        let is_flat = column.max_rep_level() == 0;
        if places.is_empty()
            || levels != chunk.num_values()
            || is_flat && levels != rows
            || levels < rows
        {
            return damaged("a column does not hold the values that the footer says");
        }
        // Only its own index tells where the rows of a repeated column start.
        if !is_flat {
            let Some(index) = footer::offset_index(self.file, chunk)? else {
                return Ok(None);
            };
            let starts = index.iter().map(|page| page[2]).chain([rows]);
            let agrees = index
                .iter()
                .map(|page| &page[..2])
                .eq(places.iter().map(|place| &place[..2]));
            if !agrees || index[0][2] != 0 || !starts.is_sorted_by(|a, b| a < b) {
                return Ok(None);
            }
            places = index;
        }
        let mut offsets = OffsetIndexBuilder::new();
        for (place, end) in places
            .iter()
            .zip(places.iter().skip(1).map(|next| next[2]).chain([rows]))
        {
            offsets.append_offset_and_size(place[0] - start, place[1] as i32);
            offsets.append_row_count(end - place[2]);
        }

        let data_start = places[0][0] - start;
        let mut metadata = ColumnChunkMetaData::builder(column.clone())
            .set_compression(chunk.compression())
            .set_encodings_mask(*chunk.encodings_mask())
            .set_total_compressed_size(chunk.compressed_size())
            .set_total_uncompressed_size(chunk.uncompressed_size().clamp(0, 1 << 48))
            .set_num_values(levels)
            .set_dictionary_page_offset((data_start > 0).then_some(0))
            .set_data_page_offset(data_start);
        if let Some(statistics) = chunk.statistics() {
            metadata = metadata.set_statistics(statistics.clone());
        }
        if let Some(counts) = chunk.page_encoding_stats() {
            metadata = metadata.set_page_encoding_stats(counts.clone());
        }
        let result = ColumnCloseResult {
            bytes_written: chunk.compressed_size() as u64,
            rows_written: rows as u64,
            metadata: metadata.build()?,
            bloom_filter: self.bloom_filter(chunk)?,
            column_index: footer::column_index(self.file, chunk, places.len())?,
            offset_index: Some(offsets.build()),
        };
        Ok(Some(ClosedChunk {
            pages,
            result,
            nulls,
            extremes,
        }))
    }

    /// The null count and the extremes, if the footer has them in a form that can be relied on.
    fn summary(
        &self,
        chunk: &ColumnChunkMetaData,
        column: &ColumnDescPtr,
    ) -> Option<(u64, Extremes)> {
        let (file, statistics) = (self.footer.file_metadata(), chunk.statistics()?);
        let (nulls, values) = (statistics.null_count_opt()?, chunk.num_values() as u64);
        let is_float = matches!(column.physical_type(), Physical::FLOAT | Physical::DOUBLE);
        let is_ordered =
            file.column_order(self.leaf) == ColumnOrder::TYPE_DEFINED_ORDER(column.sort_order());
        // Before it took Arrow's name, this writer compared decimals wrongly.
        let is_too_old = file
            .created_by()
            .is_some_and(|writer| writer.starts_with("parquet-cpp version"));
        let range = match statistics.min_bytes_opt().zip(statistics.max_bytes_opt()) {
            None if nulls == values => None,
            Some((min, max)) if nulls < values && !statistics.is_min_max_deprecated() => {
                Some((min, max))
            }
            _ => return None,
        };
        let (order, width) = (Order::of(column).ok()?, Width::of(column));
        let is_bound = |bound: &[u8]| {
            [Width::Variable, Width::Fixed(bound.len())].contains(&width) && !order.is_nan(bound)
        };
        let is_sound = range.is_none_or(|(min, max)| {
            is_bound(min) && is_bound(max) && order.compare(min, max).is_le()
        });
        (is_sound && is_ordered && !is_too_old && (self.lacks_nans || !is_float)).then(|| {
            (
                nulls,
                Extremes {
                    range: range.map(|(min, max)| (min.to_vec(), max.to_vec())),
                    nans: 0,
                },
            )
        })
    }

    fn bloom_filter(&self, chunk: &ColumnChunkMetaData) -> Result<Option<Sbbf>> {
        const FIRST_CHOICE: &[u8] = &[0x1c, 0, 0];
        let Some(offset) = chunk.bloom_filter_offset() else {
            return Ok(None);
        };
        let room = self.file.len().saturating_sub(offset as u64).min(64) as i32;
        let header = footer::fetch(self.file, Some(offset), Some(room))?.unwrap_or_default();
        let mut reader = Reader { rest: &header };
        // The format knows one algorithm, one hash and no compression.
        let [_, size] =
            reader.numbers(
                |reader, _, kind| match reader.rest.starts_with(FIRST_CHOICE) {
                    true => reader.pass(kind, Shape::Any),
                    false => damaged("a bloom filter is of no known kind"),
                },
            )?;
        let size = size
            .and_then(|size| i32::try_from(size).ok())
            .filter(|size| *size > 0 && size % 32 == 0);
        let bits = footer::fetch(
            self.file,
            Some(offset + (header.len() - reader.rest.len()) as i64),
            size.or(Some(-1)),
        )?;
        Ok(bits.map(|bits| Sbbf::new(&bits)))
    }
}

/// Whether a stored chunk is written as the options ask.
fn suits(chunk: &ColumnChunkMetaData, options: &ColumnOptions) -> bool {
    // Only its pages would show which of three framings a writer meant by `LZ4`.
    let has_codec =
        options.has_codec(chunk.compression()) && chunk.compression() != Compression::LZ4;
    let has_bloom_filter = options.bloom.is_none() || chunk.bloom_filter_offset().is_some();
    let is_exact = chunk.column_type() != Physical::BYTE_ARRAY
        || chunk
            .statistics()
            .is_some_and(|statistics| statistics.min_is_exact() && statistics.max_is_exact());
    has_codec
        && has_bloom_filter
        && options.has_statistics
        && (is_exact || !options.needs_exact_range)
}
