"""Holds what a manifest entry and a Parquet footer say about a file against the file's rows."""

import math
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.schema import Schema, index_name_by_id

from tests.support.manifests import Entry
from tests.support.parquet_pages import first_byte

METRICS = (
    "column_sizes",
    "value_counts",
    "null_value_counts",
    "nan_value_counts",
    "lower_bounds",
    "upper_bounds",
)
DEFAULT_MODE = "truncate(16)"
SURROGATES = range(0xD800, 0xE000)


@dataclass(frozen=True)
class Leaf:
    """One Parquet column. Inside a list or a map it has no `values`."""

    field_id: int
    type: pa.DataType
    values: list[Any] | None


def check_entry(entry: Entry, schema: Schema, modes: Mapping[str, str]) -> None:
    """`modes` gives each column's metrics mode by its full name, and the others' under "*"."""
    file = pq.ParquetFile(entry.path)
    footer = file.metadata
    groups = [footer.row_group(n) for n in range(footer.num_row_groups)]
    assert entry.file["file_format"].upper() == "PARQUET"
    assert entry.size == entry.path.stat().st_size
    assert entry.records == footer.num_rows
    assert entry.file["split_offsets"] == [first_byte(group.column(0)) for group in groups]
    assert entry.file.get("sort_order_id") in (None, 0)

    names = index_name_by_id(schema)
    leaves = _leaves_of(file.read())
    assert [leaf.field_id for leaf in leaves] == [
        field_id for field in schema.fields for field_id in _leaf_ids(field.field_id, schema)
    ]
    for metric in METRICS:
        assert set(entry.metric(metric)) <= {leaf.field_id for leaf in leaves}, metric

    for position, leaf in enumerate(leaves):
        name = names[leaf.field_id]
        size = sum(group.column(position).total_compressed_size for group in groups)
        expected = _metrics(leaf, size, modes.get(name, modes.get("*", DEFAULT_MODE)))
        stated = {
            m: entry.metric(m)[leaf.field_id] for m in METRICS if leaf.field_id in entry.metric(m)
        }
        assert _widen_zeros(stated, leaf) == _widen_zeros(expected, leaf), f"{name} in {entry.path}"


def check_footer(entry: Entry) -> None:
    """Readers skip row groups by these statistics."""
    file = pq.ParquetFile(entry.path)
    for group in range(file.num_row_groups):
        for position, leaf in enumerate(_leaves_of(file.read_row_group(group))):
            if leaf.values is not None:
                _check_statistics(file.metadata.row_group(group).column(position), leaf.values)


def _leaves_of(rows: pa.Table) -> list[Leaf]:
    return [
        leaf
        for field, column in zip(rows.schema, rows.columns, strict=True)
        for leaf in _leaves(field, column.combine_chunks())
    ]


def _leaves(field: pa.Field, array: pa.Array | None) -> Iterator[Leaf]:
    kind = field.type
    if pa.types.is_struct(kind):
        # Flattening carries a parent's nulls down, which is how Iceberg counts them.
        children = [None] * kind.num_fields if array is None else array.flatten()
        for child, values in zip(kind, children, strict=True):
            yield from _leaves(child, values)
    elif pa.types.is_map(kind):
        yield from _leaves(kind.key_field, None)
        yield from _leaves(kind.item_field, None)
    elif pa.types.is_nested(kind):
        yield from _leaves(kind.value_field, None)
    else:
        if array is not None and pa.types.is_temporal(kind):
            array = array.view(pa.int32() if kind.bit_width == 32 else pa.int64())
        values = None if array is None else [_plain(value) for value in array.to_pylist()]
        yield Leaf(int(field.metadata[b"PARQUET:field_id"]), kind, values)


def _plain(value: Any) -> Any:
    return value.bytes if isinstance(value, UUID) else value


def _leaf_ids(field_id: int, schema: Schema) -> list[int]:
    kind: Any = schema.find_type(field_id)
    if kind.is_primitive:
        return [field_id]
    if kind.is_struct:
        children = [field.field_id for field in kind.fields]
    else:
        children = [kind.element_id] if kind.type == "list" else [kind.key_id, kind.value_id]
    return [leaf for child in children for leaf in _leaf_ids(child, schema)]


