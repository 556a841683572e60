//! From a catalog's properties to that catalog and its store.

use std::sync::Arc;

use icepress::{
    Catalog, CatalogKind, Context, Error, ErrorKind, Properties, Result, SqliteCatalog, Table,
};
use icepress_rest::PrivateAuthorities;

use crate::aws::Aws;
use crate::glue::GlueCatalog;
use crate::rest_catalog::RestCatalog;
use crate::s3::S3Store;
use crate::s3_tables::S3TablesCatalog;

/// A store, and the catalog if the properties name one.
#[derive(Clone)]
#[non_exhaustive]
pub struct Connection {
    /// A context whose store reaches S3, Google Cloud Storage, Azure and local disk.
    pub context: Context,
    /// The catalog, which is SQLite, PostgreSQL, Glue, REST or S3 Tables.
    pub catalog: Option<Arc<dyn Catalog>>,
}

impl Connection {
    /// Opens the store and the catalog. The kind of catalog is `type` (`sql`, `glue`, `rest` or
    /// `s3tables`), or else follows from `uri`.
    pub async fn open(properties: Properties) -> Result<Self> {
        PrivateAuthorities::check(&properties)?;
        let aws = Aws::with_properties(properties.checked()?);
        let catalog = catalog_of(&aws).await?;
        let store = S3Store::new(aws.clone()).with_other_clouds(&aws);
        let context = Context::new(Arc::new(store));
        Ok(Self { context, catalog })
    }

    /// The table that is named `db.name`.
    pub async fn table(&self, name: &str) -> Result<Table> {
        let Some(catalog) = &self.catalog else {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "no catalog is named: give its `uri`, or `type` as glue",
            ));
        };
        Table::open(self.context.clone(), catalog.clone(), name).await
    }
}

/// Opens the catalog that the properties of `aws` name, if they name one.
#[doc(hidden)]
pub async fn catalog_of(aws: &Aws) -> Result<Option<Arc<dyn Catalog>>> {
    let properties = aws.properties();
    let Some(kind) = CatalogKind::of(properties)? else {
        return Ok(None);
    };
    let catalog: Arc<dyn Catalog> = match kind {
        CatalogKind::Glue => Arc::new(GlueCatalog::of_properties(aws).await?),
        CatalogKind::Sqlite => {
            let uri = properties.get("uri").unwrap_or_default();
            Arc::new(SqliteCatalog::open(uri, properties.get("name")).await?)
        }
        #[cfg(feature = "postgres")]
        CatalogKind::Postgres => {
            Arc::new(icepress_postgres::PostgresCatalog::open(properties).await?)
        }
        #[cfg(not(feature = "postgres"))]
        CatalogKind::Postgres => return Err(Error::left_out("a PostgreSQL catalog", "postgres")),
        CatalogKind::Rest => Arc::new(RestCatalog::open(aws).await?),
        CatalogKind::S3Tables => Arc::new(S3TablesCatalog::new(aws).await?),
    };
    Ok(Some(catalog))
}
