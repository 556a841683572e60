"""Trino plans with the distinct counts that icepress computed, and its inserts add to them."""

import pytest

from tests.support.cleanup.tables import Subject, create
from tests.support.java.samples import PRIMITIVES
from tests.support.java.tables import Lake, rows
from tests.support.lifecycle.sketches import (
    assert_sketches_hold_the_live_values,
    numbered_counts,
    numbered_rows,
    stored_counts,
)
from tests.trino.server import Trino
from tests.trino.tables import compact, fragmented, keep_only_the_head

# Trino 476 shows no statistics at all, not even its own, if a `fixed` column has bounds.
NO_FIXED_BOUNDS = {"write.metadata.metrics.column.c_fixed3": "counts"}


def compute(table: Subject) -> None:
    assert table.warehouse.icepress("statistics", table.name).report["status"] == "done"


def shown(trino: Trino, table: Subject) -> dict[str, float]:
    """The distinct count of each column that has one in `SHOW STATS`."""
    statistics = trino(f"SHOW STATS FOR {table.name}")
    return {column: distinct for column, _, distinct, *_ in statistics if distinct is not None}


@pytest.mark.parametrize(("values", "tolerance"), [(300, 0), (20_000, 0.05)])
def test_trino_shows_the_counts_of_every_type_and_its_insert_extends_them(
    trino: Trino, lake: Lake, name: str, values: int, tolerance: float
) -> None:
    table = create(lake, name=name, columns=PRIMITIVES, properties=NO_FIXED_BOUNDS)
    # Trino shows no more distinct values than rows, which would hide a count that is too high.
    batch = numbered_rows(PRIMITIVES, range(values))
    table.insert(batch, batch)
    assert shown(trino, table) == {}

    compute(table)

    assert shown(trino, table) == stored_counts(table)
    assert shown(trino, table) == pytest.approx(numbered_counts(PRIMITIVES, values), rel=tolerance)

    # Half of these values are in the table. They count twice if Trino hashes other bytes.
    source = create(lake, name=f"{name}_source", columns=PRIMITIVES)
    source.insert(numbered_rows(PRIMITIVES, range(values // 2, values * 3 // 2)))
    trino(f"INSERT INTO {name} SELECT * FROM {source.name}")

    extended = numbered_counts(PRIMITIVES, values * 3 // 2)
    assert stored_counts(table) == pytest.approx(extended, rel=tolerance)
    # Trino gave its new file bounds for this column, in spite of `NO_FIXED_BOUNDS`.
    with table.alter() as schema:
        schema.deleteColumn("c_fixed3")
    del extended["c_fixed3"]
    assert shown(trino, table) == pytest.approx(extended, rel=tolerance)


def test_icepress_and_trino_take_turns(trino: Trino, lake: Lake, name: str) -> None:
    table = fragmented(lake, name)
    compute(table)
    compact(table)
    keep_only_the_head(table)
    assert shown(trino, table) == {"id": 12, "region": 2, "name": 12}

    # Trino's sketches leave out this row, though they are stored for a later snapshot.
    table.insert(rows([12], "south"))
    trino(f"INSERT INTO {name} VALUES (100, 'north', 'name 0')")
    assert shown(trino, table) == {"id": 13, "region": 3, "name": 12}

    compute(table)

    assert shown(trino, table) == {"id": 14, "region": 4, "name": 13}
    assert_sketches_hold_the_live_values(table)
