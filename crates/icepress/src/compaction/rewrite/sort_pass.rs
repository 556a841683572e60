//! A pass that sorts: by an order, by the partitions of a new spec, or by both.
//!
//! The pass takes in inputs until the chunk ends, the disk budget is used up, or the time left is
//! only enough to write what it has. What it leaves is another pass, and a later round merges the
//! two. If the deadline passes all the same, it stops writing, and the next part takes the rows
//! that are [`unwritten`].

use std::sync::Arc;

use super::chunk_rewriter::ChunkRewriter;
use super::output_writer::{MIN_ROW_BYTES, OutputWriter};
use super::pass::{Pass, RowsByInput};
use super::repartition::Partitioner;
use super::sort_keys::{KeyMaker, OrderKeys};
use super::{sort_loader, unwritten, z_order_sample};
use crate::compaction::model::{Cursor, Origin, Output, Part};
use crate::compaction::sort::KeyEncoder;
use crate::compaction::sort::row_map::RowMapRecorder;
use crate::compaction::sort::sorter::SortedRows;
use crate::data::write::OutputColumn;
use crate::runtime::error::{Error, Result};
use crate::runtime::task::blocking;
use crate::spec::manifest::DataFile;
use crate::spec::partition::Partition;

/// A late pass finishes if that is expected to take no longer than this.
const NEGLIGIBLE_MS: f64 = 1000.0;

/// What a pass has made.
#[derive(Default)]
pub(super) struct Sorted {
    pub output: Option<Output>,
    /// The rows that were taken in, and that the deadline kept from being written.
    pub unwritten: RowsByInput,
}

/// Writes sorted rows, and records where they go.
struct SortWriter<'a> {
    rewriter: &'a ChunkRewriter,
    writer: &'a mut OutputWriter,
    recorder: RowMapRecorder,
    files: Vec<DataFile>,
    /// The size that a row had in its input.
    row_bytes: f64,
    rows: u64,
    rows_written: u64,
    /// How long it took to take in and sort the rows, and when that ended.
    loading_ms: i64,
    started_ms: i64,
}

/// Sorts and writes the rows of a pass from `start` on. Sets `part.end` if it stops taking in rows
/// before the end of the pass.
pub(super) async fn run(
    rewriter: &Arc<ChunkRewriter>,
    pass: Arc<Pass>,
    start: Cursor,
    writer: &mut OutputWriter,
    part: &mut Part,
) -> Result<Sorted> {
    let context = &rewriter.context;
    let loading_started_ms = context.now_ms();
    let key_maker = new_key_maker(rewriter, &pass, start).await?;
    let loaded = sort_loader::load(rewriter, key_maker, pass.clone(), start, writer, part).await?;

    let rows = loaded.rows;
    tracing::debug!(
        "sorted {rows} rows: {} runs spilled, {} inputs merged as they were",
        loaded.sorter.spilled_runs,
        loaded.presorted_inputs
    );
    if rows == 0 {
        return Ok(Sorted::default());
    }

    // The parts of a chunk overlap each other, and a later round must see that.
    let is_whole_chunk = part.start == Cursor::default() && part.end.is_none();
    if is_whole_chunk
        && !rewriter.repartitions()
        && let Some(family) = rewriter.chunk.family
    {
        rewriter.output_locations.join_family(family);
    }

    let partitions = match loaded.key_maker.new_partitions() {
        Some(partitions) => partitions,
        None => vec![(pass.partition.clone().unwrap_or_default(), rows)],
    };
    let sorter = loaded.sorter;
    let sorted = blocking(move || sorter.finish()).await?;

    let mut sort_writer = SortWriter {
        rewriter,
        writer,
        recorder: rewriter.new_row_map_recorder(rows),
        files: Vec::new(),
        row_bytes: loaded.input_bytes / rows as f64,
        rows,
        rows_written: 0,
        loading_ms: context.now_ms() - loading_started_ms,
        started_ms: context.now_ms(),
    };
    sort_writer.write(sorted, partitions).await?;
    sort_writer.finish(loaded.origins).await
}

