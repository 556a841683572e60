//! Reads and shows each kind of value that an option can have.

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

use super::blackout::{Blackout, parse_zone};
use super::restore_points::RestorePoints;
use super::values::{AgeOrOff, Engine, JobOrder, Method, OutputSpec, RowTtlFrom, Rules, Strategy};
use crate::runtime::error::{Error, Result};
use crate::runtime::units::{
    MAX_AGE, format_age, format_size, parse_age, parse_count, parse_size, parse_switch,
};

/// A shorter `row-ttl` is more likely a slip, such as `6m` for six months.
const MIN_ROW_TTL: Duration = Duration::from_hours(1);

/// The levels of the codec that has the most.
const LEVELS: RangeInclusive<u64> = 1..=22;
const COLD_CODECS: [&str; 3] = ["zstd", "gzip", "brotli"];

/// How one kind of value is read from text, and shown.
pub(super) struct Syntax<T> {
    /// A word for the value. A flag without one is a switch.
    pub value_name: Option<&'static str>,
    /// What an error says that the value must be.
    expected: &'static str,
    parse: fn(&str) -> Option<T>,
    pub show: fn(&T) -> String,
    /// Whether a value that was set directly, and not read from text, can be used.
    is_usable: fn(&T) -> bool,
}

impl<T> Syntax<T> {
    /// Reads the value of the option `name` from text.
    pub(super) fn read(&self, name: &str, text: &str) -> Result<T> {
        (self.parse)(text).ok_or_else(|| self.wrong_value(name, text))
    }

    /// Refuses a value of the option `name` that was set directly, and cannot be used.
    pub(super) fn check(&self, name: &str, value: &T) -> Result<()> {
        if (self.is_usable)(value) {
            return Ok(());
        }
        Err(self.wrong_value(name, &(self.show)(value)))
    }

    fn wrong_value(&self, name: &str, text: &str) -> Error {
        Error::invalid(format!("{name} must be {}, not `{text}`", self.expected))
    }
}

pub(super) const SIZE: Syntax<u64> = Syntax {
    value_name: Some("SIZE"),
    expected: "a size such as 512MB or 536870912",
    parse: parse_size,
    show: |&size| format_size(size),
    is_usable: always,
};

pub(super) const POSITIVE_SIZE: Syntax<u64> = Syntax {
    expected: "a size above zero, such as 512MB or 536870912",
    parse: |text| parse_size(text).filter(|&size| size > 0),
    ..SIZE
};

pub(super) const COUNT: Syntax<u64> = Syntax {
    value_name: Some("N"),
    expected: "a whole number above zero",
    parse: |text| parse_count(text).filter(|&count| count > 0),
    show: u64::to_string,
    is_usable: always,
};

pub(super) const LEVEL: Syntax<u64> = Syntax {
    expected: "a whole number from 1 to 22",
    parse: |text| parse_count(text).filter(|level| LEVELS.contains(level)),
    is_usable: |level| LEVELS.contains(level),
    ..COUNT
};

pub(super) const RATIO: Syntax<f64> = Syntax {
    value_name: Some("RATIO"),
    expected: "a number above 0 and at most 1",
    parse: parse_ratio,
    show: f64::to_string,
    is_usable: always,
};

pub(super) const AGE: Syntax<Duration> = Syntax {
    value_name: Some("AGE"),
    expected: "an age such as 36h or `5 days`",
    parse: parse_age,
    show: |&age| format_age(age),
    is_usable: |&age| age < MAX_AGE,
};

pub(super) const AGE_OR_OFF: Syntax<AgeOrOff> = Syntax {
    value_name: Some("AGE"),
    expected: "an age such as 30d, or `off`",
    parse: parse_age_or_off,
    show: show_age_or_off,
    is_usable: |value| is_off_or_at_least(value, Duration::ZERO),
};

pub(super) const ROW_TTL: Syntax<AgeOrOff> = Syntax {
    expected: "an age of at least an hour, such as 90d (`m` is a minute), or `off`",
    parse: |text| parse_age_or_off(text).filter(|it| is_off_or_at_least(it, MIN_ROW_TTL)),
    is_usable: |value| is_off_or_at_least(value, MIN_ROW_TTL),
    ..AGE_OR_OFF
};

pub(super) const ROW_TTL_FROM: Syntax<RowTtlFrom> = Syntax {
    value_name: Some("NAME"),
    expected: "last-write or clock",
    parse: parse_word,
    show: show_word,
    is_usable: always,
};

/// A flag that takes no value. A switch is off unless it is set.
pub(super) const SWITCH: Syntax<bool> = Syntax {
    value_name: None,
    expected: "true or false",
    parse: parse_switch,
    show: bool::to_string,
    is_usable: always,
};

/// A flag that takes `true` or `false`, for what is on by default.
pub(super) const ON_OR_OFF: Syntax<bool> = Syntax {
    value_name: Some("true|false"),
    ..SWITCH
};

pub(super) const NAME: Syntax<String> = Syntax {
    value_name: Some("NAME"),
    expected: "a name",
    parse: parse_name,
    show: String::clone,
    is_usable: always,
};

pub(super) const EXPRESSION: Syntax<String> = Syntax {
    value_name: Some("EXPR"),
    expected: "an SQL condition",
    ..NAME
};

pub(super) const ORDER: Syntax<String> = Syntax {
    value_name: Some("ORDER"),
    expected: "a list of columns",
    ..NAME
};

pub(super) const S3_FOLDER: Syntax<String> = Syntax {
    value_name: Some("URL"),
    expected: "a folder such as s3://bucket/prefix",
    parse: parse_s3_folder,
    ..NAME
};

