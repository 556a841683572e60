"""Columns of every type, and rows that hold each type's awkward values."""

from collections.abc import Iterable, Mapping
from typing import Any

from tests.support.java.tables import Row

TIMES = [
    "1969-12-31T23:59:59.999999",
    "1970-01-01T00:00",
    "0001-01-01T00:00",
    "9999-12-31T23:59:59.999999",
    "1582-10-04T12:00:00.000001",
    "1969-12-31T23:59:58.500",
    "1965-03-01T23:59:59.500",
    "1964-12-31T23:59:59.500",
    "1900-02-28T01:02:03.000004",
    "2014-12-31T23:59:59.250",
    "2024-02-29T13:14:15.161718",
]
NANOSECOND_TIMES = [
    "1969-12-31T23:59:59.999999999",
    "1970-01-01T00:00:00.000000001",
    "1677-09-22T00:00:00.000000001",
    "2262-04-11T23:47:16.854775807",
    "1969-12-31T22:59:58.000000007",
    "1965-03-01T23:59:59.500",
    "2024-02-29T13:14:15.161718192",
]
VALUES: dict[str, list[Any]] = {
    "boolean": [True, False, False],
    "int": [0, -1, 2**31 - 1, -(2**31), 7, -10],
    "long": [0, -1, 2**63 - 1, -(2**63), 2**53 + 1, -10],
    "float": ["0.0", "-0.0", "NaN", "Infinity", "-Infinity", "1.1", "1.4E-45"],
    "double": ["0.0", "-0.0", "NaN", "Infinity", "-Infinity", "0.1", "4.9E-324"],
    "decimal(9,2)": ["0.00", "-0.01", "9999999.99", "-9999999.99", "1.50", "100.00"],
    "decimal(18,4)": ["0.0000", "-0.0001", "99999999999999.9999", "-1.2800", "2.5500"],
    "decimal(38,10)": ["0", "-1E-10", "9" * 28 + "." + "9" * 10, "-" + "9" * 28, "12.5"],
    "date": ["1970-01-01", "1969-12-31", "0001-01-01", "9999-12-31", "1582-10-10", "2024-02-29"],
    "time": ["00:00", "23:59:59.999999", "12:00:00.000001"],
    "timestamp": TIMES,
    "timestamptz": [f"{time}Z" for time in TIMES],
    "timestamp_ns": NANOSECOND_TIMES,
    "timestamptz_ns": [f"{time}Z" for time in NANOSECOND_TIMES],
    "string": ["", "a", "a ", "null", "żółć 🧊🧊", "\U0010ffff" * 20, "x" * 40, "a/b=c%2F"],
    "uuid": [
        "00000000-0000-0000-0000-000000000000",
        "ffffffff-ffff-ffff-ffff-ffffffffffff",
        "f79c3e09-677c-4bbd-a479-3f349cb785e7",
        "0123e567-e89b-12d3-a456-426614174000",
    ],
    "fixed[3]": ["000000", "ffffff", "80017f"],
    "binary": ["", "00", "ff" * 20, "c328", "0000"],
    "variant": [{"a": 1, "b": [True, None, "x"]}, 7, "text", [], {"c": {"d": 1.5}}],
    "unknown": [],
}

V3_ONLY = ("timestamp_ns", "timestamptz_ns", "variant", "unknown")
PRIMITIVES = {
    "c_" + "".join(filter(str.isalnum, kind)): kind for kind in VALUES if kind not in V3_ONLY
}
# Java misreads a fixed value in a manifest's partition, and in an Avro delete file's key.
PRIMITIVES_BUT_FIXED = {name: kind for name, kind in PRIMITIVES.items() if kind != "fixed[3]"}
NESTED = {
    "point": {"x": "double", "label": "string", "inner": {"at": "timestamptz", "key": "uuid"}},
    "numbers": ["int"],
    "matrix": [["decimal(9,2)"]],
    "events": [{"on": "date", "at": "time", "payload": "binary"}],
    "by_name": ("string", {"total": "long", "times": ["timestamp"]}),
    "by_number": ("int", "fixed[3]"),
}
EVERY_TYPE = {"id": "long!", **PRIMITIVES, **NESTED}


def sample_rows(columns: Mapping[str, Any], ids: Iterable[int]) -> list[Row]:
    """Any 30 ids in a row give each primitive column all of its values, and null."""
    return [{**{name: _value(it, id_) for name, it in columns.items()}, "id": id_} for id_ in ids]


def _value(kind: Any, seed: int) -> Any:
    if isinstance(kind, str):
        choices = VALUES[kind.removesuffix("!")] + ([] if kind.endswith("!") else [None])
        return choices[seed % len(choices)]
    if seed % 5 == 4:
        return None
    match kind:
        case dict():
            return {name: _value(it, seed + at + 1) for at, (name, it) in enumerate(kind.items())}
        case list([element]):
            return [_value(element, seed + at + 1) for at in range(seed % 4)]
        case tuple([key, value]):
            keys = VALUES[key][: seed % 3]
            return [[it, _value(value, seed + at + 1)] for at, it in enumerate(keys)]
    raise ValueError(f"{kind} is not a type")
