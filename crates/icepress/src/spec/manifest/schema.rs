//! The Avro schemas of the manifests and lists that icepress writes. The order of fields here is
//! the order in which `write` and `list` encode them.

use std::sync::Arc;

use iceberg::spec::{PrimitiveType, Type};
use serde_json::{Value as Json, json};

use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::spec::avro::{Field, Memo, legal_name};
use crate::spec::config::{PartitionSpec, TableConfig};

static TEXTS: Memo<Arc<str>> = Memo::new();

pub(super) fn of_entry(
    version: u8,
    partition: Json,
    in_entry: &[Field],
    in_file: &[Field],
) -> Result<Arc<str>> {
    let key = format!(
        "entry {version} {partition} {} {}",
        declared(in_entry),
        declared(in_file)
    );
    TEXTS.get(&key, || {
        Ok(entry(version, partition, in_entry, in_file)
            .to_string()
            .into())
    })
}

pub(super) fn of_list(version: u8, unknown: &[Field]) -> Result<Arc<str>> {
    TEXTS.get(&format!("list {version} {}", declared(unknown)), || {
        Ok(listed(version, unknown).to_string().into())
    })
}

/// Equal for fields that were declared alike.
pub(super) fn declared(fields: &[Field]) -> String {
    fields
        .iter()
        .map(|field| field.declaration.to_string())
        .collect()
}

fn entry(
    version: u8,
    partition: Json,
    unknown_in_entry: &[Field],
    unknown_in_file: &[Field],
) -> Json {
    let mut file = Vec::new();
    if version > 1 {
        file.push(required(134, "content", "int"));
    }
    file.extend([
        required(100, "file_path", "string"),
        required(101, "file_format", "string"),
        required(102, "partition", partition),
        required(103, "record_count", "long"),
        required(104, "file_size_in_bytes", "long"),
    ]);
    if version == 1 {
        file.push(required(105, "block_size_in_bytes", "long"));
    }
    file.extend([
        optional(108, "column_sizes", by_id(117, "long")),
        optional(109, "value_counts", by_id(119, "long")),
        optional(110, "null_value_counts", by_id(121, "long")),
        optional(137, "nan_value_counts", by_id(138, "long")),
        optional(125, "lower_bounds", by_id(126, "bytes")),
        optional(128, "upper_bounds", by_id(129, "bytes")),
        optional(131, "key_metadata", "bytes"),
        optional(132, "split_offsets", list(133, "long")),
    ]);
    if version > 1 {
        file.push(optional(135, "equality_ids", list(136, "int")));
    }
    file.push(optional(140, "sort_order_id", "int"));
    if version > 2 {
        file.push(optional(142, "first_row_id", "long"));
    }
    if version > 1 {
        file.push(optional(143, "referenced_data_file", "string"));
    }
    if version > 2 {
        file.extend([
            optional(144, "content_offset", "long"),
            optional(145, "content_size_in_bytes", "long"),
        ]);
    }

    let mut entry = vec![required(0, "status", "int")];
    if version == 1 {
        entry.push(required(1, "snapshot_id", "long"));
    } else {
        entry.extend([
            optional(1, "snapshot_id", "long"),
            optional(3, "sequence_number", "long"),
            optional(4, "file_sequence_number", "long"),
        ]);
    }
    entry.push(required(
        2,
        "data_file",
        record("r2", file, unknown_in_file),
    ));
    record("manifest_entry", entry, unknown_in_entry)
}

fn listed(version: u8, unknown: &[Field]) -> Json {
    let mut fields = vec![
        required(500, "manifest_path", "string"),
        required(501, "manifest_length", "long"),
        required(502, "partition_spec_id", "int"),
    ];
    if version > 1 {
        fields.extend([
            required(517, "content", "int"),
            required(515, "sequence_number", "long"),
            required(516, "min_sequence_number", "long"),
        ]);
    }
    fields.push(required(503, "added_snapshot_id", "long"));
    let count = if version == 1 { optional } else { required };
    let summary = vec![
        required(509, "contains_null", "boolean"),
        optional(518, "contains_nan", "boolean"),
        optional(510, "lower_bound", "bytes"),
        optional(511, "upper_bound", "bytes"),
    ];
    fields.extend([
        count(504, "added_files_count", "int"),
        count(505, "existing_files_count", "int"),
        count(506, "deleted_files_count", "int"),
        count(512, "added_rows_count", "long"),
        count(513, "existing_rows_count", "long"),
        count(514, "deleted_rows_count", "long"),
        optional(507, "partitions", list(508, record("r508", summary, &[]))),
        optional(519, "key_metadata", "bytes"),
    ]);
    if version > 2 {
        fields.push(optional(520, "first_row_id", "long"));
    }
    record("manifest_file", fields, unknown)
}

