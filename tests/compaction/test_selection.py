"""Which files are rewritten, into how many, and what is said about the others."""

import pytest

from tests.support import samples
from tests.support.compaction.checks import (
    check_nothing_left_to_do,
    compact_and_check,
    count_and_size,
    paths,
    unchanged,
)
from tests.support.samples import plain, plain_table

TARGET = "--target-file-size-bytes"


def skipped(report):
    return {entry["reason"]: entry for entry in report["skipped"]}


def largest(table):
    return max(file.size for file in table.data_files())


def test_a_table_without_a_snapshot_has_nothing_to_do(warehouse):
    report = check_nothing_left_to_do(warehouse.create(samples.PLAIN))
    assert report["files_before"] == 0


def test_four_small_files_are_too_few_and_the_report_names_the_rule(warehouse):
    table = plain_table(warehouse, files=4)

    report = check_nothing_left_to_do(table)

    (entry,) = report["skipped"]
    assert entry["reason"] == "too_few_files"
    assert "min-input-files" in entry["detail"]
    assert (entry["files"], entry["bytes"]) == count_and_size(table.data_files())
    assert entry["examples"]
    assert set(entry["examples"]) <= {file.location for file in table.data_files()}
    assert report["files_before"] == report["files_after"] == 4


def test_files_near_the_target_are_well_sized(warehouse):
    table = plain_table(warehouse, rows=500)

    (entry,) = check_nothing_left_to_do(table, TARGET, largest(table))["skipped"]

    assert (entry["reason"], entry["files"]) == ("well_sized", 5)
    assert "min-file-size-bytes" in entry["detail"]


def test_each_partition_is_judged_by_itself(warehouse):
    table = plain_table(warehouse, files=4, parts=["five", "four"])
    table.append(plain(1000, parts=["five"]))
    few = paths(file for file in table.data_files() if file.partition == ("four",))

    report = compact_and_check(table)

    assert (report["files_rewritten"], report["files_after"]) == (5, 5)
    assert skipped(report)["too_few_files"]["files"] == 4
    assert few < paths(table.data_files())


def test_a_well_sized_file_stays_while_its_small_neighbours_are_joined(warehouse):
    table = plain_table(warehouse, files=1, rows=2000)
    (large,) = table.data_files()
    table.append(*(plain(10_000 + n * 10) for n in range(5)))

    report = compact_and_check(table, TARGET, large.size)

    assert report["files_rewritten"] == 5
    assert skipped(report)["well_sized"]["examples"] == [large.location]
    assert large.path in paths(table.data_files())


def test_two_small_files_are_enough_when_together_they_exceed_the_target(warehouse):
    table = plain_table(warehouse, files=2, rows=1000)
    _, total = count_and_size(table.data_files())

    check_nothing_left_to_do(table, TARGET, total)
    assert compact_and_check(table, TARGET, total - 1)["files_after"] == 1


def test_a_lone_small_file_is_rewritten_only_on_request(warehouse):
    table = plain_table(warehouse, files=1)
    check_nothing_left_to_do(table, "--min-input-files", 1)
    assert compact_and_check(table, "--rewrite-all")["rounds"] == 1


def test_a_file_is_small_only_below_the_minimum_size(warehouse):
    table = plain_table(warehouse)
    options = ["--min-input-files", 2, "--min-file-size-bytes"]

    check_nothing_left_to_do(table, *options, min(file.size for file in table.data_files()))
    assert compact_and_check(table, *options, largest(table) + 1)["files_rewritten"] == 5


