//! The `iceberg_tables` table that PyIceberg's SQL catalog and Java's JDBC catalog share.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, params};

use crate::catalog::{Catalog, Neighbour, Swap, TableName};
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::task::on_disk_thread;

const PATIENCE: Duration = Duration::from_secs(30);

static HAS_TWIN: AtomicBool = AtomicBool::new(false);

/// A catalog in an SQLite file.
#[derive(Clone, Debug)]
pub struct SqliteCatalog {
    path: PathBuf,
    name: String,
}

impl SqliteCatalog {
    /// Opens `sqlite:///relative.db` or `sqlite:////absolute.db`. The file must exist. `name` is
    /// needed only if it holds several catalogs.
    pub async fn open(uri: &str, name: Option<&str>) -> Result<Self> {
        let Some(path) = Self::file_of(uri).and_then(Path::to_str) else {
            return Err(Error::invalid(format!(
                "`{uri}` is not an SQLite catalog: write sqlite:////absolute/catalog.db"
            )));
        };
        if !Path::new(path).is_file() {
            let hint = if Path::new(path).is_relative() {
                "; an absolute path takes four slashes after `sqlite:`"
            } else {
                ""
            };
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("there is no catalog file {path}{hint}"),
            ));
        }
        let catalog = Self {
            path: path.into(),
            name: String::new(),
        };
        let query = "SELECT DISTINCT catalog_name FROM iceberg_tables ORDER BY 1";
        let names: Vec<String> = catalog
            .run(|db, _| {
                db.prepare(query)?
                    .query_map([], |row| row.get(0))?
                    .collect()
            })
            .await?;
        let name = match (name, names.as_slice()) {
            (Some(name), _) if names.is_empty() || names.iter().any(|known| known == name) => name,
            (None, []) => "default",
            (None, [only]) => only,
            _ => {
                return Err(Error::invalid(format!(
                    "{path} holds the catalogs {}: choose one with --catalog-name",
                    names.join(", ")
                )));
            }
        };
        Ok(Self {
            name: name.to_owned(),
            ..catalog
        })
    }

    /// Says that this process may hold another copy of SQLite, as the hosts of the bindings do.
    #[doc(hidden)]
    pub fn expect_another_sqlite() {
        HAS_TWIN.store(true, Ordering::Relaxed);
    }

    /// The file that a URI names, if it is that of an SQLite catalog.
    pub fn file_of(uri: &str) -> Option<&Path> {
        let path = uri
            .strip_prefix("sqlite:///")
            .or_else(|| uri.strip_prefix("jdbc:sqlite:"))?;
        path.split('?')
            .next()
            .filter(|path| !path.is_empty())
            .map(Path::new)
    }

    /// Makes a new catalog file that holds one table.
    pub(crate) async fn create(
        path: &Path,
        table: &TableName,
        metadata_location: &str,
    ) -> Result<Self> {
        let catalog = Self {
            path: path.to_owned(),
            name: "default".to_owned(),
        };
        std::fs::File::create_new(path)
            .map_err(|error| Error::other(format!("cannot create {}: {error}", path.display())))?;
        let (table, location) = (table.clone(), metadata_location.to_owned());
        let fill = move |db: &Connection, name: &str| {
            db.execute_batch(
                "CREATE TABLE iceberg_tables (catalog_name VARCHAR(255) NOT NULL, table_namespace VARCHAR(255) NOT NULL,
                    table_name VARCHAR(255) NOT NULL, metadata_location VARCHAR(1000), previous_metadata_location VARCHAR(1000),
                    PRIMARY KEY (catalog_name, table_namespace, table_name))",
            )?;
            db.execute(
                "INSERT INTO iceberg_tables VALUES (?, ?, ?, ?, NULL)",
                params![name, table.namespace(), table.name(), location],
            )
        };
        catalog.run(fill).await?;
        Ok(catalog)
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection, &str) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.try_run(work)
            .await??
            .map_err(|error| self.explain(&error))
    }

    /// From the outside in, the errors are: a crash, a file that was never opened, and SQLite's own.
    async fn try_run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection, &str) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<Result<rusqlite::Result<T>>> {
        let Self { path, name } = self.clone();
        on_disk_thread(move || {
            let flags = OpenFlags::SQLITE_OPEN_READ_WRITE;
            #[cfg(target_os = "linux")]
            if HAS_TWIN.load(Ordering::Relaxed) {
                match super::sqlite_lock::lock(&path, PATIENCE) {
                    Ok(Some(_held)) => {
                        let db = Connection::open_with_flags_and_vfs(&path, flags, "unix-none");
                        return Ok(Ok(db.and_then(|db| work(&db, &name))));
                    }
                    Ok(None) => {}
                    Err(error) => return Ok(Err(error)),
                }
            }
            Ok(Ok(Connection::open_with_flags(path, flags).and_then(
                |db| {
                    db.busy_timeout(PATIENCE)?;
                    work(&db, &name)
                },
            )))
        })
        .await
    }

    fn explain(&self, error: &rusqlite::Error) -> Error {
        let kind = match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => ErrorKind::Transient,
            Some(ErrorCode::ReadOnly | ErrorCode::PermissionDenied | ErrorCode::CannotOpen) => {
                ErrorKind::AccessDenied
            }
            _ => ErrorKind::Other,
        };
        Error::new(
            kind,
            format!(
                "cannot use {} as an Iceberg catalog: {error}",
                self.path.display()
            ),
        )
    }
}

