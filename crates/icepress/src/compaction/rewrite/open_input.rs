//! An input that is open for rewriting.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, BooleanArray, Int64Array};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use arrow_select::filter::FilterBuilder;
use roaring::RoaringTreemap;

use super::chunk_rewriter::ChunkRewriter;
use crate::compaction::model::{Origin, Part};
use crate::data::read::FileReader;
use crate::data::read::parquet::RowGroup;
use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::spec::column::Column;
use crate::spec::field_ids::{LAST_UPDATED_SEQUENCE_NUMBER, ROW_ID};
use crate::spec::manifest::ManifestEntry;

pub(super) struct OpenInput {
    pub number: usize,
    pub reader: Arc<FileReader>,
    /// The rows that belong to this chunk.
    pub rows: Range<u64>,
    /// Their row groups. Other formats have none.
    pub row_groups: Vec<RowGroup>,
    /// For each output column, the stored leaves to merge, unless it goes through Arrow.
    pub mergeable: Vec<Option<Vec<usize>>>,
    /// The rows that this pass does not write.
    pub dropped: RoaringTreemap,
    /// The deleted rows that this chunk and pass account for.
    pub deleted: RoaringTreemap,
}

impl OpenInput {
    pub(super) fn kept_within(&self, rows: Range<u64>) -> u64 {
        rows.end - rows.start - count_within(&self.dropped, rows)
    }

    /// Records the deleted rows that a part has passed over, from `first_row` to its end.
    pub(super) fn count_deleted(&self, first_row: u64, part: &mut Part) {
        let deleted = count_within(
            &self.deleted,
            first_row..part.end.map_or(u64::MAX, |end| end.row),
        );
        part.rows_deleted
            .extend((deleted > 0).then_some((self.number, deleted)));
    }

    /// Records that some rows follow those of `origins`.
    pub(super) fn note_origin(&self, rows: Range<u64>, origins: &mut Vec<Origin>) {
        let mut dropped = RoaringTreemap::new();
        if !self.dropped.is_empty() {
            dropped.insert_range(rows.clone());
            dropped &= &self.dropped;
        }
        match origins
            .last_mut()
            .filter(|last| last.input == self.number && last.rows.end == rows.start)
        {
            Some(last) => {
                last.rows.end = rows.end;
                last.dropped |= dropped;
            }
            None => origins.push(Origin {
                input: self.number,
                rows,
                dropped,
            }),
        }
    }

    /// Reads this chunk's rows from `first_row` on, dropped ones too, each batch with its positions.
    /// Advancing it blocks.
    pub(super) fn read(
        &self,
        columns: &[Column],
        first_row: u64,
    ) -> Result<impl Iterator<Item = Result<(Range<u64>, Vec<ArrayRef>)>> + Send + use<>> {
        let groups: Vec<RowGroup> = self
            .row_groups
            .iter()
            .filter(|group| group.rows.end > first_row)
            .cloned()
            .collect();
        let (start, batches) = match self.reader.parquet() {
            Some(_) => (
                groups
                    .first()
                    .map_or(self.rows.end, |group| group.rows.start),
                self.reader.read_groups(groups, columns),
            ),
            None => (0, self.reader.read(columns)?),
        };
        let reader = self.reader.clone();
        let (mut batches, mut next_row, end) = (batches, Some(start), self.rows.end);
        Ok(std::iter::from_fn(move || {
            loop {
                let start = next_row.take()?;
                let arrays = match batches.next() {
                    None if start == end => return None,
                    Some(Err(error)) => return Some(Err(error)),
                    Some(Ok(arrays)) if start + arrays[0].len() as u64 <= end => arrays,
                    _ => {
                        let fault =
                            format!("the file does not have the {end} rows that its manifest says");
                        return Some(Err(reader.explain(Error::corrupt(fault))));
                    }
                };
                let rows = start.max(first_row)..*next_row.insert(start + arrays[0].len() as u64);
                if !rows.is_empty() {
                    let cut = |array: &ArrayRef| {
                        array.slice(
                            (rows.start - start) as usize,
                            (rows.end - rows.start) as usize,
                        )
                    };
                    return Some(Ok((rows.clone(), arrays.iter().map(cut).collect())));
                }
            }
        }))
    }

