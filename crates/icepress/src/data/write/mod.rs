//! How a table's Parquet files are laid out, encoded and described.

mod encoder;
mod metrics;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use iceberg::spec::{PrimitiveType, Schema};
use icepress_parquet::{BloomOptions, ColumnOptions, FileMerger, FileSummary};
use parquet::basic::{BrotliLevel, Compression, GzipLevel, ZstdLevel};
use parquet::schema::types::{SchemaDescPtr, SchemaDescriptor};

use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::runtime::units::parse_count;
use crate::spec::column::{Column, parquet_schema, parquet_schema_with};
use crate::spec::config::{DICTIONARIES_KEY, TableConfig};
use crate::spec::field_ids::{LAST_UPDATED_SEQUENCE_NUMBER, ROW_ID};
use crate::spec::manifest::DataFile;
use crate::spec::partition::Partition;
pub(crate) use encoder::Encoder;
use metrics::Measured;

/// What Java gives a file that is in no order of the table's. Trino's `$entries` fails on a null.
pub(crate) const UNSORTED_ORDER_ID: i32 = 0;

/// For a table that says nothing of its row groups. Many readers give a row group to one thread.
const DEFAULT_ROW_GROUP_ROWS: u64 = 1 << 21;

/// The columns and the settings of a table's new data files.
pub(crate) struct Layout {
    /// The current schema's columns, then on version 3 those of row lineage.
    pub columns: Vec<Column>,
    /// The numbers of each column's leaves.
    pub leaves: Vec<Range<usize>>,
    pub encoders: Vec<Encoder>,
    pub schema: SchemaDescPtr,
    pub variant_ids: Vec<i32>,
    pub row_group_bytes: u64,
    pub row_group_rows: u64,
    /// The table's own limit, which a copied row group keeps to as well.
    pub max_row_group_rows: Option<u64>,
    /// Whether the table says nothing of its row groups.
    has_default_row_groups: bool,
    options: ColumnOptions,
    /// Those of each leaf that has a field id, with what the table says of that column.
    leaf_options: HashMap<i32, ColumnOptions>,
    measured: Vec<Measured>,
    schema_json: String,
}

impl Layout {
    pub(crate) fn new(table: &TableConfig) -> Result<Self> {
        let schema = table.current_schema()?;
        let mut columns = schema
            .as_struct()
            .fields()
            .iter()
            .map(|field| Column::of(field))
            .collect::<Result<Vec<_>>>()?;
        if columns.is_empty() {
            return Err(Error::unsupported("the table has no stored column"));
        }
        if table.format_version >= 3 {
            for (id, name) in [
                (ROW_ID, "_row_id"),
                (
                    LAST_UPDATED_SEQUENCE_NUMBER,
                    "_last_updated_sequence_number",
                ),
            ] {
                columns.push(Column::primitive(id, name, true, PrimitiveType::Long)?);
            }
        }
        let mut next_leaf = 0;
        let leaves = columns.iter().map(|column| {
            let first = next_leaf;
            next_leaf += column.leaves().len();
            first..next_leaf
        });
        let row_group_bytes = table.size("write.parquet.row-group-size-bytes")?;
        let max_row_group_rows = table
            .parsed("write.parquet.row-group-limit", parse_count)?
            .map(|rows| rows.max(1));
        let measured = Measured::of_leaves(table, &schema, &columns);
        let options = column_options(table, "write.parquet")?;
        Ok(Self {
            leaves: leaves.collect(),
            variant_ids: columns.iter().flat_map(Column::variant_ids).collect(),
            encoders: columns.iter().map(Encoder::new).collect::<Result<_>>()?,
            schema: Arc::new(SchemaDescriptor::new(parquet_schema(&columns)?)),
            row_group_bytes: row_group_bytes.unwrap_or(128 << 20),
            row_group_rows: max_row_group_rows.unwrap_or(if row_group_bytes.is_some() {
                u64::MAX
            } else {
                DEFAULT_ROW_GROUP_ROWS
            }),
            max_row_group_rows,
            has_default_row_groups: row_group_bytes.is_none() && max_row_group_rows.is_none(),
            leaf_options: leaf_options(table, &schema, &options, &measured)?,
            options,
            measured,
            schema_json: table
                .schemas
                .first()
                .map(ToString::to_string)
                .unwrap_or_default(),
            columns,
        })
    }

