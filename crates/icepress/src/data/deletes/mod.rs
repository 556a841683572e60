//! Row-level deletes: which apply to a data file, and which rows they remove.
//!
//! *Positional* deletes are position delete files and deletion vectors together. A position delete
//! file is *shared* if its entry does not tie it to one data file, so that it may name any file of
//! its partition.
//!
//! - `index` finds the delete files that apply to a data file.
//! - [`position`] reads and writes positional deletes, and [`vector`] encodes deletion vectors.
//! - [`equality`] finds the rows that equality deletes match, using the hash sets of `keys`.
//! - `expired` finds the rows that row retention removes.
//! - `liveness` decides which delete files are still needed.
//! - `lost_positions` notices position deletes that a later snapshot no longer has.
//!
//! A position delete file applies to data files whose sequence number is at most its own, unless
//! they have a deletion vector. An equality delete file applies only to data files whose sequence
//! number is lower than its own. See <https://iceberg.apache.org/spec/#scan-planning>.

pub(crate) mod equality;
mod expired;
mod index;
mod keys;
mod liveness;
mod lost_positions;
pub(crate) mod position;
pub(crate) mod vector;

pub(crate) use expired::RowCutoff;
pub(crate) use index::{DeleteIndex, DeleteUnion, EqualitySubset};
pub(crate) use liveness::Liveness;
pub(crate) use lost_positions::LostPositions;
