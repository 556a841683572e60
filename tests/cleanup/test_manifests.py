"""`manifests` regroups entries and changes none of them."""

import itertools
import random
from typing import Any
from uuid import UUID

import pytest

from tests.support.cleanup.runs import Run
from tests.support.cleanup.tables import Subject, create
from tests.support.disk import damaged
from tests.support.java.checks import check_filtered_reads
from tests.support.java.samples import PRIMITIVES, sample_rows
from tests.support.java.tables import Lake, rows
from tests.support.manifests import DATA, DELETED, EXISTING, entries_of
from tests.support.paths import local_path

VERSIONS = pytest.mark.parametrize("version", [1, 2, 3])
TARGET = "commit.manifest.target-size-bytes"


def appended(lake: Lake, commits: int, **options: Any) -> Subject:
    table = create(lake, **options)
    for number in range(commits):
        table.insert(rows([10 * number, 10 * number + 1]))
    return table


def live_entries(table: Subject) -> dict[tuple[str, int | None], Any]:
    """Every field of every live entry, with what it inherits filled in."""
    found = {}
    for manifest in table.manifests():
        next_row_id = manifest.get("first_row_id")
        for entry in entries_of(manifest):
            if entry.status == DELETED:
                continue
            file = {"content": DATA, **entry.file, "block_size_in_bytes": None}
            if file.get("first_row_id") is None and next_row_id is not None:
                file["first_row_id"] = next_row_id
                next_row_id += entry.records
            key = (entry.location, file.get("content_offset"))
            assert key not in found, "a file is live twice"
            # As text, because a partition value may be NaN.
            fields = {name: repr(value) for name, value in file.items() if value is not None}
            numbers = (entry.snapshot_id, entry.sequence_number, entry.file_sequence_number)
            found[key] = (entry.spec_id, numbers, fields)
    return found


def merge(table: Subject, *options: object) -> Run:
    """Runs `manifests`, checks all that must not change, and that a second run does nothing."""
    entries, read, parent = live_entries(table), table.read(), table.snapshot()
    count = len(table.manifests())

    run = table.run("manifests", *options)

    assert (run.status, run.deleted) == ("done", set())
    assert live_entries(table) == entries
    assert table.read() == read
    assert table.reader().rowsAppendedSince(parent["snapshot-id"]) == 0
    check_list(table)
    snapshot, report = table.snapshot(), run.report
    assert snapshot["parent-snapshot-id"] == parent["snapshot-id"]
    assert snapshot["summary"]["operation"] == "replace"
    assert totals(snapshot) == totals(parent)
    assert report["snapshot_id"] == str(table.head())
    assert (report["manifests_before"], report["manifests_after"]) == (
        count,
        len(table.manifests()),
    )
    assert run.created - table.reached().keys() == {local_path(table.metadata_location())}
    table.is_left_alone_by("manifests", *options)
    return run


def totals(snapshot: dict[str, Any]) -> dict[str, str]:
    return {key: value for key, value in snapshot["summary"].items() if key.startswith("total-")}


def check_list(table: Subject) -> None:
    for manifest in table.manifests():
        if manifest["added_snapshot_id"] != table.head():
            continue
        entries = entries_of(manifest)
        assert {entry.status for entry in entries} == {EXISTING}
        assert {entry.content != DATA for entry in entries} == {manifest.get("content", 0) == 1}
        assert manifest["manifest_length"] == local_path(manifest["manifest_path"]).stat().st_size
        assert manifest["existing_files_count"] == len(entries)
        assert manifest["existing_rows_count"] == sum(entry.records for entry in entries)
        assert manifest.get("min_sequence_number", 0) == min(it.sequence_number for it in entries)


@VERSIONS
def test_entries_keep_every_field_and_java_goes_on_writing(lake: Lake, version: int) -> None:
    table = create(lake, version, partition=["region"])
    first, second, third = (table.write(rows([id_, id_ + 1]))[0] for id_ in (0, 10, 20))
    table.add(first, second, third)
    table.insert(rows([30, 31]))
    table.insert(rows([40], "west") + rows([41], None), rows([42, 43]), file_format="avro")
    table.change().commitRemovalOf(first.location())
    table.insert(rows([50], "north") + rows([51], "west"), file_format="orc")

    merge(table)

    assert len(table.manifests()) == 1
    check_filtered_reads(table, "region", "id")
    table.insert(rows([60]))
    table.change().commitRemovalOf(second.location())
    table.expire_all_but_newest()
    found = table.read()
    assert [row["id"] for row in found] == [20, 21, 30, 31, 40, 41, 42, 43, 50, 51, 60]
    if version == 3:
        assert len({row["_row_id"] for row in found}) == len(found)


