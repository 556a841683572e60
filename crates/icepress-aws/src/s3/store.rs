//! The store for S3 and local disk together.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use aws_sdk_s3::Client;
use bytes::Bytes;
use futures::stream::BoxStream;
use icepress::{Cloud, Listed, OldVersion, Result, Store, StoreRouter, Upload};

use super::s3_only::{ONLY_S3, S3OnlyStore};
use crate::aws::Aws;

/// The store for `s3://`, `s3a://` and `s3n://`. Other locations are passed on to local disk.
#[derive(Clone, Debug)]
pub struct S3Store {
    /// The store for S3's schemes, kept so that its settings can be changed.
    s3: S3OnlyStore,
    /// The routes for everything but S3.
    other_routes: StoreRouter,
    /// The two fields above, put together. It takes every call.
    router: StoreRouter,
}

impl S3Store {
    /// A store on AWS, or on the endpoint that `AWS_ENDPOINT_URL` or `AWS_ENDPOINT_URL_S3` names.
    pub fn new(aws: Aws) -> Self {
        Self::from_parts(S3OnlyStore::new(&aws), StoreRouter::default())
    }

    /// Encrypts what is written with this KMS key, unless a table's catalog asks for another.
    /// Without one, `s3.sse.type` or the bucket's default applies.
    pub fn with_kms_key(mut self, key: Option<String>) -> Self {
        if key.is_some() {
            self.s3.kms_key = key;
        }
        Self::from_parts(self.s3, self.other_routes)
    }

    /// Leaves one bucket, such as the state's, to its default encryption.
    pub fn with_exempt_bucket(mut self, bucket: &str) -> Self {
        self.s3.exempt_bucket = Some(bucket.to_owned());
        Self::from_parts(self.s3, self.other_routes)
    }

    /// Also reaches Google Cloud Storage and Azure, as far as the Cargo features have them, with
    /// the properties of `aws` and the credentials that its catalogs vend.
    #[doc(hidden)]
    #[cfg(any(feature = "azure", feature = "gcs"))]
    pub fn with_other_clouds(self, aws: &Aws) -> Self {
        let vended = Some(aws.vended.clone() as _);
        let routes =
            icepress_object_store::with_routes(self.other_routes, aws.properties(), vended);
        Self::from_parts(self.s3, routes)
    }

    #[doc(hidden)]
    #[cfg(not(any(feature = "azure", feature = "gcs")))]
    pub fn with_other_clouds(self, _aws: &Aws) -> Self {
        self
    }

    /// Refuses local locations. A Lambda function's disk is gone after it returns, so a table must
    /// not be pointed at it.
    #[doc(hidden)]
    pub fn without_local_disk(self) -> Self {
        Self::from_parts(self.s3, self.other_routes.without_local_disk(ONLY_S3))
    }

    /// Reaches some folders and files through `aws`, whatever a catalog's settings say.
    #[doc(hidden)]
    pub fn with_own_files(mut self, aws: &Aws, locations: Vec<String>) -> Self {
        self.s3.set_own_files(aws, locations);
        Self::from_parts(self.s3, self.other_routes)
    }

    /// The client for a bucket, with the caller's own credentials.
    #[doc(hidden)]
    pub async fn own_client(&self, bucket: &str) -> Client {
        self.s3.own_client(bucket).await
    }

    fn from_parts(s3: S3OnlyStore, other_routes: StoreRouter) -> Self {
        let router = other_routes
            .clone()
            .with_route(Cloud::Aws.schemes(), Arc::new(s3.clone()));
        Self {
            s3,
            other_routes,
            router,
        }
    }
}

// Every method is passed on, those that have a default too.
#[async_trait]
#[warn(clippy::missing_trait_methods)]
impl Store for S3Store {
    async fn get(&self, location: &str) -> Result<Bytes> {
        self.router.get(location).await
    }

    async fn get_range(&self, location: &str, range: Range<u64>) -> Result<Bytes> {
        self.router.get_range(location, range).await
    }

    async fn get_tail(&self, location: &str, length: u64) -> Result<(Bytes, u64)> {
        self.router.get_tail(location, length).await
    }

    async fn put(&self, location: &str, content: Bytes) -> Result<()> {
        self.router.put(location, content).await
    }

    async fn put_new(&self, location: &str, content: Bytes) -> Result<bool> {
        self.router.put_new(location, content).await
    }

    async fn get_tagged(&self, location: &str) -> Result<(Bytes, String)> {
        self.router.get_tagged(location).await
    }

    async fn put_if(&self, location: &str, content: Bytes, tag: &str) -> Result<bool> {
        self.router.put_if(location, content, tag).await
    }

    async fn create(&self, location: &str) -> Result<Box<dyn Upload>> {
        self.router.create(location).await
    }

    async fn create_in_parts(&self, location: &str, part_bytes: u64) -> Result<Box<dyn Upload>> {
        self.router.create_in_parts(location, part_bytes).await
    }

    fn old_versions<'a>(&'a self, folder: &'a str) -> BoxStream<'a, Result<Vec<OldVersion>>> {
        self.router.old_versions(folder)
    }

    async fn cold_classes(&self, locations: &[String]) -> Result<Vec<Option<String>>> {
        self.router.cold_classes(locations).await
    }

    fn check_name(&self, location: &str) -> Result<()> {
        self.router.check_name(location)
    }

    async fn delete(&self, location: &str) -> Result<()> {
        self.router.delete(location).await
    }

    async fn delete_many(&self, locations: &[String]) -> Vec<Result<()>> {
        self.router.delete_many(locations).await
    }

    fn list<'a>(
        &'a self,
        folder: &'a str,
        after: Option<&'a str>,
    ) -> BoxStream<'a, Result<Vec<Listed>>> {
        self.router.list(folder, after)
    }
}
