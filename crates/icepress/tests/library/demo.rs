//! The demo's table in a scratch folder, for tests to work on.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::TryStreamExt;
use icepress::{Catalog, Context, LocalStore, Options, SqliteCatalog, Store, Table, TableName};

pub struct Demo {
    folder: tempfile::TempDir,
    pub context: Context,
    pub catalog: SqliteCatalog,
    pub name: TableName,
}

impl Demo {
    pub async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let context = Context::new(Arc::new(LocalStore::default()));
        let (catalog, name) = icepress::create_demo_table(&context, folder.path())
            .await
            .unwrap();
        Self {
            folder,
            context,
            catalog,
            name,
        }
    }

    pub fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    /// The table, with a state folder of its own.
    pub async fn table(&self) -> Table {
        self.table_through(self.context.clone(), Arc::new(self.catalog.clone()))
            .await
    }

    pub async fn table_through(&self, context: Context, catalog: Arc<dyn Catalog>) -> Table {
        let table = Table::open(context, catalog, &self.name.to_string())
            .await
            .unwrap();
        table.with_state(&self.path("state"))
    }

    pub async fn metadata_location(&self) -> String {
        self.catalog.metadata_location(&self.name).await.unwrap()
    }

    /// The names of all files in the table's folder.
    pub async fn files(&self) -> BTreeSet<String> {
        let folder = self.path("demo");
        let listed = LocalStore::default()
            .list(&folder, None)
            .try_concat()
            .await
            .unwrap();
        listed.into_iter().map(|file| file.name).collect()
    }
}

pub fn options(pairs: &[(&str, &str)]) -> Options {
    let mut options = Options::default();
    for (name, text) in pairs {
        options.set(name, text).unwrap();
    }
    options
}
