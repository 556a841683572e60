//! What the options forbid: unknown names, values that are contradictory or unsafe, and a run
//! during a blackout.

use std::time::Duration;

use chrono_tz::Tz;
use iceberg::spec::Schema;
use sqlparser::parser::Parser;

use super::blackout::{Blackout, parse_zone};
use super::defaults;
use super::table::Options;
use super::values::Strategy;
use crate::expr::sql::Sql;
use crate::runtime::error::{Error, Result};

/// An orphan age under this needs `allow-recent-orphans`.
const MIN_ORPHAN_AGE: Duration = Duration::from_hours(24);

/// A known name is suggested for an unknown one only if their [`similarity`] is above this.
const SUGGESTION_THRESHOLD: f64 = 0.75;

impl Options {
    /// The error for a name that is neither an option nor one of a front end's `other` keys.
    /// The error suggests the nearest name that is.
    pub fn unknown(name: &str, other: &[&str]) -> Error {
        let has_hyphens = name.contains('-') && other.is_empty();
        Self::unknown_in_style(name, other, has_hyphens)
    }

    /// The error of [`Self::unknown`], with the known names spelt with hyphens or with underscores.
    pub(crate) fn unknown_in_style(name: &str, other: &[&str], has_hyphens: bool) -> Error {
        let separator = if has_hyphens { "-" } else { "_" };
        let respell = |name: &str| name.replace(['-', '_'], separator);

        let mut known = Vec::new();
        for key in other {
            known.push(respell(key));
        }
        for option in Self::ALL {
            known.push(respell(option.name));
        }

        let hint = match nearest_name(name, &known) {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => format!("the known ones are {}", known.join(", ")),
        };
        Error::invalid(format!("there is no option `{name}`; {hint}"))
    }

    /// Refuses options that contradict each other, or are unsafe on any table.
    pub(crate) fn check(&self) -> Result<()> {
        self.check_values()?;
        if self.strategy == Some(Strategy::Binpack) && self.sort_order.is_some() {
            return Err(Error::invalid(
                "the strategy binpack keeps rows in their order, so it takes no sort-order",
            ));
        }
        self.check_orphan_age()
    }

    /// Refuses an orphan age that is short enough to be unsafe, unless that is allowed by name.
    pub(crate) fn check_orphan_age(&self) -> Result<()> {
        let age = self
            .orphans_older_than
            .unwrap_or(defaults::ORPHANS_OLDER_THAN);
        if age < MIN_ORPHAN_AGE && self.allow_recent_orphans != Some(true) {
            return Err(Error::invalid(
                "an orphan age under 24 hours can delete the files of a write in progress; \
                 allow-recent-orphans accepts that",
            ));
        }
        Ok(())
    }

    /// Refuses SQL that no table could accept.
    pub(crate) fn check_syntax(&self) -> Result<()> {
        // Parsing looks up no column, so an empty schema will do.
        let schema = Schema::builder().build().map_err(Error::other)?;

        if let Some(text) = &self.filter {
            let sql = Sql {
                option: "where",
                text,
                schema: &schema,
            };
            sql.parse("condition", |parser| parser.parse_expr())?;
        }

        if let Some(text) = &self.sort_order {
            let sql = Sql {
                option: "sort-order",
                text,
                schema: &schema,
            };
            sql.parse("sort order", |parser| {
                parser.parse_comma_separated(Parser::parse_order_by_expr)
            })?;
        }
        Ok(())
    }

    /// When the blackout ends, if `now_ms` is within one.
    pub(crate) fn blackout_end_ms(&self, now_ms: i64) -> Option<i64> {
        let blackout = Blackout::parse(self.blackout.as_deref()?)?;
        blackout.end_ms(self.zone(), now_ms)
    }

    /// The time zone of blackout hours and of restore points.
    pub(crate) fn zone(&self) -> Tz {
        let zone = self.time_zone.as_deref().and_then(parse_zone);
        zone.unwrap_or(defaults::TIME_ZONE)
    }
}

/// The known name that is most like `name`, if it is near enough to suggest.
fn nearest_name<'a>(name: &str, known: &'a [String]) -> Option<&'a String> {
    let nearest = known
        .iter()
        .max_by(|a, b| similarity(a, name).total_cmp(&similarity(b, name)))?;
    (similarity(nearest, name) > SUGGESTION_THRESHOLD).then_some(nearest)
}

/// How alike two names are, from 0 to 1. Case and separators do not count.
fn similarity(a: &str, b: &str) -> f64 {
    let letters = |name: &str| {
        name.to_lowercase()
            .replace(|letter: char| !letter.is_alphanumeric(), "")
    };
    strsim::jaro_winkler(&letters(a), &letters(b))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misspelt_name_gets_the_right_one_in_its_own_style() {
        let message = |name| Options::default().set(name, "1").unwrap_err().to_string();
        assert!(message("min_input_file").contains("`min_input_files`"));
        assert!(message("target-file-size").contains("`target-file-size-bytes`"));

        let error = Options::unknown("dryRun", &["table", "dry_run"]);
        assert!(error.to_string().contains("`dry_run`"));
    }
}
