"""Position delete files on format version 2, and deletion vectors on version 3."""

import json

import pytest

from tests.support.java.checks import WELL_SIZED, check_survives_expiry, compact, leaves_alone
from tests.support.java.samples import EVERY_TYPE, sample_rows
from tests.support.java.tables import JavaTable, Lake, rows

SCOPES = [
    pytest.param(2, False, id="v2-file"),
    pytest.param(2, True, id="v2-partition"),
    pytest.param(3, False, id="v3-vector"),
]
SMALL_PAGES = {"write.parquet.page-row-limit": "16", "write.parquet.row-group-size-bytes": "4096"}


def two_files(table: JavaTable) -> None:
    """Ids below 100 in the older file, and 100 to 199 in the newer."""
    table.insert(rows(range(100)))
    table.insert(rows(range(100, 200)))


@pytest.mark.parametrize(("version", "partition_wide"), SCOPES)
def test_deleted_rows_stay_deleted_in_columns_of_every_type(
    lake: Lake, version: int, partition_wide: bool
) -> None:
    table = lake.create(version, EVERY_TYPE, properties=SMALL_PAGES)
    table.insert(*(sample_rows(EVERY_TYPE, range(at, at + 250)) for at in range(0, 1250, 250)))
    edges, whole_group, whole_file = [0, 15, 16, 99, 100, 249], range(350, 450), range(500, 750)
    table.delete_positions([*edges, *whole_group], partition_wide)
    table.delete_positions([*whole_file, *range(750, 1000, 2), 1], partition_wide)

    report = compact(table)

    assert (report["rows_written"], report["rows_deleted"]) == (768, 482)
    assert [file.kind for file in table.files()] == ["data"]
    check_survives_expiry(table)


@pytest.mark.parametrize(("version", "partition_wide"), SCOPES)
def test_a_partition_whose_rows_are_all_deleted_loses_its_files(
    lake: Lake, version: int, partition_wide: bool
) -> None:
    table = lake.create(version, partition=["region"])
    table.insert(*(rows([id_]) + rows([id_ + 10], None) for id_ in range(5)))
    table.delete_positions([*range(5), 12], partition_wide)

    compact(table)

    assert [(file.partition, file.records) for file in table.files()] == [("region=null", 4)]


def test_vectors_with_array_bitmap_and_run_containers_are_read(lake: Lake) -> None:
    table = lake.create(3, {"id": "int!"})
    table.insert([{"id": id_} for id_ in range(140_000)])
    dense, run, sparse = range(0, 65_536, 2), range(65_536, 131_000), [131_072, 139_999]
    table.delete_positions([*dense, *run, *sparse])

    report = compact(table)

    assert report["rows_deleted"] == len(dense) + len(run) + len(sparse)


def test_a_position_delete_applies_to_a_file_of_its_own_commit(lake: Lake) -> None:
    table = lake.create(2)
    for id_ in range(5):
        batch = json.dumps(rows([id_], name="first") + rows([id_], name="second"))
        table.change().insert(batch, []).deleteInserted(0, 0).commit()

    compact(table)

    assert [row["name"] for row in table.read()] == ["second"] * 5
    assert table.deletes() == []


def test_a_repeated_position_counts_once_and_one_past_the_end_not_at_all(lake: Lake) -> None:
    table = lake.create(2)
    change = table.change().insert(json.dumps(rows(range(10))), [])
    change.deleteInserted(0, 3).deleteInserted(0, 3).deleteInserted(0, 4)
    change.deleteInserted(0, 10).deleteInserted(0, 2**32 + 5).commit()

    report = compact(table, "--rewrite-all")

    assert (report["rows_written"], report["rows_deleted"]) == (8, 2)


