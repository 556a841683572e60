//! Reads an execution's input, as people type it in the console.

use std::fmt::Display;

use icepress::{Error, ErrorKind, Options, Result, TableName};
use serde_json::Value as Json;

/// The keys of an input that are not options.
const OWN_KEYS: [&str; 5] = ["table", "dry_run", "vacuum", "max_concurrency", "trigger"];
/// The console's own example input has this key, so it is ignored.
const COMMENT_KEY: &str = "Comment";

/// What an execution was asked to do.
#[derive(Debug)]
pub(super) struct Input {
    pub table: TableName,
    pub is_dry_run: bool,
    /// Whether a clean-up is to follow the compaction.
    pub wants_vacuum: bool,
    /// The most functions that the run may use at once.
    pub max_concurrency: Option<u64>,
    /// Why dispatch started the execution, if it did.
    pub trigger: Option<String>,
    pub options: Options,
}

impl Input {
    /// Reads an input. A key may have hyphens or underscores. If a switch is given in both
    /// spellings, the value that does less wins.
    pub(super) fn parse(input: &Json) -> Result<Self> {
        let needs_table = || invalid(r#"the input must name a table, as in {"table": "db.name"}"#);
        let members = input.as_object().ok_or_else(needs_table)?;

        let mut table = None;
        let mut is_dry_run = false;
        let mut wants_vacuum = true;
        let mut max_concurrency = None;
        let mut trigger = None;
        let mut options = Options::default();
        for (key, value) in members {
            let name = key.replace('-', "_");
            if name == COMMENT_KEY {
                continue;
            }
            if !OWN_KEYS.contains(&name.as_str()) && !is_option(key) {
                return Err(Options::unknown(key, &OWN_KEYS));
            }

            // A null counts as not set, except for a switch. There it must not pass for false,
            // which would turn a dry run into a real one.
            let is_switch = name == "dry_run" || name == "vacuum";
            if value.is_null() && !is_switch {
                continue;
            }

            match name.as_str() {
                "table" => table = Some(text(key, value)?.parse()?),
                "dry_run" => is_dry_run |= switch(key, value)?,
                "vacuum" => wants_vacuum &= switch(key, value)?,
                "max_concurrency" => max_concurrency = Some(positive_count(key, value)?),
                "trigger" => trigger = Some(text(key, value)?),
                _ => options.set(key, &text(key, value)?)?,
            }
        }

        Ok(Self {
            table: table.ok_or_else(needs_table)?,
            is_dry_run,
            wants_vacuum,
            max_concurrency,
            trigger,
            options,
        })
    }
}

fn is_option(key: &str) -> bool {
    let name = key.replace('_', "-");
    Options::ALL.iter().any(|option| option.name == name)
}

fn text(key: &str, value: &Json) -> Result<String> {
    match value {
        Json::String(text) => Ok(text.clone()),
        // Some tools write every number as a float.
        Json::Number(number) => Ok(number.to_string().trim_end_matches(".0").to_owned()),
        Json::Bool(flag) => Ok(flag.to_string()),
        _ => Err(invalid(format!(
            "{key} must be a single value, not {value}"
        ))),
    }
}

fn switch(key: &str, value: &Json) -> Result<bool> {
    let word = text(key, value)?.trim().to_ascii_lowercase();
    word.parse()
        .map_err(|_| invalid(format!("{key} must be true or false, not {value}")))
}

fn positive_count(key: &str, value: &Json) -> Result<u64> {
    match text(key, value)?.trim().parse() {
        Ok(0) | Err(_) => Err(invalid(format!(
            "{key} must be a whole number above zero, not {value}"
        ))),
        Ok(count) => Ok(count),
    }
}

fn invalid(message: impl Display) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_are_read_as_tools_write_them() {
        let typed = json!({"table": " db.a", "min_input_files": 2.0, "dry_run": "True"});
        let input = Input::parse(&typed).unwrap();

        assert_eq!(input.table.to_string(), "db.a");
        assert!(input.is_dry_run);
        assert_eq!(input.options.min_input_files, Some(2));
    }

    #[test]
    fn nothing_unclear_passes_for_a_real_run() {
        for wrong in [
            json!({"table": "db.a", "dryrun": true}),
            json!({"table": "db.a", "dry_run": null}),
            json!({"table": "db.a", "dry_run": "maybe"}),
        ] {
            let message = Input::parse(&wrong).unwrap_err().to_string();
            assert!(message.contains("dry_run"), "{wrong}");
        }
    }
}