#[async_trait]
impl Catalog for SqliteCatalog {
    async fn metadata_location(&self, table: &TableName) -> Result<String> {
        let wanted = table.clone();
        let find = move |db: &Connection, name: &str| {
            let query = "SELECT metadata_location FROM iceberg_tables WHERE catalog_name = ? AND table_namespace = ? AND table_name = ?";
            db.query_row(
                query,
                params![name, wanted.namespace(), wanted.name()],
                |row| row.get::<_, Option<String>>(0),
            )
            .optional()
        };
        let missing = || {
            Error::new(
                ErrorKind::NotFound,
                format!("there is no table {table} in {}", self.path.display()),
            )
        };
        self.run(find).await?.flatten().ok_or_else(missing)
    }

    async fn namespaces(&self) -> Result<Vec<String>> {
        let query = "SELECT DISTINCT table_namespace FROM iceberg_tables WHERE catalog_name = ?";
        self.run(|db, name| {
            db.prepare(query)?
                .query_map([name], |row| row.get(0))?
                .collect()
        })
        .await
    }

    async fn tables(&self, namespace: &str) -> Result<Vec<(TableName, String)>> {
        let namespace = namespace.to_owned();
        let list = move |db: &Connection, name: &str| {
            let query = "SELECT * FROM iceberg_tables WHERE catalog_name = ? AND table_namespace = ? COLLATE NOCASE";
            let read = |row: &rusqlite::Row<'_>| {
                // Only newer catalogs have views, and the column that marks them.
                let is_view = row
                    .get::<_, String>("iceberg_type")
                    .is_ok_and(|kind| kind == "VIEW");
                let table = TableName::listed(
                    &row.get::<_, String>("table_namespace")?,
                    &row.get::<_, String>("table_name")?,
                );
                Ok(table
                    .zip(row.get::<_, Option<String>>("metadata_location")?)
                    .filter(|_| !is_view))
            };
            db.prepare(query)?
                .query_map(params![name, namespace], read)?
                .filter_map(Result::transpose)
                .collect()
        };
        self.run(list).await
    }

    async fn neighbours(&self, table: &TableName) -> Result<Vec<Neighbour>> {
        let table = table.clone();
        let list = move |db: &Connection, name: &str| {
            let query =
                "SELECT table_namespace || '.' || table_name, metadata_location FROM iceberg_tables
                WHERE NOT (catalog_name = ? AND table_namespace = ? AND table_name = ?)";
            db.prepare(query)?
                .query_map(params![name, table.namespace(), table.name()], |row| {
                    Ok(Neighbour::new(row.get(0)?, None, row.get(1)?))
                })?
                .collect()
        };
        self.run(list).await
    }

    async fn swap(&self, table: &TableName, base: &str, new: &str) -> Result<Swap> {
        let (table, base, new) = (table.clone(), base.to_owned(), new.to_owned());
        let update = move |db: &Connection, name: &str| {
            let statement = "UPDATE iceberg_tables SET metadata_location = ?1, previous_metadata_location = ?2
                WHERE catalog_name = ?3 AND table_namespace = ?4 AND table_name = ?5 AND metadata_location = ?2";
            db.execute(
                statement,
                params![new, base, name, table.namespace(), table.name()],
            )
        };
        match self.try_run(update).await {
            Ok(Ok(Ok(0))) => Ok(Swap::Conflict),
            Ok(Ok(Ok(_))) => Ok(Swap::Committed),
            Ok(Err(error)) => Err(error),
            Ok(Ok(Err(error))) => match self.explain(&error) {
                // A locked or read-only file was not touched. After an I/O error, nobody knows.
                error if error.kind() == ErrorKind::Other => Ok(Swap::Unknown(error)),
                error => Err(error),
            },
            Err(error) => Ok(Swap::Unknown(error)),
        }
    }
}
