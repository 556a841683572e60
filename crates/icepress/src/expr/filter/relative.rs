//! Works out times such as `now() - INTERVAL 2 HOURS` and `current_date - 7`. All are in UTC.

use std::fmt;

use chrono::{DateTime, Months, NaiveDateTime, NaiveTime, TimeDelta};
use iceberg::spec::PrimitiveType;
use sqlparser::ast::{
    BinaryOperator, DataType, Expr, FunctionArg, FunctionArgExpr, FunctionArguments,
};

use super::condition::{Comparison, Filter, Test};
use super::literal::utc_time;
use crate::spec::value::Value;

const NO_INTERVAL: &str = "expected a number of days, or an interval such as INTERVAL '7' DAY";
const OUT_OF_RANGE: &str = "the time is out of range";

/// What is wrong with an expression, as a clause.
type Problem = &'static str;

/// A date or a time that was worked out.
#[derive(Clone, Copy)]
pub(super) struct Moment(NaiveDateTime);

/// A length of time. Months differ in length, so they are counted apart.
#[derive(Default)]
struct Interval {
    months: i32,
    rest: TimeDelta,
}

/// The time that an expression stands for, unless it has no function of time and no interval.
pub(super) fn moment(expr: &Expr, now_ms: i64) -> Result<Option<Moment>, Problem> {
    let now = DateTime::from_timestamp_millis(now_ms).ok_or(OUT_OF_RANGE)?;
    let now = Moment(now.naive_utc());
    let shifted = |start: &Expr, length: &Expr, sign: i32| {
        let Some(start) = moment(start, now_ms)?.or(written_moment(start)) else {
            return Ok(None);
        };
        let interval = Interval::of(length).ok_or(NO_INTERVAL)?;
        start.plus(&interval, sign).map(Some).ok_or(OUT_OF_RANGE)
    };

    match expr {
        Expr::Nested(inner) => moment(inner, now_ms),
        Expr::Cast {
            expr, data_type, ..
        } => {
            let inner = moment(expr, now_ms)?;
            Ok(match data_type {
                DataType::Date => inner.map(Moment::date),
                _ => inner,
            })
        }
        Expr::BinaryOp { left, op, right } => match op {
            BinaryOperator::Plus => shifted(left, right, 1),
            BinaryOperator::Minus => shifted(left, right, -1),
            _ => Ok(None),
        },
        Expr::Function(function) => {
            let name = function.name.to_string().to_lowercase();
            match (name.as_str(), &arguments(&function.args)[..]) {
                ("now" | "current_timestamp" | "localtimestamp", []) => Ok(Some(now)),
                ("current_date", []) => Ok(Some(now.date())),
                ("date" | "to_date", [time]) => Ok(moment(time, now_ms)?.map(Moment::date)),
                ("date_add", [start, days]) => Ok(shifted(start, days, 1)?.map(Moment::date)),
                ("date_sub", [start, days]) => Ok(shifted(start, days, -1)?.map(Moment::date)),
                _ => Ok(None),
            }
        }
        _ => Ok(None),
    }
}

/// The time of a literal such as `DATE '2026-12-31'`.
fn written_moment(expr: &Expr) -> Option<Moment> {
    let text = match expr {
        Expr::Nested(inner) => return written_moment(inner),
        Expr::TypedString(typed) => typed.value.value.clone().into_string()?,
        Expr::Value(constant) => constant.value.clone().into_string()?,
        _ => return None,
    };
    utc_time(&text).map(Moment)
}

fn arguments(arguments: &FunctionArguments) -> Vec<&Expr> {
    let FunctionArguments::List(list) = arguments else {
        return Vec::new();
    };
    let mut plain = Vec::new();
    for argument in &list.args {
        if let FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) = argument {
            plain.push(expr);
        }
    }
    plain
}

impl Moment {
    /// The filter for a date column on the left of a comparison with this. As in SQL, a date stands
    /// for its midnight.
    pub(super) fn compared_with_date(self, field_id: i32, comparison: Comparison) -> Filter {
        let day = Value(self.0.date().to_epoch_days().to_le_bytes().into());
        let test = match comparison {
            _ if self.is_midnight() => Test::Compare(comparison, day),
            Comparison::Below | Comparison::AtMost => Test::Compare(Comparison::AtMost, day),
            Comparison::Above | Comparison::AtLeast => Test::Compare(Comparison::Above, day),
            Comparison::Unequal => Test::IsNotNull,
            Comparison::Equal => return Filter::Any(Vec::new()),
        };
        Filter::Test {
            field_id,
            of_type: PrimitiveType::Date,
            test,
        }
    }

