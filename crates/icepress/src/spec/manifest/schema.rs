//! The Avro schemas of the manifests and lists that icepress writes.
//!
//! The order of fields here is the order in which `write` and `list` encode them.

use std::sync::Arc;

use iceberg::spec::{PrimitiveType, Type};
use serde_json::{Value as Json, json};

use super::field_ids::{data_file, field_summary, manifest_entry, manifest_file};
use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::spec::avro::{Field, Memo, legal_name};
use crate::spec::config::{PartitionSpec, TableConfig};
use crate::spec::value::UUID_BYTES;

static SCHEMA_TEXTS: Memo<Arc<str>> = Memo::new();

/// The fields of a manifest that icepress does not know. They are written after the known ones.
#[derive(Clone, Default)]
pub(crate) struct UnknownFields {
    pub in_entry: Vec<Field>,
    pub in_file: Vec<Field>,
}

impl UnknownFields {
    /// A text that is equal for fields that were declared alike.
    pub(crate) fn declarations(&self) -> String {
        format!(
            "{} {}",
            declarations(&self.in_entry),
            declarations(&self.in_file)
        )
    }
}

/// The schema of a manifest, as text. `partition` comes from [`of_partition`].
pub(super) fn of_entry(version: u8, partition: Json, unknown: &UnknownFields) -> Result<Arc<str>> {
    let key = format!("entry {version} {partition} {}", unknown.declarations());
    SCHEMA_TEXTS.get(&key, || {
        let file = data_file_record(version, partition, &unknown.in_file);
        let entry = entry_record(version, file, &unknown.in_entry);
        Ok(entry.to_string().into())
    })
}

/// The schema of a manifest list, as text.
pub(super) fn of_list(version: u8, unknown: &[Field]) -> Result<Arc<str>> {
    let key = format!("list {version} {}", declarations(unknown));
    SCHEMA_TEXTS.get(&key, || {
        Ok(manifest_file_record(version, unknown).to_string().into())
    })
}

fn declarations(fields: &[Field]) -> String {
    fields
        .iter()
        .map(|field| field.declaration.to_string())
        .collect()
}

fn entry_record(version: u8, file: Json, unknown: &[Field]) -> Json {
    let mut fields = vec![required(manifest_entry::STATUS, "status", "int")];
    if version == 1 {
        fields.push(required(manifest_entry::SNAPSHOT_ID, "snapshot_id", "long"));
    } else {
        fields.extend([
            optional(manifest_entry::SNAPSHOT_ID, "snapshot_id", "long"),
            optional(manifest_entry::SEQUENCE_NUMBER, "sequence_number", "long"),
            optional(
                manifest_entry::FILE_SEQUENCE_NUMBER,
                "file_sequence_number",
                "long",
            ),
        ]);
    }
    fields.push(required(manifest_entry::DATA_FILE, "data_file", file));
    record("manifest_entry", fields, unknown)
}

fn data_file_record(version: u8, partition: Json, unknown: &[Field]) -> Json {
    use data_file as id;
    let mut fields = Vec::new();
    if version >= 2 {
        fields.push(required(id::CONTENT, "content", "int"));
    }
    fields.extend([
        required(id::FILE_PATH, "file_path", "string"),
        required(id::FILE_FORMAT, "file_format", "string"),
        required(id::PARTITION, "partition", partition),
        required(id::RECORD_COUNT, "record_count", "long"),
        required(id::FILE_SIZE_IN_BYTES, "file_size_in_bytes", "long"),
    ]);
    if version == 1 {
        fields.push(required(
            id::BLOCK_SIZE_IN_BYTES,
            "block_size_in_bytes",
            "long",
        ));
    }
    fields.extend(metrics_fields());
    fields.push(optional(id::KEY_METADATA, "key_metadata", "bytes"));

    let split_offsets = list(id::SPLIT_OFFSETS_ELEMENT, "long");
    fields.push(optional(id::SPLIT_OFFSETS, "split_offsets", split_offsets));
    if version >= 2 {
        let equality_ids = list(id::EQUALITY_IDS_ELEMENT, "int");
        fields.push(optional(id::EQUALITY_IDS, "equality_ids", equality_ids));
    }
    fields.push(optional(id::SORT_ORDER_ID, "sort_order_id", "int"));
    if version >= 3 {
        fields.push(optional(id::FIRST_ROW_ID, "first_row_id", "long"));
    }
    if version >= 2 {
        fields.push(optional(
            id::REFERENCED_DATA_FILE,
            "referenced_data_file",
            "string",
        ));
    }
    if version >= 3 {
        fields.extend([
            optional(id::CONTENT_OFFSET, "content_offset", "long"),
            optional(id::CONTENT_SIZE_IN_BYTES, "content_size_in_bytes", "long"),
        ]);
    }
    nested_record(manifest_entry::DATA_FILE, fields, unknown)
}

