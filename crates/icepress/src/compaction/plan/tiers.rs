//! Chooses which of a partition's small files are merged under the economical rules.
//!
//! To merge them all in every run would write a byte once for each run that its file stays small.
//! Here, as in an LSM tree, a byte is written again only when its file grows severalfold by that.
//! The files are lined up by size, and a rule takes some number of the smallest:
//!
//! 1. All of them, once they fill a file of the target size.
//! 2. A *tier*: at least `min-input-files`, which together are several times the largest of them.
//! 3. As many as must go to leave `max-small-files`, or more if that gives more growth.
//! 4. In a partition that has gone quiet, a *last merge* of all that are not far larger than the
//!    rest. Its files take part in no other last merge, or slow writers would cause one each time.

use super::select::{Candidate, TierChoice};
use crate::compaction::model::{OutputName, Settings, Tiers};

/// A tier's size is at least this multiple of its largest file's.
const TIER_GROWTH: f64 = 4.0;
/// Under a low `min-input-files`, that multiple is this share of the count, so that so many files
/// of about one size still make a tier.
const GROWTH_PER_FILE: f64 = 0.8;
/// A last merge takes no file that is more than this multiple of all its other files together.
const MAX_LAST_MERGE_RATIO: u64 = 32;

/// The files that are rewritten whatever the rules here choose, and that small files can join.
#[derive(Clone, Copy, Default)]
struct Required {
    files: usize,
    bytes: u64,
}

/// Makes a [`TierChoice`] for each small file of a partition that has no other reason to be
/// rewritten.
pub(super) fn choose(
    candidates: &mut [Candidate],
    settings: &Settings,
    tiers: Tiers,
    is_quiet: bool,
) {
    let mut required = Required::default();
    let mut small = Vec::new();
    for candidate in candidates {
        if candidate.qualifies_alone {
            required.files += 1;
            required.bytes += candidate.live_bytes;
        } else if settings.is_too_small(&candidate.entry.file) {
            small.push(candidate);
        }
    }
    small.sort_by_key(|file| file.live_bytes);

    let sizes: Vec<u64> = small.iter().map(|file| file.live_bytes).collect();
    let totals = running_totals(&sizes, required);
    let mut count = 0;
    if totals.last() > Some(&settings.target_file_size) {
        count = sizes.len();
    } else if required.files > 0 || has_new_arrival(&small) {
        count = largest_tier(&sizes, required, settings);
    }

    let files_left = sizes.len() - count + usize::from(count + required.files > 0);
    let max_files = tiers.max_small_files as usize;
    if files_left > max_files {
        count = cheapest_merge(&sizes, required, sizes.len() + 1 - max_files);
    }

    for (place, file) in small.iter_mut().enumerate() {
        file.tier = Some(if place < count {
            TierChoice::Merged
        } else {
            TierChoice::Waits
        });
    }
    if is_quiet {
        add_last_merge(small, required);
    }
}

/// Whether a file came of a partition's last merge.
pub(super) fn is_of_last_merge(file: &Candidate) -> bool {
    OutputName::of(&file.entry.file.path).is_some_and(|name| name.is_of_last_merge())
}

/// For each size, the bytes of the required files, that file and all before it.
fn running_totals(sizes: &[u64], required: Required) -> Vec<u64> {
    let add = |total: &mut u64, size: &u64| {
        *total = total.saturating_add(*size);
        Some(*total)
    };
    sizes.iter().scan(required.bytes, add).collect()
}

/// Whether a writer has added one of these files since icepress last did. A merge can complete a
/// tier, and that then waits for the next arrival, so that a second run has nothing to do.
fn has_new_arrival(files: &[&mut Candidate]) -> bool {
    let newest = |is_ours: bool| {
        let is_wanted =
            |file: &&&mut Candidate| OutputName::of(&file.entry.file.path).is_some() == is_ours;
        files.iter().filter(is_wanted).map(|it| it.age_rank).max()
    };
    // Files whose snapshots have expired all have one rank, and an expiry is no arrival.
    newest(false) > newest(true)
}

/// The most files, from the smallest on, that make a tier.
fn largest_tier(sizes: &[u64], required: Required, settings: &Settings) -> usize {
    let min_files = settings.min_files_to_merge() as usize;
    let growth = TIER_GROWTH.min(GROWTH_PER_FILE * min_files as f64);
    let totals = running_totals(sizes, required);

    let is_tier = |&count: &usize| {
        let has_enough_files = count >= min_files || required.files > 0;
        has_enough_files && totals[count - 1] as f64 >= growth * sizes[count - 1] as f64
    };
    (1..=sizes.len()).rev().find(is_tier).unwrap_or(0)
}

/// The number of files, from the smallest on and at least `min_count`, whose merge makes the
/// largest of them grow most.
fn cheapest_merge(sizes: &[u64], required: Required, min_count: usize) -> usize {
    let totals = running_totals(sizes, required);
    let growth = |count: usize| totals[count - 1] as f64 / sizes[count - 1].max(1) as f64;
    (min_count..=sizes.len())
        .max_by(|&a, &b| growth(a).total_cmp(&growth(b)))
        .unwrap_or(0)
}

