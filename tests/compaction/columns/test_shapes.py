"""Geometries and geographies keep their bytes and their annotation, and get no wrong bound."""

import json

import pyarrow as pa
import pytest

from tests.compaction.columns.checks import (
    EVERY_WAY,
    SMALL_PAGES,
    add_columns,
    compact_all,
    delete_some,
    numbered,
)
from tests.support.compaction.checks import unchanged
from tests.support.java.checks import reasons
from tests.support.java.shapes import SHAPES, UNBOUNDED, Wkb, point
from tests.support.java.tables import File, JavaTable, Lake
from tests.support.paths import local_path

KINDS = {
    "flat": "geometry",
    "mercator": "geometry(EPSG:3857)",
    "by_number": "geometry(srid:3857)",
    "by_property": "geometry(projjson:My_Crs)",
    "round": "geography",
    "american": "geography(srid:4269)",
    **{it: f"geography(OGC:CRS84, {it})" for it in ("vincenty", "thomas", "andoyer", "karney")},
}
COLUMNS = {"id": "long!", "flat": "geometry", "round": "geography"}
VALUES = [*(shape.hex() for shape in SHAPES), None]


def annotations(table: JavaTable, file: File) -> dict[str, str]:
    path = str(local_path(file.location))
    return json.loads(table.lake.jvm.ParquetAudit.spatialAnnotations(path))


def three_files(lake: Lake, properties: dict[str, str] | None = None) -> JavaTable:
    table = lake.create(3, COLUMNS, properties=properties)
    table.insert(*(numbered(at, VALUES, "flat", "round") for at in (0, 100, 200)))
    return table


def wkb(shapes: list[bytes | None], **parameters: str) -> pa.Array:
    return pa.ExtensionArray.from_storage(Wkb(**parameters), pa.array(shapes, pa.binary()))


@EVERY_WAY
def test_each_reference_system_and_edge_algorithm_is_kept(lake: Lake, way) -> None:
    table = lake.create(3, {"id": "long!", **KINDS}, properties=SMALL_PAGES)
    # Each file has other shapes, so that no input's box suits the output.
    table.insert(numbered(0, VALUES[:6] * 3, *KINDS))
    table.insert(numbered(100, VALUES[6:12] * 3, *KINDS), numbered(200, VALUES[12:] * 3, *KINDS))
    delete_some(table)
    written = annotations(table, table.data()[0])
    schemas = table.metadata()["schemas"]

    compact_all(table, *way)

    assert len(written) == len(KINDS)
    assert [annotations(table, file) for file in table.data()] == [written]
    assert table.metadata()["schemas"] == schemas


@EVERY_WAY
def test_shapes_inside_structs_lists_and_maps(lake: Lake, way) -> None:
    columns = {
        "id": "long!",
        "place": {"flat": "geometry(EPSG:3857)!", "round": "geography"},
        "route": ["geography(OGC:CRS84, karney)"],
        "named": ("string", "geometry"),
    }
    table = lake.create(3, columns, properties=SMALL_PAGES)
    for first in (0, 100, 200):
        rows = [
            {
                "id": id_,
                "place": shape and {"flat": shape, "round": shape},
                "route": [shape, None, VALUES[0]][: id_ % 4],
                "named": shape and [["a", shape], ["b", None]][: id_ % 3],
            }
            for id_, shape in enumerate(VALUES, first)
        ]
        table.insert(rows)
    delete_some(table)
    written = annotations(table, table.data()[0])

    compact_all(table, *way)

    assert annotations(table, table.data()[0]) == written


@pytest.mark.parametrize("dictionary", ["true", "false"], ids=["dictionary", "plain"])
def test_healthy_row_groups_lose_the_least_and_greatest_bytes_that_java_gave_them(
    lake: Lake, dictionary: str
) -> None:
    table = lake.create(3, COLUMNS, properties={"parquet.enable.dictionary": dictionary})
    for first in (0, 1000, 2000):
        points = [point(first / 20 + at % 50, at % 50).hex() for at in range(400)]
        table.insert(numbered(first, points, "flat", "round"))
    # Such row groups are worth copying, and such pages worth splicing.
    table.set_properties(
        {"write.parquet.row-group-limit": "400", "write.parquet.page-row-limit": "400"}
    )

    compact_all(table)
    compact_all(table, "--rewrite-method", "merge")


