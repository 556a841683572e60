//! Works out what a commit adds to the head of a branch, and what it removes.

use std::collections::{HashMap, HashSet};

use super::results::Group;
use super::validate::{Accepted, Head, Validation};
use crate::compaction::model::order::Order;
use crate::compaction::model::{Kept, PlanHeader};
use crate::compaction::sort::OverlapStats;
use crate::compaction::sort::row_map::RowMapReader;
use crate::context::Context;
use crate::data::deletes::position::{PositionCache, PositionReader};
use crate::data::deletes::{DeleteIndex, Liveness};
use crate::runtime::error::Result;
use crate::spec::manifest::{
    Content, DataFile, FileId, Manifest, ManifestEntry, ManifestFile, ManifestList,
    MetricsProjection, Scanner,
};
use crate::spec::metadata::TableMetadata;
use crate::store::StateFolder;
#[cfg(test)]
use crate::testing::planted_bugs::Bug;
use crate::transaction::snapshot_writer::{FileChanges, SnapshotWriter};
use crate::transaction::summary::Totals;

/// Decoded entries that are kept between attempts, so that a retry is quick enough to win.
const REMEMBERED_ENTRIES: usize = 300_000;

#[derive(Default)]
pub(super) struct CompactionChange {
    pub files: FileChanges,
    /// Whether a writer made what was learnt of some file that stays worthless.
    pub was_overtaken: bool,
    /// The groups that are left out, by their place in the list, and what a writer did.
    pub lost: Vec<(usize, String)>,
    /// How far files overlap after the change, if they are to be in some order.
    pub overlap: Option<f64>,
    /// What the head holds before the change.
    pub totals: Totals,
    pub data_files: u64,
    pub data_bytes: u64,
    pub delete_files: u64,
}

/// Keeps what it has read from one attempt to the next.
pub(super) struct ChangeBuilder<'a> {
    plan: &'a PlanHeader,
    groups: &'a [Group],
    input_paths: HashSet<&'a str>,
    pub scanner: Scanner,
    positions: PositionCache,
    maps: RowMapReader,
}

/// What was learnt of a data file that stays.
struct Learnt<'a> {
    /// The delete files that its chunk read.
    read: &'a HashSet<FileId<'a>>,
    kept: &'a Kept,
}

impl<'a> ChangeBuilder<'a> {
    pub(super) fn new(
        context: &Context,
        folder: &StateFolder,
        plan: &'a PlanHeader,
        groups: &'a [Group],
    ) -> Result<Self> {
        let input_paths = groups
            .iter()
            .flat_map(|group| &group.inputs)
            .map(|(entry, _)| entry.file.path.as_str())
            .collect();
        let replaced = groups
            .iter()
            .flat_map(Group::replaced)
            .map(|entry| entry.file.path.clone())
            .collect();
        let positions = PositionCache::new(PositionReader::new(
            context,
            plan.definition.clone(),
            replaced,
        )?);
        Ok(Self {
            plan,
            groups,
            input_paths,
            scanner: Scanner::new(context, &plan.definition, REMEMBERED_ENTRIES),
            positions,
            maps: RowMapReader::new(folder),
        })
    }

    pub(super) async fn change(
        &mut self,
        table: &TableMetadata,
        list: &ManifestList,
        staging: &mut SnapshotWriter,
    ) -> Result<CompactionChange> {
        self.scanner.follow(&table.definition);
        let deletes = DeleteIndex::load(&mut self.scanner, &table.definition, list).await?;
        let (order, mut census) = (self.plan.settings.order.as_ref(), OverlapStats::default());
        let keep = MetricsProjection::Columns(
            deletes
                .key_ids()
                .into_iter()
                .chain(order.into_iter().flat_map(Order::source_ids))
                .collect(),
        );
        let live_deletes = deletes
            .entries
            .iter()
            .map(|delete| delete.file.id())
            .collect();
        let mut head = Head {
            plan: self.plan,
            deletes: &deletes,
            live_deletes,
            inputs: HashMap::new(),
        };
        let mut change = CompactionChange {
            delete_files: deletes.entries.len() as u64,
            ..CompactionChange::default()
        };
        deletes
            .entries
            .iter()
            .for_each(|delete| change.totals.add(&delete.file));
        let find_inputs = |listed: &ManifestFile, manifest: &Manifest| {
            for entry in &manifest.entries {
                change.totals.add(&entry.file);
                change.data_files += 1;
                change.data_bytes += entry.file.bytes();
                if self.input_paths.contains(entry.file.path.as_str()) {
                    head.inputs
                        .entry(entry.file.path.clone())
                        .or_default()
                        .push((listed.path.clone(), entry.clone()));
                } else if let Some(order) = order {
                    census.add(order, &table.definition, &entry.file);
                }
            }
            Ok(())
        };
        self.scanner
            .scan(&list.of_data(), &keep, find_inputs)
            .await?;

        let mut accepted = Vec::new();
        for (at, group) in self.groups.iter().enumerate() {
            match head
                .validate_group(group, &mut self.positions, &mut self.maps)
                .await?
            {
                Validation::Accepted(verdict) => {
                    change
                        .add_group(&head, table, group, &verdict, staging)
                        .await?;
                    accepted.push((group, verdict));
                }
                Validation::Conflict(cause) => change.lost.push((at, cause)),
            }
        }
        if let Some(order) = order {
            let removed: HashSet<&str> = change
                .files
                .removed
                .iter()
                .map(|entry| entry.file.path.as_str())
                .collect();
            let left = head
                .inputs
                .values()
                .flatten()
                .map(|(_, entry)| entry)
                .filter(|entry| !removed.contains(entry.file.path.as_str()));
            for entry in left
                .chain(&change.files.added)
                .filter(|entry| entry.file.content == Content::Data)
            {
                census.add(order, &table.definition, &entry.file);
            }
            change.overlap = Some(census.mean_overlap());
        }
        if !deletes.entries.is_empty() {
            self.drop_dead_deletes(table, list, &head, &accepted, &keep, &mut change)
                .await?;
        }
        Ok(change)
    }

