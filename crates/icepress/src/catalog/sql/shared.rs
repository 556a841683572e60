//! The `iceberg_tables` table that PyIceberg's SQL catalog and Java's JDBC catalog share.
//!
//! Its newer schema adds the column `iceberg_type`, which marks views. The statements here do not
//! name that column, so they suit both schemas, and one that changes during a run.

use std::collections::BTreeMap;
use std::fmt::Display;

use async_trait::async_trait;

use crate::catalog::{Catalog, Neighbour, Swap, TableName};
use crate::runtime::error::{Error, ErrorKind, Result};

/// The name of a catalog in a database that holds none yet.
pub(super) const DEFAULT_NAME: &str = "default";

// SQLite numbers the parameters in the order in which they first appear, so that is their order.
const CATALOG_NAMES: &str = "SELECT DISTINCT catalog_name FROM iceberg_tables ORDER BY 1";
const NAMESPACES: &str =
    "SELECT DISTINCT table_namespace FROM iceberg_tables WHERE catalog_name = $1";
const ONE_TABLE: &str = "SELECT * FROM iceberg_tables
    WHERE catalog_name = $1 AND table_namespace = $2 AND table_name = $3";
const TABLES_OF_NAMESPACE: &str = "SELECT * FROM iceberg_tables
    WHERE catalog_name = $1 AND lower(table_namespace) = lower($2)";
const ALL_OTHER_TABLES: &str = "SELECT table_namespace, table_name, metadata_location
    FROM iceberg_tables
    WHERE NOT (catalog_name = $1 AND table_namespace = $2 AND table_name = $3)";
const SWAP: &str = "UPDATE iceberg_tables
    SET metadata_location = $1, previous_metadata_location = $2
    WHERE catalog_name = $3 AND table_namespace = $4 AND table_name = $5
        AND metadata_location = $2";

/// The columns that are read. Each holds text.
pub const SQL_COLUMNS: [&str; 5] = [
    "catalog_name",
    "table_namespace",
    "table_name",
    "metadata_location",
    "iceberg_type",
];

/// A row's values in those of [`SQL_COLUMNS`] that it has. A null is left out.
pub type SqlRow = BTreeMap<&'static str, String>;

/// A database that holds `iceberg_tables`. It is shown in messages, so it must show no secret.
#[async_trait]
pub trait SqlDatabase: Display + Send + Sync {
    /// The [`Catalog::identity`] of the catalogs in this database.
    fn identity(&self) -> Option<String>;

    /// Runs a query, with text for its parameters `$1`, `$2` and so on.
    async fn select(&self, sql: &'static str, parameters: &[&str]) -> Result<Vec<SqlRow>>;

    /// Runs an update once, as a transaction of its own. One that changes no row is a conflict.
    ///
    /// An error means that no row changed.
    async fn update(&self, sql: &'static str, parameters: &[&str]) -> Result<Swap>;
}

/// One of the catalogs in a SQL database.
#[derive(Clone, Debug)]
pub struct SqlCatalog<D> {
    pub(super) database: D,
    pub(super) name: String,
}

impl<D: SqlDatabase> SqlCatalog<D> {
    /// Opens the catalog of this name. The name is needed only if the database holds several.
    pub async fn open(database: D, name: Option<&str>) -> Result<Self> {
        let names = column_of(database.select(CATALOG_NAMES, &[]).await?, "catalog_name");
        let Some(name) = choose_name(name, &names) else {
            return Err(Error::invalid(format!(
                "{database} holds the catalogs {}: choose one with --catalog-name",
                names.join(", ")
            )));
        };
        let name = name.to_owned();
        Ok(Self { database, name })
    }

    /// The name of the catalog in its database.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The database that holds the catalog.
    pub fn database(&self) -> &D {
        &self.database
    }
}

#[async_trait]
impl<D: SqlDatabase> Catalog for SqlCatalog<D> {
    fn identity(&self) -> Option<String> {
        self.database.identity()
    }

    async fn metadata_location(&self, table: &TableName) -> Result<String> {
        let key = [&self.name, table.namespace(), table.name()];
        let mut row = self.database.select(ONE_TABLE, &key).await?.pop();

        let mut message = format!("there is no table {table} in {}", self.database);
        if row.take_if(|row| is_view(row)).is_some() {
            message.push_str(", but only a view of that name");
        }
        // A row with no location counts as no row.
        row.and_then(|mut row| row.remove("metadata_location"))
            .ok_or_else(|| Error::new(ErrorKind::NotFound, message))
    }

    async fn namespaces(&self) -> Result<Vec<String>> {
        let rows = self.database.select(NAMESPACES, &[&self.name]).await?;
        Ok(column_of(rows, "table_namespace"))
    }

    async fn tables(&self, namespace: &str) -> Result<Vec<(TableName, String)>> {
        let key = [&self.name, namespace];
        let rows = self.database.select(TABLES_OF_NAMESPACE, &key).await?;
        Ok(rows.into_iter().filter_map(table_in).collect())
    }

    async fn neighbours(&self, table: &TableName) -> Result<Vec<Neighbour>> {
        let key = [&self.name, table.namespace(), table.name()];
        let rows = self.database.select(ALL_OTHER_TABLES, &key).await?;
        Ok(rows.into_iter().map(neighbour_in).collect())
    }

    async fn swap(&self, table: &TableName, base: &str, new: &str) -> Result<Swap> {
        let parameters = [new, base, &self.name, table.namespace(), table.name()];
        self.database.update(SWAP, &parameters).await
    }
}

/// The catalog to use among those that a database holds, unless the caller must choose again.
fn choose_name<'a>(asked: Option<&'a str>, known: &'a [String]) -> Option<&'a str> {
    if let Some(asked) = asked {
        let is_usable = known.is_empty() || known.iter().any(|name| name == asked);
        return if is_usable { Some(asked) } else { None };
    }
    match known {
        [] => Some(DEFAULT_NAME),
        [only] => Some(only),
        _ => None,
    }
}

fn column_of(rows: Vec<SqlRow>, column: &str) -> Vec<String> {
    let values = rows.into_iter().filter_map(|mut row| row.remove(column));
    values.collect()
}

fn is_view(row: &SqlRow) -> bool {
    row.get("iceberg_type").is_some_and(|kind| kind == "VIEW")
}

/// The name and the metadata file in a row, if it is that of a table which can be maintained.
fn table_in(mut row: SqlRow) -> Option<(TableName, String)> {
    if is_view(&row) {
        return None;
    }
    let table = TableName::listed(row.get("table_namespace")?, row.get("table_name")?)?;
    Some((table, row.remove("metadata_location")?))
}

fn neighbour_in(mut row: SqlRow) -> Neighbour {
    let namespace = row.remove("table_namespace").unwrap_or_default();
    let name = row.remove("table_name").unwrap_or_default();
    let metadata_location = row.remove("metadata_location");
    Neighbour::new(format!("{namespace}.{name}"), None, metadata_location)
}
