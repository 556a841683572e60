"""Changes to a table's metadata that leave its files as they are."""

from collections.abc import Mapping

from tests.bench.shapes.shape import FIELD_IDS, ID, KEY, NEW_SPEC_ID
from tests.bench.table_writer import Record
from tests.support.paths import local_path

SORT_ORDER_ID = 1
# A summary is most of a snapshot's size. These are what Spark records of an empty append.
ENGINE_SUMMARY = {
    "operation": "append",
    "changed-partition-count": "0",
    "engine-name": "spark",
    "engine-version": "4.0.0",
    "iceberg-version": "Apache Iceberg 1.10.0",
}


def add_sort_order(metadata: Record) -> None:
    field = {
        "source-id": FIELD_IDS[KEY],
        "transform": "identity",
        "direction": "asc",
        "null-order": "nulls-first",
    }
    metadata["sort-orders"].append({"order-id": SORT_ORDER_ID, "fields": [field]})
    metadata["default-sort-order-id"] = SORT_ORDER_ID


def add_partition_spec(metadata: Record, buckets: int) -> None:
    metadata["last-partition-id"] += 1
    field = {
        "source-id": FIELD_IDS[ID],
        "field-id": metadata["last-partition-id"],
        "name": "id_bucket",
        "transform": f"bucket[{buckets}]",
    }
    metadata["partition-specs"].append({"spec-id": NEW_SPEC_ID, "fields": [field]})
    metadata["default-spec-id"] = NEW_SPEC_ID


def add_columns_with_defaults(metadata: Record, defaults: Mapping[str, str]) -> None:
    """Upgrades the table to format version 3, which is the first to have defaults."""
    metadata["format-version"] = 3
    metadata["next-row-id"] = 0
    fields = list(metadata["schemas"][-1]["fields"])
    for name, default in defaults.items():
        column = _new_column(metadata, name)
        fields.append(column | {"initial-default": default, "write-default": default})
    _add_schema(metadata, fields)


def add_old_schemas(metadata: Record, count: int) -> None:
    """Each of them had one more column, which has since been dropped."""
    current_id = metadata["current-schema-id"]
    fields = metadata["schemas"][-1]["fields"]
    for number in range(count):
        _add_schema(metadata, [*fields, _new_column(metadata, f"dropped_{number}")])
    metadata["current-schema-id"] = current_id


def add_empty_appends(metadata: Record, count: int) -> None:
    """Each has the current snapshot's manifests, in a list that is a link to the current one."""
    first_list = local_path(metadata["snapshots"][-1]["manifest-list"])
    for _ in range(count):
        parent_id = metadata["current-snapshot-id"]
        number = parent_id + 1
        manifest_list = first_list.with_name(f"snap-{number}-0.avro")
        manifest_list.hardlink_to(first_list)

        metadata["last-updated-ms"] += 1
        moment = {"snapshot-id": number, "timestamp-ms": metadata["last-updated-ms"]}
        snapshot = moment | {
            "parent-snapshot-id": parent_id,
            "sequence-number": number,
            "summary": ENGINE_SUMMARY | {"app-id": f"application_{number:020}"},
            "manifest-list": f"file://{manifest_list}",
            "schema-id": metadata["current-schema-id"],
        }
        metadata["snapshots"].append(snapshot)
        metadata["snapshot-log"].append(moment)
        metadata["current-snapshot-id"] = number
        metadata["last-sequence-number"] = number
        metadata["refs"]["main"]["snapshot-id"] = number


def _new_column(metadata: Record, name: str) -> Record:
    metadata["last-column-id"] += 1
    return {"id": metadata["last-column-id"], "name": name, "required": False, "type": "string"}


def _add_schema(metadata: Record, fields: list[Record]) -> None:
    schema_id = len(metadata["schemas"])
    metadata["schemas"].append({"type": "struct", "schema-id": schema_id, "fields": fields})
    metadata["current-schema-id"] = schema_id
