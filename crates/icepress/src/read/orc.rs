//! ORC files.

use std::io::Read;
use std::sync::Arc;

use arrow_schema::Schema;
use orc_rust::ArrowReaderBuilder;
use orc_rust::compression::{Compression, Decompressor};
use orc_rust::proto::{Footer, PostScript, Type, r#type::Kind};
use prost::Message;

use super::shape::{Hints, Ids, Shape};
use super::source::Source;
use super::{BATCH_ROWS, Batches};
use crate::error::{Error, OrCorrupt, Result};

pub(super) fn open(source: &Source, hints: &Hints) -> Result<(Vec<Shape>, Batches)> {
    let builder = ArrowReaderBuilder::try_new(source.part(1, 1, u64::MAX)).or_corrupt()?;
    let types = stored_types(source, builder.file_metadata().compression())?;
    if types.iter().any(|stored| stored.kind() == Kind::Char) {
        return Err(Error::unsupported("the file has an ORC char column, whose padding readers treat differently"));
    }
    let shapes = Shape::of_file(builder.schema().fields(), &ids_of(&types, 0)?.children, hints)?;
    let fields: Vec<_> = shapes.iter().map(|shape| shape.with_units(hints, &|_| true)).collect();
    let reader = builder.with_schema(Arc::new(Schema::new(fields))).with_batch_size(BATCH_ROWS as usize / 4).build();
    Ok((shapes, Box::new(reader.map(OrCorrupt::or_corrupt))))
}

/// The footer's list of types. The ORC reader leaves out their attributes, where Iceberg keeps ids.
fn stored_types(source: &Source, compression: Option<Compression>) -> Result<Vec<Type>> {
    let mut end = source.end();
    let mut previous = |length: u64| {
        end = end.checked_sub(length).ok_or_else(|| Error::corrupt("the footer is longer than the file"))?;
        source.exactly(end, length).or_corrupt()
    };
    let postscript_length = previous(1)?[0];
    let postscript = PostScript::decode(previous(postscript_length.into())?).or_corrupt()?;
    let mut footer = Vec::new();
    Decompressor::new(previous(postscript.footer_length())?, compression, Vec::new())
        .read_to_end(&mut footer)
        .or_corrupt()?;
    Ok(Footer::decode(footer.as_slice()).or_corrupt()?.types)
}

fn ids_of(types: &[Type], at: usize) -> Result<Ids> {
    let stored = types.get(at).filter(|stored| stored.subtypes.iter().all(|&child| child as usize > at));
    let stored = stored.ok_or_else(|| Error::corrupt("the file's types do not form a tree"))?;
    let id =
        stored.attributes.iter().find(|pair| pair.key() == "iceberg.id").and_then(|pair| pair.value().parse().ok());
    Ok(Ids { id, children: stored.subtypes.iter().map(|&child| ids_of(types, child as usize)).collect::<Result<_>>()? })
}
