"""Java takes an identity partition's column from the manifest entry, whatever the file stores."""

from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pytest

from tests.compaction.foreign import (
    add_arrow,
    add_avro,
    avro_field,
    avro_record,
    edit_manifests,
    mapped_table,
)
from tests.compaction.outcomes import check_left_alone, check_rewritten, ids_where, without_paths
from tests.support.compaction.checks import unchanged
from tests.support.java.checks import leaves_alone, reasons
from tests.support.java.tables import JavaTable, Lake

FORMATS = pytest.mark.parametrize("file_format", ["parquet", "orc", "avro"])
COLUMNS = {"id": "long", "region": "string"}
NULL_REGION = "region=__HIVE_DEFAULT_PARTITION__"
FILTERS = [("region", "east"), ("region", "west"), ("region", None)]


def add_regions(
    table: JavaTable, file_format: str, partition: str, regions: list[str | None]
) -> Path:
    records = [{"id": id_, "region": region} for id_, region in enumerate(regions)]
    if file_format == "avro":
        return add_avro(table, {"id": "long", "region": ["null", "string"]}, records, partition)
    schema = pa.schema({"id": pa.int64(), "region": pa.string()})
    return add_arrow(table, file_format, pa.Table.from_pylist(records, schema), partition)


def regions_of(table: JavaTable) -> list[str | None]:
    return [row["region"] for row in table.read()]


@FORMATS
def test_a_stored_column_that_agrees_with_the_entry_is_rewritten(
    lake: Lake, file_format: str
) -> None:
    table = mapped_table(lake, COLUMNS, ["region"])
    add_regions(table, file_format, "region=east", ["east"] * 3)

    check_rewritten(table, table.read(), filters=FILTERS)


@FORMATS
def test_a_stored_column_that_contradicts_the_entry_is_left_alone(
    lake: Lake, file_format: str
) -> None:
    table = mapped_table(lake, COLUMNS, ["region"])
    path = add_regions(table, file_format, "region=east", ["west", None, "west"])
    assert regions_of(table) == ["east"] * 3

    check_left_alone(table, path, "partition", region="east")


def test_it_is_not_moved_to_a_spec_in_which_the_stored_column_would_show(lake: Lake) -> None:
    table = mapped_table(lake, COLUMNS, ["region"])
    add_regions(table, "parquet", "region=east", ["west", None, "west"])
    table.repartition(remove=["region"])

    report = leaves_alone(table, "--rewrite-all", "--output-spec-id", "current")

    assert "cannot_rewrite" in reasons(report)


@pytest.mark.parametrize("file_format", ["parquet", "orc"])
def test_a_file_with_values_in_the_null_partition_is_left_alone(
    lake: Lake, file_format: str
) -> None:
    table = mapped_table(lake, COLUMNS, ["region"])
    path = add_regions(table, file_format, NULL_REGION, ["west", None])
    assert regions_of(table) == [None, None]

    check_left_alone(table, path, "partition")


def test_an_avro_file_with_values_in_the_null_partition_is_left_alone(lake: Lake) -> None:
    # Java shows these values, but would hide them in a Parquet file of the same partition.
    table = mapped_table(lake, COLUMNS, ["region"])
    path = add_regions(table, "avro", NULL_REGION, ["west", None])
    assert regions_of(table) == ["west", None]

    check_left_alone(table, path, "partition")


def test_an_avro_file_with_nulls_in_the_null_partition_is_rewritten(lake: Lake) -> None:
    table = mapped_table(lake, COLUMNS, ["region"])
    add_regions(table, "avro", NULL_REGION, [None, None])

    check_rewritten(table, table.read(), filters=FILTERS)


def test_a_row_group_of_a_healthy_size_is_not_copied_with_a_wrong_column(lake: Lake) -> None:
    table = mapped_table(lake, COLUMNS, ["region"])
    path = add_regions(table, "parquet", "region=east", ["west"] * 3000)
    table.set_properties({"write.parquet.row-group-size-bytes": str(path.stat().st_size)})

    assert "cannot_rewrite" in reasons(leaves_alone(table, "--rewrite-all"))


def test_an_equality_delete_that_matches_only_the_entrys_value_still_applies(lake: Lake) -> None:
    table = mapped_table(lake, COLUMNS, ["region"])
    add_regions(table, "parquet", "region=east", ["west", None, "west"])
    table.delete_keys([{"id": 1, "region": "east"}], ["id", "region"])
    table.insert([{"id": 100, "region": "east"}], [{"id": 101, "region": "east"}])
    assert table.ids() == [0, 2, 100, 101]

    report = table.compact("--rewrite-all")

    # The file that stays must not draw the new one into further rounds.
    assert (report["files_rewritten"], report["rounds"]) == (2, 1)
    assert table.ids() == [0, 2, 100, 101]


