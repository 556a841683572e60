//! A pass that keeps rows in their order, and merges pages.
//!
//! Inputs are cut into [`Segment`]s. These gather into *batches*, whose columns are merged in
//! parallel. A healthy row group is copied instead.

use std::mem;
use std::sync::Arc;

use icepress_parquet::ColumnMerger;

use super::chunk_rewriter::ChunkRewriter;
use super::column_merge::{self, SegmentColumn, SegmentSlice};
use super::input_queue::InputQueue;
use super::open_input::OpenInput;
use super::output_writer::{MIN_ROW_BYTES, OutputWriter, VariantAnnotation};
use super::pass::Pass;
use super::required_columns;
use super::segment::{Segment, SegmentReader};
use crate::compaction::model::{Cursor, Origin, Output, Part};
use crate::runtime::error::Result;
use crate::spec::manifest::DataFile;

/// The most slices in one batch. Each holds its file's parsed footer in memory.
const MAX_BATCH_SLICES: usize = 256;

/// Turns the segments of a pass into output files.
struct BinPacker<'a> {
    rewriter: &'a Arc<ChunkRewriter>,
    writer: &'a mut OutputWriter,
    batch: Batch,
    /// For each column, the rest of the segment in whose middle the last batch ended, if it did.
    unfinished_columns: Vec<Option<SegmentColumn>>,
    /// Where the rows of the open file came from.
    origins: Vec<Origin>,
    outputs: Vec<Output>,
    /// For each input, the share of its size that counts in this pass.
    input_shares: Vec<f64>,
}

/// The rows that are to be merged next.
#[derive(Default)]
struct Batch {
    slices: Vec<SegmentSlice>,
    /// The slices' share of the size of their inputs.
    input_bytes: f64,
    /// The memory that is held by the segments that start in this batch.
    memory: u64,
    kept_rows: u64,
}

/// Writes the rows of a pass from `start` on. Sets `part.end` if it stops early.
pub(super) async fn run(
    rewriter: &Arc<ChunkRewriter>,
    pass: Arc<Pass>,
    start: Cursor,
    writer: &mut OutputWriter,
    part: &mut Part,
) -> Result<Vec<Output>> {
    let mut packer = BinPacker::new(rewriter, &pass, start, writer);
    let mut inputs = InputQueue::new(rewriter, pass, start, part);
    loop {
        let is_late = rewriter.context.is_past_deadline();
        let on_kept = |bytes| packer.writer.skip_input_bytes(bytes);
        let Some((input, cursor)) = inputs.next(part, is_late, on_kept).await? else {
            break;
        };
        packer.add_input(input, cursor, part).await?;
    }

    packer.end_file().await?;
    Ok(packer.outputs)
}

impl<'a> BinPacker<'a> {
    /// Makes a packer, and tells the writer how much input to expect.
    fn new(
        rewriter: &'a Arc<ChunkRewriter>,
        pass: &Pass,
        start: Cursor,
        writer: &'a mut OutputWriter,
    ) -> Self {
        let inputs = &rewriter.chunk.inputs;
        let input_shares: Vec<f64> = inputs
            .iter()
            .enumerate()
            .map(|(number, input)| pass.share_of(number, input.entry.file.rows()))
            .collect();
        writer.input_bytes_left = (start.input..inputs.len())
            .map(|number| inputs[number].bytes() as f64 * input_shares[number])
            .sum();

        Self {
            rewriter,
            writer,
            batch: Batch::default(),
            unfinished_columns: rewriter.layout.columns.iter().map(|_| None).collect(),
            origins: Vec::new(),
            outputs: Vec::new(),
            input_shares,
        }
    }

    /// Adds an input from `start` on. If the deadline passes, this sets `part.end` and stops
    /// between two segments, though never before the first.
    async fn add_input(
        &mut self,
        input: Arc<OpenInput>,
        start: Cursor,
        part: &mut Part,
    ) -> Result<()> {
        let rewriter = self.rewriter;
        let mut segments = SegmentReader::new(rewriter, input.clone(), start.row);
        let mut cursor = start;
        while let Some(segment) = segments.next().await? {
            rewriter.context.check_cancelled()?;
            let has_advanced = cursor.row > start.row;
            if has_advanced && rewriter.context.is_past_deadline() {
                part.end = Some(cursor);
                break;
            }
            cursor.row = segment.rows.end;
            self.add_segment(Arc::new(segment)).await?;
        }

        input.record_deleted_rows(start.row, part);
        Ok(())
    }

