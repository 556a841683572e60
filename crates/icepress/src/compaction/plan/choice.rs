//! A caller's own list of the files to rewrite.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::compaction::model::ChunkTask;
use crate::data::deletes::DeleteIndex;
use crate::runtime::error::{Error, Result};

pub(crate) struct Choice {
    /// Each data file, and whether the snapshot has shown it yet.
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

    /// Is asked about every live data file.
    pub(super) fn includes(&mut self, path: &str) -> bool {
        self.data_files
            .get_mut(path)
            .map(|is_live| *is_live = true)
            .is_some()
    }

    /// Fails if a data file was never asked about.
    pub(super) fn check_all_are_live(&self) -> Result<()> {
        self.data_files
            .iter()
            .find(|(_, is_live)| !**is_live)
            .map_or(Ok(()), |(path, _)| Err(not_live("data", path)))
    }

    pub(super) fn check_deletes(&self, deletes: &DeleteIndex, chunks: &[ChunkTask]) -> Result<()> {
        let Some(listed) = &self.delete_files else {
            return Ok(());
        };
        let live: HashSet<_> = deletes
            .entries
            .iter()
            .map(|delete| &delete.file.path)
            .collect();
        let mut applied = chunks
            .iter()
            .flat_map(|chunk| &chunk.deletes)
            .map(|delete| &delete.file.path);
        match (
            listed.iter().find(|path| !live.contains(path)),
            applied.find(|path| !listed.contains(*path)),
        ) {
            (Some(path), _) => Err(not_live("delete", path)),
            (_, Some(path)) => Err(Error::invalid(format!(
                "the delete file {path} may apply too, and without it deleted rows could come back: list it, or give no list"
            ))),
            (None, None) => Ok(()),
        }
    }
}

fn not_live(kind: &str, path: &str) -> Error {
    Error::invalid(format!("{path} is not a live {kind} file of the table"))
}
