"""A table with two skewed keys, and a fixed set of range filters on them."""

import random
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pyarrow as pa

from tests.bench.compaction_data import appended
from tests.bench.dataset import Dataset, Generated
from tests.bench.fingerprint import table_scan
from tests.support import duck

Filter = dict[str, tuple[int, int]]
"""The least and the greatest value that pass, by column."""

KEYS = ("a", "b")
ROWS, FILES = 2_000_000, 20
FILTERS_OF_A_KIND = 200
# The share of a key's rows that a filter's range holds.
ONE_KEY_SHARE, BOTH_KEYS_SHARE = 0.02, 0.1
QUANTILES = 1000


def _skewed(folder: Path, scale: float) -> Generated:
    """Its `filters` fact lists the filters of each kind."""
    made = appended(folder, _batches(max(round(ROWS * scale / FILES), 1)))
    quantiles = {key: _quantiles(made.metadata_file, key) for key in KEYS}
    return Generated(made.metadata_file, made.facts | {"filters": _filters(quantiles)})


def _batches(rows: int) -> Iterator[pa.Table]:
    """Half of `a` lies in the lowest 6% of its range, and half of `b` in the lowest 0.1%.

    Most of a row's bytes do not compress in any order, so every engine writes about as many files.
    """
    columns = f"""
        id,
        ({_uniform(1)} ** 4 * 1e9)::BIGINT AS a,
        (1000 * 1e6 ** {_uniform(2)})::BIGINT AS b,
        md5(id::TEXT) || md5((-id)::TEXT) AS payload"""
    with closing(duck.connect()) as connection:
        for first in range(0, FILES * rows, rows):
            query = f"SELECT {columns} FROM range({first}, {first + rows}) t(id)"
            yield connection.execute(query).to_arrow_table()


def _uniform(salt: int) -> str:
    """SQL for a repeatable number between 0 and 1. Other salts give independent numbers."""
    return f"(hash(id * 1024 + {salt}) / 2 ** 64)"


def _quantiles(metadata_file: Path, key: str) -> list[int]:
    shares = [step / QUANTILES for step in range(QUANTILES + 1)]
    query = f"SELECT quantile_disc({key}, {shares}) {table_scan(metadata_file)}"
    ((values,),) = duck.iceberg_reader().execute(query).fetchall()
    return list(values)


def _filters(quantiles: dict[str, list[int]]) -> dict[str, list[Filter]]:
    """Ranges are chosen by rank, so that filters ask for the values that the table has most of."""
    rng = random.Random(0)

    def random_range(key: str, share: float) -> tuple[int, int]:
        width = round(share * QUANTILES)
        first = rng.randint(0, QUANTILES - width)
        return quantiles[key][first], quantiles[key][first + width]

    kinds: dict[str, list[Filter]] = {"a": [], "b": [], "a and b": []}
    for _ in range(FILTERS_OF_A_KIND):
        for key in KEYS:
            kinds[key].append({key: random_range(key, ONE_KEY_SHARE)})
        kinds["a and b"].append({key: random_range(key, BOTH_KEYS_SHARE) for key in KEYS})
    return kinds


SKEWED = Dataset("skewed-keys", _skewed)
