//! A table, and all that can be done to it.

use std::sync::Arc;

use super::distributed::{Chunk, ChunkResult, Plan};
use crate::catalog::{Catalog, TableName};
use crate::cleanup::Cleanup;
use crate::compaction::plan::{Choice, DraftPlan};
use crate::context::Context;
use crate::maintenance::{MaintenanceState, default_state_folder};
use crate::options::{Engine, Options};
use crate::report::inspection::Inspection;
use crate::report::{CleanupReport, Report};
use crate::runtime::error::{Error, Result};

/// A table of a catalog. It holds no metadata: each call starts from the newest. Cloning is cheap.
///
/// A conflict, an unknown outcome and a failed chunk are reported in a report's `status`, not as errors.
#[derive(Clone)]
pub struct Table {
    context: Context,
    catalog: Arc<dyn Catalog>,
    name: TableName,
    state: String,
    is_dry_run: bool,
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
            state: default_state_folder(),
            is_dry_run: false,
        })
    }

    /// Sets the folder in which clean-ups keep their checkpoints and their lists of deleted files. By default it is
    /// `icepress` in the user's state directory.
    pub fn with_state(self, folder: &str) -> Self {
        Self {
            state: folder.to_owned(),
            ..self
        }
    }

    /// In a dry run, [`Table::rewrite`] is refused, and every other call only reports what it would do.
    pub fn with_dry_run(self, is_dry_run: bool) -> Self {
        Self { is_dry_run, ..self }
    }

    /// Compacts it in this process, in as many rounds as that takes.
    pub async fn compact(&self, options: &Options) -> Result<Report> {
        match self.is_dry_run {
            true => Ok(self.draft(options, None).await?.report()),
            false => {
                crate::compact(
                    &self.context,
                    self.catalog.as_ref(),
                    &self.name,
                    native(options)?,
                )
                .await
            }
        }
    }

    /// Expires snapshots, and deletes the files that only they needed.
    pub async fn expire(&self, options: &Options) -> CleanupReport {
        self.cleanup(options, &self.context.new_id()).expire().await
    }

    /// Deletes the old files in its location that no snapshot needs.
    pub async fn remove_orphans(&self, options: &Options) -> CleanupReport {
        self.cleanup(options, &self.context.new_id())
            .orphans()
            .await
    }

    /// Merges its small manifests.
    pub async fn rewrite_manifests(&self, options: &Options) -> CleanupReport {
        self.cleanup(options, &self.context.new_id())
            .manifests()
            .await
    }

    /// Tells its health, and what maintenance with these options would do. Nothing is written.
    pub async fn inspect(&self, options: &Options) -> Result<Inspection> {
        let (lake, catalog) = (
            MaintenanceState::new(&self.context, &self.state),
            self.catalog.as_ref(),
        );
        lake.inspect(
            catalog,
            &lake.load_table(catalog, &self.name).await?,
            options,
        )
        .await
    }

    /// Plans one round of compaction, as chunks that can be rewritten anywhere. Nothing is written.
    pub async fn plan(&self, options: &Options) -> Result<Plan> {
        self.draft(options, None).await.map(Plan::new)
    }

    /// Plans to rewrite exactly these live data files, whatever their sizes.
    ///
    /// The deletes that apply to them are always applied. A caller that has its own list of them can give it as
    /// `delete_files`: it is then an error if one is not live, or if another applies too.
    pub async fn plan_files(
        &self,
        data_files: &[String],
        delete_files: Option<&[String]>,
        options: &Options,
    ) -> Result<Plan> {
        let options = Options {
            rewrite_all: Some(true),
            ..options.clone()
        };
        self.draft(&options, Some(Choice::new(data_files, delete_files)))
            .await
            .map(Plan::new)
    }

    /// Like [`Chunk::rewrite`], but first checks that the chunk writes where and what this table does.
    pub async fn rewrite(&self, chunk: &Chunk) -> Result<ChunkResult> {
        if self.is_dry_run {
            return Err(Error::invalid(
                "a rewrite has no dry run: its plan's report says what it would do",
            ));
        }
        chunk
            .stored()
            .await?
            .check(&self.context, self.catalog.as_ref(), &self.name)
            .await?;
        chunk.rewrite(&self.context).await
    }

    /// Commits results as one snapshot. A chunk without one is a failure, and does not hold back the others.
    /// It is safe to call again with the same plan.
    pub async fn commit(&self, plan: &Plan, results: &[ChunkResult]) -> Result<Report> {
        let (stored, catalog) = (plan.stored(results).await?, self.catalog.as_ref());
        match (*stored.table() == self.name, self.is_dry_run) {
            (false, _) => Err(Error::invalid(format!(
                "the plan is for {}, not for {}",
                stored.table(),
                self.name
            ))),
            (true, true) => stored.preview_commit(&self.context, catalog).await,
            (true, false) => stored.commit(&self.context, catalog).await,
        }
    }

    async fn draft(&self, options: &Options, choice: Option<Choice>) -> Result<DraftPlan> {
        let (catalog, run_id) = (self.catalog.as_ref(), self.context.new_id());
        DraftPlan::of_choice(
            &self.context,
            catalog,
            &self.name,
            native(options)?,
            &run_id,
            choice,
        )
        .await
    }

    fn cleanup<'a>(&'a self, options: &'a Options, run_id: &'a str) -> Cleanup<'a> {
        Cleanup::new(
            &self.context,
            self.catalog.as_ref(),
            &self.name,
            options,
            &self.state,
            run_id,
        )
        .with_dry_run(self.is_dry_run)
    }
}

fn native(options: &Options) -> Result<&Options> {
    match options.engine.unwrap_or_default() {
        Engine::Native => Ok(options),
        other => Err(Error::invalid(format!(
            "only the command line and the stack can hand work to the engine {other}"
        ))),
    }
}
