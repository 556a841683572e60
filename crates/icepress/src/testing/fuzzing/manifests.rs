//! The target for manifest lists and manifests.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::fixtures::{TABLE, context};
use crate::context::Context;
use crate::runtime::error::Result;
use crate::spec::location;
use crate::spec::manifest::{
    Manifest, ManifestFile, ManifestList, ManifestWriter, MetricsProjection, live_files,
};
use crate::spec::metadata::NewSnapshot;
use crate::spec::partition::Partition;

// The bits of the input's first byte.
const SPEC_ID_BITS: u8 = 0b1111;
pub(super) const HOLDS_DELETES: u8 = 1 << 4;
pub(super) const HAS_FIRST_ROW_ID: u8 = 1 << 5;
pub(super) const PROJECTS_METRICS: u8 = 1 << 6;

/// Reads a file both as a manifest list and as a manifest. What can be read and written again must
/// read back the same.
///
/// The input is a byte that chooses how the manifest is listed and read, and then the file.
pub fn manifests(data: &[u8]) {
    let Some((&choice, content)) = data.split_first() else {
        return;
    };
    let context = context();
    check_manifest_list(&context, content);
    check_manifest(&context, content, choice);
}

fn check_manifest_list(context: &Context, content: &[u8]) {
    let Ok(list) = ManifestList::parse(content) else {
        return;
    };
    let snapshot = NewSnapshot::after(&TABLE, &TABLE.snapshots[0], 2, BTreeMap::new()).unwrap();
    let format_version = TABLE.config.format_version;
    let Ok(encoded) = list.encode_next(context, format_version, &snapshot, &list.manifests) else {
        return;
    };

    let read_back = ManifestList::parse(&encoded).unwrap();
    assert_eq!(read_back.manifests.len(), list.manifests.len());
}

fn check_manifest(context: &Context, content: &[u8], choice: u8) {
    let is_chosen = |bit: u8| choice & bit != 0;
    let listed = ManifestFile {
        spec_id: i32::from(choice & SPEC_ID_BITS),
        holds_deletes: is_chosen(HOLDS_DELETES),
        first_row_id: is_chosen(HAS_FIRST_ROW_ID).then_some(7),
        ..ManifestFile::default()
    };
    let metrics = if is_chosen(PROJECTS_METRICS) {
        MetricsProjection::Columns([1].into())
    } else {
        MetricsProjection::Everything
    };

    let _ = live_files(&listed, content);
    let Ok(manifest) = Manifest::parse(&TABLE.config, &listed, content, &metrics) else {
        return;
    };
    let Ok(encoded) = rewrite(context, &listed, &manifest) else {
        return;
    };

    let read_back = Manifest::parse(&TABLE.config, &listed, &encoded, &metrics).unwrap();
    assert_eq!(files_of(&read_back), files_of(&manifest));
}

/// Writes a manifest again, and on the way makes a location for a new file in each partition.
fn rewrite(context: &Context, listed: &ManifestFile, manifest: &Manifest) -> Result<Bytes> {
    let table = &TABLE.config;
    let mut writer = ManifestWriter::new(
        context,
        table,
        listed.spec_id,
        listed.holds_deletes,
        Some(&manifest.unknown),
    )?;
    for entry in &manifest.entries {
        location::of_data(table, listed.spec_id, &entry.file.partition.values, "f")?;
        writer.add(entry)?;
    }

    let (content, _) = writer.finish(String::new(), 1)?;
    Ok(content)
}

/// The path and the partition of each file.
fn files_of(manifest: &Manifest) -> Vec<(&String, &Partition)> {
    manifest
        .entries
        .iter()
        .map(|entry| (&entry.file.path, &entry.file.partition))
        .collect()
}
