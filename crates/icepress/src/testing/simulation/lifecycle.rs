//! What a simulation adds when its maintainers also take the lifecycle steps.
//!
//! The table then has a column of dates, by which rows expire. The options that are drawn here
//! must agree with the ages in [`lifecycle_rules`](super::lifecycle_rules).

use super::world::{DAY_MS, State};
use crate::options::Options;
use crate::report::CleanupReports;
use crate::report::steps::ErasureState;
use crate::spec::metadata::MAIN;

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

/// If a run on a quiet table says that all is erased, the branch's history has no row that its head
/// lacks.
pub(super) fn check_erasure(state: &mut State, reports: &CleanupReports) {
    let Some(erasure) = reports.get("erase").and_then(|it| it.erasure.as_ref()) else {
        return;
    };
    let table = state.table();
    let Some(head) = table.head(MAIN).unwrap() else {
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
