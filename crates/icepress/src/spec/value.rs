//! Single values: partition values, bounds and defaults.
//!
//! Their binary form is in the Iceberg spec, under "Binary single-value serialization".

use std::cmp::Ordering;

use iceberg::spec::{PrimitiveLiteral, PrimitiveType};
use serde::{Deserialize, Serialize};

pub(crate) const UUID_BYTES: usize = 16;

const MICROS_PER_DAY: i64 = 86_400_000_000;
const NANOS_PER_DAY: i64 = MICROS_PER_DAY * 1000;

/// A value in Iceberg's single-value binary form. What it means depends on a type that is kept
/// elsewhere. In state files it is hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Value(pub Vec<u8>);

/// A decoded value. Two of one type compare in Iceberg's order, in which NaN is greatest.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Scalar<'a> {
    /// Booleans, integers, dates, times and unscaled decimals.
    Integer(i128),
    Float(f64),
    Bytes(&'a [u8]),
}

impl Value {
    /// Encodes a scalar, if it is one of that type. Equal values get equal bytes.
    pub(crate) fn encode(scalar: Scalar<'_>, of_type: &PrimitiveType) -> Option<Self> {
        let bytes = match scalar {
            Scalar::Integer(number) => encode_integer(number, of_type),
            Scalar::Float(number) => encode_float(number, of_type),
            Scalar::Bytes(bytes) => encode_bytes(bytes, of_type),
        };
        bytes.map(Self)
    }

    /// Encodes a literal of the `iceberg` crate, if it is one of that type.
    pub(crate) fn of_literal(literal: &PrimitiveLiteral, of_type: &PrimitiveType) -> Option<Self> {
        let scalar = match literal {
            PrimitiveLiteral::Boolean(flag) => Scalar::Integer((*flag).into()),
            PrimitiveLiteral::Int(number) => Scalar::Integer((*number).into()),
            PrimitiveLiteral::Long(number) => Scalar::Integer((*number).into()),
            PrimitiveLiteral::Int128(number) => Scalar::Integer(*number),
            PrimitiveLiteral::Float(number) => Scalar::Float(number.0.into()),
            PrimitiveLiteral::Double(number) => Scalar::Float(number.0),
            PrimitiveLiteral::String(text) => Scalar::Bytes(text.as_bytes()),
            PrimitiveLiteral::Binary(bytes) => Scalar::Bytes(bytes),
            PrimitiveLiteral::UInt128(uuid) => {
                return Self::encode(Scalar::Bytes(&uuid.to_be_bytes()), of_type);
            }
            PrimitiveLiteral::AboveMax | PrimitiveLiteral::BelowMin => return None,
        };
        Self::encode(scalar, of_type)
    }

    /// Decodes the value, if it is one of that type. A bound that was written before its column was
    /// promoted keeps its old width, and is widened here.
    pub(crate) fn decode(&self, of_type: &PrimitiveType) -> Option<Scalar<'_>> {
        use PrimitiveType as T;
        let bytes = self.0.as_slice();
        let scalar = match of_type {
            T::Boolean => {
                let is_true = *bytes.first()? != 0;
                Scalar::Integer(is_true.into())
            }
            T::Int | T::Date => Scalar::Integer(decode_int(bytes)?),
            T::Long => Scalar::Integer(decode_long(bytes).or_else(|| decode_int(bytes))?),
            T::Time | T::Timestamptz | T::TimestamptzNs => Scalar::Integer(decode_long(bytes)?),
            T::Timestamp => Scalar::Integer(decode_timestamp(bytes, MICROS_PER_DAY)?),
            T::TimestampNs => Scalar::Integer(decode_timestamp(bytes, NANOS_PER_DAY)?),
            T::Float => Scalar::Float(decode_float(bytes)?),
            T::Double => Scalar::Float(decode_double(bytes).or_else(|| decode_float(bytes))?),
            T::Decimal { .. } => Scalar::Integer(unscaled(bytes)?),
            T::String | T::Uuid | T::Fixed(_) | T::Binary => Scalar::Bytes(bytes),
        };
        Some(scalar)
    }
}

fn encode_integer(number: i128, of_type: &PrimitiveType) -> Option<Vec<u8>> {
    use PrimitiveType as T;
    match of_type {
        T::Boolean if number == 0 || number == 1 => Some(vec![number as u8]),
        T::Int | T::Date => Some(i32::try_from(number).ok()?.to_le_bytes().into()),
        T::Long | T::Time | T::Timestamp | T::Timestamptz | T::TimestampNs | T::TimestamptzNs => {
            Some(i64::try_from(number).ok()?.to_le_bytes().into())
        }
        T::Decimal { .. } => Some(encode_unscaled(number)),
        _ => None,
    }
}

/// Writes big-endian two's complement, in the fewest bytes that keep the sign.
fn encode_unscaled(number: i128) -> Vec<u8> {
    let sign_bits = if number < 0 {
        number.leading_ones()
    } else {
        number.leading_zeros()
    };
    let spare_bytes = (sign_bits as usize - 1) / 8;
    number.to_be_bytes()[spare_bytes..].into()
}

