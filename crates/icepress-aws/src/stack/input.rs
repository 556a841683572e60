//! An execution's input, as people type it in the console.

use icepress::{Error, ErrorKind, Options, Result, TableName};
use serde_json::{Map, Value as Json};

use super::run::Engine;

const OWN_KEYS: [&str; 5] = ["table", "tables", "dry_run", "vacuum", "vacuum_engine"];

#[derive(Debug)]
pub(super) struct Input {
    pub tables: Vec<TableName>,
    pub is_dry_run: bool,
    pub wants_vacuum: bool,
    pub vacuum_engine: Option<Engine>,
    pub options: Options,
    /// Every key but the tables, as it was given.
    rest: Map<String, Json>,
}

impl Input {
    pub(super) fn parse(input: &Json) -> Result<Self> {
        let needs_table = || invalid(r#"the input must name a table, as in {"table": "db.name"}"#);
        let mut parsed = Self {
            tables: Vec::new(),
            is_dry_run: false,
            wants_vacuum: true,
            vacuum_engine: None,
            options: Options::default(),
            rest: Map::new(),
        };
        for (key, value) in input.as_object().ok_or_else(needs_table)? {
            let name = key.replace('-', "_");
            let is_option = Options::ALL.iter().any(|option| option.name == name.replace('_', "-"));
            match name.as_str() {
                // The console's own example input has one.
                "Comment" => continue,
                _ if !is_option && !OWN_KEYS.contains(&name.as_str()) => return Err(Options::unknown(key, &OWN_KEYS)),
                "table" | "tables" => {
                    parsed.add_tables(key, value)?;
                    continue;
                }
                // A null must not pass for false: it would turn a dry run into a real one.
                "dry_run" => parsed.is_dry_run |= switch(key, value)?,
                "vacuum" => parsed.wants_vacuum &= switch(key, value)?,
                _ if value.is_null() => {}
                "vacuum_engine" => parsed.vacuum_engine = Some(Engine::parse(key, &text(key, value)?)?),
                _ => parsed.options.set(key, &text(key, value)?)?,
            }
            parsed.rest.insert(key.clone(), value.clone());
        }
        if parsed.tables.is_empty() { Err(needs_table()) } else { Ok(parsed) }
    }

    /// The same input for each table alone.
    pub(super) fn for_each_table(&self) -> Vec<Json> {
        let alone = |table: &TableName| {
            [("table".to_owned(), table.to_string().into())].into_iter().chain(self.rest.clone()).collect()
        };
        self.tables.iter().map(|table| Json::Object(alone(table))).collect()
    }

    fn add_tables(&mut self, key: &str, value: &Json) -> Result<()> {
        for item in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            let names =
                item.as_str().ok_or_else(|| invalid(format!(r#"{key} must be text such as "db.name", not {item}"#)))?;
            for name in names.split(',').filter(|name| !name.trim().is_empty()) {
                let table = name.parse()?;
                self.tables.extend((!self.tables.contains(&table)).then_some(table));
            }
        }
        Ok(())
    }
}

fn text(key: &str, value: &Json) -> Result<String> {
    match value {
        Json::String(text) => Ok(text.clone()),
        // Some tools write every number as a float.
        Json::Number(number) => Ok(number.to_string().trim_end_matches(".0").to_owned()),
        Json::Bool(flag) => Ok(flag.to_string()),
        _ => Err(invalid(format!("{key} must be a single value, not {value}"))),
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
    fn a_list_of_tables_becomes_one_input_for_each_with_the_same_options() {
        let input =
            Input::parse(&json!({"tables": "db.a, db.b,db.a,", "min_input_files": 2.0, "dry_run": "True"})).unwrap();
        assert!(input.is_dry_run);
        assert_eq!(input.options.min_input_files, Some(2));
        let each = ["db.a", "db.b"].map(|table| json!({"table": table, "min_input_files": 2.0, "dry_run": "True"}));
        assert_eq!(input.for_each_table(), each);
    }

    #[test]
    fn nothing_unclear_passes_for_a_real_run() {
        for wrong in [
            json!({"table": "db.a", "dryrun": true}),
            json!({"table": "db.a", "dry_run": null}),
            json!({"table": "db.a", "dry_run": "maybe"}),
        ] {
            assert!(Input::parse(&wrong).unwrap_err().to_string().contains("dry_run"), "{wrong}");
        }
    }
}
