//! Decides which delete files are still needed. A file is dropped only on proof that it is not.

use super::DeleteIndex;
use super::position::PositionCache;
use crate::spec::config::TableConfig;
use crate::spec::manifest::{Content, ManifestEntry};

/// Shared position delete files that a run reads only to learn whether they still name a live file.
const MAX_SPECULATIVE_READS: usize = 200;

/// Is shown every data file of a snapshot, and then knows the delete files that apply to none.
pub(crate) struct Liveness<'a> {
    index: &'a DeleteIndex,
    positions: &'a PositionCache,
    needed: Vec<bool>,
}

impl<'a> Liveness<'a> {
    /// Reads the shared position delete files among `likely_dead`, and some others, since only
    /// their rows tell which files they name.
    pub(crate) async fn new(
        table: &TableConfig,
        index: &'a DeleteIndex,
        positions: &'a mut PositionCache,
        likely_dead: &[usize],
    ) -> Self {
        let is_shared = |entry: &&ManifestEntry| {
            entry.file.content == Content::PositionDeletes
                && entry.file.referenced_data_file().is_none()
        };
        let likely = likely_dead
            .iter()
            .map(|&number| &index.entries[number])
            .filter(is_shared);
        let wanted: Vec<_> = likely
            .chain(
                index
                    .entries
                    .iter()
                    .filter(is_shared)
                    .take(MAX_SPECULATIVE_READS),
            )
            .collect();
        if let Err(error) = positions.load(&wanted).await {
            tracing::warn!("some delete files are kept, because this one cannot be read: {error}");
        }
        // The manifests of a spec that is not understood cannot be rewritten.
        let understood = table.understood_specs();
        let needed = index
            .entries
            .iter()
            .map(|entry| !understood.contains(&entry.file.partition.spec_id))
            .collect();
        Self {
            index,
            positions,
            needed,
        }
    }

    /// Notes what applies to a data file, except the delete files of which `is_spent` is true:
    /// those that were shown to match none of its rows, or were merged into another.
    pub(crate) fn visit(
        &mut self,
        data: &ManifestEntry,
        is_spent: impl Fn(&ManifestEntry) -> bool,
    ) {
        let index = self.index;
        let positional = match index.fault(data) {
            Some(_) => [index.own(data), index.shared(&data.file.partition)].concat(),
            None => index.positional(data),
        };
        for number in positional {
            let delete = &index.entries[number];
            let names_it = || {
                self.positions.get(delete).is_none_or(|named| {
                    delete.file.referenced_data_file().is_some()
                        || named.contains_key(&data.file.path)
                })
            };
            self.needed[number] = self.needed[number] || names_it() && !is_spent(delete);
        }
        self.visit_new(data, is_spent);
    }

    /// The same for a file that is being added, which no position delete can name yet.
    pub(crate) fn visit_new(
        &mut self,
        data: &ManifestEntry,
        is_spent: impl Fn(&ManifestEntry) -> bool,
    ) {
        for number in self.index.equality(data) {
            self.needed[number] = self.needed[number] || !is_spent(&self.index.entries[number]);
        }
    }

    pub(crate) fn dead(&self) -> Vec<ManifestEntry> {
        self.index
            .entries
            .iter()
            .zip(&self.needed)
            .filter(|(_, needed)| !**needed)
            .map(|(entry, _)| entry.clone())
            .collect()
    }
}
