"""Writes a shape's data files, as Parquet, Avro or ORC."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.orc
import pyarrow.parquet as pq

from tests.bench.shapes.schema import PRIMITIVES, id_of
from tests.bench.shapes.shape import MIB, FileFormat, Shape
from tests.bench.shapes.values import cells_of
from tests.bench.table_writer import Record, avro_record, file_record

BATCH_BYTES = 16 * MIB
PAGE_BYTES = MIB
# PyArrow's default, for how many values it writes before it looks at the size of the page.
VALUES_PER_SIZE_CHECK = 1024


@dataclass(frozen=True)
class DataFile:
    path: Path
    ids: pa.Array
    """Of its rows, by position."""
    record: Record
    """What a manifest says of it."""

    def linked_as(self, path: Path) -> "DataFile":
        path.hardlink_to(self.path)
        return DataFile(path, self.ids, self.record | {"file_path": f"file://{path}"})


def write_data_files(shape: Shape, schema: pa.Schema, folder: Path) -> list[DataFile]:
    folder.mkdir()
    files = []
    for number in range(shape.files):
        path = folder / f"{number}-0.{shape.file_format}"
        original = _write(shape, schema, shape.ids_of_file(number), path)
        files.append(original)
        for copy in range(1, shape.copies):
            files.append(original.linked_as(path.with_stem(f"{number}-{copy}")))
    return files


def _write(shape: Shape, schema: pa.Schema, ids: pa.Array, path: Path) -> DataFile:
    rows = pa.Table.from_batches(_batches(shape, schema, ids), schema)
    match shape.file_format:
        case FileFormat.PARQUET:
            _write_parquet(shape, rows, path)
        case FileFormat.AVRO:
            _write_avro(shape, rows, path)
        case FileFormat.ORC:
            pyarrow.orc.write_table(rows, path, **shape.writer_options)

    record = file_record(path, len(rows))
    record["file_format"] = shape.file_format.upper()
    if shape.statistics:
        record |= _statistics(rows, path)
    return DataFile(path, ids, record)


def _batches(shape: Shape, schema: pa.Schema, ids: pa.Array) -> Iterator[pa.RecordBatch]:
    largest_cell = max(values.cell_bytes for values in shape.stored_columns.values())
    batch_rows = max(1, BATCH_BYTES // largest_cell)
    for start in range(0, len(ids), batch_rows):
        cells = cells_of(shape.stored_columns, ids.slice(start, batch_rows))
        yield pa.RecordBatch.from_arrays(cells, schema=schema)


def _write_parquet(shape: Shape, rows: pa.Table, path: Path) -> None:
    defaults = {
        "compression": "zstd",
        "data_page_version": "1.0",
        "data_page_size": PAGE_BYTES,
        "write_batch_size": _values_per_size_check(shape),
        "store_schema": False,
    }
    pq.write_table(rows, path, **{**defaults, **shape.writer_options})


def _values_per_size_check(shape: Shape) -> int:
    """Few enough that a page of long values stays near its size."""
    flat = [values for values in shape.stored_columns.values() if not values.type.num_fields]
    longest = max(values.cell_bytes for values in flat)
    return max(1, min(VALUES_PER_SIZE_CHECK, PAGE_BYTES // 4 // longest))


def _write_avro(shape: Shape, rows: pa.Table, path: Path) -> None:
    fields = [(id_of(field), field.name, ["null", PRIMITIVES[field.type]]) for field in rows.schema]
    records = (record for batch in rows.to_batches() for record in batch.to_pylist())
    with path.open("wb") as file:
        fastavro.writer(file, avro_record("row", *fields), records, **shape.writer_options)


def _statistics(rows: pa.Table, path: Path) -> Record:
    row_group = pq.read_metadata(path).row_group(0)
    statistics: dict[str, list[Record]] = {}
    for place, field in enumerate(rows.schema):
        column = rows.column(place)
        of_column = {
            "column_sizes": row_group.column(place).total_compressed_size,
            "value_counts": len(column),
            "null_value_counts": column.null_count,
            "lower_bounds": struct.pack("<q", pc.min(column).as_py()),
            "upper_bounds": struct.pack("<q", pc.max(column).as_py()),
        }
        for name, value in of_column.items():
            statistics.setdefault(name, []).append({"key": id_of(field), "value": value})
    return statistics
