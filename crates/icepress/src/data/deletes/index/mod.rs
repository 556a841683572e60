//! Finds the delete files that apply to a data file.
//!
//! Thousands of delete files can apply to each of thousands of data files. So callers seldom ask
//! for the list of one data file. They ask whether there is any, or use a [`DeleteUnion`], which
//! gives each delete file only once however many data files it applies to.

mod equality_tree;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};

use iceberg::spec::PrimitiveType;

use self::equality_tree::{EqualityTree, Found};
use crate::runtime::error::Result;
use crate::spec::config::TableConfig;
use crate::spec::field_ids::DELETE_FILE_PATH_ID;
use crate::spec::manifest::{
    Content, DataFile, Manifest, ManifestEntry, ManifestList, MetricsProjection, Scanner,
};
use crate::spec::partition::Partition;
use crate::spec::value::Value;

/// A set of delete files. Each is known by its number in [`DeleteIndex::entries`].
#[derive(Default)]
pub(crate) struct DeleteIndex {
    pub entries: Vec<ManifestEntry>,
    /// The positional deletes that are for one data file alone, by that file's path.
    by_data_file: HashMap<String, Vec<usize>>,
    /// Position delete files that may name any file of their partition, oldest first.
    shared_positions: HashMap<Partition, Vec<usize>>,
    /// Equality delete files of an unpartitioned spec, ascending. They apply to every partition.
    global_equality: Vec<usize>,
    equality: EqualitySubset,
    /// The types of the key columns whose bounds can be relied on, by field id.
    key_types: HashMap<i32, PrimitiveType>,
}

/// Some of an index's equality delete files, by their scope.
#[derive(Default)]
pub(crate) struct EqualitySubset {
    by_partition: HashMap<Partition, EqualityTree>,
    global: EqualityTree,
}

/// Gathers the delete files that apply to any of the data files that it is given.
pub(crate) struct DeleteUnion<'a> {
    index: &'a DeleteIndex,
    equality: Found,
    /// For each partition, how many of its newest shared position delete files have been given.
    shared_counts: HashMap<Partition, usize>,
}

impl DeleteIndex {
    pub(crate) fn new(table: &TableConfig, entries: Vec<ManifestEntry>) -> Result<Self> {
        let mut index = Self::default();
        for (number, entry) in entries.iter().enumerate() {
            index.add(table, number, &entry.file)?;
        }
        for shared in index.shared_positions.values_mut() {
            shared.sort_by_key(|&number| entries[number].sequence());
        }
        index.entries = entries;

        for id in index.key_ids() {
            if let Some(of_type) = table.field_type(id)
                && has_reliable_bounds(&of_type)
            {
                index.key_types.insert(id, of_type);
            }
        }
        index.equality = index.equality_subset(|_| true);
        Ok(index)
    }

    /// Indexes the live delete files of a snapshot.
    pub(crate) async fn load(
        scanner: &mut Scanner,
        table: &TableConfig,
        list: &ManifestList,
    ) -> Result<Self> {
        let mut entries = Vec::new();
        let visit = |_: &_, manifest: &Manifest| {
            entries.extend(manifest.entries.iter().map(without_unused_metrics));
            Ok(())
        };
        scanner
            .scan(&list.of_deletes(), &MetricsProjection::Everything, visit)
            .await?;
        Self::new(table, entries)
    }

    /// An index of only the delete files that may apply to some data files.
    pub(crate) fn applying_to(&self, table: &TableConfig, data: &[&ManifestEntry]) -> Result<Self> {
        let mut numbers = BTreeSet::new();
        let mut union = DeleteUnion::new(self);
        for entry in data {
            numbers.extend(self.own_positional(entry));
            numbers.extend(union.more_shared(entry));
            numbers.extend(union.more_equality(entry));
        }
        let entries = numbers.into_iter().map(|number| &self.entries[number]);
        Self::new(table, entries.cloned().collect())
    }

    /// Every column that is part of an equality delete's key.
    pub(crate) fn key_ids(&self) -> BTreeSet<i32> {
        self.entries
            .iter()
            .filter(|entry| entry.file.content == Content::EqualityDeletes)
            .flat_map(|entry| entry.file.key_ids())
            .collect()
    }

    /// A data file's deletion vector if it has one, else the position delete files that may name
    /// it.
    pub(crate) fn positional(&self, data: &ManifestEntry) -> Vec<usize> {
        let mut numbers = self.own_positional(data);
        numbers.extend_from_slice(self.shared_positional(data));
        numbers
    }

    /// Those of [`Self::positional`] that are for this data file alone.
    pub(crate) fn own_positional(&self, data: &ManifestEntry) -> Vec<usize> {
        if let Some(vector) = self.vector_of(data) {
            return vec![vector];
        }
        let own = self.own(data).iter().copied();
        own.filter(|&number| data.sequence() <= self.entries[number].sequence())
            .collect()
    }

    /// Those of [`Self::positional`] that are shared, oldest first.
    pub(crate) fn shared_positional(&self, data: &ManifestEntry) -> &[usize] {
        if self.has_vector(data) {
            return &[];
        }
        let shared = self.shared(&data.file.partition);
        let is_older = |&number: &usize| self.entries[number].sequence() < data.sequence();
        &shared[shared.partition_point(is_older)..]
    }

