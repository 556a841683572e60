//! Finds the data files that have a position which an earlier snapshot deleted and a later one does
//! not. A commit that removes position deletes, and puts nothing in their place, has that effect.

use std::collections::HashSet;
use std::sync::Arc;

use super::DeleteIndex;
use super::position::{PositionCache, PositionReader};
use crate::context::Context;
use crate::runtime::error::Result;
use crate::spec::config::TableConfig;
use crate::spec::manifest::{Content, FileId, ManifestEntry};
use crate::spec::partition::Partition;

/// Bounds the positions that are in memory at once.
const DATA_FILES_AT_ONCE: usize = 256;

/// Compares the position deletes of two snapshots, for the data files that it is shown.
pub(crate) struct LostPositions<'a> {
    earlier: &'a DeleteIndex,
    later: &'a DeleteIndex,
    /// For each delete file of the earlier snapshot, whether the later one lacks it.
    is_gone: Vec<bool>,
    /// The partitions of the shared position delete files that are gone.
    partitions_in_doubt: HashSet<&'a Partition>,
    data_files_in_doubt: Vec<ManifestEntry>,
}

impl<'a> LostPositions<'a> {
    pub(crate) fn new(earlier: &'a DeleteIndex, later: &'a DeleteIndex) -> Self {
        let key = |delete: &'a ManifestEntry| (delete.file.id(), delete.sequence());
        let live: HashSet<(FileId<'a>, i64)> = later.entries.iter().map(key).collect();

        let mut is_gone = Vec::new();
        let mut partitions_in_doubt = HashSet::new();
        for delete in &earlier.entries {
            let is_lost =
                delete.file.content == Content::PositionDeletes && !live.contains(&key(delete));
            if is_lost && delete.file.is_shared_position_file() {
                partitions_in_doubt.insert(&delete.file.partition);
            }
            is_gone.push(is_lost);
        }
        Self {
            earlier,
            later,
            is_gone,
            partitions_in_doubt,
            data_files_in_doubt: Vec::new(),
        }
    }

    /// Takes a data file of the earlier snapshot into the comparison.
    pub(crate) fn visit(&mut self, data: &ManifestEntry) {
        let own = self.earlier.own_positional(data);
        let has_lost_own = own.iter().any(|&number| self.is_gone[number]);
        // A vector hides all position delete files, whether or not they are still listed.
        let has_new_vector = self.later.has_vector(data) && !self.earlier.has_vector(data);
        if has_lost_own || has_new_vector || self.partitions_in_doubt.contains(&data.file.partition)
        {
            self.data_files_in_doubt.push(data.clone());
        }
    }

    /// Those of the visited data files that have lost a deleted position, or are gone themselves.
    /// Delete files are read only for the data files whose deletes have changed.
    pub(crate) async fn data_files(
        self,
        context: &Context,
        table: &TableConfig,
    ) -> Result<Vec<ManifestEntry>> {
        let table = Arc::new(table.clone());
        let mut found = Vec::new();
        for batch in self.data_files_in_doubt.chunks(DATA_FILES_AT_ONCE) {
            let paths = batch.iter().map(|data| data.file.path.clone()).collect();
            let reader = PositionReader::new(context, table.clone(), paths)?;
            let mut cache = PositionCache::new(reader);

            let mut to_compare = Vec::new();
            let mut to_read = Vec::new();
            for data in batch {
                let before = positional_deletes(self.earlier, data);
                let after = positional_deletes(self.later, data);
                if before.is_empty() {
                    continue;
                }
                if after.is_empty() {
                    found.push(data.clone());
                    continue;
                }
                to_read.extend(before.iter().chain(&after));
                to_compare.push((data, before, after));
            }

            cache.load(&to_read).await?;
            for (data, before, after) in to_compare {
                let before = cache.positions(&before, &data.file.path).await?;
                let after = cache.positions(&after, &data.file.path).await?;
                if !before.is_subset(&after) {
                    found.push(data.clone());
                }
            }
        }
        Ok(found)
    }
}

fn positional_deletes<'a>(index: &'a DeleteIndex, data: &ManifestEntry) -> Vec<&'a ManifestEntry> {
    let numbers = index.positional(data).into_iter();
    numbers.map(|number| &index.entries[number]).collect()
}
