//! Plans the conversion of equality deletes to position deletes.

use std::collections::{BTreeSet, HashMap};

use super::holders::Retirable;
use super::limits::{Round, RoundBuilder, skip_as_over_limit};
use super::select::Candidate;
use crate::compaction::model::{
    ChunkTask, Input, Place, Rewrite, Settings, WHOLE_FETCH_FOR_KEYS_BYTES,
};
use crate::data::deletes::{DeleteIndex, DeleteUnion};
use crate::report::{Report, SkipReason};
use crate::spec::manifest::{DataFile, ManifestEntry};
use crate::spec::partition::Partition;

/// Bounds a chunk's requests, of which there are several for each file.
const MAX_CHUNK_FILES: usize = 2000;

/// A file up to this size is not much larger than a delete file for it would be.
const TINY_FILE_BYTES: u64 = 4 << 10;
/// Under a very small target, a file is tiny only if it is also under this share of the target.
const TINY_SHARE_OF_TARGET: u64 = 256;

const HELD_ELSEWHERE: &str = "its equality deletes also apply to a file that is left alone, so \
                              converting would retire none of them";

/// The keys of the equality deletes in one scope, and the rows of the holders there.
#[derive(Default)]
struct KeysAndRows {
    keys: f64,
    rows: f64,
}

impl KeysAndRows {
    /// The share of the rows that are deleted, if each key deletes one.
    fn share(&self) -> f64 {
        self.keys / self.rows.max(1.0)
    }
}

/// Marks the holders that it is cheaper to rewrite than to convert for. Those are the tiny ones, and
/// those of which the deletes may well remove `delete-ratio-threshold`.
pub(super) fn mark_cheaper_to_rewrite(
    mut holders: Vec<&mut Candidate>,
    deletes: &DeleteIndex,
    settings: &Settings,
) {
    // A delete file counts only if it applies to a holder. One that cannot be retired would
    // otherwise count for ever, even after every holder had been rewritten.
    let mut counted = DeleteUnion::new(deletes);
    let mut global = KeysAndRows::default();
    let mut by_partition = HashMap::<Partition, KeysAndRows>::new();
    for holder in &holders {
        let file = &holder.entry.file;
        let own = by_partition.entry(file.partition.clone()).or_default();
        own.rows += file.rows() as f64;
        global.rows += file.rows() as f64;
        for number in counted.more_equality(&holder.entry) {
            let keys = deletes.entries[number].file.rows() as f64;
            if deletes.is_global(number) {
                global.keys += keys;
            } else {
                own.keys += keys;
            }
        }
    }

    let tiny_bytes = TINY_FILE_BYTES.min(settings.target_file_size / TINY_SHARE_OF_TARGET);
    for holder in &mut holders {
        let share = by_partition[&holder.entry.file.partition].share() + global.share();
        if holder.bytes() <= tiny_bytes || share >= settings.delete_ratio_threshold {
            holder.qualifies_alone = true;
        }
    }
}

/// Takes out the holders whose examination would retire nothing.
pub(super) fn keep_useful(
    holders: &mut Vec<ManifestEntry>,
    retirable: &Retirable<'_>,
    report: &mut Report,
) {
    for useless in holders.extract_if(.., |holder| !retirable.is_held_by(holder)) {
        let file = &useless.file;
        let detail = || HELD_ELSEWHERE.to_owned();
        report.skip(
            SkipReason::DeletesHeldElsewhere,
            detail,
            &file.path,
            file.bytes(),
        );
    }
}

/// Makes a round that examines as many of the holders as its limits allow, in the order of their
/// places. `bytes_done` is what the run's earlier rounds have examined.
pub(super) fn fill_round(
    mut holders: Vec<ManifestEntry>,
    retirable: &Retirable<'_>,
    settings: &Settings,
    deletes: &DeleteIndex,
    bytes_done: u64,
    report: &mut Report,
) -> Round {
    let mut waiting = Vec::new();
    if holders.iter().any(|holder| retirable.is_resumed_by(holder)) {
        waiting.extend(holders.extract_if(.., |holder| !retirable.is_resumed_by(holder)));
    }
    holders.sort_by_cached_key(|holder| Place::of(&holder.file));

    let key_ids = deletes.key_ids();
    let max_bytes = settings.max_bytes_per_run.unwrap_or(u64::MAX);
    let mut builder = RoundBuilder::new(settings, deletes, max_bytes.saturating_sub(bytes_done));
    let mut chunks: Vec<ChunkTask> = Vec::new();
    let mut bytes_in_last = 0;
    let mut left_out = Vec::new();
    for holder in holders {
        let bytes = key_bytes(&holder.file, &key_ids);
        // Every run examines one file, whatever its cap.
        let is_first_of_run = bytes_done == 0 && chunks.is_empty();
        if !left_out.is_empty() || !builder.reserve_file(bytes, is_first_of_run) {
            left_out.push(holder);
            continue;
        }

        let fits_in_last = chunks.last().is_some_and(|last| {
            last.partition == holder.file.partition
                && last.inputs.len() < MAX_CHUNK_FILES
                && bytes_in_last + bytes <= settings.max_chunk_size
        });
        if !fits_in_last {
            chunks.push(empty_chunk(&holder.file.partition));
            bytes_in_last = 0;
        }
        bytes_in_last += bytes;
        if let Some(last) = chunks.last_mut() {
            last.inputs.push(input_to_convert(holder, bytes));
        }
    }

    for chunk in chunks {
        if let Some(refused) = builder.add_chunks(vec![chunk]) {
            left_out.extend(refused);
        }
    }
    let mut round = builder.finish();
    skip_as_over_limit(&left_out, &mut round, report);
    round.unexamined = left_out;
    skip_as_over_limit(&waiting, &mut round, report);
    round
}

/// About how much of a file is read to match its keys.
pub(super) fn key_bytes(file: &DataFile, key_ids: &BTreeSet<i32>) -> u64 {
    if !file.has_format("parquet") || file.bytes() <= WHOLE_FETCH_FOR_KEYS_BYTES {
        return file.bytes();
    }
    let mut bytes: u64 = 0;
    for &id in key_ids {
        bytes = bytes.saturating_add(file.column_bytes(id).unwrap_or(file.bytes()));
    }
    bytes.clamp(1, file.bytes())
}

fn empty_chunk(partition: &Partition) -> ChunkTask {
    ChunkTask {
        partition: partition.clone(),
        output_spec_id: partition.spec_id,
        inputs: Vec::new(),
        deletes: Vec::new(),
        family: None,
        is_last_merge: false,
        is_overlay: false,
    }
}

fn input_to_convert(entry: ManifestEntry, key_bytes: u64) -> Input {
    Input {
        entry,
        rewrite: Rewrite::Convert,
        merge_deletes: false,
        byte_range: None,
        key_bytes: Some(key_bytes),
    }
}
