//! The files of a rewrite that is no compaction, and how they are shared among chunks.

use std::collections::HashSet;

use super::pack::split;
use super::select::Candidate;
use crate::compaction::model::{OutputName, Purpose, Settings};
use crate::spec::manifest::DataFile;

/// What a caller wants rewritten, in the place of what the rules of compaction would choose.
pub(crate) struct Target {
    pub purpose: Purpose,
    /// The data files to rewrite. Those that are no longer live are passed over.
    pub paths: HashSet<String>,
}

/// Gives a file that is sorted, or not very small, a chunk of its own, since files that
/// were joined without sorting would span more keys. The others share chunks of up to the target size.
pub(super) fn keep_apart(
    candidates: Vec<Candidate>,
    settings: &Settings,
    max_files: usize,
) -> Vec<Vec<Candidate>> {
    let can_share =
        |it: &Candidate| settings.is_very_small(&it.entry.file) && !is_sorted(&it.entry.file);
    let (shared, apart): (Vec<_>, Vec<_>) = candidates.into_iter().partition(can_share);

    let mut lists = split(shared, settings.target_file_size, max_files);
    lists.extend(apart.into_iter().map(|candidate| vec![candidate]));
    lists
}

fn is_sorted(file: &DataFile) -> bool {
    let claims_order = file.sort_order_id.is_some_and(|id| id != 0);
    claims_order || OutputName::of(&file.path).is_some_and(|name| name.sorted.is_some())
}
