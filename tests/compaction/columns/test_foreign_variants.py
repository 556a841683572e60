"""Shredded variants that Java reads but never writes, and ones that break the format's rules."""

import json
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.compaction.columns.checks import WAYS, add_columns, compact_all, numbered, output_layout
from tests.compaction.columns.documents import DOCUMENTS, OBJECT, ONE
from tests.compaction.foreign import add_arrow
from tests.support.java.tables import JavaTable, Lake
from tests.support.java.variants import NULL, SHRED, layout_of, typed
from tests.support.paths import local_path

# The names `a` and `b`, with the flag that says that they are sorted, and the other way round.
NAMES = b"\x11\x02\x00\x01\x02ab"
UNSORTED_NAMES = b"\x01\x02\x00\x01\x02ba"
NO_NAMES = b"\x01\x00\x00"
SEVEN = b"\x0c\x07"
VALUE = pa.field("value", pa.binary())


def one_field(name_number: int, value: bytes) -> bytes:
    """An object, whose field has its name at this place in the metadata."""
    return bytes([0x02, 1, name_number, 0, len(value)]) + value


def pair(kind: pa.DataType) -> pa.DataType:
    return pa.struct([VALUE, ("typed_value", kind)])


def fields(**groups: pa.DataType) -> pa.DataType:
    return pa.struct([pa.field(name, group, False) for name, group in groups.items()])


def elements(group: pa.DataType) -> pa.DataType:
    return pa.list_(pa.field("element", group, False))


def variants(parts: pa.DataType, *rows: dict | None, names: bytes = NAMES) -> pa.Array:
    """`metadata` comes last, where Java has it first."""
    kind = pa.struct([*parts, pa.field("metadata", pa.binary(), False)])
    return pa.array([None if row is None else {"metadata": names, **row} for row in rows], kind)


def shredded(value: object) -> dict[str, object]:
    return {"typed_value": value}


