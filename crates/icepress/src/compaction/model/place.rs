//! The order in which data files are examined for equality deletes. This is a stored format.

use std::fmt;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

use crate::spec::manifest::DataFile;

/// A file's place in an order that is the same in every run, and keeps each partition together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Place(u128);

impl Place {
    pub(crate) fn of(file: &DataFile) -> Self {
        let mut partition_hash = file.partition.spec_id as u64;
        for value in &file.partition.values {
            let bytes = value.as_ref().map(|value| value.0.as_slice());
            partition_hash = XxHash64::oneshot(partition_hash, bytes.unwrap_or_default());
        }
        let path_hash = XxHash64::oneshot(0, file.path.as_bytes());
        Self(u128::from(partition_hash) << 64 | u128::from(path_hash))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:032x}", self.0)
    }
}

impl From<Place> for String {
    fn from(place: Place) -> Self {
        place.to_string()
    }
}

impl TryFrom<String> for Place {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u128::from_str_radix(&text, 16).map(Self)
    }
}
