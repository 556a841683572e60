//! Decides whether another engine is to get a statement, and checks the table before a job starts.

use super::statement::ExternalStatement;
use super::{athena, spark};
use crate::catalog::Catalog;
use crate::cleanup::{Cleanup, harm_of_athenas_vacuum};
use crate::compaction::model::Settings;
use crate::compaction::plan::DraftPlan;
use crate::context::Context;
use crate::expr::filter::Filter;
use crate::maintenance::admission::RunSettings;
use crate::maintenance::state::{LoadedTable, MaintenanceState, TableKey};
use crate::options::{Engine, Options, Rules, defaults};
use crate::report::{Report, SkipReason, Skipped};
use crate::runtime::error::{Error, Result};
use crate::spec::metadata::{MAIN, TableMetadata};

/// The reasons for which files must wait. Another engine would rewrite such files all the same.
const MUST_WAIT: [SkipReason; 3] = [
    SkipReason::NotQuiet,
    SkipReason::OverLimit,
    SkipReason::ColdStorage,
];

/// The reasons for which icepress cannot rewrite files that another engine may be able to.
const UNSUPPORTED_NATIVELY: [SkipReason; 4] = [
    SkipReason::UnsupportedSchema,
    SkipReason::UnsupportedFormat,
    SkipReason::UnknownTransform,
    SkipReason::LocationProvider,
];

/// A statement for another engine, or the reason why there is to be none.
pub enum Prepared<Why> {
    /// The engine is to run this statement.
    Statement(Box<ExternalStatement>),
    /// No job is to be started, for this reason.
    NoStatement(Why),
}

impl ExternalStatement {
    /// Prepares a compaction by the engine that the options name, or reports why there is to be
    /// none.
    ///
    /// Engines know nothing of our limits, so our own planner is asked whether the work is within
    /// them.
    pub async fn compaction(
        context: &Context,
        catalog: &dyn Catalog,
        loaded: &LoadedTable,
        asked: &Options,
    ) -> Result<Prepared<Report>> {
        let table = loaded.table()?;
        let name = &loaded.key.table;
        // The plan is to foresee what the engine will do.
        let asked = &Options {
            rules: Some(Rules::Spark),
            convert_equality_deletes: Some(false),
            ..asked.clone()
        };
        let resolved = loaded.resolve(asked)?;
        let settings = Settings::new(asked, &table.config)?;
        let now_ms = asked.now_ms.unwrap_or(context.now_ms());
        let mut statement = Self::write_compaction(loaded, resolved, &settings, now_ms)?;

        let mut draft = DraftPlan::new(context, catalog, name, asked, &context.new_id()).await?;
        if let Some(report) = statement.reason_not_to_start(&draft) {
            return Ok(Prepared::NoStatement(report));
        }
        if let Some(cause) = settings.reason_to_wait(table, context.now_ms()) {
            draft.put_off(cause);
            return Ok(Prepared::NoStatement(draft.report()));
        }

        statement.expected_bytes = draft.report().bytes_rewritten;
        Ok(Prepared::Statement(Box::new(statement)))
    }

    /// Writes the statement of a compaction, or fails if the engine cannot do what is asked.
    fn write_compaction(
        loaded: &LoadedTable,
        resolved: Options,
        settings: &Settings,
        now_ms: i64,
    ) -> Result<Self> {
        if settings.branch != MAIN {
            return Err(Error::unsupported(
                "only the native engine compacts a branch",
            ));
        }

        let name = &loaded.key.table;
        let table = &loaded.table()?.config;
        let filter = match settings.filter.as_deref() {
            Some(text) => Some(Filter::parse(text, table, now_ms)?),
            None => None,
        };

        let engine = resolved.engine.unwrap_or_default();
        let sql = if engine == Engine::Athena {
            athena::optimize(name, table, &resolved, settings, filter.as_ref())?
        } else {
            spark::rewrite_data_files(name, table, &resolved, settings, filter.as_ref())?
        };
        Self::new(loaded, engine, sql, resolved)
    }

