//! Tells from the times of snapshots how old a file is, and which partitions are in use.

use std::collections::{HashMap, HashSet};

use crate::compaction::model::Settings;
use crate::spec::manifest::{Content, ManifestEntry};
use crate::spec::metadata::TableMetadata;
use crate::spec::partition::Partition;

/// What has lately been added to a table. Each live file is to be visited.
pub(super) struct Activity {
    commits: HashMap<i64, Commit>,
    quiet_time_ms: i64,
    last_merge_after_ms: i64,
    /// The partitions to which a writer has added any file within `quiet-time`.
    pub being_written: HashSet<Partition>,
    /// The partitions to which anyone has added a data file within `last-merge-after`.
    unsettled: HashSet<Partition>,
}

#[derive(Clone, Copy)]
struct Commit {
    /// The snapshot's place among those that the table keeps, counted from 1.
    rank: usize,
    age_ms: i64,
    is_within_quiet_time: bool,
}

impl Activity {
    pub(super) fn new(table: &TableMetadata, settings: &Settings, now_ms: i64) -> Self {
        let quiet_time_ms = settings.quiet_time_ms;
        let mut commits = HashMap::new();
        for (rank, snapshot) in (1..).zip(&table.snapshots) {
            let age_ms = now_ms.saturating_sub(snapshot.timestamp_ms).max(0);
            let commit = Commit {
                rank,
                age_ms,
                is_within_quiet_time: age_ms < quiet_time_ms && !snapshot.is_maintenance(),
            };
            commits.insert(snapshot.snapshot_id, commit);
        }

        Self {
            commits,
            quiet_time_ms,
            last_merge_after_ms: settings.tiers.map_or(0, |it| it.last_merge_after_ms),
            being_written: HashSet::new(),
            unsettled: HashSet::new(),
        }
    }

    pub(super) fn visit(&mut self, entry: &ManifestEntry) {
        if self.quiet_time_ms == 0 && self.last_merge_after_ms == 0 {
            return;
        }
        let Some(commit) = self.commits.get(&entry.snapshot_id) else {
            return;
        };

        let partition = &entry.file.partition;
        if commit.is_within_quiet_time && !self.being_written.contains(partition) {
            self.being_written.insert(partition.clone());
        }
        let is_recent_data =
            entry.file.content == Content::Data && commit.age_ms < self.last_merge_after_ms;
        if is_recent_data && !self.unsettled.contains(partition) {
            self.unsettled.insert(partition.clone());
        }
    }

    /// Whether a partition has been without a new data file for `last-merge-after`.
    pub(super) fn is_quiet(&self, partition: &Partition) -> bool {
        !self.unsettled.contains(partition)
    }

    /// A number that is higher for a file that was added later. It is 0 if that snapshot is gone.
    pub(super) fn rank_of(&self, entry: &ManifestEntry) -> usize {
        let commit = self.commits.get(&entry.snapshot_id);
        commit.map_or(0, |commit| commit.rank)
    }

    /// How long ago a file was added, unless that snapshot is gone.
    pub(super) fn age_ms_of(&self, entry: &ManifestEntry) -> Option<i64> {
        Some(self.commits.get(&entry.snapshot_id)?.age_ms)
    }
}
