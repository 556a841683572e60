//! Recognises a table that is not Iceberg's alone.
//!
//! Paimon, Delta's UniForm and XTable publish Iceberg metadata over data files that their own metadata also names.
//! To us such a table looks like any other, and maintaining it would delete what its owner needs. So nothing is
//! committed to it, and nothing in it is deleted.

use futures::TryStreamExt;
use futures::future::try_join_all;

use super::{MAIN, TableMetadata};
use crate::catalog::TableName;
use crate::context::Context;
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::spec::config::TableConfig;
use crate::store::{Store, join};

/// Keys that other systems put in a table's properties or in a snapshot's summary, each with that system's name.
const MARKER_KEYS: [(&str, &str); 3] = [
    ("delta-version", "Delta"),
    ("XTABLE_METADATA", "XTable"),
    ("ONETABLE_METADATA", "XTable"),
];

/// A folder in which another table format keeps its metadata.
struct MarkerFolder {
    owner: &'static str,
    name: &'static str,
    /// Whether a name within it is one that the format gives.
    is_own_file: fn(&str) -> bool,
    /// Files of which it always has one. They are looked for when the folder cannot be listed.
    known_files: &'static [&'static str],
}

const DELTA: MarkerFolder = MarkerFolder {
    owner: "Delta",
    name: "_delta_log",
    is_own_file: |name| !name.is_empty(),
    known_files: &["00000000000000000000.json", "_last_checkpoint"],
};
const HUDI: MarkerFolder = MarkerFolder {
    owner: "Hudi",
    name: ".hoodie",
    is_own_file: |name| !name.is_empty(),
    known_files: &["hoodie.properties"],
};
const PAIMON: MarkerFolder = MarkerFolder {
    owner: "Paimon",
    name: "schema",
    is_own_file: |name| {
        name.strip_prefix("schema-")
            .is_some_and(|id| id.parse::<u64>().is_ok())
    },
    known_files: &["schema-0"],
};

/// The error for any work on a table that has another owner. `evidence` is a clause such as "Delta owns it".
pub(crate) fn refusal(name: &TableName, evidence: &str) -> Error {
    Error::refused(format!("{name} is left alone, because {evidence}"))
}

/// Whether a file, named from some folder on, shows a table of another format at any depth in that folder.
pub(crate) fn is_metadata_of_another_format(name: &str) -> bool {
    let is_marked_by = |marker: &MarkerFolder| {
        let mut pairs = name.split('/').zip(name.split('/').skip(1));
        pairs.any(|(folder, inner)| folder == marker.name && (marker.is_own_file)(inner))
    };
    [DELTA, HUDI, PAIMON].iter().any(is_marked_by)
}

impl TableMetadata {
    /// Why another system owns the table, if its metadata or its folders show that one does.
    pub(crate) async fn other_owner(&self, context: &Context) -> Result<Option<String>> {
        if let Some(evidence) = self.owner_in_metadata() {
            return Ok(Some(evidence));
        }
        let looks = marker_places(&self.definition)
            .map(|(marker, parent)| marker.find(context.store.as_ref(), parent));
        Ok(try_join_all(looks).await?.into_iter().flatten().next())
    }

    /// Why another system owns the table, as far as can be told without a request.
    pub(super) fn owner_in_metadata(&self) -> Option<String> {
        let head = self.head(MAIN).ok().flatten();
        let summary = head.map(|head| head.summary()).unwrap_or_default();
        let is_marked =
            |key: &str| self.definition.properties.contains_key(key) || summary.contains_key(key);
        let (key, owner) = MARKER_KEYS.iter().find(|(key, _)| is_marked(key))?;
        Some(format!(
            "{owner} owns its files too: its metadata has the key {key}"
        ))
    }
}

/// Each marker, with a folder in which to look for it. When XTable publishes an Iceberg table in another format,
/// that format's metadata goes in the data folder.
fn marker_places(table: &TableConfig) -> [(MarkerFolder, String); 5] {
    let location = || table.location.clone();
    let data = || {
        table
            .property("write.data.path")
            .map_or_else(|| join(&table.location, "data"), str::to_owned)
    };
    [
        (DELTA, location()),
        (HUDI, location()),
        (PAIMON, location()),
        (DELTA, data()),
        (HUDI, data()),
    ]
}

impl MarkerFolder {
    /// The evidence, if `parent` has this folder.
    async fn find(self, store: &dyn Store, parent: String) -> Result<Option<String>> {
        let folder = join(&parent, self.name);
        let is_there = match store.list(&folder, None).try_next().await {
            Ok(page) => page
                .iter()
                .flatten()
                .any(|file| (self.is_own_file)(&file.name)),
            Err(error) if error.kind() == ErrorKind::AccessDenied => {
                self.has_known_file(store, &folder).await?
            }
            // The bucket of a table's location can be gone, if its files are written elsewhere.
            Err(error) if error.kind() == ErrorKind::NotFound => false,
            Err(error) => return Err(error),
        };
        Ok(is_there.then(|| format!("{} owns its files too: there is {folder}", self.owner)))
    }

    async fn has_known_file(&self, store: &dyn Store, folder: &str) -> Result<bool> {
        for name in self.known_files {
            match store.get_tail(&join(folder, name), 1).await {
                Ok(_) => return Ok(true),
                // To a caller who may not list, S3 answers that a missing file is denied.
                Err(error)
                    if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::AccessDenied) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(false)
    }
}
