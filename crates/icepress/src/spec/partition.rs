//! The partition that a file belongs to.

use serde::{Deserialize, Serialize};

use super::value::Value;

/// A spec's id and a value for each of its fields. Equal values under two specs are two partitions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Partition {
    pub spec_id: i32,
    pub values: Vec<Option<Value>>,
}
