//! Gives field ids to a manifest or a list whose Avro schema has none, as Iceberg Java does: by the fields' names.

use crate::spec::avro::{Field, Node};

/// The fields of one kind of record: each one's name, its id, and the fields of the records in it.
pub(super) struct Names(&'static [(&'static str, i32, Names)]);

const NONE: Names = Names(&[]);

pub(super) const OF_ENTRY: Names = Names(&[
    ("status", 0, NONE),
    ("snapshot_id", 1, NONE),
    ("data_file", 2, OF_DATA_FILE),
    ("sequence_number", 3, NONE),
    ("file_sequence_number", 4, NONE),
]);

const OF_DATA_FILE: Names = Names(&[
    ("file_path", 100, NONE),
    ("file_format", 101, NONE),
    ("partition", 102, NONE),
    ("record_count", 103, NONE),
    ("file_size_in_bytes", 104, NONE),
    ("block_size_in_bytes", 105, NONE),
    ("file_ordinal", 106, NONE),
    ("sort_columns", 107, NONE),
    ("column_sizes", 108, NONE),
    ("value_counts", 109, NONE),
    ("null_value_counts", 110, NONE),
    ("lower_bounds", 125, NONE),
    ("upper_bounds", 128, NONE),
    ("key_metadata", 131, NONE),
    ("split_offsets", 132, NONE),
    ("content", 134, NONE),
    ("equality_ids", 135, NONE),
    ("nan_value_counts", 137, NONE),
    ("sort_order_id", 140, NONE),
    ("first_row_id", 142, NONE),
    ("referenced_data_file", 143, NONE),
    ("content_offset", 144, NONE),
    ("content_size_in_bytes", 145, NONE),
]);

pub(super) const OF_LISTED_MANIFEST: Names = Names(&[
    ("manifest_path", 500, NONE),
    ("manifest_length", 501, NONE),
    ("partition_spec_id", 502, NONE),
    ("added_snapshot_id", 503, NONE),
    ("added_files_count", 504, NONE),
    ("added_data_files_count", 504, NONE),
    ("existing_files_count", 505, NONE),
    ("existing_data_files_count", 505, NONE),
    ("deleted_files_count", 506, NONE),
    ("deleted_data_files_count", 506, NONE),
    ("partitions", 507, OF_SUMMARY),
    ("added_rows_count", 512, NONE),
    ("existing_rows_count", 513, NONE),
    ("deleted_rows_count", 514, NONE),
    ("sequence_number", 515, NONE),
    ("min_sequence_number", 516, NONE),
    ("content", 517, NONE),
    ("key_metadata", 519, NONE),
    ("first_row_id", 520, NONE),
]);

const OF_SUMMARY: Names = Names(&[
    ("contains_null", 509, NONE),
    ("lower_bound", 510, NONE),
    ("upper_bound", 511, NONE),
    ("contains_nan", 518, NONE),
]);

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

impl Names {
    /// The schema as it is if it has any id, and else with the ids of these names.
    pub(super) fn complete(&self, schema: Node) -> Node {
        if has_ids(&schema) {
            schema
        } else {
            self.assign(&schema)
        }
    }

    fn assign(&self, node: &Node) -> Node {
        let assign_field =
            |field: &Field| match self.0.iter().find(|(name, ..)| *name == field.name) {
                Some((_, id, inner)) => Field {
                    id: Some(*id),
                    node: inner.assign(&field.node),
                    ..field.clone()
                },
                None => field.clone(),
            };
        match node {
            Node::Record(fields) => Node::Record(fields.iter().map(assign_field).collect()),
            Node::Union(branches) => {
                Node::Union(branches.iter().map(|branch| self.assign(branch)).collect())
            }
            Node::Array(item) => Node::Array(self.assign(item).into()),
            other => other.clone(),
        }
    }
}
