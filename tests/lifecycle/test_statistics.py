"""`statistics` writes distinct counts that Spark plans with, and sketches that Java can unite."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytest

from tests.support.cleanup.tables import DAY_MS, Subject, create
from tests.support.cli import Icepress
from tests.support.java.samples import EVERY_TYPE, PRIMITIVES, sample_rows
from tests.support.java.tables import Lake, rows
from tests.support.lifecycle.sketches import (
    THETA,
    Blob,
    assert_sketches_hold_the_live_values,
    estimate,
    head_entry,
    java_sketch,
    numbered_counts,
    numbered_rows,
    planned_distinct_counts,
    store_blobs,
    stored_blobs,
    stored_counts,
    stored_sketches,
)
from tests.support.paths import local_path
from tests.support.rest_server import rest_server

# Spark cannot load a table that has a `time` column.
SPARK_TYPES = {name: kind for name, kind in PRIMITIVES.items() if kind != "time"}
NANOSECONDS = {"c_timestampns": "timestamp_ns", "c_timestamptzns": "timestamptz_ns"}
# More than a sketch holds, so that its count is an estimate.
MANY = 12_000


def compute(table: Subject, *options: str) -> dict[str, Any]:
    """Runs `statistics`, which must store what it reports, and make no snapshot."""
    snapshots = table.snapshots()
    report = table.warehouse.icepress("statistics", table.name, *options).report
    assert report["status"] == "done", report
    assert table.snapshots() == snapshots
    counts = report["distinct_counts"]
    assert int(counts["snapshot_id"]) == table.head()
    assert counts["path"] == head_entry(table)["statistics-path"]
    assert reported(counts).items() <= stored_counts(table).items()
    return dict(counts)


def reported(counts: dict[str, Any]) -> dict[str, int]:
    return {column["name"]: column["distinct"] for column in counts["columns"]}


def hundred_rows(lake: Lake, version: int = 2) -> Subject:
    """The ids below 100, in two files for each of two regions."""
    table = create(lake, version, partition=["region"])
    table.insert(rows(range(25)), rows(range(25, 50)))
    table.insert(rows(range(50, 75), "west"), rows(range(75, 100), "west"))
    return table


@contextmanager
def hidden(locations: list[str]) -> Iterator[None]:
    """Inside, any attempt to read one of these files fails."""
    paths = [local_path(location) for location in locations]
    for path in paths:
        path.rename(f"{path}.hidden")
    yield
    for path in paths:
        path.with_name(f"{path.name}.hidden").rename(path)


def test_spark_plans_with_the_counts_and_its_sketches_unite_with_ours(lake: Lake) -> None:
    table = create(lake, columns=SPARK_TYPES)
    # The files overlap. The first has no value twice, so its writer gives up on dictionaries.
    table.insert(numbered_rows(SPARK_TYPES, range(MANY - 500)))
    table.insert(numbered_rows(SPARK_TYPES, range(MANY - 600, MANY)) * 4)
    truth = numbered_counts(SPARK_TYPES, MANY)
    assert planned_distinct_counts(table) == {}

    counts = compute(table)

    assert planned_distinct_counts(table) == reported(counts)
    assert reported(counts) == pytest.approx(truth, rel=0.05)

    ours = stored_sketches(table)
    lake.warehouse.sql(f"CALL system.compute_table_stats('{table.name}')")
    sparks = stored_sketches(table)
    assert sparks != ours
    united = {column: estimate(lake, ours[column], sparks[column]) for column in SPARK_TYPES}
    # Spark hashes the text of a UUID, where the spec, Trino and icepress hash its 16 bytes.
    assert united == pytest.approx(truth | {"c_uuid": 2 * MANY}, rel=0.05)


@pytest.mark.parametrize(
    ("file_format", "properties"),
    [
        pytest.param("parquet", {}, id="parquet"),
        pytest.param("parquet", {"parquet.enable.dictionary": "false"}, id="no-dictionaries"),
        pytest.param("parquet", {"write.parquet.page-version": "v2"}, id="v2-pages"),
        pytest.param("orc", {}, id="orc"),
        pytest.param("avro", {}, id="avro"),
    ],
)
def test_awkward_values_of_every_type_get_the_hashes_of_java(
    lake: Lake, file_format: str, properties: dict[str, str]
) -> None:
    columns = EVERY_TYPE | NANOSECONDS
    table = create(lake, 3, columns=columns, properties=properties)
    table.insert(sample_rows(columns, range(60)), file_format=file_format)

    compute(table)

    assert_sketches_hold_the_live_values(table)


def test_a_partition_value_counts_though_the_file_has_no_such_column(lake: Lake) -> None:
    table = create(lake, partition=["region"])
    table.insert(rows([0], "east"), rows([1], "west"), rows([2], None), omit=["region"])

    assert reported(compute(table))["region"] == 2
    assert_sketches_hold_the_live_values(table)


@pytest.mark.parametrize("kind", ["position", "partition-wide", "vector", "equality"])
def test_deleted_rows_are_not_counted(lake: Lake, kind: str) -> None:
    table = create(lake, 3 if kind == "vector" else 2)
    # Names repeat, so they are in a dictionary, where a deleted row's name stays.
    batch = [{"id": id_, "region": "east", "name": f"name {id_ // 10}"} for id_ in range(200)]
    table.insert(batch[:100], batch[100:])
    # All the rows of two names, and half of the rows of two others.
    deleted = range(85, 115)
    if kind == "equality":
        table.delete_keys(rows(deleted))
    else:
        table.delete_positions(deleted, partition_wide=kind == "partition-wide")
    table.insert(rows([100]))

    assert reported(compute(table)) == {"id": 171, "region": 1, "name": 19}
    assert_sketches_hold_the_live_values(table)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_later_pass_reads_only_the_new_files(lake: Lake, version: int) -> None:
    table = hundred_rows(lake, version)
    first = compute(table)
    assert (first["is_incremental"], first["files_read"]) == (False, 4)

    for first_id in (95, 105):
        old = table.data()
        table.insert(rows(range(first_id, first_id + 10), "north"))
        table.insert(rows(range(first_id + 5, first_id + 15), "east"))
        new = set(table.data()) - set(old)
        with hidden([file.location for file in old]):
            later = compute(table)

        assert (later["is_incremental"], later["files_read"]) == (True, 2)
        assert later["bytes_read"] == sum(file.size for file in new)
        assert_sketches_hold_the_live_values(table)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    "commands",
    [
        pytest.param([("compact", "--rewrite-all")], id="compacted"),
        pytest.param([("expire", "--older-than", "0s")], id="expired"),
        pytest.param([("compact", "--rewrite-all"), ("expire", "--older-than", "0s")], id="both"),
    ],
)
def test_new_rows_are_counted_though_maintenance_came_first(
    lake: Lake, version: int, commands: list[tuple[str, ...]]
) -> None:
    table = hundred_rows(lake, version)
    compute(table)
    table.insert(rows([100]))
    table.insert(rows([101], "north"))
    for command, *options in commands:
        report = lake.warehouse.icepress(command, table.name, *options).report
        assert report["status"] in ("committed", "done")

    compute(table)

    assert_sketches_hold_the_live_values(table)


def test_rows_that_were_rolled_back_are_not_counted(lake: Lake) -> None:
    table = hundred_rows(lake)
    compute(table)
    good = table.head()
    table.insert(rows([100, 101], "north"))
    compute(table)
    table.java().manageSnapshots().rollbackTo(good).commit()
    table.insert(rows([102]))

    compute(table)

    assert_sketches_hold_the_live_values(table)


def test_the_sketches_of_a_removed_branch_are_no_base_for_main(lake: Lake) -> None:
    table = hundred_rows(lake)
    table.java().manageSnapshots().createBranch("audit", table.head()).commit()
    table.insert(rows(range(100, 150)))
    table.branch = "audit"
    table.insert(rows([500]))
    compute(table, "--branch", "audit")
    table.branch = "main"
    table.java().manageSnapshots().removeBranch("audit").commit()
    table.run("expire", "--older-than", "0s")
    table.insert(rows([150]))

    compute(table)

    assert_sketches_hold_the_live_values(table)


@pytest.mark.parametrize("kind", ["position", "vector", "equality", "whole-file"])
def test_it_starts_again_after_many_deletes(lake: Lake, kind: str) -> None:
    table = hundred_rows(lake, 3 if kind == "vector" else 2)
    compute(table)
    if kind == "equality":
        table.delete_keys(rows(range(25)))
    elif kind == "whole-file":
        table.remove_file(table.data()[0])
    else:
        table.delete_positions(range(25))

    counts = compute(table)

    assert not counts["is_incremental"]
    assert reported(counts)["id"] == 75
    assert_sketches_hold_the_live_values(table)


def test_a_few_deletes_are_borne_until_they_add_up_to_a_tenth(lake: Lake) -> None:
    table = hundred_rows(lake)
    compute(table)

    table.delete_positions(range(7))
    table.insert(rows([100]))
    counts = compute(table)
    assert (counts["is_incremental"], reported(counts)["id"]) == (True, 101)

    table.delete_positions(range(7, 14))
    table.insert(rows([101]))
    counts = compute(table)
    assert (counts["is_incremental"], reported(counts)["id"]) == (False, 88)


def test_deletes_still_count_once_compaction_has_applied_them(lake: Lake) -> None:
    table = hundred_rows(lake)
    compute(table)
    table.delete_keys(rows(range(25)))
    table.compact("--rewrite-all")
    assert table.deletes() == []

    compute(table)

    assert_sketches_hold_the_live_values(table)


def test_a_promoted_column_starts_again(lake: Lake) -> None:
    narrow = {"id": "long!", "count": "int", "ratio": "float", "price": "decimal(9,2)"}
    wide = {"id": "long!", "count": "long", "ratio": "double", "price": "decimal(20,2)"}
    table = create(lake, columns=narrow)
    table.insert(numbered_rows(narrow, range(20)))
    compute(table)
    with table.alter() as schema:
        for column in ("count", "ratio", "price"):
            schema.updateColumn(column, lake.type(wide[column]))
    table.insert(numbered_rows(wide, range(10, 30)))

    assert reported(compute(table)) == dict.fromkeys(wide, 30)
    assert_sketches_hold_the_live_values(table)


def test_the_sketches_follow_added_dropped_and_renamed_columns(lake: Lake) -> None:
    table = create(lake, 3)
    table.insert(rows(range(10)))
    compute(table)
    with table.alter() as schema:
        schema.addColumn("note", lake.type("string"))
        schema.addColumn("tier", lake.type("int"), lake.iceberg.expressions.Expressions.lit(7))
        schema.deleteColumn("region")
        schema.renameColumn("name", "title")
    table.insert([{"id": 10, "title": "name 0", "note": "new", "tier": 8}])

    # The old file has the default for `tier`.
    assert reported(compute(table)) == {"id": 11, "title": 10, "note": 1, "tier": 2}
    assert_sketches_hold_the_live_values(table)


def test_a_column_that_is_asked_for_later_is_read_from_the_old_files_too(lake: Lake) -> None:
    table = hundred_rows(lake)
    compute(table, "--columns", "id")
    assert stored_counts(table) == {"id": 100}
    table.insert(rows([100], "north"))

    compute(table, "--columns", "id,region")

    assert stored_counts(table) == {"id": 101, "region": 3}


def test_another_writers_blobs_are_kept_and_not_trusted(lake: Lake) -> None:
    table = hundred_rows(lake)
    made_at = (table.head(), table.snapshot()["sequence-number"])
    wrong_ids = java_sketch(lake, "long", [-1])
    regions = java_sketch(lake, "string", ["east", "west"])
    kept = [
        Blob("vendor-histogram-v1", [1, 3], *made_at, {"buckets": "2"}, b"\x00\xff" * 9),
        Blob(THETA, [2], *made_at, {"ndv": "2"}, regions),
    ]
    store_blobs(table, [*kept, Blob(THETA, [1], *made_at, {"ndv": "1"}, wrong_ids)])

    for id_ in (100, 101):
        compute(table, "--columns", "id,name")

        assert [blob for blob in stored_blobs(table) if blob in kept] == kept
        assert_sketches_hold_the_live_values(table)
        table.insert(rows([id_]))


def test_it_commits_through_a_rest_catalog(lake: Lake) -> None:
    table = hundred_rows(lake)
    with rest_server(lake.warehouse) as url:
        icepress = Icepress(lake.warehouse.root / "home", "--catalog", url, "--json")
        icepress("statistics", table.name, "--columns", "id")
        assert stored_counts(table) == {"id": 100}

        # This replaces the entry of the same snapshot.
        icepress("statistics", table.name)
        assert_sketches_hold_the_live_values(table)

        table.insert(rows([100], "north"))
        assert icepress("statistics", table.name).report["distinct_counts"]["is_incremental"]
        assert_sketches_hold_the_live_values(table)


def test_maintain_counts_once_a_day_when_the_metadata_lists_many_sketches(lake: Lake) -> None:
    def maintain() -> dict[str, Any]:
        (report,) = table.run("maintain", "--statistics=true").report["tables"]
        return dict(report["statistics"])

    table = create(lake)
    table.insert(rows([1]))
    table.insert(rows([2]))
    maintain()
    table.insert(rows([3]))
    assert maintain()["status"] == "done"
    measured_ms = table.snapshot()["timestamp-ms"]
    with table.edit_metadata() as metadata:
        metadata["statistics"][0]["blob-metadata"] *= 1400
    table.insert(rows([4]))

    report = maintain()

    assert (report["status"], report["next_due_ms"]) == ("nothing_to_do", measured_ms + DAY_MS)
    table.date(*[1.1] * len(table.snapshots()))
    assert maintain()["status"] == "done"
    table.insert(rows([5]))
    compute(table)


def test_a_dry_run_changes_nothing(lake: Lake) -> None:
    table = hundred_rows(lake)
    before = (table.metadata_location(), lake.warehouse.files())

    report = lake.warehouse.icepress("statistics", table.name, "--dry-run").report

    assert report["status"] == "dry_run"
    assert (table.metadata_location(), lake.warehouse.files()) == before
    planned, done = report["distinct_counts"], compute(table)
    assert planned["path"] is None
    assert (planned["files_read"], planned["bytes_read"]) == (4, done["bytes_read"])


def test_a_second_run_reads_and_commits_nothing(lake: Lake) -> None:
    table = hundred_rows(lake)
    compute(table)

    with hidden([file.location for file in table.data()]):
        table.is_left_alone_by("statistics")


def test_a_table_without_a_snapshot_is_left_alone(lake: Lake) -> None:
    create(lake).is_left_alone_by("statistics")


def test_an_unknown_column_is_named_and_nothing_is_stored(lake: Lake) -> None:
    table = hundred_rows(lake)

    assert "nmae" in table.refuses("statistics", "--columns", "id,nmae", expect=2)


def test_the_counts_outlive_compaction_expiry_and_orphan_removal(lake: Lake) -> None:
    table, icepress = hundred_rows(lake), lake.warehouse.icepress
    counts = reported(compute(table))

    assert table.compact("--rewrite-all")["status"] == "committed"
    assert stored_counts(table) == counts
    icepress("expire", table.name, "--older-than", "0s")
    icepress("orphans", table.name, "--older-than", "0s", "--allow-recent-orphans")

    assert table.snapshot_ids() == [table.head()]
    assert planned_distinct_counts(table) == counts
    only_file = local_path(head_entry(table)["statistics-path"])
    assert set(table.folder().rglob("*.stats")) == {only_file}

    compacted = [file.location for file in table.data()]
    table.insert(rows([100], "north"))
    with hidden(compacted):
        compute(table)
    assert_sketches_hold_the_live_values(table)
