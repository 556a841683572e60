//! Finds the delete files that apply to a data file.

use std::collections::{BTreeSet, HashMap};

use iceberg::spec::PrimitiveType;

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
    /// Position delete files that may name any file of their partition.
    shared_positions: HashMap<Partition, Vec<usize>>,
    /// Equality delete files that apply within their partition.
    equality: HashMap<Partition, Vec<usize>>,
    /// Equality delete files of an unpartitioned spec, ascending. They apply to every partition.
    global_equality: Vec<usize>,
    /// The types of the equality deletes' key columns, by field id.
    key_types: HashMap<i32, PrimitiveType>,
}

impl DeleteIndex {
    pub(crate) fn new(table: &TableConfig, entries: Vec<ManifestEntry>) -> Result<Self> {
        let mut index = Self::default();
        for (number, entry) in entries.iter().enumerate() {
            index.list_for(table, &entry.file)?.push(number);
        }
        index.entries = entries;

        for id in index.key_ids() {
            if let Some(of_type) = table.field_type(id) {
                index.key_types.insert(id, of_type);
            }
        }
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
        let own = self.own(data);
        for &number in own {
            if self.entries[number].file.is_deletion_vector() {
                return vec![number];
            }
        }

        let shared = self.shared(&data.file.partition);
        own.iter()
            .chain(shared)
            .copied()
            .filter(|&number| data.sequence() <= self.entries[number].sequence())
            .collect()
    }

    /// The equality delete files that may match a row of a data file.
    pub(crate) fn equality<'a>(
        &'a self,
        data: &'a ManifestEntry,
    ) -> impl Iterator<Item = usize> + Clone + 'a {
        self.equality_in(&data.file.partition)
            .filter(move |&number| {
                let delete = &self.entries[number];
                data.sequence() < delete.sequence() && self.may_match(&data.file, &delete.file)
            })
    }

    /// The equality delete files whose scope includes a partition.
    pub(crate) fn equality_in<'a>(
        &'a self,
        partition: &Partition,
    ) -> impl Iterator<Item = usize> + Clone + use<'a> {
        let in_partition = or_empty(self.equality.get(partition));
        in_partition.iter().chain(&self.global_equality).copied()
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

    /// The list in which a delete file belongs.
    fn list_for(&mut self, table: &TableConfig, delete: &DataFile) -> Result<&mut Vec<usize>> {
        let partition = &delete.partition;
        if delete.content == Content::EqualityDeletes {
            if table.spec(partition.spec_id)?.is_unpartitioned() {
                return Ok(&mut self.global_equality);
            }
            return Ok(self.equality.entry(partition.clone()).or_default());
        }

        let list = match delete.referenced_data_file() {
            Some(path) => self.by_data_file.entry(path.to_owned()).or_default(),
            None => self.shared_positions.entry(partition.clone()).or_default(),
        };
        Ok(list)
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
        // Writers disagree about the order of UUIDs, and bounds leave NaN out.
        if matches!(
            of_type,
            PrimitiveType::Uuid | PrimitiveType::Float | PrimitiveType::Double
        ) {
            return true;
        }

        let are_disjoint =
            is_below(rows.upper, keys.lower, of_type) || is_below(keys.upper, rows.lower, of_type);
        !are_disjoint
    }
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
