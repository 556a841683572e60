//! A table, and all that can be done to it.

use std::sync::Arc;

use futures::FutureExt;

use super::distributed::{Chunk, ChunkResult, Plan};
use crate::catalog::{Catalog, TableName};
use crate::cleanup::{Cleanup, CleanupStep, ExpireSnapshots, RemoveOrphans, RewriteManifests};
use crate::compaction::plan::{Choice, DraftPlan, Priority, Request};
use crate::context::Context;
use crate::lifecycle::{Erase, ExpireRows, Recompress, Statistics, Tag};
use crate::maintenance::{
    MANUAL_TRIGGER, MaintenanceState, NoExternalEngines, Policy, Run, RunCoverage, RunSettings,
    StepRunner, TableKey, default_state_folder, no_external_engine,
};
use crate::options::{Engine, Options, Rules};
use crate::report::inspection::Inspection;
use crate::report::{CleanupReport, MaintenanceReport, Report, Status};
use crate::runtime::error::{Error, ErrorKind, Result};

/// A table of a catalog. It holds no metadata: each call starts from the newest. Cloning is cheap.
///
/// A conflict, an unknown outcome, a failed chunk and a pause are told in a report's `status`, and
/// not as errors. While the table is paused in the state folder, no call commits or deletes. A
/// pause that begins during a call other than [`Table::maintain`] stops it as a cancellation would.
#[derive(Clone)]
pub struct Table {
    context: Context,
    catalog: Arc<dyn Catalog>,
    name: TableName,
    /// The state folder, if the caller has named one.
    state_folder: Option<String>,
    policy: Option<Arc<Policy>>,
    is_dry_run: bool,
}

/// Whether a call may go on to commit or delete.
enum Permission {
    /// The call goes on under this context, which stops it if the table is paused meanwhile.
    Granted(Context),
    /// The table is paused, as this sentence says.
    Paused(String),
}

impl Table {
    /// Opens `db.name`, and fails if the catalog has no such table.
    pub async fn open(context: Context, catalog: Arc<dyn Catalog>, name: &str) -> Result<Self> {
        let name = name.parse()?;
        catalog.metadata_location(&name).await?;
        Ok(Self {
            context,
            catalog,
            name,
            state_folder: None,
            policy: None,
            is_dry_run: false,
        })
    }

    /// Sets the state folder, which has pauses, the stored policy, the history, checkpoints and the
    /// lists of deleted files. By default it is the command line's: `icepress` in the user's state
    /// directory.
    pub fn with_state(self, folder: &str) -> Self {
        Self {
            state_folder: Some(folder.to_owned()),
            ..self
        }
    }

    /// Gives [`Table::maintain`] and [`Table::inspect`] a policy in place of the state folder's.
    pub fn with_policy(self, policy: Policy) -> Self {
        Self {
            policy: Some(Arc::new(policy)),
            ..self
        }
    }

    /// In a dry run, [`Table::rewrite`] is refused, and every other call only reports what it
    /// would do.
    pub fn with_dry_run(self, is_dry_run: bool) -> Self {
        Self { is_dry_run, ..self }
    }

    /// Does all that is due, as `icepress maintain` does: it compacts, merges manifests, expires
    /// snapshots and removes orphans. Then it takes the further steps that are switched on, such as
    /// row retention.
    ///
    /// What `options` leave open comes from the table's properties and then from the policy. The
    /// run does not start on a table that is paused or suspended, or in a blackout. It holds the
    /// table's lease, and is recorded in the history.
    pub async fn maintain(&self, options: &Options) -> Result<MaintenanceReport> {
        check_engine_is_native(options.engine)?;
        check_engine_is_native(options.vacuum_engine)?;
        let state = self.state();
        let options = self.with_policy_behind(&state, options).await?;
        let loaded = state.load_table(self.catalog.as_ref(), &self.name).await?;

        let runner = StepRunner {
            context: &self.context,
            catalog: self.catalog.as_ref(),
            state: &state,
            run_id: &self.context.new_id(),
        };
        runner
            .maintain(&loaded, &options, self.is_dry_run, &NoExternalEngines)
            .boxed()
            .await
    }

