//! Makes a small table in the state that a streaming writer leaves one in.
//!
//! The table has many small files, a snapshot and a manifest for each commit, and one orphan file.
//! The snapshots and the orphan are dated a week ago, so that they are old enough to be removed.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{MAIN_SEPARATOR, Path};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use arrow_array::{ArrayRef, Decimal128Array, Int64Array, StringArray, TimestampMicrosecondArray};
use async_trait::async_trait;
use serde_json::json;
use uuid::Uuid;

use crate::catalog::{SqliteCatalog, TableName};
use crate::context::{Ambient, Context};
use crate::data::write::Layout;
use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::spec::location;
use crate::spec::manifest::{
    DataFile, ManifestEntry, ManifestFile, ManifestList, ManifestWriter, Status,
};
use crate::spec::metadata::{MAIN, NewSnapshot, TableMetadata};
use crate::spec::parquet_types::Variants;
use crate::spec::partition::Partition;
use crate::spec::value::Value;
use crate::store::path_of;

const FORMAT_VERSION: u8 = 2;
/// The id of the table's one partition spec, which is by day.
const SPEC_ID: i32 = 0;

const COMMITS: i64 = 40;
const FILES_PER_COMMIT: i64 = 6;
const ROWS_PER_FILE: i64 = 500;
const TOTAL_ROWS: i64 = COMMITS * FILES_PER_COMMIT * ROWS_PER_FILE;

/// 1 January 2026, in days since 1970.
const FIRST_DAY: i64 = 20_454;
/// How many days the files are spread over, apart from those that come late.
const DAYS: i64 = 3;
/// One file in this many comes late.
const FILES_PER_LATE_FILE: i64 = 3 * FILES_PER_COMMIT;

const SECONDS_PER_DAY: i64 = 86_400;
const MICROS_PER_SECOND: i64 = 1_000_000;
const WEEK_MS: i64 = 7 * SECONDS_PER_DAY * 1000;

/// The one kind of event that has an amount.
const PURCHASE: &str = "purchase";
const EVENT_KINDS: [&str; 4] = ["view", "click", "add_to_cart", PURCHASE];

/// A clock that is a week behind, so that the table's history is old enough to expire.
struct LastWeek(Context);

#[async_trait]
impl Ambient for LastWeek {
    fn now_ms(&self) -> i64 {
        self.0.now_ms() - WEEK_MS
    }

    async fn sleep(&self, duration: Duration) {
        self.0.ambient().sleep(duration).await;
    }

    fn uuid(&self) -> Uuid {
        self.0.ambient().uuid()
    }
}

/// Makes the table `demo.events`, and a catalog for it, `catalog.db`, in a folder that has none.
/// The context's store must be able to write local files.
pub async fn create_demo_table(
    context: &Context,
    folder: &Path,
) -> Result<(SqliteCatalog, TableName)> {
    let folder = std::path::absolute(folder).map_err(Error::other)?;
    let catalog_file = folder.join("catalog.db");
    if catalog_file.exists() {
        return Err(Error::refused(format!(
            "{} already has a catalog.db: choose another folder",
            folder.display()
        )));
    }
    let table_folder = folder.join("demo").join("events");
    let table_location = format!("file://{}", table_folder.display()).replace(MAIN_SEPARATOR, "/");

    let last_week = Arc::new(LastWeek(context.clone()));
    let context = context.clone().with_ambient(last_week);
    let mut writer = DemoWriter::create_table(context, &table_location).await?;
    for commit in 0..COMMITS {
        writer.append(commit).await?;
    }
    writer.leave_orphan().await?;

    let name: TableName = "demo.events".parse()?;
    let metadata_location = &writer.table.metadata_location;
    let catalog = SqliteCatalog::create(&catalog_file, &name, metadata_location).await?;
    Ok((catalog, name))
}

/// Writes the table's files. The catalog is made afterwards, so a commit only writes metadata.
struct DemoWriter {
    context: Context,
    table: TableMetadata,
    layout: Layout,
    /// The manifests of the newest snapshot, newest first.
    manifests: Vec<ManifestFile>,
}

