"""A short notation for Iceberg types.

A string is a primitive type, required if it ends in "!". A dict is a struct, a list of one type is
a list, and a pair is a map.
"""

import itertools
from collections.abc import Iterator
from typing import Any


def to_json(kind: Any, ids: Iterator[int] | None = None) -> Any:
    """The type as table metadata spells it."""
    ids = ids or itertools.count(1)
    match kind:
        case dict():
            fields = [
                {"id": next(ids), "name": name, "required": _required(it), "type": to_json(it, ids)}
                for name, it in kind.items()
            ]
            return {"type": "struct", "fields": fields}
        case list([element]):
            return {
                "type": "list",
                "element-id": next(ids),
                "element-required": _required(element),
                "element": to_json(element, ids),
            }
        case tuple([key, value]):
            return {
                "type": "map",
                "key-id": next(ids),
                "key": to_json(key, ids),
                "value-id": next(ids),
                "value-required": _required(value),
                "value": to_json(value, ids),
            }
    return str(kind).removesuffix("!")


def _required(kind: Any) -> bool:
    return isinstance(kind, str) and kind.endswith("!")
