//! The dispatch function: finds the tables that are due, and starts an execution for each.
//!
//! What an invocation is told, it first stores as a *notice*. Whoever then holds the lease makes a
//! *pass* over all notices, so that one process at a time decides what runs.

mod executions;
mod memory;
mod notice;
mod pass;

use icepress::Result;
use serde::Serialize;
use serde_json::{Value as Json, json};

use super::{Fault, Stack};
pub use notice::Event;

/// What a pass did.
#[derive(Default, Serialize)]
struct Tally {
    started: u64,
    waiting: u64,
    examined: u64,
}

/// Handles one invocation.
pub async fn step(stack: Stack, event: Event) -> Result<Json, Fault> {
    let unreadable = notice::store(&stack, &event).await?;
    let (status, tally) = match try_pass(&stack).await {
        Ok(Some(tally)) => ("done", tally),
        Ok(None) => ("busy", Tally::default()),
        // The messages are stored, so sending them again would only fill the dead-letter queue.
        Err(error) if event.is_from_queue() => {
            tracing::error!("{error}");
            ("failed", Tally::default())
        }
        Err(error) => return Err(error.into()),
    };
    let mut reply = json!(tally);
    reply["status"] = status.into();
    reply["batchItemFailures"] = unreadable
        .iter()
        .map(|id| json!({"itemIdentifier": id}))
        .collect();
    Ok(reply)
}

async fn try_pass(stack: &Stack) -> Result<Option<Tally>> {
    let holder = stack.context.ambient().uuid().to_string();
    let mut lease = stack
        .lake
        .lease("dispatch", &holder)
        .lasting(stack.deadline_ms - stack.now_ms());
    if lease.acquire(None).await?.is_some() {
        return Ok(None);
    }
    let outcome = Box::pin(pass::run(stack)).await;
    lease.release().await;
    outcome.map(Some)
}
