//! Committing a compaction: from a plan's results to one snapshot.
//!
//! - [`results`] collects what the chunks published, and checks it once.
//! - [`committer`] is the [`Change`](crate::transaction::Change) that the commit loop is given. On
//!   each attempt, [`validate`] holds the results against what writers have done since the plan,
//!   with the help of [`position_changes`]. [`change`] works out the files to add and to remove,
//!   and [`summary`] describes them.
//! - [`conclusion`] turns the outcome into a report, and [`commit_plan`] joins all of these.
//! - [`rehearse`] commits made-up results, for a dry run.
//!
//! A *group* is one chunk, or all the chunks that share an input file. A group is committed or
//! left out as a whole, and one that is left out holds back no other.

mod change;
mod commit_plan;
mod committer;
mod conclusion;
mod position_changes;
pub(crate) mod rehearse;
pub(crate) mod results;
mod summary;
mod validate;

pub(super) use commit_plan::{CommittedFiles, commit_plan};
pub(super) use committer::CommitMode;
