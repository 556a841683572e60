//! Catalogs, which map a table's name to its current metadata file.
//!
//! [`Catalog`] is the trait that every catalog implements, and `sql` holds the catalogs of this
//! crate. `table_name` and `neighbour` describe tables, `properties` holds a catalog's settings,
//! and `storage_access` is how a catalog's credentials reach a store.
//!
//! A commit is one attempt, with one of three outcomes: see [`Swap`]. A catalog gives an error only
//! if the table certainly did not change, because the files of that attempt are then deleted.

mod file;
mod kind;
mod neighbour;
mod properties;
mod sql;
mod storage_access;
mod table_name;

use std::collections::BTreeMap;

use async_trait::async_trait;

use crate::runtime::error::{Error, Result};
pub(crate) use file::FileCatalog;
pub use kind::CatalogKind;
pub use neighbour::Neighbour;
pub use properties::{Properties, SseType};
pub use sql::{PostgresUri, SQL_COLUMNS, SqlCatalog, SqlDatabase, SqlRow, SqliteCatalog};
pub use storage_access::{StorageAccess, StorageOverrides, StorageSettings};
pub use table_name::TableName;

/// Holds a pointer for each table, and moves it atomically.
#[async_trait]
pub trait Catalog: Send + Sync {
    /// The location of the table's current metadata file.
    async fn metadata_location(&self, table: &TableName) -> Result<String>;

    /// The table's current metadata file, with whatever else the catalog says that maintenance must
    /// heed.
    async fn entry(&self, table: &TableName) -> Result<TableEntry> {
        self.metadata_location(table).await.map(TableEntry::new)
    }

    /// Text that tells this catalog from others whose tables share a state folder, such as its URL.
    /// With it, a pause on a table's name holds in this catalog alone. It is stored, so it must
    /// hold no secret.
    fn identity(&self) -> Option<String> {
        None
    }

    /// The flags with which the command line opens this catalog, if its identity does not tell
    /// them. They are printed, so they must hold no secret.
    #[doc(hidden)]
    fn command_line_flags(&self) -> Option<Vec<String>> {
        None
    }

    /// Moves the pointer to `new` if it is still at `base`, in one attempt.
    ///
    /// An error means that the pointer certainly did not move.
    async fn swap(&self, table: &TableName, base: &str, new: &str) -> Result<Swap>;

    /// Whether the catalog writes metadata files itself, and so takes [`Catalog::update`] in place
    /// of [`Catalog::swap`].
    fn writes_metadata(&self) -> bool {
        false
    }

    /// Makes one attempt at a change to the table as it was at `base`. The `request` is JSON, with
    /// the `requirements` and `updates` of Iceberg's REST protocol.
    ///
    /// An error means that the table certainly did not change.
    async fn update(&self, table: &TableName, _base: &str, _request: &str) -> Result<Swap> {
        Err(Error::unsupported(format!(
            "the catalog of {table} takes only whole metadata files"
        )))
    }

    /// The names of the catalog's namespaces.
    async fn namespaces(&self) -> Result<Vec<String>>;

    /// The Iceberg tables that icepress could maintain in a namespace, whatever the case of its
    /// letters, each with its current metadata file. A namespace that does not exist has none.
    async fn tables(&self, namespace: &str) -> Result<Vec<(TableName, String)>>;

    /// Does what [`Catalog::tables`] does, without a request for each table. A table has its
    /// metadata file here only if the listing itself names that.
    async fn list_tables(&self, namespace: &str) -> Result<Vec<(TableName, Option<String>)>> {
        let tables = self.tables(namespace).await?.into_iter();
        Ok(tables.map(|(name, file)| (name, Some(file))).collect())
    }

    /// Every table but this one, Iceberg or not. Orphan removal must know whose files lie where.
    ///
    /// A namespace that cannot be listed must not hide the others: give [`Neighbour::unlisted`] in
    /// its place.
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
    /// Table properties that hold only if the file does not set them.
    #[doc(hidden)]
    pub default_properties: BTreeMap<String, String>,
    /// Why only another system may change the table, as a clause such as "it is a materialized
    /// view".
    pub owner: Option<String>,
    /// Why none of the table's files may be deleted, as a clause such as "its catalog keeps no
    /// history".
    pub deletion_ban: Option<String>,
    /// Whether snapshots may expire in spite of the ban, because the catalog's service deletes
    /// their files itself.
    #[doc(hidden)]
    pub service_deletes_files: bool,
    /// Whether the catalog is S3 Tables' own, through either of its APIs.
    #[doc(hidden)]
    pub is_from_s3_tables: bool,
}

impl TableEntry {
    /// The entry of a table of which the catalog knows only the metadata file.
    pub fn new(metadata_location: String) -> Self {
        Self {
            metadata_location,
            properties: BTreeMap::new(),
            default_properties: BTreeMap::new(),
            owner: None,
            deletion_ban: None,
            service_deletes_files: false,
            is_from_s3_tables: false,
        }
    }
}

/// What came of an attempt to move a table's pointer.
#[derive(Debug)]
#[must_use]
pub enum Swap {
    /// The pointer moved.
    Committed,
    /// The pointer did not move, because the table had changed.
    Conflict,
    /// The pointer may have moved, or may yet.
    Unknown(Error),
}
