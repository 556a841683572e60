//! What `doctor` can check without knowing the catalog or the store. Nothing is written.

use futures::TryStreamExt;
use serde::Serialize;

use crate::catalog::Catalog;
use crate::cleanup::Cleanup;
use crate::maintenance::{LoadedTable, MaintenanceState};
use crate::options::Options;
use crate::report::DeadFile;
use crate::runtime::error::{ErrorKind, Result};
use crate::spec::manifest::{ManifestList, MetricsProjection, Scanner};
use crate::spec::metadata::MAIN;

#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub level: Level,
    pub message: String,
    /// The files that the next run would delete, if this finding is about that run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<DeadFile>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Ok,
    Warning,
    Problem,
}

impl Finding {
    pub fn new(check: &'static str, level: Level, message: impl std::fmt::Display) -> Self {
        Self {
            check,
            level,
            message: message.to_string(),
            files: Vec::new(),
        }
    }
}

impl MaintenanceState {
    pub async fn check_up(
        &self,
        catalog: &dyn Catalog,
        loaded: &LoadedTable,
        options: &Options,
    ) -> Vec<Finding> {
        match self.other_owner(loaded).await {
            Ok(None) => {}
            Ok(Some(refusal)) => {
                return vec![Finding::new("owner", Level::Problem, format!("{refusal}."))];
            }
            Err(error) => return vec![Finding::new("permissions", Level::Problem, error)],
        }
        if let Err(error) = self.try_reading(loaded).await {
            return vec![Finding::new("permissions", Level::Problem, error)];
        }
        let readable = "The metadata and a data file can be read, and the location listed. Writing was not tried.";
        let cleanup = Cleanup::new(
            &self.context,
            catalog,
            &loaded.key.table,
            options,
            self.location(),
            "doctor",
        );
        let locations = match cleanup.check_location().await {
            Ok(None) => Finding::new(
                "locations",
                Level::Ok,
                "No other table of the catalog overlaps this one.",
            ),
            Ok(Some(unread)) => {
                let message = format!(
                    "No overlap was found, but {} ({}).",
                    unread.detail,
                    unread.examples.join(", ")
                );
                Finding::new("locations", Level::Warning, message)
            }
            Err(error) if error.kind() == ErrorKind::AccessDenied => {
                Finding::new("permissions", Level::Problem, error)
            }
            Err(error) => Finding::new("locations", Level::Problem, error),
        };
        let cost = match self
            .inspect(catalog, loaded, options)
            .await
            .map(|inspection| inspection.next_run)
        {
            Ok(run) => {
                let fails = run
                    .compaction
                    .is_some_and(|report| !report.failures.is_empty());
                let message = format!(
                    "The next run would cost about ${:.4}. {}",
                    run.estimated_cost_usd, run.message
                );
                let cleanups = [run.manifests, run.expire, run.orphans]
                    .into_iter()
                    .flatten();
                let files = cleanups.flat_map(|report| report.files).collect();
                Finding {
                    files,
                    ..Finding::new(
                        "cost",
                        if fails { Level::Problem } else { Level::Ok },
                        message,
                    )
                }
            }
            Err(error) => Finding::new("cost", Level::Problem, error),
        };
        vec![
            Finding::new("permissions", Level::Ok, readable),
            locations,
            cost,
        ]
    }

    async fn try_reading(&self, loaded: &LoadedTable) -> Result<()> {
        let (table, store) = (loaded.table()?, &self.context.store);
        store
            .list(&table.definition.location, None)
            .try_next()
            .await?;
        let Some(head) = table.head(MAIN)? else {
            return Ok(());
        };
        let list = ManifestList::of_snapshot(&self.context, head).await?;
        let Some(&listed) = list.of_data().last() else {
            return Ok(());
        };
        let manifest = Scanner::new(&self.context, &table.definition, 0)
            .read(listed, &MetricsProjection::Columns([].into()))
            .await?;
        match manifest.entries.first() {
            Some(entry) => store.get_tail(&entry.file.path, 1).await.map(drop),
            None => Ok(()),
        }
    }
}
