"""The economical rules, by which `maintain` merges only small files of like size."""

from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.maintenance.site import Site, Small, settings, skipped
from tests.support.reports import Report
from tests.support.samples import PLAIN, plain

LARGE = 5000
TINY = 10
ORDERS = pytest.mark.parametrize(
    "order",
    [(), ("--sort-order", "text"), ("--sort-order", "zorder(id, text)")],
    ids=["binpack", "sort", "zorder"],
)


def table_of(site: Site, *row_counts: int, properties: dict[str, str] | None = None) -> Small:
    """A file of each number of rows. All of them are far below the target size."""
    site.warehouse.create(PLAIN, properties=properties or {})
    table = Small(site.warehouse, "db.t")
    append(table, *row_counts)
    return table


def append(table: Small, *row_counts: int) -> None:
    """The new files overlap the earlier ones in every column."""
    first = len(table.snapshots())
    table.append(*(plain(first + number, count) for number, count in enumerate(row_counts)))


def rows_by_file(table: Small) -> list[int]:
    return sorted(file.records for file in table.data_files())


def largest_file(table: Small) -> Path:
    return max(table.data_files(), key=lambda file: file.size).path


def maintain(site: Site, *options: object) -> Report:
    return dict(site.one("maintain", "db.t", *options)["compaction"])


def assert_at_rest(site: Site, table: Small, *options: object) -> None:
    head = table.snapshot()
    assert maintain(site, *options)["status"] == "nothing_to_do"
    assert table.snapshot() == head


@ORDERS
def test_tiny_files_are_merged_without_a_far_larger_one(site: Site, order: tuple[str, ...]) -> None:
    table = table_of(site, LARGE)
    table.compact("--rewrite-all", *order)
    large = largest_file(table)
    append(table, *[TINY] * 5)
    rows = table.rows()

    report = maintain(site, *order)

    assert rows_by_file(table) == [5 * TINY, LARGE]
    assert largest_file(table) == large
    assert skipped(report) == {"too_few_files": 1}
    assert table.rows() == rows
    assert_at_rest(site, table, *order)


@pytest.mark.parametrize(
    ("rows_beneath", "options", "is_overlay"),
    [
        (LARGE * 5, ("--sort-order", "text"), True),
        (LARGE * 5, ("--sort-order", "text", "--rules", "spark"), False),
        (LARGE * 5, (), False),
        (TINY, ("--sort-order", "text"), False),
    ],
    ids=["overlay", "sparks-rules", "binpack", "nothing-beneath"],
)
def test_only_a_sorted_file_on_top_of_larger_ones_gets_small_row_groups(
    site: Site, rows_beneath: int, options: tuple[str, ...], is_overlay: bool
) -> None:
    table = table_of(site, rows_beneath, properties={"write.parquet.row-group-limit": "20000"})
    # The large file is well sized, so that no rule takes it for a small one.
    options += ("--min-file-size-bytes", "200KB")
    table.compact("--rewrite-all", *options)
    append(table, *[600] * 5)
    rows = table.rows()

    maintain(site, *options)

    (merged,) = (file for file in table.data_files() if 3000 <= file.records < LARGE)
    assert pq.read_metadata(merged.path).num_row_groups == (3 if is_overlay else 1)
    assert table.rows() == rows


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("compact", [LARGE + 5 * TINY]),
        ("maintain --rules spark", [LARGE + 5 * TINY]),
        ("compact --rules economical", [5 * TINY, LARGE]),
    ],
)
def test_only_sparks_rules_pull_in_the_large_file(
    site: Site, command: str, expected: list[int]
) -> None:
    table = table_of(site, LARGE, *[TINY] * 5)

    site.run(*command.split(), "db.t")

    assert rows_by_file(table) == expected


@ORDERS
def test_the_smallest_files_are_merged_to_keep_to_max_small_files(
    site: Site, order: tuple[str, ...]
) -> None:
    table = table_of(site, LARGE, 500, TINY, TINY)
    assert_at_rest(site, table, *order, "--max-small-files", 4)

    maintain(site, *order, "--max-small-files", 3)

    assert rows_by_file(table) == [2 * TINY, 500, LARGE]
    assert_at_rest(site, table, *order, "--max-small-files", 3)


