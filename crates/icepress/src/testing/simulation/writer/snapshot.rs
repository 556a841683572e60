//! Stores the files of one of the writer's snapshots, writes its manifests, and commits it.

use std::collections::{BTreeMap, HashSet};

use roaring::RoaringTreemap;

use super::parquet_file::{self, Column};
use crate::context::Context;
use crate::data::deletes::vector;
use crate::spec::manifest::{
    Content, DataFile, ManifestEntry, ManifestFile, ManifestList, ManifestWriter, Status,
};
use crate::spec::metadata::{MAIN, NewSnapshot, TableMetadata};
use crate::testing::simulation::actor::Actor;
use crate::testing::simulation::jobs::STREAMING_WRITERS;
use crate::testing::simulation::reader::Rows;
use crate::testing::simulation::reader::{DecodedManifest, LiveRow, Manifests, Row, entries_of};
use crate::testing::simulation::world::{TABLE_LOCATION, World};

/// One snapshot in this many has the summary of a streaming writer.
const STREAMING_ODDS: u64 = 6;

/// A snapshot in the making. Its parent is the head of the main branch, if there is one.
pub(super) struct PendingSnapshot<'a> {
    pub world: &'a World,
    pub table: TableMetadata,
    /// The rows that the snapshot is to hold, which become the judge's model of it.
    pub rows: Rows,
    /// The data sequence number of the added files, if it is not the snapshot's own.
    pub added_sequence_number: Option<i64>,
    /// The source of ids and of the time. Files go straight to the state, and so meet no fault.
    context: Context,
    parent_manifests: Manifests,
    added_files: Vec<DataFile>,
    removed_paths: HashSet<String>,
}

/// What the entries of one manifest have in common.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ManifestKind {
    spec_id: i32,
    holds_deletes: bool,
}

impl<'a> PendingSnapshot<'a> {
    /// Starts a snapshot that holds what its parent does.
    pub(super) fn begin(world: &'a World) -> Self {
        let context = Actor::new(world, "writer", 0).context();
        let state = &mut *world.state();
        let table = state.table();

        let mut parent_manifests = Manifests::new();
        let mut rows = Rows::new();
        if let Some(parent) = table.head(MAIN).unwrap() {
            let reader = &mut state.judge.reader;
            parent_manifests = reader.manifests(&state.objects, &table, parent).unwrap();
            rows = state.judge.model[&parent.snapshot_id].clone();
        }

        Self {
            world,
            table,
            rows,
            added_sequence_number: None,
            context,
            parent_manifests,
            added_files: Vec::new(),
            removed_paths: HashSet::new(),
        }
    }

    pub(super) fn parent_entries(&self) -> Vec<&ManifestEntry> {
        entries_of(&self.parent_manifests)
    }

    pub(super) fn parent_entry(&self, path: &str) -> &ManifestEntry {
        let mut entries = self.parent_entries().into_iter();
        entries.find(|entry| entry.file.path == path).unwrap()
    }

    pub(super) fn parent_live_rows(&self) -> Vec<LiveRow> {
        let state = &mut *self.world.state();
        let reader = &mut state.judge.reader;
        reader
            .live_rows(&state.objects, &self.table, &self.parent_entries())
            .unwrap()
    }

    fn parent_deleted_positions(&self, data_file: &str) -> RoaringTreemap {
        let data = self.parent_entry(data_file);
        let state = &mut *self.world.state();
        let reader = &mut state.judge.reader;
        reader
            .deleted_positions(&state.objects, data, &self.parent_entries())
            .unwrap()
    }

    /// Adds a data file or a delete file of these rows. `file` gives its content and partition.
    pub(super) fn add_parquet_file(&mut self, file: DataFile, columns: &[Column], rows: &[Row]) {
        let file = DataFile {
            format: "PARQUET".to_owned(),
            record_count: rows.len() as i64,
            metrics: Some(parquet_file::metrics(columns, rows).into()),
            ..file
        };
        self.add_file(file, parquet_file::encode(columns, rows));
    }

    /// Adds a deletion vector for the data file that `file` references. A data file may have only
    /// one, so the vector takes over the positions of any earlier one, and replaces it.
    pub(super) fn add_vector(&mut self, file: DataFile, deleted: &[&LiveRow]) {
        let data_file = file.referenced_data_file.clone().unwrap();
        let mut positions = self.parent_deleted_positions(&data_file);
        positions.extend(deleted.iter().map(|live| live.position));
        self.remove_vector_of(&data_file);

        let (content, blob_length) = vector::encode_file(&data_file, &positions).unwrap();
        let file = DataFile {
            format: "PUFFIN".to_owned(),
            content_offset: Some(vector::OFFSET),
            content_size: Some(blob_length),
            record_count: positions.len() as i64,
            ..file
        };
        self.add_file(file, content);
    }

    fn add_file(&mut self, file: DataFile, content: Vec<u8>) {
        let extension = file.format.to_lowercase();
        let path = format!(
            "{TABLE_LOCATION}/data/{}.{extension}",
            self.context.new_id()
        );
        self.added_files.push(DataFile {
            path: path.clone(),
            size: content.len() as i64,
            ..file
        });
        self.world.state().put(&path, content.into());
    }

    /// Removes a data file, and its deletion vector if it has one.
    pub(super) fn remove_data_file(&mut self, data_file: &str) {
        self.remove_vector_of(data_file);
        self.removed_paths.insert(data_file.to_owned());
    }

