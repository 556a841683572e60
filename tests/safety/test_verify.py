"""`--verify` raises no false alarm, whichever way the rows take to their new files."""

import pytest

from tests.support.java.checks import Run, checked
from tests.support.java.tables import JavaTable, Lake, rows


def fragmented(lake: Lake, version: int) -> JavaTable:
    table = lake.create(version)
    table.insert(*(rows(range(n, 20, 5), "east" if n % 2 else None) for n in range(5)))
    table.delete_positions([0, 7])
    table.upsert(rows([3], name="changed"))
    return table


@pytest.mark.parametrize(
    ("version", "options"),
    [(2, ()), (3, ()), (3, ("--sort-order", "name DESC"))],
    ids=["packed", "with vectors and lineage", "sorted"],
)
def test_it_accepts_a_rewrite_that_applies_deletes(
    lake: Lake, version: int, options: tuple[str, ...]
) -> None:
    table = fragmented(lake, version)

    report = checked(table, lambda: table.compact("--verify", *options))

    assert (report["files_after"], report["rows_deleted"]) == (1, 3)


def test_it_accepts_rows_that_move_to_new_partitions_in_separate_steps(lake: Lake) -> None:
    table = fragmented(lake, 2)
    table.repartition(add=["region"])

    assert Run(table, "--verify", "--output-spec-id", "current").commit()["files_after"] == 2
