//! Rewriting: from one chunk to new files and a result.
//!
//! Inputs are fetched ahead and cut into *units*: row groups, or batches of a format that has none.
//! Units gather into *batches*, whose columns are merged in parallel. A finished row group is
//! uploaded while the next is built.

mod budget;
mod columns;
mod job;
mod name;
mod output;
mod repartition;
mod unit;
mod upload;

use std::sync::Arc;

use crate::context::Context;
use crate::error::Result;
use crate::state::{Chunk, Cursor, Header, Part};
use crate::task::Lookahead;
pub(crate) use budget::Budget;
use job::{Job, Opened, Pass};
pub(crate) use name::OutputName;
use output::OutputWriter;
use unit::Units;

/// Works on a chunk from `start` until it is done or the deadline has passed. On failure, whatever
/// was written is deleted.
pub(crate) async fn rewrite_part(
    context: &Context,
    plan: &Header,
    chunk: Chunk,
    start: Cursor,
    budget: Budget,
) -> Result<Part> {
    let mut part = Part { attempt: context.new_id(), started_ms: context.now_ms(), start, ..Part::default() };
    let job = Arc::new(Job::new(context, plan, chunk, &part, budget).await?);
    match run_passes(&job, &mut part).await {
        Ok(()) => Ok(part),
        Err(error) => {
            context.discard(job.written()).await;
            Err(error)
        }
    }
}

async fn run_passes(job: &Arc<Job>, part: &mut Part) -> Result<()> {
    let passes = match job.chunk.output_spec_id == job.chunk.partition.spec_id {
        true => vec![Pass { partition: job.chunk.partition.clone(), scopes: None }],
        false => repartition::passes(job, part).await?,
    };
    for (number, pass) in passes.into_iter().enumerate().skip(part.start.pass) {
        let start = part.start.max(Cursor { pass: number, input: 0, row: 0 });
        let mut writer = OutputWriter::new(job, &pass, start);
        let outcome = match run_pass(job, Arc::new(pass), start, &mut writer, part).await {
            Ok(()) => writer.finish().await,
            Err(error) => Err(error),
        };
        match outcome {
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

/// Sets `part.end` if it stops early.
async fn run_pass(
    job: &Arc<Job>,
    pass: Arc<Pass>,
    start: Cursor,
    writer: &mut OutputWriter,
    part: &mut Part,
) -> Result<()> {
    let numbers: Vec<usize> = (start.input..job.chunk.inputs.len()).filter(|&number| pass.includes(number)).collect();
    let fetches = numbers.clone().into_iter().map({
        let (job, pass) = (job.clone(), pass.clone());
        move |number| (job.fetched_bytes(number), Box::pin(job.clone().open(pass.clone(), number)) as _)
    });
    let mut inputs = Lookahead::new(fetches, job.budget.lookahead_bytes());
    // Every part does some work, however late it starts.
    let mut has_worked = start > part.start;
    for number in numbers {
        job.context.check_cancelled()?;
        let mut at = start.max(Cursor { pass: start.pass, input: number, row: 0 });
        if has_worked && job.context.is_past_deadline() {
            part.end = Some(at);
            break;
        }
        let input = match inputs.next().await? {
            Some(Opened::ToRewrite(input)) => input,
            Some(Opened::ToKeep(reason)) => {
                part.kept.push((number, job.keep(number, reason).await?));
                writer.expect_less(job.chunk.inputs[number].bytes());
                has_worked = true;
                continue;
            }
            None => break,
        };
        let (first_row, mut units) = (at.row, Units::new(job, input.clone(), at.row));
        while let Some(unit) = units.next().await? {
            job.context.check_cancelled()?;
            let is_mid_file = at.row > first_row;
            if is_mid_file && job.context.is_past_deadline() {
                part.end = Some(at);
                break;
            }
            at.row = unit.rows.end;
            writer.push(unit).await?;
        }
        has_worked = true;
        let deleted = input.deleted_within(first_row..part.end.map_or(u64::MAX, |end| end.row));
        part.rows_deleted.extend((deleted > 0).then_some((number, deleted)));
        if part.end.is_some() {
            break;
        }
    }
    Ok(())
}
