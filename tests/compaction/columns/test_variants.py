"""Shredded variants read back the same, with the same types inside, in whatever layout."""

import json

import pyarrow.compute as pc
import pytest

from tests.compaction.columns.checks import (
    EVERY_WAY,
    SMALL_PAGES,
    WAYS,
    compact_all,
    delete_some,
    faults,
    numbered,
    output_layout,
    stored,
)
from tests.compaction.columns.documents import DOCUMENTS, LAYOUTS, OBJECT, ONE
from tests.support.java.checks import Run, without_lineage
from tests.support.java.shapes import point
from tests.support.java.tables import JavaTable, Lake
from tests.support.java.variants import (
    EVERY_PRIMITIVE,
    NULL,
    PRIMITIVES,
    SHRED,
    layout_of,
    typed,
)
from tests.support.parquet_pages import first_byte
from tests.support.paths import local_path

COLUMNS = {"id": "long!", "v": "variant"}
# A column for each layout, so that one compaction tries them all.
WIDE = {"id": "long!", **dict.fromkeys(LAYOUTS, "variant")}
SHREDDING = {SHRED: "true", **SMALL_PAGES}
KEEPS_OR_DECODES = pytest.mark.parametrize(
    "way", [WAYS["auto"], WAYS["sort"]], ids=["auto", "sort"]
)


def insert_layouts(table: JavaTable, layouts: list[object]) -> None:
    """A file of all the documents in each layout."""
    change = table.change()
    for number, layout in enumerate(layouts):
        change.shredding(json.dumps({"v": layout}))
        change.insert(json.dumps(numbered(100 * number, DOCUMENTS, "v")), [])
    change.commit()


def test_java_reads_exactly_what_it_was_given(lake: Lake) -> None:
    table = lake.create(3, WIDE)
    rows = numbered(0, [*DOCUMENTS, *EVERY_PRIMITIVE], *LAYOUTS)

    table.insert(rows, layouts=LAYOUTS)

    assert without_lineage(table.read()) == rows
    assert {name: output_layout(table, name) for name in LAYOUTS} == LAYOUTS


@EVERY_WAY
@pytest.mark.parametrize(
    "shreds",
    [
        pytest.param("true", id="asked", marks=pytest.mark.slow),
        pytest.param("false", id="not asked"),
    ],
)
def test_files_of_one_layout_keep_it(lake: Lake, way, shreds: str) -> None:
    table = lake.create(3, WIDE, properties={SHRED: shreds, **SMALL_PAGES})
    table.insert(*(numbered(at, DOCUMENTS, *LAYOUTS) for at in (0, 100, 200)), layouts=LAYOUTS)
    delete_some(table)

    compact_all(table, *way)

    assert {name: output_layout(table, name) for name in LAYOUTS} == LAYOUTS


@EVERY_WAY
def test_differing_layouts_are_unshredded_unless_the_table_asks(lake: Lake, way) -> None:
    table = lake.create(3, COLUMNS, properties=SMALL_PAGES)
    insert_layouts(table, list(LAYOUTS.values()))
    delete_some(table)

    compact_all(table, *way)

    assert output_layout(table) is None
    # A bound would keep Spark from reading the file in batches.
    assert 2 not in table.data_files()[0].metric("lower_bounds")


@EVERY_WAY
def test_differing_layouts_stay_shredded_where_the_table_asks(lake: Lake, way) -> None:
    table = lake.create(3, COLUMNS, properties=SHREDDING)
    insert_layouts(table, list(LAYOUTS.values()))
    delete_some(table)

    compact_all(table, *way)

    assert output_layout(table) is not None


@KEEPS_OR_DECODES
def test_unshredded_rows_go_into_each_layout(lake: Lake, way) -> None:
    table = lake.create(3, WIDE, properties=SHREDDING)
    table.insert(numbered(0, DOCUMENTS, *LAYOUTS), layouts={})
    table.insert(*(numbered(at, DOCUMENTS, *LAYOUTS) for at in (100, 200)), layouts=LAYOUTS)

    compact_all(table, *way)

    assert {name: output_layout(table, name) for name in LAYOUTS} == LAYOUTS


