//! Remembers the last few results of something costly. A table's manifests share a handful of schemas, each of which
//! takes longer to build or to parse than a few entries do.

use std::sync::{Mutex, PoisonError};

use crate::runtime::error::Result;

const KEPT: usize = 16;
const MAX_KEY_BYTES: usize = 64 << 10;

pub(crate) struct Memo<T>(Mutex<Vec<(String, T)>>);

impl<T: Clone> Memo<T> {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub(crate) fn get(&self, key: &str, make: impl FnOnce() -> Result<T>) -> Result<T> {
        let kept = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, value)) = kept().iter().find(|(known, _)| known == key) {
            return Ok(value.clone());
        }
        let value = make()?;
        if key.len() <= MAX_KEY_BYTES {
            let mut kept = kept();
            kept.truncate(KEPT - 1);
            kept.insert(0, (key.to_owned(), value.clone()));
        }
        Ok(value)
    }
}
