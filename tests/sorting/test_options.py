"""Which order a run uses, what its files then claim, and what is refused."""

from contextlib import closing

import pyarrow as pa
import pytest

from tests.sorting.checks import check_sorted, claims, cluster, read, share_of_slices
from tests.sorting.orders import By
from tests.sorting.tables import create, cut, keyed, set_order, shuffled, undone
from tests.support.compaction.checks import unchanged
from tests.support.compaction.steps import Run
from tests.support.warehouse import Warehouse

ROWS = 400
K_DESCENDING = {"column": "k", "direction": "desc", "null-order": "nulls-last"}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with closing(Warehouse(tmp_path_factory.mktemp("options"))) as warehouse:
        rows = keyed(shuffled(range(ROWS)), m=shuffled(range(ROWS), 1))
        yield create(warehouse, cut(rows, 5))


@pytest.fixture
def table(shared):
    """Five small files, in no order of `k` or `m`."""
    with undone(shared):
        yield shared


def check_bin_packed(table, *options):
    inputs = [read([file])["id"].to_pylist() for file in table.data_files()]
    result = cluster(table, *options)
    assert cut(read(table.data_files()), 5)[0]["id"].to_pylist() in inputs
    assert result.passes == []
    assert (result.report["overlap_before"], result.report["overlap_after"]) == (None, None)
    assert claims(table) == {0}


def check_z_ordered(table, *options):
    cluster(table, *options)
    assert share_of_slices(table, "k", 16) < 0.55
    assert share_of_slices(table, "m", 16) < 0.55
    assert claims(table) == {0}


@pytest.mark.parametrize("options", [(), ("--strategy", "auto")], ids=["default", "auto"])
def test_a_table_with_no_order_is_bin_packed(table, options):
    check_bin_packed(table, *options)


@pytest.mark.parametrize("strategy", [None, "auto", "sort"])
def test_the_tables_order_is_used_and_claimed(table, strategy):
    order_id = set_order(table, {"column": "m", "transform": "bucket[4]"}, K_DESCENDING)

    cluster(table, *(["--strategy", strategy] if strategy else []))

    check_sorted(table.data_files(), [By("m", transform="bucket", width=4), By("k", "DESC")])
    assert claims(table) == {order_id}


def test_binpack_ignores_the_tables_order(table):
    set_order(table, "k")
    check_bin_packed(table, "--strategy", "binpack")


@pytest.mark.parametrize("strategy", ["auto", "sort"])
def test_a_given_order_beats_the_tables_and_leaves_it_as_it_was(table, strategy):
    order_id = set_order(table, "k")
    orders = table.metadata()["sort-orders"]

    cluster(table, "--strategy", strategy, "--sort-order", "m")

    check_sorted(table.data_files(), [By("m")])
    assert claims(table) == {0}
    assert table.metadata()["sort-orders"] == orders
    assert table.metadata()["default-sort-order-id"] == order_id


def test_only_an_order_that_equals_one_of_the_tables_is_claimed(table):
    older = set_order(table, {"column": "m", "transform": "truncate[10]"})
    current = set_order(table, K_DESCENDING, "m")
    expected = {
        "k DESC, m": current,
        "  k desc  nulls last,m ASC NULLS FIRST ": current,
        "truncate(10, m)": older,
        "truncate(11, m)": 0,
        "m": 0,
        "k DESC": 0,
        "k, m": 0,
        "m, k DESC": 0,
        "k DESC NULLS FIRST, m": 0,
        "k DESC, m, id": 0,
    }
    for order, order_id in expected.items():
        with undone(table):
            assert table.compact("--sort-order", order)["status"] == "committed"
            assert claims(table) == {order_id}, order


def test_files_claim_the_order_that_was_planned_though_the_table_has_a_newer_one(table):
    planned = set_order(table, "k")
    run = Run(table)
    set_order(table, "m")
    run.rewrite()

    run.commit()

    check_sorted(table.data_files())
    assert claims(table) == {planned}


@pytest.mark.parametrize(
    "options",
    [
        ("--sort-order", "zorder(k, m)"),
        ("--strategy", "sort", "--sort-order", "zorder(k, m)"),
        ("--strategy", "zorder", "--sort-order", "zorder(k, m)"),
        ("--strategy", "zorder", "--sort-order", "k, m"),
        ("--strategy", "zorder"),
    ],
    ids=" ".join,
)
def test_each_way_to_ask_for_a_z_order(table, options):
    set_order(table, "k", "m")
    check_z_ordered(table, *options)


