//! Decides which delete files are still needed. A file is dropped only on proof that it is not.

use std::collections::HashMap;

use super::index::{DeleteIndex, DeleteUnion};
use super::position::PositionCache;
use crate::spec::config::TableConfig;
use crate::spec::manifest::ManifestEntry;

/// The most shared position delete files that a run reads only to learn whether they still name a
/// live file.
const MAX_SPECULATIVE_READS: usize = 200;

/// Finds the delete files that apply to no data file. The caller visits every data file of a
/// snapshot, and then asks [`Liveness::is_needed`].
#[derive(Clone)]
pub(crate) struct Liveness<'a> {
    index: &'a DeleteIndex,
    /// For each delete file of the index, whether it is a shared one whose rows have been read.
    is_read: Vec<bool>,
    /// By the path of a data file, those of the files that have been read which name it.
    naming: HashMap<&'a str, Vec<usize>>,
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

        let mut is_read = vec![false; index.entries.len()];
        let mut naming = HashMap::<&str, Vec<usize>>::new();
        for (number, delete) in index.entries.iter().enumerate() {
            if is_shared(delete)
                && let Some(positions_by_file) = positions.get(delete)
            {
                is_read[number] = true;
                for path in positions_by_file.keys() {
                    naming.entry(path).or_default().push(number);
                }
            }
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
            is_read,
            naming,
            needed,
        }
    }

    /// Marks the delete files that apply to a data file as needed, except those that `is_excused`
    /// accepts: the ones without which the data file is known to have the same rows.
    ///
    /// A `union` gives each equality delete file and each shared file once. So data files may share
    /// one only if the same files of those two kinds are excused for all of them.
    pub(crate) fn visit(
        &mut self,
        data: &ManifestEntry,
        union: &mut DeleteUnion<'_>,
        is_excused: impl Fn(usize) -> bool,
    ) {
        let mut applicable = self.positional(data, union);
        applicable.extend(union.more_equality(data));
        for number in applicable {
            if !is_excused(number) {
                self.needed[number] = true;
            }
        }
    }

    /// Marks the equality delete files that apply to a data file as needed. That is enough for a
    /// file that is being added, which no position delete can name yet.
    pub(crate) fn visit_new(&mut self, data: &ManifestEntry, union: &mut DeleteUnion<'_>) {
        for number in union.more_equality(data) {
            self.needed[number] = true;
        }
    }

    /// Whether a visited data file needs the delete file with this number.
    pub(crate) fn is_needed(&self, number: usize) -> bool {
        self.needed[number]
    }

    /// How many delete files no visited data file needs.
    pub(crate) fn dead_count(&self) -> usize {
        self.needed.iter().filter(|&&is_needed| !is_needed).count()
    }

    /// The positional deletes that may name a data file, less some that `union` has given before.
    fn positional(&self, data: &ManifestEntry, union: &mut DeleteUnion<'_>) -> Vec<usize> {
        let index = self.index;
        let naming = self.naming.get(data.file.path.as_str());
        let naming = naming.map(Vec::as_slice).unwrap_or_default();

        if index.fault(data).is_some() {
            // Readers disagree on which deletes apply, so any of them may.
            let shared = index.shared(&data.file.partition).iter().copied();
            let mut numbers = index.own(data).to_vec();
            numbers.extend(shared.filter(|&it| !self.is_read[it] || naming.contains(&it)));
            return numbers;
        }

        let mut numbers = index.own_positional(data);
        let named = naming.iter().copied();
        numbers.extend(named.filter(|&number| index.is_positional_for(number, data)));
        let shared = union.more_shared(data).iter().copied();
        numbers.extend(shared.filter(|&number| !self.is_read[number]));
        numbers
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
    delete.file.is_shared_position_file()
}
