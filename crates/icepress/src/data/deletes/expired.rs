//! Finds the rows that row retention removes: those whose date or time is before a cutoff.

use std::fmt;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_schema::DataType;
use chrono::DateTime;
use iceberg::spec::PrimitiveType;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use crate::data::read::FileReader;
use crate::runtime::error::{Error, Result};
use crate::runtime::units::format_rfc3339;
use crate::spec::arrays::cast;
use crate::spec::column::Column;
use crate::spec::config::TableConfig;

const DAY_MS: i64 = 86_400_000;

/// A top-level column, and the time before which its values are too old. This is a stored format.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RowCutoff {
    pub field_id: i32,
    unit: TimeUnit,
    pub time_ms: i64,
}

/// What a column counts since the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum TimeUnit {
    Days,
    Micros,
    Nanos,
}

impl RowCutoff {
    /// The cutoff for a column of this type, unless the type is no date or timestamp.
    pub(crate) fn new(field_id: i32, of_type: &PrimitiveType, time_ms: i64) -> Option<Self> {
        Some(Self {
            field_id,
            unit: TimeUnit::of(of_type)?,
            time_ms,
        })
    }

    /// The cutoff of the same column at another time.
    pub(crate) fn at(self, time_ms: i64) -> Self {
        Self { time_ms, ..self }
    }

    pub(crate) fn is_date(self) -> bool {
        self.unit == TimeUnit::Days
    }

    /// The least value that is in date. A day is in date until all of it is before the cutoff.
    pub(crate) fn value(self) -> i64 {
        match self.unit {
            TimeUnit::Days => self.time_ms.div_euclid(DAY_MS),
            TimeUnit::Micros => self.time_ms.saturating_mul(1000),
            TimeUnit::Nanos => self.time_ms.saturating_mul(1_000_000),
        }
    }

    /// The positions of a file's rows that are too old. A null never is. The call blocks.
    pub(crate) fn old_rows(
        self,
        table: &TableConfig,
        reader: &Arc<FileReader>,
    ) -> Result<RoaringTreemap> {
        // A date column can be promoted to a timestamp, whose values would all look in date or old.
        let of_type = table.field_type(self.field_id);
        if of_type.as_ref().and_then(TimeUnit::of) != Some(self.unit) {
            return Err(Error::other("row-ttl-column has changed its type"));
        }

        let columns = [Column::leading_to(table, self.field_id)?];
        let least_in_date = self.value();
        let mut old = RoaringTreemap::new();
        let mut position = 0;
        for arrays in reader.read(&columns)? {
            let values = cast(&arrays?[0], &DataType::Int64)?;
            for value in values.as_primitive::<Int64Type>() {
                if value.is_some_and(|value| value < least_in_date) {
                    old.insert(position);
                }
                position += 1;
            }
        }
        Ok(old)
    }
}

impl TimeUnit {
    fn of(of_type: &PrimitiveType) -> Option<Self> {
        match of_type {
            PrimitiveType::Date => Some(Self::Days),
            PrimitiveType::Timestamp | PrimitiveType::Timestamptz => Some(Self::Micros),
            PrimitiveType::TimestampNs | PrimitiveType::TimestamptzNs => Some(Self::Nanos),
            _ => None,
        }
    }
}

/// The cutoff as a date, or as a time in UTC.
impl fmt::Display for RowCutoff {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.is_date() {
            return out.write_str(&format_rfc3339(self.time_ms));
        }
        let time = DateTime::from_timestamp_millis(self.time_ms).unwrap_or_default();
        time.date_naive().fmt(out)
    }
}
