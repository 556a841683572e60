//! Chooses the zstd level that a column's pages are worth.
//!
//! The higher levels gain nothing on packed indices, on most numbers and on some text. So now and
//! then a page is compressed at the lowest levels too, as a trial. The first level that comes
//! within 2% stands in for the level that was requested.

use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::Result;

use crate::compress::compress;

/// The first pages of a dictionary are unlike the rest, and a column of fewer pages than this would
/// not repay a trial.
const PAGES_BEFORE_TRIAL: usize = 4;
/// How long the choice of a lower level holds. It is checked sooner than the choice of the
/// requested level, because it can cost space.
const PAGES_AT_LOWER_LEVEL: usize = 64;
/// How long the choice of the requested level holds.
const PAGES_AT_REQUESTED_LEVEL: usize = 256;
/// A trial compresses this much of a page's end. A shorter sample misleads, since zstd's levels
/// mean other things for short inputs.
const SAMPLE_BYTES: usize = 1 << 20;
/// The levels that may stand in for a higher one, in the order in which they are tried.
const LOWER_LEVELS: [i32; 2] = [1, 2];
/// The most that a lower level may make of a sample, in percent of what the requested level makes.
const MAX_SIZE_PERCENT: usize = 102;

/// Chooses the level for each page of one column. A codec other than zstd is left as it is.
#[derive(Clone, Copy)]
pub(crate) struct ZstdLevelChooser {
    requested: Compression,
    chosen: Compression,
    last_encoding: Option<Encoding>,
    pages_until_trial: usize,
}

impl ZstdLevelChooser {
    pub(crate) fn new(requested: Compression) -> Self {
        Self {
            requested,
            chosen: requested,
            last_encoding: None,
            pages_until_trial: PAGES_BEFORE_TRIAL,
        }
    }

    /// Returns the codec and level for the column's next page.
    pub(crate) fn choose(&mut self, encoding: Encoding, body: &[u8]) -> Result<Compression> {
        let encoding_has_changed = self.last_encoding.is_some_and(|last| last != encoding);
        self.last_encoding = Some(encoding);

        if encoding_has_changed || self.pages_until_trial == 0 {
            let sample = &body[body.len().saturating_sub(SAMPLE_BYTES)..];
            self.chosen = lowest_adequate_level(self.requested, sample)?;
            self.pages_until_trial = if self.chosen == self.requested {
                PAGES_AT_REQUESTED_LEVEL
            } else {
                PAGES_AT_LOWER_LEVEL
            };
        }

        self.pages_until_trial -= 1;
        Ok(self.chosen)
    }
}

/// Returns the lowest level that compresses `sample` nearly as well as `requested` does.
fn lowest_adequate_level(requested: Compression, sample: &[u8]) -> Result<Compression> {
    let Compression::ZSTD(requested_level) = requested else {
        return Ok(requested);
    };
    let requested_level = requested_level.compression_level();
    if requested_level <= LOWER_LEVELS[0] {
        return Ok(requested);
    }

    let requested_size = compressed_size(requested, sample)?;
    for level in LOWER_LEVELS {
        if level >= requested_level {
            break;
        }
        let lower = Compression::ZSTD(ZstdLevel::try_new(level)?);
        if compressed_size(lower, sample)? * 100 <= requested_size * MAX_SIZE_PERCENT {
            return Ok(lower);
        }
    }
    Ok(requested)
}

fn compressed_size(codec: Compression, sample: &[u8]) -> Result<usize> {
    compress(codec, sample, |compressed| compressed.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn zstd(level: i32) -> Compression {
        Compression::ZSTD(ZstdLevel::try_new(level).unwrap())
    }

    /// Bytes that do not compress, from a linear congruential generator.
    fn noise(seed: u64, length: usize) -> Vec<u8> {
        let step = |state: u64| {
            state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1)
        };
        let mut state = step(seed);
        let mut bytes = Vec::new();
        for _ in 0..length {
            state = step(state);
            bytes.push((state >> 56) as u8);
        }
        bytes
    }

    /// Phrases that repeat too far apart for a small table of matches.
    fn phrases() -> Vec<u8> {
        let mut text = Vec::new();
        for pair in noise(0, 120_000).chunks(2) {
            let seed_of_13_bits = (u64::from(pair[0]) << 5) | u64::from(pair[1] >> 3);
            text.extend(noise(seed_of_13_bits, 5));
        }
        text
    }

    #[test]
    fn a_lower_level_stands_in_only_while_it_loses_next_to_nothing() {
        let noise = noise(1, 9000);
        let phrases = phrases();
        let mut chooser = ZstdLevelChooser::new(zstd(9));
        let mut last_of = |pages: usize, encoding: Encoding, body: &[u8]| {
            for _ in 1..pages {
                chooser.choose(encoding, body).unwrap();
            }
            chooser.choose(encoding, body).unwrap()
        };

        assert_eq!(
            last_of(PAGES_BEFORE_TRIAL, Encoding::PLAIN, &noise),
            zstd(9)
        );
        assert_eq!(last_of(1, Encoding::PLAIN, &noise), zstd(1));
        assert_eq!(
            last_of(PAGES_AT_LOWER_LEVEL, Encoding::PLAIN, &phrases),
            zstd(9)
        );
        assert_eq!(last_of(1, Encoding::RLE_DICTIONARY, &noise), zstd(1));
    }

    #[test]
    fn another_codec_is_left_as_it_is() {
        let chosen = lowest_adequate_level(Compression::SNAPPY, &phrases()).unwrap();
        assert_eq!(chosen, Compression::SNAPPY);
    }
}
