//! A pass that keeps rows in their order, and merges pages.
//!
//! Inputs are cut into [`Segment`]s. These gather into *batches*, whose columns are merged in
//! parallel. A healthy row group is copied instead.

use std::mem;
use std::sync::Arc;

use icepress_parquet::Form;

use super::chunk_rewriter::ChunkRewriter;
use super::column_merge::{self, MAX_BATCH_SLICES, SegmentSlice, UnfinishedColumn};
use super::input_queue::InputQueue;
use super::open_input::OpenInput;
use super::output_writer::{MIN_ROW_BYTES, OutputWriter, VariantAnnotation};
use super::pass::Pass;
use super::required_columns;
use super::segment::{Segment, SegmentReader};
use crate::compaction::model::{Cursor, Origin, Output, Part};
use crate::data::read::parquet::RowSizes;
use crate::data::write::OutputColumn;
use crate::runtime::error::Result;
use crate::runtime::task::blocking;
use crate::spec::manifest::DataFile;

/// Turns the segments of a pass into output files.
struct BinPacker<'a> {
    rewriter: &'a Arc<ChunkRewriter>,
    writer: &'a mut OutputWriter,
    batch: Batch,
    unfinished_columns: Vec<UnfinishedColumn>,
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
    /// The decoded size of the slices, if rows are measured.
    decoded_bytes: u64,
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
            unfinished_columns: UnfinishedColumn::for_each_column(rewriter),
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
        if segment.kept_rows() == 0 {
            self.writer.skip_input_bytes(input_bytes as u64);
            return Ok(());
        }

        self.follow_variant_annotation(input).await?;
        self.follow_required_columns(&segment).await?;

        if let Some(stored_bytes) = segment.bytes_if_healthy(self.rewriter) {
            self.merge_batch().await?;
            if self.writer.can_copy_row_group(stored_bytes) {
                return self
                    .copy_row_group(segment, input_bytes, stored_bytes)
                    .await;
            }
        }

        // A file's schema is fixed when it starts.
        let starts_file = !self.writer.has_open_file() && self.batch.slices.is_empty();
        if starts_file && self.writer.required_columns.is_none() {
            self.writer.required_columns = required_columns::for_splicing(self.rewriter, &segment);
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

    /// Ends the open file if it requires a column in which this segment may have a null, whatever
    /// the manifest has said.
    async fn follow_required_columns(&mut self, segment: &Segment) -> Result<()> {
        let required = self.writer.required_columns.as_deref().unwrap_or_default();
        if !required_columns::admit(self.rewriter, required, segment) {
            self.end_file().await?;
            self.writer.required_columns = Some(Vec::new());
        }
        Ok(())
    }

    /// Adds a segment to the batch, in as many slices as it takes, and merges each full batch.
    async fn add_to_batches(&mut self, segment: Arc<Segment>, input_bytes: f64) -> Result<()> {
        let row_bytes = (input_bytes / segment.row_count() as f64).max(MIN_ROW_BYTES);
        let sizes = measure(self.rewriter, &segment).await?;
        self.batch.memory += segment.memory();

        // Cursors that cannot keep their pages decode them again for each batch.
        let budget = self.rewriter.budget;
        let max_input_bytes = if segment.page_memory() > budget.cursor_bytes() {
            budget.large_batch_bytes()
        } else {
            budget.batch_bytes()
        };

        let mut next_row = segment.first_row;
        while next_row < segment.rows.end {
            let batch = &mut self.batch;
            let room_in_output = self.writer.room_in_batch(
                row_bytes,
                batch.input_bytes,
                batch.kept_rows,
                max_input_bytes,
            );
            let first = next_row - segment.rows.start;
            let bytes_free = budget
                .decoded_batch_bytes()
                .saturating_sub(batch.decoded_bytes);
            let room_in_memory = match &sizes {
                Some(sizes) => sizes.rows_within(first, bytes_free),
                None => u64::MAX,
            };
            let room = room_in_output.min(room_in_memory);
            let taken = (segment.rows.end - next_row).min(room);
            let rows = next_row..next_row + taken;
            next_row = rows.end;

            let kept_rows = segment.input.kept_within(rows.clone());
            batch.input_bytes += taken as f64 * row_bytes;
            if let Some(sizes) = &sizes {
                batch.decoded_bytes += sizes.bytes_of(first..first + taken);
            }
            batch.kept_rows += kept_rows;
            batch.slices.push(SegmentSlice {
                segment: segment.clone(),
                rows,
                kept_rows,
            });

            let is_full = taken == room_in_output
                || next_row < segment.rows.end
                || batch.decoded_bytes >= budget.decoded_batch_bytes()
                || batch.slices.len() >= MAX_BATCH_SLICES
                || batch.memory >= budget.batch_bytes();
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
            let columns = required_columns::for_copying(self.rewriter, &segment.input).await;
            self.writer.required_columns = Some(columns);
        }

        segment
            .input
            .record_origin(segment.rows.clone(), &mut self.origins);
        let rows = segment.row_count();
        let copy = move |rewriter: &ChunkRewriter, columns: Vec<OutputColumn<'_>>| {
            column_merge::copy_row_group(rewriter, &segment, columns)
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
        let merge = move |rewriter: &ChunkRewriter, columns: Vec<OutputColumn<'_>>| {
            column_merge::merge_batch(rewriter, &slices, columns, &mut unfinished)?;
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

/// The decoded sizes of a segment's rows, if this attempt measures them.
async fn measure(
    rewriter: &Arc<ChunkRewriter>,
    segment: &Arc<Segment>,
) -> Result<Option<RowSizes>> {
    if !rewriter.measures_rows {
        return Ok(None);
    }
    let rewriter = rewriter.clone();
    let segment = segment.clone();
    let measure = move || segment.row_sizes(&rewriter, Form::Values, &[]);
    blocking(measure).await.map(Some)
}
