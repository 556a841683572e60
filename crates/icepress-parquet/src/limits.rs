//! The most that a file may claim. Each limit is far above real use, and bounds what a damaged file
//! can cost.

use parquet::errors::Result;

use crate::error::damaged;

/// The size of the largest footer that is read.
pub const MAX_FOOTER_BYTES: usize = 256 << 20;
pub(crate) const MAX_SCHEMA_DEPTH: usize = 160;
pub(crate) const MAX_ROW_GROUP_ROWS: usize = 1 << 31;
pub(crate) const MAX_HEADER_BYTES: usize = 16 << 20;
/// The size of the largest page, once it is decompressed and its delta encoding is undone.
const MAX_PAGE_BYTES: usize = 512 << 20;
const MAX_PAGE_VALUES: usize = 1 << 26;

/// Returns `amount`, or fails if it is over `limit`. The error calls the amount `what`.
#[inline]
pub(crate) fn check(what: &str, amount: usize, limit: usize) -> Result<usize> {
    if amount <= limit {
        Ok(amount)
    } else {
        damaged(&format!("{what}, {amount}, is over the limit of {limit}"))
    }
}

/// Returns `bytes`, or fails if no page may be that large.
#[inline]
pub(crate) fn check_page_size(bytes: usize) -> Result<usize> {
    check("a page's size", bytes, MAX_PAGE_BYTES)
}

/// Returns `values`, or fails if no page may hold that many.
#[inline]
pub(crate) fn check_page_values(values: usize) -> Result<usize> {
    check("a page's value count", values, MAX_PAGE_VALUES)
}
