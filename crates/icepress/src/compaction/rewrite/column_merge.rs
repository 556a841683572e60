//! Merges a batch of rows into the output, or copies a row group, each column on its own core.

use std::ops::Range;
use std::sync::Arc;

use icepress_parquet::{ChunkCursor, ColumnMerger, StoredChunk};
use rayon::prelude::*;

use super::chunk_rewriter::ChunkRewriter;
use super::open_input::{check_required, with_lineage};
use super::segment::{Body, Unit};
use crate::data::read::Arrays;
use crate::runtime::error::{Error, OrCorrupt, Result};

/// Some rows of a unit. A unit that is too large for one batch continues in the next.
pub(super) struct Slice {
    pub unit: Arc<Unit>,
    pub rows: Range<u64>,
    /// How many of them are written.
    pub kept: u64,
}

/// The rows of one column of one unit that are written, as a cursor for each leaf.
pub(super) struct Feed {
    cursors: Vec<ChunkCursor>,
    /// What a column that goes through Arrow still has to encode, and the position of its next row.
    arrays: Option<(Arrays, u64)>,
}

/// `carried` has, for each column, the feed of the unit that the last batch ended in.
pub(super) fn merge(
    job: &ChunkRewriter,
    slices: &[Slice],
    leaves: &mut [ColumnMerger],
    carried: &mut [Option<Feed>],
) -> Result<()> {
    split_leaves(job, leaves)
        .into_par_iter()
        .zip(carried)
        .enumerate()
        .with_max_len(1)
        .try_for_each(|(column, (leaves, carried))| {
            for Slice { unit, rows, kept } in slices {
                let mut merge = || {
                    let mut feed = if rows.start == unit.rows.start {
                        Feed::open(job, unit, column)?
                    } else {
                        carried.take().ok_or_else(lost_place)?
                    };
                    feed.advance(job, unit, column, *kept as usize, leaves)?;
                    *carried = (rows.end < unit.rows.end).then_some(feed);
                    Ok(())
                };
                merge().map_err(|error| explain(job, unit, column, error))?;
            }
            leaves
                .iter_mut()
                .try_for_each(ColumnMerger::compress)
                .map_err(Error::other)
        })
}

/// Makes a whole row group of a unit that drops no row. The leaves that cannot be copied are merged.
pub(super) fn copy(job: &ChunkRewriter, unit: &Unit, leaves: &mut [ColumnMerger]) -> Result<()> {
    let (reader, rows) = (
        &unit.input.reader,
        (unit.rows.end - unit.rows.start) as usize,
    );
    let (Body::RowGroup(group, source), Some(file)) = (&unit.body, reader.parquet()) else {
        return Err(lost_place());
    };
    let footer = file
        .with_statistics()
        .map_err(|error| reader.explain(error))?;
    let (entry, extras) = (
        &job.chunk.inputs[unit.input.number].entry,
        reader.source.part(2, usize::MAX, u64::MAX),
    );
    let copy_column = |column: usize, leaves: &mut [ColumnMerger]| {
        let mut feed = Feed::open(job, unit, column)?;
        let Some(stored) = &unit.input.mergeable[column] else {
            return feed.advance(job, unit, column, rows, leaves);
        };
        let fields = job.layout.columns[column].leaves();
        for (((merger, cursor), &leaf), (field, _)) in leaves
            .iter_mut()
            .zip(&mut feed.cursors)
            .zip(stored)
            .zip(fields)
        {
            let lacks_nans = field
                .id
                .is_some_and(|id| entry.file.column(id).nans == Some(0));
            let pages = Arc::new(source.clone());
            let chunk = StoredChunk {
                footer,
                row_group: group.number,
                leaf,
                pages,
                file: &extras,
                lacks_nans,
            };
            if !merger.copy(&chunk).or_corrupt()? {
                merger.append(cursor, rows).or_corrupt()?;
            }
        }
        Ok(())
    };
    split_leaves(job, leaves)
        .into_par_iter()
        .enumerate()
        .with_max_len(1)
        .try_for_each(|(column, leaves)| {
            copy_column(column, leaves).map_err(|error| explain(job, unit, column, error))
        })
}

