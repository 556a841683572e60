//! Tells from a catalog's properties which catalog they name.

use super::properties::Properties;
use super::sql::{PostgresUri, SqliteCatalog};
use crate::runtime::error::{Error, ErrorKind, Result};

/// The kinds of catalog that properties can name.
#[doc(hidden)]
pub enum CatalogKind {
    Glue,
    Sqlite,
    Postgres,
    Rest,
    S3Tables,
}

impl CatalogKind {
    /// The kind that `type` and `uri` name, unless neither is given.
    pub fn of(properties: &Properties) -> Result<Option<Self>> {
        let type_name = properties.get("type").map(str::to_lowercase);
        let uri = properties.get("uri").unwrap_or_default().to_lowercase();
        if type_name.is_none() && uri.is_empty() {
            return Ok(None);
        }

        let is_sqlite = uri.starts_with("sqlite:") || uri.starts_with("jdbc:sqlite:");
        let is_postgres = PostgresUri::has_scheme(&uri);
        let is_http = uri.starts_with("http://") || uri.starts_with("https://");
        match type_name.as_deref() {
            Some("glue") => Ok(Some(Self::Glue)),
            Some("s3tables") => Ok(Some(Self::S3Tables)),
            None if uri.starts_with("arn:") => Ok(Some(Self::S3Tables)),
            None | Some("sql" | "jdbc") if is_sqlite => Ok(Some(Self::Sqlite)),
            None | Some("sql" | "jdbc") if is_postgres => Ok(Some(Self::Postgres)),
            None | Some("rest") if is_http => Ok(Some(Self::Rest)),
            // The URI is not repeated, since it may hold a password.
            _ => Err(Error::new(
                ErrorKind::InvalidInput,
                "this kind of catalog is not supported: use `glue`, a REST catalog's URL, a table \
                 bucket's ARN, postgresql://host/database or sqlite:////absolute/catalog.db",
            )),
        }
    }
}

impl Properties {
    /// The [`Catalog::identity`](super::Catalog::identity) of the catalog that these name, without
    /// opening it. State folders store it, so it must not change.
    #[doc(hidden)]
    pub fn catalog_identity(&self) -> Option<String> {
        if matches!(CatalogKind::of(self), Ok(Some(CatalogKind::S3Tables))) {
            return self.table_bucket_arn().map(str::to_owned);
        }
        let uri = self.get("uri")?;
        if let Some(file) = SqliteCatalog::file_of(uri) {
            return SqliteCatalog::identity_of(file);
        }
        if PostgresUri::has_scheme(uri) {
            return PostgresUri::of(self).ok().map(|uri| uri.identity());
        }

        let may_hold_a_secret = uri.contains(['@', '?']);
        if may_hold_a_secret || !uri.contains("://") {
            return None;
        }
        let mut parts = vec![uri.trim_end_matches('/')];
        parts.extend(self.get("warehouse"));
        parts.extend(self.get("prefix"));
        Some(parts.join(" "))
    }

    /// What names the table bucket of an S3 Tables catalog.
    #[doc(hidden)]
    pub fn table_bucket_arn(&self) -> Option<&str> {
        let uri = self.get("uri").filter(|uri| uri.starts_with("arn:"));
        uri.or(self.get("warehouse"))
    }
}
