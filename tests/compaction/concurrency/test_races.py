"""The catalog changes at the instant of our commit. A SQLite trigger makes it so."""

from collections.abc import Iterator
from contextlib import contextmanager

import pytest

from tests.support.java.checks import Run, compact
from tests.support.java.tables import JavaTable, Lake, rows


def on_next_commit(table: JavaTable, location: str) -> None:
    """The next commit is answered as a conflict, and the table moves to this SQL value."""
    base = table.metadata_location()
    table.warehouse.query(
        "CREATE TRIGGER race BEFORE UPDATE ON iceberg_tables"
        f" WHEN OLD.metadata_location = '{base}' BEGIN"
        f" UPDATE iceberg_tables SET metadata_location = {location}; SELECT RAISE(IGNORE); END"
    )


@contextmanager
def racing(table: JavaTable) -> Iterator[None]:
    """The commits inside land between the first and the second attempt of the next commit."""
    base = table.metadata_location()
    yield
    winner = table.metadata_location()
    table.warehouse.query("UPDATE iceberg_tables SET metadata_location = ?", base)
    on_next_commit(table, f"'{winner}'")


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
