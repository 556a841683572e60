//! Positional deletes: position delete files and deletion vectors.
//!
//! - `reader` reads both kinds, and can keep what it has read.
//! - `writer` writes the deletes of one data file, in the kind that the table's version calls for.
//! - `schema` has the columns of a position delete file.

mod reader;
mod schema;
mod writer;

pub(crate) use reader::{PositionCache, PositionReader};
pub(crate) use writer::{location_for, uses_vectors, write};
