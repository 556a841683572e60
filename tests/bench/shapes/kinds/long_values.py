"""Narrow tables with one column of long values, which take almost no room until decoded."""

from dataclasses import replace
from random import Random
from typing import Any

import pyarrow as pa

from tests.bench.shapes import values
from tests.bench.shapes.kinds.parts import between, filler
from tests.bench.shapes.shape import KIB, MIB, FileFormat, Shape
from tests.bench.shapes.values import LONG_BYTES, Values

COLUMN = "value"
LONGS = pa.list_(pa.int64())
CHOICES = 8
# Enough for every choice, so that the writer never falls back to plain pages.
DICTIONARY = {"dictionary_pagesize_limit": 16 * MIB}


def long_lists(rng: Random) -> Shape:
    length = between(rng, 1000, 30_000)
    lists = pa.array([[choice] * length for choice in range(CHOICES)], LONGS)
    return _of_nested(rng, f"lists of {length:,} equal longs", values.one_of(lists))


def skewed_lists(rng: Random) -> Shape:
    length = between(rng, 10_000, 60_000)
    light_and_heavy = pa.array([[1], [2] * length], LONGS)
    return _skewed(rng, f"lists of {length:,} longs", light_and_heavy, length * LONG_BYTES)


def lists_of_lists(rng: Random) -> Shape:
    outer = between(rng, 20, 500)
    inner = between(rng, 20, 200)
    lists = pa.array([[[choice] * inner] * outer for choice in range(CHOICES)], pa.list_(LONGS))
    return _of_nested(rng, f"lists of {outer} lists of {inner} longs", values.one_of(lists))


def long_maps(rng: Random) -> Shape:
    entries = between(rng, 200, 2000)
    length = between(rng, 30, 200)
    maps = [
        [(f"key-{number}", filler(length, choice)) for number in range(entries)]
        for choice in range(CHOICES)
    ]
    column = values.one_of(pa.array(maps, pa.map_(pa.string(), pa.string())))
    return _of_nested(rng, f"maps of {entries:,} strings of {length} bytes", column)


def dictionary_strings(rng: Random) -> Shape:
    length = between(rng, 16 * KIB, 512 * KIB)
    strings = pa.array([filler(length, choice) for choice in range(CHOICES)])
    description = f"strings of {length:,} bytes behind a dictionary"
    return _of_flat(rng, description, values.one_of(strings), DICTIONARY)


def skewed_strings(rng: Random) -> Shape:
    length = between(rng, 64 * KIB, 512 * KIB)
    light_and_heavy = pa.array(["short", filler(length)])
    return _skewed(rng, f"strings of {length:,} bytes", light_and_heavy, length)


def delta_strings(rng: Random) -> Shape:
    length = between(rng, 8 * KIB, 256 * KIB)
    options = {
        "use_dictionary": False,
        "column_encoding": {COLUMN: "DELTA_BYTE_ARRAY"},
        "data_page_version": "2.0",
    }
    description = f"delta-encoded strings that share {length:,} bytes"
    return _of_flat(rng, description, values.numbered_text(filler(length)), options)


def plain_text(rng: Random) -> Shape:
    length = between(rng, 4 * KIB, 256 * KIB)
    description = f"plain strings of {length:,} bytes"
    column = values.numbered_text(filler(length))
    return _of_flat(rng, description, column, {"use_dictionary": False})


def dictionary_fixed(rng: Random) -> Shape:
    length = between(rng, 8 * KIB, 256 * KIB)
    choices = pa.array([bytes([choice]) * length for choice in range(CHOICES)], pa.binary(length))
    description = f"fixed[{length}] behind a dictionary"
    return _of_flat(rng, description, values.one_of(choices), DICTIONARY)


def long_default(rng: Random) -> Shape:
    length = between(rng, 16 * KIB, 256 * KIB)
    return Shape(
        f"an initial default of {length:,} bytes",
        {"amount": values.numbers(1000, salt=1)},
        rows=rng.randint(600, 900) * MIB // length,
        files=2,
        initial_defaults={COLUMN: filler(length)},
    )


def avro(rng: Random) -> Shape:
    length = between(rng, 16 * KIB, 256 * KIB)
    block_bytes = between(rng, 64 * KIB, 4 * MIB)
    description = f"Avro strings of {length:,} bytes in blocks of {block_bytes:,}"
    options = {"codec": "deflate", "sync_interval": block_bytes}
    shape = _of_flat(rng, description, values.numbered_text(filler(length)), options)
    return replace(shape, file_format=FileFormat.AVRO)


def orc(rng: Random) -> Shape:
    length = between(rng, 16 * KIB, 256 * KIB)
    strings = pa.array([filler(length, choice) for choice in range(CHOICES)])
    has_dictionary = rng.choice([True, False])
    encoding = "behind a dictionary" if has_dictionary else "stored directly"
    options = {"compression": "zstd", "dictionary_key_size_threshold": float(has_dictionary)}
    description = f"ORC strings of {length:,} bytes, {encoding}"
    shape = _of_flat(rng, description, values.one_of(strings), options)
    return replace(shape, file_format=FileFormat.ORC)


def _of_flat(rng: Random, description: str, column: Values, options: dict[str, Any]) -> Shape:
    """Files that decode to about 400 MiB each."""
    rows = rng.randint(350, 450) * MIB // column.cell_bytes
    copies = rng.randint(3, 5)
    return Shape(description, {COLUMN: column}, rows, copies=copies, writer_options=options)


def _of_nested(rng: Random, description: str, column: Values) -> Shape:
    """Files that decode to about 250 MiB each, since many small values are slower to write."""
    rows = rng.randint(200, 300) * MIB // column.cell_bytes
    return Shape(description, {COLUMN: column}, rows, copies=rng.randint(3, 5))


def _skewed(rng: Random, heavy: str, light_and_heavy: pa.Array, heavy_bytes: int) -> Shape:
    """A file's average row is small, and says nothing of the stretches that hold nearly all."""
    stretches = rng.randint(1, 3)
    stretch = rng.randint(300, 400) * MIB // heavy_bytes // stretches
    period = stretch * rng.randint(15, 40)
    return Shape(
        f"{heavy} in {stretch:,} of each {period:,} rows",
        {COLUMN: values.in_stretches(light_and_heavy, period, stretch)},
        rows=period * stretches,
        copies=rng.randint(2, 4),
        writer_options=DICTIONARY,
    )
