//! A compaction in pieces that can be sent anywhere: a [`Plan`] gives [`Chunk`]s, each of those a [`ChunkResult`],
//! and [`Table::commit`](crate::Table::commit) takes the results.
//!
//! All three serialise, to a self-describing format such as JSON. They carry a version, and no secret.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::catalog::TableName;
use crate::compaction::model::{ChunkSummary, ChunkTask, Part, PlanHeader};
use crate::compaction::plan::DraftPlan;
use crate::compaction::stored_plan::{StoredPlan, written_by};
use crate::context::Context;
use crate::report::Report;
use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::store::state_folder::Version;
use crate::store::{StateFolder, join};

/// One round of compaction of one snapshot.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    version: Version,
    header: PlanHeader,
    chunks: Vec<Arc<ChunkTask>>,
}

/// Work that needs no other. It can be done twice, or twice at once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chunk {
    version: Version,
    /// That of a plan with this chunk alone.
    header: PlanHeader,
    number: usize,
    chunk: Arc<ChunkTask>,
}

/// The files that a chunk was rewritten as. Until they are committed they are orphans, so a commit refuses a result
/// that is over 12 hours old.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChunkResult {
    version: Version,
    plan_id: String,
    number: usize,
    parts: Vec<Part>,
    /// A sort's maps by name, in Base64.
    maps: BTreeMap<String, String>,
}

/// A data or delete file that a rewrite made.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NewFile {
    /// Its location.
    pub path: String,
    /// Its rows.
    pub rows: u64,
    /// Its size.
    pub bytes: u64,
}

impl Plan {
    pub(crate) fn new(DraftPlan { header, chunks }: DraftPlan) -> Self {
        Self {
            version: Version,
            header,
            chunks: chunks.into_iter().map(Arc::new).collect(),
        }
    }

    /// The table that it is for.
    pub fn table(&self) -> &TableName {
        &self.header.table
    }

    /// What it is expected to do.
    pub fn report(&self) -> Report {
        self.header.planned_report()
    }

    /// Its chunks. With none, a commit may still have dead delete files to drop.
    pub fn chunks(&self) -> Vec<Chunk> {
        let shared = PlanHeader {
            chunks: Vec::new(),
            report: Report::default(),
            ..self.header.clone()
        };
        let chunk = |(number, (summary, chunk)): (usize, (&ChunkSummary, &Arc<ChunkTask>))| Chunk {
            version: Version,
            header: PlanHeader {
                chunks: vec![*summary],
                ..shared.clone()
            },
            number,
            chunk: chunk.clone(),
        };
        self.header
            .chunks
            .iter()
            .zip(&self.chunks)
            .enumerate()
            .map(chunk)
            .collect()
    }

    /// Of two results for one chunk, the first stands.
    pub(crate) async fn stored(&self, results: &[ChunkResult]) -> Result<StoredPlan> {
        let (plan, mut done) = (
            StoredPlan::in_memory(self.header.clone(), &self.chunks).await?,
            HashSet::new(),
        );
        if results
            .iter()
            .any(|result| result.plan_id != self.header.id || result.number >= self.chunks.len())
        {
            return Err(Error::invalid("a result belongs to another plan"));
        }
        for result in results.iter().filter(|result| done.insert(result.number)) {
            for part in &result.parts {
                plan.folder
                    .write(
                        &plan.folder.part(&self.header, result.number, part.start),
                        part,
                    )
                    .await?;
            }
            for (name, text) in &result.maps {
                let content = BASE64_STANDARD.decode(text).or_corrupt()?;
                plan.folder
                    .store
                    .put(&join(&plan.folder.location, name), content.into())
                    .await?;
            }
        }
        Ok(plan)
    }
}

impl Chunk {
    /// The table that it is for.
    pub fn table(&self) -> &TableName {
        &self.header.table
    }

    /// Writes its new files, with no need of a catalog. If that fails or is cancelled, they are deleted.
    ///
    /// The chunk says where to write. For one that others could have edited, use [`Table::rewrite`](crate::Table::rewrite).
    pub async fn rewrite(&self, context: &Context) -> Result<ChunkResult> {
        let (plan, context) = (self.stored().await?, context.without_deadline());
        let outcome = plan.rewrite(&context, 0..1).await;
        let (StateFolder { store, location }, (parts, _)) =
            (&plan.folder, plan.folder.parts(&plan.header, 0).await?);
        // A damaged file is for the commit to report.
        let error = match outcome {
            Ok(done) => done
                .failures
                .into_iter()
                .find(|failure| failure.file.is_none())
                .map(|failure| failure.error),
            Err(error) => Some(error),
        };
        if let Some(error) = error {
            context.discard(written_by(&parts)).await;
            return Err(error);
        }
        let mut maps = BTreeMap::new();
        for shuffle in parts
            .iter()
            .flat_map(|part| &part.outputs)
            .flat_map(|output| &output.shuffle)
        {
            for name in &shuffle.pieces {
                maps.insert(
                    name.clone(),
                    BASE64_STANDARD.encode(store.get(&join(location, name)).await?),
                );
            }
        }
        Ok(ChunkResult {
            version: Version,
            plan_id: self.header.id.clone(),
            number: self.number,
            parts,
            maps,
        })
    }

    pub(crate) async fn stored(&self) -> Result<StoredPlan> {
        StoredPlan::in_memory(self.header.clone(), std::slice::from_ref(&self.chunk)).await
    }
}

impl ChunkResult {
    /// The files that were written.
    pub fn files(&self) -> Vec<NewFile> {
        let written = self.parts.iter().flat_map(Part::written);
        written
            .map(|file| NewFile {
                path: file.path.clone(),
                rows: file.rows(),
                bytes: file.bytes(),
            })
            .collect()
    }
}
