//! Reads a snapshot as the spec says to, as plainly as it can be done. It shares only the manifest
//! decoder with the code under test, and uses no metrics.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_schema::DataType;
use bytes::Bytes;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use roaring::RoaringTreemap;

use super::world::Objects;
use crate::spec::field_ids::{LAST_UPDATED_SEQUENCE_NUMBER, ROW_ID};
use crate::spec::manifest::{
    Content, Manifest, ManifestEntry, ManifestFile, ManifestList, MetricsProjection,
};
use crate::spec::metadata::{Snapshot, TableMetadata};

pub(super) const ID: i32 = 1;
pub(super) const PATH: i32 = 2_147_483_546;
pub(super) const POSITION: i32 = 2_147_483_545;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cell {
    Number(i64),
    Text(String),
}

/// The values that are not null, by field id.
pub(super) type Row = BTreeMap<i32, Cell>;

/// A row's id and the sequence number of its last change, on version 3.
pub(super) type Lineage = Option<(Cell, Cell)>;

/// Manifests, each with its live entries.
pub(super) type Manifests = Vec<(ManifestFile, Arc<Vec<ManifestEntry>>)>;

pub(super) struct LiveRow {
    pub row: Row,
    pub file: String,
    pub position: u64,
    pub lineage: Lineage,
}

/// Files never change, so each is decoded once.
#[derive(Default)]
pub(super) struct Reader {
    rows: HashMap<String, Arc<Vec<Row>>>,
    manifests: HashMap<(String, Option<i64>), Arc<Vec<ManifestEntry>>>,
}

impl Reader {
    pub(super) fn manifests(
        &mut self,
        objects: &Objects,
        table: &TableMetadata,
        snapshot: &Snapshot,
    ) -> Result<Manifests, String> {
        let list = ManifestList::parse(fetch(objects, snapshot.manifest_list.as_deref().unwrap())?)
            .map_err(|error| error.to_string())?;
        let mut read = |listed: ManifestFile| {
            let key = (listed.path.clone(), listed.first_row_id);
            if !self.manifests.contains_key(&key) {
                let manifest = Manifest::parse(
                    &table.definition,
                    &listed,
                    fetch(objects, &listed.path)?,
                    &MetricsProjection::Everything,
                );
                self.manifests.insert(
                    key.clone(),
                    manifest.map_err(|error| error.to_string())?.entries.into(),
                );
            }
            Ok((listed, self.manifests[&key].clone()))
        };
        list.manifests.into_iter().map(&mut read).collect()
    }

    pub(super) fn live_rows(
        &mut self,
        objects: &Objects,
        table: &TableMetadata,
        entries: &[&ManifestEntry],
    ) -> Result<Vec<LiveRow>, String> {
        let mut live = Vec::new();
        for data in entries
            .iter()
            .filter(|entry| entry.file.content == Content::Data)
        {
            let (deleted, mut keys) = (self.positions(objects, data, entries)?, Vec::new());
            for delete in entries
                .iter()
                .filter(|delete| delete.file.content == Content::EqualityDeletes)
            {
                let is_global = table
                    .definition
                    .spec(delete.file.partition.spec_id)
                    .unwrap()
                    .fields
                    .is_empty();
                if data.sequence() < delete.sequence()
                    && (is_global || delete.file.partition == data.file.partition)
                {
                    keys.extend(
                        self.rows(objects, delete)?
                            .iter()
                            .map(|row| row[&ID].clone()),
                    );
                }
            }
            for (position, row) in (0..).zip(self.rows(objects, data)?.iter()) {
                if deleted.contains(position) || keys.contains(&row[&ID]) {
                    continue;
                }
                let mut row = row.clone();
                let (row_id, updated) = (
                    row.remove(&ROW_ID),
                    row.remove(&LAST_UPDATED_SEQUENCE_NUMBER),
                );
                let lineage = data.file.first_row_id.map(|first| {
                    (
                        row_id.unwrap_or(Cell::Number(first + position as i64)),
                        updated.unwrap_or(Cell::Number(data.sequence())),
                    )
                });
                live.push(LiveRow {
                    row,
                    file: data.file.path.clone(),
                    position,
                    lineage,
                });
            }
        }
        Ok(live)
    }

