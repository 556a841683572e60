"""Geometries and geographies of every kind, as ISO WKB."""

import json
import math
import struct
from collections.abc import Sequence

import pyarrow as pa

Vertex = Sequence[float]

POINT, LINE, POLYGON, MULTIPOINT, MULTILINE, MULTIPOLYGON, COLLECTION, TRIANGLE = *range(1, 8), 17
# What a type's code gains when its vertices have more than x and y.
Z, M, ZM = 1000, 2000, 3000


def point(*vertex: float, code: int = POINT, order: str = "<") -> bytes:
    return _header(code, order) + struct.pack(f"{order}{len(vertex)}d", *vertex)


def line(*vertices: Vertex, code: int = LINE) -> bytes:
    return _header(code) + _vertices(vertices)


def polygon(*rings: Sequence[Vertex], code: int = POLYGON) -> bytes:
    closed = (_vertices([*ring, ring[0]]) for ring in rings)
    return _header(code) + struct.pack("<I", len(rings)) + b"".join(closed)


def several(code: int, *parts: bytes) -> bytes:
    return _header(code) + struct.pack("<I", len(parts)) + b"".join(parts)


def _header(code: int, order: str = "<") -> bytes:
    return struct.pack(f"{order}BI", order == "<", code)


def _vertices(vertices: Sequence[Vertex]) -> bytes:
    numbers = [number for vertex in vertices for number in vertex]
    return struct.pack(f"<I{len(numbers)}d", len(vertices), *numbers)


SHAPES = [
    point(1, 2),
    point(-0.0, 0.0),
    point(-73.5, -40.25, order=">"),
    point(3, 4, -500, code=POINT + Z),
    point(5, 6, 1e9, code=POINT + M),
    point(7, 8, 9, 10, code=POINT + ZM),
    # On a sphere, the first passes north of both its ends, and the second crosses the antimeridian.
    line((-60, 70), (60, 70)),
    line((170, -10), (-170, 10)),
    line(*((at / 10, at / 20) for at in range(100))),
    polygon([(0, 0), (30, 0), (30, 30), (0, 30)], [(5, 5), (5, 9), (9, 9)]),
    several(MULTIPOINT, point(11, 12), point(-13, -14, order=">")),
    several(MULTILINE + Z, line((0, 0, 1), (1, 1, 2), code=LINE + Z)),
    several(MULTIPOLYGON, polygon([(40, 40), (41, 40), (41, 41)])),
    several(COLLECTION, point(100, -80), several(COLLECTION, line((1, 1), (2, 2)))),
    # These three are empty.
    point(math.nan, math.nan),
    line(),
    several(COLLECTION),
]
# Java and Spark store and read these too, but nothing can say where they lie.
UNBOUNDED = [
    b"",
    b"\x00\xff",
    point(1, 2)[:-3],
    polygon([(500, 500), (501, 500), (501, 501)], code=TRIANGLE),
]


class Wkb(pa.ExtensionType):  # type: ignore[misc]
    """PyArrow annotates a column of this type as GEOMETRY, or with `edges` as GEOGRAPHY."""

    def __init__(self, **parameters: str) -> None:
        self.parameters = parameters
        super().__init__(pa.binary(), "geoarrow.wkb")

    def __arrow_ext_serialize__(self) -> bytes:
        return json.dumps(self.parameters).encode()

    @classmethod
    def __arrow_ext_deserialize__(cls, storage: pa.DataType, serialized: bytes) -> "Wkb":
        return cls(**json.loads(serialized))
