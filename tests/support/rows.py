"""Rows in a form that compares exactly, whichever engine read them."""

import math
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

import pyarrow as pa

Row = tuple[Any, ...]


def rows_of(table: pa.Table) -> list[Row]:
    """The rows as sorted tuples, duplicates kept.

    NaN becomes "NaN" and -0.0 becomes "-0.0", since `==` gets both wrong. Structs, lists and maps
    become tuples, and UUIDs strings.
    """
    columns = [[comparable(value) for value in column.to_pylist()] for column in table.columns]
    return sorted(zip(*columns, strict=True), key=repr)


def comparable(value: Any) -> Any:
    match value:
        case float() if math.isnan(value):
            return "NaN"
        case float() if value == 0 and math.copysign(1, value) < 0:
            return "-0.0"
        case dict():
            return tuple(map(comparable, value.values()))
        case list() | tuple():
            return tuple(map(comparable, value))
        case UUID():
            return str(value)
        case datetime() if value.tzinfo is not None:
            return value.astimezone(UTC)
        case _:
            return value