@pytest.mark.parametrize("version", [2, 3])
def test_delete_manifests_are_merged_apart_and_still_apply_as_before(
    lake: Lake, version: int
) -> None:
    table = appended(lake, 3, version=version)
    table.delete_positions([0, 10])
    table.upsert(rows([20], name="newer"))
    table.delete_keys([{"id": 21}])
    table.insert(rows([21]))
    table.delete_positions([1])

    merge(table)

    assert sorted(manifest["content"] for manifest in table.manifests()) == [0, 1]
    assert table.ids() == [11, 20, 21]


@VERSIONS
def test_each_spec_gets_its_own_manifest(lake: Lake, version: int) -> None:
    table = appended(lake, 2, version=version)
    for number, change in enumerate([{"add": ["region"]}, {"add": [("bucket", "id", 4)]}]):
        table.repartition(**change)
        table.insert(rows([100 + number], "west"))
        table.insert(rows([200 + number]))
    table.repartition(remove=["region"])
    table.insert(rows([300]))
    alone = table.manifests()[0]

    merge(table)

    assert sorted(manifest["partition_spec_id"] for manifest in table.manifests()) == [0, 1, 2, 3]
    assert alone in table.manifests()
    check_filtered_reads(table, "region", "id")


def test_partition_values_and_metrics_of_every_type_survive(lake: Lake) -> None:
    columns = {"id": "long!", **PRIMITIVES}
    flat = {
        "write.object-storage.enabled": "true",
        "write.object-storage.partitioned-paths": "false",
    }
    # Partitioned by a fixed, this writer makes a manifest that cannot be read. UUIDs come below.
    partition = [name for name in PRIMITIVES if name not in ("c_fixed3", "c_uuid")]
    table = create(lake, columns=columns, partition=partition, properties=flat)
    table.insert(sample_rows(columns, range(5)))
    table.insert(sample_rows(columns, range(5, 12)))
    sources = list(zip(*(manifest["partitions"] for manifest in table.manifests()), strict=True))

    merge(table)

    (manifest,) = table.manifests()
    for flag in ("contains_null", "contains_nan"):
        expected = [any(summary[flag] for summary in field) for field in sources]
        assert [summary[flag] for summary in manifest["partitions"]] == expected
    check_filtered_reads(table, "c_int", "c_double", "c_decimal92", "c_string", "c_timestamptz")


def test_java_finds_uuid_partitions_on_both_sides_of_the_sign_bit(lake: Lake) -> None:
    table = create(lake, columns={"id": "long!", "key": "uuid"}, partition=["key"])
    for id_, digits in enumerate(("10", "f0")):
        table.insert([{"id": id_, "key": str(UUID(digits * 16))}])

    merge(table)

    check_filtered_reads(table, "key")


def test_manifests_from_before_an_upgrade_keep_their_numbers(lake: Lake) -> None:
    table = appended(lake, 2, version=1)
    table.upgrade(2)
    table.upsert(rows([0], name="newer"))
    table.delete_positions([10])
    table.delete_keys([{"id": 11}])
    table.upgrade(3)
    table.insert(rows([20]))

    merge(table)

    assert table.ids() == [0, 1, 20]


def test_the_first_commit_after_an_upgrade_gives_each_row_an_id_of_its_own(lake: Lake) -> None:
    table = appended(lake, 3)
    table.upgrade(3)

    assert table.run("manifests").status == "done"
    table.insert(rows([30]))

    row_ids = [row["_row_id"] for row in table.read()]
    assert len(set(row_ids) - {None}) == len(row_ids) == 7


def test_metrics_of_dropped_and_promoted_columns_are_kept_as_they_are(lake: Lake) -> None:
    table = create(lake, columns={"id": "int!", "region": "string", "name": "string"})
    table.insert(rows([0]))
    with table.alter() as schema:
        schema.deleteColumn("name").updateColumn("id", lake.type("long"))
    table.insert([{"id": 2**40, "region": "east"}])

    merge(table)

    check_filtered_reads(table, "id")


