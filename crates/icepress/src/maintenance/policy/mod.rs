//! The policy file: options for all tables, and for those that a pattern names.

mod review;

pub use review::ShorterRetention;

use bytes::Bytes;
use toml_edit::{Document, Item, Key, TableLike, Value};

use super::{MaintenanceState, Pattern};
use crate::catalog::TableName;
use crate::options::{FOR_ONE_RUN, Options};
use crate::runtime::error::{Error, ErrorKind, Result};

const FILE: &str = "policy.toml";
const VERSION: i64 = 1;

#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// The file, as UTF-8.
    pub text: String,
    defaults: Options,
    /// The most specific last.
    entries: Vec<(Pattern, Options)>,
}

impl MaintenanceState {
    /// The state folder's policy. With none there, every option has its default.
    pub async fn policy(&self) -> Result<Policy> {
        match self.policy_at(&self.path(FILE)).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Policy::default()),
            outcome => outcome,
        }
    }

    pub async fn policy_at(&self, location: &str) -> Result<Policy> {
        Policy::parse(&self.context.store.get(location).await?)
            .map_err(|error| Error::new(error.kind(), format!("{location}, {error}")))
    }

    /// Gives where it was stored.
    pub async fn store_policy(&self, policy: &Policy) -> Result<String> {
        if policy.text.trim().is_empty() {
            return Err(Error::invalid(
                "the file is empty, and would switch everything on; to mean that, write [defaults] in it",
            ));
        }
        self.context
            .store
            .put(&self.path(FILE), Bytes::from(policy.text.clone()))
            .await
            .map(|()| self.path(FILE))
    }
}

impl Policy {
    pub fn parse(content: &[u8]) -> Result<Self> {
        let mut policy = Self {
            text: decode(content)?,
            ..Self::default()
        };
        let document = Document::parse(policy.text.clone()).map_err(|error| {
            let start = error.span().map_or(0, |span| span.start);
            let hint =
                "text and patterns go in straight double quotes, as in [tables.\"sales.*\"] and quiet-time = \"15m\"";
            policy.fault(start, format!("{}; {hint}", error.message().trim()))
        })?;
        for (key, item) in members(document.as_table()) {
            match (key.get().to_lowercase().as_str(), item.as_table_like()) {
                ("version", _)
                    if item.as_value().and_then(text_of) == Some(VERSION.to_string()) => {}
                ("version", _) => {
                    return Err(
                        policy.fault_at(key, format!("this icepress knows only version {VERSION}"))
                    );
                }
                ("defaults", Some(table)) => {
                    policy.defaults = policy.options(table)?.over(policy.defaults)
                }
                ("tables", Some(tables)) => policy.add_entries(tables, "")?,
                (name, _) => {
                    let advice = match name {
                        _ if name.starts_with("default") => "did you mean [defaults]?",
                        _ if name.starts_with("tab") => "did you mean [tables.\"db.name\"]?",
                        _ => "options go under [defaults], or under [tables.\"db.name\"]",
                    };
                    return Err(policy.fault_at(
                        key,
                        format!("`{}` is not a section of a policy; {advice}", key.get()),
                    ));
                }
            }
        }
        policy
            .entries
            .sort_by_key(|(pattern, _)| pattern.specificity());
        Ok(policy)
    }

    /// The caller's options, with what this says of a table behind them.
    pub fn behind(&self, options: &Options, table: &TableName) -> Options {
        let matching = self
            .entries
            .iter()
            .filter(|(pattern, _)| pattern.matches(table));
        let merged = matching.fold(self.defaults.clone(), |below, (_, entry)| {
            entry.clone().over(below)
        });
        Options {
            policy: (merged != Options::default()).then(|| merged.into()),
            ..options.clone()
        }
    }

    pub fn patterns(&self) -> impl Iterator<Item = &Pattern> {
        self.entries.iter().map(|(pattern, _)| pattern)
    }

    /// The options of each section, with its heading.
    pub(super) fn sections(&self) -> impl Iterator<Item = (String, &Options)> {
        let entries = self
            .entries
            .iter()
            .map(|(pattern, options)| (format!("[tables.\"{pattern}\"]"), options));
        [("[defaults]".to_owned(), &self.defaults)]
            .into_iter()
            .chain(entries)
    }

