//! Reads a policy from TOML. Every error names the line at fault.

use std::fmt::Display;
use std::ops::Range;

use toml_edit::{Document, Item, Key, TableLike, Value};

use super::decode::decode;
use super::model::{Entry, Policy};
use crate::maintenance::Pattern;
use crate::options::{AgeOrOff, FOR_ONE_RUN, Options, defaults};
use crate::runtime::error::{Error, Result};

/// The only value that the optional key `version` may have.
const VERSION: i64 = 1;

impl Policy {
    /// Reads a policy from the content of a TOML file.
    ///
    /// # Errors
    ///
    /// Fails with [`ErrorKind::InvalidInput`](crate::ErrorKind::InvalidInput), and names the line,
    /// if the file is not valid TOML, has an unknown section or option, gives an option a value
    /// that it cannot take, or sets an option that can be given only for one run, such as
    /// `rewrite-all`.
    pub fn parse(content: &[u8]) -> Result<Self> {
        let mut policy = Self {
            text: decode(content)?,
            ..Self::default()
        };
        let document = Document::parse(policy.text.clone()).map_err(|error| {
            let hint = "text and patterns go in straight double quotes, \
                        as in [tables.\"sales.*\"] and quiet-time = \"15m\"";
            policy.error_at(error.span(), format!("{}; {hint}", error.message().trim()))
        })?;

        for (key, item) in members(document.as_table()) {
            policy.add_section(key, item)?;
        }
        policy
            .entries
            .sort_by_key(|entry| entry.pattern.specificity());
        Ok(policy)
    }

    /// Takes in one top-level key of the file.
    fn add_section(&mut self, key: &Key, item: &Item) -> Result<()> {
        let name = key.get().to_lowercase();
        if name == "version" {
            if text_of_item(item) != Some(VERSION.to_string()) {
                let problem = format!("this icepress knows only version {VERSION}");
                return Err(self.error_at(key.span(), problem));
            }
            return Ok(());
        }
        if name == "defaults"
            && let Some(table) = item.as_table_like()
        {
            let earlier = std::mem::take(&mut self.defaults);
            self.defaults = self.parse_options(table)?.over(earlier);
            self.check_is_fit_for_many_tables(key, &self.defaults)?;
            return Ok(());
        }
        if name == "tables"
            && let Some(tables) = item.as_table_like()
        {
            return self.add_entries(tables, "");
        }

        let advice = if name.starts_with("default") {
            "did you mean [defaults]?"
        } else if name.starts_with("tab") {
            "did you mean [tables.\"db.name\"]?"
        } else {
            "options go under [defaults], or under [tables.\"db.name\"]"
        };
        let problem = format!("`{}` is not a section of a policy; {advice}", key.get());
        Err(self.error_at(key.span(), problem))
    }

    /// Takes in the members of `[tables]`, or of a TOML table within it whose path is `prefix`.
    fn add_entries(&mut self, tables: &dyn TableLike, prefix: &str) -> Result<()> {
        for (key, item) in members(tables) {
            let name = format!("{prefix}{}", key.get());
            let Some(table) = item.as_table_like() else {
                let problem =
                    format!("`{name}` must be under a heading such as [tables.\"db.name\"]");
                return Err(self.error_at(key.span(), problem));
            };

            // Without quotes, `[tables.sales.orders]` is a TOML table within a TOML table.
            let is_namespace =
                !table.is_empty() && table.iter().all(|(_, item)| item.is_table_like());
            if is_namespace {
                self.add_entries(table, &format!("{name}."))?;
            } else {
                self.add_entry(key, &name, table)?;
            }
        }
        Ok(())
    }

