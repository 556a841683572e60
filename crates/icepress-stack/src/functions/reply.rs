//! The words in a function's reply on which the state machine chooses its way.

use icepress::maintenance::Step;
use serde::Serialize;

/// How far a function has come with its work.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Progress {
    Done,
    /// Another engine is at work, and is to be asked again after a wait.
    Waiting,
    MoreRunsNeeded,
}

/// The state that the state machine is to go to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Next {
    Plan,
    Rewrite,
    /// This skips the rewrite, for a plan that only drops delete files.
    Commit,
    Vacuum,
    Finish,
}

impl From<Step> for Next {
    fn from(step: Step) -> Self {
        match step {
            Step::Admit | Step::Plan | Step::PrepareStatement => Self::Plan,
            Step::RewriteAndCommit => Self::Rewrite,
            Step::CompactExternally | Step::CleanUp | Step::CleanUpExternally => Self::Vacuum,
            Step::Finish => Self::Finish,
        }
    }
}
