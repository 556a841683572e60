//! Manifests and manifest lists, of format versions 1 to 3.

mod entry;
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
pub(crate) use read::{Manifest, MetricsProjection};
pub(crate) use scan::Scanner;
pub(crate) use write::ManifestWriter;
