"""Files written outside Iceberg: no field ids, INT96 times, no partition columns."""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import uuid4

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.java.checks import check_filtered_reads, checked, compact, leaves_alone, reasons
from tests.support.java.tables import JavaTable, Lake
from tests.support.paths import local_path

TIMES = [
    "0001-01-01T00:00Z",
    "1582-10-04T12:00:00.000001Z",
    "1969-12-31T23:59:59.999999Z",
    "2024-02-29T13:14:15.161718Z",
    "9999-12-31T23:59:59.999999Z",
    None,
]
COLUMNS = {
    "id": "long",
    "at": "timestamptz",
    "tiny": "int",
    "price": "decimal(9,2)",
    "point": {"x": "int", "seen": "timestamptz"},
    "items": [{"label": "string", "counts": ["int"]}],
    "by_name": ("string", {"total": "long"}),
    "region": "string",
}
QUERY = """
    SELECT id, at, CAST(-id AS tinyint) tiny, CAST(-id / 4 AS decimal(9, 2)) price,
        IF(id = 1, NULL, named_struct('x', CAST(id AS int), 'seen', at)) point,
        IF(id = 2, NULL, array(named_struct('label', 'a', 'counts', array(1, NULL)), NULL)) items,
        IF(id = 3, NULL, map('k', named_struct('total', id))) by_name,
        IF(id < 4, 'east', 'west') region
    FROM (SELECT CAST(pos AS long) id, CAST(col AS timestamp) at FROM posexplode(array({times})))
"""


@contextmanager
def settings(lake: Lake, values: dict[str, str]) -> Iterator[None]:
    conf = lake.warehouse.spark.conf
    for key, value in values.items():
        conf.set(key, value)
    try:
        yield
    finally:
        for key in values:
            conf.unset(key)


def imported(
    lake: Lake, version: int, file_format: str = "parquet", legacy: bool = False
) -> JavaTable:
    # Spark's times have no zone in ORC.
    time = "timestamptz" if file_format == "parquet" else "timestamp"
    columns = {**COLUMNS, "at": time, "point": {"x": "int", "seen": time}}
    table = lake.create(version, columns, ["region"])
    folder = lake.warehouse.folder / "hive"
    texts = ", ".join(f"'{it.replace('T00:00Z', 'T00:00:00Z')}'" if it else "NULL" for it in TIMES)
    layout = {
        "spark.sql.parquet.outputTimestampType": "INT96",
        "spark.sql.parquet.writeLegacyFormat": str(legacy),
    }
    with settings(lake, layout):
        frame = lake.warehouse.sql(QUERY.format(times=texts))
        frame.write.partitionBy("region").format(file_format).save(str(folder))
    source = f"`{file_format}`.`{folder}`"
    lake.warehouse.sql(f"CALL system.add_files('db.t', '{source}', check_duplicate_files => false)")
    return table


@pytest.mark.parametrize(
    ("version", "legacy"),
    [(1, False), (2, True), (3, False)],
    ids=["v1", "v2-legacy-lists", "v3"],
)
def test_parquet_files_are_read_through_the_name_mapping(
    lake: Lake, version: int, legacy: bool
) -> None:
    table = imported(lake, version, legacy=legacy)
    stored = pq.read_metadata(next(lake.warehouse.folder.rglob("*.parquet"))).schema
    assert stored.column(1).physical_type == "INT96"
    with table.alter() as schema:
        schema.renameColumn("price", "cost").renameColumn("point.x", "left")
        schema.renameColumn("items.element.label", "title").updateColumn("tiny", lake.type("long"))
    table.insert([{"id": 10, "region": "east", "cost": "1.00"}])
    if version > 1:
        table.delete_positions([3])
        table.delete_keys([{"region": "west", "at": None}], ["at"])

    compact(table, "--rewrite-all")

    found = {row["id"]: row for row in table.read()}
    assert (found[0]["at"], found[4]["point"]["seen"]) == (TIMES[0], TIMES[4])
    assert (found[4]["cost"], found[4]["items"][0]["title"]) == ("-1.00", "a")
    check_filtered_reads(table, "at", "region")


