//! The next metadata file of a table.

use std::collections::HashSet;
use std::io::Write;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value as Json, json};

use crate::catalog::Catalog;
use crate::context::Context;
use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::spec::config::DELETE_AFTER_COMMIT_KEY;
use crate::spec::location;
use crate::spec::metadata::table_locations::{TableLocations, is_metadata_file, metadata_version};
use crate::spec::metadata::{Document, MAIN, NewSnapshot, STATISTICS, TableMetadata};
use crate::store::file_name;

/// A metadata file that is yet to be written.
pub(crate) struct NextMetadata {
    pub location: String,
    pub content: Bytes,
    /// The same change, for a catalog that writes the file itself: what must still hold, and what to do.
    pub request: Json,
    obsolete: Vec<String>,
}

impl NextMetadata {
    /// Earlier metadata files that the table wants deleted once this one is current. A catalog that writes them
    /// also deletes them.
    pub(crate) fn obsolete(&self, catalog: &dyn Catalog) -> Vec<String> {
        if catalog.writes_metadata() {
            Vec::new()
        } else {
            self.obsolete.clone()
        }
    }
}

impl TableMetadata {
    /// This metadata with a snapshot added, as the head of `branch`.
    pub(crate) fn with_snapshot(
        &self,
        context: &Context,
        branch: &str,
        snapshot: &NewSnapshot,
    ) -> Result<NextMetadata> {
        let (mut document, now_ms) = self.next_document(context)?;
        let mut record = serde_json::to_value(snapshot).or_corrupt()?;
        record["timestamp-ms"] = now_ms.into();
        if let Some(schema_id) = document.get::<i64>("current-schema-id")? {
            record["schema-id"] = schema_id.into();
        }
        document.push("snapshots", &record, usize::MAX)?;
        if snapshot.sequence_number > 0 {
            document.set("last-sequence-number", &snapshot.sequence_number)?;
        }
        if let (Some(first), Some(added)) = (snapshot.first_row_id, snapshot.added_rows) {
            document.set(
                "next-row-id",
                &first
                    .checked_add(added)
                    .ok_or_else(|| Error::corrupt("`next-row-id` is too large"))?,
            )?;
        }

        // The branch keeps its retention settings.
        let mut refs: serde_json::Map<String, Json> = document.get("refs")?.unwrap_or_default();
        let reference = refs
            .entry(branch)
            .or_insert_with(|| json!({"type": "branch"}));
        let reference = reference
            .as_object_mut()
            .ok_or_else(|| Error::corrupt(format!("ref {branch} is not an object")))?;
        reference.insert("snapshot-id".to_owned(), snapshot.snapshot_id.into());
        let mut set_ref = reference.clone();
        set_ref.extend([
            ("action".to_owned(), "set-snapshot-ref".into()),
            ("ref-name".to_owned(), branch.into()),
        ]);
        let mut updates = vec![
            json!({"action": "add-snapshot", "snapshot": record}),
            set_ref.into(),
        ];
        if let Some(parent_id) = snapshot.parent_snapshot_id
            && let Some(entry) = self.statistics_inherited(parent_id, snapshot.snapshot_id)?
        {
            updates.push(document.add_statistics(entry)?);
        }
        document.set("refs", &refs)?;
        if branch == MAIN {
            document.set("current-snapshot-id", &snapshot.snapshot_id)?;
            document.push(
                "snapshot-log",
                &json!({"timestamp-ms": now_ms, "snapshot-id": snapshot.snapshot_id}),
                usize::MAX,
            )?;
        }
        self.serialise(
            context,
            &document,
            self.request(|name| name == branch, updates),
        )
    }

    /// This metadata without some snapshots and refs.
    pub(crate) fn without(
        &self,
        context: &Context,
        snapshot_ids: &HashSet<i64>,
        ref_names: &[String],
    ) -> Result<NextMetadata> {
        #[derive(Deserialize)]
        #[serde(rename_all = "kebab-case")]
        struct Item {
            snapshot_id: i64,
        }
        let (mut document, _) = self.next_document(context)?;
        let kept: HashSet<i64> = self
            .snapshots
            .iter()
            .map(|snapshot| snapshot.snapshot_id)
            .filter(|id| !snapshot_ids.contains(id))
            .collect();
        let mut updates = Vec::new();
        for entry in self.statistics_rescued(snapshot_ids, ref_names)? {
            updates.push(document.add_statistics(entry)?);
        }
        for key in ["snapshots", "snapshot-log"].into_iter().chain(STATISTICS) {
            let Some((items, ids)) = document
                .get::<Vec<Box<RawValue>>>(key)?
                .zip(document.get::<Vec<Item>>(key)?)
            else {
                continue;
            };
            let gone = ids.iter().filter(|item| {
                STATISTICS.contains(&key) && snapshot_ids.contains(&item.snapshot_id)
            });
            updates.extend(gone.map(
                |item| json!({"action": format!("remove-{key}"), "snapshot-id": item.snapshot_id}),
            ));
            // A gap in the log would send time travel to the wrong snapshot, so all before it goes too.
            let gap = ids
                .iter()
                .rposition(|item| !kept.contains(&item.snapshot_id))
                .filter(|_| key == "snapshot-log");
            let items = items
                .iter()
                .zip(&ids)
                .skip(gap.map_or(0, |at| at + 1))
                .filter(|(_, item)| !snapshot_ids.contains(&item.snapshot_id));
            document.set(key, &items.map(|(item, _)| item).collect::<Vec<_>>())?;
        }
        if let Some(mut refs) = document.get::<serde_json::Map<String, Json>>("refs")? {
            refs.retain(|name, _| !ref_names.contains(name));
            document.set("refs", &refs)?;
        }
        let refs = ref_names
            .iter()
            .map(|name| json!({"action": "remove-snapshot-ref", "ref-name": name}));
        let expired = self
            .snapshots
            .iter()
            .map(|snapshot| snapshot.snapshot_id)
            .filter(|id| snapshot_ids.contains(id));
        // Older servers take one snapshot in each update.
        updates.extend(
            refs.chain(
                expired.map(|id| json!({"action": "remove-snapshots", "snapshot-ids": [id]})),
            ),
        );
        self.serialise(context, &document, self.request(|_| true, updates))
    }

