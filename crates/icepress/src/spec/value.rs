//! Single values: partition values, bounds and defaults.

use std::cmp::Ordering;

use iceberg::spec::{PrimitiveLiteral, PrimitiveType};
use serde::{Deserialize, Serialize};

const MICROS_PER_DAY: i64 = 86_400_000_000;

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
        use PrimitiveType as T;
        Some(Self(match (scalar, of_type) {
            (Scalar::Integer(number @ (0 | 1)), T::Boolean) => vec![number as u8],
            (Scalar::Integer(number), T::Int | T::Date) => {
                i32::try_from(number).ok()?.to_le_bytes().into()
            }
            (
                Scalar::Integer(number),
                T::Long
                | T::Time
                | T::Timestamp
                | T::Timestamptz
                | T::TimestampNs
                | T::TimestamptzNs,
            ) => i64::try_from(number).ok()?.to_le_bytes().into(),
            (Scalar::Integer(number), T::Decimal { .. }) => {
                let spare_bits = if number < 0 {
                    number.leading_ones()
                } else {
                    number.leading_zeros()
                };
                number.to_be_bytes()[(spare_bits as usize - 1) / 8..].into()
            }
            (Scalar::Float(number), T::Float) => if number.is_nan() {
                f32::NAN
            } else {
                number as f32
            }
            .to_le_bytes()
            .into(),
            (Scalar::Float(number), T::Double) => if number.is_nan() { f64::NAN } else { number }
                .to_le_bytes()
                .into(),
            (Scalar::Bytes(bytes), T::String | T::Binary) => bytes.into(),
            (Scalar::Bytes(bytes), T::Uuid) if bytes.len() == 16 => bytes.into(),
            (Scalar::Bytes(bytes), T::Fixed(length)) if bytes.len() as u64 == *length => {
                bytes.into()
            }
            _ => return None,
        }))
    }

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

    /// Decodes the value. A bound that was written before its column was promoted keeps its old width.
    pub(crate) fn decode(&self, of_type: &PrimitiveType) -> Option<Scalar<'_>> {
        use PrimitiveType as T;
        let bytes = self.0.as_slice();
        let narrow = || {
            bytes
                .try_into()
                .ok()
                .map(|bytes| i128::from(i32::from_le_bytes(bytes)))
        };
        let wide = || {
            bytes
                .try_into()
                .ok()
                .map(|bytes| i128::from(i64::from_le_bytes(bytes)))
        };
        let date_in = |ticks_per_day: i64| narrow().map(|days| days * i128::from(ticks_per_day));
        let float = || {
            bytes
                .try_into()
                .ok()
                .map(|bytes| f64::from(f32::from_le_bytes(bytes)))
        };
        match of_type {
            T::Boolean => bytes
                .first()
                .map(|&byte| Scalar::Integer((byte != 0).into())),
            T::Int | T::Date => narrow().map(Scalar::Integer),
            T::Long => wide().or_else(narrow).map(Scalar::Integer),
            T::Time | T::Timestamptz | T::TimestamptzNs => wide().map(Scalar::Integer),
            T::Timestamp => wide()
                .or_else(|| date_in(MICROS_PER_DAY))
                .map(Scalar::Integer),
            T::TimestampNs => wide()
                .or_else(|| date_in(MICROS_PER_DAY * 1000))
                .map(Scalar::Integer),
            T::Float => float().map(Scalar::Float),
            T::Double => bytes
                .try_into()
                .ok()
                .map(f64::from_le_bytes)
                .or_else(float)
                .map(Scalar::Float),
            T::Decimal { .. } => unscaled(bytes).map(Scalar::Integer),
            T::String | T::Uuid | T::Fixed(_) | T::Binary => Some(Scalar::Bytes(bytes)),
        }
    }
}

/// Whether two bounds hold in every reader's order. Java compares each half of a UUID as a signed
/// number, and would skip everything between bounds that lie on both sides of its zero.
pub(crate) fn are_portable_bounds(of_type: &PrimitiveType, lower: &[u8], upper: &[u8]) -> bool {
    let signs = |bytes: &[u8]| [0, 8].map(|at| bytes.get(at).map(|byte| byte >> 7));
    *of_type != PrimitiveType::Uuid || signs(lower) == signs(upper)
}

/// Reads big-endian two's complement.
pub(crate) fn unscaled(bytes: &[u8]) -> Option<i128> {
    let sign = i128::from(*bytes.first()? as i8 >> 7);
    bytes.iter().try_fold(sign, |sum, &byte| {
        sum.checked_mul(256).map(|sum| sum | i128::from(byte))
    })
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
            (Self::Float(left), Self::Float(right)) if left.is_nan() || right.is_nan() => {
                Some(left.is_nan().cmp(&right.is_nan()))
            }
            (Self::Float(left), Self::Float(right)) => Some(left.total_cmp(right)),
            (Self::Bytes(left), Self::Bytes(right)) => Some(left.cmp(right)),
            _ => None,
        }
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
