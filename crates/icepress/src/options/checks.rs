//! What the options forbid.

use std::time::Duration;

use sqlparser::parser::Parser;

use super::blackout::{Blackout, parse_zone};
use super::table::Options;
use super::values::Strategy;
use crate::expr::sql::Sql;
use crate::runtime::error::{Error, Result};

const MIN_ORPHAN_AGE: Duration = Duration::from_hours(24);

impl Options {
    /// The error for a name that is neither an option nor one of a front end's `other` keys.
    /// It names the nearest that is.
    pub fn unknown(name: &str, other: &[&str]) -> Error {
        Self::unknown_in_style(name, other, name.contains('-') && other.is_empty())
    }

    pub(crate) fn unknown_in_style(name: &str, other: &[&str], has_hyphens: bool) -> Error {
        let separator = if has_hyphens { "-" } else { "_" };
        let known = other
            .iter()
            .copied()
            .chain(Self::ALL.iter().map(|option| option.name));
        let known: Vec<String> = known
            .map(|known| known.replace(['-', '_'], separator))
            .collect();
        let letters = |text: &str| {
            text.to_lowercase()
                .replace(|letter: char| !letter.is_alphanumeric(), "")
        };
        let likeness = |known: &String| strsim::jaro_winkler(&letters(known), &letters(name));
        let hint = match known
            .iter()
            .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
        {
            Some(nearest) if likeness(nearest) > 0.75 => format!("did you mean `{nearest}`?"),
            _ => format!("the known ones are {}", known.join(", ")),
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

    pub(crate) fn check_orphan_age(&self) -> Result<()> {
        if self
            .orphans_older_than
            .is_some_and(|age| age < MIN_ORPHAN_AGE)
            && self.allow_recent_orphans != Some(true)
        {
            return Err(Error::invalid(
                "an orphan age under 24 hours can delete the files of a write in progress; allow-recent-orphans accepts that",
            ));
        }
        Ok(())
    }

    /// Refuses SQL that no table could accept.
    pub(crate) fn check_syntax(&self) -> Result<()> {
        let schema = &iceberg::spec::Schema::builder()
            .build()
            .map_err(Error::other)?;
        if let Some(text) = &self.filter {
            Sql {
                option: "where",
                text,
                schema,
            }
            .parse("condition", |parser| parser.parse_expr())?;
        }
        if let Some(text) = &self.sort_order {
            Sql {
                option: "sort-order",
                text,
                schema,
            }
            .parse("sort order", |parser| {
                parser.parse_comma_separated(Parser::parse_order_by_expr)
            })?;
        }
        Ok(())
    }

    /// If no run may start at this time, when one may.
    pub(crate) fn blackout_end_ms(&self, now_ms: i64) -> Option<i64> {
        let zone = self
            .time_zone
            .as_deref()
            .and_then(parse_zone)
            .unwrap_or(chrono_tz::UTC);
        Blackout::parse(self.blackout.as_deref()?)?.end_ms(zone, now_ms)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misspelt_name_gets_the_right_one_in_its_own_style() {
        let message = |name| Options::default().set(name, "1").unwrap_err().to_string();
        assert!(message("min_input_file").contains("`min_input_files`"));
        assert!(message("target-file-size").contains("`target-file-size-bytes`"));
        assert!(
            Options::unknown("dryRun", &["table", "dry_run"])
                .to_string()
                .contains("`dry_run`")
        );
    }
}