impl DemoWriter {
    /// Writes the first metadata file, which has no snapshot.
    async fn create_table(context: Context, table_location: &str) -> Result<Self> {
        let content = first_metadata(&context, table_location);
        let id = context.new_id();
        let location = format!("{table_location}/metadata/00000-{id}.metadata.json");
        context.store.put(&location, content.clone().into()).await?;

        let table = TableMetadata::parse(&location, content.as_bytes())?;
        let layout = Layout::new(&table.config)?;
        Ok(Self {
            context,
            table,
            layout,
            manifests: Vec::new(),
        })
    }

    /// Writes the data files and the manifest of one commit, and commits them. `commit` counts
    /// from 0.
    async fn append(&mut self, commit: i64) -> Result<()> {
        let context = &self.context;
        let config = &self.table.config;
        let snapshot_id = context.random();
        let sequence_number = commit + 1;

        let mut writer = ManifestWriter::for_data_files(context, config, SPEC_ID)?;
        let mut added_bytes = 0;
        let first_file = commit * FILES_PER_COMMIT;
        for number in first_file..first_file + FILES_PER_COMMIT {
            let file = self.write_data_file(number, day_of(number, commit)).await?;
            added_bytes += file.size;
            writer.add(&ManifestEntry {
                status: Status::Added,
                snapshot_id,
                file,
                ..ManifestEntry::default()
            })?;
        }

        let path = location::of_metadata(config, &format!("{}-m0.avro", context.new_id()));
        let (content, manifest) = writer.finish(path, snapshot_id)?;
        context.store.put(&manifest.path, content).await?;
        self.manifests
            .insert(0, manifest.in_commit(sequence_number));

        let snapshot = NewSnapshot {
            snapshot_id,
            parent_snapshot_id: self.table.head(MAIN)?.map(|head| head.snapshot_id),
            sequence_number,
            manifest_list: location::of_metadata(config, &format!("snap-{snapshot_id}.avro")),
            summary: append_summary(added_bytes),
            first_row_id: None,
            added_rows: None,
        };
        self.commit(&snapshot).await
    }

    /// Writes a snapshot's manifest list, and the metadata file that makes it current.
    async fn commit(&mut self, snapshot: &NewSnapshot) -> Result<()> {
        let context = &self.context;
        let store = &context.store;

        let list = ManifestList::default();
        let content = list.encode_next(context, FORMAT_VERSION, snapshot, &self.manifests)?;
        store.put(&snapshot.manifest_list, content).await?;

        let next = self.table.with_snapshot(context, MAIN, snapshot)?;
        store.put(&next.location, next.content.clone()).await?;
        self.table = TableMetadata::parse(&next.location, &next.content)?;
        Ok(())
    }

    /// Writes a data file that no commit adds, and dates it by the clock that is a week behind.
    async fn leave_orphan(&self) -> Result<()> {
        let orphan = self.write_data_file(0, FIRST_DAY).await?;
        let modified = UNIX_EPOCH + Duration::from_millis(self.context.now_ms() as u64);

        let path = path_of(&orphan.path)?;
        let file = File::options()
            .write(true)
            .open(path)
            .map_err(Error::other)?;
        file.set_modified(modified).map_err(Error::other)
    }

    /// Writes the data file that has this number, counted over the whole table.
    async fn write_data_file(&self, number: i64, day: i64) -> Result<DataFile> {
        let arrays = event_columns(number, day)?;
        let mut file = self.layout.start_file(Variants::Annotated, &[])?;
        for (at, array) in arrays.into_iter().enumerate() {
            // No column is nested, so each has one leaf.
            let leaves = &mut file.columns_mut()[at..=at];
            self.layout.encoders[at].append(array, leaves)?;
        }
        let summary = file.finish().or_corrupt()?;

        let partition = Partition {
            spec_id: SPEC_ID,
            values: vec![Some(Value((day as i32).to_le_bytes().into()))],
        };
        let name = format!("{number:05}-{}.parquet", self.context.new_id());
        let path = location::of_data(&self.table.config, SPEC_ID, &partition.values, &name)?;
        let content = file.take_output().concat();
        self.context.store.put(&path, content.into()).await?;
        Ok(self.layout.describe(path, partition, &summary))
    }
}

