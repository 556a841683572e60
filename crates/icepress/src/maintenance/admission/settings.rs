//! The settings that admission gives a run, and that every later step reads.

use serde::{Deserialize, Serialize};

use crate::options::{Engine, Options};

/// What an admitted run is to do, and within which limits.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunSettings {
    /// The caller's options, with the caps on bytes set.
    pub options: Options,
    /// Whether the run only says what it would do.
    pub is_dry_run: bool,
    /// Whether the run is a dry run because of the option `observe`. Such a run is recorded.
    pub is_observing: bool,
    /// The engine that compacts.
    pub engine: Engine,
    /// The engine that cleans up, if the options, the table or the policy name one.
    pub vacuum_engine: Option<Engine>,
    /// Why there is to be no compaction, if there is to be none.
    pub no_compaction: Option<String>,
    /// Whether compaction is left out only because the day's bytes are used up.
    pub is_over_daily_cap: bool,
    /// The size of the files that writers have added since the last run, if that was counted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes_arrived: Option<u64>,
    /// The names of the lifecycle steps that are switched on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lifecycle_steps: Vec<String>,
}
