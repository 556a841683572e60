"""Tables with few rows, whose footers, manifests or metadata files are large."""

from random import Random

from tests.bench.shapes.kinds.parts import between, number_columns
from tests.bench.shapes.shape import Shape


def tiny_row_groups(rng: Random) -> Shape:
    count = between(rng, 30, 300)
    row_groups = rng.randint(80_000, 130_000) // count
    rows_in_each = rng.randint(1, 8)
    return Shape(
        f"{count} columns in {row_groups:,} row groups of {rows_in_each} rows",
        number_columns(count, below=1000),
        rows=row_groups * rows_in_each,
        copies=rng.randint(8, 16),
        writer_options={"row_group_size": rows_in_each, "use_dictionary": False},
    )


def old_schemas(rng: Random) -> Shape:
    count = between(rng, 200, 2000)
    schemas = rng.randint(300_000, 450_000) // count
    return Shape(
        f"{schemas:,} old schemas of {count:,} columns",
        number_columns(count, below=1000),
        rows=20,
        copies=10,
        old_schemas=schemas,
    )


def many_snapshots(rng: Random) -> Shape:
    # Their manifest lists are links to one file, of which ext4 allows 65,000.
    snapshots = rng.randint(30_000, 55_000)
    return Shape(
        f"{snapshots:,} snapshots",
        number_columns(5, below=1000),
        rows=1000,
        copies=10,
        old_snapshots=snapshots,
    )


def many_manifests(rng: Random) -> Shape:
    count = between(rng, 150, 400)
    files_in_each = rng.randint(100, 200)
    manifests = rng.randint(4_000_000, 6_000_000) // count // files_in_each
    return Shape(
        f"{manifests} manifests, with statistics on {count} columns",
        number_columns(count, below=1000),
        rows=2,
        copies=files_in_each,
        manifests=manifests,
        statistics=True,
    )