fn first_metadata(context: &Context, table_location: &str) -> String {
    let fields = json!([
        {"id": 1, "name": "id", "required": true, "type": "long"},
        {"id": 2, "name": "happened_at", "required": true, "type": "timestamptz"},
        {"id": 3, "name": "kind", "required": true, "type": "string"},
        {"id": 4, "name": "amount", "required": false, "type": "decimal(9, 2)"},
    ]);
    let by_day = json!({"name": "day", "transform": "day", "source-id": 2, "field-id": 1000});
    let metadata = json!({
        "format-version": FORMAT_VERSION,
        "table-uuid": context.new_id(),
        "location": table_location,
        "last-sequence-number": 0,
        "last-updated-ms": context.now_ms(),
        "last-column-id": 4,
        "current-schema-id": 0,
        "schemas": [{"type": "struct", "schema-id": 0, "fields": fields}],
        "default-spec-id": SPEC_ID,
        "partition-specs": [{"spec-id": SPEC_ID, "fields": [by_day]}],
        "last-partition-id": 1000,
        "default-sort-order-id": 0,
        "sort-orders": [{"order-id": 0, "fields": []}],
        "properties": {},
    });
    metadata.to_string()
}

fn append_summary(added_bytes: i64) -> BTreeMap<String, String> {
    let added_records = FILES_PER_COMMIT * ROWS_PER_FILE;
    BTreeMap::from([
        ("operation".to_owned(), "append".to_owned()),
        ("added-data-files".to_owned(), FILES_PER_COMMIT.to_string()),
        ("added-records".to_owned(), added_records.to_string()),
        ("added-files-size".to_owned(), added_bytes.to_string()),
    ])
}

/// The day that a data file's events are of. From time to time a few events come late, for a day
/// of their own.
fn day_of(file_number: i64, commit: i64) -> i64 {
    if file_number % FILES_PER_LATE_FILE == 0 {
        FIRST_DAY - 1 - commit
    } else {
        FIRST_DAY + file_number % DAYS
    }
}

/// The `id`, `happened_at`, `kind` and `amount` columns of one data file.
fn event_columns(file_number: i64, day: i64) -> Result<[ArrayRef; 4]> {
    let first_id = file_number * ROWS_PER_FILE;
    let ids = first_id..first_id + ROWS_PER_FILE;

    let times = ids.clone().map(|id| happened_at_micros(id, day));
    let times = TimestampMicrosecondArray::from_iter_values(times).with_timezone("+00:00");
    let kinds = StringArray::from_iter_values(ids.clone().map(kind_of));
    let amounts = Decimal128Array::from_iter(ids.clone().map(amount_in_cents))
        .with_precision_and_scale(9, 2)
        .or_corrupt()?;
    Ok([
        Arc::new(Int64Array::from_iter_values(ids)),
        Arc::new(times),
        Arc::new(kinds),
        Arc::new(amounts),
    ])
}

/// When an event happened. The greater its id, the later in its day that was.
fn happened_at_micros(id: i64, day: i64) -> i64 {
    let second_of_day = id * SECONDS_PER_DAY / TOTAL_ROWS;
    (day * SECONDS_PER_DAY + second_of_day) * MICROS_PER_SECOND
}

fn kind_of(id: i64) -> &'static str {
    EVENT_KINDS[scramble(id) % EVENT_KINDS.len()]
}

/// The price of a purchase, from 0.99 to 199.99.
fn amount_in_cents(id: i64) -> Option<i128> {
    if kind_of(id) != PURCHASE {
        return None;
    }
    let whole_units = scramble(id) / EVENT_KINDS.len() % 200;
    Some(whole_units as i128 * 100 + 99)
}

/// A number that looks random, and is always the same for one id.
fn scramble(id: i64) -> usize {
    (id.wrapping_mul(0x2545_f491_4f6c_dd1d) >> 40).unsigned_abs() as usize
}