def test_orc_files_are_read_through_the_name_mapping(lake: Lake) -> None:
    table = imported(lake, 2, "orc")
    with table.alter() as schema:
        schema.renameColumn("price", "cost").renameColumn("point.x", "left")

    compact(table, "--rewrite-all")

    assert {file.format for file in table.data()} == {"parquet"}
    assert table.read()[4]["cost"] == "-1.00"


def test_files_with_neither_ids_nor_a_mapping_are_left_alone(lake: Lake) -> None:
    table = imported(lake, 2)
    table.java().updateProperties().remove("schema.name-mapping.default").commit()

    assert "mapping" in reasons(leaves_alone(table, "--rewrite-all"))


def test_avro_files_are_read_through_the_name_mapping(lake: Lake) -> None:
    table = lake.create(2, {"id": "long!", "point": {"x": "int"}, "tags": ["string"]})
    point = {"type": "record", "name": "point", "fields": [{"name": "x", "type": "int"}]}
    fields = [
        {"name": "tags", "type": {"type": "array", "items": ["string", "null"]}},
        {"name": "point", "type": ["null", point]},
        {"name": "id", "type": "int"},
    ]
    records = [{"id": 1, "point": {"x": 5}, "tags": ["a", None]}, {"id": 2, "tags": []}]
    path = lake.warehouse.folder / "imported.avro"
    with path.open("wb") as file:
        fastavro.writer(file, {"type": "record", "name": "row", "fields": fields}, records)
    table.add_file(path, len(records))
    mapping = lake.iceberg.mapping
    names = mapping.NameMappingParser.toJson(mapping.MappingUtil.create(table.java().schema()))
    table.set_properties({"schema.name-mapping.default": names})
    with table.alter() as schema:
        schema.renameColumn("point.x", "left").renameColumn("tags", "labels")

    compact(table, "--rewrite-all")

    assert table.read()[0] == {"id": 1, "point": {"left": 5}, "labels": ["a", None]}


def add_arrow_file(table: JavaTable, id_: int, value: pa.Array) -> None:
    """One row, of an id and a second column, in a file with field ids."""
    fields = [
        pa.field("id", pa.int64(), False, {"PARQUET:field_id": "1"}),
        pa.field("v", value.type, True, {"PARQUET:field_id": "2"}),
    ]
    path = table.warehouse.folder / f"{uuid4()}.parquet"
    pq.write_table(pa.table([[id_], value], schema=pa.schema(fields)), path, store_schema=False)
    table.add_file(path, 1)


def test_a_file_with_a_time_too_fine_for_its_column_is_left_out(lake: Lake) -> None:
    table = lake.create(2, {"id": "long!", "v": "timestamp"})
    for id_, nanoseconds in enumerate([-1000, 0, 1000, 1001, 2000, 3000]):
        add_arrow_file(table, id_, pa.array([nanoseconds], pa.timestamp("ns")))
    too_fine = table.data()[3]

    report = checked(table, table.compact)

    assert report["files_rewritten"] == 5
    assert too_fine in table.data()
    assert "cannot_rewrite" in reasons(report)
    assert "timestamp" in reasons(report)


def test_variants_get_parquets_annotation_only_if_an_input_has_it(lake: Lake) -> None:
    table = lake.create(3, {"id": "long!", "v": "variant"})
    parts = pa.struct([pa.field(name, pa.binary(), False) for name in ("metadata", "value")])
    for id_ in range(2):
        # No field names, and a one-byte integer.
        variant = {"metadata": b"\x01\x00\x00", "value": bytes([0x0C, id_])}
        add_arrow_file(table, id_, pa.array([variant], parts))

    def is_annotated() -> bool:
        schemas = (pq.read_metadata(local_path(file.location)).schema for file in table.data())
        return any("variant" in str(schema).lower() for schema in schemas)

    compact(table, "--rewrite-all")
    assert not is_annotated()

    table.insert([{"id": 2, "v": {"a": 1}}])
    compact(table, "--rewrite-all")
    assert is_annotated()

    # Files that differ in this must not be rewritten again and again.
    table.compact("--min-input-files", 2)
    leaves_alone(table, "--min-input-files", 2)
