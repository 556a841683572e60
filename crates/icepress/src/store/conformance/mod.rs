//! Holds each of this crate's stores to the promises of the [`Store`](crate::Store) trait.
//!
//! The checks are in `suite`. The example `store_conformance` of `icepress-aws` runs that same
//! source on S3.

mod suite;

use std::sync::Arc;

use super::{LocalStore, MemoryStore, Overlay, StoreRouter};
use suite::broken_promises;

#[tokio::test]
async fn the_local_store_keeps_every_promise() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_str().unwrap();

    assert_eq!(broken_promises(&LocalStore, path).await, []);
}

#[tokio::test]
async fn the_memory_store_keeps_every_promise() {
    assert_eq!(broken_promises(&MemoryStore::default(), "state").await, []);
}

#[tokio::test]
async fn the_router_keeps_every_promise_on_a_route() {
    let router = StoreRouter::default().with_route(&["memory"], Arc::new(MemoryStore::default()));

    assert_eq!(broken_promises(&router, "memory://lake/t").await, []);
}

#[tokio::test]
async fn the_router_keeps_every_promise_on_local_disk() {
    let folder = tempfile::tempdir().unwrap();
    let uri = format!("file://{}", folder.path().display());

    assert_eq!(broken_promises(&StoreRouter::default(), &uri).await, []);
}

#[tokio::test]
async fn the_overlay_keeps_every_promise_but_those_of_the_writes_that_it_refuses() {
    let overlay = Overlay::new(Arc::new(MemoryStore::default()));

    let broken = broken_promises(&overlay, "lake").await;

    let names: Vec<_> = broken.iter().map(|promise| promise.name).collect();
    assert_eq!(
        names,
        [
            "put_new",
            "racing_put_new",
            "put_if",
            "racing_put_if",
            "uploads",
            "aborted_uploads"
        ]
    );
    for promise in broken {
        assert!(
            promise.evidence.starts_with("a dry run cannot write"),
            "{promise:?}"
        );
    }
}
