//! Reads a snapshot as the Iceberg spec says to, as plainly as it can be done.
//!
//! The reader shares only the manifest decoder with the code under test, and uses no metrics. Its
//! errors are the texts of violations.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, RecordBatch};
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

/// The field id of the table's `id` column, which no two live rows share.
pub(super) const ID: i32 = 1;
/// The field id of a position delete file's `file_path` column.
pub(super) const PATH: i32 = 2_147_483_546;
/// The field id of a position delete file's `pos` column.
pub(super) const POSITION: i32 = 2_147_483_545;

/// A length and a magic number come before the bitmap of a deletion vector.
const VECTOR_HEADER_BYTES: usize = 8;

const BATCH_ROWS: usize = 1024;

/// One value of a row.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cell {
    Number(i64),
    Text(String),
}

impl Cell {
    pub(super) fn number(&self) -> i64 {
        match self {
            Self::Number(number) => *number,
            Self::Text(_) => panic!("{self:?} is not a number"),
        }
    }

    pub(super) fn text(&self) -> Option<&str> {
        match self {
            Self::Number(_) => None,
            Self::Text(text) => Some(text),
        }
    }
}

/// The values of a row that are not null, by field id.
pub(crate) type Row = BTreeMap<i32, Cell>;

/// A snapshot's rows, by their `id` column.
pub(crate) type Rows = BTreeMap<i64, Row>;

/// The lineage that a row has in format version 3.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Lineage {
    row_id: Cell,
    last_updated_sequence_number: Cell,
}

/// A row that no delete applies to.
pub(super) struct LiveRow {
    /// The row's values, without the lineage columns.
    pub row: Row,
    /// The location of the data file that holds the row.
    pub file: String,
    pub position: u64,
    pub lineage: Option<Lineage>,
}

impl LiveRow {
    /// Makes the row that is stored at `position` of a data file. Lineage that the row does not
    /// store is inherited from the file's entry.
    fn new(data: &ManifestEntry, position: u64, mut row: Row) -> Self {
        let row_id = row.remove(&ROW_ID);
        let last_updated = row.remove(&LAST_UPDATED_SEQUENCE_NUMBER);
        let lineage = data.file.first_row_id.map(|first_row_id| Lineage {
            row_id: row_id.unwrap_or(Cell::Number(first_row_id + position as i64)),
            last_updated_sequence_number: last_updated.unwrap_or(Cell::Number(data.sequence())),
        });

        Self {
            row,
            file: data.file.path.clone(),
            position,
            lineage,
        }
    }

    /// The value of the row's `id` column.
    pub(super) fn id(&self) -> i64 {
        self.row[&ID].number()
    }
}

pub(super) struct DecodedManifest {
    /// What the manifest list says about the manifest.
    pub listed: ManifestFile,
    pub live_entries: Arc<Vec<ManifestEntry>>,
}

/// The manifests of one snapshot.
pub(super) type Manifests = Vec<DecodedManifest>;

/// Reads snapshots. Files never change, so each is decoded once.
#[derive(Default)]
pub(crate) struct Reader {
    /// The rows of each Parquet file, by its location.
    rows: HashMap<String, Arc<Vec<Row>>>,
    /// The live entries of each manifest, by its location and the first row id that they inherit.
    entries: HashMap<(String, Option<i64>), Arc<Vec<ManifestEntry>>>,
}

impl Reader {
    pub(super) fn manifests(
        &mut self,
        objects: &Objects,
        table: &TableMetadata,
        snapshot: &Snapshot,
    ) -> Result<Manifests, String> {
        let content = fetch(objects, snapshot.manifest_list.as_deref().unwrap())?;
        let list = ManifestList::parse(content).map_err(|error| error.to_string())?;

        let mut manifests = Vec::new();
        for listed in list.manifests {
            let live_entries = self.live_entries(objects, table, &listed)?;
            manifests.push(DecodedManifest {
                listed,
                live_entries,
            });
        }
        Ok(manifests)
    }

    /// The rows that are left when the delete files among `entries` are applied to the data files.
    pub(super) fn live_rows(
        &mut self,
        objects: &Objects,
        table: &TableMetadata,
        entries: &[&ManifestEntry],
    ) -> Result<Vec<LiveRow>, String> {
        let mut live_rows = Vec::new();
        for data in entries {
            if data.file.content != Content::Data {
                continue;
            }
            let deleted_positions = self.deleted_positions(objects, data, entries)?;
            let deleted_ids = self.deleted_ids(objects, table, data, entries)?;
            let rows = self.rows(objects, data)?;

            for (position, row) in (0..).zip(rows.iter()) {
                if !deleted_positions.contains(position) && !deleted_ids.contains(&row[&ID]) {
                    live_rows.push(LiveRow::new(data, position, row.clone()));
                }
            }
        }
        Ok(live_rows)
    }

    /// The positions of a data file that the position deletes among `entries` remove. If the file
    /// has a deletion vector, only that counts.
    pub(super) fn deleted_positions(
        &mut self,
        objects: &Objects,
        data: &ManifestEntry,
        entries: &[&ManifestEntry],
    ) -> Result<RoaringTreemap, String> {
        let mut vectors = Vec::new();
        let mut delete_files = Vec::new();
        for &delete in entries {
            if !is_position_delete_for(delete, data) {
                continue;
            }
            if delete.file.is_deletion_vector() {
                vectors.push(delete);
            } else {
                delete_files.push(delete);
            }
        }

        if vectors.len() > 1 {
            return Err(format!("{} has two vectors", data.file.path));
        }
        if let Some(vector) = vectors.first() {
            return read_vector(objects, vector);
        }

        let mut positions = RoaringTreemap::new();
        for delete in delete_files {
            for row in self.rows(objects, delete)?.iter() {
                if row[&PATH].text() == Some(data.file.path.as_str()) {
                    positions.insert(row[&POSITION].number() as u64);
                }
            }
        }
        Ok(positions)
    }

