//! Reads the text of an SQL literal as a value of its column's type.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Timelike};
use iceberg::spec::PrimitiveType;

use crate::spec::value::{Scalar, Value};

pub(super) fn read(text: &str, of_type: &PrimitiveType) -> Option<Value> {
    use PrimitiveType as T;
    let whole = |ticks: i128, per_unit: i128| (ticks % per_unit == 0).then_some(ticks / per_unit);
    let number = match of_type {
        T::String => return Some(Value(text.into())),
        T::Binary | T::Fixed(_) => {
            return Value::encode(Scalar::Bytes(&hex::decode(text).ok()?), of_type);
        }
        T::Uuid => return Some(Value(text.parse::<uuid::Uuid>().ok()?.into())),
        T::Float | T::Double => return Value::encode(Scalar::Float(text.parse().ok()?), of_type),
        T::Boolean => text.to_ascii_lowercase().parse::<bool>().ok()?.into(),
        T::Int | T::Long => decimal(text, 0)?,
        T::Decimal { scale, .. } => decimal(text, *scale as usize)?,
        T::Date => whole(epoch_nanos(text)?, 86_400_000_000_000)?,
        T::Timestamp | T::Timestamptz => whole(epoch_nanos(text)?, 1000)?,
        T::TimestampNs | T::TimestamptzNs => epoch_nanos(text)?,
        T::Time => {
            let time: NaiveTime = text.parse().ok()?;
            whole(
                i128::from(time.num_seconds_from_midnight()) * 1_000_000_000
                    + i128::from(time.nanosecond()),
                1000,
            )?
        }
    };
    Value::encode(Scalar::Integer(number), of_type)
}

/// The unscaled value, if the number has no more than `scale` decimals.
fn decimal(text: &str, scale: usize) -> Option<i128> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let fraction = fraction.trim_end_matches('0');
    (fraction.len() <= scale && text.contains(|letter: char| letter.is_ascii_digit()))
        .then(|| format!("{whole}{fraction:0<scale$}").parse().ok())?
}

/// A date, or a date and a time, in ISO order. Without an offset it is UTC.
fn epoch_nanos(text: &str) -> Option<i128> {
    let text = text
        .trim()
        .trim_end_matches(" UTC")
        .replacen(' ', "T", 1)
        .replace(' ', "");
    let formats = ["%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M"];
    let with_offset = |format: &&str| {
        DateTime::parse_from_str(&text, &format!("{format}%#z"))
            .ok()
            .map(|time| time.naive_utc())
    };
    let time = (formats
        .iter()
        .find_map(|format| NaiveDateTime::parse_from_str(&text, format).ok()))
    .or_else(|| formats.iter().find_map(with_offset))
    .or_else(|| Some(text.parse::<NaiveDate>().ok()?.into()))?;
    Some(i128::from(time.and_utc().timestamp()) * 1_000_000_000 + i128::from(time.nanosecond()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(text: &str, of_type: PrimitiveType) -> Option<i128> {
        match read(text, &of_type)?.decode(&of_type)? {
            Scalar::Integer(number) => Some(number),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn one_instant_reads_the_same_however_it_is_typed() {
        for text in [
            "1970-01-02",
            "1970-01-02 00:00",
            "1970-01-02T00:00:00Z",
            "1970-01-02 02:00:00.000 +02:00",
            "1970-01-02 00:00:00 UTC",
        ] {
            assert_eq!(
                number(text, PrimitiveType::Timestamptz),
                Some(86_400_000_000),
                "{text}"
            );
        }
    }

    #[test]
    fn a_literal_that_its_column_cannot_hold_is_refused() {
        assert_eq!(
            number(
                "-1.50",
                PrimitiveType::Decimal {
                    precision: 9,
                    scale: 2
                }
            ),
            Some(-150)
        );
        assert_eq!(
            number(
                "1.505",
                PrimitiveType::Decimal {
                    precision: 9,
                    scale: 2
                }
            ),
            None
        );
        assert_eq!(number("1.5", PrimitiveType::Int), None);
        assert_eq!(number("3000000000", PrimitiveType::Int), None);
        assert_eq!(number("01/02/2024", PrimitiveType::Date), None);
    }
}
