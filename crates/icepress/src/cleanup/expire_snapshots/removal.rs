//! Commits the removal of expired snapshots and refs from a table's metadata.

use std::collections::HashSet;

use async_trait::async_trait;

use super::progress::{Checkpoint, ExpiryProgress};
use crate::cleanup::guards;
use crate::cleanup::neighbours::Removal;
use crate::cleanup::reachable::ReachableFiles;
use crate::cleanup::retention::{Retention, Selection};
use crate::cleanup::work::{Ended, Work};
use crate::report::{DeadFile, Reason, SkipReason};
use crate::runtime::error::Result;
use crate::spec::metadata::TableMetadata;
use crate::transaction::snapshot_writer::SnapshotWriter;
use crate::transaction::{self, Attempt, Change, CommitOutcome, Update};

/// After this many checks for a second name, snapshots that expire during a commit wait for the next
/// expiry. A check can be slow, and beside a busy writer each attempt might need one.
const MAX_CHECKS: u32 = 2;

/// Removes whatever has expired, and notes it in the checkpoint. Gives [`Ended::Finished`] once
/// nothing that had expired at the start is left in the table.
pub(super) async fn remove_expired_snapshots(
    work: &mut Work<'_>,
    checkpoint: &mut Checkpoint,
) -> Result<Ended> {
    // What an unfinished expiry took for reachable may be about to expire.
    if let Some(progress) = &mut checkpoint.progress {
        progress.reachable = ReachableFiles::default();
    }

    let Work {
        context,
        catalog,
        name,
        ..
    } = *work;
    let mut removal = SnapshotRemoval {
        work,
        checkpoint,
        checked: Checked::default(),
        check_count: 0,
        snapshot_count: 0,
        ref_names: Vec::new(),
    };
    let writer = SnapshotWriter::new(context);

    match transaction::commit(context, catalog, name, &mut removal, writer).await? {
        CommitOutcome::Landed(_) => {
            removal.work.report.snapshots_expired += removal.snapshot_count;
            removal.work.report.refs_removed.extend(removal.ref_names);
            Ok(Ended::Finished)
        }
        CommitOutcome::Stopped(NothingExpired) => Ok(Ended::Finished),
        CommitOutcome::Conflict => Ok(work.lost()),
        CommitOutcome::Unknown(error) => Ok(Ended::Unknown(error)),
    }
}

struct SnapshotRemoval<'a, 'w> {
    work: &'a mut Work<'w>,
    checkpoint: &'a mut Checkpoint,
    checked: Checked,
    check_count: u32,
    /// How many snapshots the latest attempt removes.
    snapshot_count: u64,
    /// The refs that the latest attempt removes.
    ref_names: Vec<String>,
}

/// What was to be removed when an attempt found that no other table of the catalog has the same
/// files.
#[derive(Default)]
struct Checked {
    snapshot_ids: HashSet<i64>,
    ref_names: Vec<String>,
}

struct NothingExpired;

impl Checked {
    fn covers(&self, selection: &Selection) -> bool {
        let has_ref = |name| self.ref_names.contains(name);
        selection.snapshot_ids.is_subset(&self.snapshot_ids)
            && selection.ref_names.iter().all(has_ref)
    }
}

#[async_trait]
impl Change for SnapshotRemoval<'_, '_> {
    type Stop = NothingExpired;

    fn table(&self) -> &TableMetadata {
        &self.work.table
    }

    async fn reload(&mut self) -> Result<()> {
        self.work.refresh().await
    }

    async fn build(&mut self, _writer: &mut SnapshotWriter) -> Result<Attempt<NothingExpired>> {
        let work = &mut *self.work;
        work.check_expiry_is_allowed()?;
        let retention = Retention::new(&work.table, &work.options, work.context.now_ms())?;
        let mut selection = retention.select(&work.table);

        // What held snapshots back for an earlier attempt may not do so now.
        let report = &mut work.report;
        report
            .skipped
            .retain(|it| it.is(SkipReason::UnreadNeighbour));
        for (dependant, snapshots) in &selection.held_back {
            let detail = || dependant.explain(*snapshots);
            report.skip(dependant.skip_reason(), detail, dependant.name(), 0);
        }

        if self.check_count >= MAX_CHECKS && selection.ref_names == self.checked.ref_names {
            let ids = &mut selection.snapshot_ids;
            ids.retain(|id| self.checked.snapshot_ids.contains(id));
        }
        let expired_ids = &selection.snapshot_ids;
        if expired_ids.is_empty() && selection.ref_names.is_empty() {
            return Ok(Attempt::Stop(NothingExpired));
        }
        // A name that was registered after the last check may need what has expired since.
        if !self.checked.covers(&selection) {
            guards::check_registered_once(work, removal_of(&selection)).await?;
            self.check_count += 1;
            self.checked = Checked {
                snapshot_ids: expired_ids.clone(),
                ref_names: selection.ref_names.clone(),
            };
        }

        let table = &work.table;
        let update =
            Update::remove_snapshots(work.context, table, expired_ids, &selection.ref_names)?;

        // Where a table bans deletion and not expiry, its catalog's service deletes the files.
        if table.deletion_ban().is_none() {
            let obsolete_metadata = update.obsolete_metadata(work.catalog);
            let files = dead_files(table, expired_ids, obsolete_metadata)?;
            self.checkpoint
                .progress
                .get_or_insert_with(|| ExpiryProgress::new(work.context))
                .add(table, expired_ids, files);
        }
        self.checkpoint.last_expiry_ms = Some(work.context.now_ms());
        self.checkpoint.save(work).await?;

        self.snapshot_count = expired_ids.len() as u64;
        self.ref_names = selection.ref_names;
        Ok(Attempt::Publish(Box::new(update)))
    }
}

/// The statistics files of the expired snapshots, and the metadata files that leave the log.
fn dead_files(
    table: &TableMetadata,
    expired_ids: &HashSet<i64>,
    obsolete_metadata: Vec<String>,
) -> Result<Vec<DeadFile>> {
    let mut files = Vec::new();
    for statistics in table.statistics()? {
        if expired_ids.contains(&statistics.snapshot_id) {
            files.push(DeadFile {
                path: statistics.statistics_path,
                reason: Reason::Statistics,
                bytes: statistics.file_size_in_bytes,
            });
        }
    }
    for path in obsolete_metadata {
        files.push(DeadFile {
            path,
            reason: Reason::Metadata,
            bytes: 0,
        });
    }
    Ok(files)
}

fn removal_of(selection: &Selection) -> Removal<'_> {
    if selection.ref_names.is_empty() {
        Removal::Snapshots(&selection.snapshot_ids)
    } else {
        Removal::Refs
    }
}
