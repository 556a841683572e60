//! Feeds the rows of a pass to the sorter, and decides when it has enough.
//!
//! Inputs are cut into [`Segment`]s, as for bin-packing. These gather into batches of a limited
//! decoded size, whose keys and columns are loaded in parallel.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::Array;
use icepress_parquet::Form;

use super::chunk_rewriter::ChunkRewriter;
use super::column_merge::{MAX_BATCH_SLICES, SegmentSlice, UnfinishedColumn};
use super::input_queue::InputQueue;
use super::open_input::OpenInput;
use super::output_writer::OutputWriter;
use super::pass::Pass;
use super::presorted::PresortedInput;
use super::segment::{Segment, SegmentReader};
use super::sort_keys::{KeyMaker, KeyReader};
use crate::compaction::model::{Cursor, Origin, Part};
use crate::compaction::sort::sorter::{Keys, Sorter, used_memory_of};
use crate::context::Progress;
use crate::runtime::error::{Error, Result};
use crate::runtime::task::{blocking, for_each_largest_first};

/// A pass stops taking in rows at this many, since their ordinals have 32 bits.
const MAX_ROWS: u64 = 1 << 31;

/// About the memory that a row's key and its place in the order take.
const SORTING_BYTES_PER_ROW: f64 = 48.0;

/// Cautious speeds for reading a presorted input, which is read only while the pass is written.
const PRESORTED_VALUES_PER_MS: u64 = 8_000;
const PRESORTED_BYTES_PER_MS: u64 = 40_000;

/// The rows that a pass has taken in.
pub(super) struct LoadedRows {
    pub sorter: Sorter,
    pub key_maker: KeyMaker,
    /// Where the rows came from, in the order of their ordinals.
    pub origins: Vec<Origin>,
    /// The rows so far, which is also the ordinal of the next.
    pub rows: u64,
    /// The share of the inputs' size that those rows have.
    pub input_bytes: f64,
    /// How many inputs were in order already, and are merged as they are.
    pub presorted_inputs: usize,
}

struct SortLoader {
    rewriter: Arc<ChunkRewriter>,
    loaded: LoadedRows,
    batch: Batch,
    unfinished_columns: Vec<UnfinishedColumn>,
    /// The keys of the input in whose rows the last batch ended.
    key_reader: Option<KeyReader>,
    started_ms: i64,
    /// How long reading the presorted inputs will take, and the memory that their pages will.
    presorted_ms: u64,
    presorted_memory: u64,
}

/// The rows that are to be loaded next.
#[derive(Default)]
struct Batch {
    slices: Vec<SegmentSlice>,
    /// The memory that the rows may take in the sorter.
    decoded_bytes: u64,
    /// The memory that is held by the segments that start in this batch.
    memory: u64,
    kept_rows: u64,
}

/// Takes in the inputs of a pass from `start` on. Sets `part.end` if it stops early.
pub(super) async fn load(
    rewriter: &Arc<ChunkRewriter>,
    key_maker: KeyMaker,
    pass: Arc<Pass>,
    start: Cursor,
    writer: &mut OutputWriter,
    part: &mut Part,
) -> Result<LoadedRows> {
    let mut loader = SortLoader::new(rewriter, key_maker);
    let mut inputs = InputQueue::new(rewriter, pass, start, part);
    let on_kept = |bytes| rewriter.context.report(Progress::Advanced(bytes));
    // An earlier pass of this part is work enough for a late one.
    let is_late = start > part.start && rewriter.context.is_past_deadline();

    loop {
        let wants_to_stop = is_late || loader.has_enough();
        let Some((input, cursor)) = inputs.next(part, wants_to_stop, on_kept).await? else {
            return Ok(loader.load_batch().await?.loaded);
        };
        writer.variant_annotation = writer.variant_annotation_with(&input);

        loader = loader.add_input(input.clone(), cursor, part).await?;
        input.record_deleted_rows(cursor.row, part);
    }
}

impl SortLoader {
    fn new(rewriter: &Arc<ChunkRewriter>, key_maker: KeyMaker) -> Self {
        let budget = rewriter.budget;
        let columns = rewriter.layout.leaves_by_column();
        Self {
            rewriter: rewriter.clone(),
            loaded: LoadedRows {
                sorter: Sorter::new(columns, budget.sort_bytes(), budget.disk),
                key_maker,
                origins: Vec::new(),
                rows: 0,
                input_bytes: 0.0,
                presorted_inputs: 0,
            },
            batch: Batch::default(),
            unfinished_columns: UnfinishedColumn::for_each_column(rewriter),
            key_reader: None,
            started_ms: rewriter.context.now_ms(),
            presorted_ms: 0,
            presorted_memory: 0,
        }
    }

