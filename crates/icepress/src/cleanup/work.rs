//! What a step of clean-up works with, and the ways in which it can end.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::neighbours::{self, Asker, NeighbourFolders, Removal, SharedListing};
use crate::catalog::{Catalog, Neighbour, TableName};
use crate::context::Context;
use crate::data::read::{ColumnResolver, Opener};
use crate::options::{Options, defaults};
use crate::report::CleanupReport;
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::limits::{MAX_WHOLE_FILE_BYTES, footer_memory};
use crate::spec::column::Column;
use crate::spec::metadata::{MAIN, Snapshot, TableMetadata};
use crate::store::{Overlay, StateFolder, join};

/// A step that only reads fetches a file whole if it is within the memory budget divided by this.
const WHOLE_FILE_DIVISOR: u64 = 32;

/// One step of clean-up in progress, on one table.
pub(crate) struct Work<'a> {
    pub context: &'a Context,
    pub catalog: &'a dyn Catalog,
    pub name: &'a TableName,
    pub run_id: &'a str,
    /// In a dry run, the context's store.
    pub overlay: Option<&'a Overlay>,
    /// The options as the caller gave them.
    pub asked: &'a Options,
    /// The caller's options, with the table's own filled in.
    pub options: Options,
    /// The table as last seen.
    pub table: TableMetadata,
    /// The table's own state folder.
    pub state: StateFolder,
    /// The folder for lists of deleted files. It is apart from `state`, so that a lifecycle rule
    /// can expire the lists and not the checkpoints.
    pub deletion_lists: String,
    /// The catalog's other tables, once they have been listed.
    pub neighbours: Option<Vec<Neighbour>>,
    /// The table of the catalog that did not answer, if that is why the step has failed.
    pub awaited_neighbour: Option<String>,
    /// The listing that the table shares with others, if it is part of a sweep.
    pub shared_listing: Option<&'a SharedListing>,
    pub report: CleanupReport,
}

/// How a step ended, short of an error.
pub(crate) enum Ended {
    /// The step has done all its work.
    Finished,
    /// The step did no more than the report shows, for the reason that this sentence gives.
    Idle(String),
    /// The deadline came first. The step goes on from there when it is taken again.
    Interrupted,
    /// Other writers were first on every attempt to commit.
    Conflict,
    /// The catalog did not say whether a commit landed, so nothing was deleted.
    Unknown(Error),
}

/// The error for a table whose name has passed to another since the run first loaded it.
pub(crate) fn replaced(name: &TableName) -> Error {
    Error::refused(format!(
        "another table has taken the name {name}, so nothing more is done to it"
    ))
}

