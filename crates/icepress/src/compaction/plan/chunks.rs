//! Cuts a file group into chunks, each of which fits one invocation.

use std::collections::BTreeSet;

use super::cluster;
use super::pack::{FileGroup, Work, split};
use super::select::{Candidate, EqualityWork};
use crate::compaction::model::{ChunkTask, Input, OutputName, Rewrite, Settings};
use crate::data::deletes::{DeleteIndex, DeleteUnion};
use crate::report::{Report, SkipReason};
use crate::spec::manifest::DataFile;

/// Bounds a chunk's requests, and the size of its file in the plan.
const MAX_CHUNK_FILES: usize = 20_000;

const OVERLAP_ELSEWHERE: &str =
    "the files that it overlaps are in another chunk, or left for later";
const ALONE_IN_CHUNK: &str =
    "a limit on the chunk or the run leaves the file with none to merge it with";

/// Cuts a group into chunks of even size. `report` is told of the files that are left out.
///
/// Each inner list holds either one chunk, or the chunks that are pieces of one large file. The
/// chunks have no deletes until [`add_deletes`] is called.
pub(super) fn cut_into_chunks(
    mut group: FileGroup,
    settings: &Settings,
    report: &mut Report,
) -> Vec<Vec<ChunkTask>> {
    let chunk_size = even_chunk_size(&group, settings);

    let mut family = None;
    if let Some(order) = &settings.order
        && order.is_interleaved
    {
        let chunk_count = group.bytes().div_ceil(chunk_size.max(1));
        let key_ranges = cluster::key_ranges(&group.candidates);
        family = cluster::family_to_join(&key_ranges, chunk_count, &group.rows_by_family);
        cluster::arrange_for_z_order(&mut group.candidates, 0, order.fields.len());
    }

    let lists = if settings.purpose.is_some() && group.work == Work::Rewrite {
        keep_apart(group.candidates, settings)
    } else {
        split(group.candidates, chunk_size, MAX_CHUNK_FILES)
    };

    let mut chunks = Vec::new();
    for candidates in lists {
        if overlaps_only_elsewhere(&candidates, settings) {
            for candidate in candidates {
                candidate.skip(SkipReason::OverlapElsewhere, OVERLAP_ELSEWHERE, report);
            }
            continue;
        }

        if group.work == Work::Rewrite
            && let [only] = &candidates[..]
        {
            if needs_splitting(only, settings) {
                chunks.push(split_large_file(only, settings));
                continue;
            }
            let frees_deletes = only.equality == EqualityWork::RewriteIfMatched;
            if !is_needed_anyway(only, settings) && !frees_deletes {
                only.skip(SkipReason::AloneInChunk, ALONE_IN_CHUNK, report);
                continue;
            }
        }

        let inputs = candidates
            .iter()
            .map(|candidate| new_input(candidate, group.work))
            .collect();
        let mut chunk = new_chunk(inputs, settings);
        chunk.is_last_merge = group.is_last_merge;
        chunk.is_overlay = group.is_overlay;
        chunk.family = family;
        chunks.push(vec![chunk]);
    }
    chunks
}

/// Splits the files of a rewrite that is no compaction. One that is sorted, or not very small, gets
/// a chunk of its own, since files that were joined without sorting would span more keys. The
/// others share chunks of up to the target size.
fn keep_apart(candidates: Vec<Candidate>, settings: &Settings) -> Vec<Vec<Candidate>> {
    let can_share =
        |it: &Candidate| settings.is_very_small(&it.entry.file) && !is_sorted(&it.entry.file);
    let (shared, apart): (Vec<_>, Vec<_>) = candidates.into_iter().partition(can_share);

    let mut lists = split(shared, settings.target_file_size, MAX_CHUNK_FILES);
    lists.extend(apart.into_iter().map(|candidate| vec![candidate]));
    lists
}

fn is_sorted(file: &DataFile) -> bool {
    let claims_order = file.sort_order_id.is_some_and(|id| id != 0);
    claims_order || OutputName::of(&file.path).is_some_and(|name| name.sorted.is_some())
}

/// The most bytes to put in each chunk of a group, so that the last is not much smaller than the
/// others.
fn even_chunk_size(group: &FileGroup, settings: &Settings) -> u64 {
    let bytes = group.bytes();
    let sizes = group.candidates.iter().map(Candidate::bytes);
    let largest_file = sizes.max().unwrap_or(0);

    let chunk_count = bytes.div_ceil(settings.max_chunk_size).max(1);
    // A chunk holds whole files, so it needs room for one beyond its exact share.
    let size = (bytes.div_ceil(chunk_count) + largest_file).min(settings.max_chunk_size);
    if settings.order.is_none() {
        return size;
    }

    // Files that overlap can be put in order only if two fit in a chunk.
    let two_files = largest_file.min(settings.max_file_size).saturating_mul(2);
    size.max(two_files)
}

