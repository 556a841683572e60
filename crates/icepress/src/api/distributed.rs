//! A compaction in pieces that can be sent anywhere: a [`Plan`] gives [`Chunk`]s, each of those a
//! [`ChunkResult`], and [`Table::commit`](crate::Table::commit) takes the results.
//!
//! All three serialise, to a self-describing format such as JSON. They carry a version, and no
//! secret.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::catalog::TableName;
use crate::compaction::model::{ChunkTask, Part, PlanHeader};
use crate::compaction::plan::DraftPlan;
use crate::compaction::stored_plan::{Rewritten, StoredPlan, written_paths};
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

/// A piece of a plan's work that needs no other piece. It can be done twice, or twice at once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chunk {
    version: Version,
    /// The header of a plan that has this chunk alone.
    header: PlanHeader,
    /// The chunk's number in the whole plan.
    number: usize,
    chunk: Arc<ChunkTask>,
}

/// The files that a chunk was rewritten as. Until they are committed they are orphans, so a commit
/// refuses a result that is over 12 hours old.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChunkResult {
    version: Version,
    plan_id: String,
    /// The chunk's number in the whole plan.
    number: usize,
    parts: Vec<Part>,
    /// The pieces of a sort's row maps, in Base64, by their names within a plan's folder.
    maps: BTreeMap<String, String>,
}

/// A data or delete file that a rewrite made.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NewFile {
    /// The file's location.
    pub path: String,
    /// The number of rows in the file.
    pub rows: u64,
    /// The file's size in bytes.
    pub bytes: u64,
}

impl Plan {
    pub(crate) fn new(draft: DraftPlan) -> Self {
        Self {
            version: Version,
            header: draft.header,
            chunks: draft.chunks.into_iter().map(Arc::new).collect(),
        }
    }

    /// The table that the plan is for.
    pub fn table(&self) -> &TableName {
        &self.header.table
    }

    /// What the plan is expected to do.
    pub fn report(&self) -> Report {
        self.header.planned_report()
    }

    /// The plan's chunks. Even if there are none, a commit may have dead delete files to drop.
    pub fn chunks(&self) -> Vec<Chunk> {
        let shared_header = PlanHeader {
            chunks: Vec::new(),
            report: Report::default(),
            ..self.header.clone()
        };

        let mut chunks = Vec::new();
        for (number, (summary, task)) in self.header.chunks.iter().zip(&self.chunks).enumerate() {
            let mut header = shared_header.clone();
            header.chunks = vec![*summary];
            chunks.push(Chunk {
                version: Version,
                header,
                number,
                chunk: task.clone(),
            });
        }
        chunks
    }

    /// Stores the plan and its results in memory, ready to be committed. Of two results for one
    /// chunk, the first stands.
    pub(crate) async fn stored(&self, results: &[ChunkResult]) -> Result<StoredPlan> {
        let plan = StoredPlan::in_memory(self.header.clone(), &self.chunks).await?;
        for result in results {
            if result.plan_id != self.header.id || result.number >= self.chunks.len() {
                return Err(Error::invalid("a result belongs to another plan"));
            }
        }

        let mut stored_chunks = HashSet::new();
        for result in results {
            let is_first = stored_chunks.insert(result.number);
            if is_first {
                result.store_in(&plan).await?;
            }
        }
        Ok(plan)
    }
}

impl Chunk {
    /// The table that the chunk is for.
    pub fn table(&self) -> &TableName {
        &self.header.table
    }

    /// Writes the chunk's new files, with no need of a catalog. If that fails or is cancelled, they
    /// are deleted.
    ///
    /// The chunk says where to write. For one that others could have edited, use
    /// [`Table::rewrite`](crate::Table::rewrite).
    pub async fn rewrite(&self, context: &Context) -> Result<ChunkResult> {
        let plan = self.stored().await?;
        let context = context.without_deadline();

        let outcome = plan.rewrite(&context, 0..1).await;
        let parts = plan.folder.parts(&plan.header, 0).await?.parts;
        if let Err(error) = outcome.and_then(check_not_stopped) {
            context.discard(written_paths(&parts)).await;
            return Err(error);
        }

        let maps = encode_row_maps(&plan.folder.files, &parts).await?;
        Ok(ChunkResult {
            version: Version,
            plan_id: self.header.id.clone(),
            number: self.number,
            parts,
            maps,
        })
    }

    /// Stores in memory a plan that has this chunk alone, as its chunk 0.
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

    /// Puts the parts and row maps in a plan's folder, where a rewrite would have published them.
    async fn store_in(&self, plan: &StoredPlan) -> Result<()> {
        let files = &plan.folder.files;
        for part in &self.parts {
            let location = plan.folder.part(&plan.header, self.number, part.start);
            files.write(&location, part).await?;
        }

        for (name, text) in &self.maps {
            let content = BASE64_STANDARD.decode(text).or_corrupt()?;
            let location = join(&files.location, name);
            files.store.put(&location, content.into()).await?;
        }
        Ok(())
    }
}

/// Fails with the error that stopped a chunk, if one did. A damaged file does not stop its chunk,
/// and is for the commit to report.
fn check_not_stopped(rewritten: Rewritten) -> Result<()> {
    for failure in rewritten.failures {
        if failure.file.is_none() {
            return Err(failure.error);
        }
    }
    Ok(())
}

/// Reads the pieces of the row maps that some parts name, and returns each in Base64 by its name.
async fn encode_row_maps(folder: &StateFolder, parts: &[Part]) -> Result<BTreeMap<String, String>> {
    let mut pieces = BTreeMap::new();
    for part in parts {
        for output in &part.outputs {
            let Some(row_map) = &output.row_map else {
                continue;
            };
            for name in &row_map.pieces {
                let content = folder.store.get(&join(&folder.location, name)).await?;
                pieces.insert(name.clone(), BASE64_STANDARD.encode(content));
            }
        }
    }
    Ok(pieces)
}
