//! Tests of a partition field that a condition names, such as `ts_day >= '2026-12-01'`.
//!
//! A test of a year, month, day or hour becomes one of its column, on the range of time that the
//! partition covers. It then holds for the files of every spec, and other engines can take it.

use chrono::{DateTime, Datelike, Months, NaiveDate, NaiveDateTime, TimeDelta, Timelike};
use iceberg::spec::{PrimitiveType, Transform};

use super::condition::{Comparison, Filter, Test};
use super::literal::{self, utc_time};
use crate::spec::config::TableConfig;

/// A year under this is taken as Iceberg stores it, which is counted from 1970.
const LEAST_CALENDAR_YEAR: i32 = 1000;

/// A partition field of any of a table's specs.
pub(super) struct NamedField {
    field_id: i32,
    transform: Transform,
    result_type: PrimitiveType,
    source_id: i32,
    source_type: PrimitiveType,
}

impl NamedField {
    /// The field with this name in any case: that of the default spec, or else of the newest.
    pub(super) fn find(table: &TableConfig, name: &str) -> Option<Self> {
        let default_spec = table.spec(table.default_spec_id).ok();
        let specs = default_spec.into_iter().chain(table.specs.iter().rev());
        let field = specs.flat_map(|spec| &spec.fields).find(|field| {
            field.name.eq_ignore_ascii_case(name) && field.transform() != Transform::Void
        })?;

        let source_id = field.source_id()?;
        Some(Self {
            field_id: field.field_id,
            transform: field.transform(),
            result_type: field.result_type(table)?,
            source_id,
            source_type: table.field_type(source_id)?,
        })
    }

    /// A partition value is null just when its column is.
    pub(super) fn null_test(&self, test: Test) -> Filter {
        self.on_source(test)
    }

    /// The filter for a comparison with a constant, unless the field has no such value.
    pub(super) fn compare(&self, comparison: Comparison, text: &str) -> Option<Filter> {
        match self.transform {
            Transform::Year | Transform::Month | Transform::Day | Transform::Hour => {
                self.compare_period(comparison, text)
            }
            Transform::Identity => {
                let value = literal::read(text, &self.source_type)?;
                Some(self.on_source(Test::Compare(comparison, value)))
            }
            _ => Some(Filter::Partition {
                field_id: self.field_id,
                of_type: self.result_type.clone(),
                test: Test::Compare(comparison, literal::read(text, &self.result_type)?),
            }),
        }
    }

    /// What the field's values look like, as a clause.
    pub(super) fn example(&self) -> String {
        match self.transform {
            Transform::Year => "write a year, such as 2026".to_owned(),
            Transform::Month => "write a month, such as '2026-12'".to_owned(),
            Transform::Day => "write a date, such as '2026-12-31'".to_owned(),
            Transform::Hour => "write an hour, such as '2026-12-31-20'".to_owned(),
            _ => format!("it has type {}", self.result_type),
        }
    }

    fn compare_period(&self, comparison: Comparison, text: &str) -> Option<Filter> {
        let start = self.start_of(self.time_in(text)?)?;
        let end = self.after(start, 1)?;
        let on_time = |comparison, time: NaiveDateTime| {
            let value = literal::read(&time.to_string(), &self.source_type)?;
            Some(self.on_source(Test::Compare(comparison, value)))
        };
        let before = |time| on_time(Comparison::Below, time);
        let from = |time| on_time(Comparison::AtLeast, time);

        match comparison {
            Comparison::Below => before(start),
            Comparison::AtMost => before(end),
            Comparison::AtLeast => from(start),
            Comparison::Above => from(end),
            Comparison::Equal => Some(Filter::All(vec![from(start)?, before(end)?])),
            Comparison::Unequal => Some(Filter::Any(vec![before(start)?, from(end)?])),
        }
    }

    /// A time in the period that some text names: as a partition's folder does, as its stored
    /// number, or by any time within it.
    fn time_in(&self, text: &str) -> Option<NaiveDateTime> {
        if let Ok(number) = text.parse::<i32>() {
            if self.transform == Transform::Year && number >= LEAST_CALENDAR_YEAR {
                return Some(NaiveDate::from_yo_opt(number, 1)?.into());
            }
            return self.after(DateTime::UNIX_EPOCH.naive_utc(), number);
        }
        let as_in_a_folder = match self.transform {
            Transform::Month => utc_time(&format!("{text}-01")),
            Transform::Hour => {
                NaiveDateTime::parse_from_str(&format!("{text}:00"), "%Y-%m-%d-%H:%M").ok()
            }
            _ => None,
        };
        as_in_a_folder.or_else(|| utc_time(text))
    }

    fn start_of(&self, time: NaiveDateTime) -> Option<NaiveDateTime> {
        let date = time.date();
        match self.transform {
            Transform::Year => Some(date.with_ordinal(1)?.into()),
            Transform::Month => Some(date.with_day(1)?.into()),
            Transform::Hour => date.and_hms_opt(time.hour(), 0, 0),
            _ => Some(date.into()),
        }
    }

    /// The time that is so many periods after another.
    fn after(&self, time: NaiveDateTime, periods: i32) -> Option<NaiveDateTime> {
        let months = match self.transform {
            Transform::Year => periods.checked_mul(12)?,
            Transform::Month => periods,
            Transform::Hour => return time.checked_add_signed(TimeDelta::hours(periods.into())),
            _ => return time.checked_add_signed(TimeDelta::days(periods.into())),
        };
        time.checked_add_months(Months::new(months.try_into().ok()?))
    }

    fn on_source(&self, test: Test) -> Filter {
        Filter::Test {
            field_id: self.source_id,
            of_type: self.source_type.clone(),
            test,
        }
    }
}
