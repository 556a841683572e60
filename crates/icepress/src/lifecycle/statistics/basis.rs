//! Finds the earlier sketches that a pass can extend, and the files that they do not cover.
//!
//! Only our own sketches are extended. Trino adds each of its inserts to the stored sketch and
//! names the newest snapshot, whatever other engines wrote in between, so its claim cannot be
//! relied on.
//!
//! A sketch cannot forget a value. So each of ours records how many rows have been removed since
//! its first pass, and is given up once that is too many.

use std::collections::{BTreeMap, HashMap, HashSet};

use datasketches::theta::CompactThetaSketch;
use serde_json::Value as Json;

use crate::cleanup::Work;
use crate::lifecycle::DAY_MS;
use crate::runtime::error::Result;
use crate::spec::column::{Column, Kind};
use crate::spec::manifest::{ManifestEntry, ManifestFile, ManifestList};
use crate::spec::metadata::Snapshot;
use crate::spec::puffin::{self, Blob};
use crate::spec::summary_keys::OWN_SKETCH_KEY;

pub(super) const THETA_TYPE: &str = "apache-datasketches-theta-v1";

// The properties of our blobs. They are a stored format.
const STARTED_KEY: &str = "icepress.started-ms";
const ROWS_KEY: &str = "icepress.rows";
const DELETE_ROWS_KEY: &str = "icepress.delete-rows";
const REMOVED_KEY: &str = "icepress.rows-removed";

/// Sketches are given up once more than the table's rows divided by this have been removed.
const STALE_DIVISOR: u64 = 10;

/// If snapshots expire between passes, removals can go unseen. Sketches then last this long.
const MAX_AGE_UNSEEN_MS: i64 = 30 * DAY_MS;

/// What a pass starts from.
pub(super) struct Basis {
    pub list: ManifestList,
    /// The location of the file that the sketches are from.
    pub path: Option<String>,
    /// The time of the snapshot that our last pass measured, unless that has expired.
    pub last_measured_ms: Option<i64>,
    /// The sketches to extend, by field id.
    pub sketches: HashMap<i32, CompactThetaSketch>,
    /// The sketches cover every row of a file with this data sequence number or a lower one.
    sequence_number: i64,
    /// The snapshots that may have added other rows, for the files that have no sequence number.
    later_ids: HashSet<i64>,
    /// What the new sketches are to record.
    wear: Wear,
}

/// The figures by which sketches go stale.
#[derive(Clone, Copy)]
struct Wear {
    /// When the first pass was made.
    started_ms: i64,
    /// The rows of the measured snapshot's data files.
    rows: u64,
    /// The rows of its delete files.
    delete_rows: u64,
    /// The rows that may have been removed or changed since the first pass.
    rows_removed: u64,
}

/// The newest statistics of ours that a snapshot or one of its ancestors has.
struct Earlier {
    path: String,
    /// The snapshot that has the entry, and the one that was measured.
    entry_id: i64,
    measured_id: i64,
    sequence_number: i64,
    wear: Wear,
    /// The fields that have a sketch, each with its type then.
    types: HashMap<i32, String>,
}

