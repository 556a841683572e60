//! The data and delete files that earlier attempts at a part could not read.

use std::collections::HashMap;

use crate::compaction::model::{ChunkTask, Kept};
use crate::data::deletes::DeleteIndex;
use crate::runtime::error::{Error, Result};
use crate::spec::config::TableConfig;
use crate::spec::manifest::ManifestEntry;

#[derive(Default)]
pub(super) struct BadFiles(HashMap<String, Kept>);

impl BadFiles {
    /// Notes the file that caused an error. Gives false if none did, or if leaving it out has not helped.
    pub(super) fn add(&mut self, error: &Error) -> bool {
        match (error.bad_file(), Kept::because_of(error)) {
            (Some(file), Some(kept)) => self.0.insert(file.to_owned(), kept).is_none(),
            _ => false,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn contains(&self, entry: &ManifestEntry) -> bool {
        self.0.contains_key(&entry.file.path)
    }

    /// The inputs that must stay, by their numbers: those that are bad, and those to which a bad delete file applies.
    pub(super) fn left_out_of(
        &self,
        table: &TableConfig,
        chunk: &ChunkTask,
    ) -> Result<HashMap<usize, Kept>> {
        let mut left_out = HashMap::new();
        if self.is_empty() {
            return Ok(left_out);
        }
        let deletes = DeleteIndex::new(table, chunk.deletes.clone())?;
        for (number, input) in chunk.inputs.iter().enumerate() {
            let applicable = deletes
                .positional(&input.entry)
                .into_iter()
                .chain(deletes.equality(&input.entry));
            let mut involved = [&input.entry]
                .into_iter()
                .chain(applicable.map(|at| &deletes.entries[at]));
            if let Some(kept) = involved.find_map(|entry| self.0.get(&entry.file.path)) {
                left_out.insert(number, kept.clone());
            }
        }
        Ok(left_out)
    }
}
