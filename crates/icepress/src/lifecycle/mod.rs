//! The steps that look after a table's data over its life. Each is off until an option asks for it.
//!
//! - [`expire_rows`] removes the rows that are past their retention. It is the one step that
//!   changes rows.
//! - [`erase`] rewrites the files that hold deleted rows, and reports where those are still stored.
//! - [`tag`] makes restore points.
//! - [`recompress`] compresses quiet partitions harder.
//! - [`statistics`] counts distinct values for query planners.
//!
//! Each is a [`CleanupStep`](crate::cleanup::CleanupStep), and [`steps`] has their order. None
//! deletes a file that a snapshot has had: that is left to expiry. They share [`rewrite`], which
//! has compaction's code replace data files, and [`edit`], which commits a change to manifests
//! alone. A run takes [`notes`] for two of them before it expires snapshots.
//!
//! What they remember is in the table's state folder:
//!
//! ```text
//! rows.json, erasure.json, cold.json, statistics.json    checkpoints
//! plans/<step>/                                          a rewrite that a deadline interrupted
//! ```

mod edit;
mod erase;
mod expire_rows;
mod notes;
mod recompress;
mod rewrite;
mod statistics;
mod steps;
mod tag;

pub(crate) use erase::{Erase, is_deletion};
pub(crate) use expire_rows::ExpireRows;
pub(crate) use notes::TakeNotes;
pub(crate) use recompress::Recompress;
pub(crate) use statistics::Statistics;
pub(crate) use steps::LIFECYCLE_STEPS;
pub(crate) use tag::Tag;

const DAY_MS: i64 = 86_400_000;
