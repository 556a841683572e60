//! An input that is open for rewriting: which of its rows are written, and reading them as Arrow.
//!
//! Every range of rows here is one of positions in the input file, as position deletes count them.

use std::iter;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use arrow_select::filter::FilterBuilder;
use roaring::RoaringTreemap;

use super::chunk_rewriter::ChunkRewriter;
use super::row_lineage::with_lineage;
use crate::compaction::model::{Origin, Part};
use crate::data::read::parquet::RowGroup;
use crate::data::read::{Arrays, FileReader};
use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::spec::column::Column;

/// An input file as one pass sees it.
pub(super) struct OpenInput {
    /// The input's index in its chunk.
    pub number: usize,
    pub reader: Arc<FileReader>,
    /// The rows that belong to this chunk.
    pub rows: Range<u64>,
    /// The row groups that hold `rows`. Formats other than Parquet have none.
    pub row_groups: Vec<RowGroup>,
    /// For each output column, the stored leaves to merge, or `None` if it goes through Arrow.
    pub mergeable_leaves: Vec<Option<Vec<usize>>>,
    /// The rows that this pass does not write, since they are deleted or belong to another pass.
    pub dropped: RoaringTreemap,
    /// The deleted rows that this chunk and pass account for.
    pub deleted: RoaringTreemap,
    /// Those of the deleted rows that are before the cutoff of row retention.
    pub expired: RoaringTreemap,
}

/// A stretch of an input, decoded.
pub(super) struct RowBatch {
    /// The positions that the batch spans. Those of rows that were dropped from it count too.
    pub rows: Range<u64>,
    /// One array for each column that was asked for.
    pub arrays: Vec<ArrayRef>,
}

/// Gives a file's batches their positions, and checks their number of rows against the manifest.
/// Advancing it blocks.
pub(super) struct RowBatches {
    reader: Arc<FileReader>,
    batches: Arrays,
    /// The position at which the next of `batches` starts.
    next_row: u64,
    /// Rows before this position are decoded, and then skipped.
    first_wanted_row: u64,
    /// The position at which `batches` must end.
    end_row: u64,
    has_ended: bool,
}

impl OpenInput {
    /// How many of these rows the pass writes.
    pub(super) fn kept_within(&self, rows: Range<u64>) -> u64 {
        rows.end - rows.start - count_within(&self.dropped, rows)
    }

    /// Records the deleted rows that a part has passed over, from `first_row` to the part's end.
    pub(super) fn record_deleted_rows(&self, first_row: u64, part: &mut Part) {
        let end_row = part.end.map_or(u64::MAX, |end| end.row);
        let deleted = count_within(&self.deleted, first_row..end_row);
        if deleted > 0 {
            part.rows_deleted.push((self.number, deleted));
        }
        let expired = count_within(&self.expired, first_row..end_row);
        if expired > 0 {
            *part.rows_expired.get_or_insert(0) += expired;
        }
    }

    /// Records that these rows come next in an output, after those that `origins` lists.
    pub(super) fn record_origin(&self, rows: Range<u64>, origins: &mut Vec<Origin>) {
        let mut dropped = RoaringTreemap::new();
        if !self.dropped.is_empty() {
            dropped.insert_range(rows.clone());
            dropped &= &self.dropped;
        }

        if let Some(last) = origins.last_mut()
            && last.input == self.number
            && last.rows.end == rows.start
        {
            last.rows.end = rows.end;
            last.dropped |= dropped;
        } else {
            origins.push(Origin {
                input: self.number,
                rows,
                dropped,
            });
        }
    }

    /// Reads some columns of this chunk's rows from `first_row` on, dropped rows too.
    pub(super) fn read(&self, columns: &[Column], first_row: u64) -> Result<RowBatches> {
        let mut next_row = 0;
        let batches = if self.reader.parquet().is_some() {
            let groups: Vec<RowGroup> = self
                .row_groups
                .iter()
                .filter(|group| group.rows.end > first_row)
                .cloned()
                .collect();
            next_row = groups
                .first()
                .map_or(self.rows.end, |group| group.rows.start);
            self.reader.read_groups(groups, columns)
        } else {
            self.reader.read(columns)?
        };

        Ok(RowBatches {
            reader: self.reader.clone(),
            batches,
            next_row,
            first_wanted_row: first_row,
            end_row: self.rows.end,
            has_ended: false,
        })
    }

