//! A plan in a folder, and the steps on it, which may each run in another process.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use serde::Serialize;
use tokio::sync::Semaphore;

use super::commit::{CommitMode, CommittedFiles, commit_plan};
use super::model::{Kept, Part, PlanHeader};
use super::plan::DraftPlan;
use super::rewrite::{Budget, rewrite_part, verify};
use crate::catalog::{Catalog, TableName};
use crate::context::{Context, Progress};
use crate::report::{Failure, Report};
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::spec::metadata::TableMetadata;
use crate::spec::metadata::table_locations::TableLocations;
use crate::store::{MemoryStore, StateFolder};

const CONCURRENT_STATE_FILES: usize = 32;
/// A plan that is older than this is not handed out again, since its results would soon be refused.
const REUSABLE_PLAN_AGE_MS: i64 = 3_600_000;

/// A stored plan. Each of its steps can run twice, or twice at once.
pub struct StoredPlan {
    pub(crate) folder: StateFolder,
    pub(crate) header: PlanHeader,
    default_budget: Budget,
}

/// What came of rewriting some chunks.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
#[must_use = "a failed chunk is reported here, not as an error"]
pub struct Rewritten {
    /// Chunks that this call finished.
    pub chunks_done: u64,
    /// Chunks that had been finished before.
    pub chunks_already_done: u64,
    /// Chunks with work left, because the deadline passed or because this was a dry run.
    pub chunks_left: u64,
    /// Chunks that failed. A failure that has a `file` did not stop its chunk, which went on without that file.
    pub failures: Vec<Failure>,
}

enum ChunkState {
    Done,
    AlreadyDone,
    Left,
}

impl DraftPlan {
    /// Rewrites and commits the whole plan in this process, without storing it.
    pub(crate) async fn rewrite_and_commit(
        self,
        context: &Context,
        catalog: &dyn Catalog,
    ) -> Result<Report> {
        let plan = StoredPlan::in_memory(self.header, &self.chunks).await?;
        drop(self.chunks);

        let outcome = async {
            // The commit reports the chunks that failed.
            let _ = plan.rewrite(context, 0..plan.chunks()).await?;
            commit_plan(
                context,
                catalog,
                &plan.folder,
                &plan.header,
                CommitMode::Real,
            )
            .await
        }
        .await;

        // No twin can have committed these results, so what certainly is not in the table can go.
        let nothing = CommittedFiles::Exactly(HashSet::new());
        let committed = outcome.as_ref().map_or(&nothing, |it| &it.committed);
        if let CommittedFiles::Exactly(committed) = committed {
            for chunk in 0..plan.chunks() {
                let (parts, _) = plan.folder.parts(&plan.header, chunk).await?;
                let mut unused = written_by(&parts);
                unused.retain(|path| !committed.contains(path));
                context.discard(unused).await;
            }
        }
        Ok(outcome?.report)
    }

    /// Stores the plan in a folder, on disk or in the context's object store. If the folder already
    /// has a plan, that one is kept and returned.
    pub async fn store(self, context: &Context, folder: &str) -> Result<StoredPlan> {
        self.write_to(
            StateFolder {
                store: context.store.clone(),
                location: folder.to_owned(),
            },
            false,
        )
        .await
    }

    /// Like [`DraftPlan::store`], but takes the place of an earlier plan of the same table, unless that
    /// is recent and for the same snapshot and options.
    pub async fn store_replacing(self, context: &Context, folder: &str) -> Result<StoredPlan> {
        let new = &self.header;
        match StoredPlan::open_if_present(context, folder).await? {
            None => self.store(context, folder).await,
            Some(old)
                if old.header.definition.identity() != new.definition.identity()
                    && old.header.table != new.table =>
            {
                Err(Error::refused(format!(
                    "{folder} holds a plan for another table, {}: choose another folder",
                    old.header.table
                )))
            }
            Some(old)
                if (old.header.snapshot_id, &old.header.settings)
                    == (new.snapshot_id, &new.settings)
                    && new.created_ms - old.header.created_ms < REUSABLE_PLAN_AGE_MS =>
            {
                Ok(old)
            }
            Some(old) => self.write_to(old.folder, true).await,
        }
    }

