//! A store whose requests are named when they are slow, and given up after a signal.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use icepress::{Listed, OldVersion, Result, Store, Upload};

use super::{GRACE, LONG_GRACE, Stop};

pub struct WatchedStore {
    pub store: Arc<dyn Store>,
    pub stop: Stop,
}

struct WatchedUpload {
    upload: Box<dyn Upload>,
    location: String,
    stop: Stop,
}

impl WatchedStore {
    async fn watch<T>(
        &self,
        verb: &str,
        location: &str,
        request: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let what = || format!("{verb} {location}");
        self.stop.watch(GRACE, what, request).await?
    }

    fn watch_pages<'a, T: Send + 'a>(
        &'a self,
        folder: &'a str,
        pages: BoxStream<'a, Result<T>>,
    ) -> BoxStream<'a, Result<T>> {
        let next_page = move |mut pages: BoxStream<'a, Result<T>>| async move {
            let request = async { pages.next().await.transpose() };
            let page = self.watch("list", folder, request).await?;
            Ok(page.map(|page| (page, pages)))
        };
        stream::try_unfold(pages, next_page).boxed()
    }

    fn watch_upload(&self, location: &str, upload: Box<dyn Upload>) -> Box<dyn Upload> {
        Box::new(WatchedUpload {
            upload,
            location: location.to_owned(),
            stop: self.stop.clone(),
        })
    }
}

#[async_trait]
#[deny(clippy::missing_trait_methods)]
impl Store for WatchedStore {
    async fn get(&self, location: &str) -> Result<Bytes> {
        self.watch("read", location, self.store.get(location)).await
    }

    async fn get_range(&self, location: &str, range: Range<u64>) -> Result<Bytes> {
        let request = self.store.get_range(location, range);
        self.watch("read", location, request).await
    }

    async fn get_tail(&self, location: &str, length: u64) -> Result<(Bytes, u64)> {
        let request = self.store.get_tail(location, length);
        self.watch("read", location, request).await
    }

    async fn put(&self, location: &str, content: Bytes) -> Result<()> {
        let request = self.store.put(location, content);
        self.watch("write", location, request).await
    }

    async fn put_new(&self, location: &str, content: Bytes) -> Result<bool> {
        let request = self.store.put_new(location, content);
        self.watch("write", location, request).await
    }

    async fn get_tagged(&self, location: &str) -> Result<(Bytes, String)> {
        let request = self.store.get_tagged(location);
        self.watch("read", location, request).await
    }

    async fn put_if(&self, location: &str, content: Bytes, tag: &str) -> Result<bool> {
        let request = self.store.put_if(location, content, tag);
        self.watch("write", location, request).await
    }

    async fn create(&self, location: &str) -> Result<Box<dyn Upload>> {
        let request = self.store.create(location);
        let upload = self.watch("write", location, request).await?;
        Ok(self.watch_upload(location, upload))
    }

    async fn create_in_parts(&self, location: &str, part_bytes: u64) -> Result<Box<dyn Upload>> {
        let request = self.store.create_in_parts(location, part_bytes);
        let upload = self.watch("write", location, request).await?;
        Ok(self.watch_upload(location, upload))
    }

    async fn cold_classes(&self, locations: &[String]) -> Result<Vec<Option<String>>> {
        let request = self.store.cold_classes(locations);
        self.watch("find out", "storage classes", request).await
    }

    fn old_versions<'a>(&'a self, folder: &'a str) -> BoxStream<'a, Result<Vec<OldVersion>>> {
        self.watch_pages(folder, self.store.old_versions(folder))
    }

    fn check_name(&self, location: &str) -> Result<()> {
        self.store.check_name(location)
    }

    async fn delete(&self, location: &str) -> Result<()> {
        self.stop.check_time_for_removals()?;
        let request = self.store.delete(location);
        self.watch("delete", location, request).await
    }

    async fn delete_many(&self, locations: &[String]) -> Vec<Result<()>> {
        let what = || format!("delete {} files", locations.len());
        let request = self.store.delete_many(locations);
        match self.stop.watch(LONG_GRACE, what, request).await {
            Ok(outcomes) => outcomes,
            Err(error) => vec![Err(error); locations.len()],
        }
    }

    fn list<'a>(
        &'a self,
        folder: &'a str,
        after: Option<&'a str>,
    ) -> BoxStream<'a, Result<Vec<Listed>>> {
        self.watch_pages(folder, self.store.list(folder, after))
    }
}

#[async_trait]
impl Upload for WatchedUpload {
    async fn write(&mut self, content: Bytes) -> Result<()> {
        let what = || format!("write {}", self.location);
        let request = self.upload.write(content);
        self.stop.watch(GRACE, what, request).await?
    }

    async fn finish(&mut self) -> Result<()> {
        let what = || format!("write {}", self.location);
        self.stop.watch(GRACE, what, self.upload.finish()).await?
    }

    async fn abort(&mut self) -> Result<()> {
        let what = || format!("abort the upload of {}", self.location);
        let request = self.upload.abort();
        self.stop.watch(LONG_GRACE, what, request).await?
    }
}
