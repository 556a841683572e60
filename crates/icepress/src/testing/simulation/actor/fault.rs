//! What can go wrong with any call to the store or the catalog.

use crate::runtime::error::ErrorKind;
use crate::testing::simulation::world::State;

/// However risky a call is, no more than one in this many meets a fault.
const WORST_ODDS: u64 = 3;

/// A fault that one call meets. The history shows its `Debug` form, and tests search for that.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    /// The request is refused, or throttled.
    Error(ErrorKind),
    /// The request is carried out, and the caller is told that it failed.
    LostReply,
    /// The process dies, before or after the request is carried out.
    Crash { has_landed: bool },
    /// The process is held up for minutes.
    Stall,
}

impl Fault {
    /// Draws the fault, if any, of a call that is `risk` times as likely as others to meet one.
    pub(super) fn draw(state: &mut State, risk: u64) -> Option<Self> {
        let has_landed = state.one_in(2);
        if !state.has_faults() {
            return None;
        }

        let odds = (state.fault_odds / risk).max(WORST_ODDS);
        if !state.one_in(odds) {
            return None;
        }

        Some(state.pick(&[
            Self::Error(ErrorKind::Transient),
            Self::Error(ErrorKind::Transient),
            Self::Error(ErrorKind::AccessDenied),
            Self::LostReply,
            Self::LostReply,
            Self::Crash { has_landed },
            Self::Stall,
        ]))
    }
}
