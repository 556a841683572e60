//! A table as one metadata file describes it.
//!
//! The file is kept as it was read and patched to commit, so that whatever icepress does not
//! understand passes through. The typed fields are only a view of it.

pub(crate) mod column;
pub(crate) mod definition;
pub(crate) mod location;
mod update;
pub(crate) mod value;

use std::collections::{BTreeMap, HashMap};
use std::io::Read;

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use serde_json::value::RawValue;

use crate::catalog::{Catalog, TableName};
use crate::context::Context;
use crate::error::{Error, OrCorrupt, Result};
use crate::task::blocking;
use definition::{Definition, Spec};
pub(crate) use update::NewSnapshot;

pub(crate) const MAIN: &str = "main";

/// What a scheduler needs to know of a table before it starts work on it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TableInfo {
    /// Its UUID, or for an old table without one, a name made from its location.
    pub identity: String,
    /// Its format version.
    pub format_version: u8,
    /// Whether it lets maintenance delete its files (`gc.enabled`).
    pub allows_deletion: bool,
}

impl TableInfo {
    /// Reads the table's current metadata file, and nothing else.
    pub async fn load(context: &Context, catalog: &dyn Catalog, name: &TableName) -> Result<Self> {
        let table = Table::load(context, catalog, name).await?.definition;
        Ok(Self {
            identity: table.identity(),
            format_version: table.format_version,
            allows_deletion: table.allows_deletion(),
        })
    }
}

pub(crate) struct Table {
    pub metadata_location: String,
    pub definition: Definition,
    pub snapshots: Vec<Snapshot>,
    /// The snapshot of each branch.
    branches: HashMap<String, i64>,
    document: Document,
}

#[derive(Clone, Debug, Deserialize)]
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
    summary: Option<Box<RawValue>>,
}

/// The top-level members of a metadata file, each as its own text.
#[derive(Clone)]
struct Document(IndexMap<String, Box<RawValue>>);

impl Table {
    pub(crate) async fn load(context: &Context, catalog: &dyn Catalog, name: &TableName) -> Result<Self> {
        let location = catalog.metadata_location(name).await?;
        let content = context.store.get(&location).await?;
        blocking(move || Self::parse(&location, &content).map_err(|error| error.about(&location))).await
    }

    pub(crate) fn parse(metadata_location: &str, content: &[u8]) -> Result<Self> {
        let mut unzipped = Vec::new();
        if content.starts_with(&[0x1f, 0x8b]) {
            flate2::read::MultiGzDecoder::new(content).read_to_end(&mut unzipped).or_corrupt()?;
        }
        let text = if unzipped.is_empty() { content } else { &unzipped };
        let document = Document(
            serde_json::from_slice(text).map_err(|error| Error::corrupt(format!("not table metadata: {error}")))?,
        );
        let definition = document.definition()?;

        let mut branches = HashMap::new();
        for (name, reference) in document.get::<BTreeMap<String, Json>>("refs")?.unwrap_or_default() {
            if reference["type"].as_str().is_some_and(|kind| kind.eq_ignore_ascii_case("branch")) {
                branches.extend(reference["snapshot-id"].as_i64().map(|id| (name, id)));
            }
        }
        if let Some(current) = document.get("current-snapshot-id")?.filter(|&id| id != -1)
            && branches.insert(MAIN.to_owned(), current).is_some_and(|listed| listed != current)
        {
            return Err(Error::corrupt("the main branch and current-snapshot-id disagree"));
        }
        let snapshots = document.get("snapshots")?.unwrap_or_default();
        Ok(Self { metadata_location: metadata_location.to_owned(), definition, snapshots, branches, document })
    }

    pub(crate) fn snapshot(&self, snapshot_id: i64) -> Option<&Snapshot> {
        self.snapshots.iter().rev().find(|snapshot| snapshot.snapshot_id == snapshot_id)
    }

    /// The newest snapshot of a branch, if there is such a branch.
    pub(crate) fn head(&self, branch: &str) -> Result<Option<&Snapshot>> {
        let missing = |id| {
            Error::corrupt(format!("{}: branch {branch} is at snapshot {id}, which is missing", self.metadata_location))
        };
        self.branches.get(branch).map(|&id| self.snapshot(id).ok_or_else(|| missing(id))).transpose()
    }

    /// Whether parent links lead from `head` back to a snapshot, which may itself have expired.
    pub(crate) fn descends_from(&self, head: &Snapshot, ancestor_id: i64) -> bool {
        let parents: HashMap<_, _> =
            self.snapshots.iter().map(|snapshot| (snapshot.snapshot_id, snapshot.parent_snapshot_id)).collect();
        let line = std::iter::successors(Some(head.snapshot_id), |id| *parents.get(id)?);
        line.take(parents.len() + 1).any(|id| id == ancestor_id)
    }

