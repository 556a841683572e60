//! Partition transforms. The `iceberg` crate does the work, except where it is wrong or unable.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Int32Type, Int64Type};
use arrow_schema::{DataType, TimeUnit};
use iceberg::spec::{PrimitiveType, Transform};
use iceberg::transform::create_transform_function;

use super::arrays::{cast, repeat, value_at};
use super::column::{Column, Nullability};
use super::value::Value;
use crate::runtime::error::{Error, Result};

const MICROS_PER_HOUR: i64 = 3_600_000_000;
const NANOS_PER_HOUR: i64 = MICROS_PER_HOUR * 1000;
const HOURS_PER_DAY: i64 = 24;

/// Applies a transform to each value of an array.
pub(crate) fn apply(transform: Transform, source: ArrayRef) -> Result<ArrayRef> {
    match (transform, source.data_type()) {
        (Transform::Identity, _) => Ok(source),

        // The crate rounds some times before 1970 up into the next day.
        (Transform::Hour, DataType::Timestamp(unit, _)) => to_hours(&source, unit),
        (Transform::Year | Transform::Month | Transform::Day, DataType::Timestamp(unit, _)) => {
            apply_with_crate(transform, to_dates(&source, unit)?)
        }

        // The crate overflows near the least value. Java wraps round there, and so must partitions.
        (Transform::Truncate(width), DataType::Int32) => Ok(truncate_ints(&source, width)),
        (Transform::Truncate(width), DataType::Int64) => Ok(truncate_longs(&source, width)),

        (Transform::Truncate(_), DataType::LargeBinary) => {
            apply_with_crate(transform, cast(&source, &DataType::Binary)?)
        }
        _ => apply_with_crate(transform, source),
    }
}

/// Applies a transform to one value of type `source`, if that can be done. `result` is the type
/// that the transform gives.
pub(crate) fn apply_to_one(
    transform: Transform,
    value: &Value,
    source: &PrimitiveType,
    result: &PrimitiveType,
) -> Option<Value> {
    if transform == Transform::Identity {
        return Some(value.clone());
    }
    let column = Column::primitive(0, "value", Nullability::Required, source.clone()).ok()?;
    let array = repeat(value, source, column.field.data_type(), 1).ok()?;
    let transformed = apply(transform, array).ok()?;
    value_at(&transformed, 0, result).ok()?
}

fn apply_with_crate(transform: Transform, source: ArrayRef) -> Result<ArrayRef> {
    let cannot_compute = |error: iceberg::Error| {
        Error::unsupported(format!(
            "the transform {transform} cannot be computed: {error}"
        ))
    };
    let function = create_transform_function(&transform).map_err(cannot_compute)?;
    let values = function.transform(source.clone()).map_err(cannot_compute)?;

    // A date that the calendar library cannot hold comes back as a null.
    if values.logical_null_count() != source.logical_null_count() && transform != Transform::Void {
        return Err(Error::unsupported(format!(
            "a value is out of range for the transform {transform}"
        )));
    }
    Ok(values)
}

/// The hours since 1970 of timestamps, rounded down.
fn to_hours(timestamps: &ArrayRef, unit: &TimeUnit) -> Result<ArrayRef> {
    let per_hour = ticks_per_hour(unit);
    let ticks = cast(timestamps, &DataType::Int64)?;
    let ticks = ticks.as_primitive::<Int64Type>();
    let hours = ticks.unary::<_, Int32Type>(|ticks| ticks.div_euclid(per_hour) as i32);
    Ok(Arc::new(hours))
}

/// The dates on which timestamps fall.
fn to_dates(timestamps: &ArrayRef, unit: &TimeUnit) -> Result<ArrayRef> {
    let per_day = HOURS_PER_DAY * ticks_per_hour(unit);
    let ticks = cast(timestamps, &DataType::Int64)?;
    let ticks = ticks.as_primitive::<Int64Type>();
    let dates = ticks.unary::<_, Date32Type>(|ticks| ticks.div_euclid(per_day) as i32);
    Ok(Arc::new(dates))
}

/// The ticks in an hour of an Iceberg timestamp, which counts nanoseconds or microseconds.
fn ticks_per_hour(unit: &TimeUnit) -> i64 {
    if *unit == TimeUnit::Nanosecond {
        NANOS_PER_HOUR
    } else {
        MICROS_PER_HOUR
    }
}

fn truncate_ints(source: &ArrayRef, width: u32) -> ArrayRef {
    let width = i64::from(width.max(1));
    let truncate = |number: i32| {
        let remainder = i64::from(number).rem_euclid(width);
        number.wrapping_sub(remainder as i32)
    };
    let numbers = source.as_primitive::<Int32Type>();
    Arc::new(numbers.unary::<_, Int32Type>(truncate))
}

fn truncate_longs(source: &ArrayRef, width: u32) -> ArrayRef {
    let width = i64::from(width.max(1));
    let truncate = |number: i64| number.wrapping_sub(number.rem_euclid(width));
    let numbers = source.as_primitive::<Int64Type>();
    Arc::new(numbers.unary::<_, Int64Type>(truncate))
}

#[cfg(test)]
mod tests {
    use arrow_array::TimestampMicrosecondArray;

    use super::*;

    #[test]
    fn the_last_half_second_of_a_day_before_1970_is_in_that_day() {
        let micros = -365 * 86_400_000_000 - 500_000;
        let times: ArrayRef = Arc::new(TimestampMicrosecondArray::from(vec![micros]));
        let transformed = |transform| {
            let values = apply(transform, times.clone()).unwrap();
            let numbers = cast(&values, &DataType::Int32).unwrap();
            numbers.as_primitive::<Int32Type>().value(0)
        };

        assert_eq!(transformed(Transform::Year), -2);
        assert_eq!(transformed(Transform::Month), -13);
        assert_eq!(transformed(Transform::Day), -366);
        assert_eq!(transformed(Transform::Hour), -8761);
    }
}
