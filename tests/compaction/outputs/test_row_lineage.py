"""Format version 3's row ids. `compact` checks that every row keeps its lineage."""

from tests.support.java.checks import LINEAGE, Run, compact
from tests.support.java.tables import JavaTable, Lake, rows


def assert_row_ids_are_unique(table: JavaTable) -> None:
    row_ids = [row["_row_id"] for row in table.read()]
    assert None not in row_ids
    assert len(set(row_ids)) == len(row_ids)


def test_lineage_survives_two_compactions_with_appends_between(lake: Lake) -> None:
    table = lake.create(3, partition=["region"])
    # Each manifest also holds a file that stays, behind one that goes.
    for at in range(0, 30, 10):
        table.insert(
            rows(range(at, at + 3)), rows([at + 100], f"r{at}"), rows(range(at + 3, at + 9))
        )
    table.delete_positions([1, 14])
    table.upsert(rows([2]))
    assert len({row["_last_updated_sequence_number"] for row in table.read()}) == 4

    compact(table)
    table.insert(*(rows([id_]) for id_ in range(50, 55)))
    assert_row_ids_are_unique(table)
    table.delete_positions([3, 51])
    compact(table)
    table.insert(rows([60]))

    assert_row_ids_are_unique(table)
    assert len(table.data()) == 5


def test_the_snapshot_takes_its_row_range_from_the_table_at_commit(lake: Lake) -> None:
    table = lake.create(3)
    table.insert(*(rows([id_]) for id_ in range(5)))
    run = Run(table)
    table.insert(rows(range(5, 12)))
    first = table.metadata()["next-row-id"]

    run.commit()

    snapshot = table.snapshot()
    assert snapshot["first-row-id"] == first
    assert table.metadata()["next-row-id"] == first + snapshot["added-rows"]
    table.insert(rows(range(20, 30)))
    assert_row_ids_are_unique(table)


def test_our_commit_can_be_the_first_after_an_upgrade(lake: Lake) -> None:
    table = lake.create(2, partition=["region"])
    table.insert(rows(range(100, 104), "north"))
    table.insert(*(rows([id_, id_ + 10]) for id_ in range(5)), rows(range(200, 204), "west"))
    table.delete_positions([1, 101])
    table.upgrade(3)
    assert {row[name] for row in table.read() for name in LINEAGE} == {None}

    compact(table)
    table.insert(rows(range(20, 40)))

    assert_row_ids_are_unique(table)
    compact(table, "--rewrite-all")


def test_ids_that_java_assigned_to_files_of_older_versions_are_kept(lake: Lake) -> None:
    table = lake.create(1, partition=["region"])
    table.insert(rows(range(3)), rows(range(100, 103), "west"), rows(range(3, 6)))
    table.upgrade(2)
    table.insert(rows(range(6, 9)), rows(range(103, 106), "west"), rows(range(9, 12)))
    table.upgrade(3)
    table.insert(rows(range(12, 15)))
    assert_row_ids_are_unique(table)

    assert compact(table)["files_rewritten"] == 5


def test_ids_that_java_assigns_mid_run_after_an_upgrade_are_not_replaced(lake: Lake) -> None:
    table = lake.create(2)
    table.insert(*(rows([id_, id_ + 10]) for id_ in range(5)))
    table.upgrade(3)
    run = Run(table)
    table.insert(rows([20]))
    before = table.read()

    outcome = run.icepress("commit", run.folder, expect=None)

    assert outcome.exit_status in (0, 3), outcome
    assert table.read() == before


def test_a_tombstone_ahead_of_the_inputs_shifts_no_row_id(lake: Lake) -> None:
    table = lake.create(3, partition=["region"])
    table.insert(rows(range(100, 107), "gone"), *(rows([id_, id_ + 10]) for id_ in range(5)))
    table.insert(rows(range(200, 203), "west"))
    table.remove_file(next(file for file in table.data() if file.partition == "region=gone"))

    compact(table)
    table.insert(rows([30]))

    assert_row_ids_are_unique(table)
