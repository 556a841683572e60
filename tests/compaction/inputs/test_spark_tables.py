"""Tables that Spark's own SQL made. Spark reads them before and after, as does plain Java."""

from typing import Any

import pytest

from tests.support.java.checks import LINEAGE, Run, assert_same_rows, compact
from tests.support.java.tables import JavaTable, Lake


def spark_rows(table: JavaTable, select: str = "*") -> list[Any]:
    return table.warehouse.sql(f"SELECT {select} FROM db.t ORDER BY id").collect()


@pytest.mark.parametrize(
    ("version", "granularity"),
    [(2, "file"), (2, "partition"), (3, "file")],
    ids=["v2-file", "v2-partition", "v3-vector"],
)
def test_merge_on_read_statements_before_during_and_after_a_run(
    lake: Lake, version: int, granularity: str
) -> None:
    sql = lake.warehouse.sql
    modes = ", ".join(
        f"'write.{it}.mode' = 'merge-on-read'" for it in ("delete", "update", "merge")
    )
    sql(
        "CREATE TABLE db.t (id long, odd boolean, name string, flag boolean, price decimal(9, 2))"
        f" USING iceberg PARTITIONED BY (odd) TBLPROPERTIES ('format-version' = '{version}',"
        f" 'write.delete.granularity' = '{granularity}', {modes})"
    )
    values = "id, id % 2 = 1 odd, concat('name ', id) name, id % 3 = 0 flag, id / 4 price"
    for at in (0, 100):
        sql(f"INSERT INTO db.t SELECT {values} FROM range({at}, {at + 100})")
    sql("DELETE FROM db.t WHERE id % 7 = 0")
    sql("UPDATE db.t SET name = 'updated' WHERE id % 11 = 0")
    table = lake.table()
    run = Run(table, "--rewrite-all")
    sql(
        f"MERGE INTO db.t t USING (SELECT {values} FROM range(0, 220, 5)) s ON t.id = s.id"
        " WHEN MATCHED THEN UPDATE SET name = 'merged' WHEN NOT MATCHED THEN INSERT *"
    )
    select = ", ".join(["*", *LINEAGE]) if version == 3 else "*"
    before, head = spark_rows(table, select), table.head()

    run.commit()

    assert_same_rows(spark_rows(table, select), before)
    appended = lake.warehouse.spark.read.option("start-snapshot-id", head).table("db.t")
    assert appended.count() == 0
    sql("DELETE FROM db.t WHERE id % 13 = 0")
    compact(table, "--rewrite-all")
    assert_same_rows(spark_rows(table, select), [row for row in before if row.id % 13])


def test_variants_that_spark_wrote_survive(lake: Lake) -> None:
    sql = lake.warehouse.sql
    sql("CREATE TABLE db.t (id long, v variant) USING iceberg TBLPROPERTIES ('format-version'='3')")
    texts = ["""'{"a": [1, 2.50, null], "b": {"c": "x"}}'""", "'null'", "NULL", "'-7'"]
    for at in (0, 10):
        values = ", ".join(f"({at + n}, parse_json({text}))" for n, text in enumerate(texts))
        sql(f"INSERT INTO db.t VALUES {values}")
    table = lake.table()
    before = spark_rows(table, "id, to_json(v), v IS NULL")

    compact(table, "--rewrite-all")

    assert spark_rows(table, "id, to_json(v), v IS NULL") == before
