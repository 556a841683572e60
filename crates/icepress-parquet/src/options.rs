//! The settings with which a column is written.

use std::mem::discriminant;

use parquet::basic::{Compression, ZstdLevel};

const DEFAULT_ZSTD_LEVEL: i32 = 3;

/// How a column is written. The defaults are Iceberg's.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ColumnOptions {
    /// The codec and its level.
    pub compression: Compression,
    /// A page ends once it holds this many bytes, before compression.
    pub page_bytes: usize,
    /// A page holds at most this many rows.
    pub page_rows: usize,
    /// Later pages are plain once the dictionary holds this many bytes. Zero means no dictionary.
    pub dictionary_bytes: usize,
    /// A bloom filter for each row group, if wanted.
    pub bloom: Option<BloomOptions>,
    /// Whether the footer has the column's statistics, and the file its column index.
    pub has_statistics: bool,
    /// Whether the summary's range must be of values that the column holds. If so, a chunk is not
    /// copied if its writer may have shortened its bounds.
    pub needs_exact_range: bool,
}

impl Default for ColumnOptions {
    fn default() -> Self {
        let level = ZstdLevel::try_new(DEFAULT_ZSTD_LEVEL).unwrap_or_default();
        Self {
            compression: Compression::ZSTD(level),
            page_bytes: 1 << 20,
            page_rows: 20_000,
            dictionary_bytes: 2 << 20,
            bloom: None,
            has_statistics: true,
            needs_exact_range: false,
        }
    }
}

impl ColumnOptions {
    /// Whether the column is written with `codec`, at whatever level.
    pub fn has_codec(&self, codec: Compression) -> bool {
        discriminant(&codec) == discriminant(&self.compression)
    }
}

/// The size of a bloom filter.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct BloomOptions {
    /// The filter starts at this size.
    pub max_bytes: usize,
    /// A finished filter shrinks as far as this rate of false positives allows.
    pub false_positive_rate: f64,
}

impl Default for BloomOptions {
    fn default() -> Self {
        Self {
            max_bytes: 1 << 20,
            false_positive_rate: 0.01,
        }
    }
}
