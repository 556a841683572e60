//! What a run costs on the stack, by a model. Prices are those of us-east-1, and nothing here has been billed.

use crate::report::{CleanupReport, Report};

/// A second of an x86 function of the template's default size.
const SECOND: f64 = 0.000_016_666_7 * 3008.0 / 1024.0;
const GET: f64 = 0.000_000_4;
/// A listing costs the same.
const PUT: f64 = 0.000_005;
const TRANSITION: f64 = 0.000_025;
const ATHENA_BYTE: f64 = 5e-12;
/// Bytes a second. The network limits the first, and the processor the second.
const PACKING_SPEED: f64 = 60e6;
const SORTING_SPEED: f64 = 12e6;
const PART_BYTES: f64 = 8e6;
/// Admission, planning, the commit and the clean-up each look in five folders for another owner.
const OWNER_LISTINGS: f64 = 20.0;

/// In US dollars. What EMR costs is not known, and is left out.
pub(super) fn of_run<'a>(
    compaction: Option<&Report>,
    cleanups: impl Iterator<Item = &'a CleanupReport>,
) -> f64 {
    let fixed = 3.0 * SECOND + 12.0 * TRANSITION + 20.0 * GET + 8.0 * PUT + OWNER_LISTINGS * PUT;
    let cleanup = |report: &CleanupReport| {
        (report.objects_listed + report.files_deleted) as f64 / 1000.0 * (PUT + 0.5 * SECOND)
            + report.snapshots_expired as f64 * 2.0 * GET
    };
    let total = fixed + compaction.map_or(0.0, of_compaction) + cleanups.map(cleanup).sum::<f64>();
    (total * 1e6).round() / 1e6
}

fn of_compaction(report: &Report) -> f64 {
    if let Some(job) = &report.job {
        return job.bytes_scanned as f64 * ATHENA_BYTE;
    }
    let (files, bytes) = (report.files_rewritten as f64, report.bytes_rewritten as f64);
    let speed = if report.overlap_before.is_some() {
        SORTING_SPEED
    } else {
        PACKING_SPEED
    };
    let puts = bytes / PART_BYTES + 2.0 * (report.files_written + report.chunks) as f64;
    (bytes / speed + files * 0.002) * SECOND
        + files * GET
        + puts * PUT
        + report.chunks as f64 * 4.0 * TRANSITION
}
