//! Decides whether a column chunk is worth its dictionary.
//!
//! A dictionary costs most on its first pages, and whether it will repay that depends on how many
//! follow. So pages are held back until it has, or until it is clear that it will not.
//!
//! A codec finds many of the repeats that a dictionary does. So unless the dictionary is small,
//! sizes are compared after compression, at rates that are measured on a sample.

use std::mem;

use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::Result;

use crate::chunk::UncompressedPage;
use crate::compress::compress;
use crate::hybrid;
use crate::values::Values;

/// This limit bounds the memory of a column whose values are no wider than their indices.
const MAX_HELD_VALUES: usize = 1 << 19;
/// Held levels are not compressed, and a column of nulls in a list has plenty.
const MAX_HELD_LEVEL_BYTES: usize = 128 << 10;
/// Fewer values than this say too little about how often a column repeats itself.
const MIN_SAMPLE_VALUES: usize = 10_000;
/// A column hardly repeats itself if at least this percentage of its values are distinct.
const MOSTLY_DISTINCT_PERCENT: usize = 98;
/// A dictionary is small if each of its entries is used this often on average. Readers filter by a
/// small one quickly, so it is kept whatever the codec would make of the values.
const USES_OF_SMALL_DICTIONARY: usize = 16;
/// The most that is compressed, in each form, to measure the rates.
const SAMPLE_BYTES: usize = 128 << 10;

/// The first pages of a chunk, while their encoding is not yet known.
#[derive(Default)]
pub(crate) struct DictionaryTrial {
    pages: Vec<HeldPage>,
    rows: usize,
    values: usize,
    level_bytes: usize,
    index_bits: usize,
    /// The size of the values that the held indices stand for.
    plain_bytes: usize,
    /// The size of the held pages' splices.
    splice_bytes: usize,
    rates: Option<Rates>,
}

/// The compressed bytes that one value takes in each form.
#[derive(Clone, Copy)]
struct Rates {
    as_plain: f64,
    as_index: f64,
    as_entry: f64,
    /// How many values were held when these were measured.
    measured_at: usize,
}

/// A page whose values will be written either as indices or plain.
pub(crate) struct HeldPage {
    /// The page, whose body has only the levels so far.
    pub page: UncompressedPage,
    pub indices: Vec<u32>,
    /// The bits that each index would take.
    pub index_width: usize,
}

/// How the held pages are to be encoded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Dictionary,
    Plain,
}

impl DictionaryTrial {
    /// Holds back a page. `plain_bytes` is the size of the values that its indices stand for.
    pub(crate) fn hold(&mut self, held: HeldPage, plain_bytes: usize) {
        self.rows += held.page.rows;
        self.values += held.indices.len();
        self.level_bytes += held.page.body.len();
        self.index_bits += held.indices.len() * held.index_width;
        self.plain_bytes += plain_bytes;
        if let Some(splice) = &held.page.splice {
            self.splice_bytes += splice.page.bytes.len();
        }
        self.pages.push(held);
    }

    /// Decides on a dictionary of `entries` that can take more pages, unless it is too early to.
    pub(crate) fn early_verdict(
        &mut self,
        entries: &Values<Vec<u8>>,
        codec: Compression,
    ) -> Result<Option<Verdict>> {
        if self.saves_space(entries, codec)? {
            return Ok(Some(Verdict::Dictionary));
        }

        let hardly_repeats =
            self.is_telling() && entries.len() * 100 >= self.values * MOSTLY_DISTINCT_PERCENT;
        let can_never_pay = self.rates.is_some_and(|it| it.as_index >= it.as_plain);
        if hardly_repeats || can_never_pay || self.values >= MAX_HELD_VALUES {
            return Ok(Some(Verdict::Plain));
        }

        // Later values may yet repeat, as in a column that older files lack.
        let has_many_nulls = self.level_bytes >= MAX_HELD_LEVEL_BYTES;
        Ok(has_many_nulls.then_some(Verdict::Dictionary))
    }

    /// Decides on a dictionary of `entries` that will take no more pages.
    pub(crate) fn final_verdict(
        &mut self,
        entries: &Values<Vec<u8>>,
        codec: Compression,
    ) -> Result<Verdict> {
        if self.saves_space(entries, codec)? {
            Ok(Verdict::Dictionary)
        } else {
            Ok(Verdict::Plain)
        }
    }

    /// Whether enough values have been held for the verdict to say something of later chunks.
    pub(crate) fn is_telling(&self) -> bool {
        self.values >= MIN_SAMPLE_VALUES
    }

    /// Ends the trial, and returns the held pages.
    pub(crate) fn release(&mut self) -> Vec<HeldPage> {
        mem::take(self).pages
    }

    pub(crate) fn rows(&self) -> usize {
        self.rows
    }

    /// The size of the held pages if they keep their indices.
    pub(crate) fn bytes(&self) -> usize {
        self.level_bytes + self.index_bits / 8
    }

    pub(crate) fn memory(&self) -> usize {
        let indices = size_of::<u32>() * self.values;
        let pages = size_of::<HeldPage>() * self.pages.capacity();
        self.level_bytes + self.splice_bytes + indices + pages
    }

    fn saves_space(&mut self, entries: &Values<Vec<u8>>, codec: Compression) -> Result<bool> {
        if entries.bytes().len() + self.index_bits / 8 >= self.plain_bytes {
            return Ok(false);
        }
        let is_small = entries.len() * USES_OF_SMALL_DICTIONARY <= self.values;
        if is_small || !self.is_telling() || codec == Compression::UNCOMPRESSED {
            return Ok(true);
        }

        // Indices widen as the dictionary grows, so the rates do not hold for long.
        let rates = match self.rates {
            Some(rates) if self.values < 2 * rates.measured_at => rates,
            _ => self.measure(entries, codec)?,
        };
        self.rates = Some(rates);

        let values = self.values as f64;
        let with_dictionary = entries.len() as f64 * rates.as_entry + values * rates.as_index;
        Ok(with_dictionary < values * rates.as_plain)
    }

    /// Compresses the last values in both forms, and the last entries.
    fn measure(&self, entries: &Values<Vec<u8>>, codec: Compression) -> Result<Rates> {
        let codec = match codec {
            Compression::ZSTD(_) => Compression::ZSTD(ZstdLevel::try_new(1)?),
            other => other,
        };
        let rate = |sample: &[u8], values: usize| {
            compress(codec, sample, |stored| stored.len() as f64 / values as f64)
        };
        let sample_values = (SAMPLE_BYTES * self.values / self.plain_bytes).max(1);

        let held = self
            .pages
            .iter()
            .rev()
            .flat_map(|it| it.indices.iter().rev());
        let mut indices: Vec<u32> = held.take(sample_values).copied().collect();
        indices.reverse();
        let mut encoded = Vec::new();
        hybrid::encode(
            &indices,
            hybrid::bit_width(entries.len() as u32),
            &mut encoded,
        );
        let mut plain = Values::new(entries.width());
        plain.gather(entries, &indices);

        let last_entries = entries.len().saturating_sub(sample_values)..entries.len();
        let entry_bytes = &entries.bytes()[entries.byte_range(last_entries.clone())];
        Ok(Rates {
            as_plain: rate(plain.bytes(), indices.len())?,
            as_index: rate(&encoded, indices.len())?,
            as_entry: rate(entry_bytes, last_entries.len())?,
            measured_at: self.values,
        })
    }
}
