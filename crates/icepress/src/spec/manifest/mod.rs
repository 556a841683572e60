//! Manifests and manifest lists, of format versions 1 to 3.
//!
//! A snapshot has a manifest list, which has a [`ManifestFile`] for each manifest. A manifest has a
//! [`ManifestEntry`] for each data or delete file. The Iceberg spec describes both files, under
//! "Manifests" and "Manifest Lists".
//!
//! - [`entry`] and [`manifest_file`] are the records.
//! - [`field_ids`] and [`names`] say which fields icepress knows, and [`schema`] builds the Avro
//!   schemas that it writes.
//! - [`read`] reads a manifest, with [`partition`] for its partition values. [`paths`] reads only
//!   the paths in one, and [`scan`] reads many.
//! - [`mod@write`] writes a manifest.
//! - [`list`] reads and writes a manifest list.
//!
//! These hold throughout:
//!
//! - Fields are found by id. Names count only in a file that has no ids at all.
//! - An entry that has been read holds what it inherits from its manifest, so it keeps its meaning
//!   when it is written to another manifest.
//! - A field of an entry, of its file or of a list's record that icepress does not know is carried
//!   through a rewrite as encoded bytes, under the declaration that it came with.

mod entry;
mod field_ids;
#[cfg(test)]
pub(crate) mod fixtures;
mod list;
mod manifest_file;
mod names;
mod partition;
mod paths;
mod read;
mod scan;
mod schema;
mod write;

pub(crate) use entry::{Content, DataFile, FileId, ManifestEntry, Metrics, Status};
pub(crate) use list::ManifestList;
pub(crate) use manifest_file::ManifestFile;
pub(crate) use paths::{LiveFile, live_files};
pub(crate) use read::{Manifest, MetricsProjection, OpenManifest};
pub(crate) use scan::Scanner;
pub(crate) use schema::UnknownFields;
pub(crate) use write::{EncodedEntry, ManifestWriter};