/// Encodes a float or a double. Every NaN gets the same bits.
fn encode_float(number: f64, of_type: &PrimitiveType) -> Option<Vec<u8>> {
    match of_type {
        PrimitiveType::Float => {
            let number = if number.is_nan() {
                f32::NAN
            } else {
                number as f32
            };
            Some(number.to_le_bytes().into())
        }
        PrimitiveType::Double => {
            let number = if number.is_nan() { f64::NAN } else { number };
            Some(number.to_le_bytes().into())
        }
        _ => None,
    }
}

fn encode_bytes(bytes: &[u8], of_type: &PrimitiveType) -> Option<Vec<u8>> {
    let fits = match of_type {
        PrimitiveType::String | PrimitiveType::Binary => true,
        PrimitiveType::Uuid => bytes.len() == UUID_BYTES,
        PrimitiveType::Fixed(length) => bytes.len() as u64 == *length,
        _ => false,
    };
    if fits { Some(bytes.into()) } else { None }
}

fn decode_int(bytes: &[u8]) -> Option<i128> {
    Some(i32::from_le_bytes(bytes.try_into().ok()?).into())
}

fn decode_long(bytes: &[u8]) -> Option<i128> {
    Some(i64::from_le_bytes(bytes.try_into().ok()?).into())
}

/// Decodes a timestamp, or a date from before its column was promoted to a timestamp.
fn decode_timestamp(bytes: &[u8], ticks_per_day: i64) -> Option<i128> {
    if let Some(ticks) = decode_long(bytes) {
        return Some(ticks);
    }
    let days = decode_int(bytes)?;
    Some(days * i128::from(ticks_per_day))
}

fn decode_float(bytes: &[u8]) -> Option<f64> {
    Some(f32::from_le_bytes(bytes.try_into().ok()?).into())
}

fn decode_double(bytes: &[u8]) -> Option<f64> {
    Some(f64::from_le_bytes(bytes.try_into().ok()?))
}

/// Reads the unscaled value of a decimal, which is big-endian two's complement.
pub(crate) fn unscaled(bytes: &[u8]) -> Option<i128> {
    let is_negative = (*bytes.first()? as i8) < 0;
    let mut number: i128 = if is_negative { -1 } else { 0 };
    for &byte in bytes {
        number = number.checked_mul(256)? | i128::from(byte);
    }
    Some(number)
}

/// Whether two bounds hold in every reader's order. Java compares each half of a UUID as a signed
/// number, and would skip everything between bounds that lie on both sides of its zero.
pub(crate) fn are_portable_bounds(of_type: &PrimitiveType, lower: &[u8], upper: &[u8]) -> bool {
    if *of_type != PrimitiveType::Uuid {
        return true;
    }
    let sign_bit = |bytes: &[u8], index: usize| bytes.get(index).map(|byte| byte >> 7);
    let have_same_sign = |index| sign_bit(lower, index) == sign_bit(upper, index);
    have_same_sign(0) && have_same_sign(UUID_BYTES / 2)
}

impl Scalar<'_> {
    pub(crate) fn is_nan(&self) -> bool {
        matches!(self, Self::Float(number) if number.is_nan())
    }
}

impl PartialEq for Scalar<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

impl PartialOrd for Scalar<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Integer(left), Self::Integer(right)) => Some(left.cmp(right)),
            (Self::Float(left), Self::Float(right)) => Some(compare_floats(*left, *right)),
            (Self::Bytes(left), Self::Bytes(right)) => Some(left.cmp(right)),
            _ => None,
        }
    }
}

/// Compares floats so that all NaNs are equal and greatest, and -0.0 is less than 0.0.
fn compare_floats(left: f64, right: f64) -> Ordering {
    if left.is_nan() && right.is_nan() {
        Ordering::Equal
    } else if left.is_nan() {
        Ordering::Greater
    } else if right.is_nan() {
        Ordering::Less
    } else {
        left.total_cmp(&right)
    }
}

impl TryFrom<String> for Value {
    type Error = hex::FromHexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        hex::decode(text).map(Self)
    }
}

impl From<Value> for String {
    fn from(value: Value) -> Self {
        hex::encode(value.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_take_the_fewest_bytes_that_keep_their_sign() {
        let decimal = PrimitiveType::Decimal {
            precision: 38,
            scale: 0,
        };
        let cases: [(i128, &[u8]); 6] = [
            (0, &[0]),
            (127, &[127]),
            (128, &[0, 128]),
            (-1, &[255]),
            (-128, &[128]),
            (-129, &[255, 127]),
        ];
        for (number, bytes) in cases {
            let value = Value::encode(Scalar::Integer(number), &decimal).unwrap();
            assert_eq!(value.0, bytes);
            assert_eq!(value.decode(&decimal), Some(Scalar::Integer(number)));
        }
    }

    #[test]
    fn a_bound_from_before_a_promotion_is_widened() {
        let old = Value((-2i32).to_le_bytes().into());
        assert_eq!(old.decode(&PrimitiveType::Long), Some(Scalar::Integer(-2)));
        assert_eq!(
            old.decode(&PrimitiveType::Timestamp),
            Some(Scalar::Integer(-172_800_000_000))
        );
    }

    #[test]
    fn every_nan_is_one_partition_value_but_the_zeros_are_two() {
        let encode = |number| Value::encode(Scalar::Float(number), &PrimitiveType::Double);
        assert_eq!(encode(f64::NAN), encode(-f64::NAN));
        assert_ne!(encode(0.0), encode(-0.0));
    }
}
