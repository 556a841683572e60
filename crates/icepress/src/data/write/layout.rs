//! The columns and the settings of a table's new data files.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use iceberg::spec::{PrimitiveType, Schema};
use icepress_parquet::{ColumnMerger, ColumnOptions, FileMerger, FileSummary};
use parquet::basic::Compression;
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor, SchemaDescPtr, SchemaDescriptor};

use super::encoder::Encoder;
use super::leaves::{OutputColumn, WorkingMemory};
use super::metrics::file_metrics;
use super::metrics_config::LeafConfig;
use super::options::{data_file_options, options_by_field};
use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::runtime::units::parse_count;
use crate::spec::column::{Column, Nullability};
use crate::spec::config::TableConfig;
use crate::spec::field_ids::{LAST_UPDATED_SEQUENCE_NUMBER, ROW_ID};
use crate::spec::manifest::DataFile;
use crate::spec::parquet_types::{Variants, parquet_schema, parquet_schema_with};
use crate::spec::partition::Partition;
use crate::spec::shredding::Shredding;

/// The sort order id that Java gives a file that is in no order of the table's. Trino's `$entries`
/// fails on a null.
const UNSORTED_ORDER_ID: i32 = 0;

const DEFAULT_ROW_GROUP_BYTES: u64 = 128 << 20;
/// The most rows in a row group, for a table that says nothing of its row groups. Many readers give
/// a row group to one thread.
const DEFAULT_ROW_GROUP_ROWS: u64 = 1 << 19;
/// The most rows in a sorted row group, for such a table. DuckDB skips nothing smaller, and
/// Trino pays for each row group, even for one that it skips.
const SORTED_ROW_GROUP_ROWS: u64 = 1 << 18;
/// As many values as one reader's thread should decode, counting one for each row of each leaf.
const MANY_VALUES: u64 = 1 << 25;
/// The most small row groups that take the place of one.
const MAX_SMALL_ROW_GROUPS_IN_ONE: u64 = 16;
/// A row group is not made so small that its column chunks average less than this. Each adds to the
/// footer, which the writer holds in memory.
const MIN_SMALL_COLUMN_CHUNK_BYTES: u64 = 16 << 10;
const MIN_SMALL_ROW_GROUP_ROWS: u64 = 1024;

/// The columns and the settings of a table's new data files.
pub(crate) struct Layout {
    /// The current schema's columns, then on version 3 those of row lineage.
    pub columns: Vec<Column>,
    /// The numbers of each column's leaves.
    pub leaves: Vec<Range<usize>>,
    /// The [strips](Column::strips) of all columns. Most columns are one strip.
    pub strips: Vec<Column>,
    /// The numbers of each column's strips.
    strips_by_column: Vec<Range<usize>>,
    /// An encoder for each column.
    pub encoders: Vec<Encoder>,
    pub schema: SchemaDescPtr,
    /// The field ids of the variant columns, at any depth.
    pub variant_ids: Vec<i32>,
    pub row_group_bytes: u64,
    pub row_group_rows: u64,
    /// The table's own limit, which a copied row group keeps to as well.
    pub max_row_group_rows: Option<u64>,
    /// Whether the table says nothing of its row groups.
    has_default_row_groups: bool,
    /// The options that the table sets for all columns.
    general_options: ColumnOptions,
    /// The options of each leaf that has a field id, with what the table says of that column.
    options_by_field: HashMap<i32, ColumnOptions>,
    /// The metrics to record for each leaf.
    leaf_configs: Vec<LeafConfig>,
    schema_json: String,
    /// The sort order that the files' entries claim.
    sort_order_id: i32,
}

impl Layout {
    /// The layout of files in which no variant is shredded.
    pub(crate) fn new(table: &TableConfig) -> Result<Self> {
        Self::with_shreddings(table, &HashMap::new())
    }

    /// The layout of files in which the variants with these field ids are shredded.
    pub(crate) fn with_shreddings(
        table: &TableConfig,
        shreddings: &HashMap<i32, Shredding>,
    ) -> Result<Self> {
        let schema = table.current_schema()?;
        let columns = stored_columns(table, &schema, shreddings)?;

        let max_row_group_bytes = table.size("write.parquet.row-group-size-bytes")?;
        let max_row_group_rows = table
            .parsed("write.parquet.row-group-limit", parse_count)?
            .map(|rows| rows.max(1));
        let has_default_row_groups = max_row_group_bytes.is_none() && max_row_group_rows.is_none();
        let row_group_rows = if has_default_row_groups {
            DEFAULT_ROW_GROUP_ROWS
        } else {
            max_row_group_rows.unwrap_or(u64::MAX)
        };

        let leaf_configs = LeafConfig::of_leaves(table, &schema, &columns);
        let general_options = data_file_options(table)?;
        let schema_json = table.schemas.current().map(ToString::to_string);

        let mut strips = Vec::new();
        let mut strips_by_column = Vec::new();
        for column in &columns {
            let first = strips.len();
            strips.extend(column.strips()?);
            strips_by_column.push(first..strips.len());
        }

        Ok(Self {
            strips,
            strips_by_column,
            leaves: leaf_ranges(&columns),
            variant_ids: columns.iter().flat_map(Column::variant_ids).collect(),
            encoders: columns.iter().map(Encoder::new).collect::<Result<_>>()?,
            schema: Arc::new(SchemaDescriptor::new(parquet_schema(&columns)?)),
            row_group_bytes: max_row_group_bytes.unwrap_or(DEFAULT_ROW_GROUP_BYTES),
            row_group_rows,
            max_row_group_rows,
            has_default_row_groups,
            options_by_field: options_by_field(table, &schema, &general_options, &leaf_configs)?,
            general_options,
            leaf_configs,
            schema_json: schema_json.unwrap_or_default(),
            sort_order_id: UNSORTED_ORDER_ID,
            columns,
        })
    }

