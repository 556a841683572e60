//! The end of an execution: its record, its notice, and its output.

use icepress::maintenance::{CleanupStatus, Run};
use icepress::{CleanupReports, Engine, Report, Result, Status, TableName};
use serde::Serialize;
use serde_json::{Value as Json, json};

use super::execution::Execution;
use super::fault::{Caught, Fault, MAX_CAUSE_CHARS, cut};
use super::monitor;
use super::reply::Progress;
use super::stack::Stack;
use crate::engine::EngineJob;

/// The longest name of an error that a Fail state accepts.
const MAX_ERROR_CHARS: usize = 250;

/// Whether the execution is to succeed with `summary`, or to fail with `error` and `cause`.
#[derive(Serialize)]
struct Reply<'a> {
    status: Progress,
    failed: bool,
    error: String,
    cause: &'a str,
    summary: Summary<'a>,
}

/// The execution's output.
#[derive(Serialize)]
struct Summary<'a> {
    table: &'a TableName,
    status: Status,
    message: &'a str,
    compaction: Option<&'a Report>,
    vacuum: CleanupSummary<'a>,
}

#[derive(Serialize)]
struct CleanupSummary<'a> {
    status: CleanupStatus,
    engine: Engine,
    rounds: u64,
    message: &'a str,
    #[serde(flatten)]
    reports: &'a CleanupReports,
}

/// Records the run and releases its lease. `caught` is the error that ended it early, if one did.
pub(super) async fn finish(
    stack: &Stack,
    mut execution: Execution,
    caught: Option<Caught>,
) -> Result<Json> {
    if let Some(caught) = &caught {
        execution.run.fail(caught.to_error());
    }
    let run = &execution.run;
    let verdict = stack.step_runner(&execution.run_id()).finish(run).await;
    if let Ok(verdict) = &verdict
        && let Some(record) = &verdict.record
    {
        monitor::announce(stack, record).await;
    }
    execution.release_lease(stack).await;
    let verdict = verdict?;

    // The history says `done`. An execution's output tells a compaction from a clean-up alone.
    let has_committed = run
        .compaction()
        .is_some_and(|report| report.status == Status::Committed);
    let mut status = verdict.status;
    if status == Status::Done && has_committed {
        status = Status::Committed;
    }

    let message = cut(&verdict.message, MAX_CAUSE_CHARS);
    let mut reply = Reply {
        status: Progress::Done,
        failed: false,
        error: String::new(),
        cause: "",
        summary: Summary {
            table: run.table(),
            status,
            message: &message,
            compaction: run.compaction(),
            vacuum: summarise_cleanup(run),
        },
    };
    if let Some(failure) = verdict.failure {
        let caught_name = caught.as_ref().and_then(|caught| caught.error.as_deref());
        let name = caught_name.unwrap_or(Fault::from(failure).name);
        reply.failed = true;
        reply.error = cut(name, MAX_ERROR_CHARS);
        reply.cause = &message;
    }
    Ok(json!(reply))
}

fn summarise_cleanup(run: &Run<EngineJob>) -> CleanupSummary<'_> {
    let cleanup = run.cleanup();
    CleanupSummary {
        status: cleanup.status,
        engine: cleanup.engine,
        rounds: cleanup.rounds,
        message: match cleanup.status {
            CleanupStatus::Unfinished => "Vacuum did not finish.",
            CleanupStatus::Skipped | CleanupStatus::Done => &cleanup.message,
        },
        reports: &cleanup.reports,
    }
}
