//! The `iceberg_tables` table that PyIceberg's SQL catalog and Java's JDBC catalog share.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, Row, params};

#[cfg(target_os = "linux")]
use super::sqlite_lock;
use crate::catalog::{Catalog, Neighbour, Swap, TableName};
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::task::on_disk_thread;

/// How long a query waits for another's lock on the file.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

/// The name of a catalog in a file that holds none yet.
const DEFAULT_NAME: &str = "default";

/// Whether this process may hold another copy of SQLite.
static HAS_OTHER_SQLITE: AtomicBool = AtomicBool::new(false);

/// A catalog in an SQLite file.
#[derive(Clone, Debug)]
pub struct SqliteCatalog {
    path: PathBuf,
    name: String,
}

/// What came of some work on the database.
enum QueryOutcome<T> {
    Done(T),
    /// The file could not be locked, so it was never opened.
    NotOpened(Error),
    /// SQLite gave an error.
    Failed(Error),
    /// The thread that did the work ended before it was done.
    Crashed(Error),
}

impl SqliteCatalog {
    /// The identity of the catalog in a file is the file's real path.
    pub(in crate::catalog) fn identity_of(file: &Path) -> Option<String> {
        Some(file.canonicalize().ok()?.display().to_string())
    }

    /// Opens `sqlite:///relative.db` or `sqlite:////absolute.db`. The file must exist. `name` is
    /// needed only if it holds several catalogs.
    pub async fn open(uri: &str, name: Option<&str>) -> Result<Self> {
        let Some(path) = Self::file_of(uri) else {
            return Err(Error::invalid(format!(
                "`{uri}` is not an SQLite catalog: write sqlite:////absolute/catalog.db"
            )));
        };
        if !path.is_file() {
            let mut message = format!("there is no catalog file {}", path.display());
            if path.is_relative() {
                message.push_str("; an absolute path takes four slashes after `sqlite:`");
            }
            return Err(Error::new(ErrorKind::NotFound, message));
        }

        let mut catalog = Self {
            path: path.to_owned(),
            name: String::new(),
        };
        let names = catalog.catalog_names().await?;
        let Some(name) = choose_name(name, &names) else {
            return Err(Error::invalid(format!(
                "{} holds the catalogs {}: choose one with --catalog-name",
                path.display(),
                names.join(", ")
            )));
        };
        catalog.name = name.to_owned();
        Ok(catalog)
    }

    /// Says that this process may hold another copy of SQLite, as the hosts of the bindings do.
    #[doc(hidden)]
    pub fn expect_another_sqlite() {
        HAS_OTHER_SQLITE.store(true, Ordering::Relaxed);
    }

    /// The file that a URI names, if it is that of an SQLite catalog.
    pub fn file_of(uri: &str) -> Option<&Path> {
        let rest = uri
            .strip_prefix("sqlite:///")
            .or_else(|| uri.strip_prefix("jdbc:sqlite:"))?;
        let path = rest.split_once('?').map_or(rest, |(path, _query)| path);
        if path.is_empty() {
            None
        } else {
            Some(Path::new(path))
        }
    }

    /// Makes a new catalog file that holds one table.
    pub(crate) async fn create(
        path: &Path,
        table: &TableName,
        metadata_location: &str,
    ) -> Result<Self> {
        std::fs::File::create_new(path)
            .map_err(|error| Error::other(format!("cannot create {}: {error}", path.display())))?;

        let catalog = Self {
            path: path.to_owned(),
            name: DEFAULT_NAME.to_owned(),
        };
        let table = table.clone();
        let location = metadata_location.to_owned();
        let fill = move |db: &Connection, catalog_name: &str| {
            db.execute_batch(
                "CREATE TABLE iceberg_tables (
                    catalog_name VARCHAR(255) NOT NULL,
                    table_namespace VARCHAR(255) NOT NULL,
                    table_name VARCHAR(255) NOT NULL,
                    metadata_location VARCHAR(1000),
                    previous_metadata_location VARCHAR(1000),
                    PRIMARY KEY (catalog_name, table_namespace, table_name))",
            )?;
            db.execute(
                "INSERT INTO iceberg_tables VALUES (?, ?, ?, ?, NULL)",
                params![catalog_name, table.namespace(), table.name(), location],
            )
        };
        catalog.query(fill).await?;
        Ok(catalog)
    }

    /// The names of all catalogs in the file.
    async fn catalog_names(&self) -> Result<Vec<String>> {
        self.query(|db, _| {
            let sql = "SELECT DISTINCT catalog_name FROM iceberg_tables ORDER BY 1";
            db.prepare(sql)?.query_map([], |row| row.get(0))?.collect()
        })
        .await
    }

    /// Does work for which one failure is as good as another.
    async fn query<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection, &str) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        match self.attempt(work).await {
            QueryOutcome::Done(value) => Ok(value),
            QueryOutcome::NotOpened(error)
            | QueryOutcome::Failed(error)
            | QueryOutcome::Crashed(error) => Err(error),
        }
    }

    /// Opens the file on a thread that may block, and gives `work` the connection and the name of
    /// the catalog.
    async fn attempt<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection, &str) -> rusqlite::Result<T> + Send + 'static,
    ) -> QueryOutcome<T> {
        let catalog = self.clone();
        let outcome = on_disk_thread(move || Ok(catalog.attempt_blocking(work))).await;
        outcome.unwrap_or_else(QueryOutcome::Crashed)
    }

    fn attempt_blocking<T>(
        &self,
        work: impl FnOnce(&Connection, &str) -> rusqlite::Result<T>,
    ) -> QueryOutcome<T> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE;

        #[cfg(target_os = "linux")]
        if HAS_OTHER_SQLITE.load(Ordering::Relaxed) {
            let lock = match sqlite_lock::lock(&self.path, LOCK_TIMEOUT) {
                Ok(lock) => lock,
                Err(error) => return QueryOutcome::NotOpened(error),
            };
            if lock.is_some() {
                // With this VFS, SQLite takes no lock of its own. Ours outlives the connection.
                let opened = Connection::open_with_flags_and_vfs(&self.path, flags, "unix-none");
                return self.outcome_of(opened.and_then(|db| work(&db, &self.name)));
            }
        }

        let opened = Connection::open_with_flags(&self.path, flags);
        self.outcome_of(opened.and_then(|db| {
            db.busy_timeout(LOCK_TIMEOUT)?;
            work(&db, &self.name)
        }))
    }

    fn outcome_of<T>(&self, result: rusqlite::Result<T>) -> QueryOutcome<T> {
        let error = match result {
            Ok(value) => return QueryOutcome::Done(value),
            Err(error) => error,
        };
        let kind = match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => ErrorKind::Transient,
            Some(ErrorCode::ReadOnly | ErrorCode::PermissionDenied | ErrorCode::CannotOpen) => {
                ErrorKind::AccessDenied
            }
            _ => ErrorKind::Other,
        };
        let path = self.path.display();
        QueryOutcome::Failed(Error::new(
            kind,
            format!("cannot use {path} as an Iceberg catalog: {error}"),
        ))
    }
}

