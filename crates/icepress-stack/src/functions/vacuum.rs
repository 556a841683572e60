//! The vacuum-loop function: one bounded step of a table's clean-up, or before that, of another
//! engine's compaction.

use icepress::{Cleanup, Engine, ErrorKind, Status};
use serde::{Deserialize, Serialize};

use super::run::{Run, VacuumStatus};
use super::{Fault, Next, Progress, Stack};
use crate::engine::{EngineJob, JobError, Step};

/// Each of these is a whole invocation.
const MAX_NATIVE_STEPS: u64 = 500;
/// Each step costs the execution's history about ten of its 25,000 events.
const MAX_STEPS: u64 = 2000;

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
    let stack = stack.for_run(&run);
    super::lease::renew(&stack, &run).await;
    run.vacuum.steps += 1;
    let steps = run.vacuum.steps;
    if let Some(job) = run
        .job
        .as_ref()
        .or(run.vacuum.job.as_ref())
        .filter(|job| !job.is_running)
    {
        job.work
            .check(
                &stack.lake,
                &stack.catalog,
                &run.ticket.key,
                job.id.is_none(),
            )
            .await?;
    }
    let step = if let Some(job) = &mut run.job {
        let step = job_step(&stack, job, steps).await?;
        if step == Step::Done {
            (run.report, run.job) = (
                Some(job.outcome(&stack.context, &stack.catalog).await?),
                None,
            );
        }
        if step == Step::Done && run.after_compaction() == Next::Vacuum {
            Step::MoreRunsNeeded
        } else {
            step
        }
    } else if let Some(job) = &mut run.vacuum.job {
        if job.id.is_none()
            && let Some(why) = job
                .work
                .reason_to_put_off_vacuum(&stack.context, &stack.catalog)
                .await?
        {
            run.vacuum.status = VacuumStatus::Skipped;
            run.vacuum.message = why;
            return Ok(Reply {
                status: Progress::Done,
                wait_seconds: 0,
                steps,
                run,
            });
        }
        let step = job_step(&stack, job, steps).await?;
        run.vacuum.rounds = job.rounds;
        if step == Step::Done {
            (run.vacuum.status, run.vacuum.message) = (VacuumStatus::Done, job.describe_vacuum());
        }
        step
    } else {
        native_step(&stack, &mut run).await?
    };
    let (status, wait_seconds) = match step {
        Step::Done => (Progress::Done, 0),
        Step::Waiting(seconds) => (Progress::Waiting, seconds),
        Step::MoreRunsNeeded => (
            Progress::MoreRunsNeeded,
            (run.job.is_some() || run.vacuum.job.is_some()).into(),
        ),
    };
    Ok(Reply {
        status,
        wait_seconds,
        steps,
        run,
    })
}

async fn job_step(stack: &Stack, job: &mut EngineJob, steps: u64) -> Result<Step, Fault> {
    if steps > MAX_STEPS {
        let fate = job.cancel(&stack.engines()).await;
        let message = format!(
            "the job on {} is not done after {MAX_STEPS} steps{fate}",
            job.work.table
        );
        return Err(Fault::new("Icepress.LimitReached", message));
    }
    job.step(&stack.engines(), &stack.context)
        .await
        .map_err(|error| match error {
            JobError::Failed(message) if job.work.engine == Engine::Athena => {
                Fault::new("Icepress.AthenaFailed", message)
            }
            JobError::Failed(message) => Fault::new("Icepress.EngineFailed", message),
            JobError::LimitReached(message) => Fault::new("Icepress.LimitReached", message),
            JobError::Other(error) => error.into(),
        })
}

async fn native_step(stack: &Stack, run: &mut Run) -> Result<Step, Fault> {
    run.vacuum.rounds += 1;
    if run.vacuum.rounds > MAX_NATIVE_STEPS {
        let message = format!(
            "the clean-up of {} is not done after {MAX_NATIVE_STEPS} invocations; the next run goes on from here",
            run.table()
        );
        return Err(Fault::new("Icepress.LimitReached", message));
    }
    // A dry run has no checkpoint to go on from, so it takes all the time that there is.
    let (run_id, context) = (
        run.id(),
        if run.terms.is_dry_run {
            &stack.unhurried
        } else {
            &stack.context
        },
    );
    let cleanup = Cleanup::new(
        context,
        &stack.catalog,
        &run.ticket.key.table,
        &run.terms.options,
        stack.lake.location(),
        &run_id,
    );
    let done = cleanup
        .of_table(&run.ticket.key.identity)
        .with_dry_run(run.terms.is_dry_run)
        .after(run.report.as_ref())
        .run_due_steps(std::mem::take(&mut run.vacuum.native))
        .await;
    // The lists of files are too long for a payload.
    if run.terms.is_observing {
        stack
            .lake
            .write(
                &format!("tables/{}/observed.json", run.ticket.key.identity),
                &done,
            )
            .await?;
    }
    let done = done.without_files();
    for report in done.reports() {
        match report.failures.first().map(|failure| &failure.error) {
            Some(error) if error.kind() == ErrorKind::Transient => {
                return Err(error.clone().into());
            }
            None if report.status == Status::Unknown => {
                return Err(Fault::new("Icepress.CommitUnknown", &report.message));
            }
            // Any other failure goes into the summary, beside what was done before it.
            _ => {}
        }
    }
    let (vacuum, step) = (
        &mut run.vacuum,
        if done.needs_more_runs() {
            Step::MoreRunsNeeded
        } else {
            Step::Done
        },
    );
    vacuum.message = done
        .reports()
        .map(|report| report.message.as_str())
        .collect::<Vec<_>>()
        .join(" ");
    let is_whole = step == Step::Done && done.reports().all(|report| report.failures.is_empty());
    (vacuum.status, vacuum.native) = (
        if is_whole {
            VacuumStatus::Done
        } else {
            VacuumStatus::NotRun
        },
        done,
    );
    Ok(step)
}
