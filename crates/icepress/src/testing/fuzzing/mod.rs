//! What the targets in `fuzz/` call: one function for each decoder. None may panic, hang or run out of memory,
//! whatever its input. What decodes is also used, since a bad value does its harm later.

#![allow(missing_docs, reason = "each is named for its decoder")]
#![allow(
    clippy::unwrap_used,
    reason = "a panic is how a target reports a fault"
)]

mod pages;
#[cfg(test)]
mod seeds;

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use futures::executor::block_on;
use serde_json::json;

use crate::cleanup::{decode_checkpoints, expirable_snapshots};
use crate::compaction::model::Settings;
use crate::compaction::stored_plan::StoredPlan;
use crate::context::Context;
use crate::data::deletes::vector;
use crate::data::read::ColumnResolver;
use crate::data::write::Layout;
use crate::expr::filter::Filter;
use crate::maintenance::{Pattern, Pauses, Policy, RunRecord, TableRunState};
use crate::options::Options;
use crate::runtime::error::Result;
use crate::spec::location;
use crate::spec::manifest::{
    DataFile, Manifest, ManifestFile, ManifestList, ManifestWriter, MetricsProjection, live_files,
};
use crate::spec::metadata::table_locations::TableLocations;
use crate::spec::metadata::{MAIN, NewSnapshot, TableMetadata};
use crate::spec::partition::Partition;
use crate::spec::value::Value;
use crate::store::state_folder::decode;
use crate::store::{MemoryStore, StateFolder};
pub use pages::pages;

const NOW_MS: i64 = 2_000_000_000_000;
const TYPES: [&str; 16] = [
    "long",
    "int",
    "string",
    "boolean",
    "float",
    "double",
    "decimal(9,2)",
    "decimal(38,10)",
    "date",
    "time",
    "timestamp",
    "timestamptz",
    "timestamp_ns",
    "uuid",
    "fixed[3]",
    "binary",
];

/// A table with a column `c<id>` of each type. Spec `n` is by column `n + 1`, and spec 0 has no field.
static TABLE: LazyLock<TableMetadata> = LazyLock::new(|| {
    TableMetadata::parse("/t/metadata/00001-a.metadata.json", &every_type()).unwrap()
});

pub fn manifests(data: &[u8]) {
    let Some((&choice, content)) = data.split_first() else {
        return;
    };
    let (context, table) = (context(), &TABLE.definition);
    if let Ok(list) = ManifestList::parse(content)
        && let Ok(encoded) = list.encode_next(&context, 3, &snapshot(), &list.manifests)
    {
        assert_eq!(
            ManifestList::parse(&encoded).unwrap().manifests.len(),
            list.manifests.len()
        );
    }
    let listed = ManifestFile {
        spec_id: i32::from(choice & 15),
        holds_deletes: choice & 16 > 0,
        first_row_id: (choice & 32 > 0).then_some(7),
        ..ManifestFile::default()
    };
    let _ = live_files(&listed, content);
    let keep = if choice & 64 > 0 {
        MetricsProjection::Columns([1].into())
    } else {
        MetricsProjection::Everything
    };
    let rewrite = || -> Result<_> {
        let manifest = Manifest::parse(table, &listed, content, &keep)?;
        let mut writer = ManifestWriter::new(
            &context,
            table,
            listed.spec_id,
            listed.holds_deletes,
            Some(&manifest),
        )?;
        for entry in &manifest.entries {
            location::of_data(table, listed.spec_id, &entry.file.partition.values, "f")?;
            writer.add(entry)?;
        }
        Ok((manifest, writer.finish(String::new(), 1)?.0))
    };
    if let Ok((manifest, encoded)) = rewrite() {
        let files = |manifest: &Manifest| -> Vec<_> {
            manifest
                .entries
                .iter()
                .map(|entry| (entry.file.path.clone(), entry.file.partition.clone()))
                .collect()
        };
        assert_eq!(
            files(&Manifest::parse(table, &listed, &encoded, &keep).unwrap()),
            files(&manifest)
        );
    }
}