    /// The snapshots whose summaries have this entry.
    pub(crate) fn snapshots_with<'a>(&'a self, key: &'a str, value: &'a str) -> impl Iterator<Item = &'a Snapshot> {
        self.snapshots.iter().filter(move |snapshot| {
            let mentions_it = snapshot.summary.as_ref().is_some_and(|summary| summary.get().contains(value));
            mentions_it && snapshot.summary().get(key).is_some_and(|found| found == value)
        })
    }

    /// Whether a metadata file is the current one, or is in the log of earlier ones.
    pub(crate) fn has_been_at(&self, metadata_location: &str) -> bool {
        let log: Vec<Json> = self.document.get("metadata-log").ok().flatten().unwrap_or_default();
        self.metadata_location == metadata_location
            || log.iter().any(|entry| entry["metadata-file"] == metadata_location)
    }

    pub(crate) fn next_sequence_number(&self) -> Result<i64> {
        if self.definition.format_version == 1 {
            Ok(0)
        } else {
            Ok(self.document.require::<i64>("last-sequence-number")? + 1)
        }
    }

    /// The first row id that no row has. Only version 3 gives rows ids.
    pub(crate) fn next_row_id(&self) -> Result<Option<i64>> {
        (self.definition.format_version >= 3).then(|| self.document.require("next-row-id")).transpose()
    }
}

impl Snapshot {
    pub(crate) fn summary(&self) -> BTreeMap<String, String> {
        self.summary
            .as_ref()
            .and_then(|summary| serde_json::from_str(summary.get()).ok())
            .map(as_text)
            .unwrap_or_default()
    }
}

impl Document {
    fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let Some(member) = self.0.get(key) else { return Ok(None) };
        serde_json::from_str(member.get()).map_err(|error| Error::corrupt(format!("`{key}` cannot be read: {error}")))
    }

    fn require<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.get(key)?.ok_or_else(|| Error::corrupt(format!("the table metadata lacks `{key}`")))
    }

    fn definition(&self) -> Result<Definition> {
        if self.0.contains_key("view-uuid") {
            return Err(Error::unsupported("this is a view, not a table"));
        }
        let format_version = self.require("format-version")?;
        if !(1..=3).contains(&format_version) {
            return Err(Error::unsupported(format!(
                "the table has format version {format_version}, and icepress knows 1 to 3"
            )));
        }
        let properties = as_text(self.get("properties")?.unwrap_or_default());
        if properties.contains_key("encryption.key-id")
            || self.get::<Vec<Json>>("encryption-keys")?.is_some_and(|keys| !keys.is_empty())
        {
            return Err(Error::unsupported(
                "the table is encrypted, and icepress cannot read or write encrypted files",
            ));
        }
        let location: String = self.require("location")?;
        if location.split('/').nth(2).is_some_and(|bucket| bucket.ends_with("--table-s3")) {
            return Err(Error::unsupported(
                "the table is in S3 Tables, which does its own maintenance and allows no other",
            ));
        }
        let mut specs = match self.get("partition-specs")? {
            Some(specs) => specs,
            None => vec![Spec { spec_id: 0, fields: self.require("partition-spec")? }],
        };
        specs.iter_mut().for_each(Spec::assign_missing_ids);
        Ok(Definition {
            format_version,
            uuid: self.get("table-uuid")?,
            location,
            properties,
            schemas: self.schemas()?,
            specs,
            default_spec_id: self.get("default-spec-id")?.unwrap_or(0),
            sorted_field_ids: self.sorted_field_ids()?,
        })
    }

    fn schemas(&self) -> Result<Vec<Json>> {
        let (Some(mut schemas), Some(current)) =
            (self.get::<Vec<Json>>("schemas")?, self.get::<i64>("current-schema-id")?)
        else {
            return Ok(vec![self.require("schema")?]);
        };
        let id = |schema: &Json| schema["schema-id"].as_i64().unwrap_or(0);
        schemas.sort_by_key(|schema| (id(schema) != current, -id(schema)));
        match schemas.first() {
            Some(first) if id(first) == current => Ok(schemas),
            _ => Err(Error::corrupt(format!("the current schema, {current}, is missing"))),
        }
    }

    fn sorted_field_ids(&self) -> Result<Vec<i32>> {
        let default: i64 = self.get("default-sort-order-id")?.unwrap_or(0);
        let orders: Vec<Json> = self.get("sort-orders")?.unwrap_or_default();
        let fields = orders
            .iter()
            .filter(|order| order["order-id"] == default)
            .filter_map(|order| order["fields"].as_array())
            .flatten();
        let keeps_order = |field: &&Json| {
            field["transform"].as_str().is_some_and(|name| !name.starts_with("bucket") && name != "void")
        };
        Ok(fields.filter(keeps_order).filter_map(|field| field["source-id"].as_i64()?.try_into().ok()).collect())
    }
}

/// Properties and summaries are maps of text, but some writers put numbers in them.
fn as_text(map: BTreeMap<String, Json>) -> BTreeMap<String, String> {
    map.into_iter()
        .map(|(key, value)| (key, if let Json::String(text) = value { text } else { value.to_string() }))
        .collect()
}
