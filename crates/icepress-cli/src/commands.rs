//! What each command does.

use std::path::Path;
use std::sync::Arc;

use icepress::maintenance::{LoadedTable, MaintenanceState, Outcome, RunStart};
use icepress::{
    Catalog, Cleanup, Context, DraftPlan, Error, ErrorKind, Options, Report, Result, StoredPlan,
    TableName,
};

use crate::args::{Command, OptionFlags};
use crate::maintain::{self, maintain};
use crate::output::Answer;
use crate::session::Session;
use crate::{inspect, policy, watch};

/// One operation that a person asked for on one table. It obeys a pause, but no other restraint on unattended runs.
struct ManualRun<'a> {
    lake: &'a MaintenanceState,
    catalog: Arc<dyn Catalog>,
    context: Context,
    loaded: LoadedTable,
    options: Options,
    ticket: RunStart,
    is_dry_run: bool,
}

pub async fn run(session: &Session<'_>, command: &Command) -> Result<Answer> {
    let context = &session.context;
    let report = match command {
        Command::Demo { dir } => return demo(session, dir.as_deref()).await,
        Command::Maintain {
            tables,
            dry_run,
            options,
        } => {
            let (policy, catalog, mut maintained) = (
                session.policy().await?,
                session.catalog().await?,
                Vec::new(),
            );
            for table in session.tables(catalog.as_ref(), tables).await? {
                let options = policy.behind(&options.0, &table);
                let done = maintain(
                    session,
                    &session.lake,
                    catalog.as_ref(),
                    &table,
                    &options,
                    dry_run.is_on,
                )
                .await;
                maintained.push(if tables.names(&table) {
                    done
                } else {
                    done.of_listed()
                });
                if context.check_permitted().await.is_err() {
                    break;
                }
            }
            return Ok(Answer::of_maintenance(&maintained));
        }
        Command::Manifests {
            table,
            dry_run,
            options: OptionFlags(options),
        }
        | Command::Expire {
            table,
            dry_run,
            options: OptionFlags(options),
        }
        | Command::Orphans {
            table,
            dry_run,
            options: OptionFlags(options),
        } => {
            let manual_run = ManualRun::new(session, table, options, dry_run.is_on).await?;
            let ManualRun {
                context,
                catalog,
                options,
                lake,
                ticket,
                ..
            } = &manual_run;
            let cleanup = Cleanup::new(
                context,
                catalog.as_ref(),
                table,
                options,
                lake.location(),
                &ticket.run,
            )
            .with_dry_run(dry_run.is_on);
            let report = match command {
                Command::Manifests { .. } => cleanup.manifests().await,
                Command::Expire { .. } => cleanup.expire().await,
                _ => cleanup.orphans().await,
            };
            manual_run
                .record(Outcome {
                    cleanups: vec![&report],
                    ..Outcome::default()
                })
                .await;
            return Ok(Answer::of_cleanup(&report));
        }
        Command::Compact {
            table,
            dry_run,
            no_wait,
            options,
        } => {
            let manual_run = ManualRun::new(session, table, &options.0, dry_run.is_on).await?;
            let ManualRun {
                context,
                catalog,
                loaded,
                options,
                ticket,
                ..
            } = &manual_run;
            let work = maintain::Work {
                session,
                context,
                catalog: catalog.as_ref(),
                loaded,
                options,
                run: &ticket.run,
            };
            let report = work
                .compact(dry_run.is_on, !no_wait)
                .await
                .unwrap_or_else(|error| Report::of_error(&table.to_string(), error));
            manual_run
                .record(Outcome {
                    compaction: Some(&report),
                    ..Outcome::default()
                })
                .await;
            report
        }
        Command::Plan {
            table,
            out,
            dry_run,
            options,
        } => {
            let (options, run_id) = (
                session.policy().await?.behind(&options.0, table),
                context.ambient().uuid().to_string(),
            );
            let draft = DraftPlan::new(
                context,
                session.catalog().await?.as_ref(),
                table,
                &options,
                &run_id,
            )
            .await?;
            if dry_run.is_on {
                draft.report()
            } else {
                draft.store_replacing(context, out).await?.report()
            }
        }
        Command::Rewrite {
            dir,
            chunk,
            dry_run,
        } => {
            let plan = StoredPlan::open(context, dir).await?;
            // This also finds out whether the table's files need Lake Formation's credentials.
            if session.names_a_catalog() {
                plan.check(context, session.catalog().await?.as_ref(), plan.table())
                    .await?;
            }
            let chunks = chunk.map_or(0..plan.chunks(), |number| {
                number as usize..number as usize + 1
            });
            let rewritten = if dry_run.is_on {
                plan.preview_rewrite(chunks).await?
            } else {
                plan.rewrite(context, chunks).await?
            };
            return Ok(Answer::of_rewrite(&rewritten, dry_run.is_on));
        }
        Command::Commit { dir, dry_run } => {
            let (catalog, plan) = (
                session.catalog().await?,
                StoredPlan::open(context, dir).await?,
            );
            match dry_run.is_on {
                true => plan.preview_commit(context, catalog.as_ref()).await?,
                false => {
                    plan.commit(
                        &session.lake.guard(context, &session.lake.key_of(&plan)),
                        catalog.as_ref(),
                    )
                    .await?
                }
            }
        }
        Command::Inspect {
            tables,
            html,
            options,
        } => {
            return inspect::run(session, tables, &options.0, html.as_deref()).await;
        }
        Command::Doctor { tables } => return watch::doctor(session, tables).await,
        Command::Status { tables } => return watch::status(session, tables).await,
        Command::History { tables, limit } => return watch::history(session, tables, *limit).await,
        Command::Pause { tables, dry_run } => {
            return watch::hold(session, tables, true, dry_run.is_on).await;
        }
        Command::Resume { tables, dry_run } => {
            return watch::hold(session, tables, false, dry_run.is_on).await;
        }
        Command::Policy(command) => return policy::run(session, command).await,
    };
    Ok(Answer::of_report(&report))
}

