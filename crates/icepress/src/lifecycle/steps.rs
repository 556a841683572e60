//! The list of the steps, and the way to take one alone.

use super::erase::Erase;
use super::expire_rows::ExpireRows;
use super::recompress::Recompress;
use super::statistics::Statistics;
use super::tag::Tag;
use crate::cleanup::{Cleanup, CleanupStep};
use crate::report::CleanupReport;

/// The steps in the order in which a run takes those that are switched on, after its clean-up.
///
/// Clean-up goes first, so that it never waits for a long rewrite, and an erasure's report tells of
/// what it has freed. A restore point follows the steps that remove rows, so that it does not keep
/// them. The steps that have no deadline to meet come last.
pub(crate) const LIFECYCLE_STEPS: &[&dyn CleanupStep] =
    &[&ExpireRows, &Erase, &Tag, &Recompress, &Statistics];

impl Cleanup<'_> {
    /// Removes the rows that are past their retention.
    pub async fn expire_rows(&self) -> CleanupReport {
        self.run_alone(&ExpireRows).await
    }

    /// Rewrites the files that hold deleted rows, and reports where those are still stored.
    pub async fn erase(&self) -> CleanupReport {
        self.run_alone(&Erase).await
    }

    /// Makes the restore points that are due.
    pub async fn tag(&self) -> CleanupReport {
        self.run_alone(&Tag).await
    }

    /// Compresses quiet partitions harder.
    pub async fn recompress(&self) -> CleanupReport {
        self.run_alone(&Recompress).await
    }

    /// Counts each column's distinct values.
    pub async fn statistics(&self) -> CleanupReport {
        self.run_alone(&Statistics).await
    }
}