    /// Takes in an input from `start` on. Sets `part.end` if the pass has enough before its end.
    async fn add_input(
        mut self,
        input: Arc<OpenInput>,
        start: Cursor,
        part: &mut Part,
    ) -> Result<Self> {
        let rewriter = self.rewriter.clone();
        if let Some(presorted) = self.as_presorted(&input, start.row) {
            let is_added;
            // The batch's ordinals come before the run's.
            self = self.load_batch().await?;
            let input = input.clone();
            (self, is_added) = blocking(move || {
                let is_added = self.try_to_add_run(presorted, &input, start.row);
                Ok((self, is_added.map_err(|error| input.reader.explain(error))?))
            })
            .await?;
            if is_added {
                return Ok(self);
            }
        }

        let mut segments = SegmentReader::new(&rewriter, input.clone(), start.row);
        while let Some(segment) = segments.next().await? {
            rewriter.context.check_cancelled()?;
            let stopped_at;
            (self, stopped_at) = self.add_segment(Arc::new(segment)).await?;
            if let Some(row) = stopped_at {
                part.end = Some(Cursor { row, ..start });
                break;
            }
        }
        Ok(self)
    }

    /// Adds a segment to the batch, in as many slices as it takes, and loads each full batch. Gives
    /// the row at which the pass had enough, if the input goes on after it.
    async fn add_segment(mut self, segment: Arc<Segment>) -> Result<(Self, Option<u64>)> {
        if segment.kept_rows() == 0 {
            return Ok((self, None));
        }
        let rewriter = self.rewriter.clone();
        let max_decoded_bytes = rewriter.budget.sort_batch_bytes();

        let measured = segment.clone();
        let key_columns = self.loaded.key_maker.columns().to_vec();
        let measure = move || measured.row_sizes(&rewriter, Form::Indices, &key_columns);
        let mut sizes = blocking(measure).await?;
        sizes.add_to_each_row(SORTING_BYTES_PER_ROW);
        self.batch.memory += segment.memory();

        let mut next_row = segment.first_row;
        while next_row < segment.rows.end {
            let first = next_row - segment.rows.start;
            let room = max_decoded_bytes.saturating_sub(self.batch.decoded_bytes);
            let taken = sizes.rows_within(first, room);
            self.batch.decoded_bytes += sizes.bytes_of(first..first + taken);
            self.add_slice(&segment, next_row..next_row + taken);
            next_row += taken;

            let is_full = next_row < segment.rows.end
                || self.batch.decoded_bytes >= max_decoded_bytes
                || self.batch.slices.len() >= MAX_BATCH_SLICES
                || self.batch.memory >= self.rewriter.budget.batch_bytes();
            if is_full {
                self = self.load_batch().await?;
            }
            if next_row < segment.input.rows.end && self.has_enough() {
                return Ok((self, Some(next_row)));
            }
        }
        Ok((self, None))
    }

    fn add_slice(&mut self, segment: &Arc<Segment>, rows: Range<u64>) {
        let kept_rows = self.count_rows(&segment.input, rows.clone());
        self.batch.kept_rows += kept_rows;
        self.batch.slices.push(SegmentSlice {
            segment: segment.clone(),
            rows,
            kept_rows,
        });
    }

    /// Notes that these rows of an input get the next ordinals. Returns how many are written.
    fn count_rows(&mut self, input: &OpenInput, rows: Range<u64>) -> u64 {
        let kept_rows = input.kept_within(rows.clone());
        let file = &self.rewriter.entry(input.number).file;
        let row_bytes = file.bytes() as f64 / file.rows().max(1) as f64;

        input.record_origin(rows, &mut self.loaded.origins);
        self.loaded.rows += kept_rows;
        self.loaded.input_bytes += kept_rows as f64 * row_bytes;
        kept_rows
    }

    /// Moves the rows that have gathered into the sorter, and starts a new batch.
    async fn load_batch(mut self) -> Result<Self> {
        let batch = mem::take(&mut self.batch);
        if batch.slices.is_empty() {
            return Ok(self);
        }
        self.rewriter.context.check_cancelled()?;
        blocking(move || {
            self.load_slices(&batch)?;
            Ok(self)
        })
        .await
    }

