//! Finds each partition's *warm* files, which are the Parquet files that were not recompressed.

use std::collections::{BTreeMap, HashMap};

use futures::TryStreamExt;
use twox_hash::XxHash64;

use crate::cleanup::Work;
use crate::compaction::model::OutputName;
use crate::runtime::error::Result;
use crate::spec::manifest::{
    Content, DataFile, Manifest, ManifestEntry, ManifestFile, ManifestList, Scanner,
};
use crate::spec::partition::Partition;

/// The warm files of one partition.
#[derive(Default)]
pub(super) struct WarmFiles {
    /// The path and the size of each.
    pub files: Vec<(String, u64)>,
    pub largest: DataFile,
    /// A number that changes when a warm file or a delete file comes or goes. It is stored.
    pub fingerprint: u64,
    newest: Addition,
}

/// The adding of a file. A later one is greater.
#[derive(Default, PartialEq, PartialOrd)]
struct Addition {
    file_sequence_number: Option<i64>,
    /// The time of the snapshot, unless that has expired.
    time_ms: Option<i64>,
    path: String,
}

/// The partitions of the head that have warm files, in the order of their values.
pub(super) async fn with_warm_files(work: &Work<'_>) -> Result<Vec<WarmFiles>> {
    let Some(head) = work.head()? else {
        return Ok(Vec::new());
    };
    let list = ManifestList::of_snapshot(work.context, &head).await?;
    let snapshots = work.table.snapshots.iter();
    let times: HashMap<i64, i64> = snapshots
        .map(|snapshot| (snapshot.snapshot_id, snapshot.timestamp_ms))
        .collect();

    let mut partitions = BTreeMap::<Partition, WarmFiles>::new();
    let visit = |_: &ManifestFile, manifest: &Manifest| {
        for entry in &manifest.entries {
            if !OutputName::is_cold(&entry.file.path) {
                let files = partitions.entry(entry.file.partition.clone()).or_default();
                files.add(entry, times.get(&entry.snapshot_id).copied());
            }
        }
        Ok(())
    };
    let manifests = [list.of_data(), list.of_deletes()].concat();
    let mut scanner = Scanner::new(work.context, &work.table.config, 0);
    scanner.scan_without_metrics(&manifests, visit).await?;

    let partitions = partitions.into_values();
    Ok(partitions.filter(|it| !it.files.is_empty()).collect())
}

impl WarmFiles {
    fn add(&mut self, entry: &ManifestEntry, added_ms: Option<i64>) {
        let file = &entry.file;
        let hash = XxHash64::oneshot(0, file.path.as_bytes());
        self.fingerprint = self.fingerprint.wrapping_add(hash);
        let addition = Addition {
            file_sequence_number: entry.file_sequence_number,
            time_ms: added_ms,
            path: file.path.clone(),
        };
        if addition > self.newest {
            self.newest = addition;
        }

        if file.content == Content::Data && file.has_format("parquet") {
            self.files.push((file.path.clone(), file.bytes()));
            if file.size >= self.largest.size {
                self.largest = file.clone();
            }
        }
    }

    /// When the partition was last added to. If that snapshot has expired, the store tells when
    /// the newest file was written. If it does not, the wait starts now.
    pub(super) async fn written_ms(&self, work: &Work<'_>) -> Result<i64> {
        if let Some(added_ms) = self.newest.time_ms {
            return Ok(added_ms);
        }
        let modified_ms = modified_ms(work, &self.newest.path).await?;
        Ok(modified_ms.unwrap_or(work.context.now_ms()))
    }
}

/// When a file was written, from the one page of its folder's listing that starts at it.
async fn modified_ms(work: &Work<'_>, path: &str) -> Result<Option<i64>> {
    let Some((folder, name)) = path.rsplit_once('/') else {
        return Ok(None);
    };
    let mut just_before = name.to_owned();
    just_before.pop();

    let mut pages = work.context.store.list(folder, Some(&just_before));
    let page = match pages.try_next().await {
        Err(error) if error.is_transient() => return Err(error),
        page => page.ok().flatten().unwrap_or_default(),
    };
    let listed = page.iter().find(|file| file.name == name);
    Ok(listed.and_then(|file| file.modified_ms))
}
