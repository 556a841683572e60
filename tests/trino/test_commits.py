"""Trino commits on top of what icepress committed, and Iceberg Java confirms the rows."""

import pytest

from tests.support.cleanup.tables import Subject
from tests.support.java.tables import Lake, rows
from tests.trino.server import Trino
from tests.trino.tables import IDS, compact, fragmented, keep_only_the_head, merge_manifests


@pytest.fixture
def table(lake: Lake, name: str) -> Subject:
    """Its metadata file, its manifest list and its manifest are all by icepress."""
    made = fragmented(lake, name)
    compact(made)
    merge_manifests(made)
    keep_only_the_head(made)
    return made


def test_insert(trino: Trino, table: Subject) -> None:
    before = table.read()

    trino(f"INSERT INTO {table.name} VALUES (100, 'east', 'name 100')")

    assert table.read() == before + rows([100])


def test_delete_of_some_rows_of_a_compacted_file(trino: Trino, table: Subject) -> None:
    trino(f"DELETE FROM {table.name} WHERE id < 3")

    assert len(table.deletes()) == 1
    assert table.ids() == IDS[3:]


def test_delete_of_a_whole_compacted_file(trino: Trino, table: Subject) -> None:
    trino(f"DELETE FROM {table.name} WHERE region = 'east'")

    assert table.deletes() == []
    assert table.ids() == IDS[10:]


def test_optimize(trino: Trino, table: Subject) -> None:
    table.insert(rows([100]))
    before = table.read()

    trino(f"ALTER TABLE {table.name} EXECUTE optimize")

    assert [file.is_ours for file in table.data()] == [False, False]
    assert table.read() == before


def test_icepress_and_trino_take_turns(trino: Trino, table: Subject) -> None:
    trino(f"INSERT INTO {table.name} VALUES (100, 'east', 'name 100')")
    trino(f"DELETE FROM {table.name} WHERE id IN (0, 1)")

    compact(table, "--rewrite-all")
    keep_only_the_head(table)
    assert table.deletes() == []
    trino(f"DELETE FROM {table.name} WHERE id = 2")

    assert table.ids() == [*IDS[3:], 100]
    assert trino(f"SELECT id FROM {table.name} ORDER BY id") == [(id_,) for id_ in table.ids()]
