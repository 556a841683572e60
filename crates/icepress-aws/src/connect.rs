//! From a catalog's properties to that catalog and its store.

use std::sync::Arc;

use icepress::{Catalog, Context, Error, ErrorKind, Properties, Result, SqliteCatalog, Table};

use crate::aws::Aws;
use crate::glue::GlueCatalog;
use crate::rest_catalog::RestCatalog;
use crate::s3::S3Store;

/// A store, and the catalog if the properties name one.
#[derive(Clone)]
#[non_exhaustive]
pub struct Connection {
    /// A context whose store reaches S3 and local disk.
    pub context: Context,
    /// The catalog, which is SQLite, Glue or REST.
    pub catalog: Option<Arc<dyn Catalog>>,
}

enum CatalogKind {
    Glue,
    Sqlite,
    Rest,
}

impl Connection {
    /// Opens the store and the catalog. The kind of catalog is `type` (`sql`, `glue` or `rest`), or
    /// else follows from `uri`.
    pub async fn open(properties: Properties) -> Result<Self> {
        let aws = Aws::with_properties(properties.checked()?);
        let catalog = catalog_of(&aws).await?;
        let context = Context::new(Arc::new(S3Store::new(aws)));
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
        CatalogKind::Glue => {
            let catalog_id = properties.get("glue.id").map(str::to_owned);
            Arc::new(GlueCatalog::new(aws).await?.with_catalog_id(catalog_id)?)
        }
        CatalogKind::Sqlite => {
            let uri = properties.get("uri").unwrap_or_default();
            Arc::new(SqliteCatalog::open(uri, properties.get("name")).await?)
        }
        CatalogKind::Rest => Arc::new(RestCatalog::open(aws).await?),
    };
    Ok(Some(catalog))
}

impl CatalogKind {
    /// The kind that `type` and `uri` name, unless neither is given.
    fn of(properties: &Properties) -> Result<Option<Self>> {
        let type_name = properties.get("type").map(str::to_lowercase);
        let uri = properties.get("uri").unwrap_or_default().to_lowercase();
        if type_name.is_none() && uri.is_empty() {
            return Ok(None);
        }

        let is_sqlite = uri.starts_with("sqlite:") || uri.starts_with("jdbc:sqlite:");
        let is_http = uri.starts_with("http://") || uri.starts_with("https://");
        match type_name.as_deref() {
            Some("glue") => Ok(Some(Self::Glue)),
            None | Some("sql" | "jdbc") if is_sqlite => Ok(Some(Self::Sqlite)),
            None | Some("rest") if is_http => Ok(Some(Self::Rest)),
            // The URI is not repeated, since it may hold a password.
            _ => Err(Error::new(
                ErrorKind::InvalidInput,
                "this kind of catalog is not supported: use `glue`, a REST catalog's URL, or \
                 sqlite:////absolute/catalog.db",
            )),
        }
    }
}
