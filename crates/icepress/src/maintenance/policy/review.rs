//! Finds what the author of a valid policy may not have meant, before a run acts on it.

use std::fmt;
use std::time::Duration;

use futures::{StreamExt, stream};
use serde::Serialize;

use crate::catalog::TableName;
use crate::cleanup::Retention;
use crate::expr::filter::parse::check_form;
use crate::maintenance::{LoadedTable, MaintenanceState, Policy};
use crate::options::Options;
use crate::runtime::error::{Error, Result};
use crate::runtime::units::{count_of, format_age, format_size};

const SHORTEST_LIKELY_RETENTION: Duration = Duration::from_hours(1);
const SMALLEST_LIKELY_TARGET_BYTES: u64 = 1 << 20;
/// Each holds a table's metadata.
const CONCURRENT_TABLES: usize = 4;

/// A table that would keep less history under a new policy.
#[derive(Serialize)]
pub struct ShorterRetention {
    pub table: TableName,
    /// What it keeps now, in words.
    pub before: String,
    /// What it would keep.
    pub after: String,
}

/// The history that maintenance leaves a table.
#[derive(Clone, Copy)]
enum KeptHistory {
    All,
    Recent { age_ms: i64, min_snapshots: u64 },
}

impl Policy {
    /// Warns of values that are valid and unlikely. Fails for a condition that no table could accept, which a stored
    /// policy may have: that fails only the runs that it applies to.
    pub fn review(&self) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for (heading, options) in self.sections() {
            if let Some(condition) = &options.filter {
                check_form(condition)
                    .map_err(|error| Error::invalid(format!("{heading}: {error}")))?;
            }
            if let Some(age) = options
                .expire_older_than
                .filter(|&age| age < SHORTEST_LIKELY_RETENTION)
            {
                warnings.push(format!(
                    "In {heading}, expire-older-than is {}, so a longer query can lose its files. `m` is a minute; a month is `30d`.",
                    format_age(age)
                ));
            }
            if let Some(bytes) = options
                .target_file_size_bytes
                .filter(|&bytes| bytes < SMALLEST_LIKELY_TARGET_BYTES)
            {
                warnings.push(format!(
                    "In {heading}, target-file-size-bytes is {}, so files would be split into tiny ones. Give a unit, as in `512MB`.",
                    format_size(bytes)
                ));
            }
        }
        Ok(warnings)
    }
}

impl MaintenanceState {
    /// Those of `tables`, each with its metadata file, that would keep less history under `new` than under the stored
    /// policy. A table that cannot be read is an error in the list.
    pub async fn shorter_retention(
        &self,
        tables: Vec<(TableName, String)>,
        new: &Policy,
    ) -> Vec<Result<ShorterRetention>> {
        // Nothing runs under a policy that cannot be read, so the new one is then held against the defaults.
        let old = &self.policy().await.unwrap_or_default();
        let compare = async |(table, metadata_location): (TableName, String)| {
            let before = old.behind(&Options::default(), &table);
            let after = new.behind(&Options::default(), &table);
            if before == after {
                return Ok(None);
            }
            let loaded = self.load_table_at(&table, Ok(metadata_location)).await?;
            let before = KeptHistory::of(&loaded, &before)?;
            let after = KeptHistory::of(&loaded, &after)?;
            let shorter = || ShorterRetention {
                table,
                before: before.to_string(),
                after: after.to_string(),
            };
            Ok(after.can_be_less_than(before).then(shorter))
        };
        let outcomes: Vec<_> = stream::iter(tables)
            .map(compare)
            .buffered(CONCURRENT_TABLES)
            .collect()
            .await;
        outcomes.into_iter().filter_map(Result::transpose).collect()
    }
}

impl KeptHistory {
    fn of(loaded: &LoadedTable, options: &Options) -> Result<Self> {
        let table = loaded.table()?;
        let options = loaded.resolve(options)?;
        if options.expiry == Some(false)
            || options.observe == Some(true)
            || table.deletion_ban().is_some()
        {
            return Ok(Self::All);
        }
        let retention = Retention::new(table, &options, 0)?;
        Ok(Self::Recent {
            age_ms: retention.age_ms(),
            min_snapshots: retention.min_snapshots(),
        })
    }

    fn can_be_less_than(self, other: Self) -> bool {
        match (self, other) {
            (Self::All, _) => false,
            (Self::Recent { .. }, Self::All) => true,
            (
                Self::Recent {
                    age_ms,
                    min_snapshots,
                },
                Self::Recent {
                    age_ms: other_age_ms,
                    min_snapshots: other_min,
                },
            ) => age_ms < other_age_ms || min_snapshots < other_min,
        }
    }
}

impl fmt::Display for KeptHistory {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::All => write!(out, "every snapshot"),
            Self::Recent {
                age_ms,
                min_snapshots,
            } => {
                let age = format_age(Duration::from_millis(age_ms.unsigned_abs()));
                write!(
                    out,
                    "{age} and at least {}",
                    count_of(min_snapshots, "snapshot")
                )
            }
        }
    }
}
