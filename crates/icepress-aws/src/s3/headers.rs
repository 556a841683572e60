//! The headers that say how a new object is encrypted, and who may read it.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use aws_sdk_s3::types::{ObjectCannedAcl, ServerSideEncryption};
use icepress::{Result, SseType};

use crate::Properties;
use crate::error::Refusal;

/// An encryption that S3 is asked for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Encryption {
    pub kind: ServerSideEncryption,
    /// Without one, KMS uses the account's key for S3.
    pub kms_key: Option<String>,
}

/// The access control list of a new object.
#[derive(Clone, Debug)]
pub(crate) enum Acl {
    None,
    /// The one that `s3.acl` names.
    Asked(ObjectCannedAcl),
    /// `bucket-owner-full-control`, for as long as the bucket accepts it. Without it, a bucket of another account
    /// that has ACLs could not read what we commit. Sending it takes a permission that a writer may well lack.
    Offered(RefusingBuckets),
}

/// The buckets that have refused a write with an ACL, and taken it without.
#[derive(Clone, Debug, Default)]
pub(crate) struct RefusingBuckets(Arc<Mutex<HashSet<String>>>);

impl Encryption {
    /// What `s3.sse.type` and `s3.sse.key` ask for. An encryption that icepress cannot send is an error.
    pub(crate) fn of(properties: &Properties) -> Result<Option<Self>> {
        let kms_key = properties.get("s3.sse.key").map(str::to_owned);
        match properties.sse_type()? {
            None => Ok(kms_key.map(Self::with_kms_key)),
            Some(SseType::None) => Ok(None),
            Some(SseType::S3) => Ok(Some(Self {
                kind: ServerSideEncryption::Aes256,
                kms_key: None,
            })),
            Some(SseType::Kms) => Ok(Some(Self {
                kind: ServerSideEncryption::AwsKms,
                kms_key,
            })),
            Some(SseType::DsseKms) => Ok(Some(Self {
                kind: ServerSideEncryption::AwsKmsDsse,
                kms_key,
            })),
        }
    }

    pub(crate) fn with_kms_key(key: String) -> Self {
        Self {
            kind: ServerSideEncryption::AwsKms,
            kms_key: Some(key),
        }
    }
}

impl Acl {
    /// Has `send` make a request that creates an object in `bucket`, with the ACL that it is given.
    pub(super) async fn send<T, Sending>(
        &self,
        bucket: &str,
        send: impl Fn(Option<ObjectCannedAcl>) -> Sending,
    ) -> Result<T, Refusal>
    where
        Sending: Future<Output = Result<T, Refusal>>,
    {
        let refusing = match self {
            Self::Asked(acl) => return send(Some(acl.clone())).await,
            Self::Offered(refusing) if !refusing.lock().contains(bucket) => refusing,
            Self::Offered(_) | Self::None => return send(None).await,
        };
        match send(Some(ObjectCannedAcl::BucketOwnerFullControl)).await {
            Err(refusal) if matches!(refusal.status, Some(400 | 403 | 501)) => {}
            outcome => return outcome,
        }
        let reply = send(None).await?;
        if refusing.lock().insert(bucket.to_owned()) {
            tracing::info!(
                "{bucket} refused bucket-owner-full-control. If it is another account's and has ACLs, grant s3:PutObjectAcl"
            );
        }
        Ok(reply)
    }
}

impl RefusingBuckets {
    fn lock(&self) -> MutexGuard<'_, HashSet<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
