"""Writes the writer's Parquet files, and describes each as a manifest does."""

import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq

from tests.bench.month.rows import COLUMNS, FIELD_IDS, KEY, ROW_BYTES, Row
from tests.bench.month.tables import ROW_GROUPS_PER_FILE, MonthTable
from tests.bench.table_writer import Record, file_record
from tests.support.manifests import DATA, EQUALITY_DELETES

ARROW_TYPES = {"long": pa.int64(), "timestamptz": pa.timestamp("us", "UTC"), "string": pa.string()}
# Iceberg's default metrics mode keeps this many characters of a bound.
BOUND_CHARACTERS = 16


def write_data_file(folder: Path, table: MonthTable, rows: Sequence[Row]) -> Record:
    columns = dict(zip(COLUMNS, zip(*rows, strict=True), strict=True))
    return _write(folder, table, columns, DATA)


def write_equality_deletes(folder: Path, table: MonthTable, rows: Sequence[Row]) -> Record:
    """Writes a file that deletes the earlier versions of these rows."""
    record = _write(folder, table, {KEY: [row.id for row in rows]}, EQUALITY_DELETES)
    return record | {"equality_ids": [FIELD_IDS[KEY]]}


def _write(
    folder: Path, table: MonthTable, columns: Mapping[str, Sequence[Any]], content: int
) -> Record:
    folder.mkdir(exist_ok=True)
    path = folder / f"{uuid4()}.parquet"
    rows = pa.table(columns, schema=pa.schema(map(_arrow_field, columns)))
    pq.write_table(
        rows,
        path,
        row_group_size=table.target_bytes // ROW_GROUPS_PER_FILE // ROW_BYTES + 1,
        compression="zstd",
        compression_level=3,
        use_dictionary=["status"],
        # No filter could use the bounds of the long random strings, and they would double a footer.
        write_statistics=[name for name in columns if name not in ("session", "payload")],
        store_schema=False,
    )
    return file_record(path, len(rows), content) | _metrics(columns, pq.read_metadata(path))


def _arrow_field(name: str) -> pa.Field:
    metadata = {"PARQUET:field_id": str(FIELD_IDS[name])}
    return pa.field(name, ARROW_TYPES[COLUMNS[name]], metadata=metadata)


def _metrics(columns: Mapping[str, Sequence[Any]], footer: pq.FileMetaData) -> Record:
    row_groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
    metrics: dict[str, list[Record]] = {}
    for place, (name, values) in enumerate(columns.items()):
        of_column = {
            "column_sizes": sum(group.column(place).total_compressed_size for group in row_groups),
            "value_counts": len(values),
            "null_value_counts": 0,
            "lower_bounds": _lower_bound(min(values)),
            "upper_bounds": _upper_bound(max(values)),
        }
        for metric, value in of_column.items():
            metrics.setdefault(metric, []).append({"key": FIELD_IDS[name], "value": value})
    return metrics


def _lower_bound(value: int | str) -> bytes:
    if isinstance(value, int):
        return struct.pack("<q", value)
    return value[:BOUND_CHARACTERS].encode()


def _upper_bound(value: int | str) -> bytes:
    if isinstance(value, int) or len(value) <= BOUND_CHARACTERS:
        return _lower_bound(value)
    last = BOUND_CHARACTERS - 1
    return (value[:last] + chr(ord(value[last]) + 1)).encode()
