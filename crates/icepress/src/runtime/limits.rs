//! The most that untrusted input may claim.
//!
//! Each limit is far above real use, and bounds what a damaged file can cost. Most limits on
//! Parquet files are in `icepress-parquet`.

use std::io::Read;

use super::error::{Error, OrCorrupt, Result};

/// The largest file that [`Store::get`](crate::Store::get) reads. Metadata may also unzip to this.
pub const MAX_WHOLE_FILE_BYTES: u64 = 1 << 30;

/// The memory that what is kept of one manifest's entries takes.
pub(crate) const MAX_MANIFEST_MEMORY: u64 = 1 << 30;

/// The size of one block of an Avro file, decompressed.
pub(crate) const MAX_AVRO_BLOCK_BYTES: u64 = 256 << 20;

/// The size of all the blocks of a manifest or a manifest list, decompressed.
pub(crate) const MAX_AVRO_BYTES: u64 = 4 << 30;

/// The records in a manifest or a manifest list.
pub(crate) const MAX_AVRO_RECORDS: u64 = 5_000_000;

/// The items in one Avro array.
pub(crate) const MAX_AVRO_ITEMS: u64 = 1_000_000;

/// The types in an Avro schema.
pub(crate) const MAX_AVRO_TYPES: u64 = 1_000_000;

/// The levels of nesting in an Avro schema.
pub(crate) const MAX_AVRO_DEPTH: u64 = 128;

/// The types in an Avro schema that take no bytes. They cost time that no size bounds.
pub(crate) const MAX_EMPTY_AVRO_TYPES: u64 = 64;

/// The rows in a data file.
pub(crate) const MAX_FILE_ROWS: u64 = 1 << 36;

/// The operators in SQL text. Parsed SQL is a tree as deep as its chain of operators is long.
pub(crate) const MAX_SQL_OPERATORS: u64 = 500;

/// How deep the SQL parser may recurse.
pub(crate) const MAX_SQL_DEPTH: usize = 24;

/// However small the memory budget, the footer of a Parquet file may take this much.
const MIN_FOOTER_MEMORY: u64 = 64 << 20;

/// The memory that the parsed footer of a Parquet file may take, under a memory budget.
pub(crate) fn footer_memory(memory_budget: u64) -> u64 {
    (memory_budget / 3).max(MIN_FOOTER_MEMORY)
}

/// Fails if an amount is over its limit. `what` names the amount in the message.
#[inline]
pub(crate) fn check(what: &str, amount: u64, limit: u64) -> Result<()> {
    if amount > limit {
        return Err(Error::corrupt(format!(
            "{what}, {amount}, is over the limit of {limit}"
        )));
    }
    Ok(())
}

/// Appends what a decompressor gives to `out`, and fails if that is over `limit` bytes.
pub(crate) fn inflate(what: &str, decoder: impl Read, limit: u64, out: &mut Vec<u8>) -> Result<()> {
    let size = decoder.take(limit + 1).read_to_end(out).or_corrupt()?;
    if size as u64 > limit {
        return Err(Error::corrupt(format!(
            "{what} decompresses to over the limit of {limit} bytes"
        )));
    }
    Ok(())
}