    /// `required` are optional columns that the file is to store without levels.
    pub(crate) fn start_file(
        &self,
        marks_variants: bool,
        required: &[usize],
    ) -> Result<FileMerger> {
        let options = |leaf: &parquet::schema::types::ColumnDescriptor| {
            let info = leaf.self_type().get_basic_info();
            let own = info
                .has_id()
                .then(|| self.leaf_options.get(&info.id()))
                .flatten();
            own.unwrap_or(&self.options).clone()
        };
        let mut columns = self.columns.clone();
        required
            .iter()
            .for_each(|&at| Arc::make_mut(&mut columns[at].field).set_nullable(false));
        let schema = parquet_schema_with(&columns, marks_variants)?;
        let mut file = FileMerger::new(schema, options).or_corrupt()?;
        file.add_metadata("iceberg.schema", self.schema_json.clone());
        Ok(file)
    }

    /// Whether a row group is too small to be kept as it is.
    pub(crate) fn is_tiny(&self, bytes: u64, rows: u64) -> bool {
        bytes < self.row_group_bytes.div_ceil(3) && rows < self.row_group_rows.div_ceil(2)
    }

    /// Whether the open row group is already as much as one reader's thread should decompress, and far from tiny.
    pub(crate) fn is_bulky(&self, file: &FileMerger) -> bool {
        self.has_default_row_groups
            && file.open_bytes() >= self.row_group_bytes / 2
            && file.open_uncompressed_bytes() >= self.row_group_bytes
    }

    pub(crate) fn has_codec(&self, codec: Compression) -> bool {
        self.options.has_codec(codec)
    }

    /// The manifest entry of a finished file.
    pub(crate) fn describe(
        &self,
        path: String,
        partition: Partition,
        summary: &FileSummary,
    ) -> DataFile {
        DataFile {
            path,
            format: "PARQUET".to_owned(),
            partition,
            record_count: summary.rows as i64,
            size: summary.bytes as i64,
            metrics: Some(Box::new(metrics::of_file(&self.measured, &summary.columns))),
            split_offsets: Some(
                summary
                    .row_group_offsets
                    .iter()
                    .map(|&offset| offset as i64)
                    .collect(),
            ),
            sort_order_id: Some(UNSORTED_ORDER_ID),
            ..DataFile::default()
        }
    }
}

pub(crate) fn delete_file_options(table: &TableConfig) -> Result<ColumnOptions> {
    let has_own_codec = table
        .property("write.delete.parquet.compression-codec")
        .is_some();
    column_options(
        table,
        if has_own_codec {
            "write.delete.parquet"
        } else {
            "write.parquet"
        },
    )
}

fn column_options(table: &TableConfig, prefix: &str) -> Result<ColumnOptions> {
    let key = |name: &str| format!("{prefix}.{name}");
    let mut options = ColumnOptions::default();
    let level = table.parsed(&key("compression-level"), |text| text.parse::<i32>().ok())?;
    let codec = |name: &str| compression(name, level);
    // Athena has its own name for the codec.
    let named = table
        .parsed(&key("compression-codec"), codec)?
        .map_or_else(
            || table.parsed("write_compression", codec),
            |found| Ok(Some(found)),
        )?;
    options.compression = named
        .or_else(|| codec("zstd"))
        .unwrap_or(options.compression);
    options.page_bytes = table
        .size(&key("page-size-bytes"))?
        .map_or(options.page_bytes, |bytes| bytes.min(256 << 20) as usize);
    options.page_rows = table
        .parsed(&key("page-row-limit"), parse_count)?
        .map_or(options.page_rows, |rows| rows.min(1 << 24) as usize);
    options.dictionary_bytes = table
        .size(&key("dict-size-bytes"))?
        .map_or(options.dictionary_bytes, |bytes| {
            bytes.min(256 << 20) as usize
        });
    Ok(options)
}

