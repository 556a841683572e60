//! Knows which data files keep which equality deletes alive.
//!
//! A *holder* is a data file to which an equality delete file may apply, and that is not known to
//! be clear of it. A delete file is *pinned* if one of its holders is not going to be examined, so
//! that examining the others would not retire it.

use crate::compaction::bookmark::Cleared;
use crate::data::deletes::{DeleteIndex, DeleteUnion, EqualitySubset};
use crate::spec::manifest::ManifestEntry;

/// What is known of the equality deletes of one snapshot.
pub(super) struct Holdings<'a> {
    index: &'a DeleteIndex,
    cleared: &'a Cleared,
    /// For each delete file, whether the cleared data files are clear of it.
    is_bookmarked: Vec<bool>,
    not_bookmarked: EqualitySubset,
    is_pinned: Vec<bool>,
    pinned_by_cleared: DeleteUnion<'a>,
    pinned_by_others: DeleteUnion<'a>,
}

/// The delete files that examining their holders would retire.
pub(super) struct Retirable<'a> {
    holdings: &'a Holdings<'a>,
    bookmarked: EqualitySubset,
    others: EqualitySubset,
}

impl<'a> Holdings<'a> {
    pub(super) fn new(index: &'a DeleteIndex, cleared: &'a Cleared) -> Self {
        let is_bookmarked = cleared.delete_files_of(index);
        let not_bookmarked = if cleared.is_empty() {
            EqualitySubset::default()
        } else {
            index.equality_subset(|number| !is_bookmarked[number])
        };
        Self {
            index,
            cleared,
            is_bookmarked,
            not_bookmarked,
            is_pinned: vec![false; index.entries.len()],
            pinned_by_cleared: DeleteUnion::new(index),
            pinned_by_others: DeleteUnion::new(index),
        }
    }

    pub(super) fn is_holder(&self, data: &ManifestEntry) -> bool {
        if self.cleared.has_data_file(data) {
            self.index.find_in(&self.not_bookmarked, data).is_some()
        } else {
            self.index.has_equality(data)
        }
    }

    /// Whether the cleared data files are clear of the delete file with this number.
    pub(super) fn is_bookmarked(&self, number: usize) -> bool {
        self.is_bookmarked[number]
    }

    /// Notes that a data file is not going to be examined.
    pub(super) fn pin(&mut self, data: &ManifestEntry) {
        let is_cleared = self.cleared.has_data_file(data);
        let union = if is_cleared {
            &mut self.pinned_by_cleared
        } else {
            &mut self.pinned_by_others
        };
        for number in union.more_equality(data) {
            if !(is_cleared && self.is_bookmarked[number]) {
                self.is_pinned[number] = true;
            }
        }
    }

    /// The delete files that nothing has pinned so far.
    pub(super) fn retirable(&self) -> Retirable<'_> {
        let unpinned = |is_bookmarked: bool| {
            self.index.equality_subset(|number| {
                !self.is_pinned[number] && self.is_bookmarked[number] == is_bookmarked
            })
        };
        Retirable {
            holdings: self,
            bookmarked: unpinned(true),
            others: unpinned(false),
        }
    }

    /// How many delete files that nothing has pinned apply to any of these data files.
    pub(super) fn count_retirable<'f>(
        &self,
        files: impl Iterator<Item = &'f ManifestEntry>,
    ) -> u64 {
        let mut union = DeleteUnion::new(self.index);
        let applicable = files.flat_map(|data| union.more_equality(data));
        applicable.filter(|&it| !self.is_pinned[it]).count() as u64
    }
}

impl Retirable<'_> {
    /// Whether a data file holds a delete file that can be retired.
    pub(super) fn is_held_by(&self, data: &ManifestEntry) -> bool {
        self.is_resumed_by(data) || self.holdings.index.find_in(&self.others, data).is_some()
    }

    /// Whether a data file belongs to the examination that the bookmark left unfinished. That is
    /// finished before another starts, so that it ends however many deletes arrive meanwhile.
    pub(super) fn is_resumed_by(&self, data: &ManifestEntry) -> bool {
        let Holdings { index, cleared, .. } = self.holdings;
        index.find_in(&self.bookmarked, data).is_some() && !cleared.has_data_file(data)
    }
}