    /// Takes in the options under one heading, whose `name` is one or more patterns.
    fn add_entry(&mut self, key: &Key, name: &str, table: &dyn TableLike) -> Result<()> {
        let patterns = Pattern::list(name).map_err(|error| self.error_at(key.span(), error))?;
        if patterns.is_empty() {
            return Err(self.error_at(key.span(), "an entry needs a pattern such as sales.*"));
        }

        for pattern in patterns {
            let spelling = pattern.to_string();
            let is_same = |known: &Pattern| known.to_string().eq_ignore_ascii_case(&spelling);
            if self.patterns().any(is_same) {
                return Err(self.error_at(key.span(), format!("{pattern} has an entry already")));
            }
            let options = self.parse_options(table)?;
            if pattern.exact().is_none() {
                self.check_is_fit_for_many_tables(key, &options)?;
            }
            self.entries.push(Entry { pattern, options });
        }
        Ok(())
    }

    /// Refuses a section for many tables that removes rows by whichever column each may name, or
    /// that lifts the guard on how many.
    fn check_is_fit_for_many_tables(&self, key: &Key, options: &Options) -> Result<()> {
        if AgeOrOff::millis(options.row_ttl).is_some() && options.row_ttl_column.is_none() {
            let problem = "row-ttl removes rows, so a section for more than one table must also \
                           have row-ttl-column";
            return Err(self.error_at(key.span(), problem));
        }
        if options.row_ttl_max_share > Some(defaults::ROW_TTL_MAX_SHARE) {
            let problem = "row-ttl-max-share can be raised only for a table that is named in full";
            return Err(self.error_at(key.span(), problem));
        }
        Ok(())
    }

    fn parse_options(&self, table: &dyn TableLike) -> Result<Options> {
        let mut options = Options::default();
        for (key, item) in members(table) {
            set_option(&mut options, key.get(), item)
                .map_err(|error| self.error_at(key.span(), error))?;
        }
        Ok(options)
    }

    /// Makes an error that names the line on which a span of the policy's text begins.
    fn error_at(&self, span: Option<Range<usize>>, problem: impl Display) -> Error {
        let offset = span.map_or(0, |span| span.start);
        let bytes_before = self.text.bytes().take(offset);
        let line = 1 + bytes_before.filter(|&byte| byte == b'\n').count();
        Error::invalid(format!("line {line}: {problem}"))
    }
}

/// Sets one option, and checks it together with those that were set before it.
fn set_option(options: &mut Options, key: &str, item: &Item) -> Result<()> {
    let name = key.to_lowercase().replace('_', "-");
    if FOR_ONE_RUN.contains(&name.as_str()) {
        return Err(Error::invalid(format!(
            "{name} can be given only for one run"
        )));
    }
    if options.get(&name).is_some() {
        return Err(Error::invalid(format!("{name} is set twice")));
    }
    if !Options::ALL.iter().any(|option| option.name == name) {
        let has_hyphens = !key.contains('_');
        return Err(Options::unknown_in_style(key, &[], has_hyphens));
    }
    let Some(text) = text_of_item(item) else {
        return Err(Error::invalid(format!(
            "{name} must be text, a number, true or false"
        )));
    };

    options.set(&name, &text)?;
    options.check()?;
    options.check_syntax()
}

/// The members of a TOML table, with keys that know their place in the text.
fn members(table: &dyn TableLike) -> impl Iterator<Item = (&Key, &Item)> {
    table
        .iter()
        .filter_map(|(name, _)| table.get_key_value(name))
}

fn text_of_item(item: &Item) -> Option<String> {
    text_of_value(item.as_value()?)
}

/// Writes a TOML value as the text of an option. The items of an array are joined with commas.
fn text_of_value(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.value().clone()),
        Value::Integer(number) => Some(number.value().to_string()),
        Value::Float(number) => Some(number.value().to_string()),
        Value::Boolean(flag) => Some(flag.value().to_string()),
        Value::Array(items) => {
            let texts: Option<Vec<String>> = items.iter().map(text_of_value).collect();
            Some(texts?.join(", "))
        }
        Value::Datetime(_) | Value::InlineTable(_) => None,
    }
}
