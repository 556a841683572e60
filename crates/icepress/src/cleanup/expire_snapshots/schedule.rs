//! Decides whether an unattended run expires snapshots, or leaves them to a later one.
//!
//! An expiry takes a commit, a listing of the catalog and a dozen writes, however little it frees.

use super::progress::Checkpoint;
use crate::cleanup::retention::{Retention, Selection};
use crate::cleanup::work::Work;
use crate::options::defaults;
use crate::runtime::error::Result;
use crate::runtime::units::count_of;
use crate::spec::metadata::TableMetadata;

/// To store this much for half a day costs about what the requests of an expiry do.
const WORTHWHILE_BYTES: u64 = 1 << 30;
/// This many snapshots make the metadata file, which every commit writes, a megabyte larger.
const WORTHWHILE_SNAPSHOTS: usize = 1000;

/// Why the snapshots that may expire are left for now, as a sentence, if they are.
pub(super) fn reason_to_put_off(
    work: &Work<'_>,
    checkpoint: &Checkpoint,
) -> Result<Option<String>> {
    let Some(last_expiry_ms) = checkpoint.last_expiry_ms else {
        return Ok(None);
    };
    let table = &work.table;
    let now_ms = work.context.now_ms();
    let retention = Retention::new(table, &work.options, now_ms)?;

    // Whoever keeps little history does not want it kept many times longer.
    let interval = work.options.expiry_interval;
    let interval_ms = interval.unwrap_or(defaults::EXPIRY_INTERVAL).as_millis() as i64;
    let interval_ms = interval_ms.min(retention.age_ms());
    // The wait is short of the interval, so that a run which comes once an interval never misses.
    let wait_ms = interval_ms / 10 * 9;
    if !(0..wait_ms).contains(&(now_ms - last_expiry_ms)) {
        return Ok(None);
    }

    let selection = retention.select(table);
    let count = selection.snapshot_ids.len();
    let is_worthwhile =
        count >= WORTHWHILE_SNAPSHOTS || bytes_freed(table, &selection) >= WORTHWHILE_BYTES;
    if count == 0 || is_worthwhile {
        return Ok(None);
    }

    // A shorter retention, or a tag that was dropped, takes effect at once.
    let earlier = Retention::new(table, &work.options, now_ms - interval_ms)?;
    if !earlier.select(table).snapshot_ids.is_empty() {
        return Ok(None);
    }
    let snapshots = count_of(count as u64, "snapshot");
    Ok(Some(format!(
        "Expiring {snapshots} would free little, and is put off (expiry-interval)."
    )))
}

/// About how many bytes an expiry frees: those that the children of its snapshots removed.
fn bytes_freed(table: &TableMetadata, selection: &Selection) -> u64 {
    let children = table.children_of(&selection.snapshot_ids).into_iter();
    let sizes = children.filter_map(|child| child.summary_entry("removed-files-size"));
    let sizes = sizes.filter_map(|text| text.parse().ok());
    sizes.fold(0, u64::saturating_add)
}
