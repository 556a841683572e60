//! The writer's commits that change rows: which rows they touch, and which files say so.

use std::collections::BTreeMap;

use super::parquet_file::{Column, ColumnType};
use super::snapshot::PendingSnapshot;
use super::table::{BY_PART, PART, UNPARTITIONED, by_partition, part_of};
use crate::spec::manifest::{Content, DataFile};
use crate::spec::partition::Partition;
use crate::testing::simulation::lifecycle;
use crate::testing::simulation::reader::{Cell, ID, LiveRow, PATH, POSITION, Row};
use crate::testing::simulation::world::{State, World};

/// The values of the `id` column are less than this.
const ID_LIMIT: u64 = 500;

const MAX_APPENDED_ROWS: u64 = 8;

/// A change chooses one live row in this many.
const CHOSEN_ROW_ODDS: u64 = 5;

const EQUALITY_DELETE_COLUMNS: [Column; 1] = [Column::new(ID, ColumnType::Long)];

const POSITION_DELETE_COLUMNS: [Column; 2] = [
    Column::new(PATH, ColumnType::String),
    Column::new(POSITION, ColumnType::Long),
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum RowChange {
    /// Adds rows with new ids.
    Append,
    /// Deletes some rows with equality deletes, and writes half of them again with new values.
    Upsert,
    /// Deletes some rows with position deletes.
    Delete,
    /// Removes one data file, and writes all but the first of its live rows again with new values.
    Overwrite,
}

/// The rows that one position delete file, or one deletion vector, can name.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct DeleteScope {
    partition: Partition,
    /// The one data file that the deletes are for, unless they are for all of the partition.
    referenced_data_file: Option<String>,
}

impl RowChange {
    /// Commits the change as one snapshot. A change that finds no row to work on appends. Format
    /// version 1 has no delete files, so there an upsert or a delete overwrites a data file.
    pub(super) fn commit(self, world: &World) {
        let mut snapshot = PendingSnapshot::begin(world);
        let live_rows = snapshot.parent_live_rows();
        let chosen: Vec<&LiveRow> = live_rows
            .iter()
            .filter(|_| world.state().one_in(CHOSEN_ROW_ODDS))
            .collect();

        let has_delete_files = snapshot.table.config.format_version >= 2;
        if self == Self::Append || chosen.is_empty() {
            append(&mut snapshot);
        } else if self == Self::Upsert && has_delete_files {
            upsert(&mut snapshot, &chosen);
        } else if self == Self::Delete && has_delete_files {
            delete_by_position(&mut snapshot, &chosen);
        } else {
            overwrite(&mut snapshot, &chosen[0].file, &live_rows);
        }

        let operation = match self {
            Self::Append => "append",
            Self::Upsert | Self::Delete | Self::Overwrite => "overwrite",
        };
        snapshot.commit(operation);
    }
}

fn append(snapshot: &mut PendingSnapshot<'_>) {
    let count = 1 + snapshot.world.state().below(MAX_APPENDED_ROWS);

    let mut ids = Vec::new();
    for _ in 0..count {
        let id = snapshot.world.state().below(ID_LIMIT) as i64;
        if !snapshot.rows.contains_key(&id) && !ids.contains(&id) {
            ids.push(id);
        }
    }
    insert(snapshot, &ids);
}

fn upsert(snapshot: &mut PendingSnapshot<'_>, chosen: &[&LiveRow]) {
    let ids: Vec<i64> = chosen.iter().map(|live| live.id()).collect();
    delete_by_id(snapshot, &ids);
    insert(snapshot, &ids[..ids.len().div_ceil(2)]);
}

fn overwrite(snapshot: &mut PendingSnapshot<'_>, data_file: &str, live_rows: &[LiveRow]) {
    let ids: Vec<i64> = live_rows
        .iter()
        .filter(|live| live.file == data_file)
        .map(LiveRow::id)
        .collect();

    snapshot.rows.retain(|id, _| !ids.contains(id));
    snapshot.remove_data_file(data_file);
    insert(snapshot, &ids[1..]);
}

