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
//!    caller can narrow the files with a [`Choice`], or replace the rules with a [`Target`].
//!    `activity` notes which partitions are in use, and `holders` which files keep equality deletes
//!    alive.
//! 2. `round` decides whether to rewrite, or to have `conversion` plan that of equality deletes.
//!    Either way, `cold` finds the files that it costs extra to read.
//! 3. `pack` makes the file groups. Under the economical rules, `tiers` tells it which small files
//!    to merge. If rows are to be sorted, `cluster` tells it which files overlap.
//! 4. `limits` takes as many groups as one round allows, and has `chunks` cut them up.
//!
//! Planning writes nothing. The files of a chunk are all in one partition, and two chunks share a
//! file only if both are pieces of it.

mod activity;
mod choice;
mod chunks;
mod cluster;
mod cold;
mod conversion;
mod draft;
mod holders;
mod limits;
mod overlay;
mod pack;
mod round;
#[cfg(test)]
mod samples;
mod select;
mod survey;
mod target;
mod tiers;

pub(crate) use choice::Choice;
pub use draft::DraftPlan;
pub(crate) use draft::Request;
pub(crate) use pack::size_objection;
pub(crate) use round::Priority;
pub(crate) use target::Target;
