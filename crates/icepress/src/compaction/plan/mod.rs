//! Planning: from a snapshot to chunks of work.
//!
//! A *candidate* is a file that some rule picks out. A partition's candidates are packed into
//! *file groups*, which are judged as Iceberg Java judges them, and cut into *chunks* that each fit
//! one invocation. A group is either rewritten, or is *deletes only*: its files are read only to
//! retire equality deletes or to merge position deletes.
//!
//! `draft` makes a [`DraftPlan`] with the other parts, in this order:
//!
//! 1. `survey` reads the snapshot, and asks `select` whether each data file is a candidate. A
//!    caller can narrow the files with a [`Choice`].
//! 2. `pack` makes the file groups. If rows are to be sorted, `cluster` tells it which files
//!    overlap.
//! 3. `limits` takes as many groups as one round allows, and has `chunks` cut them up.
//!
//! Planning writes nothing. The files of a chunk are all in one partition, and two chunks share a
//! file only if both are pieces of it.

mod choice;
mod chunks;
mod cluster;
mod draft;
mod limits;
mod pack;
#[cfg(test)]
mod samples;
mod select;
mod survey;

pub(crate) use choice::Choice;
pub use draft::DraftPlan;
pub(crate) use pack::size_objection;
