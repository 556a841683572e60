//! Holds every commit against the model of the table's rows, and knows which files the table needs.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::jobs::{self, Queries};
use super::reader::{ID, Lineage, Reader, Row, fetch};
use super::world::{DAY_MS, Objects};
use crate::spec::metadata::{MAIN, Snapshot, TableMetadata};

/// Maintainers keep a day of history, by clocks that are off by at most an hour.
const KEPT_MS: i64 = DAY_MS - DAY_MS / 24;

/// A snapshot's rows, by id.
pub(super) type Rows = BTreeMap<i64, Row>;

#[derive(Default)]
pub(super) struct Judge {
    /// What the writer says that its snapshots hold. Any other holds what its parent does.
    pub model: HashMap<i64, Rows>,
    pub reader: Reader,
    pub queries: Queries,
    /// The files of each snapshot that has been read, and the lineage of its rows.
    read: HashMap<i64, (Vec<String>, BTreeMap<i64, Lineage>)>,
    needed: BTreeSet<String>,
    current: Option<TableMetadata>,
    /// Set by the writer for its next commit, which may change anything.
    pub is_writers_turn: bool,
}

impl Judge {
    pub(super) fn needs(&self, location: &str) -> bool {
        self.needed.contains(location)
    }

    /// The table has moved to this metadata file.
    pub(super) fn commit(
        &mut self,
        objects: &Objects,
        location: &str,
        now_ms: i64,
    ) -> Result<(), String> {
        let table = TableMetadata::parse(location, fetch(objects, location)?)
            .map_err(|error| error.to_string())?;
        if let (Some(before), false) = (
            self.current.take(),
            std::mem::take(&mut self.is_writers_turn),
        ) {
            check_kept(&before, &table, now_ms)?;
            jobs::check_restarts(&before, &table, now_ms)?;
            let head_of = |table: &TableMetadata| table.refs.get(MAIN).map(|main| main.snapshot_id);
            if let Some(displaced) = head_of(&before).filter(|&head| Some(head) != head_of(&table))
            {
                self.queries.start(&self.read[&displaced].0, now_ms);
            }
        }
        self.needed = [location.to_owned()].into();
        for snapshot in &table.snapshots {
            if !self.read.contains_key(&snapshot.snapshot_id) {
                self.check_rows(objects, &table, snapshot)
                    .map_err(|fault| format!("snapshot {}: {fault}", snapshot.snapshot_id))?;
            }
            self.needed
                .extend(self.read[&snapshot.snapshot_id].0.iter().cloned());
        }
        self.current = Some(table);
        self.needed
            .iter()
            .try_for_each(|file| fetch(objects, file).map(drop))
    }

    fn check_rows(
        &mut self,
        objects: &Objects,
        table: &TableMetadata,
        snapshot: &Snapshot,
    ) -> Result<(), String> {
        let manifests = self.reader.manifests(objects, table, snapshot)?;
        let entries: Vec<_> = manifests
            .iter()
            .flat_map(|(_, entries)| entries.iter())
            .collect();
        let live = self.reader.live_rows(objects, table, &entries)?;
        let lineage = live
            .iter()
            .map(|live| (live.row[&ID].number(), live.lineage.clone()))
            .collect();
        if let Some(parent) = snapshot
            .parent_snapshot_id
            .filter(|_| !self.model.contains_key(&snapshot.snapshot_id))
        {
            self.model
                .insert(snapshot.snapshot_id, self.model[&parent].clone());
            if self.read[&parent].1 != lineage {
                return Err(format!(
                    "its ids and their lineage are {lineage:?}, and its parent's {:?}",
                    self.read[&parent].1
                ));
            }
        }
        let in_schema = |row: &Row| -> Row {
            row.clone()
                .into_iter()
                .filter(|(id, _)| table.definition.has_field(*id))
                .collect()
        };
        let mut found: Vec<Row> = live.iter().map(|live| in_schema(&live.row)).collect();
        found.sort();
        let expected: Vec<Row> = self.model[&snapshot.snapshot_id]
            .values()
            .map(in_schema)
            .collect();
        if found != expected {
            return Err(format!(
                "it reads as {found:?}, and the model says {expected:?}"
            ));
        }
        let files = entries
            .iter()
            .map(|entry| &entry.file.path)
            .chain(manifests.iter().map(|(listed, _)| &listed.path));
        self.read.insert(
            snapshot.snapshot_id,
            (
                files.chain(&snapshot.manifest_list).cloned().collect(),
                lineage,
            ),
        );
        Ok(())
    }
}

/// What a maintainer's commit must leave as it was.
fn check_kept(before: &TableMetadata, after: &TableMetadata, now_ms: i64) -> Result<(), String> {
    for (name, reference) in &before.refs {
        let now = after
            .refs
            .get(name)
            .and_then(|reference| after.snapshot(reference.snapshot_id));
        let now = now.ok_or_else(|| format!("the ref {name}, or its snapshot, is gone"))?;
        let has_grown = name == MAIN && now.parent_snapshot_id == Some(reference.snapshot_id);
        if now.snapshot_id != reference.snapshot_id && !has_grown {
            return Err(format!("the ref {name} has moved"));
        }
    }
    let line = before
        .refs
        .get(MAIN)
        .map(|main| before.ancestry()(main.snapshot_id))
        .unwrap_or_default();
    if let Some(young) = line.iter().find(|old| {
        now_ms - old.timestamp_ms < KEPT_MS && after.snapshot(old.snapshot_id).is_none()
    }) {
        return Err(format!("snapshot {} expired too early", young.snapshot_id));
    }
    let definition = |table: &TableMetadata| serde_json::json!(table.definition);
    if definition(before) == definition(after) {
        Ok(())
    } else {
        Err("the schema, the specs or the properties changed".to_owned())
    }
}
