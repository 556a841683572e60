//! Makes sure that a table's location is its alone, before anything in it is taken for an orphan.

use std::io::Read;

use futures::{StreamExt, stream};

use super::Work;
use crate::catalog::Neighbour;
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::table::Table;
use crate::table::home::{Address, Home, metadata_version};

const CONCURRENT_READS: usize = 8;
/// Writers put the UUID near the start of a metadata file, which may be megabytes long.
const METADATA_HEAD_BYTES: u64 = 4096;

pub(super) fn stop(cause: impl std::fmt::Display) -> Error {
    Error::refused(format!("no orphan is deleted, because {cause}"))
}

/// Checks against the catalog's other tables. Reading their metadata too is costly, and matters only
/// when there is something to delete.
pub(super) async fn check_location(work: &Work<'_>, reads_metadata: bool) -> Result<()> {
    let location = work.table.definition.location.as_str();
    let ours = Address::of(location);
    if ours.is_root() {
        return Err(stop(format!("the table's location, {location}, is a bucket root")));
    }
    if ours.origin.is_empty() && !std::path::Path::new(&*ours.path).is_absolute() {
        return Err(stop(format!("the table's location, {location}, is a relative path")));
    }
    let neighbours = work.catalog.neighbours(work.name).await?;
    let lookups: Vec<_> =
        neighbours.iter().map(|neighbour| folders_of(work.context, neighbour, reads_metadata)).collect();
    let mut lookups = stream::iter(lookups).buffered(CONCURRENT_READS);
    for Neighbour { name, metadata_location, .. } in &neighbours {
        for folder in lookups.next().await.transpose()?.unwrap_or_default() {
            let theirs = Address::of(&folder);
            let relation = match (theirs.within(&ours), ours.within(&theirs)) {
                (Some(_), Some(_)) => "is shared with",
                (Some(_), None) => "has another table inside it:",
                (None, Some(_)) => "is shared, since it lies inside that of",
                (None, None) => continue,
            };
            return Err(stop(format!("the table's location, {location}, {relation} {name} ({folder})")));
        }
        if let Some(file) = metadata_location.as_ref().filter(|file| Address::of(file).within(&ours).is_some()) {
            return Err(stop(format!(
                "the table's location, {location}, is shared, or has another table inside it: {name} ({file})"
            )));
        }
    }
    Ok(())
}

/// Checks that metadata files which the table does not remember are its own all the same.
pub(super) async fn check_metadata_files(work: &Work<'_>, files: &[(String, u64)]) -> Result<()> {
    let reads: Vec<_> = files.iter().map(|(location, bytes)| uuid_in(work.context, location, *bytes)).collect();
    let mut uuids = stream::iter(reads).buffered(CONCURRENT_READS);
    let ours = work.table.definition.uuid.as_deref();
    for (location, _) in files {
        match uuids.next().await.transpose() {
            Ok(Some(uuid)) if uuid.as_deref().map(str::to_lowercase) != ours.map(str::to_lowercase) => {
                return Err(stop(format!(
                    "another table lies inside the table's location, or shares it: {location} has another table's UUID"
                )));
            }
            // A writer has just cleaned it up.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) if error.kind() == ErrorKind::Transient => return Err(error),
            Err(error) => {
                return Err(stop(format!("a metadata file cannot be read, and could be another table's: {error}")));
            }
            Ok(_) => {}
        }
    }
    Ok(())
}

/// A failed commit leaves a metadata file that is one ahead of the catalog's. One that is further ahead
/// shows that writers have moved to another catalog, and all their files would look orphaned here.
pub(super) fn check_no_other_catalog(work: &Work<'_>, newest: Option<&(u64, String)>) -> Result<()> {
    match newest.zip(metadata_version(&work.table.metadata_location)) {
        Some(((version, file), current)) if *version > current + 1 => Err(stop(format!(
            "the location is shared: {file} is well ahead of this catalog's metadata, so the table is written through another catalog"
        ))),
        _ => Ok(()),
    }
}

/// A neighbour whose metadata is out of reach is judged by what the catalog says of it.
async fn folders_of(context: &Context, neighbour: &Neighbour, reads_metadata: bool) -> Result<Vec<String>> {
    let mut folders: Vec<String> = neighbour.location.iter().filter(|location| !location.is_empty()).cloned().collect();
    if let Some(location) = neighbour.metadata_location.as_ref().filter(|_| reads_metadata) {
        match Table::read(context, location.clone()).await {
            Ok(table) => folders.extend_from_slice(Home::of(&table.definition).folders()),
            Err(error) if error.kind() == ErrorKind::Transient => return Err(error),
            Err(error) => tracing::debug!("the metadata of {} was not read: {error}", neighbour.name),
        }
    }
    Ok(folders)
}

async fn uuid_in(context: &Context, location: &str, bytes: u64) -> Result<Option<String>> {
    let mut head = context.store.get_range(location, 0..bytes.min(METADATA_HEAD_BYTES)).await?.to_vec();
    if head.starts_with(&[0x1f, 0x8b]) {
        let zipped = std::mem::take(&mut head);
        // The stream is cut short, so this ends in an error, with what could be unpacked in place.
        let _ = flate2::read::GzDecoder::new(zipped.as_slice()).take(16 * METADATA_HEAD_BYTES).read_to_end(&mut head);
    }
    let text = String::from_utf8_lossy(&head);
    let found =
        text.split_once("\"table-uuid\"").and_then(|(_, rest)| rest.split('"').nth(1)).filter(|uuid| uuid.len() == 36);
    match found {
        Some(uuid) => Ok(Some(uuid.to_owned())),
        None => Ok(Table::read(context, location.to_owned()).await?.definition.uuid),
    }
}
