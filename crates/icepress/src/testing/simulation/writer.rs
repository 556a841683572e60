//! A writer that is always right: each change is made against the newest snapshot, in one instant.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array, Int64Array, RecordBatch, StringArray};
use arrow_schema::{Field, Schema};
use parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY};
use serde_json::{Value as Json, json};

use super::actor::Actor;
use super::jobs::{CHECKPOINT_AGE_MS, STREAMING_WRITERS};
use super::judge::Rows;
use super::reader::{Cell, ID, LiveRow, Manifests, PATH, POSITION, Row};
use super::world::{HOME, MINUTE_MS, World};
use crate::context::Context;
use crate::data::deletes::vector;
use crate::spec::manifest::{
    Content, DataFile, ManifestEntry, ManifestList, ManifestWriter, Metrics, Status,
};
use crate::spec::metadata::table_locations::metadata_version;
use crate::spec::metadata::{MAIN, NewSnapshot, TableMetadata};
use crate::spec::partition::Partition;
use crate::spec::value::Value;

const PART: i32 = 2;
const PARTS: i64 = 3;
const CHANGES_PER_RUN: u64 = 5;

/// One snapshot in the making.
struct Change<'a> {
    world: &'a World,
    context: Context,
    table: TableMetadata,
    manifests: Manifests,
    live: Vec<LiveRow>,
    rows: Rows,
    added: Vec<DataFile>,
    removed: HashSet<String>,
}

pub(super) fn create(world: &World) {
    let mut state = world.state();
    let field = |id: i32, name: &str, of_type: &str| json!({"id": id, "name": name, "required": id == ID, "type": of_type});
    let by_id = json!({"source-id": ID, "transform": "identity", "direction": "asc", "null-order": "nulls-first"});
    let metadata = json!({
        "format-version": state.pick(&[1, 2, 2, 2, 3, 3]), "table-uuid": "00000000-0000-4000-8000-000000000000", "location": HOME,
        "last-sequence-number": 0, "next-row-id": 0, "last-updated-ms": state.now_ms, "last-column-id": 4,
        "current-schema-id": 0,
        "schemas": [{"type": "struct", "schema-id": 0, "fields": [field(ID, "id", "long"), field(PART, "part", "int"), field(3, "text", "string"), field(4, "c4", "int")]}],
        "default-spec-id": state.below(2),
        "partition-specs": [{"spec-id": 0, "fields": []}, {"spec-id": 1, "fields": [{"name": "part", "transform": "identity", "source-id": PART, "field-id": 1000}]}],
        "default-sort-order-id": u8::from(state.one_in(4)),
        "sort-orders": [{"order-id": 0, "fields": []}, {"order-id": 1, "fields": [by_id]}],
        "properties": {
            "history.expire.max-snapshot-age-ms": "86400000",
            "icepress.flink-checkpoint-age": format!("{CHECKPOINT_AGE_MS}ms"),
            // The writer's tiny, uncompressed row groups are then sometimes healthy, and are copied.
            "write.parquet.compression-codec": state.pick(&["uncompressed", "uncompressed", "zstd"]),
            "write.parquet.row-group-size-bytes": state.pick(&["800", "134217728", "134217728"]),
            "write.metadata.delete-after-commit.enabled": state.one_in(2).to_string(),
            "write.metadata.previous-versions-max": state.pick(&["2", "100"]),
        },
    });
    let location = format!("{HOME}/metadata/00000-first.metadata.json");
    state.put(&location, metadata.to_string().into());
    state.swap("", &location);
}

pub(super) async fn run(world: &World) {
    let changes = CHANGES_PER_RUN * world.state().runs;
    for _ in 0..changes {
        let pause = world.state().pick(&[2, 30, 150, 400]);
        world.dawdle(pause).await;
        let kinds = [
            "append",
            "append",
            "append",
            "upsert",
            "upsert",
            "delete",
            "delete",
            "overwrite",
            "schema",
            "spec",
            "tag",
            "rollback",
        ];
        let kind = {
            let mut state = world.state();
            if state.one_in(2) {
                state.land_swaps();
            }
            let kind = state.pick(&kinds);
            state.now_ms += MINUTE_MS;
            state.note(format!("writer {kind}"));
            kind
        };
        if world.state().violation.is_some() {
            return;
        }
        match kind {
            "schema" | "spec" | "tag" | "rollback" => edit_metadata(world, kind),
            _ => Change::begin(world).make(kind),
        }
    }
}

