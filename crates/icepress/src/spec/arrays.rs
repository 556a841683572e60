//! Conversions of primitive Arrow arrays that change no value.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type,
};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Decimal128Array, Float64Array, Int32Array, Int64Array,
    LargeBinaryArray, make_array,
};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, TimeUnit};
use iceberg::spec::PrimitiveType;

use super::value::{Scalar, Value};
use crate::runtime::error::{Error, OrCorrupt, Result};

const SECONDS_PER_DAY: i64 = 86_400;

/// Gives stored values their column's type. Whatever could change one is refused.
pub(crate) fn promote(array: &ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
    use DataType as D;
    if array.data_type() == wanted {
        return Ok(array.clone());
    }
    match (array.data_type(), wanted) {
        (D::Int8 | D::Int16 | D::UInt8 | D::UInt16, D::Int32 | D::Int64)
        | (D::Int32, D::Int64 | D::Date32)
        | (D::Float32, D::Float64)
        | (D::Time32(_) | D::Int64, D::Time64(TimeUnit::Microsecond))
        | (D::Utf8 | D::LargeUtf8 | D::Binary | D::LargeBinary, D::Utf8 | D::LargeBinary)
        | (D::Binary | D::LargeBinary, D::FixedSizeBinary(_))
        | (D::FixedSizeBinary(_), D::LargeBinary) => cast(array, wanted),
        // Above the signed maximum, some readers give a negative number and some the stored one.
        (D::UInt32, D::Int32 | D::Int64) => cast(&narrow(array, &D::Int32)?, wanted),
        (D::UInt64, D::Int64) => narrow(array, wanted),
        (D::Decimal128(_, scale) | D::Decimal256(_, scale), D::Decimal128(_, wanted_scale))
            if scale == wanted_scale =>
        {
            narrow(array, wanted)
        }
        // Avro's enums are read as dictionaries.
        (D::Dictionary(_, symbols), D::Utf8) if **symbols == D::Utf8 => cast(array, wanted),
        // A number with no unit is in the unit of its column.
        (D::Int64, D::Timestamp(..)) => relabel(array, wanted),
        (D::Date32, D::Timestamp(unit, None)) => relabel(&dates_to_ticks(array, unit)?, wanted),
        // The zone is only a label: Iceberg reads the stored number as it is.
        (D::Timestamp(stored_unit, _), D::Timestamp(unit, _)) => {
            relabel(&rescale_ticks(array, stored_unit, unit)?, wanted)
        }
        (stored, _) => Err(Error::unsupported(format!(
            "it is stored as {stored}, which cannot be read as {wanted}"
        ))),
    }
}

/// The midnights at which dates start, in `unit`.
fn dates_to_ticks(dates: &ArrayRef, unit: &TimeUnit) -> Result<Int64Array> {
    let ticks_per_day = SECONDS_PER_DAY * ticks_per_second(unit);
    let to_ticks = |days: i32| {
        i64::from(days)
            .checked_mul(ticks_per_day)
            .ok_or_else(out_of_range)
    };
    dates.as_primitive::<Date32Type>().try_unary(to_ticks)
}

/// The ticks of timestamps in another unit, if that holds each of them exactly.
fn rescale_ticks(timestamps: &ArrayRef, from: &TimeUnit, to: &TimeUnit) -> Result<Int64Array> {
    let stored_per_second = ticks_per_second(from);
    let wanted_per_second = ticks_per_second(to);
    let ticks = relabel(timestamps, &DataType::Int64)?;
    let ticks = ticks.as_primitive::<Int64Type>();

    if wanted_per_second >= stored_per_second {
        let factor = wanted_per_second / stored_per_second;
        return ticks.try_unary(|ticks| ticks.checked_mul(factor).ok_or_else(out_of_range));
    }

    let divisor = stored_per_second / wanted_per_second;
    ticks.try_unary(|ticks| {
        if ticks % divisor == 0 {
            Ok(ticks / divisor)
        } else {
            Err(Error::unsupported(
                "a timestamp is stored more finely than its column can hold",
            ))
        }
    })
}

/// An array of type `wanted` that holds one value, of Iceberg type `of_type`, in every row.
pub(crate) fn repeat(
    value: &Value,
    of_type: &PrimitiveType,
    wanted: &DataType,
    rows: usize,
) -> Result<ArrayRef> {
    let Some(scalar) = value.decode(of_type) else {
        return Err(Error::corrupt(format!(
            "a partition value or a default is not of type {of_type}"
        )));
    };
    match scalar {
        Scalar::Integer(number) => repeat_integer(number, wanted, rows),
        Scalar::Float(number) => cast(&Float64Array::from_value(number, rows), wanted),
        Scalar::Bytes(bytes) => {
            let repeated = LargeBinaryArray::from_iter_values(std::iter::repeat_n(bytes, rows));
            cast(&repeated, wanted)
        }
    }
}