impl Basis {
    /// The basis for measuring a snapshot, unless that has up-to-date statistics of ours.
    pub(super) async fn find(
        work: &Work<'_>,
        snapshot: &Snapshot,
        columns: &[Column],
    ) -> Result<Option<Self>> {
        let ancestors = work.table.ancestry()(snapshot.snapshot_id);
        let earlier = Earlier::among(&ancestors, &work.table.table_statistics()?);

        let measured_id = earlier.as_ref().map(|it| it.measured_id);
        let is_later = |it: &&Snapshot| Some(it.snapshot_id) != measured_id;
        let mut since: Vec<&Snapshot> = ancestors.iter().copied().take_while(is_later).collect();
        let earlier = earlier.filter(|_| !since.iter().any(|it| it.ends_erasure()));
        let is_all_seen = measured_id.is_some_and(|id| work.table.descends_from(snapshot, id));

        let mut sequence_number = earlier.as_ref().map_or(0, |it| it.sequence_number);
        while let Some(rewrite) = since.pop_if(|it| is_all_seen && it.changes_no_row()) {
            sequence_number = rewrite.sequence_number;
        }
        if let Some(earlier) = &earlier
            && earlier.entry_id == snapshot.snapshot_id
            && since.is_empty()
            && columns.iter().all(|column| earlier.covers(column))
        {
            return Ok(None);
        }

        let list = ManifestList::of_snapshot(work.context, snapshot).await?;
        let last_measured = earlier
            .as_ref()
            .and_then(|it| work.table.snapshot(it.measured_id));
        let mut basis = Self {
            wear: Wear {
                started_ms: work.context.now_ms(),
                rows: live_rows(&list.of_data()),
                delete_rows: live_rows(&list.of_deletes()),
                rows_removed: 0,
            },
            list,
            path: None,
            last_measured_ms: last_measured.map(|it| it.timestamp_ms),
            sketches: HashMap::new(),
            sequence_number,
            later_ids: since.iter().map(|it| it.snapshot_id).collect(),
        };
        if let Some(earlier) = earlier
            && let Some(wear) = earlier.wear_if_fresh(basis.wear, &since, is_all_seen)
        {
            basis.sketches = earlier.read_sketches(work, columns).await?;
            if basis.is_extended() {
                basis.wear = wear;
                basis.path = Some(earlier.path);
            }
        }
        Ok(Some(basis))
    }

    pub(super) fn is_extended(&self) -> bool {
        !self.sketches.is_empty()
    }

    pub(super) fn has_sketch_of(&self, column: &Column) -> bool {
        column.id.is_some_and(|id| self.sketches.contains_key(&id))
    }

    /// Whether the sketches cover all rows of a file.
    pub(super) fn covers(&self, entry: &ManifestEntry) -> bool {
        match entry.sequence() {
            0 => !self.later_ids.contains(&entry.snapshot_id),
            number => number <= self.sequence_number,
        }
    }

    /// Whether the sketches cover all rows of all files of a manifest.
    pub(super) fn covers_manifest(&self, manifest: &ManifestFile) -> bool {
        self.sequence_number > 0 && manifest.sequence_number <= self.sequence_number
    }

    /// The properties that mark a column's new blob as ours.
    pub(super) fn properties_of(&self, column: &Column) -> BTreeMap<&'static str, String> {
        BTreeMap::from([
            (OWN_SKETCH_KEY, type_name(column)),
            (STARTED_KEY, self.wear.started_ms.to_string()),
            (ROWS_KEY, self.wear.rows.to_string()),
            (DELETE_ROWS_KEY, self.wear.delete_rows.to_string()),
            (REMOVED_KEY, self.wear.rows_removed.to_string()),
        ])
    }
}

impl Earlier {
    fn among(ancestors: &[&Snapshot], entries: &[Json]) -> Option<Self> {
        let by_id: HashMap<i64, &Json> = entries
            .iter()
            .filter_map(|entry| Some((entry["snapshot-id"].as_i64()?, entry)))
            .collect();
        let mut newest_first = ancestors.iter();
        newest_first.find_map(|it| Self::of_entry(by_id.get(&it.snapshot_id)?))
    }

    /// What an entry has of ours. A file can also have older blobs of ours, for columns that have
    /// since been left out, and those are passed over.
    fn of_entry(entry: &Json) -> Option<Self> {
        let blobs = entry["blob-metadata"].as_array()?;
        let own = || {
            blobs
                .iter()
                .filter(|it| it["properties"][OWN_SKETCH_KEY].is_string())
        };
        let first = own().next()?;
        let figure = |key: &str| first["properties"][key].as_str()?.parse::<u64>().ok();

        let mut types = HashMap::new();
        for blob in own().filter(|it| it["snapshot-id"] == first["snapshot-id"]) {
            let of_type = blob["properties"][OWN_SKETCH_KEY].as_str()?;
            types.insert(sketched_field(blob)?, of_type.to_owned());
        }
        Some(Self {
            path: entry["statistics-path"].as_str()?.to_owned(),
            entry_id: entry["snapshot-id"].as_i64()?,
            measured_id: first["snapshot-id"].as_i64()?,
            sequence_number: first["sequence-number"].as_i64()?,
            wear: Wear {
                started_ms: figure(STARTED_KEY)?.try_into().ok()?,
                rows: figure(ROWS_KEY)?,
                delete_rows: figure(DELETE_ROWS_KEY)?,
                rows_removed: figure(REMOVED_KEY)?,
            },
            types,
        })
    }

