//! An amount of memory on which several threads draw.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// The bytes that are still free. Clones share them.
#[derive(Clone)]
pub(crate) struct Allowance(Arc<AtomicU64>);

/// Some bytes of an allowance, which go back to it when this is dropped.
pub(crate) struct Claim {
    allowance: Allowance,
    bytes: u64,
}

impl Allowance {
    pub(crate) fn new(bytes: u64) -> Self {
        Self(Arc::new(AtomicU64::new(bytes)))
    }

    /// Takes some bytes, unless fewer are free.
    pub(crate) fn claim(&self, bytes: u64) -> Option<Claim> {
        let take = |free: u64| free.checked_sub(bytes);
        let outcome = self
            .0
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, take);
        outcome.ok().map(|_| Claim {
            allowance: self.clone(),
            bytes,
        })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.allowance.0.fetch_add(self.bytes, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn claimed_bytes_are_free_again_once_the_claim_is_dropped() {
        let allowance = Allowance::new(10);
        let first = allowance.claim(7).unwrap();
        assert!(allowance.claim(4).is_none());

        drop(first);
        assert!(allowance.claim(10).is_some());
    }
}
