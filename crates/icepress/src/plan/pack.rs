//! Packs a partition's candidates into file groups, judges the groups, and cuts them into chunks.

use std::collections::{BTreeSet, HashMap};

use super::Settings;
use super::select::Candidate;
use crate::deletes::DeleteIndex;
use crate::report::Report;
use crate::rewrite::OutputName;
use crate::state::{Chunk, Input, Rewrite};
use crate::units::format_size;

/// Bounds a chunk's requests, and the size of its file in the plan.
const MAX_CHUNK_FILES: usize = 20_000;

/// Files of one partition that are worth working on together.
pub(super) struct FileGroup {
    pub candidates: Vec<Candidate>,
    /// If not, each file is only tended: rewritten if equality deletes match it, or its deletes merged.
    pub is_rewritten: bool,
}

impl FileGroup {
    pub(super) fn bytes(&self) -> u64 {
        total_bytes(&self.candidates)
    }
}

/// The groups of one partition's candidates. `report` is told of the files that are left out.
pub(super) fn file_groups(mut candidates: Vec<Candidate>, settings: &Settings, report: &mut Report) -> Vec<FileGroup> {
    drop_duplicates(&mut candidates, report);
    // Rows that arrived together stay together.
    candidates.sort_by_key(|candidate| candidate.entry.sequence());
    let (packable, mut tended): (Vec<_>, Vec<_>) =
        candidates.into_iter().partition(|candidate| candidate.is_badly_sized || candidate.is_urgent);
    let mut groups = Vec::new();
    let max_files = settings.max_file_group_files.map_or(usize::MAX, |count| count as usize);
    for candidates in split(packable, settings.max_file_group_size, max_files) {
        let Some((reason, detail)) = objection(&candidates, settings) else {
            groups.push(FileGroup { candidates, is_rewritten: true });
            continue;
        };
        for candidate in candidates {
            if candidate.holds_equality_deletes || candidate.has_deletes_to_merge {
                tended.push(candidate);
            } else {
                report.skip(reason, || detail.clone(), &candidate.entry.file.path, candidate.entry.file.bytes());
            }
        }
    }
    groups.extend((!tended.is_empty()).then_some(FileGroup { candidates: tended, is_rewritten: false }));
    groups
}

/// Cuts a group into chunks of even size. The chunks of each inner list share an input.
pub(super) fn chunks(
    group: FileGroup,
    settings: &Settings,
    deletes: &DeleteIndex,
    report: &mut Report,
) -> Vec<Vec<Chunk>> {
    let (bytes, is_rewritten) = (group.bytes(), group.is_rewritten);
    let largest = group.candidates.iter().map(|candidate| candidate.entry.file.bytes()).max().unwrap_or(0);
    let even_size =
        (bytes.div_ceil(bytes.div_ceil(settings.max_chunk_size).max(1)) + largest).min(settings.max_chunk_size);
    let mut chunks = Vec::new();
    for candidates in split(group.candidates, even_size, MAX_CHUNK_FILES) {
        if let [only] = &candidates[..]
            && is_rewritten
        {
            let file = &only.entry.file;
            if file.bytes() > settings.max_chunk_size.max(settings.max_file_size) && file.has_format("parquet") {
                let piece = file
                    .bytes()
                    .div_ceil(file.bytes().div_ceil(settings.max_chunk_size.max(settings.target_file_size)));
                let ranges =
                    (0..file.bytes()).step_by(piece as usize).map(|start| start..file.bytes().min(start + piece));
                chunks.push(
                    ranges
                        .map(|range| {
                            chunk(vec![Input { byte_range: Some(range), ..input(only, true) }], settings, deletes)
                        })
                        .collect(),
                );
                continue;
            }
            if !only.is_urgent && !only.holds_equality_deletes && file.bytes() <= settings.max_file_size {
                let rule = || {
                    "max-chunk-size-bytes or max-files-to-rewrite leaves the file with none to merge it with".to_owned()
                };
                report.skip("alone_in_chunk", rule, &file.path, file.bytes());
                continue;
            }
        }
        chunks.push(vec![chunk(
            candidates.iter().map(|candidate| input(candidate, is_rewritten)).collect(),
            settings,
            deletes,
        )]);
    }
    chunks
}

/// Why rewriting these files is not worth it, if it is not.
pub(crate) fn size_objection(sizes: &[u64], settings: &Settings) -> Option<String> {
    let (files, bytes) = (sizes.len() as u64, sizes.iter().sum::<u64>());
    let has_enough_files = files > 1 && files >= settings.min_input_files;
    let has_enough_content = files > 1 && bytes > settings.target_file_size;
    let has_too_much_content = bytes > settings.max_file_size;
    let (needed, target) = (settings.min_input_files.max(2), format_size(settings.target_file_size));
    let rule = || {
        format!(
            "a partition's small files are merged once there are {needed} (min-input-files) or they exceed {target} (target-file-size-bytes)"
        )
    };
    (!(has_enough_files || has_enough_content || has_too_much_content)).then(rule)
}

fn objection(candidates: &[Candidate], settings: &Settings) -> Option<(&'static str, String)> {
    if candidates.iter().any(|candidate| candidate.is_urgent) {
        return None;
    }
    let sizes: Vec<u64> = candidates.iter().map(|candidate| candidate.entry.file.bytes()).collect();
    if let Some(rule) = size_objection(&sizes, settings) {
        return Some(("too_few_files", rule));
    }
    // One row, or a footer, can outweigh a very small target. Trying again would give the same files for ever.
    let first = OutputName::of(&candidates.first()?.entry.file.path)
        .filter(|name| name.target_file_size == settings.target_file_size)?;
    let is_settled =
        candidates.iter().all(|candidate| OutputName::of(&candidate.entry.file.path).as_ref() == Some(&first));
    is_settled.then(|| {
        (
            "settled",
            "one rewrite made these files for this same target-file-size-bytes, and another would make them again"
                .to_owned(),
        )
    })
}

/// A path that is live twice holds its rows twice, and no reader agrees what a delete does to it.
fn drop_duplicates(candidates: &mut Vec<Candidate>, report: &mut Report) {
    let mut counts = HashMap::<&str, usize>::new();
    candidates.iter().for_each(|candidate| *counts.entry(&candidate.entry.file.path).or_default() += 1);
    let repeated: BTreeSet<String> =
        counts.into_iter().filter(|(_, count)| *count > 1).map(|(path, _)| path.to_owned()).collect();
    for Candidate { entry, .. } in candidates.extract_if(.., |candidate| repeated.contains(&candidate.entry.file.path))
    {
        report.skip(
            "listed_twice",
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
        match lists.last_mut().filter(|list| bytes <= max_bytes && list.len() < max_files) {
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

fn chunk(inputs: Vec<Input>, settings: &Settings, deletes: &DeleteIndex) -> Chunk {
    let mut numbers = BTreeSet::new();
    for input in &inputs {
        numbers.extend(deletes.positional(&input.entry));
        numbers.extend(deletes.equality(&input.entry).filter(|_| input.rewrite != Rewrite::Never));
    }
    let partition = inputs.first().map(|input| input.entry.file.partition.clone()).unwrap_or_default();
    Chunk {
        output_spec_id: settings.output_spec_id.unwrap_or(partition.spec_id),
        partition,
        inputs,
        deletes: numbers.into_iter().map(|number| deletes.entries[number].clone()).collect(),
    }
}

fn total_bytes(candidates: &[Candidate]) -> u64 {
    candidates.iter().map(|candidate| candidate.entry.file.bytes()).sum()
}
