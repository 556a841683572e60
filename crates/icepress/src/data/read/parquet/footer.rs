//! Fetches and parses the footer of a Parquet file.

use bytes::Bytes;
use icepress_parquet::{MAX_FOOTER_BYTES, read_footer};
use parquet::file::metadata::ParquetMetaData;

use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::runtime::units::format_size;
use crate::store::Store;

/// How much of a file's end is fetched first, which is enough for most footers.
const TAIL_BYTES: u64 = 256 << 10;
/// The size of what follows the footer: its length, and the magic bytes.
const TRAILER_BYTES: usize = 8;
/// About the memory that a parsed footer takes for each of its bytes.
const MEMORY_PER_BYTE: u64 = 7;
const MAGIC: &[u8] = b"PAR1";
const ENCRYPTED_MAGIC: &[u8] = b"PARE";

/// Whether a footer is parsed with the statistics of its column chunks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FooterStatistics {
    Read,
    Skip,
}

/// Returns the end of a file, with the whole footer in it, and the file's size.
pub(crate) async fn fetch_footer(store: &dyn Store, location: &str) -> Result<(Bytes, u64)> {
    let (tail, size) = store.get_tail(location, TAIL_BYTES).await?;

    // A footer that is missing or too long is left for `parse_footer` to report.
    let Ok(length) = length_with_trailer(&tail) else {
        return Ok((tail, size));
    };
    let is_plausible = length <= size.min(MAX_FOOTER_BYTES as u64);
    if length > tail.len() as u64 && is_plausible {
        return store.get_tail(location, length).await;
    }
    Ok((tail, size))
}

/// Fails if the footer at the end of `tail` would take over `limit` bytes once it is parsed.
pub(crate) fn check_footer_memory(tail: &[u8], limit: u64) -> Result<()> {
    // A footer that is missing or cut off is left for `parse_footer` to report.
    let length = length_with_trailer(tail).unwrap_or(0);
    if length > tail.len() as u64 || length * MEMORY_PER_BYTE <= limit {
        return Ok(());
    }
    Err(Error::unsupported(format!(
        "the file's footer would take about {} of memory, which is over the limit of {}: raise \
         memory-budget-bytes",
        format_size(length * MEMORY_PER_BYTE),
        format_size(limit)
    )))
}

/// Parses the footer at the end of `tail`.
pub(crate) fn parse_footer(tail: &[u8], statistics: FooterStatistics) -> Result<ParquetMetaData> {
    let length = length_with_trailer(tail)? as usize;
    let Some(start) = tail.len().checked_sub(length) else {
        return Err(Error::corrupt(
            "the footer is longer than the file, or than the limit of 256 MiB",
        ));
    };
    let end = tail.len() - TRAILER_BYTES;
    let with_statistics = statistics == FooterStatistics::Read;
    read_footer(&tail[start..end], with_statistics).or_corrupt()
}

/// The number of bytes from the start of the footer to the end of the file.
fn length_with_trailer(tail: &[u8]) -> Result<u64> {
    let no_footer = || Error::corrupt("the file does not end with a Parquet footer");
    let trailer: &[u8; TRAILER_BYTES] = tail.last_chunk().ok_or_else(no_footer)?;
    let (length, magic) = trailer.split_first_chunk().ok_or_else(no_footer)?;

    match magic {
        MAGIC => Ok(u64::from(u32::from_le_bytes(*length)) + TRAILER_BYTES as u64),
        ENCRYPTED_MAGIC => Err(Error::unsupported("the file is encrypted")),
        _ => Err(no_footer()),
    }
}
