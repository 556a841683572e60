"""Tables of every type, from both writers, read back by all three engines."""

import pyarrow as pa
import pytest
from pyiceberg.transforms import BucketTransform, DayTransform, IdentityTransform

from tests.support import duck, samples
from tests.support.compaction.checks import check_nothing_left_to_do, check_rows, compact_and_check
from tests.support.rows import rows_of
from tests.support.warehouse import READERS, Table, Warehouse

BATCHES, BATCH_ROWS = 5, 300

# Comparisons of floats have two ends, because engines disagree on whether NaN is above a number.
FILTERS = [
    "id = 777",
    "id >= 1490",
    "flag = true AND small < 0",
    "small = 2147483647",
    "big < -9000000000000000000",
    "score >= -0.5 AND score <= 0.5",
    "ratio >= 99.0 AND ratio <= 100.0",
    "price <= -9999999.99",
    "total > 90000000000000.0000",
    "huge < 0.0000000000",
    "born < '1970-01-01'",
    "wall < '1970-01-01T00:00:00'",
    "seen >= '2024-02-29T12:00:00+00:00'",
    "seen IS NULL",
    "kind IN ('view', 'absent')",
    f"note LIKE '{samples.LONG_PREFIX}0149%'",
    f"note = '{'🧊' * 20}'",
    "note = ''",
    "nothing IS NULL AND kind IS NOT NULL",
    "place.city = '氷河'",
]


def write_with_pyiceberg(table: Table, batches: list[pa.Table]) -> None:
    table.append(*batches)


def write_with_spark(table: Table, batches: list[pa.Table]) -> None:
    source = table.warehouse.create(samples.WIDE, "db.source")
    source.append(pa.concat_tables(batches))
    # Each task writes its own file into every partition.
    table.set_properties({"write.distribution-mode": "none"})
    rows = table.warehouse.spark.table(source.name).repartition(len(batches), "id")
    rows.writeTo(table.name).append()


@pytest.fixture(
    scope="module",
    params=[
        pytest.param((write_with_pyiceberg, True), id="pyiceberg-partitioned"),
        pytest.param((write_with_spark, True), id="spark-partitioned"),
        pytest.param((write_with_spark, False), id="spark-unpartitioned"),
    ],
)
def compacted(request, tmp_path_factory, batches):
    """A compacted table. Tests share it, so they leave its rows alone."""
    write, partitioned = request.param
    warehouse = Warehouse(tmp_path_factory.mktemp("every-type"))
    table = warehouse.create(samples.WIDE)
    if partitioned:
        with table.pyiceberg().update_spec() as spec:
            spec.add_field("seen", DayTransform())
            spec.add_field("id", BucketTransform(2))
            spec.add_field("kind", IdentityTransform())
    write(table, batches)
    compact_and_check(table, "--min-input-files", 2)
    yield table
    warehouse.close()


@pytest.fixture(scope="module")
def batches():
    return [samples.wide(n * BATCH_ROWS, BATCH_ROWS) for n in range(BATCHES)]


@pytest.fixture(scope="module")
def matching_ids(batches):
    """Runs a filter on the rows in memory, where no statistics can mislead it."""
    connection = duck.connect()
    connection.from_arrow(pa.concat_tables(batches)).create("source")
    connection.execute("PRAGMA disable_optimizer")
    return lambda where: rows_of(
        connection.execute(f"SELECT id FROM source WHERE {where}").to_arrow_table()
    )


def test_each_partition_ends_as_one_file(compacted):
    files = compacted.data_files()
    assert len(files) == len({file.partition for file in files})


@pytest.mark.parametrize("reader", READERS)
def test_reader_sees_the_rows_that_were_written(compacted, batches, reader):
    check_rows(compacted, rows_of(pa.concat_tables(batches)), [reader])


@pytest.mark.parametrize("reader", READERS)
def test_filters_find_every_matching_row(compacted, matching_ids, reader):
    for where in FILTERS:
        expected = matching_ids(where)
        assert 0 < len(expected) < BATCHES * BATCH_ROWS, where
        assert compacted.rows(reader, where, "id") == expected, where


