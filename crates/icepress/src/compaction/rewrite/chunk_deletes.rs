//! The delete files of a chunk, read and ready to be applied to its inputs.

use std::collections::HashMap;
use std::sync::Arc;

use roaring::{RoaringBitmap, RoaringTreemap};

use super::bad_files::BadFiles;
use super::budget::Budget;
use crate::compaction::model::ChunkTask;
use crate::context::Context;
use crate::data::deletes::DeleteIndex;
use crate::data::deletes::equality::EqualityDeletes;
use crate::data::deletes::position::PositionReader;
use crate::data::read::Opener;
use crate::runtime::error::Result;
use crate::spec::config::TableConfig;
use crate::spec::manifest::{Content, ManifestEntry};

/// The deletes that apply to a chunk's inputs.
pub(super) struct ChunkDeletes {
    index: Arc<DeleteIndex>,
    /// For each input, the rows that position deletes and deletion vectors remove.
    pub positions: Vec<RoaringTreemap>,
    pub equality: EqualityDeletes,
}

/// An input, as it is looked up by the path that a position delete names.
struct DeleteTarget {
    input: usize,
    /// The delete files that apply to the input, as their places in the [`DeleteIndex`].
    applicable: RoaringBitmap,
}

impl ChunkDeletes {
    /// Reads the chunk's delete files, except those that are known to be bad.
    ///
    /// `inputs_to_read` has the manifest entry of each input that equality deletes will be matched
    /// against, and `None` in the place of any other.
    pub(super) async fn load(
        context: &Context,
        opener: &Opener,
        chunk: &ChunkTask,
        inputs_to_read: &[Option<&ManifestEntry>],
        bad_files: &BadFiles,
        budget: Budget,
    ) -> Result<Self> {
        let readable = chunk
            .deletes
            .iter()
            .filter(|delete| !bad_files.contains(delete))
            .cloned()
            .collect();
        let index = Arc::new(DeleteIndex::new(&opener.table, readable)?);

        let positions = load_positions(context, &opener.table, chunk, &index).await?;
        let equality = EqualityDeletes::load(
            context,
            opener,
            index.clone(),
            inputs_to_read,
            budget.equality_key_bytes(),
        )
        .await?;

        Ok(Self {
            index,
            positions,
            equality,
        })
    }

    /// The position delete files, or the deletion vector, that apply to a data file.
    pub(super) fn positional_for(&self, data: &ManifestEntry) -> Vec<&ManifestEntry> {
        self.index
            .positional(data)
            .into_iter()
            .map(|number| &self.index.entries[number])
            .collect()
    }
}

/// For each input, the rows that position deletes and deletion vectors remove.
async fn load_positions(
    context: &Context,
    table: &Arc<TableConfig>,
    chunk: &ChunkTask,
    index: &DeleteIndex,
) -> Result<Vec<RoaringTreemap>> {
    let mut positions = vec![RoaringTreemap::new(); chunk.inputs.len()];
    let delete_numbers: Vec<usize> = (0..index.entries.len())
        .filter(|&number| index.entries[number].file.content == Content::PositionDeletes)
        .collect();
    if delete_numbers.is_empty() {
        return Ok(positions);
    }

    let targets = targets_by_path(chunk, index);
    let wanted_paths = targets.keys().map(|&path| path.to_owned()).collect();
    let reader = PositionReader::new(context, table.clone(), wanted_paths)?;
    let mut contents = reader.read_all(
        delete_numbers
            .iter()
            .map(|&number| &index.entries[number].file),
    );

    for delete_number in delete_numbers {
        context.check_cancelled()?;
        let rows_by_path = contents.next().await?.unwrap_or_default();
        for (path, rows) in rows_by_path {
            if let Some(target) = targets.get(path.as_str())
                && target.applicable.contains(delete_number as u32)
            {
                positions[target.input] |= rows;
            }
        }
    }
    Ok(positions)
}

fn targets_by_path<'a>(
    chunk: &'a ChunkTask,
    index: &DeleteIndex,
) -> HashMap<&'a str, DeleteTarget> {
    let mut targets = HashMap::with_capacity(chunk.inputs.len());
    for (number, input) in chunk.inputs.iter().enumerate() {
        let applicable = index.positional(&input.entry);
        let target = DeleteTarget {
            input: number,
            applicable: applicable.into_iter().map(|delete| delete as u32).collect(),
        };
        targets.insert(input.entry.file.path.as_str(), target);
    }
    targets
}
