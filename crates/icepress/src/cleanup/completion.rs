//! How far a piece of clean-up came before the deadline.

/// Whether a piece of work that stops at the context's deadline came to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "no file may be deleted on the strength of work that is not complete"]
pub(super) enum Completion {
    Complete,
    /// Some of the work is left. Another call goes on from where this one stopped.
    DeadlineCameFirst,
}
