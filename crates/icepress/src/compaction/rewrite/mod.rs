//! Rewriting: from one chunk to new files and a result.
//!
//! A *pass* writes the rows of one partition: [`bin_pack_pass`] in their order, or [`sort_pass`]. Inputs are
//! fetched ahead, and a finished row group is uploaded while the next is built.

mod bad_files;
mod bin_pack_pass;
mod budget;
mod chunk_rewriter;
mod column_merge;
mod input_queue;
mod open_input;
mod output_writer;
mod repartition;
mod required_columns;
mod segment;
mod sort_pass;
mod uploader;
pub(crate) mod verify;
mod z_order_sample;

use std::sync::Arc;

use super::model::{Cursor, Part, PlanHeader};
use crate::context::Context;
use crate::runtime::error::Result;
use crate::store::StateFolder;
use bad_files::BadFiles;
pub(crate) use budget::Budget;
use chunk_rewriter::{ChunkRewriter, Pass};
use output_writer::Files;

/// Works on a chunk from `start` until it is done or the deadline has passed. On failure, whatever
/// was written is deleted.
///
/// A bad file may show only when some of its rows are in a new file already. The part then starts again without it.
pub(crate) async fn rewrite_part(
    context: &Context,
    folder: &StateFolder,
    plan: &PlanHeader,
    number: usize,
    start: Cursor,
    budget: Budget,
) -> Result<Part> {
    let mut bad_files = BadFiles::default();
    loop {
        let chunk = folder.read(&folder.chunk(plan, number)).await?;
        let mut part = Part {
            attempt: context.new_id(),
            started_ms: context.now_ms(),
            start,
            ..Part::default()
        };
        let outcome =
            match ChunkRewriter::new(context, folder, plan, chunk, &part, budget, &bad_files).await
            {
                Ok(job) => run_or_discard(Arc::new(job), &mut part).await,
                Err(error) => Err(error),
            };
        match outcome {
            Ok(()) => return Ok(part),
            Err(error) if bad_files.add(&error) => {
                tracing::debug!("chunk {number} starts again without {error}")
            }
            Err(error) => return Err(error),
        }
    }
}

async fn run_or_discard(job: Arc<ChunkRewriter>, part: &mut Part) -> Result<()> {
    let outcome = run_passes(&job, part).await;
    if outcome.is_err() {
        job.context.discard(job.written()).await;
    }
    outcome
}

async fn run_passes(job: &Arc<ChunkRewriter>, part: &mut Part) -> Result<()> {
    let passes = match job.chunk.output_spec_id == job.chunk.partition.spec_id {
        true => vec![Pass {
            partition: job.chunk.partition.clone(),
            scopes: None,
        }],
        false => repartition::passes(job, part).await?,
    };
    for (number, pass) in passes.into_iter().enumerate().skip(part.start.pass) {
        let start = part.start.max(Cursor {
            pass: number,
            input: 0,
            row: 0,
        });
        let (mut files, pass) = (Files::new(job, pass.partition.clone()), Arc::new(pass));
        let write = async {
            let outputs = match &job.settings.order {
                Some(order) => {
                    sort_pass::run(job, order, pass.clone(), start, &mut files, part).await?
                }
                None => bin_pack_pass::run(job, pass.clone(), start, &mut files, part).await?,
            };
            files.finish().await?;
            for output in outputs.iter().filter(|_| job.settings.verify) {
                verify::check(job, &pass, output).await?;
            }
            Ok(outputs)
        };
        match write.await {
            Ok(outputs) => part.outputs.extend(outputs),
            Err(error) => {
                files.abort().await;
                return Err(error);
            }
        }
        if part.end.is_some() {
            break;
        }
    }
    Ok(())
}
