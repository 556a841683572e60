//! Merges a batch of rows into the output, or copies a row group, each column on its own core.
//!
//! A *column* is a top-level field of the table, and is named by its index in the output's layout.
//! Parquet stores it as one *leaf* for each primitive field in it.

use std::ops::Range;
use std::sync::Arc;

use icepress_parquet::{ChunkCursor, ColumnMerger, StoredChunk};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use rayon::prelude::*;

use super::chunk_rewriter::ChunkRewriter;
use super::open_input::check_required;
use super::row_lineage::with_lineage;
use super::segment::{Segment, SegmentData};
use crate::data::read::{Arrays, Source};
use crate::runtime::error::{Error, OrCorrupt, Result};

/// Some rows of a segment. A segment that is too large for one batch continues in the next.
pub(super) struct SegmentSlice {
    pub segment: Arc<Segment>,
    /// The positions of the rows in their input.
    pub rows: Range<u64>,
    /// How many of the rows are written.
    pub kept_rows: u64,
}

/// The values of one column of one segment that are still to be written.
pub(super) struct SegmentColumn {
    /// A cursor for each leaf, over its stored pages or over pages that were encoded from Arrow.
    cursors: Vec<ChunkCursor>,
    /// What is left to encode, if the column goes through Arrow.
    unencoded: Option<UnencodedArrays>,
}

struct UnencodedArrays {
    /// Batches that each hold the one column.
    batches: Arrays,
    /// The position in the input at which the next batch starts.
    next_row: u64,
}

/// What the columns of a row group that is being copied share.
struct RowGroupCopy<'a> {
    rewriter: &'a ChunkRewriter,
    segment: &'a Segment,
    /// The input's footer, with its statistics.
    footer: &'a ParquetMetaData,
    /// The number of the row group in the input.
    row_group: usize,
    pages: &'a Source,
    /// The whole input, for its page indexes and bloom filters.
    file: Source,
}

/// Appends the slices to the leaves of the open row group, and compresses the pages that fill.
///
/// For each column, `unfinished` has the rest of the segment in whose middle the last batch ended.
/// It is left ready for the next batch.
pub(super) fn merge_batch(
    rewriter: &ChunkRewriter,
    slices: &[SegmentSlice],
    leaves: &mut [ColumnMerger],
    unfinished: &mut [Option<SegmentColumn>],
) -> Result<()> {
    leaves_by_column(rewriter, leaves)
        .into_par_iter()
        .zip(unfinished)
        .enumerate()
        .with_max_len(1)
        .try_for_each(|(column, (leaves, unfinished))| {
            for slice in slices {
                merge_slice(rewriter, slice, column, leaves, unfinished)
                    .map_err(|error| explain(rewriter, &slice.segment, column, error))?;
            }
            compress(leaves)
        })
}

/// Makes a whole row group of a segment that drops no row. Leaves that cannot be copied are merged.
pub(super) fn copy_row_group(
    rewriter: &ChunkRewriter,
    segment: &Segment,
    leaves: &mut [ColumnMerger],
) -> Result<()> {
    let reader = &segment.input.reader;
    let SegmentData::RowGroup(group, pages) = &segment.data else {
        return Err(lost_place());
    };
    let file = reader.parquet().ok_or_else(lost_place)?;
    let copy = RowGroupCopy {
        rewriter,
        segment,
        footer: file
            .with_statistics()
            .map_err(|error| reader.explain(error))?,
        row_group: group.number,
        pages,
        file: reader.source.for_small_reads_at_two_places(),
    };

    leaves_by_column(rewriter, leaves)
        .into_par_iter()
        .enumerate()
        .with_max_len(1)
        .try_for_each(|(column, leaves)| {
            copy.copy_column(column, leaves)
                .map_err(|error| explain(rewriter, segment, column, error))
        })
}

/// Splits the leaves of an output file into those of each column.
pub(super) fn leaves_by_column<'a>(
    rewriter: &ChunkRewriter,
    mut leaves: &'a mut [ColumnMerger],
) -> Vec<&'a mut [ColumnMerger]> {
    let ranges = rewriter.layout.leaves.iter();
    ranges
        .filter_map(|range| leaves.split_off_mut(..range.len()))
        .collect()
}

/// Compresses the finished pages of some leaves.
pub(super) fn compress(leaves: &mut [ColumnMerger]) -> Result<()> {
    for leaf in leaves {
        leaf.compress().map_err(Error::other)?;
    }
    Ok(())
}

/// Appends one column of a slice to that column's leaves.
fn merge_slice(
    rewriter: &ChunkRewriter,
    slice: &SegmentSlice,
    column: usize,
    leaves: &mut [ColumnMerger],
    unfinished: &mut Option<SegmentColumn>,
) -> Result<()> {
    let segment = &slice.segment;
    let starts_segment = slice.rows.start == segment.rows.start;
    let mut values = if starts_segment {
        SegmentColumn::open(rewriter, segment, column)?
    } else {
        unfinished.take().ok_or_else(lost_place)?
    };

    values.append_to(leaves, slice.kept_rows as usize, rewriter, segment, column)?;

    let segment_goes_on = slice.rows.end < segment.rows.end;
    *unfinished = segment_goes_on.then_some(values);
    Ok(())
}

