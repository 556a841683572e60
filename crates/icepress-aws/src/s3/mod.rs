//! The S3 store.

mod bulk;
mod headers;
mod object;
mod upload;

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use aws_sdk_s3::Client;
use aws_sdk_s3::config::retry::RetryConfig;
use aws_sdk_s3::config::{Region, RequestChecksumCalculation, ResponseChecksumValidation};
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use icepress::{Error, ErrorKind, Listed, LocalStore, Result, Store, Upload};
use tokio::sync::OnceCell;

use crate::Properties;
use crate::config::{Aws, service_property};
use crate::lake_formation::Access;
use headers::{Acl, Encryption, RefusingBuckets};
use object::{Condition, Object};
use upload::MultipartUpload;

/// The store for `s3://`, `s3a://` and `s3n://`. Other locations are passed on to local disk.
#[derive(Clone, Debug)]
pub struct S3Store {
    aws: Aws,
    own: Arc<OnceCell<Access>>,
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
            aws,
            own: Arc::default(),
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
        let access = self.access(bucket, key).await?;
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
        let own = Encryption::of(&self.aws.properties())?;
        let catalogs =
            Encryption::of(&access.settings)?.filter(|asked| Some(asked) != own.as_ref());
        Ok(catalogs
            .or_else(|| self.kms_key.clone().map(Encryption::with_kms_key))
            .or(own))
    }

    /// Nothing tells whose a bucket is, so on AWS every write offers its owner control.
    fn acl(&self, access: &Access) -> Acl {
        match access.settings.get("s3.acl") {
            Some(name) => Acl::Asked(name.into()),
            None if access.is_on_aws || self.crosses_accounts => {
                Acl::Offered(self.refusing_buckets.clone())
            }
            None => Acl::None,
        }
    }

    #[doc(hidden)]
    pub async fn own_client(&self) -> &Client {
        &self.own_access().await.client
    }

    async fn own_access(&self) -> &Access {
        self.own
            .get_or_init(async || connect(&self.aws, &self.aws.properties()).await)
            .await
    }

    async fn access(&self, bucket: &str, key: &str) -> Result<Access> {
        if let Some(access) = self.aws.vended().access(&self.aws, bucket, key).await? {
            return Ok(access);
        }
        let own = self.own_access().await;
        match self.aws.registry().of_key(bucket, key) {
            Some(grant) => grant.access(self.aws.config().await, own).await,
            None => Ok(own.clone()),
        }
    }
}

/// A client with the `s3.*` settings of these properties.
pub(crate) async fn connect(aws: &Aws, properties: &Properties) -> Access {
    let shared = aws.config_for("s3", properties).await;
    let mut config = aws_sdk_s3::config::Builder::from(&shared)
        .retry_config(RetryConfig::standard().with_max_attempts(5));
    let own_endpoint = std::env::var("AWS_ENDPOINT_URL_S3").ok();
    let endpoint = service_property(properties, "s3", "endpoint")
        .or(own_endpoint.as_deref())
        .or(shared.endpoint_url());
    let is_on_aws =
        endpoint.is_none_or(|endpoint| endpoint.is_empty() || endpoint.contains(".amazonaws.com"));
    if !is_on_aws {
        // Compatible stores seldom have a host name for each bucket, and some refuse checksums.
        config = config
            .force_path_style(!properties.is("s3.force-virtual-addressing", "true"))
            .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
            .response_checksum_validation(ResponseChecksumValidation::WhenRequired)
            .region(
                shared
                    .region()
                    .cloned()
                    .unwrap_or(Region::from_static("us-east-1")),
            );
    }
    Access {
        client: Client::from_conf(config.build()),
        advice: None,
        settings: properties.clone().into(),
        is_on_aws,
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
                    &self.access(bucket, &prefix).await?,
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

/// The length of the longest of these folders that holds a key.
pub(crate) fn longest_prefix_len(folders: &[String], bucket: &str, key: &str) -> Option<usize> {
    let length = |folder: &String| {
        let (_, prefix) =
            split(folder.trim_end_matches('/')).filter(|(of_folder, _)| *of_folder == bucket)?;
        (prefix.is_empty() || key.strip_prefix(prefix)?.starts_with('/')).then_some(prefix.len())
    };
    folders.iter().filter_map(length).max()
}

/// A location's bucket and key. The key is taken literally, with any `//`, `%2F`, `+`, `?` or `#`.
pub fn split(location: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = location.split_once("://")?;
    ["s3", "s3a", "s3n"]
        .iter()
        .any(|known| scheme.eq_ignore_ascii_case(known))
        .then(|| rest.split_once('/').unwrap_or((rest, "")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_taken_literally_under_every_scheme() {
        assert_eq!(
            split("s3a://lake/t//a%2Fb+c?d#e"),
            Some(("lake", "t//a%2Fb+c?d#e"))
        );
        assert_eq!(split("s3n://lake"), Some(("lake", "")));
        assert_eq!(split("file:///lake/s3://x"), None);
    }
}
