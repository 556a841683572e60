//! Another engine's compaction, which is planned on one snapshot and committed on a later one.
//!
//! It goes by the rules of Iceberg Java's `RewriteFiles`. Its new files take the planned sequence
//! number, so that later equality deletes apply to them. It gives up if an input is gone, or if a
//! position delete for one has come since. It looks for those only in `overwrite` and `delete`
//! snapshots.

use std::collections::BTreeMap;

use super::parquet_file::Column;
use super::snapshot::PendingSnapshot;
use crate::spec::manifest::{Content, DataFile, ManifestEntry};
use crate::spec::metadata::{MAIN, Snapshot, TableMetadata};
use crate::testing::simulation::reader::{Row, entries_of};
use crate::testing::simulation::world::World;

/// A rewrite of all the data files that had a live row, each into one new file.
pub(super) struct PlannedRewrite {
    snapshot: Snapshot,
    columns: Vec<Column>,
    /// By the path of each input, its entry and its live rows.
    inputs: BTreeMap<String, (ManifestEntry, Vec<Row>)>,
}

impl PlannedRewrite {
    /// Plans on the head of the main branch, if there is one and it can have delete files.
    pub(super) fn of_head(world: &World) -> Option<Self> {
        let head = PendingSnapshot::begin(world);
        let snapshot = head.table.head(MAIN).unwrap()?.clone();
        if head.table.config.format_version < 2 {
            return None;
        }

        let mut inputs = BTreeMap::new();
        for live in head.parent_live_rows() {
            let start = || (head.parent_entry(&live.file).clone(), Vec::new());
            let (_, rows) = inputs.entry(live.file.clone()).or_insert_with(start);
            rows.push(live.row);
        }
        Some(Self {
            snapshot,
            columns: Column::all_of(&head.table),
            inputs,
        })
    }

    /// Commits the rewrite of each input that passes validation, as partial progress does.
    pub(super) fn commit(self, world: &World) {
        let mut next = PendingSnapshot::begin(world);
        let Some(late_deletes) = self.late_position_deletes(world, &next.table) else {
            return;
        };

        let mut has_work = false;
        for (path, (input, rows)) in &self.inputs {
            let is_live = next.parent_entries().iter().any(|it| it.file.path == *path);
            let applies = |delete: &DataFile| match delete.referenced_data_file() {
                Some(referenced) => referenced == path,
                None => delete.partition == input.file.partition,
            };
            if !is_live || late_deletes.iter().any(applies) {
                continue;
            }

            let file = DataFile {
                partition: input.file.partition.clone(),
                ..DataFile::default()
            };
            next.remove_data_file(path);
            next.add_parquet_file(file, &self.columns, rows);
            has_work = true;
        }

        if has_work {
            world.state().note("writer rival rewrite".to_owned());
            next.added_sequence_number = Some(self.snapshot.sequence_number);
            next.commit("replace");
        }
    }

    /// The position deletes that validation sees. Gives nothing if the history back to the planned
    /// snapshot is gone.
    fn late_position_deletes(&self, world: &World, table: &TableMetadata) -> Option<Vec<DataFile>> {
        let state = &mut *world.state();
        let mut deletes = Vec::new();
        let mut snapshot = table.head(MAIN).unwrap()?;
        while snapshot.snapshot_id != self.snapshot.snapshot_id {
            if matches!(&*snapshot.summary()["operation"], "overwrite" | "delete") {
                let reader = &mut state.judge.reader;
                let manifests = reader.manifests(&state.objects, table, snapshot).unwrap();
                for entry in entries_of(&manifests) {
                    let is_late = entry.snapshot_id == snapshot.snapshot_id
                        && entry.sequence() > self.snapshot.sequence_number;
                    if is_late && entry.file.content == Content::PositionDeletes {
                        deletes.push(entry.file.clone());
                    }
                }
            }
            snapshot = table.snapshot(snapshot.parent_snapshot_id?)?;
        }
        Some(deletes)
    }
}
