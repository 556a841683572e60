//! An execution's input, as people type it in the console.

use icepress::{Error, ErrorKind, Options, Result, TableName};
use serde_json::Value as Json;

const OWN_KEYS: [&str; 5] = ["table", "dry_run", "vacuum", "max_concurrency", "trigger"];

#[derive(Debug)]
pub(super) struct Input {
    pub table: TableName,
    pub is_dry_run: bool,
    pub wants_vacuum: bool,
    pub max_concurrency: Option<u64>,
    /// Why dispatch started it, if it did.
    pub trigger: Option<String>,
    pub options: Options,
}

impl Input {
    pub(super) fn parse(input: &Json) -> Result<Self> {
        let needs_table = || invalid(r#"the input must name a table, as in {"table": "db.name"}"#);
        let (mut table, mut options, mut max_concurrency, mut trigger) =
            (None, Options::default(), None, None);
        let (mut is_dry_run, mut wants_vacuum) = (false, true);
        for (key, value) in input.as_object().ok_or_else(needs_table)? {
            let name = key.replace('-', "_");
            let is_option = Options::ALL
                .iter()
                .any(|option| option.name == name.replace('_', "-"));
            match name.as_str() {
                // The console's own example input has one.
                "Comment" => {}
                _ if !is_option && !OWN_KEYS.contains(&name.as_str()) => {
                    return Err(Options::unknown(key, &OWN_KEYS));
                }
                // A null must not pass for false: it would turn a dry run into a real one.
                "dry_run" => is_dry_run |= switch(key, value)?,
                "vacuum" => wants_vacuum &= switch(key, value)?,
                _ if value.is_null() => {}
                "table" => table = Some(text(key, value)?.parse()?),
                "trigger" => trigger = Some(text(key, value)?),
                "max_concurrency" => {
                    let count = text(key, value)?
                        .trim()
                        .parse()
                        .ok()
                        .filter(|&count| count > 0);
                    max_concurrency = Some(count.ok_or_else(|| {
                        invalid(format!(
                            "{key} must be a whole number above zero, not {value}"
                        ))
                    })?);
                }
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
    text(key, value)?
        .trim()
        .to_ascii_lowercase()
        .parse()
        .map_err(|_| invalid(format!("{key} must be true or false, not {value}")))
}

fn invalid(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_are_read_as_tools_write_them() {
        let input =
            Input::parse(&json!({"table": " db.a", "min_input_files": 2.0, "dry_run": "True"}))
                .unwrap();
        assert_eq!(
            (
                input.table.to_string().as_str(),
                input.is_dry_run,
                input.options.min_input_files
            ),
            ("db.a", true, Some(2))
        );
    }

    #[test]
    fn nothing_unclear_passes_for_a_real_run() {
        for wrong in [
            json!({"table": "db.a", "dryrun": true}),
            json!({"table": "db.a", "dry_run": null}),
            json!({"table": "db.a", "dry_run": "maybe"}),
        ] {
            assert!(
                Input::parse(&wrong)
                    .unwrap_err()
                    .to_string()
                    .contains("dry_run"),
                "{wrong}"
            );
        }
    }
}
