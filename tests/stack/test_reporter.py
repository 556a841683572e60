"""The MetricsReporter, in writers that have iceberg-aws-bundle and no native library."""

import json
import subprocess
import threading
from collections.abc import Iterator
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Any

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.support.aws.emulator import REGION, Emulator, wait_for
from tests.support.aws.proxy import Reply, Request, Server, error_reply, json_reply
from tests.support.aws.stack import tables_of
from tests.support.bindings import jvm
from tests.support.cli import HANG_SECONDS, sealed_environment
from tests.support.java.jvm import javac
from tests.support.paths import jars
from tests.support.rest_server import rest_jars

REPORTER = "io.icepress.NoticeReporter"
URL, TIMEOUT = "icepress.notice-queue-url", "icepress.notice-timeout-ms"
# With this, a reporter that waited for the queue would hang the test.
PATIENT = {TIMEOUT: str(2 * HANG_SECONDS * 1000)}

_numbers = count()


class Queue(Server):
    """Holds every request open until `go_on` is set."""

    def __init__(self) -> None:
        super().__init__()
        self.go_on = threading.Event()
        self.is_refusing = False
        self.queue_url = f"{self.url}/000000000000/notices"

    def answer(self, request: Request) -> Reply:
        assert self.go_on.wait(HANG_SECONDS)
        if self.is_refusing:
            return error_reply(request, 403, "AccessDenied", "it quotes a-secret-token")
        return json_reply(200, {})

    def tables(self) -> list[str]:
        return [json.loads(request.json["MessageBody"])["table"] for request in self.requests]

    def close(self) -> None:
        self.go_on.set()
        super().close()


@pytest.fixture
def queue() -> Iterator[Queue]:
    with closing(Queue()) as made:
        yield made


@pytest.fixture(scope="module")
def bundle() -> Path:
    return next(jar for jar in rest_jars() if "aws-bundle" in jar.name)


@pytest.fixture(scope="module")
def without_sdk(tmp_path_factory: pytest.TempPathFactory, bundle: Path) -> list[Path]:
    sources = jvm.PROJECT / "src/main/java"
    logging = [jar for jar in jvm.spark_classpath() if jar.name.startswith(("slf4j-", "log4j-"))]
    classes = javac(
        tmp_path_factory.mktemp("classes"),
        [*jars(), *logging, bundle],
        *("-sourcepath", sources, sources / "io/icepress/NoticeReporter.java"),
    )
    (classes / "log4j2.properties").write_text(
        "appender.a.type=Console\nappender.a.name=a\nappender.a.target=SYSTEM_ERR\n"
        "rootLogger.level=warn\nrootLogger.appenderRef.a.ref=a\n"
    )
    return [classes, *jars(), *logging]


@pytest.fixture(scope="module")
def writer(tmp_path_factory, without_sdk, bundle) -> Iterator[jvm.Jvm]:
    classpath = [*without_sdk, *jvm.spark_classpath(), bundle]
    with jvm.started(tmp_path_factory.mktemp("writer"), classpath) as started:
        yield started


def in_glue(writer: jvm.Jvm, emulator: Emulator, properties: dict[str, str]) -> Any:
    """Spark, with a new Glue catalog that has the reporter as its current one."""
    spark, name = writer.spark({"spark.log.level": "WARN"}), f"lake{next(_numbers)}"
    settings = {
        "type": "glue",
        "glue.endpoint": emulator.url,
        "s3.endpoint": emulator.url,
        "s3.path-style-access": "true",
        "metrics-reporter-impl": REPORTER,
    }
    for key, value in (settings | properties).items():
        spark.conf().set(f"spark.sql.catalog.{name}.{key}", value)
    spark.conf().set(f"spark.sql.catalog.{name}", "org.apache.iceberg.spark.SparkCatalog")
    spark.catalog().setCurrentCatalog(name)
    return spark


def insert(spark: Any, table: str) -> None:
    spark.sql(f"INSERT INTO {table} VALUES (-1, 'eu', NULL)")


def reporter(java: jvm.Jvm, properties: dict[str, str]) -> Any:
    loader = java.view.org.apache.iceberg.CatalogUtil
    return loader.loadMetricsReporter({"metrics-reporter-impl": REPORTER, **properties})


def report(java: jvm.Jvm, to: Any, *tables: str, operation: str = "append") -> None:
    metrics = java.view.org.apache.iceberg.metrics
    figures = metrics.ImmutableCommitMetricsResult.builder().build()
    commit = metrics.ImmutableCommitReport.builder().snapshotId(1).sequenceNumber(1)
    commit.operation(operation).commitMetrics(figures)
    for table in tables:
        to.report(commit.tableName(table).build())


@pytest.mark.slow
def test_a_write_from_spark_has_dispatch_start_a_run(writer, emulator, stack, lake, runs):
    stack.put("policy.toml", "[defaults]\ndue-after-commits = 5\n")
    table = lake.table(files=4)

    insert(in_glue(writer, emulator, {URL: stack.outputs["NoticeQueueUrl"], **PATIENT}), table.name)

    (run,) = ended = wait_for(runs.new)
    assert tables_of(ended) == [table.name]
    assert run.succeeded()["compaction"]["files_rewritten"] == 5


