//! A task's way to reach the shared state, and to let other tasks and time go ahead.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::RwLock;

use super::state::State;
use super::time::MINUTE_MS;

/// A handle on the shared state. Every clone reaches the same state.
#[derive(Clone)]
pub(crate) struct World {
    state: Arc<Mutex<State>>,
    /// Each step of maintenance holds this lock for reading. No step lasts for days, so
    /// [`World::leap`] takes it for writing, and the clock jumps only between steps.
    pub steps: Arc<RwLock<()>>,
}

impl World {
    /// Makes an empty world. `verifies` overrides the maintainers' choice of the `verify` option.
    pub(crate) fn new(seed: u64, verifies: Option<bool>) -> Self {
        Self {
            state: Arc::new(Mutex::new(State::new(seed, verifies))),
            steps: Arc::default(),
        }
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Lets the other tasks take a random number of turns, which is less than `limit`.
    pub(crate) async fn yield_turns(&self, limit: u64) {
        let turns = self.state().below(limit);
        for _ in 0..turns {
            tokio::task::yield_now().await;
        }
    }

    /// Waits until no step is running, lets the pending swaps arrive, and moves the clock forward.
    pub(crate) async fn advance_clock(&self, time_ms: i64) {
        let _no_step_runs = self.steps.write().await;

        let mut state = self.state();
        state.land_swaps();
        state.now_ms += time_ms;
        state.note(format!("{} minutes pass", time_ms / MINUTE_MS));
    }
}
