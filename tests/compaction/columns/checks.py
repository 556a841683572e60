"""Compactions whose new files and manifest entries Java audits in full."""

import json
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.compaction.foreign import add_arrow
from tests.support.java.checks import compact
from tests.support.java.tables import File, JavaTable, Row
from tests.support.java.variants import layout_of
from tests.support.paths import local_path
from tests.support.reports import Report

# Each way in which rows can get from an input to an output.
WAYS = {
    "auto": (),
    "merge": ("--rewrite-method", "merge"),
    "arrow": ("--rewrite-method", "arrow"),
    "sort": ("--sort-order", "id DESC"),
}
# These files are too small to be copied, so `merge` does little that `auto` does not.
EVERY_WAY = pytest.mark.parametrize(
    "way",
    [
        pytest.param(options, id=name, marks=[pytest.mark.slow] if name == "merge" else [])
        for name, options in WAYS.items()
    ],
)
SMALL_PAGES = {"write.parquet.page-row-limit": "16"}


def faults(table: JavaTable, snapshot_id: int | None = None) -> list[str]:
    found = table.lake.jvm.SnapshotAudit.of(table.java(), snapshot_id or table.head())
    return json.loads(found)["faults"]


def compact_all(table: JavaTable, *options: object) -> Report:
    """Every file is rewritten, with the same rows and true statistics, and then left alone."""
    earlier = table.snapshots()
    report = compact(table, "--rewrite-all", "--verify", *options)
    assert all(file.is_ours for file in table.data()), report
    for snapshot in table.snapshots():
        if snapshot not in earlier:
            assert faults(table, snapshot["snapshot-id"]) == []
    return report


def delete_some(table: JavaTable) -> None:
    """Deletes rows of the first files and of the last, by position and by key."""
    ids = table.ids()
    table.delete_positions([ids[0], ids[len(ids) // 2], ids[-2]])
    table.delete_keys([{"id": ids[2]}, {"id": ids[-1]}])


def numbered(first: int, values: Iterable[Any], *columns: str) -> list[Row]:
    """A row for each value, which it has in each of the columns."""
    return [{"id": id_, **dict.fromkeys(columns, it)} for id_, it in enumerate(values, first)]


def output_layout(table: JavaTable, column: str = "v") -> Any:
    (file,) = table.data()
    return layout_of(table, file, column)


def stored(file: File) -> pq.ParquetFile:
    return pq.ParquetFile(local_path(file.location))


def add_columns(table: JavaTable, first: int, **columns: pa.Array) -> File:
    """Appends a file from PyArrow, with the table's ids on its top-level columns."""
    count = len(next(iter(columns.values())))
    arrays = {"id": pa.array(range(first, first + count)), **columns}
    schema = table.java().schema()
    fields = []
    for name, array in arrays.items():
        field_id = str(schema.findField(name).fieldId())
        fields.append(pa.field(name, array.type, name != "id", {"PARQUET:field_id": field_id}))
    add_arrow(table, "parquet", pa.table(list(arrays.values()), pa.schema(fields)))
    return table.data()[-1]
