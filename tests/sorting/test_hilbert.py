"""A Hilbert order never jumps, and is kept up by the same rules as a z-order."""

from itertools import pairwise

from tests.sorting.checks import claims, cluster, read, share_opened, skipped
from tests.sorting.tables import create, cut, keyed, shuffled, target
from tests.support.compaction.checks import check_nothing_left_to_do

SIDE = 32
HILBERT = ("--sort-order", "hilbert(k, m)")


def grid(warehouse):
    """A row for each cell of a square. Both keys are skewed, so only their ranks are even."""
    cells = shuffled(range(SIDE**2))
    k = [2 ** (cell // SIDE) for cell in cells]
    m = [f"item {'z' * (cell % SIDE)}" for cell in cells]
    return create(warehouse, cut(keyed(k, width=200, m=m), 5))


def test_each_row_is_a_neighbour_of_the_one_before(warehouse):
    table = grid(warehouse)

    cluster(table, *HILBERT)

    rows = read(table.data_files()).to_pylist()
    cells = [(row["k"].bit_length(), len(row["m"])) for row in rows]
    assert {abs(a[0] - b[0]) + abs(a[1] - b[1]) for a, b in pairwise(cells)} == {1}
    assert claims(table) == {0}


def test_its_files_prune_and_stay_until_the_order_changes(warehouse):
    table = grid(warehouse)
    size = target(table, 12)

    cluster(table, *HILBERT, *size)

    assert share_opened(table.data_files(), "k") < 0.5
    report = check_nothing_left_to_do(table, *HILBERT, *size)
    assert skipped(report) == {"well_clustered": len(table.data_files())}
    other_curve = cluster(table, "--sort-order", "zorder(k, m)", *size).report
    assert other_curve["status"] == "committed"
