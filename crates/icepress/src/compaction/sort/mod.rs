//! Putting rows in an order, and measuring how far a table's files are from it.

mod keys;
mod overlap;
mod ranks;
pub(crate) mod row_map;
pub(crate) mod sorter;

pub(crate) use keys::Keys;
pub(crate) use overlap::{KeyRange, OverlapStats};
pub(crate) use ranks::Sample;
