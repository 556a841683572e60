//! S3, Glue and REST catalogs for icepress. [`Connection`] opens any of them from its properties.
//!
//! The hidden modules serve the command line and the deployed stack, and are not a public API.

mod config;
mod connect;
#[doc(hidden)]
pub mod deployment;
#[doc(hidden)]
pub mod doctor;
#[doc(hidden)]
pub mod engine;
mod error;
mod glue;
mod lake_formation;
mod properties;
mod rest;
mod s3;
#[doc(hidden)]
pub mod stack;

use sha2::{Digest, Sha256};

pub use config::Aws;
pub use connect::{Connection, catalog_of};
pub use glue::GlueCatalog;
pub use properties::Properties;
pub use rest::RestCatalog;
pub use s3::S3Store;

fn digest(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}
