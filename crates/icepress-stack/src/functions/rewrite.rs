//! The rewrite-chunk function.

use std::ops::Range;

use icepress::{Error, ErrorKind};
use serde::{Deserialize, Serialize};

use super::run::{Caught, Run};
use super::{Fault, Progress, Stack};

/// Some chunks to work on. The reply is the event for the next invocation.
#[derive(Deserialize, Serialize)]
pub struct Event {
    action: Action,
    run: Run,
    item: Range<usize>,
    #[serde(default)]
    invocations: u64,
    #[serde(skip_serializing)]
    error: Option<Caught>,
    #[serde(skip_deserializing)]
    status: Option<Progress>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Rewrite,
    RecordFailure,
}

/// Handles one invocation.
pub async fn step(stack: Stack, event: Event) -> Result<Event, Fault> {
    let plan = event.run.plan(&stack).await?;
    let status = match event.action {
        Action::Rewrite => {
            let stack = match stack.resume(&event.run).await {
                // The commit says so, once for all chunks.
                Err(error) if error.kind() == ErrorKind::Cancelled => {
                    return Ok(Event {
                        status: Some(Progress::Done),
                        ..event
                    });
                }
                resumed => resumed?,
            };
            let rewritten = plan.rewrite(&stack.context, event.item.clone()).await?;
            // A damaged file is for the commit to report. Of the other errors, one that may pass goes first, since it
            // earns the whole item a retry.
            let error = rewritten
                .failures
                .into_iter()
                .filter(|failure| failure.file.is_none())
                .map(|failure| failure.error)
                .min_by_key(|error| error.kind() != ErrorKind::Transient);
            match error {
                _ if rewritten.chunks_left > 0 => Progress::MoreRunsNeeded,
                Some(error) => return Err(error.into()),
                None => Progress::Done,
            }
        }
        Action::RecordFailure => {
            let caught = event.error.clone().unwrap_or_default();
            let name = caught.error.as_deref().unwrap_or("an unknown error");
            plan.record_failure(
                event.item.clone(),
                &Error::new(
                    ErrorKind::Other,
                    format!("the rewrite ended with {name}: {}", caught.message()),
                ),
            )
            .await?;
            Progress::Done
        }
    };
    Ok(Event {
        status: Some(status),
        invocations: event.invocations + 1,
        ..event
    })
}
