//! Estimates what a run costs on the stack.
//!
//! This is a model. Its prices are those of us-east-1, in US dollars, and nothing here has been
//! billed.

use crate::report::{CleanupReport, Report};

const PRICE_PER_GB_SECOND: f64 = 0.000_016_666_7;
/// The template's default size of a function.
const FUNCTION_MEMORY_MB: f64 = 3008.0;
/// The price of one second of an x86 function of the default size.
const PRICE_PER_SECOND: f64 = PRICE_PER_GB_SECOND * FUNCTION_MEMORY_MB / 1024.0;
const PRICE_PER_GET: f64 = 0.000_000_4;
/// A listing costs as much as a PUT.
const PRICE_PER_PUT: f64 = 0.000_005;
/// The price of one transition of the state machine.
const PRICE_PER_TRANSITION: f64 = 0.000_025;
const PRICE_PER_ATHENA_BYTE: f64 = 5e-12;

// What every run uses, even with nothing to do.
const SECONDS_PER_RUN: f64 = 3.0;
const TRANSITIONS_PER_RUN: f64 = 12.0;
const GETS_PER_RUN: f64 = 20.0;
const PUTS_PER_RUN: f64 = 8.0;
/// Admission, planning, the commit and the clean-up each look in five folders for another owner.
const OWNER_LISTINGS_PER_RUN: f64 = 20.0;

// What a compaction uses.
/// The network limits the speed of bin-packing.
const BINPACK_BYTES_PER_SECOND: f64 = 60e6;
/// The processor limits the speed of sorting.
const SORT_BYTES_PER_SECOND: f64 = 12e6;
const SECONDS_PER_INPUT_FILE: f64 = 0.002;
const BYTES_PER_UPLOAD_PART: f64 = 8e6;
const PUTS_PER_OUTPUT_FILE_OR_CHUNK: f64 = 2.0;
const TRANSITIONS_PER_CHUNK: f64 = 4.0;

// What a clean-up uses. It lists and deletes objects in batches.
const OBJECTS_PER_BATCH: f64 = 1000.0;
const SECONDS_PER_BATCH: f64 = 0.5;
const GETS_PER_EXPIRED_SNAPSHOT: f64 = 2.0;

/// Estimates the cost of a run in US dollars, to six decimal places. What EMR costs is not known,
/// and is left out.
pub(super) fn of_run<'a>(
    compaction: Option<&Report>,
    cleanups: impl Iterator<Item = &'a CleanupReport>,
) -> f64 {
    let fixed_cost = SECONDS_PER_RUN * PRICE_PER_SECOND
        + TRANSITIONS_PER_RUN * PRICE_PER_TRANSITION
        + GETS_PER_RUN * PRICE_PER_GET
        + PUTS_PER_RUN * PRICE_PER_PUT
        + OWNER_LISTINGS_PER_RUN * PRICE_PER_PUT;
    let compaction_cost = compaction.map_or(0.0, of_compaction);
    let cleanup_cost: f64 = cleanups.map(of_cleanup).sum();

    let total = fixed_cost + compaction_cost + cleanup_cost;
    (total * 1e6).round() / 1e6
}

fn of_compaction(report: &Report) -> f64 {
    if let Some(job) = &report.job {
        return job.bytes_scanned as f64 * PRICE_PER_ATHENA_BYTE;
    }

    let input_files = report.files_rewritten as f64;
    let input_bytes = report.bytes_rewritten as f64;
    let is_sorted = report.overlap_before.is_some();
    let bytes_per_second = if is_sorted {
        SORT_BYTES_PER_SECOND
    } else {
        BINPACK_BYTES_PER_SECOND
    };

    let seconds = input_bytes / bytes_per_second + input_files * SECONDS_PER_INPUT_FILE;
    let puts = input_bytes / BYTES_PER_UPLOAD_PART
        + PUTS_PER_OUTPUT_FILE_OR_CHUNK * (report.files_written + report.chunks) as f64;
    let transitions = report.chunks as f64 * TRANSITIONS_PER_CHUNK;

    seconds * PRICE_PER_SECOND
        + input_files * PRICE_PER_GET
        + puts * PRICE_PER_PUT
        + transitions * PRICE_PER_TRANSITION
}

fn of_cleanup(report: &CleanupReport) -> f64 {
    let batches = (report.objects_listed + report.files_deleted) as f64 / OBJECTS_PER_BATCH;
    let price_per_batch = PRICE_PER_PUT + SECONDS_PER_BATCH * PRICE_PER_SECOND;
    let gets = report.snapshots_expired as f64 * GETS_PER_EXPIRED_SNAPSHOT;

    batches * price_per_batch + gets * PRICE_PER_GET
}
