//! The records that the steps of a compaction hand to each other.
//!
//! - `settings`, `purpose` and [`order`] say what was asked for, with every default filled in.
//! - `plan` and `chunk` are what planning makes, and `place` says how far a plan got.
//! - `result` is what a rewrite makes of a chunk, and `output_name` names its new files.
//! - `plan_folder` says where each record lies in a plan's folder.
//!
//! All of them are stored, and a later release must read what an earlier one wrote. So no field,
//! variant or file name here may change.

mod chunk;
pub(crate) mod order;
mod output_name;
mod place;
mod plan;
mod plan_folder;
mod purpose;
mod result;
mod settings;

pub(crate) use chunk::{ChunkTask, Input, Rewrite, WHOLE_FETCH_FOR_KEYS_BYTES};
pub(crate) use output_name::{OutputName, Sorted};
pub(crate) use place::Place;
pub(crate) use plan::{ChunkSummary, Conversion, FollowUp, PlanHeader};
pub(crate) use plan_folder::PlanFolder;
pub(crate) use purpose::Purpose;
pub(crate) use result::{Cursor, InputRows, Kept, Origin, Output, Part, RowMap, Unwritten};
pub(crate) use settings::{Settings, Tiers};
