//! A caller's own list of the files to rewrite.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::compaction::model::ChunkTask;
use crate::data::deletes::DeleteIndex;
use crate::runtime::error::{Error, Result};

/// The only data files that a plan may consider, and optionally the only delete files that it may
/// apply.
pub(crate) struct Choice {
    /// The path of each data file, and whether it has been seen in the snapshot yet.
    data_files: BTreeMap<String, bool>,
    delete_files: Option<BTreeSet<String>>,
}

impl Choice {
    pub(crate) fn new(data_files: &[String], delete_files: Option<&[String]>) -> Self {
        Self {
            data_files: data_files
                .iter()
                .map(|path| (path.clone(), false))
                .collect(),
            delete_files: delete_files.map(|paths| paths.iter().cloned().collect()),
        }
    }

    /// Notes that a data file is live, and returns whether the caller chose it. The planner calls
    /// this for every data file of the snapshot.
    pub(super) fn visit(&mut self, path: &str) -> bool {
        let Some(is_live) = self.data_files.get_mut(path) else {
            return false;
        };
        *is_live = true;
        true
    }

    /// Fails if the caller chose a data file that was never visited.
    pub(super) fn check_all_are_live(&self) -> Result<()> {
        for (path, is_live) in &self.data_files {
            if !is_live {
                return Err(not_live("data", path));
            }
        }
        Ok(())
    }

    /// Fails if the caller listed a delete file that is not live, or left out one that a chunk
    /// must apply.
    pub(super) fn check_deletes(&self, deletes: &DeleteIndex, chunks: &[ChunkTask]) -> Result<()> {
        let Some(listed) = &self.delete_files else {
            return Ok(());
        };

        let live: HashSet<&String> = deletes
            .entries
            .iter()
            .map(|delete| &delete.file.path)
            .collect();
        if let Some(path) = listed.iter().find(|path| !live.contains(path)) {
            return Err(not_live("delete", path));
        }

        for delete in chunks.iter().flat_map(|chunk| &chunk.deletes) {
            let path = &delete.file.path;
            if !listed.contains(path) {
                return Err(Error::invalid(format!(
                    "the delete file {path} may apply too, and without it deleted rows could come \
                     back: list it, or give no list"
                )));
            }
        }
        Ok(())
    }
}

fn not_live(kind: &str, path: &str) -> Error {
    Error::invalid(format!("{path} is not a live {kind} file of the table"))
}
