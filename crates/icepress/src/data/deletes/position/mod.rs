//! Positional deletes: position delete files and deletion vectors.
//!
//! - `reader` reads both kinds, and can keep what it has read.
//! - `of_files` gathers the positions of each of several data files.
//! - `writer` writes the deletes of one data file, in the kind that the table's version calls for.
//! - `schema` has the columns of a position delete file.

mod of_files;
mod reader;
mod schema;
mod writer;

pub(crate) use of_files::of_each;
pub(crate) use reader::{PositionCache, PositionReader};
pub(crate) use writer::{location_for, uses_vectors, write};
