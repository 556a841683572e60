//! Remembers the files of expired snapshots that the deleter had to keep, such as imported ones.
//!
//! No metadata names them any longer, and they may hold rows that are deleted later. So an erasure
//! asks here. This is a stored format.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::work::Work;
use crate::runtime::error::Result;

const FILE: &str = "kept.json";
const MAX_FILES: usize = 10_000;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct KeptFiles {
    pub paths: BTreeSet<String>,
    /// Whether there were more than the list has room for.
    pub has_overflowed: bool,
}

impl KeptFiles {
    pub(crate) async fn load(work: &Work<'_>) -> Result<Self> {
        Ok(work.recall(FILE).await?.unwrap_or_default())
    }

    pub(crate) async fn save(&self, work: &Work<'_>) -> Result<()> {
        work.save(FILE, self).await
    }

    pub(super) async fn add(work: &Work<'_>, paths: Vec<String>) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let mut kept = Self::load(work).await?;
        for path in paths {
            if kept.paths.len() < MAX_FILES {
                kept.paths.insert(path);
            } else {
                kept.has_overflowed = true;
            }
        }
        kept.save(work).await
    }
}