    pub(crate) fn strips_of(&self, column: usize) -> &[Column] {
        &self.strips[self.strips_by_column[column].clone()]
    }

    /// Has the files claim a sort order, for rows that are in it already.
    pub(crate) fn claim_sort_order(&mut self, sort_order_id: Option<i32>) {
        self.sort_order_id = sort_order_id.unwrap_or(UNSORTED_ORDER_ID);
    }

    /// Makes row groups the size that suits sorted rows, unless the table says what it wants.
    pub(crate) fn use_sorted_row_groups(&mut self) {
        if self.has_default_row_groups {
            self.row_group_rows = SORTED_ROW_GROUP_ROWS;
        }
    }

    /// Makes row groups a fraction of their usual size, so that readers can skip more of a file.
    pub(crate) fn use_small_row_groups(&mut self) {
        let leaf_count = self.schema.num_columns().max(1) as u64;
        let most_by_bytes = self.row_group_bytes / (leaf_count * MIN_SMALL_COLUMN_CHUNK_BYTES);
        let most_by_rows = self.row_group_rows / MIN_SMALL_ROW_GROUP_ROWS;
        let count = most_by_bytes
            .min(most_by_rows)
            .clamp(1, MAX_SMALL_ROW_GROUPS_IN_ONE);

        self.row_group_bytes /= count;
        if !self.has_default_row_groups {
            self.row_group_rows /= count;
        }
    }

    /// Makes the bloom filters of a row group start at no more than `bytes` together.
    pub(crate) fn limit_bloom_filters(&mut self, bytes: u64) {
        let options = self.options_by_field.values_mut();
        let filters: Vec<_> = options.filter_map(|it| it.bloom.as_mut()).collect();
        let share = (bytes as usize / filters.len().max(1)).max(1);
        for filter in filters {
            // A filter's size is rounded up to a power of two.
            filter.max_bytes = filter.max_bytes.min(1 << share.ilog2());
        }
    }

    /// The leaves of each column.
    pub(crate) fn leaves_by_column(&self) -> Vec<Vec<ColumnDescPtr>> {
        let leaves_in = |range: &Range<usize>| self.schema.columns()[range.clone()].to_vec();
        self.leaves.iter().map(leaves_in).collect()
    }

    /// Splits the leaves of an open row group into those of each column.
    pub(crate) fn split<'a>(
        &self,
        mut leaves: &'a mut [ColumnMerger],
        memory: &'a WorkingMemory,
    ) -> Vec<OutputColumn<'a>> {
        let ranges = self.leaves.iter();
        let of_columns = ranges.filter_map(|range| leaves.split_off_mut(..range.len()));
        of_columns
            .map(|leaves| OutputColumn { leaves, memory })
            .collect()
    }

    /// Starts a data file. `required` lists optional columns that the file is to store without
    /// levels.
    pub(crate) fn start_file(&self, variants: Variants, required: &[usize]) -> Result<FileMerger> {
        let mut columns = self.columns.clone();
        for &at in required {
            Arc::make_mut(&mut columns[at].field).set_nullable(false);
        }
        let schema = parquet_schema_with(&columns, variants)?;

        let mut file = FileMerger::new(schema, |leaf| self.options_of(leaf)).or_corrupt()?;
        file.add_metadata("iceberg.schema", self.schema_json.clone());
        Ok(file)
    }

    /// Whether a row group is too small to be kept as it is.
    pub(crate) fn is_tiny(&self, bytes: u64, rows: u64) -> bool {
        let mut min_rows = self.row_group_rows.div_ceil(2);
        if self.has_default_row_groups {
            // What is enough for sorted rows is not worth merging.
            min_rows = min_rows.min(SORTED_ROW_GROUP_ROWS / 2);
        }
        bytes < self.row_group_bytes.div_ceil(3) && rows < min_rows
    }

    /// Whether the open row group is already as much as one reader's thread should decompress, and
    /// far from tiny.
    pub(crate) fn is_bulky(&self, file: &FileMerger) -> bool {
        self.has_default_row_groups
            && file.open_bytes() >= self.row_group_bytes / 2
            && file.open_uncompressed_bytes() >= self.row_group_bytes
    }

    /// Whether a row group already has as many values as one reader's thread should decode. It must
    /// be large too, or a sparse table would get a footer out of proportion to its data.
    pub(crate) fn has_many_values(&self, bytes: u64, rows: u64) -> bool {
        let values = rows * self.schema.num_columns() as u64;
        self.has_default_row_groups
            && values >= MANY_VALUES
            && bytes >= DEFAULT_ROW_GROUP_BYTES / 4
            && !self.is_tiny(bytes, rows)
    }

    /// Whether new files are compressed with this codec.
    pub(crate) fn has_codec(&self, codec: Compression) -> bool {
        self.general_options.has_codec(codec)
    }

    /// Describes a finished file for its manifest entry.
    pub(crate) fn describe(
        &self,
        path: String,
        partition: Partition,
        summary: &FileSummary,
    ) -> DataFile {
        let metrics = file_metrics(&self.leaf_configs, &summary.columns);
        let split_offsets = summary
            .row_group_offsets
            .iter()
            .map(|&offset| offset as i64)
            .collect();

        DataFile {
            path,
            format: "PARQUET".to_owned(),
            partition,
            record_count: summary.rows as i64,
            size: summary.bytes as i64,
            metrics: Some(Box::new(metrics)),
            split_offsets: Some(split_offsets),
            sort_order_id: Some(self.sort_order_id),
            ..DataFile::default()
        }
    }

    fn options_of(&self, leaf: &ColumnDescriptor) -> ColumnOptions {
        let info = leaf.self_type().get_basic_info();
        if info.has_id()
            && let Some(options) = self.options_by_field.get(&info.id())
        {
            return options.clone();
        }
        self.general_options.clone()
    }
}