    /// The values of `id` that the equality deletes among `entries` remove from a data file.
    fn deleted_ids(
        &mut self,
        objects: &Objects,
        table: &TableMetadata,
        data: &ManifestEntry,
        entries: &[&ManifestEntry],
    ) -> Result<Vec<Cell>, String> {
        let mut ids = Vec::new();
        for delete in entries {
            if is_equality_delete_for(delete, data, table) {
                for row in self.rows(objects, delete)?.iter() {
                    ids.push(row[&ID].clone());
                }
            }
        }
        Ok(ids)
    }

    fn live_entries(
        &mut self,
        objects: &Objects,
        table: &TableMetadata,
        listed: &ManifestFile,
    ) -> Result<Arc<Vec<ManifestEntry>>, String> {
        let key = (listed.path.clone(), listed.first_row_id);
        if let Some(entries) = self.entries.get(&key) {
            return Ok(entries.clone());
        }

        let content = fetch(objects, &listed.path)?;
        let metrics = MetricsProjection::Everything;
        let manifest = Manifest::parse(&table.config, listed, content, &metrics)
            .map_err(|error| error.to_string())?;

        let entries = Arc::new(manifest.entries);
        self.entries.insert(key, entries.clone());
        Ok(entries)
    }

    /// All rows of a Parquet file, which must have as many as its entry says.
    fn rows(&mut self, objects: &Objects, entry: &ManifestEntry) -> Result<Arc<Vec<Row>>, String> {
        let path = &entry.file.path;
        if let Some(rows) = self.rows.get(path) {
            return Ok(rows.clone());
        }

        let content = fetch(objects, path)?.clone();
        let mut rows = Vec::new();
        for batch in ParquetRecordBatchReader::try_new(content, BATCH_ROWS).unwrap() {
            rows.extend(rows_of(&batch.unwrap()));
        }
        if rows.len() as u64 != entry.file.rows() {
            return Err(format!(
                "{path} has {} rows, and its entry says {}",
                rows.len(),
                entry.file.rows()
            ));
        }

        let rows = Arc::new(rows);
        self.rows.insert(path.clone(), rows.clone());
        Ok(rows)
    }
}

/// The content of a file that the table needs.
pub(super) fn fetch<'a>(objects: &'a Objects, location: &str) -> Result<&'a Bytes, String> {
    match objects.get(location) {
        Some(object) => Ok(&object.content),
        None => Err(format!("the table needs {location}, which is not there")),
    }
}

/// The live entries of all of the manifests.
pub(super) fn entries_of(manifests: &[DecodedManifest]) -> Vec<&ManifestEntry> {
    manifests
        .iter()
        .flat_map(|manifest| manifest.live_entries.iter())
        .collect()
}

fn is_position_delete_for(delete: &ManifestEntry, data: &ManifestEntry) -> bool {
    let referenced = delete.file.referenced_data_file.as_ref();
    delete.file.content == Content::PositionDeletes
        && data.sequence() <= delete.sequence()
        && delete.file.partition == data.file.partition
        && referenced.is_none_or(|path| *path == data.file.path)
}

fn is_equality_delete_for(
    delete: &ManifestEntry,
    data: &ManifestEntry,
    table: &TableMetadata,
) -> bool {
    if delete.file.content != Content::EqualityDeletes {
        return false;
    }

    let partition = &delete.file.partition;
    let spec = table.config.spec(partition.spec_id).unwrap();
    let is_global = spec.fields.is_empty();
    data.sequence() < delete.sequence() && (is_global || *partition == data.file.partition)
}

fn read_vector(objects: &Objects, vector: &ManifestEntry) -> Result<RoaringTreemap, String> {
    let content = fetch(objects, &vector.file.path)?;
    let start = vector.file.content_offset.unwrap() as usize + VECTOR_HEADER_BYTES;
    RoaringTreemap::deserialize_from(&content[start..]).map_err(|error| error.to_string())
}

fn rows_of(batch: &RecordBatch) -> Vec<Row> {
    let mut rows = vec![Row::new(); batch.num_rows()];
    for (field, array) in batch.schema().fields().iter().zip(batch.columns()) {
        let field_id: i32 = field.metadata()[PARQUET_FIELD_ID_META_KEY].parse().unwrap();
        for (row, cell) in rows.iter_mut().zip(cells_of(array)) {
            if let Some(cell) = cell {
                row.insert(field_id, cell);
            }
        }
    }
    rows
}

/// The values of a column, with `None` for a null. Whatever is not text is read as a long.
fn cells_of(array: &ArrayRef) -> Vec<Option<Cell>> {
    if *array.data_type() == DataType::Utf8 {
        let texts = array.as_string::<i32>();
        let to_cell = |text: &str| Cell::Text(text.to_owned());
        return texts.iter().map(|text| text.map(to_cell)).collect();
    }

    let longs = arrow_cast::cast(array, &DataType::Int64).unwrap();
    let longs = longs.as_primitive::<Int64Type>();
    longs.iter().map(|long| long.map(Cell::Number)).collect()
}
