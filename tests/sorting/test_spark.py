"""Spark reads what was sorted, agrees on the order, and shares tables that declare one."""

import pytest

from tests.sorting.checks import DEBUG, Pass, check_sorted, claims, cluster, passes, read
from tests.sorting.orders import By
from tests.sorting.tables import SPILLING, target
from tests.support import samples
from tests.support.compaction.checks import check_nothing_left_to_do, check_rows, compact_and_check
from tests.support.warehouse import READERS

FILTERS = ["small = 7", "place.city = '氷河'"]


@pytest.mark.parametrize(
    "order", ["day(seen) DESC, place.x, truncate(4, note)", "zorder(small, price, place.city)"]
)
def test_every_engine_reads_rows_of_every_type_after_a_spilled_run(warehouse, order):
    table = warehouse.create(samples.WIDE)
    table.append(*(samples.wide(first, 900) for first in range(0, 2700, 900)))
    rows, options = table.rows(), ("--sort-order", order, *SPILLING, *target(table, 4))
    matching = {where: table.rows("duckdb", where, "id") for where in FILTERS}

    outcome = warehouse.icepress("compact", table.name, *options, "--rewrite-all", env=DEBUG)

    assert outcome.report["files_rewritten"] == 3
    assert [it.spilled >= 2 for it in passes(outcome)] == [True]
    check_rows(table, rows, READERS)
    for where, ids in matching.items():
        assert ids
        assert table.rows("spark", where, "id") == ids, where


def test_the_order_is_the_one_that_spark_sorts_into(warehouse):
    table = warehouse.create(samples.WIDE)
    table.append(samples.wide(0, 150), samples.wide(150, 150))
    order = "flag DESC, bucket(3, big), day(seen) NULLS LAST, truncate(2, raw) DESC, huge, id"

    compact_and_check(table, "--sort-order", order, "--rewrite-all", readers=["pyiceberg"])

    in_spark = order.replace("day(", "days(")
    for function in ("bucket", "days", "truncate"):
        in_spark = in_spark.replace(function, f"system.{function}")
    expected = [
        row.id for row in warehouse.sql(f"SELECT id FROM db.t ORDER BY {in_spark}").collect()
    ]
    assert read(table.data_files())["id"].to_pylist() == expected


def test_a_table_that_spark_writes_in_order_is_merged_and_stays_sparks_to_write(warehouse):
    sql, table = warehouse.sql, warehouse.table()
    sql("CREATE TABLE db.t (id bigint, k string) USING iceberg")
    sql("ALTER TABLE db.t WRITE LOCALLY ORDERED BY bucket(4, id), k DESC")
    for first in range(0, 600, 200):
        sql(f"INSERT INTO db.t SELECT id, md5(string(id)) FROM range({first}, {first + 200})")
    assert claims(table) == {1}

    assert cluster(table, "--rewrite-all").passes == [Pass(600, spilled=0, merged=3)]

    check_sorted(table.data_files(), [By("id", transform="bucket", width=4), By("k", "DESC")])
    check_nothing_left_to_do(table)
    assert sql("SELECT sort_order_id FROM db.t.files").collect() == [(1,)]
    sql("DELETE FROM db.t WHERE id % 2 = 1")
    assert table.rows("spark", select="count(*), sum(id)") == [(300, sum(range(0, 600, 2)))]