    async fn add_segment(&mut self, segment: Arc<Segment>) -> Result<()> {
        let input = &segment.input;
        let input_bytes = segment.bytes as f64 * self.input_shares[input.number];
        if input.kept_within(segment.rows.clone()) == 0 {
            self.writer.skip_input_bytes(input_bytes as u64);
            return Ok(());
        }

        self.follow_variant_annotation(input).await?;

        if let Some(stored_bytes) = segment.bytes_if_healthy(self.rewriter) {
            self.merge_batch().await?;
            if self.writer.can_copy_row_group(stored_bytes) {
                return self
                    .copy_row_group(segment, input_bytes, stored_bytes)
                    .await;
            }
        }
        self.add_to_batches(segment, input_bytes).await
    }

    /// Ends the open file if it lacks the annotation of variants, and this input needs it.
    async fn follow_variant_annotation(&mut self, input: &OpenInput) -> Result<()> {
        let current = self.writer.variant_annotation;
        let needed = self.writer.variant_annotation_with(input);
        if current == VariantAnnotation::Off && needed == VariantAnnotation::On {
            self.end_file().await?;
        }
        self.writer.variant_annotation = needed;
        Ok(())
    }

    /// Adds a segment to the batch, in as many slices as it takes, and merges each full batch.
    async fn add_to_batches(&mut self, segment: Arc<Segment>, input_bytes: f64) -> Result<()> {
        let row_bytes = (input_bytes / segment.row_count() as f64).max(MIN_ROW_BYTES);
        self.batch.memory += segment.bytes + segment.decoded_bytes;

        let mut next_row = segment.rows.start;
        while next_row < segment.rows.end {
            let batch = &mut self.batch;
            let room = self
                .writer
                .room_in_batch(row_bytes, batch.input_bytes, batch.kept_rows);
            let taken = (segment.rows.end - next_row).min(room);
            let rows = next_row..next_row + taken;
            next_row = rows.end;

            let kept_rows = segment.input.kept_within(rows.clone());
            batch.input_bytes += taken as f64 * row_bytes;
            batch.kept_rows += kept_rows;
            batch.slices.push(SegmentSlice {
                segment: segment.clone(),
                rows,
                kept_rows,
            });

            let is_full = taken == room
                || batch.slices.len() >= MAX_BATCH_SLICES
                || batch.memory >= self.rewriter.budget.batch_bytes();
            if is_full {
                self.merge_batch().await?;
                let ended_file = self.writer.end_row_group_if_full().await?;
                self.record_output(ended_file);
            }
        }
        Ok(())
    }

    /// Writes a healthy row group as a row group of its own.
    async fn copy_row_group(
        &mut self,
        segment: Arc<Segment>,
        input_bytes: f64,
        stored_bytes: u64,
    ) -> Result<()> {
        let ended_file = self.writer.make_room_for(stored_bytes).await?;
        self.record_output(ended_file);

        // A file's schema is fixed when it starts.
        if self.writer.required_columns.is_none() && !self.writer.has_open_file() {
            let columns = required_columns::find(self.rewriter, &segment.input).await;
            self.writer.required_columns = Some(columns);
        }

        segment
            .input
            .record_origin(segment.rows.clone(), &mut self.origins);
        let rows = segment.row_count();
        let copy = move |rewriter: &ChunkRewriter, leaves: &mut [ColumnMerger]| {
            column_merge::copy_row_group(rewriter, &segment, leaves)
        };
        self.writer.append(rows, input_bytes, copy).await?;

        let ended_file = self.writer.end_row_group().await?;
        self.record_output(ended_file);
        Ok(())
    }

    /// Merges the rows that have gathered into the open row group, and starts a new batch.
    async fn merge_batch(&mut self) -> Result<()> {
        let batch = mem::take(&mut self.batch);
        let slices = batch.slices;
        if slices.is_empty() {
            return Ok(());
        }
        for slice in &slices {
            let input = &slice.segment.input;
            input.record_origin(slice.rows.clone(), &mut self.origins);
        }

        let mut unfinished = mem::take(&mut self.unfinished_columns);
        let merge = move |rewriter: &ChunkRewriter, leaves: &mut [ColumnMerger]| {
            column_merge::merge_batch(rewriter, &slices, leaves, &mut unfinished)?;
            Ok(unfinished)
        };
        self.unfinished_columns = self
            .writer
            .append(batch.kept_rows, batch.input_bytes, merge)
            .await?;
        Ok(())
    }

    async fn end_file(&mut self) -> Result<()> {
        self.merge_batch().await?;
        let ended_file = self.writer.end_file().await?;
        self.record_output(ended_file);
        Ok(())
    }

    /// If a file has ended, makes an output of it and of the origins that have gathered.
    fn record_output(&mut self, ended_file: Option<DataFile>) {
        let Some(file) = ended_file else {
            return;
        };
        let origins = self
            .origins
            .drain(..)
            .filter(|origin| origin.written_rows() > 0)
            .collect();
        self.outputs.push(Output {
            files: vec![file],
            origins,
            row_map: None,
        });
    }
}
