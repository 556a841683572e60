//! Partition transforms. The `iceberg` crate does the work, except where it is wrong or unable.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Int32Type, Int64Type};
use arrow_array::{ArrayRef, Int64Array};
use arrow_schema::{DataType, TimeUnit};
use iceberg::spec::{PrimitiveType, Transform};
use iceberg::transform::create_transform_function;

use super::arrays::{cast, repeat, value_at};
use super::column::Column;
use super::value::Value;
use crate::runtime::error::{Error, Result};

pub(crate) fn apply(transform: Transform, source: ArrayRef) -> Result<ArrayRef> {
    let source = match (transform, source.data_type()) {
        (Transform::Identity, _) => return Ok(source),
        // The crate rounds some times before 1970 up into the next day.
        (
            Transform::Year | Transform::Month | Transform::Day | Transform::Hour,
            DataType::Timestamp(unit, _),
        ) => {
            let per_hour: i64 = if *unit == TimeUnit::Nanosecond {
                3_600_000_000_000
            } else {
                3_600_000_000
            };
            let ticks: Int64Array = cast(&source, &DataType::Int64)?
                .as_primitive::<Int64Type>()
                .clone();
            if transform == Transform::Hour {
                return Ok(Arc::new(
                    ticks.unary::<_, Int32Type>(|ticks| ticks.div_euclid(per_hour) as i32),
                ));
            }
            Arc::new(ticks.unary::<_, Date32Type>(|ticks| ticks.div_euclid(24 * per_hour) as i32))
        }
        // The crate overflows near the least value. Java wraps round there, and so must partitions.
        (Transform::Truncate(width), DataType::Int32) => {
            let floor = |number: i32| {
                number.wrapping_sub(i64::from(number).rem_euclid(width.max(1).into()) as i32)
            };
            return Ok(Arc::new(
                source
                    .as_primitive::<Int32Type>()
                    .unary::<_, Int32Type>(floor),
            ));
        }
        (Transform::Truncate(width), DataType::Int64) => {
            let floor = |number: i64| number.wrapping_sub(number.rem_euclid(width.max(1).into()));
            return Ok(Arc::new(
                source
                    .as_primitive::<Int64Type>()
                    .unary::<_, Int64Type>(floor),
            ));
        }
        (Transform::Truncate(_), DataType::LargeBinary) => cast(&source, &DataType::Binary)?,
        _ => source,
    };
    let values = create_transform_function(&transform)
        .and_then(|function| function.transform(source.clone()));
    let values = values.map_err(|error| {
        Error::unsupported(format!(
            "the transform {transform} cannot be computed: {error}"
        ))
    })?;
    // A date that the calendar library cannot hold comes back as a null.
    if values.logical_null_count() != source.logical_null_count() && transform != Transform::Void {
        return Err(Error::unsupported(format!(
            "a value is out of range for the transform {transform}"
        )));
    }
    Ok(values)
}

/// The same for one value, if it can be done.
pub(crate) fn apply_to_one(
    transform: Transform,
    value: &Value,
    source: &PrimitiveType,
    result: &PrimitiveType,
) -> Option<Value> {
    if transform == Transform::Identity {
        return Some(value.clone());
    }
    let column = Column::primitive(0, "value", false, source.clone()).ok()?;
    value_at(
        &apply(
            transform,
            repeat(value, source, column.field.data_type(), 1).ok()?,
        )
        .ok()?,
        0,
        result,
    )
    .ok()?
}

#[cfg(test)]
mod tests {
    use arrow_array::TimestampMicrosecondArray;

    use super::*;

    #[test]
    fn the_last_half_second_of_a_day_before_1970_is_in_that_day() {
        let times: ArrayRef = Arc::new(TimestampMicrosecondArray::from(vec![
            -365 * 86_400_000_000 - 500_000,
        ]));
        let first = |transform| {
            cast(&apply(transform, times.clone()).unwrap(), &DataType::Int32)
                .unwrap()
                .as_primitive::<Int32Type>()
                .value(0)
        };
        assert_eq!(
            [
                Transform::Year,
                Transform::Month,
                Transform::Day,
                Transform::Hour
            ]
            .map(first),
            [-2, -13, -366, -8761]
        );
    }
}
