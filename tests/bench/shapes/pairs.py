"""Pairs of tables with the same number of cells, of which the second should take little longer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random

from tests.bench.shapes import values
from tests.bench.shapes.job import Action
from tests.bench.shapes.kinds import BINPACK_FIRST, SORT_FIRST
from tests.bench.shapes.kinds.parts import number_columns, sparse_columns, text_columns
from tests.bench.shapes.shape import Shape
from tests.bench.shapes.values import Values

WIDENING = 10
Columns = Mapping[str, Values]


@dataclass(frozen=True)
class Pair:
    draw: Callable[[Random], tuple[Shape, Shape]]
    """Gives the easy shape and the awkward one."""
    actions: Sequence[Action]
    at_most: float
    """The target for the awkward shape's CPU time, over the easy one's."""


def _narrow_and_wide(
    what: str, make: Callable[[int], Columns], cells: int, rng: Random
) -> tuple[Shape, Shape]:
    narrow = rng.randint(80, 200)
    wide_rows = cells // (narrow * WIDENING)

    def shape(count: int, rows: int) -> Shape:
        return Shape(f"{count:,} {what}", make(count), rows, files=2)

    return shape(narrow, wide_rows * WIDENING), shape(narrow * WIDENING, wide_rows)


def _sparse(count: int) -> Columns:
    return sparse_columns(count, one_in=100)


def _dense(count: int) -> Columns:
    return number_columns(count, below=50)


def _text(count: int) -> Columns:
    return text_columns(count, length=30, repeats=50)


def _struct(count: int) -> Columns:
    return {"record": values.struct_of(_sparse(count))}


def _few_and_many_partitions(rng: Random) -> tuple[Shape, Shape]:
    rows = rng.randint(100_000, 150_000)
    columns = number_columns(4, below=2**31)

    def shape(partitions: int) -> Shape:
        description = f"{partitions} new partitions"
        return Shape(description, columns, rows, files=4, new_partitions=partitions)

    return shape(4), shape(rng.randint(300, 500))


PAIRS = {
    "time-sparse": Pair(
        partial(_narrow_and_wide, "sparse columns", _sparse, 10_000_000), SORT_FIRST, 2.5
    ),
    "time-dense": Pair(
        partial(_narrow_and_wide, "columns of longs", _dense, 10_000_000), BINPACK_FIRST, 2.5
    ),
    "time-text": Pair(partial(_narrow_and_wide, "text columns", _text, 5_000_000), SORT_FIRST, 2.5),
    "time-struct": Pair(
        partial(_narrow_and_wide, "sparse fields of a struct", _struct, 10_000_000), SORT_FIRST, 2.5
    ),
    "time-partitions": Pair(_few_and_many_partitions, [Action.BINPACK, Action.SORT], 10),
}