    /// The header goes last, so that whoever finds it finds every chunk.
    async fn write_to(self, folder: StateFolder, may_replace: bool) -> Result<StoredPlan> {
        let (mut header, target) = (self.header, &folder);
        let locations: Vec<String> = (0..self.chunks.len())
            .map(|number| folder.chunk(&header, number))
            .collect();
        let writes: Vec<_> = locations
            .iter()
            .zip(&self.chunks)
            .map(|(location, chunk)| target.write(location, chunk))
            .collect();
        stream::iter(writes)
            .buffer_unordered(CONCURRENT_STATE_FILES)
            .try_collect::<()>()
            .await?;
        if may_replace {
            folder.write(&folder.header(), &header).await?;
        } else if !folder.write_new(&folder.header(), &header).await? {
            header = folder.read(&folder.header()).await?;
        }
        Ok(StoredPlan {
            folder,
            header,
            default_budget: Budget::DEFAULT,
        })
    }
}

impl StoredPlan {
    /// A plan that only this process knows of.
    pub(crate) async fn in_memory(
        header: PlanHeader,
        chunks: &[impl Serialize + Sync],
    ) -> Result<Self> {
        let folder = StateFolder {
            store: Arc::new(MemoryStore::default()),
            location: "plan".to_owned(),
        };
        for (number, chunk) in chunks.iter().enumerate() {
            folder.write(&folder.chunk(&header, number), chunk).await?;
        }
        Ok(Self {
            folder,
            header,
            default_budget: Budget::DEFAULT,
        })
    }

    /// Opens the plan in a folder.
    pub async fn open(context: &Context, folder: &str) -> Result<Self> {
        let missing = || {
            Error::new(
                ErrorKind::NotFound,
                format!("there is no plan.json in {folder}"),
            )
        };
        Self::open_if_present(context, folder)
            .await?
            .ok_or_else(missing)
    }

    /// The same, where there may be none.
    pub async fn open_if_present(context: &Context, folder: &str) -> Result<Option<Self>> {
        let folder = StateFolder {
            store: context.store.clone(),
            location: folder.to_owned(),
        };
        let header = folder.read_if_present(&folder.header()).await?;
        Ok(header.map(|header| Self {
            folder,
            header,
            default_budget: Budget::DEFAULT,
        }))
    }

    /// Sets the memory that rewriting uses when the plan's options do not say.
    pub fn with_default_memory_budget(self, bytes: u64) -> Self {
        Self {
            default_budget: Budget {
                memory: bytes,
                ..self.default_budget
            },
            ..self
        }
    }

    /// The same for the room in the temporary folder that sorting uses.
    pub fn with_default_disk_budget(self, bytes: u64) -> Self {
        Self {
            default_budget: Budget {
                disk: bytes,
                ..self.default_budget
            },
            ..self
        }
    }

    /// The table that it is for.
    pub fn table(&self) -> &TableName {
        &self.header.table
    }

    /// The plan's id, which its snapshot's summary will carry.
    pub fn id(&self) -> &str {
        &self.header.id
    }

    /// What the plan is expected to do.
    pub fn report(&self) -> Report {
        self.header.planned_report()
    }

    /// How many chunks there are. They are numbered from zero.
    pub fn chunks(&self) -> usize {
        self.header.chunks.len()
    }

    /// All chunks, with small neighbours joined into ranges that are worth one invocation each.
    pub fn batches(&self) -> Vec<Range<usize>> {
        const MAX: (usize, u64, u64) = (25, 2_000, 256 << 20);
        let (mut batches, mut files, mut bytes) = (Vec::<Range<usize>>::new(), 0, 0);
        // Chunks of one partition were cut apart in order to run in parallel.
        let max_bytes = MAX.2.min(self.header.settings.max_chunk_size);
        for (number, chunk) in self.header.chunks.iter().enumerate() {
            (files, bytes) = (files + chunk.files, bytes + chunk.bytes);
            match batches
                .last_mut()
                .filter(|last| last.len() < MAX.0 && files <= MAX.1 && bytes <= max_bytes)
            {
                Some(last) => last.end += 1,
                None => {
                    (files, bytes) = (chunk.files, chunk.bytes);
                    batches.push(number..number + 1);
                }
            }
        }
        batches
    }

