//! Reads the partitions of a manifest's entries, as the fields and types that their spec has today.

use iceberg::spec::PrimitiveType;
use serde_json::Value as Json;
use uuid::Uuid;
use uuid::fmt::Hyphenated;

use crate::runtime::error::{Error, Result};
use crate::spec::avro::{Decoder, Field, Node};
use crate::spec::config::{PartitionField, PartitionSpec, TableConfig};
use crate::spec::value::{Scalar, Value, unscaled};

/// The exponent for a number that is stored in the unit of its type.
const SAME_UNIT: i32 = 0;
const MILLIS_TO_MICROS: i32 = 3;

/// How the stored partition fields are matched with those of the spec.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FieldMatch {
    ById,
    /// For a manifest that has no field ids at all.
    ByName,
}

/// Reads the partition records of one manifest.
pub(super) struct PartitionReader {
    /// A reader for each stored field that is in the spec.
    readers: Vec<Option<FieldReader>>,
    spec_field_count: usize,
}

/// Reads one stored field as a field of the spec.
struct FieldReader {
    /// The field's position among the spec's fields.
    position: usize,
    /// The field's type, unless its transform is not known.
    of_type: Option<PrimitiveType>,
    /// The power of ten that takes a stored number to the type's unit or scale. There is none if
    /// readers disagree.
    exponent: Option<i32>,
}

impl PartitionReader {
    /// A reader for a manifest whose partition record has the fields `stored`.
    pub(super) fn new(
        table: &TableConfig,
        spec: &PartitionSpec,
        stored: &[Field],
        field_match: FieldMatch,
    ) -> Result<Self> {
        let positions = positions_in_spec(spec, stored, field_match)?;
        let mut readers = Vec::new();
        for (field, position) in stored.iter().zip(positions) {
            readers.push(position.map(|position| FieldReader::new(table, spec, position, field)));
        }
        Ok(Self {
            readers,
            spec_field_count: spec.fields.len(),
        })
    }

    /// Reads one entry's partition, as a value for each field of the spec.
    pub(super) fn read(
        &self,
        decoder: &mut Decoder<'_>,
        node: &Node,
    ) -> Result<Vec<Option<Value>>> {
        let mut values = vec![None; self.spec_field_count];
        let record = decoder.branch(node)?;
        if matches!(record, Node::Null) && values.is_empty() {
            return Ok(values);
        }

        for (field, reader) in record.fields()?.iter().zip(&self.readers) {
            let node = decoder.branch(&field.node)?;
            if matches!(node, Node::Null) {
                continue;
            }
            match reader {
                Some(reader) => {
                    values[reader.position] = Some(reader.read(decoder, node, &field.name)?);
                }
                None => decoder.skip(node)?,
            }
        }
        Ok(values)
    }
}

/// For each stored field, its position among the spec's fields, if it is one of them.
fn positions_in_spec(
    spec: &PartitionSpec,
    stored: &[Field],
    field_match: FieldMatch,
) -> Result<Vec<Option<usize>>> {
    let mut positions = Vec::new();
    for stored_field in stored {
        let is_same = |field: &PartitionField| match field_match {
            FieldMatch::ById => stored_field.id == Some(field.field_id),
            FieldMatch::ByName => stored_field.name == field.name,
        };
        positions.push(spec.fields.iter().position(is_same));
    }

    let has_every_field =
        (0..spec.fields.len()).all(|position| positions.contains(&Some(position)));
    if has_every_field {
        return Ok(positions);
    }

    // Early writers numbered a spec's fields in their own way.
    if field_match == FieldMatch::ById && stored.len() == spec.fields.len() {
        return Ok((0..stored.len()).map(Some).collect());
    }
    Err(Error::corrupt(format!(
        "its partitions do not have the fields of spec {}",
        spec.spec_id
    )))
}

impl FieldReader {
    fn new(table: &TableConfig, spec: &PartitionSpec, position: usize, stored: &Field) -> Self {
        let of_type = spec.fields[position].result_type(table);
        let declared = &stored.declaration["type"];
        let exponent = of_type
            .as_ref()
            .and_then(|of_type| unit_exponent(declared, of_type));
        Self {
            position,
            of_type,
            exponent,
        }
    }

