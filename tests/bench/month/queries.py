"""Times DuckDB on a table as maintenance left it, and on a fully compacted copy of it."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median

import duckdb

from tests.bench.dataset import writing_to_scratch
from tests.bench.fingerprint import fingerprint, table_scan
from tests.bench.measure import Figures, NoResult, measure_icepress, require
from tests.bench.month import figures
from tests.bench.month.clock import DAY_MS
from tests.bench.month.feed import upsert_table_rows
from tests.bench.month.rows import CUSTOMERS, PRODUCTS
from tests.bench.month.tables import MonthTable
from tests.support.paths import local_path
from tests.support.warehouse import Table

REPETITIONS = 31
LEAST_REPETITIONS = 3
# No further repetition of a query starts after this long.
QUERY_SECONDS = 10


@dataclass(frozen=True)
class Timing:
    """The median seconds of one query."""

    maintained: float
    compacted: float

    @property
    def ratio(self) -> float:
        return self.maintained / self.compacted


@dataclass(frozen=True)
class Sample:
    full_scan: Timing
    filtered: Timing
    compacted_row_bytes: float


def take_sample(table: Table, design: MonthTable, now_ms: int) -> Sample:
    with writing_to_scratch(local_path(table.metadata_location())) as copy:
        _, report = measure_icepress(copy, "compact", "--rewrite-all")
        require(report["status"] == "committed", f"no copy was compacted: {report['message']}")
        files = copy.data_files()
        row_bytes = sum(file.size for file in files) / sum(file.records for file in files)

        scratch = copy.warehouse.root
        maintained = table_scan(_without_history(table, scratch / "maintained.metadata.json"))
        compacted = table_scan(_without_history(copy, scratch / "compacted.metadata.json"))
        where = f" WHERE {_condition(design, now_ms)}"
        return Sample(
            full_scan=_time_in_turns(maintained, compacted),
            filtered=_time_in_turns(maintained + where, compacted + where),
            compacted_row_bytes=row_bytes,
        )


def summarize(samples: Sequence[Sample]) -> Figures:
    full_scans = [sample.full_scan.ratio for sample in samples]
    filtered = [sample.filtered.ratio for sample in samples]
    last = samples[-1]
    return {
        figures.MEAN_FULL_SCAN: mean(full_scans),
        figures.WORST_FULL_SCAN: max(full_scans),
        figures.MEAN_FILTERED: mean(filtered),
        figures.WORST_FILTERED: max(filtered),
        figures.LAST_FULL_SCAN: last.full_scan.compacted,
        figures.LAST_FILTERED: last.filtered.compacted,
        figures.COMPACTED_ROW_BYTES: last.compacted_row_bytes,
    }


def _condition(design: MonthTable, now_ms: int) -> str:
    """A filter that the table's layout serves: on 1% of its keys, or else on the latest day."""
    if design.upserts:
        return _middle_share("id", upsert_table_rows(design), 0.01)
    if design.order and design.order.curve:
        customers = _middle_share("customer", CUSTOMERS, 0.1)
        products = _middle_share("product", PRODUCTS, 0.1)
        return f"{customers} AND {products}"
    if design.order:
        return _middle_share("customer", CUSTOMERS, 0.01)
    return f"happened_at >= to_timestamp({(now_ms - DAY_MS) // 1000})"


def _middle_share(column: str, values: int, share: float) -> str:
    """Selects a range that starts a third of the way in, where no even split has a boundary."""
    first = values // 3
    return f"{column} >= {first} AND {column} < {first + round(values * share)}"


def _without_history(table: Table, file: Path) -> Path:
    """Writes the table's metadata with only its current snapshot.

    Parsing five days of snapshots would add the same time to both tables, and hide a difference.
    """
    only_current = {"snapshots": [table.snapshot()], "snapshot-log": [], "metadata-log": []}
    file.write_text(json.dumps(table.metadata() | only_current))
    return file


def _time_in_turns(maintained: str, compacted: str) -> Timing:
    # The first run of each query is not timed, since it warms the caches.
    require(_answer(maintained) == _answer(compacted), "DuckDB reads other rows after compaction")

    maintained_seconds: list[float] = []
    compacted_seconds: list[float] = []
    for repetition in range(REPETITIONS):
        if repetition >= LEAST_REPETITIONS and sum(maintained_seconds) > QUERY_SECONDS:
            break
        maintained_seconds.append(_seconds(maintained))
        compacted_seconds.append(_seconds(compacted))
    return Timing(median(maintained_seconds), median(compacted_seconds))


def _seconds(query: str) -> float:
    start = time.perf_counter()
    _answer(query)
    return time.perf_counter() - start


def _answer(query: str) -> list[int]:
    try:
        return fingerprint(query)
    except duckdb.Error as error:
        raise NoResult(f"DuckDB cannot read the table: {error}") from error
