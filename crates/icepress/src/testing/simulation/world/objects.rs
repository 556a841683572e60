//! The content of the simulated object store.

use std::collections::BTreeMap;

use bytes::Bytes;

/// The location of the simulation's one table.
pub(crate) const TABLE_LOCATION: &str = "sim://lake/t";

/// The objects that exist, by location.
pub(crate) type Objects = BTreeMap<String, Object>;

#[derive(Clone, PartialEq)]
pub(crate) struct Object {
    pub content: Bytes,
    pub written_ms: i64,
}