    /// Fails unless this is a plan for `table`, that writes where and what that table does. Whoever can write to
    /// a plan's folder can edit it, so call this before rewriting with rights that they lack.
    pub async fn check(
        &self,
        context: &Context,
        catalog: &dyn Catalog,
        table: &TableName,
    ) -> Result<()> {
        let (planned, actual) = (
            &self.header.definition,
            TableMetadata::load(context, catalog, table)
                .await?
                .definition,
        );
        let fault = match actual.disagreement_with(planned) {
            _ if self.header.table != *table => "it is for another table",
            None if TableLocations::of(planned).folders()
                != TableLocations::of(&actual).folders() =>
            {
                "its locations are not the table's"
            }
            None => return Ok(()),
            Some(fault) => fault,
        };
        Err(Error::refused(format!(
            "{} does not fit {table}, because {fault}: plan again",
            self.folder.header()
        )))
    }

    /// Rewrites those of these chunks that are not done, several at once if memory allows.
    pub async fn rewrite(&self, context: &Context, chunks: Range<usize>) -> Result<Rewritten> {
        self.check_range(&chunks)?;
        let settings = &self.header.settings;
        let context =
            &context.with_share_of_time(if settings.verify { verify::SLOWDOWN } else { 1 });
        let budget = Budget {
            memory: settings.memory_budget.unwrap_or(self.default_budget.memory),
            disk: settings.disk_budget.unwrap_or(self.default_budget.disk),
        };
        let in_kibibytes = |bytes: u64| u32::try_from(bytes >> 10).unwrap_or(u32::MAX);
        let memory = &Semaphore::new(in_kibibytes(budget.memory) as usize);
        context.report(Progress::Started(
            self.header.chunks[chunks.clone()]
                .iter()
                .map(|chunk| chunk.bytes)
                .sum(),
        ));
        let has_begun = &std::sync::atomic::AtomicBool::new(false);
        let run = |number: usize| async move {
            let (needed, budget) =
                budget.share_of(&self.header.chunks[number], settings.order.is_some());
            let _memory = memory.acquire_many(in_kibibytes(needed)).await;
            let mut damage = Vec::new();
            let outcome = self
                .rewrite_chunk(context, number, budget, has_begun, &mut damage)
                .await;
            (number, outcome, damage)
        };
        let concurrency = self.header.settings.max_concurrent_chunks.max(1) as usize;
        let outcomes: Vec<_> = stream::iter(chunks)
            .map(run)
            .buffer_unordered(concurrency)
            .collect()
            .await;
        context.check_cancelled()?;

        let mut rewritten = Rewritten::default();
        for (number, outcome, damage) in outcomes {
            rewritten.failures.extend(damage);
            match outcome {
                Ok(ChunkState::Done) => rewritten.chunks_done += 1,
                Ok(ChunkState::AlreadyDone) => rewritten.chunks_already_done += 1,
                Ok(ChunkState::Left) => rewritten.chunks_left += 1,
                Err(error) => {
                    if let Err(unrecorded) = self
                        .folder
                        .write(&self.folder.failure(&self.header, number), &error)
                        .await
                    {
                        tracing::warn!(
                            "the failure of chunk {number} could not be recorded: {unrecorded}"
                        );
                    }
                    rewritten.failures.push(Failure::of_chunk(number, error));
                }
            }
        }
        rewritten.failures.sort_by_key(|failure| failure.chunk);
        Ok(rewritten)
    }

    /// Tells which of these chunks are done, and writes nothing.
    pub async fn preview_rewrite(&self, chunks: Range<usize>) -> Result<Rewritten> {
        self.check_range(&chunks)?;
        let chunks_left = self.unfinished(chunks.clone()).await?.len() as u64;
        Ok(Rewritten {
            chunks_left,
            chunks_already_done: chunks.len() as u64 - chunks_left,
            ..Rewritten::default()
        })
    }

