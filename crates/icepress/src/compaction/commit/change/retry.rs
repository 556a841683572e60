//! Lets a retry judge only the manifests that are new since the last attempt.
//!
//! A busy writer mostly adds files and removes none. If those files cannot bear on the change, the
//! change of the last attempt holds as it is. In any other case it is built afresh.

use std::collections::HashSet;

use super::{ChangeBuilder, CompactionChange};
use crate::compaction::commit::validate::uses_dropped_column;
use crate::runtime::error::Result;
use crate::spec::config::TableConfig;
use crate::spec::manifest::{
    Content, Manifest, ManifestEntry, ManifestFile, ManifestList, MetricsProjection,
};
use crate::spec::metadata::{Snapshot, TableMetadata};
use crate::spec::partition::Partition;

/// The head on which a change has been found to hold.
pub(super) struct JudgedHead {
    config: TableConfig,
    sequence_number: i64,
    manifests: HashSet<ManifestKey>,
    /// The paths of the files that the change removes.
    removed_paths: HashSet<String>,
    input_partitions: HashSet<Partition>,
    /// Whether the change moves rows to another partition.
    repartitions: bool,
}

/// A manifest, with what its entries inherit from its record.
#[derive(PartialEq, Eq, Hash)]
struct ManifestKey {
    path: String,
    sequence_number: i64,
    first_row_id: Option<i64>,
}

impl ManifestKey {
    fn of(listed: &ManifestFile) -> Self {
        Self {
            path: listed.path.clone(),
            sequence_number: listed.sequence_number,
            first_row_id: listed.first_row_id,
        }
    }
}

impl ChangeBuilder<'_> {
    /// Notes that a change has just been built on this head.
    pub(super) fn judged_head(
        &self,
        change: &CompactionChange,
        table: &TableMetadata,
        head: &Snapshot,
        list: &ManifestList,
    ) -> JudgedHead {
        let mut input_partitions = HashSet::new();
        let mut repartitions = false;
        for group in self.groups {
            for (input, _) in &group.inputs {
                if !input_partitions.contains(&input.file.partition) {
                    input_partitions.insert(input.file.partition.clone());
                }
            }
            repartitions |= !group.new_partitions().is_empty();
        }

        let removed_paths = change.files.removed_paths().into_iter();
        JudgedHead {
            config: table.config.clone(),
            sequence_number: head.sequence_number,
            manifests: live_manifests(list).map(ManifestKey::of).collect(),
            removed_paths: removed_paths.map(str::to_owned).collect(),
            input_partitions,
            repartitions,
        }
    }

    /// Brings a change that held on the `judged` head up to a newer one. Gives nothing if it must
    /// be built afresh.
    pub(super) async fn carry_forward(
        &mut self,
        mut judged: JudgedHead,
        change: &mut CompactionChange,
        table: &TableMetadata,
        head: &Snapshot,
        list: &ManifestList,
    ) -> Result<Option<JudgedHead>> {
        let manifests: HashSet<ManifestKey> = live_manifests(list).map(ManifestKey::of).collect();
        if judged.config != table.config || !judged.manifests.is_subset(&manifests) {
            return Ok(None);
        }

        let new_manifests: Vec<&ManifestFile> = live_manifests(list)
            .filter(|listed| !judged.manifests.contains(&ManifestKey::of(listed)))
            .collect();
        let mut new_entries = Vec::new();
        let visit = |_: &ManifestFile, manifest: &Manifest| {
            new_entries.extend_from_slice(&manifest.entries);
            Ok(())
        };
        self.scanner
            .scan(&new_manifests, &MetricsProjection::Everything, visit)
            .await?;

        let mut shared_files = Vec::new();
        for entry in &new_entries {
            if self.may_bear_on_change(entry, &judged) {
                return Ok(None);
            }
            if entry.file.is_shared_position_file()
                && judged.input_partitions.contains(&entry.file.partition)
            {
                shared_files.push(entry);
            }
        }
        if self.may_name_an_input(&shared_files).await {
            return Ok(None);
        }

        for entry in &new_entries {
            change.count(&entry.file);
        }
        judged.sequence_number = judged.sequence_number.max(head.sequence_number);
        judged.manifests = manifests;
        Ok(Some(judged))
    }

    /// Whether a file that was added since the `judged` head may call for another change, as far as
    /// its entry tells.
    fn may_bear_on_change(&self, entry: &ManifestEntry, judged: &JudgedHead) -> bool {
        let file = &entry.file;
        // No delete that the change removes applies to a data file that is newer than all of them.
        // Format version 1 has neither sequence numbers nor deletes.
        let is_newer = entry.sequence() > judged.sequence_number;
        let has_sequence_numbers = self.plan.config.format_version > 1;
        if (has_sequence_numbers && !is_newer) || judged.removed_paths.contains(&file.path) {
            return true;
        }

        match file.content {
            Content::Data => self.input_paths.contains(file.path.as_str()),
            Content::EqualityDeletes => {
                judged.repartitions || uses_dropped_column(&self.plan.config, file)
            }
            Content::PositionDeletes => file
                .referenced_data_file()
                .is_some_and(|path| self.input_paths.contains(path)),
        }
    }

    async fn may_name_an_input(&mut self, shared_files: &[&ManifestEntry]) -> bool {
        // Building the change afresh reports a file that cannot be read, if it matters.
        if self.positions.load(shared_files).await.is_err() {
            return true;
        }
        shared_files.iter().any(|delete| {
            let Some(positions_by_file) = self.positions.get(delete) else {
                return true;
            };
            let mut paths = positions_by_file.keys();
            paths.any(|path| self.input_paths.contains(path.as_str()))
        })
    }
}

fn live_manifests(list: &ManifestList) -> impl Iterator<Item = &ManifestFile> {
    list.manifests.iter().filter(|listed| listed.may_be_live())
}
