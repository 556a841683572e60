"""Seeded rows for the tests to write. Every sample has a unique `id`."""

import math
import random
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import pyarrow as pa
from pyiceberg.transforms import IdentityTransform

from tests.support.warehouse import Table, Warehouse

PLAIN = pa.schema(
    [pa.field("id", pa.int64(), nullable=False), ("part", pa.string()), ("text", pa.string())]
)

WIDE = pa.schema(
    [
        pa.field("id", pa.int64(), nullable=False),
        ("flag", pa.bool_()),
        ("small", pa.int32()),
        ("big", pa.int64()),
        ("ratio", pa.float32()),
        ("score", pa.float64()),
        # One decimal for each way that Parquet stores them: int32, int64 and bytes.
        ("price", pa.decimal128(9, 2)),
        ("total", pa.decimal128(18, 4)),
        ("huge", pa.decimal128(38, 10)),
        ("born", pa.date32()),
        ("wall", pa.timestamp("us")),
        ("seen", pa.timestamp("us", "UTC")),
        ("kind", pa.string()),
        ("note", pa.string()),
        ("token", pa.uuid()),
        ("code", pa.binary(4)),
        ("raw", pa.binary()),
        ("nothing", pa.string()),
        (
            "place",
            pa.struct(
                [
                    ("x", pa.float64()),
                    ("city", pa.string()),
                    ("zone", pa.struct([("n", pa.int32())])),
                ]
            ),
        ),
        ("tags", pa.list_(pa.string())),
        ("visits", pa.list_(pa.struct([("n", pa.int32()), ("steps", pa.list_(pa.float64()))]))),
        ("extras", pa.map_(pa.string(), pa.decimal128(12, 3))),
    ]
)

FIRST_DAY = datetime(2024, 2, 28, tzinfo=UTC)
LONG_PREFIX = "a prefix that is longer than any truncated bound "
WORDS = ("ice", "press", "floe", "berg", "névé", "firn", "serac", "氷河", "rime", "🧊")


def plain(first: int, count: int = 10, parts: Sequence[str | None] = ("a",)) -> pa.Table:
    """Narrow rows, dealt out to `parts` in turn. Each takes some 25 bytes, compressed."""
    rng = random.Random(first)
    ids = range(first, first + count)
    columns = {
        "id": ids,
        "part": [parts[n % len(parts)] for n in range(count)],
        "text": [rng.randbytes(16).hex() + " ".join(rng.choices(WORDS, k=4)) for _ in ids],
    }
    return pa.table(columns, schema=PLAIN)


def plain_table(
    warehouse: Warehouse,
    files: int = 5,
    rows: int = 10,
    parts: Sequence[str | None] | None = None,
    **options: Any,
) -> Table:
    """A table with `files` files of `rows` rows in each of `parts`, or unpartitioned."""
    table = warehouse.create(PLAIN, **options)
    if parts:
        with table.pyiceberg().update_spec() as spec:
            spec.add_field("part", IdentityTransform())
    parts = parts or ("a",)
    count = rows * len(parts)
    table.append(*(plain(n * count, count, parts) for n in range(files)))
    return table


def wide(first: int, count: int) -> pa.Table:
    """Rows of every type but `time`, which Spark cannot load, rich in edge cases."""
    rng = random.Random(first)
    return pa.Table.from_pylist([_wide_row(n, rng) for n in range(first, first + count)], WIDE)


def _wide_row(number: int, rng: random.Random) -> dict[str, Any]:
    def maybe(value: Any, *edges: Any) -> Any:
        """Mostly `value`; else null or one of the edge cases."""
        return value if rng.random() < 0.7 else rng.choice((None, *edges))

    def some(make: Callable[[], Any]) -> Any:
        return maybe([make() for _ in range(rng.randrange(4))])

    def real() -> Any:
        return maybe(rng.randrange(-800, 800) / 8, math.nan, -0.0, 0.0, math.inf, -math.inf)

    def decimal(digits: int, scale: int) -> Any:
        largest = 10**digits - 1
        unscaled = maybe(rng.randint(-largest, largest), largest, -largest, 0, -1, 128)
        return None if unscaled is None else Decimal(f"{unscaled}e-{scale}")

    def small() -> Any:
        return maybe(rng.randrange(-50, 50), -(2**31), 2**31 - 1)

    moment = FIRST_DAY + timedelta(microseconds=rng.randrange(2 * 86_400_000_000))
    sentence = " ".join(rng.choices(WORDS, k=rng.randrange(1, 40)))
    return {
        "id": number,
        "flag": maybe(rng.random() < 0.5),
        "small": small(),
        "big": maybe(rng.randrange(-(2**40), 2**40), -(2**63), 2**63 - 1),
        "ratio": real(),
        "score": real(),
        "price": decimal(9, 2),
        "total": decimal(18, 4),
        "huge": decimal(38, 10),
        "born": maybe(date(1970, 1, 1) + timedelta(rng.randrange(-900, 900)), date(1500, 3, 1)),
        "wall": maybe(moment.replace(tzinfo=None), datetime(1969, 12, 31, 23, 59, 59, 999_999)),
        "seen": maybe(moment),
        "kind": maybe(rng.choice(("click", "view"))),
        "note": maybe(f"{LONG_PREFIX}{number:05} {sentence}", "", "🧊" * 20, "é" * 5000),
        "token": maybe(UUID(int=rng.getrandbits(128)).bytes, b"\x00" * 16, b"\xff" * 16),
        "code": maybe(rng.randbytes(4), b"\xff" * 4),
        "raw": maybe(rng.randbytes(rng.randrange(1, 40)), b"", b"\xff" * 15 + b"\x7f\x01"),
        "nothing": None,
        "place": maybe(
            {"x": real(), "city": maybe(rng.choice(WORDS)), "zone": maybe({"n": small()})}
        ),
        "tags": some(lambda: maybe(rng.choice(WORDS))),
        # Never null, because PyIceberg reads and writes a null list of structs as an empty one.
        "visits": some(lambda: maybe({"n": small(), "steps": some(real)})) or [],
        "extras": maybe([(key, decimal(12, 3)) for key in rng.sample(WORDS, rng.randrange(3))]),
    }