def test_rows_go_from_each_layout_into_another(lake: Lake) -> None:
    table = lake.create(3, WIDE, properties=SHREDDING)
    layouts = list(LAYOUTS.values())
    for turn in (1, 2, 5):
        turned = dict(zip(LAYOUTS, layouts[turn:] + layouts[:turn], strict=True))
        table.insert(numbered(100 * turn, DOCUMENTS, *LAYOUTS), layouts=turned)
    table.insert(numbered(1000, DOCUMENTS * 4, *LAYOUTS), layouts=LAYOUTS)

    compact_all(table)


@EVERY_WAY
def test_a_primitive_is_shredded_only_into_its_exact_type(lake: Lake, way) -> None:
    layout = {kind: kind for kind in PRIMITIVES}
    table = lake.create(3, COLUMNS, properties=SHREDDING)
    # Each value meets each type of column.
    objects = [dict.fromkeys(layout, value) for value in [*EVERY_PRIMITIVE, NULL]]
    table.insert(numbered(0, objects, "v"), layouts={})
    table.insert(numbered(100, objects, "v"), numbered(200, objects, "v"), layouts={"v": layout})

    compact_all(table, *way)

    assert output_layout(table) == layout
    (file,) = table.data()
    fields = pc.struct_field(stored(file).read(["v"])["v"], "typed_value")
    rows = table.read()
    for kind, values in PRIMITIVES.items():
        shredded = pc.struct_field(fields, [kind, "typed_value"])
        exact = sum(row["v"][kind] in values for row in rows)
        assert len(shredded) - shredded.null_count >= exact, kind


@pytest.mark.parametrize("shreds", ["true", "false"], ids=["asked", "not asked"])
def test_every_primitive_survives_at_the_top_and_in_an_array(lake: Lake, shreds: str) -> None:
    layouts = {f"top_{at}": kind for at, kind in enumerate(PRIMITIVES)}
    layouts |= {f"array_{at}": [kind] for at, kind in enumerate(PRIMITIVES)}
    columns = {"id": "long!", **dict.fromkeys(layouts, "variant")}
    table = lake.create(3, columns, properties={SHRED: shreds})
    values = [*EVERY_PRIMITIVE, EVERY_PRIMITIVE, NULL, None]
    table.insert(numbered(0, values, *layouts), layouts={})
    table.insert(numbered(100, values * 2, *layouts), layouts=layouts)

    compact_all(table)

    expected = layouts if shreds == "true" else dict.fromkeys(layouts)
    assert {name: output_layout(table, name) for name in layouts} == expected


@KEEPS_OR_DECODES
def test_decimals_keep_their_scale_and_width_in_layouts_that_java_chooses(lake: Lake, way) -> None:
    table = lake.create(3, COLUMNS, properties=SHREDDING)
    prices = [("decimal4", "1.5"), ("decimal4", "12345.6"), ("decimal4", "1.25")]
    prices += [("decimal8", "1234567890.5"), ("decimal8", "1.5"), ("decimal16", "1" * 20 + ".5")]
    table.insert(*([{"id": at, "v": {"price": typed(*it)}}] for at, it in enumerate(prices)))
    assert len({str(layout_of(table, file, "v")) for file in table.data()}) == 5

    compact_all(table, *way)

    assert [row["v"]["price"] for row in table.read()] == [typed(*it) for it in prices]


@EVERY_WAY
@pytest.mark.parametrize("case", ["one layout", "reshredded", "unshredded"])
def test_variants_inside_structs_lists_and_maps(lake: Lake, way, case: str) -> None:
    columns = {
        "id": "long!",
        "inner": {"note": "string", "v": "variant", "always": "variant!"},
        "many": ["variant"],
        "named": ("string", {"all": ["variant!"]}),
    }
    names = ["inner.v", "inner.always", "many.element", "named.value.all.element"]
    table = lake.create(3, columns, properties=SHREDDING if case == "reshredded" else SMALL_PAGES)

    def row(id_: int, value: object) -> dict[str, object]:
        if id_ % 7 == 6:
            return {"id": id_}
        present = NULL if value is None else value
        return {
            "id": id_,
            "inner": {"note": "n", "v": value, "always": present},
            "many": [value, None, {"a": ONE}][: id_ % 4],
            "named": [["x", {"all": [present, ONE]}], ["y", None], ["z", {"all": []}]][: id_ % 5],
        }

    others = [OBJECT, OBJECT] if case == "one layout" else [None, ["int8"]]
    for number, layout in enumerate([OBJECT, *others]):
        rows = [row(id_, it) for id_, it in enumerate(DOCUMENTS, 100 * number)]
        table.insert(rows, layouts=dict.fromkeys(names, layout))
    delete_some(table)

    compact_all(table, *way)

    for name in names:
        layout = output_layout(table, name)
        assert (layout is None) == (case == "unshredded"), name
        assert layout == OBJECT or case != "one layout", name


