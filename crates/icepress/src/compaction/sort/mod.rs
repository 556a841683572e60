//! Putting rows in an order, and measuring how far a table's files are from it.
//!
//! Sorting rows:
//!
//! - [`keys`] gives each row a key, whose bytes compare as the order says that the rows do. It
//!   builds on [`row_format`], and for a z-order on [`ranks`]. A Hilbert order is a z-order of
//!   ranks that [`hilbert`] has transformed.
//! - [`key_prefix`] turns the start of a key into a number, which is quicker to compare.
//! - [`sorter`] sorts rows by their keys, within a memory and a disk budget.
//! - [`row_map`] records where each row went, for the commit.
//!
//! Judging files by their manifest entries alone:
//!
//! - [`span`] is the range that a file covers in one field of the order.
//! - [`key_range`] joins those of all fields, and tells whether two files overlap.
//! - [`overlap_stats`] sums that up for a snapshot.
//!
//! Invariants:
//!
//! - Rows with equal keys keep their order.
//! - Each row that enters a sort comes out exactly once. The row map's recorder checks that.
//! - The keys of a z-order depend on a sample, so only those of one pass can be compared.

mod hilbert;
mod key_prefix;
mod key_range;
mod keys;
mod overlap_stats;
mod ranks;
mod row_format;
pub(crate) mod row_map;
pub(crate) mod sorter;
mod span;

pub(crate) use key_range::KeyRange;
pub(crate) use keys::KeyEncoder;
pub(crate) use overlap_stats::OverlapStats;
pub(crate) use ranks::Sample;
