//! A sound input that stays in the table. Its position deletes may still be merged into one file.

use roaring::RoaringTreemap;

use super::chunk_rewriter::ChunkRewriter;
use crate::compaction::model::{Kept, Rewrite};
use crate::data::deletes::position::{self, PositionReader};
use crate::runtime::error::Result;
use crate::spec::manifest::{DataFile, ManifestEntry};

/// What became of the position deletes of an input that stays.
enum DeleteMerge {
    /// No merge was planned, or there is no position to write. The delete files stay as they are.
    Skipped,
    /// The input has no deleted position, or a single delete file of its own that holds them all.
    NotNeeded,
    /// This new delete file holds all of the input's deleted positions.
    Written(Box<ManifestEntry>),
}

/// Records that a sound input stays, having merged its position deletes if that was planned.
pub(super) async fn keep(rewriter: &ChunkRewriter, number: usize) -> Result<Kept> {
    let input = &rewriter.chunk.inputs[number];
    let merge = if input.merge_deletes {
        merge_deletes(rewriter, number).await?
    } else {
        DeleteMerge::Skipped
    };

    let is_merged = !matches!(merge, DeleteMerge::Skipped);
    let merged = match merge {
        DeleteMerge::Written(entry) => Some(entry),
        DeleteMerge::Skipped | DeleteMerge::NotNeeded => None,
    };
    Ok(Kept::Sound {
        is_unmatched: input.rewrite == Rewrite::IfMatched,
        is_merged,
        merged,
    })
}

async fn merge_deletes(rewriter: &ChunkRewriter, number: usize) -> Result<DeleteMerge> {
    let data = rewriter.entry(number);
    let positions = &rewriter.deletes.positions[number];
    let index = &rewriter.deletes.index;

    // A delete file is the input's own if it can name no other data file.
    let own_numbers = index.own_positional(data);
    let own_deletes: Vec<&ManifestEntry> =
        own_numbers.iter().map(|&it| &index.entries[it]).collect();
    let newest_shared = index.shared_positional(data).last();
    let sequence_number = own_numbers
        .iter()
        .chain(newest_shared)
        .map(|&it| index.entries[it].sequence())
        .max();

    let needs_new_file = match own_deletes[..] {
        [] => !positions.is_empty(),
        [only] => read_own_delete(rewriter, data, only).await? != *positions,
        _ => true,
    };
    if !needs_new_file {
        return Ok(DeleteMerge::NotNeeded);
    }
    if positions.is_empty() {
        return Ok(DeleteMerge::Skipped);
    }

    let file = write_deletes(rewriter, data, positions.clone()).await?;
    Ok(DeleteMerge::Written(Box::new(ManifestEntry {
        sequence_number,
        file,
        ..ManifestEntry::default()
    })))
}

/// Writes a delete file that removes these positions from a data file.
pub(super) async fn write_deletes(
    rewriter: &ChunkRewriter,
    data: &ManifestEntry,
    positions: RoaringTreemap,
) -> Result<DataFile> {
    let table = &rewriter.table;
    let path = rewriter
        .output_locations
        .claim(|stem| position::location_for(table, &data.file, stem))?;
    position::write(&rewriter.context, table, &data.file, positions, path).await
}

/// Reads the positions that a delete file which is for one data file removes from that file.
pub(super) async fn read_own_delete(
    rewriter: &ChunkRewriter,
    data: &ManifestEntry,
    delete: &ManifestEntry,
) -> Result<RoaringTreemap> {
    let path = &data.file.path;
    let wanted_paths = [path.clone()].into();
    let reader = PositionReader::new(&rewriter.context, rewriter.table.clone(), wanted_paths)?;

    let mut contents = reader.read_all([&delete.file].into_iter());
    let mut positions_by_file = contents.next().await?.unwrap_or_default();
    Ok(positions_by_file.remove(path).unwrap_or_default())
}