    fn load_slices(&mut self, batch: &Batch) -> Result<()> {
        let rewriter = self.rewriter.as_ref();
        let unsorted = self.loaded.sorter.unsorted()?;
        let mut key_loader = KeyLoader {
            rewriter,
            maker: &mut self.loaded.key_maker,
            reader: &mut self.key_reader,
            keys: &mut unsorted.keys,
            next_ordinal: (self.loaded.rows - batch.kept_rows) as u32,
        };
        let load_keys = || batch.slices.iter().try_for_each(|it| key_loader.load(it));

        let columns = unsorted.columns.iter_mut();
        let columns = columns.zip(&mut self.unfinished_columns).enumerate();
        let load_columns = || {
            for_each_largest_first(
                columns,
                |(_, (buffers, _))| used_memory_of(buffers),
                |(column, (buffers, unfinished))| {
                    unfinished.append_slices(rewriter, &batch.slices, column, buffers)
                },
            )
        };

        let (keys_outcome, columns_outcome) = rayon::join(load_keys, load_columns);
        columns_outcome.and(keys_outcome)
    }

    /// The input as a run, if it claims to be in order and there is memory to merge it as it is.
    fn as_presorted(&self, input: &Arc<OpenInput>, first_row: u64) -> Option<PresortedInput> {
        let loaded = &self.loaded;
        // The rows of a presorted input are not measured.
        if !self.rewriter.is_presorted(input.number) || self.rewriter.measures_rows {
            return None;
        }

        let presorted = PresortedInput::of(input, first_row)?;
        let merge_memory = loaded.sorter.merge_memory();
        let fits = self.presorted_memory + presorted.page_memory <= merge_memory
            && presorted.largest_chunk_bytes <= merge_memory
            && loaded.rows + input.kept_within(input.rows.clone()) <= MAX_ROWS;
        fits.then_some(presorted)
    }

    /// Adds an input as a run, unless its keys are out of order. Returns whether it did. This
    /// blocks.
    fn try_to_add_run(
        &mut self,
        presorted: PresortedInput,
        input: &Arc<OpenInput>,
        first_row: u64,
    ) -> Result<bool> {
        let Some(order) = &self.loaded.key_maker.order else {
            return Ok(false);
        };
        if !order.are_in_order(input, first_row)? {
            return Ok(false);
        }

        self.presorted_memory += presorted.page_memory;
        let run = presorted.into_run(&self.rewriter, order, self.loaded.rows as u32)?;
        self.loaded.sorter.add_run(run);
        self.loaded.presorted_inputs += 1;

        let kept_rows = self.count_rows(input, input.rows.start.max(first_row)..input.rows.end);
        let values = kept_rows * self.rewriter.layout.schema.num_columns() as u64;
        let bytes = self.rewriter.entry(input.number).file.bytes();
        self.presorted_ms += values / PRESORTED_VALUES_PER_MS + bytes / PRESORTED_BYTES_PER_MS;
        Ok(true)
    }

    /// Whether the pass should stop taking in rows, and write those that it has.
    fn has_enough(&self) -> bool {
        let context = &self.rewriter.context;
        let loaded = &self.loaded;
        // Merging and compressing take up to twice as long as reading and spilling.
        let loading_ms = context.now_ms() - self.started_ms;
        let writing_ms = 2 * loading_ms + self.presorted_ms as i64;

        if loaded.sorter.is_full() || loaded.rows >= MAX_ROWS {
            return true;
        }
        // A late pass still joins two inputs, or fills its memory, or the rounds would get nowhere.
        let has_made_progress = loaded.origins.len() > 1 || loaded.sorter.spilled_runs > 0;
        has_made_progress && context.will_be_past_deadline(writing_ms)
    }
}

/// Adds the keys of a batch to the sorter.
struct KeyLoader<'a> {
    rewriter: &'a ChunkRewriter,
    maker: &'a mut KeyMaker,
    reader: &'a mut Option<KeyReader>,
    keys: &'a mut Keys,
    next_ordinal: u32,
}

impl KeyLoader<'_> {
    fn load(&mut self, slice: &SegmentSlice) -> Result<()> {
        let input = &slice.segment.input;
        let explain = |error: Error| input.reader.explain(error);
        let same_input = self.reader.take();
        let same_input = same_input.filter(|reader| reader.input.number == input.number);
        let mut reader = match same_input {
            Some(reader) => reader,
            None => self.maker.open(input, slice.rows.start).map_err(explain)?,
        };

        let mut rows_wanted = slice.kept_rows as usize;
        while rows_wanted > 0 {
            let keys = self.maker.take(self.rewriter, &mut reader, rows_wanted);
            let keys = keys.map_err(explain)?;
            self.keys.add(&keys, self.next_ordinal);
            self.next_ordinal += keys.len() as u32;
            rows_wanted -= keys.len();
        }

        if slice.rows.end < input.rows.end {
            *self.reader = Some(reader);
        }
        Ok(())
    }
}
