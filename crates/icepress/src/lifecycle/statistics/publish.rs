//! Writes a pass's sketches to a Puffin file, and makes that a snapshot's statistics.

use async_trait::async_trait;
use serde_json::{Value as Json, json};

use super::basis::{THETA_TYPE, read_blobs, sketched_field};
use super::measure::Measurement;
use crate::cleanup::{Ended, Work};
use crate::report::steps::{DistinctCount, DistinctCounts};
use crate::runtime::error::{Error, Result};
use crate::spec::metadata::{Snapshot, TableMetadata};
use crate::spec::puffin::{self, Blob};
use crate::transaction::snapshot_writer::SnapshotWriter;
use crate::transaction::{self, Attempt, Change, CommitOutcome, Update};

/// The members of a blob's description that the table's metadata repeats.
const REPEATED_MEMBERS: [&str; 5] = [
    "type",
    "snapshot-id",
    "sequence-number",
    "fields",
    "properties",
];

/// The commit of one pass's sketches.
struct Publication<'a, 'w> {
    work: &'a mut Work<'w>,
    measured_id: i64,
    blobs: Vec<Blob>,
    /// The location of the latest attempt's file.
    path: Option<String>,
}

/// The measured snapshot is no longer in the branch's history.
struct SnapshotIsGone;

/// Commits a finished pass, and completes `counts`. Gives an ending if nothing was committed.
pub(super) async fn commit(
    work: &mut Work<'_>,
    measurement: &Measurement,
    counts: &mut DistinctCounts,
) -> Result<Option<Ended>> {
    let snapshot = &measurement.snapshot;
    let mut blobs = Vec::new();
    for (column, sketch) in measurement.columns.iter().zip(measurement.sketches()) {
        // Spark and Trino cut the fraction off too.
        let distinct = sketch.estimate() as u64;
        let name = column.name().to_owned();
        counts.columns.push(DistinctCount { name, distinct });

        let mut properties = measurement.basis.properties_of(column);
        properties.insert("ndv", distinct.to_string());
        let content = zstd::bulk::compress(&sketch.serialize(), 0).map_err(Error::other)?;
        blobs.push(Blob {
            metadata: json!({
                "type": THETA_TYPE,
                "fields": [column.id],
                "snapshot-id": snapshot.snapshot_id,
                "sequence-number": snapshot.sequence_number,
                "compression-codec": "zstd",
                "properties": properties,
            }),
            stored: content.into(),
        });
    }

    let Work {
        context,
        catalog,
        name,
        ..
    } = *work;
    // The pass may have been long, and a REST catalog checks nothing but the table's UUID.
    work.refresh().await?;
    let mut publication = Publication {
        work,
        measured_id: snapshot.snapshot_id,
        blobs,
        path: None,
    };
    // To lose to one writer at the deadline would throw away the end of the pass.
    let context = &context.without_deadline();
    let writer = SnapshotWriter::new(context);
    match transaction::commit(context, catalog, name, &mut publication, writer).await? {
        CommitOutcome::Landed(_) => {
            counts.path = publication.path;
            Ok(None)
        }
        CommitOutcome::Stopped(SnapshotIsGone) | CommitOutcome::Conflict => {
            Ok(Some(Ended::Conflict))
        }
        CommitOutcome::Unknown(error) => Ok(Some(Ended::Unknown(error))),
    }
}

#[async_trait]
impl Change for Publication<'_, '_> {
    type Stop = SnapshotIsGone;

    fn table(&self) -> &TableMetadata {
        &self.work.table
    }

    async fn reload(&mut self) -> Result<()> {
        self.work.refresh().await
    }

    async fn build(&mut self, writer: &mut SnapshotWriter) -> Result<Attempt<SnapshotIsGone>> {
        let Some(snapshot_id) = self.newest_with_same_rows()? else {
            return Ok(Attempt::Stop(SnapshotIsGone));
        };

        let mut blobs = self.blobs.clone();
        blobs.extend(self.blobs_to_keep(snapshot_id).await?);
        let file = puffin::encode(&blobs);
        let file_bytes = file.content.len();

        let table = &self.work.table;
        let path = writer
            .write_statistics(&table.config, snapshot_id, file.content.into())
            .await?;
        let entry = json!({
            "snapshot-id": snapshot_id,
            "statistics-path": path,
            "file-size-in-bytes": file_bytes,
            "file-footer-size-in-bytes": file.footer_bytes,
            "blob-metadata": blobs.iter().map(repeated_metadata).collect::<Vec<_>>(),
        });
        self.path = Some(path);

        let update = Update::set_statistics(self.work.context, table, entry)?;
        Ok(Attempt::Publish(Box::new(update)))
    }
}

impl Publication<'_, '_> {
    /// The measured snapshot, or the last of those right after it that change no row. Spark takes
    /// statistics only from the very snapshot that it scans.
    fn newest_with_same_rows(&self) -> Result<Option<i64>> {
        let Some(head) = self.work.head()? else {
            return Ok(None);
        };
        let ancestors = self.work.table.ancestry()(head.snapshot_id);
        let is_measured = |snapshot: &&Snapshot| snapshot.snapshot_id == self.measured_id;
        let Some(depth) = ancestors.iter().position(is_measured) else {
            return Ok(None);
        };

        let later = ancestors[..depth].iter().rev();
        let last = later
            .take_while(|it| it.changes_no_row() && !it.ends_erasure())
            .last();
        Ok(Some(last.map_or(self.measured_id, |it| it.snapshot_id)))
    }

    /// The blobs of the snapshot's nearest statistics, but for the sketches that ours replace and
    /// those of dropped columns.
    async fn blobs_to_keep(&self, snapshot_id: i64) -> Result<Vec<Blob>> {
        let table = &self.work.table;
        let entries = table.table_statistics()?;
        let entry_of = |id: i64| entries.iter().rfind(|entry| entry["snapshot-id"] == id);
        let mut ancestors = table.ancestry()(snapshot_id);
        if let Some(depth) = ancestors.iter().position(|it| it.ends_erasure()) {
            ancestors.truncate(depth + 1);
        }
        let nearest = ancestors.iter().find_map(|it| entry_of(it.snapshot_id));
        let Some(entry) = nearest else {
            return Ok(Vec::new());
        };

        let is_replaced = |id| self.blobs.iter().any(|it| it.metadata["fields"][0] == id);
        let is_kept = |metadata: &Json| match sketched_field(metadata) {
            Some(id) => !is_replaced(id) && table.config.has_field(id),
            None => true,
        };
        // Most often the file is our own last one, and need not be read again.
        let described = entry["blob-metadata"].as_array();
        if described.is_some_and(|all| !all.is_empty() && !all.iter().any(is_kept)) {
            return Ok(Vec::new());
        }

        let path = entry["statistics-path"].as_str().unwrap_or_default();
        let mut blobs = read_blobs(self.work, path).await?;
        blobs.retain(|blob| is_kept(&blob.metadata));
        Ok(blobs)
    }
}

fn repeated_metadata(blob: &Blob) -> Json {
    let mut metadata = blob.metadata.clone();
    if let Some(members) = metadata.as_object_mut() {
        members.retain(|key, _| REPEATED_MEMBERS.contains(&key.as_str()));
    }
    metadata
}