fn edit_metadata(world: &World, kind: &str) {
    let mut state = world.state();
    let (base, table) = (state.pointer.clone(), state.table());
    let mut metadata: Json = serde_json::from_slice(&state.objects[&base].0).unwrap();
    let some_snapshot =
        (!table.snapshots.is_empty()).then(|| state.pick(&table.snapshots).snapshot_id);
    match (kind, some_snapshot) {
        ("spec", _) => metadata["default-spec-id"] = (1 - table.definition.default_spec_id).into(),
        ("tag", Some(id)) => {
            metadata["refs"][format!("tag-{}", state.below(3))] =
                json!({"type": "tag", "snapshot-id": id})
        }
        ("rollback", Some(id)) => {
            (
                metadata["refs"][MAIN]["snapshot-id"],
                metadata["current-snapshot-id"],
            ) = (id.into(), id.into())
        }
        _ => {
            let (mut schema, id) = (
                table.definition.schemas[0].clone(),
                metadata["last-column-id"].as_i64().unwrap() + 1,
            );
            let fields = schema["fields"].as_array_mut().unwrap();
            match state.below(3) {
                0 if fields.len() > 3 => drop(fields.remove(3)),
                1 if fields.len() > 3 => fields[3]["type"] = "long".into(),
                _ => fields.push(
                    json!({"id": id, "name": format!("c{id}"), "required": false, "type": "int"}),
                ),
            }
            (
                schema["schema-id"],
                metadata["current-schema-id"],
                metadata["last-column-id"],
            ) = (id.into(), id.into(), id.into());
            metadata["schemas"].as_array_mut().unwrap().push(schema);
        }
    }
    let logged = json!({"timestamp-ms": metadata["last-updated-ms"], "metadata-file": base});
    metadata["metadata-log"] = metadata["metadata-log"]
        .as_array()
        .into_iter()
        .flatten()
        .cloned()
        .chain([logged])
        .collect();
    let location = format!(
        "{HOME}/metadata/{:05}-{:x}.metadata.json",
        metadata_version(&base).unwrap() + 1,
        state.roll()
    );
    state.put(&location, metadata.to_string().into());
    state.judge.is_writers_turn = true;
    state.swap(&base, &location);
}

impl<'a> Change<'a> {
    fn begin(world: &'a World) -> Self {
        let context = Actor::new(world, "writer", 0).context();
        let state = &mut *world.state();
        let (table, reader) = (state.table(), &mut state.judge.reader);
        let head = table.head(MAIN).unwrap();
        let manifests = head
            .map(|head| reader.manifests(&state.objects, &table, head).unwrap())
            .unwrap_or_default();
        let entries: Vec<_> = manifests
            .iter()
            .flat_map(|(_, entries)| entries.iter())
            .collect();
        let live = reader.live_rows(&state.objects, &table, &entries).unwrap();
        let rows = head
            .map(|head| state.judge.model[&head.snapshot_id].clone())
            .unwrap_or_default();
        Self {
            world,
            context,
            table,
            manifests,
            live,
            rows,
            added: Vec::new(),
            removed: HashSet::new(),
        }
    }

    fn make(mut self, kind: &str) {
        let victims: Vec<usize> = (0..self.live.len())
            .filter(|_| self.world.state().one_in(5))
            .collect();
        let ids: Vec<i64> = victims
            .iter()
            .map(|&at| self.live[at].row[&ID].number())
            .collect();
        match (kind, self.table.definition.format_version) {
            _ if victims.is_empty() => self.append(),
            ("append", _) => self.append(),
            ("upsert", 2..) => {
                self.delete_by_key(&ids);
                self.insert(&ids[..ids.len().div_ceil(2)]);
            }
            ("delete", 2..) => self.delete_by_position(&victims),
            _ => {
                let file = self.live[victims[0]].file.clone();
                let within: Vec<i64> = self
                    .live
                    .iter()
                    .filter(|live| live.file == file)
                    .map(|live| live.row[&ID].number())
                    .collect();
                self.rows.retain(|id, _| !within.contains(id));
                self.remove_with_vector(&file);
                self.insert(&within[1..]);
            }
        }
        self.commit(if self.removed.is_empty() && kind == "append" {
            "append"
        } else {
            "overwrite"
        });
    }

