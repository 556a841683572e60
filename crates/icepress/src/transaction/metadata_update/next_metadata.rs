//! The steps that begin and end every change to a table's metadata.

use std::io::Write;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value as Json, json};

use crate::catalog::Catalog;
use crate::context::Context;
use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::spec::config::DELETE_AFTER_COMMIT_KEY;
use crate::spec::location;
use crate::spec::metadata::table_locations::{TableLocations, is_metadata_file, metadata_version};
use crate::spec::metadata::{Document, TableMetadata};
use crate::spec::schemas::SharedText;
use crate::store::file_name;

/// How many earlier files the metadata log keeps, unless the table's properties say.
const DEFAULT_METADATA_LOG_LENGTH: i64 = 100;

/// The quotes, the colon and the comma of one member of a JSON object.
const PUNCTUATION_BYTES: usize = 4;

/// A metadata file that is yet to be written.
pub(crate) struct NextMetadata {
    pub location: String,
    pub content: Bytes,
    /// The change as a REST request, for a catalog that writes the file itself. It says what must
    /// still hold, and what to do.
    pub request: Json,
    obsolete: Vec<String>,
}

impl NextMetadata {
    /// The earlier metadata files that the table wants deleted once this one is current. There are
    /// none if the catalog writes metadata files, since it then also deletes them.
    pub(crate) fn obsolete(&self, catalog: &dyn Catalog) -> Vec<String> {
        if catalog.writes_metadata() {
            Vec::new()
        } else {
            self.obsolete.clone()
        }
    }
}

impl TableMetadata {
    /// The time to give the next metadata file, which is later than this file and its snapshots.
    ///
    /// Java refuses a table whose logs run backwards, so a clock that is behind must not show.
    pub(super) fn next_timestamp_ms(&self, context: &Context) -> Result<i64> {
        let mut newest_ms = self.last_updated_ms()?;
        for snapshot in &self.snapshots {
            newest_ms = newest_ms.max(snapshot.timestamp_ms);
        }
        Ok(context.now_ms().max(newest_ms.saturating_add(1)))
    }

    /// A copy of the document that was last updated at `now_ms`, and has this file in its log.
    pub(super) fn next_document(&self, now_ms: i64) -> Result<Document> {
        let mut document = self.document.clone();
        document.set("last-updated-ms", &now_ms)?;

        let last_updated_ms = self.last_updated_ms()?;
        let entry =
            json!({"timestamp-ms": last_updated_ms, "metadata-file": self.metadata_location});
        document.push_and_trim("metadata-log", &entry, self.max_metadata_log_length()?)?;
        Ok(document)
    }

    /// A REST request whose updates apply only to this table, and only while the refs for which
    /// `must_not_move` is true are where this metadata has them.
    pub(super) fn rest_request(
        &self,
        must_not_move: impl Fn(&str) -> bool,
        updates: Vec<Json>,
    ) -> Json {
        let mut requirements = Vec::new();
        if let Some(uuid) = &self.config.uuid {
            requirements.push(json!({"type": "assert-table-uuid", "uuid": uuid}));
        }
        for (name, reference) in &self.refs {
            if must_not_move(name) {
                requirements.push(json!({
                    "type": "assert-ref-snapshot-id",
                    "ref": name,
                    "snapshot-id": reference.snapshot_id,
                }));
            }
        }
        json!({"requirements": requirements, "updates": updates})
    }

    /// Encodes a changed document as the metadata file that follows this one, and names that file.
    pub(super) fn next_metadata(
        &self,
        context: &Context,
        document: &Document,
        request: Json,
    ) -> Result<NextMetadata> {
        // A buffer that grew by doubling would take a large file's size several times over.
        let size_of_member = |(key, text): (&String, &SharedText)| key.len() + text.get().len();
        let size: usize = document.0.iter().map(size_of_member).sum();
        let mut content = Vec::with_capacity(size + PUNCTUATION_BYTES * (document.0.len() + 1));
        serde_json::to_writer(&mut content, &document.0).or_corrupt()?;

        let mut extension = "metadata.json";
        let codec = self.config.property("write.metadata.compression-codec");
        if codec.is_some_and(|codec| codec.eq_ignore_ascii_case("gzip")) {
            content = gzip(&content)?;
            extension = "gz.metadata.json";
        }

        let version = metadata_version(&self.metadata_location).map_or(0, |version| version + 1);
        let name = format!("{version:05}-{}.{extension}", context.new_id());
        let obsolete = self.obsolete_metadata_files(document)?;
        Ok(NextMetadata {
            location: location::of_metadata(&self.config, &name),
            content: content.into(),
            request,
            obsolete,
        })
    }

    /// How many earlier files the metadata log may keep. If Iceberg's property and Athena's are
    /// both set, the larger counts.
    fn max_metadata_log_length(&self) -> Result<usize> {
        let limit = |key| self.config.parsed(key, |text| text.parse::<i64>().ok());
        let iceberg_limit = limit("write.metadata.previous-versions-max")?;
        let athena_limit = limit("vacuum_max_metadata_files_to_keep")?;

        let configured = iceberg_limit.max(athena_limit);
        let length = configured.unwrap_or(DEFAULT_METADATA_LOG_LENGTH);
        Ok(length.max(1) as usize)
    }

    /// The table's own metadata files that are in this log and not in that of `next`. There are
    /// none unless the table asks for such files to be deleted, and deleting is allowed.
    fn obsolete_metadata_files(&self, next: &Document) -> Result<Vec<String>> {
        let wants_deletion = self.config.switch(DELETE_AFTER_COMMIT_KEY)? == Some(true);
        if !wants_deletion || self.deletion_ban().is_some() {
            return Ok(Vec::new());
        }

        let next_log = next.metadata_log()?;
        let is_still_logged = |file: &str| {
            next_log
                .iter()
                .any(|kept| file_name(kept) == file_name(file))
        };
        let locations = TableLocations::of(&self.config);
        let mut is_ours = locations.ownership();

        let mut obsolete = Vec::new();
        for file in self.metadata_log()? {
            if is_metadata_file(&file) && is_ours(&file) && !is_still_logged(&file) {
                obsolete.push(file);
            }
        }
        Ok(obsolete)
    }
}

fn gzip(content: &[u8]) -> Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(content).map_err(Error::other)?;
    encoder.finish().map_err(Error::other)
}
