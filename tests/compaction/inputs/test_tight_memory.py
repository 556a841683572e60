"""Tables whose pages do not all fit in memory come out the same, or are refused by name."""

import random

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from tests.sorting.checks import DEBUG, cluster, read, skipped
from tests.sorting.tables import shuffled
from tests.support.compaction.checks import unchanged
from tests.support.compaction.plain_pages import add_plain_files

# However small the budget, cursors may keep 16 MiB of pages, and so may the writer.
COLUMNS = 36
ROWS = 1000
TIGHT = ("--memory-budget-bytes", "32MiB", "--rewrite-all", "--verify")


@pytest.mark.parametrize(
    "options", [(), ("--sort-order", "id"), ("--rewrite-method", "arrow")], ids=str
)
def test_a_table_with_a_large_page_in_each_of_many_columns(warehouse, options):
    ids = pa.array(shuffled(range(ROWS)))
    text = pc.utf8_lpad(ids.cast(pa.string()), 900, "-")
    texts = {f"c{n}": pc.binary_join_element_wise(text, str(n), "/") for n in range(COLUMNS)}
    rows = pa.table({"id": ids, **texts})
    table = warehouse.create(rows.schema, properties={"write.parquet.compression-codec": "snappy"})
    add_plain_files(table, [rows])

    cluster(table, *TIGHT, *options)

    expected = sorted(ids.to_pylist()) if "--sort-order" in options else ids.to_pylist()
    assert read(table.data_files())["id"].to_pylist() == expected


def test_long_values_that_lose_their_shared_prefix_are_measured_and_written(warehouse):
    prefix = random.Random(0).randbytes(2**20)
    rows = pa.table({"id": range(40), "blob": [prefix + bytes([n]) for n in range(40)]})
    table = warehouse.create(rows.schema)
    path = table.folder() / "deltas.parquet"
    encodings = {"blob": "DELTA_BYTE_ARRAY"}
    pq.write_table(
        rows, path, use_dictionary=False, column_encoding=encodings, data_page_size=2**25
    )
    table.pyiceberg().add_files([path.as_uri()])
    options = ("--memory-budget-bytes", "96MiB", "--rewrite-all", "--rewrite-method", "merge")

    outcome = warehouse.icepress("compact", table.name, *options, env=DEBUG)

    assert "starts again, and measures its rows" in outcome.stderr
    assert read(table.data_files()).to_pylist() == rows.to_pylist()
    assert len(list(table.folder().rglob("icepress-*.parquet"))) == 1


def test_a_footer_that_would_fill_the_memory_is_refused_with_the_remedy(warehouse):
    rows = pa.table({f"a_long_name_for_column_{n:0200}": range(1000) for n in range(40)})
    table = warehouse.create(rows.schema)
    path = table.folder() / "many-row-groups.parquet"
    pq.write_table(rows, path, row_group_size=1)
    table.pyiceberg().add_files([path.as_uri()])

    with unchanged(table):
        report = table.compact(*TIGHT)

    assert skipped(report) == {"cannot_rewrite": 1}
    assert "raise memory-budget-bytes" in str(report["skipped"])
