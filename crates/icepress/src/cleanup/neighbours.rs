//! Lists the catalog's other tables, and lets the tables of one sweep share a listing.
//!
//! A listing takes a request for each namespace, so one for each table would cost a large lake the
//! square of its size. A table takes a shared listing in place of a new one only if all these hold:
//!
//! - It is under [`MAX_AGE_MS`] old.
//! - It is newer than anything that is about to be removed became unused. A table that has been
//!   registered or created since then cannot have started out from those files.
//! - Each snapshot that a ref has pointed to since the listing began stays in the table. A second
//!   registration could have any of those refs.
//! - No other table in it has its folder or its metadata file among the table's own files. What
//!   such a neighbour needs is judged only by its current metadata.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::catalog::{Catalog, Neighbour, TableName};
use crate::context::Context;
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::task::blocking;
use crate::spec::metadata::table_locations::TableLocations;
use crate::spec::metadata::{Snapshot, SnapshotRef, TableMetadata};
use crate::store::{Cloud, StateFolder, join};

const MAX_AGE_MS: i64 = 10 * 60_000;
/// Allows for the clocks of writers, and for the time that a commit takes to land.
const MARGIN_MS: i64 = 5 * 60_000;
/// To read more of a table's earlier metadata files would cost more than a new listing.
const MAX_EARLIER_FILES: usize = 16;
const CONCURRENT_READS: usize = 8;

/// The file of a listing that processes share, in the state folder.
const LISTING_FILE: &str = "tables/neighbours.json";

/// The table whose neighbours are wanted.
pub(super) struct Asker<'a> {
    pub context: &'a Context,
    pub catalog: &'a dyn Catalog,
    pub name: &'a TableName,
    pub table: &'a TableMetadata,
    pub state: &'a StateFolder,
    pub shared_listing: Option<&'a SharedListing>,
}

/// Which folders of the catalog's other tables are wanted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum NeighbourFolders {
    /// Only those that the catalog gives as their locations.
    FromCatalog,
    /// The folders that their metadata names count too. Reading it is costly, and matters only when
    /// there is something to delete.
    FromCatalogAndMetadata,
}

/// What is about to be removed, which decides how fresh a listing must be.
#[derive(Clone, Copy)]
pub(super) enum Removal<'a> {
    /// The files of snapshots that are already gone, whose removal was judged at the time.
    ExpiredFiles,
    Orphans {
        written_before_ms: i64,
    },
    Snapshots(&'a HashSet<i64>),
    Refs,
}

/// Where the tables of one sweep keep the listing that they share.
#[derive(Clone)]
pub(crate) enum SharedListing {
    InProcess(Arc<HeldListing>),
    /// The listing is in the state folder at this location.
    Stored(String),
}

/// The listing that the runs of one process share.
#[derive(Default)]
pub(crate) struct HeldListing {
    listing: Mutex<Option<Listing>>,
    /// Held while a table looks for a listing, so that tables side by side do not each make one.
    turn: tokio::sync::Mutex<()>,
}

/// Every table of a catalog. This is a stored format.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Listing {
    catalog: Option<String>,
    started_ms: i64,
    folders: NeighbourFolders,
    tables: Vec<ListedTable>,
}

/// The stored form of a [`Neighbour`].
#[derive(Clone, Serialize, Deserialize)]
struct ListedTable {
    name: String,
    location: Option<String>,
    metadata_location: Option<String>,
    folders: Option<Result<Vec<String>>>,
    listing_error: Option<Error>,
}

/// Lists the catalog's other tables, unless the shared listing will do.
pub(super) async fn list(
    asker: &Asker<'_>,
    folders: NeighbourFolders,
    removal: Removal<'_>,
) -> Result<Vec<Neighbour>> {
    let _turn = match asker.shared_listing {
        Some(SharedListing::InProcess(held)) => Some(held.turn.lock().await),
        _ => None,
    };
    let now_ms = asker.context.now_ms();
    if let Some(shared) = asker.shared_listing
        && let Some(listing) = shared.get(asker).await
    {
        let is_fresh = (0..MAX_AGE_MS).contains(&(now_ms - listing.started_ms));
        let fits = listing.folders >= folders && listing.catalog == asker.catalog.identity();
        if is_fresh
            && fits
            && listing.is_new_enough_for(removal, asker).await
            && let Some(neighbours) = listing.neighbours_if_apart(asker)
        {
            return Ok(neighbours);
        }
    }

    let mut neighbours = asker.catalog.neighbours(asker.name).await?;
    if folders == NeighbourFolders::FromCatalogAndMetadata {
        neighbours = with_folders(asker, neighbours).await?;
    }
    if let Some(shared) = asker.shared_listing
        && neighbours.iter().all(holds_for_every_table)
    {
        let listing = Listing::new(asker, &neighbours, folders, now_ms);
        shared.set(asker, listing).await;
    }
    Ok(neighbours)
}

