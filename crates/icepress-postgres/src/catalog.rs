//! The catalog, which adds to the shared SQL catalog only what is particular to a server.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use icepress::{Catalog, Neighbour, Properties, Result, SqlCatalog, Swap, TableEntry, TableName};

use crate::database::Database;

/// A catalog in a PostgreSQL database. Cloning is cheap.
#[derive(Clone)]
pub struct PostgresCatalog(Arc<SqlCatalog<Database>>);

impl PostgresCatalog {
    /// Opens the catalog whose `uri` starts with `postgresql://`, `postgresql+psycopg2://` or
    /// `jdbc:postgresql://`. The property `name` is needed only if the database holds several.
    pub async fn open(properties: &Properties) -> Result<Self> {
        let database = Database::new(properties)?;
        let catalog = SqlCatalog::open(database, properties.get("name")).await?;
        Ok(Self(Arc::new(catalog)))
    }
}

#[async_trait]
impl Catalog for PostgresCatalog {
    fn identity(&self) -> Option<String> {
        self.0.identity()
    }

    fn command_line_flags(&self) -> Option<Vec<String>> {
        let uri = &self.0.database().uri_without_secrets;
        let flags = ["--catalog", uri, "--catalog-name", self.0.name()];
        Some(flags.map(str::to_owned).into())
    }

    async fn metadata_location(&self, table: &TableName) -> Result<String> {
        self.0.metadata_location(table).await
    }

    async fn entry(&self, table: &TableName) -> Result<TableEntry> {
        let mut entry = self.0.entry(table).await?;
        // The files of a commit that a standby has yet to replay would look like orphans.
        if self.0.database().has_met_a_standby() {
            entry.deletion_ban =
                Some("its catalog was read from a standby server, which may lag".to_owned());
        }
        Ok(entry)
    }

    async fn namespaces(&self) -> Result<Vec<String>> {
        self.0.namespaces().await
    }

    async fn tables(&self, namespace: &str) -> Result<Vec<(TableName, String)>> {
        self.0.tables(namespace).await
    }

    async fn neighbours(&self, table: &TableName) -> Result<Vec<Neighbour>> {
        self.0.neighbours(table).await
    }

    async fn swap(&self, table: &TableName, base: &str, new: &str) -> Result<Swap> {
        self.0.swap(table, base, new).await
    }
}

impl fmt::Debug for PostgresCatalog {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "PostgresCatalog({})", self.0.database())
    }
}
