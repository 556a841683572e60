//! Vacuum by Athena's `VACUUM`. Each step makes one request; the state machine does the waiting.

use icepress::ErrorKind;

use super::run::{Run, VacuumStatus, digest};
use super::{Fault, Progress, Stack, setting};
use crate::athena::{Athena, QueryState, vacuum_statement};
use crate::error::Refusal;

/// Each step costs the execution's history about ten of its 25,000 events.
const MAX_STEPS: u64 = 2000;
const MAX_ROUNDS: u64 = 200;
const MAX_RETRIES_IN_A_ROW: u32 = 8;
const MAX_WAIT_SECONDS: u64 = 60;

/// Gives the seconds to wait before the next step too.
pub(super) async fn step(stack: &Stack, run: &mut Run) -> Result<(Progress, u64), Fault> {
    let athena = Athena::new(&stack.aws, setting("ICEPRESS_ATHENA_WORKGROUP"), setting("ICEPRESS_ATHENA_OUTPUT")).await;
    if run.vacuum.steps > MAX_STEPS || run.vacuum.rounds >= MAX_ROUNDS {
        if let Some(query_id) = &run.vacuum.query_id
            && let Err(refusal) = athena.stop(query_id).await
        {
            tracing::warn!("{}", refusal.into_error(&format!("stop query {query_id}"), "athena:StopQueryExecution"));
        }
        let (table, rounds) = (&run.table, run.vacuum.rounds);
        return Err(Fault::new(
            "Icepress.LimitReached",
            format!("VACUUM of {table} is not done after {rounds} rounds; the next run goes on from here"),
        ));
    }
    match run.vacuum.query_id.clone() {
        None => start(stack, &athena, run).await,
        Some(query_id) => poll(stack, &athena, run, &query_id).await,
    }
}

async fn start(stack: &Stack, athena: &Athena, run: &mut Run) -> Result<(Progress, u64), Fault> {
    // A repeat of this step gets the same query, and the next round a new one.
    let token = digest(&format!("{} {} {}", run.execution_id, run.table, run.vacuum.queries));
    match athena.start(run.table.namespace(), &vacuum_statement(&run.table)?, &token).await {
        Ok(query_id) => {
            (run.vacuum.query_id, run.vacuum.polls) = (Some(query_id), 0);
            Ok((Progress::Waiting, 2))
        }
        Err(refusal) => refused(stack, run, refusal, "start", "athena:StartQueryExecution"),
    }
}

async fn poll(stack: &Stack, athena: &Athena, run: &mut Run, query_id: &str) -> Result<(Progress, u64), Fault> {
    let state = match athena.poll(query_id).await {
        Ok(state) => state,
        // The query goes on, so being throttled here is only a longer wait.
        Err(refusal) if refusal.is_throttling() => QueryState::Running,
        Err(refusal) => return refused(stack, run, refusal, "check on", "athena:GetQueryExecution"),
    };
    let vacuum = &mut run.vacuum;
    if state == QueryState::Running {
        vacuum.polls += 1;
        return Ok((Progress::Waiting, (3 * vacuum.polls).min(MAX_WAIT_SECONDS)));
    }
    (vacuum.query_id, vacuum.queries) = (None, vacuum.queries + 1);
    match state {
        QueryState::Retry(reason) => retry(stack, run, &reason),
        QueryState::Failed(reason) => Err(Fault::new(
            "Icepress.AthenaFailed",
            format!("VACUUM of {} failed (query {query_id}): {reason}", run.table),
        )),
        QueryState::Succeeded => {
            (vacuum.rounds, vacuum.status) = (vacuum.rounds + 1, VacuumStatus::Done);
            vacuum.message = format!("Athena's VACUUM finished in round {}.", vacuum.rounds);
            Ok((Progress::Done, 0))
        }
        _ => {
            (vacuum.rounds, vacuum.retries_in_a_row) = (vacuum.rounds + 1, 0);
            Ok((Progress::MoreRunsNeeded, 1))
        }
    }
}

fn refused(
    stack: &Stack,
    run: &mut Run,
    refusal: Refusal,
    verb: &str,
    permission: &str,
) -> Result<(Progress, u64), Fault> {
    let is_throttling = refusal.is_throttling();
    let error = refusal.into_error(&format!("{verb} the VACUUM of {}", run.table), permission);
    match error.kind() {
        _ if is_throttling => retry(stack, run, &error.to_string()),
        ErrorKind::Transient | ErrorKind::AccessDenied => Err(error.into()),
        _ => Err(Fault::new("Icepress.AthenaFailed", error.to_string())),
    }
}

fn retry(stack: &Stack, run: &mut Run, reason: &str) -> Result<(Progress, u64), Fault> {
    run.vacuum.retries_in_a_row += 1;
    if run.vacuum.retries_in_a_row > MAX_RETRIES_IN_A_ROW {
        return Err(Fault::new(
            "Icepress.AthenaFailed",
            format!("VACUUM of {} still failed after {MAX_RETRIES_IN_A_ROW} retries: {reason}", run.table),
        ));
    }
    let longest = (4 << run.vacuum.retries_in_a_row).min(5 * MAX_WAIT_SECONDS);
    Ok((Progress::Waiting, 1 + stack.context.ambient().uuid().as_u64_pair().1 % longest))
}
