//! Remembers the last few results of something costly.
//!
//! A table's manifests share a handful of schemas, each of which takes longer to build or to parse
//! than a few entries do.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::runtime::error::Result;

const MAX_RESULTS: usize = 16;
const MAX_KEY_BYTES: usize = 64 << 10;

/// Keys and their results, newest first.
pub(crate) struct Memo<T>(Mutex<Vec<(String, T)>>);

impl<T: Clone> Memo<T> {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    /// The result that is remembered for `key`, or else the one that `make` gives.
    pub(crate) fn get(&self, key: &str, make: impl FnOnce() -> Result<T>) -> Result<T> {
        if let Some((_, value)) = self.lock().iter().find(|(known, _)| known == key) {
            return Ok(value.clone());
        }

        let value = make()?;
        if key.len() <= MAX_KEY_BYTES {
            let mut results = self.lock();
            results.truncate(MAX_RESULTS - 1);
            results.insert(0, (key.to_owned(), value.clone()));
        }
        Ok(value)
    }

    fn lock(&self) -> MutexGuard<'_, Vec<(String, T)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