    /// The report to give in place of a job, if our own plan shows that none should start.
    fn reason_not_to_start(&self, draft: &DraftPlan) -> Option<Report> {
        if let Some(waiting) = find_skipped(draft, &MUST_WAIT) {
            let message = format!(
                "No job was started on {}, which would also rewrite files that must wait: {}.",
                self.engine, waiting.detail
            );
            return Some(Report {
                skipped: vec![waiting.clone()],
                ..Report::idle(&self.table.to_string(), &message)
            });
        }

        let has_unsupported_files = find_skipped(draft, &UNSUPPORTED_NATIVELY).is_some();
        let is_idle = !draft.has_work() && !has_unsupported_files;
        let is_put_off = find_skipped(draft, &[SkipReason::AwaitingPublication]).is_some();
        if is_idle || is_put_off {
            return Some(draft.report());
        }
        None
    }

    /// Prepares Athena's `VACUUM`, or says why there is to be none.
    pub fn vacuum(loaded: &LoadedTable, run: &RunSettings) -> Result<Prepared<&'static str>> {
        let table = loaded.table()?;
        let options = loaded.resolve(&run.options)?;
        let sql = athena::vacuum(&loaded.key.table)?;

        if run.is_dry_run {
            return Ok(Prepared::NoStatement("Athena's VACUUM has no dry run."));
        }
        if table.deletion_ban().is_some() {
            return Ok(Prepared::NoStatement("The table sets gc.enabled to false."));
        }
        if !athena::can_open(&table.config) {
            let why = "Athena cannot open a table of format version 3.";
            return Ok(Prepared::NoStatement(why));
        }
        let expires = options.expiry.unwrap_or(defaults::EXPIRY);
        let removes_orphans = options.orphan_removal.unwrap_or(defaults::ORPHAN_REMOVAL);
        if !expires || !removes_orphans {
            let why = "Athena's VACUUM both expires snapshots and removes orphans, and one of them \
                       is switched off.";
            return Ok(Prepared::NoStatement(why));
        }

        let sets_own_retention = options.expire_older_than.is_some()
            || options.retain_last.is_some()
            || options.orphans_older_than.is_some()
            || options.flink_checkpoint_age.is_some();
        if sets_own_retention {
            return Err(Error::refused(
                "Athena's VACUUM follows only the table's vacuum_* properties: remove \
                 expire-older-than, retain-last, orphans-older-than and flink-checkpoint-age, or \
                 use the native engine",
            ));
        }

        let vacuum = Self::new(loaded, Engine::Athena, sql, options)?;
        Ok(Prepared::Statement(Box::new(vacuum)))
    }

    /// Says in a sentence why a `VACUUM` must wait, if it must.
    ///
    /// The run's own compaction can be the reason, so this is asked after the compaction.
    pub async fn reason_to_put_off_vacuum(
        &self,
        context: &Context,
        catalog: &dyn Catalog,
    ) -> Result<Option<String>> {
        let table = TableMetadata::load_own(context, catalog, &self.table).await?;
        let harm = harm_of_athenas_vacuum(&table, &self.options, context.now_ms())?;
        Ok(harm.map(|harm| format!("Athena's VACUUM is put off, because {harm}.")))
    }

    /// Fails unless the table's name still means the table of `key`, and that has no other owner.
    /// Engines go by the name, so this comes before each start of a job.
    pub async fn check_table(
        state: &MaintenanceState,
        catalog: &dyn Catalog,
        key: &TableKey,
    ) -> Result<()> {
        state.check_same_table(catalog, key).await?;
        TableMetadata::load_own(&state.context, catalog, &key.table).await?;
        Ok(())
    }

    /// Fails if another table overlaps this one. `VACUUM` removes orphans and does not ask whose
    /// they are, so this comes before its first start.
    pub async fn check_location(
        &self,
        state: &MaintenanceState,
        catalog: &dyn Catalog,
    ) -> Result<()> {
        let run_id = "athena";
        let cleanup = Cleanup::new(
            &state.context,
            catalog,
            &self.table,
            &self.options,
            state.location(),
            run_id,
        );
        cleanup.check_location().await?;
        Ok(())
    }
}

/// The first files that a plan leaves alone for one of these reasons.
fn find_skipped<'a>(draft: &'a DraftPlan, reasons: &[SkipReason]) -> Option<&'a Skipped> {
    let list = &draft.header.report.skipped;
    list.iter().find(|skipped| skipped.is_any(reasons))
}
