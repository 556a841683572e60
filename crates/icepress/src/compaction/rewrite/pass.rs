//! Which rows of a chunk one pass writes.

use std::collections::BTreeMap;

use roaring::RoaringTreemap;

use crate::spec::partition::Partition;

/// The positions of some rows, by the number of their input. An input with no such row is absent.
pub(super) type RowsByInput = BTreeMap<usize, RoaringTreemap>;

/// Some rows of a chunk, and where they go.
pub(super) struct Pass {
    /// The partition of the new files, or `None` if each row goes to its own of the new spec.
    pub partition: Option<Partition>,
    /// The rows of this pass, or `None` if it takes every row of the chunk.
    rows: Option<RowsByInput>,
}

impl Pass {
    pub(super) fn of_all_rows(partition: Option<Partition>) -> Self {
        Self {
            partition,
            rows: None,
        }
    }

    pub(super) fn of_rows(partition: Option<Partition>, rows: RowsByInput) -> Self {
        Self {
            partition,
            rows: Some(rows),
        }
    }

    /// Whether the pass has to open an input.
    pub(super) fn includes(&self, input: usize) -> bool {
        match &self.rows {
            Some(rows) => rows.contains_key(&input),
            None => true,
        }
    }

    /// The rows that the pass takes from an input that it includes, or `None` if it takes them all.
    pub(super) fn rows_of(&self, input: usize) -> Option<&RoaringTreemap> {
        self.rows.as_ref()?.get(&input)
    }

    /// The share of an input's `file_rows` rows that the pass takes, from zero to one.
    pub(super) fn share_of(&self, input: usize, file_rows: u64) -> f64 {
        let Some(rows) = &self.rows else {
            return 1.0;
        };
        let taken = rows.get(&input).map_or(0, RoaringTreemap::len);
        taken as f64 / file_rows.max(1) as f64
    }
}
