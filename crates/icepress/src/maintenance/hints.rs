//! Writes the commands that messages tell people to run, so that they work as they are printed.

use std::fmt::Display;

use super::MaintenanceState;
use crate::catalog::Catalog;
use crate::store::path_of;

impl MaintenanceState {
    /// Sets the flags with which the command line finds this state folder and its catalog.
    pub fn reached_by(self, flags: Vec<String>) -> Self {
        Self { flags, ..self }
    }

    /// Works out those flags from the state folder and the catalog.
    pub(crate) fn reached_as_from_a_library(self, catalog: &dyn Catalog) -> Self {
        let own_flags = catalog.command_line_flags();
        let mut flags = own_flags.unwrap_or_else(|| flags_for(&self.catalog));
        flags.extend(["--state".to_owned(), self.absolute_location()]);
        self.reached_by(flags)
    }

    /// Where the state folder is, in words that hold in any working directory.
    pub fn absolute_location(&self) -> String {
        if let Ok(path) = path_of(self.location())
            && let Ok(absolute) = std::path::absolute(path)
        {
            return absolute.display().to_string();
        }
        self.location().to_owned()
    }

    /// A command for a shell, such as `icepress resume db.t --stack lake`.
    pub fn command(&self, command: &str, table: &impl Display) -> String {
        self.command_on_all(command, [table])
    }

    /// A command for a shell that names several tables.
    pub fn command_on_all(
        &self,
        command: &str,
        tables: impl IntoIterator<Item = impl Display>,
    ) -> String {
        let tables = Vec::from_iter(tables.into_iter().map(|it| as_argument(&it.to_string())));
        let mut words = vec!["icepress", command];
        words.extend(tables.iter().map(String::as_str));
        words.extend(self.flags.iter().map(String::as_str));
        // Only a NUL cannot be quoted, and no name or argument can have one.
        shlex::try_join(words).unwrap_or_default()
    }
}

/// The flags for a catalog whose identity is a REST catalog's URL and warehouse, or the path of an
/// SQLite file, or nothing for Glue.
fn flags_for(identity: &str) -> Vec<String> {
    let mut flags = vec!["--catalog".to_owned()];
    if identity.is_empty() {
        flags.push("glue".to_owned());
    } else if !identity.contains("://") {
        flags.push(format!("sqlite:///{identity}"));
    } else {
        let (url, warehouse) = identity.split_once(' ').unwrap_or((identity, ""));
        flags.push(url.to_owned());
        if !warehouse.is_empty() {
            flags.push(format!("--catalog-property=warehouse={warehouse}"));
        }
    }
    flags
}

/// A name as a pattern for it. A comma would part two names, and a hyphen at the start begin a
/// flag.
fn as_argument(table: &str) -> String {
    let table = table.replace(',', "?");
    match table.strip_prefix('-') {
        Some(rest) => format!("?{rest}"),
        None => table,
    }
}
