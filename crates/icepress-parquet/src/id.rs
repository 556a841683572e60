//! Numbers that tell one dictionary, or one page of an input, from every other.

use std::sync::atomic::{AtomicU64, Ordering};

/// A number that nothing else in the process has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Id(u64);

impl Id {
    pub(crate) fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}
