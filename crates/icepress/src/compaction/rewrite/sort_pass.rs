//! A pass that sorts.
//!
//! The pass takes in inputs until the chunk ends, the disk budget is used up, or the time left is
//! only enough to write what it has. What it leaves is another pass, and a later round merges the
//! two.

use std::iter;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use icepress_parquet::ColumnMerger;
use rayon::prelude::*;

use super::chunk_rewriter::ChunkRewriter;
use super::column_merge::{compress, leaves_by_column};
use super::input_queue::InputQueue;
use super::open_input::OpenInput;
use super::output_writer::{MIN_ROW_BYTES, OutputWriter};
use super::pass::Pass;
use super::z_order_sample;
use crate::compaction::model::order::Order;
use crate::compaction::model::{Cursor, Origin, Output, Part};
use crate::compaction::sort::KeyEncoder;
use crate::compaction::sort::row_map::RowMapRecorder;
use crate::compaction::sort::sorter::{Block, Run, Sorter};
use crate::context::Progress;
use crate::runtime::error::Result;
use crate::runtime::task::blocking;
use crate::spec::manifest::DataFile;

/// A pass stops taking in rows at this many, since their ordinals have 32 bits.
const MAX_ROWS: u64 = 1 << 31;

/// Cautious speeds for reading a presorted input, which is read only while the pass is written.
const PRESORTED_VALUES_PER_MS: u64 = 8_000;
const PRESORTED_BYTES_PER_MS: u64 = 40_000;

/// Feeds the rows of a pass to the sorter, and decides when it has enough.
struct SortLoader {
    rewriter: Arc<ChunkRewriter>,
    key_encoder: Arc<KeyEncoder>,
    sorter: Sorter,
    /// Where the rows came from, in the order of their ordinals.
    origins: Vec<Origin>,
    /// The rows so far, which is also the ordinal of the next.
    rows: u64,
    /// The share of the inputs' size that those rows have.
    input_bytes: f64,
    started_ms: i64,
    /// How many inputs were in order already, and are merged as they are.
    presorted_inputs: usize,
    /// How long reading the presorted inputs will take.
    presorted_ms: u64,
}

/// A block of an input's live rows.
struct InputBlock {
    block: Block,
    /// The position in the input at which the next block starts.
    end_row: u64,
}

/// Sorts and writes the rows of a pass from `start` on. Sets `part.end` if it stops early.
pub(super) async fn run(
    rewriter: &Arc<ChunkRewriter>,
    order: &Order,
    pass: Arc<Pass>,
    start: Cursor,
    writer: &mut OutputWriter,
    part: &mut Part,
) -> Result<Vec<Output>> {
    let sample = if order.is_z {
        Some(z_order_sample::take(rewriter, order, start.input).await?)
    } else {
        None
    };
    let loader = SortLoader::new(rewriter, KeyEncoder::new(order, sample));
    let loader = loader.load_inputs(pass, start, writer, part).await?;

    let rows = loader.rows;
    tracing::debug!(
        "sorted {rows} rows: {} runs spilled, {} inputs merged as they were",
        loader.sorter.spilled_runs,
        loader.presorted_inputs
    );
    if rows == 0 {
        return Ok(Vec::new());
    }

    // The parts of a chunk overlap each other, and a later round must see that.
    let is_whole_chunk = part.start == Cursor::default() && part.end.is_none();
    if is_whole_chunk
        && !rewriter.repartitions()
        && let Some(family) = rewriter.chunk.family
    {
        rewriter.output_locations.join_family(family);
    }

    writer.input_bytes_left = loader.input_bytes;
    let row_bytes = loader.input_bytes / rows as f64;
    let mut recorder = rewriter.new_row_map_recorder(rows);
    let sorter = loader.sorter;
    let sorted = blocking(move || sorter.finish()).await?;

    let mut files = write_run(sorted, row_bytes, writer, &mut recorder).await?;
    for file in &mut files {
        file.sort_order_id = order.id.or(file.sort_order_id);
    }
    Ok(vec![Output {
        files,
        origins: loader.origins,
        row_map: Some(recorder.finish().await?),
    }])
}

