//! The typed view of a metadata file.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde_json::Value as Json;

use super::document::Document;
use super::snapshot::{MAIN, Snapshot, SnapshotRef};
use crate::catalog::TableEntry;
use crate::runtime::error::{Error, Result};
use crate::spec::config::TableConfig;

pub(crate) const STATISTICS: [&str; 2] = ["statistics", "partition-statistics"];

pub(crate) struct TableMetadata {
    pub metadata_location: String,
    pub definition: TableConfig,
    pub snapshots: Vec<Snapshot>,
    /// Branches and tags. The main branch is here whenever there is a current snapshot.
    pub refs: BTreeMap<String, SnapshotRef>,
    /// Why the catalog allows no file to be deleted, if it does not.
    catalogs_deletion_ban: Option<String>,
    pub document: Document,
}

/// A file of statistics about one snapshot.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Statistics {
    pub snapshot_id: i64,
    pub statistics_path: String,
    #[serde(default)]
    pub file_size_in_bytes: u64,
}

impl TableMetadata {
    /// Takes in what the catalog says beyond the metadata file.
    pub(crate) fn heed(&mut self, entry: TableEntry) {
        self.definition.properties.extend(entry.properties);
        self.catalogs_deletion_ban = entry.deletion_ban;
    }

    /// Why none of the table's files may be deleted, as a clause, if none may.
    pub(crate) fn deletion_ban(&self) -> Option<&str> {
        // Java takes any value but `true` as a no.
        let gc_enabled = self.definition.properties.get("gc.enabled");
        let is_disabled = gc_enabled.is_some_and(|value| !value.eq_ignore_ascii_case("true"));
        self.catalogs_deletion_ban
            .as_deref()
            .or(is_disabled.then_some("the table sets gc.enabled to false"))
    }

    pub(crate) fn parse(metadata_location: &str, content: &[u8]) -> Result<Self> {
        let document = Document::parse(content)?;
        let definition = document.definition()?;

        let mut refs: BTreeMap<String, SnapshotRef> = document.get("refs")?.unwrap_or_default();
        if let Some(snapshot_id) = document.get("current-snapshot-id")?.filter(|&id| id != -1) {
            let implied = SnapshotRef {
                snapshot_id,
                kind: "branch".to_owned(),
                ..SnapshotRef::default()
            };
            if refs.entry(MAIN.to_owned()).or_insert(implied).snapshot_id != snapshot_id {
                return Err(Error::corrupt(
                    "the main branch and current-snapshot-id disagree",
                ));
            }
        }
        let snapshots = document.get("snapshots")?.unwrap_or_default();
        Ok(Self {
            metadata_location: metadata_location.to_owned(),
            definition,
            snapshots,
            refs,
            catalogs_deletion_ban: None,
            document,
        })
    }

    pub(crate) fn snapshot(&self, snapshot_id: i64) -> Option<&Snapshot> {
        self.snapshots
            .iter()
            .rev()
            .find(|snapshot| snapshot.snapshot_id == snapshot_id)
    }

    /// The newest snapshot of a branch, if there is such a branch.
    pub(crate) fn head(&self, branch: &str) -> Result<Option<&Snapshot>> {
        let missing = |id| {
            Error::corrupt(format!(
                "{}: branch {branch} is at snapshot {id}, which is missing",
                self.metadata_location
            ))
        };
        let id = self
            .refs
            .get(branch)
            .filter(|reference| reference.is_branch())
            .map(|reference| reference.snapshot_id);
        id.map(|id| self.snapshot(id).ok_or_else(|| missing(id)))
            .transpose()
    }

    /// Whether parent links lead from `head` back to a snapshot, which may itself have expired.
    pub(crate) fn descends_from(&self, head: &Snapshot, ancestor_id: i64) -> bool {
        let is_it_or_its_child = |snapshot: &&Snapshot| {
            snapshot.snapshot_id == ancestor_id || snapshot.parent_snapshot_id == Some(ancestor_id)
        };
        self.ancestry()(head.snapshot_id)
            .iter()
            .any(is_it_or_its_child)
    }

    /// The snapshots whose summaries have this entry.
    pub(crate) fn snapshots_with<'a>(
        &'a self,
        key: &'a str,
        value: &'a str,
    ) -> impl Iterator<Item = &'a Snapshot> {
        self.snapshots.iter().filter(move |snapshot| {
            let mentions_it = snapshot
                .summary
                .as_ref()
                .is_some_and(|summary| summary.get().contains(value));
            mentions_it
                && snapshot
                    .summary()
                    .get(key)
                    .is_some_and(|found| found == value)
        })
    }

    /// Whether a metadata file is the current one, or is in the log of earlier ones.
    pub(crate) fn has_been_at(&self, metadata_location: &str) -> bool {
        self.metadata_location == metadata_location
            || self
                .metadata_log()
                .is_ok_and(|log| log.iter().any(|file| file == metadata_location))
    }

    /// The earlier metadata files that this one remembers, oldest first.
    pub(crate) fn metadata_log(&self) -> Result<Vec<String>> {
        self.document.metadata_log()
    }

    pub(crate) fn last_updated_ms(&self) -> Result<i64> {
        self.document.require("last-updated-ms")
    }

    /// When the oldest metadata file that this one remembers was written.
    pub(crate) fn remembered_since_ms(&self) -> Result<i64> {
        let log: Vec<Json> = self.document.get("metadata-log")?.unwrap_or_default();
        let oldest_ms = log.first().and_then(|entry| entry["timestamp-ms"].as_i64());
        oldest_ms.map_or_else(|| self.last_updated_ms(), Ok)
    }

    /// Statistics files of both kinds.
    pub(crate) fn statistics(&self) -> Result<Vec<Statistics>> {
        let lists = STATISTICS
            .iter()
            .map(|key| self.document.get::<Vec<Statistics>>(key));
        Ok(lists
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten()
            .flatten()
            .collect())
    }

    /// Finds a snapshot by its id, and its ancestors that have not expired, newest first.
    pub(crate) fn ancestry<'a>(&'a self) -> impl Fn(i64) -> Vec<&'a Snapshot> + 'a {
        let by_id: HashMap<i64, &Snapshot> = self
            .snapshots
            .iter()
            .map(|snapshot| (snapshot.snapshot_id, snapshot))
            .collect();
        move |id| {
            std::iter::successors(by_id.get(&id).copied(), |child| {
                by_id.get(&child.parent_snapshot_id?).copied()
            })
            .take(by_id.len())
            .collect()
        }
    }

    pub(crate) fn next_sequence_number(&self) -> Result<i64> {
        if self.definition.format_version == 1 {
            Ok(0)
        } else {
            let next = self
                .document
                .require::<i64>("last-sequence-number")?
                .checked_add(1);
            next.ok_or_else(|| Error::corrupt("`last-sequence-number` is too large"))
        }
    }

    /// The first row id that no row has. Only version 3 gives rows ids.
    pub(crate) fn next_row_id(&self) -> Result<Option<i64>> {
        (self.definition.format_version >= 3)
            .then(|| self.document.require("next-row-id"))
            .transpose()
    }
}