A_IS_INT8 = pair(fields(a=pair(pa.int8())))
# Each has what Java reads from it.
LEGAL = {
    "no_value": (
        variants(pa.struct([("typed_value", pa.int32())]), shredded(5), {}, None),
        [typed("int32", 5), NULL, None],
    ),
    "no_value_in_fields": (
        variants(
            pa.struct([("typed_value", fields(a=pa.struct([("typed_value", pa.int64())])))]),
            *(shredded({"a": shredded(5)}), shredded({"a": {}}), {}),
        ),
        [{"a": typed("int64", 5)}, {}, NULL],
    ),
    "only_an_optional_value": (
        variants(pa.struct([VALUE]), {"value": SEVEN}, {}, None),
        [typed("int8", 7), NULL, None],
    ),
    "typed_value_first": (
        variants(pa.struct([("typed_value", pa.int8()), VALUE]), shredded(1), {"value": SEVEN}, {}),
        [ONE, typed("int8", 7), NULL],
    ),
    "unsorted_fields_and_names": (
        variants(
            pair(fields(b=pair(pa.string()), a=pair(pa.int8()))),
            shredded({"b": shredded("x"), "a": shredded(1)}),
            shredded({"b": {"value": one_field(1, SEVEN)}, "a": {}}),
            {"value": SEVEN},
            names=UNSORTED_NAMES,
        ),
        [{"a": ONE, "b": "x"}, {"b": {"a": typed("int8", 7)}}, typed("int8", 7)],
    ),
    "split_object_with_unsorted_names": (
        variants(
            A_IS_INT8,
            {"value": one_field(0, SEVEN), **shredded({"a": shredded(1)})},
            {"value": one_field(0, SEVEN), **shredded({"a": {}})},
            {"value": b"\x02\x00\x00", **shredded({"a": shredded(1)})},
            names=UNSORTED_NAMES,
        ),
        [{"a": ONE, "b": typed("int8", 7)}, {"b": typed("int8", 7)}, {"a": ONE}],
    ),
    # The values of an object's fields may lie in any order.
    "values_out_of_order": (
        variants(
            pair(fields(c=pair(pa.int8()))),
            {"value": b"\x02\x02\x00\x01\x02\x00\x04" + b"\x05x" + SEVEN, **shredded({"c": {}})},
            {
                "value": b"\x02\x02\x00\x01\x02\x00\x04" + b"\x05x" + SEVEN,
                **shredded({"c": shredded(1)}),
            },
            None,
            names=b"\x11\x03\x00\x01\x02\x03abc",
        ),
        [{"a": typed("int8", 7), "b": "x"}, {"a": typed("int8", 7), "b": "x", "c": ONE}, None],
    ),
    # Counts of four bytes, and ids and offsets of two or three, where one would do.
    "needlessly_wide": (
        variants(
            A_IS_INT8,
            {
                "value": bytes.fromhex("5a 01000000 0100 000000 020000") + SEVEN,
                **shredded({"a": shredded(1)}),
            },
            {"value": bytes.fromhex("1b 01000000 000000 020000") + SEVEN},
            shredded({"a": {"value": bytes.fromhex("40 01000000") + b"x"}}),
            names=bytes.fromhex("51 0200 0000 0100 0200") + b"ab",
        ),
        [{"a": ONE, "b": typed("int8", 7)}, [typed("int8", 7)], {"a": "x"}],
    ),
    # Metadata that is not sorted may have a name twice.
    "repeated_name_in_metadata": (
        variants(
            A_IS_INT8,
            {"value": one_field(2, SEVEN), **shredded({"a": shredded(1)})},
            {"value": one_field(0, SEVEN), **shredded({"a": {}})},
            None,
            names=b"\x01\x03\x00\x01\x02\x03bab",
        ),
        [{"a": ONE, "b": typed("int8", 7)}, {"b": typed("int8", 7)}, None],
    ),
    "optional_field_groups": (
        variants(
            pair(pa.struct([("a", pair(pa.int8()))])),
            *(shredded({"a": shredded(1)}), shredded({"a": None}), shredded({"a": {}})),
        ),
        [{"a": ONE}, {}, {}],
    ),
    "element_with_neither": (
        variants(pair(elements(pair(pa.int8()))), shredded([{}, shredded(1)]), shredded([]), {}),
        [[NULL, ONE], [], NULL],
    ),
    "elements_with_only_value": (
        variants(
            pair(elements(pa.struct([VALUE]))), shredded([{"value": SEVEN}]), shredded([]), None
        ),
        [[typed("int8", 7)], [], None],
    ),
    # It is the stored type that makes these decimal16, whatever their precision.
    "small_decimal_as_bytes": (
        variants(pair(pa.decimal128(5, 2)), shredded(Decimal("-1.50")), {"value": SEVEN}, None),
        [typed("decimal16", "-1.50"), typed("int8", 7), None],
    ),
    "typed_value_left_unused": (
        variants(pair(pa.int8()), {"value": SEVEN}, {"value": b"\x00"}, shredded(1)),
        [typed("int8", 7), NULL, ONE],
    ),
}

INVALID = {
    "primitive_and_value": variants(pair(pa.int8()), {"value": SEVEN, **shredded(1)}),
    "array_and_value": variants(pair(elements(pair(pa.int8()))), {"value": SEVEN, **shredded([])}),
    "fields_and_no_object": variants(A_IS_INT8, {"value": SEVEN, **shredded({"a": shredded(1)})}),
    "both_in_a_field": variants(A_IS_INT8, shredded({"a": {"value": SEVEN, **shredded(1)}})),
    "name_not_in_metadata": variants(A_IS_INT8, shredded({"a": shredded(1)}), names=NO_NAMES),
    "cut_object": variants(
        A_IS_INT8, {"value": one_field(1, SEVEN)[:3], **shredded({"a": shredded(1)})}
    ),
    "name_out_of_range": variants(
        A_IS_INT8, {"value": one_field(9, SEVEN), **shredded({"a": shredded(1)})}
    ),
    "two_fields_of_one_name": variants(
        A_IS_INT8,
        {"value": b"\x02\x02\x01\x01\x00\x02\x04" + SEVEN * 2, **shredded({"a": shredded(1)})},
    ),
    "empty_value": variants(A_IS_INT8, shredded({"a": {"value": b""}})),
    "cut_primitive": variants(A_IS_INT8, shredded({"a": {"value": b"\x18\x01"}})),
    "cut_metadata": variants(A_IS_INT8, shredded({"a": shredded(1)}), names=NAMES[:3]),
    "unsigned": variants(pair(pa.uint32()), shredded(2**32 - 1)),
    "milliseconds": variants(pair(pa.timestamp("ms")), shredded(1)),
    "fixed": variants(pair(pa.binary(4)), shredded(b"four")),
}
# These break the rules too, but Java reads them.
TOLERATED = {
    "field_in_both": variants(
        A_IS_INT8, {"value": one_field(0, SEVEN), **shredded({"a": shredded(1)})}
    ),
    "shredded_field_only_in_value": variants(
        A_IS_INT8, {"value": one_field(0, SEVEN), **shredded({"a": {}})}
    ),
    "object_left_in_value": variants(A_IS_INT8, {"value": one_field(0, SEVEN)}),
}