    fn append(&mut self) {
        let count = 1 + self.world.state().below(8);
        let mut ids: Vec<i64> = (0..count)
            .map(|_| self.world.state().below(500) as i64)
            .filter(|id| !self.rows.contains_key(id))
            .collect();
        let mut seen = HashSet::new();
        ids.retain(|id| seen.insert(*id));
        self.insert(&ids);
    }

    fn insert(&mut self, ids: &[i64]) {
        let declared = self.table.definition.schemas[0]["fields"]
            .as_array()
            .unwrap()
            .clone();
        let fields: Vec<(i32, &str)> = declared
            .iter()
            .map(|field| {
                (
                    field["id"].as_i64().unwrap() as i32,
                    field["type"].as_str().unwrap(),
                )
            })
            .collect();
        for &id in ids {
            let mut state = self.world.state();
            let cell =
                |&(field, of_type): &(i32, &str)| match (field, of_type, state.below(5) as i64) {
                    (ID, ..) => Some((field, Cell::Number(id))),
                    (PART, ..) => Some((field, Cell::Number(id % PARTS))),
                    (_, _, 0) => None,
                    (_, "string", _) => Some((field, Cell::Text(format!("{:x}", state.roll())))),
                    (_, _, number) => Some((field, Cell::Number(number))),
                };
            self.rows
                .insert(id, fields.iter().filter_map(cell).collect());
        }
        for (partition, ids) in by_partition(ids, self.table.definition.default_spec_id) {
            let rows: Vec<Row> = ids.iter().map(|id| self.rows[id].clone()).collect();
            self.add_file(
                DataFile {
                    partition,
                    ..DataFile::default()
                },
                &fields,
                &rows,
            );
        }
    }

    /// A delete that is for one partition reaches only the files of its own spec.
    fn delete_by_key(&mut self, ids: &[i64]) {
        let is_all_partitioned = self
            .entries()
            .all(|entry| entry.file.content != Content::Data || entry.file.partition.spec_id == 1);
        self.rows.retain(|id, _| !ids.contains(id));
        for (partition, ids) in by_partition(ids, is_all_partitioned.into()) {
            let keys: Vec<Row> = ids
                .iter()
                .map(|&id| [(ID, Cell::Number(id))].into())
                .collect();
            let file = DataFile {
                content: Content::EqualityDeletes,
                partition,
                equality_ids: Some(vec![ID]),
                ..DataFile::default()
            };
            self.add_file(file, &[(ID, "long")], &keys);
        }
    }

    /// Before version 3, one delete file may be for one data file or for all of a partition.
    fn delete_by_position(&mut self, victims: &[usize]) {
        let (has_vectors, mut files) = (
            self.table.definition.format_version >= 3,
            BTreeMap::<_, Vec<(String, u64)>>::new(),
        );
        let is_per_file = has_vectors || self.world.state().one_in(2);
        for live in victims.iter().map(|&at| &self.live[at]) {
            self.rows.remove(&live.row[&ID].number());
            let partition = self.entry(&live.file).file.partition.clone();
            files
                .entry((partition, is_per_file.then(|| live.file.clone())))
                .or_default()
                .push((live.file.clone(), live.position));
        }
        for ((partition, referenced_data_file), mut deleted) in files {
            let file = DataFile {
                content: Content::PositionDeletes,
                partition,
                referenced_data_file,
                ..DataFile::default()
            };
            if has_vectors {
                self.add_vector(file, deleted.into_iter().map(|(_, position)| position));
                continue;
            }
            deleted.sort();
            let rows = deleted.into_iter().map(|(path, position)| {
                [
                    (PATH, Cell::Text(path)),
                    (POSITION, Cell::Number(position as i64)),
                ]
                .into()
            });
            self.add_file(
                file,
                &[(PATH, "string"), (POSITION, "long")],
                &rows.collect::<Vec<_>>(),
            );
        }
    }