/// Writes sorted rows, which took `row_bytes` each in their inputs, and records where they go.
async fn write_run(
    mut run: Run,
    row_bytes: f64,
    writer: &mut OutputWriter,
    recorder: &mut RowMapRecorder,
) -> Result<Vec<DataFile>> {
    let mut files = Vec::new();
    loop {
        let (block, rest) = blocking(move || {
            let block = run.next().transpose()?;
            Ok((block, run))
        })
        .await?;
        run = rest;
        let Some(block) = block else {
            break;
        };

        recorder.add(block.ordinals().values()).await?;
        write_block(&block, row_bytes, writer, &mut files).await?;
    }

    if let Some(file) = writer.end_file().await? {
        files.push(file);
    }
    Ok(files)
}

/// Writes a block, in as many batches as it takes. The files that end meanwhile go into `files`.
async fn write_block(
    block: &Block,
    row_bytes: f64,
    writer: &mut OutputWriter,
    files: &mut Vec<DataFile>,
) -> Result<()> {
    let mut next_row = 0;
    while next_row < block.len() {
        let room = writer.room_in_batch(row_bytes.max(MIN_ROW_BYTES), 0.0, 0);
        let rows = room.min((block.len() - next_row) as u64);
        let arrays: Vec<ArrayRef> = block
            .arrays()
            .iter()
            .map(|array| array.slice(next_row, rows as usize))
            .collect();
        next_row += rows as usize;

        let fill = move |rewriter: &ChunkRewriter, leaves: &mut [ColumnMerger]| {
            encode(rewriter, arrays, leaves)
        };
        writer.append(rows, rows as f64 * row_bytes, fill).await?;
        if let Some(file) = writer.end_row_group_if_full().await? {
            files.push(file);
        }
    }
    Ok(())
}

/// Appends an array for each column to the leaves of the open row group, each on its own core.
fn encode(
    rewriter: &ChunkRewriter,
    arrays: Vec<ArrayRef>,
    leaves: &mut [ColumnMerger],
) -> Result<()> {
    leaves_by_column(rewriter, leaves)
        .into_par_iter()
        .zip(arrays)
        .zip(&rewriter.layout.encoders)
        .with_max_len(1)
        .try_for_each(|((leaves, array), encoder)| {
            encoder.append(array, leaves)?;
            compress(leaves)
        })
}

impl SortLoader {
    fn new(rewriter: &Arc<ChunkRewriter>, key_encoder: KeyEncoder) -> Self {
        Self {
            rewriter: rewriter.clone(),
            key_encoder: Arc::new(key_encoder),
            sorter: Sorter::new(rewriter.budget.sort_bytes(), rewriter.budget.disk),
            origins: Vec::new(),
            rows: 0,
            input_bytes: 0.0,
            started_ms: rewriter.context.now_ms(),
            presorted_inputs: 0,
            presorted_ms: 0,
        }
    }

    /// Takes in the inputs of a pass from `start` on. Sets `part.end` if it stops early.
    async fn load_inputs(
        mut self,
        pass: Arc<Pass>,
        start: Cursor,
        writer: &mut OutputWriter,
        part: &mut Part,
    ) -> Result<Self> {
        let rewriter = self.rewriter.clone();
        let mut inputs = InputQueue::new(&rewriter, pass, start, part);
        let on_kept = |bytes| rewriter.context.report(Progress::Advanced(bytes));
        // An earlier pass of this part is work enough for a late one.
        let is_late = start > part.start && rewriter.context.is_past_deadline();

        loop {
            let wants_to_stop = is_late || self.has_enough();
            let Some((input, cursor)) = inputs.next(part, wants_to_stop, on_kept).await? else {
                return Ok(self);
            };
            writer.variant_annotation = writer.variant_annotation_with(&input);

            let load = {
                let input = input.clone();
                move || {
                    let stopped_at = self.load_input(&input, cursor.row)?;
                    Ok((self, stopped_at))
                }
            };
            let (loader, stopped_at) = blocking(load)
                .await
                .map_err(|error| input.reader.explain(error))?;
            self = loader;

            part.end = stopped_at.map(|row| Cursor { row, ..cursor });
            input.record_deleted_rows(cursor.row, part);
        }
    }

