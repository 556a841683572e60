//! From a catalog's properties to that catalog and its store.

use std::sync::Arc;

use icepress::{Catalog, Context, Error, ErrorKind, Result, SqliteCatalog, Table};

use crate::{Aws, GlueCatalog, Properties, RestCatalog, S3Store};

/// A store, and the catalog if the properties name one.
#[derive(Clone)]
#[non_exhaustive]
pub struct Connection {
    /// Reaches S3 and local disk.
    pub context: Context,
    /// SQLite, Glue or REST.
    pub catalog: Option<Arc<dyn Catalog>>,
}

impl Connection {
    /// The kind of catalog is `type` (`sql`, `glue` or `rest`), or else follows from `uri`.
    pub async fn open(properties: Properties) -> Result<Self> {
        let aws = Aws::with_properties(properties.checked()?);
        let catalog = catalog_of(&aws).await?;
        Ok(Self {
            context: Context::new(Arc::new(S3Store::new(aws))),
            catalog,
        })
    }

    /// The table that is named `db.name`.
    pub async fn table(&self, name: &str) -> Result<Table> {
        let missing = || {
            Error::new(
                ErrorKind::InvalidInput,
                "no catalog is named: give its `uri`, or `type` as glue",
            )
        };
        Table::open(
            self.context.clone(),
            self.catalog.clone().ok_or_else(missing)?,
            name,
        )
        .await
    }
}

#[doc(hidden)]
pub async fn catalog_of(aws: &Aws) -> Result<Option<Arc<dyn Catalog>>> {
    let properties = aws.properties();
    let (kind, uri) = (
        properties.get("type").map(str::to_lowercase),
        properties.get("uri").unwrap_or_default(),
    );
    let has_scheme = |schemes: [&str; 2]| {
        schemes
            .iter()
            .any(|scheme| uri.to_lowercase().starts_with(scheme))
    };
    Ok(Some(match kind.as_deref() {
        None if uri.is_empty() => return Ok(None),
        Some("glue") => Arc::new(
            GlueCatalog::new(aws)
                .await?
                .with_catalog_id(properties.get("glue.id").map(str::to_owned))?,
        ),
        None | Some("sql" | "jdbc") if has_scheme(["sqlite:", "jdbc:sqlite:"]) => {
            Arc::new(SqliteCatalog::open(uri, properties.get("name")).await?)
        }
        None | Some("rest") if has_scheme(["http://", "https://"]) => {
            Arc::new(RestCatalog::open(aws).await?)
        }
        // Not echoed, since a URL may hold a password.
        _ => {
            let known = "`glue`, a REST catalog's URL, or sqlite:////absolute/catalog.db";
            return Err(Error::new(
                ErrorKind::InvalidInput,
                format!("this kind of catalog is not supported: use {known}"),
            ));
        }
    }))
}
