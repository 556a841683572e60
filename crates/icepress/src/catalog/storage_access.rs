//! How a store learns that some locations need other credentials or settings than its own.
//!
//! A catalog may hand out credentials with each table. It offers them as a [`StorageAccess`], which
//! a store asks before each request. Neither of the two knows the other's type.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;

use super::properties::Properties;
use crate::runtime::error::Result;

/// A source of the credentials and settings with which some locations are reached.
#[async_trait]
pub trait StorageAccess: Debug + Send + Sync {
    /// The settings for a file, or for a folder whose location ends with a slash. `None` says that
    /// this source knows nothing of the location.
    ///
    /// The source renews credentials before they expire. Until then it gives the same [`Arc`], so
    /// that a store can keep the client that it has made from them.
    async fn settings_for(&self, location: &str) -> Result<Option<Arc<StorageSettings>>>;
}

/// What a [`StorageAccess`] says of a location.
#[derive(Debug)]
#[non_exhaustive]
pub struct StorageSettings {
    /// What takes the place of the store's own settings.
    pub overrides: StorageOverrides,
    /// A sentence to add to an error that denies access, such as where the credentials came from.
    pub advice: Option<String>,
}

/// Which of a store's own settings are replaced. The properties have Iceberg's names, such as
/// `s3.access-key-id`.
#[derive(Debug)]
pub enum StorageOverrides {
    /// The store keeps all of its settings.
    Nothing,
    /// The store takes these credentials, and keeps its other settings.
    Credentials(Properties),
    /// The store takes these properties in place of all of its own.
    Everything(Properties),
}

impl StorageSettings {
    /// Describes how some locations are reached.
    pub fn new(overrides: StorageOverrides, advice: Option<String>) -> Self {
        Self { overrides, advice }
    }
}
