//! Packs a partition's candidates into file groups, and judges the groups.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::cluster;
use super::select::Candidate;
use crate::compaction::model::{OutputName, Settings};
use crate::report::{Report, SkipReason};
use crate::runtime::units::format_size;

const WELL_CLUSTERED: &str =
    "well sized, and overlapped too little to be worth sorting again (overlap-threshold)";

/// Files of one partition that are worth working on together.
pub(super) struct FileGroup {
    pub candidates: Vec<Candidate>,
    /// If not, each file is only tended: rewritten if equality deletes match it, or its deletes merged.
    pub is_rewritten: bool,
    /// The rows of each family of sorted files in the partition.
    pub families: Arc<HashMap<u32, u64>>,
}

impl FileGroup {
    pub(super) fn bytes(&self) -> u64 {
        total_bytes(&self.candidates)
    }
}

/// The groups of one partition's candidates. `report` is told of the files that are left out.
pub(super) fn file_groups(
    mut candidates: Vec<Candidate>,
    settings: &Settings,
    report: &mut Report,
) -> Vec<FileGroup> {
    drop_duplicates(&mut candidates, report);
    // Rows that arrived together stay together.
    candidates.sort_by_key(|candidate| candidate.entry.sequence());
    let families = Arc::new(cluster::family_sizes(
        candidates
            .iter()
            .filter_map(|candidate| candidate.extent.as_deref()),
    ));
    let clusters = if settings.order.is_some() {
        take_clusters(&mut candidates, settings)
    } else {
        Vec::new()
    };
    let (packable, others): (Vec<_>, Vec<_>) =
        candidates.into_iter().partition(Candidate::is_packable);
    let (mut groups, mut tended) = (Vec::new(), Vec::new());
    let mut pass_over = |candidates: Vec<Candidate>, reason: SkipReason, detail: &str| {
        for candidate in candidates {
            if candidate.holds_equality_deletes || candidate.has_deletes_to_merge {
                tended.push(candidate);
            } else {
                report.skip(
                    reason,
                    || detail.to_owned(),
                    &candidate.entry.file.path,
                    candidate.entry.file.bytes(),
                );
            }
        }
    };
    pass_over(others, SkipReason::WellClustered, WELL_CLUSTERED);
    let max_files = settings
        .max_file_group_files
        .map_or(usize::MAX, |count| count as usize);
    for candidates in clusters
        .into_iter()
        .chain([packable])
        .flat_map(|all| split(all, settings.max_file_group_size, max_files))
    {
        match objection(&candidates.iter().collect::<Vec<_>>(), settings) {
            Some((reason, detail)) => pass_over(candidates, reason, &detail),
            None => groups.push(FileGroup {
                candidates,
                is_rewritten: true,
                families: families.clone(),
            }),
        }
    }
    groups.extend((!tended.is_empty()).then_some(FileGroup {
        candidates: tended,
        is_rewritten: false,
        families,
    }));
    groups
}

/// Puts the candidates in key order, and marks those that overlap badly. A cluster with a well-sized file in it
/// is taken out to be sorted by itself: a file that joined two of them would span all that lies between.
fn take_clusters(candidates: &mut Vec<Candidate>, settings: &Settings) -> Vec<Vec<Candidate>> {
    candidates.sort_by(|a, b| {
        a.extent
            .as_ref()
            .zip(b.extent.as_ref())
            .map_or(Ordering::Equal, |(a, b)| a.compare(b, 0))
    });
    let is_due = objection(
        &candidates
            .iter()
            .filter(|candidate| candidate.is_packable())
            .collect::<Vec<_>>(),
        settings,
    )
    .is_none();
    let forced: Vec<bool> = candidates
        .iter()
        .map(|candidate| is_due && candidate.is_packable())
        .collect();
    let extents: Vec<_> = candidates
        .iter()
        .filter_map(|candidate| candidate.extent.clone())
        .collect();
    let (mut left, mut taken) = (Vec::from_iter(candidates.drain(..).map(Some)), Vec::new());
    for members in cluster::clusters(&extents, &forced, settings) {
        let stands_alone = members
            .iter()
            .flat_map(|&at| &left[at])
            .any(|member| !member.is_packable());
        members.iter().for_each(|&at| {
            left[at]
                .iter_mut()
                .for_each(|member| member.overlaps_badly = true)
        });
        taken.extend(
            stands_alone.then(|| members.iter().filter_map(|&at| left[at].take()).collect()),
        );
    }
    candidates.extend(left.into_iter().flatten());
    taken
}

