//! Iceberg's SQL catalog on PostgreSQL for icepress.
//!
//! [`PostgresCatalog`] reads and updates the rows that Java's JDBC catalog and PyIceberg's SQL
//! catalog keep. It never creates or alters their tables.

// The parts, from the bottom up:
//
// - `error` words the server's failures, and says which of them prove that nothing changed.
// - `tls` and `settings` turn a URI's parameters into those of a connection, and `verifier`
//   checks the server's certificate.
// - `pool` opens connections, and keeps them for later statements.
// - `database` runs the statements of `icepress`'s SQL catalog, and `catalog` is that catalog.
//
// Two rules hold throughout. An update is sent only once. The password reaches no log or error.
mod catalog;
mod database;
mod error;
mod pool;
mod settings;
mod tls;
mod verifier;

pub use catalog::PostgresCatalog;
