//! A sound input that stays in the table. Its position deletes may still be merged into one file.

use super::chunk_rewriter::ChunkRewriter;
use crate::compaction::model::{Kept, Rewrite};
use crate::data::deletes::position::{self, PositionReader};
use crate::runtime::error::Result;
use crate::spec::manifest::ManifestEntry;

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
    let deletes = rewriter.deletes.positional_for(data);

    // A delete file is the input's own if it can name no other data file.
    let own_deletes: Vec<&ManifestEntry> = deletes
        .iter()
        .copied()
        .filter(|delete| delete.file.referenced_data_file().is_some())
        .collect();
    let needs_new_file = match own_deletes[..] {
        [] => !positions.is_empty(),
        [only] => {
            let rows_by_path = read_own_delete(rewriter, only).await?;
            rows_by_path.get(&data.file.path) != Some(positions)
        }
        _ => true,
    };
    if !needs_new_file {
        return Ok(DeleteMerge::NotNeeded);
    }
    if positions.is_empty() {
        return Ok(DeleteMerge::Skipped);
    }

    let table = &rewriter.table;
    let path = rewriter
        .output_locations
        .claim(|stem| position::location_for(table, &data.file, stem))?;
    let file = position::write(
        &rewriter.context,
        table,
        &data.file,
        positions.clone(),
        path,
    )
    .await?;
    Ok(DeleteMerge::Written(Box::new(ManifestEntry {
        sequence_number: deletes.iter().map(|delete| delete.sequence()).max(),
        file,
        ..ManifestEntry::default()
    })))
}

/// Reads a delete file that references one data file, and gives the positions under its path.
async fn read_own_delete(
    rewriter: &ChunkRewriter,
    delete: &ManifestEntry,
) -> Result<position::PositionsByFile> {
    let referenced = delete.file.referenced_data_file().map(str::to_owned);
    let wanted_paths = referenced.into_iter().collect();
    let reader = PositionReader::new(&rewriter.context, rewriter.table.clone(), wanted_paths)?;

    let mut contents = reader.read_all([&delete.file].into_iter());
    Ok(contents.next().await?.unwrap_or_default())
}
