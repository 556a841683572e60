"""One repetition of counting each column's distinct values in lineitem, checked against DuckDB."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pyarrow.parquet as pq

from tests.bench import spark
from tests.bench.compaction_data import LINEITEM
from tests.bench.dataset import Dataset, Generated, writing_to_scratch
from tests.bench.fingerprint import file_scan, literal, table_scan
from tests.bench.measure import Figures, bytes_read, measure_icepress, require
from tests.support import duck
from tests.support.warehouse import Table

READ_MB, SHARE_READ = "MB read", "Bytes read for each byte of data"
LARGEST_ERROR = "Largest error of a count, %"
TOLERANCE = 0.05


def count_with_icepress(scale: float) -> Figures:
    with _fresh_copy(scale) as table:
        figures = _run_icepress(table, new_bytes=_data_bytes(table))
        return figures | _check(table, COUNTED.load(scale).facts["before"])


def count_after_append(scale: float) -> Figures:
    """Measures the second pass, after PyIceberg has appended a hundredth as many rows."""
    facts = COUNTED.load(scale).facts
    with _fresh_copy(scale) as table:
        old_bytes = _data_bytes(table)
        _run_icepress(table, new_bytes=old_bytes)
        schema = table.pyiceberg().schema().as_arrow()
        table.append(pq.read_table(facts["new_rows"]).cast(schema))
        figures = _run_icepress(table, new_bytes=_data_bytes(table) - old_bytes)
        return figures | _check(table, facts["after"])


def count_with_spark(scale: float) -> Figures:
    _warm_up_spark(scale)
    with _fresh_copy(scale) as table:
        figures = spark.compute_table_stats(table)
        return figures | _check(table, COUNTED.load(scale).facts["before"])


@cache
def _warm_up_spark(scale: float) -> None:
    with _fresh_copy(scale) as table:
        spark.compute_table_stats(table)


@contextmanager
def _fresh_copy(scale: float) -> Iterator[Table]:
    """Lineitem without statistics, and with its files in the page cache."""
    with writing_to_scratch(COUNTED.load(scale).metadata_file) as table:
        for file in table.data_files():
            file.path.read_bytes()
        yield table


def _run_icepress(table: Table, new_bytes: int) -> Figures:
    """The bytes that it read include those of manifests, metadata files and the catalog."""
    figures, report = measure_icepress(table, "statistics")
    require(report["status"] == "done", f"statistics did not finish: {report['message']}")
    read = bytes_read(table.warehouse.root)
    # The kernel would not count a file that was mapped into memory, for one.
    require(read > new_bytes / 2, "the kernel counted far fewer bytes than the new files have")
    return figures | {READ_MB: read / 1e6, SHARE_READ: read / _data_bytes(table)}


def _data_bytes(table: Table) -> int:
    return sum(file.size for file in table.data_files())


def _check(table: Table, exact: Mapping[str, int]) -> Figures:
    """Takes the counts from where a planner does: the head's entry in the table's metadata."""
    metadata, schema = table.metadata(), table.pyiceberg().schema()
    stored = {}
    for entry in metadata.get("statistics", []):
        if entry["snapshot-id"] == metadata["current-snapshot-id"]:
            for blob in entry["blob-metadata"]:
                stored[schema.find_column_name(blob["fields"][0])] = int(blob["properties"]["ndv"])
    require(stored.keys() == exact.keys(), "it did not store a count for each column")
    errors = {column: abs(stored[column] / count - 1) for column, count in exact.items()}
    for column, error in errors.items():
        require(error <= TOLERANCE, f"it counted {stored[column]} of {exact[column]} in {column}")
    return {LARGEST_ERROR: 100 * max(errors.values())}


def _counted(folder: Path, scale: float) -> Generated:
    """Lineitem itself, the rows to append, and the exact counts without and with those."""
    source = LINEITEM.load(scale)
    scan, new_rows = table_scan(source.metadata_file), folder / "new-rows.parquet"
    # An eighth line number changes a count by more than the tolerance, as new orders do not.
    changes = "l_orderkey + 1_000_000_000 AS l_orderkey, 8 AS l_linenumber"
    query = f"SELECT * REPLACE ({changes}) {scan} LIMIT {source.facts['rows'][0] // 100}"
    duck.iceberg_reader().execute(f"COPY ({query}) TO {literal(new_rows)}")
    facts = {
        "new_rows": str(new_rows),
        "before": _exact_counts(scan),
        "after": _exact_counts(f"{scan} UNION ALL {file_scan([new_rows])}"),
    }
    return Generated(source.metadata_file, facts)


def _exact_counts(query: str) -> dict[str, int]:
    counts = duck.iceberg_reader().execute(f"SELECT count(DISTINCT COLUMNS(*)) FROM ({query})")
    return dict(counts.to_arrow_table().to_pylist()[0])


COUNTED = Dataset("lineitem-counted", _counted)
