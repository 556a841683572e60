//! The dispatch function, which finds the tables that are due and starts an execution for each.
//!
//! What an invocation is told, it first stores as a *notice*. Whoever then holds the lease makes a
//! *pass* over all notices, so that one process at a time decides what runs.
//!
//! - `notice` reads an invocation's event, and stores and gathers notices.
//! - `pass` notes the runs that have ended, and `examination` finds the tables that are due.
//! - `scheduler` starts the due tables for which there is room, through `executions`.
//! - `memory` is what one pass leaves for the next, and `metrics` is what a pass reports.
//!
//! A pass deletes its notices only after it has saved its memory, so a pass that dies loses none.

mod examination;
mod executions;
mod memory;
mod metrics;
mod notice;
mod pass;
mod scheduler;

use icepress::Result;
use icepress::maintenance::Acquisition;
use serde::Serialize;
use serde_json::{Value as Json, json};

use super::{Fault, Stack};
use metrics::PassCounts;
pub use notice::Event;

const LEASE_NAME: &str = "dispatch";

/// What became of an invocation's try to make a pass.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum PassStatus {
    Done,
    /// Another invocation holds the lease.
    Busy,
    Failed,
}

/// Handles one invocation: stores what the event says, and makes a pass unless one is under way.
pub async fn step(stack: Stack, event: Event) -> Result<Json, Fault> {
    let unreadable_message_ids = notice::store(&stack, &event).await?;

    let (status, counts) = match pass_under_lease(&stack).await {
        Ok(Some(counts)) => (PassStatus::Done, counts),
        Ok(None) => (PassStatus::Busy, PassCounts::default()),
        // The messages are stored, so sending them again would only fill the dead-letter queue.
        Err(error) if event.is_from_queue() => {
            tracing::error!("{error}");
            (PassStatus::Failed, PassCounts::default())
        }
        Err(error) => return Err(error.into()),
    };

    let mut reply = json!(counts);
    reply["status"] = json!(status);
    reply["batchItemFailures"] = unreadable_message_ids
        .iter()
        .map(|id| json!({"itemIdentifier": id}))
        .collect();
    Ok(reply)
}

/// Makes a pass. Returns `None` if another invocation holds the lease.
async fn pass_under_lease(stack: &Stack) -> Result<Option<PassCounts>> {
    let holder = stack.context.ambient().uuid().to_string();
    let time_left_ms = stack.deadline_ms - stack.now_ms();
    let mut lease = stack.state.lease(LEASE_NAME, &holder).lasting(time_left_ms);
    if lease.acquire(None).await? != Acquisition::Acquired {
        return Ok(None);
    }

    let outcome = Box::pin(pass::run(stack)).await;
    lease.release().await;
    outcome.map(Some)
}
