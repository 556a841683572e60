//! Gathers units into batches, and decides where row groups and files end.

use std::sync::Arc;

use icepress_parquet::FileMerger;
use roaring::RoaringTreemap;

use super::columns::{self, Feed, Slice};
use super::job::{Job, OpenInput, Pass};
use super::unit::Unit;
use super::upload::{Pieces, Uploader};
use crate::context::Progress;
use crate::error::{Error, Result};
use crate::manifest::Partition;
use crate::state::{Cursor, Origin, Output};
use crate::table::location;
use crate::task::blocking;

/// Each holds its file's parsed footer.
const MAX_BATCH_UNITS: usize = 256;
const MAX_ROW_GROUPS: usize = 32_000;

/// Writes the files of one pass. Sizes of output are estimated from those of input, at the ratio seen so far.
pub(super) struct OutputWriter {
    job: Arc<Job>,
    partition: Partition,
    uploader: Uploader,
    batch: Batch,
    carried: Vec<Option<Feed>>,
    file: Option<OpenFile>,
    outputs: Vec<Output>,
    /// Input bytes that have been merged, and that are still to come.
    merged_bytes: f64,
    expected_bytes: f64,
    /// The share of each input's size that counts in this pass.
    shares: Vec<f64>,
    /// Whether variants get Parquet's annotation, once an input has shown what the table's writers do.
    marks_variants: Option<bool>,
}

#[derive(Default)]
struct Batch {
    slices: Vec<Slice>,
    bytes: f64,
    memory: u64,
    kept_rows: u64,
}

struct OpenFile {
    location: String,
    merger: FileMerger<Pieces>,
    origins: Vec<Origin>,
    row_group_rows: u64,
}

impl OutputWriter {
    pub(super) fn new(job: &Arc<Job>, pass: &Pass, start: Cursor) -> Self {
        let inputs = &job.chunk.inputs;
        let share = |number: usize| match &pass.scopes {
            Some(scopes) => {
                scopes.get(&number).map_or(0, RoaringTreemap::len) as f64
                    / inputs[number].entry.file.rows().max(1) as f64
            }
            None => 1.0,
        };
        let shares: Vec<f64> = (0..inputs.len()).map(share).collect();
        Self {
            job: job.clone(),
            partition: pass.partition.clone(),
            uploader: Uploader::new(job.context.store.clone()),
            batch: Batch::default(),
            carried: job.layout.columns.iter().map(|_| None).collect(),
            file: None,
            outputs: Vec::new(),
            merged_bytes: 0.0,
            expected_bytes: inputs
                .iter()
                .zip(&shares)
                .skip(start.input)
                .map(|(input, share)| input.bytes() as f64 * share)
                .sum(),
            shares,
            marks_variants: None,
        }
    }

    /// Notes that some input will not come after all.
    pub(super) fn expect_less(&mut self, bytes: u64) {
        self.expected_bytes -= bytes as f64;
        self.job.context.report(Progress::Advanced(bytes));
    }

    pub(super) async fn push(&mut self, unit: Unit) -> Result<()> {
        let (unit, mut next) = (Arc::new(unit), 0);
        let (rows, bytes) = (unit.rows.end - unit.rows.start, unit.bytes as f64 * self.shares[unit.input.number]);
        if unit.input.kept_within(unit.rows.clone()) == 0 {
            self.expect_less(bytes as u64);
            return Ok(());
        }
        self.follow_variant_style(&unit.input).await?;
        let row_bytes = (bytes / rows as f64).max(1e-3);
        self.batch.memory += unit.bytes + unit.decoded_bytes;
        while next < rows {
            let rows_wanted = ((self.batch_limit() - self.batch.bytes) / row_bytes).ceil().max(1.0) as u64;
            let row_group_rows = self.file.as_ref().map_or(0, |file| file.row_group_rows) + self.batch.kept_rows;
            let row_room = self.job.layout.row_group_rows - row_group_rows;
            let taken = (rows - next).min(rows_wanted).min(row_room);
            let slice = Slice { unit: unit.clone(), rows: unit.rows.start + next..unit.rows.start + next + taken };
            next += taken;
            self.batch.bytes += taken as f64 * row_bytes;
            self.batch.kept_rows += unit.input.kept_within(slice.rows.clone());
            self.batch.slices.push(slice);
            let is_full =
                self.batch.slices.len() >= MAX_BATCH_UNITS || self.batch.memory >= self.job.budget.batch_bytes();
            if is_full || next < rows || taken == rows_wanted.min(row_room) {
                self.merge_batch().await?;
                self.end_what_is_full().await?;
            }
        }
        Ok(())
    }

    pub(super) async fn finish(&mut self) -> Result<Vec<Output>> {
        self.merge_batch().await?;
        self.end_file().await?;
        self.uploader.finish().await?;
        Ok(std::mem::take(&mut self.outputs))
    }

    pub(super) async fn abort(&mut self) {
        self.uploader.abort().await;
    }

    /// Some writers leave the annotation off, and some readers then show other values. It stays off
    /// for as long as every input has it off.
    async fn follow_variant_style(&mut self, input: &OpenInput) -> Result<()> {
        if self.marks_variants == Some(true)
            || !self.job.layout.variant_ids.iter().any(|&id| input.reader.stores_field(id))
        {
            return Ok(());
        }
        let is_marked = input.reader.parquet().is_none_or(|file| file.marks_variants());
        if is_marked && self.marks_variants == Some(false) {
            self.merge_batch().await?;
            self.end_file().await?;
            self.file = None;
        }
        self.marks_variants = Some(is_marked);
        Ok(())
    }

