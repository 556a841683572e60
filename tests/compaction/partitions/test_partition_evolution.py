"""Files stay under their own spec, unless --output-spec-id moves their rows."""

from typing import Any

import pytest

from tests.support.compaction.checks import unchanged
from tests.support.java.checks import (
    Run,
    check_filtered_reads,
    check_survives_expiry,
    compact,
    leaves_alone,
    reasons,
)
from tests.support.java.samples import PRIMITIVES_BUT_FIXED, VALUES, sample_rows
from tests.support.java.tables import JavaTable, Lake, PartitionField, rows

VERSIONS = pytest.mark.parametrize("version", [1, 2, 3], ids=["v1", "v2", "v3"])
WITH_DELETES = pytest.mark.parametrize("version", [2, 3], ids=["v2", "v3"])
MOVE = ("--output-spec-id", "current")
# A partition of many fields would make too long a path.
FLAT_PATHS = {
    "write.object-storage.enabled": "true",
    "write.object-storage.partitioned-paths": "false",
}

DECIMALS = ["decimal(9,2)", "decimal(18,4)", "decimal(38,10)"]
TIMES = ["timestamp", "timestamptz", "timestamp_ns", "timestamptz_ns"]
SOURCES = {
    "identity": [*PRIMITIVES_BUT_FIXED.values(), "timestamp_ns", "timestamptz_ns"],
    "bucket": [
        "int",
        "long",
        *DECIMALS,
        "date",
        "time",
        *TIMES,
        "string",
        "uuid",
        "fixed[3]",
        "binary",
    ],
    "truncate": ["int", "long", *DECIMALS, "string", "binary"],
    "year": ["date", *TIMES],
    "month": ["date", *TIMES],
    "day": ["date", *TIMES],
    "hour": TIMES,
}
# Truncating these would leave the range of their type.
TOO_LOW = [-(2**31), -(2**63), "-9999999.99", "-" + "9" * 28]


def field(transform: str, column: str) -> PartitionField:
    if transform == "identity":
        return column
    return (transform, column, 7) if transform in ("bucket", "truncate") else (transform, column)


def two_specs(lake: Lake, version: int) -> JavaTable:
    """Ids 0 to 19 in two regions under spec 0, and a current spec of two buckets."""
    table = lake.create(version, partition=["region"])
    table.insert(rows(range(10)) + rows(range(10, 20), "west"))
    table.repartition(add=[("bucket", "id", 2)], remove=["region"])
    return table


@pytest.mark.parametrize("transform", SOURCES)
@VERSIONS
def test_moved_rows_land_in_the_partition_that_java_computes(
    lake: Lake, version: int, transform: str
) -> None:
    kinds = [kind for kind in SOURCES[transform] if version == 3 or not kind.endswith("_ns")]
    sources = {f"c{at}": kind for at, kind in enumerate(kinds)}
    columns = {"id": "long!", **sources}
    table = lake.create(version, columns, properties=FLAT_PATHS)
    batch = sample_rows(columns, range(len(VALUES["timestamp"]) + 1))
    if transform == "truncate":
        batch = [{name: None if it in TOO_LOW else it for name, it in row.items()} for row in batch]
    table.insert(batch, batch)
    table.repartition(add=[field(transform, name) for name in sources])

    compact(table, *MOVE)

    assert {file.spec_id for file in table.data()} == {1}
    assert len({file.partition for file in table.data()}) == len(table.data())
    if version == 3:
        check_filtered_reads(table, *sources)


def test_rows_move_to_days_before_1970(lake: Lake) -> None:
    table = lake.create(2, {"id": "long!", "at": "timestamp"})
    times = ["1969-12-30T23:59:59.999999", "1969-12-31T00:00", "1969-12-31T23:59:59.999999"]
    table.insert([{"id": id_, "at": at} for id_, at in enumerate([*times, "1970-01-01T00:00"])])
    table.repartition(add=[("day", "at")])

    compact(table, *MOVE)

    assert {file.partition: file.records for file in table.data()} == {
        "at_day=1969-12-30": 1,
        "at_day=1969-12-31": 2,
        "at_day=1970-01-01": 1,
    }
    check_filtered_reads(table, "at")


@VERSIONS
def test_files_are_compacted_within_their_own_spec(lake: Lake, version: int) -> None:
    table = two_specs(lake, version)
    leaves_alone(table)
    table.insert(*(rows([id_]) for id_ in range(20, 24)), spec_id=0)
    table.insert(*(rows([30], name=str(at)) for at in range(5)))

    compact(table)

    found = sorted((file.spec_id, file.records, file.is_ours) for file in table.data())
    assert found == [(0, 10, False), (0, 14, True), (1, 5, True)]
    check_filtered_reads(table, "region", "id")