/// Whether another table's own listing would say the same. A fault may pass, and a catalog that
/// cannot list its namespaces lists only the asking table's. Credentials for another cloud may be
/// missing only if the asking table is not in that cloud.
fn holds_for_every_table(neighbour: &Neighbour) -> bool {
    if let Some(Err(error)) = &neighbour.folders
        && error.is_unanswered()
        && !error.is_transient()
    {
        return false;
    }
    match &neighbour.listing_error {
        Some(error) => error.kind() == ErrorKind::AccessDenied && !neighbour.hides_namespaces(),
        None => true,
    }
}

/// Adds to each neighbour the folders that its metadata names, or why they are not known.
async fn with_folders(asker: &Asker<'_>, neighbours: Vec<Neighbour>) -> Result<Vec<Neighbour>> {
    let add_folders = |neighbour: Neighbour| async move {
        if neighbour.folders.is_some() {
            return Ok(neighbour);
        }
        let may_lack_credentials = is_in_another_cloud(&neighbour, asker.table);
        match folders_in_metadata(asker.context, &neighbour).await {
            Err(error) if error.is_transient() => Err(error),
            Err(error) if error.is_unanswered() && !may_lack_credentials => Err(error),
            folders => Ok(neighbour.with_folders(folders)),
        }
    };
    let lookups = stream::iter(neighbours).map(add_folders);
    lookups.buffered(CONCURRENT_READS).try_collect().await
}

/// Whether a neighbour's metadata is in another cloud than a table is. Nobody can be expected to
/// have credentials for every cloud that a catalog names.
fn is_in_another_cloud(neighbour: &Neighbour, table: &TableMetadata) -> bool {
    let theirs = neighbour.metadata_location.as_deref().and_then(Cloud::of);
    theirs.is_some() && theirs != Cloud::of(&table.config.location)
}

/// The folders that a neighbour's metadata names. One with no metadata file has none.
async fn folders_in_metadata(context: &Context, neighbour: &Neighbour) -> Result<Vec<String>> {
    let Some(metadata_location) = &neighbour.metadata_location else {
        return Ok(Vec::new());
    };

    let content = context.store.get(metadata_location).await?;
    let locations = blocking(move || TableLocations::of_metadata(&content)).await?;
    Ok(locations.folders().to_vec())
}

/// When the last of these snapshots was committed, or was followed by a child.
fn last_use_ms(table: &TableMetadata, snapshot_ids: &HashSet<i64>) -> i64 {
    let is_named = |snapshot: &&Snapshot| snapshot_ids.contains(&snapshot.snapshot_id);
    let named = table.snapshots.iter().filter(is_named);
    let with_children = named.chain(table.children_of(snapshot_ids));
    let times_ms = with_children.map(|snapshot| snapshot.timestamp_ms);
    times_ms.max().unwrap_or(i64::MIN)
}

impl SharedListing {
    pub(crate) fn in_process() -> Self {
        Self::InProcess(Arc::default())
    }

    /// A listing that cannot be read only costs another.
    async fn get(&self, asker: &Asker<'_>) -> Option<Listing> {
        match self {
            Self::InProcess(held) => held
                .listing
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .clone(),
            Self::Stored(folder) => asker.state.read(&join(folder, LISTING_FILE)).await.ok(),
        }
    }

    async fn set(&self, asker: &Asker<'_>, listing: Listing) {
        match self {
            Self::InProcess(held) => {
                *held.listing.lock().unwrap_or_else(PoisonError::into_inner) = Some(listing);
            }
            Self::Stored(folder) => {
                let location = join(folder, LISTING_FILE);
                if let Err(error) = asker.state.write(&location, &listing).await {
                    tracing::warn!("the listing of the catalog is not shared: {error}");
                }
            }
        }
    }
}

