//! The first bytes of a sort key as a number, which decides most comparisons.

pub(super) const PREFIX_BYTES: usize = 16;

/// A key's first bytes as a number, padded with zeros. No key is the start of another, so the
/// padding decides nothing.
#[inline]
pub(super) fn prefix_of(key: &[u8]) -> u128 {
    let length = key.len().min(PREFIX_BYTES);
    let mut prefix = [0; PREFIX_BYTES];
    prefix[..length].copy_from_slice(&key[..length]);
    u128::from_be_bytes(prefix)
}
