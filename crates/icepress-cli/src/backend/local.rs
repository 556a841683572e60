//! The backend of a build without AWS: local disk, with the SQLite or a REST catalog.

use std::sync::Arc;

use icepress::maintenance::{
    ExternalEngines, Finding, LoadedTable, NoExternalEngines, PolicySource, Selection,
};
use icepress::{
    Catalog, CatalogKind, Context, Error, LocalStore, Properties, Result, SqliteCatalog, Store,
    TableName,
};
use serde_json::Value as Json;

use super::Waiting;
use crate::args::{Global, non_blank};

pub struct Backend {
    properties: Properties,
}

impl Backend {
    pub async fn open(global: &Global, properties: &Properties) -> Result<Self> {
        if non_blank(&global.stack).is_some() {
            return Err(Error::left_out("--stack", "aws"));
        }
        Ok(Self {
            properties: properties.clone(),
        })
    }

    pub fn store(&self) -> Arc<dyn Store> {
        Arc::new(LocalStore::default())
    }

    pub fn stack_state_folder(&self) -> Option<String> {
        None
    }

    pub fn stack_tables(&self) -> Option<&Selection> {
        None
    }

    pub fn stack_region(&self) -> Option<&str> {
        None
    }

    pub fn why_not_covered(&self, _loaded: &LoadedTable) -> Option<String> {
        None
    }

    pub fn stack_policy(&self) -> PolicySource {
        PolicySource::default()
    }

    pub async fn start_execution(&self, _: &Context, _: &TableName, _: &Json) -> Result<String> {
        Err(Error::left_out("--stack", "aws"))
    }

    pub async fn output_of_execution(&self, _: &Context, _: &str) -> Result<Json> {
        Err(Error::left_out("--stack", "aws"))
    }

    /// Opens the catalog, if one is named.
    pub async fn catalog(&self) -> Result<Option<Arc<dyn Catalog>>> {
        let properties = &self.properties;
        match CatalogKind::of(properties)? {
            None => Ok(None),
            Some(CatalogKind::Glue) => Err(Error::left_out("the Glue catalog", "aws")),
            Some(CatalogKind::S3Tables) => Err(Error::left_out("S3 Tables", "aws")),
            Some(CatalogKind::Sqlite) => {
                let uri = properties.get("uri").unwrap_or_default();
                let catalog = SqliteCatalog::open(uri, properties.get("name")).await?;
                Ok(Some(Arc::new(catalog)))
            }
            #[cfg(feature = "postgres")]
            Some(CatalogKind::Postgres) => {
                let catalog = icepress_postgres::PostgresCatalog::open(properties).await?;
                Ok(Some(Arc::new(catalog)))
            }
            #[cfg(not(feature = "postgres"))]
            Some(CatalogKind::Postgres) => Err(Error::left_out("a PostgreSQL catalog", "postgres")),
            #[cfg(feature = "rest")]
            Some(CatalogKind::Rest) => {
                let catalog = icepress_rest::RestCatalog::open(properties.clone()).await?;
                Ok(Some(Arc::new(catalog)))
            }
            #[cfg(not(feature = "rest"))]
            Some(CatalogKind::Rest) => Err(Error::left_out("a REST catalog", "rest")),
        }
    }

    pub async fn check_up(&self, _loaded: &LoadedTable) -> Result<Vec<Finding>> {
        Ok(Vec::new())
    }

    pub fn engines(&self, _state_folder: &str, _waiting: Waiting) -> impl ExternalEngines + use<> {
        NoExternalEngines
    }
}