    fn add_vector(&mut self, file: DataFile, more: impl Iterator<Item = u64>) {
        let target = file.referenced_data_file.clone().unwrap();
        let mut positions = {
            let state = &mut *self.world.state();
            state
                .judge
                .reader
                .positions(
                    &state.objects,
                    self.entry(&target),
                    &self.entries().collect::<Vec<_>>(),
                )
                .unwrap()
        };
        positions.extend(more);
        self.remove_with_vector(&target);
        self.removed.remove(&target);
        let (content, length) = vector::encode_file(&target, &positions).unwrap();
        let (content_offset, content_size, record_count) =
            (Some(vector::OFFSET), Some(length), positions.len() as i64);
        self.store(
            DataFile {
                format: "PUFFIN".to_owned(),
                content_offset,
                content_size,
                record_count,
                ..file
            },
            content,
        );
    }

    fn remove_with_vector(&mut self, path: &str) {
        let vectors = self.entries().filter(|entry| {
            entry.file.is_deletion_vector() && entry.file.referenced_data_file() == Some(path)
        });
        let paths: Vec<String> = vectors
            .map(|vector| vector.file.path.clone())
            .chain([path.to_owned()])
            .collect();
        self.removed.extend(paths);
    }

    fn add_file(&mut self, file: DataFile, fields: &[(i32, &str)], rows: &[Row]) {
        let column = |&(id, of_type): &(i32, &str)| {
            let (cells, numbers) = (
                rows.iter().map(|row| row.get(&id)),
                rows.iter().map(|row| row.get(&id).map(Cell::number)),
            );
            let array: ArrayRef = match of_type {
                "string" => Arc::new(StringArray::from_iter(cells.map(|cell| {
                    if let Some(Cell::Text(text)) = cell {
                        Some(text)
                    } else {
                        None
                    }
                }))),
                "int" => Arc::new(Int32Array::from_iter(
                    numbers.map(|number| number.map(|number| number as i32)),
                )),
                _ => Arc::new(Int64Array::from_iter(numbers)),
            };
            let field = Field::new(
                format!("f{id}"),
                array.data_type().clone(),
                ![ID, PATH, POSITION].contains(&id),
            );
            (
                field
                    .with_metadata([(PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string())].into()),
                array,
            )
        };
        let (fields, arrays): (Vec<_>, Vec<_>) = fields.iter().map(column).unzip();
        let batch = RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays).unwrap();
        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
        // Files of several row groups can be split, and left in the middle.
        for start in (0..rows.len()).step_by(3) {
            writer
                .write(&batch.slice(start, (rows.len() - start).min(3)))
                .and_then(|()| writer.flush())
                .unwrap();
        }
        let ids = || rows.iter().filter_map(|row| row.get(&ID)).map(Cell::number);
        let bound = |id: Option<i64>| id.map(|id| vec![(ID, Value(id.to_le_bytes().into()))]);
        let metrics = Metrics {
            null_counts: Some(vec![(ID, 0)]),
            lower_bounds: bound(ids().min()),
            upper_bounds: bound(ids().max()),
            ..Metrics::default()
        };
        let file = DataFile {
            format: "PARQUET".to_owned(),
            record_count: rows.len() as i64,
            metrics: Some(metrics.into()),
            ..file
        };
        self.store(file, writer.into_inner().unwrap());
    }

    fn store(&mut self, file: DataFile, content: Vec<u8>) {
        let path = format!(
            "{HOME}/data/{}.{}",
            self.context.new_id(),
            file.format.to_lowercase()
        );
        self.added.push(DataFile {
            path: path.clone(),
            size: content.len() as i64,
            ..file
        });
        self.world.state().put(&path, content.into());
    }

    fn commit(&self, operation: &str) {
        let (table, snapshot_id, sequence_number) = (
            &self.table,
            self.context.random(),
            self.table.next_sequence_number().unwrap(),
        );
        let write = |spec_id, holds_deletes, entries: Vec<ManifestEntry>| {
            let mut writer = ManifestWriter::new(
                &self.context,
                &table.definition,
                spec_id,
                holds_deletes,
                None,
            )
            .unwrap();
            entries.iter().for_each(|entry| writer.add(entry).unwrap());
            let (content, listed) = writer
                .finish(
                    format!("{HOME}/metadata/{}-m.avro", self.context.new_id()),
                    snapshot_id,
                )
                .unwrap();
            self.world.state().put(&listed.path, content);
            listed.in_commit(sequence_number)
        };
        let mut kinds = BTreeMap::<_, Vec<ManifestEntry>>::new();
        for file in self.added.iter().cloned() {
            let kind = (file.partition.spec_id, file.content != Content::Data);
            kinds.entry(kind).or_default().push(ManifestEntry {
                status: Status::Added,
                snapshot_id,
                file,
                ..ManifestEntry::default()
            });
        }
        let mut list: Vec<_> = kinds
            .into_iter()
            .map(|((spec_id, holds_deletes), entries)| write(spec_id, holds_deletes, entries))
            .collect();
        for (listed, entries) in self
            .manifests
            .iter()
            .filter(|(_, entries)| !entries.is_empty())
        {
            let mark = |entry: &ManifestEntry| match self.removed.contains(&entry.file.path) {
                true => ManifestEntry {
                    status: Status::Deleted,
                    snapshot_id,
                    ..entry.clone()
                },
                false => ManifestEntry {
                    status: Status::Existing,
                    ..entry.clone()
                },
            };
            let is_touched = entries
                .iter()
                .any(|entry| self.removed.contains(&entry.file.path));
            list.push(if is_touched {
                write(
                    listed.spec_id,
                    listed.holds_deletes,
                    entries.iter().map(mark).collect(),
                )
            } else {
                listed.clone()
            });
        }
        let first_row_id = table.next_row_id().unwrap();
        let mut next_row_id = first_row_id;
        for listed in list
            .iter_mut()
            .filter(|listed| !listed.holds_deletes && listed.first_row_id.is_none())
        {
            listed.first_row_id = next_row_id;
            next_row_id = next_row_id.map(|next| next + listed.counts.unwrap().live_rows());
        }
        let mut summary = vec![("operation", operation)];
        if self.world.state().one_in(6) {
            summary.extend(self.world.state().pick(&STREAMING_WRITERS));
        }
        let snapshot = NewSnapshot {
            snapshot_id,
            parent_snapshot_id: table.head(MAIN).unwrap().map(|head| head.snapshot_id),
            sequence_number,
            manifest_list: format!("{HOME}/metadata/snap-{snapshot_id}.avro"),
            summary: summary
                .into_iter()
                .map(|(key, value)| (key.to_owned(), value.to_owned()))
                .collect(),
            first_row_id,
            added_rows: next_row_id
                .zip(first_row_id)
                .map(|(next, first)| next - first),
        };
        let content = ManifestList::default()
            .encode_next(
                &self.context,
                table.definition.format_version,
                &snapshot,
                &list,
            )
            .unwrap();
        let next = table.with_snapshot(&self.context, MAIN, &snapshot).unwrap();
        let mut state = self.world.state();
        state.put(&snapshot.manifest_list, content);
        state.put(&next.location, next.content);
        state.judge.model.insert(snapshot_id, self.rows.clone());
        state.judge.is_writers_turn = true;
        state.swap(&table.metadata_location, &next.location);
    }

    fn entries(&self) -> impl Iterator<Item = &ManifestEntry> {
        self.manifests
            .iter()
            .flat_map(|(_, entries)| entries.iter())
    }

    fn entry(&self, path: &str) -> &ManifestEntry {
        self.entries()
            .find(|entry| entry.file.path == path)
            .unwrap()
    }
}

fn by_partition(ids: &[i64], spec_id: i32) -> BTreeMap<Partition, Vec<i64>> {
    let mut partitions = BTreeMap::<_, Vec<i64>>::new();
    for &id in ids {
        let values = Vec::from_iter(
            (spec_id == 1).then(|| Some(Value(((id % PARTS) as i32).to_le_bytes().into()))),
        );
        partitions
            .entry(Partition { spec_id, values })
            .or_default()
            .push(id);
    }
    partitions
}
