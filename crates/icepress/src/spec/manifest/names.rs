//! The fields of manifests and manifest lists that icepress knows, by name and id.
//!
//! A file whose Avro schema has no field ids is given them by name, as Iceberg Java does. A field
//! whose id is listed here is not carried through a rewrite as bytes, so its reader must handle it.

use super::field_ids::{data_file, field_summary, manifest_entry, manifest_file};
use crate::spec::avro::{Field, Node};

/// A field of one kind of record.
pub(super) struct KnownField {
    name: &'static str,
    id: i32,
    /// The fields of the records in this field, if it holds any.
    fields: &'static [KnownField],
}

pub(super) const OF_ENTRY: &[KnownField] = &[
    field("status", manifest_entry::STATUS),
    field("snapshot_id", manifest_entry::SNAPSHOT_ID),
    nested("data_file", manifest_entry::DATA_FILE, OF_DATA_FILE),
    field("sequence_number", manifest_entry::SEQUENCE_NUMBER),
    field("file_sequence_number", manifest_entry::FILE_SEQUENCE_NUMBER),
];

pub(super) const OF_DATA_FILE: &[KnownField] = &[
    field("file_path", data_file::FILE_PATH),
    field("file_format", data_file::FILE_FORMAT),
    field("partition", data_file::PARTITION),
    field("record_count", data_file::RECORD_COUNT),
    field("file_size_in_bytes", data_file::FILE_SIZE_IN_BYTES),
    field("block_size_in_bytes", data_file::BLOCK_SIZE_IN_BYTES),
    field("file_ordinal", data_file::FILE_ORDINAL),
    field("sort_columns", data_file::SORT_COLUMNS),
    field("column_sizes", data_file::COLUMN_SIZES),
    field("value_counts", data_file::VALUE_COUNTS),
    field("null_value_counts", data_file::NULL_VALUE_COUNTS),
    field("lower_bounds", data_file::LOWER_BOUNDS),
    field("upper_bounds", data_file::UPPER_BOUNDS),
    field("key_metadata", data_file::KEY_METADATA),
    field("split_offsets", data_file::SPLIT_OFFSETS),
    field("content", data_file::CONTENT),
    field("equality_ids", data_file::EQUALITY_IDS),
    field("nan_value_counts", data_file::NAN_VALUE_COUNTS),
    field("sort_order_id", data_file::SORT_ORDER_ID),
    field("first_row_id", data_file::FIRST_ROW_ID),
    field("referenced_data_file", data_file::REFERENCED_DATA_FILE),
    field("content_offset", data_file::CONTENT_OFFSET),
    field("content_size_in_bytes", data_file::CONTENT_SIZE_IN_BYTES),
];

pub(super) const OF_MANIFEST_FILE: &[KnownField] = &[
    field("manifest_path", manifest_file::MANIFEST_PATH),
    field("manifest_length", manifest_file::MANIFEST_LENGTH),
    field("partition_spec_id", manifest_file::PARTITION_SPEC_ID),
    field("added_snapshot_id", manifest_file::ADDED_SNAPSHOT_ID),
    field("added_files_count", manifest_file::ADDED_FILES_COUNT),
    field("existing_files_count", manifest_file::EXISTING_FILES_COUNT),
    field("deleted_files_count", manifest_file::DELETED_FILES_COUNT),
    nested("partitions", manifest_file::PARTITIONS, OF_FIELD_SUMMARY),
    field("added_rows_count", manifest_file::ADDED_ROWS_COUNT),
    field("existing_rows_count", manifest_file::EXISTING_ROWS_COUNT),
    field("deleted_rows_count", manifest_file::DELETED_ROWS_COUNT),
    field("sequence_number", manifest_file::SEQUENCE_NUMBER),
    field("min_sequence_number", manifest_file::MIN_SEQUENCE_NUMBER),
    field("content", manifest_file::CONTENT),
    field("key_metadata", manifest_file::KEY_METADATA),
    field("first_row_id", manifest_file::FIRST_ROW_ID),
    // Some writers give the counts of files these names.
    field("added_data_files_count", manifest_file::ADDED_FILES_COUNT),
    field(
        "existing_data_files_count",
        manifest_file::EXISTING_FILES_COUNT,
    ),
    field(
        "deleted_data_files_count",
        manifest_file::DELETED_FILES_COUNT,
    ),
];

const OF_FIELD_SUMMARY: &[KnownField] = &[
    field("contains_null", field_summary::CONTAINS_NULL),
    field("lower_bound", field_summary::LOWER_BOUND),
    field("upper_bound", field_summary::UPPER_BOUND),
    field("contains_nan", field_summary::CONTAINS_NAN),
];

const fn field(name: &'static str, id: i32) -> KnownField {
    nested(name, id, &[])
}

const fn nested(name: &'static str, id: i32, fields: &'static [KnownField]) -> KnownField {
    KnownField { name, id, fields }
}

/// The fields of a record that have no id, or none of the known ids.
pub(super) fn unknown_fields(fields: &[Field], known: &[KnownField]) -> Vec<Field> {
    let is_known = |field: &Field| known.iter().any(|known| field.id == Some(known.id));
    fields
        .iter()
        .filter(|field| !is_known(field))
        .cloned()
        .collect()
}

/// Whether any field of a schema, at any depth, has an id.
pub(super) fn has_ids(schema: &Node) -> bool {
    match schema {
        Node::Record(fields) => fields
            .iter()
            .any(|field| field.id.is_some() || has_ids(&field.node)),
        Node::Union(branches) => branches.iter().any(has_ids),
        Node::Array(inner) | Node::Map(inner) => has_ids(inner),
        _ => false,
    }
}

/// A schema as it is if it has any id, and else with ids for the fields whose names are known.
pub(super) fn with_ids(schema: Node, known: &[KnownField]) -> Node {
    if has_ids(&schema) {
        schema
    } else {
        assign_ids(&schema, known)
    }
}

fn assign_ids(node: &Node, known: &[KnownField]) -> Node {
    match node {
        Node::Record(fields) => {
            Node::Record(fields.iter().map(|field| assign_id(field, known)).collect())
        }
        Node::Union(branches) => Node::Union(
            branches
                .iter()
                .map(|branch| assign_ids(branch, known))
                .collect(),
        ),
        Node::Array(item) => Node::Array(assign_ids(item, known).into()),
        other => other.clone(),
    }
}

fn assign_id(field: &Field, known: &[KnownField]) -> Field {
    let mut assigned = field.clone();
    if let Some(known) = known.iter().find(|known| known.name == field.name) {
        assigned.id = Some(known.id);
        assigned.node = assign_ids(&field.node, known.fields);
    }
    assigned
}
