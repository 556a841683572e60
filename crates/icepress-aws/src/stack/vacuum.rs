//! The vacuum-loop function: one bounded step of a table's clean-up.

use icepress::{Cleanup, Status};
use serde::{Deserialize, Serialize};

use super::run::{Engine, Run, VacuumStatus};
use super::{Fault, Progress, Stack, athena_loop, lease};

/// Each of these is a whole invocation.
const MAX_NATIVE_STEPS: u64 = 500;

/// The run whose table is to be vacuumed.
#[derive(Deserialize)]
pub struct Event {
    run: Run,
}

/// Whether to call again, and when.
#[derive(Serialize)]
pub struct Reply {
    status: Progress,
    wait_seconds: u64,
    steps: u64,
    run: Run,
}

/// Handles one invocation.
pub async fn step(stack: Stack, Event { mut run }: Event) -> Result<Reply, Fault> {
    if run.holds_lease {
        lease::renew(&stack, &run).await;
    }
    run.vacuum.steps += 1;
    let (status, wait_seconds) = match run.vacuum.engine {
        Engine::Native => (native_step(&stack, &mut run).await?, 0),
        Engine::Athena => athena_loop::step(&stack, &mut run).await?,
    };
    Ok(Reply { status, wait_seconds, steps: run.vacuum.steps, run })
}

async fn native_step(stack: &Stack, run: &mut Run) -> Result<Progress, Fault> {
    if run.vacuum.steps > MAX_NATIVE_STEPS {
        let message = format!(
            "the clean-up of {} is not done after {MAX_NATIVE_STEPS} invocations; the next run goes on from here",
            run.table
        );
        return Err(Fault::new("Icepress.LimitReached", message));
    }
    // A dry run has no checkpoint to go on from, so it takes all the time that there is.
    let (run_id, context) = (run.id(), if run.is_dry_run { &stack.unhurried } else { &stack.context });
    let cleanup = Cleanup::new(context, &stack.catalog, &run.table, &run.options, &stack.state, &run_id)
        .with_dry_run(run.is_dry_run);
    let done = cleanup.whatever_is_due(std::mem::take(&mut run.vacuum.native)).await.without_files();
    for report in done.reports() {
        match report.failures.first().map(|failure| &failure.error) {
            Some(error) if error.kind() == icepress::ErrorKind::Transient => return Err(error.clone().into()),
            None if report.status == Status::Unknown => {
                return Err(Fault::new("Icepress.CommitUnknown", &report.message));
            }
            // Any other failure goes into the summary, beside what was done before it.
            _ => {}
        }
    }
    let (vacuum, progress) =
        (&mut run.vacuum, if done.needs_more_runs() { Progress::MoreRunsNeeded } else { Progress::Done });
    vacuum.message = done.reports().map(|report| report.message.as_str()).collect::<Vec<_>>().join(" ");
    let is_whole = !done.needs_more_runs() && done.reports().all(|report| report.failures.is_empty());
    (vacuum.status, vacuum.rounds, vacuum.native) =
        (if is_whole { VacuumStatus::Done } else { VacuumStatus::NotRun }, vacuum.steps, done);
    Ok(progress)
}
