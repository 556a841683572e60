"""One repetition of a rewrite on local disk, by any engine, with its outcome checked."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow.parquet as pq

from tests.bench.dataset import Generated, writing_to_scratch
from tests.bench.engines import Engine
from tests.bench.fingerprint import file_scan, fingerprint, table_scan
from tests.bench.measure import Figures, NoResult, require
from tests.bench.ordering import is_sorted, shares_opened
from tests.bench.queries import tables
from tests.bench.workload import Job, Order, Workload
from tests.support.manifests import DATA, DELETED, Entry
from tests.support.paths import local_path
from tests.support.warehouse import Table

INPUT_FILES, INPUT_MB = "Input files", "Input MB"
OUTPUT_FILES, OUTPUT_MB = "Output files", "Output MB"
ROW_GROUPS = "Output row groups"
OPENED = "Share that a point filter opens"
# Hashing this many bytes is far quicker than scanning them.
LARGE_BYTES = 1e9

_scanned: dict[tuple[object, ...], Figures] = {}


@dataclass(frozen=True)
class Rewrite:
    table: Table
    outputs: list[Path]
    figures: Figures


def compact(engine: Engine, workload: Workload, scale: float) -> Figures:
    with rewritten(engine, workload, scale) as rewrite:
        return rewrite.figures


def compact_and_keep(engine: Engine, workload: Workload, scale: float) -> Figures:
    """Also keeps the new files to be queried, for the side that has the engine's name."""
    with rewritten(engine, workload, scale) as rewrite:
        tables.keep_files(engine.name, rewrite.outputs, workload.dataset.load(scale))
        return rewrite.figures


def keep_as_it_is(side: str, workload: Workload, scale: float) -> Figures:
    """Rewrites nothing, so that the workload's own table is queried."""
    tables.keep_as_it_is(side, workload.dataset.load(scale))
    return {}


def keep_given_files(side: str, workload: Workload, path: Path, scale: float) -> Figures:
    """Rewrites nothing, so that the Parquet file at `path`, or those under it, are queried."""
    files = sorted(path.rglob("*.parquet")) if path.is_dir() else [path]
    require(bool(files), f"{path} holds no Parquet file")
    source = workload.dataset.load(scale)
    _check_rows(file_scan(files), source)
    tables.keep_files(side, files, source)
    return _output_sizes(files)


@contextmanager
def rewritten(engine: Engine, workload: Workload, scale: float) -> Iterator[Rewrite]:
    """A checked rewrite of a fresh copy of the table, whose files last until the block ends."""
    source = workload.dataset.load(scale)
    with writing_to_scratch(source.metadata_file, workload.properties) as table:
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
        figures |= check(engine, workload, source, outputs, scan)
        yield Rewrite(table, outputs, figures)


def check(
    engine: Engine, workload: Workload, source: Generated, outputs: list[Path], scan: str
) -> Figures:
    """Requires the right codec, rows and order. `scan` is the query that reads the outputs."""
    require(bool(outputs), "it wrote no file")
    codecs = {pq.read_metadata(file).row_group(0).column(0).compression for file in outputs}
    require(codecs == {engine.codec}, f"it wrote {', '.join(codecs)}")
    large = sum(file.stat().st_size for file in outputs) > LARGE_BYTES
    # A large output is not scanned if its bytes are those of an earlier one.
    key = None
    if large:
        key = (workload.order, *source.facts["rows"], *sorted(map(_digest, outputs)))
    if key in _scanned:
        return _scanned[key]
    _check_rows(scan, source)
    figures = _check_order(outputs, workload.order) if workload.order else {}
    if key:
        _scanned[key] = figures
    return figures


def sizes(inputs: Sequence[int], outputs: Sequence[Path]) -> Figures:
    return {INPUT_FILES: len(inputs), INPUT_MB: sum(inputs) / 1e6} | _output_sizes(outputs)


def _output_sizes(outputs: Sequence[Path]) -> Figures:
    return {
        OUTPUT_FILES: len(outputs),
        OUTPUT_MB: sum(path.stat().st_size for path in outputs) / 1e6,
        ROW_GROUPS: sum(pq.read_metadata(path).num_row_groups for path in outputs),
    }


def _check_rows(scan: str, source: Generated) -> None:
    try:
        rows = fingerprint(scan)
    except duckdb.Error as error:
        raise NoResult(f"DuckDB cannot read the result: {error}") from error
    require(rows == source.facts["rows"], "it changed the rows")


def _check_order(outputs: list[Path], order: Order) -> Figures:
    if not order.curve:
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
