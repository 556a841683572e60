"""The Spark action, on a cluster of two executor processes. The usual Spark writes and reads."""

import re
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pytest
from py4j.protocol import Py4JJavaError

from tests.support.aws.emulator import wait_for
from tests.support.bindings import java_build, jvm
from tests.support.catalogs.access import CLIENT_SECRET, CREDENTIAL, Keys, OAuth, admit_only, vend
from tests.support.catalogs.gateway import amend
from tests.support.catalogs.postgresql import OWNER, PASSWORD
from tests.support.catalogs.sites import open_site
from tests.support.cli import Icepress
from tests.support.java.jvm import SPARK_JARS, javac
from tests.support.paths import local_path
from tests.support.spark import JAVA_OPTIONS
from tests.support.warehouse import Table, Warehouse

pytestmark = pytest.mark.slow

SECRET = "never-to-be-seen"
PROGRAM = """import io.icepress.*;
public class Example {
  public static volatile Thread thread;
  public static void run(org.apache.spark.sql.SparkSession spark) {
    thread = Thread.currentThread();
    try { %s } finally { Thread.interrupted(); }
  }
}"""


@dataclass(frozen=True)
class Cluster:
    home: Path
    java: jvm.Jvm
    spark: Any

    def add_catalog(self, name: str, properties: Mapping[str, str]) -> None:
        self.spark.conf().set(f"spark.sql.catalog.{name}", "org.apache.iceberg.spark.SparkCatalog")
        for key, value in properties.items():
            self.spark.conf().set(f"spark.sql.catalog.{name}.{key}", value)

    def use(self, warehouse: Warehouse) -> None:
        properties = {
            "catalog-impl": "org.apache.iceberg.jdbc.JdbcCatalog",
            "uri": f"jdbc:sqlite:{warehouse.database}?synchronous=off",
            "warehouse": f"file://{warehouse.folder}",
            "s3.access-key-id": SECRET,
            "s3.secret-access-key": SECRET,
        }
        self.add_catalog(warehouse.name, properties)
        self.spark.catalog().setCurrentCatalog(warehouse.name)

    def action(self, table: str) -> Any:
        return self.java.view.io.icepress.SparkCompaction.of(self.spark, table)

    def of_tasks(self, field: str) -> set[str]:
        """Its values in the event log, whose last line may be half written."""
        events = next((self.home / "events").glob("app*")).read_text()
        return set(re.findall(rf'"Task Info":\{{[^}}]*?"{field}":"?(\d+)', events))

    def logs_with(self, *secrets: str) -> list[Path]:
        logs = [self.java.log, *self.home.glob("events/app*"), *self.home.glob("work/*/*/std*")]
        assert len(logs) == 6
        return [log for log in logs if any(secret in log.read_text() for secret in secrets)]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    home, jar = tmp_path_factory.mktemp("cluster"), java_build.jar()
    example = java_build.examples(for_spark=True).replace("lake.sales.orders", "db.t")
    (home / "Example.java").write_text(PROGRAM % example)
    classpath = [jar, *jvm.spark_classpath()]
    classes = javac(home / "classes", classpath, home / "Example.java")
    # Workers write under Spark's home, so they get one of their own.
    (home / "jars").symlink_to(SPARK_JARS)
    (home / "events").mkdir()
    env = {"SPARK_HOME": str(home), "SPARK_SCALA_VERSION": "2.13"}
    options = [*(o for o in JAVA_OPTIONS if not o.startswith("-Xms")), f"-Djava.io.tmpdir={home}"]
    settings = {
        "spark.master": "local-cluster[2,1,1024]",
        "spark.jars": str(jar),
        "spark.executor.extraJavaOptions": " ".join(options),
        "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
        "spark.log.level": "INFO",
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": str(home / "events"),
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
    }
    with jvm.started(home, [classes, *classpath], env) as java:
        spark = java.spark(settings)
        try:
            # The driver counts as one.
            wait_for(lambda: len(spark.sparkContext().statusTracker().getExecutorInfos()) == 3)
            yield Cluster(home, java, spark)
        finally:
            spark.stop()


@pytest.fixture
def table(warehouse: Warehouse, cluster: Cluster) -> Table:
    """Five files in each of four partitions, with position deletes."""
    warehouse.sql(
        "CREATE TABLE db.t (id bigint, part bigint) USING iceberg PARTITIONED BY (part)"
        " TBLPROPERTIES ('write.delete.mode' = 'merge-on-read', 'write.distribution-mode' = 'none')"
    )
    warehouse.sql("INSERT INTO db.t SELECT id, id % 4 FROM range(0, 200, 1, 5)")
    warehouse.sql("DELETE FROM db.t WHERE id % 5 = 0")
    cluster.use(warehouse)
    return warehouse.table()


def test_two_executors_compact_a_table_with_deletes_in_one_commit(cluster, table):
    rows, snapshots = table.rows("spark"), len(table.snapshots())
    assert (len(rows), len(table.data_files()), len(table.delete_files())) == (160, 20, 20)
    load = cluster.java.view.org.apache.iceberg.spark.Spark3Util.loadIcebergTable
    load(cluster.spark, "db.t")

    cluster.java.view.Example.run(cluster.spark)

    assert table.rows("spark") == rows
    assert (len(table.data_files()), table.delete_files()) == (4, [])
    assert len(table.snapshots()) == snapshots + 1
    newest = load(cluster.spark, "db.t").currentSnapshot()
    assert newest.snapshotId() == table.snapshot()["snapshot-id"], "Spark's cache is stale"
    wait_for(lambda: cluster.of_tasks("Executor ID") == {"0", "1"})
    assert cluster.logs_with(SECRET) == []
    again = cluster.action(f"{table.warehouse.name}.db.t").execute()
    assert again.status().name() == "NOTHING_TO_DO"


