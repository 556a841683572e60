//! Catalogs, which map a table's name to its current metadata file.

mod properties;
mod sql;
mod storage_access;

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::runtime::error::{Error, Result};
pub use properties::{Properties, SseType};
pub use sql::SqliteCatalog;
pub use storage_access::{StorageAccess, StorageOverrides, StorageSettings};

/// Holds a pointer for each table, and moves it atomically.
#[async_trait]
pub trait Catalog: Send + Sync {
    /// The location of the table's current metadata file.
    async fn metadata_location(&self, table: &TableName) -> Result<String>;

    /// The table's current metadata file, with whatever else the catalog says that maintenance must heed.
    async fn entry(&self, table: &TableName) -> Result<TableEntry> {
        self.metadata_location(table).await.map(TableEntry::new)
    }

    /// Moves the pointer to `new` if it is still at `base`, in one attempt.
    ///
    /// An error means that the pointer certainly did not move.
    async fn swap(&self, table: &TableName, base: &str, new: &str) -> Result<Swap>;

    /// Whether it writes metadata files itself, and so takes [`Catalog::update`] in place of [`Catalog::swap`].
    fn writes_metadata(&self) -> bool {
        false
    }

    /// Makes one attempt at a change to the table as it was at `base`. The `request` is JSON, with the `requirements`
    /// and `updates` of Iceberg's REST protocol.
    ///
    /// An error means that the table certainly did not change.
    async fn update(&self, table: &TableName, _base: &str, _request: &str) -> Result<Swap> {
        Err(Error::unsupported(format!(
            "the catalog of {table} takes only whole metadata files"
        )))
    }

    /// The names of its namespaces.
    async fn namespaces(&self) -> Result<Vec<String>>;

    /// The Iceberg tables that icepress could maintain in a namespace, whatever the case of its letters,
    /// each with its current metadata file. A namespace that does not exist has none.
    async fn tables(&self, namespace: &str) -> Result<Vec<(TableName, String)>>;

    /// Every table but this one, Iceberg or not. Orphan removal must know whose files lie where.
    ///
    /// A namespace that cannot be listed must not hide the others: give [`Neighbour::unlisted`] in its place.
    async fn neighbours(&self, table: &TableName) -> Result<Vec<Neighbour>>;
}

/// What a catalog says of one of its tables.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TableEntry {
    /// The location of the table's current metadata file.
    pub metadata_location: String,
    /// Table properties that the catalog reports. They win over those in the file.
    pub properties: BTreeMap<String, String>,
    /// Why only another system may change the table, as a clause such as "it is a materialized view".
    pub owner: Option<String>,
    /// Why none of the table's files may be deleted, as a clause such as "its catalog keeps no history".
    pub deletion_ban: Option<String>,
}

impl TableEntry {
    /// The entry of a table of which the catalog knows only the metadata file.
    pub fn new(metadata_location: String) -> Self {
        Self {
            metadata_location,
            properties: BTreeMap::new(),
            owner: None,
            deletion_ban: None,
        }
    }
}

/// What a catalog knows of where another table keeps its files.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Neighbour {
    /// Its name, for messages.
    pub name: String,
    /// Its folder, if the catalog records that.
    pub location: Option<String>,
    /// Its current metadata file, if it is an Iceberg table.
    pub metadata_location: Option<String>,
    pub(crate) folders: Option<Result<Vec<String>>>,
    /// Why its tables are not known, if this stands for a whole namespace.
    pub(crate) listing_error: Option<Error>,
}

impl Neighbour {
    /// Describes a table.
    pub fn new(name: String, location: Option<String>, metadata_location: Option<String>) -> Self {
        Self {
            name,
            location,
            metadata_location,
            folders: None,
            listing_error: None,
        }
    }

    /// Stands for the tables of a namespace that could not be listed. With no namespace, it stands for the
    /// namespaces themselves.
    pub fn unlisted(namespace: Option<&str>, cause: Error) -> Self {
        let name = match namespace {
            Some(namespace) => format!("{namespace}.*"),
            None => "*".to_owned(),
        };
        Self {
            listing_error: Some(cause),
            ..Self::new(name, None, None)
        }
    }

    /// Whether this stands for unlisted tables among which are those of `table`'s own namespace.
    pub(crate) fn hides_siblings_of(&self, table: &TableName) -> bool {
        let own_namespace = format!("{}.*", table.namespace());
        self.listing_error.is_some()
            && (self.name == "*" || self.name.eq_ignore_ascii_case(&own_namespace))
    }

    /// Adds every folder that its metadata names, or why they are not known. Its metadata file is then not read.
    pub fn with_folders(self, folders: Result<Vec<String>>) -> Self {
        Self {
            folders: Some(folders),
            ..self
        }
    }

    /// Its folder, as far as the catalog tells.
    pub(crate) fn folder(&self) -> Option<&str> {
        let above_metadata = || {
            Some(
                self.metadata_location
                    .as_ref()?
                    .rsplit_once("/metadata/")?
                    .0,
            )
        };
        self.location
            .as_deref()
            .filter(|folder| !folder.is_empty())
            .or_else(above_metadata)
    }
}

/// What came of an attempt to move a table's pointer.
#[derive(Debug)]
#[must_use]
pub enum Swap {
    /// It moved.
    Committed,
    /// It did not, because the table had changed.
    Conflict,
    /// It may have moved, or may yet.
    Unknown(Error),
}

/// A table's name: `db.name`. The namespace may itself hold dots.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct TableName {
    namespace: String,
    name: String,
}

impl TableName {
    /// A name that a catalog lists, unless it could not be typed, and so could not be stored and read back.
    pub fn listed(namespace: &str, name: &str) -> Option<Self> {
        let spelt = format!("{namespace}.{name}");
        let table = spelt
            .parse::<Self>()
            .ok()
            .filter(|table| table.namespace == namespace && table.name == name);
        if table.is_none() {
            tracing::warn!(
                "the table `{}` is passed over, because its name cannot be written as db.name",
                spelt.escape_debug()
            );
        }
        table
    }

    /// All that comes before the last dot.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// What comes after it.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl FromStr for TableName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().rsplit_once('.') {
            Some((namespace, name))
                if !namespace.is_empty()
                    && !name.is_empty()
                    && !text.trim().contains(char::is_control) =>
            {
                Ok(Self {
                    namespace: namespace.to_owned(),
                    name: name.to_owned(),
                })
            }
            _ => Err(Error::invalid(format!(
                "`{}` is not a table's name: write it as db.name",
                text.escape_debug()
            ))),
        }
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
