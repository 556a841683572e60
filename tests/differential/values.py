"""Random rows, and their two spellings: JSON for Java, and Arrow.

A row or a struct is a dict by field id, so that it outlives a change of schema. A map is a list of
pairs, and a date or a time is a number.
"""

import itertools
import json
import math
import re
import struct
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cache
from random import Random
from typing import Any
from uuid import UUID

import pyarrow as pa

from tests.differential.schemas import Field
from tests.differential.variants import random_variant
from tests.support.java.samples import VALUES
from tests.support.java.shapes import SHAPES, Wkb, point
from tests.support.random_columns import KINDS, Kind

Row = dict[int, Any]

EPOCH = datetime(1970, 1, 1)
# Longer than a bound in a manifest or a page index, and some than a page.
LONG_VALUES: dict[str, list[Any]] = {
    "string": ["\U0010ffff" * 20, "a" + "\ud7ff" * 30, "氷" * 30, "\x7f" * 70, "żółć 🧊" * 300],
    "binary": [b"\x01" + b"\xff" * 70, b"\xc3\x28" * 1500],
}


@cache
def kind_of(name: str) -> Kind:
    sizes = [int(size) for size in re.findall(r"\d+", name)]
    if name.startswith("decimal"):
        digits, scale = sizes
        most = 10**digits - 1
        edges = [it for it in (0, -1, 127, 128, -128, -129, most, -most) if abs(it) <= most]
        return Kind(
            pa.decimal128(digits, scale),
            lambda rng: Decimal(f"{rng.randint(-most, most) >> rng.randrange(digits)}e-{scale}"),
            [Decimal(f"{it}e-{scale}") for it in edges],
        )
    if name.startswith("fixed"):
        ends = [bytes([byte]) * sizes[0] for byte in (0, 0x7F, 0x80, 0xFF)]
        return Kind(pa.binary(sizes[0]), lambda rng: rng.randbytes(sizes[0]), ends)
    if name == "variant":
        return Kind(pa.null(), lambda rng: {"n": rng.randrange(1000)}, VALUES[name])
    if name.startswith(("geometry", "geography")):
        crs = re.split("[(,)]", name)[1]
        wkb = Wkb(crs=crs) if name.startswith("geometry") else Wkb(crs=crs, edges="spherical")
        return Kind(wkb, lambda rng: point(rng.uniform(-180, 180), rng.uniform(-90, 90)), SHAPES)
    kind = KINDS[name]
    return Kind(kind.type, kind.draw, [*kind.edges, *LONG_VALUES.get(name, [])])


def draw(rng: Random, name: str, odd: float) -> Any:
    """A value of a primitive type. A share `odd` are edge cases."""
    kind = kind_of(name)
    value = rng.choice(kind.edges) if rng.random() < odd else kind.draw(rng)
    return struct.unpack("f", struct.pack("f", value))[0] if name == "float" else value