fn metrics_fields() -> Vec<Json> {
    use data_file as id;
    let sizes = int_map(id::COLUMN_SIZES_KEY, id::COLUMN_SIZES_VALUE, "long");
    let values = int_map(id::VALUE_COUNTS_KEY, id::VALUE_COUNTS_VALUE, "long");
    let nulls = int_map(
        id::NULL_VALUE_COUNTS_KEY,
        id::NULL_VALUE_COUNTS_VALUE,
        "long",
    );
    let nans = int_map(id::NAN_VALUE_COUNTS_KEY, id::NAN_VALUE_COUNTS_VALUE, "long");
    let lower = int_map(id::LOWER_BOUNDS_KEY, id::LOWER_BOUNDS_VALUE, "bytes");
    let upper = int_map(id::UPPER_BOUNDS_KEY, id::UPPER_BOUNDS_VALUE, "bytes");
    vec![
        optional(id::COLUMN_SIZES, "column_sizes", sizes),
        optional(id::VALUE_COUNTS, "value_counts", values),
        optional(id::NULL_VALUE_COUNTS, "null_value_counts", nulls),
        optional(id::NAN_VALUE_COUNTS, "nan_value_counts", nans),
        optional(id::LOWER_BOUNDS, "lower_bounds", lower),
        optional(id::UPPER_BOUNDS, "upper_bounds", upper),
    ]
}

fn manifest_file_record(version: u8, unknown: &[Field]) -> Json {
    use manifest_file as id;
    let mut fields = vec![
        required(id::MANIFEST_PATH, "manifest_path", "string"),
        required(id::MANIFEST_LENGTH, "manifest_length", "long"),
        required(id::PARTITION_SPEC_ID, "partition_spec_id", "int"),
    ];
    if version >= 2 {
        fields.extend([
            required(id::CONTENT, "content", "int"),
            required(id::SEQUENCE_NUMBER, "sequence_number", "long"),
            required(id::MIN_SEQUENCE_NUMBER, "min_sequence_number", "long"),
        ]);
    }
    fields.push(required(id::ADDED_SNAPSHOT_ID, "added_snapshot_id", "long"));

    let count = if version == 1 { optional } else { required };
    fields.extend([
        count(id::ADDED_FILES_COUNT, "added_files_count", "int"),
        count(id::EXISTING_FILES_COUNT, "existing_files_count", "int"),
        count(id::DELETED_FILES_COUNT, "deleted_files_count", "int"),
        count(id::ADDED_ROWS_COUNT, "added_rows_count", "long"),
        count(id::EXISTING_ROWS_COUNT, "existing_rows_count", "long"),
        count(id::DELETED_ROWS_COUNT, "deleted_rows_count", "long"),
    ]);

    let summaries = list(id::PARTITIONS_ELEMENT, field_summary_record());
    fields.push(optional(id::PARTITIONS, "partitions", summaries));
    fields.push(optional(id::KEY_METADATA, "key_metadata", "bytes"));
    if version >= 3 {
        fields.push(optional(id::FIRST_ROW_ID, "first_row_id", "long"));
    }
    record("manifest_file", fields, unknown)
}

