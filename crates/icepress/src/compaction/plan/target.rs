//! The files of a rewrite that is no compaction.

use std::collections::HashSet;

use crate::compaction::model::Purpose;

/// What a caller wants rewritten, in the place of what the rules of compaction would choose.
pub(crate) struct Target {
    pub purpose: Purpose,
    /// The data files to rewrite. Those that are no longer live are passed over.
    pub paths: HashSet<String>,
}
