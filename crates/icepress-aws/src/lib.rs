//! S3, Glue and Athena for icepress, and the steps of the deployed stack.

mod athena;
mod config;
mod error;
mod glue;
mod s3;
#[doc(hidden)]
pub mod stack;

pub use config::Aws;
pub use glue::GlueCatalog;
pub use s3::S3Store;
