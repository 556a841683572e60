//! Makes sure that a table's files are its alone, before any is deleted.

use std::collections::HashMap;
use std::io::Read;

use futures::{StreamExt, stream};

use super::Work;
use crate::catalog::Neighbour;
use crate::context::Context;
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::task::blocking;
use crate::spec::metadata::TableMetadata;
use crate::spec::metadata::table_locations::{TableLocations, is_path_based, metadata_version};
use crate::store::{Address, file_name, path_of};

const CONCURRENT_READS: usize = 8;
/// Writers put the UUID near the start of a metadata file, which may be megabytes long.
const METADATA_HEAD_BYTES: u64 = 4096;

pub(super) fn stop(cause: impl std::fmt::Display) -> Error {
    Error::refused(format!("no orphan is deleted, because {cause}"))
}

/// Checks against the catalog's other tables. Reading their metadata too is costly, and matters only
/// when there is something to delete.
pub(super) async fn check_location(work: &mut Work<'_>, reads_metadata: bool) -> Result<()> {
    let location = work.table.definition.location.as_str();
    let ours = Address::of(location);
    if ours.is_root() {
        return Err(stop(format!(
            "the table's location, {location}, is a bucket root"
        )));
    }
    if path_of(location).is_ok_and(|path| path.is_relative()) {
        return Err(stop(format!(
            "the table's location, {location}, is a relative path"
        )));
    }
    if location.split(['/', '\\']).any(|part| part == "..") {
        return Err(stop(format!(
            "the table's location, {location}, has `..` in it"
        )));
    }
    let neighbours = work.catalog.neighbours(work.name).await?;
    for neighbour in &neighbours {
        // A table's own namespace is where one that overlaps it is most likely to be.
        if let Some(error) = neighbour
            .listing_error
            .as_ref()
            .filter(|_| neighbour.hides_siblings_of(work.name))
        {
            return Err(error.clone());
        }
        work.report.note_if_unlisted(neighbour);
    }
    let lookups: Vec<_> = neighbours
        .iter()
        .map(|it| folders_of(work.context, reads_metadata.then_some(it)))
        .collect();
    let mut lookups = stream::iter(lookups).buffered(CONCURRENT_READS);
    for Neighbour {
        name,
        location: listed,
        metadata_location,
        ..
    } in &neighbours
    {
        let named = match lookups.next().await.transpose() {
            Err(error) if error.kind() == ErrorKind::Transient => return Err(error),
            // One broken table must not stop the clean-up of all others.
            Err(error) => {
                let detail = || {
                    format!(
                        "another table was judged only by where the catalog says it is: {error}"
                    )
                };
                work.report.note_unread(name, detail);
                Vec::new()
            }
            Ok(named) => named.unwrap_or_default(),
        };
        for folder in named
            .into_iter()
            .chain(listed.clone().filter(|folder| !folder.is_empty()))
        {
            let theirs = Address::of(&folder);
            let relation = match (theirs.within(&ours), ours.within(&theirs)) {
                (Some(_), Some(_)) => "is shared with",
                (Some(_), None) => "has another table inside it:",
                (None, Some(_)) => "is shared, since it lies inside that of",
                (None, None) => continue,
            };
            return Err(stop(format!(
                "the table's location, {location}, {relation} {name} ({folder})"
            )));
        }
        if let Some(file) = metadata_location
            .as_ref()
            .filter(|file| Address::of(file).within(&ours).is_some())
        {
            return Err(stop(format!(
                "the table's location, {location}, is shared, or has another table inside it: {name} ({file})"
            )));
        }
    }
    drop(lookups);
    work.neighbours = Some(neighbours);
    Ok(())
}

/// Checks that metadata files which the table does not remember are its own all the same.
pub(super) async fn check_metadata_files(work: &Work<'_>, files: &[(String, u64)]) -> Result<()> {
    let reads: Vec<_> = files
        .iter()
        .map(|(location, bytes)| uuid_in(work.context, location, *bytes))
        .collect();
    let mut uuids = stream::iter(reads).buffered(CONCURRENT_READS);
    let ours = work.table.definition.uuid.as_deref();
    for (location, _) in files {
        match uuids.next().await.transpose() {
            Ok(Some(uuid))
                if uuid.as_deref().map(str::to_lowercase) != ours.map(str::to_lowercase) =>
            {
                return Err(stop(format!(
                    "another table lies inside the table's location, or shares it: {location} has another table's UUID"
                )));
            }
            // A writer has just cleaned it up.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) if error.kind() == ErrorKind::Transient => return Err(error),
            Err(error) => return Err(unreadable_metadata(error)),
            Ok(_) => {}
        }
    }
    Ok(())
}

