//! Commits manifests that have no tombstones.
//!
//! A tombstone keeps the bounds and the partition of the file that it removes, and so may have a
//! deleted value. It stays for as long as its manifest has a live entry.

use async_trait::async_trait;

use super::ledger::Place;
use crate::cleanup::{Ended, Work};
use crate::lifecycle::edit::{self, Edit, Edited, Prepared};
use crate::runtime::error::{Error, Result};
use crate::spec::manifest::{ManifestFile, ManifestList, Scanner};
use crate::spec::metadata::Snapshot;
use crate::spec::summary_keys::ERASED_THROUGH_KEY;
use crate::transaction::snapshot_writer::FileChanges;
use crate::transaction::summary;

/// What came of a purge.
pub(super) enum Purged {
    /// This snapshot has no trace of any file that was removed before it.
    Clean(Snapshot),
    Stopped(Ended),
}

struct Purge {
    through: i64,
    /// The head on which the batch's files were found to be gone.
    rewritten_id: Option<i64>,
    /// The number of manifests that the latest attempt replaces or drops.
    manifests: u64,
}

/// Purges the head, whose files hold no deletion up to the sequence number `through`. Afterwards
/// `work` has metadata with the clean snapshot in it.
pub(super) async fn make_clean_snapshot(work: &mut Work<'_>, through: i64) -> Result<Purged> {
    let mut purge = Purge {
        through,
        rewritten_id: work.head()?.map(|head| head.snapshot_id),
        manifests: 0,
    };
    let clean = match edit::commit(work, &mut purge).await? {
        Edited::Landed(snapshot_id) => {
            let rewrite = work.report.rewrite.get_or_insert_default();
            rewrite.manifests_purged += purge.manifests;
            work.refresh().await?;
            // If the snapshot has expired already, the head descends from it.
            work.table.snapshot(snapshot_id).cloned().or(work.head()?)
        }
        Edited::Unneeded => work.head()?,
        Edited::Stopped(ended) => return Ok(Purged::Stopped(ended)),
    };
    Ok(clean.map_or(Purged::Stopped(Ended::Finished), Purged::Clean))
}

#[async_trait]
impl Edit for Purge {
    async fn prepare(
        &mut self,
        work: &Work<'_>,
        head: &Snapshot,
        list: &ManifestList,
        _scanner: &mut Scanner,
    ) -> Result<Option<Prepared>> {
        let follows = |id| work.table.descends_from(head, id);
        if !self.rewritten_id.is_some_and(follows) {
            return Err(Error::refused(format!(
                "{} was rolled back during the erasure: run it again",
                work.name
            )));
        }

        // A manifest of version 1 with no counts may have tombstones too.
        let has_tombstones =
            |listed: &&ManifestFile| listed.counts.is_none_or(|it| it.deleted.files != 0);
        let understood_specs = work.table.config.understood_specs();
        let mut files = FileChanges::default();
        self.manifests = 0;
        for listed in list.manifests.iter().filter(has_tombstones) {
            self.manifests += 1;
            // Any new snapshot leaves out a manifest that has no live entry.
            if !listed.may_be_live() {
                continue;
            }
            if !understood_specs.contains(&listed.spec_id) {
                return Err(Error::unsupported(format!(
                    "{} describes removed files, and cannot be rewritten, since partition spec {} \
                     has a transform that icepress does not know",
                    listed.path, listed.spec_id
                )));
            }
            files.touched_manifests.insert(listed.path.clone());
        }

        // The head can be the clean snapshot only if no statistics or later snapshots hang on it.
        let is_later = |it: &Snapshot| Place::of(it) > Place::of(head);
        let is_head_clean = self.manifests == 0
            && !work.table.snapshots.iter().any(is_later)
            && (head.ends_erasure() || work.table.table_statistics()?.is_empty());
        if is_head_clean {
            return Ok(None);
        }

        let mut summary = summary::of_same_files(&head.summary());
        summary.insert(ERASED_THROUGH_KEY.to_owned(), self.through.to_string());
        Ok(Some(Prepared { files, summary }))
    }
}
