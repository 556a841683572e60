//! The store for the schemes of Google Cloud Storage and of Azure.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use icepress::{
    Cloud, Error, ErrorKind, Listed, OldVersion, Properties, Result, StorageAccess, Store,
    StoreRouter, Upload,
};

use crate::buckets::Buckets;
use crate::failure::Failure;
use crate::key;
use crate::listing::Listing;
use crate::object::{Condition, Object};
use crate::upload::{MIN_PART_BYTES, PartUpload};

/// How many requests one call makes at once, if it takes one for each of many files.
const CONCURRENT_REQUESTS: usize = 16;

struct CloudStore {
    buckets: Buckets,
}

/// Adds routes for `gs`, and for `abfs`, `abfss`, `wasb` and `wasbs`, as far as the Cargo features
/// have them. No credentials are looked for until such a location is used.
///
/// The settings are the `gcs.*` and `adls.*` properties, under Java's or PyIceberg's names.
/// `access` is asked first about each location, and is how a catalog vends credentials.
pub fn with_routes(
    mut router: StoreRouter,
    properties: &Properties,
    access: Option<Arc<dyn StorageAccess>>,
) -> StoreRouter {
    let buckets = Buckets::new(properties.clone(), access);
    let store = Arc::new(CloudStore { buckets });
    if cfg!(feature = "gcs") {
        router = router.with_route(Cloud::Google.schemes(), store.clone());
    }
    if cfg!(feature = "azure") {
        router = router.with_route(Cloud::Azure.schemes(), store);
    }
    router
}

impl CloudStore {
    async fn object(&self, location: &str) -> Result<Object> {
        Object::at(&self.buckets, location).await
    }

    async fn cold_class(&self, location: &str) -> Result<Option<String>> {
        let class = async { self.object(location).await?.cold_class().await };
        match class.await {
            Err(error) if error.is_unanswered() => Err(error),
            class => Ok(class.unwrap_or_default()),
        }
    }
}

#[async_trait]
impl Store for CloudStore {
    async fn get(&self, location: &str) -> Result<Bytes> {
        let (content, _) = self.object(location).await?.get().await?;
        Ok(content)
    }

    async fn get_range(&self, location: &str, range: Range<u64>) -> Result<Bytes> {
        self.object(location).await?.get_range(range).await
    }

    /// Azure cannot count a range from the end, so this asks for the size first.
    async fn get_tail(&self, location: &str, length: u64) -> Result<(Bytes, u64)> {
        let object = self.object(location).await?;
        let size = object.size().await?;
        let range = size.saturating_sub(length)..size;
        if range.is_empty() {
            return Ok((Bytes::new(), size));
        }
        Ok((object.get_range(range).await?, size))
    }

    async fn put(&self, location: &str, content: Bytes) -> Result<()> {
        let object = self.object(location).await?;
        object.put(content.into(), Condition::None).await.map(drop)
    }

    async fn put_new(&self, location: &str, content: Bytes) -> Result<bool> {
        let object = self.object(location).await?;
        object.put(content.into(), Condition::Absent).await
    }

    async fn get_tagged(&self, location: &str) -> Result<(Bytes, String)> {
        let object = self.object(location).await?;
        let (content, description) = object.get().await?;
        let Some(tag) = object.bucket.service.tag_of(description) else {
            let fault = "the answer does not say which version it is".to_owned();
            return Err(object.read_error(Failure::Unexpected(fault)));
        };
        Ok((content, tag))
    }

    async fn put_if(&self, location: &str, content: Bytes, tag: &str) -> Result<bool> {
        let object = self.object(location).await?;
        object.put(content.into(), Condition::Tag(tag)).await
    }

    async fn create(&self, location: &str) -> Result<Box<dyn Upload>> {
        self.create_in_parts(location, MIN_PART_BYTES).await
    }

    async fn create_in_parts(&self, location: &str, part_bytes: u64) -> Result<Box<dyn Upload>> {
        let object = self.object(location).await?;
        Ok(Box::new(PartUpload::new(object, part_bytes)))
    }

    async fn cold_classes(&self, locations: &[String]) -> Result<Vec<Option<String>>> {
        let lookups = Vec::from_iter(locations.iter().map(|it| self.cold_class(it)));
        let lookups = stream::iter(lookups).buffered(CONCURRENT_REQUESTS);
        lookups.try_collect().await
    }

    /// Both services keep deleted files for days by default, so it would be wrong to give none.
    fn old_versions<'a>(&'a self, folder: &'a str) -> BoxStream<'a, Result<Vec<OldVersion>>> {
        let message =
            format!("icepress cannot list the old versions and soft-deleted files in {folder}");
        stream::iter([Err(Error::new(ErrorKind::Unsupported, message))]).boxed()
    }

    fn check_name(&self, location: &str) -> Result<()> {
        key::path_of(location).map(drop)
    }

    async fn delete(&self, location: &str) -> Result<()> {
        self.object(location).await?.delete().await
    }

    async fn delete_many(&self, locations: &[String]) -> Vec<Result<()>> {
        let deletions = Vec::from_iter(locations.iter().map(|it| self.delete(it)));
        let deletions = stream::iter(deletions).buffered(CONCURRENT_REQUESTS);
        deletions.collect().await
    }

    fn list<'a>(
        &'a self,
        folder: &'a str,
        after: Option<&'a str>,
    ) -> BoxStream<'a, Result<Vec<Listed>>> {
        let next = move |mut listing: Listing| async move {
            let files = listing.next_files(&self.buckets).await?;
            Ok(files.map(|files| (files, listing)))
        };
        stream::try_unfold(Listing::new(folder, after), next).boxed()
    }
}