/// Whether rewriting a file gains something, whichever files share its chunk.
fn is_needed_anyway(candidate: &Candidate, settings: &Settings) -> bool {
    candidate.qualifies_alone || candidate.bytes() > settings.max_file_size
}

/// Whether sorting these files together would gain nothing, because what they overlap is in other
/// chunks.
fn overlaps_only_elsewhere(candidates: &[Candidate], settings: &Settings) -> bool {
    if !candidates.iter().any(|file| file.overlaps_badly) {
        return false;
    }

    let has_needed_file = candidates
        .iter()
        .any(|file| is_needed_anyway(file, settings));
    let badly_sized_files = candidates.iter().filter(|file| file.is_badly_sized).count();
    if has_needed_file || badly_sized_files >= 2 {
        return false;
    }

    !cluster::any_overlap_seriously(&cluster::key_ranges(candidates), settings)
}

/// Whether a file is too large for one chunk, and can be read by row group.
fn needs_splitting(candidate: &Candidate, settings: &Settings) -> bool {
    candidate.bytes() > settings.max_chunk_size.max(settings.max_file_size)
        && candidate.entry.file.has_format("parquet")
}

/// Makes a chunk of each of a file's byte ranges, which are of even length.
fn split_large_file(candidate: &Candidate, settings: &Settings) -> Vec<ChunkTask> {
    let bytes = candidate.bytes();
    let max_piece_size = settings.max_chunk_size.max(settings.target_file_size);
    let piece_count = bytes.div_ceil(max_piece_size);
    let piece_size = bytes.div_ceil(piece_count);

    let mut chunks = Vec::new();
    for start in (0..bytes).step_by(piece_size as usize) {
        let end = bytes.min(start + piece_size);
        let mut input = new_input(candidate, Work::Rewrite);
        input.byte_range = Some(start..end);
        chunks.push(new_chunk(vec![input], settings));
    }
    chunks
}

fn new_input(candidate: &Candidate, work: Work) -> Input {
    let rewrite = if work == Work::Rewrite {
        Rewrite::Always
    } else if candidate.equality == EqualityWork::RewriteIfMatched {
        Rewrite::IfMatched
    } else {
        Rewrite::Never
    };

    Input {
        entry: candidate.entry.clone(),
        rewrite,
        merge_deletes: work == Work::DeletesOnly && candidate.has_deletes_to_merge,
        byte_range: None,
        key_bytes: None,
    }
}

fn new_chunk(inputs: Vec<Input>, settings: &Settings) -> ChunkTask {
    let partition = inputs
        .first()
        .map(|input| input.entry.file.partition.clone())
        .unwrap_or_default();
    ChunkTask {
        output_spec_id: settings.output_spec_id.unwrap_or(partition.spec_id),
        partition,
        inputs,
        deletes: Vec::new(),
        family: None,
        is_last_merge: false,
        is_overlay: false,
    }
}