    /// The positions of a data file that are deleted.
    pub(super) fn positions(
        &mut self,
        objects: &Objects,
        data: &ManifestEntry,
        entries: &[&ManifestEntry],
    ) -> Result<RoaringTreemap, String> {
        let applies = |delete: &&&ManifestEntry| {
            delete.file.content == Content::PositionDeletes
                && data.sequence() <= delete.sequence()
                && delete.file.partition == data.file.partition
                && delete
                    .file
                    .referenced_data_file
                    .as_ref()
                    .is_none_or(|target| *target == data.file.path)
        };
        let (vectors, files): (Vec<&ManifestEntry>, Vec<&ManifestEntry>) = entries
            .iter()
            .filter(applies)
            .partition(|delete| delete.file.is_deletion_vector());
        match vectors[..] {
            [] => {}
            [vector] => {
                // A length and a magic number come before the bitmap.
                let bitmap = &fetch(objects, &vector.file.path)?
                    [vector.file.content_offset.unwrap() as usize + 8..];
                return RoaringTreemap::deserialize_from(bitmap).map_err(|error| error.to_string());
            }
            _ => return Err(format!("{} has two vectors", data.file.path)),
        }
        let mut positions = RoaringTreemap::new();
        for delete in files {
            let rows = self.rows(objects, delete)?;
            let naming_it = rows
                .iter()
                .filter(|row| matches!(&row[&PATH], Cell::Text(path) if *path == data.file.path));
            positions.extend(naming_it.map(|row| row[&POSITION].number() as u64));
        }
        Ok(positions)
    }

    fn rows(&mut self, objects: &Objects, entry: &ManifestEntry) -> Result<Arc<Vec<Row>>, String> {
        if let Some(rows) = self.rows.get(&entry.file.path) {
            return Ok(rows.clone());
        }
        let (content, mut rows) = (fetch(objects, &entry.file.path)?.clone(), Vec::new());
        for batch in ParquetRecordBatchReader::try_new(content, 1024)
            .unwrap()
            .map(Result::unwrap)
        {
            let first = rows.len();
            rows.resize(first + batch.num_rows(), Row::new());
            for (field, array) in batch.schema().fields().iter().zip(batch.columns()) {
                let id: i32 = field.metadata()[PARQUET_FIELD_ID_META_KEY].parse().unwrap();
                let numbers = (*array.data_type() != DataType::Utf8)
                    .then(|| arrow_cast::cast(array, &DataType::Int64).unwrap());
                for at in (0..array.len()).filter(|&at| array.is_valid(at)) {
                    let number = numbers
                        .as_ref()
                        .map(|numbers| Cell::Number(numbers.as_primitive::<Int64Type>().value(at)));
                    rows[first + at].insert(
                        id,
                        number.unwrap_or_else(|| {
                            Cell::Text(array.as_string::<i32>().value(at).to_owned())
                        }),
                    );
                }
            }
        }
        if rows.len() as u64 != entry.file.rows() {
            return Err(format!(
                "{} has {} rows, and its entry says {}",
                entry.file.path,
                rows.len(),
                entry.file.rows()
            ));
        }
        Ok(self
            .rows
            .entry(entry.file.path.clone())
            .or_insert(rows.into())
            .clone())
    }
}

impl Cell {
    pub(super) fn number(&self) -> i64 {
        let Self::Number(number) = self else {
            panic!("{self:?} is not a number")
        };
        *number
    }
}

pub(super) fn fetch<'a>(objects: &'a Objects, location: &str) -> Result<&'a Bytes, String> {
    objects
        .get(location)
        .map(|(content, _)| content)
        .ok_or_else(|| format!("the table needs {location}, which is not there"))
}