    pub(crate) fn has_vector(&self, data: &ManifestEntry) -> bool {
        self.vector_of(data).is_some()
    }

    /// Whether the delete file with this number is among [`Self::positional`].
    pub(crate) fn is_positional_for(&self, number: usize, data: &ManifestEntry) -> bool {
        let delete = &self.entries[number];
        if !delete.file.is_shared_position_file() {
            return self.own_positional(data).contains(&number);
        }
        delete.file.partition == data.file.partition
            && data.sequence() <= delete.sequence()
            && !self.has_vector(data)
    }

    /// An equality delete file that may match a row of a data file, and that `is_wanted` accepts.
    pub(crate) fn find_equality(
        &self,
        data: &ManifestEntry,
        is_wanted: impl FnMut(usize) -> bool,
    ) -> Option<usize> {
        self.find_in_trees(&self.equality, data, is_wanted)
    }

    /// Whether any equality delete file may match a row of a data file.
    pub(crate) fn has_equality(&self, data: &ManifestEntry) -> bool {
        self.find_equality(data, |_| true).is_some()
    }

    /// The equality delete files that `is_member` accepts. It is quicker to search these than to
    /// turn the others down in every search.
    pub(crate) fn equality_subset(&self, is_member: impl Fn(usize) -> bool) -> EqualitySubset {
        let mut global = Vec::new();
        let mut by_partition = HashMap::<&Partition, Vec<usize>>::new();
        for (number, ManifestEntry { file, .. }) in self.entries.iter().enumerate() {
            if file.content != Content::EqualityDeletes || !is_member(number) {
                continue;
            }
            if self.is_global(number) {
                global.push(number);
            } else {
                by_partition
                    .entry(&file.partition)
                    .or_default()
                    .push(number);
            }
        }

        let tree_of = |numbers| EqualityTree::new(&self.entries, numbers, &self.key_types);
        let trees = by_partition
            .into_iter()
            .map(|(partition, numbers)| (partition.clone(), tree_of(numbers)));
        EqualitySubset {
            by_partition: trees.collect(),
            global: tree_of(global),
        }
    }

    /// A file of a subset of this index that may match a row of a data file.
    pub(crate) fn find_in(&self, subset: &EqualitySubset, data: &ManifestEntry) -> Option<usize> {
        self.find_in_trees(subset, data, |_| true)
    }

    /// The equality delete files whose scope is this partition alone.
    pub(crate) fn equality_of(&self, partition: &Partition) -> &[usize] {
        let tree = self.equality.by_partition.get(partition);
        tree.map(EqualityTree::numbers).unwrap_or_default()
    }

    /// The equality delete files that apply to every partition.
    pub(crate) fn global_equality(&self) -> &[usize] {
        &self.global_equality
    }

    /// Whether a delete file holds equality deletes that apply to every partition.
    pub(crate) fn is_global(&self, number: usize) -> bool {
        self.global_equality.binary_search(&number).is_ok()
    }

    /// The position delete files and deletion vectors that are for this data file alone.
    pub(crate) fn own(&self, data: &ManifestEntry) -> &[usize] {
        or_empty(self.by_data_file.get(&data.file.path))
    }

    /// The position delete files that may name any file of a partition.
    pub(crate) fn shared(&self, partition: &Partition) -> &[usize] {
        or_empty(self.shared_positions.get(partition))
    }

    /// Why the deletes of a data file contradict the spec, if they do. Readers then disagree about
    /// the file's rows.
    pub(crate) fn fault(&self, data: &ManifestEntry) -> Option<&'static str> {
        let own = || self.own(data).iter().map(|&number| &self.entries[number]);
        let vectors = || own().filter(|delete| delete.file.is_deletion_vector());