class RandomRows:
    """Gives each column of each batch its own spread of values and of nulls."""

    def __init__(self, rng: Random, has_any_variant: bool) -> None:
        self.rng = rng
        self.has_any_variant = has_any_variant
        """Whether variants have every form and type, or are a few plain ones."""
        self.ids = itertools.count()
        self.pools: dict[int, list[Any]] = {}
        """The only values of some fields, so that a partition by one has few files."""

    def batch(self, schema: Field, count: int) -> list[Row]:
        return self._column(schema, count)

    def _column(self, field: Field, count: int) -> list[Any]:
        if field.path == ("id",):
            return list(itertools.islice(self.ids, count))
        if field.kind == "unknown":
            return [None] * count
        present = [True] * count if field.required else self._presence(count)
        values = iter(self._values(field, sum(present)))
        return [next(values) if it else None for it in present]

    def _presence(self, count: int) -> list[bool]:
        share = self.rng.choice([1, 1, 1, 0.95, 0.95, 0.7, 0.7, 0.1, 0])
        run = self.rng.choice([1, 1, 9, 60])
        runs = [self.rng.random() < share for _ in range(count // run + 1)]
        return [runs[at // run] for at in range(count)]

    def _values(self, field: Field, count: int) -> list[Any]:
        if field.kind == "struct":
            ids = [child.id for child in field.children]
            columns = [self._column(child, count) for child in field.children]
            return [dict(zip(ids, it, strict=True)) for it in zip(*columns, strict=True)]
        if not field.children:
            return self._primitives(field, count)
        lengths = self.rng.choices([0, 1, 2, 3, 30], [30, 40, 20, 10, 0.5], k=count)
        parts = [self._column(child, sum(lengths)) for child in field.children]
        if field.kind == "list":
            return list(_cut(iter(parts[0]), lengths))
        return [
            list({str(spell(field.children[0], pair[0])): pair for pair in pairs}.values())
            for pairs in _cut(zip(*parts, strict=True), lengths)
        ]

    def _primitives(self, field: Field, count: int) -> list[Any]:
        rng = self.rng
        if field.id in self.pools:
            return rng.choices(self.pools[field.id], k=count)
        if field.kind == "variant" and self.has_any_variant:
            choices = [random_variant(rng) for _ in range(rng.choice([1, 4, 100]))]
            return rng.choices(choices, k=count)
        odd, distinct = rng.choice([0, 0.02, 0.3]), rng.choice([1, 4, 40, None, None])
        if distinct:
            values = rng.choices([draw(rng, field.kind, odd) for _ in range(distinct)], k=count)
        else:
            values = [draw(rng, field.kind, odd) for _ in range(count)]
        if field.is_primitive and rng.random() < 0.3:
            values.sort(reverse=rng.random() < 0.5)
        return values


def _cut(items: Iterator[Any], lengths: list[int]) -> Iterator[list[Any]]:
    return (list(itertools.islice(items, length)) for length in lengths)


def to_json(fields: Sequence[Field], rows: Sequence[Row]) -> str:
    return json.dumps([{it.path[-1]: spell(it, row.get(it.id)) for it in fields} for row in rows])


def spell(field: Field, value: Any) -> Any:
    """As tests/support/java/programs/Json.java reads it."""
    kind = field.kind
    if value is None or kind in ("boolean", "int", "long", "string", "variant"):
        return value
    if kind == "struct":
        return {it.path[-1]: spell(it, value.get(it.id)) for it in field.children}
    if kind == "list":
        return [spell(field.children[0], item) for item in value]
    if kind == "map":
        return [list(map(spell, field.children, pair)) for pair in value]
    if isinstance(value, bytes):
        return str(UUID(bytes=value)) if kind == "uuid" else value.hex()
    if isinstance(value, float):
        return repr(value) if math.isfinite(value) else json.dumps(value)
    if isinstance(value, Decimal):
        return str(value)
    if kind == "date":
        return (EPOCH + timedelta(days=value)).date().isoformat()
    digits = 9 if kind.endswith("_ns") else 6
    seconds, fraction = divmod(value, 10**digits)
    text = f"{(EPOCH + timedelta(seconds=seconds)).isoformat()}.{fraction:0{digits}}"
    return text.split("T")[1] if kind == "time" else text + "Z" * ("tz" in kind)


def to_arrow(fields: Sequence[Field], rows: Sequence[Row]) -> pa.Table:
    columns = [_array(field, [row[field.id] for row in rows]) for field in fields]
    return pa.table(columns, pa.schema(map(_arrow_field, fields)))


def _arrow_field(field: Field) -> pa.Field:
    children = [_arrow_field(child) for child in field.children]
    if field.kind == "struct":
        kind = pa.struct(children)
    elif children:
        kind = pa.list_(*children) if field.kind == "list" else pa.map_(*children)
    else:
        kind = kind_of(field.kind).type
    return pa.field(field.path[-1], kind, not field.required, {"PARQUET:field_id": str(field.id)})


def _array(field: Field, values: list[Any]) -> pa.Array:
    kind = _arrow_field(field).type
    if field.is_spatial:
        return pa.ExtensionArray.from_storage(kind, pa.array(values, pa.binary()))
    if not field.children:
        return pa.array(values, kind)
    mask = pa.array([value is None for value in values], pa.bool_())
    if field.kind == "struct":
        # Arrow wants a value in a required field even where its struct is null.
        children = [
            _array(it, [_filler(it) if value is None else value[it.id] for value in values])
            for it in field.children
        ]
        return pa.StructArray.from_arrays(children, fields=list(kind), mask=mask)
    ends = itertools.accumulate((len(value or ()) for value in values), initial=0)
    offsets = pa.array(ends, pa.int32())
    items = [item for value in values for item in value or ()]
    if field.kind == "list":
        return pa.ListArray.from_arrays(offsets, _array(field.children[0], items), kind, mask=mask)
    parts = [_array(it, [pair[at] for pair in items]) for at, it in enumerate(field.children)]
    return pa.MapArray.from_arrays(offsets, *parts, kind, mask=mask)


def _filler(field: Field) -> Any:
    if field.kind == "struct":
        return {child.id: _filler(child) for child in field.children}
    return [] if field.children else kind_of(field.kind).edges[0]