/// Why rewriting these files is not worth it, if it is not.
pub(crate) fn size_objection(sizes: &[u64], settings: &Settings) -> Option<String> {
    let (files, bytes) = (sizes.len() as u64, sizes.iter().sum::<u64>());
    let has_enough_files = files > 1 && files >= settings.min_input_files;
    let has_enough_content = files > 1 && bytes > settings.target_file_size;
    let has_too_much_content = bytes > settings.max_file_size;
    let (needed, target) = (
        settings.min_input_files.max(2),
        format_size(settings.target_file_size),
    );
    let rule = || {
        format!(
            "a partition's small files are merged once there are {needed} (min-input-files) or they exceed {target} (target-file-size-bytes)"
        )
    };
    (!(has_enough_files || has_enough_content || has_too_much_content)).then(rule)
}

fn objection(candidates: &[&Candidate], settings: &Settings) -> Option<(SkipReason, String)> {
    if candidates
        .iter()
        .any(|candidate| candidate.is_urgent || candidate.overlaps_badly)
    {
        return None;
    }
    let sizes: Vec<u64> = candidates
        .iter()
        .map(|candidate| candidate.entry.file.bytes())
        .collect();
    if let Some(rule) = size_objection(&sizes, settings) {
        return Some((SkipReason::TooFewFiles, rule));
    }
    // One row, or a footer, can outweigh a very small target. Trying again would give the same files for ever.
    let first = OutputName::of(&candidates.first()?.entry.file.path)
        .filter(|name| name.target_file_size == settings.target_file_size)?;
    let is_settled = candidates
        .iter()
        .all(|candidate| OutputName::of(&candidate.entry.file.path).as_ref() == Some(&first));
    is_settled.then(|| {
        (
            SkipReason::Settled,
            "one rewrite made these files for this same target-file-size-bytes, and another would make them again"
                .to_owned(),
        )
    })
}

/// A path that is live twice holds its rows twice, and no reader agrees what a delete does to it.
fn drop_duplicates(candidates: &mut Vec<Candidate>, report: &mut Report) {
    let mut counts = HashMap::<&str, usize>::new();
    candidates
        .iter()
        .for_each(|candidate| *counts.entry(&candidate.entry.file.path).or_default() += 1);
    let repeated: BTreeSet<String> = counts
        .into_iter()
        .filter(|(_, count)| *count > 1)
        .map(|(path, _)| path.to_owned())
        .collect();
    for Candidate { entry, .. } in candidates.extract_if(.., |candidate| {
        repeated.contains(&candidate.entry.file.path)
    }) {
        report.skip(
            SkipReason::ListedTwice,
            || "the snapshot lists the same file more than once".to_owned(),
            &entry.file.path,
            entry.file.bytes(),
        );
    }
}

/// Splits in order, starting a new list whenever the next file would break a limit.
pub(super) fn split(
    candidates: Vec<Candidate>,
    max_bytes: u64,
    max_files: usize,
) -> Vec<Vec<Candidate>> {
    let (mut lists, mut bytes) = (Vec::<Vec<Candidate>>::new(), 0u64);
    for candidate in candidates {
        bytes = bytes.saturating_add(candidate.entry.file.bytes());
        match lists
            .last_mut()
            .filter(|list| bytes <= max_bytes && list.len() < max_files)
        {
            Some(list) => list.push(candidate),
            None => {
                bytes = candidate.entry.file.bytes();
                lists.push(vec![candidate]);
            }
        }
    }
    lists
}

fn total_bytes(candidates: &[Candidate]) -> u64 {
    candidates
        .iter()
        .map(|candidate| candidate.entry.file.bytes())
        .sum()
}