    /// Takes in an input from `first_row` on, and gives the row at which it stopped if that was
    /// early. This blocks.
    fn load_input(&mut self, input: &Arc<OpenInput>, first_row: u64) -> Result<Option<u64>> {
        let first_ordinal = self.rows as u32;
        let mut rows = input.rows.start.max(first_row)..input.rows.end;
        let kept_rows = input.kept_within(rows.clone());
        let blocks = self.read_blocks(input, rows.start, first_ordinal)?;

        let can_skip_sorting = self.rewriter.is_presorted(input.number)
            && self.rows + kept_rows <= MAX_ROWS
            && self.is_in_order(input)?;
        if can_skip_sorting {
            let run = blocks.map(|next| next.map(|next| next.block));
            self.add_presorted(Box::new(run), input, kept_rows);
        } else {
            rows.end = self.add_unsorted(blocks, &rows)?;
        }

        let file = &self.rewriter.entry(input.number).file;
        let row_bytes = file.bytes() as f64 / file.rows().max(1) as f64;
        let rows_added = self.rows - u64::from(first_ordinal);
        self.input_bytes += rows_added as f64 * row_bytes;
        input.record_origin(rows.clone(), &mut self.origins);

        let stopped_early = rows.end < input.rows.end;
        Ok(stopped_early.then_some(rows.end))
    }

    /// Adds the run of an input that is in order. The run is not read until the pass is written.
    fn add_presorted(&mut self, run: Run, input: &OpenInput, kept_rows: u64) {
        self.sorter.add_run(run);
        self.rows += kept_rows;
        self.presorted_inputs += 1;

        let values = kept_rows * self.rewriter.layout.schema.num_columns() as u64;
        let bytes = self.rewriter.entry(input.number).file.bytes();
        self.presorted_ms += values / PRESORTED_VALUES_PER_MS + bytes / PRESORTED_BYTES_PER_MS;
    }

    /// Adds the blocks that hold an input's `rows`, until the pass has enough. Gives the position
    /// up to which they were added.
    fn add_unsorted(
        &mut self,
        blocks: impl Iterator<Item = Result<InputBlock>>,
        rows: &Range<u64>,
    ) -> Result<u64> {
        for next in blocks {
            let InputBlock { block, end_row } = next?;
            self.rewriter.context.check_cancelled()?;
            self.rows += block.len() as u64;
            self.sorter.add(block)?;
            if end_row < rows.end && self.has_enough() {
                return Ok(end_row);
            }
        }
        Ok(rows.end)
    }

    /// Reads an input's live rows from `first_row` on, and gives them their keys and ordinals.
    fn read_blocks(
        &self,
        input: &Arc<OpenInput>,
        first_row: u64,
        first_ordinal: u32,
    ) -> Result<impl Iterator<Item = Result<InputBlock>> + Send + use<>> {
        let rewriter = self.rewriter.clone();
        let key_encoder = self.key_encoder.clone();
        let mut next_ordinal = first_ordinal;

        let batches = input.live_rows(&rewriter, first_row..u64::MAX)?;
        Ok(batches.map(move |batch| {
            let batch = batch?;
            let keys = key_encoder.encode(&rewriter.layout.columns, &batch.arrays)?;
            let block = Block::new(batch.arrays, next_ordinal, keys)?;
            next_ordinal += block.len() as u32;
            Ok(InputBlock {
                block,
                end_row: batch.rows.end,
            })
        }))
    }

    /// Reads an input's key columns to see whether it is in order. What a file says of its order is
    /// only a reason to look.
    fn is_in_order(&self, input: &OpenInput) -> Result<bool> {
        let Some(order) = &self.rewriter.settings.order else {
            return Ok(false);
        };
        let columns = order.columns(&self.rewriter.table)?;

        let mut last_key = Vec::new();
        for batch in input.read(&columns, 0)? {
            let keys = self.key_encoder.encode(&columns, &batch?.arrays)?;
            let continues_in_order = iter::once(last_key.as_slice())
                .chain(keys.iter().flatten())
                .is_sorted();
            if !continues_in_order {
                return Ok(false);
            }
            last_key = keys.value(keys.len() - 1).to_vec();
        }
        Ok(true)
    }

    /// Whether the pass should stop taking in rows, and write those that it has.
    fn has_enough(&self) -> bool {
        let context = &self.rewriter.context;
        // Merging and encoding take about half as long again as reading and spilling.
        let loading_ms = context.now_ms() - self.started_ms;
        let writing_ms = loading_ms * 3 / 2 + self.presorted_ms as i64;

        if self.sorter.is_full() || self.rows >= MAX_ROWS {
            return true;
        }
        // A late pass still joins two inputs, or fills its memory, or the rounds would get nowhere.
        let has_made_progress = self.origins.len() > 1 || self.sorter.spilled_runs > 0;
        has_made_progress && context.will_be_past_deadline(writing_ms)
    }
}
