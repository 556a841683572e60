//! The `where` option: an SQL condition that chooses whole files. A filter never removes a row, so
//! a doubt always counts as a match.
//!
//! - `condition` defines a [`Filter`].
//! - [`parse`] makes one from SQL, and `literal` reads its constants.
//! - `evaluate` decides whether a file may match, by its partition and its metrics.

mod condition;
mod evaluate;
mod literal;
pub(crate) mod parse;

pub(crate) use condition::{Comparison, Filter, Test};