        if vectors().count() > 1 {
            Some("the file has two deletion vectors")
        } else if vectors().any(|vector| vector.sequence() < data.sequence()) {
            Some("the file's deletion vector is older than the file")
        } else if own().any(|delete| delete.file.partition != data.file.partition) {
            Some("a delete file for the file is in another partition")
        } else {
            None
        }
    }

    fn add(&mut self, table: &TableConfig, number: usize, delete: &DataFile) -> Result<()> {
        let partition = &delete.partition;
        if delete.content == Content::EqualityDeletes {
            if table.spec(partition.spec_id)?.is_unpartitioned() {
                self.global_equality.push(number);
            }
            return Ok(());
        }

        let list = match delete.referenced_data_file() {
            Some(path) => self.by_data_file.entry(path.to_owned()).or_default(),
            None => self.shared_positions.entry(partition.clone()).or_default(),
        };
        list.push(number);
        Ok(())
    }

    fn vector_of(&self, data: &ManifestEntry) -> Option<usize> {
        let mut own = self.own(data).iter().copied();
        own.find(|&number| self.entries[number].file.is_deletion_vector())
    }

    fn find_in_trees(
        &self,
        subset: &EqualitySubset,
        data: &ManifestEntry,
        mut is_wanted: impl FnMut(usize) -> bool,
    ) -> Option<usize> {
        let mut applies = |number| self.is_equality_for(number, data) && is_wanted(number);
        let mut trees = subset.trees_for(data);
        trees.find_map(|tree| tree.find(data, &mut applies))
    }

    /// Whether an equality delete file whose scope includes a data file may match one of its rows.
    fn is_equality_for(&self, number: usize, data: &ManifestEntry) -> bool {
        let delete = &self.entries[number];
        data.sequence() < delete.sequence() && self.may_match(&data.file, &delete.file)
    }

    /// Whether an equality delete file may match a row of a data file. The answer is no only if, in
    /// some key column, the metrics show that the files share no value.
    fn may_match(&self, data: &DataFile, delete: &DataFile) -> bool {
        let mut key_ids = delete.equality_ids.iter().flatten();
        key_ids.all(|&field_id| self.may_share_value(data, delete, field_id))
    }

    /// Whether, by their metrics, two files may have a value in common in one column.
    fn may_share_value(&self, data: &DataFile, delete: &DataFile, field_id: i32) -> bool {
        let rows = data.column(field_id);
        let keys = delete.column(field_id);
        if rows.may_have_nulls() && keys.may_have_nulls() {
            return true;
        }
        if rows.has_only_nulls() || keys.has_only_nulls() {
            return false;
        }

        let Some(of_type) = self.key_types.get(&field_id) else {
            return true;
        };
        let are_disjoint =
            is_below(rows.upper, keys.lower, of_type) || is_below(keys.upper, rows.lower, of_type);
        !are_disjoint
    }
}

impl EqualitySubset {
    /// The trees of the scopes that include a data file.
    fn trees_for<'a>(&'a self, data: &ManifestEntry) -> impl Iterator<Item = &'a EqualityTree> {
        let of_partition = self.by_partition.get(&data.file.partition);
        of_partition.into_iter().chain([&self.global])
    }
}

impl<'a> DeleteUnion<'a> {
    pub(crate) fn new(index: &'a DeleteIndex) -> Self {
        Self {
            index,
            equality: Found::default(),
            shared_counts: HashMap::new(),
        }
    }

    /// The equality delete files that may match a row of a data file, and have not been given yet.
    pub(crate) fn more_equality(&mut self, data: &ManifestEntry) -> Vec<usize> {
        let index = self.index;
        let mut numbers = Vec::new();
        let mut applies = |number| {
            let is_for_data = index.is_equality_for(number, data);
            if is_for_data {
                numbers.push(number);
            }
            is_for_data
        };
        for tree in index.equality.trees_for(data) {
            tree.find_more(data, &mut self.equality, &mut applies);
        }
        numbers
    }

    /// The shared position delete files that may name a data file, and have not been given yet.
    pub(crate) fn more_shared(&mut self, data: &ManifestEntry) -> &'a [usize] {
        let applicable = self.index.shared_positional(data);
        let partition = &data.file.partition;
        let given = self.shared_counts.get(partition).copied().unwrap_or(0);
        if applicable.len() <= given {
            return &[];
        }

        self.shared_counts
            .insert(partition.clone(), applicable.len());
        &applicable[..applicable.len() - given]
    }
}

/// Writers disagree about the order of UUIDs, and bounds leave NaN out.
fn has_reliable_bounds(of_type: &PrimitiveType) -> bool {
    !matches!(
        of_type,
        PrimitiveType::Uuid | PrimitiveType::Float | PrimitiveType::Double
    )
}

fn or_empty(numbers: Option<&Vec<usize>>) -> &[usize] {
    numbers.map(Vec::as_slice).unwrap_or_default()
}

/// Whether two bounds are both known, and `upper` is below `lower`.
fn is_below(upper: Option<&Value>, lower: Option<&Value>, of_type: &PrimitiveType) -> bool {
    let Some(upper) = upper.and_then(|bound| bound.decode(of_type)) else {
        return false;
    };
    let Some(lower) = lower.and_then(|bound| bound.decode(of_type)) else {
        return false;
    };
    upper < lower
}

/// A copy of a delete file's entry, with only the metrics that tell which data files it applies to.
/// Some writers put whole rows in delete files, with metrics for every column.
fn without_unused_metrics(entry: &ManifestEntry) -> ManifestEntry {
    let mut entry = entry.clone();
    let used_ids = if entry.file.content == Content::EqualityDeletes {
        entry.file.key_ids()
    } else {
        vec![DELETE_FILE_PATH_ID]
    };

    if let Some(metrics) = &mut entry.file.metrics {
        metrics.column_sizes = None;
        keep_only(&used_ids, &mut metrics.value_counts);
        keep_only(&used_ids, &mut metrics.null_counts);
        keep_only(&used_ids, &mut metrics.nan_counts);
        keep_only(&used_ids, &mut metrics.lower_bounds);
        keep_only(&used_ids, &mut metrics.upper_bounds);
    }
    entry
}

fn keep_only<T>(field_ids: &[i32], metric: &mut Option<Vec<(i32, T)>>) {
    if let Some(by_id) = metric {
        by_id.retain(|(id, _)| field_ids.contains(id));
    }
}
