//! Works out what a commit adds to the head of a branch, and what it removes.
//!
//! Each group that is still valid puts its new files in the place of its inputs. After that,
//! [`dead_deletes`] removes the delete files that no data file needs. Every attempt holds the change
//! against the head that it starts from, and [`retry`] keeps that short.

mod dead_deletes;
mod retry;

use std::collections::{HashMap, HashSet};

use self::dead_deletes::{AcceptedGroup, DeadDeleteRemover};
use self::retry::JudgedHead;
use super::results::Group;
use super::validate::{Accepted, ConflictCause, Head, Validation};
use crate::compaction::bookmark::{Bookmark, Cleared};
use crate::compaction::model::order::Order;
use crate::compaction::model::{Conversion, Kept, PlanFolder, PlanHeader};
use crate::compaction::sort::OverlapStats;
use crate::compaction::sort::row_map::RowMapReader;
use crate::context::Context;
use crate::data::deletes::DeleteIndex;
use crate::data::deletes::position::{PositionCache, PositionReader};
use crate::runtime::error::Result;
use crate::spec::config::TableConfig;
use crate::spec::manifest::{
    Content, DataFile, Manifest, ManifestEntry, ManifestFile, ManifestList, MetricsProjection,
    Scanner,
};
use crate::spec::metadata::{Snapshot, TableMetadata};
#[cfg(test)]
use crate::testing::planted_bugs::Bug;
use crate::transaction::snapshot_writer::{FileChanges, SnapshotWriter};
use crate::transaction::summary::Totals;

/// How many decoded entries are kept between attempts, so that a retry is quick enough to win.
const REMEMBERED_ENTRIES: usize = 300_000;

/// What one attempt at a commit does to the head of its branch.
#[derive(Default)]
pub(super) struct CompactionChange {
    pub files: FileChanges,
    /// Whether the change converts equality deletes.
    pub converts: bool,
    /// The rows that the change removes because they are before the cutoff of row retention.
    pub rows_expired: u64,
    /// How far data files have been examined for equality deletes, if some are left.
    pub bookmark: Option<Bookmark>,
    /// Whether an earlier snapshot's bookmark has served its purpose.
    pub ends_examination: bool,
    /// Whether a writer has changed an input that stays, or its deletes, so that what the rewrite
    /// found out about that input does not hold.
    pub was_overtaken: bool,
    /// The inputs whose conversion is left out for that reason.
    pub unconverted: Vec<DataFile>,
    /// The groups that are left out because of a writer.
    pub lost: Vec<LostGroup>,
    /// How far files overlap after the change, if they are to be in some order.
    pub overlap: Option<f64>,
    /// The totals of the head, before the change.
    pub totals: Totals,
    /// The number of the head's data files, before the change.
    pub data_files: u64,
    /// The size of the head's data files, before the change.
    pub data_bytes: u64,
    /// The number of the head's delete files, before the change.
    pub delete_files: u64,
}

/// A group that cannot be committed, because of what a writer did.
pub(super) struct LostGroup {
    /// The group's place among those that were to be committed.
    pub index: usize,
    pub cause: ConflictCause,
}

/// Builds the change of each attempt, and keeps what it has read from one attempt to the next.
pub(super) struct ChangeBuilder<'a> {
    context: &'a Context,
    plan: &'a PlanHeader,
    groups: &'a [Group],
    input_paths: HashSet<&'a str>,
    pub scanner: Scanner,
    positions: PositionCache,
    row_maps: RowMapReader,
    /// The head on which the latest change was found to hold.
    judged: Option<JudgedHead>,
}

/// How a change was brought up to date.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Built {
    Afresh,
    /// The change adds and removes the same files as on the last attempt.
    AsBefore,
}

impl<'a> ChangeBuilder<'a> {
    pub(super) fn new(
        context: &'a Context,
        folder: &PlanFolder,
        plan: &'a PlanHeader,
        groups: &'a [Group],
    ) -> Result<Self> {
        let input_paths = groups
            .iter()
            .flat_map(|group| &group.inputs)
            .map(|(entry, _)| entry.file.path.as_str())
            .collect();
        let mut paths_to_follow = HashSet::new();
        for (entry, kept) in groups.iter().flat_map(|group| &group.inputs) {
            if matches!(kept, None | Some(Kept::Converted { .. })) {
                paths_to_follow.insert(entry.file.path.clone());
            }
        }
        let position_reader = PositionReader::new(context, plan.config.clone(), paths_to_follow)?;

        Ok(Self {
            context,
            plan,
            groups,
            input_paths,
            scanner: Scanner::new(context, &plan.config, REMEMBERED_ENTRIES),
            positions: PositionCache::new(position_reader),
            row_maps: RowMapReader::new(&folder.files),
            judged: None,
        })
    }

