//! The hours in which no run starts.

use chrono::{DateTime, Datelike, Timelike, Weekday};
use chrono_tz::{TZ_VARIANTS, Tz};

const MINUTE_MS: i64 = 60_000;
const MINUTES_PER_HOUR: u32 = 60;
const MINUTES_PER_DAY: u32 = 24 * MINUTES_PER_HOUR;
const DAYS_PER_WEEK: u32 = 7;
const MINUTES_PER_WEEK: u32 = DAYS_PER_WEEK * MINUTES_PER_DAY;

/// The times of the week at which no run starts, by the clock of some time zone.
pub(super) struct Blackout {
    windows: Vec<Window>,
}

/// One stretch of a blackout. It may run past midnight, and past the end of the week.
struct Window {
    /// The minutes from the start of Monday to the start of the window.
    start: u32,
    minutes: u32,
}

impl Blackout {
    /// Reads `22:00-06:00, sat-sun 0:00-24:00`. A window belongs to the day on which it starts.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_lowercase().replace(['–', '—'], "-");
        let mut windows = Vec::new();
        if text.is_empty() || text == "none" {
            return Some(Self { windows });
        }

        for part in text.split([',', ';']) {
            windows.extend(parse_windows(part)?);
        }
        Some(Self { windows })
    }

    /// When the blackout ends, if `now_ms` is within it. A blackout with no end gives a time a week
    /// ahead.
    pub(super) fn end_ms(&self, zone: Tz, now_ms: i64) -> Option<i64> {
        let this_minute = now_ms / MINUTE_MS;

        // Each minute is asked in turn, so that a change to or from summer time is followed.
        let mut end_ms = None;
        for minutes_ahead in 0..i64::from(MINUTES_PER_WEEK) {
            let time_ms = (this_minute + minutes_ahead) * MINUTE_MS;
            if !self.covers(zone, time_ms) {
                break;
            }
            end_ms = Some(time_ms + MINUTE_MS);
        }
        end_ms
    }

    fn covers(&self, zone: Tz, time_ms: i64) -> bool {
        let time = DateTime::from_timestamp_millis(time_ms).unwrap_or_default();
        let time = time.with_timezone(&zone);
        let day = time.weekday().num_days_from_monday();
        let minute = day * MINUTES_PER_DAY + time.hour() * MINUTES_PER_HOUR + time.minute();

        self.windows.iter().any(|window| window.covers(minute))
    }
}

impl Window {
    fn covers(&self, minute_of_week: u32) -> bool {
        let since_start = (minute_of_week + MINUTES_PER_WEEK - self.start) % MINUTES_PER_WEEK;
        since_start < self.minutes
    }
}

/// Finds a time zone by its name, in upper or lower case.
pub(super) fn parse_zone(name: &str) -> Option<Tz> {
    TZ_VARIANTS
        .iter()
        .copied()
        .find(|zone| zone.name().eq_ignore_ascii_case(name.trim()))
}

/// Reads `mon-fri 08:00-18:00` as one window for each of its days.
fn parse_windows(text: &str) -> Option<Vec<Window>> {
    let first_digit = text.find(|letter: char| letter.is_ascii_digit())?;
    let (days, hours) = text.split_at(first_digit);

    let (start, end) = hours.split_once('-')?;
    let start = parse_minute_of_day(start)?;
    let end = parse_minute_of_day(end)?;
    if start == end || start == MINUTES_PER_DAY {
        return None;
    }
    let minutes = if start < end {
        end - start
    } else {
        end + MINUTES_PER_DAY - start
    };

    let mut windows = Vec::new();
    for day in parse_days(days)? {
        windows.push(Window {
            start: day * MINUTES_PER_DAY + start,
            minutes,
        });
    }
    Some(windows)
}

/// Reads `sat`, or `fri-mon`, as days counted from Monday. No text at all means every day.
fn parse_days(text: &str) -> Option<Vec<u32>> {
    if text.trim().is_empty() {
        return Some((0..DAYS_PER_WEEK).collect());
    }

    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let first = parse_day(first)?;
    let mut last = parse_day(last)?;
    if last < first {
        last += DAYS_PER_WEEK;
    }
    Some((first..=last).map(|day| day % DAYS_PER_WEEK).collect())
}

fn parse_day(name: &str) -> Option<u32> {
    let day: Weekday = name.trim().parse().ok()?;
    Some(day.num_days_from_monday())
}

/// Reads a time from `0:00` to `24:00` as the minutes since midnight.
fn parse_minute_of_day(time: &str) -> Option<u32> {
    let (hours, minutes) = time.trim().split_once(':')?;
    if minutes.len() != 2 {
        return None;
    }
    let hours: u8 = hours.parse().ok()?;
    let minutes: u32 = minutes.parse().ok()?;

    let minute_of_day = u32::from(hours) * MINUTES_PER_HOUR + minutes;
    if minutes >= MINUTES_PER_HOUR || minute_of_day > MINUTES_PER_DAY {
        return None;
    }
    Some(minute_of_day)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The day and the time, in UTC, at which the blackout ends.
    fn end(hours: &str, zone: &str, now: &str) -> Option<String> {
        let blackout = Blackout::parse(hours).unwrap();
        let now = DateTime::parse_from_rfc3339(now).unwrap();

        let end_ms = blackout.end_ms(parse_zone(zone).unwrap(), now.timestamp_millis())?;
        let end = DateTime::from_timestamp_millis(end_ms).unwrap();
        Some(end.format("%a %H:%M").to_string())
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
