//! Moves one primitive out of a typed column, or into one of exactly its type.
//!
//! Arrow holds a value in the same bytes as a variant does, but for booleans and narrow decimals.

use std::sync::Arc;

use arrow_array::builder::{BinaryBuilder, BooleanBuilder};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, BooleanArray, FixedSizeBinaryArray, make_array};
use arrow_buffer::{Buffer, NullBufferBuilder};
use arrow_schema::TimeUnit;

use super::encoding::{Primitive, type_id};
use crate::runtime::error::{OrCorrupt, Result};
use crate::spec::shredding::{DecimalWidth, VariantType};
use crate::spec::value::UUID_BYTES;

/// Reads the array of a primitive `typed_value`.
pub(super) struct TypedValues {
    of_type: VariantType,
    values: Stored,
}

enum Stored {
    Booleans(BooleanArray),
    Variable(BinaryArray),
    /// The values, and the bytes that each takes.
    Fixed(Buffer, usize),
}

/// Builds the array of a primitive `typed_value`.
pub(super) struct TypedColumn {
    of_type: VariantType,
    values: Building,
}

enum Building {
    Booleans(BooleanBuilder),
    Variable(BinaryBuilder),
    Fixed {
        bytes: Vec<u8>,
        width: usize,
        nulls: NullBufferBuilder,
    },
}

impl TypedValues {
    /// The array must be of the Arrow type of `of_type`.
    pub(super) fn new(array: &ArrayRef, of_type: VariantType) -> Self {
        let values = match of_type {
            VariantType::Boolean => Stored::Booleans(array.as_boolean().clone()),
            VariantType::Binary => Stored::Variable(array.as_binary().clone()),
            VariantType::String => Stored::Variable(array.as_string::<i32>().clone().into()),
            _ => {
                let width = arrow_width(of_type);
                let data = array.to_data();
                Stored::Fixed(data.buffers()[0].slice(data.offset() * width), width)
            }
        };
        Self { of_type, values }
    }

    /// The value in a row that is not null.
    pub(super) fn at(&self, row: usize) -> Primitive<'_> {
        let mut bytes = match &self.values {
            Stored::Booleans(values) if values.value(row) => {
                return Primitive::new(type_id::TRUE, &[]);
            }
            Stored::Booleans(_) => return Primitive::new(type_id::FALSE, &[]),
            Stored::Variable(values) => values.value(row),
            Stored::Fixed(values, width) => &values[row * width..][..*width],
        };
        // A narrow decimal was read from an integer of its own width.
        if let VariantType::Decimal { width, .. } = self.of_type {
            bytes = &bytes[..width as usize];
        }
        Primitive {
            type_id: id_of(self.of_type),
            scale: scale_of(self.of_type),
            bytes,
        }
    }
}

impl TypedColumn {
    pub(super) fn new(of_type: VariantType) -> Self {
        let values = match of_type {
            VariantType::Boolean => Building::Booleans(BooleanBuilder::with_capacity(0)),
            VariantType::Binary | VariantType::String => {
                Building::Variable(BinaryBuilder::with_capacity(0, 0))
            }
            _ => Building::Fixed {
                bytes: Vec::new(),
                width: arrow_width(of_type),
                nulls: NullBufferBuilder::new(0),
            },
        };
        Self { of_type, values }
    }

    /// Whether the column can hold a value, and give it back just as it is.
    pub(super) fn holds(&self, value: &Primitive<'_>) -> bool {
        let has_type =
            value.type_id == id_of(self.of_type) && value.scale == scale_of(self.of_type);
        match self.of_type {
            VariantType::Boolean => matches!(value.type_id, type_id::TRUE | type_id::FALSE),
            VariantType::String => has_type && str::from_utf8(value.bytes).is_ok(),
            VariantType::Decimal { precision, .. } => {
                has_type && unscaled(value).unsigned_abs() < 10u128.pow(precision.into())
            }
            _ => has_type,
        }
    }

    /// Appends a value that the column [holds](Self::holds).
    pub(super) fn append(&mut self, value: &Primitive<'_>) {
        match &mut self.values {
            Building::Booleans(values) => values.append_value(value.type_id == type_id::TRUE),
            Building::Variable(values) => values.append_value(value.bytes),
            Building::Fixed { bytes, nulls, .. } => {
                match value.scale {
                    Some(_) => bytes.extend_from_slice(&unscaled(value).to_le_bytes()),
                    None => bytes.extend_from_slice(value.bytes),
                }
                nulls.append_non_null();
            }
        }
    }

    pub(super) fn append_null(&mut self) {
        match &mut self.values {
            Building::Booleans(values) => values.append_null(),
            Building::Variable(values) => values.append_null(),
            Building::Fixed {
                bytes,
                width,
                nulls,
            } => {
                bytes.resize(bytes.len() + *width, 0);
                nulls.append_null();
            }
        }
    }

    pub(super) fn finish(self) -> Result<ArrayRef> {
        let untyped = match self.values {
            Building::Booleans(mut values) => return Ok(Arc::new(values.finish())),
            Building::Variable(mut values) => values.finish().into_data(),
            Building::Fixed {
                bytes,
                width,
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
}

fn id_of(of_type: VariantType) -> u8 {
    match of_type {
        VariantType::Boolean => type_id::TRUE,
        VariantType::Int8 => type_id::INT8,
        VariantType::Int16 => type_id::INT16,
        VariantType::Int32 => type_id::INT32,
        VariantType::Int64 => type_id::INT64,
        VariantType::Float => type_id::FLOAT,
        VariantType::Double => type_id::DOUBLE,
        VariantType::Date => type_id::DATE,
        VariantType::Time => type_id::TIME,
        VariantType::Binary => type_id::BINARY,
        VariantType::String => type_id::STRING,
        VariantType::Uuid => type_id::UUID,
        VariantType::Decimal { width, .. } => match width {
            DecimalWidth::Four => type_id::DECIMAL4,
            DecimalWidth::Eight => type_id::DECIMAL8,
            DecimalWidth::Sixteen => type_id::DECIMAL16,
        },
        VariantType::Timestamp { unit, is_utc } => match (unit, is_utc) {
            (TimeUnit::Nanosecond, true) => type_id::TIMESTAMP_NANOS,
            (TimeUnit::Nanosecond, false) => type_id::TIMESTAMP_NTZ_NANOS,
            (_, true) => type_id::TIMESTAMP,
            (_, false) => type_id::TIMESTAMP_NTZ,
        },
    }
}

fn scale_of(of_type: VariantType) -> Option<u8> {
    match of_type {
        VariantType::Decimal { scale, .. } => Some(scale),
        _ => None,
    }
}

/// The bytes that a value of a type of fixed size takes in Arrow.
fn arrow_width(of_type: VariantType) -> usize {
    of_type.arrow_type().primitive_width().unwrap_or(UUID_BYTES)
}

/// The digits of a decimal of any width. Unlike a bound, a variant has them little-endian.
fn unscaled(decimal: &Primitive<'_>) -> i128 {
    let is_negative = decimal.bytes.last().is_some_and(|&byte| byte >= 0x80);
    let mut bytes = [if is_negative { 0xff } else { 0 }; size_of::<i128>()];
    bytes[..decimal.bytes.len()].copy_from_slice(decimal.bytes);
    i128::from_le_bytes(bytes)
}
