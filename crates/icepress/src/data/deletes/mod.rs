//! Row-level deletes: which apply to a data file, and which rows they remove.
//!
//! *Positional* deletes are position delete files and deletion vectors together.

pub(crate) mod equality;
mod index;
mod keys;
mod liveness;
pub(crate) mod position;
pub(crate) mod vector;

pub(crate) use index::DeleteIndex;
pub(crate) use liveness::Liveness;
