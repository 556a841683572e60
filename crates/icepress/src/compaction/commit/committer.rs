//! Builds a compaction's snapshot on the newest metadata, once for each attempt at the commit.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::change::{ChangeBuilder, CompactionChange};
use super::results::Group;
use crate::catalog::Catalog;
use crate::compaction::model::{PlanFolder, PlanHeader};
use crate::context::Context;
use crate::runtime::error::{Error, Result};
use crate::spec::manifest::{Content, ManifestEntry, ManifestList};
use crate::spec::metadata::{NewSnapshot, Snapshot, TableMetadata};
use crate::spec::summary_keys::{
    BYTES_AFTER_KEY, BYTES_REWRITTEN_KEY, BYTES_WRITTEN_KEY, DELETE_FILES_AFTER_KEY,
    FILES_AFTER_KEY, OVERLAP_KEY, PLAN_ID_KEY, ROWS_DELETED_KEY, RUN_ID_KEY,
};
use crate::transaction::snapshot_writer::SnapshotWriter;
use crate::transaction::{self, Attempt, Change, CommitOutcome, Update, summary};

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
        self.latest_change = self.change_builder.change(table, &list, writer).await?;
        let change = &self.latest_change;
        if let Some(ending) = reason_to_stop(change, self.groups.len()) {
            return Ok(Attempt::Stop(ending));
        }

        let summary = summarise(plan, change, head);
        let mut snapshot = NewSnapshot::after(table, head, writer.snapshot_id, summary)?;
        if self.mode == CommitMode::Preview {
            return Ok(Attempt::Stop(Ending::Previewed(snapshot.summary)));
        }

        let config = &table.config;
        let scanner = &mut self.change_builder.scanner;
        let replaced = &change.files.touched_manifests;
        let fresh = writer
            .write_manifests(config, scanner, &list, &change.files)
            .await?;
        writer
            .write_manifest_list(config, scanner, &list, &fresh, replaced, &mut snapshot)
            .await?;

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
    let removes_nothing = change.files.removed.is_empty();
    if let Some(first) = change.lost.first() {
        // Dropping dead delete files alone would hide that all the work was lost.
        if change.lost.len() == groups || removes_nothing {
            return Some(Ending::Conflict(first.cause.to_string()));
        }
    }
    if !removes_nothing {
        return None;
    }

    if change.was_overtaken {
        let cause = "a writer changed the files whose deletes were to be tidied";
        Some(Ending::Conflict(cause.to_owned()))
    } else {
        Some(Ending::NothingToCommit)
    }
}

/// The summary of the snapshot that makes `change` on top of `head`.
fn summarise(
    plan: &PlanHeader,
    change: &CompactionChange,
    head: &Snapshot,
) -> BTreeMap<String, String> {
    let files = &change.files;
    let parents_summary = change.totals.correct(head.summary());
    let mut summary = summary::of_replace(&parents_summary, &files.added, &files.removed);

    let added = Counts::of(&files.added);
    let removed = Counts::of(&files.removed);
    let files_after = change.data_files + added.data_files - removed.data_files;
    let bytes_after = change.data_bytes + added.data_bytes - removed.data_bytes;
    let delete_files_after = change.delete_files + added.delete_files - removed.delete_files;
    for (key, figure) in [
        (BYTES_REWRITTEN_KEY, removed.data_bytes),
        (BYTES_WRITTEN_KEY, added.data_bytes),
        (ROWS_DELETED_KEY, removed.rows - added.rows),
        (FILES_AFTER_KEY, files_after),
        (BYTES_AFTER_KEY, bytes_after),
        (DELETE_FILES_AFTER_KEY, delete_files_after),
    ] {
        summary.insert(key.to_owned(), figure.to_string());
    }

    if let Some(overlap) = change.overlap {
        summary.insert(OVERLAP_KEY.to_owned(), overlap.to_string());
    }
    summary.insert(PLAN_ID_KEY.to_owned(), plan.id.clone());
    summary.insert(RUN_ID_KEY.to_owned(), plan.run_id.clone());
    summary
}

/// What some manifest entries hold in all.
#[derive(Default)]
struct Counts {
    data_files: u64,
    data_bytes: u64,
    rows: u64,
    delete_files: u64,
}

impl Counts {
    fn of(entries: &[ManifestEntry]) -> Self {
        let mut counts = Self::default();
        for ManifestEntry { file, .. } in entries {
            if file.content == Content::Data {
                counts.data_files += 1;
                counts.data_bytes += file.bytes();
                counts.rows += file.rows();
            } else {
                counts.delete_files += 1;
            }
        }
        counts
    }
}
