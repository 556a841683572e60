//! Moves one primitive out of a typed column, or into one of exactly its type.

use std::sync::Arc;

use arrow_array::builder::{BinaryBuilder, BooleanBuilder};
use arrow_array::cast::AsArray;
use arrow_array::temporal_conversions::time64us_to_time;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, Time64MicrosecondType, TimestampMicrosecondType, TimestampNanosecondType,
};
use arrow_array::{Array, ArrayRef, FixedSizeBinaryArray, make_array};
use arrow_buffer::{MutableBuffer, NullBufferBuilder};
use arrow_schema::TimeUnit::{Microsecond, Nanosecond};
use chrono::{DateTime, NaiveTime, Utc};
use parquet_variant::{Variant, VariantDecimal4, VariantDecimal8, VariantDecimal16};
use uuid::Uuid;

use super::node::Node;
use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::spec::shredding::{DecimalWidth, VariantType};
use crate::spec::value::UUID_BYTES;

/// Builds the array of a primitive `typed_value`.
pub(super) struct TypedColumn {
    of_type: VariantType,
    values: Values,
}

enum Values {
    Booleans(BooleanBuilder),
    /// Strings or binaries.
    Variable(BinaryBuilder),
    /// Values that each take `width` bytes, as Arrow holds them.
    Fixed {
        width: usize,
        bytes: MutableBuffer,
        nulls: NullBufferBuilder,
    },
}

/// The value in a row that is not null, of an array of this type.
pub(super) fn primitive_at(
    array: &ArrayRef,
    of_type: VariantType,
    row: usize,
) -> Result<Variant<'_, '_>> {
    let value = match of_type {
        VariantType::Boolean => Some(array.as_boolean().value(row).into()),
        VariantType::Int8 => Some(array.as_primitive::<Int8Type>().value(row).into()),
        VariantType::Int16 => Some(array.as_primitive::<Int16Type>().value(row).into()),
        VariantType::Int32 => Some(array.as_primitive::<Int32Type>().value(row).into()),
        VariantType::Int64 => Some(array.as_primitive::<Int64Type>().value(row).into()),
        VariantType::Float => Some(array.as_primitive::<Float32Type>().value(row).into()),
        VariantType::Double => Some(array.as_primitive::<Float64Type>().value(row).into()),
        VariantType::Binary => Some(array.as_binary::<i32>().value(row).into()),
        VariantType::String => Some(array.as_string::<i32>().value(row).into()),
        VariantType::Uuid => {
            let bytes = array.as_fixed_size_binary().value(row);
            Uuid::from_slice(bytes).ok().map(Variant::Uuid)
        }
        VariantType::Decimal { width, scale, .. } => {
            let unscaled = array.as_primitive::<Decimal128Type>().value(row);
            decimal(unscaled, scale, width)
        }
        VariantType::Date => {
            let days = array.as_primitive::<Date32Type>().value(row);
            Date32Type::to_naive_date_opt(days).map(Variant::Date)
        }
        VariantType::Time => {
            let micros = array.as_primitive::<Time64MicrosecondType>().value(row);
            time64us_to_time(micros)
                .filter(|_| micros >= 0)
                .map(Variant::Time)
        }
        VariantType::Timestamp {
            unit: Nanosecond,
            is_utc,
        } => {
            let nanos = array.as_primitive::<TimestampNanosecondType>().value(row);
            let time = DateTime::from_timestamp_nanos(nanos);
            Some(match is_utc {
                true => Variant::TimestampNanos(time),
                false => Variant::TimestampNtzNanos(time.naive_utc()),
            })
        }
        VariantType::Timestamp { is_utc, .. } => {
            let micros = array.as_primitive::<TimestampMicrosecondType>().value(row);
            DateTime::from_timestamp_micros(micros).map(|time| match is_utc {
                true => Variant::TimestampMicros(time),
                false => Variant::TimestampNtzMicros(time.naive_utc()),
            })
        }
    };
    value.ok_or_else(|| {
        let data_type = array.data_type();
        Error::unsupported(format!("a shredded {data_type} is out of range"))
    })
}

fn decimal(unscaled: i128, scale: u8, width: DecimalWidth) -> Option<Variant<'static, 'static>> {
    let value = match width {
        DecimalWidth::Four => VariantDecimal4::try_new(unscaled.try_into().ok()?, scale)
            .ok()?
            .into(),
        DecimalWidth::Eight => VariantDecimal8::try_new(unscaled.try_into().ok()?, scale)
            .ok()?
            .into(),
        DecimalWidth::Sixteen => VariantDecimal16::try_new(unscaled, scale).ok()?.into(),
    };
    Some(value)
}

impl TypedColumn {
    pub(super) fn new(of_type: VariantType) -> Self {
        let values = match of_type {
            VariantType::Boolean => Values::Booleans(BooleanBuilder::with_capacity(0)),
            VariantType::Binary | VariantType::String => {
                Values::Variable(BinaryBuilder::with_capacity(0, 0))
            }
            _ => Values::Fixed {
                width: of_type.arrow_type().primitive_width().unwrap_or(UUID_BYTES),
                bytes: MutableBuffer::new(0),
                nulls: NullBufferBuilder::new(0),
            },
        };
        Self { of_type, values }
    }

