//! A pass that keeps rows in their order, and merges pages.
//!
//! Inputs are cut into *units*: row groups, or batches of a format that has none. Units gather into
//! *batches*, whose columns are merged in parallel. A healthy row group is copied instead.

use std::sync::Arc;

use super::chunk_rewriter::{ChunkRewriter, Pass};
use super::column_merge::{self, Feed, Slice};
use super::input_queue::Inputs;
use super::output_writer::Files;
use super::required_columns;
use super::segment::{Unit, Units};
use crate::compaction::model::{Cursor, Origin, Output, Part};
use crate::runtime::error::Result;
use crate::spec::manifest::DataFile;

/// Each holds its file's parsed footer.
const MAX_BATCH_UNITS: usize = 256;

struct Packer<'a> {
    job: &'a Arc<ChunkRewriter>,
    files: &'a mut Files,
    batch: Batch,
    carried: Vec<Option<Feed>>,
    /// Where the rows of the open file came from.
    origins: Vec<Origin>,
    outputs: Vec<Output>,
    /// The share of each input's size that counts in this pass.
    shares: Vec<f64>,
}

#[derive(Default)]
struct Batch {
    slices: Vec<Slice>,
    bytes: f64,
    memory: u64,
    kept_rows: u64,
}

/// Sets `part.end` if it stops early.
pub(super) async fn run(
    job: &Arc<ChunkRewriter>,
    pass: Arc<Pass>,
    start: Cursor,
    files: &mut Files,
    part: &mut Part,
) -> Result<Vec<Output>> {
    let mut packer = Packer::new(job, &pass, start, files);
    let mut inputs = Inputs::new(job, pass, start, part);
    while let Some((input, mut at)) = inputs
        .next(part, job.context.is_past_deadline(), |bytes| {
            packer.files.expect_less(bytes)
        })
        .await?
    {
        let (first_row, mut units) = (at.row, Units::new(job, input.clone(), at.row));
        while let Some(unit) = units.next().await? {
            job.context.check_cancelled()?;
            let is_mid_file = at.row > first_row;
            if is_mid_file && job.context.is_past_deadline() {
                part.end = Some(at);
                break;
            }
            at.row = unit.rows.end;
            packer.push(unit).await?;
        }
        input.count_deleted(first_row, part);
    }
    packer.end_file().await?;
    Ok(packer.outputs)
}

impl<'a> Packer<'a> {
    fn new(job: &'a Arc<ChunkRewriter>, pass: &Pass, start: Cursor, files: &'a mut Files) -> Self {
        let inputs = &job.chunk.inputs;
        let share = |number: usize| match &pass.scopes {
            Some(scopes) => {
                scopes.get(&number).map_or(0, |rows| rows.len()) as f64
                    / inputs[number].entry.file.rows().max(1) as f64
            }
            None => 1.0,
        };
        let shares: Vec<f64> = (0..inputs.len()).map(share).collect();
        let sizes = inputs
            .iter()
            .zip(&shares)
            .skip(start.input)
            .map(|(input, share)| input.bytes() as f64 * share);
        files.expected_bytes = sizes.sum();
        let carried = job.layout.columns.iter().map(|_| None).collect();
        Self {
            job,
            files,
            batch: Batch::default(),
            carried,
            origins: Vec::new(),
            outputs: Vec::new(),
            shares,
        }
    }

    async fn push(&mut self, unit: Unit) -> Result<()> {
        let (unit, mut next) = (Arc::new(unit), 0);
        let (rows, bytes) = (
            unit.rows.end - unit.rows.start,
            unit.bytes as f64 * self.shares[unit.input.number],
        );
        if unit.input.kept_within(unit.rows.clone()) == 0 {
            self.files.expect_less(bytes as u64);
            return Ok(());
        }
        let style = self.files.variant_style_with(&unit.input);
        if (self.files.marks_variants, style) == (Some(false), Some(true)) {
            self.end_file().await?;
        }
        self.files.marks_variants = style;

        if let Some(stored_bytes) = unit.healthy_bytes(self.job) {
            self.merge_batch().await?;
            if self.files.can_take_whole(stored_bytes) {
                return self.copy(unit, bytes, stored_bytes).await;
            }
        }

        let row_bytes = (bytes / rows as f64).max(1e-3);
        self.batch.memory += unit.bytes + unit.decoded_bytes;
        while next < rows {
            let room = self
                .files
                .room_in_batch(row_bytes, self.batch.bytes, self.batch.kept_rows);
            let taken = (rows - next).min(room);
            let span = unit.rows.start + next..unit.rows.start + next + taken;
            let slice = Slice {
                unit: unit.clone(),
                kept: unit.input.kept_within(span.clone()),
                rows: span,
            };
            next += taken;
            self.batch.bytes += taken as f64 * row_bytes;
            self.batch.kept_rows += slice.kept;
            self.batch.slices.push(slice);
            let is_full = self.batch.slices.len() >= MAX_BATCH_UNITS
                || self.batch.memory >= self.job.budget.batch_bytes();
            if is_full || taken == room {
                self.merge_batch().await?;
                let ended = self.files.end_what_is_full().await?;
                self.note_output(ended);
            }
        }
        Ok(())
    }

    async fn copy(&mut self, unit: Arc<Unit>, bytes: f64, stored_bytes: u64) -> Result<()> {
        let ended = self.files.make_room_for(stored_bytes).await?;
        self.note_output(ended);
        if self.files.required.is_none() && !self.files.has_open_file() {
            self.files.required = Some(required_columns::columns_from(self.job, &unit.input).await);
        }
        unit.input.note_origin(unit.rows.clone(), &mut self.origins);
        let rows = unit.rows.end - unit.rows.start;
        self.files
            .append(rows, bytes, move |job, leaves| {
                column_merge::copy(job, &unit, leaves)
            })
            .await?;
        let ended = self.files.end_row_group().await?;
        self.note_output(ended);
        Ok(())
    }

    async fn merge_batch(&mut self) -> Result<()> {
        let Batch {
            slices,
            bytes,
            kept_rows,
            ..
        } = std::mem::take(&mut self.batch);
        if slices.is_empty() {
            return Ok(());
        }
        slices.iter().for_each(|slice| {
            slice
                .unit
                .input
                .note_origin(slice.rows.clone(), &mut self.origins)
        });
        let mut carried = std::mem::take(&mut self.carried);
        let merge = move |job: &ChunkRewriter, leaves: &mut [_]| {
            column_merge::merge(job, &slices, leaves, &mut carried).map(|()| carried)
        };
        self.carried = self.files.append(kept_rows, bytes, merge).await?;
        Ok(())
    }

    async fn end_file(&mut self) -> Result<()> {
        self.merge_batch().await?;
        let ended = self.files.end_file().await?;
        self.note_output(ended);
        Ok(())
    }

    fn note_output(&mut self, ended: Option<DataFile>) {
        if let Some(file) = ended {
            let origins = self
                .origins
                .drain(..)
                .filter(|origin| origin.written_rows() > 0)
                .collect();
            self.outputs.push(Output {
                files: vec![file],
                origins,
                shuffle: None,
            });
        }
    }
}
