//! Commits the removal of expired snapshots and refs from a table's metadata.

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

/// Removes whatever has expired, and notes it in the checkpoint. Gives [`Ended::Finished`] once
/// nothing expired is left in the table.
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
        is_known_as_registered_once: false,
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
    /// Whether a new listing has shown that no other table of the catalog has the same files.
    is_known_as_registered_once: bool,
    /// How many snapshots the latest attempt removes.
    snapshot_count: u64,
    /// The refs that the latest attempt removes.
    ref_names: Vec<String>,
}

struct NothingExpired;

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
        work.check_deletion_is_allowed()?;
        let retention = Retention::new(&work.table, &work.options, work.context.now_ms())?;
        let selection = retention.select(&work.table);

        // What held snapshots back for an earlier attempt may not do so now.
        let report = &mut work.report;
        report
            .skipped
            .retain(|it| it.is(SkipReason::UnreadNeighbour));
        for (dependant, snapshots) in &selection.held_back {
            let detail = || dependant.explain(*snapshots);
            report.skip(dependant.skip_reason(), detail, dependant.name(), 0);
        }

        let expired_ids = &selection.snapshot_ids;
        if expired_ids.is_empty() && selection.ref_names.is_empty() {
            return Ok(Attempt::Stop(NothingExpired));
        }
        if !self.is_known_as_registered_once {
            let neighbours = work.list_neighbours(removal_of(&selection)).await?;
            guards::check_registered_once(work, neighbours.tables).await?;
            // A later attempt may select snapshots for which a shared listing is too old.
            self.is_known_as_registered_once = !neighbours.is_shared;
        }

        let table = &work.table;
        let update =
            Update::remove_snapshots(work.context, table, expired_ids, &selection.ref_names)?;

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
        for path in update.obsolete_metadata(work.catalog) {
            files.push(DeadFile {
                path,
                reason: Reason::Metadata,
                bytes: 0,
            });
        }

        self.checkpoint
            .progress
            .get_or_insert_with(|| ExpiryProgress::new(work.context))
            .add(table, expired_ids, files);
        self.checkpoint.last_expiry_ms = Some(work.context.now_ms());
        self.checkpoint.save(work).await?;

        self.snapshot_count = expired_ids.len() as u64;
        self.ref_names = selection.ref_names;
        Ok(Attempt::Publish(Box::new(update)))
    }
}

fn removal_of(selection: &Selection) -> Removal<'_> {
    if selection.ref_names.is_empty() {
        Removal::Snapshots(&selection.snapshot_ids)
    } else {
        Removal::Refs
    }
}