#[async_trait]
impl Catalog for SqliteCatalog {
    fn identity(&self) -> Option<String> {
        Self::identity_of(&self.path)
    }

    async fn metadata_location(&self, table: &TableName) -> Result<String> {
        let wanted = table.clone();
        let find = move |db: &Connection, catalog_name: &str| {
            let sql = "SELECT metadata_location FROM iceberg_tables
                WHERE catalog_name = ? AND table_namespace = ? AND table_name = ?";
            let key = params![catalog_name, wanted.namespace(), wanted.name()];
            let row = db.query_row(sql, key, |row| row.get::<_, Option<String>>(0));
            // A row with no location counts as no row.
            Ok(row.optional()?.flatten())
        };
        self.query(find).await?.ok_or_else(|| {
            Error::new(
                ErrorKind::NotFound,
                format!("there is no table {table} in {}", self.path.display()),
            )
        })
    }

    async fn namespaces(&self) -> Result<Vec<String>> {
        self.query(|db, catalog_name| {
            let sql = "SELECT DISTINCT table_namespace FROM iceberg_tables WHERE catalog_name = ?";
            db.prepare(sql)?
                .query_map([catalog_name], |row| row.get(0))?
                .collect()
        })
        .await
    }

    async fn tables(&self, namespace: &str) -> Result<Vec<(TableName, String)>> {
        let namespace = namespace.to_owned();
        self.query(move |db, catalog_name| {
            let sql = "SELECT * FROM iceberg_tables
                WHERE catalog_name = ? AND table_namespace = ? COLLATE NOCASE";
            let mut statement = db.prepare(sql)?;
            let mut tables = Vec::new();
            for row in statement.query_map(params![catalog_name, namespace], table_in)? {
                if let Some(table) = row? {
                    tables.push(table);
                }
            }
            Ok(tables)
        })
        .await
    }

    async fn neighbours(&self, table: &TableName) -> Result<Vec<Neighbour>> {
        let table = table.clone();
        self.query(move |db, catalog_name| {
            let sql = "SELECT table_namespace || '.' || table_name, metadata_location
                FROM iceberg_tables
                WHERE NOT (catalog_name = ? AND table_namespace = ? AND table_name = ?)";
            let key = params![catalog_name, table.namespace(), table.name()];
            let neighbour_in = |row: &Row<'_>| Ok(Neighbour::new(row.get(0)?, None, row.get(1)?));
            db.prepare(sql)?.query_map(key, neighbour_in)?.collect()
        })
        .await
    }

    async fn swap(&self, table: &TableName, base: &str, new: &str) -> Result<Swap> {
        let table = table.clone();
        let base = base.to_owned();
        let new = new.to_owned();
        let count_rows_changed = move |db: &Connection, catalog_name: &str| {
            let sql = "UPDATE iceberg_tables
                SET metadata_location = ?1, previous_metadata_location = ?2
                WHERE catalog_name = ?3 AND table_namespace = ?4 AND table_name = ?5
                    AND metadata_location = ?2";
            db.execute(
                sql,
                params![new, base, catalog_name, table.namespace(), table.name()],
            )
        };

        match self.attempt(count_rows_changed).await {
            QueryOutcome::Done(0) => Ok(Swap::Conflict),
            QueryOutcome::Done(_) => Ok(Swap::Committed),
            QueryOutcome::NotOpened(error) => Err(error),
            // A locked or read-only file was not touched. After an I/O error, nobody knows.
            QueryOutcome::Failed(error) if error.kind() != ErrorKind::Other => Err(error),
            QueryOutcome::Failed(error) | QueryOutcome::Crashed(error) => Ok(Swap::Unknown(error)),
        }
    }
}

/// The catalog to use among those that a file holds, unless the caller must choose again.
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

/// The name and the metadata file in a row, if it is that of a table which can be maintained.
fn table_in(row: &Row<'_>) -> rusqlite::Result<Option<(TableName, String)>> {
    // Only newer catalogs have views, and the column that marks them.
    let kind = row.get::<_, String>("iceberg_type");
    let is_view = kind.is_ok_and(|kind| kind == "VIEW");

    let namespace: String = row.get("table_namespace")?;
    let name: String = row.get("table_name")?;
    let table = TableName::listed(&namespace, &name);
    let metadata_location: Option<String> = row.get("metadata_location")?;
    if is_view {
        return Ok(None);
    }
    Ok(table.zip(metadata_location))
}
