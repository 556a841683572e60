"""The OPTIMIZE statement, and the tables that Athena must not be given.

No Athena runs here. DuckDB, whose quoting is the same, judges the conditions.
"""

import pyarrow as pa
import pytest
from pyiceberg.transforms import DayTransform

from tests.maintenance.quoting import HOSTILE, literal
from tests.maintenance.site import Site
from tests.support import duck

ATHENA = ("--engine", "athena", "--dry-run")
BIN_PACK = "REWRITE DATA USING BIN_PACK"


def statement(site: Site, name: str, *options: object) -> str:
    return str(site.run("compact", name, *ATHENA, *options)["statement"])


def refusal(site: Site, name: str, *options: object) -> str:
    report = site.run("compact", name, *ATHENA, *options, expect=None)
    assert (report["status"], report.get("statement")) == ("failed", None)
    return str(report["message"])


def test_a_name_is_bare_if_it_is_plain_and_else_in_backticks(site: Site) -> None:
    spellings = {
        "Events_2": "events_2",
        "_hidden": "`_hidden`",
        "order": "`order`",
        "2024-events": "`2024-events`",
        "t'\"; drop table x --": "`t'\"; drop table x --`",
    }
    for name, spelling in spellings.items():
        table = site.table(f"db.{name}")
        assert statement(site, table.name) == f"OPTIMIZE {spelling} {BIN_PACK}"


@pytest.mark.parametrize("name", ["a` where true --", "a\\"])
def test_a_name_that_could_leave_its_backticks_is_refused(site: Site, name: str) -> None:
    assert "quote" in refusal(site, site.table(f"db.{name}").name)


@pytest.mark.parametrize("column", ["region", "select", "it's `b`; -- /*"])
def test_hostile_values_and_columns_choose_just_their_partitions(site: Site, column: str) -> None:
    values = [*HOSTILE, "50%_\\ off", "50 percent off", "bystander"]
    site.table(files=1, regions=values, column=column)
    name = f'"{column}"'
    condition = f"{name} IN ({', '.join(map(literal, HOSTILE))}) OR {name} LIKE '50%' /* aside */"

    start, _, where = statement(
        site, "db.t", "--min-input-files", 1, "--rewrite-all", "--where", condition
    ).partition(" WHERE ")

    assert start == f"OPTIMIZE t {BIN_PACK}"
    assert "aside" not in where
    connection = duck.connect()
    connection.register("t", pa.table({column: values}))
    (query,) = connection.extract_statements(f"SELECT * FROM t WHERE {where}")
    assert [value for (value,) in connection.execute(query).fetchall()] == values[:-1]


def test_a_column_that_could_leave_its_quotes_is_refused(site: Site) -> None:
    site.table(regions=["eu"], column='a" OR "b')

    assert "quote" in refusal(site, "db.t", "--where", '"a"" OR ""b" IS NOT NULL')


def test_constants_have_their_columns_types(site: Site) -> None:
    columns = {"day": pa.date32(), "seen": pa.timestamp("us", "UTC"), "price": pa.decimal128(9, 2)}
    table = site.warehouse.create(pa.schema(columns))
    with table.pyiceberg().update_spec() as spec:
        spec.add_identity("day").add_field("seen", DayTransform()).add_identity("price")
    table.append(
        pa.table([["2026-01-02"], ["2026-01-02 00:00Z"], ["1.50"]], list(columns)).cast(
            pa.schema(columns)
        )
    )
    condition = "day > '2026-01-01' AND seen >= '2026-01-01 02:00+02:00' AND price = 1.5"

    options = ("--rewrite-all", "--allow-timestamp-truncation", "--where", condition)
    written = statement(site, "db.t", *options)

    assert "day > DATE '2026-01-01'" in written
    assert "seen >= TIMESTAMP '2026-01-01 00:00:00 UTC'" in written
    assert "price = CAST('1.50' AS DECIMAL(9, 2))" in written


def test_a_condition_must_be_on_partition_columns(site: Site) -> None:
    site.table(regions=["eu"])

    message = refusal(site, "db.t", "--where", "region = 'eu' AND id > 1")

    assert "partition" in message
    assert "id" in message.replace("`", " ").split()


@pytest.mark.parametrize(
    "kind",
    [
        pa.timestamp("us"),
        pa.timestamp("us", "UTC"),
        pa.list_(pa.struct([("at", pa.timestamp("us"))])),
    ],
    ids=str,
)
def test_a_table_with_a_timestamp_needs_consent(site: Site, kind: pa.DataType) -> None:
    with site.table().pyiceberg().update_schema() as schema:
        schema.union_by_name(pa.schema([("seen", kind)]))

    message = refusal(site, "db.t")

    assert "allow-timestamp-truncation" in message
    assert "seen" in message
    assert statement(site, "db.t", "--allow-timestamp-truncation") == f"OPTIMIZE t {BIN_PACK}"


def test_format_version_3_is_refused(site: Site) -> None:
    with site.table().edit_metadata() as metadata:
        metadata.update({"format-version": 3, "next-row-id": 0})

    assert "version 3" in refusal(site, "db.t")


def test_a_sort_order_is_refused_and_not_dropped_in_silence(site: Site) -> None:
    site.table()
    site.table("db.ordered", properties={"icepress.sort-order": "zorder(id, region)"})

    assert "sort" in refusal(site, "db.t", "--sort-order", "id")
    assert "sort" in refusal(site, "db.ordered")


def test_the_policy_chooses_the_engine_for_each_table(site: Site) -> None:
    for name in ("db.native", "db.athena", "db.spark"):
        site.table(name)
    site.policy("""
        [defaults]
        emr-cluster-id = "j-1"
        [tables."db.athena"]
        engine = "Athena"
        [tables."db.spark"]
        engine = "EMR-EC2"
    """)

    reports = site.each("maintain", "db.*", "--dry-run")

    verbs = {name: it["compaction"].get("statement", "")[:4] for name, it in reports.items()}
    assert verbs == {"db.native": "", "db.athena": "OPTI", "db.spark": "CALL"}