    /// Removes the delete files that apply to no file of the resulting snapshot.
    async fn drop_dead_deletes(
        &mut self,
        table: &TableMetadata,
        list: &ManifestList,
        head: &Head<'_>,
        accepted: &[(&Group, Accepted<'_>)],
        keep: &MetricsProjection,
        change: &mut CompactionChange,
    ) -> Result<()> {
        let read: Vec<HashSet<FileId<'_>>> = accepted
            .iter()
            .map(|(group, _)| {
                group
                    .deletes
                    .iter()
                    .map(|delete| delete.file.id())
                    .collect()
            })
            .collect();
        let mut learnt = HashMap::new();
        for ((group, verdict), read) in accepted.iter().zip(&read) {
            let sound = verdict.sound.iter().map(|&number| &group.inputs[number]);
            learnt.extend(sound.filter_map(|(entry, kept)| {
                Some((
                    entry.file.path.as_str(),
                    Learnt {
                        read,
                        kept: kept.as_ref()?,
                    },
                ))
            }));
        }
        let partitions: HashSet<_> = accepted
            .iter()
            .flat_map(|(group, _)| group.replaced())
            .map(|entry| &entry.file.partition)
            .collect();
        let likely_dead: Vec<usize> = partitions
            .into_iter()
            .flat_map(|partition| head.deletes.shared(partition))
            .copied()
            .collect();
        let mut liveness = Liveness::new(
            &table.definition,
            head.deletes,
            &mut self.positions,
            &likely_dead,
        )
        .await;

        let removed: HashSet<&str> = change
            .files
            .removed
            .iter()
            .map(|entry| entry.file.path.as_str())
            .collect();
        let visit = |_: &ManifestFile, manifest: &Manifest| {
            for entry in manifest
                .entries
                .iter()
                .filter(|entry| !removed.contains(entry.file.path.as_str()))
            {
                let learnt = learnt.get(entry.file.path.as_str());
                liveness.visit(entry, |delete| {
                    learnt.is_some_and(|learnt| learnt.has_spent(&delete.file))
                });
            }
            Ok(())
        };
        self.scanner.scan(&list.of_data(), keep, visit).await?;
        for entry in &change.files.added {
            #[cfg(test)]
            if Bug::DeleteFileDroppedEarly.is_planted() {
                break;
            }
            if entry.file.content == Content::Data {
                liveness.visit_new(entry, |_| false);
            }
        }

        let dead = liveness.dead();
        let ids: HashSet<FileId<'_>> = dead.iter().map(|delete| delete.file.id()).collect();
        let live_vectors =
            head.deletes.entries.iter().filter(|delete| {
                delete.file.is_deletion_vector() && !ids.contains(&delete.file.id())
            });
        change.files.live_puffin_files = live_vectors
            .map(|vector| vector.file.path.clone())
            .collect();
        let find_manifests = |listed: &ManifestFile, manifest: &Manifest| {
            change.files.touched_manifests.extend(
                manifest
                    .entries
                    .iter()
                    .any(|entry| ids.contains(&entry.file.id()))
                    .then(|| listed.path.clone()),
            );
            Ok(())
        };
        self.scanner
            .scan(
                &list.of_deletes(),
                &MetricsProjection::Everything,
                find_manifests,
            )
            .await?;
        change.files.removed.extend(dead);
        Ok(())
    }
}

impl CompactionChange {
    async fn add_group(
        &mut self,
        head: &Head<'_>,
        table: &TableMetadata,
        group: &Group,
        verdict: &Accepted<'_>,
        staging: &mut SnapshotWriter,
    ) -> Result<()> {
        let added = |file: DataFile, sequence: i64| ManifestEntry {
            sequence_number: Some(sequence),
            file,
            ..ManifestEntry::default()
        };
        for (manifest, entry) in group
            .replaced()
            .filter_map(|input| head.inputs.get(&input.file.path))
            .flatten()
        {
            self.files.touched_manifests.insert(manifest.clone());
            self.files.removed.push(entry.clone());
        }
        // With the planned sequence number, deletes that landed since still apply, and earlier ones do not.
        let sequence = head.plan.sequence_number;
        #[cfg(test)]
        let sequence = if Bug::WrongSequenceNumber.is_planted() {
            table.next_sequence_number()?
        } else {
            sequence
        };
        self.files
            .added
            .extend(group.new_files().map(|file| added(file.clone(), sequence)));
        for (file, positions, sequence) in &verdict.carried {
            self.files.added.push(added(
                staging
                    .carried_deletes(&table.definition, file, positions)
                    .await?,
                *sequence,
            ));
        }
        self.was_overtaken |= verdict.was_overtaken;
        for &number in &verdict.sound {
            if let (
                _,
                Some(Kept::Sound {
                    merged: Some(merged),
                    ..
                }),
            ) = &group.inputs[number]
            {
                self.files.added.push(ManifestEntry::clone(merged));
            }
        }
        Ok(())
    }
}

impl Learnt<'_> {
    /// Whether the file's rows are the same without this delete file.
    fn has_spent(&self, delete: &DataFile) -> bool {
        let Kept::Sound {
            is_unmatched,
            is_merged,
            merged,
        } = self.kept
        else {
            return false;
        };
        self.read.contains(&delete.id())
            && match delete.content {
                Content::EqualityDeletes => *is_unmatched,
                _ => *is_merged && (merged.is_some() || delete.referenced_data_file().is_none()),
            }
    }
}
