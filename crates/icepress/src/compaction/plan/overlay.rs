//! Tells whether sorting a group makes an *overlay*: files that lie on top of more rows than they
//! have.
//!
//! Under the economical rules, new rows wait a long time before they are sorted into the files
//! beneath them. A query on a narrow range of keys must meanwhile read a row group of each overlay,
//! so an overlay's row groups are made small.

use crate::compaction::sort::KeyRange;

/// The most files of a group, and of those that stay, from which the rows beneath are estimated.
const SAMPLED_OF_GROUP: usize = 16;
const SAMPLED_OF_STAYING: usize = 1000;

/// Whether the files that stay have more rows within the group's range than the group has.
pub(super) fn is_overlay(group: &[&KeyRange], staying: &[&KeyRange]) -> bool {
    let group_step = group.len().div_ceil(SAMPLED_OF_GROUP).max(1);
    let staying_step = staying.len().div_ceil(SAMPLED_OF_STAYING).max(1);

    let mut rows_beneath = 0.0;
    for file in staying.iter().step_by(staying_step) {
        let members = group.iter().step_by(group_step);
        let overlaps = members.filter_map(|member| file.overlap(member));
        let covered_share = overlaps.map(|(own, _)| own).fold(0.0, f64::max);
        rows_beneath += covered_share * file.rows as f64 * staying_step as f64;
    }

    let rows: u64 = group.iter().map(|file| file.rows).sum();
    rows_beneath > rows as f64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compaction::plan::cluster::key_ranges;
    use crate::compaction::plan::samples::{candidates_between, settings};

    /// Each file has the same number of rows.
    fn lies_on_top(group: &[(i64, i64)], staying: &[(i64, i64)]) -> bool {
        let settings = settings(&[("sort-order", "id")]);
        let group = candidates_between(group, &settings);
        let staying = candidates_between(staying, &settings);
        is_overlay(&key_ranges(&group), &key_ranges(&staying))
    }

    #[test]
    fn a_group_is_an_overlay_only_on_more_rows_than_it_has() {
        let staying = [(0, 99), (100, 199), (200, 299)];
        assert!(lies_on_top(&[(0, 299); 2], &staying));
        assert!(!lies_on_top(&[(0, 299); 3], &staying));
        assert!(!lies_on_top(&[(0, 299)], &[]));
    }

    #[test]
    fn only_the_rows_within_its_range_count() {
        let staying = [(0, 99), (100, 199), (200, 299)];
        assert!(!lies_on_top(&[(300, 399)], &staying));
        assert!(!lies_on_top(&[(180, 220)], &staying));
        assert!(lies_on_top(&[(120, 280)], &staying));
    }

    #[test]
    fn a_sample_of_many_files_stands_for_them_all() {
        let staying: Vec<_> = (0..5000).map(|at| (at * 10, at * 10 + 9)).collect();
        assert!(lies_on_top(&[(0, 50_000); 4000], &staying));
        assert!(!lies_on_top(&[(0, 50_000); 6000], &staying));
    }
}