    /// Reads a value that is not null. `name` is the stored field's name, for errors.
    fn read(&self, decoder: &mut Decoder<'_>, node: &Node, name: &str) -> Result<Value> {
        let Some(of_type) = &self.of_type else {
            // The encoded bytes tell partitions apart, which is all that is done with such a field.
            return Ok(Value(decoder.span(node)?.into()));
        };
        let Some(exponent) = self.exponent else {
            return Err(Error::unsupported(format!(
                "partition field {name} is stored in another unit than that of {of_type}, \
                 so readers disagree on its values"
            )));
        };
        read_value(decoder, node, of_type, exponent)?.ok_or_else(|| {
            Error::corrupt(format!(
                "partition field {name} holds a value that is not of type {of_type}"
            ))
        })
    }
}

/// Reads a value as the type that its field has today, which may be wider than the stored type.
/// There is no value if the stored one is not of that type.
fn read_value(
    decoder: &mut Decoder<'_>,
    node: &Node,
    of_type: &PrimitiveType,
    exponent: i32,
) -> Result<Option<Value>> {
    let is_decimal = matches!(of_type, PrimitiveType::Decimal { .. });
    let encode_integer = |stored: i128| {
        let number = times_power_of_ten(stored, exponent)?;
        Value::encode(Scalar::Integer(number), of_type)
    };
    let encode_float = |bytes: &[u8], stored_type: PrimitiveType| {
        let stored = Value(bytes.into());
        Value::encode(stored.decode(&stored_type)?, of_type)
    };

    let value = match node {
        Node::Boolean | Node::Integer if is_decimal => None,
        Node::Boolean | Node::Integer => {
            decoder.long(node)?.map(i128::from).and_then(encode_integer)
        }
        Node::Float => encode_float(decoder.take(size_of::<f32>())?, PrimitiveType::Float),
        Node::Double => encode_float(decoder.take(size_of::<f64>())?, PrimitiveType::Double),
        _ => {
            let Some(bytes) = decoder.bytes(node)? else {
                return Ok(None);
            };
            if is_decimal {
                unscaled(bytes).and_then(encode_integer)
            } else {
                encode_bytes(bytes, of_type)
            }
        }
    };
    Ok(value)
}

/// Encodes stored bytes as a value of a type. A UUID may be stored as text.
fn encode_bytes(bytes: &[u8], of_type: &PrimitiveType) -> Option<Value> {
    if *of_type == PrimitiveType::Uuid && bytes.len() == Hyphenated::LENGTH {
        let uuid = Uuid::try_parse_ascii(bytes).ok()?;
        return Some(Value(uuid.into()));
    }
    Value::encode(Scalar::Bytes(bytes), of_type)
}

/// A number times a power of ten, if that is a whole number and does not overflow.
fn times_power_of_ten(number: i128, exponent: i32) -> Option<i128> {
    let factor = 10i128.checked_pow(exponent.unsigned_abs())?;
    if exponent >= 0 {
        number.checked_mul(factor)
    } else if number % factor == 0 {
        Some(number / factor)
    } else {
        None
    }
}

/// The power of ten between the unit of an Avro type and that of an Iceberg type, unless readers
/// disagree on it.
fn unit_exponent(declared: &Json, of_type: &PrimitiveType) -> Option<i32> {
    use PrimitiveType as T;
    let declared = without_null(declared);
    let Some(logical_type) = declared["logicalType"].as_str() else {
        return Some(SAME_UNIT);
    };

    match (logical_type.trim_start_matches("local-"), of_type) {
        ("decimal", T::Decimal { scale, .. }) => {
            let stored_scale = declared["scale"].as_i64().unwrap_or(0);
            let difference = i64::from(*scale).checked_sub(stored_scale)?;
            i32::try_from(difference).ok()
        }
        ("timestamp-millis", T::Timestamp | T::Timestamptz) | ("time-millis", T::Time) => {
            Some(MILLIS_TO_MICROS)
        }
        ("timestamp-micros", T::Timestamp | T::Timestamptz)
        | ("timestamp-nanos", T::TimestampNs | T::TimestamptzNs)
        | ("time-micros", T::Time)
        | ("date", T::Date) => Some(SAME_UNIT),
        // Java multiplies these by a thousand, whatever the field's type.
        ("timestamp-millis", _) => None,
        (
            _,
            T::Date | T::Time | T::Timestamp | T::Timestamptz | T::TimestampNs | T::TimestamptzNs,
        ) => None,
        _ => Some(SAME_UNIT),
    }
}

/// The first branch of a declared union that is not null. Any other type gives itself.
fn without_null(declared: &Json) -> &Json {
    let Some(branches) = declared.as_array() else {
        return declared;
    };
    let not_null = branches.iter().find(|branch| *branch != "null");
    not_null.unwrap_or(declared)
}
