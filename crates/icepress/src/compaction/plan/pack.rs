//! Packs a partition's candidates into file groups, and judges which groups are worth rewriting.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};

use super::cluster::{self, RowsByFamily};
use super::select::{Candidate, EqualityWork, Objection, TierChoice};
use super::{overlay, tiers};
use crate::compaction::model::{OutputName, Settings};
use crate::report::{Report, SkipReason};
use crate::runtime::units::format_size;
use crate::spec::manifest::ManifestEntry;

const WELL_CLUSTERED: &str =
    "well sized, and overlapped too little to be worth sorting again (overlap-threshold)";
const SETTLED: &str = "one rewrite made these files for this same target-file-size-bytes, and \
                       another would make them again";
const NO_TIER: &str = "a small file is merged once there are enough of its size (min-input-files), \
                       or its partition has too many (max-small-files) or has gone quiet \
                       (last-merge-after)";
const ANOTHER_EXAMINATION: &str = "left for later, until older equality deletes are retired";

/// Files of one partition that are worth working on together.
pub(super) struct FileGroup {
    pub candidates: Vec<Candidate>,
    pub work: Work,
    /// Whether this is the last merge of a partition that has gone quiet.
    pub is_last_merge: bool,
    /// Whether sorting the group makes an [`overlay`].
    pub is_overlay: bool,
    /// The rows of each family of sorted files in the whole partition.
    pub rows_by_family: Arc<RowsByFamily>,
}

/// What is to be done with the files of a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Work {
    /// All of the files are rewritten.
    Rewrite,
    /// A file is rewritten only if an equality delete matches it. Otherwise it stays, and its
    /// position deletes may be merged.
    DeletesOnly,
}

impl FileGroup {
    pub(super) fn bytes(&self) -> u64 {
        self.candidates.iter().map(Candidate::bytes).sum()
    }

    /// Whether the rows of one of the group's files are read. For some, only their deletes are.
    pub(super) fn reads(&self, candidate: &Candidate) -> bool {
        self.work == Work::Rewrite || candidate.equality == EqualityWork::RewriteIfMatched
    }

    pub(super) fn files_to_read(&self) -> impl Iterator<Item = &ManifestEntry> {
        let to_read = self.candidates.iter().filter(|it| self.reads(it));
        to_read.map(|candidate| &candidate.entry)
    }
}

/// Packs one partition's candidates into groups. `report` is told of the files that are left out.
/// `is_quiet` says whether the partition is due for its last merge.
pub(super) fn file_groups(
    mut candidates: Vec<Candidate>,
    settings: &Settings,
    is_quiet: bool,
    report: &mut Report,
) -> Vec<FileGroup> {
    if let Some(tiers) = settings.tiers {
        tiers::choose(&mut candidates, settings, tiers, is_quiet);
    }
    // Rows that arrived together stay together.
    candidates.sort_by_key(|candidate| candidate.entry.sequence());
    let rows_by_family = Arc::new(cluster::rows_by_family(&cluster::key_ranges(&candidates)));

    // No group takes files from two of these lists.
    let mut lists = Vec::new();
    if settings.order.is_some() {
        lists = take_clusters(&mut candidates, settings, is_quiet);
    }
    let others: Vec<_> = candidates.extract_if(.., |it| !it.is_packable()).collect();
    let mut packable = candidates;
    if settings.tiers.is_some() {
        // A file that cannot be split further would otherwise be rewritten with every tier.
        let is_only_too_large = |it: &mut Candidate| {
            it.bytes() > settings.max_file_size && !it.qualifies_alone && !it.overlaps_badly
        };
        lists.push(packable.extract_if(.., is_only_too_large).collect());
    }
    lists.push(packable);

    let mut deletes_only = Vec::new();
    let mut pass_over = |candidates: Vec<Candidate>, reason: SkipReason, detail: &str| {
        for candidate in candidates {
            if candidate.has_deletes_to_merge {
                deletes_only.push(candidate);
                continue;
            }
            match candidate.equality {
                EqualityWork::RewriteIfMatched => deletes_only.push(candidate),
                EqualityWork::Later => {
                    candidate.skip(SkipReason::OverLimit, ANOTHER_EXAMINATION, report);
                }
                // The conversion reports on a file that is only a candidate for that.
                EqualityWork::Convert if !candidate.is_badly_sized => {}
                EqualityWork::Convert | EqualityWork::None => {
                    candidate.skip(reason, detail, report)
                }
            }
        }
    };
    let staying: Vec<_> = others
        .iter()
        .filter_map(|it| it.key_range.clone())
        .collect();
    let staying: Vec<_> = staying.iter().map(Arc::as_ref).collect();
    let is_overlay = |candidates: &[Candidate]| {
        settings.tiers.is_some() && overlay::is_overlay(&cluster::key_ranges(candidates), &staying)
    };

    let (waiting, well_sized) = others.into_iter().partition(|it| it.tier.is_some());
    pass_over(well_sized, SkipReason::WellClustered, WELL_CLUSTERED);
    pass_over(waiting, SkipReason::TooFewFiles, NO_TIER);

    let max_files = settings
        .max_file_group_files
        .map_or(usize::MAX, |count| count as usize);
    let mut groups = Vec::new();
    for list in lists {
        for candidates in split(list, settings.max_file_group_size, max_files) {
            let members: Vec<&Candidate> = candidates.iter().collect();
            match objection(&members, settings) {
                Some(Objection { reason, detail }) => pass_over(candidates, reason, &detail),
                None => groups.push(FileGroup {
                    is_overlay: is_overlay(&candidates),
                    candidates,
                    work: Work::Rewrite,
                    is_last_merge: is_quiet && settings.tiers.is_some(),
                    rows_by_family: rows_by_family.clone(),
                }),
            }
        }
    }

    if !deletes_only.is_empty() {
        groups.push(FileGroup {
            candidates: deletes_only,
            work: Work::DeletesOnly,
            is_last_merge: false,
            is_overlay: false,
            rows_by_family,
        });
    }
    groups
}

