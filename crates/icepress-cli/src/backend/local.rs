//! The backend of a build without AWS: local disk and SQLite, and what other features add.

use std::sync::Arc;

use icepress::maintenance::{
    ExternalEngines, Finding, LoadedTable, NoExternalEngines, PolicySource, Selection,
};
use icepress::{
    Catalog, CatalogKind, Context, Error, Properties, Result, SqliteCatalog, Store, StoreRouter,
    TableName,
};
use serde_json::Value as Json;

use super::Waiting;
use crate::args::{Global, non_blank};

pub struct Backend {
    properties: Properties,
    /// What a REST catalog hands out for the store.
    #[cfg(feature = "rest")]
    vended: Arc<icepress_rest::VendedCredentials>,
}

impl Backend {
    pub async fn open(global: &Global, properties: &Properties) -> Result<Self> {
        if non_blank(&global.stack).is_some() {
            return Err(Error::left_out("--stack", "aws"));
        }
        Ok(Self {
            properties: properties.clone(),
            #[cfg(feature = "rest")]
            vended: Arc::default(),
        })
    }

    pub fn store(&self) -> Arc<dyn Store> {
        let router = StoreRouter::default();
        #[cfg(any(feature = "azure", feature = "gcs"))]
        let router =
            icepress_object_store::with_routes(router, &self.properties, Some(self.vended.clone()));
        Arc::new(router)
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
                let vended = self.vended.clone();
                let catalog =
                    icepress_rest::RestCatalog::open_with(properties.clone(), None, vended).await?;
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