impl RowGroupCopy<'_> {
    fn copy_column(&self, column: usize, leaves: &mut [ColumnMerger]) -> Result<()> {
        let Self {
            rewriter, segment, ..
        } = *self;
        let rows = segment.row_count() as usize;
        let mut values = SegmentColumn::open(rewriter, segment, column)?;
        let Some(stored_leaves) = &segment.input.mergeable_leaves[column] else {
            return values.append_to(leaves, rows, rewriter, segment, column);
        };

        let data_file = &rewriter.entry(segment.input.number).file;
        let fields = rewriter.layout.columns[column].leaves();
        let inputs = stored_leaves.iter().zip(fields);
        let outputs = leaves.iter_mut().zip(&mut values.cursors);
        for ((&stored_leaf, (field, _)), (merger, cursor)) in inputs.zip(outputs) {
            let column_chunk = StoredChunk {
                footer: self.footer,
                row_group: self.row_group,
                leaf: stored_leaf,
                pages: Arc::new(self.pages.clone()),
                file: &self.file,
                lacks_nans: field
                    .id
                    .is_some_and(|id| data_file.column(id).nans == Some(0)),
            };
            let is_copied = merger.copy(&column_chunk).or_corrupt()?;
            if !is_copied {
                merger.append(cursor, rows).or_corrupt()?;
            }
        }
        Ok(())
    }
}

impl SegmentColumn {
    /// Starts at the first row of a segment. Pages are merged if they can be, and else decoded.
    fn open(rewriter: &ChunkRewriter, segment: &Segment, column: usize) -> Result<Self> {
        let reader = &segment.input.reader;
        let batches: Arrays = match &segment.data {
            SegmentData::RowGroup(group, source) => {
                if let Some(file) = reader.parquet()
                    && let Some(stored_leaves) = &segment.input.mergeable_leaves[column]
                {
                    return Self::of_stored_pages(
                        segment,
                        file.group(group),
                        source,
                        stored_leaves,
                    );
                }
                reader.read_group(source, group, &rewriter.layout.columns[column..=column])?
            }
            SegmentData::Arrays(arrays) => {
                let only_batch = vec![arrays[column].clone()];
                Box::new([Ok(only_batch)].into_iter())
            }
            SegmentData::Dropped => return Err(lost_place()),
        };

        Ok(Self {
            cursors: Vec::new(),
            unencoded: Some(UnencodedArrays {
                batches,
                next_row: segment.rows.start,
            }),
        })
    }

    fn of_stored_pages(
        segment: &Segment,
        row_group: &RowGroupMetaData,
        source: &Source,
        stored_leaves: &[usize],
    ) -> Result<Self> {
        let rows = segment.row_count() as usize;
        let mut cursors = Vec::with_capacity(stored_leaves.len());
        for &leaf in stored_leaves {
            let column_chunk = row_group.column(leaf);
            let (start, length) = column_chunk.byte_range();
            // Each leaf is one stream, and all those of the row group share the source's memory.
            let pages = Arc::new(source.part(1, row_group.num_columns(), start + length));

            let mut cursor = ChunkCursor::new(pages, column_chunk, rows).or_corrupt()?;
            if let Some(mask) = &segment.kept_mask {
                cursor = cursor.keeping(mask.clone()).or_corrupt()?;
            }
            cursors.push(cursor);
        }

        Ok(Self {
            cursors,
            unencoded: None,
        })
    }

    /// Appends the next `rows` of the rows that are written to the column's leaves.
    fn append_to(
        &mut self,
        leaves: &mut [ColumnMerger],
        mut rows: usize,
        rewriter: &ChunkRewriter,
        segment: &Segment,
        column: usize,
    ) -> Result<()> {
        while rows > 0 {
            let available = self.cursors.first().map_or(0, ChunkCursor::rows_left);
            if available == 0 {
                self.encode_next_array(rewriter, segment, column)?;
                continue;
            }

            let taken = rows.min(available);
            for (cursor, leaf) in self.cursors.iter_mut().zip(leaves.iter_mut()) {
                leaf.append(cursor, taken).or_corrupt()?;
            }
            rows -= taken;
        }
        Ok(())
    }

    /// Encodes the column's next array as plain pages, and points the cursors at them.
    fn encode_next_array(
        &mut self,
        rewriter: &ChunkRewriter,
        segment: &Segment,
        column: usize,
    ) -> Result<()> {
        let unencoded = self.unencoded.as_mut().ok_or_else(too_few_rows)?;
        let batch = unencoded.batches.next().transpose()?;
        let array = batch
            .and_then(|mut arrays| arrays.pop())
            .ok_or_else(too_few_rows)?;
        let rows = unencoded.next_row..unencoded.next_row + array.len() as u64;
        unencoded.next_row = rows.end;

        let input = &segment.input;
        let field = &rewriter.layout.columns[column];
        let array = with_lineage(field.id, array, rewriter.entry(input.number), rows.start);
        let mut kept = input.without_dropped(rows, vec![array])?;
        let array = kept.pop().ok_or_else(too_few_rows)?;
        check_required(field, &array)?;

        self.cursors = rewriter.layout.encoders[column].encode(array)?;
        Ok(())
    }
}

/// Makes an error name the input and the column in which it was met.
fn explain(rewriter: &ChunkRewriter, segment: &Segment, column: usize, error: Error) -> Error {
    let subject = format!("column {}", rewriter.layout.columns[column].name());
    segment.input.reader.explain(error.about(&subject))
}

fn too_few_rows() -> Error {
    Error::corrupt("a column has fewer rows than its row group")
}

/// The error for a state that only a bug could bring about.
fn lost_place() -> Error {
    Error::other("the merge lost its place in the file")
}
