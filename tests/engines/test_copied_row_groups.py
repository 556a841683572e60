"""A row group of a healthy size goes into the new file as it is. Any other is rewritten."""

import pyarrow.parquet as pq
import pytest

from tests.engines import samples
from tests.engines.checks import compact_and_check
from tests.engines.parquet_pages import first_byte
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
