"""Runs conversions, and checks what Iceberg Java must find after each of them."""

from collections import Counter
from collections.abc import Callable

import pytest

from tests.support.java.checks import WELL_SIZED, assert_same_rows, without_lineage
from tests.support.java.tables import File, JavaTable, Row
from tests.support.reports import Report

VERSIONS = pytest.mark.parametrize("version", [2, 3], ids=["v2", "v3"])

# Under so small a target, no file is tiny enough to be rewritten in place of a conversion.
NOT_TINY = ("--target-file-size-bytes", "64KiB", "--max-file-size-bytes", "1GiB")
CONVERTING = ("--rules", "economical", *WELL_SIZED, *NOT_TINY)


def convert(table: JavaTable, *options: object) -> Report:
    """Runs a whole conversion, which must leave no equality deletes, and checks its commit."""
    report = checked_conversion(table, lambda: table.compact(*CONVERTING, *options))
    assert equality_files(table) == []
    return report


def checked_conversion(table: JavaTable, commit: Callable[[], Report]) -> Report:
    """The commit is one `overwrite` that changes delete files, and no data file or row."""
    head = table.head()
    rows = table.read()
    data = table.data()
    deletes = set(table.deletes())
    stored = table.warehouse.files()

    report = commit()

    assert report["status"] == "committed", report
    assert report["failures"] == []
    snapshot = table.snapshot()
    assert snapshot["parent-snapshot-id"] == head
    assert snapshot["summary"]["operation"] == "overwrite"
    assert set(table.data()) == set(data)
    assert_same_rows(table.read(), rows)
    assert stored <= table.warehouse.files(), "a file of an older snapshot is gone"

    added = set(table.deletes()) - deletes
    removed = deletes - set(table.deletes())
    _check_new_files(table, added)
    _check_report(report, added, removed)
    _check_summary(table, added, removed)
    return report


def check_rows(table: JavaTable, expected: list[Row]) -> None:
    assert_same_rows(without_lineage(table.read()), expected)


def check_second_opinions(table: JavaTable) -> None:
    """DuckDB and PyIceberg find the rows that Java does."""
    expected = [(row["id"], row["name"]) for row in table.read()]
    for reader in ("duckdb", "pyiceberg"):
        assert_same_rows(sorted(table.rows(reader, select="id, name")), expected)


def equality_files(table: JavaTable) -> list[File]:
    return [file for file in table.deletes() if file.kind == "equality_deletes"]


def position_files(table: JavaTable) -> list[File]:
    """The position delete files and the vectors."""
    return [file for file in table.deletes() if file.kind == "position_deletes"]


def _check_new_files(table: JavaTable, added: set[File]) -> None:
    uses_vectors = table.metadata()["format-version"] >= 3
    sequence_number = table.snapshot()["sequence-number"]
    data = {file.location: file for file in table.data()}
    for file in added:
        assert file.is_ours
        assert file.kind == "position_deletes"
        assert file.format == ("puffin" if uses_vectors else "parquet")
        assert file.sequence_number == sequence_number
        assert file.spec_id == data[file.target].spec_id
        assert file.partition == data[file.target].partition

    vectors = Counter(file.target for file in table.deletes() if file.format == "puffin")
    assert all(count == 1 for count in vectors.values())


def _check_report(report: Report, added: set[File], removed: set[File]) -> None:
    converted = [file for file in removed if file.kind == "equality_deletes"]
    assert report["files_rewritten"] == 0
    assert report["bytes_written"] == 0
    assert report["delete_files_written"] == len(added)
    assert report["delete_files_removed"] == len(removed)
    assert report["delete_files_converted"] == len(converted)


def _check_summary(table: JavaTable, added: set[File], removed: set[File]) -> None:
    expected = {
        "added-data-files": 0,
        "deleted-data-files": 0,
        "added-delete-files": len(added),
        "removed-delete-files": len(removed),
        "total-data-files": len(table.data()),
        "total-delete-files": len(table.deletes()),
        "total-equality-deletes": sum(file.records for file in equality_files(table)),
        "total-position-deletes": sum(file.records for file in position_files(table)),
    }
    summary = table.snapshot()["summary"]
    assert {key: int(summary.get(key, 0)) for key in expected} == expected
