"""A writer commits between our rewrite and our commit, or its own commit straddles ours."""

import json

import pytest
from py4j.protocol import Py4JJavaError

from tests.support.java.checks import WELL_SIZED, Run, check_survives_expiry, compact, reasons
from tests.support.java.tables import JavaTable, Lake, rows

VERSIONS = pytest.mark.parametrize("version", [2, 3], ids=["v2", "v3"])
SCOPES = pytest.mark.parametrize(
    ("version", "partition_wide"),
    [(2, False), (2, True), (3, False)],
    ids=["v2-file", "v2-partition", "v3-vector"],
)


def fragmented(lake: Lake, version: int) -> JavaTable:
    """Five files of ids 0 to 49 in the east, and five of 100 to 149 in the west."""
    table = lake.create(version, partition=["region"])
    for at in range(0, 50, 10):
        table.insert(rows(range(at, at + 10)) + rows(range(at + 100, at + 110), "west"))
    return table


@VERSIONS
def test_equality_deletes_still_apply_to_the_outputs(lake: Lake, version: int) -> None:
    table = fragmented(lake, version)
    table.upsert(rows([1, 2], name="before"))
    run = Run(table)
    table.upsert(rows([2, 3], name="during"))
    table.delete_keys(rows([101], "west"))

    report = run.commit()

    assert report["files_rewritten"] == 11
    assert [file.kind for file in table.deletes()] == ["equality_deletes"] * 2
    compact(table, "--rewrite-all")
    assert table.deletes() == []


@SCOPES
def test_position_deletes_are_carried_over_to_the_outputs(
    lake: Lake, version: int, partition_wide: bool
) -> None:
    table = fragmented(lake, version)
    # Rows that the rewrite leaves out shift the positions of those behind them.
    table.delete_positions([0, 5, *range(10, 20), 21], partition_wide)
    table.upsert(rows([7, 30], name="second"))
    run = Run(table)
    table.delete_positions([1, 9, 20, 22, 30, 100], partition_wide)
    table.delete_positions([8, 49, *range(140, 150)], partition_wide)

    report = run.commit()

    assert report["files_rewritten"] == 11
    outputs = {file.location for file in table.data()}
    assert {file.target for file in table.deletes()} == outputs
    assert sum(file.records for file in table.deletes()) == 18
    check_survives_expiry(table)
    table.delete_positions([2, 101], partition_wide)
    assert compact(table, "--rewrite-all")["rows_deleted"] == 20


@SCOPES
def test_a_delete_of_an_input_and_of_a_newer_file_keeps_both_rows_deleted(
    lake: Lake, version: int, partition_wide: bool
) -> None:
    table = fragmented(lake, version)
    run = Run(table)
    table.insert(rows(range(50, 60)))
    table.delete_positions([3, 53], partition_wide)
    theirs = table.deletes()

    run.commit()

    assert len(set(theirs) & set(table.deletes())) == 1
    check_survives_expiry(table)


