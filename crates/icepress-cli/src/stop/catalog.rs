//! A catalog whose requests are named when they are slow, and given up after a signal.

use std::fmt::Display;
use std::sync::Arc;

use async_trait::async_trait;
use icepress::{Catalog, Neighbour, Result, Swap, TableEntry, TableName};

use super::{GRACE, LONG_GRACE, Stop};

pub struct WatchedCatalog {
    catalog: Arc<dyn Catalog>,
    stop: Stop,
}

impl WatchedCatalog {
    /// Opens a catalog, if `opening` gives one. A REST catalog is asked for its settings first.
    pub async fn open(
        stop: &Stop,
        opening: impl Future<Output = Result<Option<Arc<dyn Catalog>>>>,
    ) -> Result<Option<Self>> {
        let what = || "open the catalog".to_owned();
        let catalog = stop.watch(GRACE, what, opening).await??;
        let stop = stop.clone();
        Ok(catalog.map(|catalog| Self { catalog, stop }))
    }

    async fn ask<T>(
        &self,
        subject: impl Display,
        request: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let what = || format!("ask the catalog for {subject}");
        self.stop.watch(GRACE, what, request).await?
    }

    /// A commit that is given up may still land. An error would say that it certainly has not, and
    /// its files would be deleted.
    async fn commit(
        &self,
        table: &TableName,
        request: impl Future<Output = Result<Swap>>,
    ) -> Result<Swap> {
        let what = || format!("commit to {table}");
        match self.stop.watch(LONG_GRACE, what, request).await {
            Ok(answer) => answer,
            Err(given_up) => Ok(Swap::Unknown(given_up)),
        }
    }
}

#[async_trait]
#[deny(clippy::missing_trait_methods)]
impl Catalog for WatchedCatalog {
    fn command_line_flags(&self) -> Option<Vec<String>> {
        self.catalog.command_line_flags()
    }

    async fn metadata_location(&self, table: &TableName) -> Result<String> {
        self.ask(table, self.catalog.metadata_location(table)).await
    }

    async fn entry(&self, table: &TableName) -> Result<TableEntry> {
        self.ask(table, self.catalog.entry(table)).await
    }

    fn identity(&self) -> Option<String> {
        self.catalog.identity()
    }

    async fn swap(&self, table: &TableName, base: &str, new: &str) -> Result<Swap> {
        let request = self.catalog.swap(table, base, new);
        self.commit(table, request).await
    }

    fn writes_metadata(&self) -> bool {
        self.catalog.writes_metadata()
    }

    async fn update(&self, table: &TableName, base: &str, request: &str) -> Result<Swap> {
        let request = self.catalog.update(table, base, request);
        self.commit(table, request).await
    }

    async fn namespaces(&self) -> Result<Vec<String>> {
        self.ask("its namespaces", self.catalog.namespaces()).await
    }

    async fn tables(&self, namespace: &str) -> Result<Vec<(TableName, String)>> {
        let subject = format!("the tables of {namespace}");
        self.ask(subject, self.catalog.tables(namespace)).await
    }

    async fn list_tables(&self, namespace: &str) -> Result<Vec<(TableName, Option<String>)>> {
        let subject = format!("the tables of {namespace}");
        self.ask(subject, self.catalog.list_tables(namespace)).await
    }

    async fn neighbours(&self, table: &TableName) -> Result<Vec<Neighbour>> {
        let request = self.catalog.neighbours(table);
        self.ask("all of its tables", request).await
    }
}
