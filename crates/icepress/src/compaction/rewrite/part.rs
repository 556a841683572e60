//! Rewrites one part of a chunk, pass by pass, and cleans up after an attempt that fails.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::bad_files::BadFiles;
use super::budget::Budget;
use super::chunk_rewriter::ChunkRewriter;
use super::output_writer::OutputWriter;
use super::pass::{Pass, RowsByInput};
use super::{bin_pack_pass, conversion_pass, repartition, sort_pass, unwritten, verify};
use crate::compaction::model::{Cursor, Part, PlanFolder, PlanHeader, Unwritten};
use crate::context::Context;
use crate::runtime::error::Result;

/// Where a part starts.
pub(crate) struct PartStart {
    pub cursor: Cursor,
    /// The rows that the part before left, which take the place of those from the cursor on.
    pub unwritten: Option<Unwritten>,
}

/// Works on a chunk from `start` until it is done or the deadline has passed. On failure, whatever
/// was written is deleted.
///
/// A bad file may show only when some of its rows are in a new file already. The part then starts
/// again without it. It also starts again if a batch overruns its memory, and then measures rows.
pub(crate) async fn rewrite_part(
    context: &Context,
    folder: &PlanFolder,
    plan: &PlanHeader,
    chunk_number: usize,
    start: &PartStart,
    budget: Budget,
) -> Result<Part> {
    let files = &folder.files;
    let mut bad_files = BadFiles::default();
    let mut measures_rows = false;
    loop {
        let chunk = files.read(&folder.chunk(plan, chunk_number)).await?;
        let mut part = Part {
            attempt: context.new_id(),
            started_ms: context.now_ms(),
            start: start.cursor,
            ..Part::default()
        };

        let rewriter =
            ChunkRewriter::new(context, files, plan, chunk, &part, budget, &bad_files).await;
        let outcome = match rewriter {
            Ok(mut rewriter) => {
                rewriter.measures_rows = measures_rows;
                let rewriter = Arc::new(rewriter);
                let outcome = run_or_discard(&rewriter, start, &mut part).await;
                if outcome.is_err() && rewriter.has_overrun.load(Ordering::Relaxed) {
                    tracing::debug!("chunk {chunk_number} starts again, and measures its rows");
                    measures_rows = true;
                    continue;
                }
                outcome
            }
            Err(error) => Err(error),
        };
        let Err(error) = outcome else {
            return Ok(part);
        };

        let is_new_bad_file = bad_files.add(&error);
        if !is_new_bad_file {
            return Err(error);
        }
        tracing::debug!("chunk {chunk_number} starts again without {error}");
    }
}

/// Runs the passes of a part. If that fails, deletes every file that the attempt began to write.
async fn run_or_discard(
    rewriter: &Arc<ChunkRewriter>,
    start: &PartStart,
    part: &mut Part,
) -> Result<()> {
    let outcome = run_passes(rewriter, start, part).await;
    if outcome.is_err() {
        let written = rewriter.output_locations.claimed();
        rewriter.context.discard(written).await;
    }
    outcome
}

/// Does the work of a part, and sets `part.end` unless that finishes the chunk.
async fn run_passes(
    rewriter: &Arc<ChunkRewriter>,
    start: &PartStart,
    part: &mut Part,
) -> Result<()> {
    if rewriter.chunk.converts() {
        return conversion_pass::run(rewriter, part).await;
    }
    if rewriter.has_pass_per_partition {
        return run_pass_per_partition(rewriter, part).await;
    }

    let mut pass_number = part.start.pass;
    let mut partition = Some(rewriter.chunk.partition.clone());
    if rewriter.repartitions() {
        pass_number = pass_number.max(Cursor::ALL_PARTITIONS);
        partition = None;
    }

    if let Some(left_before) = &start.unwritten {
        let rows = unwritten::rows_of(left_before);
        let pass = Pass::of_rows(partition, rows.clone());
        run_pass(rewriter, pass, part.start, part).await?;

        let left = unwritten::left_of(rows, part);
        unwritten::hand_on(part, pass_number, left, left_before.then);
        return Ok(());
    }

    let left = run_pass(rewriter, Pass::of_all_rows(partition), part.start, part).await?;
    if !left.is_empty() {
        unwritten::hand_on(part, pass_number, left, part.end);
    } else if let Some(end) = &mut part.end {
        end.pass = pass_number;
    }
    Ok(())
}

/// Runs the new partitions' passes from `part.start` on, until one of them sets `part.end`.
async fn run_pass_per_partition(rewriter: &Arc<ChunkRewriter>, part: &mut Part) -> Result<()> {
    let passes = repartition::passes(rewriter, part).await?;
    for (number, pass) in passes.into_iter().enumerate().skip(part.start.pass) {
        let start_of_pass = Cursor {
            pass: number,
            input: 0,
            row: 0,
        };
        run_pass(rewriter, pass, part.start.max(start_of_pass), part).await?;
        if part.end.is_some() {
            break;
        }
    }
    Ok(())
}

/// Adds the outputs of one pass to the part. Returns the rows that it took in and did not write.
async fn run_pass(
    rewriter: &Arc<ChunkRewriter>,
    pass: Pass,
    start: Cursor,
    part: &mut Part,
) -> Result<RowsByInput> {
    let mut writer = OutputWriter::new(rewriter, pass.partition.clone().unwrap_or_default());
    let outcome = write_pass(rewriter, Arc::new(pass), start, &mut writer, part).await;
    if outcome.is_err() {
        writer.abort().await;
    }
    outcome
}

/// Writes the files of one pass, waits until they are stored, and verifies them if that is wanted.
async fn write_pass(
    rewriter: &Arc<ChunkRewriter>,
    mut pass: Arc<Pass>,
    start: Cursor,
    writer: &mut OutputWriter,
    part: &mut Part,
) -> Result<RowsByInput> {
    let mut left = RowsByInput::new();
    let outputs = if rewriter.settings.order.is_some() || pass.partition.is_none() {
        let sorted = sort_pass::run(rewriter, pass.clone(), start, writer, part).await?;
        left = sorted.unwritten;
        Vec::from_iter(sorted.output)
    } else {
        bin_pack_pass::run(rewriter, pass.clone(), start, writer, part).await?
    };
    writer.finish().await?;

    if rewriter.settings.verify {
        for output in &outputs {
            if !left.is_empty() {
                pass = Arc::new(Pass::of_rows(None, unwritten::rows_in(output)));
            }
            verify::check(rewriter, &pass, output).await?;
        }
    }
    part.outputs.extend(outputs);
    Ok(left)
}
