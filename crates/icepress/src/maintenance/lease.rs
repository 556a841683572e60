//! Keeps two runs from working on one table at once. That only saves work: commits are safe without it.

use std::fs::{File, TryLockError};

use serde::{Deserialize, Serialize};

use super::MaintenanceState;
use crate::runtime::error::{Error, Result};
use crate::store::{open_lock_file, path_of};

/// Three of Lambda's longest invocations.
const DURATION_MS: i64 = 45 * 60_000;
const RENEW_AFTER_MS: i64 = 5 * 60_000;

/// In an object store it expires unless it is renewed. On disk it is a lock, and ends with its process.
pub struct Lease {
    lake: MaintenanceState,
    location: String,
    holder: String,
    duration_ms: i64,
    lock: Option<File>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Record {
    holder: String,
    expires_ms: i64,
}

impl MaintenanceState {
    /// The lease of a table's identity, or of some other name. It is not held yet.
    pub fn lease(&self, name: &str, holder: &str) -> Lease {
        let location = self.path(&format!("leases/{name}.json"));
        Lease {
            lake: self.clone(),
            location,
            holder: holder.to_owned(),
            duration_ms: DURATION_MS,
            lock: None,
        }
    }
}

impl Lease {
    /// How often a holder that is busy should call [`Lease::acquire`] again.
    pub const RENEWAL: std::time::Duration =
        std::time::Duration::from_millis(RENEW_AFTER_MS as u64);

    pub fn lasting(self, duration_ms: i64) -> Self {
        Self {
            duration_ms,
            ..self
        }
    }

    /// Takes or renews it, even from `dead_holder`. If another holds it, names that one.
    pub async fn acquire(&mut self, dead_holder: Option<&str>) -> Result<Option<String>> {
        if let Ok(path) = path_of(&self.location) {
            let failed = |error| Error::other(format!("cannot lock {}: {error}", self.location));
            let file = self
                .lock
                .take()
                .map_or_else(|| open_lock_file(&path), Ok)
                .map_err(failed)?;
            return match file.try_lock() {
                Ok(()) => Ok(self.lock.replace(file).and(None)),
                Err(TryLockError::WouldBlock) => {
                    Ok(Some("another process on this machine".to_owned()))
                }
                Err(TryLockError::Error(error)) => Err(failed(error)),
            };
        }
        let expires_ms = self.lake.context.now_ms() + self.duration_ms;
        let take = |record: &mut Record| {
            let may_write = match record.holder == self.holder {
                true => record.expires_ms <= expires_ms - RENEW_AFTER_MS.min(self.duration_ms),
                false => {
                    record.expires_ms <= expires_ms - self.duration_ms
                        || dead_holder == Some(&record.holder)
                }
            };
            if may_write {
                *record = Record {
                    holder: self.holder.clone(),
                    expires_ms,
                };
            }
        };
        let record = self.lake.folder.update(&self.location, take).await?;
        Ok(Some(record.holder).filter(|holder| *holder != self.holder))
    }

    /// One that cannot be released expires by itself.
    pub async fn release(self) {
        let end =
            |record: &mut Record| record.expires_ms *= i64::from(record.holder != self.holder);
        if path_of(&self.location).is_err()
            && let Err(error) = self.lake.folder.update(&self.location, end).await
        {
            tracing::warn!("a lease was not released: {error}");
        }
    }
}