pub fn vectors(data: &[u8]) {
    let _ = vector::decode(data);
    // No mutation would get past the checksum.
    let blob = [
        &(data.len() as u32).to_be_bytes(),
        data,
        &crc32fast::hash(data).to_be_bytes(),
    ]
    .concat();
    if let Ok(positions) = vector::decode(&blob) {
        let (file, length) = vector::encode_file("f", &positions).unwrap();
        let again = vector::decode(&file[vector::OFFSET as usize..][..length as usize]).unwrap();
        assert_eq!(
            (again.len(), again.min(), again.max()),
            (positions.len(), positions.min(), positions.max())
        );
    }
}

pub fn metadata(data: &[u8]) {
    let Ok(table) = TableMetadata::parse("/t/metadata/00001-a.metadata.json", data) else {
        return;
    };
    let (context, definition, options) = (context(), &table.definition, Options::default());
    let _ = Settings::new(&options, definition).map(|settings| settings.output_size(1 << 40));
    let _ = Layout::new(definition).and_then(|layout| {
        layout
            .start_file(true, &[])
            .and(ColumnResolver::new(definition, &layout.columns))
    });
    let _ = (
        expirable_snapshots(&table, &options, NOW_MS),
        table.statistics(),
        TableLocations::of(definition).contains("/t/f"),
    );
    for spec in &definition.specs {
        let values = vec![Some(Value(vec![1, 2, 3, 4])); spec.fields.len()];
        let _ = location::of_data(definition, spec.spec_id, &values, "f");
        let _ = ManifestWriter::new(&context, definition, spec.spec_id, false, None);
    }
    let expired: HashSet<i64> = table
        .snapshots
        .iter()
        .skip(1)
        .map(|snapshot| snapshot.snapshot_id)
        .collect();
    let _ = table.without(&context, &expired, &[]);
    if let Ok(Some(head)) = table.head(MAIN)
        && let Ok(next) = NewSnapshot::after(&table, head, 1 << 40, head.summary())
        && let Ok(next) = table.with_snapshot(
            &context,
            MAIN,
            &NewSnapshot {
                added_rows: Some(1),
                ..next
            },
        )
    {
        assert_eq!(
            TableMetadata::parse(&next.location, &next.content)
                .unwrap()
                .snapshots
                .len(),
            table.snapshots.len() + 1
        );
    }
}

pub fn expressions(data: &[u8]) {
    let Ok(text) = str::from_utf8(data) else {
        return;
    };
    if let Ok(filter) = Filter::parse(text, &TABLE.definition) {
        for spec_id in 0..TYPES.len() as i32 {
            let partition = Partition {
                spec_id,
                values: vec![Some(Value(vec![1, 2, 3, 4]))],
            };
            filter.may_match(
                &TABLE.definition,
                &DataFile {
                    partition,
                    ..DataFile::default()
                },
            );
        }
    }
    let _ = Pattern::list(text);
    for name in [
        "sort-order",
        "target-file-size-bytes",
        "quiet-time",
        "min-input-files",
        "blackout",
        "time-zone",
    ] {
        let mut options = Options::default();
        if options.set(name, text).is_ok() {
            let _ = (
                options.get(name),
                options.blackout_end_ms(NOW_MS),
                Settings::new(&options, &TABLE.definition),
            );
        }
    }
}

pub fn policy(data: &[u8]) {
    match Policy::parse(data) {
        Ok(policy) => {
            let options = policy.behind(&Options::default(), &"db.t".parse().unwrap());
            let _ = options
                .resolve(&TABLE.definition)
                .map(|options| options.blackout_end_ms(NOW_MS));
            let _ = (
                Settings::new(&options, &TABLE.definition),
                expirable_snapshots(&TABLE, &options, NOW_MS),
            );
        }
        Err(error) => assert!(error.to_string().contains("line "), "{error}"),
    }
}