def test_by_default_a_seventh_small_file_is_one_too_many(site: Site) -> None:
    # No five of these are alike enough to make a tier.
    table = table_of(site, TINY, TINY, 200, 600, 1800, 5400)
    assert_at_rest(site, table)
    append(table, 16200)

    maintain(site)

    assert rows_by_file(table) == [2 * TINY, 200, 600, 1800, 5400, 16200]


@ORDERS
def test_a_quiet_partition_gets_one_last_merge_and_no_second(
    site: Site, order: tuple[str, ...]
) -> None:
    table = table_of(site, 1000, 200)
    table.age(0.9)
    assert_at_rest(site, table, *order)

    table.age(0.2)
    maintain(site, *order)
    assert rows_by_file(table) == [1200]

    append(table, 200)
    table.age(2)
    assert_at_rest(site, table, *order)


def test_last_merge_after_is_the_wait_of_each_partition_by_itself(site: Site) -> None:
    table = site.table(files=2, regions=["quiet", "busy"])
    table.age(days=3 / 24)
    table.add({"busy": 1})
    assert_at_rest(site, table, "--last-merge-after", "4h")

    maintain(site, "--last-merge-after", "2h")

    assert table.files_by_region() == {"quiet": 1, "busy": 3}


def test_a_last_merge_leaves_out_a_file_that_dwarfs_the_rest(site: Site) -> None:
    table = table_of(site, LARGE, TINY, TINY)
    table.age(2)

    maintain(site)

    assert rows_by_file(table) == [2 * TINY, LARGE]


def test_the_policy_can_choose_the_rules(site: Site) -> None:
    site.policy('[defaults]\nrules = "spark"')
    table = table_of(site, LARGE, *[TINY] * 5)

    maintain(site)

    assert rows_by_file(table) == [LARGE + 5 * TINY]
    assert settings(site.one("inspect", "db.t"))["rules"] == ("spark", "policy")


@pytest.mark.parametrize(
    ("command", "in_policy", "in_table", "expected"),
    [
        ("maintain", "economical", "spark", [LARGE + 5 * TINY]),
        ("compact", "spark", "economical", [5 * TINY, LARGE]),
    ],
)
def test_a_table_property_chooses_the_rules_over_the_policy(
    site: Site, command: str, in_policy: str, in_table: str, expected: list[int]
) -> None:
    site.policy(f'[defaults]\nrules = "{in_policy}"')
    table = table_of(site, LARGE, *[TINY] * 5, properties={"icepress.rules": in_table})

    site.run(command, "db.t")

    assert rows_by_file(table) == expected


@pytest.mark.parametrize(
    ("flag", "value", "remedy"),
    [
        ("--rules", "cheap", "spark or economical"),
        ("--max-small-files", "0", "a whole number above zero"),
        ("--last-merge-after", "soon", "an age such as"),
        ("--expiry-interval", "5", "an age such as"),
        ("--read-cold-files", "maybe", "true or false"),
        ("--convert-equality-deletes", "maybe", "true or false"),
    ],
)
def test_a_bad_flag_says_what_is_allowed(site: Site, flag: str, value: str, remedy: str) -> None:
    message = site.run("maintain", "db.t", flag, value, expect=2)["message"]

    assert f"{flag} must be {remedy}" in message
    assert f"`{value}`" in message


def test_bad_rules_in_the_policy_are_named_and_nothing_is_merged(site: Site) -> None:
    site.policy('[defaults]\nrules = "cheap"')
    table = site.table()

    message = site.run("maintain", "db.t", expect=2)["message"]

    assert "policy.toml" in message
    assert "rules must be spark or economical, not `cheap`" in message
    assert not table.is_compacted()


def test_bad_rules_in_a_table_property_are_named_and_nothing_is_merged(site: Site) -> None:
    table = site.table(properties={"icepress.rules": "cheap"})

    report = site.one("maintain", "db.t", expect=None)

    assert report["status"] == "failed"
    assert "table property icepress.rules" in report["message"]
    assert "must be spark or economical, not `cheap`" in report["message"]
    assert not table.is_compacted()
