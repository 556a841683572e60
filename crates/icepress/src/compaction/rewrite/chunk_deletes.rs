//! The delete files of a chunk, read and ready to be applied to its inputs.

use std::collections::HashMap;
use std::sync::Arc;

use roaring::RoaringTreemap;

use super::bad_files::BadFiles;
use super::budget::Budget;
use crate::compaction::model::ChunkTask;
use crate::context::Context;
use crate::data::deletes::DeleteIndex;
use crate::data::deletes::equality::{EqualityDeletes, Reading};
use crate::data::deletes::position::PositionReader;
use crate::data::read::Opener;
use crate::runtime::error::Result;
use crate::spec::config::TableConfig;
use crate::spec::manifest::{Content, DataFile, ManifestEntry};

/// The deletes that apply to a chunk's inputs.
pub(super) struct ChunkDeletes {
    pub index: Arc<DeleteIndex>,
    /// For each input, the rows that position deletes and deletion vectors remove. A conversion has
    /// only those of shared files here, and reads an input's own only if a row of it is matched.
    pub positions: Vec<RoaringTreemap>,
    pub equality: EqualityDeletes,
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
        let reading = if chunk.converts() {
            Reading::Pruned
        } else {
            Reading::EveryKey
        };
        let equality = EqualityDeletes::load(
            context,
            opener,
            index.clone(),
            inputs_to_read,
            budget.equality_key_bytes(),
            reading,
        )
        .await?;

        Ok(Self {
            index,
            positions,
            equality,
        })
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
    let is_wanted = |file: &DataFile| {
        if chunk.converts() {
            file.is_shared_position_file()
        } else {
            file.content == Content::PositionDeletes
        }
    };
    let delete_numbers: Vec<usize> = (0..index.entries.len())
        .filter(|&number| is_wanted(&index.entries[number].file))
        .collect();
    if delete_numbers.is_empty() {
        return Ok(positions);
    }

    let mut inputs_by_path = HashMap::with_capacity(chunk.inputs.len());
    for (number, input) in chunk.inputs.iter().enumerate() {
        inputs_by_path.insert(input.entry.file.path.as_str(), number);
    }
    let wanted_paths = inputs_by_path.keys().map(|&path| path.to_owned()).collect();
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
            if let Some(&input) = inputs_by_path.get(path.as_str())
                && index.is_positional_for(delete_number, &chunk.inputs[input].entry)
            {
                positions[input] |= rows;
            }
        }
    }
    Ok(positions)
}
