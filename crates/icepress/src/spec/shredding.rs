//! Which parts of a variant a file stores as typed columns of their own.
//!
//! A variant, and each of its shredded fields and elements, is a group of `value` and
//! `typed_value`. What has just the type of `typed_value` is there, and all else is in `value`.
//! See <https://github.com/apache/parquet-format/blob/master/VariantShredding.md>.

use std::collections::BTreeMap;

use arrow_schema::{DataType, TimeUnit};

use super::value::UUID_BYTES;

pub(crate) const METADATA: &str = "metadata";
pub(crate) const VALUE: &str = "value";
pub(crate) const TYPED_VALUE: &str = "typed_value";

/// What `typed_value` holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Shredding {
    /// There is no `typed_value`.
    #[default]
    None,
    Primitive(VariantType),
    /// Some of an object's fields, by their names. There is at least one.
    Object(BTreeMap<String, Shredding>),
    /// An array's elements.
    Array(Box<Shredding>),
}

/// One of the primitive types that a variant can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum VariantType {
    Boolean,
    Int8,
    Int16,
    Int32,
    Int64,
    Float,
    Double,
    Decimal {
        width: DecimalWidth,
        precision: u8,
        scale: u8,
    },
    Date,
    Time,
    /// In microseconds or nanoseconds.
    Timestamp {
        unit: TimeUnit,
        is_utc: bool,
    },
    Binary,
    String,
    Uuid,
}

/// The bytes that a decimal takes in a variant. Java goes by how a column is stored, and not by its
/// precision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DecimalWidth {
    Four = 4,
    Eight = 8,
    Sixteen = 16,
}

impl VariantType {
    /// The Arrow type as which a column of this type is read from Parquet.
    pub(crate) fn arrow_type(self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Int8 => DataType::Int8,
            Self::Int16 => DataType::Int16,
            Self::Int32 => DataType::Int32,
            Self::Int64 => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal {
                precision, scale, ..
            } => DataType::Decimal128(precision, scale as i8),
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp { unit, is_utc } => {
                DataType::Timestamp(unit, is_utc.then(|| "UTC".into()))
            }
            Self::Binary => DataType::Binary,
            Self::String => DataType::Utf8,
            Self::Uuid => DataType::FixedSizeBinary(UUID_BYTES as i32),
        }
    }
}
