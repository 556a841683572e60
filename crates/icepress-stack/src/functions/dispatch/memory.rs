//! What dispatch remembers from one pass to the next. Losing it costs only some reads.

use std::collections::BTreeMap;

use icepress::maintenance::{Due, TableKey, Trigger};
use serde::{Deserialize, Serialize};

pub(super) const FILE: &str = "dispatch/memory.json";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Memory {
    /// A hash of the policy under which the tables were judged.
    pub policy: u64,
    pub tables: BTreeMap<String, Watched>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Watched {
    pub key: Option<TableKey>,
    /// The metadata file at which a sweep found nothing to do, and when.
    pub settled: Option<(String, i64)>,
    /// Why it is to be looked at, and from when on.
    pub look: Option<(Trigger, i64)>,
    /// It is waiting for a place to run.
    pub due: Option<(Trigger, Due)>,
    pub running: Option<Running>,
    /// Since when it has been due without a run that succeeded.
    pub due_since_ms: Option<i64>,
    /// The executions that have been started for it.
    pub starts: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Running {
    pub execution: String,
    pub occasion: Trigger,
    pub trigger: String,
    pub started_ms: i64,
    /// The functions that it may use at once.
    pub width: u64,
}

impl Watched {
    /// Has it looked at in this pass. A sweep outweighs a notice, and the first notice is the one that counts.
    pub(super) fn look_now(&mut self, occasion: Trigger) {
        let occasion = match (self.look, occasion) {
            (Some((earlier, _)), Trigger::Notice(_)) => earlier,
            _ => occasion,
        };
        self.look = Some((occasion, 0));
    }
}
