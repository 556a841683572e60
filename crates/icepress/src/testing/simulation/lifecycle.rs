//! What a simulation adds when its maintainers also take the lifecycle steps.
//!
//! The table then has a column of dates, by which rows expire. Row retention is the one reason for
//! which a maintainer's snapshot may lack a row, and its own tags the only refs that it may remove.

use chrono::{DateTime, NaiveDate};

use super::judge::Rows;
use super::reader::LiveRow;
use super::world::{DAY_MS, HOUR_MS, State};
use crate::options::Options;
use crate::report::CleanupReports;
use crate::report::steps::ErasureState;
use crate::spec::metadata::{MAIN, Snapshot, TableMetadata};

/// A seed with this bit set is one of these simulations.
pub(super) const SEED_BIT: u64 = 1 << 62;

/// The field id of the column `day`.
pub(super) const DAY: i32 = 5;

const TTL_DAYS: i64 = 4;
const TAG_DAYS: i64 = 2;
const TAG_PREFIX: &str = "icepress-daily-";

/// Draws the day around which the rows of one commit lie. Some are old when they arrive.
pub(super) fn draw_day(state: &mut State) -> i64 {
    state.now_ms / DAY_MS - state.pick(&[0, 0, 3, 4, 6, 9])
}

/// Switches some of the steps on.
pub(super) fn add_options(state: &mut State, options: &mut Options) {
    let choices: [(&str, &[&str]); 9] = [
        ("row-ttl", &["", "4d", "4d", "4d"]),
        ("row-ttl-column", &["day"]),
        ("row-ttl-from", &["", "clock"]),
        ("row-ttl-lateness", &["", "0s"]),
        ("row-ttl-max-share", &["1"]),
        ("restore-points", &["", "2 daily"]),
        ("erase-within", &["", "1d", "5d"]),
        ("cold-after", &["", "", "1d"]),
        ("statistics", &["", "true"]),
    ];
    for (name, texts) in choices {
        let text = state.pick(texts);
        if !text.is_empty() {
            options.set(name, text).unwrap();
        }
    }
    // Otherwise most files would be merged before they could be dropped whole.
    if state.one_in(2) {
        options.min_input_files = Some(50);
    }
}

/// The rows that a maintainer's snapshot must hold: its parent's, less some that are too old. Only a
/// snapshot whose operation says that it removes rows may lack any.
pub(super) fn rows_after_retention(
    snapshot: &Snapshot,
    parents_rows: &Rows,
    found: &[LiveRow],
    now_ms: i64,
) -> Rows {
    let mut rows = parents_rows.clone();
    if snapshot.only_replaces() {
        return rows;
    }
    // A maintainer's clock is ahead by at most an hour.
    let first_day_in_date = (now_ms + HOUR_MS) / DAY_MS - TTL_DAYS;
    rows.retain(|&id, row| {
        let is_old = row
            .get(&DAY)
            .is_some_and(|day| day.number() < first_day_in_date);
        !is_old || found.iter().any(|live| live.id() == id)
    });
    rows
}

/// Whether a ref is a restore point whose days have passed.
pub(super) fn is_spent_tag(name: &str, now_ms: i64) -> bool {
    let Some(day) = name.strip_prefix(TAG_PREFIX) else {
        return false;
    };
    let day: NaiveDate = day.parse().unwrap();
    now_ms + HOUR_MS >= (i64::from(day.to_epoch_days()) + TAG_DAYS) * DAY_MS
}

/// A maintainer may add only restore points, of the head, that carry their own end.
pub(super) fn check_new_refs(before: &TableMetadata, after: &TableMetadata) -> Result<(), String> {
    for (name, tag) in &after.refs {
        if before.refs.contains_key(name) {
            continue;
        }
        let head = before.head(MAIN).unwrap().unwrap();
        let end_ms = head.timestamp_ms + tag.max_ref_age_ms.unwrap_or(0);
        let day = DateTime::from_timestamp_millis(end_ms - TAG_DAYS * DAY_MS).unwrap();
        let is_right = !tag.is_branch()
            && tag.snapshot_id == head.snapshot_id
            && *name == format!("{TAG_PREFIX}{}", day.date_naive());
        if !is_right {
            return Err(format!("the new ref {name} is {tag:?}"));
        }
    }
    Ok(())
}

/// If a run on a quiet table says that all is erased, the branch's history has no row that its head
/// lacks.
pub(super) fn check_erasure(state: &mut State, reports: &CleanupReports) {
    let erasure = reports.get("erase").and_then(|it| it.erasure.as_ref());
    let table = state.table();
    let (Some(erasure), Some(head)) = (erasure, table.head(MAIN).unwrap()) else {
        return;
    };
    if erasure.state != ErasureState::Erased {
        return;
    }

    state.tally.erasures += 1;
    let heads_rows = state.judge.model[&head.snapshot_id].clone();
    for snapshot in table.ancestry()(head.snapshot_id) {
        let id = snapshot.snapshot_id;
        let rows = &state.judge.model[&id];
        let has_deleted_row = rows.iter().any(|(id, row)| heads_rows.get(id) != Some(row));
        if has_deleted_row || state.judge.stored_rows(id) != rows.len() as u64 {
            state.record_violation(format!("snapshot {id} has a row that is said to be erased"));
        }
    }
}