async fn new_key_maker(
    rewriter: &Arc<ChunkRewriter>,
    pass: &Pass,
    start: Cursor,
) -> Result<KeyMaker> {
    let mut order_keys = None;
    if let Some(order) = &rewriter.settings.order {
        let sample = if order.is_interleaved {
            Some(z_order_sample::take(rewriter, order, start.input).await?)
        } else {
            None
        };
        order_keys = Some(OrderKeys {
            encoder: Arc::new(KeyEncoder::new(order, sample)),
            columns: order.columns(&rewriter.table)?.into(),
        });
    }

    let partitioner = match pass.partition {
        Some(_) => None,
        None => Some(Partitioner::new(rewriter)?),
    };
    Ok(KeyMaker::new(order_keys, partitioner))
}

impl SortWriter<'_> {
    /// Writes so many rows to each partition in turn, unless the deadline comes between.
    async fn write(
        &mut self,
        mut sorted: Box<dyn SortedRows>,
        partitions: Vec<(Partition, u64)>,
    ) -> Result<()> {
        for (partition, rows) in partitions {
            let input_bytes = rows as f64 * self.row_bytes;
            self.writer.start_partition(partition, input_bytes);

            let end = self.rows_written + rows;
            while self.rows_written < end && !self.must_stop() {
                sorted = self.write_batch(sorted, end - self.rows_written).await?;
            }
            if let Some(file) = self.writer.end_file().await? {
                self.files.push(file);
            }
            if self.rows_written < end {
                break;
            }
        }
        Ok(())
    }

    /// Writes the next rows, of which there are no more than `max_rows`.
    async fn write_batch(
        &mut self,
        mut sorted: Box<dyn SortedRows>,
        max_rows: u64,
    ) -> Result<Box<dyn SortedRows>> {
        let budget = self.rewriter.budget;
        let row_bytes = self.row_bytes.max(MIN_ROW_BYTES);
        let room = self
            .writer
            .room_in_batch(row_bytes, 0.0, 0, budget.batch_bytes());

        let (ordinals, mut sorted) = blocking(move || {
            let ordinals =
                sorted.select(room.min(max_rows) as usize, budget.decoded_batch_bytes())?;
            Ok((ordinals, sorted))
        })
        .await?;
        if ordinals.is_empty() {
            let lost_rows = self.rows - self.rows_written;
            return Err(Error::other(format!("the sort lost {lost_rows} rows")));
        }
        self.recorder.add(&ordinals).await?;

        let rows = ordinals.len() as u64;
        let fill = move |_: &ChunkRewriter, columns: Vec<OutputColumn<'_>>| {
            sorted.write(columns)?;
            Ok(sorted)
        };
        let input_bytes = rows as f64 * self.row_bytes;
        let sorted = self.writer.append(rows, input_bytes, fill).await?;
        self.rows_written += rows;

        if let Some(file) = self.writer.end_row_group_if_full().await? {
            self.files.push(file);
        }
        Ok(sorted)
    }

    /// Whether the deadline has passed, with much still to write.
    ///
    /// The next part must load the other rows again. So this one first writes for as long as it
    /// loaded, or the parts could spend all their time on that.
    fn must_stop(&self) -> bool {
        let context = &self.rewriter.context;
        // The numbers of such passes leave no room for one that writes what another has left.
        if self.rewriter.has_pass_per_partition {
            return false;
        }
        if self.rows_written == 0 || !context.is_past_deadline() {
            return false;
        }
        let writing_ms = context.now_ms() - self.started_ms;
        let rows_left = self.rows - self.rows_written;
        let ms_left = writing_ms as f64 * rows_left as f64 / self.rows_written as f64;
        writing_ms >= self.loading_ms && ms_left > NEGLIGIBLE_MS
    }

    /// Makes the output, given where the rows that were taken in came from.
    async fn finish(mut self, mut origins: Vec<Origin>) -> Result<Sorted> {
        if let Some(order) = &self.rewriter.settings.order {
            for file in &mut self.files {
                file.sort_order_id = order.id.or(file.sort_order_id);
            }
        }

        let mut unwritten = RowsByInput::new();
        let row_map = if self.rows_written == self.rows {
            self.recorder.finish().await?
        } else {
            let (row_map, is_written) = self.recorder.finish_early().await?;
            (origins, unwritten) =
                blocking(move || Ok(unwritten::take_from(origins, &is_written))).await?;
            row_map
        };

        let output = Output {
            files: self.files,
            origins,
            row_map: Some(row_map),
        };
        Ok(Sorted {
            output: Some(output),
            unwritten,
        })
    }
}
