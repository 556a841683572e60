//! Removes the *dead* delete files: those that no data file of the resulting snapshot needs.

use std::collections::{HashMap, HashSet};

use crate::compaction::commit::results::Group;
use crate::compaction::model::Kept;
use crate::data::deletes::position::PositionCache;
use crate::data::deletes::{DeleteIndex, Liveness};
use crate::runtime::error::Result;
use crate::spec::config::TableConfig;
use crate::spec::manifest::{
    Content, DataFile, FileId, Manifest, ManifestEntry, ManifestFile, ManifestList,
    MetricsProjection, Scanner,
};
#[cfg(test)]
use crate::testing::planted_bugs::Bug;
use crate::transaction::snapshot_writer::FileChanges;

/// A group that is part of the change.
pub(super) struct AcceptedGroup<'a> {
    pub group: &'a Group,
    /// The numbers of the inputs that stay and are as they were planned.
    pub sound_inputs: Vec<usize>,
}

/// Finds the dead delete files of one head.
pub(super) struct DeadDeleteRemover<'a> {
    pub table: &'a TableConfig,
    pub list: &'a ManifestList,
    pub deletes: &'a DeleteIndex,
    /// The metrics to keep when data manifests are read.
    pub projection: &'a MetricsProjection,
    pub scanner: &'a mut Scanner,
    pub positions: &'a mut PositionCache,
}

/// What a rewrite found out about a data file that stays.
struct KeptInput<'a> {
    /// The delete files that the file's chunk read.
    deletes_read: &'a HashSet<FileId<'a>>,
    kept: &'a Kept,
}

impl DeadDeleteRemover<'_> {
    /// Adds to `files` the removal of each delete file that is dead once they are committed.
    pub(super) async fn remove(
        &mut self,
        accepted: &[AcceptedGroup<'_>],
        files: &mut FileChanges,
    ) -> Result<()> {
        let dead = self.find_dead(accepted, files).await?;
        let dead_ids = ids_of(&dead);

        for delete in &self.deletes.entries {
            if delete.file.is_deletion_vector() && !dead_ids.contains(&delete.file.id()) {
                files.live_puffin_files.insert(delete.file.path.clone());
            }
        }

        let note_if_touched = |listed: &ManifestFile, manifest: &Manifest| {
            let is_dead = |entry: &ManifestEntry| dead_ids.contains(&entry.file.id());
            if manifest.entries.iter().any(is_dead) {
                files.touched_manifests.insert(listed.path.clone());
            }
            Ok(())
        };
        let manifests = self.list.of_deletes();
        self.scanner
            .scan(&manifests, &MetricsProjection::Everything, note_if_touched)
            .await?;

        files.removed.extend(dead);
        Ok(())
    }

    /// Visits every data file of the resulting snapshot, and returns the delete files that none of
    /// them needs.
    async fn find_dead(
        &mut self,
        accepted: &[AcceptedGroup<'_>],
        files: &FileChanges,
    ) -> Result<Vec<ManifestEntry>> {
        let mut deletes_read = Vec::new();
        for AcceptedGroup { group, .. } in accepted {
            deletes_read.push(ids_of(&group.deletes));
        }
        let kept_inputs = kept_inputs_by_path(accepted, &deletes_read);

        let likely_dead = likely_dead(self.deletes, accepted);
        let mut liveness =
            Liveness::new(self.table, self.deletes, self.positions, &likely_dead).await;

        let removed_paths = files.removed_paths();
        let visit = |_: &ManifestFile, manifest: &Manifest| {
            for entry in &manifest.entries {
                let path = entry.file.path.as_str();
                if removed_paths.contains(path) {
                    continue;
                }
                let kept_input = kept_inputs.get(path);
                liveness.visit(entry, |delete| {
                    kept_input.is_some_and(|input| input.is_same_without(&delete.file))
                });
            }
            Ok(())
        };
        self.scanner
            .scan(&self.list.of_data(), self.projection, visit)
            .await?;

        for entry in &files.added {
            #[cfg(test)]
            if Bug::DeleteFileDroppedEarly.is_planted() {
                break;
            }
            if entry.file.content == Content::Data {
                liveness.visit_new(entry, |_| false);
            }
        }
        Ok(liveness.dead())
    }
}

impl KeptInput<'_> {
    /// Whether the data file's rows are the same without this delete file.
    fn is_same_without(&self, delete: &DataFile) -> bool {
        let Kept::Sound {
            is_unmatched,
            is_merged,
            merged,
        } = self.kept
        else {
            return false;
        };
        if !self.deletes_read.contains(&delete.id()) {
            return false;
        }
        if delete.content == Content::EqualityDeletes {
            return *is_unmatched;
        }

        // If no merged file was written, the input's own delete file holds its deletes, and stays.
        let is_shared = delete.referenced_data_file().is_none();
        *is_merged && (merged.is_some() || is_shared)
    }
}

fn ids_of(entries: &[ManifestEntry]) -> HashSet<FileId<'_>> {
    entries.iter().map(|entry| entry.file.id()).collect()
}

/// The sound inputs of some groups. `deletes_read` has, for each group, the delete files it read.
fn kept_inputs_by_path<'a>(
    accepted: &'a [AcceptedGroup<'a>],
    deletes_read: &'a [HashSet<FileId<'a>>],
) -> HashMap<&'a str, KeptInput<'a>> {
    let mut by_path = HashMap::new();
    for (accepted, deletes_read) in accepted.iter().zip(deletes_read) {
        for &number in &accepted.sound_inputs {
            let (entry, kept) = &accepted.group.inputs[number];
            if let Some(kept) = kept {
                by_path.insert(entry.file.path.as_str(), KeptInput { deletes_read, kept });
            }
        }
    }
    by_path
}

/// The numbers of the shared position delete files of the partitions in which files are replaced.
fn likely_dead(deletes: &DeleteIndex, accepted: &[AcceptedGroup<'_>]) -> Vec<usize> {
    let partitions: HashSet<_> = accepted
        .iter()
        .flat_map(|accepted| accepted.group.replaced())
        .map(|entry| &entry.file.partition)
        .collect();

    let mut numbers = Vec::new();
    for partition in partitions {
        numbers.extend_from_slice(deletes.shared(partition));
    }
    numbers
}
