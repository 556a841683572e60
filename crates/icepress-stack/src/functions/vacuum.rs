//! The vacuum-loop function: one bounded turn at a table's clean-up or, before that, at another
//! engine's compaction. It also cancels the job of an execution that has been stopped.

use icepress::maintenance::{ExternalStatement, Run, Step};
use icepress::{Engine, Error, ErrorKind, Status};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::execution::Execution;
use super::fault::Fault;
use super::reply::Progress;
use super::running_job;
use super::stack::Stack;
use crate::engine::{self, EngineJob, JobError};

/// The most turns of a native clean-up, each of which is a whole invocation.
const MAX_NATIVE_TURNS: u64 = 500;

/// The most turns in all. Each costs the execution's history about ten of its 25,000 events.
const MAX_TURNS: u64 = 2000;

/// What the state machine or EventBridge sends. An event has one of these two fields.
#[derive(Deserialize)]
pub struct Event {
    /// The execution whose table is to be worked on.
    run: Option<Execution>,
    #[serde(rename = "detail")]
    ended: Option<EndedExecution>,
}

/// An execution that was stopped, timed out or failed.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct EndedExecution {
    execution_arn: String,
}

/// Whether to invoke the function again, and when.
#[derive(Serialize)]
struct Reply {
    status: Progress,
    wait_seconds: u64,
    /// The turns so far.
    steps: u64,
    run: Execution,
}

/// Handles one invocation.
pub async fn step(stack: Stack, event: Event) -> Result<Json, Fault> {
    if let Some(execution) = event.run {
        return Ok(json!(take_turn(stack, execution).await?));
    }
    let Some(ended) = event.ended else {
        let message = "the event is not one that the state machine sends: missing field `run`";
        return Err(Error::new(ErrorKind::InvalidInput, message).into());
    };

    let message = running_job::cancel(&stack, &ended.execution_arn).await?;
    tracing::info!("{message}");
    Ok(json!({"status": Progress::Done, "message": message}))
}

async fn take_turn(stack: Stack, mut execution: Execution) -> Result<Reply, Fault> {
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
    let execution_arn = run.start().run.clone();
    let Some(job) = run.compaction_job() else {
        return Ok(None);
    };
    if !job.is_running {
        ExternalStatement::check_table(&stack.state, &stack.catalog, &key).await?;
    }

    match advance(stack, &execution_arn, job, turn).await? {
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
    let execution_arn = run.start().run.clone();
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

    let step = advance(stack, &execution_arn, job, turn).await?;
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

/// Takes one step of a job, and keeps the record by which a stopped execution's job is found.
async fn advance(
    stack: &Stack,
    execution_arn: &str,
    job: &mut EngineJob,
    turn: u64,
) -> Result<engine::Step, Fault> {
    let was_running = job.is_running;
    let step = step_or_give_up(stack, job, turn).await;

    if was_running && !job.is_running {
        running_job::forget(stack, execution_arn).await;
    }
    if !was_running && job.is_running && running_job::remember(stack, execution_arn, job).await {
        let fate = job.cancel(&stack.engines()).await;
        if !job.is_running {
            running_job::forget(stack, execution_arn).await;
        }
        let message = format!("the execution was stopped{fate}");
        return Err(Error::new(ErrorKind::Cancelled, message).into());
    }
    step
}

/// Takes one step of a job, or cancels it if the execution has had all its turns.
async fn step_or_give_up(
    stack: &Stack,
    job: &mut EngineJob,
    turn: u64,
) -> Result<engine::Step, Fault> {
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
