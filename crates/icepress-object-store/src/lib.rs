//! Google Cloud Storage and Azure Storage for icepress.
//!
//! [`with_routes`] adds them to a [`StoreRouter`](icepress::StoreRouter). Each is a Cargo feature,
//! `gcs` and `azure`, and at least one of the two is needed.
//!
//! ```
//! use std::sync::Arc;
//! use icepress::{Context, Properties, StoreRouter};
//!
//! let properties = Properties::default().with("adls.account-name", "lake");
//! let store = icepress_object_store::with_routes(StoreRouter::default(), &properties, None);
//! let context = Context::new(Arc::new(store));
//! ```

// The parts, from the bottom up:
//
// - `failure` says why a request failed, and `transport` is the HTTP client.
// - `service` is what the two clouds each supply. `gcs` and `azure` make one from properties.
// - `bucket` sends requests to a service, and `buckets` keeps one for each set of credentials.
// - `key` says which keys can be named. `object`, `upload` and `listing` are the requests.
// - `store` is the `Store` that is made of them.
//
// `object_store` finds credentials, signs, reads and writes. Listings and deletions are requests of
// our own. Its listings give the folder marker `a/` as the file `a`, and fail on a key such as
// `a//b`. On Azure it deletes only in batches, which are authorised for a whole container, whereas
// catalogs vend tokens for one table's folder.
//
// Two rules hold throughout. A key is never taken for another. No token or key reaches an error.
#[cfg(feature = "azure")]
mod azure;
mod bucket;
mod buckets;
mod failure;
#[cfg(feature = "gcs")]
mod gcs;
mod key;
mod listing;
mod object;
mod service;
mod store;
mod transport;
mod upload;

pub use store::with_routes;
