//! The most that a file may claim. Each is far above real use, and bounds what a damaged file can cost.

use crate::{Result, damaged};

/// The size of a footer.
pub const MAX_FOOTER_BYTES: usize = 256 << 20;
pub(crate) const MAX_SCHEMA_DEPTH: usize = 128;
pub(crate) const MAX_ROW_GROUP_ROWS: usize = 1 << 31;
pub(crate) const MAX_HEADER_BYTES: usize = 16 << 20;
/// Decompressed, and with delta encodings undone.
pub(crate) const MAX_PAGE_BYTES: usize = 512 << 20;
pub(crate) const MAX_PAGE_VALUES: usize = 1 << 26;

#[inline]
pub(crate) fn check(what: &str, amount: usize, limit: usize) -> Result<usize> {
    if amount <= limit {
        Ok(amount)
    } else {
        damaged(&format!("{what}, {amount}, is over the limit of {limit}"))
    }
}
