//! The hash that names and pins things across invocations.

use sha2::{Digest, Sha256};

/// The SHA-256 of some text, in hex. Payloads and state folders hold it, so it must not change.
pub(crate) fn digest(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}