@KEEPS_OR_DECODES
@pytest.mark.parametrize("shreds", ["true", "false"], ids=["asked", "not asked"])
def test_older_files_avro_files_and_changed_columns(lake: Lake, way, shreds: str) -> None:
    table = lake.create(3, {"id": "long!", "gone": "variant"}, properties={SHRED: shreds})
    table.insert(numbered(0, DOCUMENTS, "gone"), layouts={"gone": OBJECT})
    with table.alter() as update:
        update.deleteColumn("gone").addColumn("old_name", lake.type("variant"))
    table.insert(numbered(100, DOCUMENTS * 3, "old_name"), layouts={"old_name": OBJECT})
    table.insert(numbered(200, DOCUMENTS, "old_name"), file_format="avro")
    with table.alter() as update:
        update.renameColumn("old_name", "v").moveFirst("old_name")
    delete_some(table)

    compact_all(table, *way)

    assert shreds == "false" or output_layout(table) == OBJECT


def test_a_file_that_is_older_than_the_column_has_no_say_in_the_layout(lake: Lake) -> None:
    table = lake.create(3, COLUMNS, properties=SHREDDING)
    table.insert(numbered(0, range(200)), omit=["v"])
    table.insert(numbered(200, DOCUMENTS, "v"), layouts={"v": OBJECT})

    compact_all(table)

    assert output_layout(table) == OBJECT


@pytest.mark.parametrize("shreds", ["true", "false"], ids=["asked", "not asked"])
def test_objects_and_arrays_that_need_wider_offsets(lake: Lake, shreds: str) -> None:
    many_fields = {f"field {at}": typed("int16", at) for at in range(300)}
    values = [
        {"a": ONE, **many_fields},
        {"a": ONE, "b": "x" * 70_000, "c": {"e": [ONE] * 300, "long": "y" * 70_000}},
    ]
    table = lake.create(3, COLUMNS, properties={SHRED: shreds})
    for number, layout in enumerate([OBJECT, {"field 299": "int16", "b": "string"}, None]):
        table.insert(numbered(10 * number, values, "v"), layouts={"v": layout})

    compact_all(table, "--memory-budget-bytes", "8MiB")


@pytest.mark.slow
@pytest.mark.parametrize("shreds", ["true", "false"], ids=["asked", "not asked"])
def test_the_deepest_and_widest_layouts_that_java_chooses(lake: Lake, shreds: str) -> None:
    in_objects = in_arrays = ONE
    for _ in range(49):
        in_objects, in_arrays = {"a": in_objects}, [in_arrays]
    wide = {f"field {at}": ONE for at in range(310)}
    table = lake.create(3, COLUMNS, properties={SHRED: "true"})
    table.insert(*([{"id": at, "v": it}] for at, it in enumerate([in_objects, in_arrays, wide])))
    table.set_properties({SHRED: shreds})

    compact_all(table)


@pytest.mark.slow
def test_one_odd_layout_among_more_files_than_are_sampled(lake: Lake) -> None:
    table = lake.create(3, COLUMNS)
    change = table.change()
    for id_ in range(70):
        change.shredding(json.dumps({"v": {"b": "string"} if id_ == 41 else {"a": "int8"}}))
        change.insert(json.dumps([{"id": id_, "v": {"a": ONE, "b": "text"}}]), [])
    change.commit()

    compact_all(table)


