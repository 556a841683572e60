//! Decides whether a column chunk is worth its dictionary.
//!
//! A dictionary costs most on its first pages, and whether it will repay that depends on how many follow. So pages
//! are held back until it has, or until it is clear that it will not. Sizes are compared before compression.

use crate::chunk::RawPage;
use crate::values::Values;

/// Bounds the memory of a column whose values are no wider than their indices.
const MAX_HELD_VALUES: usize = 1 << 19;
/// Held levels are not compressed, and a column of nulls in a list has plenty.
const MAX_HELD_LEVEL_BYTES: usize = 128 << 10;
/// Fewer say too little about how often a column repeats itself.
const TELLING_VALUES: usize = 10_000;

/// The first pages of a chunk, while their encoding is not yet known.
#[derive(Default)]
pub(crate) struct DictionaryTrial {
    pages: Vec<HeldPage>,
    rows: usize,
    values: usize,
    level_bytes: usize,
    index_bits: usize,
    plain_bytes: usize,
}

pub(crate) struct HeldPage {
    /// Its body has only the levels so far.
    pub page: RawPage,
    pub indices: Vec<u32>,
    pub index_width: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Dictionary,
    Plain,
}

impl DictionaryTrial {
    /// `plain_bytes` is the size of the values that the page's indices stand for.
    pub(crate) fn hold(&mut self, held: HeldPage, plain_bytes: usize) {
        self.rows += held.page.rows;
        self.values += held.indices.len();
        self.level_bytes += held.page.body.len();
        self.index_bits += held.indices.len() * held.index_width;
        self.plain_bytes += plain_bytes;
        self.pages.push(held);
    }

    /// There is always one if the dictionary can take no more pages.
    pub(crate) fn verdict(&self, entries: &Values<Vec<u8>>, takes_more: bool) -> Option<Verdict> {
        if entries.bytes().len() + self.index_bits / 8 < self.plain_bytes {
            return Some(Verdict::Dictionary);
        }
        let hardly_repeats =
            self.values >= TELLING_VALUES && entries.len() * 100 >= self.values * 98;
        if !takes_more || hardly_repeats || self.values >= MAX_HELD_VALUES {
            return Some(Verdict::Plain);
        }
        // Later values may yet repeat, as in a column that older files lack.
        (self.level_bytes >= MAX_HELD_LEVEL_BYTES).then_some(Verdict::Dictionary)
    }

    pub(crate) fn release(&mut self) -> Vec<HeldPage> {
        std::mem::take(self).pages
    }

    pub(crate) fn rows(&self) -> usize {
        self.rows
    }

    /// The size of the pages if they keep their indices.
    pub(crate) fn bytes(&self) -> usize {
        self.level_bytes + self.index_bits / 8
    }

    pub(crate) fn memory(&self) -> usize {
        self.level_bytes + 4 * self.values + size_of::<HeldPage>() * self.pages.capacity()
    }
}
