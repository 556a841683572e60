//! A store that reads another and never changes it, for dry runs. What is written or deleted shows
//! only through the overlay.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::address::Address;
use super::memory::MemoryStore;
use super::{Listed, OldVersion, Store, Upload, join};
use crate::runtime::error::{Error, ErrorKind, Result};

/// A view of a real store with a dry run's changes on top. It refuses conditional writes and
/// uploads.
pub(crate) struct Overlay {
    real: Arc<dyn Store>,
    added: MemoryStore,
    changes: Mutex<Changes>,
}

#[derive(Default)]
struct Changes {
    /// Every location that has been written, even if it was then deleted.
    written: HashSet<String>,
    /// The real files that count as deleted, each under the one spelling of its [`Address`].
    deleted: HashSet<String>,
    /// The real files that were deleted one at a time since [`Overlay::take_discarded`] was called.
    discarded: Vec<String>,
}

impl Overlay {
    pub(crate) fn new(real: Arc<dyn Store>) -> Self {
        Self {
            real,
            added: MemoryStore::default(),
            changes: Mutex::default(),
        }
    }

    /// Whether a file was written through the overlay.
    pub(crate) fn has_written(&self, location: &str) -> bool {
        self.changes().written.contains(location)
    }

    /// The location and the size of each real file that has been deleted since the last call, other
    /// than in a batch.
    pub(crate) async fn take_discarded(&self) -> Vec<(String, u64)> {
        let locations = std::mem::take(&mut self.changes().discarded);
        let mut files = Vec::new();
        for location in locations {
            let size = match self.real.get_tail(&location, 1).await {
                Ok((_, size)) => size,
                Err(_) => 0,
            };
            files.push((location, size));
        }
        files
    }

    fn changes(&self) -> MutexGuard<'_, Changes> {
        self.changes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_deleted(&self, location: &str) -> bool {
        let address = Address::of(location).to_string();
        self.changes().deleted.contains(&address)
    }

    /// The store that has a file, if any does.
    fn store_holding(&self, location: &str) -> Result<&dyn Store> {
        if self.has_written(location) {
            Ok(&self.added)
        } else if self.is_deleted(location) {
            Err(Error::new(
                ErrorKind::NotFound,
                format!("{location} would have been deleted"),
            ))
        } else {
            Ok(self.real.as_ref())
        }
    }

    /// Counts a file as deleted. Gives true if it is a real one that did not count as deleted yet.
    async fn mark_deleted(&self, location: &str) -> Result<bool> {
        self.added.delete(location).await?;

        let mut changes = self.changes();
        let is_newly_deleted = changes.deleted.insert(Address::of(location).to_string());
        let is_real = !changes.written.contains(location);
        Ok(is_newly_deleted && is_real)
    }
}

#[async_trait]
impl Store for Overlay {
    async fn get(&self, location: &str) -> Result<Bytes> {
        self.store_holding(location)?.get(location).await
    }

    fn old_versions<'a>(&'a self, folder: &'a str) -> BoxStream<'a, Result<Vec<OldVersion>>> {
        self.real.old_versions(folder)
    }

    async fn cold_classes(&self, locations: &[String]) -> Result<Vec<Option<String>>> {
        self.real.cold_classes(locations).await
    }

    async fn get_range(&self, location: &str, range: Range<u64>) -> Result<Bytes> {
        self.store_holding(location)?
            .get_range(location, range)
            .await
    }

    async fn get_tail(&self, location: &str, length: u64) -> Result<(Bytes, u64)> {
        self.store_holding(location)?
            .get_tail(location, length)
            .await
    }

    async fn get_tagged(&self, location: &str) -> Result<(Bytes, String)> {
        self.store_holding(location)?.get_tagged(location).await
    }

    async fn put(&self, location: &str, content: Bytes) -> Result<()> {
        self.changes().written.insert(location.to_owned());
        self.added.put(location, content).await
    }

    async fn put_new(&self, location: &str, _: Bytes) -> Result<bool> {
        Err(unsupported_write(location))
    }

    async fn put_if(&self, location: &str, _: Bytes, _: &str) -> Result<bool> {
        Err(unsupported_write(location))
    }

    async fn create(&self, location: &str) -> Result<Box<dyn Upload>> {
        Err(unsupported_write(location))
    }

    fn check_name(&self, location: &str) -> Result<()> {
        self.real.check_name(location)
    }

    async fn delete(&self, location: &str) -> Result<()> {
        if self.mark_deleted(location).await? {
            self.changes().discarded.push(location.to_owned());
        }
        Ok(())
    }

    async fn delete_many(&self, locations: &[String]) -> Vec<Result<()>> {
        let mut outcomes = Vec::new();
        for location in locations {
            outcomes.push(self.mark_deleted(location).await.map(drop));
        }
        outcomes
    }

    /// Files that were written come last, out of order, and as if they were new.
    fn list<'a>(
        &'a self,
        folder: &'a str,
        after: Option<&'a str>,
    ) -> BoxStream<'a, Result<Vec<Listed>>> {
        let real = self.real.list(folder, after).map_ok(move |mut page| {
            page.retain(|file| !self.is_deleted(&join(folder, &file.name)));
            page
        });
        let added = self.added.list(folder, after).map_ok(|files| {
            let pages = files.into_iter().map(|mut file| {
                file.modified_ms = Some(i64::MAX);
                Ok(vec![file])
            });
            stream::iter(pages)
        });
        real.chain(added.try_flatten()).boxed()
    }
}

fn unsupported_write(location: &str) -> Error {
    Error::other(format!("a dry run cannot write {location} in this way"))
}
