//! The Parquet types with which a table's columns are written.

use std::borrow::Cow;
use std::sync::Arc;

use iceberg::spec::{PrimitiveType, Type};
use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::schema::types::{Type as ParquetType, TypePtr};

use super::avro::legal_name;
use super::column::{Column, Kind};
use super::shredding::{DecimalWidth, VariantType};
use super::value::UUID_BYTES;
use crate::runtime::error::{OrCorrupt, Result};

/// The most digits of a decimal that Parquet stores in an `INT32`.
const MAX_INT32_PRECISION: u32 = 9;
/// The most digits of a decimal that Parquet stores in an `INT64`.
const MAX_INT64_PRECISION: u32 = 18;

/// Whether the variant columns of a Parquet file get the `VARIANT` annotation.
#[derive(Clone, Copy)]
pub(crate) enum Variants {
    Annotated,
    Unannotated,
}

/// The schema of a Parquet file of these columns.
pub(crate) fn parquet_schema(columns: &[Column]) -> Result<TypePtr> {
    parquet_schema_with(columns, Variants::Annotated)
}

/// The schema of a Parquet file of these columns, with or without the annotation on variants.
pub(crate) fn parquet_schema_with(columns: &[Column], variants: Variants) -> Result<TypePtr> {
    let fields = parquet_types(columns, variants)?;
    let root = ParquetType::group_type_builder("table").with_fields(fields);
    Ok(Arc::new(root.build().or_corrupt()?))
}

fn parquet_types(columns: &[Column], variants: Variants) -> Result<Vec<TypePtr>> {
    columns
        .iter()
        .map(|column| parquet_type(column, variants))
        .collect()
}

/// The type that the Iceberg spec gives a column in a Parquet file.
fn parquet_type(column: &Column, variants: Variants) -> Result<TypePtr> {
    let children = parquet_types(&column.children, variants)?;
    match &column.kind {
        Kind::Primitive(primitive) => parquet_leaf(column, StoredType::of(primitive)?),
        Kind::TypedValue(of_type) => parquet_leaf(column, StoredType::of_typed_value(*of_type)?),
        Kind::Spatial(spatial) => {
            let stored = StoredType::plain(Physical::BYTE_ARRAY).annotated(spatial.annotation());
            parquet_leaf(column, stored)
        }
        Kind::Struct => parquet_group(column, None, children),
        Kind::List => {
            let elements = repeated_group("list", children)?;
            parquet_group(column, Some(LogicalType::List), vec![elements])
        }
        Kind::Map => {
            let entries = repeated_group("key_value", children)?;
            parquet_group(column, Some(LogicalType::Map), vec![entries])
        }
        Kind::Variant(_) => {
            let annotation = match variants {
                Variants::Annotated => Some(LogicalType::Variant {
                    specification_version: Some(1),
                }),
                Variants::Unannotated => None,
            };
            parquet_group(column, annotation, children)
        }
    }
}

fn parquet_leaf(column: &Column, stored: StoredType) -> Result<TypePtr> {
    let name = stored_name(column);
    let mut leaf = ParquetType::primitive_type_builder(&name, stored.physical)
        .with_length(stored.length)
        .with_repetition(repetition(column))
        .with_id(column.id);
    if let Some(LogicalType::Decimal { precision, scale }) = stored.logical {
        leaf = leaf.with_precision(precision).with_scale(scale);
    }
    leaf = leaf.with_logical_type(stored.logical);
    Ok(Arc::new(leaf.build().or_corrupt()?))
}

fn parquet_group(
    column: &Column,
    logical: Option<LogicalType>,
    fields: Vec<TypePtr>,
) -> Result<TypePtr> {
    let name = stored_name(column);
    let group = ParquetType::group_type_builder(&name)
        .with_repetition(repetition(column))
        .with_logical_type(logical)
        .with_fields(fields)
        .with_id(column.id);
    Ok(Arc::new(group.build().or_corrupt()?))
}

/// The group that Parquet puts between a list or a map and its contents.
fn repeated_group(name: &str, fields: Vec<TypePtr>) -> Result<TypePtr> {
    let group = ParquetType::group_type_builder(name)
        .with_repetition(Repetition::REPEATED)
        .with_fields(fields);
    Ok(Arc::new(group.build().or_corrupt()?))
}

/// A shredded field has no id, and is found by its name. So that stays as it is.
fn stored_name(column: &Column) -> Cow<'_, str> {
    match column.id {
        Some(_) => legal_name(column.name()).into(),
        None => column.name().into(),
    }
}

fn repetition(column: &Column) -> Repetition {
    if column.field.is_nullable() {
        Repetition::OPTIONAL
    } else {
        Repetition::REQUIRED
    }
}

/// How Parquet stores a primitive type.
struct StoredType {
    physical: Physical,
    /// The length of a `FIXED_LEN_BYTE_ARRAY`, or [`StoredType::NO_LENGTH`] for any other type.
    length: i32,
    logical: Option<LogicalType>,
}

