//! Loads a table's metadata through its catalog and its store.

use super::owner;
use super::table_metadata::TableMetadata;
use crate::catalog::{Catalog, TableEntry, TableName};
use crate::context::Context;
use crate::runtime::error::Result;
use crate::runtime::task::blocking;

impl TableMetadata {
    /// Loads a table in order to change it. A table that has another owner is refused.
    pub(crate) async fn load_own(
        context: &Context,
        catalog: &dyn Catalog,
        name: &TableName,
    ) -> Result<Self> {
        let table = Self::load(context, catalog, name).await?;
        match table.other_owner(context).await? {
            Some(evidence) => Err(owner::refusal(name, &evidence)),
            None => Ok(table),
        }
    }

    /// Loads a table whose folders [`TableMetadata::load_own`] has looked at already. The table is
    /// still refused if the catalog or the metadata names another owner.
    pub(crate) async fn load(
        context: &Context,
        catalog: &dyn Catalog,
        name: &TableName,
    ) -> Result<Self> {
        let entry = catalog.entry(name).await?;
        Self::of_own_entry(context, name, entry).await
    }

    /// Reads the table that a catalog's entry names, unless the entry or the metadata names another
    /// owner.
    pub(crate) async fn of_own_entry(
        context: &Context,
        name: &TableName,
        entry: TableEntry,
    ) -> Result<Self> {
        if let Some(evidence) = &entry.owner {
            return Err(owner::refusal(name, evidence));
        }
        let table = Self::of_entry(context, entry).await?;
        match table.owner_in_metadata() {
            Some(evidence) => Err(owner::refusal(name, &evidence)),
            None => Ok(table),
        }
    }

    /// Reads the table that a catalog's entry names, whoever owns it.
    pub(crate) async fn of_entry(context: &Context, entry: TableEntry) -> Result<Self> {
        let mut table = Self::read(context, entry.metadata_location.clone()).await?;
        table.apply_catalog_entry(entry);
        Ok(table)
    }

    /// Reads a metadata file, with no regard to any catalog or owner.
    pub(crate) async fn read(context: &Context, location: String) -> Result<Self> {
        let content = context.store.get(&location).await?;
        blocking(move || Self::parse(&location, &content).map_err(|error| error.about(&location)))
            .await
    }
}
