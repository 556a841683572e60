//! Catalogs that keep their tables in a SQL database, as Iceberg's JDBC catalog does.

mod sqlite;
#[cfg(target_os = "linux")]
mod sqlite_lock;

pub use sqlite::SqliteCatalog;
