//! Chooses the zstd level that a column's pages are worth.
//!
//! The higher levels gain nothing on packed indices, on most numbers and on some text. So now and then a page is
//! compressed at the lowest levels too, and the first that comes within 2% stands in for the level asked for.

use parquet::basic::{Compression, Encoding, ZstdLevel};

use crate::Result;
use crate::compress::compress;

/// The first pages of a dictionary are unlike the rest, and a column of fewer would not repay a trial.
const PAGES_BEFORE_TRIAL: usize = 4;
/// How long a verdict holds. One for a lower level is checked sooner, because it can cost space.
const PAGES_AT_LOWER_LEVEL: usize = 64;
const PAGES_AT_FULL_LEVEL: usize = 256;
/// A shorter sample misleads, since zstd's levels mean other things for short inputs.
const SAMPLE_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
pub(crate) struct ZstdLevelChooser {
    pub asked: Compression,
    chosen: Compression,
    encoding: Option<Encoding>,
    pages_to_trial: usize,
}

impl ZstdLevelChooser {
    pub(crate) fn new(asked: Compression) -> Self {
        Self {
            asked,
            chosen: asked,
            encoding: None,
            pages_to_trial: PAGES_BEFORE_TRIAL,
        }
    }

    /// The codec and level for the column's next page.
    pub(crate) fn for_page(&mut self, encoding: Encoding, body: &[u8]) -> Result<Compression> {
        let has_changed = self
            .encoding
            .replace(encoding)
            .is_some_and(|last| last != encoding);
        if has_changed || self.pages_to_trial == 0 {
            self.chosen = cheapest(self.asked, &body[body.len().saturating_sub(SAMPLE_BYTES)..])?;
            self.pages_to_trial = if self.chosen == self.asked {
                PAGES_AT_FULL_LEVEL
            } else {
                PAGES_AT_LOWER_LEVEL
            };
        }
        self.pages_to_trial -= 1;
        Ok(self.chosen)
    }
}

fn cheapest(asked: Compression, sample: &[u8]) -> Result<Compression> {
    let Compression::ZSTD(level) = asked else {
        return Ok(asked);
    };
    let (size, mut full_size) = (|codec| compress(codec, sample, <[u8]>::len), None);
    for lower in 1..level.compression_level().min(3) {
        let (lower, full) = (
            Compression::ZSTD(ZstdLevel::try_new(lower)?),
            full_size.map_or_else(|| size(asked), Ok)?,
        );
        if size(lower)? * 100 <= *full_size.insert(full) * 102 {
            return Ok(lower);
        }
    }
    Ok(asked)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn zstd(level: i32) -> Compression {
        Compression::ZSTD(ZstdLevel::try_new(level).unwrap())
    }

    fn noise(seed: u64) -> impl Iterator<Item = u8> {
        let next = |state: &u64| {
            Some(
                state
                    .wrapping_mul(6_364_136_223_846_793_005)
                    .wrapping_add(1),
            )
        };
        std::iter::successors(Some(seed), next)
            .skip(2)
            .map(|state| (state >> 56) as u8)
    }

    /// Phrases that repeat too far apart for a small table of matches.
    fn phrases() -> Vec<u8> {
        let seeds: Vec<u8> = noise(0).take(120_000).collect();
        let phrase = |seed: &[u8]| noise(u64::from(seed[0]) << 5 | u64::from(seed[1] >> 3)).take(5);
        seeds.chunks(2).flat_map(phrase).collect()
    }

    #[test]
    fn a_lower_level_stands_in_only_while_it_loses_next_to_nothing() {
        let (mut effort, noise, phrases) = (
            ZstdLevelChooser::new(zstd(9)),
            noise(1).take(9000).collect::<Vec<_>>(),
            phrases(),
        );
        let mut last_of = |pages, encoding, body: &[u8]| {
            (0..pages)
                .map(|_| effort.for_page(encoding, body).unwrap())
                .collect::<Vec<_>>()
                .pop()
                .unwrap()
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
        assert_eq!(
            cheapest(Compression::SNAPPY, &phrases()).unwrap(),
            Compression::SNAPPY
        );
    }
}
