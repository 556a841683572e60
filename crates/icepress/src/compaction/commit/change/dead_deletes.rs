//! Removes the *dead* delete files: those that no data file of the resulting snapshot needs.
//!
//! This is also what keeps a conversion exact. An equality delete file goes only if, on this very
//! attempt, every live data file that it may apply to is known to be clear of it.

use std::collections::{HashMap, HashSet};

use crate::compaction::bookmark::{Bookmark, Cleared};
use crate::compaction::commit::results::Group;
use crate::compaction::model::Kept;
use crate::data::deletes::position::{self, PositionCache};
use crate::data::deletes::{DeleteIndex, DeleteUnion, Liveness};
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
    /// The numbers of the inputs that stay, and of which what the rewrite found out holds.
    pub sound_inputs: Vec<usize>,
}

/// Finds the dead delete files of one head.
pub(super) struct DeadDeleteRemover<'a> {
    pub table: &'a TableConfig,
    pub list: &'a ManifestList,
    pub deletes: &'a DeleteIndex,
    /// What earlier rounds have found out.
    pub cleared: &'a Cleared,
    /// The metrics to keep when data manifests are read.
    pub projection: &'a MetricsProjection,
    pub scanner: &'a mut Scanner,
    pub positions: &'a mut PositionCache,
    /// Whether every shared position delete file is read, so that no dead one stays.
    pub is_thorough: bool,
}

/// What a rewrite found out about a data file that stays.
struct KeptInput<'a> {
    group: &'a Group,
    /// The delete files that the file's chunk read.
    deletes_read: &'a HashSet<ReadDelete<'a>>,
    kept: &'a Kept,
    gets_new_vector: bool,
}

/// A delete file and its sequence number.
type ReadDelete<'a> = (FileId<'a>, i64);

/// What decides which equality delete files and shared position delete files a data file can do
/// without. Files that agree in this can share a [`DeleteUnion`].
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Standing {
    /// The group that examined the file, if one did.
    group: Option<usize>,
    is_clear_of_equality_read: bool,
    is_clear_of_shared_read: bool,
    gets_new_vector: bool,
    is_cleared_earlier: bool,
    is_before_bookmark: bool,
}

impl DeadDeleteRemover<'_> {
    /// Adds to `files` the removal of each delete file that is dead once they are committed. If a
    /// `bookmark` has been started, completes it.
    pub(super) async fn remove(
        &mut self,
        accepted: &[AcceptedGroup<'_>],
        files: &mut FileChanges,
        bookmark: &mut Option<Bookmark>,
    ) -> Result<()> {
        let dead = self.find_dead(accepted, files, bookmark).await?;
        let dead_ids: HashSet<FileId<'_>> = dead.iter().map(|entry| entry.file.id()).collect();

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
        bookmark: &mut Option<Bookmark>,
    ) -> Result<Vec<ManifestEntry>> {
        let index = self.deletes;
        let mut deletes_read = Vec::new();
        for AcceptedGroup { group, .. } in accepted {
            deletes_read.push(group.deletes.iter().map(as_read).collect());
        }
        let kept_inputs = kept_inputs_by_path(self.table, accepted, &deletes_read);
        let cleared = self.cleared;
        let is_cleared_delete = cleared.delete_files_of(index);

        let likely_dead = if self.is_thorough {
            (0..index.entries.len()).collect()
        } else {
            likely_dead(index, accepted)
        };
        let mut after_bookmark =
            Liveness::new(self.table, index, self.positions, &likely_dead).await;
        let mut before_bookmark = after_bookmark.clone();
        let mut unions = HashMap::new();

        let removed_paths = files.removed_paths();
        let mut visit_file = |entry: &ManifestEntry| {
            let input = kept_inputs.get(entry.file.path.as_str());
            let mut standing = input.map(KeptInput::standing).unwrap_or_default();
            standing.is_cleared_earlier = cleared.has_data_file(entry);

            let mut liveness = &mut after_bookmark;
            if let Some(bookmark) = bookmark.as_mut().filter(|it| it.covers(entry)) {
                bookmark.add_data_file(entry);
                standing.is_before_bookmark = true;
                liveness = &mut before_bookmark;
            }

            let is_excused = |number: usize| {
                let delete = &index.entries[number];
                #[cfg(test)]
                if Bug::UnexaminedFileOverlooked.is_planted() && !kept_inputs.is_empty() {
                    return delete.file.content == Content::EqualityDeletes;
                }
                (standing.is_cleared_earlier && is_cleared_delete[number])
                    || input.is_some_and(|input| input.is_same_without(delete))
            };
            let union = unions.entry(standing);
            let union = union.or_insert_with(|| DeleteUnion::new(index));
            liveness.visit(entry, union, is_excused);
        };
        let visit = |_: &ManifestFile, manifest: &Manifest| {
            for entry in &manifest.entries {
                if !removed_paths.contains(entry.file.path.as_str()) {
                    visit_file(entry);
                }
            }
            Ok(())
        };
        self.scanner
            .scan(&self.list.of_data(), self.projection, visit)
            .await?;

        let mut needed_by_new = DeleteUnion::new(index);
        for entry in &files.added {
            #[cfg(test)]
            if Bug::DeleteFileDroppedEarly.is_planted() {
                break;
            }
            if entry.file.content == Content::Data {
                after_bookmark.visit_new(entry, &mut needed_by_new);
            }
        }

        let mut dead = Vec::new();
        let mut kept = Vec::new();
        for (number, delete) in index.entries.iter().enumerate() {
            let is_clear_before_bookmark = !before_bookmark.is_needed(number);
            if is_clear_before_bookmark && !after_bookmark.is_needed(number) {
                dead.push(delete.clone());
            } else {
                kept.push((delete, is_clear_before_bookmark));
            }
        }
        *bookmark = bookmark.take().and_then(|it| it.with_deletes(kept));
        Ok(dead)
    }
}