@VERSIONS
def test_rows_move_to_an_older_spec_and_to_none(lake: Lake, version: int) -> None:
    table = two_specs(lake, version)
    table.insert(rows(range(20, 30), None) + rows(range(30, 40)))

    compact(table, "--output-spec-id", 0)
    assert {file.spec_id for file in table.data()} == {0}
    check_filtered_reads(table, "region")

    table.repartition(remove=["id_bucket_2"])
    compact(table, *MOVE)
    assert {file.spec_id for file in table.data()} == {2}


@VERSIONS
def test_an_old_spec_may_name_a_dropped_column(lake: Lake, version: int) -> None:
    table = lake.create(version, partition=["region"])
    table.insert(*(rows([id_]) + rows([id_ + 10], "west") for id_ in range(5)))
    table.repartition(remove=["region"])
    with table.alter() as schema:
        schema.deleteColumn("region")

    compact(table)

    assert [file.spec_id for file in table.data()] == [0, 0]


@VERSIONS
def test_a_move_uses_nested_sources_and_values_that_files_lack(lake: Lake, version: int) -> None:
    columns = {"id": "long!", "region": "string", "at": {"x": "int"}}
    table = lake.create(version, columns, ["region"])
    places: list[Any] = [{"x": -1}, {"x": None}, None, {"x": 10}]
    table.insert(
        [{"id": n, "region": "east", "at": it} for n, it in enumerate(places)], omit=["region"]
    )
    table.repartition(add=[("truncate", "region", 2), ("truncate", "at.x", 10)], remove=["region"])

    compact(table, *MOVE)

    assert sorted(file.records for file in table.data()) == [1, 1, 2]
    check_filtered_reads(table, "region", "at.x")


@WITH_DELETES
def test_a_move_applies_old_deletes_and_escapes_those_of_the_new_partition(
    lake: Lake, version: int
) -> None:
    table = two_specs(lake, version)
    table.delete_positions([1])
    table.delete_keys(rows([2]), spec_id=0)
    table.insert(rows([3, 30], name="under the new spec"))
    # This takes the newer row 3, and must not take the older one after the move.
    table.delete_keys(rows([3]))

    compact(table, *MOVE)

    assert table.ids() == [0, *range(3, 20), 30]
    check_survives_expiry(table)


@WITH_DELETES
@pytest.mark.parametrize("spec_id", [0, 1], ids=["old-partition", "new-partition"])
def test_a_mid_run_equality_delete_on_either_partition_stops_a_move(
    lake: Lake, version: int, spec_id: int
) -> None:
    table = two_specs(lake, version)
    run = Run(table, *MOVE, "--where", "region = 'east'")
    table.delete_keys(rows([1]), spec_id=spec_id)

    run.loses()


@WITH_DELETES
def test_a_move_survives_position_deletes_global_deletes_and_those_of_other_partitions(
    lake: Lake, version: int
) -> None:
    table = lake.create(version)
    table.repartition(add=["region"])
    table.insert(rows(range(20)), rows(range(20, 40)), rows(range(40, 50), "west"))
    table.repartition(add=[("bucket", "id", 3)], remove=["region"])
    table.delete_positions([0, 21])
    run = Run(table, *MOVE, "--where", "region = 'east'")
    table.delete_positions([1, 2, 3, 7, 19, 20, 22, 39], partition_wide=True)
    table.delete_keys(rows([4]), spec_id=0)
    table.delete_keys(rows([41], "west"), spec_id=1)

    assert run.commit()["files_rewritten"] == 2

    check_filtered_reads(table, "id")


def test_a_spec_that_the_table_lacks_is_an_error(lake: Lake) -> None:
    table = two_specs(lake, 2)

    with unchanged(table):
        outcome = lake.warehouse.icepress("compact", "db.t", "--output-spec-id", 9, expect=None)

    assert outcome.exit_status in (1, 2)
    assert "9" in outcome.report["message"]


def test_files_under_an_unknown_transform_are_left_alone(lake: Lake) -> None:
    table = lake.create(2, partition=[("truncate", "region", 2)])
    table.insert(*(rows([id_]) for id_ in range(5)))
    with table.edit_metadata() as metadata:
        metadata["partition-specs"][0]["fields"][0]["transform"] = "soundex"

    assert "transform" in reasons(leaves_alone(table))


def test_no_move_leaves_manifests_that_java_cannot_read(lake: Lake) -> None:
    columns = {"id": "long!", "code": "fixed[3]"}
    table = lake.create(2, columns)
    table.insert(sample_rows(columns, range(4)))
    # Java expects a length ahead of a fixed partition value, which Avro does not have.
    table.repartition(add=["code"])

    with unchanged(table):
        report = table.compact(*MOVE, expect=1)

    assert "fixed" in report["message"]