    /// Compacts the table in this process, in up to ten rounds.
    pub async fn compact(&self, options: &Options) -> Result<Report> {
        check_engine_is_native(options.engine)?;
        let state = self.state();
        let catalog = self.catalog.as_ref();
        let run_id = self.context.new_id();
        let loaded = state.load_table(self.catalog.as_ref(), &self.name).await?;
        let context = match self.permission(&state, &loaded.key).await? {
            Permission::Granted(context) => context,
            Permission::Paused(message) => return Ok(self.paused_compaction(message)),
        };

        let start = state.start_run(
            &loaded,
            options,
            &run_id,
            MANUAL_TRIGGER,
            RunCoverage::Partial,
        );
        let settings = RunSettings {
            options: options.clone(),
            is_dry_run: self.is_dry_run,
            ..RunSettings::default()
        };
        let mut run = Run::of_compaction(start, settings);
        let runner = StepRunner {
            context: &context,
            catalog,
            state: &state,
            run_id: &run_id,
        };

        let outcome = runner
            .compact(&mut run, &loaded, &NoExternalEngines)
            .boxed();
        if let Err(error) = outcome.await {
            // Once a round has been committed, the caller must hear of that too.
            if run.compaction().is_none() {
                return Err(error);
            }
            run.add_compaction(Report::of_error(&self.name.to_string(), error));
        }
        Ok(run.compaction().cloned().unwrap_or_default())
    }

    /// Expires snapshots, and deletes the files that only they needed.
    pub async fn expire(&self, options: &Options) -> CleanupReport {
        self.clean_up(&ExpireSnapshots, options).await
    }

    /// Deletes the old files in the table's location that no snapshot needs.
    pub async fn remove_orphans(&self, options: &Options) -> CleanupReport {
        self.clean_up(&RemoveOrphans, options).await
    }

    /// Merges the table's small manifests.
    pub async fn rewrite_manifests(&self, options: &Options) -> CleanupReport {
        self.clean_up(&RewriteManifests, options).await
    }

    /// Removes the rows that are older than `row-ttl`. This is the one call that changes rows.
    pub async fn expire_rows(&self, options: &Options) -> CleanupReport {
        self.clean_up(&ExpireRows, options).await
    }

    /// Rewrites every file that holds a deleted row, and reports where such rows are still stored.
    pub async fn erase(&self, options: &Options) -> CleanupReport {
        self.clean_up(&Erase, options).await
    }

    /// Makes the tags that `restore-points` asks for, unless they exist.
    pub async fn tag(&self, options: &Options) -> CleanupReport {
        self.clean_up(&Tag, options).await
    }

    /// Compresses harder the partitions that have been quiet for `cold-after`, where that pays.
    pub async fn recompress(&self, options: &Options) -> CleanupReport {
        self.clean_up(&Recompress, options).await
    }

    /// Counts each column's distinct values, and stores the counts for query planners.
    pub async fn compute_statistics(&self, options: &Options) -> CleanupReport {
        self.clean_up(&Statistics, options).await
    }

    /// Tells the table's health, and what [`Table::maintain`] would do with these options. Nothing
    /// is written.
    pub async fn inspect(&self, options: &Options) -> Result<Inspection> {
        let state = self.state();
        let catalog = self.catalog.as_ref();
        let options = self.with_policy_behind(&state, options).await?;
        let loaded = state.load_table(catalog, &self.name).await?;
        state.inspect(catalog, &loaded, &options).boxed().await
    }

    /// Plans one round of compaction, as chunks that can be rewritten anywhere. Nothing is written.
    pub async fn plan(&self, options: &Options) -> Result<Plan> {
        self.plan_request(options, Request::Due(Priority::Rewriting))
            .await
    }

    /// Plans to rewrite exactly these live data files, whatever their sizes.
    ///
    /// The deletes that apply to them are always applied. A caller that has its own list of them
    /// can give it as `delete_files`. It is then an error if one is not live, or if another applies
    /// too.
    pub async fn plan_files(
        &self,
        data_files: &[String],
        delete_files: Option<&[String]>,
        options: &Options,
    ) -> Result<Plan> {
        let options = Options {
            rewrite_all: Some(true),
            rules: Some(Rules::Spark),
            convert_equality_deletes: Some(false),
            ..options.clone()
        };
        let choice = Choice::new(data_files, delete_files);
        self.plan_request(&options, Request::Chosen(choice)).await
    }

