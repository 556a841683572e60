//! Encodes the writer's rows as Parquet, with the `parquet` crate and none of the code under test.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, Date32Array, Int32Array, Int64Array, RecordBatch, StringArray};
use arrow_schema::{Field, Schema};
use parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY};

use crate::spec::manifest::Metrics;
use crate::spec::metadata::TableMetadata;
use crate::spec::value::Value;
use crate::testing::simulation::lifecycle_rules::DAY;
use crate::testing::simulation::reader::{Cell, ID, PATH, POSITION, Row};

/// Row groups are tiny, since a file of several can be split, and left in the middle.
const ROW_GROUP_ROWS: usize = 3;

#[derive(Clone, Copy)]
pub(super) struct Column {
    pub field_id: i32,
    pub of_type: ColumnType,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ColumnType {
    Date,
    Int,
    Long,
    String,
}

impl Column {
    pub(super) const fn new(field_id: i32, of_type: ColumnType) -> Self {
        Self { field_id, of_type }
    }

    /// The columns of the table's current schema.
    pub(super) fn all_of(table: &TableMetadata) -> Vec<Self> {
        let mut columns = Vec::new();
        for field in table.config.schemas.current().unwrap()["fields"]
            .as_array()
            .unwrap()
        {
            let field_id = field["id"].as_i64().unwrap() as i32;
            let of_type = match field["type"].as_str().unwrap() {
                "date" => ColumnType::Date,
                "int" => ColumnType::Int,
                "string" => ColumnType::String,
                _ => ColumnType::Long,
            };
            columns.push(Self::new(field_id, of_type));
        }
        columns
    }

    fn array(self, rows: &[Row]) -> ArrayRef {
        let cells = rows.iter().map(|row| row.get(&self.field_id));
        match self.of_type {
            ColumnType::Date => {
                let days = cells.map(|cell| cell.map(|cell| cell.number() as i32));
                Arc::new(Date32Array::from_iter(days))
            }
            ColumnType::Int => {
                let ints = cells.map(|cell| cell.map(|cell| cell.number() as i32));
                Arc::new(Int32Array::from_iter(ints))
            }
            ColumnType::Long => {
                let longs = cells.map(|cell| cell.map(Cell::number));
                Arc::new(Int64Array::from_iter(longs))
            }
            ColumnType::String => {
                let texts = cells.map(|cell| cell.and_then(Cell::text));
                Arc::new(StringArray::from_iter(texts))
            }
        }
    }

    fn field(self, array: &ArrayRef) -> Field {
        let id = self.field_id;
        let is_required = [ID, PATH, POSITION].contains(&id);
        let metadata = HashMap::from([(PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string())]);
        Field::new(format!("f{id}"), array.data_type().clone(), !is_required)
            .with_metadata(metadata)
    }
}

pub(super) fn encode(columns: &[Column], rows: &[Row]) -> Vec<u8> {
    let mut fields = Vec::new();
    let mut arrays = Vec::new();
    for column in columns {
        let array = column.array(rows);
        fields.push(column.field(&array));
        arrays.push(array);
    }
    let batch = RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays).unwrap();

    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    for start in (0..rows.len()).step_by(ROW_GROUP_ROWS) {
        let length = ROW_GROUP_ROWS.min(rows.len() - start);
        writer.write(&batch.slice(start, length)).unwrap();
        writer.flush().unwrap();
    }
    writer.into_inner().unwrap()
}

/// The metrics of a file of these rows. They describe only the columns `id` and `day`.
pub(super) fn metrics(columns: &[Column], rows: &[Row]) -> Metrics {
    let ids = rows.iter().filter_map(|row| row.get(&ID)).map(Cell::number);
    let to_bounds = |id: i64| vec![(ID, Value(id.to_le_bytes().into()))];
    let mut metrics = Metrics {
        null_counts: Some(vec![(ID, 0)]),
        lower_bounds: ids.clone().min().map(to_bounds),
        upper_bounds: ids.max().map(to_bounds),
        ..Metrics::default()
    };

    if columns.iter().any(|it| it.of_type == ColumnType::Date) {
        let days = rows
            .iter()
            .filter_map(|row| row.get(&DAY))
            .map(Cell::number);
        let nulls = (rows.len() - days.clone().count()) as i64;
        let to_bound = |day: i64| (DAY, Value((day as i32).to_le_bytes().into()));
        let lower = days.clone().min().map(to_bound);
        let upper = days.max().map(to_bound);
        metrics
            .null_counts
            .get_or_insert_default()
            .push((DAY, nulls));
        metrics.lower_bounds.get_or_insert_default().extend(lower);
        metrics.upper_bounds.get_or_insert_default().extend(upper);
    }
    metrics
}