fn repeat_integer(number: i128, wanted: &DataType, rows: usize) -> Result<ArrayRef> {
    match wanted {
        DataType::Boolean => Ok(Arc::new(BooleanArray::from(vec![number != 0; rows]))),
        DataType::Int32 | DataType::Date32 => {
            relabel(&Int32Array::from_value(number as i32, rows), wanted)
        }
        DataType::Decimal128(..) => relabel(&Decimal128Array::from_value(number, rows), wanted),
        _ => relabel(&Int64Array::from_value(number as i64, rows), wanted),
    }
}

/// One value of an array whose Iceberg type is `of_type`.
pub(crate) fn value_at(
    array: &ArrayRef,
    row: usize,
    of_type: &PrimitiveType,
) -> Result<Option<Value>> {
    if array.data_type() == &DataType::Null || array.is_null(row) {
        return Ok(None);
    }

    let one = array.slice(row, 1);
    let widened;
    let scalar = match one.data_type() {
        DataType::Boolean => Scalar::Integer(one.as_boolean().value(0).into()),
        DataType::Int32 | DataType::Date32 => {
            let ints = relabel(&one, &DataType::Int32)?;
            Scalar::Integer(ints.as_primitive::<Int32Type>().value(0).into())
        }
        DataType::Int64 | DataType::Time64(_) | DataType::Timestamp(..) => {
            let longs = relabel(&one, &DataType::Int64)?;
            Scalar::Integer(longs.as_primitive::<Int64Type>().value(0).into())
        }
        DataType::Decimal128(..) => Scalar::Integer(one.as_primitive::<Decimal128Type>().value(0)),
        DataType::Float32 => Scalar::Float(one.as_primitive::<Float32Type>().value(0).into()),
        DataType::Float64 => Scalar::Float(one.as_primitive::<Float64Type>().value(0)),
        _ => {
            widened = cast(&one, &DataType::LargeBinary)?;
            Scalar::Bytes(widened.as_binary::<i64>().value(0))
        }
    };

    match Value::encode(scalar, of_type) {
        Some(value) => Ok(Some(value)),
        None => Err(Error::corrupt(format!("a value is not of type {of_type}"))),
    }
}

/// A cast that fails where the usual one would give a null.
pub(crate) fn cast(array: &dyn Array, wanted: &DataType) -> Result<ArrayRef> {
    let options = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    cast_with_options(array, wanted, &options).or_corrupt()
}

/// A cast to a type that may not hold every value.
fn narrow(array: &dyn Array, wanted: &DataType) -> Result<ArrayRef> {
    let too_large = |_| {
        Error::unsupported(format!(
            "it is stored as {}, with a value too large for {wanted}",
            array.data_type()
        ))
    };
    cast(array, wanted).map_err(too_large)
}

/// Gives an array another type of the same width, and leaves its bits as they are.
fn relabel(array: &dyn Array, data_type: &DataType) -> Result<ArrayRef> {
    let builder = array.to_data().into_builder().data_type(data_type.clone());
    Ok(make_array(builder.build().or_corrupt()?))
}

/// Gives every NaN in an array the same bits.
///
/// To Java and Spark all NaNs are one value, the greatest. Arrow tells them apart by their bits,
/// and would put one with its sign bit set first.
pub(crate) fn with_one_nan(array: ArrayRef) -> ArrayRef {
    match array.data_type() {
        DataType::Float32 => {
            let numbers = array.as_primitive::<Float32Type>();
            Arc::new(numbers.unary::<_, Float32Type>(|number| {
                if number.is_nan() {
                    f32::NAN.abs()
                } else {
                    number
                }
            }))
        }
        DataType::Float64 => {
            let numbers = array.as_primitive::<Float64Type>();
            Arc::new(numbers.unary::<_, Float64Type>(|number| {
                if number.is_nan() {
                    f64::NAN.abs()
                } else {
                    number
                }
            }))
        }
        _ => array,
    }
}

fn ticks_per_second(unit: &TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}

fn out_of_range() -> Error {
    Error::unsupported("a date or a timestamp is outside what its column can hold")
}