def test_a_file_is_oversized_only_above_the_maximum_size(warehouse):
    table = plain_table(warehouse, files=1, rows=5000)
    size = largest(table)
    options = [TARGET, size // 2, "--max-file-size-bytes"]

    check_nothing_left_to_do(table, *options, size)
    assert compact_and_check(table, *options, size - 1)["files_after"] == 2


@pytest.mark.parametrize(("files", "rows"), [(1, 20_000), (20, 1000)], ids=["split", "packed"])
def test_outputs_are_near_the_target_and_need_no_second_run(warehouse, files, rows):
    target = 100_000
    table = plain_table(warehouse, files, rows)

    compact_and_check(table, TARGET, target)

    sizes = sorted(file.size for file in table.data_files())
    assert len(sizes) >= 4
    assert sizes[1] >= 0.75 * target, sizes
    assert sizes[-1] <= 1.8 * target, sizes
    check_nothing_left_to_do(table, TARGET, target)


def test_one_large_partition_is_cut_into_chunks_and_their_tails_are_joined(warehouse):
    # Files that are mostly footer shrink, so the outputs of several chunks fit into one.
    table = plain_table(warehouse, files=20, rows=1)
    options = ["--max-chunk-size-bytes", 4 * largest(table), "--min-input-files", 2]
    assert table.compact(*options, "--dry-run")["chunks"] == 5

    report = compact_and_check(table, *options)

    assert report["rounds"] > 1
    assert report["files_after"] < 5
    check_nothing_left_to_do(table, *options)


@pytest.mark.parametrize("limit", ["--max-file-group-input-files", "--max-file-group-size-bytes"])
def test_a_group_limit_cuts_a_partition_into_groups(warehouse, limit):
    table = plain_table(warehouse, files=10)
    five_files = 5 if limit.endswith("files") else 5 * largest(table)

    report = compact_and_check(table, limit, five_files)

    assert (report["chunks"], report["files_after"]) == (2, 2)


@pytest.mark.parametrize(
    ("order", "first"),
    [
        ("bytes-asc", "light"),
        ("bytes-desc", "heavy"),
        ("files-asc", "few"),
        ("files-desc", "many"),
    ],
)
def test_the_job_order_decides_who_gets_a_limited_run(warehouse, order, first):
    shapes = {"few": (2, 500), "light": (3, 1), "heavy": (3, 1000), "many": (4, 100)}
    table = plain_table(warehouse, files=0, parts=list(shapes))
    for n, (part, (files, rows)) in enumerate(shapes.items()):
        table.append(*(plain(n * 10_000 + file * rows, rows, [part]) for file in range(files)))
    limit = shapes[first][0]

    report = compact_and_check(
        table, "--min-input-files", 2, "--rewrite-job-order", order, "--max-files-to-rewrite", limit
    )

    assert report["files_rewritten"] == limit
    written = [file for file in table.data_files() if file.path.name.startswith("icepress-")]
    assert [file.partition for file in written] == [(first,)]
    assert sum(entry["files"] for entry in report["skipped"]) == 12 - limit


@pytest.mark.parametrize("concurrency", [1, 8])
def test_any_concurrency_and_a_small_memory_budget_give_the_same_table(warehouse, concurrency):
    table = plain_table(warehouse, rows=200, parts=list("abcdef"))
    report = compact_and_check(
        table, "--max-concurrent-file-group-rewrites", concurrency, "--memory-budget-bytes", "64MiB"
    )
    assert report["files_after"] == 6


def test_a_table_property_sets_an_option_and_a_flag_beats_it(warehouse):
    table = plain_table(warehouse, files=3, properties={"icepress.min-input-files": "3"})
    check_nothing_left_to_do(table, "--min-input-files", 4)
    compact_and_check(table)


def test_the_target_comes_from_the_flag_then_our_property_then_icebergs(warehouse):
    table = plain_table(warehouse, rows=500)
    size = largest(table)

    table.set_properties({"write.target-file-size-bytes": str(size)})
    check_nothing_left_to_do(table)
    table.set_properties({"icepress.target-file-size-bytes": "64 MiB"})
    check_nothing_left_to_do(table, TARGET, size)
    assert compact_and_check(table)["files_after"] == 1


def test_a_property_with_a_bad_value_is_an_error_that_names_it(warehouse):
    table = plain_table(warehouse, properties={"icepress.min-input-files": "several"})

    with unchanged(table):
        report = table.compact(expect=None)

    assert report["status"] == "failed"
    assert "icepress.min-input-files" in report["message"]


def test_a_table_above_the_size_guard_is_refused(warehouse):
    table = plain_table(warehouse)
    _, total = count_and_size(table.data_files())

    with unchanged(table):
        (failure,) = table.compact("--max-table-size-bytes", total - 1, expect=1)["failures"]

    assert failure["kind"] == "refused"
    assert "max-table-size-bytes" in failure["message"]
    compact_and_check(table, "--max-table-size-bytes", total)


def test_sizes_are_accepted_as_people_type_them(warehouse):
    table = plain_table(warehouse, rows=500)
    for size, status in [("1MB", "dry_run"), ("1 MiB", "dry_run"), ("10 KiB", "failed")]:
        report = table.compact("--max-table-size-bytes", size, "--dry-run", expect=None)
        assert report["status"] == status, size
