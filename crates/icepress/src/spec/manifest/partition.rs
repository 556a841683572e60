//! Reads the partition of a manifest's entries, as its spec's fields and types are today.

use iceberg::spec::PrimitiveType;
use serde_json::Value as Json;

use crate::runtime::error::{Error, Result};
use crate::spec::avro::{Decoder, Field, Node};
use crate::spec::config::{PartitionSpec, TableConfig};
use crate::spec::value::{Scalar, Value, unscaled};

pub(super) struct PartitionReader {
    /// For each stored field, what it is in the spec, if anything.
    targets: Vec<Option<Target>>,
    spec_fields: usize,
}

struct Target {
    /// Its place among the spec's fields.
    at: usize,
    /// Its type, unless its transform is not known.
    of_type: Option<PrimitiveType>,
    /// The power of ten that takes a stored number to the type's unit or scale. There is none if readers disagree.
    exponent: Option<i32>,
}

impl PartitionReader {
    /// `goes_by_name` is for a manifest that has no field ids at all.
    pub(super) fn new(
        table: &TableConfig,
        spec: &PartitionSpec,
        stored: &[Field],
        goes_by_name: bool,
    ) -> Result<Self> {
        let place = |stored: &Field| match goes_by_name {
            true => spec
                .fields
                .iter()
                .position(|field| stored.name == field.name),
            false => spec
                .fields
                .iter()
                .position(|field| stored.id == Some(field.field_id)),
        };
        let mut places: Vec<Option<usize>> = stored.iter().map(place).collect();
        if (0..spec.fields.len()).any(|at| !places.contains(&Some(at))) {
            if goes_by_name || stored.len() != spec.fields.len() {
                return Err(Error::corrupt(format!(
                    "its partitions do not have the fields of spec {}",
                    spec.spec_id
                )));
            }
            // Early writers numbered a spec's fields in their own way.
            places = (0..stored.len()).map(Some).collect();
        }
        let target = |(stored, place): (&Field, Option<usize>)| {
            let at = place?;
            let of_type = spec.fields[at].result_type(table);
            let exponent = of_type
                .as_ref()
                .and_then(|of_type| exponent(&stored.declaration["type"], of_type));
            Some(Target {
                at,
                of_type,
                exponent,
            })
        };
        Ok(Self {
            targets: stored.iter().zip(places).map(target).collect(),
            spec_fields: spec.fields.len(),
        })
    }

    pub(super) fn read(
        &self,
        decoder: &mut Decoder<'_>,
        node: &Node,
    ) -> Result<Vec<Option<Value>>> {
        let mut values = vec![None; self.spec_fields];
        let fields = match decoder.branch(node)? {
            Node::Null if values.is_empty() => return Ok(values),
            record => record.fields()?,
        };
        for (field, target) in fields.iter().zip(&self.targets) {
            match (decoder.branch(&field.node)?, target) {
                (Node::Null, _) => {}
                (node, None) => decoder.skip(node)?,
                (node, Some(target)) => {
                    values[target.at] = Some(target.read(decoder, node, &field.name)?)
                }
            }
        }
        Ok(values)
    }
}

impl Target {
    fn read(&self, decoder: &mut Decoder<'_>, node: &Node, name: &str) -> Result<Value> {
        let Some(of_type) = &self.of_type else {
            // Enough to tell partitions apart, which is all that is done with them.
            return Ok(Value(decoder.span(node)?.into()));
        };
        let Some(exponent) = self.exponent else {
            return Err(Error::unsupported(format!(
                "partition field {name} is stored in another unit than that of {of_type}, so readers disagree on its values"
            )));
        };
        let wrong = || {
            Error::corrupt(format!(
                "partition field {name} holds a value that is not of type {of_type}"
            ))
        };
        read_value(decoder, node, of_type, exponent)?.ok_or_else(wrong)
    }
}

/// Reads a value as its field's type is today, which may be wider than it was.
fn read_value(
    decoder: &mut Decoder<'_>,
    node: &Node,
    of_type: &PrimitiveType,
    exponent: i32,
) -> Result<Option<Value>> {
    let encode =
        |scalar: Option<Scalar<'_>>| scalar.and_then(|scalar| Value::encode(scalar, of_type));
    let encode_number = |number: Option<i128>| {
        encode(
            number
                .and_then(|it| shifted(it, exponent))
                .map(Scalar::Integer),
        )
    };
    Ok(match (node, of_type) {
        (Node::Boolean | Node::Integer, PrimitiveType::Decimal { .. }) => None,
        (Node::Boolean | Node::Integer, _) => encode_number(decoder.long(node)?.map(i128::from)),
        (Node::Float, _) => encode(Value(decoder.take(4)?.into()).decode(&PrimitiveType::Float)),
        (Node::Double, _) => encode(Value(decoder.take(8)?.into()).decode(&PrimitiveType::Double)),
        (_, PrimitiveType::Decimal { .. }) => {
            encode_number(decoder.bytes(node)?.and_then(unscaled))
        }
        (_, _) => match decoder.bytes(node)? {
            Some(text) if *of_type == PrimitiveType::Uuid && text.len() == 36 => {
                uuid::Uuid::try_parse_ascii(text)
                    .ok()
                    .map(|uuid| Value(uuid.into()))
            }
            bytes => encode(bytes.map(Scalar::Bytes)),
        },
    })
}

/// A number times a power of ten, if that is a whole number.
fn shifted(number: i128, exponent: i32) -> Option<i128> {
    let factor = 10i128.checked_pow(exponent.unsigned_abs())?;
    if exponent >= 0 {
        number.checked_mul(factor)
    } else {
        (number % factor == 0).then_some(number / factor)
    }
}

/// The power of ten between the unit of an Avro type and that of an Iceberg type.
fn exponent(declared: &Json, of_type: &PrimitiveType) -> Option<i32> {
    use PrimitiveType as T;
    let branch = declared
        .as_array()
        .and_then(|branches| branches.iter().find(|branch| *branch != "null"));
    let declared = branch.unwrap_or(declared);
    let Some(logical) = declared["logicalType"].as_str() else {
        return Some(0);
    };
    match (logical.trim_start_matches("local-"), of_type) {
        ("decimal", T::Decimal { scale, .. }) => {
            i32::try_from(i64::from(*scale).checked_sub(declared["scale"].as_i64().unwrap_or(0))?)
                .ok()
        }
        ("timestamp-millis", T::Timestamp | T::Timestamptz) | ("time-millis", T::Time) => Some(3),
        ("timestamp-micros", T::Timestamp | T::Timestamptz)
        | ("timestamp-nanos", T::TimestampNs | T::TimestamptzNs)
        | ("time-micros", T::Time)
        | ("date", T::Date) => Some(0),
        // Java multiplies these by a thousand, whatever the field's type.
        ("timestamp-millis", _) => None,
        (
            _,
            T::Date | T::Time | T::Timestamp | T::Timestamptz | T::TimestampNs | T::TimestamptzNs,
        ) => None,
        _ => Some(0),
    }
}
