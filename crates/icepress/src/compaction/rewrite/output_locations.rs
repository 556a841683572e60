//! Names the files of one attempt, and remembers them so that a failed attempt can delete them.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::compaction::model::OutputName;
use crate::runtime::error::Result;

/// Hands out a new location for each data or delete file that an attempt writes.
pub(super) struct OutputLocations(Mutex<State>);

struct State {
    name: OutputName,
    /// Every location that the attempt has started to write.
    claimed: Vec<String>,
}

impl OutputLocations {
    pub(super) fn new(name: OutputName) -> Self {
        Self(Mutex::new(State {
            name,
            claimed: Vec::new(),
        }))
    }

    /// Gives `locate` a new name without an extension, and notes the location that it makes of it.
    pub(super) fn claim(&self, locate: impl FnOnce(&str) -> Result<String>) -> Result<String> {
        let mut state = self.lock();
        let stem = state.name.stem(state.claimed.len());
        let location = locate(&stem)?;
        state.claimed.push(location.clone());
        Ok(location)
    }

    /// Every location that the attempt has started to write.
    pub(super) fn claimed(&self) -> Vec<String> {
        self.lock().claimed.clone()
    }

    /// Puts the sorted files that are named after this call in an existing family.
    pub(super) fn join_family(&self, family: u32) {
        let mut state = self.lock();
        if let Some(sorted) = &mut state.name.sorted {
            sorted.family = family;
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
