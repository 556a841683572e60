//! Adds up what has arrived in a table, what its runs have written, and what they have cost.

use serde::{Deserialize, Serialize};

use super::judgement::RunRecord;
use crate::report::inspection::RecentRuns;

const HOUR_MS: i64 = 3_600_000;
const DAY_MS: i64 = 24 * HOUR_MS;
const DAYS_IN_MONTH: i64 = 30;

/// The totals of each of the last thirty days. This is a stored format.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::maintenance) struct Ledger {
    /// When the table's first run of `maintain` started. That meets a backlog, and is not counted.
    opened_ms: Option<i64>,
    days: Vec<Day>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Day {
    /// The number of days since 1970, in UTC.
    number: i64,
    runs: u64,
    bytes_arrived: u64,
    bytes_written: u64,
    cost_usd: f64,
}

impl Ledger {
    pub(super) fn is_open(&self) -> bool {
        self.opened_ms.is_some()
    }

    pub(super) fn add(&mut self, run: &RunRecord, now_ms: i64) {
        if self.opened_ms.is_none() {
            self.opened_ms = Some(run.started_ms);
            return;
        }

        let today = now_ms / DAY_MS;
        self.days.retain(|day| day.is_in_month_until(today));
        let mut day = self
            .days
            .pop_if(|day| day.number == today)
            .unwrap_or_default();
        day.number = today;
        day.runs += 1;
        day.bytes_arrived = day.bytes_arrived.saturating_add(run.bytes_arrived);
        day.bytes_written = day.bytes_written.saturating_add(run.bytes_written);
        day.cost_usd += run.estimated_cost_usd;
        self.days.push(day);
    }

    /// The totals of the thirty days up to `now_ms`, and what a month at that rate costs.
    pub(in crate::maintenance) fn recent_runs(&self, now_ms: i64) -> RecentRuns {
        let today = now_ms / DAY_MS;
        let mut recent = RecentRuns::default();
        let mut cost_usd = 0.0;
        for day in self.days.iter().filter(|day| day.is_in_month_until(today)) {
            recent.runs += day.runs;
            recent.bytes_arrived = recent.bytes_arrived.saturating_add(day.bytes_arrived);
            recent.bytes_written = recent.bytes_written.saturating_add(day.bytes_written);
            cost_usd += day.cost_usd;
        }
        let Some(opened_ms) = self.opened_ms.filter(|_| recent.runs > 0) else {
            return recent;
        };

        let since_ms = opened_ms.max((today - DAYS_IN_MONTH + 1) * DAY_MS);
        // A few runs in quick succession are taken to stand for an hour each.
        let least_span_ms = recent.runs.min(24) as i64 * HOUR_MS;
        let span_ms = least_span_ms.max(now_ms - since_ms);
        let monthly_cost = cost_usd * (DAYS_IN_MONTH * DAY_MS) as f64 / span_ms as f64;

        recent.since_ms = Some(since_ms);
        recent.estimated_monthly_cost_usd = Some((monthly_cost * 1e4).round() / 1e4);
        if recent.bytes_arrived > 0 {
            let ratio = recent.bytes_written as f64 / recent.bytes_arrived as f64;
            recent.write_ratio = Some((ratio * 100.0).round() / 100.0);
        }
        recent
    }
}

impl Day {
    fn is_in_month_until(&self, today: i64) -> bool {
        self.number > today - DAYS_IN_MONTH
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const START_MS: i64 = 20_000 * DAY_MS;

    /// A ledger of hourly runs that each cost a cent, after a first that cost a dollar.
    fn after_hours(hours: i64) -> Ledger {
        let mut ledger = Ledger::default();
        for hour in 0..=hours {
            let now_ms = START_MS + hour * HOUR_MS;
            let run = json!({
                "table": "db.t", "run": "", "trigger": "", "status": "done", "message": "",
                "started_ms": now_ms, "duration_ms": 0, "files_compacted": 0, "bytes_compacted": 0,
                "files_deleted": 0, "bytes_deleted": 0, "bytes_arrived": 100, "bytes_written": 350,
                "estimated_cost_usd": if hour == 0 { 1.0 } else { 0.01 },
            });
            ledger.add(&serde_json::from_value(run).unwrap(), now_ms);
        }
        ledger
    }

    #[test]
    fn the_first_run_does_not_count() {
        let recent = after_hours(0).recent_runs(START_MS);
        assert_eq!(recent.runs, 0);
        assert_eq!(recent.write_ratio, None);
        assert_eq!(recent.estimated_monthly_cost_usd, None);
    }

    #[test]
    fn a_month_is_estimated_at_the_rate_so_far() {
        let recent = after_hours(48).recent_runs(START_MS + 48 * HOUR_MS);
        assert_eq!(recent.bytes_arrived, 4800);
        assert_eq!(recent.write_ratio, Some(3.5));
        assert_eq!(recent.estimated_monthly_cost_usd, Some(7.2));

        let after_a_pause = after_hours(48).recent_runs(START_MS + 96 * HOUR_MS);
        assert_eq!(after_a_pause.estimated_monthly_cost_usd, Some(3.6));
    }

    #[test]
    fn only_thirty_days_are_kept() {
        let ledger = after_hours(100 * 24 - 1);
        assert_eq!(ledger.days.len(), 30);

        let recent = ledger.recent_runs(START_MS + 100 * DAY_MS - 1);
        assert_eq!(recent.runs, 720);
        assert_eq!(recent.estimated_monthly_cost_usd, Some(7.2));
    }
}
