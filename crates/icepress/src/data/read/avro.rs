//! Decodes Avro data and delete files.

use arrow_avro::reader::ReaderBuilder;

use super::batches::{Batches, SEQUENTIAL_STEP_ROWS, join_steps};
use super::source::Source;
use super::stored_column::{ColumnResolver, FieldIds, StoredColumn};
use crate::runtime::error::{OrCorrupt, Result};
use crate::spec::avro::Node;

/// Starts to read a file. Returns its top-level columns and its rows.
pub(super) fn open(
    source: &Source,
    resolver: &ColumnResolver,
) -> Result<(Vec<StoredColumn>, Batches)> {
    let stream = source.for_sequential_reads().stream(0);
    let reader = ReaderBuilder::new()
        .with_batch_size(SEQUENTIAL_STEP_ROWS)
        .build(stream)
        .or_corrupt()?;

    let schema_text = reader.avro_header().get("avro.schema").unwrap_or_default();
    let schema = serde_json::from_slice(schema_text).or_corrupt()?;
    let ids = ids_of_children(&Node::parse(&schema)?);
    let columns = StoredColumn::of_file(reader.schema().fields(), &ids, resolver)?;

    Ok((columns, join_steps(reader.map(OrCorrupt::or_corrupt))))
}

/// The field ids below a type. Only the fields of records have ids of their own.
fn ids_of_children(node: &Node) -> Vec<FieldIds> {
    match node.present() {
        Node::Record(fields) => fields
            .iter()
            .map(|field| ids_of(field.id, &field.node))
            .collect(),
        Node::Array(element) => vec![ids_of(None, element)],
        Node::Map(value) => {
            let key = FieldIds::default();
            vec![key, ids_of(None, value)]
        }
        _ => Vec::new(),
    }
}

fn ids_of(id: Option<i32>, node: &Node) -> FieldIds {
    FieldIds {
        id,
        children: ids_of_children(node),
    }
}
