//! Estimates of the memory that a row group takes, from the footer alone.

use parquet::basic::Encoding;
use parquet::file::metadata::ColumnChunkMetaData;

use super::{ParquetFile, RowGroup};

/// The size of the pages that writers make unless they are told otherwise.
const USUAL_PAGE_BYTES: u64 = 1 << 20;

/// About the memory that a decoded level takes, with a number or an index as its value.
const LEVEL_BYTES: u64 = 12;

/// What the footer tells of a row group's memory.
#[derive(Default)]
pub(crate) struct FooterSizes {
    /// The memory that a page of each leaf takes.
    pub page_memory: u64,
    /// The size of all rows, if the values of dictionaries are not written out.
    pub decoded_bytes: u64,
    /// The most of `decoded_bytes` that one leaf has.
    pub largest_chunk: u64,
}

impl ParquetFile {
    pub(crate) fn sizes_by_footer(&self, group: &RowGroup) -> FooterSizes {
        let mut sizes = FooterSizes::default();
        for chunk in self.group(group).columns() {
            let levels = (chunk.num_values() as u64).saturating_mul(LEVEL_BYTES);
            let mut decoded_bytes = levels.saturating_add(uncompressed_bytes(chunk));
            // Values that share their prefixes can be of any size.
            if chunk.encodings().any(|it| it == Encoding::DELTA_BYTE_ARRAY) {
                decoded_bytes = u64::MAX;
            }
            sizes.page_memory += page_memory(chunk);
            sizes.decoded_bytes = sizes.decoded_bytes.saturating_add(decoded_bytes);
            sizes.largest_chunk = sizes.largest_chunk.max(decoded_bytes);
        }
        sizes
    }
}

/// About the memory that a reader of a chunk holds.
pub(in crate::data::read) fn page_memory(chunk: &ColumnChunkMetaData) -> u64 {
    uncompressed_bytes(chunk).min(USUAL_PAGE_BYTES)
}

fn uncompressed_bytes(chunk: &ColumnChunkMetaData) -> u64 {
    chunk.uncompressed_size().max(0) as u64
}
