//! Reads many manifests, a few at a time.

use std::collections::HashMap;
use std::sync::Arc;

use super::manifest_file::ManifestFile;
use super::read::{Manifest, MetricsProjection};
use crate::context::Context;
use crate::runtime::error::{Error, Result};
use crate::runtime::task::{Lookahead, blocking};
use crate::spec::config::TableConfig;

/// Decoded entries take some ten times their stored size.
const LOOKAHEAD_BYTES: u64 = 12 << 20;

/// Visits manifests, and remembers some so that a second visit is cheap.
pub(crate) struct Scanner {
    context: Context,
    table: Arc<TableConfig>,
    /// By path and first row id, which an upgrade gives to a manifest that has not changed.
    remembered: HashMap<(String, Option<i64>), Arc<Manifest>>,
    /// How many more entries may be remembered.
    room: usize,
}

impl Scanner {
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
        if self.table.schemas.first() != table.schemas.first() {
            // A promotion changes how partition values are held.
            self.room += self
                .remembered
                .drain()
                .map(|(_, manifest)| manifest.entries.len())
                .sum::<usize>();
        }
        self.table = Arc::new(table.clone());
    }

    /// Calls `visit` for each manifest, in order. One that is remembered has the metrics that
    /// were kept when it was first read.
    pub(crate) async fn scan(
        &mut self,
        manifests: &[&ManifestFile],
        keep: &MetricsProjection,
        mut visit: impl FnMut(&ManifestFile, &Manifest) -> Result<()> + Send,
    ) -> Result<()> {
        let known: Vec<_> = manifests
            .iter()
            .map(|listed| {
                self.remembered
                    .get(&(listed.path.clone(), listed.first_row_id))
                    .cloned()
            })
            .collect();
        let unread = manifests
            .iter()
            .zip(&known)
            .filter(|(_, known)| known.is_none());
        let fetches: Vec<_> = unread
            .map(|(listed, _)| {
                (
                    listed.length.max(0) as u64,
                    Box::pin(self.read(listed, keep)) as _,
                )
            })
            .collect();
        let mut reads = Lookahead::new(fetches.into_iter(), LOOKAHEAD_BYTES);
        for (listed, known) in manifests.iter().zip(known) {
            self.context.check_cancelled()?;
            if let Some(manifest) = known {
                visit(listed, &manifest)?;
                continue;
            }
            let manifest = reads
                .next()
                .await?
                .ok_or_else(|| Error::other(format!("{} was not read", listed.path)))?;
            visit(listed, &manifest)?;
            if let Some(room) = self.room.checked_sub(manifest.entries.len() + 1) {
                self.room = room;
                self.remembered.insert(
                    (listed.path.clone(), listed.first_row_id),
                    Arc::new(manifest),
                );
            }
        }
        Ok(())
    }

    /// Reads one manifest afresh.
    pub(crate) fn read(
        &self,
        listed: &ManifestFile,
        keep: &MetricsProjection,
    ) -> impl Future<Output = Result<Manifest>> + Send + use<> {
        let (store, table, listed, keep) = (
            self.context.store.clone(),
            self.table.clone(),
            listed.clone(),
            keep.clone(),
        );
        async move {
            if listed.key_metadata.is_some() {
                return Err(Error::unsupported(format!(
                    "{} is encrypted, and icepress cannot read encrypted files",
                    listed.path
                )));
            }
            let content = store.get(&listed.path).await?;
            blocking(move || {
                Manifest::parse(&table, &listed, &content, &keep)
                    .map_err(|error| error.about(&listed.path))
            })
            .await
        }
    }
}
