//! Reads the text of an SQL literal as a value of its column's type.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Timelike};
use iceberg::spec::PrimitiveType;
use uuid::Uuid;

use crate::spec::value::{Scalar, Value};

const NANOS_PER_MICRO: i128 = 1000;
const NANOS_PER_SECOND: i128 = 1_000_000_000;
const NANOS_PER_DAY: i128 = 86_400 * NANOS_PER_SECOND;

/// The ways to write a date and a time: with seconds and any fraction of one, or without.
const DATE_TIME_FORMATS: [&str; 2] = ["%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M"];

/// The value that some text stands for, or `None` if the type has no such value.
pub(super) fn read(text: &str, of_type: &PrimitiveType) -> Option<Value> {
    let integer = |number: i128| Value::encode(Scalar::Integer(number), of_type);
    match of_type {
        PrimitiveType::String => Some(Value(text.into())),
        PrimitiveType::Binary | PrimitiveType::Fixed(_) => {
            let bytes = hex::decode(text).ok()?;
            Value::encode(Scalar::Bytes(&bytes), of_type)
        }
        PrimitiveType::Uuid => Some(Value(text.parse::<Uuid>().ok()?.into())),
        PrimitiveType::Float | PrimitiveType::Double => {
            Value::encode(Scalar::Float(text.parse().ok()?), of_type)
        }
        PrimitiveType::Boolean => {
            let flag: bool = text.to_ascii_lowercase().parse().ok()?;
            integer(flag.into())
        }
        PrimitiveType::Int | PrimitiveType::Long => integer(unscaled(text, 0)?),
        PrimitiveType::Decimal { scale, .. } => integer(unscaled(text, *scale as usize)?),
        PrimitiveType::Date => integer(whole_units(epoch_nanos(text)?, NANOS_PER_DAY)?),
        PrimitiveType::Time => integer(whole_units(nanos_of_day(text)?, NANOS_PER_MICRO)?),
        PrimitiveType::Timestamp | PrimitiveType::Timestamptz => {
            integer(whole_units(epoch_nanos(text)?, NANOS_PER_MICRO)?)
        }
        PrimitiveType::TimestampNs | PrimitiveType::TimestamptzNs => integer(epoch_nanos(text)?),
    }
}

/// The unscaled value of a number, if it has no more than `scale` decimals.
fn unscaled(text: &str, scale: usize) -> Option<i128> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let fraction = fraction.trim_end_matches('0');
    let has_digit = text.contains(|letter: char| letter.is_ascii_digit());
    if fraction.len() > scale || !has_digit {
        return None;
    }
    format!("{whole}{fraction:0<scale$}").parse().ok()
}

/// Converts nanoseconds to a larger unit, if nothing is lost.
fn whole_units(nanos: i128, nanos_per_unit: i128) -> Option<i128> {
    if nanos % nanos_per_unit != 0 {
        return None;
    }
    Some(nanos / nanos_per_unit)
}

/// The nanoseconds from midnight to a time of day.
fn nanos_of_day(text: &str) -> Option<i128> {
    let time: NaiveTime = text.parse().ok()?;
    let seconds = i128::from(time.num_seconds_from_midnight());
    Some(seconds * NANOS_PER_SECOND + i128::from(time.nanosecond()))
}

/// The nanoseconds from the start of 1970 to a date, or to a date and a time.
fn epoch_nanos(text: &str) -> Option<i128> {
    let time = utc_time(text)?;
    let seconds = i128::from(time.and_utc().timestamp());
    Some(seconds * NANOS_PER_SECOND + i128::from(time.nanosecond()))
}

/// Parses a date, or a date and a time, in ISO order. Text without an offset is in UTC.
pub(super) fn utc_time(text: &str) -> Option<NaiveDateTime> {
    let text = text.trim().trim_end_matches(" UTC");
    // The first space stands between the date and the time, and any other means nothing.
    let text = text.replacen(' ', "T", 1).replace(' ', "");

    for format in DATE_TIME_FORMATS {
        if let Ok(time) = NaiveDateTime::parse_from_str(&text, format) {
            return Some(time);
        }
    }
    for format in DATE_TIME_FORMATS {
        let format_with_offset = format!("{format}%#z");
        if let Ok(time) = DateTime::parse_from_str(&text, &format_with_offset) {
            return Some(time.naive_utc());
        }
    }
    let date: NaiveDate = text.parse().ok()?;
    Some(date.into())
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
        let two_decimals = PrimitiveType::Decimal {
            precision: 9,
            scale: 2,
        };
        assert_eq!(number("-1.50", two_decimals.clone()), Some(-150));
        assert_eq!(number("1.505", two_decimals), None);
        assert_eq!(number("1.5", PrimitiveType::Int), None);
        assert_eq!(number("3000000000", PrimitiveType::Int), None);
        assert_eq!(number("01/02/2024", PrimitiveType::Date), None);
    }
}