/// Splits candidates in their order, starting a new list whenever the next file would break a
/// limit. A file that is above `max_bytes` by itself gets a list of its own.
pub(super) fn split(
    candidates: Vec<Candidate>,
    max_bytes: u64,
    max_files: usize,
) -> Vec<Vec<Candidate>> {
    let mut lists: Vec<Vec<Candidate>> = Vec::new();
    let mut bytes_in_last: u64 = 0;
    for candidate in candidates {
        let bytes_with_it = bytes_in_last.saturating_add(candidate.bytes());
        if let Some(last) = lists.last_mut()
            && bytes_with_it <= max_bytes
            && last.len() < max_files
        {
            bytes_in_last = bytes_with_it;
            last.push(candidate);
        } else {
            bytes_in_last = candidate.bytes();
            lists.push(vec![candidate]);
        }
    }
    lists
}

/// Why files of these sizes are not worth rewriting together, if they are not.
pub(crate) fn size_objection(sizes: &[u64], settings: &Settings) -> Option<String> {
    let files = sizes.len() as u64;
    let bytes: u64 = sizes.iter().sum();

    let has_enough_files = files >= settings.min_files_to_merge();
    let has_enough_content = files > 1 && bytes > settings.target_file_size;
    let has_too_much_content = bytes > settings.max_file_size;
    if has_enough_files || has_enough_content || has_too_much_content {
        return None;
    }

    Some(format!(
        "a partition's small files are merged once there are {} (min-input-files) or they exceed \
         {} (target-file-size-bytes)",
        settings.min_files_to_merge(),
        format_size(settings.target_file_size)
    ))
}

/// Why these candidates are not worth rewriting as one group, if they are not.
fn objection(candidates: &[&Candidate], settings: &Settings) -> Option<Objection> {
    let is_needed_at_any_size = candidates
        .iter()
        .any(|candidate| candidate.qualifies_alone || candidate.overlaps_badly);
    if is_needed_at_any_size {
        return None;
    }

    let sizes: Vec<u64> = candidates
        .iter()
        .map(|candidate| candidate.bytes())
        .collect();
    let is_merged = |candidate: &&Candidate| candidate.tier == Some(TierChoice::Merged);
    let is_tier = candidates.len() > 1 && candidates.iter().any(is_merged);
    if !is_tier && let Some(detail) = size_objection(&sizes, settings) {
        return Some(Objection {
            reason: SkipReason::TooFewFiles,
            detail,
        });
    }

    if is_settled(candidates, settings) {
        return Some(Objection {
            reason: SkipReason::Settled,
            detail: SETTLED.to_owned(),
        });
    }
    None
}

