//! The commit function.

use icepress::{MAX_ROUNDS, Status};
use serde::{Deserialize, Serialize};

use super::run::Run;
use super::{Fault, Next, Progress, Stack};

/// The run whose current round is to be committed.
#[derive(Deserialize)]
pub struct Event {
    run: Run,
}

/// Where the run goes next.
#[derive(Serialize)]
pub struct Reply {
    status: Progress,
    next: Next,
    run: Run,
}

/// Handles one invocation.
pub async fn step(stack: Stack, Event { mut run }: Event) -> Result<Reply, Fault> {
    let stack = stack.resume(&run).await?;
    let report = run
        .plan(&stack)
        .await?
        .commit(&stack.context, &stack.catalog)
        .await?;
    tracing::info!(table = report.table, "{}", report.message);
    if report.status == Status::Unknown {
        return Err(Fault::new("Icepress.CommitUnknown", report.message));
    }
    let is_done = !report.work_may_remain() || run.round >= MAX_ROUNDS;
    run.add_round(report);
    Ok(match is_done {
        true => Reply {
            status: Progress::Done,
            next: run.after_compaction(),
            run,
        },
        false => Reply {
            status: Progress::MoreRunsNeeded,
            next: Next::Plan,
            run: Run {
                round: run.round + 1,
                ..run
            },
        },
    })
}
