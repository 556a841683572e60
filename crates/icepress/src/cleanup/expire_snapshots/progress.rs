//! The checkpoint of an expiry, and the listing of the files that its snapshots leave dead.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::cleanup::completion::Completion;
use crate::cleanup::deleter::DeletionQueue;
use crate::cleanup::reachable::{
    LocationSet, PathMatch, ReachableFiles, SNAPSHOTS_AT_ONCE, read_lists, read_manifests,
};
use crate::cleanup::work::Work;
use crate::context::Context;
use crate::report::{DeadFile, Reason};
use crate::runtime::error::{ErrorKind, Result};
use crate::spec::manifest::{LiveFile, ManifestFile, ManifestList};
use crate::spec::metadata::{Snapshot, TableMetadata};

const CHECKPOINT_FILE: &str = "expire.json";

/// What expiry keeps in the table's state folder.
#[derive(Default, Serialize, Deserialize)]
pub(in crate::cleanup) struct Checkpoint {
    /// The run that last selected snapshots. That run selects no more, or it could chase a writer
    /// for ever.
    pub(super) run_id: String,
    /// The expiry whose files are not all deleted yet, if there is one.
    #[serde(rename = "job")]
    pub(super) progress: Option<ExpiryProgress>,
    /// When snapshots were last selected, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) last_expiry_ms: Option<i64>,
}

/// How far the deletion of expired snapshots' files has come.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct ExpiryProgress {
    /// Expired snapshots whose files have not been queued yet.
    snapshots: Vec<Snapshot>,
    /// Statistics and metadata files that go with those snapshots.
    files: Vec<DeadFile>,
    /// The files that the kept snapshots need.
    #[serde(rename = "reach")]
    pub reachable: ReachableFiles,
    /// The manifests and content files that have been queued.
    listed: LocationSet,
    #[serde(rename = "sweep")]
    pub queue: DeletionQueue,
}

/// What the manifest lists of some expired snapshots name.
#[derive(Default)]
struct DeadLists {
    lists: Vec<DeadFile>,
    /// The manifests that no kept snapshot has, and that have not been queued.
    manifests: Vec<ManifestFile>,
}

impl Checkpoint {
    pub(super) async fn load(work: &Work<'_>) -> Result<Self> {
        Ok(work.recall(CHECKPOINT_FILE).await?.unwrap_or_default())
    }

    pub(super) async fn save(&self, work: &Work<'_>) -> Result<()> {
        work.save(CHECKPOINT_FILE, self).await
    }
}

impl ExpiryProgress {
    pub(super) fn new(context: &Context) -> Self {
        Self {
            queue: DeletionQueue::new(context),
            ..Self::default()
        }
    }

    /// Adds snapshots of `table` that are about to be removed, and the files that go with them.
    ///
    /// Those of an earlier attempt stay, since whoever beat that attempt may have removed them.
    pub(super) fn add(
        &mut self,
        table: &TableMetadata,
        snapshot_ids: &HashSet<i64>,
        files: Vec<DeadFile>,
    ) {
        self.files.extend(files);
        self.files.sort_by(|a, b| a.path.cmp(&b.path));
        self.files.dedup_by(|a, b| a.path == b.path);

        let is_added = |snapshot: &Snapshot| snapshot_ids.contains(&snapshot.snapshot_id);
        self.snapshots.retain(|snapshot| !is_added(snapshot));
        let added = table.snapshots.iter().filter(|snapshot| is_added(snapshot));
        self.snapshots.extend(added.cloned());
    }

    /// Drops the snapshots that the table still has, whose removal did not land.
    pub(super) fn forget_kept(&mut self, table: &TableMetadata) {
        let kept: HashSet<i64> = table.snapshots.iter().map(|it| it.snapshot_id).collect();
        self.snapshots
            .retain(|snapshot| !kept.contains(&snapshot.snapshot_id));
    }

    pub(super) fn has_files_to_list(&self) -> bool {
        !self.snapshots.is_empty() || !self.files.is_empty()
    }

    /// Takes a short cut if a kept snapshot has every manifest of the expired ones, as it does after
    /// appends. Only manifest lists die then, and no manifest need be read.
    pub(super) async fn queue_lists_if_nothing_else_dies(&mut self, work: &Work<'_>) -> Result<()> {
        let has_only_metadata = self.files.iter().all(|it| it.reason == Reason::Metadata);
        let has_not_begun = self.listed.is_empty() && self.queue.is_empty();
        let are_few = (1..=SNAPSHOTS_AT_ONCE).contains(&self.snapshots.len());
        if !has_only_metadata || !has_not_begun || !are_few {
            return Ok(());
        }
        let Some(lists) = self.lists_if_all_manifests_stay(work).await? else {
            return Ok(());
        };

        self.reachable = ReachableFiles::of_metadata_alone();
        // Nothing is read for this, so the deadline cannot come first.
        let _ = self.reachable.extend(work.context, &work.table).await?;
        for list in lists {
            self.queue_if_dead(work, list).await?;
        }
        self.snapshots.clear();
        Ok(())
    }

