//! One run of maintenance on one table, from its admission to its record in the history.
//!
//! - [`Run`] decides. It is a state machine with no I/O, which says which [`Step`] is next and is
//!   told how each ended. It knows about rounds, remaining work, the choice of engine, and the
//!   rule that no clean-up follows a failed compaction.
//! - [`StepRunner`] does. It has the I/O of the steps that every driver takes in the same way.
//! - A *driver* loops over the two. [`in_process`] is the driver of the command line and of the
//!   libraries. On the stack, each invocation of a function takes one turn, and the `Run` travels
//!   between them as JSON. The simulation does both.
//!
//! [`cleanup_steps`] lists what a run does after compacting.

mod cleanup_steps;
mod in_process;
mod state_machine;
mod step_runner;
#[cfg(test)]
mod tests;

pub use in_process::{ExternalEngines, NoExternalEngines, report_of_no_run};
pub use state_machine::{CleanupProgress, CleanupStatus, Run, Step};
pub use step_runner::{StepRunner, Verdict};