@VERSIONS
def test_carried_deletes_find_their_rows_when_files_are_split_and_joined(
    lake: Lake, version: int
) -> None:
    table = lake.create(version, properties={"write.parquet.row-group-size-bytes": "4096"})
    table.insert(rows(range(6000)))
    size = table.data()[0].size
    table.insert(*(rows(range(at, at + 100)) for at in range(6000, 6500, 100)))
    table.delete_positions(range(0, 6500, 7))
    table.delete_keys(rows(range(0, 6500, 11)))
    run = Run(table, "--target-file-size-bytes", size // 8, "--max-chunk-size-bytes", size // 3)
    table.delete_positions([*range(0, 6500, 13), 5999, 6499])

    run.commit()

    assert len({file.target for file in table.deletes() if file.is_ours}) > 2


def test_a_mid_run_delete_of_a_row_that_was_already_left_out_is_not_carried(lake: Lake) -> None:
    table = fragmented(lake, 2)
    late = table.change().deletePositions("[3, 4]", False)
    table.delete_keys(rows([3]))
    run = Run(table)
    late.unvalidated().commit()

    run.commit()

    assert [file.records for file in table.deletes()] == [1]


@VERSIONS
def test_a_delete_that_lands_while_deletes_are_merged_is_kept(lake: Lake, version: int) -> None:
    table = lake.create(2)
    table.insert(rows(range(100)), rows(range(100, 200)))
    for id_ in range(5):
        table.delete_positions([id_, id_ + 100])
    table.upgrade(version)
    table.insert(rows([200]))
    run = Run(table, *WELL_SIZED)
    table.delete_positions([50])

    run.commit()

    assert len(table.deletes()) <= {2: 3, 3: 2}[version]


@VERSIONS
def test_a_proof_does_not_retire_a_delete_that_landed_after_it(lake: Lake, version: int) -> None:
    table = lake.create(version)
    table.insert(rows(range(0, 100, 2)))
    table.delete_keys(rows([11]))
    run = Run(table, *WELL_SIZED, "--equality-delete-file-threshold", 1)
    table.delete_keys(rows([12]))
    newest = table.deletes()[-1]

    run.commit()

    assert table.deletes() == [newest]


@VERSIONS
def test_a_delete_stays_when_the_group_that_it_matches_is_lost(lake: Lake, version: int) -> None:
    table = lake.create(version)
    table.repartition(add=["region"])
    table.insert(rows(range(10)), rows(range(10, 20)), rows(range(10), "west"))
    table.delete_keys(rows([1, 11]), spec_id=0)
    run = Run(table, *WELL_SIZED, "--equality-delete-file-threshold", 1)
    table.remove_file(table.data()[0])

    run.commit()

    assert len(table.deletes()) == 1


@pytest.mark.parametrize("version", [1, 2, 3], ids=["v1", "v2", "v3"])
def test_a_removed_input_costs_only_its_own_group(lake: Lake, version: int) -> None:
    table = fragmented(lake, version)
    run = Run(table)
    table.remove_file(next(file for file in table.data() if file.partition == "region=east"))

    report = run.commit()

    assert "lost_to_writer" in reasons(report)
    assert [file.partition for file in table.data() if file.is_ours] == ["region=west"]
    assert len(table.data()) == 5


@pytest.mark.parametrize("version", [1, 2, 3], ids=["v1", "v2", "v3"])
def test_a_run_that_lost_every_group_exits_3_each_time(lake: Lake, version: int) -> None:
    table = fragmented(lake, version)
    run = Run(table)
    for file in {file.partition: file for file in table.data()}.values():
        table.remove_file(file)

    run.loses()

    assert len(table.ids()) == 80


@VERSIONS
def test_a_rollback_of_a_delete_that_the_run_applied_is_a_conflict(
    lake: Lake, version: int
) -> None:
    table = fragmented(lake, version)
    before = table.head()
    table.delete_positions([1, 101])
    run = Run(table)
    table.java().manageSnapshots().rollbackTo(before).commit()

    run.loses()


@VERSIONS
def test_rows_that_a_writer_undeleted_mid_run_are_not_lost(lake: Lake, version: int) -> None:
    table = fragmented(lake, version)
    table.delete_positions([1])
    run = Run(table, "--where", "region = 'east'")
    java = table.java()
    (delete,) = java.currentSnapshot().addedDeleteFiles(java.io())
    java.newRowDelta().removeDeletes(delete).commit()
    assert 1 in table.ids()

    run.loses()


def test_an_upgrade_mid_run_is_a_conflict(lake: Lake) -> None:
    table = fragmented(lake, 2)
    run = Run(table)
    table.upgrade(3)

    run.loses()


@VERSIONS
def test_a_key_column_added_mid_run_deletes_from_the_outputs(lake: Lake, version: int) -> None:
    table = fragmented(lake, version)
    run = Run(table)
    with table.alter() as schema:
        schema.addColumn("tier", lake.type("int")).renameColumn("name", "title")
    table.delete_keys(rows([1]), ["id", "tier"])

    run.commit()

    assert len(table.ids()) == 99


@VERSIONS
def test_an_upsert_prepared_before_our_commit_lands_after_it(lake: Lake, version: int) -> None:
    table = fragmented(lake, version)
    batch = json.dumps(rows([1], name="second"))
    upsert = table.change().deleteKeys(batch, ["id"], False).insert(batch, [])
    compact(table)

    upsert.commit()

    assert [row["name"] for row in table.read() if row["id"] == 1] == ["second"]


@VERSIONS
def test_java_refuses_positions_in_a_file_that_we_replaced(lake: Lake, version: int) -> None:
    table = fragmented(lake, version)
    merge = table.change().deletePositions("[1]", False)
    compact(table)

    with pytest.raises(Py4JJavaError, match="missing data files"):
        merge.commit()


def test_java_refuses_a_second_vector_for_a_file_whose_deletes_we_merged(lake: Lake) -> None:
    table = lake.create(2)
    table.insert(rows(range(100)))
    for id_ in range(5):
        table.delete_positions([id_])
    table.upgrade(3)
    merge = table.change().deletePositions("[50]", False)
    compact(table, *WELL_SIZED)

    with pytest.raises(Py4JJavaError, match="ValidationException"):
        merge.commit()
