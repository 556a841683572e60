//! The state folder of a lake, and the keys under which it knows each table.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::catalog::{Catalog, TableEntry, TableName};
use crate::compaction::stored_plan::StoredPlan;
use crate::context::Context;
use crate::options::Options;
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::spec::metadata::table_locations::TableLocations;
use crate::spec::metadata::{TableMetadata, owner};
use crate::store::{StateFolder, join};

/// A state folder, on disk or in the context's object store.
#[derive(Clone)]
pub struct MaintenanceState {
    pub(super) context: Context,
    pub(super) folder: StateFolder,
    pub(super) catalog: String,
}

/// A table's name, and the name under which its state is kept.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableKey {
    pub table: TableName,
    #[serde(deserialize_with = "crate::store::state_folder::inner_names")]
    pub identity: String,
    /// The catalog in which the name holds, where one state folder serves several.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(super) catalog: String,
}

/// One look at a table's metadata file.
pub struct LoadedTable {
    pub key: TableKey,
    /// Whether the catalog has no such table.
    pub is_gone: bool,
    /// Why the catalog says that only another system may change the table, if it does.
    pub(super) catalogs_owner: Option<String>,
    pub(super) table: Result<TableMetadata>,
}

/// `icepress` in the user's state directory.
pub fn default_state_folder() -> String {
    let folder = dirs::state_dir()
        .or_else(dirs::data_local_dir)
        .unwrap_or_else(std::env::temp_dir);
    folder.join("icepress").display().to_string()
}

impl MaintenanceState {
    pub fn new(context: &Context, location: &str) -> Self {
        let location = location.trim_end_matches('/').to_owned();
        Self {
            context: context.clone(),
            folder: StateFolder {
                store: context.store.clone(),
                location,
            },
            catalog: String::new(),
        }
    }

    /// Keeps the names of this catalog's tables apart from those of others.
    pub fn for_catalog(self, catalog: String) -> Self {
        Self { catalog, ..self }
    }

    pub fn key_of(&self, plan: &StoredPlan) -> TableKey {
        TableKey {
            table: plan.header.table.clone(),
            identity: plan.header.definition.identity(),
            catalog: self.catalog.clone(),
        }
    }

    /// All of a plan that says where and what it writes.
    pub fn terms_of(plan: &StoredPlan) -> String {
        serde_json::json!([plan.header.id, plan.header.table, plan.header.definition]).to_string()
    }

    pub fn location(&self) -> &str {
        &self.folder.location
    }

    /// Fails only for what may pass. A table that cannot be read still has a history, and can be paused.
    pub async fn load_table(&self, catalog: &dyn Catalog, name: &TableName) -> Result<LoadedTable> {
        self.load_entry(name, catalog.entry(name).await).await
    }

    /// Like [`MaintenanceState::sight`], for a table whose metadata file a listing has named.
    pub async fn load_table_at(
        &self,
        name: &TableName,
        metadata_location: Result<String>,
    ) -> Result<LoadedTable> {
        self.load_entry(name, metadata_location.map(TableEntry::new))
            .await
    }

    async fn load_entry(&self, name: &TableName, entry: Result<TableEntry>) -> Result<LoadedTable> {
        let is_gone = entry
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::NotFound);
        let catalogs_owner = entry.as_ref().ok().and_then(|entry| entry.owner.clone());
        let table = async { TableMetadata::of_entry(&self.context, entry?).await }.await;
        let identity = match &table {
            Ok(table) => table.definition.identity(),
            Err(error) if error.kind() == ErrorKind::Transient => return Err(error.clone()),
            Err(_) => match self.read::<TableKey>(&self.name_file(name)).await? {
                Some(known) => known.identity,
                None => format!("named-{:016x}", self.hash_of(name)),
            },
        };
        let key = TableKey {
            table: name.clone(),
            identity,
            catalog: self.catalog.clone(),
        };
        Ok(LoadedTable {
            key,
            is_gone,
            catalogs_owner,
            table,
        })
    }

    /// The refusal that any work on the table would meet, if another system owns it.
    pub(super) async fn other_owner(&self, loaded: &LoadedTable) -> Result<Option<Error>> {
        let evidence = match &loaded.catalogs_owner {
            Some(evidence) => Some(evidence.clone()),
            None => loaded.table()?.other_owner(&self.context).await?,
        };
        Ok(evidence.map(|evidence| owner::refusal(&loaded.key.table, &evidence)))
    }

    /// A run was admitted for one table, and must not go on to another that has taken its name.
    pub async fn check_same_table(&self, catalog: &dyn Catalog, key: &TableKey) -> Result<()> {
        let now = self.load_table(catalog, &key.table).await?;
        now.table()?;
        if key.differs_from(&now.key) {
            Err(crate::cleanup::replaced(&key.table))
        } else {
            Ok(())
        }
    }

    fn hash_of(&self, name: &TableName) -> u64 {
        hash(&format!("{}{name}", self.catalog))
    }

    pub(super) fn name_file(&self, name: &TableName) -> String {
        format!("names/{:016x}.json", self.hash_of(name))
    }

    pub(super) fn check_outside(&self, loaded: &LoadedTable) -> Result<()> {
        TableLocations::of(&loaded.table()?.definition).check_state_is_outside(self.location())
    }

    /// A versioned file of the state folder, if it is there.
    pub async fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.folder.read_if_present(&self.path(name)).await
    }

    pub async fn write(&self, name: &str, content: &(impl Serialize + Sync)) -> Result<()> {
        self.folder.write(&self.path(name), content).await
    }

    pub fn path(&self, name: &str) -> String {
        join(&self.folder.location, name)
    }
}

impl TableKey {
    /// A table that had never been read has no UUID to compare.
    pub(super) fn differs_from(&self, now: &Self) -> bool {
        now.identity != self.identity && !self.identity.starts_with("named-")
    }
}

impl LoadedTable {
    /// Why the table cannot be read, if it cannot.
    pub fn error(&self) -> Option<&Error> {
        self.table.as_ref().err()
    }

    /// The folders in which the table keeps its files.
    pub fn folders(&self) -> Vec<String> {
        self.table
            .as_ref()
            .map(|table| TableLocations::of(&table.definition).folders().to_vec())
            .unwrap_or_default()
    }

    /// The options with the table's own and the policy's filled in.
    pub fn resolve(&self, options: &Options) -> Result<Options> {
        options.resolve(&self.table()?.definition)
    }

    pub(super) fn table(&self) -> Result<&TableMetadata> {
        self.table.as_ref().map_err(Error::clone)
    }
}

/// A short name for some text. It is stored, so it must not change.
pub fn hash(text: &str) -> u64 {
    twox_hash::XxHash64::oneshot(0, text.as_bytes())
}