/// Adds the files of a last merge to those that are merged. They come in the order of their sizes.
fn add_last_merge(mut files: Vec<&mut Candidate>, required: Required) {
    files.retain(|file| file.tier == Some(TierChoice::Merged) || !is_of_last_merge(file));
    let sizes: Vec<u64> = files.iter().map(|file| file.live_bytes).collect();
    let totals = running_totals(&sizes, required);

    let is_worthwhile = |&count: &usize| {
        let others = totals[count - 1].saturating_sub(sizes[count - 1]);
        count + required.files > 1 && sizes[count - 1] / MAX_LAST_MERGE_RATIO <= others
    };
    let count = (1..=sizes.len()).rev().find(is_worthwhile).unwrap_or(0);
    for file in &mut files[..count] {
        file.tier = Some(TierChoice::Merged);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compaction::plan::samples::{candidates, settings};

    const TARGET: u64 = 1_000_000;

    fn merged_of(mut files: Vec<Candidate>, options: &[(&str, &str)], is_quiet: bool) -> Vec<u64> {
        let mut all_options = vec![
            ("rules", "economical"),
            ("target-file-size-bytes", "1000000"),
        ];
        all_options.extend(options);
        let settings = settings(&all_options);
        choose(&mut files, &settings, settings.tiers.unwrap(), is_quiet);

        files.retain(|file| file.tier == Some(TierChoice::Merged));
        files.iter().map(Candidate::bytes).collect()
    }

    fn merged(sizes: &[u64]) -> Vec<u64> {
        merged_of(candidates(sizes), &[], false)
    }

    #[test]
    fn a_tier_has_min_input_files_of_like_size() {
        assert_eq!(merged(&[100; 4]), [0; 0]);
        assert_eq!(merged(&[100; 5]), [100; 5]);

        let options = [("min-input-files", "2")];
        assert_eq!(
            merged_of(candidates(&[100, 70]), &options, false),
            [100, 70]
        );
        assert_eq!(merged_of(candidates(&[100, 50]), &options, false), [0; 0]);
    }

    #[test]
    fn new_files_do_not_pull_in_a_far_larger_one() {
        assert_eq!(merged(&[500_000, 100, 100, 100, 100, 100]), [100; 5]);
        assert_eq!(merged(&[500_000, 100, 100, 100, 100]), [0; 0]);
    }

    #[test]
    fn a_merge_that_completes_the_next_tier_takes_that_too() {
        let sizes = [500, 500, 500, 100, 100, 100, 100, 100];
        assert_eq!(merged(&sizes), sizes);
    }

    #[test]
    fn files_that_fill_the_target_are_all_merged() {
        assert_eq!(merged(&[700_000, 300_000]), [0; 0]);
        assert_eq!(merged(&[700_000, 300_000, 1]), [700_000, 300_000, 1]);
    }

    #[test]
    fn too_many_small_files_are_merged_where_they_are_most_alike() {
        let sizes = [10, 100, 1000, 1100, 10_000, 100_000];
        assert_eq!(merged(&sizes), [0; 0]);

        let options = [("max-small-files", "5")];
        let chosen = merged_of(candidates(&sizes), &options, false);
        assert_eq!(chosen, [10, 100, 1000, 1100]);
    }

    #[test]
    fn smaller_files_join_one_that_is_rewritten_anyway() {
        let mut files = candidates(&[9000, 3000, 100_000]);
        files[0].qualifies_alone = true;
        assert_eq!(merged_of(files, &[], false), [3000]);
    }

    #[test]
    fn a_tier_that_icepress_completed_waits_for_the_next_arrival() {
        let tier_with_own_file = |age_rank| {
            let mut files = candidates(&[100; 5]);
            files[0].age_rank = 1;
            files[4].entry.file.path = "/t/icepress-a-3e8-00000.parquet".to_owned();
            files[4].age_rank = age_rank;
            merged_of(files, &[], false)
        };
        assert_eq!(tier_with_own_file(2), [0; 0]);
        assert_eq!(tier_with_own_file(1), [0; 0]);
        assert_eq!(tier_with_own_file(0), [100; 5]);
    }

    #[test]
    fn a_quiet_partition_has_a_last_merge_of_all_that_is_not_far_larger() {
        let last_merge = |sizes: &[u64]| merged_of(candidates(sizes), &[], true);
        assert_eq!(last_merge(&[3000, 100]), [3000, 100]);
        assert_eq!(last_merge(&[300_000, 3000, 100]), [3000, 100]);
        assert_eq!(last_merge(&[100]), [0; 0]);
    }

    #[test]
    fn the_file_of_a_last_merge_has_no_second_one() {
        let mut files = candidates(&[3000, 1000, 100]);
        files[0].entry.file.path = "/t/icepress-a-last-3e8-00000.parquet".to_owned();
        assert_eq!(merged_of(files, &[], true), [1000, 100]);
    }

    #[test]
    fn a_month_of_appends_writes_a_byte_a_few_times_and_leaves_few_files() {
        let mut sizes = Vec::new();
        let mut arrived = 0;
        let mut written = 0;
        for hour in 0..720 {
            for commit in 0..6 {
                let size = TARGET / 600 + (hour * 37 + commit * 101) % 200 - 100;
                sizes.push(size);
                arrived += size;
            }

            sizes.sort_unstable();
            let count = merged(&sizes).len();
            let new_size: u64 = sizes.drain(..count).sum();
            written += new_size;
            if count > 0 && new_size < TARGET / 4 * 3 {
                sizes.push(new_size);
            }
            assert!(sizes.len() <= 6, "hour {hour}: {sizes:?}");
        }
        assert!(written < 5 * arrived, "{written} for {arrived}");
    }
}