/// Gives a chunk the delete files that it must read for its inputs.
pub(super) fn add_deletes(chunk: &mut ChunkTask, deletes: &DeleteIndex) {
    let mut numbers = BTreeSet::new();
    let mut union = DeleteUnion::new(deletes);
    for input in &chunk.inputs {
        numbers.extend(deletes.own_positional(&input.entry));
        numbers.extend(union.more_shared(&input.entry));
        if input.rewrite != Rewrite::Never {
            numbers.extend(union.more_equality(&input.entry));
        }
    }

    let entries = numbers.into_iter().map(|number| &deletes.entries[number]);
    chunk.deletes = entries.cloned().collect();
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;
    use crate::compaction::plan::samples::{
        candidates_between, equality_deletes, group, position_deletes, settings, skipped, table,
    };

    fn cut(group: FileGroup, max_chunk_size: &str) -> (Vec<Vec<ChunkTask>>, Report) {
        let settings = settings(&[("max-chunk-size-bytes", max_chunk_size)]);
        let mut report = Report::default();
        let chunks = cut_into_chunks(group, &settings, &mut report);
        (chunks, report)
    }

    fn files_in(chunks: &[Vec<ChunkTask>]) -> Vec<usize> {
        let chunks = chunks.iter().flatten();
        chunks.map(|chunk| chunk.inputs.len()).collect()
    }

    /// The byte range of each chunk that a group of one file makes.
    fn pieces(group: FileGroup, max_chunk_size: &str) -> Vec<Option<Range<u64>>> {
        let (chunks, _) = cut(group, max_chunk_size);
        assert_eq!(chunks.len(), 1);
        let inputs = chunks[0].iter().flat_map(|chunk| &chunk.inputs);
        inputs.map(|input| input.byte_range.clone()).collect()
    }

    #[test]
    fn a_group_above_max_chunk_size_is_cut_evenly() {
        let (chunks, _) = cut(group(&[100; 10], Work::Rewrite), "1000");
        assert_eq!(files_in(&chunks), [10]);

        let (chunks, _) = cut(group(&[100; 11], Work::Rewrite), "1000");
        assert_eq!(files_in(&chunks), [6, 5]);
    }

    #[test]
    fn a_chunk_takes_at_most_twenty_thousand_files() {
        let (chunks, _) = cut(group(&vec![1; 20_002], Work::Rewrite), "1GB");
        assert_eq!(files_in(&chunks), [20_000, 2]);
    }

    #[test]
    fn a_file_that_is_alone_in_its_chunk_is_skipped_unless_it_qualifies_alone() {
        let (chunks, report) = cut(group(&[500; 3], Work::Rewrite), "1000");
        assert_eq!(files_in(&chunks), [2]);
        assert_eq!(skipped(&report), [("alone_in_chunk", 1)]);

        let mut files = group(&[500; 3], Work::Rewrite);
        files.candidates[2].qualifies_alone = true;
        let (chunks, _) = cut(files, "1000");
        assert_eq!(files_in(&chunks), [2, 1]);
    }

    #[test]
    fn a_file_that_is_larger_than_a_chunk_is_split_evenly() {
        let pieces_of = |bytes: u64| pieces(group(&[bytes], Work::Rewrite), "2000");
        assert_eq!(pieces_of(2000), [None]);
        assert_eq!(pieces_of(2001), [Some(0..1001), Some(1001..2001)]);
        assert_eq!(
            pieces_of(5000),
            [Some(0..1667), Some(1667..3334), Some(3334..5000)]
        );
    }

    #[test]
    fn a_small_chunk_size_does_not_make_pieces_below_the_target() {
        let pieces = pieces(group(&[2000], Work::Rewrite), "100");
        assert_eq!(pieces, [Some(0..1000), Some(1000..2000)]);
    }

    #[test]
    fn only_a_parquet_file_that_is_sure_to_be_rewritten_is_split() {
        let mut orc = group(&[5000], Work::Rewrite);
        orc.candidates[0].entry.file.format = "ORC".to_owned();
        assert_eq!(pieces(orc, "2000"), [None]);

        assert_eq!(pieces(group(&[5000], Work::DeletesOnly), "2000"), [None]);
    }

    #[test]
    fn a_chunk_has_room_for_two_files_to_sort_and_is_skipped_if_they_do_not_overlap() {
        let settings = settings(&[("sort-order", "id"), ("max-chunk-size-bytes", "1000")]);
        let mut files = group(&[], Work::Rewrite);
        let bounds = [(0, 1000), (0, 100), (200, 300), (400, 500)];
        files.candidates = candidates_between(&bounds, &settings);
        for candidate in &mut files.candidates {
            candidate.overlaps_badly = true;
        }

        let mut report = Report::default();
        let chunks = cut_into_chunks(files, &settings, &mut report);
        assert_eq!(files_in(&chunks), [2]);
        assert_eq!(skipped(&report), [("overlap_elsewhere", 2)]);
    }

    #[test]
    fn deletes_only_reads_equality_deletes_just_for_a_file_that_holds_them() {
        let entries = vec![position_deletes(None, 1), equality_deletes()];
        let deletes = DeleteIndex::new(&table(), entries).unwrap();
        let chunk_of = |group: FileGroup| {
            let chunks = cut_into_chunks(group, &settings(&[]), &mut Report::default());
            let mut chunk = chunks[0][0].clone();
            add_deletes(&mut chunk, &deletes);
            chunk
        };

        let mut to_merge = group(&[1000], Work::DeletesOnly);
        to_merge.candidates[0].has_deletes_to_merge = true;
        let chunk = chunk_of(to_merge);
        assert_eq!(chunk.inputs[0].rewrite, Rewrite::Never);
        assert!(chunk.inputs[0].merge_deletes);
        assert_eq!(chunk.deletes.len(), 1);

        let mut to_match = group(&[1000], Work::DeletesOnly);
        to_match.candidates[0].equality = EqualityWork::RewriteIfMatched;
        let chunk = chunk_of(to_match);
        assert_eq!(chunk.inputs[0].rewrite, Rewrite::IfMatched);
        assert!(!chunk.inputs[0].merge_deletes);
        assert_eq!(chunk.deletes.len(), 2);
    }
}
