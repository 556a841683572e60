//! Planning: from a snapshot to chunks of work.
//!
//! A *candidate* is a file that some rule picks out. A partition's candidates are packed into
//! *file groups*, which are judged as Iceberg Java judges them, and cut into *chunks* that each fit
//! one invocation.

mod choice;
mod chunks;
mod cluster;
mod draft;
mod limits;
mod pack;
mod select;
mod survey;

pub(crate) use choice::Choice;
pub use draft::DraftPlan;
pub(crate) use pack::size_objection;
