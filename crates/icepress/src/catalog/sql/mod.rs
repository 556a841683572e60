//! Catalogs that keep their tables in a SQL database, as Iceberg's JDBC catalog does.
//!
//! `sqlite` is the catalog in an SQLite file. `sqlite_lock` guards that file against another copy
//! of SQLite in the same process.

mod sqlite;
#[cfg(target_os = "linux")]
mod sqlite_lock;

pub use sqlite::SqliteCatalog;
