//! S3, and the catalogs Glue, REST and S3 Tables, for icepress. [`Connection`] opens any of them
//! from its properties.

// The parts, from the bottom up:
//
// - `error` turns the SDK's errors into ours, and `config` finds credentials, region and endpoints,
//   with the `role` that is to be assumed and the `http_client` to use.
// - `lake_formation` vends credentials for registered tables, and `sigv4` signs REST requests.
// - `aws` is the handle that a store and its catalogs share.
// - `s3` is the store, and `glue`, `rest_catalog` and `s3_tables` are the catalogs. `pointer` has
//   what two of those share.
// - `connect` chooses among them.
//
// The store knows no catalog. It learns of other credentials only by asking a `StorageAccess`.
mod aws;
mod config;
mod connect;
mod error;
mod glue;
mod http_client;
mod lake_formation;
mod pointer;
mod rest_catalog;
mod role;
mod s3;
mod s3_tables;
mod sigv4;

pub use aws::Aws;
pub use connect::{Connection, catalog_of};
pub use glue::GlueCatalog;
pub use icepress::Properties;
pub use rest_catalog::RestCatalog;
pub use s3::S3Store;

/// What `icepress-stack` shares with this crate. It is not a public API.
#[doc(hidden)]
pub mod internal {
    pub use crate::error::{Refusal, causes};
    pub use crate::lake_formation::{Governed, Registry};
    pub use crate::s3::split;
    pub use crate::s3_tables::S3TablesCatalog;
}
