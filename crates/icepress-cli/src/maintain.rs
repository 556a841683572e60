//! `maintain`: everything that is due on a table, in order.

use std::time::Duration;

use icepress::maintenance::{
    Admission, ExternalStatement, Lease, LoadedTable, MaintenanceState, Outcome, RunSettings,
};
use icepress::{
    Catalog, Cleanup, CleanupReports, Context, DraftPlan, Engine, Error, ErrorKind, Options,
    Report, Result, Status, TableName,
};
use icepress_stack::engine::{EngineJob, Step};
use serde::Serialize;

use crate::session::Session;

/// How soon Ctrl-C is noticed while another engine works.
const NAP: Duration = Duration::from_millis(100);

#[derive(Default, Serialize)]
pub struct Maintained {
    pub table: String,
    pub status: Status,
    pub message: String,
    pub compaction: Option<Report>,
    #[serde(flatten)]
    pub vacuum: CleanupReports,
    /// What Athena's `VACUUM` came to, if that was the engine.
    #[serde(skip)]
    pub note: Option<Result<String>>,
    #[serde(skip)]
    is_gone: bool,
}

/// What the steps on one table share.
pub struct Work<'a> {
    pub session: &'a Session<'a>,
    pub context: &'a Context,
    pub catalog: &'a dyn Catalog,
    pub loaded: &'a LoadedTable,
    pub options: &'a Options,
    pub run: &'a str,
}

pub async fn maintain(
    session: &Session<'_>,
    lake: &MaintenanceState,
    catalog: &dyn Catalog,
    table: &TableName,
    options: &Options,
    is_dry_run: bool,
) -> Maintained {
    let outcome = Box::pin(try_to_maintain(
        session, lake, catalog, table, options, is_dry_run,
    ))
    .await;
    let done = outcome.unwrap_or_else(|error| Maintained::of_error(table, error));
    Maintained {
        table: table.to_string(),
        ..done
    }
}

async fn try_to_maintain(
    session: &Session<'_>,
    lake: &MaintenanceState,
    catalog: &dyn Catalog,
    table: &TableName,
    options: &Options,
    is_dry_run: bool,
) -> Result<Maintained> {
    let (loaded, run) = (
        &lake.load_table(catalog, table).await?,
        &session.context.ambient().uuid().to_string(),
    );
    if let Some(error) = loaded.error().filter(|_| loaded.is_gone) {
        return Ok(Maintained {
            is_gone: true,
            ..Maintained::of_error(table, error.clone())
        });
    }
    let ticket = lake.ticket(loaded, options, run, "manual", true);
    let mut lease = lake.lease(&loaded.key.identity, run);
    let (mut done, terms) = match lake.admit(loaded, options, is_dry_run).await {
        Ok(Admission::Declined(status, message)) => {
            if status == Status::Skipped
                && !is_dry_run
                && let Err(error) = lake.record_skip(catalog, &ticket, &message).await
            {
                tracing::warn!("the run is missing from the history: {error}");
            }
            return Ok(Maintained {
                status,
                message,
                ..Maintained::default()
            });
        }
        Ok(Admission::Granted(terms)) => {
            if !is_dry_run && let Some(holder) = lease.acquire(None).await? {
                let message = format!("Another run is working on {table}: {holder}");
                return Ok(Maintained {
                    status: Status::Busy,
                    message,
                    ..Maintained::default()
                });
            }
            let context = &if terms.is_dry_run {
                session.context.clone()
            } else {
                lake.guard(&session.context, &loaded.key)
            };
            let work = Work {
                session,
                context,
                catalog,
                loaded,
                options: &terms.options,
                run,
            };
            let done = tokio::select! {
                done = work.all(lake, &terms) => done,
                never = keep_renewed(context, &mut lease), if !is_dry_run => never,
            };
            (done, Some(terms))
        }
        Err(error) => (Maintained::of_error(table, error), None),
    };
    let outcome = Outcome {
        terms: terms.as_deref(),
        compaction: done.compaction.as_ref(),
        cleanups: done.vacuum.reports().collect(),
        note: done.note.as_ref().and_then(|note| note.as_deref().ok()),
        error: done.note.clone().and_then(Result::err),
    };
    let stored = if is_dry_run {
        Ok(None)
    } else {
        lake.record(catalog, &ticket, &outcome).await.map(Some)
    };
    let record = match stored
        .inspect_err(|error| tracing::warn!("the run is missing from the history: {error}"))
    {
        Ok(Some(record)) => record,
        _ => lake.judge(catalog, &ticket, &outcome).await,
    };
    if !is_dry_run {
        lease.release().await;
    }
    if record.suspended {
        tracing::warn!(
            "{table} has failed four times in a row, and is suspended until `icepress resume {table}`"
        );
    }
    (done.status, done.message) = (record.status, record.message);
    Ok(done)
}

