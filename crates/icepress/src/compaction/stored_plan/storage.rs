//! Puts a plan in a folder, and opens it again.
//!
//! A plan's header is written after its chunks, so that whoever finds the header finds every chunk.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::{CONCURRENT_STATE_FILES, StoredPlan};
use crate::compaction::model::{PlanFolder, PlanHeader};
use crate::compaction::plan::DraftPlan;
use crate::context::Context;
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::store::MemoryStore;

/// A plan that is older than this is not handed out again, since its results would soon be refused.
const REUSABLE_PLAN_AGE_MS: i64 = 3_600_000;

impl DraftPlan {
    /// Stores the plan in a folder, on disk or in the context's object store. If the folder already
    /// has a plan, that one is kept and returned.
    pub async fn store(self, context: &Context, folder: &str) -> Result<StoredPlan> {
        let folder = PlanFolder::new(context.store.clone(), folder);
        self.write_chunks(&folder).await?;

        let location = folder.header();
        let is_first = folder.files.write_new(&location, &self.header).await?;
        let header = if is_first {
            self.header
        } else {
            folder.files.read(&location).await?
        };
        Ok(StoredPlan::new(folder, header))
    }

    /// Stores the plan in a folder, in the place of an earlier plan of the same table. If the
    /// earlier plan is recent, and is for the same snapshot and options, it is kept and returned.
    pub async fn store_replacing(self, context: &Context, folder: &str) -> Result<StoredPlan> {
        let Some(earlier) = StoredPlan::open_if_present(context, folder).await? else {
            return self.store(context, folder).await;
        };

        let old = &earlier.header;
        let new = &self.header;
        if old.config.identity() != new.config.identity() && old.table != new.table {
            return Err(Error::refused(format!(
                "{folder} holds a plan for another table, {}: choose another folder",
                old.table
            )));
        }

        let is_same_work = old.snapshot_id == new.snapshot_id && old.settings == new.settings;
        if is_same_work && new.created_ms - old.created_ms < REUSABLE_PLAN_AGE_MS {
            return Ok(earlier);
        }

        let folder = earlier.folder;
        self.write_chunks(&folder).await?;
        folder.files.write(&folder.header(), &self.header).await?;
        Ok(StoredPlan::new(folder, self.header))
    }

    async fn write_chunks(&self, folder: &PlanFolder) -> Result<()> {
        let mut writes = Vec::new();
        for (number, chunk) in self.chunks.iter().enumerate() {
            let location = folder.chunk(&self.header, number);
            writes.push(async move { folder.files.write(&location, chunk).await });
        }

        stream::iter(writes)
            .buffer_unordered(CONCURRENT_STATE_FILES)
            .try_collect()
            .await
    }
}

impl StoredPlan {
    /// Makes a plan that only this process knows of.
    pub(crate) async fn in_memory(
        header: PlanHeader,
        chunks: &[impl Serialize + Sync],
    ) -> Result<Self> {
        let folder = PlanFolder::new(Arc::new(MemoryStore::default()), "plan");
        for (number, chunk) in chunks.iter().enumerate() {
            let location = folder.chunk(&header, number);
            folder.files.write(&location, chunk).await?;
        }
        Ok(Self::new(folder, header))
    }

    /// Opens the plan in a folder, and fails if there is none.
    pub async fn open(context: &Context, folder: &str) -> Result<Self> {
        match Self::open_if_present(context, folder).await? {
            Some(plan) => Ok(plan),
            None => Err(Error::new(
                ErrorKind::NotFound,
                format!("there is no plan.json in {folder}"),
            )),
        }
    }

    /// Opens the plan in a folder, if there is one.
    pub async fn open_if_present(context: &Context, folder: &str) -> Result<Option<Self>> {
        let folder = PlanFolder::new(context.store.clone(), folder);
        let header = folder.files.read_if_present(&folder.header()).await?;
        Ok(header.map(|header| Self::new(folder, header)))
    }
}
