//! Commits a snapshot that changes manifests, and adds no file.

use std::collections::BTreeMap;

use async_trait::async_trait;

use crate::cleanup::{Ended, Work};
use crate::report::SkipReason;
use crate::runtime::error::Result;
use crate::spec::manifest::{ManifestList, Scanner};
use crate::spec::metadata::{NewSnapshot, Snapshot, TableMetadata};
use crate::transaction::snapshot_writer::{FileChanges, SnapshotWriter};
use crate::transaction::{self, Attempt, Change, CommitOutcome, Update};

/// How many decoded entries are kept between attempts, so that a retry is quick enough to win.
const REMEMBERED_ENTRIES: usize = 200_000;

/// A change to the manifests of a branch's head.
#[async_trait]
pub(super) trait Edit: Send {
    /// Works out the change on this head, unless there is none. It is called for each attempt.
    async fn prepare(
        &mut self,
        work: &Work<'_>,
        head: &Snapshot,
        list: &ManifestList,
        scanner: &mut Scanner,
    ) -> Result<Option<Prepared>>;
}

/// What one attempt is to commit.
pub(super) struct Prepared {
    pub files: FileChanges,
    pub summary: BTreeMap<String, String>,
}

/// What came of an edit.
pub(super) enum Edited {
    /// The snapshot with this id has it.
    Landed(i64),
    /// The head needs no change.
    Unneeded,
    /// The step must end here, in this way.
    Stopped(Ended),
}

struct Editor<'a, 'w> {
    work: &'a mut Work<'w>,
    edit: &'a mut dyn Edit,
    scanner: Scanner,
}

/// Commits an edit. Afterwards `work` has the metadata on which the last attempt was built.
pub(super) async fn commit(work: &mut Work<'_>, edit: &mut dyn Edit) -> Result<Edited> {
    let Work {
        context,
        catalog,
        name,
        ..
    } = *work;
    let writer = SnapshotWriter::new(context);
    let snapshot_id = writer.snapshot_id;
    let mut editor = Editor {
        scanner: Scanner::new(context, &work.table.config, REMEMBERED_ENTRIES),
        work,
        edit,
    };

    let outcome = transaction::commit(context, catalog, name, &mut editor, writer).await?;
    Ok(match outcome {
        CommitOutcome::Landed(_) => {
            work.report.snapshot_id = Some(snapshot_id.to_string());
            Edited::Landed(snapshot_id)
        }
        CommitOutcome::Stopped(edited) => edited,
        CommitOutcome::Conflict => Edited::Stopped(work.lost()),
        CommitOutcome::Unknown(error) => Edited::Stopped(Ended::Unknown(error)),
    })
}

/// Ends a step of an unattended run if work waits to be published on the branch.
pub(super) fn wait_for_publication(work: &mut Work<'_>) -> Option<Ended> {
    if !work.options.awaits_publication {
        return None;
    }
    let branch = work.branch().to_owned();
    let cause = work
        .table
        .unpublished_work(&branch, work.context.now_ms())?;
    let message = format!("The step is put off, for at most a day, because {cause}.");
    work.report
        .skip(SkipReason::AwaitingPublication, || cause, &branch, 0);
    Some(Ended::Idle(message))
}

#[async_trait]
impl Change for Editor<'_, '_> {
    type Stop = Edited;

    fn table(&self) -> &TableMetadata {
        &self.work.table
    }

    async fn reload(&mut self) -> Result<()> {
        self.work.refresh().await
    }

    async fn build(&mut self, writer: &mut SnapshotWriter) -> Result<Attempt<Edited>> {
        let context = self.work.context;
        let Some(head) = self.work.head()? else {
            return Ok(Attempt::Stop(Edited::Unneeded));
        };
        let list = ManifestList::of_snapshot(context, &head).await?;
        let scanner = &mut self.scanner;
        scanner.follow(&self.work.table.config);

        let prepared = self.edit.prepare(self.work, &head, &list, scanner).await?;
        let Some(Prepared { files, summary }) = prepared else {
            return Ok(Attempt::Stop(Edited::Unneeded));
        };
        if let Some(ended) = wait_for_publication(self.work) {
            return Ok(Attempt::Stop(Edited::Stopped(ended)));
        }

        let table = &self.work.table;
        let config = &table.config;
        let created = writer
            .write_manifests(config, scanner, &list, &files)
            .await?;
        let mut snapshot = NewSnapshot::after(table, &head, writer.snapshot_id, summary)?;
        let replaced = &files.touched_manifests;
        writer
            .write_manifest_list(config, scanner, &list, &created, replaced, &mut snapshot)
            .await?;

        let update = Update::add_snapshot(context, table, self.work.branch(), snapshot)?;
        Ok(Attempt::Publish(Box::new(update)))
    }
}