async fn keep_renewed(context: &Context, lease: &mut Lease) -> Maintained {
    loop {
        context.ambient().sleep(Lease::RENEWAL).await;
        if let Err(error) = lease.acquire(None).await {
            tracing::warn!("the lease was not renewed: {error}");
        }
    }
}

impl Maintained {
    fn of_error(table: &TableName, error: Error) -> Self {
        let report = Report::of_error(&table.to_string(), error);
        Self {
            status: report.status,
            message: report.message.clone(),
            compaction: Some(report),
            ..Self::default()
        }
    }

    /// The same for a table that a wildcard found, and that may have been dropped since.
    pub fn of_listed(self) -> Self {
        let message = format!("{} was dropped before its turn.", self.table);
        if self.is_gone {
            Self {
                table: self.table,
                status: Status::Skipped,
                message,
                ..Self::default()
            }
        } else {
            self
        }
    }
}

impl Work<'_> {
    /// Compacts with the engine that the options name.
    pub async fn compact(&self, is_dry_run: bool, waits: bool) -> Result<Report> {
        let Self {
            context,
            catalog,
            loaded,
            options,
            run,
            ..
        } = *self;
        let table = &loaded.key.table;
        match loaded.resolve(options)?.engine.unwrap_or_default() {
            Engine::Native if !waits => Err(Error::new(
                ErrorKind::InvalidInput,
                "--no-wait is for another engine's job: give --engine",
            )),
            Engine::Native if is_dry_run => {
                Ok(DraftPlan::new(context, catalog, table, options, run)
                    .await?
                    .report())
            }
            Engine::Native => icepress::compact(context, catalog, table, options).await,
            _ => match ExternalStatement::compaction(context, catalog, loaded, options).await? {
                Ok(work) if !is_dry_run => match self.hand_over(work, waits).await? {
                    job if waits => job.outcome(context, catalog).await,
                    job => Ok(job.work.report(Status::Started, job.id.clone())),
                },
                other => Ok(ExternalStatement::preview(other)),
            },
        }
    }

    async fn all(&self, lake: &MaintenanceState, terms: &RunSettings) -> Maintained {
        let table = &self.loaded.key.table;
        let compaction = match &terms.no_compaction {
            Some(why) => Report::idle(&table.to_string(), why),
            None => self
                .compact(terms.is_dry_run, true)
                .await
                .unwrap_or_else(|error| Report::of_error(&table.to_string(), error)),
        };
        let mut done = Maintained::default();
        match terms
            .vacuum_engine
            .or_else(|| self.session.stack.as_ref()?.vacuum_engine)
            .unwrap_or_default()
        {
            // Nothing is deleted from a table on which something has just gone wrong.
            _ if matches!(compaction.status, Status::Failed | Status::Unknown) => {}
            Engine::Native => {
                let cleanup = Cleanup::new(
                    self.context,
                    self.catalog,
                    table,
                    self.options,
                    lake.location(),
                    self.run,
                );
                let cleanup = cleanup
                    .with_dry_run(terms.is_dry_run)
                    .of_table(&self.loaded.key.identity);
                done.vacuum = cleanup
                    .after(Some(&compaction))
                    .run_due_steps(CleanupReports::default())
                    .await;
            }
            _ => done.note = Some(self.vacuum_by_athena(terms.is_dry_run).await),
        }
        Maintained {
            compaction: Some(compaction),
            ..done
        }
    }

    async fn vacuum_by_athena(&self, is_dry_run: bool) -> Result<String> {
        let work = match ExternalStatement::vacuum(self.loaded, self.options, is_dry_run)? {
            Ok(work) => work,
            Err(why) => return Ok(why.to_owned()),
        };
        match work
            .reason_to_put_off_vacuum(self.context, self.catalog)
            .await?
        {
            Some(why) => Ok(why),
            None => Ok(self.hand_over(work, true).await?.describe_vacuum()),
        }
    }

    async fn hand_over(&self, work: ExternalStatement, waits: bool) -> Result<EngineJob> {
        // The engine would look the name up in Glue, and might find some other table.
        if self.session.glue().await?.is_none() {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                format!("the engine {} works only on the Glue catalog", work.engine),
            ));
        }
        let mut job = EngineJob::new(work, self.run);
        loop {
            if !job.is_running {
                job.work
                    .check(
                        &self.session.lake,
                        self.catalog,
                        &self.loaded.key,
                        job.id.is_none(),
                    )
                    .await?;
            }
            let seconds = match job.step(&self.session.engines, self.context).await? {
                Step::Done => return Ok(job),
                _ if !waits && job.id.is_some() => return Ok(job),
                Step::Waiting(seconds) => seconds,
                Step::MoreRunsNeeded => 0,
            };
            for _ in 0..Duration::from_secs(seconds).as_millis() / NAP.as_millis() {
                if self.session.context.check_permitted().await.is_ok() {
                    self.context.ambient().sleep(NAP).await;
                }
            }
        }
    }
}
