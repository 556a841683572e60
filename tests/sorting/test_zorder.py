"""A z-order must let a point filter on any of its columns skip most files."""

import random
from contextlib import closing
from statistics import mean

import pyarrow as pa
import pytest
from pyiceberg.expressions import EqualTo

from tests.sorting.checks import claims, cluster, read, share_of_slices, share_opened, skipped
from tests.sorting.tables import (
    SPILLING,
    add,
    create,
    create_with_java,
    cut,
    keyed,
    target,
    undone,
)
from tests.support.compaction.checks import check_nothing_left_to_do
from tests.support.random_columns import KINDS
from tests.support.warehouse import Warehouse

ROWS = 6400
ORDER = ("--sort-order", "zorder(k, m)")
LONG_PREFIX = "https://www.example.com/catalogue/items/"


def draw(make, count=ROWS, seed=0):
    rng = random.Random(seed)
    return [make(rng) for _ in range(count)]


def z_ordered(warehouse, k, m):
    """A table of some 64 files."""
    rows = keyed(draw(k), width=200, m=draw(m, seed=1))
    table = create(warehouse, cut(rows, 4))
    # Each file also has a footer.
    size = target(table, 64)[1] + 1000
    table.set_properties(
        {"write.target-file-size-bytes": str(size), "icepress.sort-order": "zorder(k, m)"}
    )
    report = cluster(table).report
    assert report["files_after"] in range(58, 71)
    assert (report["rounds"], report["overlap_after"]) == (1, 0)
    return table


def check_pruning(table):
    """By the values in the files, and by the scans that PyIceberg plans from their bounds."""
    loaded, files = table.pyiceberg(), table.data_files()
    probes = read(files).sort_by("id")[:8]
    for column in ("k", "m"):
        scans = (loaded.scan(EqualTo(column, value)) for value in probes[column].to_pylist())
        assert mean(len(list(scan.plan_files())) for scan in scans) <= len(files) / 3, column
        assert share_opened(files, column) <= 1 / 3, column


def small(rng):
    return rng.randrange(100)


def huge(rng):
    return rng.randrange(-(2**62), 2**62)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with closing(Warehouse(tmp_path_factory.mktemp("z-ordered"))) as warehouse:
        yield z_ordered(warehouse, small, huge)


@pytest.fixture
def clustered(shared):
    """In z-order by two independent columns of very different ranges."""
    with undone(shared):
        yield shared


def test_a_point_filter_on_either_column_opens_at_most_a_third(clustered):
    check_pruning(clustered)
    assert claims(clustered) == {0}


def test_a_second_run_leaves_every_file_alone(clustered):
    report = check_nothing_left_to_do(clustered)
    assert skipped(report) == {"well_clustered": len(clustered.data_files())}


def test_skewed_numbers_and_strings_with_a_common_prefix_prune_as_well(warehouse):
    def skewed(rng):
        return int(rng.paretovariate(0.3) * 100) % 2**62

    check_pruning(z_ordered(warehouse, skewed, lambda rng: f"customer#{rng.randrange(10**6):07}"))


@pytest.mark.parametrize(
    "values",
    [
        draw(lambda rng: f"{LONG_PREFIX}{rng.random()}"),
        draw(lambda rng: rng.random() ** 12),
        # A sample from the first inputs alone would rank all later values the same.
        range(ROWS),
    ],
    ids=["long-prefix", "skewed-floats", "arriving-in-order"],
)
def test_a_z_order_that_spills_prunes_by_awkward_values(warehouse, values):
    table = create(warehouse, cut(keyed(values, width=200, m=draw(huge, seed=1)), 8))

    (only,) = cluster(table, *ORDER, *SPILLING).passes

    assert only.spilled >= 2
    assert max(share_of_slices(table, column) for column in "km") <= 1 / 3


@pytest.mark.parametrize("kind", KINDS)
def test_each_type_prunes(request, warehouse, kind):
    values = KINDS[kind].column(random.Random(kind), 800, odd=0.1)
    batches = [keyed(values, width=1, m=draw(huge, 800))]
    if kind.endswith("_ns"):
        columns = {"id": "long", "k": kind, "m": "long", "pad": "binary"}
        table = create_with_java(request.getfixturevalue("lake"), columns, batches)
    else:
        table = create(warehouse, batches)

    cluster(table, *ORDER, "--rewrite-all")

    # Two values cannot leave fewer than half of the files.
    assert share_of_slices(table, "k", 24) < (0.7 if kind == "boolean" else 0.5)
    assert share_of_slices(table, "m", 24) < 0.5


def test_three_columns_prune_when_one_is_nested(warehouse):
    point = [{"x": value} for value in draw(lambda rng: rng.gauss(0, 1), seed=2)]
    table = create(warehouse, cut(keyed(draw(small), m=draw(huge, seed=1), point=point), 2))

    cluster(table, "--sort-order", "zorder(k, m, point.x)", "--rewrite-all")

    assert max(share_of_slices(table, name) for name in ("k", "m", "point.x")) < 0.55


@pytest.mark.parametrize("value", [7, None], ids=["constant", "null"])
def test_a_column_of_one_value_leaves_the_other_to_prune(warehouse, value):
    rows = keyed(pa.array([value] * 1600, pa.int32()), m=draw(huge, 1600))
    table = create(warehouse, cut(rows, 2))

    cluster(table, *ORDER, "--rewrite-all")

    assert share_of_slices(table, "m", 16) < 0.15


@pytest.mark.parametrize(("k", "m"), [(30, 2**60), (70, -(2**61))])
def test_new_rows_in_a_small_region_cost_under_a_tenth_of_the_table(clustered, k, m):
    ks, ms = [k + n % 3 for n in range(64)], [m + n * 2**50 for n in range(64)]
    add(clustered, keyed(ks, ROWS, width=200, m=ms))

    report = cluster(clustered).report

    assert report["bytes_rewritten"] < report["bytes_before"] / 10
    check_nothing_left_to_do(clustered)


def test_a_few_new_rows_everywhere_stay_and_many_are_clustered_with_the_rest(clustered):
    add(clustered, keyed(draw(small, 64, 2), ROWS, width=200, m=draw(huge, 64, 3)))
    check_nothing_left_to_do(clustered)

    add(clustered, keyed(draw(small, 3200, 4), 2 * ROWS, width=200, m=draw(huge, 3200, 5)))
    cluster(clustered)

    check_pruning(clustered)
    check_nothing_left_to_do(clustered)