@FORMATS
def test_a_nested_source_that_contradicts_the_entry_is_left_alone(
    lake: Lake, file_format: str
) -> None:
    columns = {"id": "long", "place": {"region": "string", "floor": "long"}}
    table = mapped_table(lake, columns, ["place.region"])
    places = [{"region": "west", "floor": 1}, {"region": None, "floor": None}, None]
    records = [{"id": id_, "place": place} for id_, place in enumerate(places)]
    if file_format == "avro":
        place = avro_record("place", {"region": ["null", "string"], "floor": ["null", "long"]})
        fields = {"id": "long", "place": ["null", place]}
        path = add_avro(table, fields, records, "place.region=east")
    else:
        path = add_arrow(table, file_format, pa.Table.from_pylist(records), "place.region=east")
    expected = [{"region": "east", "floor": 1}, {"region": "east", "floor": None}, None]
    assert [row["place"] for row in table.read()] == expected

    check_left_alone(table, path, "partition", place={"region": "east", "floor": 1})


def retyped_partition(
    lake: Lake, kind: str, value: str, avro_type: dict[str, Any], stored: Any
) -> JavaTable:
    """A table of two files, whose manifest gives their partition value another Avro type."""
    table = lake.create(2, {"id": "long", "at": kind}, ["at"])
    table.insert([{"id": 1, "at": value}], [{"id": 2, "at": value}])

    def retype(schema: dict[str, Any], entries: list[Any]) -> None:
        avro_field(schema, "data_file", "partition", "at")["type"] = ["null", avro_type]
        for entry in entries:
            entry["data_file"]["partition"]["at"] = stored

    edit_manifests(table, retype)
    return table


def logical(base: str, name: str, **attributes: int) -> dict[str, Any]:
    return {"type": base, "logicalType": name, **attributes}


@pytest.mark.parametrize(
    ("kind", "value"),
    [("timestamp", "1970-01-01T00:00:01.500"), ("timestamptz", "1970-01-01T00:00:01.500Z")],
)
def test_a_partition_value_in_milliseconds_is_scaled(lake: Lake, kind: str, value: str) -> None:
    table = retyped_partition(lake, kind, value, logical("long", "timestamp-millis"), 1500)
    assert [row["at"] for row in table.read()] == [value] * 2

    check_rewritten(table, table.read(), filters=[("at", value)])


def test_merged_manifests_keep_a_partition_value_that_was_in_milliseconds(lake: Lake) -> None:
    value = "1970-01-01T00:00:01.500"
    table = retyped_partition(lake, "timestamp", value, logical("long", "timestamp-millis"), 1500)
    table.insert([{"id": 3, "at": value}])
    rows = table.read()

    lake.warehouse.icepress("manifests", table.name, "--min-input-manifests", 2)

    assert len(table.manifests()) == 1
    assert table.read() == rows
    assert ids_where(table, "at", value) == [1, 2, 3]


@pytest.mark.parametrize(
    ("kind", "value", "avro_type", "stored"),
    [
        ("timestamp", "1970-01-01T00:00:01", logical("long", "local-timestamp-millis"), 1000),
        ("time", "00:00:01", logical("int", "time-millis"), 1000),
        (
            "decimal(9,2)",
            "1.25",
            logical("bytes", "decimal", precision=9, scale=3),
            Decimal("1.250"),
        ),
    ],
    ids=["local-milliseconds", "time-milliseconds", "other-scale"],
)
def test_a_partition_value_that_java_cannot_read_is_scaled_by_its_declared_unit(
    lake: Lake, kind: str, value: str, avro_type: dict[str, Any], stored: Any
) -> None:
    table = retyped_partition(lake, kind, value, avro_type, stored)

    assert table.compact("--rewrite-all")["status"] == "committed"

    assert [row["at"] for row in table.read()] == [value] * 2


@pytest.mark.parametrize(
    ("kind", "value", "avro_type", "stored"),
    [
        # Java takes these nanoseconds for microseconds.
        ("timestamp", "1970-01-01T00:00:01", logical("long", "timestamp-nanos"), 10**9),
        ("timestamp", "1970-01-02T00:00", logical("int", "date"), 1),
    ],
    ids=["nanoseconds", "date"],
)
def test_a_partition_value_in_any_other_unit_is_refused(
    lake: Lake, kind: str, value: str, avro_type: dict[str, Any], stored: Any
) -> None:
    table = retyped_partition(lake, kind, value, avro_type, stored)

    with unchanged(table):
        report = table.compact("--rewrite-all", expect=1)

    assert "partition" in without_paths(report["failures"][0]["message"])
