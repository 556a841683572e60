//! Joins the entries of some manifests of one kind, one entry at a time.
//!
//! Entries wait to be put in the order of their partitions. A stored manifest can stand for
//! hundreds of times its size, so when they take too much memory, those so far are sorted and
//! written.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use iceberg::spec::PrimitiveType;

use crate::context::Context;
use crate::runtime::error::Result;
use crate::spec::config::TableConfig;
use crate::spec::manifest::{
    EncodedEntry, ManifestEntry, ManifestFile, ManifestWriter, MetricsProjection, OpenManifest,
    Status, UnknownFields,
};

/// The memory of the entries that are sorted together.
const MAX_WAITING_BYTES: u64 = 128 << 20;

/// Makes new manifests of the entries of old ones.
pub(super) struct Joiner {
    target: Target,
    /// Fields that icepress does not know must pass through, so only manifests that have the same
    /// ones are joined.
    by_unknown_fields: BTreeMap<String, Joined>,
    /// The memory of all waiting entries.
    waiting_bytes: u64,
    max_waiting_bytes: u64,
}

/// What the new manifests are to be like.
struct Target {
    context: Context,
    table: TableConfig,
    spec_id: i32,
    partition_types: Vec<PrimitiveType>,
    bytes: u64,
}

/// Some old manifests, and the new ones that have their entries.
pub(super) struct Joined {
    pub paths: Vec<String>,
    pub manifests: Vec<ManifestWriter>,
    pub entries: usize,
    holds_deletes: bool,
    unknown: UnknownFields,
    waiting: Vec<EncodedEntry>,
}

impl Joiner {
    /// Joins manifests of one spec into new ones of about `target_bytes`.
    pub(super) fn new(
        context: &Context,
        table: &TableConfig,
        spec_id: i32,
        target_bytes: u64,
    ) -> Result<Self> {
        let fields = table.spec(spec_id)?.fields.iter();
        let target = Target {
            context: context.clone(),
            table: table.clone(),
            spec_id,
            partition_types: fields.filter_map(|it| it.result_type(table)).collect(),
            bytes: target_bytes,
        };
        Ok(Self {
            target,
            by_unknown_fields: BTreeMap::new(),
            waiting_bytes: 0,
            max_waiting_bytes: MAX_WAITING_BYTES,
        })
    }

    /// Takes in the live entries of a manifest, marked as existing. This blocks.
    pub(super) fn add(&mut self, listed: &ManifestFile, content: &[u8]) -> Result<()> {
        let target = &self.target;
        let manifest = OpenManifest::new(&target.table, listed, content)?;
        let key = manifest.unknown.declarations();
        let mut joined = match self.by_unknown_fields.remove(&key) {
            Some(joined) => joined,
            None => Joined::new(target, listed.holds_deletes, &manifest.unknown)?,
        };
        joined.paths.push(listed.path.clone());

        manifest.for_each_live(&MetricsProjection::Everything, |mut entry| {
            entry.status = Status::Existing;
            let encoded = joined.manifests[0].encode(entry)?;
            self.waiting_bytes += encoded.memory();
            joined.waiting.push(encoded);

            if self.waiting_bytes >= self.max_waiting_bytes {
                for each in self.by_unknown_fields.values_mut().chain([&mut joined]) {
                    each.write_waiting(target)?;
                }
                self.waiting_bytes = 0;
            }
            Ok(())
        })?;

        self.by_unknown_fields.insert(key, joined);
        Ok(())
    }

    /// Writes the entries that still wait. This blocks.
    pub(super) fn finish(self) -> Result<Vec<Joined>> {
        let mut all: Vec<Joined> = self.by_unknown_fields.into_values().collect();
        for joined in &mut all {
            joined.write_waiting(&self.target)?;
            if joined.entries == 0 {
                joined.manifests.clear();
            }
        }
        Ok(all)
    }
}

impl Joined {
    /// Starts with one empty manifest, which also encodes the entries of later ones.
    fn new(target: &Target, holds_deletes: bool, unknown: &UnknownFields) -> Result<Self> {
        let mut joined = Self {
            paths: Vec::new(),
            manifests: Vec::new(),
            entries: 0,
            holds_deletes,
            unknown: unknown.clone(),
            waiting: Vec::new(),
        };
        joined.start_manifest(target)?;
        Ok(joined)
    }

    fn start_manifest(&mut self, target: &Target) -> Result<()> {
        self.manifests.push(ManifestWriter::new(
            &target.context,
            &target.table,
            target.spec_id,
            self.holds_deletes,
            Some(&self.unknown),
        )?);
        Ok(())
    }

    /// Writes the waiting entries, by partition and then by sequence number.
    fn write_waiting(&mut self, target: &Target) -> Result<()> {
        let mut entries = std::mem::take(&mut self.waiting);
        entries.sort_by(|left, right| {
            let left = &left.outline;
            let right = &right.outline;
            let by_partition = compare_partitions(left, right, &target.partition_types);
            by_partition.then(left.sequence().cmp(&right.sequence()))
        });

        for entry in entries {
            let last = self.manifests.len() - 1;
            if !self.manifests[last].has_room(target.bytes) {
                self.start_manifest(target)?;
            }
            let open = self.manifests.len() - 1;
            self.manifests[open].add_encoded(&entry)?;
            self.entries += 1;
        }
        Ok(())
    }
}

fn compare_partitions(
    left: &ManifestEntry,
    right: &ManifestEntry,
    types: &[PrimitiveType],
) -> Ordering {
    let left_values = left.file.partition.values.iter();
    let right_values = right.file.partition.values.iter();
    for ((left, right), of_type) in left_values.zip(right_values).zip(types) {
        let left = left.as_ref().and_then(|value| value.decode(of_type));
        let right = right.as_ref().and_then(|value| value.decode(of_type));
        match left.partial_cmp(&right) {
            Some(Ordering::Equal) | None => {}
            Some(order) => return order,
        }
    }
    Ordering::Equal
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::manifest::Manifest;
    use crate::spec::manifest::fixtures::{context, entry, table, write_manifest};

    #[test]
    fn entries_that_take_too_much_memory_are_written_early_and_none_is_lost() {
        let table = table(2);
        let mut joiner = Joiner::new(&context(), &table, 0, u64::MAX).unwrap();
        joiner.max_waiting_bytes = 2000;
        let paths: Vec<String> = (0..100).map(|number| format!("file-{number}")).collect();

        for of_manifest in paths.chunks(30) {
            let added = |path: &String| entry(Status::Added, path, 10);
            let entries: Vec<_> = of_manifest.iter().map(added).collect();
            let (content, listed) = write_manifest(&table, &entries);
            joiner.add(&listed, &content).unwrap();
            assert!(
                joiner
                    .by_unknown_fields
                    .values()
                    .all(|it| it.waiting.len() < 10)
            );
        }

        let mut joined = joiner.finish().unwrap().remove(0);
        assert_eq!((joined.paths.len(), joined.manifests.len()), (4, 1));
        let (content, listed) = joined
            .manifests
            .remove(0)
            .finish("m".to_owned(), 1)
            .unwrap();
        let merged = Manifest::parse(&table, &listed, &content, &MetricsProjection::Everything);
        let entries = merged.unwrap().entries;
        assert!(entries.iter().all(|it| it.status == Status::Existing));
        assert_eq!(
            Vec::from_iter(entries.into_iter().map(|it| it.file.path)),
            paths
        );
        assert_eq!(listed.counts.unwrap().live_rows(), 1000);
    }
}
