"""The statement that EMR would be sent, run by real Spark."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from pyiceberg import types
from pyiceberg.schema import Schema

from tests.maintenance.quoting import HOSTILE, literal
from tests.maintenance.site import Site, Small
from tests.support.warehouse import Table, Warehouse

pytestmark = pytest.mark.slow

EMR = ("--engine", "emr-ec2", "--emr-cluster-id", "j-1", "--dry-run")
# Each column's type, and its value in the `low` and in the `high` file as Spark spells them.
COLUMNS = {
    "side": (types.StringType(), "'low'", "'high'"),
    "flag": (types.BooleanType(), "false", "true"),
    "small": (types.IntegerType(), "-2147483648", "7"),
    "big": (types.LongType(), "9007199254740992", "9007199254740993"),
    "single": (types.FloatType(), "0.1F", "0.2F"),
    "wide": (types.DoubleType(), "-1e-300", "1e300"),
    "price": (types.DecimalType(20, 2), "-0.05", "123456789012345678.91"),
    "day": (types.DateType(), "DATE '1969-12-31'", "DATE '2026-01-01'"),
    "local": (
        types.TimestampType(),
        "TIMESTAMP_NTZ '2026-01-01 00:00:00.000001'",
        "TIMESTAMP_NTZ '2026-01-01 00:00:00.000002'",
    ),
    "instant": (
        types.TimestamptzType(),
        "TIMESTAMP '2026-01-01 00:00:00.000001Z'",
        "TIMESTAMP '2026-01-01 00:00:00.000002Z'",
    ),
    "raw": (types.BinaryType(), "X'0027'", "X'ff5c'"),
    "four": (types.FixedType(4), "X'00000001'", "X'00000002'"),
    "key": (
        types.UUIDType(),
        "'00000000-0000-0000-0000-000000000001'",
        "'00000000-0000-0000-0000-000000000002'",
    ),
    "note": (types.StringType(), "NULL", "'written'"),
    "point": (
        types.StructType(types.NestedField(99, "x", types.IntegerType())),
        "named_struct('x', 1)",
        "named_struct('x', 2)",
    ),
}


@pytest.fixture(scope="module")
def emr(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Site]:
    """A warehouse that Spark knows as `icepress`, as it does on EMR."""
    warehouse = Warehouse(tmp_path_factory.mktemp("emr"))
    warehouse.name = "icepress"
    warehouse.query("UPDATE iceberg_namespace_properties SET catalog_name = ?", warehouse.name)
    site = Site(warehouse)
    site.table("db.canary", files=0)
    yield site
    warehouse.close()


def rewritten(site: Site, table: Table, *options: object) -> set[Path]:
    """Has Spark run the statement, and gives the files that it replaced."""
    statement = site.run("compact", table.name, *EMR, *options)["statement"]
    spark = site.warehouse.spark
    assert statement.startswith("CALL icepress.system.rewrite_data_files(")
    # The `spark-sql` program cuts its input at semicolons, and its versions disagree on quoting.
    assert not {";", "\n", "\r"} & set(statement), statement
    before = {file.path for file in table.data_files()}

    # The session of a cluster need not be in UTC.
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    try:
        (result,) = spark.sql(statement).collect()
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")

    replaced = before - {file.path for file in table.data_files()}
    assert result.rewritten_data_files_count == len(replaced)
    assert site.warehouse.catalog.table_exists("db.canary")
    return replaced


def ids(table: Table) -> list[int]:
    """Those of the only data file, in its order."""
    (file,) = table.data_files()
    return list(pq.read_table(file.path)["id"].to_pylist())


def test_bin_packing_takes_our_options(emr: Site) -> None:
    table = emr.table("db.packed", files=3, regions=["eu"])
    table.add({"uk": 2})
    rows = table.rows()

    rewritten(emr, table, "--min-input-files", 3, "--target-file-size-bytes", "64MB")

    assert table.files_by_region() == {"eu": 1, "uk": 2}
    assert table.rows() == rows


def test_spark_accepts_every_option_that_both_have(emr: Site) -> None:
    table = emr.table("db.tuned", files=4)
    options = {
        "target-file-size-bytes": 1 << 20,
        "min-file-size-bytes": 1 << 19,
        "max-file-size-bytes": 1 << 21,
        "min-input-files": 2,
        "delete-file-threshold": 3,
        "delete-ratio-threshold": 0.5,
        "max-file-group-size-bytes": 1 << 30,
        "max-file-group-input-files": 2,
        "max-concurrent-file-group-rewrites": 1,
        "rewrite-job-order": "bytes-desc",
        "output-spec-id": 0,
    }
    flags = [f"--{name}={value}" for name, value in options.items()]
    statement = emr.run("compact", table.name, *EMR, *flags)["statement"].replace(" ", "")

    assert [name for name, it in options.items() if f"'{name}','{it}'" not in statement] == []
    assert len(rewritten(emr, table, *flags)) == 4
    assert len(table.data_files()) == 2


def test_a_sort_order_from_the_command_line_and_then_the_tables_own(emr: Site) -> None:
    table = emr.table("db.sorted")

    rewritten(emr, table, "--sort-order", "truncate(2, id) DESC, id NULLS LAST")
    assert ids(table) == [2] * 5 + [0] * 5 + [1] * 5

    emr.warehouse.sql("ALTER TABLE db.sorted WRITE ORDERED BY id DESC")
    rewritten(emr, table, "--rewrite-all")
    assert ids(table) == [2] * 5 + [1] * 5 + [0] * 5


def test_z_order(emr: Site) -> None:
    sql, table = emr.warehouse.sql, emr.warehouse.table("db.grid")
    sql("CREATE TABLE db.grid (id int, x int, y int) USING iceberg")
    sql("INSERT INTO db.grid SELECT id, id DIV 4, id % 4 FROM range(0, 16, 1, 2)")

    rewritten(emr, table, "--rewrite-all", "--sort-order", "zorder(x, y)")

    assert ids(table) == [0, 1, 4, 5, 2, 3, 6, 7, 8, 9, 12, 13, 10, 11, 14, 15]


def test_hilbert_order(emr: Site) -> None:
    sql, table = emr.warehouse.sql, emr.warehouse.table("db.curve")
    sql("CREATE TABLE db.curve (id int, x int, y int) USING iceberg")
    sql("INSERT INTO db.curve SELECT id, id DIV 4, id % 4 FROM range(0, 16, 1, 2)")

    rewritten(emr, table, "--rewrite-all", "--sort-order", "hilbert(x, y)")

    assert {abs(after - before) for before, after in pairwise(ids(table))} == {1, 4}


def test_a_branch_is_not_taken_for_main(emr: Site) -> None:
    table = emr.table("db.branched")
    head = table.snapshot()["snapshot-id"]
    table.pyiceberg().manage_snapshots().create_branch(head, "audit").commit()

    report = emr.run("compact", table.name, *EMR, "--branch", "audit", expect=1)

    assert "branch" in report["message"]
    assert not report.get("statement")


@pytest.fixture(scope="module")
def typed(emr: Site) -> Table:
    """Two files of one row. A rewrite of either leaves it so."""
    fields = enumerate(COLUMNS.items(), 1)
    schema = Schema(*(types.NestedField(id_, name, it[0]) for id_, (name, it) in fields))
    table = emr.warehouse.create(schema, "db.typed")
    for side in (1, 2):
        values = ", ".join(column[side] for column in COLUMNS.values())
        emr.warehouse.sql(f"INSERT INTO db.typed VALUES ({values})")
    return table


@pytest.mark.parametrize(
    ("condition", "side"),
    [
        ("NOT flag AND small = -2147483648 AND note IS NULL AND point.x < 2", "low"),
        ("big > 9007199254740992", "high"),
        ("single = 0.1 AND wide BETWEEN -1 AND -1e-300", "low"),
        ("price = -0.05 OR price > 123456789012345678.91", "low"),
        ("day IN ('1969-12-31', '2000-02-29')", "low"),
        ("local > '2026-01-01 00:00:00.000001'", "high"),
        ("instant <= '2026-01-01 02:00:00.000001+02:00'", "low"),
        ("raw = X'ff5c' AND four = X'00000002'", "high"),
        ("key = '00000000-0000-0000-0000-000000000002'", "high"),
        ("side LIKE 'lo%' OR NOT (side LIKE 'hi%' OR note IS NOT NULL)", "low"),
    ],
)
def test_a_condition_of_each_type_chooses_the_same_file_in_spark(
    emr: Site, typed: Table, condition: str, side: str
) -> None:
    (path,) = rewritten(emr, typed, "--rewrite-all", "--where", condition)

    assert pq.read_table(path, columns=["side"])["side"].to_pylist() == [side]


def regions(table: Small, paths: set[Path]) -> set[str]:
    column = table.pyiceberg().schema().fields[1].name
    return {pq.read_table(path)[column][0].as_py() for path in paths}


def test_hostile_values_stay_values(emr: Site) -> None:
    table = emr.table("db.values", files=1, regions=[*HOSTILE, "bystander"])
    condition = f"region IN ({', '.join(map(literal, HOSTILE))}) /* ; */ -- '); SELECT 1"

    replaced = rewritten(emr, table, "--rewrite-all", "--where", condition)

    assert regions(table, replaced) == set(HOSTILE)


def test_a_hostile_prefix_stays_a_prefix(emr: Site) -> None:
    prefix = "'\";${x}`--"
    table = emr.table("db.prefixes", files=1, regions=[f"{prefix} and more", "'bystander"])

    options = ("--rewrite-all", "--where", f"region LIKE {literal(prefix + '%')}")

    assert regions(table, rewritten(emr, table, *options)) == {f"{prefix} and more"}


@pytest.mark.parametrize("name", ['a\', where => "true"); --', "$HOME {x} /* ; é"])
def test_hostile_names_stay_names(emr: Site, name: str) -> None:
    table = emr.table(f"{name}.{name}", files=2, regions=["eu", "uk"], column=name)
    column = '"' + name.replace('"', '""') + '"'

    options = ("--rewrite-all", "--where", f"{column} = 'eu'", "--sort-order", f"{column}, id")
    replaced = rewritten(emr, table, *options)

    assert regions(table, replaced) == {"eu"}
    assert table.files_by_region() == {"eu": 1, "uk": 2}


@pytest.mark.parametrize("name", ["a` OR `b", "back\\", "${spark_master}"])
def test_a_name_that_could_leave_its_backticks_gets_no_statement(site: Site, name: str) -> None:
    site.table("db.t", column=name)
    site.table(f"db.{name}")
    site.table(f"{name}.t")

    for arguments in (
        [f"db.{name}"],
        [f"{name}.t"],
        ["db.t", "--where", f'"{name}" IS NOT NULL'],
        ["db.t", "--sort-order", f'"{name}"'],
    ):
        report = site.run("compact", *arguments, *EMR, expect=2)
        assert "cannot be quoted" in report["message"]
        assert not report.get("statement")


@pytest.mark.parametrize(
    "option",
    [
        "--where=true'); DROP TABLE db.canary; --",
        "--where=id = 1; DROP TABLE db.canary",
        "--where=id IN (SELECT id FROM db.canary)",
        "--where=region = reflect('java.lang.System', 'getenv', 'HOME')",
        "--where=id = ${id}",
        "--sort-order=id'); DROP TABLE db.canary; --",
    ],
)
def test_what_is_more_than_a_condition_or_an_order_gets_no_statement(
    emr: Site, option: str
) -> None:
    report = emr.run("compact", "db.canary", *EMR, option, expect=2)

    assert not report.get("statement")
