"""Every partition transform, and partition values that are awkward in a path."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from urllib.parse import unquote_plus
from uuid import UUID

import pyarrow as pa
import pytest
from pyiceberg.transforms import IdentityTransform, parse_transform

from tests.support import samples
from tests.support.compaction.checks import check_nothing_left_to_do, check_rows, compact_and_check
from tests.support.warehouse import READERS

# Per column: a type, and values on both sides of zero that fall into different partitions.
COLUMNS = {
    "flag": (pa.bool_(), [False, True]),
    "small": (pa.int32(), [-1, 34]),
    "big": (pa.int64(), [-(2**40), 2**40]),
    "ratio": (pa.float32(), [-1.5, 2.25]),
    "score": (pa.float64(), [-1.5, 1e100]),
    "price": (pa.decimal128(9, 2), [Decimal("-0.05"), Decimal("10.65")]),
    "huge": (pa.decimal128(38, 10), [Decimal("-1e-10"), Decimal("1e20")]),
    "born": (pa.date32(), [date(1969, 12, 31), date(2024, 2, 29)]),
    "clock": (pa.time64("us"), [time(0, 0), time(23, 59, 59, 999_999)]),
    "wall": (pa.timestamp("us"), [datetime(1969, 12, 31, 23, 59), datetime(2024, 2, 29, 1)]),
    "seen": (
        pa.timestamp("us", "UTC"),
        [datetime(1969, 12, 31, 23, 59, tzinfo=UTC), datetime(2024, 2, 29, 1, tzinfo=UTC)],
    ),
    "word": (pa.string(), ["iceberg", "氷河の氷"]),
    "raw": (pa.binary(), [b"\x00\x01\x02\x03", b"\xff\xfe\xfd\xfc"]),
    "code": (pa.binary(2), [b"\x00\x01", b"\xff\xfe"]),
}
DATES = ["born", "wall", "seen"]
TRANSFORMS = {
    "identity": list(COLUMNS),
    "bucket[16]": ["small", "big", "price", "huge", *DATES, "word", "raw"],
    "truncate[3]": ["small", "big", "price", "word", "raw"],
    "year": DATES,
    "month": DATES,
    "day": DATES,
    "hour": ["wall", "seen"],
}


def three_rows(columns, first):
    """A row for each of the columns' two values, and a row of nulls."""
    arrays = {name: pa.array([*COLUMNS[name][1], None], COLUMNS[name][0]) for name in columns}
    return pa.table({"id": pa.array(range(first, first + 3), pa.int64()), **arrays})


def partitioned_by_each(warehouse, transform, columns):
    table = warehouse.create(three_rows(columns, 0).schema)
    with table.pyiceberg().update_spec() as spec:
        for column in columns:
            spec.add_field(column, parse_transform(transform))
    return table


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_partitions_that_pyiceberg_wrote_stay_apart(warehouse, transform):
    columns = TRANSFORMS[transform]
    table = partitioned_by_each(warehouse, transform, columns)
    table.append(three_rows(columns, 0), three_rows(columns, 3))

    report = compact_and_check(table, "--min-input-files", 2)

    assert (report["files_before"], report["files_after"]) == (6, 3)
    for column in columns:
        assert table.rows(where=f"{column} IS NULL", select="id") == [(2,), (5,)]


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_partitions_that_spark_wrote_stay_apart_and_spark_prunes_by_them(warehouse, transform):
    # Spark has no time type, and writes a manifest that is not valid Avro for a fixed partition.
    columns = [column for column in TRANSFORMS[transform] if column not in ("clock", "code")]
    source = warehouse.create(three_rows(columns, 0).schema, "db.source")
    source.append(three_rows(columns, 0))
    # The vectorized reader cannot decode booleans as PyIceberg writes them.
    source.set_properties({"read.parquet.vectorization.enabled": "false"})
    table = partitioned_by_each(warehouse, transform, columns)
    warehouse.sql("INSERT INTO db.t SELECT * FROM db.source")
    warehouse.sql(f"INSERT INTO db.t SELECT id + 3, {', '.join(columns)} FROM db.source")

    report = compact_and_check(table, "--min-input-files", 2, readers=READERS)

    assert (report["files_before"], report["files_after"]) == (6, 3)
    # One wrong bound in the manifest list, for any of the fields, would hide these rows.
    for side in (0, 1):
        where = " AND ".join(f"{c} = {spark_literal(COLUMNS[c][1][side])}" for c in columns)
        assert table.rows("spark", where, "id") == [(side,), (side + 3,)]


def spark_literal(value):
    if isinstance(value, bytes):
        return f"X'{value.hex()}'"
    return f"'{value:f}'" if isinstance(value, Decimal) else f"'{value}'"


