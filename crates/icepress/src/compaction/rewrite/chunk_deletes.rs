//! The delete files of a chunk, read and ready to be applied to its inputs.

use std::sync::Arc;

use roaring::RoaringTreemap;

use super::bad_files::BadFiles;
use super::budget::Budget;
use crate::compaction::model::ChunkTask;
use crate::context::Context;
use crate::data::deletes::DeleteIndex;
use crate::data::deletes::equality::{EqualityDeletes, Reading};
use crate::data::deletes::position;
use crate::data::read::Opener;
use crate::runtime::error::Result;
use crate::spec::manifest::{DataFile, ManifestEntry};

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

        let is_wanted = |file: &DataFile| !chunk.converts() || file.is_shared_position_file();
        let inputs: Vec<&ManifestEntry> = chunk.inputs.iter().map(|it| &it.entry).collect();
        let positions = position::of_each(context, &opener.table, &index, &inputs, is_wanted);
        let positions = positions.await?;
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