impl KeptInput<'_> {
    fn standing(&self) -> Standing {
        let (is_clear_of_equality_read, is_clear_of_shared_read) = match self.kept {
            Kept::Sound {
                is_unmatched,
                is_merged,
                ..
            } => (*is_unmatched, *is_merged),
            Kept::Converted { .. } => (true, false),
            Kept::Unfit(_) | Kept::Damaged { .. } => (false, false),
        };
        Standing {
            group: Some(self.group.number),
            is_clear_of_equality_read,
            is_clear_of_shared_read,
            gets_new_vector: self.gets_new_vector,
            ..Standing::default()
        }
    }

    /// Whether the data file's rows are the same without this delete file.
    fn is_same_without(&self, delete: &ManifestEntry) -> bool {
        let standing = self.standing();
        let was_read = self.deletes_read.contains(&as_read(delete));
        if delete.file.content == Content::EqualityDeletes {
            return was_read && standing.is_clear_of_equality_read;
        }
        // Validation has seen to it that the vector has all of the file's deleted positions.
        if standing.gets_new_vector {
            return true;
        }
        if delete.file.is_shared_position_file() {
            return was_read && standing.is_clear_of_shared_read;
        }
        was_read && self.has_replaced_own_file(&delete.file)
    }

    /// Whether the new delete file holds the positions of one that is for this data file alone.
    fn has_replaced_own_file(&self, delete: &DataFile) -> bool {
        match self.kept {
            // If no merged file was written, the input's own file holds its deletes, and stays.
            Kept::Sound {
                is_merged, merged, ..
            } => *is_merged && merged.is_some(),
            Kept::Converted { file, absorbed } => {
                let mut absorbed = absorbed.iter().filter_map(|&at| self.group.deletes.get(at));
                file.is_some() && absorbed.any(|entry| entry.file.id() == delete.id())
            }
            Kept::Unfit(_) | Kept::Damaged { .. } => false,
        }
    }
}

fn as_read(delete: &ManifestEntry) -> ReadDelete<'_> {
    (delete.file.id(), delete.sequence())
}

/// The sound inputs of some groups. `deletes_read` has, for each group, the delete files it read.
fn kept_inputs_by_path<'a>(
    table: &TableConfig,
    accepted: &'a [AcceptedGroup<'a>],
    deletes_read: &'a [HashSet<ReadDelete<'a>>],
) -> HashMap<&'a str, KeptInput<'a>> {
    let mut by_path = HashMap::new();
    for (accepted, deletes_read) in accepted.iter().zip(deletes_read) {
        for &number in &accepted.sound_inputs {
            let (entry, Some(kept)) = &accepted.group.inputs[number] else {
                continue;
            };
            let has_new_file = matches!(kept, Kept::Converted { file: Some(_), .. });
            let input = KeptInput {
                group: accepted.group,
                deletes_read,
                kept,
                gets_new_vector: has_new_file && position::uses_vectors(table),
            };
            by_path.insert(entry.file.path.as_str(), input);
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
    numbers.sort_unstable();
    numbers
}