fn field_summary_record() -> Json {
    let fields = vec![
        required(field_summary::CONTAINS_NULL, "contains_null", "boolean"),
        optional(field_summary::CONTAINS_NAN, "contains_nan", "boolean"),
        optional(field_summary::LOWER_BOUND, "lower_bound", "bytes"),
        optional(field_summary::UPPER_BOUND, "upper_bound", "bytes"),
    ];
    nested_record(manifest_file::PARTITIONS_ELEMENT, fields, &[])
}

/// The types of a spec's values. Nothing is written under a transform that is not known.
pub(super) fn partition_types(
    table: &TableConfig,
    spec: &PartitionSpec,
) -> Result<Vec<PrimitiveType>> {
    let mut types = Vec::new();
    for field in &spec.fields {
        let Some(of_type) = field.result_type(table) else {
            return Err(Error::unsupported(format!(
                "partition field {} has a transform or a source that icepress does not know",
                field.name
            )));
        };
        types.push(of_type);
    }
    Ok(types)
}

/// The Avro type of a spec's partitions. `types` comes from [`partition_types`].
pub(super) fn of_partition(spec: &PartitionSpec, types: &[PrimitiveType]) -> Result<Json> {
    let mut fields = Vec::new();
    for (field, of_type) in spec.fields.iter().zip(types) {
        let name = legal_name(&field.name);
        let avro_type = of_primitive(of_type, field.field_id)?;
        let mut declaration = optional(field.field_id, &name, avro_type);
        if name != field.name {
            declaration["iceberg-field-name"] = field.name.as_str().into();
        }
        fields.push(declaration);
    }
    Ok(nested_record(data_file::PARTITION, fields, &[]))
}

/// The size of the fixed in which Avro holds a decimal of this precision.
pub(super) fn decimal_size(precision: u32) -> Result<usize> {
    let size = Type::decimal_required_bytes(precision).or_corrupt()?;
    Ok(size as usize)
}

fn of_primitive(of_type: &PrimitiveType, field_id: i32) -> Result<Json> {
    use PrimitiveType as T;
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
        T::Timestamp | T::Timestamptz => json!({
            "type": "long",
            "logicalType": "timestamp-micros",
            "adjust-to-utc": *of_type == T::Timestamptz,
        }),
        T::TimestampNs | T::TimestamptzNs => json!({
            "type": "long",
            "logicalType": "timestamp-nanos",
            "adjust-to-utc": *of_type == T::TimestamptzNs,
        }),
        T::Uuid => json!({
            "type": "fixed",
            "name": name,
            "size": UUID_BYTES,
            "logicalType": "uuid",
        }),
        T::Fixed(size) => json!({"type": "fixed", "name": name, "size": size}),
        T::Decimal { precision, scale } => json!({
            "type": "fixed",
            "name": name,
            "size": decimal_size(*precision)?,
            "logicalType": "decimal",
            "precision": precision,
            "scale": scale,
        }),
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

/// A record within another, which is named after the id of the field or element that holds it.
fn nested_record(id: i32, fields: Vec<Json>, unknown: &[Field]) -> Json {
    record(&format!("r{id}"), fields, unknown)
}

fn list(element_id: i32, items: impl Into<Json>) -> Json {
    json!({"type": "array", "items": items.into(), "element-id": element_id})
}

/// A map whose keys are ints. Avro's own maps have strings for keys, so it is an array of records.
fn int_map(key_id: i32, value_id: i32, value_type: &str) -> Json {
    let fields = vec![
        required(key_id, "key", "int"),
        required(value_id, "value", value_type),
    ];
    let items = record(&format!("k{key_id}_v{value_id}"), fields, &[]);
    json!({"type": "array", "items": items, "logicalType": "map"})
}
