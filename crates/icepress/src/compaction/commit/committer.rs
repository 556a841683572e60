//! Builds a compaction's snapshot on the newest metadata, once for each attempt at the commit.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::change::{Built, ChangeBuilder, CompactionChange};
use super::results::Group;
use super::summary::ChangeCounts;
use crate::catalog::Catalog;
use crate::compaction::model::{PlanFolder, PlanHeader};
use crate::context::Context;
use crate::runtime::error::{Error, Result};
use crate::spec::manifest::{ManifestFile, ManifestList};
use crate::spec::metadata::{NewSnapshot, Snapshot, TableMetadata};
use crate::spec::summary_keys::PLAN_ID_KEY;
use crate::transaction::snapshot_writer::SnapshotWriter;
use crate::transaction::{self, Attempt, Change, CommitOutcome, Update};

/// Whether a commit changes the table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CommitMode {
    Real,
    /// Every check is made, and nothing is written.
    Preview,
}

/// How the commit of a plan ended.
pub(super) enum Ending {
    /// The latest attempt landed.
    Committed(OwnSnapshot),
    /// An earlier attempt had landed, of this process or of another.
    CommittedEarlier(OwnSnapshot),
    /// A preview passed every check. This is the summary that the snapshot would have.
    Previewed(BTreeMap<String, String>),
    NothingToCommit,
    /// A writer won, in the way that this clause says.
    Conflict(String),
    Unknown(Error),
}

/// The snapshot that committed a plan.
pub(super) struct OwnSnapshot {
    pub id: i64,
    pub summary: BTreeMap<String, String>,
}

/// The commit of one plan's results.
pub(super) struct Committer<'a> {
    context: &'a Context,
    catalog: &'a dyn Catalog,
    plan: &'a PlanHeader,
    groups: &'a [Group],
    mode: CommitMode,
    table: TableMetadata,
    change_builder: ChangeBuilder<'a>,
    /// What the latest attempt set out to do.
    pub latest_change: CompactionChange,
    /// The counts and the new manifests of that change, once they have been made.
    prepared: Option<(ChangeCounts, Vec<ManifestFile>)>,
    /// Whether no writer committed to the branch between the plan and its snapshot.
    pub was_quiet: bool,
}

impl<'a> Committer<'a> {
    pub(super) fn new(
        context: &'a Context,
        catalog: &'a dyn Catalog,
        folder: &PlanFolder,
        plan: &'a PlanHeader,
        groups: &'a [Group],
        table: TableMetadata,
        mode: CommitMode,
    ) -> Result<Self> {
        Ok(Self {
            context,
            catalog,
            plan,
            groups,
            mode,
            table,
            change_builder: ChangeBuilder::new(context, folder, plan, groups)?,
            latest_change: CompactionChange::default(),
            prepared: None,
            was_quiet: false,
        })
    }

    pub(super) async fn commit(&mut self) -> Result<Ending> {
        let writer = match self.mode {
            CommitMode::Real => SnapshotWriter::new(self.context),
            CommitMode::Preview => SnapshotWriter::new(&self.context.without_writes()),
        };
        let id = writer.snapshot_id;

        let plan = self.plan;
        let outcome =
            transaction::commit(self.context, self.catalog, &plan.table, self, writer).await?;
        Ok(match outcome {
            CommitOutcome::Landed(landed) => {
                let summary = landed.summary;
                if landed.is_latest_attempt {
                    Ending::Committed(OwnSnapshot { id, summary })
                } else {
                    Ending::CommittedEarlier(OwnSnapshot { id, summary })
                }
            }
            CommitOutcome::Stopped(ending) => ending,
            CommitOutcome::Conflict => {
                Ending::Conflict("other writers committed first on every attempt".to_owned())
            }
            CommitOutcome::Unknown(error) => Ending::Unknown(error),
        })
    }
}

