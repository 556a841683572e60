//! Makes sure that a table's files are its alone, before any is deleted.
//!
//! Expiry has one guard, [`check_registered_once`]. Orphan removal has [`check_location`],
//! [`check_metadata_files`] and [`check_no_other_catalog`]. A guard that is not satisfied returns
//! an error, which ends the operation.

use std::collections::HashMap;
use std::fmt::Display;
use std::io::Read;
use std::time::Duration;

use flate2::read::GzDecoder;
use futures::{StreamExt, stream};

use super::neighbours::{NeighbourFolders, Removal};
use super::work::Work;
use crate::catalog::Neighbour;
use crate::context::Context;
use crate::options::defaults;
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::spec::metadata::TableMetadata;
use crate::spec::metadata::table_locations::{TableLocations, is_path_based, metadata_version};
use crate::store::{Address, file_name, path_of};

const CONCURRENT_READS: usize = 8;
/// Writers put the UUID near the start of a metadata file, which may be megabytes long.
const METADATA_HEAD_BYTES: u64 = 4096;
/// The pause before each further look at a metadata file that may be half written.
const UNFINISHED_FILE_PAUSES_MS: [u64; 3] = [100, 400, 1500];
/// The most that is unpacked from the start of a compressed metadata file.
const MAX_UNPACKED_HEAD_BYTES: u64 = 16 * METADATA_HEAD_BYTES;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// The length of a UUID that is written with hyphens.
const UUID_LENGTH: usize = 36;

/// The error with which orphan removal stops. `cause` is a clause that follows "because".
pub(super) fn orphan_refusal(cause: impl Display) -> Error {
    Error::refused(format!("no orphan is deleted, because {cause}"))
}

fn unreadable_metadata(error: Error) -> Error {
    orphan_refusal(format!(
        "a metadata file cannot be read, and could be another table's: {error}"
    ))
}

/// Checks that the table's location is a proper folder that no other table of the catalog overlaps.
pub(super) async fn check_location(work: &mut Work<'_>, which: NeighbourFolders) -> Result<()> {
    check_is_proper_folder(&work.table.config.location)?;

    let orphan_age = work.options.orphans_older_than;
    let orphan_age_ms = orphan_age
        .unwrap_or(defaults::ORPHANS_OLDER_THAN)
        .as_millis() as i64;
    let written_before_ms = work.context.now_ms() - orphan_age_ms;
    let removal = Removal::Orphans { written_before_ms };
    let neighbours = work.find_neighbours(which, removal).await?;
    for neighbour in &neighbours {
        // A table's own namespace is where one that overlaps it is most likely to be.
        if neighbour.hides_siblings_of(work.name)
            && let Some(error) = &neighbour.listing_error
        {
            return Err(error.clone());
        }
        work.report.note_if_unlisted(neighbour);
    }

    check_neighbours(work, &neighbours, which)?;
    work.neighbours = Some(neighbours);
    Ok(())
}

fn check_is_proper_folder(location: &str) -> Result<()> {
    let fault = if Address::of(location).is_root() {
        "is a bucket root"
    } else if path_of(location).is_ok_and(|path| path.is_relative()) {
        "is a relative path"
    } else if location.split(['/', '\\']).any(|part| part == "..") {
        "has `..` in it"
    } else {
        return Ok(());
    };
    Err(orphan_refusal(format!(
        "the table's location, {location}, {fault}"
    )))
}

/// Checks the folders of each of the catalog's other tables against this table's location.
fn check_neighbours(
    work: &mut Work<'_>,
    neighbours: &[Neighbour],
    which: NeighbourFolders,
) -> Result<()> {
    for neighbour in neighbours {
        let lookup = match which {
            NeighbourFolders::FromCatalog => None,
            NeighbourFolders::FromCatalogAndMetadata => neighbour.folders.clone(),
        };
        let mut folders = match lookup.unwrap_or(Ok(Vec::new())) {
            Ok(folders) => folders,
            // One broken table must not stop the clean-up of all others.
            Err(error) => {
                work.report.note_unread(&neighbour.name, || {
                    format!(
                        "another table was judged only by where the catalog says it is: {error}"
                    )
                });
                Vec::new()
            }
        };
        if let Some(folder) = &neighbour.location
            && !folder.is_empty()
        {
            folders.push(folder.clone());
        }
        check_no_overlap(&work.table.config.location, neighbour, &folders)?;
    }
    Ok(())
}