impl<'a> ManualRun<'a> {
    async fn new(
        session: &'a Session<'_>,
        table: &TableName,
        options: &Options,
        is_dry_run: bool,
    ) -> Result<Self> {
        let (lake, options, catalog) = (
            &session.lake,
            session.policy().await?.behind(options, table),
            session.catalog().await?,
        );
        let loaded = lake.load_table(catalog.as_ref(), table).await?;
        let context = if is_dry_run {
            session.context.clone()
        } else {
            lake.guard(&session.context, &loaded.key)
        };
        context.check_permitted().await?;
        let ticket = lake.ticket(
            &loaded,
            &options,
            &context.ambient().uuid().to_string(),
            "manual",
            false,
        );
        Ok(Self {
            lake,
            catalog,
            context,
            loaded,
            options,
            ticket,
            is_dry_run,
        })
    }

    async fn record(&self, outcome: Outcome<'_>) {
        if !self.is_dry_run
            && let Err(error) = self
                .lake
                .record(self.catalog.as_ref(), &self.ticket, &outcome)
                .await
        {
            tracing::warn!("the run is missing from the history: {error}");
        }
    }
}

async fn demo(session: &Session<'_>, kept: Option<&Path>) -> Result<Answer> {
    let scratch = tempfile::Builder::new().prefix("icepress-demo-").tempdir();
    let scratch = scratch.map_err(|error| {
        Error::new(
            ErrorKind::Other,
            format!("cannot make a scratch folder: {error}"),
        )
    })?;
    let folder = kept.unwrap_or(scratch.path());
    eprintln!(
        "Writing a table of small files, as a streaming writer would, in {}",
        folder.display()
    );
    let (catalog, table) = icepress::create_demo_table(&session.context, folder).await?;
    let lake = MaintenanceState::new(
        &session.context,
        &folder.join("state").display().to_string(),
    );
    eprintln!(
        "Maintaining it with --expire-older-than 0s. By default, replaced files would stay for five days."
    );
    let mut options = Options::default();
    options.set("expire-older-than", "0s")?;
    let answer = Answer::of_maintenance(&[maintain(
        session, &lake, &catalog, &table, &options, false,
    )
    .await]);
    Ok(answer.with_note(&match kept
        .and_then(|folder| std::path::absolute(folder.join("catalog.db")).ok())
    {
        Some(path) => format!(
            "The table is {table} in the catalog sqlite:///{}",
            path.display()
        ),
        None => "The scratch warehouse has been removed. To keep one, give --dir.".to_owned(),
    }))
}