    /// Records why the unfinished ones among these chunks failed, if they did not live to do it themselves.
    pub async fn record_failure(&self, chunks: Range<usize>, error: &Error) -> Result<()> {
        self.check_range(&chunks)?;
        for number in self.unfinished(chunks).await? {
            self.folder
                .write_new(&self.folder.failure(&self.header, number), error)
                .await?;
        }
        Ok(())
    }

    /// Commits every group whose chunks are all done, as one snapshot. The others are failures.
    pub async fn commit(&self, context: &Context, catalog: &dyn Catalog) -> Result<Report> {
        Ok(commit_plan(
            context,
            catalog,
            &self.folder,
            &self.header,
            CommitMode::Real,
        )
        .await?
        .report)
    }

    /// Makes every check that a commit makes, and writes nothing.
    pub async fn preview_commit(&self, context: &Context, catalog: &dyn Catalog) -> Result<Report> {
        Ok(commit_plan(
            context,
            catalog,
            &self.folder,
            &self.header,
            CommitMode::Preview,
        )
        .await?
        .report)
    }

    fn check_range(&self, chunks: &Range<usize>) -> Result<()> {
        match self.header.chunks.get(chunks.clone()) {
            Some(_) => Ok(()),
            None => Err(Error::invalid(format!(
                "there is no chunk {}: the plan has {}, numbered from 0",
                chunks.end.saturating_sub(1),
                self.chunks()
            ))),
        }
    }

    async fn unfinished(&self, chunks: Range<usize>) -> Result<Vec<usize>> {
        let check = |number| async move {
            Ok(self
                .folder
                .parts(&self.header, number)
                .await?
                .1
                .map(|_| number))
        };
        stream::iter(chunks)
            .map(check)
            .buffered(CONCURRENT_STATE_FILES)
            .try_filter_map(async |number| Ok(number))
            .try_collect()
            .await
    }

    /// Adds to `damage` a failure for each damaged file that is left out.
    async fn rewrite_chunk(
        &self,
        context: &Context,
        number: usize,
        budget: Budget,
        has_begun: &std::sync::atomic::AtomicBool,
        damage: &mut Vec<Failure>,
    ) -> Result<ChunkState> {
        let (folder, header) = (&self.folder, &self.header);
        let Some(mut start) = folder.parts(header, number).await?.1 else {
            context.report(Progress::Advanced(header.chunks[number].bytes));
            return Ok(ChunkState::AlreadyDone);
        };
        // Every call does some work, however late it starts.
        while !has_begun.swap(true, std::sync::atomic::Ordering::Relaxed)
            || !context.is_past_deadline()
        {
            context.check_cancelled()?;
            let part = rewrite_part(context, folder, header, number, start, budget)
                .boxed()
                .await?;
            let part = self.publish(context, number, part).await?;
            for (_, kept) in part.kept {
                if let Kept::Damaged { file, error } = kept {
                    damage.push(Failure::of_damaged_file(number, file, error));
                }
            }
            match part.end {
                Some(next) => start = next,
                None => return Ok(ChunkState::Done),
            }
        }
        Ok(ChunkState::Left)
    }

    /// Publishes a part unless a twin was first, and gives the one that stands.
    async fn publish(&self, context: &Context, number: usize, part: Part) -> Result<Part> {
        let location = self.folder.part(&self.header, number, part.start);
        // After an error the part may be published all the same, so its files stay.
        if self.folder.write_new(&location, &part).await? {
            return Ok(part);
        }
        let standing: Part = self.folder.read(&location).await?;
        if standing.attempt != part.attempt {
            context.discard(written_by(&[part])).await;
        }
        Ok(standing)
    }
}

pub(crate) fn written_by(parts: &[Part]) -> Vec<String> {
    parts
        .iter()
        .flat_map(Part::written)
        .map(|file| file.path.clone())
        .collect()
}