/// Whether one rewrite made all of these files for this same target size. One row, or a footer, can
/// outweigh a very small target, and trying again would then give the same files for ever.
fn is_settled(candidates: &[&Candidate], settings: &Settings) -> bool {
    let mut names = candidates
        .iter()
        .map(|candidate| OutputName::of(&candidate.entry.file.path));
    let Some(first) = names.next().flatten() else {
        return false;
    };

    first.target_file_size == settings.target_file_size
        && names.all(|name| name.as_ref() == Some(&first))
}

/// Puts the candidates in key order, and marks those that overlap badly.
///
/// Each cluster with a well-sized file in it is taken out and returned, to be sorted by itself: a
/// file that joined two such clusters would span all that lies between them.
fn take_clusters(
    candidates: &mut Vec<Candidate>,
    settings: &Settings,
    is_quiet: bool,
) -> Vec<Vec<Candidate>> {
    candidates.sort_by(|a, b| a.compare_keys(b, 0));

    let packable: Vec<&Candidate> = candidates
        .iter()
        .filter(|candidate| candidate.is_packable())
        .collect();
    let will_be_packed = objection(&packable, settings).is_none();
    let is_forced: Vec<bool> = candidates
        .iter()
        .map(|candidate| will_be_packed && candidate.is_packable())
        .collect();
    let shares_needed: Vec<f64> = candidates
        .iter()
        .map(|candidate| share_needed(candidate, settings, is_quiet))
        .collect();
    let key_ranges = cluster::key_ranges(candidates);
    let clusters = cluster::clusters(&key_ranges, &is_forced, &shares_needed, settings);

    // Clusters name files by their place in the list, so a file that is taken leaves a gap.
    let mut places: Vec<Option<Candidate>> = candidates.drain(..).map(Some).collect();
    let mut taken = Vec::new();
    for members in clusters {
        let mut has_well_sized_file = false;
        for &at in &members {
            if let Some(member) = &mut places[at] {
                if !member.is_packable() {
                    has_well_sized_file = true;
                }
                member.overlaps_badly = true;
            }
        }

        if has_well_sized_file {
            taken.push(members.iter().filter_map(|&at| places[at].take()).collect());
        }
    }

    candidates.extend(places.into_iter().flatten());
    taken
}

/// The share of its rows that overlapping files must bring a file, for it to be sorted with them.
fn share_needed(candidate: &Candidate, settings: &Settings, is_quiet: bool) -> f64 {
    let Some(tiers) = settings.tiers else {
        return settings.overlap_threshold;
    };
    if is_quiet && !tiers::is_of_last_merge(candidate) {
        settings.overlap_threshold
    } else if candidate.tier == Some(TierChoice::Waits) {
        f64::INFINITY
    } else {
        tiers.overlap_rows
    }
}

