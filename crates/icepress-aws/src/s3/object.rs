//! Single requests for one S3 object.

use aws_sdk_s3::types::ServerSideEncryption;
use bytes::Bytes;
use futures::TryFutureExt;
use icepress::{Error, ErrorKind, MAX_WHOLE_FILE_BYTES, Result};

use super::access::Access;
use super::headers::{Acl, Encryption};
use crate::error::{Refusal, causes};

/// The SDK retries a request, but not a body that breaks off or a race between conditional writes.
const ATTEMPTS: usize = 4;

#[derive(Clone)]
pub(super) struct Object {
    pub access: Access,
    pub location: String,
    pub bucket: String,
    pub key: String,
    pub encryption: Option<Encryption>,
    pub acl: Acl,
}

#[derive(Default)]
pub(super) struct Fetched {
    pub content: Bytes,
    /// Where in the object the content starts.
    pub start: u64,
    pub etag: Option<String>,
}

/// What must be there for a write to happen.
pub(super) enum Condition {
    None,
    Absent,
    Etag(String),
}

impl Object {
    /// A range that lies beyond the object's end gives nothing.
    pub(super) async fn get(&self, range: Option<String>) -> Result<Fetched> {
        let mut broken = String::new();
        for _ in 0..ATTEMPTS {
            let request = self
                .access
                .client
                .get_object()
                .bucket(&self.bucket)
                .key(&self.key)
                .set_range(range.clone());
            let mut reply = match request.send().await.map_err(Refusal::from) {
                Ok(reply) => reply,
                Err(refusal) if refusal.status == Some(416) => return Ok(Fetched::default()),
                Err(refusal) => {
                    return Err(self.access.explain(
                        refusal,
                        &format!("read {}", self.location),
                        "s3:GetObject, and s3:ListBucket to tell a missing object",
                    ));
                }
            };
            let length = reply
                .content_length
                .and_then(|length| usize::try_from(length).ok());
            if let Some(length) =
                length.filter(|&length| range.is_none() && length as u64 > MAX_WHOLE_FILE_BYTES)
            {
                let fault =
                    format!("its size, {length}, is over the limit of {MAX_WHOLE_FILE_BYTES}");
                return Err(Error::new(
                    ErrorKind::Corrupt,
                    format!("cannot read {}: {fault}", self.location),
                ));
            }
            let mut content = Vec::with_capacity(length.unwrap_or(0).min(1 << 30));
            broken = loop {
                match reply.body.try_next().await {
                    Ok(Some(piece)) => content.extend_from_slice(&piece),
                    Ok(None) if length.is_some_and(|length| length != content.len()) => {
                        break "the reply broke off".to_owned();
                    }
                    Ok(None) => {
                        let start = reply.content_range.as_deref().and_then(|range| {
                            range
                                .strip_prefix("bytes ")?
                                .split_once('-')?
                                .0
                                .parse()
                                .ok()
                        });
                        return Ok(Fetched {
                            content: content.into(),
                            start: start.unwrap_or(0),
                            etag: reply.e_tag,
                        });
                    }
                    Err(error) => break causes(&error),
                }
            };
        }
        Err(Error::new(
            ErrorKind::Transient,
            format!("cannot read {}: {broken}", self.location),
        ))
    }

    /// Gives false if the condition does not hold.
    pub(super) async fn put(&self, content: Bytes, condition: Condition) -> Result<bool> {
        for _ in 0..ATTEMPTS {
            let send = |acl| {
                let request = self
                    .access
                    .client
                    .put_object()
                    .bucket(&self.bucket)
                    .key(&self.key)
                    .set_acl(acl);
                let request = request
                    .set_server_side_encryption(self.encryption())
                    .set_ssekms_key_id(self.kms_key());
                let request = match &condition {
                    Condition::None => request,
                    Condition::Absent => request.if_none_match("*"),
                    Condition::Etag(etag) => request.if_match(etag),
                };
                request
                    .body(content.clone().into())
                    .send()
                    .map_err(Refusal::from)
            };
            match self.acl.send(&self.bucket, send).await {
                Ok(_) => return Ok(true),
                Err(refusal)
                    if refusal.status == Some(412) && !matches!(condition, Condition::None) =>
                {
                    return Ok(false);
                }
                Err(refusal) if refusal.status == Some(409) => {}
                Err(refusal) => return Err(self.write_error(refusal)),
            }
        }
        Err(Error::new(
            ErrorKind::Transient,
            format!(
                "cannot write {}: other writes to it kept getting in the way",
                self.location
            ),
        ))
    }

    pub(super) async fn delete(&self) -> Result<()> {
        match self
            .access
            .client
            .delete_object()
            .bucket(&self.bucket)
            .key(&self.key)
            .send()
            .await
            .map_err(Refusal::from)
        {
            Err(refusal) if refusal.code != "NoSuchKey" => Err(self.delete_error(refusal)),
            _ => Ok(()),
        }
    }

    pub(super) fn delete_error(&self, refusal: Refusal) -> Error {
        self.access.explain(
            refusal,
            &format!("delete {}", self.location),
            "s3:DeleteObject",
        )
    }

    pub(super) fn encryption(&self) -> Option<ServerSideEncryption> {
        self.encryption
            .as_ref()
            .map(|encryption| encryption.kind.clone())
    }

    pub(super) fn kms_key(&self) -> Option<String> {
        self.encryption.as_ref()?.kms_key.clone()
    }

    pub(super) fn write_error(&self, refusal: impl Into<Refusal>) -> Error {
        self.access
            .explain(refusal, &format!("write {}", self.location), "s3:PutObject")
    }
}
