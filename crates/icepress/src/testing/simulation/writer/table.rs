//! The table's first metadata file, and the way that its rows are partitioned.

use std::collections::BTreeMap;

use serde_json::json;

use crate::spec::partition::Partition;
use crate::spec::value::Value;
use crate::testing::simulation::jobs::CHECKPOINT_AGE_MS;
use crate::testing::simulation::lifecycle_rules::DAY;
use crate::testing::simulation::reader::ID;
use crate::testing::simulation::world::{TABLE_LOCATION, World};

/// The field id of the `part` column.
pub(super) const PART: i32 = 2;

/// How many values the `part` column takes.
const PARTS: i64 = 3;

/// The id of the partition spec that has no field.
pub(super) const UNPARTITIONED: i32 = 0;
/// The id of the partition spec that is by the `part` column.
pub(super) const BY_PART: i32 = 1;

// The ids of the two sort orders.
const UNSORTED: i32 = 0;
const SORTED_BY_ID: i32 = 1;

/// Creates the table, with no snapshot, and with a random format version, layout and properties.
pub(crate) fn create(world: &World) {
    let mut state = world.state();
    let format_version = state.pick(&[1, 2, 2, 2, 3, 3]);
    let spec_id = state.pick(&[UNPARTITIONED, BY_PART]);
    let sort_order_id = state.pick(&[SORTED_BY_ID, UNSORTED, UNSORTED, UNSORTED]);
    // With these, the writer's tiny, uncompressed row groups are sometimes healthy, and are copied.
    let codec = state.pick(&["uncompressed", "uncompressed", "zstd"]);
    let row_group_bytes = state.pick(&["800", "134217728", "134217728"]);
    let deletes_old_metadata = state.one_in(2);
    let previous_versions = state.pick(&["2", "100"]);

    let mut fields = vec![
        json!({"id": ID, "name": "id", "required": true, "type": "long"}),
        json!({"id": PART, "name": "part", "required": false, "type": "int"}),
        json!({"id": 3, "name": "text", "required": false, "type": "string"}),
        json!({"id": 4, "name": "c4", "required": false, "type": "int"}),
    ];
    if state.has_lifecycle {
        fields.insert(
            3,
            json!({"id": DAY, "name": "day", "required": false, "type": "date"}),
        );
    }
    let partition_field = json!({
        "name": "part",
        "transform": "identity",
        "source-id": PART,
        "field-id": 1000,
    });
    let sort_field = json!({
        "source-id": ID,
        "transform": "identity",
        "direction": "asc",
        "null-order": "nulls-first",
    });
    let metadata = json!({
        "format-version": format_version,
        "table-uuid": "00000000-0000-4000-8000-000000000000",
        "location": TABLE_LOCATION,
        "last-sequence-number": 0,
        "next-row-id": 0,
        "last-updated-ms": state.now_ms,
        "last-column-id": fields.len(),
        "current-schema-id": 0,
        "schemas": [{"type": "struct", "schema-id": 0, "fields": fields}],
        "default-spec-id": spec_id,
        "partition-specs": [
            {"spec-id": UNPARTITIONED, "fields": []},
            {"spec-id": BY_PART, "fields": [partition_field]},
        ],
        "default-sort-order-id": sort_order_id,
        "sort-orders": [
            {"order-id": UNSORTED, "fields": []},
            {"order-id": SORTED_BY_ID, "fields": [sort_field]},
        ],
        "properties": {
            "history.expire.max-snapshot-age-ms": "86400000",
            "icepress.flink-checkpoint-age": format!("{CHECKPOINT_AGE_MS}ms"),
            "write.parquet.compression-codec": codec,
            "write.parquet.row-group-size-bytes": row_group_bytes,
            "write.metadata.delete-after-commit.enabled": deletes_old_metadata.to_string(),
            "write.metadata.previous-versions-max": previous_versions,
        },
    });

    let location = format!("{TABLE_LOCATION}/metadata/00000-first.metadata.json");
    state.put(&location, metadata.to_string().into());
    state.swap("", &location);
}

/// The value of the `part` column in the row that has this id.
pub(super) fn part_of(id: i64) -> i64 {
    id % PARTS
}

/// Groups the ids of rows by the partition that one of the two specs puts them in.
pub(super) fn by_partition(ids: &[i64], spec_id: i32) -> BTreeMap<Partition, Vec<i64>> {
    let mut partitions = BTreeMap::<Partition, Vec<i64>>::new();
    for &id in ids {
        let mut values = Vec::new();
        if spec_id == BY_PART {
            let part = part_of(id) as i32;
            values.push(Some(Value(part.to_le_bytes().into())));
        }
        let partition = Partition { spec_id, values };
        partitions.entry(partition).or_default().push(id);
    }
    partitions
}