    /// Does what [`Chunk::rewrite`] does, but first checks that the chunk writes where and what
    /// this table does.
    pub async fn rewrite(&self, chunk: &Chunk) -> Result<ChunkResult> {
        if self.is_dry_run {
            return Err(Error::invalid(
                "a rewrite has no dry run: its plan's report says what it would do",
            ));
        }
        let plan = chunk.stored().await?;
        plan.check(&self.context, self.catalog.as_ref(), &self.name)
            .await?;
        chunk.rewrite(&self.context).await
    }

    /// Commits results as one snapshot. A chunk without a result is a failure, and does not hold
    /// back the others. It is safe to call again with the same plan.
    pub async fn commit(&self, plan: &Plan, results: &[ChunkResult]) -> Result<Report> {
        let plan = plan.stored(results).await?;
        if *plan.table() != self.name {
            let message = format!("the plan is for {}, not for {}", plan.table(), self.name);
            return Err(Error::invalid(message));
        }

        let catalog = self.catalog.as_ref();
        if self.is_dry_run {
            return plan.preview_commit(&self.context, catalog).await;
        }
        let state = self.state();
        match self.permission(&state, &state.key_of(&plan)).await? {
            Permission::Granted(context) => plan.commit(&context, catalog).await,
            Permission::Paused(message) => Ok(self.paused_compaction(message)),
        }
    }

    async fn plan_request(&self, options: &Options, request: Request) -> Result<Plan> {
        check_engine_is_native(options.engine)?;
        let context = &self.context;
        let catalog = self.catalog.as_ref();
        let run_id = context.new_id();
        let draft =
            DraftPlan::of_request(context, catalog, &self.name, options, &run_id, request).await?;
        Ok(Plan::new(draft))
    }

    async fn clean_up(&self, step: &dyn CleanupStep, options: &Options) -> CleanupReport {
        let state = self.state();
        let permission = async {
            let loaded = state.load_table(self.catalog.as_ref(), &self.name).await?;
            self.permission(&state, &loaded.key).await
        };

        let mut report = CleanupReport {
            table: self.name.to_string(),
            ..CleanupReport::default()
        };
        match permission.await {
            Ok(Permission::Granted(context)) => {
                let catalog = self.catalog.as_ref();
                let run_id = context.new_id();
                let folder = state.location();
                let cleanup = Cleanup::new(&context, catalog, &self.name, options, folder, &run_id);
                report = cleanup.with_dry_run(self.is_dry_run).run_alone(step).await;
            }
            Ok(Permission::Paused(message)) => {
                report.status = Status::Paused;
                report.message = message;
            }
            Err(error) => report.fail(error),
        }
        report
    }

    fn state(&self) -> MaintenanceState {
        let folder = self.state_folder.clone();
        let state =
            MaintenanceState::new(&self.context, &folder.unwrap_or_else(default_state_folder));
        state
            .for_catalog(self.catalog.identity().unwrap_or_default())
            .reached_as_from_a_library(self.catalog.as_ref())
    }

    async fn with_policy_behind(
        &self,
        state: &MaintenanceState,
        options: &Options,
    ) -> Result<Options> {
        Ok(match &self.policy {
            Some(policy) => policy.apply_under(options, &self.name),
            None => state.policy().await?.apply_under(options, &self.name),
        })
    }

    /// Finds out whether the table is paused. A dry run changes nothing, so it may always go on.
    async fn permission(&self, state: &MaintenanceState, key: &TableKey) -> Result<Permission> {
        if self.is_dry_run {
            return Ok(Permission::Granted(self.context.clone()));
        }
        match state.check_not_paused(key).await {
            Ok(()) => Ok(Permission::Granted(state.guard(&self.context, key))),
            Err(pause) if pause.kind() == ErrorKind::Cancelled => {
                Ok(Permission::Paused(format!("{pause}.")))
            }
            Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Transient) => {
                Err(error)
            }
            // A program that named no state folder may have no home, or a store with no disk.
            Err(error) if self.state_folder.is_none() => {
                tracing::warn!("no pause applies, since the state folder cannot be read: {error}");
                Ok(Permission::Granted(self.context.clone()))
            }
            Err(error) => Err(error),
        }
    }

    fn paused_compaction(&self, message: String) -> Report {
        Report {
            table: self.name.to_string(),
            status: Status::Paused,
            message,
            ..Report::default()
        }
    }
}

fn check_engine_is_native(engine: Option<Engine>) -> Result<()> {
    match engine.unwrap_or_default() {
        Engine::Native => Ok(()),
        other => Err(no_external_engine(other)),
    }
}