    /// The same, as they are to be written: without dropped rows, and with their lineage. Each batch comes with
    /// the position after it.
    pub(super) fn live_rows(
        self: &Arc<Self>,
        job: &Arc<ChunkRewriter>,
        wanted: Range<u64>,
    ) -> Result<impl Iterator<Item = Result<(u64, Vec<ArrayRef>)>> + Send + use<>> {
        let (input, job) = (self.clone(), job.clone());
        let batches = self.read(&job.layout.columns, wanted.start)?;
        let within = batches.take_while(move |batch| {
            !batch
                .as_ref()
                .is_ok_and(|(rows, _)| rows.start >= wanted.end)
        });
        Ok(within.map(move |batch| {
            let ((rows, arrays), entry) = (batch?, &job.chunk.inputs[input.number].entry);
            let rows = rows.start..rows.end.min(wanted.end);
            let arrays = job
                .layout
                .columns
                .iter()
                .zip(arrays)
                .map(|(column, array)| {
                    with_lineage(
                        column.id,
                        array.slice(0, (rows.end - rows.start) as usize),
                        entry,
                        rows.start,
                    )
                });
            let arrays = input.without_dropped(rows.clone(), arrays.collect())?;
            for (column, array) in job.layout.columns.iter().zip(&arrays) {
                check_required(column, array).map_err(|error| input.reader.explain(error))?;
            }
            Ok((rows.end, arrays))
        }))
    }

    /// A bit for each of these rows, set if it is written. There is none if all are.
    pub(super) fn mask(&self, rows: Range<u64>) -> Option<BooleanBuffer> {
        let count = (rows.end - rows.start) as usize;
        if self.kept_within(rows.clone()) == count as u64 {
            return None;
        }
        let (mut is_kept, mut dropped) = (BooleanBufferBuilder::new(count), self.dropped.iter());
        is_kept.append_n(count, true);
        dropped.advance_to(rows.start);
        dropped
            .take_while(|&row| row < rows.end)
            .for_each(|row| is_kept.set_bit((row - rows.start) as usize, false));
        Some(is_kept.finish())
    }

    pub(super) fn without_dropped(
        &self,
        rows: Range<u64>,
        arrays: Vec<ArrayRef>,
    ) -> Result<Vec<ArrayRef>> {
        let Some(mask) = self.mask(rows) else {
            return Ok(arrays);
        };
        let filter = FilterBuilder::new(&BooleanArray::from(mask))
            .optimize()
            .build();
        arrays
            .iter()
            .map(|array| filter.filter(array).or_corrupt())
            .collect()
    }
}

/// Fails if a required column has a null.
pub(super) fn check_required(column: &Column, array: &ArrayRef) -> Result<()> {
    if !column.field.is_nullable() && array.null_count() > 0 {
        return Err(Error::corrupt(format!(
            "the required column {} has a null",
            column.name()
        )));
    }
    Ok(())
}

/// Writes out the row lineage that rows inherit from their file, since they are about to leave it.
pub(super) fn with_lineage(
    field_id: Option<i32>,
    array: ArrayRef,
    source: &ManifestEntry,
    first_row: u64,
) -> ArrayRef {
    let (first, step) = match (field_id, source.file.first_row_id) {
        (Some(ROW_ID), Some(first_row_id)) => (first_row_id + first_row as i64, 1),
        (Some(LAST_UPDATED_SEQUENCE_NUMBER), Some(_)) => (source.sequence(), 0),
        _ => return array,
    };
    let stored = array.as_primitive::<Int64Type>().iter().enumerate();
    Arc::new(Int64Array::from_iter_values(stored.map(|(row, stored)| {
        stored.unwrap_or(first + step * row as i64)
    })))
}

fn count_within(bitmap: &RoaringTreemap, rows: Range<u64>) -> u64 {
    let below = |row: u64| row.checked_sub(1).map_or(0, |last| bitmap.rank(last));
    below(rows.end) - below(rows.start)
}
