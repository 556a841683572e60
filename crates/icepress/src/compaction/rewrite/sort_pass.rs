//! A pass that sorts.
//!
//! It takes in inputs until the chunk ends, the disk budget is used up, or the time left is only
//! enough to write what it has. What it leaves is another pass, and a later round merges the two.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use icepress_parquet::ColumnMerger;
use rayon::prelude::*;

use super::chunk_rewriter::{ChunkRewriter, Pass};
use super::column_merge::split_leaves;
use super::input_queue::Inputs;
use super::open_input::OpenInput;
use super::output_writer::Files;
use super::z_order_sample;
use crate::compaction::model::order::Order;
use crate::compaction::model::{Cursor, Origin, Output, Part};
use crate::compaction::sort::Keys;
use crate::compaction::sort::row_map::RowMapRecorder;
use crate::compaction::sort::sorter::{Block, Run, Sorter};
use crate::context::Progress;
use crate::runtime::error::{Error, Result};
use crate::runtime::task::blocking;

/// Ordinals have 32 bits.
const MAX_ROWS: u64 = 1 << 31;
/// Cautious speeds, for an input that is only read while the pass is being written.
const VALUES_PER_MS: u64 = 8_000;
const BYTES_PER_MS: u64 = 40_000;

/// What a pass has taken in so far.
struct Intake {
    job: Arc<ChunkRewriter>,
    keys: Arc<Keys>,
    sorter: Sorter,
    origins: Vec<Origin>,
    rows: u64,
    /// Their share of the inputs' size.
    bytes: f64,
    started_ms: i64,
    presorted: usize,
    /// How long those will take.
    presorted_ms: u64,
}

/// Sets `part.end` if it stops early.
pub(super) async fn run(
    job: &Arc<ChunkRewriter>,
    order: &Order,
    pass: Arc<Pass>,
    start: Cursor,
    files: &mut Files,
    part: &mut Part,
) -> Result<Vec<Output>> {
    let sample = if order.is_z {
        Some(z_order_sample::take(job, order, start.input).await?)
    } else {
        None
    };
    let mut intake = Intake {
        job: job.clone(),
        keys: Arc::new(Keys::new(order, sample)),
        sorter: Sorter::new(job.budget.sort_bytes(), job.budget.disk),
        origins: Vec::new(),
        rows: 0,
        bytes: 0.0,
        started_ms: job.context.now_ms(),
        presorted: 0,
        presorted_ms: 0,
    };
    let mut inputs = Inputs::new(job, pass, start, part);
    let passed_over = |bytes| job.context.report(Progress::Advanced(bytes));
    // An earlier pass of this part is work enough for a late one.
    let is_late = start > part.start && job.context.is_past_deadline();
    while let Some((input, at)) = inputs
        .next(part, is_late || intake.has_enough(), passed_over)
        .await?
    {
        files.marks_variants = files.variant_style_with(&input);
        let taken = input.clone();
        let take = move || Ok((intake.take(&taken, at.row)?, intake));
        let stopped_at;
        (stopped_at, intake) = blocking(take)
            .await
            .map_err(|error| input.reader.explain(error))?;
        part.end = stopped_at.map(|row| Cursor { row, ..at });
        input.count_deleted(at.row, part);
    }
    drop(inputs);

    let Intake {
        sorter,
        origins,
        rows,
        bytes,
        presorted,
        ..
    } = intake;
    tracing::debug!(
        "sorted {rows} rows: {} runs spilled, {presorted} inputs merged as they were",
        sorter.spilled_runs
    );
    if rows == 0 {
        return Ok(Vec::new());
    }
    // The parts of a chunk overlap each other, and a later round must see that.
    if part.start == Cursor::default()
        && part.end.is_none()
        && job.chunk.output_spec_id == job.chunk.partition.spec_id
    {
        job.join_family();
    }
    files.expected_bytes = bytes;
    let (mut output, mut recorder) = (
        Output {
            files: Vec::new(),
            origins,
            shuffle: None,
        },
        job.recorder(rows),
    );
    write(
        blocking(move || sorter.finish()).await?,
        bytes / rows as f64,
        files,
        &mut recorder,
        &mut output,
    )
    .await?;
    for file in &mut output.files {
        file.sort_order_id = order.id.or(file.sort_order_id);
    }
    output.shuffle = Some(recorder.finish().await?);
    Ok(vec![output])
}

