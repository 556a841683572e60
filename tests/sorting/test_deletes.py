"""Deletes, row lineage and writers that get in first, with Iceberg Java as the judge."""

import sqlite3
import time
from contextlib import closing

import pytest

from tests.sorting.checks import DEBUG, check_sorted, ours, passes, read, skipped
from tests.sorting.orders import By
from tests.sorting.tables import SPILLING, create, cut, keyed, point_at, shuffled
from tests.support.cli import HANG_SECONDS
from tests.support.compaction.steps import Run as Steps
from tests.support.java.checks import Run, assert_same_rows, check_survives_expiry, compact
from tests.support.java.tables import rows

BY_NAME = [By("name", "DESC")]
ORDER = ("--sort-order", "name DESC")
VERSIONS = pytest.mark.parametrize("version", [2, 3], ids=["v2", "v3"])
SCOPES = pytest.mark.parametrize(
    ("version", "partition_wide"),
    [(2, False), (2, True), (3, False)],
    ids=["v2-file", "v2-partition", "v3-vector"],
)
# Up to this many rows, a chunk always records where each of them went.
TRACKED_ROWS = 100_000


def fragmented(lake, version):
    """Five files of ids 0 to 49 in the east, and five of 100 to 149 in the west, shuffled."""
    table, ids = lake.create(version, partition=["region"]), shuffled(range(50))
    for at in range(0, 50, 10):
        some = ids[at : at + 10]
        table.insert(rows(some) + rows([id_ + 100 for id_ in some], "west"))
    return table


@SCOPES
def test_deletes_of_every_kind_are_applied(lake, version, partition_wide):
    table = fragmented(lake, version)
    table.delete_positions([0, 7, 21, 100], partition_wide)
    table.upsert(rows([3, 30], name="second"))
    table.delete_keys(rows([140], "west"))

    report = compact(table, *ORDER)

    assert report["rows_deleted"] == 7
    assert table.deletes() == []
    check_sorted(table.data_files(), BY_NAME)


@pytest.mark.parametrize("file_format", ["avro", "orc"])
def test_files_of_other_formats_are_sorted(lake, file_format):
    table = lake.create(3)
    table.insert(rows(shuffled(range(20))), rows(range(20, 40)), file_format=file_format)
    table.delete_positions([5, 25])

    compact(table, *ORDER, "--rewrite-all")

    check_sorted(table.data_files(), BY_NAME)


def test_deletes_apply_to_inputs_that_are_merged_as_they_are(lake):
    table = fragmented(lake, 3)
    table.compact(*ORDER)
    table.insert(rows(shuffled(range(50, 80))))
    table.delete_positions([4, 40, 55])
    table.delete_keys(rows([5, 60]))
    run = Run(table, *ORDER, "--rewrite-all")
    table.delete_positions([3, 41, 56, 120])

    assert run.commit()["rows_deleted"] == 5

    assert sum(file.records for file in table.deletes()) == 4
    check_sorted(table.data_files(), BY_NAME)


def test_a_partition_whose_rows_are_all_deleted_ends_with_no_file(lake):
    table = fragmented(lake, 2)
    table.delete_keys(rows(range(50)))

    compact(table, "--sort-order", "zorder(id, name)")

    assert [file.partition for file in table.data()] == ["region=west"]


@pytest.mark.parametrize(
    ("version", "order"), [(2, "name DESC"), (3, "name DESC"), (3, "zorder(name, id)")]
)
def test_lineage_and_late_deletes_follow_their_rows_through_spills(lake, version, order):
    table = lake.create(version, {"id": "long!", "name": "string", "pad": "string"})
    ids = shuffled(range(900))
    for at in range(0, 900, 300):
        table.insert([row | {"pad": f"{row['id']:04}" * 400} for row in rows(ids[at : at + 300])])
    table.delete_positions(range(0, 900, 7))
    table.delete_keys(rows(range(0, 900, 11)))
    options = ("--sort-order", order, "--rewrite-all", "--target-file-size-bytes", 4000)
    steps = Steps(table, *options, *SPILLING)
    (only,) = passes(steps.icepress("rewrite", steps.folder, env=DEBUG))
    table.delete_positions(range(0, 900, 13))
    before = table.read()

    assert steps.commit()["status"] == "committed"

    assert only.spilled >= 2
    assert_same_rows(table.read(), before)
    assert len({file.target for file in table.deletes()}) > 1


