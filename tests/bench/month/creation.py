"""Creates a month's table, with no snapshot yet."""

from tests.bench.dataset import CODEC
from tests.bench.month.rows import COLUMNS, FIELD_IDS
from tests.bench.month.tables import ROW_GROUPS_PER_FILE, MonthTable
from tests.bench.table_writer import Record, TableWriter
from tests.support.warehouse import Table, Warehouse

DAY_FIELD = {
    "source-id": FIELD_IDS["happened_at"],
    "field-id": 1000,
    "name": "happened_at_day",
    "transform": "day",
}


def create(warehouse: Warehouse, table: MonthTable, now_ms: int) -> Table:
    writer = TableWriter.create(warehouse.folder / "db" / "t", COLUMNS)
    metadata = writer.metadata
    metadata["last-updated-ms"] = now_ms
    metadata["format-version"] = table.format_version
    metadata["properties"] = CODEC | {
        "write.target-file-size-bytes": str(table.target_bytes),
        "write.parquet.row-group-size-bytes": str(table.target_bytes // ROW_GROUPS_PER_FILE),
    }
    if table.format_version >= 3:
        metadata["next-row-id"] = 0
    if table.by_day:
        metadata["partition-specs"][0]["fields"] = [DAY_FIELD]
        metadata["last-partition-id"] = DAY_FIELD["field-id"]
    if table.order and table.order.curve:
        # A table's sort order cannot express a z-order.
        metadata["properties"]["icepress.sort-order"] = str(table.order)
    elif table.order:
        fields = [_ascending(column) for column in table.order.columns]
        metadata["sort-orders"].append({"order-id": 1, "fields": fields})
        metadata["default-sort-order-id"] = 1
    return warehouse.register("db.t", f"file://{writer.finish()}")


def _ascending(column: str) -> Record:
    return {
        "source-id": FIELD_IDS[column],
        "transform": "identity",
        "direction": "asc",
        "null-order": "nulls-first",
    }
