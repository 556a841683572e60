//! Keeps two executions from working on one table at once. That only saves work: commits are
//! safe without it.

use icepress::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use super::Stack;
use super::run::Run;
use crate::s3::{Condition, Object};

const VERSION: u64 = 1;
/// Three of the longest invocations, and short enough that a stopped execution does not hold up
/// the next hour's.
const DURATION_MS: i64 = 45 * 60_000;
const RENEW_AFTER_MS: i64 = 5 * 60_000;

#[derive(Serialize, Deserialize)]
struct Lease {
    version: u64,
    #[serde(default)]
    holder: String,
    #[serde(default)]
    expires_ms: i64,
}

/// Takes or renews a table's lease. If another execution holds it, names that one.
pub(super) async fn acquire(stack: &Stack, run: &Run) -> Result<Option<String>> {
    let object = object(stack, run).await?;
    for _ in 0..4 {
        let (now_ms, (lease, condition)) = (stack.now_ms(), read(&object).await?);
        match lease.filter(|lease| lease.expires_ms > now_ms) {
            Some(lease) if lease.holder != run.execution_id => return Ok(Some(lease.holder)),
            Some(lease) if lease.expires_ms > now_ms + DURATION_MS - RENEW_AFTER_MS => return Ok(None),
            _ if write(&object, run, now_ms + DURATION_MS, condition).await? => return Ok(None),
            _ => {}
        }
    }
    Err(Error::new(ErrorKind::Transient, format!("{} keeps changing", object.location)))
}

pub(super) async fn renew(stack: &Stack, run: &Run) {
    match acquire(stack, run).await {
        Ok(None) => {}
        Ok(Some(holder)) => tracing::warn!("the lease of {} has passed to {holder}", run.table),
        Err(error) => tracing::warn!("the lease of {} was not renewed: {error}", run.table),
    }
}

/// A lease that cannot be released expires by itself.
pub(super) async fn release(stack: &Stack, run: &Run) {
    let release = async {
        let object = object(stack, run).await?;
        match read(&object).await? {
            (Some(lease), condition) if lease.holder == run.execution_id && lease.expires_ms > 0 => {
                write(&object, run, 0, condition).await
            }
            _ => Ok(false),
        }
    };
    if let Err(error) = release.await {
        tracing::warn!("the lease of {} was not released: {error}", run.table);
    }
}

async fn object(stack: &Stack, run: &Run) -> Result<Object> {
    let location = format!("{}/leases/{}.json", stack.state, run.identity);
    stack
        .store
        .object(&location)
        .await?
        .ok_or_else(|| Error::new(ErrorKind::InvalidInput, format!("{location} is not in S3")))
}

/// The lease, and the condition under which a write replaces exactly what was read.
async fn read(object: &Object) -> Result<(Option<Lease>, Condition)> {
    let fetched = match object.get(None).await {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok((None, Condition::Absent)),
        outcome => outcome?,
    };
    match serde_json::from_slice(&fetched.content) {
        Ok(lease @ Lease { version: VERSION, .. }) => {
            Ok((Some(lease), Condition::Etag(fetched.etag.unwrap_or_default())))
        }
        Ok(Lease { version, .. }) => Err(Error::new(
            ErrorKind::Unsupported,
            format!("{} has version {version}, which this icepress does not know", object.location),
        )),
        Err(error) => Err(Error::new(ErrorKind::Corrupt, format!("{} is not a lease: {error}", object.location))),
    }
}

async fn write(object: &Object, run: &Run, expires_ms: i64, condition: Condition) -> Result<bool> {
    let lease = Lease { version: VERSION, holder: run.execution_id.clone(), expires_ms };
    object.put(serde_json::to_vec(&lease).map_err(|error| Error::new(ErrorKind::Other, error))?.into(), condition).await
}
