//! Reads the table properties that say how Parquet columns are compressed and encoded.

use std::collections::HashMap;

use iceberg::spec::Schema;
use icepress_parquet::{BloomOptions, ColumnOptions};
use parquet::basic::{BrotliLevel, Compression, GzipLevel, ZstdLevel};

use super::column_switch::ColumnSwitch;
use super::metrics_config::LeafConfig;
use crate::runtime::error::Result;
use crate::runtime::units::parse_count;
use crate::spec::config::{DICTIONARIES_KEY, TableConfig};

// A property that asks for more than one of these limits gets the limit.
const MAX_PAGE_BYTES: u64 = 256 << 20;
const MAX_PAGE_ROWS: u64 = 1 << 24;
const MAX_DICTIONARY_BYTES: u64 = 256 << 20;
const MAX_BLOOM_FILTER_BYTES: u64 = 128 << 20;

const DEFAULT_ZSTD_LEVEL: i32 = 3;
const MAX_ZSTD_LEVEL: i32 = 22;
const DEFAULT_GZIP_LEVEL: i32 = 6;
const MAX_GZIP_LEVEL: i32 = 9;
const DEFAULT_BROTLI_LEVEL: i32 = 1;
const MAX_BROTLI_LEVEL: i32 = 11;

/// The options that the table sets for all columns of its data files.
pub(crate) fn data_file_options(table: &TableConfig) -> Result<ColumnOptions> {
    options_under(table, "write.parquet")
}

/// The options for the columns of delete files. Those of data files apply, unless the table gives
/// delete files a codec of their own.
pub(crate) fn delete_file_options(table: &TableConfig) -> Result<ColumnOptions> {
    let own_codec = table.property("write.delete.parquet.compression-codec");
    if own_codec.is_some() {
        options_under(table, "write.delete.parquet")
    } else {
        data_file_options(table)
    }
}

/// The options of each leaf that has a field id: the `general` ones, changed by what the table says
/// of that column.
pub(super) fn options_by_field(
    table: &TableConfig,
    schema: &Schema,
    general: &ColumnOptions,
    leaves: &[LeafConfig],
) -> Result<HashMap<i32, ColumnOptions>> {
    let bloom_filters = bloom_filters(table, schema)?;
    let has_dictionaries = table
        .property(DICTIONARIES_KEY)
        .is_none_or(|value| value.eq_ignore_ascii_case("true"));

    let mut by_field = HashMap::new();
    for leaf in leaves {
        let Some(id) = leaf.field_id() else {
            continue;
        };
        let is_on = |switch: ColumnSwitch| switch.for_column(table, schema.name_by_field_id(id)?);

        let mut options = general.clone();
        options.bloom = bloom_filters.get(&id).copied();
        options.has_statistics = is_on(ColumnSwitch::Statistics).unwrap_or(true);
        options.needs_exact_range = leaf.has_exact_bounds();
        let has_dictionary = is_on(ColumnSwitch::Dictionary).unwrap_or(has_dictionaries);
        if !has_dictionary {
            options.dictionary_bytes = 0;
        }
        by_field.insert(id, options);
    }
    Ok(by_field)
}

/// The options that the properties under a prefix, such as `write.parquet`, set.
fn options_under(table: &TableConfig, prefix: &str) -> Result<ColumnOptions> {
    let key = |name: &str| format!("{prefix}.{name}");
    let mut options = ColumnOptions::default();

    if let Some(compression) = compression_under(table, prefix)? {
        options.compression = compression;
    }
    if let Some(bytes) = table.size(&key("page-size-bytes"))? {
        options.page_bytes = bytes.min(MAX_PAGE_BYTES) as usize;
    }
    if let Some(rows) = table.parsed(&key("page-row-limit"), parse_count)? {
        options.page_rows = rows.min(MAX_PAGE_ROWS) as usize;
    }
    if let Some(bytes) = table.size(&key("dict-size-bytes"))? {
        options.dictionary_bytes = bytes.min(MAX_DICTIONARY_BYTES) as usize;
    }
    Ok(options)
}

/// The codec and the level that the properties under a prefix set. The default codec is Zstandard.
fn compression_under(table: &TableConfig, prefix: &str) -> Result<Option<Compression>> {
    let level_key = format!("{prefix}.compression-level");
    let level = table.parsed(&level_key, |text| text.parse::<i32>().ok())?;

    // Athena has its own name for the codec's property.
    let codec_key = format!("{prefix}.compression-codec");
    for key in [codec_key.as_str(), "write_compression"] {
        let named = table.parsed(key, |name| compression(name, level))?;
        if named.is_some() {
            return Ok(named);
        }
    }
    Ok(compression("zstd", level))
}

/// The codec with this name. A level that the codec lacks becomes its nearest.
fn compression(name: &str, level: Option<i32>) -> Option<Compression> {
    let compression = match name.to_ascii_lowercase().as_str() {
        "zstd" => {
            let level = match level {
                None | Some(0) => DEFAULT_ZSTD_LEVEL,
                Some(level) => level.clamp(1, MAX_ZSTD_LEVEL),
            };
            Compression::ZSTD(ZstdLevel::try_new(level).ok()?)
        }
        "gzip" => {
            let level = match level {
                Some(level) if level >= 0 => level.min(MAX_GZIP_LEVEL),
                _ => DEFAULT_GZIP_LEVEL,
            };
            Compression::GZIP(GzipLevel::try_new(level as u32).ok()?)
        }
        "brotli" => {
            let level = match level {
                None => DEFAULT_BROTLI_LEVEL,
                Some(level) => level.clamp(0, MAX_BROTLI_LEVEL),
            };
            Compression::BROTLI(BrotliLevel::try_new(level as u32).ok()?)
        }
        "snappy" => Compression::SNAPPY,
        // These are two codecs to a reader. Trino has only the first, and DuckDB only the second.
        "lz4" => Compression::LZ4,
        "lz4_raw" => Compression::LZ4_RAW,
        "uncompressed" | "none" => Compression::UNCOMPRESSED,
        _ => return None,
    };
    Some(compression)
}

/// The bloom filters that the table asks for, by field id.
fn bloom_filters(table: &TableConfig, schema: &Schema) -> Result<HashMap<i32, BloomOptions>> {
    let mut by_field = HashMap::new();
    for key in table.properties.keys() {
        let Some(name) = key.strip_prefix("write.parquet.bloom-filter-enabled.column.") else {
            continue;
        };
        let is_enabled = table.switch(key)? == Some(true);
        if is_enabled && let Some(id) = schema.field_id_by_name(name) {
            by_field.insert(id, bloom_filter(table, name)?);
        }
    }
    Ok(by_field)
}

fn bloom_filter(table: &TableConfig, column: &str) -> Result<BloomOptions> {
    let mut bloom = BloomOptions::default();
    if let Some(bytes) = table.size("write.parquet.bloom-filter-max-bytes")? {
        bloom.max_bytes = bytes.min(MAX_BLOOM_FILTER_BYTES) as usize;
    }

    let rate_key = format!("write.parquet.bloom-filter-fpp.column.{column}");
    if let Some(rate) = table.parsed(&rate_key, parse_rate)? {
        bloom.false_positive_rate = rate;
    }
    Ok(bloom)
}

/// Parses a number that lies strictly between 0 and 1.
fn parse_rate(text: &str) -> Option<f64> {
    text.parse().ok().filter(|&rate| 0.0 < rate && rate < 1.0)
}
