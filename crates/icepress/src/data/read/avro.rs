//! Avro data and delete files.

use arrow_avro::reader::ReaderBuilder;

use super::shape::{ColumnResolver, Ids, Shape};
use super::source::Source;
use super::{BATCH_ROWS, Batches};
use crate::runtime::error::{OrCorrupt, Result};
use crate::spec::avro::Node;

pub(super) fn open(source: &Source, hints: &ColumnResolver) -> Result<(Vec<Shape>, Batches)> {
    let stream = source.part(1, 1, u64::MAX).stream(0);
    let reader = ReaderBuilder::new()
        .with_batch_size(BATCH_ROWS as usize / 4)
        .build(stream)
        .or_corrupt()?;
    let schema =
        serde_json::from_slice(reader.avro_header().get("avro.schema").unwrap_or_default())
            .or_corrupt()?;
    let shapes = Shape::of_file(
        reader.schema().fields(),
        &children_of(&Node::parse(&schema)?),
        hints,
    )?;
    Ok((shapes, Box::new(reader.map(OrCorrupt::or_corrupt))))
}

fn children_of(node: &Node) -> Vec<Ids> {
    let unnamed = |node| Ids {
        id: None,
        children: children_of(node),
    };
    match node.present() {
        Node::Record(fields) => fields
            .iter()
            .map(|field| Ids {
                id: field.id,
                children: children_of(&field.node),
            })
            .collect(),
        Node::Array(item) => vec![unnamed(item)],
        Node::Map(value) => vec![Ids::default(), unnamed(value)],
        _ => Vec::new(),
    }
}
