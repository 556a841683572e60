"""The content of a column, as a function of its rows' ids."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

# Odd, and with evenly mixed bits: 2^64 divided by the golden ratio.
MIXER = pa.scalar(0x9E3779B97F4A7C15, pa.uint64())
HALF_A_WORD = pa.scalar(32, pa.uint64())
LONG_BYTES = 8
NUMBER_DIGITS = 10


@dataclass(frozen=True, eq=False)
class Values:
    at: Callable[[pa.Array], pa.Array]
    """Gives the cells of the rows with these ids."""
    cell_bytes: int
    """The decoded size of the largest cell."""

    @cached_property
    def type(self) -> pa.DataType:
        return self.at(pa.array([0], pa.int64())).type


def row_ids() -> Values:
    return Values(lambda ids: ids, LONG_BYTES)


def counting(period: int) -> Values:
    """Numbers that ascend with the id, and start again after each `period` rows."""
    return Values(lambda ids: _remainder(ids, period), LONG_BYTES)


def numbers(below: int, salt: int) -> Values:
    """Numbers in no order. Another salt gives other numbers."""
    return Values(lambda ids: _scramble(ids, salt, below), LONG_BYTES)


def sparse_numbers(one_in: int, salt: int) -> Values:
    """Null in all rows but one in so many."""

    def at(ids: pa.Array) -> pa.Array:
        is_present = pc.equal(_scramble(ids, salt, one_in), 0)
        return pc.if_else(is_present, ids, None)

    return Values(at, LONG_BYTES)


def numbered_text(prefix: str, repeats: int = 1) -> Values:
    """The prefix and then a number, which changes after each `repeats` rows."""

    def at(ids: pa.Array) -> pa.Array:
        digits = pc.divide(ids, repeats).cast(pa.string())
        suffixes = pc.utf8_lpad(digits, NUMBER_DIGITS, "0")
        return pc.binary_join_element_wise(prefix, suffixes, "")

    return Values(at, len(prefix) + NUMBER_DIGITS)


def one_of(choices: pa.Array, salt: int = 0) -> Values:
    """Each row has one of the choices, which should be of about the same size."""

    def at(ids: pa.Array) -> pa.Array:
        return choices.take(_scramble(ids, salt, len(choices)))

    return Values(at, choices.nbytes // len(choices))


def in_stretches(light_and_heavy: pa.Array, period: int, stretch: int) -> Values:
    """Of each `period` rows, the last `stretch` have the second choice, and the rest the first."""

    def at(ids: pa.Array) -> pa.Array:
        is_heavy = pc.greater_equal(_remainder(ids, period), period - stretch)
        return light_and_heavy.take(is_heavy.cast(pa.int8()))

    return Values(at, light_and_heavy.nbytes)


def struct_of(fields: Mapping[str, Values]) -> Values:
    def at(ids: pa.Array) -> pa.Array:
        return pa.StructArray.from_arrays(cells_of(fields, ids), list(fields))

    return Values(at, row_bytes(fields))


def cells_of(columns: Mapping[str, Values], ids: pa.Array) -> list[pa.Array]:
    """An array for each column. Columns with the same values share their memory."""
    arrays = {values: values.at(ids) for values in set(columns.values())}
    return [arrays[values] for values in columns.values()]


def row_bytes(columns: Mapping[str, Values]) -> int:
    return sum(values.cell_bytes for values in columns.values())


def _scramble(ids: pa.Array, salt: int, below: int) -> pa.Array:
    bits = pc.add(ids, salt << 32).cast(pa.uint64())
    bits = pc.multiply(bits, MIXER)
    bits = pc.bit_wise_xor(bits, pc.shift_right(bits, HALF_A_WORD))
    bits = pc.multiply(bits, MIXER)
    upper_half = pc.shift_right(bits, HALF_A_WORD).cast(pa.int64())
    return _remainder(upper_half, below)


def _remainder(dividends: pa.Array, divisor: int) -> pa.Array:
    quotients = pc.divide(dividends, divisor)
    return pc.subtract(dividends, pc.multiply(quotients, divisor))