/// The leaves of each column.
pub(super) fn split_leaves<'a>(
    job: &ChunkRewriter,
    mut leaves: &'a mut [ColumnMerger],
) -> Vec<&'a mut [ColumnMerger]> {
    job.layout
        .leaves
        .iter()
        .filter_map(|range| leaves.split_off_mut(..range.len()))
        .collect()
}

impl Feed {
    fn open(job: &ChunkRewriter, unit: &Unit, column: usize) -> Result<Self> {
        let reader = &unit.input.reader;
        let arrays = match (&unit.body, reader.parquet(), &unit.input.mergeable[column]) {
            (Body::RowGroup(group, source), Some(file), Some(stored)) => {
                let (footer, rows) = (
                    file.group(group),
                    (group.rows.end - group.rows.start) as usize,
                );
                let cursors = stored.iter().map(|&leaf| {
                    let (start, length) = footer.column(leaf).byte_range();
                    let pages = Arc::new(source.part(1, footer.num_columns(), start + length));
                    let cursor = ChunkCursor::new(pages, footer.column(leaf), rows)?;
                    unit.kept
                        .iter()
                        .cloned()
                        .try_fold(cursor, ChunkCursor::keeping)
                });
                return Ok(Self {
                    cursors: cursors.collect::<Result<_, _>>().or_corrupt()?,
                    arrays: None,
                });
            }
            (Body::RowGroup(group, source), ..) => {
                reader.read_group(source, group, &job.layout.columns[column..=column])?
            }
            (Body::Arrays(arrays), ..) => Box::new([Ok(vec![arrays[column].clone()])].into_iter()),
            (Body::Dropped, ..) => return Err(lost_place()),
        };
        Ok(Self {
            cursors: Vec::new(),
            arrays: Some((arrays, unit.rows.start)),
        })
    }

    fn advance(
        &mut self,
        job: &ChunkRewriter,
        unit: &Unit,
        column: usize,
        mut rows: usize,
        leaves: &mut [ColumnMerger],
    ) -> Result<()> {
        while rows > 0 {
            let taken = rows.min(self.cursors.first().map_or(0, ChunkCursor::rows_left));
            if taken == 0 {
                self.refill(job, unit, column)?;
                continue;
            }
            let mut pairs = self.cursors.iter_mut().zip(leaves.iter_mut());
            pairs
                .try_for_each(|(cursor, leaf)| leaf.append(cursor, taken))
                .or_corrupt()?;
            rows -= taken;
        }
        Ok(())
    }

    fn refill(&mut self, job: &ChunkRewriter, unit: &Unit, column: usize) -> Result<()> {
        let too_few = || Error::corrupt("a column has fewer rows than its row group");
        let (arrays, next_row) = self.arrays.as_mut().ok_or_else(too_few)?;
        let array = arrays
            .next()
            .transpose()?
            .and_then(|mut arrays| arrays.pop())
            .ok_or_else(too_few)?;
        let rows = *next_row..*next_row + array.len() as u64;
        *next_row = rows.end;
        let entry = &job.chunk.inputs[unit.input.number].entry;
        let array = with_lineage(job.layout.columns[column].id, array, entry, rows.start);
        let array = unit
            .input
            .without_dropped(rows, vec![array])?
            .pop()
            .ok_or_else(too_few)?;
        check_required(&job.layout.columns[column], &array)?;
        self.cursors = job.layout.encoders[column].encode(array)?;
        Ok(())
    }
}

fn explain(job: &ChunkRewriter, unit: &Unit, column: usize, error: Error) -> Error {
    unit.input
        .reader
        .explain(error.about(&format!("column {}", job.layout.columns[column].name())))
}

fn lost_place() -> Error {
    Error::other("the merge lost its place in the file")
}
