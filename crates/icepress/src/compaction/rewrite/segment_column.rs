//! Reads one column of one segment, some rows at a time.
//!
//! A *column* is a top-level field of the table, and is named by its index in the output's layout.
//! Parquet stores it as one *leaf* for each primitive field in it. Stored pages are used as they
//! are if they fit the output. Otherwise the column is decoded to Arrow, one
//! [strip](Column::strips) at a time, and encoded as pages that do.

use std::slice;
use std::sync::Arc;

use icepress_parquet::ChunkCursor;

use super::chunk_rewriter::ChunkRewriter;
use super::open_input::check_required;
use super::row_lineage::with_lineage;
use super::segment::{Segment, SegmentData};
use crate::data::read::{Arrays, ResumableCursor};
use crate::data::write::{Encoder, Leaves};
use crate::runtime::allowance::{Allowance, Claim};
use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::spec::column::Column;

/// The rows of one column of one segment that are still to be written.
pub(super) struct SegmentColumn {
    pub segment: Arc<Segment>,
    column: usize,
    /// How many of the rows that are written have been taken.
    rows_taken: u64,
    /// A cursor for each leaf, if the stored pages fit.
    stored_leaves: Vec<ResumableCursor>,
    /// Otherwise Arrow's decoder for each strip, if memory has allowed it to stay open.
    decoders: Vec<Option<(ArrowDecoder, Claim)>>,
}

struct ArrowDecoder {
    /// Batches that each hold the one strip.
    batches: Arrays,
    encoder: Encoder,
    /// The position in the input at which the next batch starts.
    next_row: u64,
    /// How many rows that are written were taken from an earlier decoder, and are still to come.
    rows_to_skip: u64,
    /// A cursor for each leaf, over the pages that were encoded from the last batch.
    cursors: Vec<ChunkCursor>,
    batch_bytes: u64,
    /// The memory that `batches` holds.
    page_bytes: u64,
}

impl SegmentColumn {
    /// Starts at the first row of a segment.
    pub(super) fn new(segment: Arc<Segment>, column: usize) -> Self {
        let leaves = segment.input.mergeable_leaves[column].iter().flatten();
        Self {
            stored_leaves: leaves.map(|_| ResumableCursor::AtStart).collect(),
            segment,
            column,
            rows_taken: 0,
            decoders: Vec::new(),
        }
    }

    /// The number of rows that are written, and have not been taken.
    pub(super) fn rows_left(&self) -> u64 {
        self.segment.kept_rows() - self.rows_taken
    }

    /// Appends the next `rows` of the rows that are written to `leaves`. What is kept for later
    /// rows comes out of `memory`.
    pub(super) fn append_to(
        &mut self,
        rewriter: &ChunkRewriter,
        leaves: &mut dyn Leaves,
        rows: u64,
        memory: &Allowance,
    ) -> Result<()> {
        if rows == 0 {
            return Ok(());
        }
        let outcome = if self.stored_leaves.is_empty() {
            self.append_decoded(rewriter, leaves, rows, memory)
        } else {
            (0..self.stored_leaves.len())
                .try_for_each(|leaf| self.append_stored_leaf(leaves, leaf, rows, memory))
        };
        self.rows_taken += rows;
        outcome.map_err(|error| self.explain(rewriter, error))
    }

    /// Appends the next `rows` rows of one leaf, whose stored pages must fit.
    pub(super) fn append_stored_leaf(
        &mut self,
        leaves: &mut dyn Leaves,
        leaf: usize,
        rows: u64,
        memory: &Allowance,
    ) -> Result<()> {
        let segment = &self.segment;
        let input = &segment.input;
        let SegmentData::RowGroup(group, source) = &segment.data else {
            return Err(lost_place());
        };
        let row_group = input.reader.parquet().ok_or_else(lost_place)?.group(group);
        let stored_leaves = input.mergeable_leaves[self.column].as_ref();
        let column_chunk = row_group.column(stored_leaves.ok_or_else(lost_place)?[leaf]);

        let open = || {
            let (start, length) = column_chunk.byte_range();
            // Each leaf is one stream, and all those of the row group share the source's memory.
            let pages = Arc::new(source.part(1, row_group.num_columns(), start + length));
            let cursor = ChunkCursor::new(pages, column_chunk, segment.row_count() as usize)?;
            match &segment.kept_mask {
                Some(mask) => cursor.keeping(mask.clone()),
                None => Ok(cursor),
            }
        };
        let append = |cursor: &mut ChunkCursor| leaves.append(leaf, cursor, rows as usize);
        self.stored_leaves[leaf]
            .read(memory, source.least_bytes_per_stream(), open, append)
            .or_corrupt()
    }

