//! The name of a table in its catalog.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::runtime::error::{Error, Result};

/// A table's name: `db.name`. The namespace may itself hold dots.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct TableName {
    namespace: String,
    name: String,
}

impl TableName {
    /// A name that a catalog lists, unless it could not be typed, and so could not be stored and
    /// read back.
    pub fn listed(namespace: &str, name: &str) -> Option<Self> {
        let spelt = format!("{namespace}.{name}");
        if let Ok(table) = spelt.parse::<Self>()
            && table.namespace == namespace
            && table.name == name
        {
            return Some(table);
        }
        tracing::warn!(
            "the table `{}` is passed over, because its name cannot be written as db.name",
            spelt.escape_debug()
        );
        None
    }

    /// All that comes before the last dot.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// What comes after the last dot.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl FromStr for TableName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let trimmed = text.trim();
        let (namespace, name) = trimmed.rsplit_once('.').unwrap_or_default();
        if namespace.is_empty() || name.is_empty() || trimmed.contains(char::is_control) {
            return Err(Error::invalid(format!(
                "`{}` is not a table's name: write it as db.name",
                text.escape_debug()
            )));
        }
        Ok(Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        })
    }
}

impl TryFrom<String> for TableName {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<TableName> for String {
    fn from(table: TableName) -> Self {
        table.to_string()
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}", self.namespace, self.name)
    }
}
