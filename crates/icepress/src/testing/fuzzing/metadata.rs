//! The target for table metadata files.

use std::collections::HashSet;

use super::fixtures::{METADATA_LOCATION, NOW_MS, context, partition_value};
use crate::cleanup::expirable_snapshots;
use crate::compaction::model::Settings;
use crate::context::Context;
use crate::data::read::ColumnResolver;
use crate::data::write::Layout;
use crate::options::Options;
use crate::spec::location;
use crate::spec::manifest::ManifestWriter;
use crate::spec::metadata::table_locations::TableLocations;
use crate::spec::metadata::{MAIN, NewSnapshot, TableMetadata};
use crate::spec::parquet_types::Variants;

/// Reads the input as a metadata file, and uses it as compaction, clean-up and a commit would.
pub fn metadata(data: &[u8]) {
    let Ok(table) = TableMetadata::parse(METADATA_LOCATION, data) else {
        return;
    };
    let context = context();
    prepare_compaction(&context, &table);
    prepare_cleanup(&context, &table);
    check_new_snapshot(&context, &table);
}

fn prepare_compaction(context: &Context, table: &TableMetadata) {
    let config = &table.config;
    if let Ok(settings) = Settings::new(&Options::default(), config) {
        let _ = settings.output_size(1 << 40);
    }
    if let Ok(layout) = Layout::new(config) {
        let _ = layout.start_file(Variants::Annotated, &[]);
        let _ = ColumnResolver::new(config, &layout.columns);
    }
    for spec in &config.specs {
        let values = vec![partition_value(); spec.fields.len()];
        let _ = location::of_data(config, spec.spec_id, &values, "f");
        let _ = ManifestWriter::for_data_files(context, config, spec.spec_id);
    }
}

fn prepare_cleanup(context: &Context, table: &TableMetadata) {
    let _ = expirable_snapshots(table, &Options::default(), NOW_MS);
    let _ = table.statistics();
    let _ = TableLocations::of(&table.config).contains("/t/f");

    let all_but_first: HashSet<i64> = table
        .snapshots
        .iter()
        .skip(1)
        .map(|snapshot| snapshot.snapshot_id)
        .collect();
    let _ = table.without_snapshots(context, &all_but_first, &[]);
}

/// If a snapshot can be added, the new metadata must be readable, and must have one snapshot more.
fn check_new_snapshot(context: &Context, table: &TableMetadata) {
    let Ok(Some(head)) = table.head(MAIN) else {
        return;
    };
    let Ok(mut snapshot) = NewSnapshot::after(table, head, 1 << 40, head.summary()) else {
        return;
    };
    snapshot.added_rows = Some(1);
    let Ok(next) = table.with_snapshot(context, MAIN, &snapshot) else {
        return;
    };

    let read_back = TableMetadata::parse(&next.location, &next.content).unwrap();
    assert_eq!(read_back.snapshots.len(), table.snapshots.len() + 1);
}
