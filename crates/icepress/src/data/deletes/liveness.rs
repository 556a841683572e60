//! Decides which delete files are still needed. A file is dropped only on proof that it is not.

use super::index::DeleteIndex;
use super::position::PositionCache;
use crate::spec::config::TableConfig;
use crate::spec::manifest::{Content, ManifestEntry};

/// The most shared position delete files that a run reads only to learn whether they still name a
/// live file.
const MAX_SPECULATIVE_READS: usize = 200;

/// Finds the delete files that apply to no data file. The caller visits every data file of a
/// snapshot, and then asks for [`Liveness::dead`].
pub(crate) struct Liveness<'a> {
    index: &'a DeleteIndex,
    positions: &'a PositionCache,
    /// For each delete file of the index, whether it must be kept.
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
        let to_read = worth_reading(index, likely_dead);
        if let Err(error) = positions.load(&to_read).await {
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

    /// Marks the delete files that apply to a data file as needed, except those of which
    /// `is_known_not_to_apply` is true: the ones that were shown to match none of its rows, or were
    /// merged into another.
    pub(crate) fn visit(
        &mut self,
        data: &ManifestEntry,
        is_known_not_to_apply: impl Fn(&ManifestEntry) -> bool,
    ) {
        let index = self.index;
        let positional = if index.fault(data).is_some() {
            // Readers disagree on which deletes apply, so any of them may.
            [index.own(data), index.shared(&data.file.partition)].concat()
        } else {
            index.positional(data)
        };

        for number in positional {
            let delete = &index.entries[number];
            if !self.needed[number] && self.may_name(delete, data) && !is_known_not_to_apply(delete)
            {
                self.needed[number] = true;
            }
        }
        self.visit_new(data, is_known_not_to_apply);
    }

    /// Marks the equality delete files that apply to a data file as needed, except those of which
    /// `is_known_not_to_apply` is true. That is enough for a file that is being added, which no
    /// position delete can name yet.
    pub(crate) fn visit_new(
        &mut self,
        data: &ManifestEntry,
        is_known_not_to_apply: impl Fn(&ManifestEntry) -> bool,
    ) {
        for number in self.index.equality(data) {
            if !self.needed[number] && !is_known_not_to_apply(&self.index.entries[number]) {
                self.needed[number] = true;
            }
        }
    }

    /// The delete files that no visited data file needs.
    pub(crate) fn dead(&self) -> Vec<ManifestEntry> {
        let mut dead = Vec::new();
        for (entry, &is_needed) in self.index.entries.iter().zip(&self.needed) {
            if !is_needed {
                dead.push(entry.clone());
            }
        }
        dead
    }

    /// Whether a positional delete file may name a data file in its scope. Only the rows of a
    /// shared file can show that it does not.
    fn may_name(&self, delete: &ManifestEntry, data: &ManifestEntry) -> bool {
        let Some(named) = self.positions.get(delete) else {
            return true;
        };
        delete.file.referenced_data_file().is_some() || named.contains_key(&data.file.path)
    }
}

/// The shared position delete files among `likely_dead`, and then the first ones of the index.
fn worth_reading<'a>(index: &'a DeleteIndex, likely_dead: &[usize]) -> Vec<&'a ManifestEntry> {
    let likely = likely_dead
        .iter()
        .map(|&number| &index.entries[number])
        .filter(|entry| is_shared(entry));
    let speculative = index
        .entries
        .iter()
        .filter(|entry| is_shared(entry))
        .take(MAX_SPECULATIVE_READS);
    likely.chain(speculative).collect()
}

fn is_shared(delete: &ManifestEntry) -> bool {
    delete.file.content == Content::PositionDeletes && delete.file.referenced_data_file().is_none()
}
