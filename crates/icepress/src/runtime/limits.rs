//! The most that untrusted input may claim. Each is far above real use, and bounds what a damaged file can cost.
//! The limits on Parquet files are in `icepress-parquet`.

use std::io::Read;

use super::error::{Error, OrCorrupt, Result};

/// The largest file that [`Store::get`](crate::Store::get) reads. Metadata may also unzip to this.
pub const MAX_WHOLE_FILE_BYTES: u64 = 1 << 30;
pub(crate) const MAX_AVRO_BLOCK_BYTES: u64 = 256 << 20;
/// All the blocks of a manifest or a list, decompressed.
pub(crate) const MAX_AVRO_BYTES: u64 = 4 << 30;
pub(crate) const MAX_AVRO_RECORDS: u64 = 5_000_000;
pub(crate) const MAX_AVRO_ITEMS: u64 = 1_000_000;
pub(crate) const MAX_AVRO_TYPES: u64 = 1_000_000;
pub(crate) const MAX_AVRO_DEPTH: u64 = 128;
/// Types that take no bytes cost time that no size bounds.
pub(crate) const MAX_EMPTY_AVRO_TYPES: u64 = 64;
pub(crate) const MAX_FILE_ROWS: u64 = 1 << 36;
/// Parsed SQL is a tree as deep as its chain of operators is long.
pub(crate) const MAX_SQL_OPERATORS: u64 = 500;
pub(crate) const MAX_SQL_DEPTH: usize = 24;

#[inline]
pub(crate) fn check(what: &str, amount: u64, limit: u64) -> Result<()> {
    if amount <= limit {
        Ok(())
    } else {
        Err(Error::corrupt(format!(
            "{what}, {amount}, is over the limit of {limit}"
        )))
    }
}

/// Appends what a decompressor gives, unless that is too much.
pub(crate) fn inflate(what: &str, decoder: impl Read, limit: u64, out: &mut Vec<u8>) -> Result<()> {
    match decoder.take(limit + 1).read_to_end(out).or_corrupt()? as u64 {
        size if size > limit => Err(Error::corrupt(format!(
            "{what} decompresses to over the limit of {limit} bytes"
        ))),
        _ => Ok(()),
    }
}
