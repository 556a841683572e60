//! Clean-up: merging manifests, expiring snapshots and removing orphans.
//!
//! Each stops at the context's deadline, and goes on from a *checkpoint* in the state folder:
//!
//! ```text
//! tables/<table uuid>/expire.json, orphans.json     checkpoints
//! tables/<table uuid>/candidates/                   files about to be deleted
//! deleted/<table uuid>/<time>-<id>/                 files that were
//! ```

mod deleter;
mod dependants;
mod evidence;
mod expire_snapshots;
mod guards;
mod reachable;
mod rehearsal;
mod remove_orphans;
mod retention;
mod rewrite_manifests;
mod work;

use futures::FutureExt;

use crate::catalog::{Catalog, TableName};
use crate::compaction::commit::rehearse;
use crate::context::Context;
use crate::options::Options;
use crate::report::{CleanupReport, CleanupReports, DeadFile, Reason};
use crate::report::{Report, Skipped, Status};
use crate::runtime::error::Result;
use crate::spec::metadata::TableMetadata;
use crate::spec::metadata::table_locations::TableLocations;
use crate::store::{StateFolder, join};
#[cfg(test)]
use crate::testing::planted_bugs::Bug;
use crate::transaction::publish::unknown_outcome;
use rehearsal::Rehearsal;
pub(crate) use remove_orphans::DEFAULT_AGE as DEFAULT_ORPHAN_AGE;
pub(crate) use retention::{Retention, expirable_snapshots, harm_of_athenas_vacuum};
pub(crate) use work::replaced;
use work::{Ended, Work};

/// Reads a file as each kind of checkpoint.
#[cfg(any(test, fuzzing))]
pub(crate) fn decode_checkpoints(location: &str, content: &[u8]) -> [Result<()>; 2] {
    use crate::store::state_folder::decode;
    [
        decode::<expire_snapshots::Checkpoint>(location, content).map(drop),
        decode::<remove_orphans::Checkpoint>(location, content).map(drop),
    ]
}

/// Every merge adds a snapshot, so unattended runs wait until it is worth one.
const MIN_MANIFESTS_WHEN_DUE: u64 = 10;

/// The clean-up of one table in one run. Every method can run twice, or twice at once.
pub struct Cleanup<'a> {
    context: &'a Context,
    catalog: &'a dyn Catalog,
    table: &'a TableName,
    options: &'a Options,
    state: &'a str,
    run_id: &'a str,
    is_dry_run: bool,
    identity: Option<&'a str>,
    /// Whether a compaction that has only been previewed comes first.
    follows_preview: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
    Manifests,
    Expire,
    Orphans,
}

/// One turn at an operation.
#[derive(Clone, Copy)]
struct Turn<'a> {
    operation: Operation,
    /// Whether it is part of an unattended run, which does only what is switched on and due.
    only_if_due: bool,
    /// Whether an earlier turn of the same call has looked for another owner in the table's folders.
    is_known_as_own: bool,
    rehearsal: Option<&'a Rehearsal<'a>>,
}

impl<'a> Cleanup<'a> {
    /// `state` is the state folder, on disk or in the context's object store. The calls that
    /// continue one run share a `run_id`.
    pub fn new(
        context: &'a Context,
        catalog: &'a dyn Catalog,
        table: &'a TableName,
        options: &'a Options,
        state: &'a str,
        run_id: &'a str,
    ) -> Self {
        Self {
            context,
            catalog,
            table,
            options,
            state,
            run_id,
            is_dry_run: false,
            identity: None,
            follows_preview: false,
        }
    }

    /// In a dry run nothing is written or deleted, and reports list the files that would be.
    pub fn with_dry_run(self, is_dry_run: bool) -> Self {
        Self { is_dry_run, ..self }
    }

    /// Names the compaction that comes first. If that was a dry run's, [`Cleanup::whatever_is_due`] takes the table
    /// as it would have left it.
    pub fn after(self, compaction: Option<&Report>) -> Self {
        Self {
            follows_preview: compaction.is_some_and(|report| report.status == Status::DryRun),
            ..self
        }
    }