    /// Without quotes, `[tables.sales.orders]` is a table within a table.
    fn add_entries(&mut self, tables: &dyn TableLike, prefix: &str) -> Result<()> {
        for (key, item) in members(tables) {
            let name = format!("{prefix}{}", key.get());
            let entry = item.as_table_like().ok_or_else(|| {
                self.fault_at(
                    key,
                    format!("`{name}` must be under a heading such as [tables.\"db.name\"]"),
                )
            })?;
            if !entry.is_empty() && entry.iter().all(|(_, item)| item.is_table_like()) {
                self.add_entries(entry, &format!("{name}."))?;
                continue;
            }
            let patterns = Pattern::list(&name).map_err(|error| self.fault_at(key, error))?;
            if patterns.is_empty() {
                return Err(self.fault_at(key, "an entry needs a pattern such as sales.*"));
            }
            for pattern in patterns {
                if self
                    .patterns()
                    .any(|known| known.to_string().eq_ignore_ascii_case(&pattern.to_string()))
                {
                    return Err(self.fault_at(key, format!("{pattern} has an entry already")));
                }
                self.entries.push((pattern, self.options(entry)?));
            }
        }
        Ok(())
    }

    fn options(&self, table: &dyn TableLike) -> Result<Options> {
        let mut options = Options::default();
        for (key, item) in members(table) {
            let name = key.get().to_lowercase().replace('_', "-");
            let outcome = match item.as_value().and_then(text_of) {
                _ if FOR_ONE_RUN.contains(&name.as_str()) => Err(Error::invalid(format!(
                    "{name} can be given only for one run"
                ))),
                _ if options.get(&name).is_some() => {
                    Err(Error::invalid(format!("{name} is set twice")))
                }
                _ if !Options::ALL.iter().any(|option| option.name == name) => Err(
                    Options::unknown_in_style(key.get(), &[], !key.get().contains('_')),
                ),
                Some(text) => options.set(&name, &text).and_then(|()| options.check()),
                None => Err(Error::invalid(format!(
                    "{name} must be text, a number, true or false"
                ))),
            };
            outcome
                .and_then(|()| options.check_syntax())
                .map_err(|error| self.fault_at(key, error))?;
        }
        Ok(options)
    }

    fn fault_at(&self, key: &Key, problem: impl std::fmt::Display) -> Error {
        self.fault(key.span().map_or(0, |span| span.start), problem)
    }

    fn fault(&self, offset: usize, problem: impl std::fmt::Display) -> Error {
        let line = 1 + self
            .text
            .bytes()
            .take(offset)
            .filter(|&byte| byte == b'\n')
            .count();
        Error::invalid(format!("line {line}: {problem}"))
    }
}

fn members(table: &dyn TableLike) -> impl Iterator<Item = (&Key, &Item)> {
    table
        .iter()
        .filter_map(|(name, _)| table.get_key_value(name))
}

fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.value().clone()),
        Value::Integer(number) => Some(number.value().to_string()),
        Value::Float(number) => Some(number.value().to_string()),
        Value::Boolean(flag) => Some(flag.value().to_string()),
        Value::Array(items) => Some(
            items
                .iter()
                .map(text_of)
                .collect::<Option<Vec<_>>>()?
                .join(", "),
        ),
        _ => None,
    }
}

/// The text of a file as editors save it, with `True` and `FALSE` spelt as TOML wants them.
fn decode(content: &[u8]) -> Result<String> {
    let wide = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(
            &bytes
                .as_chunks()
                .0
                .iter()
                .map(|&pair| unit(pair))
                .collect::<Vec<_>>(),
        )
        .ok()
    };
    let text = match content {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8(rest.to_vec()).ok(),
    };
    let text = text.ok_or_else(|| {
        Error::invalid("line 1: the file is not in UTF-8 or UTF-16; save it as UTF-8")
    })?;
    let mend = |line: &str| {
        let (key, rest) = line.split_once('=').unwrap_or((line, ""));
        let (value, comment) = rest.split_at(rest.find('#').unwrap_or(rest.len()));
        match value.trim().to_lowercase().as_str() {
            "true" | "false" => format!("{key}={}{comment}\n", value.to_lowercase()),
            _ => format!("{line}\n"),
        }
    };
    Ok(text
        .replace("\r\n", "\n")
        .split_terminator(['\n', '\r'])
        .map(mend)
        .collect())
}
