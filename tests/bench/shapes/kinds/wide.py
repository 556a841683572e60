"""Tables with many columns, each of which a reader or a writer might give a buffer of its own."""

from random import Random

from tests.bench.shapes import values
from tests.bench.shapes.kinds.parts import between, number_columns, sparse_columns, text_columns
from tests.bench.shapes.shape import MIB, Shape

PLAIN = {"use_dictionary": False}


def text(rng: Random) -> Shape:
    count = rng.randint(1000, 2000)
    length = between(rng, 100, 1000)
    return Shape(
        f"{count:,} text columns, each a page of 1 MiB with strings of {length} bytes",
        text_columns(count, length, repeats=8),
        rows=MIB // length,
        copies=2,
        writer_options=PLAIN,
    )


def dictionaries(rng: Random) -> Shape:
    count = rng.randint(400, 800)
    length = between(rng, 200, 1000)
    repeats = 2
    return Shape(
        f"{count} columns, each with a dictionary of 0.75 MiB of strings of {length} bytes",
        text_columns(count, length, repeats),
        rows=repeats * (3 * MIB // 4 // length),
        files=2,
    )


def sparse(rng: Random) -> Shape:
    count = rng.randint(1500, 4000)
    one_in = between(rng, 100, 1000)
    return Shape(
        f"{count:,} columns with a value in one row of {one_in}",
        sparse_columns(count, one_in),
        rows=rng.randint(25, 40) * 1_000_000 // count,
        copies=2,
    )


def struct(rng: Random) -> Shape:
    count = rng.randint(500, 1200)
    length = between(rng, 100, 500)
    return Shape(
        f"a struct of {count:,} text fields, each with 0.5 MiB of strings of {length} bytes",
        {"record": values.struct_of(text_columns(count, length, repeats=8))},
        rows=MIB // 2 // length,
        copies=3,
        writer_options=PLAIN,
    )


def bloom_filters(rng: Random) -> Shape:
    count = rng.randint(600, 1500)
    rows = rng.randint(1000, 2000)
    columns = number_columns(count, below=2**20)
    return Shape(
        f"{count:,} columns with bloom filters",
        columns,
        rows,
        files=2,
        copies=2,
        writer_options=PLAIN | {"bloom_filter_options": {name: {"ndv": rows} for name in columns}},
        properties={
            f"write.parquet.bloom-filter-enabled.column.{name}": "true" for name in columns
        },
    )


def presorted(rng: Random) -> Shape:
    count = rng.randint(100, 200)
    length = between(rng, 100, 400)
    return Shape(
        f"sorted files that all overlap, with {count} columns of strings of {length} bytes",
        text_columns(count, length, repeats=8),
        rows=MIB // 4 // length,
        files=2,
        copies=rng.randint(15, 30),
        writer_options=PLAIN,
        presorted=True,
    )


def new_partitions(rng: Random) -> Shape:
    count = rng.randint(20, 50)
    partitions = rng.randint(200, 600)
    return Shape(
        f"{count} text columns, moved to {partitions} partitions",
        text_columns(count, length=100, repeats=8),
        rows=rng.randint(1500, 2500) * 1000 // count,
        copies=2,
        writer_options=PLAIN,
        new_partitions=partitions,
    )
