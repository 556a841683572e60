"""Which rows a table starts with, and which arrive in each commit. Every side gets the same."""

from collections.abc import Iterator
from random import Random

from tests.bench.month.clock import COMMIT_INTERVAL_MS, COMMITS_PER_HOUR, DAY_MS
from tests.bench.month.rows import ROW_BYTES, Row, random_row
from tests.bench.month.tables import MonthTable

HOURS_TO_FILL_A_FILE = 100
LATE_SHARE = 0.03
MOST_LATE_MS = 3 * DAY_MS

UPSERT_TABLE_FILES = 24
UPSERTED_SHARE_PER_HOUR = 0.003


class Appends:
    """New keys in rising order, into a table that starts empty."""

    def __init__(self, table: MonthTable) -> None:
        rows_per_hour = table.target_bytes / ROW_BYTES / HOURS_TO_FILL_A_FILE
        self._rows_per_commit = round(rows_per_hour / COMMITS_PER_HOUR)
        self._late_share = LATE_SHARE if table.by_day else 0
        self._random = Random(0)
        self._next_key = 0

    def first_files(self, now_ms: int) -> Iterator[list[Row]]:
        return iter(())

    def commit(self, now_ms: int) -> list[Row]:
        rows = []
        for happened_ms in _recent_times(self._random, now_ms, self._rows_per_commit):
            if self._random.random() < self._late_share:
                happened_ms -= self._random.randrange(MOST_LATE_MS)
            rows.append(random_row(self._random, self._next_key, happened_ms))
            self._next_key += 1
        return rows


class Upserts:
    """New versions of rows at random keys, into a table that starts with well-sized files."""

    def __init__(self, table: MonthTable) -> None:
        self._rows_per_file = table.target_bytes // ROW_BYTES
        self._keys = range(upsert_table_rows(table))
        self._rows_per_commit = round(len(self._keys) * UPSERTED_SHARE_PER_HOUR / COMMITS_PER_HOUR)
        self._random = Random(0)

    def first_files(self, now_ms: int) -> Iterator[list[Row]]:
        for first_key in self._keys[:: self._rows_per_file]:
            yield self._rows(list(range(first_key, first_key + self._rows_per_file)), now_ms)

    def commit(self, now_ms: int) -> list[Row]:
        return self._rows(self._random.sample(self._keys, self._rows_per_commit), now_ms)

    def _rows(self, keys: list[int], now_ms: int) -> list[Row]:
        times = _recent_times(self._random, now_ms, len(keys))
        return [random_row(self._random, key, time) for key, time in zip(keys, times, strict=True)]


def feed_of(table: MonthTable) -> Appends | Upserts:
    return Upserts(table) if table.upserts else Appends(table)


def upsert_table_rows(table: MonthTable) -> int:
    return UPSERT_TABLE_FILES * (table.target_bytes // ROW_BYTES)


def _recent_times(random: Random, now_ms: int, count: int) -> list[int]:
    """Times since the previous commit, in order."""
    return sorted(now_ms - random.randrange(COMMIT_INTERVAL_MS) for _ in range(count))
