//! Rewrites one part of a chunk, pass by pass, and cleans up after an attempt that fails.

use std::sync::Arc;

use super::bad_files::BadFiles;
use super::budget::Budget;
use super::chunk_rewriter::ChunkRewriter;
use super::output_writer::OutputWriter;
use super::pass::Pass;
use super::{bin_pack_pass, conversion_pass, repartition, sort_pass, verify};
use crate::compaction::model::{Cursor, Output, Part, PlanFolder, PlanHeader};
use crate::context::Context;
use crate::runtime::error::Result;

/// Works on a chunk from `start` until it is done or the deadline has passed. On failure, whatever
/// was written is deleted.
///
/// A bad file may show only when some of its rows are in a new file already. The part then starts
/// again without it.
pub(crate) async fn rewrite_part(
    context: &Context,
    folder: &PlanFolder,
    plan: &PlanHeader,
    chunk_number: usize,
    start: Cursor,
    budget: Budget,
) -> Result<Part> {
    let files = &folder.files;
    let mut bad_files = BadFiles::default();
    loop {
        let chunk = files.read(&folder.chunk(plan, chunk_number)).await?;
        let mut part = Part {
            attempt: context.new_id(),
            started_ms: context.now_ms(),
            start,
            ..Part::default()
        };

        let rewriter =
            ChunkRewriter::new(context, files, plan, chunk, &part, budget, &bad_files).await;
        let outcome = match rewriter {
            Ok(rewriter) => run_or_discard(Arc::new(rewriter), &mut part).await,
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
async fn run_or_discard(rewriter: Arc<ChunkRewriter>, part: &mut Part) -> Result<()> {
    let outcome = run_passes(&rewriter, part).await;
    if outcome.is_err() {
        let written = rewriter.output_locations.claimed();
        rewriter.context.discard(written).await;
    }
    outcome
}

/// Runs the passes from `part.start` on, until they are done or one of them sets `part.end`.
async fn run_passes(rewriter: &Arc<ChunkRewriter>, part: &mut Part) -> Result<()> {
    if rewriter.chunk.converts() {
        return conversion_pass::run(rewriter, part).await;
    }

    let passes = if rewriter.repartitions() {
        repartition::passes(rewriter, part).await?
    } else {
        vec![Pass::of_all_rows(rewriter.chunk.partition.clone())]
    };

    for (number, pass) in passes.into_iter().enumerate().skip(part.start.pass) {
        let start_of_pass = Cursor {
            pass: number,
            input: 0,
            row: 0,
        };
        let start = part.start.max(start_of_pass);

        let mut writer = OutputWriter::new(rewriter, pass.partition.clone());
        match run_pass(rewriter, Arc::new(pass), start, &mut writer, part).await {
            Ok(outputs) => part.outputs.extend(outputs),
            Err(error) => {
                writer.abort().await;
                return Err(error);
            }
        }

        if part.end.is_some() {
            break;
        }
    }
    Ok(())
}

/// Writes the files of one pass, waits until they are stored, and verifies them if that is wanted.
async fn run_pass(
    rewriter: &Arc<ChunkRewriter>,
    pass: Arc<Pass>,
    start: Cursor,
    writer: &mut OutputWriter,
    part: &mut Part,
) -> Result<Vec<Output>> {
    let outputs = match &rewriter.settings.order {
        Some(order) => sort_pass::run(rewriter, order, pass.clone(), start, writer, part).await?,
        None => bin_pack_pass::run(rewriter, pass.clone(), start, writer, part).await?,
    };
    writer.finish().await?;

    if rewriter.settings.verify {
        for output in &outputs {
            verify::check(rewriter, &pass, output).await?;
        }
    }
    Ok(outputs)
}
