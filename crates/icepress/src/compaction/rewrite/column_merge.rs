//! Merges a batch of rows, or copies a row group, each column on its own core.

use std::ops::Range;
use std::sync::Arc;

use icepress_parquet::StoredChunk;
use parquet::file::metadata::ParquetMetaData;
use rayon::prelude::*;

use super::chunk_rewriter::ChunkRewriter;
use super::segment::{Segment, SegmentData};
use super::segment_column::{SegmentColumn, lost_place};
use crate::data::read::Source;
use crate::data::write::{Leaves, OutputColumn};
use crate::runtime::error::{Error, OrCorrupt, Result};

/// The most slices in one batch. Each holds its file's parsed footer in memory.
pub(super) const MAX_BATCH_SLICES: usize = 256;

/// Some rows of a segment. A segment that is too large for one batch continues in the next.
pub(super) struct SegmentSlice {
    pub segment: Arc<Segment>,
    /// The positions of the rows in their input.
    pub rows: Range<u64>,
    /// How many of the rows are written.
    pub kept_rows: u64,
}

/// The rest of one column of the segment in whose middle the last batch ended, if it did.
#[derive(Default)]
pub(super) struct UnfinishedColumn(Option<SegmentColumn>);

/// What the columns of a row group that is being copied share.
struct RowGroupCopy<'a> {
    rewriter: &'a ChunkRewriter,
    /// The input's footer, with its statistics.
    footer: &'a ParquetMetaData,
    /// The number of the row group in the input.
    row_group: usize,
    pages: &'a Source,
    /// The whole input, for its page indexes and bloom filters.
    file: Source,
}

impl UnfinishedColumn {
    /// One for each column, before the first batch.
    pub(super) fn for_each_column(rewriter: &ChunkRewriter) -> Vec<Self> {
        let columns = rewriter.layout.columns.iter();
        columns.map(|_| Self::default()).collect()
    }

    /// Appends this column of a batch's slices to `leaves`, and is left ready for the next batch.
    pub(super) fn append_slices(
        &mut self,
        rewriter: &ChunkRewriter,
        slices: &[SegmentSlice],
        column: usize,
        leaves: &mut dyn Leaves,
    ) -> Result<()> {
        for slice in slices {
            let segment = &slice.segment;
            let mut values = if slice.rows.start == segment.first_row {
                SegmentColumn::new(segment.clone(), column)
            } else {
                self.0.take().ok_or_else(lost_place)?
            };
            values.append_to(rewriter, leaves, slice.kept_rows, &rewriter.cursor_memory)?;

            let segment_goes_on = slice.rows.end < segment.rows.end;
            self.0 = segment_goes_on.then_some(values);
        }
        Ok(())
    }
}

/// Appends the slices to the columns of the open row group, and compresses the pages that fill.
pub(super) fn merge_batch(
    rewriter: &ChunkRewriter,
    slices: &[SegmentSlice],
    columns: Vec<OutputColumn<'_>>,
    unfinished: &mut [UnfinishedColumn],
) -> Result<()> {
    columns
        .into_par_iter()
        .zip(unfinished)
        .enumerate()
        .with_max_len(1)
        .try_for_each(|(column, (mut output, unfinished))| {
            unfinished.append_slices(rewriter, slices, column, &mut output)?;
            output.compress().map_err(Error::other)
        })
}

/// Makes a whole row group of a segment that drops no row. Leaves that cannot be copied are merged.
pub(super) fn copy_row_group(
    rewriter: &ChunkRewriter,
    segment: &Arc<Segment>,
    columns: Vec<OutputColumn<'_>>,
) -> Result<()> {
    let reader = &segment.input.reader;
    let SegmentData::RowGroup(group, pages) = &segment.data else {
        return Err(lost_place());
    };
    let file = reader.parquet().ok_or_else(lost_place)?;
    let copy = RowGroupCopy {
        rewriter,
        footer: file
            .with_statistics()
            .map_err(|error| reader.explain(error))?,
        row_group: group.number,
        pages,
        file: reader.source.for_small_reads_at_two_places(),
    };

    columns
        .into_par_iter()
        .enumerate()
        .with_max_len(1)
        .try_for_each(|(column, mut output)| copy.copy_column(segment, column, &mut output))
}

impl RowGroupCopy<'_> {
    fn copy_column(
        &self,
        segment: &Arc<Segment>,
        column: usize,
        output: &mut OutputColumn<'_>,
    ) -> Result<()> {
        let rewriter = self.rewriter;
        let memory = &rewriter.cursor_memory;
        let rows = segment.row_count();
        let mut values = SegmentColumn::new(segment.clone(), column);
        let Some(stored_leaves) = &segment.input.mergeable_leaves[column] else {
            return values.append_to(rewriter, output, rows, memory);
        };

        let data_file = &rewriter.entry(segment.input.number).file;
        let fields = rewriter.layout.columns[column].leaves();
        for (leaf, (&stored_leaf, (field, _))) in stored_leaves.iter().zip(fields).enumerate() {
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
            let outcome = match output.copy(leaf, &column_chunk).or_corrupt() {
                Ok(true) => Ok(()),
                Ok(false) => values.append_stored_leaf(output, leaf, rows, memory),
                Err(error) => Err(error),
            };
            outcome.map_err(|error| values.explain(rewriter, error))?;
        }
        Ok(())
    }
}
