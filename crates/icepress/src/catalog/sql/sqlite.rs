//! The SQL catalog in an SQLite file.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use rusqlite::{Connection, ErrorCode, OpenFlags, Row, params, params_from_iter};

use super::shared::{DEFAULT_NAME, SQL_COLUMNS, SqlCatalog, SqlDatabase, SqlRow};
#[cfg(target_os = "linux")]
use super::sqlite_lock;
use crate::catalog::{Catalog, Neighbour, Swap, TableName};
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::task::on_disk_thread;

/// How long a query waits for another's lock on the file.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

/// Whether this process may hold another copy of SQLite.
static HAS_OTHER_SQLITE: AtomicBool = AtomicBool::new(false);

/// A catalog in an SQLite file.
#[derive(Clone, Debug)]
pub struct SqliteCatalog(SqlCatalog<SqliteFile>);

#[derive(Clone, Debug)]
struct SqliteFile {
    path: PathBuf,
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

        let file = SqliteFile {
            path: path.to_owned(),
        };
        SqlCatalog::open(file, name).await.map(Self)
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

        let database = SqliteFile {
            path: path.to_owned(),
        };
        let table = table.clone();
        let location = metadata_location.to_owned();
        let fill = move |db: &Connection| {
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
                params![DEFAULT_NAME, table.namespace(), table.name(), location],
            )
        };
        database.query(fill).await?;

        let name = DEFAULT_NAME.to_owned();
        Ok(Self(SqlCatalog { database, name }))
    }
}

#[async_trait]
impl Catalog for SqliteCatalog {
    fn identity(&self) -> Option<String> {
        self.0.identity()
    }

    async fn metadata_location(&self, table: &TableName) -> Result<String> {
        self.0.metadata_location(table).await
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

impl SqliteFile {
    /// Does work for which one failure is as good as another.
    async fn query<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        match self.attempt(work).await {
            QueryOutcome::Done(value) => Ok(value),
            QueryOutcome::NotOpened(error)
            | QueryOutcome::Failed(error)
            | QueryOutcome::Crashed(error) => Err(error),
        }
    }

    /// Opens the file on a thread that may block, and gives `work` the connection.
    async fn attempt<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> QueryOutcome<T> {
        let file = self.clone();
        let outcome = on_disk_thread(move || Ok(file.attempt_blocking(work))).await;
        outcome.unwrap_or_else(QueryOutcome::Crashed)
    }

    fn attempt_blocking<T>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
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
                return self.outcome_of(opened.and_then(|db| work(&db)));
            }
        }

        let opened = Connection::open_with_flags(&self.path, flags);
        self.outcome_of(opened.and_then(|db| {
            db.busy_timeout(LOCK_TIMEOUT)?;
            work(&db)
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
        QueryOutcome::Failed(Error::new(
            kind,
            format!("cannot use {self} as an Iceberg catalog: {error}"),
        ))
    }
}

#[async_trait]
impl SqlDatabase for SqliteFile {
    fn identity(&self) -> Option<String> {
        SqliteCatalog::identity_of(&self.path)
    }

    async fn select(&self, sql: &'static str, parameters: &[&str]) -> Result<Vec<SqlRow>> {
        let parameters = params_from_iter(owned(parameters));
        self.query(move |db| db.prepare(sql)?.query_map(parameters, texts_in)?.collect())
            .await
    }

    async fn update(&self, sql: &'static str, parameters: &[&str]) -> Result<Swap> {
        let parameters = params_from_iter(owned(parameters));
        let count_rows_changed = move |db: &Connection| db.execute(sql, parameters);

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

impl fmt::Display for SqliteFile {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(out)
    }
}

fn owned(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|text| text.to_string()).collect()
}

fn texts_in(row: &Row<'_>) -> rusqlite::Result<SqlRow> {
    let mut texts = SqlRow::new();
    for column in SQL_COLUMNS {
        match row.get(column) {
            Ok(Some(text)) => {
                texts.insert(column, text);
            }
            Ok(None) | Err(rusqlite::Error::InvalidColumnName(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(texts)
}