    /// Updates that apply only to this table, and only while some of its refs have not moved.
    fn request(&self, must_stay: impl Fn(&str) -> bool, updates: Vec<Json>) -> Json {
        let uuid = self
            .definition
            .uuid
            .iter()
            .map(|uuid| json!({"type": "assert-table-uuid", "uuid": uuid}));
        let refs = self.refs.iter().filter(|(name, _)| must_stay(name)).map(|(name, reference)| {
            json!({"type": "assert-ref-snapshot-id", "ref": name, "snapshot-id": reference.snapshot_id})
        });
        json!({"requirements": Vec::from_iter(uuid.chain(refs)), "updates": updates})
    }

    /// A copy of the document with its time and log moved on, and that time.
    fn next_document(&self, context: &Context) -> Result<(Document, i64)> {
        let mut document = self.document.clone();
        let last_updated_ms: i64 = document.require("last-updated-ms")?;
        // Java refuses a table whose logs run backwards, so a clock that is behind must not show.
        let newest_ms = self
            .snapshots
            .iter()
            .map(|snapshot| snapshot.timestamp_ms)
            .fold(last_updated_ms, i64::max);
        let now_ms = context.now_ms().max(newest_ms.saturating_add(1));
        document.set("last-updated-ms", &now_ms)?;
        let limit = |key| self.definition.parsed(key, |text| text.parse::<i64>().ok());
        let max_logged = limit("write.metadata.previous-versions-max")?
            .max(limit("vacuum_max_metadata_files_to_keep")?);
        let entry =
            json!({"timestamp-ms": last_updated_ms, "metadata-file": self.metadata_location});
        document.push(
            "metadata-log",
            &entry,
            max_logged.unwrap_or(100).max(1) as usize,
        )?;
        Ok((document, now_ms))
    }

    fn serialise(
        &self,
        context: &Context,
        document: &Document,
        request: Json,
    ) -> Result<NextMetadata> {
        let mut content = serde_json::to_vec(&document.0).or_corrupt()?;
        let codec = self.definition.property("write.metadata.compression-codec");
        let is_gzipped = codec.is_some_and(|codec| codec.eq_ignore_ascii_case("gzip"));
        if is_gzipped {
            let mut encoder =
                flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            content = encoder
                .write_all(&content)
                .and_then(|()| encoder.finish())
                .map_err(Error::other)?;
        }
        let version = metadata_version(&self.metadata_location).map_or(0, |version| version + 1);
        let name = format!(
            "{version:05}-{}{}.metadata.json",
            context.new_id(),
            if is_gzipped { ".gz" } else { "" }
        );
        let mut obsolete = Vec::new();
        if self.definition.switch(DELETE_AFTER_COMMIT_KEY)? == Some(true)
            && self.deletion_ban().is_none()
        {
            let (logged, home) = (
                document.metadata_log()?,
                TableLocations::of(&self.definition),
            );
            let mut is_ours = home.ownership();
            let is_obsolete = |file: &String| {
                is_metadata_file(file)
                    && is_ours(file)
                    && !logged.iter().any(|kept| file_name(kept) == file_name(file))
            };
            obsolete.extend(self.metadata_log()?.into_iter().filter(is_obsolete));
        }
        Ok(NextMetadata {
            location: location::of_metadata(&self.definition, &name),
            content: content.into(),
            request,
            obsolete,
        })
    }
}

impl Document {
    fn set(&mut self, key: &str, value: &impl Serialize) -> Result<()> {
        self.0
            .insert(key.to_owned(), to_raw_value(value).or_corrupt()?);
        Ok(())
    }

    /// Adds an entry to the table's statistics, and gives the REST update that does the same.
    fn add_statistics(&mut self, entry: Json) -> Result<Json> {
        self.push("statistics", &entry, usize::MAX)?;
        Ok(
            json!({"action": "set-statistics", "snapshot-id": entry["snapshot-id"], "statistics": entry}),
        )
    }

    /// Appends to an array, of which only the last `max_length` items are kept.
    fn push(&mut self, key: &str, item: &Json, max_length: usize) -> Result<()> {
        let mut items: Vec<Box<RawValue>> = self.get(key)?.unwrap_or_default();
        items.push(to_raw_value(item).or_corrupt()?);
        self.set(key, &&items[items.len().saturating_sub(max_length)..])
    }
}