    /// Reads some output columns of the `wanted` rows as they are to be written: without dropped
    /// rows, and with their lineage. Advancing the iterator blocks.
    pub(super) fn live_rows<'a>(
        &'a self,
        rewriter: &'a ChunkRewriter,
        columns: &'a [Column],
        wanted: Range<u64>,
    ) -> Result<impl Iterator<Item = Result<Vec<ArrayRef>>> + 'a> {
        let mut batches = self.read(columns, wanted.start)?;
        let mut next_row = wanted.start;
        Ok(iter::from_fn(move || {
            // At the end of the input, one more step checks its number of rows.
            if next_row >= wanted.end && wanted.end < self.rows.end {
                return None;
            }
            Some(batches.next()?.and_then(|batch| {
                next_row = batch.rows.end;
                self.prepare_for_writing(rewriter, columns, batch, wanted.end)
            }))
        }))
    }

    /// A bit for each of these rows, set if the row is written. There is no mask if all are.
    pub(super) fn kept_mask(&self, rows: Range<u64>) -> Option<BooleanBuffer> {
        let count = (rows.end - rows.start) as usize;
        if self.kept_within(rows.clone()) == count as u64 {
            return None;
        }

        let mut is_kept = BooleanBufferBuilder::new(count);
        is_kept.append_n(count, true);
        let mut dropped = self.dropped.iter();
        dropped.advance_to(rows.start);
        for row in dropped.take_while(|&row| row < rows.end) {
            is_kept.set_bit((row - rows.start) as usize, false);
        }
        Some(is_kept.finish())
    }

    /// Removes the dropped rows from arrays that each hold these `rows`.
    pub(super) fn without_dropped(
        &self,
        rows: Range<u64>,
        arrays: Vec<ArrayRef>,
    ) -> Result<Vec<ArrayRef>> {
        let Some(mask) = self.kept_mask(rows) else {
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

    /// Cuts a batch of some output columns off at `end_row`, and makes it what is to be written.
    fn prepare_for_writing(
        &self,
        rewriter: &ChunkRewriter,
        columns: &[Column],
        batch: RowBatch,
        end_row: u64,
    ) -> Result<Vec<ArrayRef>> {
        let entry = rewriter.entry(self.number);
        let rows = batch.rows.start..batch.rows.end.min(end_row);
        let length = (rows.end - rows.start) as usize;

        let mut arrays = batch.arrays;
        for (column, array) in columns.iter().zip(&mut arrays) {
            *array = with_lineage(column.id, array.slice(0, length), entry, rows.start);
        }
        let arrays = self.without_dropped(rows, arrays)?;

        for (column, array) in columns.iter().zip(&arrays) {
            check_required(column, array).map_err(|error| self.reader.explain(error))?;
        }
        Ok(arrays)
    }
}

impl RowBatches {
    fn read_batch(&mut self) -> Result<Option<RowBatch>> {
        while let Some(arrays) = self.batches.next().transpose()? {
            let start = self.next_row;
            let end = start + arrays[0].len() as u64;
            if end > self.end_row {
                return Err(self.reader.explain(wrong_row_count(self.end_row)));
            }
            self.next_row = end;

            let rows = start.max(self.first_wanted_row)..end;
            if rows.is_empty() {
                continue;
            }
            let skipped = (rows.start - start) as usize;
            let length = (rows.end - rows.start) as usize;
            let arrays = arrays
                .iter()
                .map(|array| array.slice(skipped, length))
                .collect();
            return Ok(Some(RowBatch { rows, arrays }));
        }

        if self.next_row != self.end_row {
            return Err(self.reader.explain(wrong_row_count(self.end_row)));
        }
        Ok(None)
    }
}

impl Iterator for RowBatches {
    type Item = Result<RowBatch>;

    /// Gives nothing more after the last batch, or after an error.
    fn next(&mut self) -> Option<Self::Item> {
        if self.has_ended {
            return None;
        }
        let batch = self.read_batch();
        self.has_ended = !matches!(batch, Ok(Some(_)));
        batch.transpose()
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

/// The error for a file that turns out to hold more or fewer rows than `expected`.
pub(super) fn wrong_row_count(expected: u64) -> Error {
    Error::corrupt(format!(
        "the file does not have the {expected} rows that its manifest says"
    ))
}

fn count_within(bitmap: &RoaringTreemap, rows: Range<u64>) -> u64 {
    count_below(bitmap, rows.end) - count_below(bitmap, rows.start)
}

fn count_below(bitmap: &RoaringTreemap, row: u64) -> u64 {
    if row == 0 { 0 } else { bitmap.rank(row - 1) }
}