impl StoredType {
    const NO_LENGTH: i32 = -1;

    fn of(primitive: &PrimitiveType) -> Result<Self> {
        use PrimitiveType as T;
        Ok(match *primitive {
            T::Boolean => Self::plain(Physical::BOOLEAN),
            T::Int => Self::plain(Physical::INT32),
            T::Long => Self::plain(Physical::INT64),
            T::Float => Self::plain(Physical::FLOAT),
            T::Double => Self::plain(Physical::DOUBLE),
            T::Date => Self::plain(Physical::INT32).annotated(LogicalType::Date),
            T::Time => Self::plain(Physical::INT64).annotated(LogicalType::Time {
                is_adjusted_to_u_t_c: false,
                unit: TimeUnit::MICROS,
            }),
            T::Timestamp | T::Timestamptz => {
                Self::plain(Physical::INT64).annotated(LogicalType::Timestamp {
                    is_adjusted_to_u_t_c: *primitive == T::Timestamptz,
                    unit: TimeUnit::MICROS,
                })
            }
            T::TimestampNs | T::TimestamptzNs => {
                Self::plain(Physical::INT64).annotated(LogicalType::Timestamp {
                    is_adjusted_to_u_t_c: *primitive == T::TimestamptzNs,
                    unit: TimeUnit::NANOS,
                })
            }
            T::String => Self::plain(Physical::BYTE_ARRAY).annotated(LogicalType::String),
            T::Binary => Self::plain(Physical::BYTE_ARRAY),
            T::Uuid => Self::fixed(UUID_BYTES as i32).annotated(LogicalType::Uuid),
            T::Fixed(length) => Self::fixed(length.try_into().or_corrupt()?),
            T::Decimal { precision, scale } => {
                Self::for_decimal_digits(precision)?.annotated(LogicalType::Decimal {
                    precision: precision as i32,
                    scale: scale as i32,
                })
            }
        })
    }

    fn of_typed_value(of_type: VariantType) -> Result<Self> {
        let integer = |physical, bit_width| {
            let is_signed = true;
            Self::plain(physical).annotated(LogicalType::Integer {
                bit_width,
                is_signed,
            })
        };
        match of_type {
            VariantType::Boolean => Self::of(&PrimitiveType::Boolean),
            VariantType::Int8 => Ok(integer(Physical::INT32, 8)),
            VariantType::Int16 => Ok(integer(Physical::INT32, 16)),
            VariantType::Int32 => Ok(integer(Physical::INT32, 32)),
            VariantType::Int64 => Ok(integer(Physical::INT64, 64)),
            VariantType::Float => Self::of(&PrimitiveType::Float),
            VariantType::Double => Self::of(&PrimitiveType::Double),
            VariantType::Date => Self::of(&PrimitiveType::Date),
            VariantType::Time => Self::of(&PrimitiveType::Time),
            VariantType::Binary => Self::of(&PrimitiveType::Binary),
            VariantType::String => Self::of(&PrimitiveType::String),
            VariantType::Uuid => Self::of(&PrimitiveType::Uuid),
            VariantType::Timestamp { unit, is_utc } => Ok(Self::plain(Physical::INT64).annotated(
                LogicalType::Timestamp {
                    is_adjusted_to_u_t_c: is_utc,
                    unit: match unit {
                        arrow_schema::TimeUnit::Nanosecond => TimeUnit::NANOS,
                        _ => TimeUnit::MICROS,
                    },
                },
            )),
            VariantType::Decimal {
                width,
                precision,
                scale,
            } => {
                let stored = match width {
                    DecimalWidth::Four => Self::plain(Physical::INT32),
                    DecimalWidth::Eight => Self::plain(Physical::INT64),
                    DecimalWidth::Sixteen => Self::fixed_for_digits(precision.into())?,
                };
                Ok(stored.annotated(LogicalType::Decimal {
                    precision: precision.into(),
                    scale: scale.into(),
                }))
            }
        }
    }

    fn for_decimal_digits(precision: u32) -> Result<Self> {
        if precision <= MAX_INT32_PRECISION {
            Ok(Self::plain(Physical::INT32))
        } else if precision <= MAX_INT64_PRECISION {
            Ok(Self::plain(Physical::INT64))
        } else {
            Self::fixed_for_digits(precision)
        }
    }

    fn fixed_for_digits(precision: u32) -> Result<Self> {
        let length = Type::decimal_required_bytes(precision).or_corrupt()?;
        Ok(Self::fixed(length as i32))
    }

    fn plain(physical: Physical) -> Self {
        Self {
            physical,
            length: Self::NO_LENGTH,
            logical: None,
        }
    }

    fn fixed(length: i32) -> Self {
        Self {
            physical: Physical::FIXED_LEN_BYTE_ARRAY,
            length,
            logical: None,
        }
    }

    fn annotated(mut self, logical: LogicalType) -> Self {
        self.logical = Some(logical);
        self
    }
}