@pytest.mark.parametrize("mode", ["none", "counts", "truncate(4)", "full"])
def test_bounds_are_right_or_absent_in_each_metrics_mode(lake: Lake, mode: str) -> None:
    bloom_filter = {"write.parquet.bloom-filter-enabled.column.flat": "true"}
    table = three_files(lake, {"write.metadata.metrics.default": mode, **bloom_filter})

    compact_all(table)

    if mode in ("none", "counts"):
        assert table.data_files()[0].metric("lower_bounds") == {}


def test_bytes_that_are_not_known_wkb_are_kept_and_get_no_box(lake: Lake) -> None:
    table = three_files(lake)
    table.insert(numbered(300, [it.hex() for it in UNBOUNDED], "flat", "round"))

    compact_all(table)


@EVERY_WAY
def test_files_with_no_annotation_or_no_such_column_get_the_tables(lake: Lake, way) -> None:
    table = lake.create(3, COLUMNS)
    table.insert(numbered(0, range(5)), omit=["flat", "round"])
    table.insert(numbered(100, VALUES, "flat", "round"), file_format="avro")
    plain = pa.array([*SHAPES, None], pa.binary())
    add_columns(table, 200, flat=plain, round=plain)
    delete_some(table)

    compact_all(table, *way)

    assert len(annotations(table, table.data()[0])) == 2


def test_an_annotation_that_leaves_out_the_defaults_is_the_same_type(lake: Lake) -> None:
    table = three_files(lake)
    flat, round_ = wkb(SHAPES, crs="OGC:CRS84"), wkb(SHAPES, crs="OGC:CRS84", edges="spherical")
    file = add_columns(table, 300, flat=flat, round=round_)
    assert annotations(table, file)["2"] == "GeometryType()"

    compact_all(table)


@pytest.mark.parametrize(
    "parameters",
    [{"crs": "EPSG:3857"}, {"crs": "OGC:CRS84", "edges": "spherical"}],
    ids=["other system", "geography"],
)
def test_a_file_that_is_annotated_as_another_type_is_not_relabelled(lake: Lake, parameters) -> None:
    # Spark goes by the file's annotation, and Java by the table's type.
    table = three_files(lake)
    other = add_columns(table, 300, flat=wkb(SHAPES, **parameters))
    before = table.read()

    report = table.compact("--rewrite-all")

    assert report["files_rewritten"] == 3
    assert "cannot_rewrite" in reasons(report)
    assert other in table.data()
    assert table.read() == before


def test_types_may_be_spelled_without_their_defaults(lake: Lake) -> None:
    table = lake.create(3, {**COLUMNS, "american": "geography(srid:4269)"})
    table.insert(*(numbered(at, VALUES, "flat", "round", "american") for at in (0, 100)))
    spellings = ["long", "geometry", "Geography", "geography( srid:4269 )"]
    with table.edit_metadata() as metadata:
        for field, spelling in zip(metadata["schemas"][0]["fields"], spellings, strict=True):
            field["type"] = spelling

    compact_all(table)


def test_a_delete_by_a_shape_is_applied_to_the_same_bytes_or_left_alone(lake: Lake) -> None:
    # Java writes such a delete, but cannot read the table while it is there.
    table = three_files(lake)
    rows, files = table.read(), table.data()
    table.delete_keys([{"flat": VALUES[0]}], by=["flat"])

    table.compact("--rewrite-all", expect=None)

    if table.deletes():
        assert table.data() == files
    else:
        assert table.read() == [row for row in rows if row["flat"] != VALUES[0]]


def test_a_shape_is_no_column_to_sort_or_filter_by(lake: Lake) -> None:
    table = three_files(lake)
    for column, kind in (("flat", "geometry"), ("round", "geography")):
        for options in (
            ("--sort-order", column),
            ("--sort-order", f"bucket(4, {column})"),
            ("--sort-order", f"zorder(id, {column})"),
            ("--sort-order", f"hilbert(id, {column})"),
            ("--where", f"{column} = X'{VALUES[0]}'"),
            ("--where", f"{column} > 'a'"),
        ):
            with unchanged(table):
                outcome = lake.warehouse.icepress("compact", table.name, *options, expect=None)

            assert outcome.exit_status in (1, 2), outcome
            assert column in outcome.report["message"], options
            assert kind in outcome.report["message"], options

    compact_all(table, "--where", "id >= 0", "--sort-order", "id")
