//! Iceberg's REST catalog for icepress.
//!
//! [`RestCatalog`] is opened from [`Properties`](icepress::Properties). Its server writes the
//! metadata, so a commit is a request and not a file. This crate does not use the AWS SDK: SigV4
//! comes from a [`Signer`], such as the one in `icepress-aws`.

// The parts, from the bottom up:
//
// - `clock` and `http` tell the time, and send one request once. `certificates` says whom it
//   trusts, and `redirect` where it may be sent next.
// - `urls` builds the protocol's URLs, and `answer` reads the answer to loading a table.
// - `token` and `signer` authorise a request.
// - `client` puts these together, repeats reads, and words failures.
// - `vended` keeps storage credentials, and `commit` changes a table.
// - `listing` finds tables, and `loader` asks where each keeps its files.
// - `catalog` is the `Catalog` that is made of them.
//
// Two rules hold throughout. A commit is sent again only after the server has refused its token,
// or has redirected it. No header, token or key reaches a log or an error.
mod answer;
mod catalog;
mod certificates;
mod client;
mod clock;
mod commit;
mod http;
mod listing;
mod loader;
mod redirect;
mod signer;
mod token;
mod urls;
mod vended;
mod webhook;

pub use catalog::RestCatalog;
#[doc(hidden)]
pub use certificates::{PrivateAuthorities, UNTRUSTED_REMEDY, is_certificate_refusal};
#[doc(hidden)]
pub use clock::sleep;
pub use signer::{Signer, UnsignedRequest};
pub use vended::VendedCredentials;
#[doc(hidden)]
pub use webhook::post_json;
