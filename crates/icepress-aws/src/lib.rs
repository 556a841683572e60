//! S3, Glue and REST catalogs for icepress. [`Connection`] opens any of them from its properties.

mod config;
mod connect;
mod error;
mod glue;
mod lake_formation;
mod rest;
mod s3;

pub use config::Aws;
pub use connect::{Connection, catalog_of};
pub use glue::GlueCatalog;
pub use icepress::Properties;
pub use rest::RestCatalog;
pub use s3::S3Store;

/// What `icepress-stack` shares with this crate. It is not a public API.
#[doc(hidden)]
pub mod internal {
    pub use crate::error::{Refusal, causes};
    pub use crate::lake_formation::{Governed, Registry};
    pub use crate::s3::split;
}
