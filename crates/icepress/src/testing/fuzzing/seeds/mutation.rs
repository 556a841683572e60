//! Damages an input in a way that depends only on a number, so that a failure can be repeated.

use twox_hash::XxHash64;

const MAX_EDITS: usize = 3;

/// `i32::MAX`, as an unsigned variable-length integer.
const HUGE_VARINT: &[u8] = &[0xff, 0xff, 0xff, 0xff, 0x07];

/// `i64::MAX`, as text.
const HUGE_NUMBER: &[u8] = b"9223372036854775807";

/// A piece of the seed that is put in another place is shorter than this.
const PIECE_LIMIT: usize = 12;

struct Random(u64);

impl Random {
    /// Draws a number that is less than `limit`, or zero if the limit is zero.
    fn below(&mut self, limit: usize) -> usize {
        self.0 = XxHash64::oneshot(self.0, b"next");
        self.0 as usize % limit.max(1)
    }
}

/// A copy of `seed` after a few edits, each of which puts something in the place of one byte.
pub(super) fn mutated(seed: &[u8], number: u64) -> Vec<u8> {
    let mut random = Random(number);
    let mut input = seed.to_vec();

    let edits = 1 + random.below(MAX_EDITS);
    for _ in 0..edits {
        let at = random.below(input.len());
        let piece_start = random.below(seed.len());
        let replacement = match random.below(5) {
            0 => vec![random.below(256) as u8],
            1 => HUGE_VARINT.to_vec(),
            2 => HUGE_NUMBER.to_vec(),
            3 => {
                let piece_end = seed.len().min(piece_start + random.below(PIECE_LIMIT));
                seed[piece_start..piece_end].to_vec()
            }
            _ => {
                let byte = input.get(at).copied().unwrap_or(0);
                let flipped_bit: u8 = 1 << random.below(8);
                vec![byte ^ flipped_bit]
            }
        };

        let end = input.len().min(at + 1);
        input.splice(at..end, replacement);
    }
    input
}