/// Fails if one of a neighbour's folders, or its metadata file, overlaps the table's `location`.
fn check_no_overlap(location: &str, neighbour: &Neighbour, folders: &[String]) -> Result<()> {
    let name = &neighbour.name;
    let ours = Address::of(location);

    for folder in folders {
        let theirs = Address::of(folder).moved_beside(&ours);
        let is_inside_ours = theirs.within(&ours).is_some();
        let is_around_ours = ours.within(&theirs).is_some();
        let relation = if is_inside_ours && is_around_ours {
            "is shared with"
        } else if is_inside_ours {
            "has another table inside it:"
        } else if is_around_ours {
            "is shared, since it lies inside that of"
        } else {
            continue;
        };
        return Err(orphan_refusal(format!(
            "the table's location, {location}, {relation} {name} ({folder})"
        )));
    }

    if let Some(file) = &neighbour.metadata_location
        && Address::of(file)
            .moved_beside(&ours)
            .within(&ours)
            .is_some()
    {
        return Err(orphan_refusal(format!(
            "the table's location, {location}, is shared, or has another table inside it: \
             {name} ({file})"
        )));
    }
    Ok(())
}

/// A metadata file that lies in the table's location, and that the table does not remember.
pub(super) struct StrayMetadata {
    pub location: String,
    pub bytes: u64,
}

/// Checks that metadata files which the table does not remember have its UUID all the same.
pub(super) async fn check_metadata_files(work: &Work<'_>, strays: &[StrayMetadata]) -> Result<()> {
    let context = work.context;
    let mut reads = Vec::new();
    for stray in strays {
        reads.push(async move { (stray, read_uuid_once_written(context, stray).await) });
    }

    let ours = work.table.config.uuid.as_deref().map(str::to_lowercase);
    let mut reads = stream::iter(reads).buffered(CONCURRENT_READS);
    while let Some((stray, read)) = reads.next().await {
        let theirs = match read {
            Ok(uuid) => uuid.as_deref().map(str::to_lowercase),
            Err(error) => match error.kind() {
                // A writer has just cleaned the file up.
                ErrorKind::NotFound => continue,
                ErrorKind::Transient => return Err(error),
                _ => return Err(unreadable_metadata(error)),
            },
        };
        if theirs != ours {
            return Err(orphan_refusal(format!(
                "another table lies inside the table's location, or shares it: {} has another \
                 table's UUID",
                stray.location
            )));
        }
    }
    Ok(())
}

/// On disk a file shows while its writer is still at it, so one that seems damaged is read again.
async fn read_uuid_once_written(context: &Context, file: &StrayMetadata) -> Result<Option<String>> {
    for pause_ms in UNFINISHED_FILE_PAUSES_MS {
        match read_uuid(context, file).await {
            Err(error) if error.kind() == ErrorKind::Corrupt => {}
            outcome => return outcome,
        }
        context
            .ambient()
            .sleep(Duration::from_millis(pause_ms))
            .await;
    }
    read_uuid(context, file).await
}

/// Reads the table UUID of a metadata file, from the file's start alone if it is there.
async fn read_uuid(context: &Context, file: &StrayMetadata) -> Result<Option<String>> {
    let range = 0..file.bytes.min(METADATA_HEAD_BYTES);
    let head = context.store.get_range(&file.location, range).await?;
    if let Some(uuid) = uuid_in_head(&head) {
        return Ok(Some(uuid));
    }

    let whole = TableMetadata::read(context, file.location.clone()).await?;
    Ok(whole.config.uuid)
}

/// Finds the table UUID in the first bytes of a metadata file, which may be compressed.
fn uuid_in_head(head: &[u8]) -> Option<String> {
    let mut unpacked = Vec::new();
    let text = if head.starts_with(&GZIP_MAGIC) {
        // The stream is cut short, so this ends in an error, with what could be unpacked in place.
        let mut decoder = GzDecoder::new(head).take(MAX_UNPACKED_HEAD_BYTES);
        let _ = decoder.read_to_end(&mut unpacked);
        String::from_utf8_lossy(&unpacked)
    } else {
        String::from_utf8_lossy(head)
    };

    let (_, after_key) = text.split_once("\"table-uuid\"")?;
    let value = after_key.split('"').nth(1)?;
    if value.len() != UUID_LENGTH {
        return None;
    }
    Some(value.to_owned())
}

/// Checks that no other catalog writes the table. `strays` has the version and the location of
/// metadata files that the table did not remember when its location was listed.
///
/// Writers that have moved to another catalog leave a second history of metadata files beside
/// ours, and all their files would look orphaned here. A failed commit leaves only one metadata
/// file, which follows one of ours.
pub(super) async fn check_no_other_catalog(
    work: &Work<'_>,
    strays: &[(u64, String)],
) -> Result<()> {
    let ours = OwnHistory::of(&work.table)?;
    for (version, file) in strays {
        if ours.contains(file) {
            continue;
        }
        let versions = ours.versions_named_like(file);
        if versions.is_some_and(|versions| *version <= versions.oldest) {
            continue;
        }

        let stray = match TableMetadata::read(work.context, file.clone()).await {
            Ok(stray) => stray,
            Err(error) => match error.kind() {
                ErrorKind::NotFound => continue,
                ErrorKind::Transient => return Err(error),
                _ => return Err(unreadable_metadata(error)),
            },
        };
        let is_of_another_history = ours
            .excludes(&stray, file, *version)
            .map_err(unreadable_metadata)?;
        if is_of_another_history {
            return Err(orphan_refusal(format!(
                "the location is shared: {file} does not follow this catalog's metadata, so the \
                 table is written through another catalog"
            )));
        }
    }
    Ok(())
}