    fn remove_vector_of(&mut self, data_file: &str) {
        for entry in entries_of(&self.parent_manifests) {
            let file = &entry.file;
            if file.is_deletion_vector() && file.referenced_data_file() == Some(data_file) {
                self.removed_paths.insert(file.path.clone());
            }
        }
    }

    /// Commits the snapshot to the main branch, and tells the judge which rows it holds.
    pub(super) fn commit(self, operation: &str) {
        let table = &self.table;
        let snapshot_id = self.context.random();

        let mut manifests = self.write_added_manifests(snapshot_id);
        for manifest in &self.parent_manifests {
            if !manifest.live_entries.is_empty() {
                manifests.push(self.carry_over(manifest, snapshot_id));
            }
        }
        let first_row_id = table.next_row_id().unwrap();
        let added_rows = first_row_id.map(|first| assign_row_ids(&mut manifests, first));

        let snapshot = NewSnapshot {
            snapshot_id,
            parent_snapshot_id: table.head(MAIN).unwrap().map(|head| head.snapshot_id),
            sequence_number: self.sequence_number(),
            manifest_list: format!("{TABLE_LOCATION}/metadata/snap-{snapshot_id}.avro"),
            summary: self.draw_summary(operation),
            first_row_id,
            added_rows,
        };
        let format_version = table.config.format_version;
        let manifest_list = ManifestList::default()
            .encode_next(&self.context, format_version, &snapshot, &manifests)
            .unwrap();
        let metadata = table.with_snapshot(&self.context, MAIN, &snapshot).unwrap();

        let mut state = self.world.state();
        state.put(&snapshot.manifest_list, manifest_list);
        state.put(&metadata.location, metadata.content);
        state.judge.model.insert(snapshot_id, self.rows);
        state.judge.is_writers_turn = true;
        state.swap(&table.metadata_location, &metadata.location);
    }

    fn sequence_number(&self) -> i64 {
        self.table.next_sequence_number().unwrap()
    }

    fn write_added_manifests(&self, snapshot_id: i64) -> Vec<ManifestFile> {
        let mut entries_by_kind = BTreeMap::<ManifestKind, Vec<ManifestEntry>>::new();
        for file in &self.added_files {
            let kind = ManifestKind {
                spec_id: file.partition.spec_id,
                holds_deletes: file.content != Content::Data,
            };
            let entry = ManifestEntry {
                status: Status::Added,
                snapshot_id,
                sequence_number: self.added_sequence_number,
                file: file.clone(),
                ..ManifestEntry::default()
            };
            entries_by_kind.entry(kind).or_default().push(entry);
        }

        let mut manifests = Vec::new();
        for (kind, entries) in entries_by_kind {
            manifests.push(self.write_manifest(kind, &entries, snapshot_id));
        }
        manifests
    }

    /// Keeps a manifest of the parent's as it is, or writes it again if it has a removed file.
    fn carry_over(&self, manifest: &DecodedManifest, snapshot_id: i64) -> ManifestFile {
        let is_removed = |entry: &ManifestEntry| self.removed_paths.contains(&entry.file.path);
        if !manifest.live_entries.iter().any(is_removed) {
            return manifest.listed.clone();
        }

        let mut entries = manifest.live_entries.to_vec();
        for entry in &mut entries {
            if is_removed(entry) {
                entry.status = Status::Deleted;
                entry.snapshot_id = snapshot_id;
            } else {
                entry.status = Status::Existing;
            }
        }
        let kind = ManifestKind {
            spec_id: manifest.listed.spec_id,
            holds_deletes: manifest.listed.holds_deletes,
        };
        self.write_manifest(kind, &entries, snapshot_id)
    }

    fn write_manifest(
        &self,
        kind: ManifestKind,
        entries: &[ManifestEntry],
        snapshot_id: i64,
    ) -> ManifestFile {
        let mut writer = ManifestWriter::new(
            &self.context,
            &self.table.config,
            kind.spec_id,
            kind.holds_deletes,
            None,
        )
        .unwrap();
        for entry in entries {
            writer.add(entry).unwrap();
        }

        let path = format!("{TABLE_LOCATION}/metadata/{}-m.avro", self.context.new_id());
        let (content, listed) = writer.finish(path, snapshot_id).unwrap();
        self.world.state().put(&listed.path, content);
        listed.in_commit(self.sequence_number())
    }

    fn draw_summary(&self, operation: &str) -> BTreeMap<String, String> {
        let mut summary = BTreeMap::from([("operation".to_owned(), operation.to_owned())]);

        let mut state = self.world.state();
        if state.one_in(STREAMING_ODDS) {
            for &(key, value) in state.pick(&STREAMING_WRITERS) {
                summary.insert(key.to_owned(), value.to_owned());
            }
        }
        summary
    }
}

/// Gives a first row id to each data manifest that has none, and says how many ids that took.
fn assign_row_ids(manifests: &mut [ManifestFile], first_row_id: i64) -> i64 {
    let mut next_row_id = first_row_id;
    for manifest in manifests {
        if !manifest.holds_deletes && manifest.first_row_id.is_none() {
            manifest.first_row_id = Some(next_row_id);
            next_row_id += manifest.counts.unwrap().live_rows();
        }
    }
    next_row_id - first_row_id
}