def test_a_damaged_file_is_named_and_all_other_files_are_compacted(cluster, table):
    rows = table.rows("spark")
    damaged = local_path(next(iter(table.pyiceberg().scan().plan_files())).file.file_path)
    content = damaged.read_bytes()
    damaged.write_bytes(bytes(len(content)))

    with pytest.raises(Py4JJavaError) as caught:
        cluster.action("db.t").execute()

    error = caught.value.java_exception
    assert (error.kind().name(), damaged.name in error.getMessage()) == ("CORRUPT", True)
    assert error.report().get().snapshotId().getAsLong() == table.snapshot()["snapshot-id"]
    damaged.write_bytes(content)
    assert (len(table.data_files()), table.rows("spark")) == (4 + 1, rows)


def test_a_chunk_whose_error_may_pass_is_tried_four_times(cluster, warehouse, tmp_path):
    rows, obstacle = pa.table({"id": [1]}), tmp_path / "not a folder"
    table = warehouse.create(rows.schema)
    table.append(rows)
    obstacle.touch()
    with table.pyiceberg().transaction() as change:
        change.set_properties({"write.data.path": f"file://{obstacle}"})
    before = table.metadata_location()
    cluster.use(warehouse)

    with pytest.raises(Py4JJavaError) as caught:
        cluster.action("db.t").option("rewrite-all", "true").execute()

    error = caught.value.java_exception
    assert (error.kind().name(), obstacle.name in error.getMessage()) == ("OTHER", True)
    assert (error.report().isPresent(), table.metadata_location()) == (True, before)
    wait_for(lambda: cluster.of_tasks("Attempt") == {"0", "1", "2", "3"})


def test_executors_sign_in_to_a_rest_catalog_and_use_the_keys_it_vends(cluster, request, tmp_path):
    with open_site("rest-on-s3", request.config, tmp_path) as site:
        table, gateway = site.table(files=2, regions=("eu", "us")), site.servers.gateway
        keys, oauth, storage = Keys(), OAuth(), site.servers.aws_proxy
        admit_only(storage, keys)
        config = {**keys.vended(), "s3.endpoint": storage.url}
        gateway.on("LoadTable", amend(lambda body: vend(body, config)))
        gateway.gate = oauth
        cluster.add_catalog("rest", {"type": "rest", "uri": gateway.url, "credential": CREDENTIAL})

        cluster.action("rest.db.t").option("min-input-files", "2").execute()

        table.assert_compacted(files=2)
    assert cluster.logs_with(CLIENT_SECRET, keys.secret, *oauth.issued) == []


def test_only_the_driver_signs_in_to_postgresql(cluster, request, tmp_path):
    with open_site("postgresql", request.config, tmp_path) as site:
        table = site.table(files=2, regions=("eu", "us"))
        properties = {
            "type": "jdbc",
            "uri": site.database.jdbc_uri(),
            "jdbc.user": OWNER,
            "jdbc.password": PASSWORD,
            "warehouse": f"file://{tmp_path}",
        }
        cluster.add_catalog("lake", properties)

        cluster.action("lake.db.t").option("min-input-files", "2").execute()

        table.assert_compacted(files=2)
        # One connection is for the plan, and one for the commit.
        assert sum("application_name=icepress" in it for it in site.database.log_of(OWNER)) == 2
    assert cluster.logs_with(PASSWORD) == []


def test_a_paused_table_is_not_committed_to_and_the_error_says_so(cluster, warehouse):
    rows = pa.table({"id": [1]})
    table = warehouse.create(rows.schema)
    table.append(rows)
    before = table.metadata_location()
    cluster.use(warehouse)
    # With the driver's home, the command has the driver's default state folder.
    Icepress(cluster.home, "--catalog", warehouse.uri)("pause", "db.t")

    with pytest.raises(Py4JJavaError) as caught:
        cluster.action("db.t").option("rewrite-all", "true").execute()

    error = caught.value.java_exception
    assert (error.kind().name(), error.report().get().status().name()) == ("CANCELLED", "PAUSED")
    assert error.getMessage().startswith("db.t is paused;")
    assert "Nothing was committed" in error.getMessage()
    assert table.metadata_location() == before


def test_a_hive_table_is_refused(cluster):
    with pytest.raises(Py4JJavaError, match="not a Glue, REST or JDBC catalog"):
        cluster.action("spark_catalog.db.t").execute()


# The last test, because it takes the executors away so that the job cannot end by itself.
def test_an_interrupt_cancels_the_job(cluster, table):
    context, before = cluster.spark.sparkContext(), table.metadata_location()
    for executor in ("0", "1"):
        assert context.killExecutor(executor)
    wait_for(lambda: len(context.statusTracker().getExecutorInfos()) == 1)

    with ThreadPoolExecutor() as pool:
        running = pool.submit(cluster.java.view.Example.run, cluster.spark)
        wait_for(lambda: len(context.statusTracker().getActiveJobIds()) or running.done())
        cluster.java.view.Example.thread.interrupt()

    assert running.exception().java_exception.kind().name() == "CANCELLED"
    wait_for(lambda: len(context.statusTracker().getActiveJobIds()) == 0)
    assert table.metadata_location() == before
