//! The S3 store.

mod access;
mod bulk;
mod headers;
mod object;
mod upload;

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use aws_sdk_s3::Client;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use icepress::{Error, ErrorKind, Listed, LocalStore, Result, S3Location, Store, Upload};

use crate::aws::Aws;
use access::{Access, Clients};
use headers::{Acl, Encryption, RefusingBuckets};
use object::{Condition, Object};
use upload::MultipartUpload;

/// The store for `s3://`, `s3a://` and `s3n://`. Other locations are passed on to local disk.
#[derive(Clone, Debug)]
pub struct S3Store {
    clients: Arc<Clients>,
    kms_key: Option<String>,
    /// Whether the tables are known to belong to another account.
    crosses_accounts: bool,
    refusing_buckets: RefusingBuckets,
    /// A bucket of our own, which keeps its default encryption.
    exempt_bucket: Option<String>,
    local: Option<LocalStore>,
}

impl S3Store {
    /// A store on AWS, or on the endpoint that `AWS_ENDPOINT_URL` or `AWS_ENDPOINT_URL_S3` names.
    pub fn new(aws: Aws) -> Self {
        Self {
            crosses_accounts: aws.properties().get("glue.id").is_some(),
            clients: Arc::new(Clients::new(aws.settings.clone(), aws.storage_access())),
            kms_key: None,
            refusing_buckets: RefusingBuckets::default(),
            exempt_bucket: None,
            local: Some(LocalStore::default()),
        }
    }

    /// Encrypts what is written with this KMS key, unless a table's catalog asks for another. Without one,
    /// `s3.sse.type` or the bucket's default applies.
    pub fn with_kms_key(self, key: Option<String>) -> Self {
        Self {
            kms_key: key.or(self.kms_key),
            ..self
        }
    }

    /// Leaves one bucket, such as the state's, to its default encryption.
    pub fn with_exempt_bucket(self, bucket: &str) -> Self {
        Self {
            exempt_bucket: Some(bucket.to_owned()),
            ..self
        }
    }

    /// Takes the tables for another account's if their Glue catalog has an id.
    #[doc(hidden)]
    pub fn with_catalog_id(self, catalog_id: Option<&str>) -> Self {
        Self {
            crosses_accounts: self.crosses_accounts || catalog_id.is_some(),
            ..self
        }
    }

    /// A function's disk is gone after it returns, so a table must not be pointed at it.
    #[doc(hidden)]
    pub fn without_local_disk(self) -> Self {
        Self {
            local: None,
            ..self
        }
    }

    fn local(&self, location: &str) -> Result<&LocalStore> {
        self.local.as_ref().ok_or_else(|| {
            Error::new(
                ErrorKind::Unsupported,
                format!("cannot reach {location}: only S3 is supported here"),
            )
        })
    }

    /// The object at a location, unless that is not in S3.
    async fn object(&self, location: &str) -> Result<Option<Object>> {
        let Some((bucket, key)) = split(location) else {
            return Ok(None);
        };
        if bucket.is_empty() || key.is_empty() {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                format!("{location} does not name an object"),
            ));
        }
        let access = self.clients.access_to(location).await?;
        let is_exempt = self.exempt_bucket.as_deref() == Some(bucket);
        Ok(Some(Object {
            encryption: if is_exempt {
                None
            } else {
                self.encryption(&access)?
            },
            acl: if is_exempt {
                Acl::None
            } else {
                self.acl(&access)
            },
            access,
            location: location.to_owned(),
            bucket: bucket.to_owned(),
            key: key.to_owned(),
        }))
    }

    /// What a table's catalog asks for comes first, then the caller's key, then the caller's properties.
    fn encryption(&self, access: &Access) -> Result<Option<Encryption>> {
        let own = Encryption::of(self.clients.own_properties())?;
        let catalogs =
            Encryption::of(&access.properties)?.filter(|asked| Some(asked) != own.as_ref());
        Ok(catalogs
            .or_else(|| self.kms_key.clone().map(Encryption::with_kms_key))
            .or(own))
    }

    /// Nothing tells whose a bucket is, so on AWS every write offers its owner control.
    fn acl(&self, access: &Access) -> Acl {
        match access.properties.get("s3.acl") {
            Some(name) => Acl::Asked(name.into()),
            None if access.is_on_aws || self.crosses_accounts => {
                Acl::Offered(self.refusing_buckets.clone())
            }
            None => Acl::None,
        }
    }

    #[doc(hidden)]
    pub async fn own_client(&self) -> &Client {
        &self.clients.own().await.client
    }
}

#[async_trait]
impl Store for S3Store {
    async fn get(&self, location: &str) -> Result<Bytes> {
        let Some(object) = self.object(location).await? else {
            return self.local(location)?.get(location).await;
        };
        Ok(object.get(None).await?.content)
    }

