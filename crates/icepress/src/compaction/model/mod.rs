//! The records that the steps of a compaction hand to each other.
//!
//! All of them are stored, and a later release must read what an earlier one wrote. So no field,
//! variant or file name here may change.

pub(crate) mod order;
mod output_name;
mod plan_folder;
mod records;
mod settings;

pub(crate) use output_name::{OutputName, Sorted};
pub(crate) use records::{
    ChunkSummary, ChunkTask, Cursor, FollowUp, Input, Kept, Origin, Output, Part, PlanHeader,
    Rewrite, RowMap,
};
pub(crate) use settings::Settings;