#[async_trait]
impl Change for Committer<'_> {
    type Stop = Ending;

    fn table(&self) -> &TableMetadata {
        &self.table
    }

    async fn reload(&mut self) -> Result<()> {
        self.table = TableMetadata::load(self.context, self.catalog, &self.plan.table).await?;
        Ok(())
    }

    async fn build(&mut self, writer: &mut SnapshotWriter) -> Result<Attempt<Ending>> {
        let plan = self.plan;
        let table = &self.table;
        if let Some(snapshot) = table.snapshots_with(PLAN_ID_KEY, &plan.id).next() {
            self.was_quiet = snapshot.parent_snapshot_id == Some(plan.snapshot_id);
            return Ok(Attempt::Stop(Ending::CommittedEarlier(OwnSnapshot {
                id: snapshot.snapshot_id,
                summary: snapshot.summary(),
            })));
        }

        let head = match find_parent(plan, table, self.context.now_ms())? {
            Parent::Head(head) => head,
            Parent::Unfit(cause) => return Ok(Attempt::Stop(Ending::Conflict(cause))),
        };
        self.was_quiet = head.snapshot_id == plan.snapshot_id;

        let list = ManifestList::of_snapshot(self.context, head).await?;
        let earlier = self.prepared.take();
        let change = &mut self.latest_change;
        let built = self
            .change_builder
            .update(change, table, head, &list, writer)
            .await?;
        if let Some(ending) = reason_to_stop(change, self.groups.len()) {
            return Ok(Attempt::Stop(ending));
        }
        if self.mode == CommitMode::Preview {
            let summary = ChangeCounts::of(change).summary(plan, change, head);
            let snapshot = NewSnapshot::after(table, head, writer.snapshot_id, summary)?;
            return Ok(Attempt::Stop(Ending::Previewed(snapshot.summary)));
        }

        let config = &table.config;
        let scanner = &mut self.change_builder.scanner;
        let (counts, fresh) = match earlier.filter(|_| built == Built::AsBefore) {
            Some(prepared) => prepared,
            None => {
                let manifests = writer.write_manifests(config, scanner, &list, &change.files);
                (ChangeCounts::of(change), manifests.await?)
            }
        };

        let summary = counts.summary(plan, change, head);
        let mut snapshot = NewSnapshot::after(table, head, writer.snapshot_id, summary)?;
        let replaced = &change.files.touched_manifests;
        writer
            .write_manifest_list(config, scanner, &list, &fresh, replaced, &mut snapshot)
            .await?;
        self.prepared = Some((counts, fresh));

        let update = Update::add_snapshot(self.context, table, &plan.settings.branch, snapshot)?;
        Ok(Attempt::Publish(Box::new(update)))
    }
}

/// The snapshot that a compaction's would follow.
enum Parent<'t> {
    Head(&'t Snapshot),
    /// The plan does not fit the table any more, for the reason that this clause gives.
    Unfit(String),
}

fn find_parent<'t>(plan: &PlanHeader, table: &'t TableMetadata, now_ms: i64) -> Result<Parent<'t>> {
    if let Some(fault) = table.config.disagreement_with(&plan.config) {
        return Ok(Parent::Unfit(fault.to_owned()));
    }
    if !plan.settings.has_row_ttl_of(&table.config) {
        return Ok(Parent::Unfit("its row retention was changed".to_owned()));
    }
    if let Some(cause) = plan.settings.reason_to_wait(table, now_ms) {
        return Ok(Parent::Unfit(cause));
    }

    let branch = &plan.settings.branch;
    let planned_id = plan.snapshot_id;
    Ok(match table.head(branch)? {
        Some(head) if table.descends_from(head, planned_id) => Parent::Head(head),
        _ => Parent::Unfit(format!(
            "branch {branch} no longer descends from snapshot {planned_id}, which was planned"
        )),
    })
}

/// Why a change is not worth a snapshot, if it is not.
fn reason_to_stop(change: &CompactionChange, groups: usize) -> Option<Ending> {
    let files = &change.files;
    // New position deletes and a bookmark are steps towards retiring equality deletes.
    let is_step = change.bookmark.is_some() || (change.converts && !files.added.is_empty());
    let does_nothing = files.removed.is_empty() && !is_step;
    if let Some(first) = change.lost.first() {
        // Dropping dead delete files alone would hide that all the work was lost.
        if change.lost.len() == groups || does_nothing {
            return Some(Ending::Conflict(first.cause.to_string()));
        }
    }
    if !does_nothing {
        return None;
    }

    if change.was_overtaken {
        let cause = "a writer changed the files whose deletes were to be tidied";
        Some(Ending::Conflict(cause.to_owned()))
    } else {
        Some(Ending::NothingToCommit)
    }
}
