//! What a dry run works on.
//!
//! What one step deletes depends on what the steps before it committed. So a dry run does not
//! predict each step by itself. It takes the real steps, in order, on a *rehearsal*: a store and a
//! catalog that read the real ones and keep every change in memory.

mod compaction;

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::Mutex;

use crate::catalog::{Catalog, Neighbour, Swap, TableEntry, TableName};
use crate::context::Context;
use crate::runtime::error::Result;
use crate::store::Overlay;
pub(super) use compaction::rehearse_compaction;

/// A catalog of one table, and the context that goes with it.
pub(super) struct Rehearsal<'a> {
    pub context: Context,
    pub store: Arc<Overlay>,
    real: &'a dyn Catalog,
    /// The table as it was first loaded, and as the steps have changed it since.
    entry: Mutex<Option<TableEntry>>,
}

impl<'a> Rehearsal<'a> {
    pub(super) fn new(context: &Context, real: &'a dyn Catalog) -> Self {
        let store = Arc::new(Overlay::new(context.store.clone()));
        Self {
            context: context.for_rehearsal(store.clone()),
            store,
            real,
            entry: Mutex::default(),
        }
    }
}

#[async_trait]
impl Catalog for Rehearsal<'_> {
    async fn metadata_location(&self, table: &TableName) -> Result<String> {
        Ok(self.entry(table).await?.metadata_location)
    }

    async fn entry(&self, table: &TableName) -> Result<TableEntry> {
        let mut held = self.entry.lock().await;
        match held.as_ref() {
            Some(entry) => Ok(entry.clone()),
            None => Ok(held.insert(self.real.entry(table).await?).clone()),
        }
    }

    async fn swap(&self, table: &TableName, _base: &str, new: &str) -> Result<Swap> {
        let moved = TableEntry {
            metadata_location: new.to_owned(),
            ..self.entry(table).await?
        };
        *self.entry.lock().await = Some(moved);
        Ok(Swap::Committed)
    }

    async fn namespaces(&self) -> Result<Vec<String>> {
        self.real.namespaces().await
    }

    async fn tables(&self, namespace: &str) -> Result<Vec<(TableName, String)>> {
        self.real.tables(namespace).await
    }

    async fn neighbours(&self, table: &TableName) -> Result<Vec<Neighbour>> {
        self.real.neighbours(table).await
    }
}