    /// Appends a value if it has exactly the column's type. Any other is given back.
    pub(super) fn take<'v>(&mut self, value: Node<'v>) -> Option<Node<'v>> {
        if let Node::Whole(primitive) = &value
            && self.try_append(primitive).is_some()
        {
            return None;
        }
        self.append_null();
        Some(value)
    }

    pub(super) fn append_null(&mut self) {
        match &mut self.values {
            Values::Booleans(values) => values.append_null(),
            Values::Variable(values) => values.append_null(),
            Values::Fixed {
                width,
                bytes,
                nulls,
            } => {
                bytes.extend_zeros(*width);
                nulls.append_null();
            }
        }
    }

    pub(super) fn finish(self) -> Result<ArrayRef> {
        let untyped = match self.values {
            Values::Booleans(mut values) => return Ok(Arc::new(values.finish())),
            Values::Variable(mut values) => values.finish().into_data(),
            Values::Fixed {
                width,
                bytes,
                mut nulls,
            } => {
                let values =
                    FixedSizeBinaryArray::try_new(width as i32, bytes.into(), nulls.finish());
                values.or_corrupt()?.into_data()
            }
        };
        let typed = untyped.into_builder().data_type(self.of_type.arrow_type());
        Ok(make_array(typed.align_buffers(true).build().or_corrupt()?))
    }

    /// Gives nothing, and appends nothing, if the value is of another type.
    fn try_append(&mut self, value: &Variant<'_, '_>) -> Option<()> {
        use VariantType as T;
        let out = &mut self.values;
        match (self.of_type, value) {
            (T::Boolean, Variant::BooleanTrue) => out.append(&[1]),
            (T::Boolean, Variant::BooleanFalse) => out.append(&[0]),
            (T::Int8, Variant::Int8(number)) => out.append(&number.to_ne_bytes()),
            (T::Int16, Variant::Int16(number)) => out.append(&number.to_ne_bytes()),
            (T::Int32, Variant::Int32(number)) => out.append(&number.to_ne_bytes()),
            (T::Int64, Variant::Int64(number)) => out.append(&number.to_ne_bytes()),
            (T::Float, Variant::Float(number)) => out.append(&number.to_ne_bytes()),
            (T::Double, Variant::Double(number)) => out.append(&number.to_ne_bytes()),
            (T::Binary, Variant::Binary(bytes)) => out.append(bytes),
            (T::String, Variant::String(text)) => out.append(text.as_bytes()),
            (T::String, Variant::ShortString(text)) => out.append(text.as_str().as_bytes()),
            (T::Uuid, Variant::Uuid(uuid)) => out.append(uuid.as_bytes()),
            (T::Date, Variant::Date(date)) => {
                out.append(&Date32Type::from_naive_date(*date).to_ne_bytes());
            }
            (T::Time, Variant::Time(time)) => {
                let micros = (*time - NaiveTime::MIN).num_microseconds()?;
                out.append(&micros.to_ne_bytes());
            }
            (T::Timestamp { .. }, _) => out.append(&ticks_of(value, self.of_type)?.to_ne_bytes()),
            (T::Decimal { .. }, _) => out.append(&unscaled_of(value, self.of_type)?.to_ne_bytes()),
            _ => return None,
        }
        Some(())
    }
}

impl Values {
    fn append(&mut self, value: &[u8]) {
        match self {
            Self::Booleans(values) => values.append_value(value == [1]),
            Self::Variable(values) => values.append_value(value),
            Self::Fixed { bytes, nulls, .. } => {
                bytes.extend_from_slice(value);
                nulls.append_non_null();
            }
        }
    }
}

/// The time since the Unix epoch, in the unit of its type, if the value has just this type.
fn ticks_of(value: &Variant<'_, '_>, wanted: VariantType) -> Option<i64> {
    let (time, unit, is_utc): (DateTime<Utc>, _, _) = match *value {
        Variant::TimestampMicros(time) => (time, Microsecond, true),
        Variant::TimestampNanos(time) => (time, Nanosecond, true),
        Variant::TimestampNtzMicros(time) => (time.and_utc(), Microsecond, false),
        Variant::TimestampNtzNanos(time) => (time.and_utc(), Nanosecond, false),
        _ => return None,
    };
    if wanted != (VariantType::Timestamp { unit, is_utc }) {
        return None;
    }
    match unit {
        Nanosecond => time.timestamp_nanos_opt(),
        _ => Some(time.timestamp_micros()),
    }
}

/// The digits of a decimal, if it has the width and the scale of this type, and fits its precision.
fn unscaled_of(value: &Variant<'_, '_>, wanted: VariantType) -> Option<i128> {
    let (unscaled, scale, width) = match value {
        Variant::Decimal4(it) => (it.integer().into(), it.scale(), DecimalWidth::Four),
        Variant::Decimal8(it) => (it.integer().into(), it.scale(), DecimalWidth::Eight),
        Variant::Decimal16(it) => (it.integer(), it.scale(), DecimalWidth::Sixteen),
        _ => return None,
    };
    let VariantType::Decimal { precision, .. } = wanted else {
        return None;
    };
    let own_type = VariantType::Decimal {
        width,
        precision,
        scale,
    };
    let fits = i128::unsigned_abs(unscaled) < 10u128.pow(precision.into());
    (own_type == wanted && fits).then_some(unscaled)
}