/// A level that the codec lacks becomes its nearest.
fn compression(name: &str, level: Option<i32>) -> Option<Compression> {
    Some(match name.to_ascii_lowercase().as_str() {
        "zstd" => Compression::ZSTD(
            ZstdLevel::try_new(level.filter(|&level| level != 0).unwrap_or(3).clamp(1, 22)).ok()?,
        ),
        "gzip" => Compression::GZIP(
            GzipLevel::try_new(level.filter(|&level| level >= 0).unwrap_or(6).min(9) as u32)
                .ok()?,
        ),
        "brotli" => {
            Compression::BROTLI(BrotliLevel::try_new(level.unwrap_or(1).clamp(0, 11) as u32).ok()?)
        }
        "snappy" => Compression::SNAPPY,
        // These are two codecs to a reader. Trino has only the first, and DuckDB only the second.
        "lz4" => Compression::LZ4,
        "lz4_raw" => Compression::LZ4_RAW,
        "uncompressed" | "none" => Compression::UNCOMPRESSED,
        _ => return None,
    })
}

/// A switch that the table sets for one column. As in Java, any value but `true` is a no.
fn column_switch(table: &TableConfig, setting: &str, column: &str) -> Option<bool> {
    let value = table.property(&format!("write.parquet.{setting}.column.{column}"))?;
    Some(value.eq_ignore_ascii_case("true"))
}

fn leaf_options(
    table: &TableConfig,
    schema: &Schema,
    general: &ColumnOptions,
    leaves: &[Measured],
) -> Result<HashMap<i32, ColumnOptions>> {
    let blooms = blooms(table, schema)?;
    let has_dictionaries = table
        .property(DICTIONARIES_KEY)
        .is_none_or(|value| value.eq_ignore_ascii_case("true"));
    let mut all = HashMap::new();
    for leaf in leaves {
        let Some(id) = leaf.field_id() else { continue };
        let switch = |setting| column_switch(table, setting, schema.name_by_field_id(id)?);
        let mut options = general.clone();
        options.bloom = blooms.get(&id).copied();
        options.has_statistics = switch("stats-enabled").unwrap_or(true);
        options.needs_exact_range = leaf.has_exact_bounds();
        if !switch("dict-encoding-enabled").unwrap_or(has_dictionaries) {
            options.dictionary_bytes = 0;
        }
        all.insert(id, options);
    }
    Ok(all)
}

fn blooms(table: &TableConfig, schema: &Schema) -> Result<HashMap<i32, BloomOptions>> {
    let mut blooms = HashMap::new();
    for key in table.properties.keys() {
        let Some(name) = key.strip_prefix("write.parquet.bloom-filter-enabled.column.") else {
            continue;
        };
        if let (Some(true), Some(id)) = (table.switch(key)?, schema.field_id_by_name(name)) {
            let mut bloom = BloomOptions::default();
            bloom.max_bytes = table
                .size("write.parquet.bloom-filter-max-bytes")?
                .map_or(bloom.max_bytes, |bytes| bytes.min(128 << 20) as usize);
            let rate = |text: &str| text.parse().ok().filter(|&rate| 0.0 < rate && rate < 1.0);
            let rate = table.parsed(
                &format!("write.parquet.bloom-filter-fpp.column.{name}"),
                rate,
            )?;
            bloom.false_positive_rate = rate.unwrap_or(bloom.false_positive_rate);
            blooms.insert(id, bloom);
        }
    }
    Ok(blooms)
}
