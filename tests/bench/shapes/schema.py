"""Gives field ids to a shape's columns, for Iceberg's schema and for the files' own."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from tests.bench.shapes.values import Values
from tests.bench.table_writer import Record

FIELD_ID = b"PARQUET:field_id"
PRIMITIVES = {pa.int64(): "long", pa.string(): "string"}


def arrow_schema(columns: Mapping[str, Values]) -> tuple[pa.Schema, int]:
    """The schema and its last field id. The columns count from 1, and nested fields follow."""
    nested_ids = itertools.count(len(columns) + 1)
    fields = []
    for field_id, (name, values) in enumerate(columns.items(), start=1):
        kind = _with_nested_ids(values.type, nested_ids)
        fields.append(pa.field(name, kind, metadata={FIELD_ID: str(field_id)}))
    return pa.schema(fields), next(nested_ids) - 1


def iceberg_fields(fields: pa.Schema | pa.StructType) -> list[Record]:
    return [
        {"id": id_of(field), "name": field.name, "required": False, "type": _iceberg(field.type)}
        for field in fields
    ]


def id_of(field: pa.Field) -> int:
    return int(field.metadata[FIELD_ID])


def _with_nested_ids(kind: pa.DataType, ids: Iterator[int]) -> pa.DataType:
    if pa.types.is_map(kind):
        return pa.map_(_numbered(kind.key_field, ids), _numbered(kind.item_field, ids))
    if pa.types.is_list(kind):
        return pa.list_(_numbered(kind.value_field, ids))
    if pa.types.is_struct(kind):
        return pa.struct([_numbered(field, ids) for field in kind])
    return kind


def _numbered(field: pa.Field, ids: Iterator[int]) -> pa.Field:
    numbered = field.with_metadata({FIELD_ID: str(next(ids))})
    return numbered.with_type(_with_nested_ids(field.type, ids))


def _iceberg(kind: pa.DataType) -> Any:
    if pa.types.is_map(kind):
        return {
            "type": "map",
            "key-id": id_of(kind.key_field),
            "key": _iceberg(kind.key_type),
            "value-id": id_of(kind.item_field),
            "value": _iceberg(kind.item_type),
            "value-required": False,
        }
    if pa.types.is_list(kind):
        return {
            "type": "list",
            "element-id": id_of(kind.value_field),
            "element": _iceberg(kind.value_type),
            "element-required": False,
        }
    if pa.types.is_struct(kind):
        return {"type": "struct", "fields": iceberg_fields(kind)}
    if pa.types.is_fixed_size_binary(kind):
        return f"fixed[{kind.byte_width}]"
    return PRIMITIVES[kind]
