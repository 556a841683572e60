//! Tables, entries and Avro files for the tests of manifests and manifest lists.
//!
//! Tests spell out field ids, codes and names as the Iceberg spec gives them, and do not take them
//! from the code under test.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Value as Json, json};

use super::{Content, DataFile, ManifestEntry, ManifestFile, ManifestWriter, Status};
use crate::context::Context;
use crate::spec::avro::{ContainerReader, ContainerWriter, Encoder, Node};
use crate::spec::config::TableConfig;
use crate::spec::metadata::TableMetadata;
use crate::spec::partition::Partition;
use crate::spec::value::Value;
use crate::store::MemoryStore;

pub(crate) fn context() -> Context {
    Context::new(Arc::new(MemoryStore::default()))
}

/// A table that is partitioned by the int column `level`.
pub(crate) fn table(version: u8) -> TableConfig {
    table_partitioned_by(version, "int")
}

/// A table that is partitioned by the column `level`, of this type.
pub(super) fn table_partitioned_by(version: u8, of_type: &str) -> TableConfig {
    let metadata = json!({
        "format-version": version,
        "location": "/t",
        "schema": {
            "type": "struct",
            "fields": [
                {"id": 1, "name": "id", "required": true, "type": "int"},
                {"id": 2, "name": "level", "required": false, "type": of_type},
            ],
        },
        "partition-spec": [
            {"name": "level", "transform": "identity", "source-id": 2, "field-id": 1000},
        ],
    });
    let content = metadata.to_string();
    let table = TableMetadata::parse("/t/metadata/00001-a.metadata.json", content.as_bytes());
    table.unwrap().config
}

/// An int in Iceberg's single-value form.
pub(super) fn int(number: i32) -> Value {
    Value(number.to_le_bytes().into())
}

/// The entry of a data file of 100 bytes, in the partition `level=1`.
pub(crate) fn entry(status: Status, path: &str, rows: i64) -> ManifestEntry {
    ManifestEntry {
        status,
        snapshot_id: 7,
        sequence_number: Some(3),
        file_sequence_number: Some(4),
        file: DataFile {
            path: path.to_owned(),
            format: "PARQUET".to_owned(),
            partition: Partition {
                spec_id: 0,
                values: vec![Some(int(1))],
            },
            record_count: rows,
            size: 100,
            ..DataFile::default()
        },
        ..ManifestEntry::default()
    }
}

/// Writes a manifest for snapshot 8. Its commit has the sequence number 9, or 0 in version 1.
pub(crate) fn write_manifest(
    table: &TableConfig,
    entries: &[ManifestEntry],
) -> (Bytes, ManifestFile) {
    let holds_deletes = entries[0].file.content != Content::Data;
    let mut writer = ManifestWriter::new(&context(), table, 0, holds_deletes, None).unwrap();
    for entry in entries {
        writer.add(entry).unwrap();
    }
    let (content, listed) = writer.finish("/t/metadata/m.avro".to_owned(), 8).unwrap();
    let sequence_number = if table.format_version == 1 { 0 } else { 9 };
    (content, listed.in_commit(sequence_number))
}

/// The header of an Avro file, without any of its blocks.
pub(super) fn without_blocks(content: &[u8]) -> &[u8] {
    let sync_marker = &content[content.len() - 16..];
    let start = content.windows(16).position(|bytes| bytes == sync_marker);
    &content[..start.unwrap() + 16]
}

/// The records of an Avro file, as the `apache-avro` crate reads them. Bytes are arrays of numbers.
pub(super) fn records_in(content: &[u8]) -> Vec<Json> {
    let reader = apache_avro::Reader::new(content).unwrap();
    reader
        .map(|record| record.unwrap().try_into().unwrap())
        .collect()
}

/// The value of a key in the header of an Avro file.
pub(super) fn header_in<'a>(content: &'a [u8], key: &str) -> Option<&'a str> {
    ContainerReader::open(content).unwrap().header(key)
}

/// The id of each field in the schema of an Avro file, by the names that lead to it, such as
/// `data_file.file_path`.
pub(super) fn field_ids_in(content: &[u8]) -> Json {
    fn collect(node: &Node, prefix: &str, ids: &mut Json) {
        match node.present() {
            Node::Array(item) => collect(item, prefix, ids),
            Node::Record(fields) => {
                for field in fields.iter() {
                    let name = format!("{prefix}{}", field.name);
                    ids[&name] = json!(field.id);
                    collect(&field.node, &format!("{name}."), ids);
                }
            }
            _ => {}
        }
    }

    let schema = ContainerReader::open(content).unwrap().schema().unwrap();
    let mut ids = json!({});
    collect(&schema, "", &mut ids);
    ids
}

/// Adds the members of one JSON object to another.
pub(super) fn extend(object: &mut Json, more: Json) {
    for (key, value) in more.as_object().unwrap() {
        object[key] = value.clone();
    }
}

/// Declares a field of an Avro record.
pub(super) fn field(id: i32, name: &str, of_type: impl Into<Json>) -> Json {
    json!({"field-id": id, "name": name, "type": of_type.into()})
}

/// Declares a field of an Avro record that may be null.
pub(super) fn optional_field(id: i32, name: &str, of_type: &str) -> Json {
    field(id, name, json!(["null", of_type]))
}

/// Declares an Avro record.
pub(super) fn record(name: &str, fields: Vec<Json>) -> Json {
    json!({"type": "record", "name": name, "fields": fields})
}

/// Takes every field id out of an Avro schema.
pub(super) fn remove_field_ids(schema: &mut Json) {
    match schema {
        Json::Object(members) => {
            members.remove("field-id");
            for member in members.values_mut() {
                remove_field_ids(member);
            }
        }
        Json::Array(items) => {
            for item in items {
                remove_field_ids(item);
            }
        }
        _ => {}
    }
}

/// An Avro file with a schema of another writer's choosing. A field that a record lacks is null.
pub(super) fn foreign_file(schema: &Json, records: &[Json]) -> Bytes {
    let node = Node::parse(schema).unwrap();
    let mut writer = ContainerWriter::new(&schema.to_string(), &[], [7; 16]).unwrap();
    for record in records {
        encode(writer.record().unwrap(), &node, record);
    }
    writer.finish().unwrap()
}

fn encode(out: &mut Encoder, node: &Node, value: &Json) {
    match node {
        Node::Null => {}
        Node::Integer => out.long(value.as_i64().unwrap()),
        Node::Bytes => out.bytes(value.as_str().unwrap()),
        Node::Union(branches) => {
            let fits = |branch: &Node| matches!(branch, Node::Null) == value.is_null();
            let index = branches.iter().position(fits).unwrap();
            out.long(index as i64);
            encode(out, &branches[index], value);
        }
        Node::Record(fields) => {
            for field in fields.iter() {
                encode(out, &field.node, &value[&field.name]);
            }
        }
        other => panic!("a fixture cannot hold {other:?}"),
    }
}