/// The types of a spec's values. Nothing is written under a transform that is not known.
pub(super) fn partition_types(
    table: &TableConfig,
    spec: &PartitionSpec,
) -> Result<Vec<PrimitiveType>> {
    let unknown = |name: &str| {
        Error::unsupported(format!(
            "partition field {name} has a transform or a source that icepress does not know"
        ))
    };
    spec.fields
        .iter()
        .map(|field| field.result_type(table).ok_or_else(|| unknown(&field.name)))
        .collect()
}

pub(super) fn of_partition(spec: &PartitionSpec, types: &[PrimitiveType]) -> Result<Json> {
    let fields = spec.fields.iter().zip(types).map(|(field, of_type)| {
        let name = legal_name(&field.name);
        let mut declaration = optional(
            field.field_id,
            &name,
            of_primitive(of_type, field.field_id)?,
        );
        if name != field.name {
            declaration["iceberg-field-name"] = field.name.as_str().into();
        }
        Ok(declaration)
    });
    Ok(record("r102", fields.collect::<Result<_>>()?, &[]))
}

pub(super) fn decimal_size(precision: u32) -> Result<usize> {
    Type::decimal_required_bytes(precision)
        .map(|size| size as usize)
        .or_corrupt()
}

fn of_primitive(of_type: &PrimitiveType, field_id: i32) -> Result<Json> {
    use PrimitiveType as T;
    let timestamp = |unit: &str, is_utc: bool| json!({"type": "long", "logicalType": format!("timestamp-{unit}"), "adjust-to-utc": is_utc});
    let name = format!("fixed_{field_id}");
    Ok(match of_type {
        T::Boolean => "boolean".into(),
        T::Int => "int".into(),
        T::Long => "long".into(),
        T::Float => "float".into(),
        T::Double => "double".into(),
        T::String => "string".into(),
        T::Binary => "bytes".into(),
        T::Date => json!({"type": "int", "logicalType": "date"}),
        T::Time => json!({"type": "long", "logicalType": "time-micros"}),
        T::Timestamp => timestamp("micros", false),
        T::Timestamptz => timestamp("micros", true),
        T::TimestampNs => timestamp("nanos", false),
        T::TimestamptzNs => timestamp("nanos", true),
        T::Uuid => json!({"type": "fixed", "name": name, "size": 16, "logicalType": "uuid"}),
        T::Fixed(size) => json!({"type": "fixed", "name": name, "size": size}),
        T::Decimal { precision, scale } => {
            json!({"type": "fixed", "name": name, "size": decimal_size(*precision)?, "logicalType": "decimal", "precision": precision, "scale": scale})
        }
    })
}

fn required(id: i32, name: &str, of_type: impl Into<Json>) -> Json {
    json!({"name": name, "type": of_type.into(), "field-id": id})
}

fn optional(id: i32, name: &str, of_type: impl Into<Json>) -> Json {
    json!({"name": name, "type": ["null", of_type.into()], "default": null, "field-id": id})
}

fn record(name: &str, mut fields: Vec<Json>, unknown: &[Field]) -> Json {
    fields.extend(unknown.iter().map(|field| field.declaration.clone()));
    json!({"type": "record", "name": name, "fields": fields})
}

fn list(element_id: i32, items: impl Into<Json>) -> Json {
    json!({"type": "array", "items": items.into(), "element-id": element_id})
}

fn by_id(key_id: i32, value: &str) -> Json {
    let fields = vec![
        required(key_id, "key", "int"),
        required(key_id + 1, "value", value),
    ];
    json!({"type": "array", "items": record(&format!("k{key_id}_v{}", key_id + 1), fields, &[]), "logicalType": "map"})
}