    /// Makes `change`, which is the last attempt's, hold on a head that has this manifest list.
    /// Delete files that the commit itself must write are written through `writer`.
    pub(super) async fn update(
        &mut self,
        change: &mut CompactionChange,
        table: &TableMetadata,
        head: &Snapshot,
        list: &ManifestList,
        writer: &mut SnapshotWriter,
    ) -> Result<Built> {
        if let Some(judged) = self.judged.take() {
            self.judged = self
                .carry_forward(judged, change, table, head, list)
                .await?;
            if self.judged.is_some() {
                writer.use_again(&change.files.added);
                return Ok(Built::AsBefore);
            }
        }

        *change = self.build(table, head, list, writer).await?;
        self.judged = Some(self.judged_head(change, table, head, list));
        Ok(Built::Afresh)
    }

    async fn build(
        &mut self,
        table: &TableMetadata,
        snapshot: &Snapshot,
        list: &ManifestList,
        writer: &mut SnapshotWriter,
    ) -> Result<CompactionChange> {
        let config = &table.config;
        let order = self.plan.settings.order.as_ref();
        let mut change = CompactionChange {
            converts: self.plan.conversion == Conversion::ThisRound
                || self.groups.iter().any(Group::converts),
            ..CompactionChange::default()
        };

        self.scanner.follow(config);
        let deletes = DeleteIndex::load(&mut self.scanner, config, list).await?;
        let mut head = Head {
            plan: self.plan,
            deletes: &deletes,
            live_deletes: HashSet::new(),
            inputs: HashMap::new(),
        };
        for delete in &deletes.entries {
            head.live_deletes.insert(delete.file.id());
            change.count(&delete.file);
        }

        let mut overlap = OverlapStats::default();
        let visit = |listed: &ManifestFile, manifest: &Manifest| {
            for entry in &manifest.entries {
                change.count(&entry.file);
                if self.input_paths.contains(entry.file.path.as_str()) {
                    let live_entries = head.inputs.entry(entry.file.path.clone()).or_default();
                    live_entries.push((listed.path.clone(), entry.clone()));
                } else if let Some(order) = order {
                    overlap.add(order, config, &entry.file);
                }
            }
            Ok(())
        };
        let projection = needed_metrics(&deletes, order);
        self.scanner
            .scan(&list.of_data(), &projection, visit)
            .await?;

        let accepted = self.add_groups(&mut change, &head, table, writer).await?;
        if let Some(order) = order {
            add_to_overlap(&mut overlap, order, config, &head, &change.files);
            change.overlap = Some(overlap.mean_overlap());
        }

        if !deletes.entries.is_empty() {
            let cleared = Cleared::load(self.context, table, snapshot, &deletes).await?;
            let has_examined = accepted.iter().any(|it| it.group.has_examined_files());
            let has_advanced = has_examined || !change.files.removed.is_empty();
            if has_advanced && let Some(place) = self.plan.first_unexamined {
                change.bookmark = Some(Bookmark::new(place, self.plan.sequence_number));
            }
            change.ends_examination = has_examined && !cleared.is_empty();

            let mut remover = DeadDeleteRemover {
                table: config,
                list,
                deletes: &deletes,
                cleared: &cleared,
                projection: &projection,
                scanner: &mut self.scanner,
                positions: &mut self.positions,
                is_thorough: self.plan.settings.erases(),
            };
            remover
                .remove(&accepted, &mut change.files, &mut change.bookmark)
                .await?;
        }
        if self.plan.settings.gathers_manifests {
            change.files.gather_own_manifests(config, list);
        }
        Ok(change)
    }

    /// Adds each group to the change, or notes that it is lost. Returns those that were added.
    async fn add_groups(
        &mut self,
        change: &mut CompactionChange,
        head: &Head<'_>,
        table: &TableMetadata,
        writer: &mut SnapshotWriter,
    ) -> Result<Vec<AcceptedGroup<'a>>> {
        let mut accepted_groups = Vec::new();
        for (index, group) in self.groups.iter().enumerate() {
            let validation = head
                .validate_group(group, &mut self.positions, &mut self.row_maps)
                .await?;
            match validation {
                Validation::Accepted(accepted) => {
                    change
                        .add_group(head, table, group, &accepted, writer)
                        .await?;
                    accepted_groups.push(AcceptedGroup {
                        group,
                        sound_inputs: accepted.sound,
                    });
                }
                Validation::Conflict(cause) => change.lost.push(LostGroup { index, cause }),
            }
        }
        Ok(accepted_groups)
    }
}

