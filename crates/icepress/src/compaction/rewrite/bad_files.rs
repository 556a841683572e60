//! The data and delete files that earlier attempts at a part could not read.

use std::collections::HashMap;
use std::iter;

use crate::compaction::model::{ChunkTask, Kept};
use crate::data::deletes::DeleteIndex;
use crate::runtime::error::{Error, Result};
use crate::spec::config::TableConfig;
use crate::spec::manifest::ManifestEntry;

/// The files that made an attempt fail, so that the next attempt can do without them.
#[derive(Default)]
pub(super) struct BadFiles {
    /// For each file's path, why the inputs that depend on it stay in the table.
    reasons: HashMap<String, Kept>,
}

impl BadFiles {
    /// Notes the file that caused an error, and says whether that is news. It is not if no file is
    /// to blame, or if the file was known and leaving it out has not helped.
    pub(super) fn add(&mut self, error: &Error) -> bool {
        let Some(path) = error.bad_file() else {
            return false;
        };
        let Some(reason) = Kept::because_of(error) else {
            return false;
        };
        self.reasons.insert(path.to_owned(), reason).is_none()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.reasons.is_empty()
    }

    pub(super) fn contains(&self, entry: &ManifestEntry) -> bool {
        self.reasons.contains_key(&entry.file.path)
    }

    /// The inputs that must stay, by their numbers: those that are bad, and those to which a bad
    /// delete file applies.
    pub(super) fn inputs_to_leave_out(
        &self,
        table: &TableConfig,
        chunk: &ChunkTask,
    ) -> Result<HashMap<usize, Kept>> {
        let mut left_out = HashMap::new();
        if self.is_empty() {
            return Ok(left_out);
        }

        let index = DeleteIndex::new(table, chunk.deletes.clone())?;
        let bad_equality = index.equality_subset(|delete| self.contains(&index.entries[delete]));
        for (number, input) in chunk.inputs.iter().enumerate() {
            let deletes = index
                .positional(&input.entry)
                .into_iter()
                .chain(index.find_in(&bad_equality, &input.entry))
                .map(|delete| &index.entries[delete]);
            let mut needed = iter::once(&input.entry).chain(deletes);
            if let Some(reason) = needed.find_map(|entry| self.reasons.get(&entry.file.path)) {
                left_out.insert(number, reason.clone());
            }
        }
        Ok(left_out)
    }
}
