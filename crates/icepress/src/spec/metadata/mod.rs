//! A table as one metadata file describes it.
//!
//! The file is kept as it was read and patched to commit, so that whatever icepress does not
//! understand passes through. The typed fields are only a view of it.

mod new_snapshot;
pub(crate) mod owner;
mod statistics;
pub(crate) mod table_locations;
pub(crate) mod unpublished;

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::config::{PartitionSpec, TableConfig};
use crate::catalog::{Catalog, TableEntry, TableName};
use crate::context::Context;
use crate::runtime::error::{Error, Result};
use crate::runtime::limits::{MAX_WHOLE_FILE_BYTES, inflate};
use crate::runtime::task::blocking;
pub(crate) use new_snapshot::NewSnapshot;

pub(crate) const MAIN: &str = "main";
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

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Snapshot {
    pub snapshot_id: i64,
    pub parent_snapshot_id: Option<i64>,
    #[serde(default)]
    pub sequence_number: i64,
    pub timestamp_ms: i64,
    pub manifest_list: Option<String>,
    /// Version 1 may list manifests here instead.
    pub manifests: Option<Vec<String>>,
    #[serde(skip_serializing)]
    summary: Option<Box<RawValue>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct SnapshotRef {
    pub snapshot_id: i64,
    #[serde(rename = "type")]
    kind: String,
    pub min_snapshots_to_keep: Option<u64>,
    pub max_snapshot_age_ms: Option<i64>,
    pub max_ref_age_ms: Option<i64>,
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

/// The top-level members of a metadata file, each as its own text.
#[derive(Clone)]
pub(crate) struct Document(pub IndexMap<String, Box<RawValue>>);

impl TableMetadata {
    /// Loads a table in order to change it. One that has another owner is refused.
    pub(crate) async fn load_own(
        context: &Context,
        catalog: &dyn Catalog,
        name: &TableName,
    ) -> Result<Self> {
        let table = Self::load(context, catalog, name).await?;
        match table.other_owner(context).await? {
            Some(evidence) => Err(owner::refusal(name, &evidence)),
            None => Ok(table),
        }
    }

    /// Loads a table whose folders [`TableMetadata::load_own`] has looked at already. It is still refused if the catalog or
    /// the metadata names another owner.
    pub(crate) async fn load(
        context: &Context,
        catalog: &dyn Catalog,
        name: &TableName,
    ) -> Result<Self> {
        Self::of_own_entry(context, name, catalog.entry(name).await?).await
    }

    /// Reads the table that a catalog's entry names, unless the entry or the metadata names another owner.
    pub(crate) async fn of_own_entry(
        context: &Context,
        name: &TableName,
        entry: TableEntry,
    ) -> Result<Self> {
        if let Some(evidence) = &entry.owner {
            return Err(owner::refusal(name, evidence));
        }
        let table = Self::of_entry(context, entry).await?;
        match table.owner_in_metadata() {
            Some(evidence) => Err(owner::refusal(name, &evidence)),
            None => Ok(table),
        }
    }

    /// Reads the table that a catalog's entry names, whoever owns it.
    pub(crate) async fn of_entry(context: &Context, entry: TableEntry) -> Result<Self> {
        let mut table = Self::read(context, entry.metadata_location.clone()).await?;
        table.heed(entry);
        Ok(table)
    }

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

    pub(crate) async fn read(context: &Context, location: String) -> Result<Self> {
        let content = context.store.get(&location).await?;
        blocking(move || Self::parse(&location, &content).map_err(|error| error.about(&location)))
            .await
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

impl SnapshotRef {
    pub(crate) fn is_branch(&self) -> bool {
        self.kind.eq_ignore_ascii_case("branch")
    }
}

impl Snapshot {
    /// Whether it changes no row, as those of icepress and of other compactors do not.
    pub(crate) fn only_replaces(&self) -> bool {
        self.summary()
            .get("operation")
            .is_some_and(|kind| kind == "replace")
    }

    pub(crate) fn summary(&self) -> BTreeMap<String, String> {
        self.summary
            .as_ref()
            .and_then(|summary| serde_json::from_str(summary.get()).ok())
            .map(as_text)
            .unwrap_or_default()
    }
}

impl Document {
    fn parse(content: &[u8]) -> Result<Self> {
        let mut unzipped = Vec::new();
        if content.starts_with(&[0x1f, 0x8b]) {
            inflate(
                "it",
                flate2::read::MultiGzDecoder::new(content),
                MAX_WHOLE_FILE_BYTES,
                &mut unzipped,
            )?;
        }
        let text = if unzipped.is_empty() {
            content
        } else {
            &unzipped
        };
        serde_json::from_slice(text)
            .map(Self)
            .map_err(|error| Error::corrupt(format!("not table metadata: {error}")))
    }

    fn properties(&self) -> Result<BTreeMap<String, String>> {
        Ok(as_text(self.get("properties")?.unwrap_or_default()))
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let Some(member) = self.0.get(key) else {
            return Ok(None);
        };
        serde_json::from_str(member.get())
            .map_err(|error| Error::corrupt(format!("`{key}` cannot be read: {error}")))
    }

    pub(crate) fn require<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.get(key)?
            .ok_or_else(|| Error::corrupt(format!("the table metadata lacks `{key}`")))
    }

    pub(crate) fn metadata_log(&self) -> Result<Vec<String>> {
        let log: Vec<Json> = self.get("metadata-log")?.unwrap_or_default();
        let file = |entry: &Json| {
            entry["metadata-file"]
                .as_str()
                .map(str::to_owned)
                .ok_or_else(|| Error::corrupt("the metadata log cannot be read"))
        };
        log.iter().map(file).collect()
    }

    fn definition(&self) -> Result<TableConfig> {
        if self.0.contains_key("view-uuid") {
            return Err(Error::unsupported("this is a view, not a table"));
        }
        let format_version = self.require("format-version")?;
        if !(1..=3).contains(&format_version) {
            return Err(Error::unsupported(format!(
                "the table has format version {format_version}, and icepress knows 1 to 3"
            )));
        }
        let properties = self.properties()?;
        if properties.contains_key("encryption.key-id")
            || self
                .get::<Vec<Json>>("encryption-keys")?
                .is_some_and(|keys| !keys.is_empty())
        {
            return Err(Error::unsupported(
                "the table is encrypted, and icepress cannot read or write encrypted files",
            ));
        }
        let location: String = self.require("location")?;
        if location
            .split('/')
            .nth(2)
            .is_some_and(|bucket| bucket.ends_with("--table-s3"))
        {
            return Err(Error::unsupported(
                "the table is in S3 Tables, which does its own maintenance and allows no other",
            ));
        }
        let mut specs = match self.get("partition-specs")? {
            Some(specs) => specs,
            None => vec![PartitionSpec {
                spec_id: 0,
                fields: self.require("partition-spec")?,
            }],
        };
        specs.iter_mut().for_each(PartitionSpec::assign_missing_ids);
        Ok(TableConfig {
            format_version,
            uuid: self.get("table-uuid")?,
            location,
            properties,
            schemas: self.schemas()?,
            specs,
            default_spec_id: self.get("default-spec-id")?.unwrap_or(0),
            sort_orders: self.get("sort-orders")?.unwrap_or_default(),
            default_sort_order_id: self.get("default-sort-order-id")?.unwrap_or(0),
        })
    }

    fn schemas(&self) -> Result<Vec<Json>> {
        let (Some(mut schemas), Some(current)) = (
            self.get::<Vec<Json>>("schemas")?,
            self.get::<i64>("current-schema-id")?,
        ) else {
            return Ok(vec![self.require("schema")?]);
        };
        let id = |schema: &Json| schema["schema-id"].as_i64().unwrap_or(0);
        schemas.sort_by_key(|schema| (id(schema) != current, std::cmp::Reverse(id(schema))));
        match schemas.first() {
            Some(first) if id(first) == current => Ok(schemas),
            _ => Err(Error::corrupt(format!(
                "the current schema, {current}, is missing"
            ))),
        }
    }
}

/// Properties and summaries are maps of text, but some writers put numbers in them.
fn as_text(map: BTreeMap<String, Json>) -> BTreeMap<String, String> {
    map.into_iter()
        .map(|(key, value)| {
            (
                key,
                if let Json::String(text) = value {
                    text
                } else {
                    value.to_string()
                },
            )
        })
        .collect()
}
