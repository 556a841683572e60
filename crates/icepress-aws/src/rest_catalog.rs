//! The REST catalog of `icepress-rest`, with SigV4 and with its credentials shared with S3.

use std::sync::Arc;

use async_trait::async_trait;
use icepress::{Catalog, Neighbour, Properties, Result, Swap, TableEntry, TableName};

use crate::aws::Aws;
use crate::sigv4::SigV4Signer;

/// A catalog that speaks Iceberg's REST protocol.
#[derive(Clone)]
pub struct RestCatalog(icepress_rest::RestCatalog);

impl RestCatalog {
    /// Opens the catalog that the [properties](Aws::with_properties) name. An
    /// [`S3Store`](crate::S3Store) on the same `aws` uses the credentials that it vends.
    pub async fn open(aws: &Aws) -> Result<Self> {
        Self::open_with_secrets(aws, &Properties::default()).await
    }

    /// Opens the catalog with further properties, which win over those of `aws`.
    #[doc(hidden)]
    pub async fn open_with_secrets(aws: &Aws, secrets: &Properties) -> Result<Self> {
        let properties = secrets.over(aws.properties());
        let signer = Arc::new(SigV4Signer::new(aws.settings.clone(), properties.clone()));
        let catalog =
            icepress_rest::RestCatalog::open_with(properties, Some(signer), aws.vended.clone())
                .await?;
        Ok(Self(catalog))
    }
}

// Every method is passed on, those that have a default too.
#[async_trait]
#[warn(clippy::missing_trait_methods)]
impl Catalog for RestCatalog {
    fn identity(&self) -> Option<String> {
        self.0.identity()
    }

    fn command_line_flags(&self) -> Option<Vec<String>> {
        self.0.command_line_flags()
    }

    async fn metadata_location(&self, table: &TableName) -> Result<String> {
        self.0.metadata_location(table).await
    }

    async fn entry(&self, table: &TableName) -> Result<TableEntry> {
        self.0.entry(table).await
    }

    async fn swap(&self, table: &TableName, base: &str, new: &str) -> Result<Swap> {
        self.0.swap(table, base, new).await
    }

    fn writes_metadata(&self) -> bool {
        self.0.writes_metadata()
    }

    async fn update(&self, table: &TableName, base: &str, request: &str) -> Result<Swap> {
        self.0.update(table, base, request).await
    }

    async fn namespaces(&self) -> Result<Vec<String>> {
        self.0.namespaces().await
    }

    async fn tables(&self, namespace: &str) -> Result<Vec<(TableName, String)>> {
        self.0.tables(namespace).await
    }

    async fn list_tables(&self, namespace: &str) -> Result<Vec<(TableName, Option<String>)>> {
        self.0.list_tables(namespace).await
    }

    async fn neighbours(&self, table: &TableName) -> Result<Vec<Neighbour>> {
        self.0.neighbours(table).await
    }
}