/// Writers that have moved to another catalog leave a line of metadata files beside ours, and all their
/// files would look orphaned here. A failed commit leaves only one, which follows one of ours.
pub(super) async fn check_no_other_catalog(
    work: &Work<'_>,
    strays: &[(u64, String)],
) -> Result<()> {
    let mut ours = work.table.metadata_log()?;
    ours.push(work.table.metadata_location.clone());
    let is_ours = |file: &str| ours.iter().any(|own| file_name(own) == file_name(file));
    for (version, file) in strays.iter().filter(|(_, file)| !is_ours(file)) {
        // When a path-based table is registered, numbers start again. So only those of one way of naming compare.
        let alike = ours
            .iter()
            .filter(|own| is_path_based(own) == is_path_based(file));
        let versions: Vec<u64> = alike.filter_map(|own| metadata_version(own)).collect();
        let oldest = versions.iter().min().copied();
        if oldest.is_some_and(|oldest| *version <= oldest) {
            continue;
        }
        let stray = match TableMetadata::read(work.context, file.clone()).await {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            Err(error) if error.kind() == ErrorKind::Transient => return Err(error),
            read => read.map_err(unreadable_metadata)?,
        };
        let parent = stray.metadata_log().map_err(unreadable_metadata)?.pop();
        let is_of_another_line = match versions.last() {
            Some(current) => {
                let is_among_ours = |parent: &str| {
                    is_path_based(parent) == is_path_based(file)
                        && metadata_version(parent) >= oldest
                };
                *version > current + 1
                    || parent.is_some_and(|parent| !is_ours(&parent) && is_among_ours(&parent))
            }
            None if parent.is_some_and(|parent| is_ours(&parent)) => false,
            None => !could_precede(&stray, &work.table).map_err(unreadable_metadata)?,
        };
        if is_of_another_line {
            return Err(stop(format!(
                "the location is shared: {file} does not follow this catalog's metadata, so the table is written through another catalog"
            )));
        }
    }
    Ok(())
}

/// Whether a metadata file can be from the table's own past: it is older than all that the table remembers, and has
/// no snapshot in the place of one of the table's.
fn could_precede(stray: &TableMetadata, table: &TableMetadata) -> Result<bool> {
    let numbered = table.snapshots.iter().filter(|own| own.sequence_number > 0);
    let own_ids: HashMap<i64, i64> = numbered
        .map(|own| (own.sequence_number, own.snapshot_id))
        .collect();
    let has_rival = stray.snapshots.iter().any(|theirs| {
        own_ids
            .get(&theirs.sequence_number)
            .is_some_and(|&id| id != theirs.snapshot_id)
    });
    Ok(!has_rival && stray.last_updated_ms()? <= table.remembered_since_ms()?)
}

/// A table that the catalog has under a second name has a second history, which may need any of the files.
pub(super) async fn check_registered_once(work: &mut Work<'_>) -> Result<()> {
    let neighbours = work.neighbours().await?.to_vec();
    // A second name is most likely in the table's own namespace. To be denied that is usual, but a fault may pass.
    let unlisted_siblings = neighbours
        .iter()
        .filter(|neighbour| neighbour.hides_siblings_of(work.name));
    let mut errors = unlisted_siblings.filter_map(|neighbour| neighbour.listing_error.as_ref());
    if let Some(fault) = errors.find(|error| error.kind() != ErrorKind::AccessDenied) {
        return Err(fault.clone());
    }
    let home = TableLocations::of(&work.table.definition);
    for Neighbour {
        name,
        metadata_location,
        ..
    } in neighbours
    {
        let Some(file) = metadata_location.filter(|file| home.contains(file)) else {
            continue;
        };
        let is_same = match TableMetadata::read(work.context, file).await {
            Ok(other) => other.definition.identity() == work.table.definition.identity(),
            // Nobody can read that table any more, or it is a view or of a kind that this one is not.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Unsupported) => {
                false
            }
            Err(error) if error.kind() == ErrorKind::Transient => return Err(error),
            Err(error) => {
                return Err(Error::refused(format!(
                    "no snapshot is expired, because {name} has its metadata in this table's folder, and may be the same table: {error}"
                )));
            }
        };
        if is_same {
            return Err(Error::refused(format!(
                "no snapshot is expired, because the catalog has the same table as {name} too, which may need its files: unregister one of them"
            )));
        }
    }
    Ok(())
}

fn unreadable_metadata(error: Error) -> Error {
    stop(format!(
        "a metadata file cannot be read, and could be another table's: {error}"
    ))
}

/// The folders that a neighbour's metadata names, unless that is out of reach.
async fn folders_of(context: &Context, neighbour: Option<&Neighbour>) -> Result<Vec<String>> {
    let location = match neighbour {
        Some(Neighbour {
            folders: Some(known),
            ..
        }) => return known.clone(),
        Some(Neighbour {
            metadata_location: Some(location),
            ..
        }) => location,
        _ => return Ok(Vec::new()),
    };
    let content = context.store.get(location).await?;
    Ok(blocking(move || TableLocations::of_metadata(&content))
        .await?
        .folders()
        .to_vec())
}

async fn uuid_in(context: &Context, location: &str, bytes: u64) -> Result<Option<String>> {
    let mut head = context
        .store
        .get_range(location, 0..bytes.min(METADATA_HEAD_BYTES))
        .await?
        .to_vec();
    if head.starts_with(&[0x1f, 0x8b]) {
        let zipped = std::mem::take(&mut head);
        // The stream is cut short, so this ends in an error, with what could be unpacked in place.
        let _ = flate2::read::GzDecoder::new(zipped.as_slice())
            .take(16 * METADATA_HEAD_BYTES)
            .read_to_end(&mut head);
    }
    let text = String::from_utf8_lossy(&head);
    let found = text
        .split_once("\"table-uuid\"")
        .and_then(|(_, rest)| rest.split('"').nth(1))
        .filter(|uuid| uuid.len() == 36);
    match found {
        Some(uuid) => Ok(Some(uuid.to_owned())),
        None => Ok(TableMetadata::read(context, location.to_owned())
            .await?
            .definition
            .uuid),
    }
}
