//! Committing a change to a table.

pub(crate) mod metadata_update;
pub(crate) mod publish;
mod replacement;
pub(crate) mod snapshot_writer;
pub(crate) mod summary;
