//! The plan function: starts a run, plans each round, and ends the run.

use icepress::maintenance::{Admission, ExternalStatement, LoadedTable, MaintenanceState};
use icepress::{
    DraftPlan, Engine, Error, ErrorKind, Options, Report, Result, Status, Store, StoredPlan,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::input::Input;
use super::run::{Caught, Run, Vacuum, VacuumStatus};
use super::{Fault, MAX_WIDTH, Next, Progress, Stack, finish, lease, setting};
use crate::deployment::parse_vacuum_engine;
use crate::digest::digest;
use crate::engine::EngineJob;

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
    /// Where the Distributed Map finds its items, and how many it runs at once.
    items: Option<Json>,
    run: Run,
}

/// Handles one invocation.
pub async fn step(stack: Stack, Event(action): Event) -> Result<Json, Fault> {
    let (run, (next, items)) = match action {
        Action::Start {
            execution_id,
            input,
        } => start(stack, &execution_id, &Input::parse(&input)?).await?,
        Action::Plan { mut run } => {
            let stack = stack.resume(&run).await?;
            stack
                .lake
                .check_same_table(&stack.catalog, &run.ticket.key)
                .await?;
            let step = plan(&stack, &mut run).await?;
            (run, step)
        }
        Action::Finish { run, error } => {
            return Ok(finish::finish(&stack.for_run(&run), run, error).await?);
        }
    };
    Ok(json!(Planned {
        status: Progress::Done,
        next,
        items,
        run
    }))
}

async fn start(
    stack: Stack,
    execution_id: &str,
    input: &Input,
) -> Result<(Run, (Next, Option<Json>))> {
    let table = &input.table;
    if !stack.tables()?.includes(table) {
        return Err(Error::new(
            ErrorKind::Refused,
            format!("the stack's Tables and ExcludeTables leave {table} out"),
        ));
    }
    let options = stack.lake.policy().await?.behind(&input.options, table);
    let loaded = stack.lake.load_table(&stack.catalog, table).await?;
    let mut run = Run {
        ticket: stack.lake.ticket(
            &loaded,
            &options,
            execution_id,
            input.trigger.as_deref().unwrap_or("manual"),
            input.wants_vacuum,
        ),
        terms: Default::default(),
        governed: stack.aws.registry().of_table(table),
        concurrency: input
            .max_concurrency
            .unwrap_or(MAX_WIDTH)
            .min(stack.free_concurrency()),
        round: 1,
        plan_digest: String::new(),
        holds_lease: false,
        declined: None,
        error: None,
        job: None,
        report: None,
        vacuum: Vacuum::default(),
    };
    run.terms.is_dry_run = input.is_dry_run;
    let stack = stack.for_run(&run);
    match Box::pin(begin(&stack, &mut run, &loaded, &options, input)).await {
        Ok(step) => Ok((run, step)),
        // A name that was mistyped gets no history.
        Err(error) if error.kind() == ErrorKind::Transient || loaded.is_gone => {
            lease::release(&stack, &run).await;
            Err(error)
        }
        Err(error) => Ok((
            Run {
                error: Some(error),
                ..run
            },
            (Next::Finish, None),
        )),
    }
}

async fn begin(
    stack: &Stack,
    run: &mut Run,
    loaded: &LoadedTable,
    options: &Options,
    input: &Input,
) -> Result<(Next, Option<Json>)> {
    let admission = match loaded.is_gone && input.trigger.is_some() {
        true => Admission::Declined(
            Status::Skipped,
            format!("{} was dropped before its run started.", run.table()),
        ),
        false => stack.lake.admit(loaded, options, input.is_dry_run).await?,
    };
    match admission {
        Admission::Granted(terms) => run.terms = *terms,
        Admission::Declined(status, message) => run.declined = Some((status, message)),
    }
    if run.declined.is_none() && !input.is_dry_run {
        let holder = lease::acquire(stack, run).await?;
        run.holds_lease = holder.is_none();
        run.declined = holder.map(|holder| {
            (
                Status::Busy,
                format!("Another run is working on {}: {holder}", run.table()),
            )
        });
    }
    if run.declined.is_some() {
        return Ok((Next::Finish, None));
    }
    run.vacuum = vacuum_of(run, loaded, input.wants_vacuum)?;
    let terms = &run.terms;
    run.report = Some(match (&terms.no_compaction, terms.engine) {
        (Some(why), _) => Report::idle(&run.table().to_string(), why),
        (None, Engine::Native) if !terms.is_dry_run => return plan(stack, run).await,
        (None, Engine::Native) => DraftPlan::new(
            &stack.context,
            &stack.catalog,
            run.table(),
            &terms.options,
            &run.id(),
        )
        .await?
        .report(),
        (None, _) => {
            match ExternalStatement::compaction(
                &stack.context,
                &stack.catalog,
                loaded,
                &terms.options,
            )
            .await?
            {
                Ok(work) if !terms.is_dry_run => {
                    run.job = Some(EngineJob::new(work, &run.ticket.run));
                    return Ok((Next::Vacuum, None));
                }
                other => ExternalStatement::preview(other),
            }
        }
    });
    Ok((run.after_compaction(), None))
}

fn vacuum_of(run: &Run, loaded: &LoadedTable, is_wanted: bool) -> Result<Vacuum> {
    let engine = run
        .terms
        .vacuum_engine
        .or(parse_vacuum_engine(setting("ICEPRESS_VACUUM_ENGINE"))?)
        .unwrap_or_default();
    let job = match engine {
        _ if !is_wanted => Err("The input turned vacuum off."),
        Engine::Native => Ok(None),
        _ => ExternalStatement::vacuum(loaded, &run.terms.options, run.terms.is_dry_run)?.map(Some),
    };
    Ok(match job {
        Ok(work) => Vacuum {
            engine,
            job: work.map(|work| EngineJob::new(work, &run.ticket.run)),
            ..Vacuum::default()
        },
        Err(why) => Vacuum {
            engine,
            status: VacuumStatus::Skipped,
            message: why.to_owned(),
            ..Vacuum::default()
        },
    })
}

async fn plan(stack: &Stack, run: &mut Run) -> Result<(Next, Option<Json>)> {
    let (context, folder) = (&stack.context, run.folder(stack));
    let plan = match StoredPlan::open_if_present(context, &folder).await? {
        Some(plan) => plan,
        None => {
            let draft = DraftPlan::new(
                context,
                &stack.catalog,
                run.table(),
                &run.terms.options,
                &run.id(),
            )
            .await?;
            if !draft.has_work() {
                run.add_round(draft.report());
                return Ok((run.after_compaction(), None));
            }
            draft.store(context, &folder).await?
        }
    };
    plan.check(context, &stack.catalog, run.table()).await?;
    run.plan_digest = digest(&MaintenanceState::terms_of(&plan));
    if plan.chunks() == 0 {
        return Ok((Next::Commit, None));
    }
    let location = format!("{folder}/{}/items.json", plan.id());
    stack
        .store
        .put_new(&location, json!(plan.batches()).to_string().into())
        .await?;
    let (bucket, key) = icepress_aws::internal::split(&location)
        .ok_or_else(|| Error::new(ErrorKind::InvalidInput, format!("{location} is not in S3")))?;
    Ok((
        Next::Rewrite,
        Some(json!({"bucket": bucket, "key": key, "concurrency": run.concurrency})),
    ))
}
