"""Checks that a run left a table's rows as they were.

DuckDB lists the files, and PyArrow reads the new ones. It takes a few columns and a few rows at a
time, so the check needs little memory however wide the table or long its values.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tests.bench.measure import require
from tests.bench.shapes.shape import ID, MIB, Shape
from tests.bench.shapes.table import WrittenTable
from tests.bench.shapes.values import Values, cells_of, row_bytes
from tests.support import duck
from tests.support.manifests import DATA, DELETED
from tests.support.paths import local_path
from tests.support.warehouse import Table

COLUMNS_AT_ONCE = 32
BATCH_BYTES = 16 * MIB
LIVE_FILES = f"""
    SELECT data_file.file_path, data_file.content FROM read_avro(?) WHERE status <> {DELETED}
"""


def check_rows(table: Table, before: WrittenTable, all_rewritten: bool) -> None:
    """Raises `NoResult` unless the new files hold just the live rows of those that are gone."""
    data_files, delete_files = _live_files(table)
    require(len(set(data_files)) == len(data_files), "a data file is listed twice")
    require(all(path.exists() for path in data_files), "a data file is missing")
    require(set(delete_files) <= before.delete_files, "there is a new delete file")

    old_files = set(before.live_ids)
    kept = old_files.intersection(data_files)
    require(not (kept and all_rewritten), f"{len(kept)} of the data files were not rewritten")

    expected = [before.live_ids[path] for path in old_files - kept]
    found = [_check_file(path, before.shape) for path in data_files if path not in kept]
    require(_sorted(found).equals(_sorted(expected)), "rows were lost, added or brought back")


def _live_files(table: Table) -> tuple[list[Path], list[Path]]:
    """The data files and the delete files."""
    data_files = []
    delete_files = []
    for manifest in table.manifests():
        path = local_path(manifest["manifest_path"])
        for location, content in duck.iceberg_reader().execute(LIVE_FILES, [str(path)]).fetchall():
            if content == DATA:
                data_files.append(local_path(location))
            else:
                delete_files.append(local_path(location))
    return data_files, delete_files


def _check_file(path: Path, shape: Shape) -> pa.Array:
    """Compares every cell with what its row's id calls for, and returns the ids."""
    with pq.ParquetFile(path, pre_buffer=False) as file:
        ids = file.read([ID], use_threads=False)[ID].combine_chunks()
        names = list(shape.columns)
        for start in range(0, len(names), COLUMNS_AT_ONCE):
            some_names = names[start : start + COLUMNS_AT_ONCE]
            _check_columns(file, ids, {name: shape.columns[name] for name in some_names})
    return ids


def _check_columns(file: pq.ParquetFile, ids: pa.Array, columns: Mapping[str, Values]) -> None:
    batch_rows = max(1, BATCH_BYTES // row_bytes(columns))
    position = 0
    for batch in file.iter_batches(batch_rows, columns=list(columns), use_threads=False):
        require(batch.num_columns == len(columns), "a new file lacks a column")
        expected = cells_of(columns, ids.slice(position, len(batch)))
        for name, cells in zip(columns, expected, strict=True):
            require(batch[name].equals(cells), f"the column {name} has changed")
        position += len(batch)
    require(position == len(ids), "the columns of a new file differ in length")


def _sorted(parts: Iterable[pa.Array]) -> pa.ChunkedArray:
    return pa.chunked_array(parts, pa.int64()).sort()
