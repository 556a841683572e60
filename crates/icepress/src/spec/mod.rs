//! The Iceberg table format: what its files hold, and how they are read and written.
//!
//! From the bottom up:
//!
//! - [`value`], [`arrays`], [`column`], [`transform`] and [`partition`] are values and their types.
//! - [`spatial`] is geometry and geography, and [`shredding`] is how a file splits up a variant.
//! - [`parquet_types`] is how Parquet stores a column.
//! - [`field_ids`] and [`summary_keys`] name the ids and keys that have a fixed meaning.
//! - [`schema`] reads a schema from its JSON, and [`schemas`] holds all those of a table.
//! - [`config`] is a table's schemas, partition specs and properties, and [`location`] is where
//!   its new files go.
//! - [`metadata`] is the whole metadata file, with its snapshots and refs.
//! - [`manifest`] is manifests and manifest lists, which are stored as [`avro`].
//! - [`puffin`] is the files of statistics and of deletion vectors.
//!
//! Whatever icepress does not understand in these files passes through a rewrite unchanged.

pub(crate) mod arrays;
pub(crate) mod avro;
pub(crate) mod column;
pub(crate) mod config;
pub(crate) mod field_ids;
pub(crate) mod location;
pub(crate) mod manifest;
pub(crate) mod metadata;
pub(crate) mod parquet_types;
pub(crate) mod partition;
pub(crate) mod puffin;
pub(crate) mod schema;
pub(crate) mod schemas;
pub(crate) mod shredding;
pub(crate) mod spatial;
pub(crate) mod summary_keys;
pub(crate) mod transform;
pub(crate) mod value;
