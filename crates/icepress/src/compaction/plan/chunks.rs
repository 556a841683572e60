//! Cuts a file group into chunks.

use std::collections::BTreeSet;

use super::cluster;
use super::pack::{FileGroup, split};
use super::select::Candidate;
use crate::compaction::model::{ChunkTask, Input, Rewrite, Settings};
use crate::data::deletes::DeleteIndex;
use crate::report::{Report, SkipReason};

/// Bounds a chunk's requests, and the size of its file in the plan.
const MAX_CHUNK_FILES: usize = 20_000;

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