    fn date(self) -> Self {
        Self(self.0.date().into())
    }

    fn is_midnight(self) -> bool {
        self.0.time() == NaiveTime::MIN
    }

    fn plus(self, interval: &Interval, sign: i32) -> Option<Self> {
        let months = interval.months.checked_mul(sign)?;
        let count = Months::new(months.unsigned_abs());
        let time = if months < 0 {
            self.0.checked_sub_months(count)?
        } else {
            self.0.checked_add_months(count)?
        };
        time.checked_add_signed(interval.rest.checked_mul(sign)?)
            .map(Self)
    }
}

/// The text of a literal: a date at midnight, so that it also suits a column of dates as text.
impl fmt::Display for Moment {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_midnight() {
            self.0.date().fmt(out)
        } else {
            self.0.fmt(out)
        }
    }
}

impl Interval {
    /// Reads a number of days, or any of `INTERVAL '7' DAY`, `INTERVAL 7 DAYS` and
    /// `INTERVAL '1 day 2 hours'`.
    fn of(expr: &Expr) -> Option<Self> {
        let text = match expr {
            Expr::Nested(inner) => return Self::of(inner),
            Expr::Interval(interval) if interval.last_field.is_none() => {
                let unit = interval.leading_field.as_ref().map(ToString::to_string);
                format!("{} {}", interval.value, unit.unwrap_or_default())
            }
            days => format!("{days} days"),
        };

        let text = text.replace('\'', " ").to_lowercase();
        let words: Vec<&str> = text.split_whitespace().collect();
        let mut interval = Self::default();
        for term in words.chunks(2) {
            let [count, unit] = term else {
                return None;
            };
            interval.add(count.parse().ok()?, unit.trim_end_matches('s'))?;
        }
        (!words.is_empty()).then_some(interval)
    }

    fn add(&mut self, count: i32, unit: &str) -> Option<()> {
        let (months, seconds) = match unit {
            "year" => (12, 0),
            "month" => (1, 0),
            "week" => (0, 7 * 86_400),
            "day" => (0, 86_400),
            "hour" => (0, 3600),
            "minute" => (0, 60),
            "second" => (0, 1),
            _ => return None,
        };
        self.months = self.months.checked_add(count.checked_mul(months)?)?;
        let length = TimeDelta::try_seconds(i64::from(count) * seconds)?;
        self.rest = self.rest.checked_add(&length)?;
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use sqlparser::dialect::GenericDialect;
    use sqlparser::parser::Parser;

    use super::*;

    fn worked_out(text: &str) -> Result<Option<String>, Problem> {
        let now = utc_time("2026-03-31 10:30:00").unwrap();
        let mut parser = Parser::new(&GenericDialect).try_with_sql(text).unwrap();
        let found = moment(
            &parser.parse_expr().unwrap(),
            now.and_utc().timestamp_millis(),
        )?;
        Ok(found.map(|moment| moment.to_string()))
    }

    #[test]
    fn the_spellings_of_spark_and_trino_are_worked_out() {
        for (text, expected) in [
            ("now()", "2026-03-31 10:30:00"),
            ("CURRENT_DATE", "2026-03-31"),
            ("current_date() - 7", "2026-03-24"),
            (
                "current_timestamp - INTERVAL '2' HOUR",
                "2026-03-31 08:30:00",
            ),
            ("current_date - INTERVAL 7 DAYS", "2026-03-24"),
            ("current_date - interval '1 month'", "2026-02-28"),
            ("now() - interval '1 day 30 minutes'", "2026-03-30 10:00:00"),
            (
                "current_date - interval '1' year + interval '1' day",
                "2025-04-01",
            ),
            ("date_sub(now(), 1)", "2026-03-30"),
            ("date_add(current_date, -1)", "2026-03-30"),
            ("CAST(now() AS DATE)", "2026-03-31"),
            ("DATE '2026-01-01' + INTERVAL 1 WEEK", "2026-01-08"),
        ] {
            assert_eq!(worked_out(text), Ok(Some(expected.to_owned())), "{text}");
        }
    }

    #[test]
    fn other_expressions_are_left_alone_and_a_bad_interval_is_refused() {
        assert_eq!(worked_out("1 + 2"), Ok(None));
        assert_eq!(worked_out("DATE '2026-01-01'"), Ok(None));
        assert_eq!(worked_out("now() - interval '7'"), Err(NO_INTERVAL));
        assert_eq!(worked_out("now() - x"), Err(NO_INTERVAL));
        assert_eq!(worked_out("now() - 2000000000"), Err(OUT_OF_RANGE));
    }
}
