//! Tells from a file's schema how it has shredded a variant.

use std::collections::BTreeMap;

use arrow_schema::{DataType, TimeUnit};
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::schema::types::ColumnDescriptor;

use crate::data::read::stored_column::StoredColumn;
use crate::runtime::error::{Error, Result};
use crate::spec::shredding::{DecimalWidth, METADATA, Shredding, TYPED_VALUE, VALUE, VariantType};

/// How a stored variant is shredded. It is unsupported if that is not as the spec allows.
pub(in crate::data::read) fn shredding_of(variant: &StoredColumn) -> Result<Shredding> {
    let (metadata, parts): (Vec<_>, Vec<_>) = variant
        .children
        .iter()
        .partition(|part| part.field.name() == METADATA);
    match metadata[..] {
        [metadata] if is_binary(metadata) => of_parts(parts),
        _ => Err(unknown_shape(variant)),
    }
    .map_err(|error| error.about(&format!("variant column {}", variant.field.name())))
}

/// The shredding of an object's field, or of an array's element.
fn of_group(group: &StoredColumn) -> Result<Shredding> {
    match group.field.data_type() {
        DataType::Struct(_) => of_parts(group.children.iter().collect()),
        _ => Err(unknown_shape(group)),
    }
}

/// The shredding that is given by `value`, by `typed_value`, or by both.
fn of_parts(parts: Vec<&StoredColumn>) -> Result<Shredding> {
    let mut value = None;
    let mut typed_value = None;
    for part in parts {
        match part.field.name().as_str() {
            VALUE if value.is_none() && is_binary(part) => value = Some(part),
            TYPED_VALUE if typed_value.is_none() => typed_value = Some(part),
            _ => return Err(unknown_shape(part)),
        }
    }
    match (value, typed_value) {
        (_, Some(typed_value)) => of_typed_value(typed_value),
        (Some(_), None) => Ok(Shredding::None),
        (None, None) => Err(Error::unsupported("it has neither value nor typed_value")),
    }
}

fn of_typed_value(typed_value: &StoredColumn) -> Result<Shredding> {
    match (typed_value.field.data_type(), &typed_value.children[..]) {
        (DataType::List(_), [element]) => Ok(Shredding::Array(Box::new(of_group(element)?))),
        (DataType::Struct(_), [_, ..]) => {
            let mut fields = BTreeMap::new();
            for field in &typed_value.children {
                let name = field.field.name().clone();
                if fields.insert(name, of_group(field)?).is_some() {
                    return Err(unknown_shape(field));
                }
            }
            Ok(Shredding::Object(fields))
        }
        (data_type, _) => {
            let leaf = typed_value.parquet_leaf.as_deref();
            let of_type = leaf.and_then(|leaf| variant_type(data_type, leaf));
            of_type.map(Shredding::Primitive).ok_or_else(|| {
                Error::unsupported(format!(
                    "it is shredded as a kind of {data_type} that no variant holds"
                ))
            })
        }
    }
}

/// The type that Java reads a Parquet column as, unless it refuses the column.
fn variant_type(data_type: &DataType, leaf: &ColumnDescriptor) -> Option<VariantType> {
    let annotation = leaf.logical_type_ref();
    let is_plain = annotation.is_none() && leaf.converted_type() == ConvertedType::NONE;
    let is_local_time = matches!(
        annotation,
        Some(LogicalType::Time {
            is_adjusted_to_u_t_c: false,
            ..
        })
    );

    let of_type = match (data_type, leaf.physical_type()) {
        (DataType::Boolean, _) => VariantType::Boolean,
        (DataType::Int8, _) => VariantType::Int8,
        (DataType::Int16, _) => VariantType::Int16,
        (DataType::Int32, _) => VariantType::Int32,
        (DataType::Int64, _) => VariantType::Int64,
        (DataType::Float32, _) => VariantType::Float,
        (DataType::Float64, _) => VariantType::Double,
        (DataType::Date32, _) => VariantType::Date,
        (DataType::Time64(TimeUnit::Microsecond), _) if is_local_time => VariantType::Time,
        (
            DataType::Timestamp(unit @ (TimeUnit::Microsecond | TimeUnit::Nanosecond), zone),
            Physical::INT64,
        ) => VariantType::Timestamp {
            unit: *unit,
            is_utc: zone.is_some(),
        },
        (DataType::Decimal128(precision, scale), physical) => VariantType::Decimal {
            width: match physical {
                Physical::INT32 => DecimalWidth::Four,
                Physical::INT64 => DecimalWidth::Eight,
                _ => DecimalWidth::Sixteen,
            },
            precision: *precision,
            scale: u8::try_from(*scale).ok()?,
        },
        (DataType::Binary, _) if is_plain => VariantType::Binary,
        (DataType::Utf8, _) if leaf.converted_type() == ConvertedType::UTF8 => VariantType::String,
        (DataType::FixedSizeBinary(_), _) if annotation == Some(&LogicalType::Uuid) => {
            VariantType::Uuid
        }
        _ => return None,
    };
    Some(of_type).filter(|it| it.arrow_type() == *data_type)
}

fn is_binary(part: &StoredColumn) -> bool {
    matches!(
        part.field.data_type(),
        DataType::Binary | DataType::LargeBinary
    )
}

fn unknown_shape(part: &StoredColumn) -> Error {
    let name = part.field.name();
    Error::unsupported(format!(
        "its part {name} is not as the spec of variants has it"
    ))
}
