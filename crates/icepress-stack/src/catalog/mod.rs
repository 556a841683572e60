//! The catalog of a stack: Glue, a table bucket, or a REST catalog with its secret.
//!
//! Making it sends no request, so a function can start, and record a failed run, while the catalog
//! is down. `rest` opens a REST catalog when it is first needed, and `secret` reads its
//! credentials.

mod rest;
mod secret;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use icepress::{Catalog, Error, ErrorKind, Neighbour, Result, Swap, TableEntry, TableName};
use icepress_aws::internal::S3TablesCatalog;
use icepress_aws::{Aws, GlueCatalog};

use crate::lake::LakeSettings;
use rest::RestConnection;

/// How long a secret is used before it is read again.
const SECRET_LIFE: Duration = Duration::from_mins(5);

/// A stack's catalog. Cloning is cheap.
#[derive(Clone)]
pub struct StackCatalog {
    kind: Kind,
    identity: Option<String>,
    /// The longest that the load of a table may take, with all its attempts.
    patience: Duration,
}

#[derive(Clone)]
enum Kind {
    Aws(Arc<dyn Catalog>),
    Rest(Arc<RestConnection>),
}

impl StackCatalog {
    /// The catalog that `settings` name. `lake` has their properties, and `own` reads their secret.
    pub async fn new(own: &Aws, lake: &Aws, settings: &LakeSettings) -> Result<Self> {
        let properties = lake.properties();
        let kind = if settings.catalog_uri.is_some() {
            // A person who has credentials of their own needs no right to the secret.
            let has_own = properties
                .get("credential")
                .or(properties.get("token"))
                .is_some();
            let secret_arn = settings.secret_arn.clone().filter(|_| !has_own);
            Kind::Rest(Arc::new(RestConnection::new(own, lake, secret_arn)))
        } else if settings.table_bucket_arn.is_some() {
            Kind::Aws(Arc::new(S3TablesCatalog::new(lake).await?))
        } else {
            Kind::Aws(Arc::new(GlueCatalog::of_properties(lake).await?))
        };
        Ok(Self {
            kind,
            identity: properties.catalog_identity(),
            patience: Duration::MAX,
        })
    }

    /// A copy whose loads of a table fail with a transient error once they have taken this long.
    pub(crate) fn with_patience(&self, patience: Duration) -> Self {
        Self {
            patience,
            ..self.clone()
        }
    }

    /// Readies the store for a table's files. A REST catalog says how they are reached only when
    /// the table is loaded.
    pub(crate) async fn open_storage(&self, table: &TableName) -> Result<()> {
        if matches!(self.kind, Kind::Rest(_)) {
            self.entry(table).await?;
        }
        Ok(())
    }

    /// Makes a request. If that is denied and the secret has just been rotated, it is made again.
    async fn ask<T, F>(&self, request: impl Fn(Arc<dyn Catalog>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let connection = match &self.kind {
            Kind::Aws(catalog) => return request(catalog.clone()).await,
            Kind::Rest(connection) => connection,
        };
        let used = connection.open(SECRET_LIFE).await?;
        let denial = match request(Arc::new(used.catalog)).await {
            Err(error) if error.kind() == ErrorKind::AccessDenied => error,
            outcome => return outcome,
        };

        match connection.open(Duration::ZERO).await {
            Ok(current) if current.secret != used.secret => {
                request(Arc::new(current.catalog)).await
            }
            Ok(_) => Err(denial),
            Err(error) => {
                let message = format!("{denial}; {error}");
                Err(denial.with_message(message))
            }
        }
    }

    async fn in_time<T>(
        &self,
        table: &TableName,
        load: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let answer = tokio::time::timeout(self.patience, load).await;
        answer.unwrap_or_else(|_| {
            let seconds = self.patience.as_secs();
            let message = format!("cannot load {table}: the catalog gave no answer in {seconds} s");
            Err(Error::new(ErrorKind::Transient, message))
        })
    }
}

// Every method is passed on, those that have a default too.
#[async_trait]
#[warn(clippy::missing_trait_methods)]
impl Catalog for StackCatalog {
    fn identity(&self) -> Option<String> {
        self.identity.clone()
    }

    fn writes_metadata(&self) -> bool {
        matches!(self.kind, Kind::Rest(_))
    }

    fn command_line_flags(&self) -> Option<Vec<String>> {
        None
    }

    async fn metadata_location(&self, table: &TableName) -> Result<String> {
        let load = self.ask(|it| async move { it.metadata_location(table).await });
        self.in_time(table, load).await
    }

    async fn entry(&self, table: &TableName) -> Result<TableEntry> {
        let load = self.ask(|it| async move { it.entry(table).await });
        self.in_time(table, load).await
    }

    async fn swap(&self, table: &TableName, base: &str, new: &str) -> Result<Swap> {
        self.ask(|it| async move { it.swap(table, base, new).await })
            .await
    }

    async fn update(&self, table: &TableName, base: &str, request: &str) -> Result<Swap> {
        self.ask(|it| async move { it.update(table, base, request).await })
            .await
    }

    async fn namespaces(&self) -> Result<Vec<String>> {
        self.ask(|it| async move { it.namespaces().await }).await
    }

    async fn tables(&self, namespace: &str) -> Result<Vec<(TableName, String)>> {
        self.ask(|it| async move { it.tables(namespace).await })
            .await
    }

    async fn list_tables(&self, namespace: &str) -> Result<Vec<(TableName, Option<String>)>> {
        self.ask(|it| async move { it.list_tables(namespace).await })
            .await
    }

    async fn neighbours(&self, table: &TableName) -> Result<Vec<Neighbour>> {
        // A denied listing is no error here, but a stand-in that the guards may pass over. So the
        // secret must not be one that has since been rotated.
        if let Kind::Rest(connection) = &self.kind {
            let opened = connection.open(Duration::ZERO).await;
            opened.map_err(Error::unsent)?;
        }
        self.ask(|it| async move { it.neighbours(table).await })
            .await
    }
}