    /// Refuses to work on any table but the one with this UUID.
    pub fn of_table(self, uuid: &'a str) -> Self {
        Self {
            identity: Some(uuid),
            ..self
        }
    }

    /// Merges small manifests.
    pub async fn manifests(&self) -> CleanupReport {
        self.run_alone(Operation::Manifests).await
    }

    /// Expires snapshots, and deletes the files that only they needed.
    pub async fn expire(&self) -> CleanupReport {
        self.run_alone(Operation::Expire).await
    }

    /// Deletes the old files in the table's location that no snapshot needs.
    pub async fn orphans(&self) -> CleanupReport {
        self.run_alone(Operation::Orphans).await
    }

    /// Does those of the three that are due, and that `so_far` does not show as over. It stops at
    /// the deadline, at a failure, and at a commit whose outcome is unknown.
    pub async fn run_due_steps(&self, mut so_far: CleanupReports) -> CleanupReports {
        let rehearsal = self.rehearsal();
        if let Some(rehearsal) = &rehearsal
            && let Err(error) = self.rehearse_compaction(rehearsal).await
        {
            so_far.manifests.insert(self.new_report()).fail(error);
            return so_far;
        }
        let mut is_known_as_own = false;
        let steps = [
            (Operation::Manifests, &mut so_far.manifests),
            (Operation::Expire, &mut so_far.expire),
            (Operation::Orphans, &mut so_far.orphans),
        ];
        for (operation, report) in steps {
            if report
                .as_ref()
                .is_none_or(|report| report.status == Status::MoreRunsNeeded)
            {
                let turn = Turn {
                    operation,
                    only_if_due: true,
                    is_known_as_own,
                    rehearsal: rehearsal.as_ref(),
                };
                *report = Some(self.run(turn, report.take()).await);
                is_known_as_own = true;
            }
            if report.as_ref().is_some_and(|report| {
                matches!(
                    report.status,
                    Status::MoreRunsNeeded | Status::Failed | Status::Unknown
                )
            }) {
                break;
            }
        }
        so_far
    }

    /// Fails if another table of the catalog overlaps this one. Gives the tables that could not be checked, if any.
    pub(crate) async fn check_location(&self) -> Result<Option<Skipped>> {
        let turn = Turn {
            operation: Operation::Orphans,
            only_if_due: false,
            is_known_as_own: true,
            rehearsal: None,
        };
        let mut work = self.begin(turn).await?;
        guards::check_location(&mut work, true).await?;
        Ok(work.report.skipped.pop())
    }