pub(super) const HOURS: Syntax<String> = Syntax {
    value_name: Some("HOURS"),
    expected: "hours such as `22:00-06:00` or `mon-fri 08:00-18:00`, or `none`",
    parse: |text| Blackout::parse(text).map(|_| text.trim().to_lowercase()),
    ..NAME
};

pub(super) const COLUMNS: Syntax<String> = Syntax {
    value_name: Some("COLUMNS"),
    ..ORDER
};

pub(super) const RESTORE_POINTS: Syntax<String> = Syntax {
    value_name: Some("COUNTS"),
    expected: "counts of hourly, daily, weekly, monthly or yearly tags, each given once, as in \
               `7 daily, 12 monthly`, or `none`",
    parse: |text| RestorePoints::parse(text).map(|_| text.trim().to_lowercase()),
    is_usable: |text| RestorePoints::parse(text).is_some(),
    ..NAME
};

pub(super) const COLD_CODEC: Syntax<String> = Syntax {
    expected: "zstd, gzip or brotli",
    parse: |text| Some(text.trim().to_lowercase()).filter(|name| COLD_CODECS.contains(&&**name)),
    is_usable: |name| COLD_CODECS.contains(&name.as_str()),
    ..NAME
};

pub(super) const ZONE: Syntax<String> = Syntax {
    expected: "a time zone such as UTC or Europe/Berlin",
    parse: |text| parse_zone(text).map(|zone| zone.name().to_owned()),
    ..NAME
};

pub(super) const STRATEGY: Syntax<Strategy> = Syntax {
    value_name: Some("NAME"),
    expected: "auto, binpack, sort or zorder",
    parse: parse_word,
    show: show_word,
    is_usable: always,
};

pub(super) const RULES: Syntax<Rules> = Syntax {
    value_name: Some("NAME"),
    expected: "spark or economical",
    parse: parse_word,
    show: show_word,
    is_usable: always,
};

pub(super) const METHOD: Syntax<Method> = Syntax {
    value_name: Some("NAME"),
    expected: "auto, merge or arrow",
    parse: parse_word,
    show: show_word,
    is_usable: always,
};

pub(super) const ENGINE: Syntax<Engine> = Syntax {
    value_name: Some("NAME"),
    expected: "native, athena, emr-ec2 or emr-eks",
    parse: parse_word,
    show: show_word,
    is_usable: always,
};

pub(super) const VACUUM_ENGINE: Syntax<Engine> = Syntax {
    expected: "native or athena",
    parse: parse_vacuum_engine,
    ..ENGINE
};

pub(super) const JOB_ORDER: Syntax<JobOrder> = Syntax {
    value_name: Some("ORDER"),
    expected: "none, bytes-asc, bytes-desc, files-asc or files-desc",
    parse: parse_word,
    show: show_word,
    is_usable: always,
};

pub(super) const SPEC: Syntax<OutputSpec> = Syntax {
    value_name: Some("ID"),
    expected: "a partition spec's id, or `current`",
    parse: parse_output_spec,
    show: show_output_spec,
    is_usable: always,
};

impl fmt::Display for Engine {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&show_word(self))
    }
}

fn always<T>(_: &T) -> bool {
    true
}

fn parse_ratio(text: &str) -> Option<f64> {
    let ratio: f64 = text.trim().parse().ok()?;
    (ratio > 0.0 && ratio <= 1.0).then_some(ratio)
}

fn parse_age_or_off(text: &str) -> Option<AgeOrOff> {
    match text.trim().to_ascii_lowercase().as_str() {
        "off" | "none" | "false" => Some(AgeOrOff::Off),
        _ => parse_age(text).map(AgeOrOff::Age),
    }
}

fn show_age_or_off(value: &AgeOrOff) -> String {
    match value {
        AgeOrOff::Off => "off".to_owned(),
        AgeOrOff::Age(age) => format_age(*age),
    }
}

fn is_off_or_at_least(value: &AgeOrOff, least: Duration) -> bool {
    match value {
        AgeOrOff::Off => true,
        AgeOrOff::Age(age) => (least..MAX_AGE).contains(age),
    }
}

fn parse_name(text: &str) -> Option<String> {
    let name = text.trim();
    if name.is_empty() {
        return None;
    }
    Some(name.to_owned())
}

fn parse_s3_folder(text: &str) -> Option<String> {
    let folder = text.trim();
    let bucket_and_prefix = folder.strip_prefix("s3://")?;
    if bucket_and_prefix.is_empty() {
        return None;
    }
    Some(folder.to_owned())
}

fn parse_vacuum_engine(text: &str) -> Option<Engine> {
    let engine: Engine = parse_word(text)?;
    matches!(engine, Engine::Native | Engine::Athena).then_some(engine)
}

fn parse_output_spec(text: &str) -> Option<OutputSpec> {
    match text.trim().parse() {
        Ok(id) => Some(OutputSpec::Id(id)),
        Err(_) => parse_word(text),
    }
}

fn show_output_spec(spec: &OutputSpec) -> String {
    match spec {
        OutputSpec::Id(id) => id.to_string(),
        OutputSpec::Current => show_word(spec),
    }
}

/// Reads an enum's variant by its serialised name, in any case, and with hyphens or underscores.
fn parse_word<T: DeserializeOwned>(text: &str) -> Option<T> {
    let word = text.trim().to_ascii_lowercase().replace('_', "-");
    serde_json::from_value(Json::String(word)).ok()
}

/// Shows an enum's variant by its serialised name.
fn show_word<T: Serialize>(word: &T) -> String {
    json!(word).as_str().unwrap_or_default().to_owned()
}
