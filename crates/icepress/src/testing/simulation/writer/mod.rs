//! A writer that is always right: each change is made against the newest snapshot, in one instant.
//!
//! - [`table`] creates the table.
//! - [`row_change`] chooses rows to add and to delete, [`parquet_file`] encodes them, and
//!   [`snapshot`] stores the files and commits them.
//! - [`metadata_change`] changes the schema, the partition spec or a ref.
//!
//! The writer meets no fault. It tells the judge which rows each of its snapshots holds.

mod metadata_change;
mod parquet_file;
mod row_change;
mod snapshot;
mod table;

use super::world::{MINUTE_MS, World};
use metadata_change::MetadataChange;
use row_change::RowChange;
pub(super) use table::create;

/// How many changes the writer makes for each run of a maintainer.
const CHANGES_PER_RUN: u64 = 5;

/// The changes that the writer draws from. One that is listed twice is twice as likely.
const CHANGES: [Change; 12] = [
    Change::Rows(RowChange::Append),
    Change::Rows(RowChange::Append),
    Change::Rows(RowChange::Append),
    Change::Rows(RowChange::Upsert),
    Change::Rows(RowChange::Upsert),
    Change::Rows(RowChange::Delete),
    Change::Rows(RowChange::Delete),
    Change::Rows(RowChange::Overwrite),
    Change::Metadata(MetadataChange::Schema),
    Change::Metadata(MetadataChange::Spec),
    Change::Metadata(MetadataChange::Tag),
    Change::Metadata(MetadataChange::Rollback),
];

#[derive(Clone, Copy)]
enum Change {
    Rows(RowChange),
    Metadata(MetadataChange),
}

impl Change {
    /// What the history calls the change.
    fn name(self) -> &'static str {
        match self {
            Self::Rows(RowChange::Append) => "append",
            Self::Rows(RowChange::Upsert) => "upsert",
            Self::Rows(RowChange::Delete) => "delete",
            Self::Rows(RowChange::Overwrite) => "overwrite",
            Self::Metadata(MetadataChange::Schema) => "schema",
            Self::Metadata(MetadataChange::Spec) => "spec",
            Self::Metadata(MetadataChange::Tag) => "tag",
            Self::Metadata(MetadataChange::Rollback) => "rollback",
        }
    }
}

/// Commits random changes, with pauses between them. Stops early after a violation.
pub(super) async fn run(world: &World) {
    let changes = CHANGES_PER_RUN * world.state().runs;
    for _ in 0..changes {
        let turns = world.state().pick(&[2, 30, 150, 400]);
        world.yield_turns(turns).await;

        let change = begin_change(world);
        if world.state().violation.is_some() {
            return;
        }
        match change {
            Change::Rows(change) => change.commit(world),
            Change::Metadata(change) => change.commit(&mut world.state()),
        }
    }
}

/// Draws the next change, and notes it a minute later. Half of the time the pending swaps of
/// maintainers arrive before it.
fn begin_change(world: &World) -> Change {
    let mut state = world.state();
    if state.one_in(2) {
        state.land_swaps();
    }

    let change = state.pick(&CHANGES);
    state.now_ms += MINUTE_MS;
    state.note(format!("writer {}", change.name()));
    change
}
