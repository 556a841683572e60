"""The distinct counts from Trino's ANALYZE outlive maintenance, and Trino can add to them."""

import pytest

from tests.support.cleanup.tables import Subject
from tests.support.java.tables import Lake, rows
from tests.trino.server import Trino
from tests.trino.tables import compact, fragmented, keep_only_the_head, merge_manifests

ANALYZED = {"id": 12, "region": 2, "name": 12}


@pytest.fixture
def table(trino: Trino, lake: Lake, name: str) -> Subject:
    made = fragmented(lake, name)
    trino(f"ANALYZE {name}")
    assert distinct_counts(trino, made) == ANALYZED
    return made


def distinct_counts(trino: Trino, table: Subject) -> dict[str, float | None]:
    statistics = trino(f"SHOW STATS FOR {table.name}")
    # The row without a column's name is about the whole table.
    return {column: distinct for column, _, distinct, *_ in statistics if column is not None}


def test_they_outlive_compaction_merging_and_expiry(trino: Trino, table: Subject) -> None:
    for step in (compact, merge_manifests, keep_only_the_head):
        step(table)
        assert distinct_counts(trino, table) == ANALYZED, f"after {step.__name__}"


def test_they_outlive_expiry_after_another_writers_insert(trino: Trino, table: Subject) -> None:
    table.insert(rows([12]))
    assert distinct_counts(trino, table) == ANALYZED

    keep_only_the_head(table)

    assert distinct_counts(trino, table) == ANALYZED


def test_an_insert_adds_to_the_sketches_that_were_carried_over(
    trino: Trino, table: Subject
) -> None:
    compact(table)
    keep_only_the_head(table)

    trino(f"INSERT INTO {table.name} VALUES (100, 'north', 'name 0')")

    assert distinct_counts(trino, table) == {"id": 13, "region": 3, "name": 12}
