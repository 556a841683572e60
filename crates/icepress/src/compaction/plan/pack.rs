//! Packs a partition's candidates into file groups, judges the groups, and cuts them into chunks.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::cluster;
use super::select::Candidate;
use crate::compaction::model::{ChunkTask, Input, OutputName, Rewrite, Settings};
use crate::data::deletes::DeleteIndex;
use crate::report::{Report, SkipReason};
use crate::runtime::units::format_size;

/// Bounds a chunk's requests, and the size of its file in the plan.
const MAX_CHUNK_FILES: usize = 20_000;
const WELL_CLUSTERED: &str =
    "well sized, and overlapped too little to be worth sorting again (overlap-threshold)";

/// Files of one partition that are worth working on together.
pub(super) struct FileGroup {
    pub candidates: Vec<Candidate>,
    /// If not, each file is only tended: rewritten if equality deletes match it, or its deletes merged.
    pub is_rewritten: bool,
    /// The rows of each family of sorted files in the partition.
    families: Arc<HashMap<u32, u64>>,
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

/// Whether sorting these files together would gain nothing, because what they overlap is in other chunks.
fn is_futile(candidates: &[Candidate], settings: &Settings) -> bool {
    let is_needed = |candidate: &Candidate| {
        candidate.is_urgent || candidate.entry.file.bytes() > settings.max_file_size
    };
    let extents: Vec<_> = candidates
        .iter()
        .filter_map(|candidate| candidate.extent.as_deref())
        .collect();
    let overlaps_later = |at: usize| {
        extents[at + 1..]
            .iter()
            .any(|other| cluster::serious_overlap(extents[at], other, settings).is_some())
    };
    candidates.iter().any(|candidate| candidate.overlaps_badly)
        && !candidates.iter().any(is_needed)
        && candidates
            .iter()
            .filter(|candidate| candidate.is_badly_sized)
            .count()
            < 2
        && !(0..extents.len()).any(overlaps_later)
}

/// Cuts a group into chunks of even size. The chunks of each inner list share an input.
pub(super) fn chunks(
    mut group: FileGroup,
    settings: &Settings,
    deletes: &DeleteIndex,
    report: &mut Report,
) -> Vec<Vec<ChunkTask>> {
    let (bytes, is_rewritten) = (group.bytes(), group.is_rewritten);
    let largest = group
        .candidates
        .iter()
        .map(|candidate| candidate.entry.file.bytes())
        .max()
        .unwrap_or(0);
    let mut even_size = (bytes.div_ceil(bytes.div_ceil(settings.max_chunk_size).max(1)) + largest)
        .min(settings.max_chunk_size);
    let mut family = None;
    if let Some(order) = &settings.order {
        // Files that overlap can be put in order only if two fit in a chunk.
        even_size = even_size.max(largest.min(settings.max_file_size).saturating_mul(2));
        if order.is_z {
            let extents: Vec<_> = group
                .candidates
                .iter()
                .filter_map(|candidate| candidate.extent.as_deref())
                .collect();
            family =
                cluster::family_for(&extents, bytes.div_ceil(even_size.max(1)), &group.families);
            cluster::arrange(
                &mut group.candidates,
                &|candidate| candidate.extent.as_deref(),
                0,
                order.fields.len(),
            );
        }
    }
    let mut chunks = Vec::new();
    for candidates in split(group.candidates, even_size, MAX_CHUNK_FILES) {
        if is_futile(&candidates, settings) {
            for Candidate { entry, .. } in candidates {
                let rule = || {
                    "the files that it overlaps are in another chunk, or left for later".to_owned()
                };
                report.skip(
                    SkipReason::OverlapElsewhere,
                    rule,
                    &entry.file.path,
                    entry.file.bytes(),
                );
            }
            continue;
        }
        if let [only] = &candidates[..]
            && is_rewritten
        {
            let file = &only.entry.file;
            if file.bytes() > settings.max_chunk_size.max(settings.max_file_size)
                && file.has_format("parquet")
            {
                let piece = file.bytes().div_ceil(
                    file.bytes()
                        .div_ceil(settings.max_chunk_size.max(settings.target_file_size)),
                );
                let ranges = (0..file.bytes())
                    .step_by(piece as usize)
                    .map(|start| start..file.bytes().min(start + piece));
                chunks.push(
                    ranges
                        .map(|range| {
                            chunk(
                                vec![Input {
                                    byte_range: Some(range),
                                    ..input(only, true)
                                }],
                                settings,
                                deletes,
                            )
                        })
                        .collect(),
                );
                continue;
            }
            if !only.is_urgent
                && !only.holds_equality_deletes
                && file.bytes() <= settings.max_file_size
            {
                let rule = || {
                    "a limit on the chunk or the run leaves the file with none to merge it with"
                        .to_owned()
                };
                report.skip(SkipReason::AloneInChunk, rule, &file.path, file.bytes());
                continue;
            }
        }
        let inputs = candidates
            .iter()
            .map(|candidate| input(candidate, is_rewritten))
            .collect();
        chunks.push(vec![ChunkTask {
            family,
            ..chunk(inputs, settings, deletes)
        }]);
    }
    chunks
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
fn split(candidates: Vec<Candidate>, max_bytes: u64, max_files: usize) -> Vec<Vec<Candidate>> {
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

fn input(candidate: &Candidate, is_rewritten: bool) -> Input {
    let rewrite = match (is_rewritten, candidate.holds_equality_deletes) {
        (true, _) => Rewrite::Always,
        (false, true) => Rewrite::IfMatched,
        (false, false) => Rewrite::Never,
    };
    Input {
        entry: candidate.entry.clone(),
        rewrite,
        merge_deletes: !is_rewritten && candidate.has_deletes_to_merge,
        byte_range: None,
    }
}

fn chunk(inputs: Vec<Input>, settings: &Settings, deletes: &DeleteIndex) -> ChunkTask {
    let mut numbers = BTreeSet::new();
    for input in &inputs {
        numbers.extend(deletes.positional(&input.entry));
        numbers.extend(
            deletes
                .equality(&input.entry)
                .filter(|_| input.rewrite != Rewrite::Never),
        );
    }
    let partition = inputs
        .first()
        .map(|input| input.entry.file.partition.clone())
        .unwrap_or_default();
    ChunkTask {
        output_spec_id: settings.output_spec_id.unwrap_or(partition.spec_id),
        partition,
        inputs,
        family: None,
        deletes: numbers
            .into_iter()
            .map(|number| deletes.entries[number].clone())
            .collect(),
    }
}

fn total_bytes(candidates: &[Candidate]) -> u64 {
    candidates
        .iter()
        .map(|candidate| candidate.entry.file.bytes())
        .sum()
}
