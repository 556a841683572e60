"""The conversion of equality deletes, when it is undone, held up, or short of room."""

import json

import pytest

from tests.support.java.checks import WELL_SIZED
from tests.support.java.tables import File, JavaTable, Lake, rows
from tests.support.reports import Report

# Under so small a target, no file is tiny enough to be rewritten in place of a conversion.
NOT_TINY = ("--target-file-size-bytes", "64KiB", "--max-file-size-bytes", "1GiB")
# The spec that a table has before it is partitioned. Its equality deletes apply everywhere.
GLOBAL = 0


def maintain(table: JavaTable, *options: object) -> Report:
    (report,) = table.warehouse.icepress("maintain", table.name, *options).report["tables"]
    return dict(report["compaction"])


def equality_files(table: JavaTable) -> list[File]:
    return [file for file in table.deletes() if file.kind == "equality_deletes"]


def remove_newest_delete_files(table: JavaTable) -> None:
    """Undoes the head by a commit on top of it, so that it stays an ancestor of the branch."""
    java = table.java()
    delta = java.newRowDelta().validateFromSnapshot(table.head())
    for file in java.currentSnapshot().addedDeleteFiles(java.io()):
        delta.removeDeletes(file)
    delta.commit()


@pytest.mark.parametrize("version", [2, 3])
def test_no_row_comes_back_after_a_commit_removes_our_position_deletes(
    lake: Lake, version: int
) -> None:
    table = lake.create(version)
    table.insert(*(rows(range(start, start + 50)) for start in range(0, 200, 50)))
    table.delete_keys(rows(range(0, 200, 50)))
    expected = table.ids()
    two_files = 2 * max(file.size for file in table.data())
    options = (*WELL_SIZED, *NOT_TINY, "--max-bytes-per-run", two_files)
    assert maintain(table, *options)["delete_files_written"] == 2
    remove_newest_delete_files(table)
    assert [file.kind for file in table.deletes()] == ["equality_deletes"]

    for _ in range(2):
        maintain(table, *options)
        assert table.ids() == expected

    assert equality_files(table) == []


def add_as_encrypted(table: JavaTable, batch: list[dict[str, object]]) -> None:
    """The file's entry names a key, so neither icepress nor Java reads it."""
    change = table.change().insert(json.dumps(batch), [])
    field = change.getClass().getDeclaredField("dataFiles")
    field.setAccessible(True)
    (file,) = field.get(change)
    java = table.java()
    entry = table.lake.iceberg.DataFiles.builder(java.spec()).copy(file)
    entry.withEncryptionKeyMetadata(table.lake.iceberg.encryption.EncryptionKeyMetadatas.of(b"key"))
    java.newAppend().appendFile(entry.build()).commit()


@pytest.mark.parametrize("holder", ["encrypted", "outside-where"])
def test_deletes_that_one_file_keeps_alive_do_not_cause_a_rewrite_in_every_run(
    lake: Lake, holder: str
) -> None:
    table = lake.create(2)
    table.repartition(add=["region"])
    table.insert(rows(range(0, 300, 3)), rows(range(1, 300, 3)))
    options = (*WELL_SIZED, *NOT_TINY)
    western = rows(range(2, 300, 3), "west")
    if holder == "encrypted":
        add_as_encrypted(table, western)
    else:
        table.insert(western)
        options += ("--where", "region = 'east'")
    table.delete_keys(rows(range(150)), spec_id=GLOBAL)
    (kept_alive,) = equality_files(table)
    assert maintain(table, *options)["files_rewritten"] == 2

    for id_ in (150, 151):
        table.delete_keys(rows([id_]), spec_id=GLOBAL)

        assert maintain(table, *options)["files_rewritten"] == 0

    assert kept_alive in equality_files(table)
    (western_file,) = (file for file in table.data() if file.partition == "region=west")
    table.remove_file(western_file)
    assert table.ids() == [id_ for id_ in range(152, 300) if id_ % 3 != 2]


def with_backlog(lake: Lake) -> JavaTable:
    """A large file in the east, and five tiny ones in each of three other regions."""
    table = lake.create(2, partition=["region"])
    table.insert(rows(range(5000)))
    backlog = [rows([5000 + number], f"region {number % 3}") for number in range(15)]
    table.insert(*backlog)
    return table


def test_under_max_files_to_rewrite_each_run_converts_in_spite_of_a_backlog(lake: Lake) -> None:
    table = with_backlog(lake)

    for id_ in range(2):
        table.delete_keys(rows([id_]))

        report = maintain(table, "--max-files-to-rewrite", 5)

        assert report["files_rewritten"] == 5
        assert report["delete_files_converted"] == 1
        assert equality_files(table) == []

    assert len(table.data()) == 1 + 2 + 5
    assert table.ids() == list(range(2, 5015))


def test_a_run_that_ends_with_a_conversion_still_reports_its_backlog(lake: Lake) -> None:
    table = with_backlog(lake)
    table.delete_keys(rows([0]))

    report = maintain(table, "--max-files-to-rewrite", 5)

    assert report["delete_files_converted"] == 1
    assert ("over_limit", 10) in [(it["reason"], it["files"]) for it in report["skipped"]]
