//! The real clock, by which tokens and keys expire and reads are repeated.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use icepress::{Context, LocalStore};

/// A new context is on the real clock. Nothing else of this one is used.
static REAL_WORLD: LazyLock<Context> =
    LazyLock::new(|| Context::new(Arc::new(LocalStore::default())));

pub(crate) fn now() -> SystemTime {
    let now_ms = REAL_WORLD.ambient().now_ms();
    UNIX_EPOCH + Duration::from_millis(now_ms.unsigned_abs())
}

/// Waits, by the real clock.
pub async fn sleep(duration: Duration) {
    REAL_WORLD.ambient().sleep(duration).await;
}
