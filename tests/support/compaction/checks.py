"""What must hold after any compaction, so that each test checks all of it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from tests.support.compaction.file_checks import check_entry, check_footer
from tests.support.manifests import ADDED, DELETED, EXISTING, Entry, entries_of
from tests.support.paths import local_path
from tests.support.rows import Row, comparable
from tests.support.warehouse import Table

QUICK_READERS = ("pyiceberg", "duckdb")


def compact_and_check(
    table: Table,
    *options: object,
    readers: Sequence[str] = QUICK_READERS,
    modes: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Compacts, and checks the rows, the report, the new snapshots and the new files' metrics."""
    rows, before = table.rows(readers[0]), table.data_files()
    known = {snapshot["snapshot-id"] for snapshot in table.snapshots()}
    members = ids_by_partition(before)

    report = table.compact(*options)

    assert report["status"] == "committed", report
    assert report["failures"] == []
    after = table.data_files()
    check_rows(table, rows, readers)
    assert ids_by_partition(after) == members
    assert report["snapshot_id"] == str(table.snapshot()["snapshot-id"])
    assert report["rounds"] == len(table.snapshots()) - len(known)
    assert (report["files_before"], report["bytes_before"]) == count_and_size(before)
    assert (report["files_after"], report["bytes_after"]) == count_and_size(after)
    written = [file for file in after if file.snapshot_id not in known]
    if report["rounds"] == 1:
        removed = [entry for entry in table.entries() if entry.status == DELETED]
        assert (report["files_rewritten"], report["bytes_rewritten"]) == count_and_size(removed)
        assert (report["files_written"], report["bytes_written"]) == count_and_size(written)
        assert report["rows_written"] == sum(file.records for file in written)
    assert all(file.path.exists() for file in before), "older snapshots lost a file"

    check_snapshot(table)
    schema = table.pyiceberg().schema()
    for file in written:
        # One object-storage layout puts the end of its hash in front of the name.
        assert re.match("([01]{8}-)?icepress-", file.path.name)
        check_entry(file, schema, modes or {})
        check_footer(file)
    return report


def check_rows(table: Table, expected: list[Row], readers: Iterable[str] = QUICK_READERS) -> None:
    for reader in readers:
        rows = table.rows(reader)
        # Row by row, because pytest takes minutes to show how two long lists differ.
        for row, wanted in zip(rows, expected, strict=False):
            assert row == wanted, reader
        assert len(rows) == len(expected), reader


def check_snapshot(table: Table) -> None:
    """The current snapshot is a `replace` whose summary and manifest list tell the truth."""
    snapshot, entries, live = table.snapshot(), table.entries(), table.data_files()
    summary = snapshot["summary"]
    assert summary["operation"] == "replace"
    assert summary["icepress.plan-id"]
    assert summary["icepress.version"]
    assert len({file.location for file in live}) == len(live), "a file is live twice"

    own = [entry for entry in entries if entry.snapshot_id == snapshot["snapshot-id"]]
    added = [entry for entry in own if entry.status == ADDED]
    removed = [entry for entry in own if entry.status == DELETED]
    expected = {
        "added-data-files": len(added),
        "added-records": sum(file.records for file in added),
        "added-files-size": sum(file.size for file in added),
        "deleted-data-files": len(removed),
        "deleted-records": sum(file.records for file in removed),
        "removed-files-size": sum(file.size for file in removed),
        "total-data-files": len(live),
        "total-records": sum(file.records for file in live),
        "total-files-size": sum(file.size for file in live),
        "total-delete-files": 0,
        "total-position-deletes": 0,
        "total-equality-deletes": 0,
    }
    (parent,) = (s for s in table.snapshots() if s["snapshot-id"] == snapshot["parent-snapshot-id"])
    if parent["summary"]["total-files-size"] == "0":
        # Spark's add_files counts no sizes, and a total is carried on from the parent's.
        del expected["total-files-size"]
    assert {key: int(summary.get(key, 0)) for key in expected} == expected
    assert expected["added-records"] == expected["deleted-records"]

    for manifest in table.manifests():
        if manifest["added_snapshot_id"] == snapshot["snapshot-id"]:
            _check_manifest_record(manifest)


def _check_manifest_record(manifest: dict[str, Any]) -> None:
    entries = entries_of(manifest)
    for status, word in ((ADDED, "added"), (EXISTING, "existing"), (DELETED, "deleted")):
        matching = [entry for entry in entries if entry.status == status]
        assert manifest[f"{word}_files_count"] == len(matching)
        assert manifest[f"{word}_rows_count"] == sum(entry.records for entry in matching)
    live = [entry for entry in entries if entry.status != DELETED]
    if live and "min_sequence_number" in manifest:
        assert manifest["min_sequence_number"] == min(entry.sequence_number for entry in live)
    for position, summary in enumerate(manifest["partitions"] or []):
        if any(entry.partition[position] is None for entry in live):
            assert summary["contains_null"]
    assert manifest["manifest_length"] == local_path(manifest["manifest_path"]).stat().st_size


def check_nothing_left_to_do(table: Table, *options: object) -> dict[str, Any]:
    with unchanged(table):
        report = table.compact(*options)
    assert report["status"] == "nothing_to_do", report
    assert report["snapshot_id"] is None
    assert report["files_rewritten"] == 0
    return report


@contextmanager
def unchanged(table: Table) -> Iterator[None]:
    """Nothing inside commits to the table, or adds or removes a file in its warehouse."""
    location, files = table.metadata_location(), table.warehouse.files()
    yield
    assert table.metadata_location() == location
    assert table.warehouse.files() == files


def ids_by_partition(files: Iterable[Entry]) -> dict[Any, list[int]]:
    members: dict[Any, list[int]] = defaultdict(list)
    for file in files:
        ids = pq.ParquetFile(file.path).read(["id"])["id"].to_pylist()
        members[file.spec_id, comparable(file.partition)] += ids
    return {partition: sorted(ids) for partition, ids in members.items()}


def count_and_size(files: list[Entry]) -> tuple[int, int]:
    return len(files), sum(file.size for file in files)


def paths(files: Iterable[Entry]) -> set[Path]:
    return {file.path for file in files}