def test_partition_folders_are_named_as_spark_names_them(warehouse):
    warehouse.sql(
        "CREATE TABLE db.t (id bigint, a date, b date, c timestamp, d timestamp, word string,"
        " price decimal(9, 2), n int) USING iceberg PARTITIONED BY"
        " (years(a), months(b), days(c), hours(d), word, price, bucket(4, n), truncate(10, n), a)"
    )
    for first in (0, 10):
        warehouse.sql(
            f"INSERT INTO db.t SELECT id + {first}, t, t, t, t, word, price, n FROM VALUES"
            " (0, TIMESTAMP '1969-12-31 23:59:00', 'a b/é', -0.05, -1),"
            " (1, TIMESTAMP '2024-02-29 01:00:00', '', 10.50, 34),"
            " (2, NULL, NULL, NULL, NULL) AS v(id, t, word, price, n)"
        )
    table = warehouse.table()
    folders = {file.path.parent for file in table.data_files()}

    compact_and_check(table, "--min-input-files", 2)

    assert {file.path.parent for file in table.data_files()} == folders


def test_nan_and_signed_zero_partitions_are_told_apart_by_their_bits(warehouse):
    warehouse.sql(
        "CREATE TABLE db.t (id bigint, score double) USING iceberg PARTITIONED BY (score)"
    )
    for first in (0, 3):
        warehouse.sql(
            f"INSERT INTO db.t VALUES ({first}, double('NaN')),"
            f" ({first + 1}, double('-0.0')), ({first + 2}, double('0.0'))"
        )
    table = warehouse.table()

    report = compact_and_check(table, "--min-input-files", 2, readers=["spark"])

    assert (report["files_before"], report["files_after"]) == (6, 3)
    assert table.rows("spark", "score = double('NaN')", "id") == [(0,), (3,)]


@pytest.mark.parametrize("transform", ["identity", "bucket[16]"])
def test_partitions_of_a_uuid_column_stay_apart(warehouse, transform):
    table = warehouse.create(pa.schema([("id", pa.int64()), ("token", pa.uuid())]))
    with table.pyiceberg().update_spec() as spec:
        spec.add_field("token", parse_transform(transform))
    low, high = UUID(int=1), UUID(int=2**128 - 1)
    for first in (0, 2):
        warehouse.sql(f"INSERT INTO db.t VALUES ({first}, '{low}'), ({first + 1}, '{high}')")

    report = compact_and_check(table, "--min-input-files", 2, readers=READERS)

    assert (report["files_before"], report["files_after"]) == (4, 2)


def test_a_version_1_table_whose_dropped_partition_field_became_void(warehouse):
    table = samples.plain_table(warehouse, 0, parts=["a"], properties={"format-version": "1"})
    with table.pyiceberg().update_spec() as spec:
        spec.remove_field("part")
    assert table.metadata()["partition-specs"][-1]["fields"][0]["transform"] == "void"
    warehouse.sql("INSERT INTO db.t SELECT id, string(id % 2), 'x' FROM range(0, 50, 1, 5)")

    report = compact_and_check(table, readers=READERS)

    assert (report["files_before"], report["files_after"]) == (5, 1)


def test_files_of_an_older_spec_keep_their_rows(warehouse):
    table = samples.plain_table(warehouse)
    with table.pyiceberg().update_spec() as spec:
        spec.add_field("part", IdentityTransform())
    table.append(*(samples.plain(100 + n * 10, parts=["a", "b"]) for n in range(5)))
    rows, in_a = table.rows(), table.rows(where="part = 'a'")

    assert table.compact()["files_rewritten"] == 15

    check_rows(table, rows, READERS)
    for reader in READERS:
        assert table.rows(reader, "part = 'a'") == in_a
    check_nothing_left_to_do(table)


AWKWARD_VALUES = [
    "../x",
    "..",
    "/abs/path",
    "a\\b",
    "a=b&c",
    "50% + #1?",
    "%2F",
    " ",
    "",
    "null",
    "氷\n",
]


def test_awkward_partition_values_each_stay_one_folder_inside_the_table(warehouse):
    table = samples.plain_table(warehouse, files=2, rows=2, parts=[*AWKWARD_VALUES, None])
    known = warehouse.files()

    compact_and_check(table, "--min-input-files", 2, readers=READERS)

    files = table.data_files()
    assert len(files) == len(AWKWARD_VALUES) + 1
    for file in files:
        (value,) = file.partition
        assert file.path.parent.parent == table.folder() / "data"
        assert unquote_plus(file.path.parent.name) == f"part={'null' if value is None else value}"
    written = {path for path in warehouse.root.rglob("*.parquet") if path not in known}
    assert written == {file.path for file in files}


def test_a_partition_column_whose_name_is_not_legal_in_avro_or_a_path(warehouse):
    warehouse.sql(
        "CREATE TABLE db.t (id bigint, `1st part/é` string) USING iceberg"
        " PARTITIONED BY (`1st part/é`) TBLPROPERTIES ('write.distribution-mode' = 'none')"
    )
    warehouse.sql("INSERT INTO db.t SELECT id, string(id % 2) FROM range(0, 50, 1, 5)")
    table = warehouse.table()

    # DuckDB aborts on such a table, also as Spark wrote it.
    compact_and_check(table, readers=["pyiceberg", "spark"])

    assert {file.path.parent.parent for file in table.data_files()} == {table.folder() / "data"}
    assert len(table.rows("spark", "`1st part/é` = '1'")) == 25
