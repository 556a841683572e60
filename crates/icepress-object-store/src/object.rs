//! Single requests for one object.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use http::Method;
use icepress::{Error, ErrorKind, MAX_WHOLE_FILE_BYTES, Result};
use object_store::path::Path;
use object_store::{GetOptions, GetResult, ObjectMeta, PutMode, PutPayload, UpdateVersion};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::bucket::{Answer, Bucket};
use crate::buckets::Buckets;
use crate::failure::Failure;
use crate::key;

/// What is escaped in a key, in the path of a URL.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'.')
    .remove(b'_');

/// An object that may or may not exist, and whose key can be named exactly.
pub(crate) struct Object {
    pub bucket: Arc<Bucket>,
    pub path: Path,
    location: String,
}

/// What must be there for a write to happen.
pub(crate) enum Condition<'a> {
    None,
    Absent,
    Tag(&'a str),
}

impl Object {
    pub(crate) async fn at(buckets: &Buckets, location: &str) -> Result<Self> {
        Ok(Self {
            path: key::path_of(location)?,
            bucket: buckets.bucket_of(location).await?,
            location: location.to_owned(),
        })
    }

    /// Reads the object, and what describes the version that was read.
    pub(crate) async fn get(&self) -> Result<(Bytes, ObjectMeta)> {
        let started = self.start_reading(GetOptions::new()).await;
        let started = started.map_err(|failure| self.read_error(failure))?;

        let description = started.meta.clone();
        let size = description.size;
        if size > MAX_WHOLE_FILE_BYTES {
            let limit = MAX_WHOLE_FILE_BYTES;
            return Err(self.corrupt(&format!("its size, {size}, is over the limit of {limit}")));
        }
        Ok((self.finish_reading(started).await?, description))
    }

    pub(crate) async fn get_range(&self, range: Range<u64>) -> Result<Bytes> {
        let too_short = || self.corrupt(&format!("it ends before byte {}", range.end));
        if range.is_empty() {
            if self.size().await? < range.end {
                return Err(too_short());
            }
            return Ok(Bytes::new());
        }

        let options = GetOptions::new().with_range(Some(range.clone()));
        match self.start_reading(options).await {
            Ok(started) if started.range == range => self.finish_reading(started).await,
            Ok(_) => Err(too_short()),
            Err(failure) if failure.is_beyond_the_end() => Err(too_short()),
            Err(failure) => Err(self.read_error(failure)),
        }
    }

    pub(crate) async fn size(&self) -> Result<u64> {
        match self.start_reading(GetOptions::new().with_head(true)).await {
            Ok(head) => Ok(head.meta.size),
            Err(failure) => Err(self.read_error(failure)),
        }
    }

    /// Writes the object. Gives false if the condition does not hold.
    pub(crate) async fn put(&self, content: PutPayload, condition: Condition<'_>) -> Result<bool> {
        let mode = match condition {
            Condition::None => PutMode::Overwrite,
            Condition::Absent => PutMode::Create,
            // Each service looks at only one of the two.
            Condition::Tag(tag) => PutMode::Update(UpdateVersion {
                e_tag: Some(tag.to_owned()),
                version: Some(tag.to_owned()),
            }),
        };
        let is_conditional = mode != PutMode::Overwrite;

        let write = async {
            let objects = self.bucket.objects().await?;
            Ok::<_, Failure>(objects.put_opts(&self.path, content, mode.into()).await?)
        };
        match write.await {
            Ok(_) => Ok(true),
            Err(failure) if is_conditional && failure.is_unmet_condition() => Ok(false),
            Err(failure) => Err(self.write_error(failure)),
        }
    }

    pub(crate) async fn delete(&self) -> Result<()> {
        match self.send(Method::DELETE).await {
            Ok(_) => Ok(()),
            Err(failure) if failure.is_missing_object() => Ok(()),
            Err(failure) => Err(self.bucket.explain(failure, "delete", &self.location)),
        }
    }

    /// The name of the object's storage class, if that charges for retrieval.
    pub(crate) async fn cold_class(&self) -> Result<Option<String>> {
        match self.send(Method::HEAD).await {
            Ok(answer) => Ok(self.bucket.service.cold_class(&answer.headers)),
            Err(failure) => Err(self.read_error(failure)),
        }
    }

    pub(crate) fn write_error(&self, failure: impl Into<Failure>) -> Error {
        self.bucket.explain(failure.into(), "write", &self.location)
    }

    pub(crate) fn read_error(&self, failure: impl Into<Failure>) -> Error {
        self.bucket.explain(failure.into(), "read", &self.location)
    }

    async fn send(&self, method: Method) -> Result<Answer, Failure> {
        let key = utf8_percent_encode(self.path.as_ref(), ESCAPED);
        let url = format!("{}/{key}", self.bucket.service.url());
        self.bucket.send(method, &url).await
    }

    async fn start_reading(&self, options: GetOptions) -> Result<GetResult, Failure> {
        let objects = self.bucket.objects().await?;
        Ok(objects.get_opts(&self.path, options).await?)
    }

    async fn finish_reading(&self, started: GetResult) -> Result<Bytes> {
        let expected_bytes = started.range.end - started.range.start;
        let content = started.bytes().await;
        let content = content.map_err(|error| self.read_error(error))?;
        if content.len() as u64 != expected_bytes {
            return Err(self.read_error(Failure::Broken("the answer broke off".to_owned())));
        }
        Ok(content)
    }

    fn corrupt(&self, fault: &str) -> Error {
        let message = format!("cannot read {}: {fault}", self.location);
        Error::new(ErrorKind::Corrupt, message)
    }
}
