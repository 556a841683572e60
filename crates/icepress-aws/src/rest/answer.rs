//! A REST catalog's answer to loading a table, and what in it maintenance must heed.
//!
//! The table's metadata is read from its file, as with any catalog. But a server may say more than the file does:
//! Nessie adds `gc.enabled=false` only to its answer.

use icepress::TableEntry;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::Properties;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Loaded {
    pub metadata_location: Option<String>,
    pub metadata: Metadata,
    /// Settings for this table, which win over the catalog's.
    #[serde(default)]
    pub config: Properties,
    pub storage_credentials: Option<Vec<Scoped>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Metadata {
    pub location: Option<String>,
    #[serde(default)]
    properties: Properties,
    snapshots: Option<Vec<Snapshot>>,
    metadata_log: Option<Vec<IgnoredAny>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Snapshot {
    parent_snapshot_id: Option<i64>,
    sequence_number: Option<i64>,
}

/// Storage settings for the files under one prefix.
#[derive(Deserialize)]
pub(super) struct Scoped {
    pub prefix: String,
    pub config: Properties,
}

impl Loaded {
    /// The table's entry, in a catalog with these settings. There is none if the answer names no metadata file.
    pub(super) fn entry(&self, catalog: &Properties) -> Option<TableEntry> {
        let settings = self.config.over(catalog);
        let mut entry = TableEntry::new(self.metadata_location.clone()?);
        let properties = self.metadata.properties.under("");
        entry.properties = properties
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .collect();
        if settings.is("scan-planning-mode", "server") {
            entry.owner = Some(
                "its catalog lets only the server choose files (scan-planning-mode)".to_owned(),
            );
        }
        entry.deletion_ban = self.deletion_ban(&settings).map(str::to_owned);
        Some(entry)
    }

    fn deletion_ban(&self, settings: &Properties) -> Option<&'static str> {
        let is_s3_tables = settings.is("rest.signing-name", "s3tables")
            || settings
                .get("warehouse")
                .is_some_and(|it| it.contains(":s3tables:") || it.contains("s3tablescatalog"));
        if settings.is("nessie.is-nessie-catalog", "true") || self.metadata.lacks_history() {
            Some(
                "its catalog keeps no history in the table, so other branches or commits may need any file",
            )
        } else if is_s3_tables {
            Some("it is in S3 Tables, which deletes files itself and lets nobody else")
        } else if settings.get("gc.enabled").is_some() && !settings.is("gc.enabled", "true") {
            Some("its catalog sets gc.enabled to false")
        } else {
            None
        }
    }
}

impl Metadata {
    /// The folders in which the table keeps its files.
    pub(super) fn folders(&self) -> Vec<String> {
        let keys = [
            "write.data.path",
            "write.metadata.path",
            "write.object-storage.path",
            "write.folder-storage.path",
        ];
        let configured = keys.into_iter().filter_map(|key| self.properties.get(key));
        configured
            .chain(self.location.as_deref())
            .map(str::to_owned)
            .collect()
    }

    /// Whether the table has had several commits, and shows no trace of any but the last. Expiry never leaves that.
    fn lacks_history(&self) -> bool {
        let Some([only]) = self.snapshots.as_deref() else {
            return false;
        };
        let has_log = self
            .metadata_log
            .as_ref()
            .is_some_and(|log| !log.is_empty());
        only.sequence_number > Some(1) && only.parent_snapshot_id.is_none() && !has_log
    }
}
