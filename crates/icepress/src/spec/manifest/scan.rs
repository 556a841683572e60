//! Reads many manifests, a few at a time.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;

use super::manifest_file::ManifestFile;
use super::read::{Manifest, MetricsProjection};
use crate::context::Context;
use crate::runtime::error::{Error, Result};
use crate::runtime::task::{Fetch, Lookahead, blocking};
use crate::spec::config::TableConfig;

/// The stored size of the manifests that are read ahead. Decoded entries take some ten times their
/// stored size.
const LOOKAHEAD_BYTES: u64 = 12 << 20;
/// An entry counts as at least so many stored bytes, however well it is compressed.
const MIN_ENTRY_BYTES: u64 = 48;

/// Visits manifests, and remembers some so that a second visit is cheap.
pub(crate) struct Scanner {
    context: Context,
    table: Arc<TableConfig>,
    remembered: HashMap<ManifestKey, Arc<Manifest>>,
    /// How many more entries may be remembered.
    room: usize,
}

/// What a manifest is remembered under.
#[derive(PartialEq, Eq, Hash)]
struct ManifestKey {
    path: String,
    /// An upgrade of the table gives a first row id to a manifest that has not changed.
    first_row_id: Option<i64>,
}

impl ManifestKey {
    fn of(listed: &ManifestFile) -> Self {
        Self {
            path: listed.path.clone(),
            first_row_id: listed.first_row_id,
        }
    }
}

impl Scanner {
    /// A scanner that remembers manifests until they hold `remembered_entries` entries in all.
    pub(crate) fn new(context: &Context, table: &TableConfig, remembered_entries: usize) -> Self {
        Self {
            context: context.clone(),
            table: Arc::new(table.clone()),
            remembered: HashMap::new(),
            room: remembered_entries,
        }
    }

    /// Follows a newer version of the table, whose manifests may use newer specs.
    pub(crate) fn follow(&mut self, table: &TableConfig) {
        // A new schema may promote a column, which changes how partition values are held.
        if self.table.schemas.current() != table.schemas.current() {
            for (_, manifest) in self.remembered.drain() {
                self.room += manifest.entries.len();
            }
        }
        self.table = Arc::new(table.clone());
    }

    /// Calls `visit` for each manifest, in order. A manifest that is remembered has the metrics
    /// that were kept when it was first read.
    pub(crate) async fn scan(
        &mut self,
        manifests: &[&ManifestFile],
        projection: &MetricsProjection,
        visit: impl FnMut(&ManifestFile, &Manifest) -> Result<()> + Send,
    ) -> Result<()> {
        self.visit_each(manifests, Some(projection), visit).await
    }

    /// Calls `visit` for each manifest, in order. It must not rely on any metrics.
    pub(crate) async fn scan_without_metrics(
        &mut self,
        manifests: &[&ManifestFile],
        visit: impl FnMut(&ManifestFile, &Manifest) -> Result<()> + Send,
    ) -> Result<()> {
        self.visit_each(manifests, None, visit).await
    }

    /// Manifests that are read with no projection are not remembered, since later scans may want
    /// their metrics.
    async fn visit_each(
        &mut self,
        manifests: &[&ManifestFile],
        projection: Option<&MetricsProjection>,
        mut visit: impl FnMut(&ManifestFile, &Manifest) -> Result<()> + Send,
    ) -> Result<()> {
        let no_metrics = MetricsProjection::Columns([].into());
        let mut from_memory = Vec::with_capacity(manifests.len());
        let mut fetches: Vec<Fetch<Manifest>> = Vec::new();
        for listed in manifests {
            let remembered = self.remembered.get(&ManifestKey::of(listed)).cloned();
            if remembered.is_none() {
                let entries = listed.counts.map_or(0, |counts| counts.live_files());
                let least_bytes = (entries.max(0) as u64).saturating_mul(MIN_ENTRY_BYTES);
                let bytes = least_bytes
                    .min(LOOKAHEAD_BYTES)
                    .max(listed.length.max(0) as u64);
                let read = self.read(listed, projection.unwrap_or(&no_metrics));
                fetches.push((bytes, Box::pin(read)));
            }
            from_memory.push(remembered);
        }

        let mut reads = Lookahead::new(fetches.into_iter(), LOOKAHEAD_BYTES);
        for (listed, remembered) in manifests.iter().zip(from_memory) {
            self.context.check_cancelled()?;
            if let Some(manifest) = remembered {
                visit(listed, &manifest)?;
                continue;
            }

            let Some(manifest) = reads.next().await? else {
                return Err(Error::other(format!("{} was not read", listed.path)));
            };
            visit(listed, &manifest)?;
            if projection.is_some() {
                self.remember(listed, manifest);
            }
        }
        Ok(())
    }

    /// Reads one manifest from the store, even if it is remembered.
    pub(crate) fn read(
        &self,
        listed: &ManifestFile,
        projection: &MetricsProjection,
    ) -> impl Future<Output = Result<Manifest>> + Send + use<> {
        let content = self.fetch(listed);
        let table = self.table.clone();
        let listed = listed.clone();
        let projection = projection.clone();

        async move {
            let content = content.await?;
            blocking(move || {
                Manifest::parse(&table, &listed, &content, &projection)
                    .map_err(|error| error.about(&listed.path))
            })
            .await
        }
    }

    /// Fetches one manifest, for a caller that decodes its entries one at a time.
    pub(crate) fn fetch(
        &self,
        listed: &ManifestFile,
    ) -> impl Future<Output = Result<Bytes>> + Send + use<> {
        let store = self.context.store.clone();
        let path = listed.path.clone();
        let is_encrypted = listed.key_metadata.is_some();

        async move {
            if is_encrypted {
                return Err(Error::unsupported(format!(
                    "{path} is encrypted, and icepress cannot read encrypted files"
                )));
            }
            store.get(&path).await
        }
    }

    /// Remembers a manifest if there is room. The manifest itself counts as one entry.
    fn remember(&mut self, listed: &ManifestFile, manifest: Manifest) {
        let needed = manifest.entries.len() + 1;
        if needed <= self.room {
            self.room -= needed;
            self.remembered
                .insert(ManifestKey::of(listed), Arc::new(manifest));
        }
    }
}