def test_properties_choose_the_order_and_a_flag_beats_them(table):
    set_order(table, "id")
    table.set_properties({"icepress.sort-order": "k DESC"})
    with undone(table):
        cluster(table)
        check_sorted(table.data_files(), [By("k", "DESC")])

    cluster(table, "--sort-order", "m")

    check_sorted(table.data_files(), [By("m")])


def test_properties_choose_the_strategy_and_a_flag_beats_them(table):
    table.set_properties({"icepress.strategy": "zorder", "icepress.sort-order": "k, m"})
    with undone(table):
        check_z_ordered(table)
    with undone(table):
        cluster(table, "--strategy", "sort")
        check_sorted(table.data_files(), [By("k"), By("m")])

    check_bin_packed(table, "--strategy", "binpack")


def test_a_binpack_property_turns_off_the_tables_order(table):
    set_order(table, "k")
    table.set_properties({"icepress.strategy": "binpack"})
    check_bin_packed(table)


def test_maintain_sorts_by_the_tables_order(warehouse):
    table = create(warehouse, cut(keyed(shuffled(range(ROWS))), 5))
    order_id = set_order(table, "k")

    (maintained,) = table.warehouse.icepress("maintain", table.name).report["tables"]

    assert maintained["compaction"]["overlap_after"] == 0
    check_sorted(table.data_files())
    assert claims(table) == {order_id}


@pytest.fixture(scope="module")
def untouched(tmp_path_factory):
    """A table with no order, for runs that must be refused."""
    nested = {
        "text": ["a"] * 5,
        "score": [0.5] * 5,
        "point": [{"x": 1}] * 5,
        "tags": [["a"]] * 5,
        "visits": [[{"n": 1}]] * 5,
        "extras": pa.array([[("a", 1)]] * 5, pa.map_(pa.string(), pa.int64())),
    }
    with closing(Warehouse(tmp_path_factory.mktemp("refusals"))) as warehouse:
        table = warehouse.create(keyed(range(5), **nested).schema)
        table.append(keyed(range(5), **nested))
        yield table


def check_refused(table, options, named):
    with unchanged(table):
        report = table.compact(*options, "--rewrite-all", expect=2)
    assert report["status"] == "failed"
    assert named in report["message"]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("--strategy sort", "sort-order"),
        ("--strategy zorder", "sort-order"),
        ("--strategy binpack --sort-order k", "binpack"),
        ("--strategy hilbert", "hilbert"),
        ("--sort-order k --overlap-threshold much", "overlap-threshold"),
        ("--sort-order k --overlap-threshold=-0.1", "overlap-threshold"),
        ("--sort-order k --memory-budget-bytes 0", "memory-budget-bytes"),
        ("--sort-order k --disk-budget-bytes plenty", "disk-budget-bytes"),
    ],
)
def test_wrong_options_are_refused(untouched, options, named):
    check_refused(untouched, options.split(), named)


@pytest.mark.parametrize(
    ("order", "named"),
    [
        ("k, absent", "absent"),
        ("point.absent", "point.absent"),
        ("zorder(k, absent)", "absent"),
        ("point", "point"),
        ("tags", "tags"),
        ("tags.element", "tags"),
        ("visits.element.n", "visits"),
        ("extras", "extras"),
        ("extras.key", "extras"),
        ("zorder(k, tags)", "tags"),
        ("day(text)", "text"),
        ("bucket(4, score)", "score"),
        ("shuffle(k)", "shuffle"),
        ("k SIDEWAYS", "SIDEWAYS"),
    ],
)
def test_an_order_that_the_table_cannot_have_is_refused_by_name(untouched, order, named):
    check_refused(untouched, ["--sort-order", order], named)


@pytest.mark.parametrize(
    "order",
    [
        "",
        "k,",
        "k NULLS",
        "k DESC ASC",
        "bucket(k)",
        "bucket(0, k)",
        "truncate(-1, k)",
        "bucket(4, k",
        "zorder()",
        "zorder(k, id), text",
        "hilbert(k, id) DESC",
    ],
)
def test_bad_syntax_is_refused(untouched, order):
    check_refused(untouched, ["--sort-order", order], "sort-order")


def test_a_wrong_order_in_a_property_is_refused(table):
    table.set_properties({"icepress.sort-order": "absent"})
    check_refused(table, [], "absent")
