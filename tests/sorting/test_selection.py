"""Which files a sort rewrites, and that it then leaves the table alone."""

from contextlib import closing
from statistics import mean

import pytest

from tests.sorting.checks import (
    BY_K,
    check_sorted,
    cluster,
    ours,
    share_opened,
    skipped,
    sort,
)
from tests.sorting.orders import By
from tests.sorting.tables import add, create, cut, keyed, shuffled, target, undone
from tests.support.compaction.checks import check_nothing_left_to_do, paths, unchanged
from tests.support.compaction.steps import Run, replace_snapshots
from tests.support.java.checks import WELL_SIZED
from tests.support.warehouse import Warehouse

ORDER = ("--sort-order", "k")


def spanning(warehouse, *spans, **options):
    """A file for each collection of keys, which it holds in no order."""
    batches = [keyed(shuffled(span), number * 10**6) for number, span in enumerate(spans)]
    return create(warehouse, batches, **options)


def ranges(files, rows):
    return [range(first, first + rows) for first in range(0, files * rows, rows)]


def evenly(count, end):
    """Keys from 0 to just under `end`."""
    return [number * (end - 1) // (count - 1) for number in range(count)]


def test_well_sized_files_that_overlap_are_rewritten_once(warehouse):
    table = spanning(warehouse, *(range(first, 2000, 4) for first in range(4)))
    size = target(table, 4)
    assert skipped(check_nothing_left_to_do(table, *size)) == {"well_sized": 4}

    report = sort(table, BY_K, *size).report

    assert (report["files_rewritten"], report["files_after"], report["rounds"]) == (4, 4, 1)
    assert (report["overlap_before"], report["overlap_after"]) == (3, 0)
    again = check_nothing_left_to_do(table, *ORDER, *size)
    assert skipped(again) == {"well_clustered": 4}
    assert again["overlap_before"] == 0


def test_files_that_do_not_overlap_stay_unless_all_are_to_be_rewritten(warehouse):
    table = spanning(warehouse, *ranges(6, 300))
    size = target(table, 6)

    assert skipped(check_nothing_left_to_do(table, *ORDER, *size)) == {"well_clustered": 6}

    assert sort(table, BY_K, *size, "--rewrite-all").report["files_rewritten"] == 6


def test_small_files_are_merged_though_they_do_not_overlap(warehouse):
    table = spanning(warehouse, *ranges(5, 20))
    assert sort(table, BY_K).report["files_after"] == 1
    check_nothing_left_to_do(table, *ORDER)


def test_only_the_files_that_overlap_are_rewritten(warehouse):
    table = spanning(warehouse, *ranges(4, 300), range(2000, 2600, 2), range(2001, 2600, 2))
    before = paths(table.data_files())

    report = cluster(table, *ORDER, *target(table, 6)).report

    assert len(before & paths(table.data_files())) == 4
    assert {file.records for file in ours(table)} <= set(range(250, 350))
    check_sorted(ours(table))
    assert skipped(report) == {"well_clustered": 4}
    assert report["overlap_before"] == pytest.approx(2 / 6, abs=0.01)
    assert report["overlap_after"] == 0


def test_files_of_different_partitions_do_not_overlap(warehouse):
    batches = [keyed(range(300), n * 300, part=[f"p{n}"] * 300) for n in range(3)]
    table = create(warehouse, batches, partition="part")
    assert check_nothing_left_to_do(table, *ORDER, *target(table, 3))["overlap_before"] == 0


@pytest.mark.parametrize(
    ("new_rows", "threshold", "rewritten"),
    [
        (145, None, False),
        (155, None, True),
        (250, 0.26, False),
        (250, 0.25, True),
        (20, 0.01, True),
    ],
)
def test_a_file_is_rewritten_once_enough_rows_overlap_it(warehouse, new_rows, threshold, rewritten):
    table = spanning(warehouse, range(1000), evenly(new_rows, 1000))
    large = max(table.data_files(), key=lambda file: file.records)

    table.compact(*ORDER, *WELL_SIZED, *(["--overlap-threshold", threshold] if threshold else []))

    assert (large.path not in paths(table.data_files())) == rewritten


def test_a_files_rows_are_shared_out_among_the_files_that_it_overlaps(warehouse):
    table = spanning(warehouse, *ranges(10, 200))
    old, options = paths(table.data_files()), (*ORDER, *WELL_SIZED, *target(table, 10))

    with undone(table):
        add(table, keyed(evenly(280, 2000), 10**8))
        table.compact(*options)
        assert old <= paths(table.data_files())

    add(table, keyed(evenly(320, 2000), 10**8))
    cluster(table, *options)
    assert old.isdisjoint(paths(table.data_files()))
    check_sorted(table.data_files())


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with closing(Warehouse(tmp_path_factory.mktemp("clustered"))) as warehouse:
        table = create(warehouse, cut(keyed(shuffled(range(8000))), 4))
        size = str(target(table, 40)[1])
        table.set_properties({"write.target-file-size-bytes": size, "icepress.sort-order": "k"})
        assert table.compact()["files_after"] in range(36, 45)
        yield table


@pytest.fixture
def clustered(shared):
    """Keys 0 to 7,999, sorted by icepress into some 40 files."""
    with undone(shared):
        yield shared


@pytest.mark.parametrize("files", [1, 8])
def test_new_rows_in_a_narrow_range_cost_under_a_tenth_of_the_table(clustered, files):
    add(clustered, *cut(keyed(shuffled(range(3960, 4040)), 8000), files))

    report = cluster(clustered).report

    assert report["bytes_rewritten"] < report["bytes_before"] / 10
    check_sorted(clustered.data_files())
    check_nothing_left_to_do(clustered)


@pytest.mark.parametrize("files", [1, 8])
def test_a_few_new_rows_over_all_keys_do_not_rewrite_the_table(clustered, files):
    old = paths(clustered.data_files())
    add(clustered, *cut(keyed(shuffled(evenly(80, 8000)), 8000), files))

    clustered.compact()

    assert old <= paths(clustered.data_files())
    assert len(clustered.data_files()) == len(old) + 1
    check_nothing_left_to_do(clustered)


def test_another_order_rewrites_what_was_sorted_before(warehouse):
    table = create(warehouse, [keyed(shuffled(range(1500)))])
    size = target(table, 3)
    sort(table, BY_K, *size, "--rewrite-all")

    result = sort(table, [By("id")], *size)

    assert result.report["files_rewritten"] == result.report["files_before"]
    assert [it.merged for it in result.passes] == [0]
    check_nothing_left_to_do(table, "--sort-order", "id", *size)


@pytest.mark.parametrize(
    ("values", "order"),
    [
        ([n % 2 for n in range(2000)], "k"),
        ([f"a prefix that fills a truncated bound {n}" for n in range(2000)], "k"),
        (range(2000), "bucket(8, k), id"),
        ([float("nan") if n % 3 else n for n in range(2000)], "k DESC"),
    ],
    ids=["two-values", "long-prefix", "bucket", "nan"],
)
def test_files_of_one_pass_stay_though_their_bounds_overlap(warehouse, values, order):
    table = create(warehouse, cut(keyed(shuffled(values)), 4))
    options = ("--sort-order", order, *target(table, 5))

    report = cluster(table, *options).report

    assert (report["rounds"], report["overlap_after"]) == (1, 0)
    check_nothing_left_to_do(table, *options)


def test_files_without_bounds_are_sorted_once(warehouse):
    properties = {"write.metadata.metrics.default": "none"}
    table = spanning(warehouse, *(range(n, 2000, 4) for n in range(4)), properties=properties)
    size = target(table, 4)

    sort(table, BY_K, *size)

    check_nothing_left_to_do(table, *ORDER, *size)


@pytest.mark.parametrize("share", [1.3, 2.1, 3.5, 7.5])
def test_outputs_are_of_even_size_near_the_target(warehouse, share):
    table = create(warehouse, cut(keyed(shuffled(range(4000))), 5))
    size = round(sum(file.size for file in table.data_files()) / share)

    sort(table, BY_K, "--target-file-size-bytes", size)

    sizes = [file.size for file in table.data_files()]
    assert sizes == [pytest.approx(mean(sizes), rel=0.15)] * len(sizes)
    assert 0.6 * size <= min(sizes) <= max(sizes) <= 1.35 * size


def test_a_partition_larger_than_a_chunk_converges(warehouse):
    table = create(warehouse, cut(keyed(shuffled(range(4800))), 16))
    _, chunk = target(table, 4)
    options = (*ORDER, *target(table, 16), "--max-chunk-size-bytes", chunk)

    first = cluster(table, *options)
    statuses = [table.compact(*options)["status"] for _ in range(3)]

    assert 1 < first.report["rounds"] <= 10
    assert max(it.rows for it in first.passes) <= 1.1 * 4800 / 4
    assert first.report["overlap_after"] < first.report["overlap_before"] == 15
    assert statuses[-1] == "nothing_to_do"
    files = table.data_files()
    assert sum(file.records for file in files) == 4800
    assert share_opened(files, "k") * len(files) < 2
    for file in files:
        check_sorted([file])


def test_a_dry_run_and_a_plan_know_only_the_overlap_before(warehouse):
    table = spanning(warehouse, *(range(first, 900, 3) for first in range(3)))
    options = (*ORDER, *target(table, 3))

    with unchanged(table):
        dry_run, run = table.compact(*options, "--dry-run"), Run(table, *options)

    for report in (dry_run, run.plan):
        assert report["files_rewritten"] == 3
        assert (report["overlap_before"], report["overlap_after"]) == (2, None)
    run.rewrite()
    report = run.commit()
    assert (report["overlap_before"], report["overlap_after"]) == (2, 0)
    assert len(replace_snapshots(table)) == 1
    check_sorted(table.data_files())


def test_where_chooses_the_partitions_to_sort(warehouse):
    batches = [
        keyed(shuffled(range(100), n), n * 100, part=["abc"[n % 3]] * 100) for n in range(15)
    ]
    table = create(warehouse, batches, partition="part")

    report = cluster(table, *ORDER, "--where", "part IN ('a', 'c')").report

    assert sorted(file.partition for file in ours(table)) == [("a",), ("c",)]
    assert skipped(report) == {"filtered_out": 5}
    check_sorted(ours(table))


def test_rows_that_move_to_another_spec_are_sorted_in_each_new_partition(warehouse):
    parts = ["abc"[n % 3] for n in range(1500)]
    table = create(warehouse, cut(keyed(shuffled(range(1500)), part=parts), 3))
    with table.pyiceberg().update_spec() as spec:
        spec.add_identity("part")
    options = ("--output-spec-id", "current", *target(table, 6))

    sort(table, BY_K, *options)

    assert {(file.spec_id, *file.partition) for file in table.data_files()} == {
        (1, part) for part in "abc"
    }
    assert table.arrow(where="part = 'b'").num_rows == 500
    check_nothing_left_to_do(table, *ORDER, *options)
