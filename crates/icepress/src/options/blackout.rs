//! The hours in which no run starts.

use chrono::{DateTime, Datelike, Timelike, Weekday};
use chrono_tz::{TZ_VARIANTS, Tz};

const DAY: u32 = 24 * 60;
const WEEK: u32 = 7 * DAY;

/// Each window's start, in minutes from Monday's midnight, and its length.
pub(crate) struct Blackout(Vec<(u32, u32)>);

impl Blackout {
    /// Reads `22:00-06:00, sat-sun 0:00-24:00`. A window belongs to the day on which it starts.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (text, mut windows) = (
            text.trim().to_lowercase().replace(['–', '—'], "-"),
            Vec::new(),
        );
        for window in text
            .split([',', ';'])
            .filter(|_| !matches!(text.as_str(), "" | "none"))
        {
            let (days, hours) =
                window.split_at(window.find(|letter: char| letter.is_ascii_digit())?);
            let day =
                |name: &str| Some(name.trim().parse::<Weekday>().ok()?.num_days_from_monday());
            let (first, last) = match days.split_once('-') {
                _ if days.trim().is_empty() => (0, 6),
                Some((first, last)) => (day(first)?, day(last)?),
                None => (day(days)?, day(days)?),
            };
            let (start, end) = hours
                .split_once('-')
                .and_then(|(start, end)| minute_of(start).zip(minute_of(end)))?;
            if start == end || start == DAY {
                return None;
            }
            let length = if start < end {
                end - start
            } else {
                end + DAY - start
            };
            windows.extend(
                (first..=first + (last + 7 - first) % 7).map(|day| (day % 7 * DAY + start, length)),
            );
        }
        Some(Self(windows))
    }

    /// If this time is within the hours, when they end. Hours with no end give a time a week ahead.
    pub(crate) fn end_ms(&self, zone: Tz, now_ms: i64) -> Option<i64> {
        let covers = |time_ms: &i64| {
            let time = DateTime::from_timestamp_millis(*time_ms)
                .unwrap_or_default()
                .with_timezone(&zone);
            let minute =
                time.weekday().num_days_from_monday() * DAY + time.hour() * 60 + time.minute();
            self.0
                .iter()
                .any(|(start, length)| (minute + WEEK - start) % WEEK < *length)
        };
        let minutes = (0..WEEK).map(|minute| (now_ms / 60_000 + i64::from(minute)) * 60_000);
        minutes
            .take_while(covers)
            .last()
            .map(|last_ms| last_ms + 60_000)
    }
}

pub(crate) fn parse_zone(name: &str) -> Option<Tz> {
    TZ_VARIANTS
        .iter()
        .copied()
        .find(|zone| zone.name().eq_ignore_ascii_case(name.trim()))
}

fn minute_of(time: &str) -> Option<u32> {
    let (hours, minutes) = time
        .trim()
        .split_once(':')
        .filter(|(_, minutes)| minutes.len() == 2)?;
    let (hours, minutes) = (
        u32::from(hours.parse::<u8>().ok()?),
        minutes.parse::<u32>().ok()?,
    );
    Some(hours * 60 + minutes).filter(|&minute| minutes < 60 && minute <= DAY)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn end(hours: &str, zone: &str, now: &str) -> Option<String> {
        let now_ms = DateTime::parse_from_rfc3339(now)
            .unwrap()
            .timestamp_millis();
        let end_ms = Blackout::parse(hours)
            .unwrap()
            .end_ms(parse_zone(zone).unwrap(), now_ms)?;
        Some(
            DateTime::from_timestamp_millis(end_ms)
                .unwrap()
                .format("%a %H:%M")
                .to_string(),
        )
    }

    #[test]
    fn a_window_runs_past_midnight_and_past_the_end_of_the_week() {
        // 5 January 2026 is a Monday.
        assert_eq!(
            end("Sat–Sun 22:00 - 6:00", "utc", "2026-01-05T05:59:30Z").unwrap(),
            "Mon 06:00"
        );
        assert_eq!(
            end("sat-sun 22:00-06:00", "utc", "2026-01-05T22:00:00Z"),
            None
        );
        assert_eq!(
            end(
                "fri-mon 0:00-24:00, 00:00-01:00",
                "utc",
                "2026-01-03T12:00:00Z"
            )
            .unwrap(),
            "Tue 01:00"
        );
    }

    #[test]
    fn hours_follow_summer_time() {
        assert_eq!(
            end("08:00-18:00", "europe/berlin", "2026-01-05T12:00:00Z").unwrap(),
            "Mon 17:00"
        );
        assert_eq!(
            end("08:00-18:00", "Europe/Berlin", "2026-07-06T12:00:00Z").unwrap(),
            "Mon 16:00"
        );
    }

    #[test]
    fn unclear_hours_are_refused() {
        for text in [
            "8-18",
            "08:00-08:00",
            "08:00-25:00",
            "08:60-09:00",
            "weekdays 8:00-9:00",
            "mon",
            "8:00-6:00pm",
        ] {
            assert!(Blackout::parse(text).is_none(), "{text}");
        }
    }
}
