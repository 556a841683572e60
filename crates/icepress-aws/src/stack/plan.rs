//! The plan function: starts a run, plans each round, and ends the run.

use icepress::{Draft, Error, ErrorKind, Plan, Result, Status, Store, TableInfo};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::input::Input;
use super::run::{Caught, Engine, Run, Vacuum, VacuumStatus};
use super::{Fault, Next, Progress, Stack, lease, setting};
use crate::athena::vacuum_statement;

/// What a Fail state accepts.
const MAX_ERROR_CHARS: usize = 250;
const MAX_CAUSE_CHARS: usize = 8000;

/// What the function is asked to do.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Event(Action);

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
enum Action {
    Start { execution_id: String, input: Json },
    Plan { run: Run },
    Finish { run: Run, error: Option<Caught> },
}

#[derive(Serialize)]
struct Planned {
    status: Progress,
    next: Next,
    run: Option<Run>,
    /// Where the Distributed Map finds its items.
    items: Option<Json>,
    inputs: Vec<Json>,
}

/// Handles one invocation.
pub async fn step(stack: Stack, Event(action): Event) -> Result<Json, Fault> {
    Ok(match action {
        Action::Start { execution_id, input } => json!(start(&stack, execution_id, &Input::parse(&input)?).await?),
        Action::Plan { run } => {
            lease::renew(&stack, &run).await;
            json!(plan(&stack, run).await?)
        }
        Action::Finish { run, error } => {
            if run.holds_lease {
                lease::release(&stack, &run).await;
            }
            summary(run, error)
        }
    })
}

async fn start(stack: &Stack, execution_id: String, input: &Input) -> Result<Planned> {
    let [table] = input.tables.as_slice() else {
        return Ok(Planned { inputs: input.for_each_table(), ..Planned::new(Next::FanOut, None) });
    };
    let stacks_engine =
        setting("ICEPRESS_VACUUM_ENGINE").map(|text| Engine::parse("ICEPRESS_VACUUM_ENGINE", &text)).transpose()?;
    let engine = input.vacuum_engine.or(stacks_engine).unwrap_or_default();
    if input.wants_vacuum && engine == Engine::Athena {
        vacuum_statement(table)?;
    }
    let info = TableInfo::load(&stack.context, &stack.catalog, table).await?;
    let mut run = Run {
        execution_id,
        table: table.clone(),
        vacuum: vacuum_of(input, engine, &info),
        identity: info.identity,
        options: input.options.clone(),
        round: 1,
        is_dry_run: input.is_dry_run,
        holds_lease: false,
        busy_with: None,
        report: None,
    };
    if input.is_dry_run {
        run.report = Some(Draft::new(&stack.context, &stack.catalog, table, &run.options, &run.id()).await?.report());
        return Ok(Planned::new(run.after_compaction(), Some(run)));
    }
    run.busy_with = lease::acquire(stack, &run).await?;
    run.holds_lease = run.busy_with.is_none();
    if !run.holds_lease {
        return Ok(Planned::new(Next::Finish, Some(run)));
    }
    let planned = plan(stack, run.clone()).await;
    if planned.is_err() {
        lease::release(stack, &run).await;
    }
    planned
}

fn vacuum_of(input: &Input, engine: Engine, table: &TableInfo) -> Vacuum {
    let message = match () {
        () if !input.wants_vacuum => "The input turned vacuum off.",
        () if engine == Engine::Native => return Vacuum::default(),
        () if input.is_dry_run => "Athena's VACUUM has no dry run.",
        () if !table.allows_deletion => "The table sets gc.enabled to false.",
        () if table.format_version > 2 => "Athena cannot open a table of format version 3.",
        () => return Vacuum { engine, ..Vacuum::default() },
    };
    Vacuum { engine, status: VacuumStatus::Skipped, message: message.to_owned(), ..Vacuum::default() }
}

async fn plan(stack: &Stack, mut run: Run) -> Result<Planned> {
    let (context, folder) = (&stack.context, run.folder(stack));
    let plan = match Plan::open_if_present(context, &folder).await? {
        Some(plan) => plan,
        None => {
            let draft = Draft::new(context, &stack.catalog, &run.table, &run.options, &run.id()).await?;
            if !draft.has_work() {
                run.add_round(draft.report());
                return Ok(Planned::new(run.after_compaction(), Some(run)));
            }
            draft.store(context, &folder).await?
        }
    };
    if plan.chunks() == 0 {
        return Ok(Planned::new(Next::Commit, Some(run)));
    }
    let location = format!("{folder}/{}/items.json", plan.id());
    stack.store.put_new(&location, json!(plan.batches()).to_string().into()).await?;
    let (bucket, key) = crate::s3::split(&location)
        .ok_or_else(|| Error::new(ErrorKind::InvalidInput, format!("{location} is not in S3")))?;
    Ok(Planned { items: Some(json!({"bucket": bucket, "key": key})), ..Planned::new(Next::Rewrite, Some(run)) })
}

/// The execution's output, or the error that it is to fail with.
fn summary(run: Run, caught: Option<Caught>) -> Json {
    let Run { table, report, mut vacuum, busy_with, .. } = run;
    let compaction = report.as_ref().map(|report| report.message.as_str()).unwrap_or_default();
    let chunk_failure = report.iter().flat_map(|report| &report.failures).next();
    let failure = match (caught, chunk_failure) {
        (Some(caught), _) => {
            Some((caught.error.clone().unwrap_or_else(|| "Icepress.Internal".to_owned()), caught.message()))
        }
        (None, Some(failure)) => Some((Fault::from(failure.error.clone()).name.to_owned(), compaction.to_owned())),
        (None, None) => vacuum
            .native
            .reports()
            .flat_map(|report| &report.failures)
            .next()
            .map(|failure| (Fault::from(failure.error.clone()).name.to_owned(), failure.error.to_string())),
    };
    let changes_in_vacuum = vacuum
        .native
        .reports()
        .map(|report| report.status)
        .find(|status| matches!(status, Status::Done | Status::DryRun));
    let compacted = report.as_ref().map(|report| report.status);
    if vacuum.status == VacuumStatus::NotRun {
        vacuum.message = "Vacuum did not finish.".to_owned();
    }
    let (status, message) = match (&failure, busy_with) {
        (Some((_, cause)), _) => (json!("failed"), cause.clone()),
        (None, Some(holder)) => (json!("busy"), format!("Another execution is working on {table}: {holder}")),
        (None, None) => (
            json!(compacted.filter(|&status| status != Status::NothingToDo).or(changes_in_vacuum).or(compacted)),
            format!("{compaction} {}", vacuum.message),
        ),
    };
    let (error, cause) = failure.clone().unwrap_or_default();
    let cut = |text: &str, length| text.chars().take(length).collect::<String>();
    json!({
        "status": Progress::Done,
        "failed": failure.is_some(),
        "error": cut(&error, MAX_ERROR_CHARS),
        "cause": cut(&cause, MAX_CAUSE_CHARS),
        "summary": {
            "table": table,
            "status": status,
            "message": cut(&message, MAX_CAUSE_CHARS),
            "compaction": report,
            "vacuum": {
                "status": vacuum.status,
                "engine": vacuum.engine,
                "rounds": vacuum.rounds,
                "message": vacuum.message,
                "manifests": vacuum.native.manifests,
                "expire": vacuum.native.expire,
                "orphans": vacuum.native.orphans,
            },
        },
    })
}

impl Planned {
    fn new(next: Next, run: Option<Run>) -> Self {
        Self { status: Progress::Done, next, run, items: None, inputs: Vec::new() }
    }
}