impl Listing {
    /// The listing of a table's neighbours, and of the table itself.
    fn new(
        asker: &Asker<'_>,
        neighbours: &[Neighbour],
        folders: NeighbourFolders,
        started_ms: i64,
    ) -> Self {
        let config = &asker.table.config;
        let mut tables = vec![ListedTable {
            name: asker.name.to_string(),
            location: Some(config.location.clone()),
            metadata_location: Some(asker.table.metadata_location.clone()),
            folders: Some(Ok(TableLocations::of(config).folders().to_vec())),
            listing_error: None,
        }];
        tables.extend(neighbours.iter().cloned().map(ListedTable::from));
        Self {
            catalog: asker.catalog.identity(),
            started_ms,
            folders,
            tables,
        }
    }

    async fn is_new_enough_for(&self, removal: Removal<'_>, asker: &Asker<'_>) -> bool {
        let is_later_than = |time_ms: i64| time_ms.saturating_add(MARGIN_MS) < self.started_ms;
        match removal {
            Removal::ExpiredFiles => true,
            Removal::Orphans { written_before_ms } => {
                is_later_than(written_before_ms) && self.heads_stay(asker, &HashSet::new()).await
            }
            Removal::Snapshots(ids) => {
                is_later_than(last_use_ms(asker.table, ids)) && self.heads_stay(asker, ids).await
            }
            Removal::Refs => false,
        }
    }

    /// Whether the table, less the `removed` snapshots, has each snapshot that a ref has pointed to
    /// since the listing began. A metadata file that cannot be read only costs another listing.
    async fn heads_stay(&self, asker: &Asker<'_>, removed: &HashSet<i64>) -> bool {
        let table = asker.table;
        let name = asker.name.to_string();
        let own = self.tables.iter().find(|listed| listed.name == name);
        let Some(listed_at) = own.and_then(|listed| listed.metadata_location.as_deref()) else {
            return false;
        };
        let earlier_files = match table.earlier_files_since(listed_at, self.started_ms) {
            Some(files) if files.len() <= MAX_EARLIER_FILES => files,
            _ => return false,
        };

        let stays = |reference: &SnapshotRef| {
            let id = reference.snapshot_id;
            !removed.contains(&id) && table.snapshot(id).is_some()
        };
        for file in earlier_files {
            let earlier = TableMetadata::read(asker.context, file).await;
            if !earlier.is_ok_and(|earlier| earlier.refs.values().all(stays)) {
                return false;
            }
        }
        true
    }

    /// The neighbours of a table, unless one of them lies among its files.
    fn neighbours_if_apart(self, asker: &Asker<'_>) -> Option<Vec<Neighbour>> {
        let mut neighbours: Vec<Neighbour> = self.tables.into_iter().map(Into::into).collect();
        // Under any other spelling, the table stays in the list, and is found among its own files.
        let name = asker.name.to_string();
        if let Some(own) = neighbours.iter().position(|it| it.name == name) {
            neighbours.remove(own);
        }

        let own_locations = TableLocations::of(&asker.table.config);
        let lies_inside = |neighbour: &Neighbour| {
            let file_in_folder = neighbour.folder().map(|folder| join(folder, "file"));
            let mut files = neighbour.metadata_location.iter().chain(&file_in_folder);
            files.any(|file| own_locations.may_contain(file))
        };
        (!neighbours.iter().any(lies_inside)).then_some(neighbours)
    }
}

impl From<Neighbour> for ListedTable {
    fn from(neighbour: Neighbour) -> Self {
        Self {
            name: neighbour.name,
            location: neighbour.location,
            metadata_location: neighbour.metadata_location,
            folders: neighbour.folders,
            listing_error: neighbour.listing_error,
        }
    }
}

impl From<ListedTable> for Neighbour {
    fn from(table: ListedTable) -> Self {
        Self {
            name: table.name,
            location: table.location,
            metadata_location: table.metadata_location,
            folders: table.folders,
            listing_error: table.listing_error,
        }
    }
}