@pytest.mark.parametrize("way", ["auto", pytest.param("arrow", marks=pytest.mark.slow), "sort"])
@pytest.mark.parametrize("case", ["one layout", "reshredded", "unshredded"])
def test_legal_forms_that_java_does_not_write(lake: Lake, way: str, case: str) -> None:
    columns = {"id": "long!", **dict.fromkeys(LEGAL, "variant")}
    table = lake.create(3, columns, properties={SHRED: str(case == "reshredded").lower()})
    arrays = {name: array for name, (array, _) in LEGAL.items()}
    add_columns(table, 0, **arrays)
    for name, (_, expected) in LEGAL.items():
        assert [row[name] for row in table.read()] == expected, name
    layouts = {name: output_layout(table, name) for name in LEGAL}
    add_columns(table, 10, **{name: pa.concat_arrays([it] * 20) for name, it in arrays.items()})
    if case != "one layout":
        # A group with no `value` has no room for most of these.
        values = [*DOCUMENTS, typed("decimal4", "1.50"), typed("decimal16", "12345.50")]
        table.insert(numbered(100, values, *LEGAL), layouts={})
    table.delete_positions([11])

    compact_all(table, *WAYS[way])

    if case == "unshredded":
        layouts = dict.fromkeys(LEGAL)
    # Rows with and without the VARIANT annotation may end up in a file each.
    for file in table.data():
        assert {name: layout_of(table, file, name) for name in LEGAL} == layouts


@pytest.mark.parametrize("shreds", ["true", "false"], ids=["asked", "not asked"])
def test_files_without_field_ids_are_matched_by_name(lake: Lake, shreds: str) -> None:
    table = lake.create(3, {"id": "long!", "v": "variant"})
    mapping = [{"field-id": 1, "names": ["id"]}, {"field-id": 2, "names": ["v"]}]
    table.set_properties({"schema.name-mapping.default": json.dumps(mapping), SHRED: shreds})
    expected = []
    for array, values in (LEGAL["optional_field_groups"], LEGAL["element_with_neither"]):
        ids = range(len(expected), len(expected) + len(values))
        add_arrow(table, "parquet", pa.table({"id": ids, "v": array}))
        expected += values

    table.compact("--rewrite-all", "--verify")

    assert [file.is_ours for file in table.data()] == [True]
    assert [row["v"] for row in table.read()] == expected


def beside_sound_files(lake: Lake, array: pa.Array, shreds: str) -> JavaTable:
    table = lake.create(3, {"id": "long!", "v": "variant"}, properties={SHRED: shreds})
    table.insert(numbered(0, DOCUMENTS, "v"), numbered(100, DOCUMENTS, "v"), layouts={"v": OBJECT})
    add_columns(table, 200, v=array)
    return table


@pytest.mark.parametrize("name", INVALID)
def test_an_invalid_file_is_named_and_kept_and_the_others_are_compacted(lake: Lake, name) -> None:
    table = beside_sound_files(lake, INVALID[name], "false")
    invalid = table.data()[-1]
    sound_rows = table.read(table.snapshots()[0]["snapshot-id"])

    report = table.compact("--min-input-files", 2, expect=None)

    assert invalid in table.data(), report
    assert {it["reason"] for it in report["skipped"]} & {"damaged", "cannot_rewrite"}, report
    assert local_path(invalid.location).name in str(report)
    table.remove_file(invalid)
    assert table.read() == sound_rows
    assert [file.is_ours for file in table.data()] == [True], report


@pytest.mark.parametrize("name", TOLERATED)
@pytest.mark.parametrize("shreds", ["true", "false"], ids=["asked", "not asked"])
def test_an_invalid_row_that_java_reads_is_not_changed(lake: Lake, name: str, shreds: str) -> None:
    table = beside_sound_files(lake, TOLERATED[name], shreds)
    before = table.read()

    table.compact("--rewrite-all", expect=None)

    assert table.read() == before
    assert any(file.is_ours for file in table.data())