def test_entries_are_clustered_by_partition_when_they_fill_several_manifests(lake: Lake) -> None:
    table = create(lake, partition=["id"])
    (model,) = table.write(rows([0]))
    builder = lake.iceberg.DataFiles.builder(table.java().spec()).copy(model)
    # Long names that do not compress fill a manifest. The bytes of negative values sort last.
    names = random.Random(0)
    for _ in range(12):
        append = table.java().newFastAppend()
        for id_ in range(-20, 20):
            builder.withPartitionPath(f"id={id_}").withPath(f"/{names.randbytes(100).hex()}")
            append.appendFile(builder.build())
        append.commit()
    size = max(manifest["manifest_length"] for manifest in table.manifests())
    table.set_properties({TARGET: str(2 * size)})
    entries = live_entries(table)

    assert table.run("manifests").status == "done"

    assert live_entries(table) == entries
    values = [[entry.partition for entry in entries_of(it)] for it in table.manifests()]
    ranges = sorted((min(it), max(it)) for it in values)
    assert 1 < len(ranges) < 12
    for (_, end), (start, _) in itertools.pairwise(ranges):
        assert end <= start
    table.is_left_alone_by("manifests")


def test_manifests_that_have_reached_the_target_size_are_left_alone(lake: Lake) -> None:
    table = appended(lake, 3, properties={TARGET: "1000"})

    table.is_left_alone_by("manifests")


def test_fewer_manifests_than_the_minimum_are_left_alone(lake: Lake) -> None:
    table = appended(lake, 3)

    table.is_left_alone_by("manifests", "--min-input-manifests", 4)
    merge(table, "--min-input-manifests", 3)


def test_a_dry_run_counts_the_manifests_and_writes_nothing(lake: Lake) -> None:
    report = appended(lake, 3).run("manifests", "--dry-run").report

    assert report["status"] == "dry_run"
    assert (report["manifests_before"], report["manifests_after"]) == (3, 1)


def test_only_the_branch_that_is_named_moves(lake: Lake) -> None:
    table = appended(lake, 2)
    main = table.head()
    table.java().manageSnapshots().createBranch("side").setMinSnapshotsToKeep("side", 7).commit()
    table.branch = "side"
    table.insert(rows([20]))

    run = table.run("manifests", "--branch", "side")

    assert (run.report["snapshot_id"], run.report["manifests_after"]) == (str(table.head()), 1)
    assert table.head("main") == table.metadata()["current-snapshot-id"] == main
    assert table.metadata()["refs"]["side"]["min-snapshots-to-keep"] == 7
    assert table.ids() == [0, 1, 10, 11, 20]


@pytest.mark.parametrize("how", ["garbage", "cut-to-its-header"])
def test_a_manifest_that_cannot_be_read_in_full_stops_it(lake: Lake, how: str) -> None:
    table = appended(lake, 3)
    path = table.newest_manifest()

    with damaged(path, how):
        assert path.name in table.refuses("manifests")


def test_an_append_at_the_same_moment_is_kept(lake: Lake) -> None:
    table = appended(lake, 3, version=3)
    with table.racing():
        table.insert(rows([30]))
        expected = table.read()

    run = table.run("manifests")

    assert run.status == "done"
    assert table.read() == expected
    assert len(table.manifests()) <= 2
    assert run.created - table.reached().keys() == {local_path(table.metadata_location())}


@pytest.mark.parametrize("change", ["removal", "rollback"])
def test_files_that_go_at_the_same_moment_do_not_come_back(lake: Lake, change: str) -> None:
    table = appended(lake, 3)
    with table.racing():
        if change == "removal":
            table.remove_file(table.data()[-1])
        else:
            table.java().manageSnapshots().rollbackTo(table.snapshot_ids()[1]).commit()

    run = table.run("manifests", expect=None)

    assert run.status in ("done", "conflict")
    assert table.ids() == [0, 1, 10, 11]
    assert run.created - table.reached().keys() <= {local_path(table.metadata_location())}


@pytest.mark.parametrize("outcome", ["conflict-though-it-landed", "error-though-it-landed"])
def test_a_commit_that_landed_despite_its_answer_keeps_its_files(lake: Lake, outcome: str) -> None:
    table = appended(lake, 2)

    with table.commits_end_in(outcome):
        merge(table)


def test_pyiceberg_and_duckdb_read_merged_manifests(lake: Lake) -> None:
    table = appended(lake, 2, partition=["region"])
    table.insert(rows([20], "west"))

    merge(table)

    for reader in ("pyiceberg", "duckdb"):
        assert table.rows(reader, "region = 'west'", "id") == [(20,)]
        assert len(table.rows(reader)) == 5
