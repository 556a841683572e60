//! Catalogs that keep their tables in a SQL database, as Iceberg's JDBC catalog does.
//!
//! `shared` has the statements, which are the same in every database. `sqlite` runs them on an
//! SQLite file, and `sqlite_lock` guards that file against another copy of SQLite in the same
//! process. The crate `icepress-postgres` runs them on the server that a `postgres_uri` names.

mod postgres_uri;
mod shared;
mod sqlite;
#[cfg(target_os = "linux")]
mod sqlite_lock;

pub use postgres_uri::PostgresUri;
pub use shared::{SQL_COLUMNS, SqlCatalog, SqlDatabase, SqlRow};
pub use sqlite::SqliteCatalog;