/// Takes out the files that the snapshot lists more than once. A path that is live twice holds its
/// rows twice, and readers disagree about what a delete does to it.
pub(super) fn take_duplicates(
    candidates: &mut Vec<Candidate>,
    report: &mut Report,
) -> Vec<Candidate> {
    let mut counts: HashMap<&str, usize> = HashMap::with_capacity(candidates.len());
    for candidate in candidates.iter() {
        *counts.entry(&candidate.entry.file.path).or_default() += 1;
    }
    let repeated: BTreeSet<String> = counts
        .into_iter()
        .filter(|(_, count)| *count > 1)
        .map(|(path, _)| path.to_owned())
        .collect();

    let is_repeated = |candidate: &mut Candidate| repeated.contains(&candidate.entry.file.path);
    let duplicates: Vec<Candidate> = candidates.extract_if(.., is_repeated).collect();
    for candidate in &duplicates {
        let detail = "the snapshot lists the same file more than once";
        candidate.skip(SkipReason::ListedTwice, detail, report);
    }
    duplicates
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compaction::plan::samples::table;
    use crate::compaction::plan::samples::{candidates, candidates_between, settings, skipped};
    use crate::compaction::sort::KeyRange;

    fn pack(mut candidates: Vec<Candidate>, options: &[(&str, &str)]) -> (Vec<FileGroup>, Report) {
        let mut report = Report::default();
        take_duplicates(&mut candidates, &mut report);
        let groups = file_groups(candidates, &settings(options), false, &mut report);
        (groups, report)
    }

    fn files_in(groups: &[FileGroup]) -> Vec<usize> {
        groups.iter().map(|group| group.candidates.len()).collect()
    }

    fn paths_in(group: &FileGroup) -> Vec<&str> {
        let files = group.candidates.iter();
        files.map(|file| file.entry.file.path.as_str()).collect()
    }

    fn is_rewritten(sizes: &[u64], options: &[(&str, &str)]) -> bool {
        let (groups, report) = pack(candidates(sizes), options);
        if groups.is_empty() {
            assert_eq!(skipped(&report), [("too_few_files", sizes.len() as u64)]);
            return false;
        }
        assert_eq!(files_in(&groups), [sizes.len()]);
        assert_eq!(groups[0].work, Work::Rewrite);
        true
    }

    #[test]
    fn a_group_is_rewritten_once_it_has_min_input_files() {
        assert!(!is_rewritten(&[10; 4], &[]));
        assert!(is_rewritten(&[10; 5], &[]));

        assert!(!is_rewritten(&[10; 2], &[("min-input-files", "3")]));
        assert!(is_rewritten(&[10; 3], &[("min-input-files", "3")]));
    }

    #[test]
    fn one_small_file_is_too_few_whatever_min_input_files_says() {
        assert!(!is_rewritten(&[10], &[("min-input-files", "1")]));
        assert!(is_rewritten(&[10; 2], &[("min-input-files", "1")]));
    }

    #[test]
    fn two_files_are_rewritten_once_they_exceed_the_target() {
        assert!(!is_rewritten(&[500, 500], &[]));
        assert!(is_rewritten(&[500, 501], &[]));
    }

    #[test]
    fn one_file_is_rewritten_once_it_exceeds_the_maximum() {
        let settings = settings(&[]);
        assert!(size_objection(&[1800], &settings).is_some());
        assert!(size_objection(&[1801], &settings).is_none());
    }

    #[test]
    fn a_file_that_qualifies_alone_has_its_whole_group_rewritten() {
        let mut files = candidates(&[10, 10]);
        files[1].qualifies_alone = true;
        let (groups, _) = pack(files, &[]);
        assert_eq!(files_in(&groups), [2]);
    }

    #[test]
    fn files_are_packed_in_the_order_of_their_commits() {
        let mut files = candidates(&[600; 3]);
        files[0].entry.sequence_number = Some(3);
        files[2].entry.sequence_number = Some(2);
        let (groups, _) = pack(files, &[]);
        let expected = ["/t/1.parquet", "/t/2.parquet", "/t/0.parquet"];
        assert_eq!(paths_in(&groups[0]), expected);
    }

    #[test]
    fn a_group_ends_at_max_file_group_size() {
        let limit = "max-file-group-size-bytes";
        let (groups, _) = pack(candidates(&[600; 6]), &[(limit, "1800")]);
        assert_eq!(files_in(&groups), [3, 3]);

        let (groups, _) = pack(candidates(&[600; 6]), &[(limit, "1799")]);
        assert_eq!(files_in(&groups), [2, 2, 2]);
    }

    #[test]
    fn a_group_ends_at_max_file_group_files_and_each_is_judged_by_itself() {
        let options = [("max-file-group-input-files", "5")];
        let (groups, report) = pack(candidates(&[10; 14]), &options);
        assert_eq!(files_in(&groups), [5, 5]);
        assert_eq!(skipped(&report), [("too_few_files", 4)]);
    }

    #[test]
    fn files_that_are_not_rewritten_still_have_their_deletes_dealt_with() {
        let mut files = candidates(&[1000, 10, 10]);
        files[0].equality = EqualityWork::RewriteIfMatched;
        files[1].has_deletes_to_merge = true;
        let (groups, report) = pack(files, &[]);

        assert_eq!(files_in(&groups), [2]);
        assert_eq!(groups[0].work, Work::DeletesOnly);
        assert_eq!(paths_in(&groups[0]), ["/t/0.parquet", "/t/1.parquet"]);
        assert_eq!(skipped(&report), [("too_few_files", 1)]);
    }

    #[test]
    fn a_file_that_is_listed_twice_is_left_out() {
        let mut files = candidates(&[600; 4]);
        files[3].entry.file.path = "/t/0.parquet".to_owned();
        let (groups, report) = pack(files, &[]);
        assert_eq!(paths_in(&groups[0]), ["/t/1.parquet", "/t/2.parquet"]);
        assert_eq!(skipped(&report), [("listed_twice", 2)]);
    }

    #[test]
    fn the_files_of_one_rewrite_for_the_same_target_are_settled() {
        let pack_named = |names: [&str; 2]| {
            let mut files = candidates(&[2000; 2]);
            for (file, name) in files.iter_mut().zip(names) {
                file.entry.file.path = format!("/t/icepress-{name}.parquet");
            }
            pack(files, &[])
        };

        // The target of 1000 bytes is 3e8 in hexadecimal.
        let (_, report) = pack_named(["a-3e8-00000", "a-3e8-00001"]);
        assert_eq!(skipped(&report), [("settled", 2)]);

        let (of_two_attempts, _) = pack_named(["a-3e8-00000", "b-3e8-00001"]);
        assert_eq!(files_in(&of_two_attempts), [2]);

        let (of_another_target, _) = pack_named(["a-3e9-00000", "a-3e9-00001"]);
        assert_eq!(files_in(&of_another_target), [2]);
    }

    #[test]
    fn well_sized_files_are_sorted_once_they_overlap_by_the_threshold() {
        let options = [("sort-order", "id")];
        let settings = settings(&options);

        let files = candidates_between(&[(0, 100), (86, 186)], &settings);
        let (_, report) = pack(files, &options);
        assert_eq!(skipped(&report), [("well_clustered", 2)]);

        let files = candidates_between(&[(0, 100), (84, 184)], &settings);
        let (groups, _) = pack(files, &options);
        assert_eq!(files_in(&groups), [2]);
    }

    #[test]
    fn under_the_economical_rules_a_full_file_must_be_brought_half_its_rows_until_it_is_quiet() {
        let settings = settings(&[("sort-order", "id"), ("rules", "economical")]);
        let files_sorted = |other_rows: i64, is_quiet: bool| {
            let mut files = candidates_between(&[(0, 100); 2], &settings);
            let order = settings.order.as_ref().unwrap();
            for (candidate, rows) in files.iter_mut().zip([1000, other_rows]) {
                let file = &mut candidate.entry.file;
                file.record_count = rows;
                candidate.key_range = Some(Arc::new(KeyRange::new(order, &table(), file)));
            }
            files_in(&file_groups(
                files,
                &settings,
                is_quiet,
                &mut Report::default(),
            ))
        };
        assert_eq!(files_sorted(400, false), [0; 0]);
        assert_eq!(files_sorted(600, false), [2]);
        assert_eq!(files_sorted(400, true), [2]);
    }

    #[test]
    fn a_small_file_waits_for_its_tier_however_it_overlaps() {
        let options = [("sort-order", "id"), ("rules", "economical")];
        let mut files = candidates_between(&[(0, 100); 7], &settings(&options));
        for (file, bytes) in files.iter_mut().zip([400, 100, 10, 10, 10, 10, 10]) {
            file.entry.file.size = bytes;
            file.entry.file.record_count = bytes;
            file.live_bytes = bytes as u64;
            file.is_badly_sized = true;
        }

        let (groups, report) = pack(files, &options);
        assert_eq!(files_in(&groups), [5]);
        assert_eq!(skipped(&report), [("too_few_files", 2)]);
    }

    #[test]
    fn clusters_of_well_sized_files_are_sorted_apart() {
        let options = [("sort-order", "id")];
        let bounds = [(500, 600), (0, 100), (550, 650), (200, 300), (50, 150)];
        let (groups, report) = pack(candidates_between(&bounds, &settings(&options)), &options);

        assert_eq!(files_in(&groups), [2, 2]);
        assert_eq!(paths_in(&groups[0]), ["/t/1.parquet", "/t/4.parquet"]);
        assert_eq!(paths_in(&groups[1]), ["/t/0.parquet", "/t/2.parquet"]);
        assert_eq!(skipped(&report), [("well_clustered", 1)]);
    }
}
