//! The table, the context and the time that the targets work with.

use std::sync::{Arc, LazyLock};

use serde_json::{Value as Json, json};

use crate::context::Context;
use crate::spec::metadata::TableMetadata;
use crate::spec::value::Value;
use crate::store::MemoryStore;

pub(super) const NOW_MS: i64 = 2_000_000_000_000;

pub(super) const METADATA_LOCATION: &str = "/t/metadata/00001-a.metadata.json";

/// The types of the columns `c1`, `c2` and so on.
const PRIMITIVE_TYPES: [&str; 16] = [
    "long",
    "int",
    "string",
    "boolean",
    "float",
    "double",
    "decimal(9,2)",
    "decimal(38,10)",
    "date",
    "time",
    "timestamp",
    "timestamptz",
    "timestamp_ns",
    "uuid",
    "fixed[3]",
    "binary",
];

/// How many partition specs [`TABLE`] has. Their ids count from 0.
pub(super) const SPECS: i32 = PRIMITIVE_TYPES.len() as i32;

/// A table with a column `c<id>` of each type. Spec `n` is by column `n + 1`, except that spec 0
/// has no field.
pub(super) static TABLE: LazyLock<TableMetadata> =
    LazyLock::new(|| TableMetadata::parse(METADATA_LOCATION, &table_metadata_file()).unwrap());

/// A context with an empty store in memory.
pub(super) fn context() -> Context {
    Context::new(Arc::new(MemoryStore::default()))
}

/// A partition value of four bytes, which is the wrong length for many types.
pub(super) fn partition_value() -> Option<Value> {
    Some(Value(vec![1, 2, 3, 4]))
}

/// The content of the metadata file of [`TABLE`].
pub(super) fn table_metadata_file() -> Vec<u8> {
    let specs: Vec<Json> = (0..SPECS).map(partition_spec).collect();
    let metadata = json!({
        "format-version": 3,
        "table-uuid": "00000000-0000-4000-8000-000000000000",
        "location": "/t",
        "last-sequence-number": 1,
        "next-row-id": 0,
        "last-updated-ms": 1,
        "current-schema-id": 0,
        "schemas": [{"type": "struct", "schema-id": 0, "fields": columns()}],
        "partition-specs": specs,
        "current-snapshot-id": 1,
        "snapshots": [{"snapshot-id": 1, "timestamp-ms": 1, "manifest-list": "/t/l"}],
        "properties": {
            "write.parquet.bloom-filter-enabled.column.c1": "true",
            "write.parquet.bloom-filter-max-bytes": "64",
            "write.metadata.metrics.default": "truncate(3)",
            "write.object-storage.enabled": "true",
            "write.target-file-size-bytes": "1000",
            "icepress.sort-order": "c1 DESC",
            "icepress.expire-older-than": "2d",
            "schema.name-mapping.default": "[{\"field-id\":1,\"names\":[\"c1\"]}]",
        },
    });
    metadata.to_string().into_bytes()
}

/// A column of each primitive type, and then a struct that holds a map of lists and a variant.
fn columns() -> Vec<Json> {
    let mut columns = Vec::new();
    for (id, of_type) in (1..).zip(PRIMITIVE_TYPES) {
        columns.push(field(id, json!(of_type)));
    }

    let list = json!({
        "type": "list",
        "element-id": 22,
        "element-required": true,
        "element": "int",
    });
    let map = json!({
        "type": "map",
        "key-id": 23,
        "key": "int",
        "value-id": 24,
        "value-required": false,
        "value": list,
    });
    let members = [field(21, map), field(25, json!("variant"))];
    columns.push(field(20, json!({"type": "struct", "fields": members})));
    columns
}

fn field(id: i32, of_type: Json) -> Json {
    json!({"id": id, "name": format!("c{id}"), "required": false, "type": of_type})
}

fn partition_spec(spec_id: i32) -> Json {
    if spec_id == 0 {
        return json!({"spec-id": spec_id, "fields": []});
    }

    let source_id = spec_id + 1;
    let transform = match source_id {
        3 => "truncate[2]",
        8 => "bucket[4]",
        9 => "month",
        11 => "day",
        12 => "hour",
        _ => "identity",
    };
    let field = json!({
        "name": "part",
        "transform": transform,
        "source-id": source_id,
        "field-id": 1000,
    });
    json!({"spec-id": spec_id, "fields": [field]})
}