@pytest.mark.slow
def test_writes_go_on_while_the_queue_hangs(writer, emulator, lake, queue):
    table = lake.table(files=0)
    spark = in_glue(writer, emulator, {URL: queue.queue_url, **PATIENT})

    insert(spark, table.name)
    wait_for(lambda: queue.requests)
    insert(spark, table.name)

    assert len(table.rows()) == 2
    assert queue.tables() == [table.name]


@pytest.mark.slow
def test_a_write_succeeds_with_the_queue_down(writer, emulator, lake, tmp_path):
    table = lake.table("unheard", files=0)
    nobody = sealed_environment(tmp_path)["AWS_ENDPOINT_URL"]

    insert(in_glue(writer, emulator, {URL: f"{nobody}/000000000000/notices"}), table.name)

    assert len(table.rows()) == 1
    wait_for(lambda: f"notice for {table.name} was not sent" in writer.log.read_text())


def test_notices_name_no_catalog_and_compactions_send_none(writer, queue):
    queue.go_on.set()
    sender = reporter(writer, {URL: queue.queue_url, **PATIENT})
    # As Flink does before its first commit.
    sender.close()

    report(writer, sender, "glue.db.compacted", operation="replace")
    report(writer, sender, "glue.db.a", "my.lake.db.b", "thrift://a.b:9083/db.c", 'db.é"')

    wait_for(lambda: len(queue.requests) >= 4)
    assert queue.tables() == ["db.a", "db.b", "db.c", 'db.é"']


def test_botocore_gives_a_notice_the_same_signature(writer, queue):
    report(writer, reporter(writer, {URL: queue.queue_url, "client.region": "eu-west-3"}), "db.t")

    (sent,) = wait_for(lambda: queue.requests)
    fields = dict(part.split("=") for part in sent.headers["Authorization"].split(", "))
    headers = {name: sent.headers[name] for name in fields["SignedHeaders"].split(";")}
    request = AWSRequest(sent.method, queue.url + sent.target, headers, sent.body)
    request.context["timestamp"] = sent.headers["X-Amz-Date"]
    signer = SigV4Auth(Credentials("test", "test"), "sqs", "eu-west-3")
    text = signer.string_to_sign(request, signer.canonical_request(request))
    assert fields["Signature"] == signer.signature(text, request)


@pytest.mark.parametrize(
    ("host", "region"),
    [
        ("sqs.eu-west-1.amazonaws.com", "eu-west-1"),
        ("sqs.cn-north-1.amazonaws.com.cn", "cn-north-1"),
        ("vpce-0a1b-2c3d.sqs.us-gov-west-1.vpce.amazonaws.com", "us-gov-west-1"),
        ("ap-southeast-2.queue.amazonaws.com", "ap-southeast-2"),
        ("localhost", REGION),
    ],
)
def test_the_region_is_read_from_the_queues_host(writer, host, region):
    methods = writer.view.java.lang.Class.forName("io.icepress.NoticeQueue").getDeclaredMethods()
    method = next(method for method in methods if method.getName() == "region")
    method.setAccessible(True)
    arguments = writer.gateway.new_array(writer.view.java.lang.Object, 2)
    arguments[0] = host

    assert method.invoke(None, arguments) == region


def test_waiting_notices_are_merged_and_limited_and_a_refusal_is_logged_once(writer, queue):
    sender = reporter(writer, {URL: queue.queue_url, **PATIENT})
    report(writer, sender, "db.refused")
    wait_for(lambda: queue.requests)
    tables = [f"db.refused{number}" for number in range(1001)]

    report(writer, sender, tables[0], *tables)
    queue.is_refusing = True
    queue.go_on.set()

    wait_for(lambda: len(queue.requests) > 1000)
    report(writer, sender, "db.last")
    wait_for(lambda: queue.tables()[-1] == "db.last")
    assert queue.tables() == ["db.refused", *tables[:1000], "db.last"]
    (line,) = (line for line in writer.log.read_text().splitlines() if "db.refused" in line)
    assert line.endswith("answered 403 AccessDenied")


@pytest.mark.parametrize("wrong", [{}, {URL: "notices"}, {URL: "http://127.0.0.1", TIMEOUT: "0"}])
def test_a_wrong_property_is_only_a_warning(writer, wrong):
    earlier = len(writer.log.read_text())

    report(writer, reporter(writer, wrong), "db.t")

    assert f"Check {URL}" in writer.log.read_text()[earlier:]


def test_a_missing_sdk_is_only_a_warning(tmp_path, without_sdk, queue):
    with jvm.started(tmp_path, without_sdk) as java:
        report(java, reporter(java, {URL: queue.queue_url}), "db.t")

        wait_for(lambda: "software/amazon/awssdk" in java.log.read_text())


def test_at_exit_notices_are_sent_but_only_for_so_long(tmp_path, without_sdk, bundle, queue):
    with closing(Queue()) as dead, jvm.started(tmp_path, [*without_sdk, bundle]) as java:
        report(java, reporter(java, {URL: queue.queue_url, **PATIENT}), "db.a", "db.b")
        # To try them all would take longer than a test may.
        backlog = (f"db.t{number}" for number in range(HANG_SECONDS + 10))
        report(java, reporter(java, {URL: dead.queue_url, TIMEOUT: "1000"}), *backlog)
        wait_for(lambda: queue.requests)

        java.process.terminate()
        with pytest.raises(subprocess.TimeoutExpired):
            java.process.wait(1)
        queue.go_on.set()

        java.process.wait(HANG_SECONDS)
        assert queue.tables() == ["db.a", "db.b"]
