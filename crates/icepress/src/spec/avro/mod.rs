//! As much of Avro as manifests need. Fields are found by id, and those that icepress does not
//! know are carried as bytes, neither of which a general Avro library does.
//!
//! - [`schema`] parses the schema with which a file was written.
//! - [`decode`] and [`encode`] are the binary encoding of values.
//! - [`container`] is the file around the values: a header, and compressed blocks of records.
//! - [`memo`] keeps the last few schemas, so that each is parsed or built only once.
//!
//! Input is not trusted. Every size and count that a file claims is held to the data that is
//! there, or to a limit in [`crate::runtime::limits`].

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