def test_a_file_that_is_split_keeps_its_deletes_in_every_part(lake: Lake) -> None:
    table = lake.create(2, properties=SMALL_PAGES)
    table.insert(rows(range(6000)))
    table.delete_positions(range(0, 6000, 7))
    size = table.data()[0].size

    compact(table, "--target-file-size-bytes", size // 8, "--max-chunk-size-bytes", size // 3)

    assert len(table.data()) > 1
    assert table.deletes() == []


@pytest.mark.parametrize("version", [2, 3])
def test_a_file_is_rewritten_once_the_deleted_share_reaches_the_ratio(
    lake: Lake, version: int
) -> None:
    table = lake.create(version)
    two_files(table)
    table.delete_positions([*range(29), *range(100, 110)])
    leaves_alone(table, *WELL_SIZED)
    table.delete_positions([29])
    leaves_alone(table, *WELL_SIZED, "--delete-ratio-threshold", 0.31)

    assert compact(table, *WELL_SIZED)["rows_written"] == 70
    assert [file.records for file in table.deletes()] == [10]

    assert compact(table, *WELL_SIZED, "--delete-ratio-threshold", 0.1)["rows_written"] == 90
    assert table.deletes() == []


@pytest.mark.parametrize("version", [2, 3])
def test_a_file_is_rewritten_once_enough_delete_files_apply(lake: Lake, version: int) -> None:
    table = lake.create(version)
    two_files(table)
    table.delete_positions([1, 101])
    table.delete_keys(rows([2]))
    leaves_alone(table, *WELL_SIZED, "--delete-file-threshold", 3)

    report = compact(table, *WELL_SIZED, "--delete-file-threshold", 2)

    # The bounds of the equality delete rule out the newer file.
    assert (report["files_rewritten"], report["rows_written"]) == (1, 98)


@pytest.mark.parametrize("upgraded", [False, True], ids=["v2", "upgraded-to-v3"])
@pytest.mark.parametrize("partition_wide", [False, True], ids=["file", "partition"])
def test_many_position_deletes_of_a_healthy_file_are_merged(
    lake: Lake, partition_wide: bool, upgraded: bool
) -> None:
    table = lake.create(2, partition=["region"])
    two_files(table)
    for id_ in range(4):
        table.delete_positions([id_, 199 - id_], partition_wide)
    leaves_alone(table, *WELL_SIZED)
    table.delete_positions([50, 150], partition_wide)
    if upgraded:
        table.upgrade(3)
    data = table.data()

    report = compact(table, *WELL_SIZED)

    assert table.data() == data
    assert sorted((file.target, file.records) for file in table.deletes()) == sorted(
        (file.location, 5) for file in data
    )
    assert report["delete_files_written"] == 2
    check_survives_expiry(table)
    table.delete_positions([60])
    assert len(table.ids()) == 189


def test_a_vector_overrides_the_position_files_that_an_upgrade_left(lake: Lake) -> None:
    table = lake.create(2)
    two_files(table)
    table.delete_positions([1, 101], partition_wide=True)
    table.upgrade(3)
    table.delete_positions([2])
    assert sorted(file.format for file in table.deletes()) == ["parquet", "puffin"]

    report = compact(table, "--rewrite-all")

    assert report["rows_deleted"] == 3
    assert table.deletes() == []


def test_merging_position_files_leaves_a_file_with_one_vector(lake: Lake) -> None:
    table = lake.create(2)
    two_files(table)
    for id_ in range(5):
        table.delete_positions([id_, 100 + id_], partition_wide=True)
    table.upgrade(3)
    table.delete_positions([50])

    compact(table, *WELL_SIZED)

    assert sorted((file.format, file.records) for file in table.deletes()) == [
        ("puffin", 5),
        ("puffin", 6),
    ]


def test_a_delete_file_stays_until_the_last_file_that_it_names_is_gone(lake: Lake) -> None:
    table = lake.create(2)
    two_files(table)
    table.delete_positions([1, 101], partition_wide=True)
    deletes = table.deletes()

    compact(table, "--rewrite-all", "--where", "id < 100")
    assert table.deletes() == deletes
    check_survives_expiry(table)

    compact(table, "--rewrite-all", "--where", "id >= 100")
    assert table.deletes() == []


@pytest.mark.parametrize("partition_wide", [False, True], ids=["file", "partition"])
def test_deletes_of_removed_files_are_dropped_with_nothing_to_rewrite(
    lake: Lake, partition_wide: bool
) -> None:
    table = lake.create(2)
    table.insert(rows(range(200, 300)))
    two_files(table)
    table.delete_positions([1, 101], partition_wide)
    table.delete_positions([201], partition_wide)
    for file in table.data()[1:]:
        table.remove_file(file)
    (kept,) = table.data()
    assert len(table.deletes()) > 1

    report = compact(table)

    assert report["files_rewritten"] == 0
    assert [file.target for file in table.deletes()] == [kept.location]


def test_position_deletes_without_metrics_still_apply(lake: Lake) -> None:
    table = lake.create(2, properties={"write.metadata.metrics.default": "none"})
    two_files(table)
    table.delete_positions([1, 101], partition_wide=True)
    table.delete_positions([2], file_format="avro")

    assert compact(table, "--rewrite-all")["rows_deleted"] == 3
    assert table.deletes() == []


def test_javas_expiry_keeps_a_puffin_file_that_still_holds_a_live_vector(lake: Lake) -> None:
    table = lake.create(3)
    two_files(table)
    table.delete_positions([*range(40), 101])
    assert len({file.location for file in table.deletes()}) == 1

    compact(table, *WELL_SIZED)

    assert [file.records for file in table.deletes()] == [1]
    check_survives_expiry(table)
