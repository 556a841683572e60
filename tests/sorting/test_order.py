"""Seeded property tests: the rows come out in the order of a sort in Python, through spills."""

import random

import pyarrow as pa
import pytest

from tests.sorting.checks import BY_K, bits, read, sort
from tests.sorting.orders import By
from tests.sorting.tables import SPILLING, create, create_with_java, cut, keyed, target, undone
from tests.support.random_columns import KINDS, transforms_of

ROWS = 600
# Enough for the rows to exceed the least memory budget.
WIDTH = 1800
DIRECTIONS = ("", "ASC", "DESC")
NULLS = ("", "FIRST", "LAST")


@pytest.fixture
def table_of(request, warehouse):
    """Makes a table of three files whose column `k` has a type of `KINDS`."""

    def make(kind):
        batches = cut(keyed(KINDS[kind].column(random.Random(kind), ROWS), width=WIDTH), 3)
        if not kind.endswith("_ns"):
            return create(warehouse, batches)
        columns = {"id": "long", "k": kind, "pad": "binary"}
        return create_with_java(request.getfixturevalue("lake"), columns, batches)

    return make


def check_spilled_sort(table, order, files=1):
    with undone(table):
        size = target(table, files) if files > 1 else ()
        result = sort(table, order, "--rewrite-all", *SPILLING, *size)
    (only,) = result.passes
    assert only.rows == ROWS
    assert only.spilled >= 2
    assert (result.report["files_after"] > 1) == (files > 1)


@pytest.mark.parametrize("kind", KINDS)
def test_each_type_in_both_directions_and_through_each_transform(table_of, kind):
    table = table_of(kind)
    # The id shows whether values that should tie do, as all NaNs must.
    check_spilled_sort(table, [By("k", "ASC", "LAST"), By("id")])
    check_spilled_sort(table, [By("k", "DESC", "FIRST"), By("id")])

    # Each of year, month, day and hour turns the direction, so one order shows them all.
    fields = [
        By("k", ("DESC", "ASC")[number % 2], "", *transform)
        for number, transform in enumerate(transforms_of(kind))
    ]
    for order in filter(None, (fields[:1], fields[1:])):
        check_spilled_sort(table, [*order, By("id", "DESC")])


@pytest.mark.parametrize("kind", ["float", "double"])
def test_the_inputs_hold_nans_and_zeros_of_both_signs(table_of, kind):
    column = read(table_of(kind).data_files())["k"].combine_chunks().drop_null()
    pairs = zip(column.to_pylist(), bits(column).to_pylist(), strict=True)
    signs = {(str(abs(value)), raw < 0) for value, raw in pairs}
    assert {(name, minus) for name in ("nan", "0.0", "inf") for minus in (False, True)} <= signs


@pytest.mark.parametrize("seed", range(4))
def test_random_orders_of_several_columns_and_nested_fields(warehouse, seed):
    rng = random.Random(seed)
    kinds = [kind for kind in KINDS if not kind.endswith("_ns")]
    sources = {name: rng.choice(kinds) for name in ("k", "m", "point.x", "point.inner.y")}

    def column(name):
        """Few distinct values, so that the later fields of an order decide much."""
        few = KINDS[sources[name]].column(rng, 8, odd=0.6)
        return few.take(rng.choices(range(8), k=ROWS))

    def sometimes_null(**fields):
        mask = pa.array([rng.random() < 0.15 for _ in range(ROWS)])
        return pa.StructArray.from_arrays(list(fields.values()), list(fields), mask=mask)

    point = sometimes_null(x=column("point.x"), inner=sometimes_null(y=column("point.inner.y")))
    table = create(warehouse, cut(keyed(column("k"), width=WIDTH, m=column("m"), point=point), 3))

    for files in (1, 3):
        order = []
        for name in rng.sample(list(sources), rng.randint(2, 4)):
            transform = rng.choice([("", 0), rng.choice([("", 0), *transforms_of(sources[name])])])
            order.append(By(name, rng.choice(DIRECTIONS), rng.choice(NULLS), *transform))
        check_spilled_sort(table, order, files)


@pytest.mark.parametrize(
    ("direction", "expected"),
    [("", [None, 1, 2]), ("ASC", [None, 1, 2]), ("DESC", [2, 1, None])],
    ids=["plain", "asc", "desc"],
)
def test_nulls_are_least_unless_told_otherwise(warehouse, direction, expected):
    table = create(warehouse, [keyed([1, None, 2])])
    sort(table, [By("k", direction)], "--rewrite-all")
    assert read(table.data_files())["k"].to_pylist() == expected


@pytest.mark.parametrize("value", [7, None], ids=["equal", "null"])
def test_rows_that_all_tie_are_kept_and_still_split_into_files(warehouse, value):
    table = create(warehouse, cut(keyed(pa.array([value] * ROWS, pa.int32()), width=WIDTH), 3))
    check_spilled_sort(table, BY_K, files=3)


def test_a_row_larger_than_the_memory_budget_is_sorted_with_the_rest(warehouse):
    table = create(warehouse, [keyed([5, 1]), keyed([3], 2, width=3 * 2**20), keyed([4, 2], 3)])
    sort(table, BY_K, "--rewrite-all", *SPILLING)


def test_a_column_that_older_files_lack_sorts_as_null(lake):
    table = lake.create(2, {"id": "long", "old": "int"})
    table.insert([{"id": 0, "old": 5}, {"id": 1, "old": -5}])
    with table.alter() as schema:
        schema.addColumn("k", lake.type("string")).updateColumn("old", lake.type("long"))
        schema.renameColumn("old", "wide")
    table.insert([{"id": 2, "wide": 2**40}, {"id": 3, "k": "b"}, {"id": 4, "k": "a"}])

    table.compact("--sort-order", "k NULLS LAST, wide", "--rewrite-all")

    assert read(table.data_files())["id"].to_pylist() == [4, 3, 1, 0, 2]
