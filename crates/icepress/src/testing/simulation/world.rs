//! The state that everyone shares: objects, the catalog's pointer, the clock and the dice.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use tokio::sync::RwLock;

use super::judge::Judge;
use crate::spec::metadata::TableMetadata;

pub(super) const HOME: &str = "sim://lake/t";
pub(super) const MINUTE_MS: i64 = 60_000;
pub(super) const DAY_MS: i64 = 24 * 60 * MINUTE_MS;

#[derive(Clone)]
pub(super) struct World {
    state: Arc<Mutex<State>>,
    /// Steps share this. No step lasts for days, so the clock leaps only when it has it alone.
    pub steps: Arc<RwLock<()>>,
}

/// Each object's content, and when it was written.
pub(super) type Objects = BTreeMap<String, (Bytes, i64)>;

#[derive(Default)]
pub(super) struct State {
    pub objects: Objects,
    pub pointer: String,
    /// Swaps whose callers have given up, and that are still on their way.
    pub swaps_in_flight: Vec<(String, String)>,
    pub now_ms: i64,
    /// Whether calls take no time, so that two runs see the table at one age.
    pub is_clock_stopped: bool,
    /// One call in so many meets a fault. Zero means that none does.
    pub fault_odds: u64,
    /// The length of the story: how often each maintainer runs.
    pub runs: u64,
    pub tally: Tally,
    pub judge: Judge,
    pub history: Vec<String>,
    /// Every object that there has ever been.
    pub written: Vec<(String, Bytes)>,
    pub verifies: Option<bool>,
    pub violation: Option<String>,
    dice: u64,
}

/// How much has happened.
#[derive(Debug, Default)]
pub(super) struct Tally {
    pub calls: u64,
    pub faults: u64,
    pub commits: u64,
    pub deletes: u64,
}

impl World {
    pub(super) fn new(seed: u64, verifies: Option<bool>) -> Self {
        let mut state = State {
            dice: seed,
            verifies,
            now_ms: 20_000 * DAY_MS,
            ..State::default()
        };
        state.fault_odds = state.pick(&[15, 40, 120, 500]);
        state.runs = state.pick(&[2, 2, 3, 5]);
        Self {
            state: Arc::new(Mutex::new(state)),
            steps: Arc::default(),
        }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Lets others take fewer than so many turns.
    pub(super) async fn dawdle(&self, turns: u64) {
        let turns = self.state().below(turns);
        for _ in 0..turns {
            tokio::task::yield_now().await;
        }
    }

    pub(super) async fn leap(&self, time_ms: i64) {
        let _alone = self.steps.write().await;
        let mut state = self.state();
        state.land_swaps();
        state.now_ms += time_ms;
        state.note(format!("{} minutes pass", time_ms / MINUTE_MS));
    }
}

impl Tally {
    pub(super) fn add(&mut self, more: &Self) {
        self.calls += more.calls;
        self.faults += more.faults;
        self.commits += more.commits;
        self.deletes += more.deletes;
    }
}

impl State {
    pub(super) fn roll(&mut self) -> u64 {
        self.dice = twox_hash::XxHash64::oneshot(self.dice, b"next");
        self.dice
    }

    pub(super) fn below(&mut self, limit: u64) -> u64 {
        self.roll() % limit
    }

    pub(super) fn one_in(&mut self, odds: u64) -> bool {
        self.below(odds) == 0
    }

    pub(super) fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize].clone()
    }

    pub(super) fn spend(&mut self, time_ms: i64) {
        if !self.is_clock_stopped {
            self.now_ms += time_ms;
        }
    }

    pub(super) fn note(&mut self, event: String) {
        self.history.push(event);
    }

    pub(super) fn object(&mut self, complaint: Option<String>) {
        if let Some(complaint) = complaint.filter(|_| self.violation.is_none()) {
            self.note(format!("VIOLATION: {complaint}"));
            self.violation = Some(complaint);
        }
    }

    pub(super) fn table(&self) -> TableMetadata {
        TableMetadata::parse(&self.pointer, &self.objects[&self.pointer].0).unwrap()
    }

    pub(super) fn put(&mut self, location: &str, content: Bytes) {
        self.written.push((location.to_owned(), content.clone()));
        let old = self
            .objects
            .insert(location.to_owned(), (content.clone(), self.now_ms));
        let has_changed = location.starts_with(HOME) && old.is_some_and(|(old, _)| old != content);
        self.object(has_changed.then(|| format!("{location} was overwritten")));
    }

    pub(super) fn delete(&mut self, location: &str) {
        self.object(
            self.judge
                .needs(location)
                .then(|| format!("{location} was deleted, and the table needs it")),
        );
        let is_being_read = self.judge.queries.are_reading(location, self.now_ms);
        self.object(is_being_read.then(|| format!("{location} was deleted under a query")));
        self.tally.deletes +=
            u64::from(self.objects.remove(location).is_some() && location.starts_with(HOME));
    }

    pub(super) fn swap(&mut self, base: &str, new: &str) -> bool {
        let moves = self.pointer == base;
        if moves {
            self.pointer = new.to_owned();
            self.tally.commits += 1;
            let verdict = self
                .violation
                .is_none()
                .then(|| self.judge.commit(&self.objects, new, self.now_ms));
            self.object(verdict.and_then(Result::err));
        }
        moves
    }

    pub(super) fn land_swaps(&mut self) {
        for (base, new) in std::mem::take(&mut self.swaps_in_flight) {
            let moved = self.swap(&base, &new);
            self.note(format!("the late swap to {new} arrives; it lands: {moved}"));
        }
    }
}
