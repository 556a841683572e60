"""Tables whose files hold exactly the rows that a test chooses. Every row has a unique `id`."""

import itertools
import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.io.pyarrow import parquet_file_to_data_file, schema_to_pyarrow
from pyiceberg.manifest import DATA_FILE_TYPE
from pyiceberg.schema import Schema

from tests.support.java.tables import JavaTable, Lake
from tests.support.warehouse import Table, Warehouse

SORT_ORDER_ID = [field.name for field in DATA_FILE_TYPE[2].fields].index("sort_order_id")
MIB = 2**20
SPILLING = ("--memory-budget-bytes", MIB)


def noise(count: int, width: int, seed: int = 0) -> pa.Array:
    """Bytes that do not compress, so that a file's size follows its row count in any order."""
    rng = random.Random(seed)
    return pa.array([rng.randbytes(width) for _ in range(count)], pa.binary())


def keyed(keys: Iterable[Any], first: int = 0, width: int = 100, **others: Any) -> pa.Table:
    """A row for each value of `k`, with ids from `first` and `width` bytes of noise."""
    column = keys if isinstance(keys, pa.Array) else pa.array(keys)
    ids = pa.array(range(first, first + len(column)), pa.int64())
    return pa.table({"id": ids, "k": column, **others, "pad": noise(len(ids), width, first)})


def shuffled(values: Iterable[Any], seed: int = 0) -> list[Any]:
    values = list(values)
    random.Random(seed).shuffle(values)
    return values


def cut(rows: pa.Table, files: int) -> list[pa.Table]:
    ends = [rows.num_rows * number // files for number in range(files + 1)]
    return [rows[start:end] for start, end in itertools.pairwise(ends)]


def create(
    warehouse: Warehouse, batches: Sequence[pa.Table], partition: str = "", **options: Any
) -> Table:
    """A table with a file for each batch. A batch holds one value of the column `partition`."""
    table = warehouse.create(batches[0].schema, **options)
    if partition:
        with table.pyiceberg().update_spec() as spec:
            spec.add_identity(partition)
    add(table, *batches)
    return table


def add(table: Table, *batches: pa.Table, sort_order_id: int | None = None) -> None:
    """Commits a file for each batch, all at once."""
    loaded = table.pyiceberg()
    with loaded.transaction() as change, change.update_snapshot().fast_append() as append:
        for batch in batches:
            path = _write(table.folder(), loaded.schema(), batch)
            file = parquet_file_to_data_file(loaded.io, loaded.metadata, f"file://{path}")
            file[SORT_ORDER_ID] = sort_order_id
            append.append_data_file(file)


def create_with_java(lake: Lake, columns: dict[str, Any], batches: Sequence[pa.Table]) -> JavaTable:
    """On version 3, which PyIceberg cannot write. The files have no bounds."""
    table = lake.create(3, columns)
    schema = Schema.model_validate(table.metadata()["schemas"][0])
    for batch in batches:
        table.add_file(_write(table.folder(), schema, batch), batch.num_rows)
    return table


def _write(folder: Path, schema: Schema, batch: pa.Table) -> Path:
    path = folder / "data" / f"{uuid4()}.parquet"
    path.parent.mkdir(exist_ok=True)
    with_ids = batch.cast(schema_to_pyarrow(schema))
    # A dictionary would make all NaNs the same.
    pq.write_table(
        with_ids, path, compression="zstd", use_dictionary=False, store_decimal_as_integer=True
    )
    return path


def set_order(table: Table, *fields: str | dict[str, Any]) -> int:
    """Gives the table a new sort order. A field is a column, or JSON with `column` for its id."""
    schema = table.pyiceberg().schema()
    usual = {"transform": "identity", "direction": "asc", "null-order": "nulls-first"}
    stored = [usual | ({"column": it} if isinstance(it, str) else it) for it in fields]
    for field in stored:
        field["source-id"] = schema.find_field(field.pop("column")).field_id
    with table.edit_metadata() as metadata:
        order_id = max(order["order-id"] for order in metadata["sort-orders"]) + 1
        metadata["sort-orders"].append({"order-id": order_id, "fields": stored})
        metadata["default-sort-order-id"] = order_id
    return order_id


def point_at(table: Table, metadata_location: str) -> None:
    table.warehouse.query("UPDATE iceberg_tables SET metadata_location = ?", metadata_location)


@contextmanager
def undone(table: Table) -> Iterator[None]:
    """Whatever is committed inside is forgotten, so that one table serves several runs."""
    location = table.metadata_location()
    try:
        yield
    finally:
        point_at(table, location)


def target(table: Table, files: int) -> tuple[str, int]:
    """The option that makes about this many files of the table."""
    return "--target-file-size-bytes", sum(file.size for file in table.data_files()) // files