impl CompactionChange {
    /// Counts a file of the head.
    fn count(&mut self, file: &DataFile) {
        self.totals.add(file);
        if file.content == Content::Data {
            self.data_files += 1;
            self.data_bytes += file.bytes();
        } else {
            self.delete_files += 1;
        }
    }

    /// Removes the inputs that a group replaces, and adds its data files and delete files.
    async fn add_group(
        &mut self,
        head: &Head<'_>,
        table: &TableMetadata,
        group: &Group,
        accepted: &Accepted<'_>,
        writer: &mut SnapshotWriter,
    ) -> Result<()> {
        for input in group.replaced() {
            let Some(live_entries) = head.inputs.get(&input.file.path) else {
                continue;
            };
            for (manifest_path, entry) in live_entries {
                self.files.touched_manifests.insert(manifest_path.clone());
                self.files.removed.push(entry.clone());
            }
        }

        // With the planned sequence number, deletes that landed since the plan still apply to the
        // new files, and earlier ones do not.
        let sequence_number = head.plan.sequence_number;
        #[cfg(test)]
        let sequence_number = if Bug::WrongSequenceNumber.is_planted() {
            table.next_sequence_number()?
        } else {
            sequence_number
        };
        for file in group.new_files() {
            self.add_file(file.clone(), sequence_number);
        }

        for carried in &accepted.carried {
            let file = writer
                .carried_deletes(&table.config, carried.data_file, &carried.positions)
                .await?;
            self.add_file(file, carried.sequence_number);
        }

        self.rows_expired += group.rows_expired;
        self.was_overtaken |= accepted.was_overtaken;
        for (number, (input, kept)) in group.inputs.iter().enumerate() {
            let is_sound = accepted.sound.binary_search(&number).is_ok();
            if !is_sound && matches!(kept, Some(Kept::Converted { .. })) {
                self.unconverted.push(input.file.clone());
            }
        }
        for &number in &accepted.sound {
            let (input, kept) = &group.inputs[number];
            match kept {
                Some(Kept::Sound {
                    merged: Some(merged),
                    ..
                }) => self.files.added.push(ManifestEntry::clone(merged)),
                Some(Kept::Converted {
                    file: Some(file), ..
                }) => {
                    let file = match accepted.joined_vectors.get(&number) {
                        Some(positions) => {
                            let joined =
                                writer.carried_deletes(&table.config, &input.file, positions);
                            joined.await?
                        }
                        None => DataFile::clone(file),
                    };
                    self.add_converted(file);
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Adds a delete file that takes the sequence number of its snapshot. To other engines it is
    /// then a delete that came after whatever they have planned.
    fn add_converted(&mut self, file: DataFile) {
        self.files.added.push(ManifestEntry {
            file,
            ..ManifestEntry::default()
        });
    }

    fn add_file(&mut self, file: DataFile, sequence_number: i64) {
        self.files.added.push(ManifestEntry {
            sequence_number: Some(sequence_number),
            file,
            ..ManifestEntry::default()
        });
    }
}

/// The metrics of data files that a commit looks at: those of the key columns of equality deletes,
/// and those of the columns that the files are ordered by.
fn needed_metrics(deletes: &DeleteIndex, order: Option<&Order>) -> MetricsProjection {
    let mut field_ids: Vec<i32> = deletes.key_ids().into_iter().collect();
    if let Some(order) = order {
        field_ids.extend(order.source_ids());
    }
    MetricsProjection::Columns(field_ids.into())
}

/// Adds to `overlap` the data files that the scan of the head leaves out of it: the inputs that
/// stay, and the new files.
fn add_to_overlap(
    overlap: &mut OverlapStats,
    order: &Order,
    table: &TableConfig,
    head: &Head<'_>,
    files: &FileChanges,
) {
    let mut add_if_data = |file: &DataFile| {
        if file.content == Content::Data {
            overlap.add(order, table, file);
        }
    };

    let removed_paths = files.removed_paths();
    for (_, entry) in head.inputs.values().flatten() {
        if !removed_paths.contains(entry.file.path.as_str()) {
            add_if_data(&entry.file);
        }
    }
    for entry in &files.added {
        add_if_data(&entry.file);
    }
}
