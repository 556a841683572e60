"""The table's `write.parquet.*` properties shape the files that we write."""

import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import duck, samples
from tests.support.compaction.checks import compact_and_check
from tests.support.parquet_pages import data_pages
from tests.support.rows import comparable
from tests.support.warehouse import READERS


def compact_under(table, properties, **checks):
    """Rewrites the table into one file under these `write.parquet.` properties."""
    table.set_properties({f"write.parquet.{key}": str(value) for key, value in properties.items()})
    compact_and_check(table, "--rewrite-all", **checks)
    (file,) = table.data_files()
    return file


def column_chunks(file, *fields):
    query = f"SELECT {', '.join(fields)} FROM parquet_metadata(?)"
    return duck.connect().execute(query, [str(file.path)]).fetchall()


@pytest.mark.parametrize(
    ("codec", "stored_as", "readers"),
    [
        ("zstd", "ZSTD", READERS),
        ("SNAPPY", "SNAPPY", READERS),
        ("gzip", "GZIP", READERS),
        ("uncompressed", "UNCOMPRESSED", READERS),
        # As in Java. DuckDB has no such codec.
        ("lz4", "LZ4", ["pyiceberg", "spark"]),
        ("lz4_raw", "LZ4_RAW", READERS),
        # Spark ships no Brotli codec.
        ("brotli", "BROTLI", ["pyiceberg", "duckdb"]),
    ],
)
def test_every_column_uses_the_tables_codec(warehouse, codec, stored_as, readers):
    table = warehouse.create(samples.WIDE.remove(samples.WIDE.get_field_index("note")))
    table.append(*(samples.wide(n * 20, 20).drop_columns("note") for n in range(2)))
    file = compact_under(table, {"compression-codec": codec}, readers=readers)
    assert set(column_chunks(file, "compression")) == {(stored_as,)}


def test_without_a_codec_property_the_output_is_zstd_at_level_3(warehouse):
    sizes = {}
    for name, properties in {"unset": {}, "three": {"compression-level": 3}}.items():
        table = samples.plain_table(warehouse, rows=500, name=f"db.{name}")
        assert "write.parquet.compression-codec" not in table.metadata()["properties"]
        file = compact_under(table, properties)
        assert set(column_chunks(file, "compression")) == {("ZSTD",)}
        sizes[name] = file.metric("column_sizes")
    assert sizes["unset"] == sizes["three"]


@pytest.mark.parametrize(("codec", "high"), [("zstd", 19), ("gzip", 9)])
def test_a_higher_compression_level_gives_a_smaller_file(warehouse, codec, high):
    sizes = []
    for level in (1, high):
        table = samples.plain_table(warehouse, files=2, rows=1000, name=f"db.level_{level}")
        properties = {"compression-codec": codec, "compression-level": level}
        sizes.append(compact_under(table, properties).size)
    assert sizes[1] < sizes[0] * 0.98


def test_an_unknown_codec_is_an_error_that_names_it(warehouse):
    table = samples.plain_table(warehouse)
    table.set_properties({"write.parquet.compression-codec": "squeeze"})
    location = table.metadata_location()

    assert "squeeze" in table.compact(expect=1)["failures"][0]["message"]
    assert table.metadata_location() == location


def test_small_files_are_joined_into_one_row_group(warehouse):
    file = compact_under(samples.plain_table(warehouse, files=10, rows=300), {})
    assert pq.read_metadata(file.path).num_row_groups == 1


@pytest.mark.parametrize(("files", "rows"), [(20, 500), (1, 10_000)], ids=["joined", "cut"])
def test_row_groups_are_near_the_tables_size(warehouse, files, rows):
    limit = 48 * 1024
    table = samples.plain_table(warehouse, files, rows)

    file = compact_under(table, {"row-group-size-bytes": limit}, readers=READERS)

    sizes = {}
    for group, size in column_chunks(file, "row_group_id", "total_compressed_size"):
        sizes[group] = sizes.get(group, 0) + size
    *full, last = sizes.values()
    assert len(full) >= 3
    assert all(limit / 3 <= size <= limit * 1.5 for size in full), sizes
    assert last <= limit * 1.5


@pytest.mark.parametrize(
    ("properties", "expected"),
    [({}, [2**19, 475_712]), ({"write.parquet.row-group-size-bytes": "134217728"}, [1_000_000])],
    ids=["unset", "set"],
)
def test_row_groups_have_a_row_limit_unless_the_table_sizes_them(warehouse, properties, expected):
    batch = pa.table({"id": pa.repeat(7, 50_000)})
    table = warehouse.create(batch.schema)
    table.append(*[batch] * 20)
    table.set_properties(properties)

    table.compact()

    (file,) = table.data_files()
    footer = pq.read_metadata(file.path)
    assert [footer.row_group(n).num_rows for n in range(footer.num_row_groups)] == expected


