//! Makes a small table in the state that a streaming writer leaves one in.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::{ArrayRef, Decimal128Array, Int64Array, StringArray, TimestampMicrosecondArray};
use async_trait::async_trait;
use serde_json::json;

use crate::catalog::{SqliteCatalog, TableName};
use crate::context::{Ambient, Context};
use crate::data::write::Layout;
use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::spec::location;
use crate::spec::manifest::{DataFile, ManifestEntry, ManifestList, ManifestWriter, Status};
use crate::spec::metadata::{MAIN, NewSnapshot, TableMetadata};
use crate::spec::partition::Partition;
use crate::spec::value::Value;
use crate::store::path_of;

const COMMITS: i64 = 40;
const FILES_PER_COMMIT: i64 = 6;
const DAYS: i64 = 3;
const ROWS_PER_FILE: i64 = 500;
/// 1 January 2026.
const FIRST_DAY: i64 = 20_454;

/// A clock that is a week behind, so that the table's history is old enough to expire.
struct LastWeek(Context);

#[async_trait]
impl Ambient for LastWeek {
    fn now_ms(&self) -> i64 {
        self.0.now_ms() - 7 * 86_400_000
    }

    async fn sleep(&self, duration: Duration) {
        self.0.ambient().sleep(duration).await;
    }

