//! The option `restore-points`: how many tags to keep for each kind of period.

use chrono::{Datelike, Days, Months, NaiveDateTime, NaiveTime, TimeDelta, Timelike};

use super::defaults;

/// No more tags of one kind, since every commit writes all refs into the metadata file.
const MAX_COUNT: u32 = 1000;

/// The kinds of period that get a tag, each with the number of periods for which that is kept.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct RestorePoints(pub Vec<(Period, u32)>);

/// A kind of period of the calendar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Period {
    Hour,
    Day,
    /// A week starts on Monday, as in ISO 8601.
    Week,
    Month,
    Year,
}

impl RestorePoints {
    /// Reads text such as `7 daily, 12 monthly`, or `none`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_lowercase();
        if matches!(text.as_str(), "none" | "off" | "false") {
            return Some(Self::default());
        }

        let mut points = Vec::new();
        let text = text.replace(',', " ");
        let mut words = text.split_whitespace().filter(|&word| word != "and");
        while let Some(count) = words.next() {
            let count: u32 = count.parse().ok()?;
            let name = words.next()?;
            let period = Period::ALL.into_iter().find(|it| it.word() == name)?;
            let is_repeated = points.iter().any(|&(known, _)| known == period);
            if is_repeated || !(1..=MAX_COUNT).contains(&count) {
                return None;
            }
            points.push((period, count));
        }
        (!points.is_empty()).then_some(Self(points))
    }

    /// The restore points that an option asks for. It has been checked.
    pub(crate) fn of(option: Option<&str>) -> Self {
        Self::parse(option.unwrap_or(defaults::RESTORE_POINTS)).unwrap_or_default()
    }

    /// For each kind of period, the longest that one of its tags can live, in milliseconds.
    pub(crate) fn lifetimes_ms(&self) -> impl Iterator<Item = i64> {
        let lifetime = |&(period, count): &(Period, u32)| period.longest() * count as i32;
        self.0.iter().map(lifetime).map(|it| it.num_milliseconds())
    }
}

impl Period {
    const ALL: [Self; 5] = [Self::Hour, Self::Day, Self::Week, Self::Month, Self::Year];

    /// The name of the tag of the period in which a local time falls.
    pub(crate) fn tag_name(self, time: NaiveDateTime) -> String {
        let format = match self {
            Self::Hour => "%Y-%m-%dT%H",
            Self::Day => "%Y-%m-%d",
            Self::Week => "%G-W%V",
            Self::Month => "%Y-%m",
            Self::Year => "%Y",
        };
        format!("icepress-{}-{}", self.word(), time.format(format))
    }

    /// The local time that is `count` periods after the start of the one in which `time` falls.
    pub(crate) fn end_after(self, time: NaiveDateTime, count: u32) -> Option<NaiveDateTime> {
        let date = time.date();
        let days = |count: u32| Days::new(count.into());
        let end = match self {
            Self::Hour => {
                let start = date.and_hms_opt(time.hour(), 0, 0)?;
                return start.checked_add_signed(TimeDelta::hours(count.into()));
            }
            Self::Day => date.checked_add_days(days(count))?,
            Self::Week => {
                let monday = date.checked_sub_days(days(date.weekday().num_days_from_monday()))?;
                monday.checked_add_days(days(7 * count))?
            }
            Self::Month => date.with_day(1)?.checked_add_months(Months::new(count))?,
            Self::Year => {
                let start = date.with_ordinal(1)?;
                start.checked_add_months(Months::new(12 * count))?
            }
        };
        Some(end.and_time(NaiveTime::MIN))
    }

    fn word(self) -> &'static str {
        match self {
            Self::Hour => "hourly",
            Self::Day => "daily",
            Self::Week => "weekly",
            Self::Month => "monthly",
            Self::Year => "yearly",
        }
    }

    fn longest(self) -> TimeDelta {
        match self {
            Self::Hour => TimeDelta::hours(1),
            Self::Day => TimeDelta::days(1),
            Self::Week => TimeDelta::days(7),
            Self::Month => TimeDelta::days(31),
            Self::Year => TimeDelta::days(366),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_read_however_they_are_separated() {
        let expected = RestorePoints(vec![(Period::Day, 7), (Period::Month, 12)]);
        for text in ["7 daily, 12 monthly", " 7 Daily and 12 MONTHLY,"] {
            assert_eq!(RestorePoints::parse(text).as_ref(), Some(&expected));
        }
        for text in ["", "daily", "7", "0 daily", "7 days", "1 daily, 2 daily"] {
            assert_eq!(RestorePoints::parse(text), None, "{text}");
        }
    }

    #[test]
    fn a_tag_is_named_for_its_period_and_ends_with_a_later_one() {
        let time: NaiveDateTime = "2027-01-01T20:30:00".parse().unwrap();
        let expected = [
            ("icepress-hourly-2027-01-01T20", "2027-01-01 22:00:00"),
            ("icepress-daily-2027-01-01", "2027-01-03 00:00:00"),
            ("icepress-weekly-2026-W53", "2027-01-11 00:00:00"),
            ("icepress-monthly-2027-01", "2027-03-01 00:00:00"),
            ("icepress-yearly-2027", "2029-01-01 00:00:00"),
        ];
        for (period, (name, end)) in Period::ALL.into_iter().zip(expected) {
            assert_eq!(period.tag_name(time), name);
            assert_eq!(period.end_after(time, 2).unwrap().to_string(), end);
        }
    }
}
