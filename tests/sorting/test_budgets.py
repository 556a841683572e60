"""Spills, the disk that they go to, and inputs that need no sorting."""

import signal

import pytest

from tests.sorting.checks import BY_K, Pass, check_sorted, cluster, share_opened, sort
from tests.sorting.orders import By
from tests.sorting.tables import (
    MIB,
    SPILLING,
    add,
    create,
    cut,
    keyed,
    set_order,
    shuffled,
    target,
)
from tests.support.cli import HANG_SECONDS, Running, sealed_environment
from tests.support.compaction.checks import check_nothing_left_to_do, unchanged
from tests.support.paths import binary

ROWS = 3000
ORDERS = pytest.mark.parametrize("order", ["k", "zorder(k, id)"])


@pytest.fixture
def table(warehouse):
    """6 MB that do not compress, in 12 files."""
    return create(warehouse, cut(keyed(shuffled(range(ROWS)), width=2000), 12))


def test_rows_that_fit_in_memory_are_not_spilled(table):
    assert sort(table, BY_K).passes == [Pass(ROWS, spilled=0, merged=0)]


def test_no_run_is_larger_than_the_memory_budget(table):
    (only,) = sort(table, BY_K, *SPILLING).passes
    assert only.spilled >= 5


def test_a_chunk_over_the_disk_budget_is_sorted_in_passes_that_the_same_run_merges(table):
    options = ("--sort-order", "k", *SPILLING, "--disk-budget-bytes", 2 * MIB, *target(table, 12))

    result = cluster(table, *options)

    from_scratch = [it for it in result.passes if not it.merged]
    assert len(from_scratch) >= 2
    assert max(it.rows for it in from_scratch) * 2000 <= 3 * MIB
    assert result.report["rounds"] > 1
    assert result.report["overlap_after"] == 0
    check_sorted(table.data_files())
    check_nothing_left_to_do(table, *options)


def test_a_z_order_over_the_disk_budget_keeps_its_rows_and_comes_to_rest(table):
    options = ("--sort-order", "zorder(k, id)", *SPILLING, "--disk-budget-bytes", 2 * MIB)
    options += target(table, 32)

    assert len(cluster(table, *options).passes) > 1

    assert max(share_opened(table.data_files(), column) for column in ("k", "id")) < 0.5
    check_nothing_left_to_do(table, *options)


def check_failed_cleanly(report, folder):
    assert report["status"] == "failed"
    assert str(folder) in report["message"]
    assert report["snapshot_id"] is None


@ORDERS
def test_a_missing_spill_folder_fails_the_run(table, tmp_path, order):
    folder = tmp_path / "absent"
    command = ("compact", table.name, "--sort-order", order, *SPILLING)

    with unchanged(table):
        outcome = table.warehouse.icepress(*command, expect=1, env={"TMPDIR": str(folder)})

    check_failed_cleanly(outcome.report, folder)
    assert not folder.exists()


def start_with_small_files(table, folder, order, prelude):
    """Starts a sort in which no file can grow beyond 64 KiB."""
    folder.mkdir()
    icepress = table.warehouse.icepress
    shell = ["bash", "-c", f'ulimit -c 0 -f 64; {prelude} exec "$@"', "bash", binary("icepress")]
    words = [*shell, *icepress.global_arguments, "compact", table.name, "--sort-order", order]
    environment = {**sealed_environment(icepress.home), "TMPDIR": str(folder)}
    return Running([str(word) for word in (*words, *SPILLING)], environment, icepress.home)


@ORDERS
def test_a_full_spill_folder_fails_the_run(table, tmp_path, order):
    folder = tmp_path / "spills"

    with unchanged(table):
        outcome = start_with_small_files(table, folder, order, "trap '' XFSZ;").wait(1)

    check_failed_cleanly(outcome.report, folder)
    assert list(folder.iterdir()) == []


def test_a_process_that_is_killed_while_it_spills_leaves_nothing(table, tmp_path):
    folder = tmp_path / "spills"

    with unchanged(table):
        process = start_with_small_files(table, folder, "k", "").process
        process.communicate(timeout=HANG_SECONDS)

    assert process.returncode == -signal.SIGXFSZ
    assert list(folder.iterdir()) == []


def interleaved(files, rows=300):
    """Batches that are each in order, and all overlap."""
    return [keyed(range(n, files * rows, files), n * rows) for n in range(files)]


def ordered_table(warehouse):
    table = warehouse.create(keyed([0]).schema)
    return table, set_order(table, "k")


def test_files_that_claim_the_order_are_merged_and_the_others_sorted(warehouse):
    table, order_id = ordered_table(warehouse)
    *claimed, silent = interleaved(4)
    add(table, *claimed, sort_order_id=order_id)
    add(table, silent, keyed(shuffled(range(300)), 1200))

    assert sort(table, BY_K).passes == [Pass(1500, spilled=0, merged=3)]


def test_files_that_claim_another_order_are_sorted(warehouse):
    table, order_id = ordered_table(warehouse)
    add(table, *interleaved(5), sort_order_id=order_id)

    assert sort(table, [By("k", "DESC")]).passes == [Pass(1500, spilled=0, merged=0)]


def test_files_that_icepress_sorted_are_merged_though_the_table_has_no_order(warehouse):
    table = create(warehouse, [keyed(shuffled(range(900)))])
    written = sort(table, BY_K, "--rewrite-all", *target(table, 3)).report["files_written"]
    add(table, keyed(shuffled(range(900)), 900))

    assert sort(table, BY_K).passes == [Pass(1800, spilled=0, merged=written)]


LIES = {
    "shuffled": shuffled(range(300)),
    "reversed": range(300, 0, -1),
    "last-row": [*range(1, 300), 0],
    "null-last": [*range(299), None],
    # In order within each batch that a reader is likely to cut, but not between them.
    "between-batches": [*range(8192), *range(100)],
}


@pytest.mark.parametrize("lie", LIES)
def test_a_file_that_lies_about_its_order_comes_out_sorted(warehouse, lie):
    table, order_id = ordered_table(warehouse)
    add(table, *interleaved(2), keyed(LIES[lie], 600, width=1), sort_order_id=order_id)

    (only,) = sort(table, BY_K, "--rewrite-all").passes

    assert only.merged == 2


def test_many_sorted_inputs_are_merged_within_the_least_memory(warehouse):
    table, order_id = ordered_table(warehouse)
    add(table, *interleaved(100, rows=150), sort_order_id=order_id)

    assert sort(table, BY_K, *SPILLING).report["files_after"] == 1
