"""Metrics modes and the edge cases of bounds. `check_entry` holds each number against the data."""

import math

import pyarrow as pa
import pytest
from pyiceberg.transforms import IdentityTransform

from tests.support import samples
from tests.support.compaction.checks import compact_and_check
from tests.support.compaction.file_checks import check_entry

LAST_CHARACTER = "\U0010ffff"


def wide_table(warehouse, properties):
    table = warehouse.create(samples.WIDE)
    table.append(*(samples.wide(n * 40, 40) for n in range(5)))
    # Set last, so that nothing can be copied from the inputs' own metrics.
    table.set_properties(properties)
    return table


def one_column_table(warehouse, kind, values):
    """Five files, through which the values are dealt."""
    schema = pa.schema([("id", pa.int64()), ("value", kind)])
    table = warehouse.create(schema, properties={"write.metadata.metrics.default": "counts"})
    for n in range(5):
        table.append(pa.table({"id": [n], "value": [values[n % len(values)]]}, schema))
    table.set_properties({"write.metadata.metrics.default": "truncate(16)"})
    return table


def bounds(table):
    (file,) = table.data_files()
    return file.metric("lower_bounds").get(2), file.metric("upper_bounds").get(2)


@pytest.mark.parametrize("mode", ["none", "counts", "truncate(1)", "truncate(40)", "full"])
def test_the_default_mode_covers_every_column(warehouse, mode):
    table = wide_table(warehouse, {"write.metadata.metrics.default": mode})
    compact_and_check(table, modes={"*": mode})


def test_a_columns_own_mode_beats_the_default(warehouse):
    modes = {"note": "full", "raw": "truncate(2)", "score": "none", "place.city": "truncate(1)"}
    properties = {f"write.metadata.metrics.column.{name}": mode for name, mode in modes.items()}
    table = wide_table(warehouse, {"write.metadata.metrics.default": "counts", **properties})
    compact_and_check(table, modes={"*": "counts", **modes})


def test_metrics_cover_every_row_group(warehouse):
    table = wide_table(warehouse, {"write.parquet.row-group-size-bytes": "8192"})
    compact_and_check(table)
    (file,) = table.data_files()
    assert len(file.file["split_offsets"]) > 1


def test_a_sort_column_keeps_its_bounds_and_the_file_claims_no_order(warehouse):
    table = samples.plain_table(warehouse)
    with table.pyiceberg().update_sort_order() as order:
        order.asc("text", IdentityTransform())
    table.set_properties({"write.metadata.metrics.default": "none"})
    compact_and_check(table, "--strategy", "binpack", modes={"*": "none", "text": "truncate(16)"})


@pytest.mark.parametrize(
    ("properties", "covered"),
    [
        ({}, 100),
        ({"write.metadata.metrics.max-inferred-column-defaults": "3"}, 3),
        ({"write.metadata.metrics.default": "truncate(16)"}, 105),
    ],
    ids=["unset", "lower-limit", "explicit-default"],
)
def test_only_the_first_columns_get_metrics_unless_a_default_is_set(warehouse, properties, covered):
    names = ["id", *(f"c{n}" for n in range(104))]
    batches = [pa.table({name: [n] for name in names}) for n in range(2)]
    table = warehouse.create(batches[0].schema, properties=properties)
    table.append(*batches)
    compact_and_check(table, "--rewrite-all", modes=dict.fromkeys(names[covered:], "none"))


@pytest.mark.parametrize(
    ("value", "upper"),
    [
        ("a" * 16, "a" * 16),
        ("a" * 17, "a" * 15 + "b"),
        ("é" * 17, "é" * 15 + "ê"),
        ("a" * 15 + "\x7f" + "a", "a" * 15 + "\x80"),
        ("a" * 15 + "\ud7ff" + "a", "a" * 15 + "\ue000"),
        ("a" + LAST_CHARACTER * 16, "b"),
        (LAST_CHARACTER * 17, None),
    ],
    ids=["fits", "ascii", "two-byte", "grows", "surrogates", "carries", "impossible"],
)
def test_a_truncated_string_bound_is_rounded_up(warehouse, value, upper):
    table = one_column_table(warehouse, pa.string(), [value])
    compact_and_check(table)
    assert bounds(table) == (value[:16].encode(), upper and upper.encode())


@pytest.mark.parametrize(
    ("value", "upper"),
    [(b"\x01" + b"\xff" * 16, b"\x02"), (b"\xff" * 17, None)],
    ids=["carries", "impossible"],
)
def test_a_truncated_binary_bound_is_rounded_up(warehouse, value, upper):
    table = one_column_table(warehouse, pa.binary(), [value])
    compact_and_check(table)
    assert bounds(table) == (value[:16], upper)


@pytest.mark.parametrize(
    ("first_bytes", "has_bounds"), [(b"\x00\x7f", True), (b"\x80\xff", True), (b"\x7f\x80", False)]
)
def test_uuids_have_bounds_only_where_all_engines_order_them_alike(
    warehouse, first_bytes, has_bounds
):
    low, high = (bytes([first]) * 16 for first in first_bytes)
    table = one_column_table(warehouse, pa.uuid(), [low, high])
    compact_and_check(table)
    assert bounds(table) == ((low, high) if has_bounds else (None, None))


def test_a_column_of_only_nan_and_null_has_no_bounds(warehouse):
    table = one_column_table(warehouse, pa.float64(), [math.nan, None])
    compact_and_check(table)
    assert bounds(table) == (None, None)
    assert len(table.rows(where="value IS NAN")) == 3


def test_negative_zero_is_below_positive_zero(warehouse):
    table = one_column_table(warehouse, pa.float32(), [0.0, -0.0, math.nan])
    compact_and_check(table)
    assert bounds(table) == (b"\x00\x00\x00\x80", b"\x00\x00\x00\x00")


def test_the_check_itself_agrees_with_the_metrics_that_spark_writes(warehouse):
    # We leave out some bounds of UUIDs that Java writes.
    rows = samples.wide(0, 300).drop_columns("token")
    warehouse.create(rows.schema, "db.source").append(rows)
    table = warehouse.create(rows.schema)
    warehouse.sql("INSERT INTO db.t SELECT * FROM db.source")

    (file,) = table.data_files()
    check_entry(file, table.pyiceberg().schema(), {})
