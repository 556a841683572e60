"""Under a small `max-bytes-per-run`, each run goes on where the last one stopped, and work ends."""

import shutil
from uuid import uuid4

import pytest

from tests.compaction.conversion.checks import (
    CONVERTING,
    NOT_TINY,
    VERSIONS,
    check_rows,
    equality_files,
    position_files,
)
from tests.compaction.conversion.tables import GLOBAL
from tests.support.java.checks import WELL_SIZED, leaves_alone, reasons, without_lineage
from tests.support.java.tables import JavaTable, Lake, rows
from tests.support.paths import local_path
from tests.support.reports import Report

FILES = 6
ROWS_PER_FILE = 50
# The first id of each file.
STARTS = range(0, FILES * ROWS_PER_FILE, ROWS_PER_FILE)


def six_files(lake: Lake, version: int) -> JavaTable:
    table = lake.create(version)
    table.insert(*(rows(range(start, start + ROWS_PER_FILE)) for start in STARTS))
    return table


def cap_of(table: JavaTable, files: int) -> tuple[object, ...]:
    """Room for this many of the table's files, which are all of about one size."""
    return ("--max-bytes-per-run", files * max(file.size for file in table.data()))


def run_once(table: JavaTable, *options: object) -> Report:
    expected = without_lineage(table.read())

    report = table.compact(*options)

    assert report["status"] == "committed", report
    check_rows(table, expected)
    return report


def rewrite_as_another_engine(table: JavaTable, locations: set[str]) -> None:
    """Replaces files of the first commit with copies of the same sequence number, as Spark can."""
    java = table.java()
    first = table.lake.iceberg.util.SnapshotUtil.oldestAncestor(java)
    rewrite = java.newRewrite().validateFromSnapshot(table.head())
    rewrite.dataSequenceNumber(first.sequenceNumber())
    for file in first.addedDataFiles(java.io()):
        if file.location() in locations:
            path = local_path(file.location())
            copy = shutil.copy(path, path.with_name(f"{uuid4()}.parquet"))
            entry = table.lake.iceberg.DataFiles.builder(java.spec()).copy(file)
            rewrite.deleteFile(file).addFile(entry.withPath(f"file:{copy}").build())
    rewrite.commit()


def test_a_cap_below_any_file_still_examines_a_new_one_in_each_run(lake: Lake) -> None:
    table = lake.create(2)
    table.insert(*(rows(range(start, 300, 3)) for start in range(3)))
    # No file has this key, so only the bookmark tells which of them were examined.
    table.delete_keys([{"name": "name 5 and a half"}], ["name"])
    options = (*CONVERTING, "--max-bytes-per-run", 1)

    reports = [run_once(table, *options) for _ in range(3)]

    assert [report["files_examined"] for report in reports] == [1, 1, 1]
    assert "over_limit" in reasons(reports[0])
    assert table.deletes() == []
    leaves_alone(table, *options)


@VERSIONS
def test_old_deletes_are_retired_although_new_upserts_keep_arriving(
    lake: Lake, version: int
) -> None:
    table = six_files(lake, version)
    options = (*CONVERTING, *cap_of(table, 2))
    table.delete_keys(rows(STARTS))
    (oldest,) = equality_files(table)

    for number in (1, 2):
        assert run_once(table, *options)["files_examined"] == 2
        assert oldest in equality_files(table)
        table.upsert(rows([start + number for start in STARTS], name="second"))
    run_once(table, *options)

    assert oldest not in equality_files(table)
    # The six files, and the one of the first upsert, hold the deletes that are left.
    for _ in range(4):
        run_once(table, *options)
        if not equality_files(table):
            break
    assert equality_files(table) == []


@VERSIONS
def test_the_bookmark_does_not_vouch_for_files_of_another_engines_rewrite(
    lake: Lake, version: int
) -> None:
    table = six_files(lake, version)
    options = (*CONVERTING, *cap_of(table, 4))
    table.delete_keys(rows(STARTS))
    run_once(table, *options)
    examined = {file.target for file in position_files(table)}
    assert len(examined) == 4
    rewrite_as_another_engine(table, {file.location for file in table.data()} - examined)

    report = run_once(table, *options)

    assert report["files_examined"] == 2
    assert equality_files(table) == []
    assert len(table.ids()) == FILES * (ROWS_PER_FILE - 1)


@pytest.mark.parametrize("rules", ["spark", "economical"])
def test_a_partition_larger_than_the_cap_is_compacted_bit_by_bit(lake: Lake, rules: str) -> None:
    table = lake.create(2)
    table.insert(*(rows(range(start, start + 10)) for start in range(100, 220, 10)))
    options = ("--rules", rules, *cap_of(table, 5))

    for _ in range(2):
        report = run_once(table, *options)

        assert 0 < report["bytes_rewritten"] <= options[-1]
        assert report["files_after"] < report["files_before"]

    assert len(table.data()) <= 6


@pytest.mark.parametrize("converts", ["true", "false"], ids=["converting", "rewriting"])
def test_many_global_deletes_over_many_partitions_are_retired(lake: Lake, converts: str) -> None:
    table = lake.create(2)
    table.repartition(add=["region"])
    table.insert([row for id_ in range(600) for row in rows([id_], f"r{id_ % 12}")])
    change = table.change(spec_id=GLOBAL)
    for id_ in range(200, 224):
        change.deleteKeys(f'[{{"id": {id_}}}]', ["id"], False)
    change.commit()
    options = (*WELL_SIZED, *NOT_TINY, *cap_of(table, 4), "--convert-equality-deletes", converts)

    for _ in range(2):
        run_once(table, *options)
        assert equality_files(table)
    run_once(table, *options)

    assert equality_files(table) == []
    assert len(table.ids()) == 600 - 24