    /// The expired snapshots' manifest lists, if the kept snapshots that follow them have all of
    /// their manifests. A list that cannot be read shows nothing.
    async fn lists_if_all_manifests_stay(&self, work: &Work<'_>) -> Result<Option<Vec<DeadFile>>> {
        let expired: Vec<&Snapshot> = self.snapshots.iter().collect();
        let expired_ids: HashSet<i64> = expired.iter().map(|it| it.snapshot_id).collect();
        let children = work.table.children_of(&expired_ids);

        let mut kept_manifests = HashSet::new();
        let mut reads = read_lists(work.context, &children);
        while let Some(read) = reads.next().await? {
            let Ok(list) = read else {
                return Ok(None);
            };
            kept_manifests.extend(list.manifests.into_iter().map(|it| it.path));
        }

        let mut lists = Vec::new();
        let mut reads = read_lists(work.context, &expired);
        for snapshot in &expired {
            let Some(Ok(list)) = reads.next().await? else {
                return Ok(None);
            };
            if !list
                .manifests
                .iter()
                .all(|it| kept_manifests.contains(&it.path))
            {
                return Ok(None);
            }
            lists.extend(dead_list(snapshot, &list));
        }
        Ok(Some(lists))
    }

    /// Queues the files that only the expired snapshots reach, until the deadline. However late it
    /// is called, it makes some progress.
    pub(super) async fn queue_dead_files(&mut self, work: &Work<'_>) -> Result<Completion> {
        let context = work.context;
        let mut has_worked = false;
        while !self.snapshots.is_empty() {
            if has_worked && context.is_past_deadline() {
                return Ok(Completion::DeadlineCameFirst);
            }
            let first = self.snapshots.len().saturating_sub(SNAPSHOTS_AT_ONCE);
            let dead = self.read_dead_lists(context, first).await?;

            let mut manifests = read_manifests(context, dead.manifests);
            while let Some((manifest, files)) = manifests.next().await? {
                context.check_cancelled()?;
                if has_worked && context.is_past_deadline() {
                    return Ok(Completion::DeadlineCameFirst);
                }
                has_worked = true;
                if let Some(files) = unless_lost(files)? {
                    self.queue_manifest(work, &manifest, files).await?;
                }
                self.listed.insert(&manifest.path);
            }

            for list in dead.lists {
                self.queue_if_dead(work, list).await?;
            }
            self.snapshots.truncate(first);
            has_worked = true;
        }

        for mut file in std::mem::take(&mut self.files) {
            if file.reason == Reason::Metadata {
                // The metadata log does not record sizes.
                let tail = context.store.get_tail(&file.path, 1).await;
                file.bytes = tail.map_or(0, |(_, size)| size);
            }
            self.queue_if_dead(work, file).await?;
        }
        Ok(Completion::Complete)
    }

    /// Reads the manifest lists of the expired snapshots, from the one at `first` to the last.
    async fn read_dead_lists(&self, context: &Context, first: usize) -> Result<DeadLists> {
        let snapshots: Vec<&Snapshot> = self.snapshots[first..].iter().collect();
        let mut reads = read_lists(context, &snapshots);
        let mut dead = DeadLists::default();
        let mut found = HashSet::new();

        for snapshot in snapshots {
            let Some(read) = reads.next().await? else {
                continue;
            };
            let Some(list) = unless_lost(read)? else {
                continue;
            };
            dead.lists.extend(dead_list(snapshot, &list));
            for manifest in list.manifests {
                let path = &manifest.path;
                if self.reachable.has_manifest(path) || self.listed.contains(path) {
                    continue;
                }
                if found.insert(path.clone()) {
                    dead.manifests.push(manifest);
                }
            }
        }
        Ok(dead)
    }

    /// Queues a dead manifest, and those of its live files that no kept snapshot has.
    async fn queue_manifest(
        &mut self,
        work: &Work<'_>,
        manifest: &ManifestFile,
        files: Vec<LiveFile>,
    ) -> Result<()> {
        for file in files {
            let reason = if file.holds_deletes {
                Reason::Deletes
            } else {
                Reason::Data
            };
            let file = DeadFile {
                path: file.path,
                reason,
                bytes: file.bytes,
            };
            self.queue_if_dead(work, file).await?;
        }

        let manifest = DeadFile {
            path: manifest.path.clone(),
            reason: Reason::Manifest,
            bytes: manifest.length.max(0) as u64,
        };
        self.queue_if_dead(work, manifest).await
    }

    async fn queue_if_dead(&mut self, work: &Work<'_>, file: DeadFile) -> Result<()> {
        if self.reachable.path_match(&file.path) == Some(PathMatch::Same) {
            return Ok(());
        }
        let is_new = self.listed.insert(&file.path);
        if is_new {
            self.queue.add(work, file).await?;
        }
        Ok(())
    }
}

/// An expired snapshot's manifest list, unless the snapshot has its manifests in the metadata file.
fn dead_list(snapshot: &Snapshot, list: &ManifestList) -> Option<DeadFile> {
    Some(DeadFile {
        path: snapshot.manifest_list.clone()?,
        reason: Reason::ManifestList,
        bytes: list.bytes,
    })
}

/// Gives nothing for an expired snapshot's file that is gone or damaged, since that only leaves
/// orphans. Any other error may pass, so it stops the work.
fn unless_lost<T>(read: Result<T>) -> Result<Option<T>> {
    let error = match read {
        Ok(content) => return Ok(Some(content)),
        Err(error) => error,
    };
    match error.kind() {
        ErrorKind::NotFound => Ok(None),
        ErrorKind::Corrupt | ErrorKind::Unsupported => {
            tracing::warn!("the files of an expired snapshot are left to orphan removal: {error}");
            Ok(None)
        }
        _ => Err(error),
    }
}
