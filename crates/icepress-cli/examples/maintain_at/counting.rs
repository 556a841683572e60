//! A store and a catalog that count the calls which S3 and Glue would bill.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use icepress::{Catalog, Listed, Neighbour, Result, Store, Swap, TableName, Upload};
use serde::Serialize;

/// The objects that one request lists on S3.
const OBJECTS_PER_LISTING: usize = 1000;

#[derive(Clone, Copy, Default, Serialize)]
pub struct Requests {
    reads: u64,
    bytes_read: u64,
    /// An upload counts once, whatever its size.
    writes: u64,
    listings: u64,
    catalog_calls: u64,
}

#[derive(Clone, Default)]
pub struct Counter(Arc<Mutex<Requests>>);

/// Passes every call on to a store or a catalog, and counts it.
pub struct Counted<T> {
    inner: T,
    counter: Counter,
}

impl Counter {
    pub fn total(&self) -> Requests {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add(&self, count: impl FnOnce(&mut Requests)) {
        count(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner));
    }
}

impl<T> Counted<T> {
    pub fn new(inner: T, counter: &Counter) -> Self {
        let counter = counter.clone();
        Self { inner, counter }
    }

    /// Counts a read, which has no content if it failed.
    fn count_read(&self, content: Option<&Bytes>) {
        self.counter.add(|requests| {
            requests.reads += 1;
            requests.bytes_read += content.map_or(0, Bytes::len) as u64;
        });
    }

    fn count_write(&self) {
        self.counter.add(|requests| requests.writes += 1);
    }

    fn count_catalog_call(&self) {
        self.counter.add(|requests| requests.catalog_calls += 1);
    }
}

#[async_trait]
impl<T: Store> Store for Counted<T> {
    async fn get(&self, location: &str) -> Result<Bytes> {
        let answer = self.inner.get(location).await;
        self.count_read(answer.as_ref().ok());
        answer
    }

    async fn get_range(&self, location: &str, range: Range<u64>) -> Result<Bytes> {
        let answer = self.inner.get_range(location, range).await;
        self.count_read(answer.as_ref().ok());
        answer
    }

    async fn get_tail(&self, location: &str, length: u64) -> Result<(Bytes, u64)> {
        let answer = self.inner.get_tail(location, length).await;
        self.count_read(answer.as_ref().ok().map(|(content, _)| content));
        answer
    }

    async fn get_tagged(&self, location: &str) -> Result<(Bytes, String)> {
        let answer = self.inner.get_tagged(location).await;
        self.count_read(answer.as_ref().ok().map(|(content, _)| content));
        answer
    }

    async fn put(&self, location: &str, content: Bytes) -> Result<()> {
        self.count_write();
        self.inner.put(location, content).await
    }

    async fn put_new(&self, location: &str, content: Bytes) -> Result<bool> {
        self.count_write();
        self.inner.put_new(location, content).await
    }

    async fn put_if(&self, location: &str, content: Bytes, tag: &str) -> Result<bool> {
        self.count_write();
        self.inner.put_if(location, content, tag).await
    }

    async fn create(&self, location: &str) -> Result<Box<dyn Upload>> {
        self.count_write();
        self.inner.create(location).await
    }

    /// S3 does not bill deletes.
    async fn delete(&self, location: &str) -> Result<()> {
        self.inner.delete(location).await
    }

    fn list<'a>(
        &'a self,
        folder: &'a str,
        after: Option<&'a str>,
    ) -> BoxStream<'a, Result<Vec<Listed>>> {
        self.counter.add(|requests| requests.listings += 1);

        let mut objects = 0;
        let count_further_pages = move |page: &Result<Vec<Listed>>| {
            let full_pages_before = objects / OBJECTS_PER_LISTING;
            objects += page.as_ref().map_or(0, Vec::len);
            let further_pages = (objects / OBJECTS_PER_LISTING - full_pages_before) as u64;
            self.counter.add(|it| it.listings += further_pages);
        };
        let pages = self.inner.list(folder, after);
        pages.inspect(count_further_pages).boxed()
    }
}

#[async_trait]
impl<T: Catalog> Catalog for Counted<T> {
    async fn metadata_location(&self, table: &TableName) -> Result<String> {
        self.count_catalog_call();
        self.inner.metadata_location(table).await
    }

    async fn swap(&self, table: &TableName, base: &str, new: &str) -> Result<Swap> {
        self.count_catalog_call();
        self.inner.swap(table, base, new).await
    }

    async fn namespaces(&self) -> Result<Vec<String>> {
        self.count_catalog_call();
        self.inner.namespaces().await
    }

    async fn tables(&self, namespace: &str) -> Result<Vec<(TableName, String)>> {
        self.count_catalog_call();
        self.inner.tables(namespace).await
    }

    async fn neighbours(&self, table: &TableName) -> Result<Vec<Neighbour>> {
        self.count_catalog_call();
        self.inner.neighbours(table).await
    }
}