@pytest.mark.parametrize(
    ("zeros", "properties", "groups"),
    [(1000, {}, 2), (0, {}, 1), (1000, {"write.parquet.row-group-size-bytes": "134217728"}, 1)],
    ids=["unset", "incompressible", "set"],
)
def test_a_row_group_that_decompresses_to_much_ends_at_half_the_default_size(
    warehouse, zeros, properties, groups
):
    rng = random.Random(1)
    batch = pa.table({"blob": [rng.randbytes(1000) + bytes(zeros) for _ in range(18_000)]})
    table = warehouse.create(batch.schema)
    table.append(*[batch] * 5)
    table.set_properties(properties)

    table.compact()

    (file,) = table.data_files()
    footer = pq.read_metadata(file.path)
    assert (footer.num_rows, footer.num_row_groups) == (90_000, groups)
    assert footer.row_group(0).column(0).total_compressed_size > 60 * 2**20


def test_spark_reads_each_row_once_when_it_splits_at_our_offsets(warehouse):
    table = samples.plain_table(warehouse, files=10, rows=500)
    table.set_properties({"read.split.target-size": "20000", "read.split.open-file-cost": "1"})
    compact_under(table, {"row-group-size-bytes": 32 * 1024}, readers=["spark"])
    assert len(table.rows("spark", select="DISTINCT spark_partition_id()")) > 1


def test_pages_keep_to_the_tables_page_size(warehouse):
    table = samples.plain_table(warehouse, rows=1000)
    file = compact_under(table, {"page-size-bytes": 8192, "dict-size-bytes": 1024})
    sizes = [page.uncompressed_bytes for page in data_pages(file.path, "text")]
    assert 4096 <= max(sizes) <= 2 * 8192


def test_pages_keep_to_the_tables_row_limit(warehouse):
    file = compact_under(samples.plain_table(warehouse, rows=1000), {"page-row-limit": 300})
    for column in samples.PLAIN.names:
        rows = [page.values for page in data_pages(file.path, column)]
        assert sum(rows) == 5000
        assert max(rows) <= 300, column


def test_a_reader_that_skips_pages_by_our_index_finds_every_row(warehouse):
    table = warehouse.create(samples.WIDE.remove(samples.WIDE.get_field_index("token")))
    table.append(*(samples.wide(n * 100, 100).drop_columns("token") for n in range(5)))
    file = compact_under(table, {"page-row-limit": 8})

    # Iceberg's reader ignores page indexes, but Spark's own Parquet reader uses them.
    parquet = warehouse.spark.read.parquet(str(file.path))
    for where in [
        "id BETWEEN 95 AND 105",
        "small = -2147483648",
        "kind IS NULL",
        "score BETWEEN 90 AND 100",
        "huge < -9000000000000000000000000000.0",
        f"note LIKE '{samples.LONG_PREFIX}0042%'",
        "place.city = 'rime'",
    ]:
        found = sorted(row.id for row in parquet.where(where).select("id").collect())
        assert found == sorted(n for (n,) in table.rows("duckdb", where, "id")), where
        assert found, where


BLOOM_COLUMNS = {
    "id": "{}",
    "small": "{}",
    "score": "double('{}')",
    "price": "{:f}BD",
    "total": "{:f}BD",
    "huge": "{:f}BD",
    "born": "DATE '{}'",
    "seen": "TIMESTAMP '{}'",
    "note": "'{}'",
    "place.city": "'{}'",
}


def test_spark_finds_rows_through_our_bloom_filters(warehouse):
    batches = [samples.wide(n * 60, 60) for n in range(5)]
    table = warehouse.create(samples.WIDE)
    table.append(*batches)

    file = compact_under(table, {f"bloom-filter-enabled.column.{c}": "true" for c in BLOOM_COLUMNS})

    chunks = column_chunks(file, "path_in_schema", "bloom_filter_offset")
    assert {path.replace(", ", ".") for path, offset in chunks if offset} == set(BLOOM_COLUMNS)
    # A value from every input: were one missing from a filter, Spark would skip the row group.
    for batch in batches:
        row = next(
            row
            for row in batch.flatten().to_pylist()
            if all(row[c] is not None and comparable(row[c]) == row[c] for c in BLOOM_COLUMNS)
        )
        where = " AND ".join(f"{c} = {form.format(row[c])}" for c, form in BLOOM_COLUMNS.items())
        assert table.rows("spark", where, "id") == [(row["id"],)]


def test_a_bloom_filter_admits_every_value_and_rules_out_most_others(warehouse):
    table = samples.plain_table(warehouse, rows=20)
    file = compact_under(table, {"bloom-filter-enabled.column.text": "true"})
    connection = duck.connect()

    def is_ruled_out(text):
        query = "SELECT bool_and(bloom_filter_excludes) FROM parquet_bloom_probe(?, 'text', ?)"
        return connection.execute(query, [str(file.path), text]).fetchone()[0]

    texts = [text for (text,) in table.rows(select="text")]
    assert not any(map(is_ruled_out, texts))
    assert sum(is_ruled_out(f"{text}!") for text in texts) >= 90
