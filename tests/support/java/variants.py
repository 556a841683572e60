"""Variants of every type, and layouts in which to shred them.

Values are as programs/VariantJson.java spells them, and layouts as programs/Layouts.java does.
"""

import json
from typing import Any

from tests.support.java.tables import File, JavaTable
from tests.support.paths import local_path

SHRED = "write.parquet.shred-variants"
NULL = {"$null": None}


def typed(kind: str, content: Any) -> dict[str, Any]:
    return {f"${kind}": content}


def _each(kind: str, *contents: Any) -> list[Any]:
    return [typed(kind, content) for content in contents]


# Each primitive layout, with values that have exactly its type.
PRIMITIVES: dict[str, list[Any]] = {
    "boolean": [True, False],
    "int8": _each("int8", 1, -128, 127),
    "int16": _each("int16", 1, -32768, 32767),
    "int32": _each("int32", 1, -(2**31), 2**31 - 1),
    "int64": _each("int64", 1, -(2**63), 2**63 - 1),
    "float": _each("float", "1.0", "-0.0", "NaN", "Infinity"),
    "double": _each("double", "1.0", "-0.0", "NaN", "-Infinity", "0.1"),
    "decimal4(9,2)": _each("decimal4", "1.00", "-9999999.99"),
    "decimal8(18,2)": _each("decimal8", "1.00", "-" + "9" * 16 + ".99"),
    "decimal16(38,2)": _each("decimal16", "1.00", "-" + "9" * 36 + ".99"),
    "date": _each("date", 1, -719162, 2932896),
    "time": _each("time", 1, 86_399_999_999),
    "timestamptz": _each("timestamptz", 1, -1, 253_402_300_799_999_999),
    "timestampntz": _each("timestampntz", 1, -62_135_596_800_000_000),
    "timestamptz_nanos": _each("timestamptz_nanos", 1, 1000, 2**63 - 1),
    "timestampntz_nanos": _each("timestampntz_nanos", 1, 1000, -(2**63) + 1),
    # From 64 bytes on, a string has another header.
    "string": ["1", "", "x" * 63, "x" * 64, "żółć 🧊"],
    "binary": _each("binary", "31", "", "c328", "00" * 16),
    "uuid": _each(
        "uuid", "00000000-0000-0000-0000-000000000001", "f79c3e09-677c-4bbd-a479-3f349cb785e7"
    ),
}
# These fit none of those layouts exactly, although some convert without losing a digit.
OTHER_DECIMALS = [
    *_each("decimal4", "1", "1.5", "1.500", "0.001", "999999999"),
    *_each("decimal8", "1.5", "1.500"),
    *_each("decimal16", "1.5", "1.500", "9" * 38),
]
EVERY_PRIMITIVE = [*(it for values in PRIMITIVES.values() for it in values), *OTHER_DECIMALS]


def layout_of(table: JavaTable, file: File, column: str) -> Any:
    field_id = table.java().schema().findField(column).fieldId()
    return json.loads(table.lake.jvm.Layouts.of(str(local_path(file.location)), field_id))
