//! How each kind of value is read and shown.

use std::time::Duration;

use serde::Serialize;

use super::blackout::{Blackout, parse_zone};
use super::values::{Engine, JobOrder, Method, OutputSpec, Strategy};
use crate::runtime::units::{
    MAX_AGE, format_age, format_size, parse_age, parse_count, parse_size, parse_switch,
};

pub(super) struct Syntax<T> {
    /// A word for the value. A flag without one is a switch.
    pub value_name: Option<&'static str>,
    pub expected: &'static str,
    pub parse: fn(&str) -> Option<T>,
    pub show: fn(&T) -> String,
    /// Whether a value that was set directly, and not read from text, can be used.
    pub is_usable: fn(&T) -> bool,
}

pub(super) const SIZE: Syntax<u64> = Syntax {
    value_name: Some("SIZE"),
    expected: "a size such as 512MB or 536870912",
    parse: parse_size,
    show: |&size| format_size(size),
    is_usable: any,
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
    is_usable: any,
};
pub(super) const RATIO: Syntax<f64> = Syntax {
    value_name: Some("RATIO"),
    expected: "a number above 0 and at most 1",
    parse: |text| {
        text.trim()
            .parse()
            .ok()
            .filter(|&ratio| ratio > 0.0 && ratio <= 1.0)
    },
    show: f64::to_string,
    is_usable: any,
};
pub(super) const AGE: Syntax<Duration> = Syntax {
    value_name: Some("AGE"),
    expected: "an age such as 36h or `5 days`",
    parse: parse_age,
    show: |&age| format_age(age),
    is_usable: |&age| age < MAX_AGE,
};
pub(super) const SWITCH: Syntax<bool> = Syntax {
    value_name: None,
    expected: "true or false",
    parse: parse_switch,
    show: bool::to_string,
    is_usable: any,
};
pub(super) const ON_OR_OFF: Syntax<bool> = Syntax {
    value_name: Some("true|false"),
    ..SWITCH
};
pub(super) const NAME: Syntax<String> = Syntax {
    value_name: Some("NAME"),
    expected: "a name",
    parse: |text| Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
    show: String::clone,
    is_usable: any,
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
    parse: |text| {
        Some(text.trim().to_owned()).filter(|text| {
            text.strip_prefix("s3://")
                .is_some_and(|rest| !rest.is_empty())
        })
    },
    ..NAME
};
pub(super) const HOURS: Syntax<String> = Syntax {
    value_name: Some("HOURS"),
    expected: "hours such as `22:00-06:00` or `mon-fri 08:00-18:00`, or `none`",
    parse: |text| Blackout::parse(text).map(|_| text.trim().to_lowercase()),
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
    is_usable: any,
};
pub(super) const METHOD: Syntax<Method> = Syntax {
    value_name: Some("NAME"),
    expected: "auto, merge or arrow",
    parse: parse_word,
    show: show_word,
    is_usable: any,
};
pub(super) const ENGINE: Syntax<Engine> = Syntax {
    value_name: Some("NAME"),
    expected: "native, athena, emr-ec2 or emr-eks",
    parse: parse_word,
    show: show_word,
    is_usable: any,
};
pub(super) const VACUUM_ENGINE: Syntax<Engine> = Syntax {
    expected: "native or athena",
    parse: |text| {
        parse_word(text).filter(|engine| matches!(engine, Engine::Native | Engine::Athena))
    },
    ..ENGINE
};
pub(super) const JOB_ORDER: Syntax<JobOrder> = Syntax {
    value_name: Some("ORDER"),
    expected: "none, bytes-asc, bytes-desc, files-asc or files-desc",
    parse: parse_word,
    show: show_word,
    is_usable: any,
};
pub(super) const SPEC: Syntax<OutputSpec> = Syntax {
    value_name: Some("ID"),
    expected: "a partition spec's id, or `current`",
    parse: |text| {
        text.trim()
            .parse()
            .ok()
            .map(OutputSpec::Id)
            .or_else(|| parse_word(text))
    },
    show: |spec| {
        if let OutputSpec::Id(id) = spec {
            id.to_string()
        } else {
            show_word(spec)
        }
    },
    is_usable: any,
};

impl std::fmt::Display for Engine {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&(ENGINE.show)(self))
    }
}

fn any<T>(_: &T) -> bool {
    true
}

fn parse_word<T: serde::de::DeserializeOwned>(text: &str) -> Option<T> {
    serde_json::from_value(text.trim().to_ascii_lowercase().replace('_', "-").into()).ok()
}

fn show_word<T: Serialize>(word: &T) -> String {
    serde_json::json!(word)
        .as_str()
        .unwrap_or_default()
        .to_owned()
}