    async fn get_range(&self, location: &str, range: Range<u64>) -> Result<Bytes> {
        let Some(object) = self.object(location).await? else {
            return self.local(location)?.get_range(location, range).await;
        };
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let fetched = object
            .get(Some(format!("bytes={}-{}", range.start, range.end - 1)))
            .await?;
        if fetched.start != range.start || fetched.content.len() as u64 != range.end - range.start {
            return Err(Error::new(
                ErrorKind::Corrupt,
                format!(
                    "cannot read {location}: the file ends before byte {}",
                    range.end
                ),
            ));
        }
        Ok(fetched.content)
    }

    async fn get_tail(&self, location: &str, length: u64) -> Result<(Bytes, u64)> {
        let Some(object) = self.object(location).await? else {
            return self.local(location)?.get_tail(location, length).await;
        };
        let fetched = object
            .get(Some(format!("bytes=-{}", length.max(1))))
            .await?;
        let size = fetched.start + fetched.content.len() as u64;
        Ok((
            fetched
                .content
                .slice(fetched.content.len().saturating_sub(length as usize)..),
            size,
        ))
    }

    async fn put(&self, location: &str, content: Bytes) -> Result<()> {
        let Some(object) = self.object(location).await? else {
            return self.local(location)?.put(location, content).await;
        };
        object.put(content, Condition::None).await.map(drop)
    }

    async fn put_new(&self, location: &str, content: Bytes) -> Result<bool> {
        let Some(object) = self.object(location).await? else {
            return self.local(location)?.put_new(location, content).await;
        };
        object.put(content, Condition::Absent).await
    }

    async fn get_tagged(&self, location: &str) -> Result<(Bytes, String)> {
        let Some(object) = self.object(location).await? else {
            return self.local(location)?.get_tagged(location).await;
        };
        object
            .get(None)
            .await
            .map(|fetched| (fetched.content, fetched.etag.unwrap_or_default()))
    }

    async fn put_if(&self, location: &str, content: Bytes, tag: &str) -> Result<bool> {
        let Some(object) = self.object(location).await? else {
            return self.local(location)?.put_if(location, content, tag).await;
        };
        object.put(content, Condition::Etag(tag.to_owned())).await
    }

    async fn create(&self, location: &str) -> Result<Box<dyn Upload>> {
        let Some(object) = self.object(location).await? else {
            return self.local(location)?.create(location).await;
        };
        Ok(Box::new(MultipartUpload::new(object)))
    }

    async fn delete(&self, location: &str) -> Result<()> {
        let Some(object) = self.object(location).await? else {
            return self.local(location)?.delete(location).await;
        };
        object.delete().await
    }

    async fn delete_many(&self, locations: &[String]) -> Vec<Result<()>> {
        let mut outcomes = Vec::new();
        for alike in locations.chunk_by(|a, b| split(a).unzip().0 == split(b).unzip().0) {
            let objects: Result<Vec<_>> =
                futures::future::try_join_all(alike.iter().map(|location| self.object(location)))
                    .await;
            outcomes.extend(
                match (
                    objects.map(|objects| objects.into_iter().collect::<Option<Vec<_>>>()),
                    self.local(&alike[0]),
                ) {
                    (Ok(Some(objects)), _) => bulk::delete_objects(&objects).await,
                    (Ok(None), Ok(local)) => local.delete_many(alike).await,
                    (Err(error), _) | (_, Err(error)) => vec![Err(error); alike.len()],
                },
            );
        }
        outcomes
    }

    fn list<'a>(
        &'a self,
        folder: &'a str,
        after: Option<&'a str>,
    ) -> BoxStream<'a, Result<Vec<Listed>>> {
        let Some((bucket, key)) = split(folder.trim_end_matches('/')) else {
            return self.local(folder).map_or_else(
                |error| Box::pin(stream::iter([Err(error)])) as _,
                |local| local.list(folder, after),
            );
        };
        // The state is the next page's token, which the first page lacks, and is absent after the last.
        Box::pin(stream::try_unfold(
            Some(None),
            move |next: Option<Option<String>>| async move {
                let Some(token) = next else { return Ok(None) };
                let prefix = if key.is_empty() {
                    String::new()
                } else {
                    format!("{key}/")
                };
                let (page, token) = bulk::list_page(
                    &self
                        .clients
                        .access_to(&format!("s3://{bucket}/{prefix}"))
                        .await?,
                    bucket,
                    &prefix,
                    after,
                    token,
                )
                .await?;
                Ok(Some((page, token.map(Some))))
            },
        ))
    }
}

/// A location's bucket and key, unless it is not in S3.
pub fn split(location: &str) -> Option<(&str, &str)> {
    let S3Location { bucket, key } = S3Location::parse(location)?;
    Some((bucket, key))
}
