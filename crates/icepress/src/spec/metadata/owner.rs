//! Recognises a table that is not Iceberg's alone.
//!
//! Paimon, Delta's UniForm and XTable publish Iceberg metadata over data files that their own
//! metadata also names. To icepress such a table looks like any other, and maintaining it would
//! delete what its owner needs. So nothing is committed to it, and nothing in it is deleted.

use futures::TryStreamExt;
use futures::future::try_join_all;

use super::{MAIN, TableMetadata};
use crate::catalog::TableName;
use crate::context::Context;
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::spec::config::TableConfig;
use crate::store::{Store, join};

/// Keys that other systems put in a table's properties or in a snapshot's summary, each with that
/// system's name.
const MARKER_KEYS: [(&str, &str); 3] = [
    ("delta-version", "Delta"),
    ("XTABLE_METADATA", "XTable"),
    ("ONETABLE_METADATA", "XTable"),
];

/// A folder in which another table format keeps its metadata.
struct MarkerFolder {
    owner: &'static str,
    name: &'static str,
    /// Whether a name within the folder is one that the format gives.
    is_own_file: fn(&str) -> bool,
    /// The folder always has one of these files. They are looked for when it cannot be listed.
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

/// The error for any work on a table that has another owner. `evidence` is a clause such as
/// "Delta owns it".
pub(crate) fn refusal(name: &TableName, evidence: &str) -> Error {
    Error::refused(format!("{name} is left alone, because {evidence}"))
}

/// Whether a file shows that there is a table of another format at any depth in a folder. `name` is
/// the file's path from that folder on.
pub(crate) fn is_metadata_of_another_format(name: &str) -> bool {
    [DELTA, HUDI, PAIMON]
        .iter()
        .any(|marker| marker.is_on_path(name))
}

impl TableMetadata {
    /// Why another system owns the table, if its metadata or its folders show that one does.
    pub(crate) async fn other_owner(&self, context: &Context) -> Result<Option<String>> {
        if let Some(evidence) = self.owner_in_metadata() {
            return Ok(Some(evidence));
        }
        // S3 Tables holds Iceberg tables alone, and has no listing.
        if self.is_in_s3_tables() {
            return Ok(None);
        }

        let store = context.store.as_ref();
        let searches =
            marker_places(&self.config).map(|(marker, parent)| marker.find(store, parent));
        let findings = try_join_all(searches).await?;
        Ok(findings.into_iter().flatten().next())
    }

    /// Why another system owns the table, as far as can be told without a request.
    pub(super) fn owner_in_metadata(&self) -> Option<String> {
        let head = self.head(MAIN).ok().flatten();
        let summary = head.map(|head| head.summary()).unwrap_or_default();
        let is_marked =
            |key: &str| self.config.properties.contains_key(key) || summary.contains_key(key);
        let (key, owner) = MARKER_KEYS.iter().find(|(key, _)| is_marked(key))?;
        Some(format!(
            "{owner} owns its files too: its metadata has the key {key}"
        ))
    }
}

/// Each marker, with a folder in which to look for it. When XTable publishes an Iceberg table in
/// another format, that format's metadata goes in the data folder.
fn marker_places(table: &TableConfig) -> [(MarkerFolder, String); 5] {
    let data_folder = match table.property("write.data.path") {
        Some(folder) => folder.to_owned(),
        None => join(&table.location, "data"),
    };
    [
        (DELTA, table.location.clone()),
        (HUDI, table.location.clone()),
        (PAIMON, table.location.clone()),
        (DELTA, data_folder.clone()),
        (HUDI, data_folder),
    ]
}

impl MarkerFolder {
    /// Whether a path leads through this folder to a name that the folder's format gives.
    fn is_on_path(&self, path: &str) -> bool {
        let folders = path.split('/');
        let children = path.split('/').skip(1);
        folders
            .zip(children)
            .any(|(folder, child)| folder == self.name && (self.is_own_file)(child))
    }

    /// Why another system owns the table, if `parent` has this folder.
    async fn find(self, store: &dyn Store, parent: String) -> Result<Option<String>> {
        let folder = join(&parent, self.name);
        if !self.is_at(store, &folder).await? {
            return Ok(None);
        }
        Ok(Some(format!(
            "{} owns its files too: there is {folder}",
            self.owner
        )))
    }

    /// Whether `folder` has files of this format. Only the first page of its listing is read.
    async fn is_at(&self, store: &dyn Store, folder: &str) -> Result<bool> {
        match store.list(folder, None).try_next().await {
            Ok(first_page) => {
                let files = first_page.unwrap_or_default();
                Ok(files.iter().any(|file| (self.is_own_file)(&file.name)))
            }
            Err(error) if error.is_unanswered() => Err(error),
            Err(error) => match error.kind() {
                ErrorKind::AccessDenied => self.has_known_file(store, folder).await,
                // The bucket of a table's location can be gone, if its files are written elsewhere.
                ErrorKind::NotFound => Ok(false),
                _ => Err(error),
            },
        }
    }

    async fn has_known_file(&self, store: &dyn Store, folder: &str) -> Result<bool> {
        for name in self.known_files {
            let Err(error) = store.get_tail(&join(folder, name), 1).await else {
                return Ok(true);
            };
            // To a caller who may not list, S3 answers that a missing file is denied.
            let is_missing = matches!(error.kind(), ErrorKind::NotFound | ErrorKind::AccessDenied);
            if !is_missing || error.is_unanswered() {
                return Err(error);
            }
        }
        Ok(false)
    }
}
