//! The steps that follow a run's compaction.

use crate::cleanup::{CleanupStep, ExpireSnapshots, RemoveOrphans, RewriteManifests};
use crate::report::CleanupReports;

/// Every step of clean-up, in the order in which a run takes them. The reports, the history, the
/// command line, the stack and the bindings all follow this list, and that of the lifecycle steps.
///
/// Merging manifests leaves old ones for expiry to free, and expiry leaves less for orphan removal
/// to read.
pub(super) const CLEANUP_STEPS: &[&dyn CleanupStep] =
    &[&RewriteManifests, &ExpireSnapshots, &RemoveOrphans];

/// The reports of a run that has reached none of the steps.
pub(super) fn no_reports_yet() -> CleanupReports {
    CleanupReports::before(CLEANUP_STEPS.iter().map(|step| step.name()))
}
