//! The commit function: it turns a round's results into one snapshot.

use icepress::Status;
use serde::{Deserialize, Serialize};

use super::execution::Execution;
use super::fault::Fault;
use super::reply::{Next, Progress};
use super::stack::Stack;

/// The execution whose current round is to be committed.
#[derive(Deserialize)]
pub struct Event {
    run: Execution,
}

/// Where the execution goes next.
#[derive(Serialize)]
pub struct Reply {
    status: Progress,
    next: Next,
    run: Execution,
}

/// Handles one invocation.
pub async fn step(stack: Stack, event: Event) -> Result<Reply, Fault> {
    let mut execution = event.run;
    let stack = execution.resume(stack).await?;
    let plan = execution.open_plan(&stack).await?;

    let report = plan.commit(&stack.context, &stack.catalog).await?;
    tracing::info!(table = report.table, "{}", report.message);
    if report.status == Status::Unknown {
        return Err(Fault::commit_unknown(report.message));
    }
    execution.run.add_compaction(report);

    let next = Next::from(execution.run.next_step());
    let status = if next == Next::Plan {
        Progress::MoreRunsNeeded
    } else {
        Progress::Done
    };
    Ok(Reply {
        status,
        next,
        run: execution,
    })
}