    fn rehearsal(&self) -> Option<Rehearsal<'a>> {
        self.is_dry_run
            .then(|| Rehearsal::new(self.context, self.catalog))
    }

    async fn rehearse_compaction(&self, rehearsal: &Rehearsal<'_>) -> Result<()> {
        #[cfg(test)]
        if Bug::DryRunIgnoresCompaction.is_planted() {
            return Ok(());
        }
        if !self.follows_preview {
            return Ok(());
        }
        rehearse::compaction(
            &rehearsal.context,
            rehearsal,
            self.table,
            self.options,
            self.run_id,
        )
        .boxed()
        .await
    }

    fn new_report(&self) -> CleanupReport {
        CleanupReport {
            table: self.table.to_string(),
            ..CleanupReport::default()
        }
    }

    async fn run_alone(&self, operation: Operation) -> CleanupReport {
        let rehearsal = self.rehearsal();
        let turn = Turn {
            operation,
            only_if_due: false,
            is_known_as_own: false,
            rehearsal: rehearsal.as_ref(),
        };
        self.run(turn, None).await
    }

    /// `earlier` is the report of the steps that this one continues.
    async fn run(&self, turn: Turn<'_>, earlier: Option<CleanupReport>) -> CleanupReport {
        let mut report = earlier.unwrap_or_else(|| self.new_report());
        let mut work = match self.begin(turn).await {
            Ok(work) => Work { report, ..work },
            Err(error) => {
                report.fail(error);
                return report;
            }
        };
        let ended = turn.take(&mut work).await;
        let mut report = work.report;
        if let Some(rehearsal) = turn
            .rehearsal
            .filter(|_| turn.operation == Operation::Manifests)
        {
            report.snapshot_id = None;
            // These are the metadata files that the commits so far have pushed out of the log.
            for (path, bytes) in rehearsal.store.take_discarded().await {
                report.list(DeadFile {
                    path,
                    reason: Reason::Metadata,
                    bytes,
                });
            }
        }
        match ended {
            Ok(Ended::Finished) => {
                report.conclude(true, self.is_dry_run, turn.operation.nothing_to_do())
            }
            Ok(Ended::Idle(why)) => report.conclude(true, self.is_dry_run, &why),
            Ok(Ended::Interrupted) => report.conclude(false, self.is_dry_run, ""),
            Ok(Ended::Conflict) => {
                report.status = Status::Conflict;
                report.message = format!(
                    "Nothing was committed to {}: other writers were first on every attempt.",
                    self.table
                );
            }
            Ok(Ended::Unknown(error)) => {
                report.status = Status::Unknown;
                report.message = unknown_outcome(self.table, &error);
            }
            Err(error) => report.fail(error),
        }
        report
    }

    async fn begin<'w>(&'w self, turn: Turn<'w>) -> Result<Work<'w>> {
        let context = turn
            .rehearsal
            .map_or(self.context, |rehearsal| &rehearsal.context);
        let catalog = turn.rehearsal.map_or(self.catalog, |rehearsal| rehearsal);
        let table = match turn.is_known_as_own {
            true => TableMetadata::load(context, catalog, self.table).await?,
            false => TableMetadata::load_own(context, catalog, self.table).await?,
        };
        let identity = table.definition.identity();
        TableLocations::of(&table.definition).check_state_is_outside(self.state)?;
        if self.identity.is_some_and(|expected| expected != identity) {
            return Err(replaced(self.table));
        }
        Ok(Work {
            context,
            catalog,
            name: self.table,
            run_id: self.run_id,
            overlay: turn.rehearsal.map(|rehearsal| rehearsal.store.as_ref()),
            asked: self.options,
            options: self.options.resolve(&table.definition)?,
            table,
            state: StateFolder {
                store: context.store.clone(),
                location: join(self.state, &format!("tables/{identity}")),
            },
            deletion_lists: join(self.state, &format!("deleted/{identity}")),
            neighbours: None,
            report: CleanupReport::default(),
        })
    }
}

impl Turn<'_> {
    async fn take(self, work: &mut Work<'_>) -> Result<Ended> {
        if self.only_if_due
            && let Some(why) = self.operation.reason_to_pass(work)
        {
            return Ok(Ended::Idle(why));
        }
        match self.operation {
            Operation::Manifests => {
                let min_inputs = if self.only_if_due {
                    MIN_MANIFESTS_WHEN_DUE
                } else {
                    2
                };
                rewrite_manifests::run(work, min_inputs).boxed().await
            }
            Operation::Expire => expire_snapshots::run(work).boxed().await,
            Operation::Orphans => remove_orphans::run(work, self.only_if_due).boxed().await,
        }
    }
}

impl Operation {
    /// Why an unattended run passes over it, as a sentence, if it does.
    fn reason_to_pass(self, work: &Work<'_>) -> Option<String> {
        let (switch, name) = match self {
            Self::Manifests => (work.options.manifest_merging, "Merging manifests"),
            Self::Expire => (work.options.expiry, "Expiry"),
            Self::Orphans => (work.options.orphan_removal, "Orphan removal"),
        };
        if switch == Some(false) {
            return Some(format!("{name} is switched off."));
        }
        let ban = work
            .table
            .deletion_ban()
            .filter(|_| self != Self::Manifests)?;
        Some(format!("Skipped, because {ban}."))
    }

    fn nothing_to_do(self) -> &'static str {
        match self {
            Self::Manifests => {
                "Too few manifests are small to be worth merging (min-input-manifests)."
            }
            Self::Expire => "No snapshot has expired.",
            Self::Orphans => "No file is an orphan.",
        }
    }
}