/// The metadata files that a table remembers.
struct OwnHistory<'a> {
    table: &'a TableMetadata,
    /// The metadata log, oldest first, and then the current file.
    files: Vec<String>,
}

/// The numbers in the names of a table's own metadata files.
#[derive(Clone, Copy)]
struct Versions {
    oldest: u64,
    current: u64,
}

impl<'a> OwnHistory<'a> {
    fn of(table: &'a TableMetadata) -> Result<Self> {
        let mut files = table.metadata_log()?;
        files.push(table.metadata_location.clone());
        Ok(Self { table, files })
    }

    fn contains(&self, file: &str) -> bool {
        let name = file_name(file);
        self.files.iter().any(|own| file_name(own) == name)
    }

    /// The versions of the files that are named in the same way as `file`, if any is. When a
    /// path-based table is registered, the numbers start again, so no others can be compared.
    fn versions_named_like(&self, file: &str) -> Option<Versions> {
        let mut versions = Vec::new();
        for own in &self.files {
            if is_path_based(own) == is_path_based(file)
                && let Some(version) = metadata_version(own)
            {
                versions.push(version);
            }
        }
        Some(Versions {
            oldest: *versions.iter().min()?,
            current: *versions.last()?,
        })
    }

    /// Whether `stray`, which was read from `file`, can be neither from this history's past nor
    /// from a commit to it that failed.
    fn excludes(&self, stray: &TableMetadata, file: &str, version: u64) -> Result<bool> {
        let parent = stray.metadata_log()?.pop();
        let follows_ours = parent.as_deref().is_some_and(|it| self.contains(it));

        let Some(versions) = self.versions_named_like(file) else {
            // There are no numbers to compare, so the contents must tell.
            if follows_ours {
                return Ok(false);
            }
            return Ok(!could_precede(stray, self.table)?);
        };

        if version > versions.current + 1 {
            return Ok(true);
        }
        let Some(parent) = parent else {
            return Ok(false);
        };
        let parent_would_be_remembered = is_path_based(&parent) == is_path_based(file)
            && metadata_version(&parent).is_some_and(|it| it >= versions.oldest);
        Ok(parent_would_be_remembered && !follows_ours)
    }
}

/// Whether a metadata file can be from the table's own past: it is older than all that the table
/// remembers, and has no snapshot in the place of one of the table's.
fn could_precede(stray: &TableMetadata, table: &TableMetadata) -> Result<bool> {
    let mut own_id_by_sequence_number = HashMap::new();
    for own in &table.snapshots {
        if own.sequence_number > 0 {
            own_id_by_sequence_number.insert(own.sequence_number, own.snapshot_id);
        }
    }

    for theirs in &stray.snapshots {
        if let Some(&own_id) = own_id_by_sequence_number.get(&theirs.sequence_number)
            && own_id != theirs.snapshot_id
        {
            return Ok(false);
        }
    }
    Ok(stray.last_updated_ms()? <= table.remembered_since_ms()?)
}

/// Checks that the catalog does not have the table under a second name. That name would have a
/// history of its own, which may need any of the files.
pub(super) async fn check_registered_once(work: &mut Work<'_>, removal: Removal<'_>) -> Result<()> {
    let neighbours = work.list_neighbours(removal).await?.to_vec();
    for neighbour in &neighbours {
        // A second name is most likely in the table's own namespace. To be denied a listing of
        // that is usual, but any other fault may pass.
        if neighbour.hides_siblings_of(work.name)
            && let Some(error) = &neighbour.listing_error
            && error.kind() != ErrorKind::AccessDenied
        {
            return Err(error.clone());
        }
    }

    let own_locations = TableLocations::of(&work.table.config);
    for neighbour in neighbours {
        let name = neighbour.name;
        let Some(file) = neighbour.metadata_location else {
            continue;
        };
        if !own_locations.may_contain(&file) {
            continue;
        }

        let other = match TableMetadata::read(work.context, file).await {
            Ok(other) => other,
            Err(error) => match error.kind() {
                // Nobody can read that table any more, or it is a view or of a kind that this one
                // is not.
                ErrorKind::NotFound | ErrorKind::Unsupported => continue,
                ErrorKind::Transient => return Err(error),
                _ => {
                    return Err(Error::refused(format!(
                        "no snapshot is expired, because {name} has its metadata in this table's \
                         folder, and may be the same table: {error}"
                    )));
                }
            },
        };
        if other.config.identity() == work.table.config.identity() {
            return Err(Error::refused(format!(
                "no snapshot is expired, because the catalog has the same table as {name} too, \
                 which may need its files: unregister one of them"
            )));
        }
    }
    Ok(())
}
