//! Deletes by position the rows of a chunk's inputs that its equality deletes match.
//!
//! Only key columns are read. An input gets at most one new delete file, which is for it alone:
//!
//! - From format version 3, that is a deletion vector with all of the input's deleted positions.
//! - Before that, it is a position delete file. It *absorbs* some of the input's earlier ones, so
//!   that readers meet at most [`MAX_OWN_FILES`] of them and a position is written only a few times.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::{StreamExt, future, stream};
use roaring::RoaringTreemap;

use super::chunk_rewriter::ChunkRewriter;
use super::kept_input::{read_own_delete, write_deletes};
use super::opening::check_for_matching;
use crate::compaction::model::{Cursor, Kept, Part, WHOLE_FETCH_FOR_KEYS_BYTES};
use crate::context::Progress;
use crate::data::deletes::position;
use crate::runtime::error::Result;
use crate::spec::manifest::{FileId, ManifestEntry};

const CONCURRENT_INPUTS: usize = 8;
/// The most position delete files of its own that a conversion leaves a data file with.
const MAX_OWN_FILES: usize = 3;
/// A delete file that need not be absorbed still is, if it has at most this many times the positions
/// of the new file so far.
const ABSORBED_RATIO: u64 = 2;

/// One of an input's own delete files, and what it deletes.
struct OwnDeletes<'a> {
    entry: &'a ManifestEntry,
    positions: RoaringTreemap,
}

/// Converts for the inputs from `part.start` on, until they are done or the deadline has passed.
pub(super) async fn run(rewriter: &Arc<ChunkRewriter>, part: &mut Part) -> Result<()> {
    let context = &rewriter.context;
    let chunk = &rewriter.chunk;
    let mut places_of_deletes = HashMap::new();
    for (place, delete) in chunk.deletes.iter().enumerate() {
        places_of_deletes.insert(delete.file.id(), place);
    }
    let places_of_deletes = &places_of_deletes;

    // Inputs that have been started are always waited for, so that no write lands unseen.
    let first = part.start.input;
    let has_failed = AtomicBool::new(false);
    let may_start = |&number: &usize| {
        let is_in_time = number == first || !context.is_past_deadline();
        future::ready(is_in_time && !has_failed.load(Ordering::Relaxed))
    };
    let mut outcomes = stream::iter(first..chunk.inputs.len())
        .take_while(may_start)
        .map(|number| convert_or_leave_out(rewriter, number, places_of_deletes))
        .buffered(CONCURRENT_INPUTS);

    let mut next = first;
    let mut first_error = None;
    while let Some(outcome) = outcomes.next().await {
        match outcome {
            Ok(kept) => part.kept.push((next, kept)),
            Err(error) => {
                has_failed.store(true, Ordering::Relaxed);
                first_error.get_or_insert(error);
            }
        }
        context.report(Progress::Advanced(chunk.inputs[next].bytes()));
        next += 1;
    }

    if let Some(error) = first_error {
        return Err(error);
    }
    if next < chunk.inputs.len() {
        part.end = Some(Cursor {
            input: next,
            ..Cursor::default()
        });
    }
    Ok(())
}

/// Converts for one input. A fault of its own, or of one of its delete files, leaves it out.
async fn convert_or_leave_out(
    rewriter: &Arc<ChunkRewriter>,
    number: usize,
    places_of_deletes: &HashMap<FileId<'_>, usize>,
) -> Result<Kept> {
    rewriter.context.check_cancelled()?;
    if let Some(kept) = rewriter.left_out.get(&number) {
        return Ok(kept.clone());
    }

    let data = rewriter.entry(number);
    let (mut positions, mut own) = match read_deleted_rows(rewriter, number).await {
        Ok(read) => read,
        Err(error) => return Kept::because_of(&error).ok_or(error),
    };
    let by_shared_files = &rewriter.deletes.positions[number];
    positions -= by_shared_files;
    for deletes in &own {
        positions -= &deletes.positions;
    }
    if positions.is_empty() {
        return Ok(Kept::Converted {
            file: None,
            absorbed: Vec::new(),
        });
    }

    if position::uses_vectors(&rewriter.table) {
        positions |= by_shared_files;
    } else {
        own.sort_by_key(|deletes| deletes.positions.len());
        let sizes: Vec<u64> = own.iter().map(|it| it.positions.len()).collect();
        own.truncate(count_to_absorb(positions.len(), &sizes));
    }
    let mut absorbed = Vec::new();
    for deletes in own {
        positions |= deletes.positions;
        absorbed.extend(places_of_deletes.get(&deletes.entry.file.id()));
    }

    let file = write_deletes(rewriter, data, positions).await?;
    Ok(Kept::Converted {
        file: Some(Box::new(file)),
        absorbed,
    })
}