@pytest.mark.parametrize(
    ("reader", "where"),
    [("pyiceberg", "score IS NAN"), ("duckdb", "isnan(score)"), ("spark", "score = double('NaN')")],
)
def test_a_filter_for_nan_finds_every_nan(compacted, matching_ids, reader, where):
    assert compacted.rows(reader, where, "id") == matching_ids("isnan(score)")


def test_spark_answers_aggregates_from_our_metrics(compacted, batches):
    select = "count(*), count(score), count(nothing), min(small), max(big), min(huge), min(born)"
    source = duck.connect().from_arrow(pa.concat_tables(batches))
    assert compacted.rows("spark", select=select) == rows_of(
        source.aggregate(select).to_arrow_table()
    )


def test_a_second_run_commits_nothing(compacted):
    check_nothing_left_to_do(compacted, "--min-input-files", 2)


@pytest.mark.parametrize("version", [1, 2])
def test_spark_creates_a_table_and_goes_on_writing_after_compaction(warehouse, version):
    warehouse.sql(
        "CREATE TABLE db.t (id bigint NOT NULL, seen timestamp, price decimal(20, 2), note string,"
        " point struct<x: double, tags: array<string>>) USING iceberg PARTITIONED BY (days(seen))"
        f" TBLPROPERTIES ('format-version' = '{version}', 'write.distribution-mode' = 'none')"
    )
    insert = (
        "INSERT INTO db.t SELECT id, timestamp_seconds(id % 2 * 86400), id / 7, repeat('ab', id),"
        " struct(if(id % 3 = 0, double('NaN'), id), array('x', NULL)) FROM range({}, {}, 1, 5)"
    )
    warehouse.sql(insert.format(0, 100))
    table = warehouse.table()
    assert compact_and_check(table, readers=READERS)["files_after"] == 2
    assert table.metadata()["format-version"] == version

    warehouse.sql(insert.format(100, 200))
    warehouse.sql("DELETE FROM db.t WHERE id = 3")
    warehouse.sql(f"CALL {warehouse.name}.system.rewrite_manifests('db.t')")
    assert table.rows("spark", select="id") == sorted(
        ((n,) for n in range(200) if n != 3), key=repr
    )

    assert compact_and_check(table, readers=READERS)["files_after"] == 2


def test_spark_expires_the_replaced_files_and_keeps_ours(warehouse):
    table = samples.plain_table(warehouse)
    rows = table.rows()
    compact_and_check(table)

    warehouse.sql(
        f"CALL {warehouse.name}.system.expire_snapshots('db.t', TIMESTAMP '2999-01-01 00:00:00', 1)"
    )

    check_rows(table, rows, READERS)
    data = {path for path in warehouse.files() if path.suffix == ".parquet"}
    assert data == {file.path for file in table.data_files()}


def test_null_and_empty_are_told_apart_at_every_depth(warehouse):
    warehouse.sql(
        "CREATE TABLE db.t (id bigint, v array<struct<m: map<int, array<int>>>>) USING iceberg"
    )
    values = ["NULL", "array()", "array(NULL)"]
    maps = ["NULL", "map()", "map(1, NULL)", "map(1, array())", "map(1, array(NULL), 2, array(3))"]
    values += [f"array(named_struct('m', {value}))" for value in maps]
    cases = " ".join(f"WHEN {n} THEN {value}" for n, value in enumerate(values))
    warehouse.sql(f"INSERT INTO db.t SELECT id, CASE id % 8 {cases} END FROM range(0, 80, 1, 5)")
    table = warehouse.table()

    compact_and_check(table, readers=["spark", "duckdb"])

    assert len(set(table.rows("duckdb", select="v"))) == len(values)


def test_time_columns_survive(warehouse):
    schema = pa.schema([("id", pa.int64()), ("clock", pa.time64("us"))])
    table = warehouse.create(schema)
    for n in range(5):
        clocks = [0, None, 86_399_999_999, n * 3_600_000_001]
        table.append(pa.table({"id": range(n * 4, n * 4 + 4), "clock": clocks}, schema))

    compact_and_check(table)

    assert len(table.rows("duckdb", "clock > '23:00:00'")) == 5
