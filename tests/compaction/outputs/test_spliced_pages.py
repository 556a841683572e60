"""A plain page goes into the new file as it is stored, and every reader finds its rows."""

import random

import pyarrow as pa
import pytest

from tests.support.compaction.checks import compact_and_check
from tests.support.compaction.plain_pages import add_plain_files, is_required, spliced_pages
from tests.support.warehouse import READERS

ROWS = 1200
OPTIONAL = pa.schema([pa.field("id", pa.int64()), pa.field("text", pa.string())])
# Spark stores a column as required whenever its query can give no null.
REQUIRED = pa.schema([field.with_nullable(False) for field in OPTIONAL])


def batch(number, schema, null_at=None):
    rng = random.Random(number)
    texts = [None if row == null_at else rng.randbytes(40).hex() for row in range(ROWS)]
    return pa.table([range(number * ROWS, (number + 1) * ROWS), texts], schema=schema)


def compact(table, *options, **checks):
    """Tells of each input whether the new files have its page of `text` as it was."""
    inputs = table.data_files()
    compact_and_check(table, "--rewrite-all", "--verify", *options, **checks)
    return spliced_pages(inputs, table.data_files(), "text")


@pytest.mark.parametrize(("schema", "null_at"), [(OPTIONAL, 7), (REQUIRED, None)])
def test_every_reader_finds_the_rows_of_spliced_pages(warehouse, schema, null_at):
    table = warehouse.create(OPTIONAL)
    add_plain_files(table, [batch(number, schema, null_at) for number in range(3)])

    assert compact(table, readers=READERS) == [True] * 3

    wanted = batch(1, schema, null_at)["text"][ROWS - 1]
    assert table.rows("spark", f"text = '{wanted}'", "id") == [(2 * ROWS - 1,)]


@pytest.mark.parametrize(
    ("properties", "options"),
    [({"write.parquet.compression-codec": "gzip"}, []), ({}, ["--rewrite-method", "arrow"])],
)
def test_nothing_is_spliced_in_another_codec_or_through_arrow(warehouse, properties, options):
    table = warehouse.create(OPTIONAL, properties=properties)
    add_plain_files(table, [batch(number, OPTIONAL) for number in range(2)])

    assert compact(table, *options) == [False] * 2


@pytest.mark.parametrize(("null_at", "spliced"), [(None, [True, False]), (7, [False, True])])
def test_a_column_is_required_only_if_no_input_has_a_null(warehouse, null_at, spliced):
    table = warehouse.create(OPTIONAL)
    add_plain_files(table, [batch(0, REQUIRED), batch(1, OPTIONAL, null_at)])

    assert compact(table) == spliced

    (output,) = table.data_files()
    assert is_required(output, "text") == (null_at is None)


def test_a_manifest_that_hides_a_null_costs_one_more_file_and_no_row(warehouse):
    table = warehouse.create(OPTIONAL)
    add_plain_files(table, [batch(0, REQUIRED), batch(1, OPTIONAL, 7)], hides_nulls=True)

    compact(table)

    assert sorted(is_required(file, "text") for file in table.data_files()) == [False, True]