impl Work<'_> {
    pub(crate) fn is_dry_run(&self) -> bool {
        self.overlay.is_some()
    }

    /// The branch that is maintained.
    pub(crate) fn branch(&self) -> &str {
        self.options.branch.as_deref().unwrap_or(defaults::BRANCH)
    }

    /// The newest snapshot of that branch. Only `main` may have none.
    pub(crate) fn head(&self) -> Result<Option<Snapshot>> {
        let branch = self.branch();
        let head = self.table.head(branch)?;
        if head.is_none() && branch != MAIN {
            let message = format!("{} has no branch {branch}", self.name);
            return Err(Error::new(ErrorKind::NotFound, message));
        }
        Ok(head.cloned())
    }

    /// The memory that a step may use to read and write data files.
    pub(crate) fn memory_budget(&self) -> u64 {
        let of_process = self.context.memory_budget;
        let budget = self.options.memory_budget_bytes.or(of_process);
        budget.unwrap_or(defaults::MEMORY_BUDGET_BYTES)
    }

    /// An opener for a step that reads some columns of several data files at once.
    pub(crate) fn opener(&self) -> Result<Opener> {
        let config = &self.table.config;
        let schema = config.current_schema()?;
        let fields = schema.as_struct().fields().iter();
        let columns: Vec<Column> = fields.filter_map(|it| Column::of(it).ok()).collect();

        let budget = self.memory_budget();
        Ok(Opener {
            store: self.context.store.clone(),
            table: Arc::new(config.clone()),
            resolver: Arc::new(ColumnResolver::new(config, &columns)?),
            whole_file_bytes: (budget / WHOLE_FILE_DIVISOR).min(MAX_WHOLE_FILE_BYTES),
            footer_memory: footer_memory(budget),
        })
    }

    /// Moves on to the table's newest metadata.
    pub(crate) async fn refresh(&mut self) -> Result<()> {
        let entry = self.catalog.entry(self.name).await?;
        if entry.metadata_location == self.table.metadata_location && entry.owner.is_none() {
            self.table.apply_catalog_entry(entry)?;
            return Ok(());
        }
        let table = TableMetadata::of_own_entry(self.context, self.name, entry).await?;
        if table.config.identity() != self.table.config.identity() {
            return Err(replaced(self.name));
        }
        self.options = self.asked.resolve(&table.config)?;
        self.table = table;
        Ok(())
    }

    /// The catalog's other tables, as first seen. Rights to one table are enough for any other
    /// engine's expiry, so tables that cannot be listed are only reported.
    pub(super) async fn neighbours(&mut self) -> Result<&[Neighbour]> {
        if self.neighbours.is_none() {
            self.list_neighbours(Removal::ExpiredFiles).await?;
        }
        Ok(self.neighbours.as_deref().unwrap_or_default())
    }

    /// Does what [`Work::neighbours`] does, with a listing that is fresh enough for this removal.
    pub(super) async fn list_neighbours(&mut self, removal: Removal<'_>) -> Result<&[Neighbour]> {
        let listed = self.find_neighbours(NeighbourFolders::FromCatalog, removal);
        let neighbours = match listed.await {
            Err(error) if error.kind() == ErrorKind::AccessDenied && !error.is_unanswered() => {
                vec![Neighbour::unlisted(None, error)]
            }
            listed => listed?,
        };
        for neighbour in &neighbours {
            self.report.note_if_unlisted(neighbour);
            if let Some(Err(error)) = &neighbour.folders
                && neighbour.metadata_location.is_none()
            {
                self.report.note_unread(&neighbour.name, || {
                    format!(
                        "a table that cannot be loaded was not checked against this one: {error}"
                    )
                });
            }
        }
        Ok(self.neighbours.insert(neighbours))
    }

    /// The catalog's other tables, from a new listing or from the sweep's.
    ///
    /// It fails if one of them does not answer. That table may need the files, and may answer
    /// later.
    pub(super) async fn find_neighbours(
        &mut self,
        folders: NeighbourFolders,
        removal: Removal<'_>,
    ) -> Result<Vec<Neighbour>> {
        let asker = Asker {
            context: self.context,
            catalog: self.catalog,
            name: self.name,
            table: &self.table,
            state: &self.state,
            shared_listing: self.shared_listing,
        };
        let neighbours = neighbours::list(&asker, folders, removal).await?;

        for neighbour in &neighbours {
            if let Some(fault) = neighbour.passing_fault() {
                let cause =
                    format!("another table, which may need the files, does not answer: {fault}");
                self.report.note_unread(&neighbour.name, || cause.clone());
                self.awaited_neighbour = Some(neighbour.name.clone());
                return Err(Error::new(
                    ErrorKind::Transient,
                    format!("nothing is deleted while {cause}"),
                ));
            }
        }
        Ok(neighbours)
    }

    /// How work ends whose last attempt lost to a writer.
    pub(crate) fn lost(&self) -> Ended {
        if self.context.is_past_deadline() {
            Ended::Interrupted
        } else {
            Ended::Conflict
        }
    }

    pub(super) fn check_deletion_is_allowed(&self) -> Result<()> {
        self.refuse_if_banned(self.table.deletion_ban())
    }

    pub(super) fn check_expiry_is_allowed(&self) -> Result<()> {
        self.refuse_if_banned(self.table.expiry_ban())
    }

    fn refuse_if_banned(&self, ban: Option<&str>) -> Result<()> {
        match ban {
            Some(ban) => Err(Error::refused(format!(
                "no file of {} may be deleted, because {ban}",
                self.name
            ))),
            None => Ok(()),
        }
    }

    /// A file of the table's state folder, if it is there.
    pub(crate) async fn recall<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.state
            .read_if_present(&join(&self.state.location, name))
            .await
    }

    pub(crate) async fn save(
        &self,
        name: &str,
        checkpoint: &(impl Serialize + Sync),
    ) -> Result<()> {
        self.state
            .write(&join(&self.state.location, name), checkpoint)
            .await
    }
}
