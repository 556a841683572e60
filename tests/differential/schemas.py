"""Random Iceberg types, and a table's schema as a tree of fields."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
from typing import Any

# A decimal and a fixed get their sizes when they are drawn.
PRIMITIVES = (
    *("boolean", "int", "long", "float", "double", "decimal", "decimal", "date", "time"),
    *("timestamp", "timestamptz", "string", "string", "uuid", "fixed", "binary"),
)
NANOSECONDS = ("timestamp_ns", "timestamptz_ns")
SPATIAL = (
    *("geometry", "geometry", "geometry(EPSG:3857)"),
    *("geography", "geography(srid:4269)", "geography(OGC:CRS84, karney)"),
)
NAMES = ("c", "c", "c", "Col", "żółć_")
MAX_DEPTH = 3


@dataclass(frozen=True)
class Field:
    id: int
    path: tuple[str, ...]
    kind: str
    """A primitive type as metadata spells it, or "struct", "list" or "map"."""
    required: bool
    children: tuple["Field", ...] = ()

    @property
    def name(self) -> str:
        return ".".join(self.path)

    @property
    def is_primitive(self) -> bool:
        """Whether it has an order, and so can be a key."""
        return not (self.children or self.is_spatial or self.kind in ("variant", "unknown"))

    @property
    def is_spatial(self) -> bool:
        return self.kind.startswith(("geometry", "geography"))

    def descendants(self, through_collections: bool = True) -> Iterator["Field"]:
        """All but the keys of maps, in which nothing may change."""
        if self.kind == "struct" or through_collections:
            for child in self.children[self.kind == "map" :]:
                yield child
                yield from child.descendants(through_collections)


def parse(kind: Any, id_: int = 0, path: tuple[str, ...] = (), required: bool = True) -> Field:
    """From a type in table metadata."""
    if isinstance(kind, str):
        return Field(id_, path, kind.replace(" ", ""), required)
    if kind["type"] == "struct":
        parts = [(it["type"], it["id"], it["name"], it["required"]) for it in kind["fields"]]
    else:
        names = ["element"] if kind["type"] == "list" else ["key", "value"]
        parts = [(kind[it], kind[f"{it}-id"], it, kind.get(f"{it}-required", True)) for it in names]
    children = tuple(parse(it, own, (*path, name), must) for it, own, name, must in parts)
    return Field(id_, path, kind["type"], required, children)


class RandomTypes:
    """Makes types as table metadata spells them. No two fields get the same name."""

    def __init__(self, rng: Random, version: int) -> None:
        self.rng = rng
        self.primitives = PRIMITIVES + (NANOSECONDS if version >= 3 else ())
        self.numbers = itertools.count(1)

    def schema(self, extras: list[Any]) -> dict[str, Any]:
        """`id`, some random columns, and an optional column of each type in `extras`."""
        fields = [self.field(self.primitive())]
        fields += [self.field(self.any()) for _ in range(self.rng.randint(1, 7))]
        fields += [{**self.field(kind), "required": False} for kind in extras]
        fields += [{**self.field("long"), "name": "id", "required": True}]
        self.rng.shuffle(fields)
        return {"type": "struct", "fields": fields}

    def name(self) -> str:
        return f"{self.rng.choice(NAMES)}{next(self.numbers)}"

    def field(self, kind: Any) -> dict[str, Any]:
        name, required = self.name(), self._required()
        return {"id": next(self.numbers), "name": name, "required": required, "type": kind}

    def primitive(self) -> str:
        kind = self.rng.choice(self.primitives)
        if kind == "decimal":
            digits = self.rng.choice([1, 9, 10, 18, 19, 38, self.rng.randint(1, 38)])
            return f"decimal({digits},{self.rng.randint(0, digits)})"
        return f"fixed[{self.rng.choice([1, 3, 16, 20])}]" if kind == "fixed" else kind

    def any(self, depth: int = 0) -> Any:
        if depth == MAX_DEPTH or self.rng.random() < 0.68:
            return self.primitive()
        shape = self.rng.choice(["struct", "list", "map"])
        if shape == "struct":
            fields = [self.field(self.any(depth + 1)) for _ in range(self.rng.randint(1, 3))]
            return {"type": shape, "fields": fields}
        if shape == "list":
            return {"type": shape, **self._part("element", depth)}
        key = {"key-id": next(self.numbers), "key": self.primitive()}
        return {"type": shape, **key, **self._part("value", depth)}

    def variants_and_shapes(self) -> list[Any]:
        """A variant and a spatial type, and perhaps more inside a struct, a list or a map."""
        kinds: list[Any] = ["variant", self.rng.choice(SPATIAL)]
        for inner in ("variant", self.rng.choice(SPATIAL)):
            shape = self.rng.choice([None, None, "struct", "list", "map"])
            if shape == "struct":
                kinds.append({"type": shape, "fields": [self.field("int"), self.field(inner)]})
            elif shape == "list":
                kinds.append({"type": shape, **self._part("element", 0), "element": inner})
            elif shape == "map":
                key = {"key-id": next(self.numbers), "key": "string"}
                kinds.append({"type": shape, **key, **self._part("value", 0), "value": inner})
        return kinds

    def _part(self, name: str, depth: int) -> dict[str, Any]:
        return {
            f"{name}-id": next(self.numbers),
            f"{name}-required": self._required(),
            name: self.any(depth + 1),
        }

    def _required(self) -> bool:
        return self.rng.random() < 0.3
