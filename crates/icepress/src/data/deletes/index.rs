//! Finds the delete files that apply to a data file.

use std::collections::{BTreeSet, HashMap};

use iceberg::spec::PrimitiveType;

use crate::runtime::error::Result;
use crate::spec::config::TableConfig;
use crate::spec::field_ids::PATH_ID;
use crate::spec::manifest::{
    Content, DataFile, ManifestEntry, ManifestList, MetricsProjection, Scanner,
};
use crate::spec::partition::Partition;

/// A set of delete files. Each is known by its number in [`DeleteIndex::entries`].
#[derive(Default)]
pub(crate) struct DeleteIndex {
    pub entries: Vec<ManifestEntry>,
    by_target: HashMap<String, Vec<usize>>,
    /// Position delete files that may name any file of their partition.
    shared_positions: HashMap<Partition, Vec<usize>>,
    equality: HashMap<Partition, Vec<usize>>,
    global_equality: Vec<usize>,
    key_types: HashMap<i32, PrimitiveType>,
}

impl DeleteIndex {
    pub(crate) fn new(table: &TableConfig, entries: Vec<ManifestEntry>) -> Result<Self> {
        let mut index = Self::default();
        for (number, ManifestEntry { file, .. }) in entries.iter().enumerate() {
            let list = match (file.content, file.referenced_data_file()) {
                (Content::EqualityDeletes, _)
                    if table.spec(file.partition.spec_id)?.is_unpartitioned() =>
                {
                    &mut index.global_equality
                }
                (Content::EqualityDeletes, _) => {
                    index.equality.entry(file.partition.clone()).or_default()
                }
                (_, Some(target)) => index.by_target.entry(target.to_owned()).or_default(),
                (_, None) => index
                    .shared_positions
                    .entry(file.partition.clone())
                    .or_default(),
            };
            list.push(number);
        }
        index.entries = entries;
        index.key_types = index
            .key_ids()
            .into_iter()
            .filter_map(|id| Some((id, table.field_type(id)?)))
            .collect();
        Ok(index)
    }

    /// The live delete files of a snapshot.
    pub(crate) async fn load(
        scanner: &mut Scanner,
        table: &TableConfig,
        list: &ManifestList,
    ) -> Result<Self> {
        let mut entries = Vec::new();
        let visit = |_: &_, manifest: &crate::spec::manifest::Manifest| {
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

    /// The file's vector if it has one, else the position delete files that may name it.
    pub(crate) fn positional(&self, data: &ManifestEntry) -> Vec<usize> {
        let own = self.own(data).iter().copied();
        if let Some(vector) = own
            .clone()
            .find(|&number| self.entries[number].file.is_deletion_vector())
        {
            return vec![vector];
        }
        let all = own.chain(self.shared(&data.file.partition).iter().copied());
        all.filter(|&number| data.sequence() <= self.entries[number].sequence())
            .collect()
    }

    /// The equality delete files that may match a row of the file.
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
        self.equality
            .get(partition)
            .into_iter()
            .flatten()
            .chain(&self.global_equality)
            .copied()
    }

    pub(crate) fn is_global(&self, number: usize) -> bool {
        self.global_equality.binary_search(&number).is_ok()
    }

    /// The position delete files and vectors that are for this file alone.
    pub(crate) fn own(&self, data: &ManifestEntry) -> &[usize] {
        self.by_target
            .get(&data.file.path)
            .map(Vec::as_slice)
            .unwrap_or_default()
    }

    /// The position delete files that may name any file of a partition.
    pub(crate) fn shared(&self, partition: &Partition) -> &[usize] {
        self.shared_positions
            .get(partition)
            .map(Vec::as_slice)
            .unwrap_or_default()
    }

    /// Why the deletes of a file contradict the spec, if they do. Readers disagree about its rows then.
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

    /// False if, in some key column, the metrics show that the files share no value.
    fn may_match(&self, data: &DataFile, delete: &DataFile) -> bool {
        delete.equality_ids.iter().flatten().all(|id| {
            let (rows, keys) = (data.column(*id), delete.column(*id));
            if rows.may_have_nulls() && keys.may_have_nulls() {
                return true;
            }
            if rows.has_only_nulls() || keys.has_only_nulls() {
                return false;
            }
            // Writers disagree about the order of UUIDs, and bounds leave NaN out.
            let of_type = self.key_types.get(id).filter(|of_type| {
                !matches!(
                    of_type,
                    PrimitiveType::Uuid | PrimitiveType::Float | PrimitiveType::Double
                )
            });
            let is_below = |upper: Option<&crate::spec::value::Value>,
                            lower: Option<&crate::spec::value::Value>| {
                Some(upper?.decode(of_type?)? < lower?.decode(of_type?)?)
            };
            is_below(rows.upper, keys.lower) != Some(true)
                && is_below(keys.upper, rows.lower) != Some(true)
        })
    }
}

/// Some writers put whole rows in delete files, with metrics for every column.
fn without_unused_metrics(entry: &ManifestEntry) -> ManifestEntry {
    let mut entry = entry.clone();
    let used = if entry.file.content == Content::EqualityDeletes {
        entry.file.key_ids()
    } else {
        vec![PATH_ID]
    };
    if let Some(metrics) = &mut entry.file.metrics {
        metrics.column_sizes = None;
        [
            &mut metrics.value_counts,
            &mut metrics.null_counts,
            &mut metrics.nan_counts,
        ]
        .into_iter()
        .flatten()
        .for_each(|map| map.retain(|(id, _)| used.contains(id)));
        [&mut metrics.lower_bounds, &mut metrics.upper_bounds]
            .into_iter()
            .flatten()
            .for_each(|map| map.retain(|(id, _)| used.contains(id)));
    }
    entry
}
