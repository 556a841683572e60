"""Trino reads compacted files in every codec that it has."""

import random

import pyarrow as pa
import pytest

from tests.support import duck
from tests.support.cleanup.tables import Subject
from tests.support.java.tables import Lake
from tests.support.parquet_pages import data_pages
from tests.support.rows import rows_of
from tests.trino.server import QueryError, Trino
from tests.trino.tables import compact

CODECS = ("zstd", "snappy", "gzip", "lz4", "uncompressed")
SCHEMA = pa.schema({"id": pa.int64(), "region": pa.string(), "text": pa.string()})
# Hadoop's LZ4 framing has blocks of this size, and a reader may have no room for a larger one.
LZ4_BLOCK_BYTES = 256 * 1024
PAGE_ROWS = 10_000
TEXT_BYTES = 64


def batch(first_id: int, count: int) -> pa.Table:
    """The texts are random, so that they get no dictionary and stay large when compressed."""
    ids = range(first_id, first_id + count)
    chance = random.Random(first_id)
    columns = {
        "id": ids,
        "region": [("east", "west", None)[id_ % 3] for id_ in ids],
        "text": [chance.randbytes(TEXT_BYTES // 2).hex() for _ in ids],
    }
    return pa.table(columns, SCHEMA)


def compacted(lake: Lake, name: str, codec: str, batches: list[pa.Table], method: str) -> Subject:
    """PyIceberg writes the batches in zstd, and icepress makes one file of them in `codec`."""
    written = lake.warehouse.create(SCHEMA, name)
    written.append(*batches)
    written.set_properties(
        {"write.parquet.compression-codec": codec, "write.parquet.page-row-limit": str(PAGE_ROWS)}
    )
    table = Subject(lake, name)
    compact(table, "--rewrite-all", "--rewrite-method", method)
    (file,) = table.data_files()
    query = "SELECT DISTINCT lower(compression) FROM parquet_metadata(?)"
    ((stored,),) = duck.connect().execute(query, [str(file.path)]).fetchall()
    assert stored.startswith(codec)
    return table


def assert_trino_reads(trino: Trino, table: Subject, batches: list[pa.Table]) -> None:
    expected = sorted(rows_of(pa.concat_tables(batches)))
    assert trino(f"SELECT * FROM {table.name} ORDER BY id") == expected
    # A filter makes Trino consult the bounds, the dictionaries and the page index.
    last = expected[-1]
    assert trino(f"SELECT * FROM {table.name} WHERE text = '{last[2]}'") == [last]


@pytest.mark.parametrize("method", ["merge", "arrow"])
@pytest.mark.parametrize("codec", CODECS)
def test_small_columns(trino: Trino, lake: Lake, name: str, codec: str, method: str) -> None:
    batches = [batch(0, 20), batch(20, 20)]

    table = compacted(lake, name, codec, batches, method)

    assert_trino_reads(trino, table, batches)


@pytest.mark.parametrize("method", ["merge", "arrow"])
@pytest.mark.parametrize("codec", CODECS)
def test_columns_of_several_large_pages(
    trino: Trino, lake: Lake, name: str, codec: str, method: str
) -> None:
    batches = [batch(0, 15_000), batch(15_000, 15_000)]

    table = compacted(lake, name, codec, batches, method)

    assert_trino_reads(trino, table, batches)
    (file,) = table.data_files()
    pages = data_pages(file.path, "text")
    assert sum(page.uncompressed_bytes > LZ4_BLOCK_BYTES for page in pages) >= 2


def test_trino_reads_brotli_from_no_writer(trino: Trino, lake: Lake, name: str) -> None:
    """This is why `CODECS` lacks it. If a newer Trino fails this test, add the codec there."""
    properties = {"write.parquet.compression-codec": "brotli"}
    lake.warehouse.create(SCHEMA, name, properties=properties).append(batch(0, 20))

    with pytest.raises(QueryError, match="BROTLI"):
        trino(f"SELECT * FROM {name}")
