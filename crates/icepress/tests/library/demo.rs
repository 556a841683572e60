//! The demo's table in a scratch folder, for tests to work on.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::Arc;

use futures::TryStreamExt;
use icepress::{Catalog, Context, LocalStore, Options, SqliteCatalog, Store, Table, TableName};

pub struct Demo {
    folder: tempfile::TempDir,
    pub context: Context,
    pub catalog: SqliteCatalog,
    pub name: TableName,
}

/// The content of each of a demo's files at one moment, by its path.
pub struct Backup(BTreeMap<String, Vec<u8>>);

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

    pub async fn back_up(&self) -> Backup {
        let mut paths = vec![self.path("catalog.db")];
        for name in self.files().await {
            paths.push(self.path(&format!("demo/{name}")));
        }

        let mut contents = BTreeMap::new();
        for path in paths {
            let content = fs::read(&path).unwrap();
            contents.insert(path, content);
        }
        Backup(contents)
    }

    /// Puts the table and its catalog back, which is much quicker than to make them again.
    pub async fn restore(&self, backup: Backup) {
        for name in self.files().await {
            let path = self.path(&format!("demo/{name}"));
            if !backup.0.contains_key(&path) {
                fs::remove_file(path).unwrap();
            }
        }
        for (path, content) in backup.0 {
            if fs::read(&path).ok().as_ref() != Some(&content) {
                fs::write(path, content).unwrap();
            }
        }

        let state = self.path("state");
        if fs::exists(&state).unwrap() {
            fs::remove_dir_all(state).unwrap();
        }
    }
}

pub fn options(pairs: &[(&str, &str)]) -> Options {
    let mut options = Options::default();
    for (name, text) in pairs {
        options.set(name, text).unwrap();
    }
    options
}
