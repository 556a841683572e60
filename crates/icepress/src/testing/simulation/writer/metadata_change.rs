//! The writer's commits that add no snapshot. They edit the metadata file as plain JSON.

use serde_json::{Value as Json, json};

use super::table::{BY_PART, UNPARTITIONED};
use crate::spec::metadata::table_locations::metadata_version;
use crate::spec::metadata::{MAIN, TableMetadata};
use crate::testing::simulation::world::{State, TABLE_LOCATION};

/// How many different names the tags have.
const TAGS: u64 = 3;

/// The schema's first columns, `id`, `part` and `text`, never change. Nor does `day`, which may
/// follow them.
const FIXED_COLUMNS: usize = 3;

#[derive(Clone, Copy)]
pub(super) enum MetadataChange {
    /// Drops, widens or adds a column.
    Schema,
    /// Makes the other partition spec the default.
    Spec,
    /// Puts a tag on some snapshot.
    Tag,
    /// Moves the main branch to some snapshot.
    Rollback,
}

impl MetadataChange {
    /// Commits the change. While the table has no snapshot, a tag or a rollback gives way to a
    /// change of the schema.
    pub(super) fn commit(self, state: &mut State) {
        let base = state.pointer.clone();
        let table = state.table();
        let mut metadata: Json = serde_json::from_slice(&state.objects[&base].content).unwrap();

        match (self, draw_snapshot_id(state, &table)) {
            (Self::Spec, _) => switch_spec(&mut metadata, &table),
            (Self::Tag, Some(snapshot_id)) => {
                let name = format!("tag-{}", state.below(TAGS));
                metadata["refs"][name] = json!({"type": "tag", "snapshot-id": snapshot_id});
            }
            (Self::Rollback, Some(snapshot_id)) => {
                metadata["refs"][MAIN]["snapshot-id"] = snapshot_id.into();
                metadata["current-snapshot-id"] = snapshot_id.into();
            }
            (Self::Schema, _) | (Self::Tag | Self::Rollback, None) => {
                evolve_schema(state, &mut metadata, &table);
            }
        }
        add_to_metadata_log(&mut metadata, &base);

        let version = metadata_version(&base).unwrap() + 1;
        let suffix = state.roll();
        let location = format!("{TABLE_LOCATION}/metadata/{version:05}-{suffix:x}.metadata.json");
        state.put(&location, metadata.to_string().into());
        state.judge.is_writers_turn = true;
        state.swap(&base, &location);
    }
}

fn draw_snapshot_id(state: &mut State, table: &TableMetadata) -> Option<i64> {
    if table.snapshots.is_empty() {
        return None;
    }
    Some(state.pick(&table.snapshots).snapshot_id)
}

fn switch_spec(metadata: &mut Json, table: &TableMetadata) {
    let other_spec_id = if table.config.default_spec_id == BY_PART {
        UNPARTITIONED
    } else {
        BY_PART
    };
    metadata["default-spec-id"] = other_spec_id.into();
}

/// Drops or widens the first column that is not fixed, or adds a column.
fn evolve_schema(state: &mut State, metadata: &mut Json, table: &TableMetadata) {
    // One new number serves as the id of the schema, and of the column if one is added.
    let id = metadata["last-column-id"].as_i64().unwrap() + 1;

    let mut schema = table.config.schemas.current().unwrap().clone();
    let fields = schema["fields"].as_array_mut().unwrap();
    let spare = FIXED_COLUMNS + usize::from(state.has_lifecycle);
    let has_spare_column = fields.len() > spare;
    let choice = state.below(3);
    if choice == 0 && has_spare_column {
        fields.remove(spare);
    } else if choice == 1 && has_spare_column {
        fields[spare]["type"] = "long".into();
    } else {
        fields.push(json!({"id": id, "name": format!("c{id}"), "required": false, "type": "int"}));
    }
    schema["schema-id"] = id.into();

    metadata["current-schema-id"] = id.into();
    metadata["last-column-id"] = id.into();
    metadata["schemas"].as_array_mut().unwrap().push(schema);
}

fn add_to_metadata_log(metadata: &mut Json, base: &str) {
    let entry = json!({"timestamp-ms": metadata["last-updated-ms"], "metadata-file": base});
    match metadata["metadata-log"].as_array_mut() {
        Some(log) => log.push(entry),
        None => metadata["metadata-log"] = json!([entry]),
    }
}