/// The schema's columns, then on version 3 those of row lineage.
fn stored_columns(
    table: &TableConfig,
    schema: &Schema,
    shreddings: &HashMap<i32, Shredding>,
) -> Result<Vec<Column>> {
    let spatial_types = table.spatial_types();
    let mut columns = Vec::new();
    for field in schema.as_struct().fields() {
        columns.push(Column::of(field)?.stored_as(&spatial_types, shreddings)?);
    }
    if columns.is_empty() {
        return Err(Error::unsupported("the table has no stored column"));
    }

    if table.format_version >= 3 {
        columns.push(lineage_column(ROW_ID, "_row_id")?);
        columns.push(lineage_column(
            LAST_UPDATED_SEQUENCE_NUMBER,
            "_last_updated_sequence_number",
        )?);
    }
    Ok(columns)
}

fn lineage_column(field_id: i32, name: &str) -> Result<Column> {
    Column::primitive(field_id, name, Nullability::Optional, PrimitiveType::Long)
}

/// The numbers of each column's leaves, among all the leaves of a file.
fn leaf_ranges(columns: &[Column]) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let mut start = 0;
    for column in columns {
        let end = start + column.leaves().len();
        ranges.push(start..end);
        start = end;
    }
    ranges
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::samples::history;

    fn layout_of(columns: u32, properties: serde_json::Value) -> Layout {
        let field = |id| {
            let name = format!("c{id}");
            json!({"id": id, "name": name, "type": "long", "required": false})
        };
        let fields: Vec<_> = (1..=columns).map(field).collect();
        let schema = json!({"type": "struct", "fields": fields});
        let table = history([], json!({"schema": schema, "properties": properties}));
        Layout::new(&table.config).unwrap()
    }

    /// The MiB and the rows of a small row group, in a table of so many columns.
    fn small_row_group(columns: u32, properties: serde_json::Value) -> (u64, u64) {
        let mut layout = layout_of(columns, properties);
        layout.use_sorted_row_groups();
        layout.use_small_row_groups();
        (layout.row_group_bytes >> 20, layout.row_group_rows)
    }

    #[test]
    fn the_wider_a_table_is_the_less_its_row_groups_shrink() {
        assert_eq!(small_row_group(10, json!({})), (8, 262_144));
        assert_eq!(small_row_group(2048, json!({})), (32, 262_144));
        assert_eq!(small_row_group(5000, json!({})), (128, 262_144));
    }

    #[test]
    fn a_wide_row_group_ends_early_unless_it_is_small_or_the_table_sizes_it() {
        let wide = layout_of(200, json!({}));
        assert!(wide.has_many_values(32 << 20, 168_000));
        assert!(!wide.has_many_values(32 << 20, 167_000));
        assert!(!wide.has_many_values(31 << 20, 400_000));

        // A later compaction would not keep a row group of so few rows and bytes.
        let wider = layout_of(1000, json!({}));
        assert!(!wider.has_many_values(32 << 20, 40_000));
        assert!(wider.has_many_values(43 << 20, 40_000));

        let properties = json!({"write.parquet.row-group-size-bytes": "134217728"});
        assert!(!layout_of(200, properties).has_many_values(100 << 20, 400_000));
    }

    #[test]
    fn a_row_group_of_few_rows_does_not_shrink() {
        let properties = json!({"write.parquet.row-group-limit": "100"});
        assert_eq!(small_row_group(10, properties), (128, 100));
    }
}
