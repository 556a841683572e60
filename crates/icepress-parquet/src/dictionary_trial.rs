//! Decides whether a column chunk is worth its dictionary.
//!
//! A dictionary costs most on its first pages, and whether it will repay that depends on how many
//! follow. So pages are held back until it has, or until it is clear that it will not. Sizes are
//! compared before compression.

use std::mem;

use crate::chunk::UncompressedPage;
use crate::values::Values;

/// This limit bounds the memory of a column whose values are no wider than their indices.
const MAX_HELD_VALUES: usize = 1 << 19;
/// Held levels are not compressed, and a column of nulls in a list has plenty.
const MAX_HELD_LEVEL_BYTES: usize = 128 << 10;
/// Fewer values than this say too little about how often a column repeats itself.
const MIN_SAMPLE_VALUES: usize = 10_000;
/// A column hardly repeats itself if at least this percentage of its values are distinct.
const MOSTLY_DISTINCT_PERCENT: usize = 98;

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
        self.pages.push(held);
    }

    /// Decides on a dictionary of `entries` that can take more pages, unless it is too early to.
    pub(crate) fn early_verdict(&self, entries: &Values<Vec<u8>>) -> Option<Verdict> {
        if self.saves_space(entries) {
            return Some(Verdict::Dictionary);
        }

        let hardly_repeats = self.values >= MIN_SAMPLE_VALUES
            && entries.len() * 100 >= self.values * MOSTLY_DISTINCT_PERCENT;
        if hardly_repeats || self.values >= MAX_HELD_VALUES {
            return Some(Verdict::Plain);
        }

        if self.level_bytes >= MAX_HELD_LEVEL_BYTES {
            // Later values may yet repeat, as in a column that older files lack.
            return Some(Verdict::Dictionary);
        }
        None
    }

    /// Decides on a dictionary of `entries` that will take no more pages.
    pub(crate) fn final_verdict(&self, entries: &Values<Vec<u8>>) -> Verdict {
        if self.saves_space(entries) {
            Verdict::Dictionary
        } else {
            Verdict::Plain
        }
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
        self.level_bytes + indices + pages
    }

    fn saves_space(&self, entries: &Values<Vec<u8>>) -> bool {
        entries.bytes().len() + self.index_bits / 8 < self.plain_bytes
    }
}
