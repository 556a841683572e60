"""A row group of a healthy size goes into the new file as it is. Any other is rewritten."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import samples
from tests.support.compaction.checks import compact_and_check
from tests.support.parquet_pages import first_byte
from tests.support.warehouse import READERS

FILES = 3
HEALTHY = {"write.parquet.row-group-size-bytes": "65536"}


def text_chunks(file):
    footer, content = pq.read_metadata(file.path), file.path.read_bytes()
    chunks = (footer.row_group(group).column(2) for group in range(footer.num_row_groups))
    return [content[first_byte(it) : first_byte(it) + it.total_compressed_size] for it in chunks]


def rewrite(warehouse, properties, *options, **checks):
    """Gives the table, and how many of its inputs' `text` chunks the output holds unchanged."""
    table = samples.plain_table(warehouse, FILES, rows=1500)
    inputs = {chunk for file in table.data_files() for chunk in text_chunks(file)}
    table.set_properties(properties)
    compact_and_check(table, "--rewrite-all", "--verify", *options, **checks)
    (output,) = table.data_files()
    return table, len(inputs.intersection(text_chunks(output)))


def test_healthy_row_groups_are_copied_and_every_reader_finds_their_rows(warehouse):
    table, copied = rewrite(warehouse, HEALTHY, readers=READERS)

    assert copied == FILES
    for wanted in (0, 1499, 1500, 4499):
        assert table.rows("spark", f"id = {wanted}", "id") == [(wanted,)]


@pytest.mark.parametrize(
    ("properties", "options"),
    [
        pytest.param({"write.parquet.row-group-size-bytes": "262144"}, [], id="tiny"),
        pytest.param({"write.parquet.row-group-size-bytes": "16384"}, [], id="huge"),
        pytest.param(HEALTHY | {"write.parquet.compression-codec": "gzip"}, [], id="other codec"),
        pytest.param(
            HEALTHY | {"write.parquet.bloom-filter-enabled.column.text": "true"},
            [],
            id="lacks a bloom filter",
        ),
        pytest.param(HEALTHY, ["--rewrite-method", "merge"], id="merge"),
        pytest.param(HEALTHY, ["--rewrite-method", "arrow"], id="arrow"),
    ],
)
def test_nothing_is_copied_that_the_table_would_not_have_written(warehouse, properties, options):
    assert rewrite(warehouse, properties, *options)[1] == 0


def spark_like_table(warehouse, last_text):
    """`text` is optional, but the files store it as required. `last_text` gives one more file."""
    strict = pa.schema([pa.field("id", pa.int64(), False), pa.field("text", pa.string(), False)])
    table = warehouse.create(strict.insert(1, pa.field("part", pa.string())))
    schema = table.pyiceberg().schema().as_arrow()
    table.append(*(samples.plain(n * 1500, 1500).cast(schema) for n in range(FILES)))
    with table.pyiceberg().update_schema() as update:
        update.make_column_optional("text")
    if last_text:
        table.append(last_text(samples.plain(9000, 1500)))
    table.set_properties(HEALTHY)
    return table


def is_required(file):
    return pq.read_metadata(file.path).schema.column(2).max_definition_level == 0


def test_a_column_that_every_input_stores_as_required_is_copied(warehouse):
    table = spark_like_table(warehouse, None)
    inputs = {chunk for file in table.data_files() for chunk in text_chunks(file)}

    compact_and_check(table, "--rewrite-all", "--verify", readers=READERS)

    (output,) = table.data_files()
    assert set(text_chunks(output)) == inputs
    assert not table.pyiceberg().schema().find_field("text").required
    table.append(pa.table({"id": [-1], "part": ["a"], "text": [None]}, samples.PLAIN))
    compact_and_check(table, "--rewrite-all", "--verify", readers=READERS)
    assert table.rows("spark", "text IS NULL", "id") == [(-1,)]


@pytest.mark.parametrize(
    "last_text",
    [
        pytest.param(lambda rows: rows, id="optional"),
        pytest.param(
            lambda rows: rows.set_column(
                2, "text", pa.array([None, *rows["text"].to_pylist()[1:]])
            ),
            id="null",
        ),
        pytest.param(lambda rows: rows.drop_columns("text"), id="absent"),
    ],
)
def test_one_input_that_may_have_a_null_keeps_a_column_optional(warehouse, last_text):
    table = spark_like_table(warehouse, last_text)

    compact_and_check(table, "--rewrite-all", "--verify")

    (output,) = table.data_files()
    assert not is_required(output)
