"""The catalog changes at the instant of our commit. A SQLite trigger makes it so."""

import pytest

from tests.support.java.checks import Run, compact
from tests.support.java.races import on_next_commit, racing
from tests.support.java.tables import JavaTable, Lake, rows


def five_files(lake: Lake, version: int) -> JavaTable:
    table = lake.create(version)
    table.insert(*(rows([id_, id_ + 10]) for id_ in range(5)))
    return table


@pytest.mark.parametrize("version", [2, 3], ids=["v2", "v3"])
def test_each_attempt_translates_the_newest_deletes(lake: Lake, version: int) -> None:
    table = five_files(lake, version)
    run = Run(table)
    table.delete_positions([1])
    with racing(table):
        table.delete_positions([11, 12])
        expected = table.read()

    assert run.icepress("commit", run.folder).report["status"] == "committed"

    assert table.read() == expected
    assert [file.records for file in table.files()] == [10, 3]


def test_row_ids_that_java_assigns_between_two_attempts_are_kept(lake: Lake) -> None:
    table = five_files(lake, 2)
    table.upgrade(3)
    with racing(table):
        table.insert(rows([20]))
        expected = table.read()

    outcome = lake.warehouse.icepress("compact", table.name, expect=None)

    assert outcome.exit_status in (0, 3), outcome
    assert table.read() == expected


def test_a_commit_that_lands_but_is_answered_as_a_conflict_deletes_nothing(lake: Lake) -> None:
    table = five_files(lake, 2)
    table.delete_positions([1])
    on_next_commit(table, "NEW.metadata_location")

    compact(table)

    assert [file.records for file in table.files()] == [9]
