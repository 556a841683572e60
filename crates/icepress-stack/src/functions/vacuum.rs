//! The vacuum-loop function: one bounded turn at a table's clean-up or, before that, at another
//! engine's compaction.

use icepress::maintenance::{ExternalStatement, Run, Step};
use icepress::{Engine, ErrorKind, Status};
use serde::{Deserialize, Serialize};

use super::execution::Execution;
use super::fault::Fault;
use super::reply::Progress;
use super::stack::Stack;
use crate::engine::{self, EngineJob, JobError};

/// The most turns of a native clean-up, each of which is a whole invocation.
const MAX_NATIVE_TURNS: u64 = 500;

/// The most turns in all. Each costs the execution's history about ten of its 25,000 events.
const MAX_TURNS: u64 = 2000;

/// The execution whose table is to be worked on.
#[derive(Deserialize)]
pub struct Event {
    run: Execution,
}

/// Whether to invoke the function again, and when.
#[derive(Serialize)]
pub struct Reply {
    status: Progress,
    wait_seconds: u64,
    /// The turns so far.
    steps: u64,
    run: Execution,
}

/// Handles one invocation.
pub async fn step(stack: Stack, event: Event) -> Result<Reply, Fault> {
    let mut execution = event.run;
    let stack = execution.adapt(stack);
    execution.renew_lease(&stack).await;
    let run_id = execution.run_id();
    let run = &mut execution.run;
    let turn = run.count_turn();

    let mut engines_wait = None;
    match run.next_step() {
        Step::CompactExternally => engines_wait = compact_externally(&stack, run, turn).await?,
        Step::CleanUpExternally => engines_wait = clean_up_externally(&stack, run, turn).await?,
        Step::CleanUp => clean_up(&stack, run, &run_id).await?,
        _ => {}
    }

    let mut reply = Reply {
        status: Progress::MoreRunsNeeded,
        wait_seconds: 0,
        steps: turn,
        run: execution,
    };
    if let Some(seconds) = engines_wait {
        reply.status = Progress::Waiting;
        reply.wait_seconds = seconds;
        return Ok(reply);
    }
    match reply.run.run.next_step() {
        Step::CleanUp => {}
        // Two starts of a job are kept a moment apart.
        Step::CompactExternally | Step::CleanUpExternally => reply.wait_seconds = 1,
        _ => reply.status = Progress::Done,
    }
    Ok(reply)
}

/// Starts or polls the job that compacts. Gives the seconds to wait, while the engine is at work.
async fn compact_externally(
    stack: &Stack,
    run: &mut Run<EngineJob>,
    turn: u64,
) -> Result<Option<u64>, Fault> {
    let key = run.key().clone();
    let Some(job) = run.compaction_job() else {
        return Ok(None);
    };
    if !job.is_running {
        ExternalStatement::check_table(&stack.state, &stack.catalog, &key).await?;
    }

    match advance(stack, job, turn).await? {
        engine::Step::Waiting(seconds) => return Ok(Some(seconds)),
        engine::Step::MoreRunsNeeded => {}
        engine::Step::Done => {
            let report = job.outcome(&stack.context, &stack.catalog).await?;
            run.add_compaction(report);
        }
    }
    Ok(None)
}

/// Starts or polls Athena's `VACUUM`. Gives the seconds to wait, while Athena is at work.
async fn clean_up_externally(
    stack: &Stack,
    run: &mut Run<EngineJob>,
    turn: u64,
) -> Result<Option<u64>, Fault> {
    let key = run.key().clone();
    let Some(job) = run.cleanup_job() else {
        run.skip_cleanup("No statement was prepared for Athena.");
        return Ok(None);
    };
    if !job.is_running {
        ExternalStatement::check_table(&stack.state, &stack.catalog, &key).await?;
    }

    let has_never_started = job.id.is_none();
    if has_never_started {
        let vacuum = &job.work;
        vacuum.check_location(&stack.state, &stack.catalog).await?;
        let reason_to_wait = vacuum.reason_to_put_off_vacuum(&stack.context, &stack.catalog);
        if let Some(why) = reason_to_wait.await? {
            run.skip_cleanup(&why);
            return Ok(None);
        }
    }

    let step = advance(stack, job, turn).await?;
    let rounds = job.rounds;
    let message = job.describe_vacuum();
    run.set_external_cleanup_rounds(rounds);
    match step {
        engine::Step::Waiting(seconds) => return Ok(Some(seconds)),
        engine::Step::MoreRunsNeeded => {}
        engine::Step::Done => run.end_external_cleanup(message),
    }
    Ok(None)
}

/// Takes one step of a job, or cancels it if the execution has had all its turns.
async fn advance(stack: &Stack, job: &mut EngineJob, turn: u64) -> Result<engine::Step, Fault> {
    let engines = stack.engines();
    if turn > MAX_TURNS {
        let fate = job.cancel(&engines).await;
        let table = &job.work.table;
        let message = format!("the job on {table} is not done after {MAX_TURNS} steps{fate}");
        return Err(Fault::limit_reached(message));
    }

    match job.step(&engines, &stack.context).await {
        Ok(step) => Ok(step),
        Err(JobError::Failed(message)) => {
            let name = match job.work.engine {
                Engine::Athena => "Icepress.AthenaFailed",
                _ => "Icepress.EngineFailed",
            };
            Err(Fault { name, message })
        }
        Err(JobError::LimitReached(message)) => Err(Fault::limit_reached(message)),
        Err(JobError::Other(error)) => Err(error.into()),
    }
}

/// Takes the steps of a native clean-up, until the invocation's deadline.
async fn clean_up(stack: &Stack, run: &mut Run<EngineJob>, run_id: &str) -> Result<(), Fault> {
    if run.cleanup().rounds >= MAX_NATIVE_TURNS {
        return Err(Fault::limit_reached(format!(
            "the clean-up of {} is not done after {MAX_NATIVE_TURNS} invocations; the next run \
             goes on from here",
            run.table()
        )));
    }

    // A dry run has no checkpoint to go on from, so it takes all the time that there is.
    let unhurried = stack.context.without_deadline();
    let mut runner = stack.step_runner(run_id);
    if run.settings().is_dry_run {
        runner.context = &unhurried;
    }
    let reports = runner.clean_up(run).await;

    // The lists of files are too long for a payload.
    if run.settings().is_observing {
        let name = format!("tables/{}/observed.json", run.key().identity);
        stack.state.write(&name, &reports).await?;
    }
    let reports = reports.without_files();

    // The state machine repeats a turn that ends in one of these two ways. Any other failure goes
    // into the summary, beside what was done before it.
    for report in reports.reports() {
        match report.failures.first() {
            Some(failure) if failure.error.kind() == ErrorKind::Transient => {
                return Err(failure.error.clone().into());
            }
            None if report.status == Status::Unknown => {
                return Err(Fault::commit_unknown(report.message.clone()));
            }
            _ => {}
        }
    }
    run.add_cleanup(reports);
    Ok(())
}