@VERSIONS
def test_appends_and_equality_deletes_that_land_mid_run_are_kept(lake, version):
    table = fragmented(lake, version)
    run = Run(table, *ORDER)
    table.insert(rows([60]))
    table.upsert(rows([2, 3], name="during"))
    table.delete_keys(rows([101], "west"))

    assert run.commit()["files_rewritten"] == 10

    assert [file.kind for file in table.deletes()] == ["equality_deletes"] * 2
    check_sorted(ours(table), BY_NAME)


@SCOPES
def test_position_deletes_that_land_mid_run_are_carried_over(lake, version, partition_wide):
    table = fragmented(lake, version)
    run = Run(table, *ORDER)
    table.delete_positions([1, 9, 20, 100], partition_wide)
    table.delete_positions([49, *range(140, 150)], partition_wide)

    assert run.commit()["files_rewritten"] == 10

    assert {file.target for file in table.deletes()} == {file.location for file in table.data()}
    check_survives_expiry(table)


def large_table(lake, count, version=2, **options):
    """`count` rows from id 0 in the east, and ten with negative ids in the west."""
    east = keyed(
        [n * 7919 % count for n in range(count)], width=0, region=["east"] * count
    ).drop_columns("pad")
    west = keyed(shuffled(range(10)), -10, region=["west"] * 10).drop_columns("pad")
    create(lake.warehouse, [*cut(east, 5), *cut(west, 5)], partition="region", **options)
    table = lake.table()
    if version == 3:
        table.upgrade(3)
        # The first commit gives the rows their ids.
        table.insert()
    return table


def check_ids_are_gone(table, count, deleted):
    totals = table.rows("duckdb", select="count(*), sum(id)::BIGINT")
    assert totals == [(count + 10 - len(deleted), sum(range(-10, count)) - sum(deleted))]


def check_carried_over(table, count, earlier=()):
    run, late = Run(table, "--sort-order", "k"), [1, count // 2, count - 1]
    table.delete_positions(late)

    report = run.icepress("commit", run.folder).report

    assert (report["files_rewritten"], report["skipped"]) == (10, [])
    check_ids_are_gone(table, count, [*earlier, *late])


def test_a_chunk_of_100_000_rows_carries_a_late_delete(lake):
    check_carried_over(large_table(lake, TRACKED_ROWS), TRACKED_ROWS)


@pytest.mark.parametrize(("statement", "version"), [("delete", 2), ("update", 2), ("merge", 3)])
def test_a_larger_one_does_on_a_merge_on_read_table(lake, statement, version):
    properties = {f"write.{statement}.mode": "merge-on-read"}
    table = large_table(lake, TRACKED_ROWS + 1, version, properties=properties)
    check_carried_over(table, TRACKED_ROWS + 1)


def test_a_larger_one_does_if_any_partition_had_deletes(lake):
    table = large_table(lake, TRACKED_ROWS + 1)
    table.delete_positions([-3])
    check_carried_over(table, TRACKED_ROWS + 1, earlier=[-3])


@VERSIONS
def test_otherwise_only_its_own_group_is_lost(lake, version):
    table = large_table(lake, TRACKED_ROWS + 1, version)
    run = Run(table, "--sort-order", "k")
    table.delete_positions([5, -5])

    report = run.icepress("commit", run.folder).report

    assert (report["status"], skipped(report)) == ("committed", {"lost_to_writer": 5})
    assert [file.partition for file in ours(table)] == [("west",)]
    check_ids_are_gone(table, TRACKED_ROWS + 1, [5, -5])


def test_a_run_that_loses_its_only_group_exits_3(lake):
    table = large_table(lake, TRACKED_ROWS + 1)
    run = Run(table, "--sort-order", "k", "--where", "region = 'east'")
    table.delete_positions([5])

    run.loses()


def test_compact_plans_a_lost_group_again(lake):
    table, warehouse = large_table(lake, TRACKED_ROWS + 1), lake.warehouse
    planned = table.metadata_location()
    table.delete_positions([5])
    with_delete = table.metadata_location()
    point_at(table, planned)

    # The delete's commit is held open, which lets icepress read the catalog but not write to it.
    with closing(sqlite3.connect(warehouse.database, timeout=HANG_SECONDS)) as catalog, catalog:
        catalog.execute("UPDATE iceberg_tables SET metadata_location = ?", [with_delete])
        running = warehouse.icepress.start("compact", table.name, "--sort-order", "k")
        while running.process.poll() is None and not any(table.folder().rglob("icepress-*")):
            time.sleep(0.01)
    report = running.wait().report

    assert (report["status"], report["files_after"]) == ("committed", 2)
    assert table.delete_files() == []
    (east,) = (file for file in table.data_files() if file.partition == ("east",))
    assert read([east])["k"].to_pylist() == [k for k in range(TRACKED_ROWS + 1) if k != 5 * 7919]