async fn write(
    mut run: Run,
    row_bytes: f64,
    files: &mut Files,
    recorder: &mut RowMapRecorder,
    output: &mut Output,
) -> Result<()> {
    loop {
        let block;
        (block, run) = blocking(move || Ok((run.next().transpose()?, run))).await?;
        let Some(block) = block else { break };
        recorder.add(block.ordinals().values()).await?;
        let mut next = 0;
        while next < block.len() {
            let rows = files
                .room_in_batch(row_bytes.max(1e-3), 0.0, 0)
                .min((block.len() - next) as u64);
            let arrays: Vec<_> = block
                .arrays()
                .iter()
                .map(|array| array.slice(next, rows as usize))
                .collect();
            files
                .append(rows, rows as f64 * row_bytes, move |job, leaves| {
                    encode(job, arrays, leaves)
                })
                .await?;
            output.files.extend(files.end_what_is_full().await?);
            next += rows as usize;
        }
    }
    output.files.extend(files.end_file().await?);
    Ok(())
}

fn encode(job: &ChunkRewriter, arrays: Vec<ArrayRef>, leaves: &mut [ColumnMerger]) -> Result<()> {
    let columns = split_leaves(job, leaves)
        .into_par_iter()
        .zip(arrays)
        .zip(&job.layout.encoders);
    columns
        .with_max_len(1)
        .try_for_each(|((leaves, array), encoder)| {
            encoder.append(array, leaves)?;
            leaves
                .iter_mut()
                .try_for_each(ColumnMerger::compress)
                .map_err(Error::other)
        })
}

impl Intake {
    /// Takes in an input from `first_row` on, and gives the row at which it stopped if that was early. This blocks.
    fn take(&mut self, input: &Arc<OpenInput>, first_row: u64) -> Result<Option<u64>> {
        let (job, first_ordinal) = (self.job.clone(), self.rows as u32);
        let mut rows = input.rows.start.max(first_row)..input.rows.end;
        let (kept, file) = (
            input.kept_within(rows.clone()),
            &job.chunk.inputs[input.number].entry.file,
        );
        let row_bytes = file.bytes() as f64 / file.rows().max(1) as f64;
        let mut blocks = blocks_of(
            job.clone(),
            self.keys.clone(),
            input.clone(),
            rows.start,
            first_ordinal,
        )?;

        if job.is_presorted(input.number)
            && self.rows + kept <= MAX_ROWS
            && self.is_in_order(input)?
        {
            self.sorter
                .add_run(Box::new(blocks.map(|next| next.map(|(_, block)| block))));
            self.presorted += 1;
            self.presorted_ms += kept * job.layout.schema.num_columns() as u64 / VALUES_PER_MS;
            self.presorted_ms += file.bytes() / BYTES_PER_MS;
            self.rows += kept;
        } else {
            while let Some((end, block)) = blocks.next().transpose()? {
                job.context.check_cancelled()?;
                self.rows += block.len() as u64;
                self.sorter.add(block)?;
                if end < rows.end && self.has_enough() {
                    rows.end = end;
                    break;
                }
            }
        }
        self.bytes += (self.rows - u64::from(first_ordinal)) as f64 * row_bytes;
        input.note_origin(rows.clone(), &mut self.origins);
        Ok((rows.end < input.rows.end).then_some(rows.end))
    }

    /// What a file says of its order is only a reason to look.
    fn is_in_order(&self, input: &OpenInput) -> Result<bool> {
        let Some(order) = &self.job.settings.order else {
            return Ok(false);
        };
        let (columns, mut last) = (order.columns(&self.job.table)?, Vec::new());
        for batch in input.read(&columns, 0)? {
            let keys = self.keys.of(&columns, &batch?.1)?;
            if !std::iter::once(last.as_slice())
                .chain(keys.iter().flatten())
                .is_sorted()
            {
                return Ok(false);
            }
            last = keys.value(keys.len() - 1).to_vec();
        }
        Ok(true)
    }

    /// A late pass still joins two inputs, or fills its memory, or the rounds would get nowhere.
    fn has_enough(&self) -> bool {
        let context = &self.job.context;
        // Merging and encoding take about half as long again as reading and spilling.
        let writing_ms = (context.now_ms() - self.started_ms) * 3 / 2 + self.presorted_ms as i64;
        let has_something = self.origins.len() > 1 || self.sorter.spilled_runs > 0;
        self.sorter.is_full()
            || self.rows >= MAX_ROWS
            || has_something && context.will_be_past_deadline(writing_ms)
    }
}

/// An input's live rows, with their keys, and with each block the position after it.
fn blocks_of(
    job: Arc<ChunkRewriter>,
    keys: Arc<Keys>,
    input: Arc<OpenInput>,
    first_row: u64,
    mut next_ordinal: u32,
) -> Result<impl Iterator<Item = Result<(u64, Block)>> + Send> {
    Ok(input
        .live_rows(&job, first_row..u64::MAX)?
        .map(move |batch| {
            let (end, arrays) = batch?;
            let keys = keys.of(&job.layout.columns, &arrays)?;
            let block = Block::new(arrays, next_ordinal, keys)?;
            next_ordinal += block.len() as u32;
            Ok((end, block))
        }))
}
