"""Seeded columns of each primitive type, rich in the values that sorts get wrong."""

import math
import random
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import pyarrow as pa

DAY = 86_400 * 10**6
# The usual one, a negative one, and two with payloads that also survive as a float.
NANS = [
    struct.unpack(">d", bytes.fromhex(start.ljust(16, "0")))[0]
    for start in ("7ff8", "fff8", "7ffc", "fffd")
]
# UTF-16 would put the last two before the two in front of them.
LETTERS = "\x00 Aa\x7fé氷\ue000\uffff🧊\U0010ffff"
BYTES = b"\x00\x01\x7f\x80\xfe\xff"
# Arrow's row format cuts values into blocks of 8 and 32 bytes.
LENGTHS = (7, 8, 9, 16, 17, 31, 32, 33, 64, 65)


@dataclass(frozen=True)
class Kind:
    type: pa.DataType
    draw: Callable[[random.Random], Any]
    edges: Sequence[Any] = ()

    def column(self, rng: random.Random, count: int, odd: float = 0.3) -> pa.Array:
        """A share `odd` of the values are edge cases or null."""
        choices = [None, *self.edges]
        values = [
            rng.choice(choices) if rng.random() < odd else self.draw(rng) for _ in range(count)
        ]
        return pa.array(values, self.type)


def _any_size(rng: random.Random, largest: int) -> int:
    return rng.randint(-largest, largest) >> rng.randrange(largest.bit_length())


def _integer(kind: pa.DataType) -> Kind:
    largest = 2 ** (kind.bit_width - 1) - 1
    edges = [0, -1, 1, 127, 128, 255, 256, largest, largest - 1, -largest - 1]
    return Kind(kind, lambda rng: _any_size(rng, largest), edges)


def _real(kind: pa.DataType, least: float, greatest: float) -> Kind:
    positive = [0.0, least, greatest, math.inf]
    edges = [*NANS, *positive, *(-value for value in positive)]
    return Kind(kind, lambda rng: rng.uniform(-1, 1) * 10 ** rng.randint(-20, 20), edges)


def _decimal(digits: int, scale: int) -> Kind:
    largest = 10**digits - 1
    edges = [Decimal(f"{it}e-{scale}") for it in (0, -1, 127, 128, -128, -129, largest, -largest)]
    return Kind(
        pa.decimal128(digits, scale),
        lambda rng: Decimal(f"{_any_size(rng, largest)}e-{scale}"),
        edges,
    )


def _timestamp(unit: str, zone: str | None) -> Kind:
    day = DAY * (1000 if unit == "ns" else 1)
    ends = [-(2**63) + day, 2**63 - 1] if unit == "ns" else [-719_162 * day, 2_932_897 * day - 1]
    edges = [0, -1, 1, -day, -day - 1, day // 24 - 1, day // 24, 365 * day - 1, 365 * day, *ends]
    return Kind(pa.timestamp(unit, zone), lambda rng: rng.randint(-900 * day, 900 * day), edges)


KINDS = {
    "boolean": Kind(pa.bool_(), lambda rng: rng.random() < 0.5, [False, True]),
    "int": _integer(pa.int32()),
    "long": _integer(pa.int64()),
    "float": _real(pa.float32(), 1e-45, 3.4e38),
    "double": _real(pa.float64(), 5e-324, 1.7e308),
    # Parquet stores these as int32, int64, and bytes of two lengths.
    "decimal(9,2)": _decimal(9, 2),
    "decimal(18,4)": _decimal(18, 4),
    "decimal(20,0)": _decimal(20, 0),
    "decimal(38,10)": _decimal(38, 10),
    "date": Kind(
        pa.date32(), lambda rng: rng.randint(-2000, 2000), [0, -1, 364, 365, -719_162, 2_932_896]
    ),
    "time": Kind(pa.time64("us"), lambda rng: rng.randrange(DAY), [0, 1, DAY - 1]),
    "timestamp": _timestamp("us", None),
    "timestamptz": _timestamp("us", "UTC"),
    "timestamp_ns": _timestamp("ns", None),
    "timestamptz_ns": _timestamp("ns", "UTC"),
    "string": Kind(
        pa.string(),
        lambda rng: "".join(rng.choices(LETTERS, k=rng.randint(1, 6))),
        ["", *("a" * length + end for length in LENGTHS for end in ("", "\x00", "\uffff", "🧊"))],
    ),
    "uuid": Kind(
        pa.uuid(),
        lambda rng: rng.randbytes(16),
        # Java compares each half as a signed number.
        [bytes([high] * 8 + [low] * 8) for high in BYTES for low in BYTES],
    ),
    "fixed[3]": Kind(pa.binary(3), lambda rng: rng.randbytes(3), [bytes([it] * 3) for it in BYTES]),
    "binary": Kind(
        pa.binary(),
        lambda rng: bytes(rng.choices(BYTES, k=rng.randint(1, 6))),
        [b"", *(byte * length for length in LENGTHS for byte in (b"\x00", b"\xff"))],
    ),
}


def transforms_of(kind: str) -> list[tuple[str, int]]:
    """The transforms allowed on a type, each with a width or 0: bucket, then coarse to fine."""
    found = [] if kind in ("boolean", "float", "double") else [("bucket", 16)]
    if kind.startswith(("int", "long", "decimal")):
        found += [("truncate", 1000)]
    if kind in ("string", "binary"):
        found += [("truncate", 2)]
    if kind.startswith(("date", "timestamp")):
        found += [("year", 0), ("month", 0), ("day", 0)]
    if kind.startswith("timestamp"):
        found += [("hour", 0)]
    return found