/// One state file of any kind, or on three lines a plan, its first chunk and that chunk's result.
pub fn state(data: &[u8]) {
    let outcomes = [
        decode::<Pauses>("the-file", data).map(drop),
        decode::<RunRecord>("the-file", data).map(drop),
        decode::<TableRunState>("the-file", data).map(drop),
    ];
    for error in outcomes
        .into_iter()
        .chain(decode_checkpoints("the-file", data))
        .filter_map(Result::err)
    {
        assert!(error.to_string().contains("the-file"), "{error}");
    }
    let [header, chunk, part] = data.split(|&byte| byte == b'\n').collect::<Vec<_>>()[..] else {
        return;
    };
    let context = context();
    let folder = StateFolder {
        store: context.store.clone(),
        location: "run".to_owned(),
    };
    let _: Result<()> = block_on(async {
        let put = async |location: String, content: &[u8]| {
            folder.store.put(&location, content.to_vec().into()).await
        };
        put(folder.header(), header).await?;
        let plan = StoredPlan::open(&context, "run").await?;
        put(folder.chunk(&plan.header, 0), chunk).await?;
        put(folder.part(&plan.header, 0, Default::default()), part).await?;
        let _ = (plan.batches(), plan.report());
        crate::compaction::commit::results::collect(&folder, &plan.header)
            .await
            .map(drop)
    });
}

fn context() -> Context {
    Context::new(Arc::new(MemoryStore::default()))
}

fn snapshot() -> NewSnapshot {
    NewSnapshot::after(&TABLE, &TABLE.snapshots[0], 2, Default::default()).unwrap()
}

fn every_type() -> Vec<u8> {
    let field = |(id, of_type)| json!({"id": id, "name": format!("c{id}"), "required": false, "type": of_type});
    let mut fields: Vec<_> = (1..)
        .zip(TYPES.map(|name| json!(name)))
        .map(field)
        .collect();
    let list =
        json!({"type": "list", "element-id": 22, "element-required": true, "element": "int"});
    let map = json!({"type": "map", "key-id": 23, "key": "int", "value-id": 24, "value-required": false, "value": list});
    fields.push(field((
        20,
        json!({"type": "struct", "fields": [field((21, map)), field((25, json!("variant")))]}),
    )));
    let transforms = |id| match id {
        3 => "truncate[2]",
        8 => "bucket[4]",
        9 => "month",
        11 => "day",
        12 => "hour",
        _ => "identity",
    };
    let spec = |id: i32| {
        let by = json!({"name": "part", "transform": transforms(id + 1), "source-id": id + 1, "field-id": 1000});
        json!({"spec-id": id, "fields": Vec::from_iter((id > 0).then_some(by))})
    };
    let metadata = json!({
        "format-version": 3, "table-uuid": "00000000-0000-4000-8000-000000000000", "location": "/t",
        "last-sequence-number": 1, "next-row-id": 0, "last-updated-ms": 1, "current-schema-id": 0,
        "schemas": [{"type": "struct", "schema-id": 0, "fields": fields}],
        "partition-specs": Vec::from_iter((0..TYPES.len() as i32).map(spec)),
        "current-snapshot-id": 1, "snapshots": [{"snapshot-id": 1, "timestamp-ms": 1, "manifest-list": "/t/l"}],
        "properties": {
            "write.parquet.bloom-filter-enabled.column.c1": "true", "write.parquet.bloom-filter-max-bytes": "64",
            "write.metadata.metrics.default": "truncate(3)", "write.object-storage.enabled": "true",
            "write.target-file-size-bytes": "1000", "icepress.sort-order": "c1 DESC", "icepress.expire-older-than": "2d",
            "schema.name-mapping.default": "[{\"field-id\":1,\"names\":[\"c1\"]}]",
        },
    });
    metadata.to_string().into_bytes()
}