    /// Makes an error name the input and the column in which it was met.
    pub(super) fn explain(&self, rewriter: &ChunkRewriter, error: Error) -> Error {
        let subject = format!("column {}", rewriter.layout.columns[self.column].name());
        self.segment.input.reader.explain(error.about(&subject))
    }

    fn append_decoded(
        &mut self,
        rewriter: &ChunkRewriter,
        leaves: &mut dyn Leaves,
        rows: u64,
        memory: &Allowance,
    ) -> Result<()> {
        let strips = self.strips(rewriter);
        self.decoders.resize_with(strips.len(), || None);

        let mut first_leaf = 0;
        for (number, strip) in strips.iter().enumerate() {
            let mut decoder = match self.decoders[number].take() {
                Some((decoder, _claim)) => decoder,
                None => self.open_decoder(rewriter, strip)?,
            };

            let mut rows_wanted = rows as usize;
            while rows_wanted > 0 {
                let available = decoder.cursors.first().map_or(0, ChunkCursor::rows_left);
                if available == 0 {
                    self.encode_next_batch(rewriter, strip, &mut decoder)?;
                    continue;
                }

                let taken = rows_wanted.min(available);
                for (leaf, cursor) in (first_leaf..).zip(&mut decoder.cursors) {
                    leaves.append(leaf, cursor, taken).or_corrupt()?;
                }
                rows_wanted -= taken;
            }
            first_leaf += decoder.cursors.len();

            if rows < self.rows_left() {
                let claim = memory.claim(decoder.page_bytes + decoder.batch_bytes);
                self.decoders[number] = claim.map(|claim| (decoder, claim));
            }
        }
        Ok(())
    }

    /// The strips in which the column is decoded. One that has been decoded already is not cut.
    fn strips<'a>(&self, rewriter: &'a ChunkRewriter) -> &'a [Column] {
        match self.segment.data {
            SegmentData::RowGroup(..) => rewriter.layout.strips_of(self.column),
            _ => slice::from_ref(&rewriter.layout.columns[self.column]),
        }
    }

    fn open_decoder(&self, rewriter: &ChunkRewriter, strip: &Column) -> Result<ArrowDecoder> {
        let segment = &self.segment;
        let reader = &segment.input.reader;
        let encoder = match self.strips(rewriter) {
            [_whole] => rewriter.layout.encoders[self.column].clone(),
            _ => Encoder::new(strip)?,
        };

        let mut page_bytes = 0;
        let batches: Arrays = match &segment.data {
            SegmentData::RowGroup(group, source) => {
                page_bytes = reader.page_memory(group, strip)?;
                reader.read_group(source, group, slice::from_ref(strip))?
            }
            SegmentData::Arrays(arrays) => {
                let only_batch = vec![arrays[self.column].clone()];
                Box::new([Ok(only_batch)].into_iter())
            }
            SegmentData::Dropped => return Err(lost_place()),
        };
        Ok(ArrowDecoder {
            batches,
            encoder,
            next_row: segment.rows.start,
            rows_to_skip: self.rows_taken,
            cursors: Vec::new(),
            batch_bytes: 0,
            page_bytes,
        })
    }

    /// Encodes what is wanted of the next batch as plain pages, and points the cursors at them.
    fn encode_next_batch(
        &self,
        rewriter: &ChunkRewriter,
        strip: &Column,
        decoder: &mut ArrowDecoder,
    ) -> Result<()> {
        decoder.cursors.clear();
        let batch = decoder.batches.next().transpose()?;
        let array = batch
            .and_then(|mut arrays| arrays.pop())
            .ok_or_else(too_few_rows)?;
        let rows = decoder.next_row..decoder.next_row + array.len() as u64;
        decoder.next_row = rows.end;

        let segment = &self.segment;
        let entry = rewriter.entry(segment.input.number);
        let array = with_lineage(strip.id, array, entry, rows.start);
        let array = segment.without_dropped(rows, array)?;
        check_required(strip, &array)?;

        let skipped = array.len().min(decoder.rows_to_skip as usize);
        decoder.rows_to_skip -= skipped as u64;
        if skipped < array.len() {
            decoder.batch_bytes = array.get_buffer_memory_size() as u64;
            let wanted = array.slice(skipped, array.len() - skipped);
            decoder.cursors = decoder.encoder.encode(wanted)?;
        }
        Ok(())
    }
}

fn too_few_rows() -> Error {
    Error::corrupt("a column has fewer rows than its row group")
}

/// The error for a state that only a bug could bring about.
pub(super) fn lost_place() -> Error {
    Error::other("the merge lost its place in the file")
}