    /// A promoted column's values hash differently, so its sketch no longer serves.
    fn covers(&self, column: &Column) -> bool {
        let of_type = column.id.and_then(|id| self.types.get(&id));
        of_type == Some(&type_name(column))
    }

    /// The figures that extended sketches would have, unless they would be stale. `now` has those
    /// of a first pass, and `since` the snapshots after the measured one that have not expired.
    fn wear_if_fresh(&self, now: Wear, since: &[&Snapshot], is_all_seen: bool) -> Option<Wear> {
        let mut removed: u64 = since.iter().map(|it| rows_removed_by(it)).sum();
        if !is_all_seen {
            let is_too_old = now.started_ms - self.wear.started_ms > MAX_AGE_UNSEEN_MS;
            if is_too_old || self.sequence_number == 0 {
                return None;
            }
            let fewer_rows = self.wear.rows.saturating_sub(now.rows);
            let more_deletes = now.delete_rows.saturating_sub(self.wear.delete_rows);
            removed = removed.max(fewer_rows + more_deletes);
        }

        let rows_removed = self.wear.rows_removed.saturating_add(removed);
        (rows_removed <= now.rows / STALE_DIVISOR).then_some(Wear {
            started_ms: self.wear.started_ms,
            rows_removed,
            ..now
        })
    }

    /// The sketches that serve for some columns. A lost or damaged file has none.
    async fn read_sketches(
        &self,
        work: &Work<'_>,
        columns: &[Column],
    ) -> Result<HashMap<i32, CompactThetaSketch>> {
        let mut sketches = HashMap::new();
        for blob in read_blobs(work, &self.path).await? {
            if let Some(id) = sketched_field(&blob.metadata)
                && let Some(column) = columns.iter().find(|column| column.id == Some(id))
                && self.covers(column)
                && let Ok(content) = blob.decompressed()
                && let Ok(sketch) = CompactThetaSketch::deserialize(&content)
            {
                sketches.insert(id, sketch);
            }
        }
        Ok(sketches)
    }
}

/// The blobs of a statistics file. One that is lost or damaged has none, and is to be replaced.
pub(super) async fn read_blobs(work: &Work<'_>, path: &str) -> Result<Vec<Blob>> {
    let content = work.context.store.get(path).await;
    match content.and_then(|content| puffin::decode(&content)) {
        Err(error) if error.is_lost_or_damaged() => {
            tracing::warn!("the statistics in {path} cannot be read, and are replaced: {error}");
            Ok(Vec::new())
        }
        blobs => blobs,
    }
}

/// The field that a blob is the theta sketch of, if it is one.
pub(super) fn sketched_field(metadata: &Json) -> Option<i32> {
    match metadata["fields"].as_array()?.as_slice() {
        [field] if metadata["type"] == THETA_TYPE => field.as_i64()?.try_into().ok(),
        _ => None,
    }
}

/// At least as many rows as a snapshot removed or changed, by its summary.
fn rows_removed_by(snapshot: &Snapshot) -> u64 {
    if snapshot.changes_no_row() {
        return 0;
    }
    let figure = |key| snapshot.figure(key).unwrap_or(0);
    // A new vector repeats the positions of the one that it replaces.
    let positions =
        figure("added-position-deletes").saturating_sub(figure("removed-position-deletes"));
    figure("deleted-records")
        .saturating_add(positions)
        .saturating_add(figure("added-equality-deletes"))
}

fn live_rows(manifests: &[&ManifestFile]) -> u64 {
    let counts = manifests.iter().filter_map(|manifest| manifest.counts);
    counts.map(|it| it.live_rows().max(0) as u64).sum()
}

fn type_name(column: &Column) -> String {
    match &column.kind {
        Kind::Primitive(of_type) => of_type.to_string(),
        _ => String::new(),
    }
}
