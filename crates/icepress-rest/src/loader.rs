//! Loads the tables of a listing, to learn where each keeps its files.
//!
//! A table is silent if its load hangs, or fails in a way that may pass. That failure is given as
//! the table's own, so that the caller can go on without it. If more than a few tables are silent,
//! the fault is the catalog's, and the whole listing fails. So it does if a load cannot be sent.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use icepress::{Error, ErrorKind, Neighbour, Result, TableName};
use serde::Deserialize;

use crate::client::{AccessDelegation, Client};

const CONCURRENT_LOADS: usize = 8;
/// How long the outcome of loading a table may be reused.
const CACHE_LIFE: Duration = Duration::from_mins(5);
/// How long a listing waits for one of its tables.
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_SILENT_TABLES: usize = 3;

/// Loads the tables of one catalog.
pub(crate) struct Loader {
    client: Arc<Client>,
    /// What recent loads gave, by the table's URL.
    cache: Mutex<HashMap<String, ListedTable>>,
}

/// Whether the outcome of a recent load will do. Without that, a run on all tables would load every
/// one for each of the others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Freshness {
    Recent,
    Current,
}

/// A table as a listing names it.
#[derive(Clone, Deserialize)]
pub(crate) struct Identifier {
    namespace: Vec<String>,
    name: String,
}

/// A table that has been listed, and then loaded.
#[derive(Clone)]
pub(crate) struct ListedTable {
    pub identifier: Identifier,
    pub description: Neighbour,
    loaded_at: Instant,
    is_silent: bool,
}

impl Loader {
    pub(crate) fn new(client: Arc<Client>) -> Self {
        Self {
            client,
            cache: Mutex::default(),
        }
    }

    /// Loads each of these tables that still exists, and gives them in the order of their names.
    pub(crate) async fn load_all(
        &self,
        identifiers: Vec<Identifier>,
        freshness: Freshness,
    ) -> Result<Vec<ListedTable>> {
        lock(&self.cache).retain(|_, cached| cached.loaded_at.elapsed() < CACHE_LIFE);

        let mut loads = stream::iter(identifiers)
            .map(|identifier| self.load(identifier, freshness))
            .buffer_unordered(CONCURRENT_LOADS);
        let mut tables = Vec::new();
        let mut silent_tables = 0;
        while let Some(loaded) = loads.next().await {
            let Some(table) = loaded? else {
                continue;
            };
            if table.is_silent {
                silent_tables += 1;
            }
            if silent_tables > MAX_SILENT_TABLES {
                lock(&self.cache).retain(|_, cached| !cached.is_silent);
                let name = table.description.name;
                let message = format!("the catalog does not answer for {name} and other tables");
                return Err(Error::new(ErrorKind::Transient, message));
            }
            tables.push(table);
        }

        tables.sort_by(|a, b| a.description.name.cmp(&b.description.name));
        Ok(tables)
    }

    /// Loads a table, unless it has been dropped since it was listed.
    async fn load(
        &self,
        identifier: Identifier,
        freshness: Freshness,
    ) -> Result<Option<ListedTable>> {
        let urls = self.client.urls();
        let url = urls.table_in(&identifier.namespace, &identifier.name);
        if let Some(cached) = lock(&self.cache).get(&url)
            && (freshness == Freshness::Recent || cached.is_silent)
        {
            return Ok(Some(cached.clone()));
        }

        let name = format!("{}.{}", identifier.namespace.join("."), identifier.name);
        let patience = PATIENCE.min(self.client.timeout);
        let load = self.client.load_table(&url, AccessDelegation::None, &name);
        let answer = tokio::time::timeout(patience, load).await;
        let answer = answer.unwrap_or_else(|_| Err(hung(&name, patience)));
        let is_silent = answer
            .as_ref()
            .is_err_and(|it| it.kind() == ErrorKind::Transient);

        let description = match answer {
            Ok(loaded) => {
                let folders = loaded.metadata.folders();
                Neighbour::new(name, loaded.metadata.location, loaded.metadata_location)
                    .with_folders(Ok(folders))
            }
            Err(error) if error.is_unanswered() && !is_silent => return Err(error),
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            // One table that is hidden or silent must not stop the work on all others.
            Err(error) => Neighbour::new(name, None, None).with_folders(Err(error)),
        };
        let table = ListedTable {
            identifier,
            description,
            loaded_at: Instant::now(),
            is_silent,
        };
        if is_silent || table.description.metadata_location.is_some() {
            lock(&self.cache).insert(url, table.clone());
        }
        Ok(Some(table))
    }
}

impl Identifier {
    pub(crate) fn table_name(&self) -> Option<TableName> {
        TableName::listed(&self.namespace.join("."), &self.name)
    }
}

/// Warns of a table whose load has not ended in time, and gives the error for it.
fn hung(name: &str, patience: Duration) -> Error {
    let seconds = patience.as_secs_f64();
    let message = format!("cannot load {name}: no answer came in {seconds} s");
    tracing::warn!("{message}");
    Error::new(ErrorKind::Transient, message)
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