    fn uuid(&self) -> uuid::Uuid {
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
    if folder.join("catalog.db").exists() {
        return Err(Error::refused(format!(
            "{} already has a catalog.db: choose another folder",
            folder.display()
        )));
    }
    let home = format!("file://{}", folder.join("demo").join("events").display())
        .replace(std::path::MAIN_SEPARATOR, "/");
    let context = &context
        .clone()
        .with_ambient(Arc::new(LastWeek(context.clone())));
    let mut table = create_empty(context, &home).await?;
    let (layout, mut manifests) = (Layout::new(&table.definition)?, Vec::new());
    for commit in 0..COMMITS {
        let (snapshot_id, mut bytes) = (context.random(), 0);
        let mut writer = ManifestWriter::new(context, &table.definition, 0, false, None)?;
        for number in commit * FILES_PER_COMMIT..(commit + 1) * FILES_PER_COMMIT {
            // Now and then a few rows come late, for a day of their own.
            let is_late = number % (3 * FILES_PER_COMMIT) == 0;
            let day = if is_late {
                FIRST_DAY - 1 - commit
            } else {
                FIRST_DAY + number % DAYS
            };
            let file = write_file(context, &table, &layout, number, day).await?;
            bytes += file.size;
            writer.add(&ManifestEntry {
                status: Status::Added,
                snapshot_id,
                file,
                ..ManifestEntry::default()
            })?;
        }
        let (content, manifest) = writer.finish(
            location::of_metadata(&table.definition, &format!("{}-m0.avro", context.new_id())),
            snapshot_id,
        )?;
        context.store.put(&manifest.path, content).await?;
        manifests.insert(0, manifest.in_commit(commit + 1));

        let figures = [
            ("added-data-files", FILES_PER_COMMIT),
            ("added-records", FILES_PER_COMMIT * ROWS_PER_FILE),
            ("added-files-size", bytes),
        ];
        let mut summary: BTreeMap<_, _> = figures
            .map(|(key, figure)| (key.to_owned(), figure.to_string()))
            .into();
        summary.insert("operation".to_owned(), "append".to_owned());
        let snapshot = NewSnapshot {
            snapshot_id,
            parent_snapshot_id: table.head(MAIN)?.map(|head| head.snapshot_id),
            sequence_number: commit + 1,
            manifest_list: location::of_metadata(
                &table.definition,
                &format!("snap-{snapshot_id}.avro"),
            ),
            summary,
            first_row_id: None,
            added_rows: None,
        };
        context
            .store
            .put(
                &snapshot.manifest_list,
                ManifestList::default().encode_next(context, 2, &snapshot, &manifests)?,
            )
            .await?;
        let next = table.with_snapshot(context, MAIN, &snapshot)?;
        context
            .store
            .put(&next.location, next.content.clone())
            .await?;
        table = TableMetadata::parse(&next.location, &next.content)?;
    }
    let abandoned = write_file(context, &table, &layout, 0, FIRST_DAY)
        .await?
        .path;
    let written = std::time::UNIX_EPOCH + Duration::from_millis(context.now_ms() as u64);
    std::fs::File::options()
        .write(true)
        .open(path_of(&abandoned)?)
        .and_then(|file| file.set_modified(written))
        .map_err(Error::other)?;
    let name: TableName = "demo.events".parse()?;
    Ok((
        SqliteCatalog::create(&folder.join("catalog.db"), &name, &table.metadata_location).await?,
        name,
    ))
}

async fn create_empty(context: &Context, home: &str) -> Result<TableMetadata> {
    let field = |id: i32, name: &str, of_type: &str, is_required: bool| json!({"id": id, "name": name, "required": is_required, "type": of_type});
    let fields = [
        field(1, "id", "long", true),
        field(2, "happened_at", "timestamptz", true),
        field(3, "kind", "string", true),
        field(4, "amount", "decimal(9, 2)", false),
    ];
    let metadata = json!({
        "format-version": 2,
        "table-uuid": context.new_id(),
        "location": home,
        "last-sequence-number": 0,
        "last-updated-ms": context.now_ms(),
        "last-column-id": 4,
        "current-schema-id": 0,
        "schemas": [{"type": "struct", "schema-id": 0, "fields": fields}],
        "default-spec-id": 0,
        "partition-specs": [{"spec-id": 0, "fields": [{"name": "day", "transform": "day", "source-id": 2, "field-id": 1000}]}],
        "last-partition-id": 1000,
        "default-sort-order-id": 0,
        "sort-orders": [{"order-id": 0, "fields": []}],
        "properties": {},
    });
    let (location, content) = (
        format!("{home}/metadata/00000-{}.metadata.json", context.new_id()),
        metadata.to_string(),
    );
    context.store.put(&location, content.clone().into()).await?;
    TableMetadata::parse(&location, content.as_bytes())
}

async fn write_file(
    context: &Context,
    table: &TableMetadata,
    layout: &Layout,
    number: i64,
    day: i64,
) -> Result<DataFile> {
    const KINDS: [&str; 4] = ["view", "click", "add_to_cart", "purchase"];
    let ids = number * ROWS_PER_FILE..(number + 1) * ROWS_PER_FILE;
    let scatter = |id: i64| (id.wrapping_mul(0x2545_f491_4f6c_dd1d) >> 40).unsigned_abs() as usize;
    let times = ids.clone().map(|id| {
        (day * 86_400 + id * 86_400 / (COMMITS * FILES_PER_COMMIT * ROWS_PER_FILE)) * 1_000_000
    });
    let amounts = ids
        .clone()
        .map(|id| (scatter(id) % 4 == 3).then_some((scatter(id) / 4 % 200) as i128 * 100 + 99));
    let arrays: [ArrayRef; 4] = [
        Arc::new(Int64Array::from_iter_values(ids.clone())),
        Arc::new(TimestampMicrosecondArray::from_iter_values(times).with_timezone("+00:00")),
        Arc::new(StringArray::from_iter_values(
            ids.map(|id| KINDS[scatter(id) % 4]),
        )),
        Arc::new(
            Decimal128Array::from_iter(amounts)
                .with_precision_and_scale(9, 2)
                .or_corrupt()?,
        ),
    ];
    let mut file = layout.start_file(true, &[])?;
    for (at, array) in arrays.into_iter().enumerate() {
        layout.encoders[at].append(array, &mut file.columns_mut()[at..=at])?;
    }
    let summary = file.finish().or_corrupt()?;
    let partition = Partition {
        spec_id: 0,
        values: vec![Some(Value((day as i32).to_le_bytes().into()))],
    };
    let path = location::of_data(
        &table.definition,
        0,
        &partition.values,
        &format!("{number:05}-{}.parquet", context.new_id()),
    )?;
    context
        .store
        .put(&path, file.take_output().concat().into())
        .await?;
    Ok(layout.describe(path, partition, &summary))
}
