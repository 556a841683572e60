//! Sizes, ages, counts and switches as people type them.

use std::time::Duration;

/// Every age is under this, so that its milliseconds fit an `i64`, even added to a time.
pub(crate) const MAX_AGE: Duration = Duration::from_millis(1 << 60);

const UNITS: [&str; 6] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];

/// Shows a size as people read it, such as `1.5 GiB`.
pub fn format_size(bytes: u64) -> String {
    match (bytes.max(1).ilog2() / 10).min(5) as usize {
        0 => format!("{bytes} B"),
        unit => format!(
            "{:.1} {}",
            bytes as f64 / (1u64 << (10 * unit)) as f64,
            UNITS[unit]
        ),
    }
}

/// Shows an age in its largest units, such as `1d 12h`.
pub fn format_age(age: Duration) -> String {
    let mut left_ms = age.as_millis();
    let parts = [
        ("d", 86_400_000),
        ("h", 3_600_000),
        ("m", 60_000),
        ("s", 1000),
        ("ms", 1),
    ]
    .map(|(unit, ms)| {
        let count = left_ms / ms;
        left_ms %= ms;
        (count > 0).then(|| format!("{count}{unit}"))
    });
    parts
        .into_iter()
        .flatten()
        .reduce(|all, part| format!("{all} {part}"))
        .unwrap_or_else(|| "0s".to_owned())
}

/// Shows milliseconds since the Unix epoch as a time in UTC.
pub fn format_time(time_ms: i64) -> String {
    chrono::DateTime::from_timestamp_millis(time_ms)
        .unwrap_or_default()
        .format("%Y-%m-%d %H:%M UTC")
        .to_string()
}

/// Reads `536870912`, `512MB` or `0.5 GiB`. As in Spark, every unit is a power of 1024.
pub(crate) fn parse_size(text: &str) -> Option<u64> {
    let (number, unit) = split_unit(text);
    let prefix = ["ib", "bytes", "byte", "b", "i"]
        .iter()
        .find_map(|suffix| unit.strip_suffix(suffix))
        .unwrap_or(&unit);
    let power = ["", "k", "m", "g", "t", "p"]
        .iter()
        .position(|known| *known == prefix)?;
    if power == 0 && unit.starts_with('i') {
        return None;
    }
    scale(number, 1 << (10 * power))
}

/// Reads `0s`, `36h`, `1.5 days` or `1d 12h`. A number without a unit could mean anything, so only zero may lack one.
pub(crate) fn parse_age(text: &str) -> Option<Duration> {
    const UNITS: [(&[&str], u64); 6] = [
        (&["ms", "millisecond", "milliseconds"], 1),
        (&["s", "sec", "secs", "second", "seconds"], 1000),
        (&["m", "min", "mins", "minute", "minutes"], 60_000),
        (&["h", "hr", "hrs", "hour", "hours"], 3_600_000),
        (&["d", "day", "days"], 86_400_000),
        (&["w", "week", "weeks"], 604_800_000),
    ];
    let text = text.trim();
    let unit_start = text.find(char::is_alphabetic).unwrap_or(text.len());
    let (first, rest) = text.split_at(
        text[unit_start..]
            .find(|letter: char| !letter.is_alphabetic())
            .map_or(text.len(), |at| unit_start + at),
    );
    let (number, unit) = split_unit(first);
    let milliseconds = match UNITS
        .iter()
        .find(|(names, _)| names.contains(&unit.as_str()))
    {
        // To some, `3M` is three months.
        _ if first.ends_with('M') => return None,
        Some((_, milliseconds)) => scale(number, *milliseconds)?,
        None => return (text == "0").then_some(Duration::ZERO),
    };
    let total = Duration::from_millis(milliseconds).checked_add(if rest.is_empty() {
        Duration::ZERO
    } else {
        parse_age(rest)?
    })?;
    (total < MAX_AGE).then_some(total)
}

/// Reads a whole number, which may have `_` or `,` between its thousands.
pub(crate) fn parse_count(text: &str) -> Option<u64> {
    let groups: Vec<&str> = text.trim().split([',', '_']).collect();
    let is_grouped = groups.len() == 1
        || (1..=3).contains(&groups[0].len()) && groups[1..].iter().all(|group| group.len() == 3);
    groups.concat().parse().ok().filter(|_| is_grouped)
}

pub(crate) fn parse_switch(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// `1 file`, `2 files`.
pub fn count_of(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn split_unit(text: &str) -> (&str, String) {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    (number.trim(), unit.trim().to_ascii_lowercase())
}

/// A whole or decimal `number` of units, in the smallest unit.
fn scale(number: &str, unit: u64) -> Option<u64> {
    if !number.contains('.') {
        return parse_count(number)?.checked_mul(unit);
    }
    let scaled = number.parse::<f64>().ok()? * unit as f64;
    (unit > 1 && (0.0..u64::MAX as f64).contains(&scaled)).then_some(scaled as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_read_the_same_however_they_are_typed() {
        for text in [
            "536870912",
            "536,870,912",
            "512MB",
            "512 MiB",
            " 512m ",
            "512\u{a0}mb",
            "0.5 GB",
            "524288 KiB",
            "512Mi",
        ] {
            assert_eq!(parse_size(text), Some(536_870_912), "{text}");
        }
    }

    #[test]
    fn unclear_sizes_are_refused() {
        for text in [
            "",
            "MB",
            "1,5 GB",
            "1.500",
            "-1",
            "-0.5GB",
            "12 XB",
            "5ib",
            "1e9",
            "99999999 PB",
            "5 1 MB",
        ] {
            assert_eq!(parse_size(text), None, "{text}");
        }
    }

    #[test]
    fn ages_read_the_same_however_they_are_typed() {
        for text in [
            "36h",
            "36 Hours",
            "1.5d",
            "1d12h",
            "1 day 12 hours",
            "2160m",
            "129,600 s",
        ] {
            assert_eq!(parse_age(text), Some(Duration::from_hours(36)), "{text}");
        }
    }

    #[test]
    fn unclear_ages_are_refused() {
        for text in [
            "", "5", "-1d", "3M", "1 month", "1d 12", "1d-1h", "1,5d", "d",
        ] {
            assert_eq!(parse_age(text), None, "{text}");
        }
    }

    #[test]
    fn sizes_are_shown_in_the_nearest_unit() {
        assert_eq!(
            [0, 1023, 1536, 1 << 29].map(format_size),
            ["0 B", "1023 B", "1.5 KiB", "512.0 MiB"]
        );
    }
}