/// The rows of an input that equality deletes match and, if there are any, its own deletes.
async fn read_deleted_rows(
    rewriter: &Arc<ChunkRewriter>,
    number: usize,
) -> Result<(RoaringTreemap, Vec<OwnDeletes<'_>>)> {
    let matched = matched_rows(rewriter, number).await?;
    let mut own = Vec::new();
    if matched.is_empty() {
        return Ok((matched, own));
    }

    let data = rewriter.entry(number);
    let index = &rewriter.deletes.index;
    for delete in index.own_positional(data) {
        let entry = &index.entries[delete];
        let positions = read_own_delete(rewriter, data, entry).await?;
        own.push(OwnDeletes { entry, positions });
    }
    Ok((matched, own))
}

async fn matched_rows(rewriter: &Arc<ChunkRewriter>, number: usize) -> Result<RoaringTreemap> {
    let data = rewriter.entry(number);
    if !rewriter.deletes.equality.may_match(number, data) {
        return Ok(RoaringTreemap::new());
    }

    let mut opener = rewriter.opener.clone();
    opener.whole_file_bytes = if data.file.has_format("parquet") {
        WHOLE_FETCH_FOR_KEYS_BYTES
    } else {
        opener.whole_file_bytes / CONCURRENT_INPUTS as u64
    };
    let rewriter = rewriter.clone();
    let match_rows = move |reader: Arc<_>| {
        check_for_matching(&rewriter, number, &reader)?;
        let equality = &rewriter.deletes.equality;
        equality.matches(number, rewriter.entry(number), &reader)
    };
    opener.with(&data.file, match_rows).await
}

/// How many of a data file's position delete files a new one absorbs. `sizes` has the number of
/// positions in each, ascending.
fn count_to_absorb(new_positions: u64, sizes: &[u64]) -> usize {
    let needed = (sizes.len() + 1).saturating_sub(MAX_OWN_FILES);
    if needed == 0 {
        return 0;
    }

    let mut count = needed;
    let mut positions = new_positions + sizes[..needed].iter().sum::<u64>();
    while count < sizes.len() && sizes[count] <= positions * ABSORBED_RATIO {
        positions += sizes[count];
        count += 1;
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_absorbed_while_there_is_room_for_another_file() {
        assert_eq!(count_to_absorb(10, &[]), 0);
        assert_eq!(count_to_absorb(10, &[10, 10]), 0);
    }

    #[test]
    fn a_file_of_like_size_is_absorbed_and_a_much_larger_one_is_not() {
        assert_eq!(count_to_absorb(10, &[10, 41, 1000]), 1);
        assert_eq!(count_to_absorb(10, &[10, 40, 1000]), 2);
        assert_eq!(count_to_absorb(10, &[10, 40, 120]), 3);
    }

    #[test]
    fn a_hundred_conversions_leave_three_files_and_write_a_position_a_few_times() {
        let mut sizes = Vec::new();
        let mut written = 0;
        for _ in 0..100 {
            sizes.sort_unstable();
            let count = count_to_absorb(1, &sizes);
            let new_size = 1 + sizes.drain(..count).sum::<u64>();
            sizes.push(new_size);
            written += new_size;
            assert!(sizes.len() <= MAX_OWN_FILES);
        }
        assert_eq!(sizes.iter().sum::<u64>(), 100);
        assert!(written < 800, "{written}");
    }
}