/// Adds a row of random values for each id, in one data file for each partition.
fn insert(snapshot: &mut PendingSnapshot<'_>, ids: &[i64]) {
    let columns = Column::all_of(&snapshot.table);
    let has_days = snapshot.world.state().has_lifecycle;
    let day = has_days.then(|| lifecycle::draw_day(&mut snapshot.world.state()));
    for &id in ids {
        let row = draw_row(&mut snapshot.world.state(), id, day, &columns);
        snapshot.rows.insert(id, row);
    }

    for (partition, ids) in by_partition(ids, snapshot.table.config.default_spec_id) {
        let rows: Vec<Row> = ids.iter().map(|id| snapshot.rows[id].clone()).collect();
        let file = DataFile {
            partition,
            ..DataFile::default()
        };
        snapshot.add_parquet_file(file, &columns, &rows);
    }
}

/// Draws the values of a row. Apart from `id` and `part`, one in five is null.
fn draw_row(state: &mut State, id: i64, day: Option<i64>, columns: &[Column]) -> Row {
    let mut row = Row::new();
    for column in columns {
        let number = state.below(5) as i64;
        let cell = if column.field_id == ID {
            Cell::Number(id)
        } else if column.field_id == PART {
            Cell::Number(part_of(id))
        } else if number == 0 {
            continue;
        } else if let Some(day) = day.filter(|_| column.of_type == ColumnType::Date) {
            Cell::Number(day + number / 3)
        } else if column.of_type == ColumnType::String {
            Cell::Text(format!("{:x}", state.roll()))
        } else {
            Cell::Number(number)
        };
        row.insert(column.field_id, cell);
    }
    row
}

/// Deletes rows with equality deletes.
fn delete_by_id(snapshot: &mut PendingSnapshot<'_>, ids: &[i64]) {
    snapshot.rows.retain(|id, _| !ids.contains(id));

    // A delete that is for one partition reaches only the files of its own spec.
    let is_all_partitioned = snapshot
        .parent_entries()
        .iter()
        .filter(|entry| entry.file.content == Content::Data)
        .all(|entry| entry.file.partition.spec_id == BY_PART);
    let spec_id = if is_all_partitioned {
        BY_PART
    } else {
        UNPARTITIONED
    };

    for (partition, ids) in by_partition(ids, spec_id) {
        let rows: Vec<Row> = ids
            .iter()
            .map(|&id| Row::from([(ID, Cell::Number(id))]))
            .collect();
        let file = DataFile {
            content: Content::EqualityDeletes,
            partition,
            equality_ids: Some(vec![ID]),
            ..DataFile::default()
        };
        snapshot.add_parquet_file(file, &EQUALITY_DELETE_COLUMNS, &rows);
    }
}

/// Deletes rows with position deletes, which from format version 3 are deletion vectors. Before
/// that, one delete file may be for one data file or for all of a partition.
fn delete_by_position(snapshot: &mut PendingSnapshot<'_>, chosen: &[&LiveRow]) {
    let has_vectors = snapshot.table.config.format_version >= 3;
    let is_per_data_file = has_vectors || snapshot.world.state().one_in(2);

    let mut scopes = BTreeMap::<DeleteScope, Vec<&LiveRow>>::new();
    for &live in chosen {
        snapshot.rows.remove(&live.id());
        let scope = DeleteScope {
            partition: snapshot.parent_entry(&live.file).file.partition.clone(),
            referenced_data_file: is_per_data_file.then(|| live.file.clone()),
        };
        scopes.entry(scope).or_default().push(live);
    }

    for (scope, deleted) in scopes {
        let file = DataFile {
            content: Content::PositionDeletes,
            partition: scope.partition,
            referenced_data_file: scope.referenced_data_file,
            ..DataFile::default()
        };
        if has_vectors {
            snapshot.add_vector(file, &deleted);
        } else {
            let rows = position_delete_rows(deleted);
            snapshot.add_parquet_file(file, &POSITION_DELETE_COLUMNS, &rows);
        }
    }
}

/// The rows of a position delete file, sorted by path and position as the spec asks.
fn position_delete_rows(mut deleted: Vec<&LiveRow>) -> Vec<Row> {
    deleted.sort_by_key(|&live| (&live.file, live.position));

    let mut rows = Vec::new();
    for live in deleted {
        rows.push(Row::from([
            (PATH, Cell::Text(live.file.clone())),
            (POSITION, Cell::Number(live.position as i64)),
        ]));
    }
    rows
}
