//! A table as one metadata file describes it.
//!
//! The file is kept as it was read and patched to commit, so that whatever icepress does not
//! understand passes through. The typed fields are only a view of it.

mod document;
mod load;
mod new_snapshot;
pub(crate) mod owner;
mod snapshot;
mod statistics;
pub(crate) mod table_locations;
mod table_metadata;
pub(crate) mod unpublished;

pub(crate) use document::Document;
pub(crate) use new_snapshot::NewSnapshot;
pub(crate) use snapshot::{MAIN, Snapshot, SnapshotRef};
pub(crate) use table_metadata::{STATISTICS, TableMetadata};
