"""One repetition of a rewrite on local disk, by any engine, with its outcome checked."""

import hashlib
import time
from collections.abc import Sequence
from pathlib import Path

import duckdb
import pyarrow.parquet as pq

from tests.bench.dataset import Generated, in_new_catalog, writing_to_scratch
from tests.bench.engines import Engine
from tests.bench.fingerprint import file_scan, fingerprint, table_scan
from tests.bench.measure import Figures, NoResult, require
from tests.bench.ordering import is_sorted, shares_opened
from tests.bench.workload import Job, Order, Workload
from tests.support import duck
from tests.support.manifests import DATA, DELETED, Entry
from tests.support.paths import local_path
from tests.support.warehouse import Table

INPUT_FILES, INPUT_MB = "Input files", "Input MB"
OUTPUT_FILES, OUTPUT_MB = "Output files", "Output MB"
FULL_SCAN, FILTERED = "Full scan s", "Filtered query s"
OPENED = "Share that a point filter opens"
# Hashing this many bytes is far quicker than scanning them.
LARGE_BYTES = 1e9
QUERY_RUNS, QUERY_SECONDS = 3, 30

_scanned: dict[tuple[object, ...], Figures] = {}


def compact(engine: Engine, workload: Workload, scale: float) -> Figures:
    source = workload.dataset.load(scale)
    with writing_to_scratch(source.metadata_file) as table:
        before = _read_into_page_cache(table)
        data = [file for file in before if file.content == DATA]
        folder = table.warehouse.root / "output"
        folder.mkdir()
        locations = [file.location for file in data]
        figures = engine.rewrite(
            Job(workload, scale, table, locations, data != before, str(folder))
        )

        if engine.commits:
            outputs = [file.path for file in table.data_files()]
            scan = table_scan(local_path(table.metadata_location()))
        else:
            outputs = [path for path in folder.rglob("*.parquet") if path.is_file()]
            scan = file_scan(outputs)
        require(set(outputs).isdisjoint(file.path for file in data), "it left files as they were")
        figures |= sizes([file.size for file in before], outputs)
        return figures | check(engine, workload, source, outputs, scan)


def query_as_it_is(workload: Workload, scale: float) -> Figures:
    source = workload.dataset.load(scale)
    with in_new_catalog(source.metadata_file) as table:
        _read_into_page_cache(table)
    return _query(table_scan(source.metadata_file), workload, source)


def check(
    engine: Engine, workload: Workload, source: Generated, outputs: list[Path], scan: str
) -> Figures:
    """Requires the right codec, rows and order. `scan` is the query that reads the outputs."""
    require(bool(outputs), "it wrote no file")
    codecs = {pq.read_metadata(file).row_group(0).column(0).compression for file in outputs}
    require(codecs == {engine.codec}, f"it wrote {', '.join(codecs)}")
    large = sum(file.stat().st_size for file in outputs) > LARGE_BYTES
    # Unless the scan is timed, a large output gets none if its bytes are those of an earlier one.
    key = None
    if large and not workload.where:
        key = (workload.order, *source.facts["rows"], *sorted(map(_digest, outputs)))
    if key in _scanned:
        return _scanned[key]
    figures = _query(scan, workload, source)
    if workload.order:
        figures |= _check_order(outputs, workload.order)
    if key:
        _scanned[key] = figures
    return figures


def sizes(inputs: Sequence[int], outputs: Sequence[Path]) -> Figures:
    return {
        INPUT_FILES: len(inputs),
        INPUT_MB: sum(inputs) / 1e6,
        OUTPUT_FILES: len(outputs),
        OUTPUT_MB: sum(path.stat().st_size for path in outputs) / 1e6,
    }


def _query(scan: str, workload: Workload, source: Generated) -> Figures:
    """The full scan hashes every value, so it is also the check of the rows."""
    rows, seconds = _timed(scan, QUERY_RUNS if workload.where else 1)
    require(rows == source.facts["rows"], "it changed the rows")
    if not workload.where:
        return {}
    _, filtered = _timed(f"{scan} WHERE {workload.where}", QUERY_RUNS)
    return {FULL_SCAN: seconds, FILTERED: filtered}


def _timed(query: str, runs: int) -> tuple[list[int], float]:
    """The fingerprint, and the least time of that many runs, or of fewer if they are long."""
    duck.iceberg_reader()
    times: list[float] = []
    while len(times) < runs and sum(times) < QUERY_SECONDS:
        start = time.perf_counter()
        try:
            rows = fingerprint(query)
        except duckdb.Error as error:
            raise NoResult(f"DuckDB cannot read the result: {error}") from error
        times.append(time.perf_counter() - start)
    return rows, min(times)


def _check_order(outputs: list[Path], order: Order) -> Figures:
    if not order.zorder:
        require(is_sorted(outputs, order.columns), "it did not sort the rows")
        return {}
    shares = shares_opened(outputs, order.columns)
    # Spark interleaves raw bytes, so its column of the smaller range may prune far less.
    require(min(shares) < 0.5, "it clustered the rows by no column")
    return {OPENED: max(shares)}


def _read_into_page_cache(table: Table) -> list[Entry]:
    """Spares whoever runs first the disk. Returns the table's live files, oldest first."""
    files = [entry for entry in table.entries() if entry.status != DELETED]
    for file in files:
        file.path.read_bytes()
    return sorted(files, key=lambda file: file.sequence_number)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
