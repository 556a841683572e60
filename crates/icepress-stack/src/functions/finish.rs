//! The end of a run: its record, its notice, and the execution's output.

use icepress::maintenance::Outcome;
use icepress::{Result, Status};
use serde_json::{Value as Json, json};

use super::run::{Caught, Run, VacuumStatus};
use super::{Fault, MAX_CAUSE_CHARS, Progress, Stack, cut, lease, monitor};

/// What a Fail state accepts.
const MAX_ERROR_CHARS: usize = 250;

/// Gives the execution's output, or the error that it is to fail with.
pub(super) async fn finish(stack: &Stack, run: Run, caught: Option<Caught>) -> Result<Json> {
    let (status, message, error) = match &run.declined {
        Some((status, message)) => {
            if *status == Status::Skipped && !run.terms.is_dry_run {
                stack
                    .lake
                    .record_skip(&stack.catalog, &run.ticket, message)
                    .await?;
            }
            (*status, message.clone(), None)
        }
        None => {
            let ending = conclude(stack, &run, caught).await;
            lease::release(stack, &run).await;
            ending?
        }
    };
    let (message, vacuum) = (cut(&message, MAX_CAUSE_CHARS), &run.vacuum);
    Ok(json!({
        "status": Progress::Done,
        "failed": error.is_some(),
        "error": cut(error.as_deref().unwrap_or_default(), MAX_ERROR_CHARS),
        "cause": if error.is_some() { message.as_str() } else { "" },
        "summary": {
            "table": run.table(),
            "status": status,
            "message": message,
            "compaction": run.report,
            "vacuum": {
                "status": vacuum.status,
                "engine": vacuum.engine,
                "rounds": vacuum.rounds,
                "message": if vacuum.status == VacuumStatus::NotRun { "Vacuum did not finish." } else { &vacuum.message },
                "manifests": vacuum.native.manifests,
                "expire": vacuum.native.expire,
                "orphans": vacuum.native.orphans,
            },
        },
    }))
}

/// Gives the run's status, its message, and the name of its error if it failed.
async fn conclude(
    stack: &Stack,
    run: &Run,
    caught: Option<Caught>,
) -> Result<(Status, String, Option<String>)> {
    let outcome = Outcome {
        terms: Some(&run.terms),
        compaction: run.report.as_ref(),
        cleanups: run.vacuum.native.reports().collect(),
        note: Some(run.vacuum.message.as_str())
            .filter(|_| run.vacuum.native.reports().next().is_none()),
        error: caught.as_ref().map(Caught::to_error).or(run.error.clone()),
    };
    let record = if run.terms.is_dry_run && !run.terms.is_observing {
        stack
            .lake
            .judge(&stack.catalog, &run.ticket, &outcome)
            .await
    } else {
        let record = stack
            .lake
            .record(&stack.catalog, &run.ticket, &outcome)
            .await?;
        monitor::announce(stack, &record).await;
        record
    };
    let error = record.failure.map(|failure| {
        caught
            .and_then(|caught| caught.error)
            .unwrap_or_else(|| Fault::from(failure).name.to_owned())
    });
    let has_committed = run
        .report
        .as_ref()
        .is_some_and(|report| report.status == Status::Committed);
    Ok((
        if record.status == Status::Done && has_committed {
            Status::Committed
        } else {
            record.status
        },
        record.message,
        error,
    ))
}
