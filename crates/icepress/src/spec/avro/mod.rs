//! As much of Avro as manifests need. Fields are found by id, and those that icepress does not
//! know are carried as bytes, neither of which a general Avro library does.

mod container;
mod decode;
mod encode;
mod memo;
mod schema;

pub(crate) use container::{ContainerReader, ContainerWriter};
pub(crate) use decode::Decoder;
pub(crate) use encode::Encoder;
pub(crate) use memo::Memo;
pub(crate) use schema::{Field, Node, legal_name};
