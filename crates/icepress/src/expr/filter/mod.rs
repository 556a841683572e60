//! The `where` option: an SQL condition that chooses whole files. A filter never removes a row, so
//! a doubt always counts as a match.
//!
//! - `condition` defines a [`Filter`].
//! - [`parse`] makes one from SQL, and `literal` reads its constants. `relative` works out
//!   times such as `now() - INTERVAL 1 DAY`, and `partition_field` takes partition fields by name.
//! - `evaluate` decides whether a file may match, by its partition and its metrics.

mod condition;
mod evaluate;
mod literal;
pub(crate) mod parse;
mod partition_field;
mod relative;

pub(crate) use condition::{Comparison, Filter, Test};
