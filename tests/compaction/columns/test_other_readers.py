"""Spark reads the same variants and shapes before and after, and so does DuckDB."""

import json

import pytest

from tests.compaction.columns.checks import compact_all, delete_some, numbered, output_layout
from tests.compaction.columns.documents import DOCUMENTS, LAYOUTS, OBJECT
from tests.support.java.shapes import SHAPES, point
from tests.support.java.tables import JavaTable, Lake
from tests.support.java.variants import EVERY_PRIMITIVE, SHRED

# Spark has neither a time nor nanoseconds in its variants.
PRIMITIVES = [it for it in EVERY_PRIMITIVE if "$time'" not in str(it) and "nanos" not in str(it)]
VALUES = [*DOCUMENTS, *({"a": it} for it in PRIMITIVES)]
WKB = [shape.hex() for shape in SHAPES]
VARIANT = "v IS NULL, is_variant_null(v), to_json(v), schema_of_variant(v)"


def spark_rows(table: JavaTable, columns: str, where: str = "true") -> list[tuple[object, ...]]:
    lineage = "_row_id, _last_updated_sequence_number"
    query = f"SELECT id, {lineage}, {columns} FROM {table.name} WHERE {where}"
    return sorted(map(tuple, table.warehouse.sql(query).collect()))


@pytest.mark.parametrize("shreds", ["true", "false"], ids=["asked", "not asked"])
def test_variants_from_files_of_differing_layouts(lake: Lake, shreds: str) -> None:
    table = lake.create(3, {"id": "long!"}, properties={SHRED: "true"})
    table.insert(numbered(0, range(3)))
    with table.alter() as update:
        update.addColumn("v", lake.type("variant")).addColumn("many", lake.type(["variant"]))
    table.insert(numbered(100, VALUES, "v"), file_format="avro")
    for number, layout in enumerate(LAYOUTS.values(), 2):
        rows = [row | {"many": [row["v"]]} for row in numbered(100 * number, VALUES, "v")]
        table.insert(rows, layouts={"v": layout, "many.element": layout})
    delete_some(table)
    lake.warehouse.sql(
        """INSERT INTO db.t VALUES
        (5000, parse_json('{"a": 1, "z": 1.50}'), null), (5001, parse_json('{"a": 300}'), null)"""
    )
    lake.warehouse.sql("DELETE FROM db.t WHERE id = 5000")
    # Spark fails on a query that leaves out a list of variants, if it reads the file in batches.
    columns = f"{VARIANT}, to_json(many)"
    only_one = "try_variant_get(v, '$.a', 'string') = 'one'"
    before, found = spark_rows(table, columns), spark_rows(table, columns, only_one)
    assert len(before) == len(table.read())
    assert found
    table.set_properties({SHRED: shreds})

    compact_all(table)

    assert (output_layout(table) is not None) == (shreds == "true")
    assert spark_rows(table, columns) == before
    assert spark_rows(table, columns, only_one) == found


def test_shredded_files_stay_readable_once_the_table_no_longer_asks_for_them(lake: Lake) -> None:
    # Spark then takes a file with no bound for an unshredded one, and fails to read it in batches.
    table = lake.create(3, {"id": "long!", "v": "variant"})
    values = [{"b": "text"}, {"a": "one", "b": "more"}, None]
    table.insert(numbered(0, values, "v"), numbered(10, values, "v"), layouts={"v": OBJECT})
    before = spark_rows(table, VARIANT)

    compact_all(table)

    assert output_layout(table) == OBJECT
    assert spark_rows(table, VARIANT) == before


def test_geometries_and_geographies(lake: Lake) -> None:
    kinds = {"flat": "geometry", "mercator": "geometry(EPSG:3857)", "round": "geography"}
    table = lake.create(
        3, {"id": "long!", **kinds}, properties={"write.update.mode": "merge-on-read"}
    )
    table.insert(numbered(0, range(3)), omit=list(kinds))
    table.insert(numbered(100, [*WKB, None], *kinds), numbered(200, WKB, *kinds))
    delete_some(table)
    shape = f"X'{point(5, 6).hex()}'"
    lake.warehouse.sql(
        f"""INSERT INTO db.t SELECT 300, st_setsrid(st_geomfromwkb({shape}), 4326),
        st_setsrid(st_geomfromwkb({shape}), 3857), st_geogfromwkb({shape})"""
    )
    lake.warehouse.sql(f"UPDATE db.t SET round = st_geogfromwkb({shape}) WHERE id = 105")
    columns = ", ".join(f"hex(st_asbinary({name})), st_srid({name})" for name in kinds)
    before = spark_rows(table, columns)
    assert len(before) == len(table.read())

    compact_all(table)

    assert spark_rows(table, columns) == before
    assert spark_rows(table, columns, "flat IS NULL") == [it for it in before if it[3] is None]


def test_duckdb_reads_the_same_variants_and_geometries(lake: Lake) -> None:
    # It refuses a table with a geography.
    columns = {"id": "long!", "v": "variant", "flat": "geometry(EPSG:3857)"}
    table = lake.create(3, columns, properties={SHRED: "true"})
    for number, layout in enumerate([OBJECT, None, ["int8"], OBJECT]):
        rows = numbered(100 * number, DOCUMENTS, "v")
        rows = [row | {"flat": WKB[row["id"] % len(WKB)]} for row in rows]
        table.insert(rows, layouts={"v": layout})
    table.delete_positions([1, 101])

    def duckdb_rows() -> dict[int, object]:
        found = table.rows("duckdb", select="id, v::json::varchar, flat::varchar")
        return {id_: (text and json.loads(text), shape) for id_, text, shape in found}

    before = duckdb_rows()

    compact_all(table)

    assert duckdb_rows() == before
