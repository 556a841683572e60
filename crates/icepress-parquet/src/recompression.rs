//! Estimates what another codec would make of a column chunk.

use std::sync::Arc;

use parquet::basic::Compression;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::ChunkReader;

use crate::compress::compress;
use crate::page::Pages;

/// About the size of a page's header, which no codec shrinks.
const HEADER_BYTES: usize = 24;

/// The size that a chunk's first pages would have under `codec`, as a share of their stored size.
/// Pages are taken until they hold `sample_bytes` without compression.
pub fn recompressed_share<R: ChunkReader + 'static>(
    file: Arc<R>,
    chunk: &ColumnChunkMetaData,
    codec: Compression,
    sample_bytes: usize,
) -> Result<f64> {
    let mut pages = Pages::new(file, chunk)?;
    let start = pages.offset();
    let mut sampled_bytes = 0;
    let mut new_bytes = 0;
    while sampled_bytes < sample_bytes
        && let Some(page) = pages.next().transpose()?
    {
        sampled_bytes += page.buffer().len();
        new_bytes += HEADER_BYTES + compress(codec, page.buffer(), <[u8]>::len)?;
    }
    let stored_bytes = (pages.offset() - start).max(1);
    Ok(new_bytes as f64 / stored_bytes as f64)
}
