"""Spark plans a rewrite, an equality delete arrives, and Spark's commit races our conversion.

Spark gives its new file an old sequence number, and counts on the equality delete to apply to it.
If that delete is converted away and Spark still commits, the deleted rows come back.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from py4j.protocol import Py4JJavaError

from tests.compaction.conversion.checks import (
    CONVERTING,
    VERSIONS,
    check_rows,
    checked_conversion,
    convert,
    equality_files,
    position_files,
)
from tests.compaction.conversion.tables import GLOBAL, ids_without, two_regions
from tests.support import spark
from tests.support.java.checks import Run
from tests.support.java.jvm import SPARK_JARS, javac
from tests.support.java.races import racing
from tests.support.java.tables import JavaTable, Lake, rows
from tests.support.paths import jars

pytestmark = VERSIONS

SOURCE = Path(__file__).parent / "java" / "HeldRewrite.java"
# Two of these are in the east, which Spark rewrites, and one is in the west.
DELETED = (1, 101, 201)
EXPECTED = [
    *rows(id_ for id_ in ids_without(*DELETED) if id_ < 200),
    *rows((id_ for id_ in ids_without(*DELETED) if id_ >= 200), "west"),
]


@pytest.fixture(scope="session")
def constructor(tmp_path_factory: pytest.TempPathFactory) -> Any:
    """The constructor of `HeldRewrite`, loaded into the JVM of the shared Spark session."""
    classes = javac(tmp_path_factory.mktemp("classes"), [*jars(), SPARK_JARS / "*"], SOURCE)
    gateway = spark.session().sparkContext._gateway
    urls = gateway.new_array(gateway.jvm.java.net.URL, 1)
    urls[0] = gateway.jvm.java.io.File(str(classes)).toURI().toURL()
    return gateway.jvm.java.net.URLClassLoader(urls).loadClass("HeldRewrite").getConstructors()[0]


@pytest.fixture
def table(lake: Lake, version: int) -> JavaTable:
    return two_regions(lake, version)


@pytest.fixture
def spark_rewrite(table: JavaTable, constructor: Any) -> Iterator[Any]:
    """Spark's rewrite of the east, which has written its file and waits to commit."""
    session = table.warehouse.spark
    gateway = session.sparkContext._gateway
    arguments = gateway.new_array(gateway.jvm.Object, 3)
    arguments[0] = session._jsparkSession
    arguments[1] = table.name
    arguments[2] = "east"
    head = table.head()

    rewrite = constructor.newInstance(arguments)

    assert table.head() == head
    yield rewrite
    rewrite.cancel()


def delete_in_each_partition(table: JavaTable) -> None:
    table.delete_keys(rows([1, 101]) + rows([201], "west"))


def delete_globally(table: JavaTable) -> None:
    table.delete_keys(rows(DELETED), spec_id=GLOBAL)


def test_a_rewrite_that_commits_before_our_plan_has_its_file_converted(
    table: JavaTable, spark_rewrite: Any
) -> None:
    delete_in_each_partition(table)
    assert spark_rewrite.commit() == 2
    (sparks,) = (file for file in table.data() if file.partition == "region=east")
    assert sparks.records == 200

    convert(table)

    check_rows(table, EXPECTED)
    assert [file.records for file in position_files(table) if file.target == sparks.location] == [2]


def test_a_rewrite_that_commits_after_our_plan_keeps_the_delete_of_its_partition(
    table: JavaTable, spark_rewrite: Any
) -> None:
    delete_in_each_partition(table)
    of_the_east = Run(table, *CONVERTING, "--where", "region = 'east'")
    run = Run(table, *CONVERTING)
    assert spark_rewrite.commit() == 2

    of_the_east.loses()
    report = checked_conversion(table, lambda: run.icepress("commit", run.folder).report)

    check_rows(table, EXPECTED)
    assert report["delete_files_converted"] == 1
    assert {it["reason"]: it["files"] for it in report["skipped"]}["lost_to_writer"] == 2
    assert [file.partition for file in equality_files(table)] == ["region=east"]
    assert [file.partition for file in position_files(table)] == ["region=west"]
    convert(table)
    check_rows(table, EXPECTED)


def test_a_rewrite_that_commits_between_two_of_our_attempts_keeps_a_global_delete(
    table: JavaTable, spark_rewrite: Any
) -> None:
    delete_globally(table)
    global_deletes = equality_files(table)
    run = Run(table, *CONVERTING)
    with racing(table):
        assert spark_rewrite.commit() == 2

    report = run.icepress("commit", run.folder).report

    check_rows(table, EXPECTED)
    assert report["status"] == "committed"
    assert report["delete_files_converted"] == 0
    assert len(table.data()) == 3
    assert equality_files(table) == global_deletes
    convert(table)
    check_rows(table, EXPECTED)


def test_a_rewrite_that_commits_after_our_conversion_is_refused(
    table: JavaTable, spark_rewrite: Any
) -> None:
    delete_in_each_partition(table)
    convert(table)
    head = table.head()

    with pytest.raises(Py4JJavaError, match="found new position delete for replaced data file"):
        spark_rewrite.commit()

    assert table.head() == head
    check_rows(table, EXPECTED)
    table.warehouse.sql(
        "CALL system.rewrite_data_files('db.t', options => map('rewrite-all', 'true'))"
    )
    assert sum(file.records for file in table.data()) == len(EXPECTED)
    check_rows(table, EXPECTED)
