//! Gives a snapshot new statistics in a table's metadata.

use serde_json::Value as Json;

use super::next_metadata::NextMetadata;
use super::remove_snapshots::remove_items;
use crate::context::Context;
use crate::runtime::error::Result;
use crate::spec::metadata::TableMetadata;

impl TableMetadata {
    /// Makes the metadata in which `entry` is the only one for the snapshot that it names. Trino
    /// fails on a table that has two.
    pub(crate) fn with_statistics(&self, context: &Context, entry: Json) -> Result<NextMetadata> {
        let now_ms = self.next_timestamp_ms(context)?;
        let mut document = self.next_document(now_ms)?;

        let snapshot_ids = entry["snapshot-id"].as_i64().into_iter().collect();
        remove_items(&mut document, "statistics", &snapshot_ids)?;
        let update = document.add_statistics(entry)?;

        let no_ref = |_: &str| false;
        let request = self.rest_request(no_ref, vec![update]);
        self.next_metadata(context, &document, request)
    }
}
