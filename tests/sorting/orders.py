"""Iceberg's sort orders and transforms in plain Python, written from the specification."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import mmh3
import pyarrow as pa

Key = tuple[Any, ...]
NULL_FIRST, PRESENT, NULL_LAST = range(3)


@dataclass(frozen=True)
class By:
    """One field of a sort order. `str` spells it as --sort-order takes it."""

    column: str
    direction: str = ""
    nulls: str = ""
    transform: str = ""
    width: int = 0

    def __str__(self) -> str:
        arguments = f"{self.width}, {self.column}" if self.width else self.column
        term = f"{self.transform}({arguments})" if self.transform else self.column
        return " ".join(filter(None, [term, self.direction, self.nulls and f"NULLS {self.nulls}"]))

    def keys(self, rows: pa.Table) -> list[Key]:
        """For each row, something that Python's `<` orders as this field does."""
        while self.column not in rows.column_names:
            rows = rows.flatten()
        column = rows[self.column].combine_chunks()
        descending = self.direction == "DESC"
        null = NULL_LAST if self.nulls == "LAST" or (descending and not self.nulls) else NULL_FIRST
        kind, rank = column.type, _reversed if descending else _rank
        return [
            (null,) if value is None else (PRESENT, rank(self._apply(value, kind)))
            for value in _plain_values(column)
        ]

    def _apply(self, value: Any, kind: pa.DataType) -> Any:
        match self.transform:
            case "":
                return value
            case "bucket":
                return (mmh3.hash(_hashed_bytes(value, kind)) & 0x7FFFFFFF) % self.width
            case "truncate" if pa.types.is_integer(kind):
                # Below the type's least value this wraps around, as it does in Java.
                half = 2 ** (kind.bit_width - 1)
                return (value - value % self.width + half) % (2 * half) - half
            case "truncate":
                return value - value % self.width if isinstance(value, int) else value[: self.width]
        per_hour = 3600 * 10 ** (9 if getattr(kind, "unit", "") == "ns" else 6)
        if self.transform == "hour":
            return value // per_hour
        day = date(1970, 1, 1) + timedelta(
            value if kind == pa.date32() else value // per_hour // 24
        )
        parts = {"year": day.year, "month": day.year * 12 + day.month, "day": day.toordinal()}
        return parts[self.transform]


def spell(order: Sequence[By]) -> str:
    return ", ".join(map(str, order))


def keys(rows: pa.Table, order: Sequence[By]) -> list[Key]:
    return list(zip(*(field.keys(rows) for field in order), strict=True))


def _plain_values(column: pa.Array) -> list[Any]:
    """Dates and times as counts, decimals as their unscaled integers, and UUIDs as bytes."""
    kind = column.type
    if pa.types.is_temporal(kind):
        column = column.view(pa.int32() if kind.bit_width == 32 else pa.int64())

    def plain(value: Any) -> Any:
        if isinstance(value, Decimal):
            numerator, denominator = value.as_integer_ratio()
            return numerator * 10**kind.scale // denominator
        return value.bytes if isinstance(value, UUID) else value

    return [plain(value) for value in column.to_pylist()]


def _hashed_bytes(value: Any, kind: pa.DataType) -> bytes:
    if pa.types.is_decimal(kind):
        return value.to_bytes(max(value, ~value).bit_length() // 8 + 1, "big", signed=True)
    if isinstance(value, int):
        return struct.pack("<q", value // 1000 if getattr(kind, "unit", "") == "ns" else value)
    return value.encode() if isinstance(value, str) else value


def _rank(value: Any) -> Any:
    if isinstance(value, float):
        return (1, 0, 0) if math.isnan(value) else (0, value, math.copysign(1, value))
    return value.encode() if isinstance(value, str) else value


def _reversed(value: Any) -> Any:
    match _rank(value):
        case bytes() as raw:
            # The 1 puts a value after those of which it is a prefix.
            return (*(-byte for byte in raw), 1)
        case tuple() as parts:
            return tuple(-part for part in parts)
        case number:
            return -number