@pytest.mark.parametrize("shreds", ["true", "false"], ids=["asked", "not asked"])
def test_extreme_values_that_java_writes_and_reads_are_kept(lake: Lake, shreds: str) -> None:
    extremes = [
        *(typed("date", days) for days in (2**31 - 1, -(2**31))),
        *(typed("timestamptz", micros) for micros in (2**63 - 1, -(2**63))),
        typed("time", 86_400_000_000),
        typed("decimal4", "0.000000000001"),
        typed("decimal4", "21474836.47"),
    ]
    layout = {"a": "date", "b": ["timestamptz"], "c": "time", "d": "decimal4(9,2)"}
    values = [*extremes, *({"a": it, "b": [it], "c": it, "d": it, "e": it} for it in extremes)]
    table = lake.create(3, COLUMNS, properties={SHRED: shreds})
    table.insert(numbered(0, values, "v"), numbered(100, values, "v"), layouts={"v": layout})
    table.insert(numbered(200, values, "v"), layouts={})
    table.insert(numbered(300, values, "v"), layouts={"v": "timestamptz"})

    compact_all(table)

    assert output_layout(table) == (layout if shreds == "true" else None)


def test_names_that_java_orders_unlike_the_spec_are_not_put_in_either_order(lake: Lake) -> None:
    # The spec orders them as UTF-8, and Java as UTF-16. Both find a field by a binary search.
    values = [{"\uffee": ONE, "🧊": ONE}]
    table = lake.create(3, COLUMNS)
    table.insert(numbered(0, values, "v"), numbered(1, values, "v"), layouts={})
    table.insert(numbered(2, values, "v"), layouts={"v": {"🧊": "int8"}})
    before = table.read()

    report = table.compact("--rewrite-all")

    assert [it["reason"] for it in report["skipped"]] == ["cannot_rewrite"]
    assert report["files_rewritten"] == 2
    assert table.read() == before


def test_equality_deletes_may_hold_whole_rows(lake: Lake) -> None:
    table = lake.create(3, {**COLUMNS, "flat": "geometry"}, properties=SHREDDING)
    insert_layouts(table, [OBJECT, None])
    table.delete_keys([{"id": 1, "v": {"a": ONE}, "flat": point(1, 2).hex()}], whole_rows=True)

    compact_all(table)

    assert 1 not in table.ids()


def test_each_partition_keeps_its_own_layout_until_they_are_joined(lake: Lake) -> None:
    table = lake.create(3, {**COLUMNS, "region": "string"}, ["region"])
    layouts = {"region=east": OBJECT, "region=west": ["int8"]}
    for number, region in enumerate(["east", "east", "west", "west"]):
        rows = [row | {"region": region} for row in numbered(100 * number, DOCUMENTS, "v")]
        table.insert(rows, layouts={"v": layouts[f"region={region}"]})

    compact_all(table)

    assert {file.partition: layout_of(table, file, "v") for file in table.data()} == layouts
    table.repartition(add=[("bucket", "id", 2)], remove=["region"])
    table.set_properties({SHRED: "true"})
    compact_all(table, "--output-spec-id", "current")
    assert all(layout_of(table, file, "v") is not None for file in table.data())


@pytest.mark.parametrize("last", [OBJECT, {"a": "int16"}], ids=["one layout", "two layouts"])
def test_a_healthy_row_group_is_copied_only_into_its_own_layout(lake: Lake, last) -> None:
    table = lake.create(3, COLUMNS, properties={SHRED: "true"})
    for number, layout in enumerate([OBJECT, OBJECT, last]):
        ids = range(1000 * number, 1000 * number + 200)
        values = [{"a": typed("int8", id_ % 100), "b": f"text {id_**3}"} for id_ in ids]
        table.insert(numbered(ids[0], values, "v"), layouts={"v": layout})
    table.set_properties({"write.parquet.row-group-limit": "200"})
    inputs = text_chunks(table)

    compact_all(table)

    assert output_layout(table) is not None
    assert last != OBJECT or text_chunks(table) == inputs


def text_chunks(table: JavaTable) -> set[bytes]:
    chunks = set()
    for file in table.data():
        footer, content = stored(file).metadata, local_path(file.location).read_bytes()
        for group in map(footer.row_group, range(footer.num_row_groups)):
            for chunk in map(group.column, range(group.num_columns)):
                if chunk.path_in_schema == "v.typed_value.b.typed_value":
                    chunks.add(content[first_byte(chunk) :][: chunk.total_compressed_size])
    return chunks


def test_deletes_that_land_during_a_run_reach_the_reshredded_rows(lake: Lake) -> None:
    table = lake.create(3, COLUMNS, properties=SHREDDING)
    insert_layouts(table, [OBJECT, None, ["int8"]])
    run = Run(table, "--rewrite-all")
    delete_some(table)

    run.commit()

    assert len(table.data()) == 1
    assert faults(table) == []