def _metrics(leaf: Leaf, size: int, mode: str) -> dict[str, Any]:
    if mode == "none":
        return {}
    metrics: dict[str, Any] = {"column_sizes": size}
    if leaf.values is None:
        return metrics
    metrics["value_counts"] = len(leaf.values)
    metrics["null_value_counts"] = leaf.values.count(None)
    ordered = _ordered(leaf.values)
    if pa.types.is_floating(leaf.type):
        metrics["nan_value_counts"] = len(leaf.values) - leaf.values.count(None) - len(ordered)
    if mode == "counts" or not ordered:
        return metrics

    lower, upper = ordered[0], ordered[-1]
    if leaf.type == pa.uuid() and any((lower[at] ^ upper[at]) >> 7 for at in (0, 8)):
        # Java orders UUIDs as signed, so no pair of bounds suits both it and the other engines.
        return metrics
    if mode != "full" and _has_any_length(leaf.type):
        width = int(mode.removeprefix("truncate(").removesuffix(")"))
        lower, upper = lower[:width], _round_up(upper, width)
    metrics["lower_bounds"] = _encode(lower, leaf.type)
    if upper is not None:
        metrics["upper_bounds"] = _encode(upper, leaf.type)
    return metrics


def _has_any_length(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def _ordered(values: list[Any]) -> list[Any]:
    """The values that bounds must enclose, least first, with -0.0 before 0.0."""
    present = [value for value in values if value is not None]
    if present and isinstance(present[0], float):
        numbers = (value for value in present if not math.isnan(value))
        return sorted(numbers, key=lambda value: (value, math.copysign(1, value)))
    return sorted(present)


def _round_up(value: str | bytes, width: int) -> str | bytes | None:
    """The least value of at most `width` units that is not below `value`, if there is one."""
    if len(value) <= width:
        return value
    if isinstance(value, bytes):
        kept = value[:width].rstrip(b"\xff")
        return kept[:-1] + bytes([kept[-1] + 1]) if kept else None
    text = value[:width].rstrip("\U0010ffff")
    if not text:
        return None
    raised = ord(text[-1]) + 1
    return text[:-1] + chr(SURROGATES.stop if raised in SURROGATES else raised)


def _encode(value: Any, kind: pa.DataType) -> bytes:
    """Iceberg's binary form of a single value."""
    match value:
        case bool():
            return bytes([value])
        case int():
            return value.to_bytes(kind.bit_width // 8, "little", signed=True)
        case float():
            return struct.pack("<f" if kind.bit_width == 32 else "<d", value)
        case Decimal():
            numerator, denominator = value.as_integer_ratio()
            unscaled: int = numerator * 10**kind.scale // denominator
            length = max(unscaled, ~unscaled).bit_length() // 8 + 1
            return unscaled.to_bytes(length, "big", signed=True)
        case str():
            return value.encode()
        case _:
            return bytes(value)


def _widen_zeros(metrics: dict[str, Any], leaf: Leaf) -> dict[str, Any]:
    """Parquet gives a zero bound the safer sign, so take that as well as the exact one."""
    if not pa.types.is_floating(leaf.type) or leaf.values is None:
        return metrics
    present = {_encode(value, leaf.type) for value in leaf.values if value == 0}
    minus, plus = _encode(-0.0, leaf.type), _encode(0.0, leaf.type)
    widened = dict(metrics)
    for bound, tight, safe in (("lower_bounds", plus, minus), ("upper_bounds", minus, plus)):
        if widened.get(bound) == tight and safe not in present:
            widened[bound] = safe
    return widened


def _check_statistics(chunk: pq.ColumnChunkMetaData, values: list[Any]) -> None:
    name, statistics, ordered = chunk.path_in_schema, chunk.statistics, _ordered(values)
    assert chunk.num_values == len(values), name
    assert statistics.null_count == values.count(None), name
    if not statistics.has_min_max:
        return
    if isinstance(ordered[0], Decimal):
        low, high = statistics.min, statistics.max
    else:
        low, high = statistics.min_raw, statistics.max_raw
    least, most = (v.encode() if isinstance(v, str) else v for v in (ordered[0], ordered[-1]))
    assert low <= least, name
    assert high >= most, name
