"""The description of a table, from which it is both written and checked."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any

import pyarrow as pa

from tests.bench.shapes import values
from tests.bench.shapes.values import Values

KIB, MIB, GIB = 2**10, 2**20, 2**30
ID, KEY = "id", "key"
"""The first two columns of every table. Deletes go by the id, and sorts by the key."""
FIELD_IDS = {ID: 1, KEY: 2}
NEW_SPEC_ID = 1


class FileFormat(StrEnum):
    PARQUET = "parquet"
    AVRO = "avro"
    ORC = "orc"


@dataclass(frozen=True)
class Shape:
    description: str
    payload: Mapping[str, Values]
    """The columns that follow the id and the key."""
    rows: int
    """In each file."""
    files: int = 1
    """How many different data files are written."""
    copies: int = 1
    """How many names each file has in the table. A hard link takes neither time nor room."""
    file_format: FileFormat = FileFormat.PARQUET
    writer_options: Mapping[str, Any] = field(default_factory=dict)
    """For the library that writes the format."""
    properties: Mapping[str, str] = field(default_factory=dict)
    presorted: bool = False
    """Whether the table is sorted by the key, and each file says that it is in that order."""
    initial_defaults: Mapping[str, str] = field(default_factory=dict)
    """Text columns that were added after the files were written, and the default of each."""
    new_partitions: int = 0
    """If not zero, the job moves the rows to a spec with so many buckets."""
    old_schemas: int = 0
    old_snapshots: int = 0
    manifests: int = 1
    """How many manifests there are. Each lists all the files again, under names of its own."""
    statistics: bool = False
    """Whether manifests have statistics on every column. All must then hold longs."""

    @cached_property
    def stored_columns(self) -> dict[str, Values]:
        """The columns of the files that the table starts with."""
        key = values.counting(self.rows) if self.presorted else values.numbers(2**31, salt=0)
        return {ID: values.row_ids(), KEY: key, **self.payload}

    @cached_property
    def columns(self) -> dict[str, Values]:
        """The columns that a reader of the table sees."""
        columns = dict(self.stored_columns)
        for name, default in self.initial_defaults.items():
            columns[name] = values.one_of(pa.array([default]))
        return columns

    def ids_of_file(self, number: int) -> pa.Array:
        first = number * self.rows
        return pa.array(range(first, first + self.rows), pa.int64())
