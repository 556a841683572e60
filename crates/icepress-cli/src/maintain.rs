//! `maintain`, which does all that is due on each table, and `demo`, which shows that on a new one.

use std::path::Path;

use icepress::maintenance::{MaintenanceState, StepRunner, report_of_no_run};
use icepress::{
    Catalog, Error, ErrorKind, MaintenanceReport, Options, Report, Result, Status, TableName,
};

use crate::args::Tables;
use crate::backend::Waiting;
use crate::output::Answer;
use crate::session::Session;

/// How a table came to be maintained.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Chosen {
    ByName,
    ByWildcard,
}

/// Maintains tables of one catalog, one after another.
struct Maintainer<'a> {
    session: &'a Session<'a>,
    state: &'a MaintenanceState,
    catalog: &'a dyn Catalog,
    is_dry_run: bool,
}

pub async fn maintain(
    session: &Session<'_>,
    tables: &Tables,
    options: &Options,
    is_dry_run: bool,
) -> Result<Answer> {
    let policy = session.policy().await?;
    let catalog = session.catalog().await?;
    let maintainer = Maintainer {
        session,
        state: &session.state.for_sweep(),
        catalog: catalog.as_ref(),
        is_dry_run,
    };

    let mut reports = Vec::new();
    for table in session.tables(catalog.as_ref(), tables).await? {
        let options = policy.apply_under(options, &table);
        let chosen = if tables.names(&table) {
            Chosen::ByName
        } else {
            Chosen::ByWildcard
        };
        reports.push(maintainer.maintain(&table, &options, chosen).await);
        if session.context.check_cancelled().is_err() {
            break;
        }
    }
    Ok(Answer::of_maintenance(&reports))
}

/// Makes an untidy table in `kept_folder`, or else in a scratch folder, and maintains it.
pub async fn demo(session: &Session<'_>, kept_folder: Option<&Path>) -> Result<Answer> {
    let scratch = tempfile::Builder::new().prefix("icepress-demo-").tempdir();
    let scratch = scratch.map_err(|error| {
        let message = format!("cannot make a scratch folder: {error}");
        Error::new(ErrorKind::Other, message)
    })?;
    let folder = kept_folder.unwrap_or(scratch.path());

    eprintln!(
        "Writing a table of small files, as a streaming writer would, in {}",
        folder.display()
    );
    let (catalog, table) = icepress::create_demo_table(&session.context, folder).await?;

    eprintln!(
        "Maintaining it with --expire-older-than 0s. By default, replaced files would stay for \
         five days."
    );
    let state_folder = folder.join("state").display().to_string();
    let maintainer = Maintainer {
        session,
        state: &MaintenanceState::new(&session.context, &state_folder),
        catalog: &catalog,
        is_dry_run: false,
    };
    let mut options = Options::default();
    options.set("expire-older-than", "0s")?;
    let report = maintainer.maintain(&table, &options, Chosen::ByName).await;

    let kept_catalog = kept_folder.and_then(|it| std::path::absolute(it.join("catalog.db")).ok());
    let note = match kept_catalog {
        Some(path) => format!(
            "The table is {table} in the catalog sqlite:///{}",
            path.display()
        ),
        None => "The scratch warehouse has been removed. To keep one, give --dir.".to_owned(),
    };
    Ok(Answer::of_maintenance(&[report]).with_note(&note))
}

impl Maintainer<'_> {
    /// An error goes into the table's report, so that the other tables have their turns.
    async fn maintain(
        &self,
        table: &TableName,
        options: &Options,
        chosen: Chosen,
    ) -> MaintenanceReport {
        match Box::pin(self.try_to_maintain(table, options, chosen)).await {
            Ok(report) => report,
            Err(error) => {
                let compaction = Report::of_error(&table.to_string(), error.clone());
                let message = compaction.message.clone();
                let mut report = report_of_no_run(table, Status::Failed, message);
                report.failure = Some(error);
                report.compaction = Some(compaction);
                report
            }
        }
    }

    async fn try_to_maintain(
        &self,
        table: &TableName,
        options: &Options,
        chosen: Chosen,
    ) -> Result<MaintenanceReport> {
        let loaded = self.state.load_table(self.catalog, table).await?;
        if loaded.is_gone && chosen == Chosen::ByWildcard {
            let message = format!("{table} was dropped before its turn.");
            return Ok(report_of_no_run(table, Status::Skipped, message));
        }

        let runner = StepRunner {
            context: &self.session.context,
            catalog: self.catalog,
            state: self.state,
            run_id: &self.session.new_run_id(),
        };
        let backend = &self.session.backend;
        let engines = backend.engines(self.state.location(), Waiting::UntilDone);
        runner
            .maintain(&loaded, options, self.is_dry_run, &engines)
            .await
    }
}
