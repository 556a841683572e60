"""The tables that are queried, one for each side.

An output becomes a new table with one snapshot and one manifest, whoever wrote it. So the tables
differ only in their Parquet files, and no side pays for its history or gains by having none.
"""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from itertools import count
from pathlib import Path

from pyiceberg.schema import Schema
from pyiceberg.table import StaticTable

from tests.bench.dataset import Generated, scratch_warehouse
from tests.support.warehouse import Table, Warehouse

_cleanup = ExitStack()
_numbers = count()
_kept: dict[str, Table] = {}


@cache
def warehouse() -> Warehouse:
    """The one warehouse of all scenarios, since Trino takes its catalog when it starts."""
    return _cleanup.enter_context(scratch_warehouse())


def keep_files(side: str, files: Sequence[Path], source: Generated) -> None:
    """Makes files with the rows of `source` the side's table, in place of any earlier one."""
    _forget(side)
    name = _new_name()
    table = warehouse().create(_optional_columns(source), name, location=f"file://{_folder(name)}")
    copies = []
    for number, file in enumerate(files):
        copy = _folder(name) / f"{number}.parquet"
        shutil.copyfile(file, copy)
        copies.append(f"file://{copy}")
    table.pyiceberg().add_files(copies)
    _kept[side] = table


def keep_as_it_is(side: str, source: Generated) -> None:
    """Makes `source` itself the side's table, with its history and its delete files."""
    _kept[side] = warehouse().register(_new_name(), f"file://{source.metadata_file}")


def kept() -> dict[str, Table]:
    """The tables, by side."""
    return dict(_kept)


def forget_all() -> None:
    for side in list(_kept):
        _forget(side)


def stop() -> None:
    _cleanup.close()


def _forget(side: str) -> None:
    table = _kept.pop(side, None)
    if table:
        shutil.rmtree(_folder(table.name), ignore_errors=True)


def _new_name() -> str:
    return f"db.t{next(_numbers)}"


def _folder(table_name: str) -> Path:
    return warehouse().folder / table_name


def _optional_columns(source: Generated) -> Schema:
    """DuckDB writes every column as optional, and PyIceberg adds no such file to a required one."""
    schema = StaticTable.from_metadata(str(source.metadata_file)).schema()
    return Schema(*(field.model_copy(update={"required": False}) for field in schema.fields))
