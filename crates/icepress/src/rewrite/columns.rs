//! Merges a batch of rows into the output, each column on its own core.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array};
use icepress_parquet::{ChunkCursor, ColumnMerger};
use rayon::prelude::*;

use super::job::Job;
use super::unit::{Body, Unit};
use crate::error::{Error, OrCorrupt, Result};
use crate::manifest::Entry;
use crate::read::Arrays;
use crate::write::{LAST_UPDATED_SEQUENCE_NUMBER, ROW_ID};

/// Some rows of a unit. A unit that is too large for one batch continues in the next.
pub(super) struct Slice {
    pub unit: Arc<Unit>,
    pub rows: Range<u64>,
}

/// One column of one unit, as a cursor for each leaf.
pub(super) struct Feed {
    cursors: Vec<ChunkCursor>,
    /// What a column that goes through Arrow still has to encode, and the position of its next row.
    arrays: Option<(Arrays, u64)>,
}

/// A stretch of rows that are all written, or all dropped.
#[derive(Clone, Copy)]
struct Run {
    is_kept: bool,
    rows: usize,
}

/// `carried` has, for each column, the feed of the unit that the last batch ended in.
pub(super) fn merge(
    job: &Job,
    slices: &[Slice],
    leaves: &mut [ColumnMerger],
    carried: &mut [Option<Feed>],
) -> Result<()> {
    let runs: Vec<Vec<Run>> = slices.iter().map(runs_of).collect();
    split_leaves(job, leaves).into_par_iter().zip(carried).enumerate().with_max_len(1).try_for_each(
        |(column, (leaves, carried))| {
            for (slice, runs) in slices.iter().zip(&runs) {
                let unit = &slice.unit;
                let mut copy = || {
                    let mut feed = if slice.rows.start == unit.rows.start {
                        Feed::open(job, unit, column)?
                    } else {
                        carried.take().ok_or_else(lost_place)?
                    };
                    runs.iter().try_for_each(|&run| feed.advance(job, unit, column, run, leaves))?;
                    *carried = (slice.rows.end < unit.rows.end).then_some(feed);
                    Ok(())
                };
                let name = job.layout.columns[column].name();
                copy().map_err(|error: Error| unit.input.reader.explain(error.about(&format!("column {name}"))))?;
            }
            leaves.iter_mut().try_for_each(ColumnMerger::compress).map_err(Error::other)
        },
    )
}

/// The leaves of each column.
pub(super) fn split_leaves<'a>(job: &Job, mut leaves: &'a mut [ColumnMerger]) -> Vec<&'a mut [ColumnMerger]> {
    job.layout.leaves.iter().filter_map(|range| leaves.split_off_mut(..range.len())).collect()
}

impl Feed {
    fn open(job: &Job, unit: &Unit, column: usize) -> Result<Self> {
        let reader = &unit.input.reader;
        let arrays = match (&unit.body, reader.parquet(), &unit.input.mergeable[column]) {
            (Body::RowGroup(group, source), Some(file), Some(stored)) => {
                let (footer, rows) = (file.group(group), (group.rows.end - group.rows.start) as usize);
                let cursors = stored.iter().map(|&leaf| {
                    let (start, length) = footer.column(leaf).byte_range();
                    ChunkCursor::new(
                        Arc::new(source.part(1, footer.num_columns(), start + length)),
                        footer.column(leaf),
                        rows,
                    )
                    .or_corrupt()
                });
                return Ok(Self { cursors: cursors.collect::<Result<_>>()?, arrays: None });
            }
            (Body::RowGroup(group, source), ..) => {
                reader.read_group(source, group, &job.layout.columns[column..=column])?
            }
            (Body::Arrays(arrays), ..) => Box::new([Ok(vec![arrays[column].clone()])].into_iter()),
            (Body::Dropped, ..) => return Err(lost_place()),
        };
        Ok(Self { cursors: Vec::new(), arrays: Some((arrays, unit.rows.start)) })
    }

    #[inline]
    fn advance(
        &mut self,
        job: &Job,
        unit: &Unit,
        column: usize,
        mut run: Run,
        leaves: &mut [ColumnMerger],
    ) -> Result<()> {
        while run.rows > 0 {
            let rows = run.rows.min(self.cursors.first().map_or(0, ChunkCursor::rows_left));
            if rows == 0 {
                self.refill(job, unit, column)?;
                continue;
            }
            for (cursor, leaf) in self.cursors.iter_mut().zip(leaves.iter_mut()) {
                if run.is_kept { leaf.append(cursor, rows) } else { cursor.skip(rows) }.or_corrupt()?;
            }
            run.rows -= rows;
        }
        Ok(())
    }

    fn refill(&mut self, job: &Job, unit: &Unit, column: usize) -> Result<()> {
        let too_few = || Error::corrupt("a column has fewer rows than its row group");
        let (arrays, next_row) = self.arrays.as_mut().ok_or_else(too_few)?;
        let array = arrays.next().transpose()?.and_then(|mut arrays| arrays.pop()).ok_or_else(too_few)?;
        let first_row = std::mem::replace(next_row, *next_row + array.len() as u64);
        let array =
            with_lineage(job.layout.columns[column].id, array, &job.chunk.inputs[unit.input.number].entry, first_row);
        self.cursors = job.layout.encoders[column].encode(array)?;
        Ok(())
    }
}

/// Writes out the row lineage that rows inherit from their file, since they are about to leave it.
pub(super) fn with_lineage(field_id: Option<i32>, array: ArrayRef, source: &Entry, first_row: u64) -> ArrayRef {
    let (first, step) = match (field_id, source.file.first_row_id) {
        (Some(ROW_ID), Some(first_row_id)) => (first_row_id + first_row as i64, 1),
        (Some(LAST_UPDATED_SEQUENCE_NUMBER), Some(_)) => (source.sequence(), 0),
        _ => return array,
    };
    let stored = array.as_primitive::<Int64Type>().iter().enumerate();
    Arc::new(Int64Array::from_iter_values(stored.map(|(row, stored)| stored.unwrap_or(first + step * row as i64))))
}

fn runs_of(slice: &Slice) -> Vec<Run> {
    let mut runs = Vec::<Run>::new();
    let mut push = |is_kept, rows: u64| match runs.last_mut() {
        _ if rows == 0 => {}
        Some(last) if last.is_kept == is_kept => last.rows += rows as usize,
        _ => runs.push(Run { is_kept, rows: rows as usize }),
    };
    let (mut next, mut dropped) = (slice.rows.start, slice.unit.input.dropped.iter());
    dropped.advance_to(next);
    for row in dropped.take_while(|&row| row < slice.rows.end) {
        push(true, row - next);
        push(false, 1);
        next = row + 1;
    }
    push(true, slice.rows.end - next);
    runs
}

fn lost_place() -> Error {
    Error::other("the merge lost its place in the file")
}