    /// The bytes of the open file's finished row groups, and of its open one.
    fn file_bytes(&self) -> (u64, u64) {
        self.file.as_ref().map_or((0, 0), |file| (file.merger.written_bytes(), file.merger.open_bytes()))
    }

    /// Output bytes for each byte of input.
    fn ratio(&self) -> Option<f64> {
        let (written, open) = self.file_bytes();
        let produced = self.outputs.iter().map(|output| output.file.bytes()).sum::<u64>() + written + open;
        (self.merged_bytes > 0.0).then(|| (produced as f64 / self.merged_bytes).max(0.01))
    }

    /// The size that the open file should reach.
    fn file_limit(&self) -> u64 {
        let (written, open) = self.file_bytes();
        self.job.settings.output_size(written + open + (self.expected_bytes * self.ratio().unwrap_or(1.0)) as u64)
    }

    /// The size that the open row group should reach.
    fn row_group_limit(&self) -> u64 {
        self.job.layout.row_group_bytes.min(self.file_limit().saturating_sub(self.file_bytes().0))
    }

    /// The input bytes for one batch. Near the end of a row group the steps get shorter.
    fn batch_limit(&self) -> f64 {
        let whole = self.job.layout.row_group_bytes.min(self.job.settings.target_file_size) as f64;
        let room = self.row_group_limit().saturating_sub(self.file_bytes().1) as f64;
        let step = self.ratio().map_or(whole / 16.0, |ratio| (room / 2.0).max(whole / 32.0) / ratio);
        step.min(self.job.budget.batch_bytes() as f64)
    }

    async fn merge_batch(&mut self) -> Result<()> {
        let batch = std::mem::take(&mut self.batch);
        if batch.slices.is_empty() {
            return Ok(());
        }
        let mut file = match self.file.take() {
            Some(file) => file,
            None => {
                let Partition { spec_id, values } = &self.partition;
                let location = self
                    .job
                    .claim(|stem| location::of_data(&self.job.table, *spec_id, values, &format!("{stem}.parquet")))?;
                OpenFile {
                    location,
                    merger: self.job.layout.start_file(Pieces::default(), self.marks_variants != Some(false))?,
                    origins: Vec::new(),
                    row_group_rows: 0,
                }
            }
        };
        file.row_group_rows += batch.kept_rows;
        let (job, mut carried) = (self.job.clone(), std::mem::take(&mut self.carried));
        let merge = move || {
            columns::merge(&job, &batch.slices, file.merger.columns_mut(), &mut carried)?;
            batch.slices.iter().for_each(|slice| note_origin(&mut file.origins, &slice.unit.input, slice.rows.clone()));
            Ok((Some(file), carried))
        };
        (self.file, self.carried) = blocking(merge).await?;
        self.merged_bytes += batch.bytes;
        self.expected_bytes -= batch.bytes;
        self.job.context.report(Progress::Advanced(batch.bytes as u64));
        self.job.context.check_cancelled()
    }

    async fn end_what_is_full(&mut self) -> Result<()> {
        let (file_limit, row_group_limit, job) = (self.file_limit(), self.row_group_limit(), &self.job);
        let is_full = |file: &mut OpenFile| {
            file.merger.open_bytes() >= row_group_limit
                || file.row_group_rows >= job.layout.row_group_rows
                || file.merger.memory() >= job.budget.row_group_memory()
        };
        let Some(mut file) = self.file.take_if(is_full) else { return Ok(()) };
        let mut file = blocking(move || file.merger.end_row_group().map(|()| file).map_err(Error::other)).await?;
        file.row_group_rows = 0;
        // An estimate may have been too high, so only what is written decides.
        let enough = (file_limit - file_limit / 16).max(job.settings.min_file_size);
        let is_done = file.merger.written_bytes() >= enough || file.merger.row_groups() >= MAX_ROW_GROUPS;
        let file = self.file.insert(file);
        if is_done {
            self.end_file().await
        } else {
            self.uploader.send(&file.location, std::mem::take(file.merger.sink_mut()), false).await
        }
    }

    async fn end_file(&mut self) -> Result<()> {
        let Some(mut file) = self.file.take_if(|file| file.origins.iter().any(|origin| origin.written_rows() > 0))
        else {
            return Ok(());
        };
        let (summary, mut file) =
            blocking(move || file.merger.finish().map(|summary| (summary, file)).map_err(Error::other)).await?;
        self.uploader.send(&file.location, std::mem::take(file.merger.sink_mut()), true).await?;
        file.origins.retain(|origin| origin.written_rows() > 0);
        self.outputs.push(Output {
            file: self.job.layout.describe(file.location, self.partition.clone(), &summary),
            origins: file.origins,
        });
        Ok(())
    }
}

fn note_origin(origins: &mut Vec<Origin>, input: &OpenInput, rows: std::ops::Range<u64>) {
    let mut dropped = RoaringTreemap::new();
    if !input.dropped.is_empty() {
        dropped.insert_range(rows.clone());
        dropped &= &input.dropped;
    }
    match origins.last_mut().filter(|last| last.input == input.number && last.rows.end == rows.start) {
        Some(last) => {
            last.rows.end = rows.end;
            last.dropped |= dropped;
        }
        None => origins.push(Origin { input: input.number, rows, dropped }),
    }
}
