"""The Java API, in a JVM that has the jar and no library."""

import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pyarrow as pa
import pytest
from py4j.protocol import Py4JJavaError

from tests.support.aws.proxy import Reply, Request, Server, json_reply
from tests.support.bindings import java_build, jvm
from tests.support.java.jvm import javac
from tests.support.paths import local_path
from tests.support.warehouse import Table, Warehouse

SECRET = "never-to-be-seen"
SCHEMA = pa.schema([("id", pa.int64()), ("part", pa.string())])
PARTS = ("east", 'a "wést" \\ 🧊')


@pytest.fixture(scope="module")
def view(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Any]:
    home, jar = tmp_path_factory.mktemp("java"), java_build.jar()
    classes = javac(home / "classes", [jar], Path(__file__).parent / "java" / "Probes.java")
    with jvm.started(home, [jar, classes]) as started:
        yield started.view.io.icepress
        assert SECRET not in started.log.read_text()


@pytest.fixture
def table(warehouse: Warehouse) -> Table:
    """Five files in each of two partitions."""
    made = warehouse.create(SCHEMA)
    with made.pyiceberg().update_spec() as spec:
        spec.add_identity("part")
    made.append(*(pa.table([[n, n + 10], PARTS], SCHEMA) for n in range(5)))
    return made


@pytest.fixture
def icepress(view: Any, warehouse: Warehouse) -> Any:
    secrets = {"s3.access-key-id": SECRET, "s3.secret-access-key": SECRET}
    return view.Icepress.forCatalog({"uri": warehouse.uri, **secrets})


def thrown(call: Callable[[], object]) -> Any:
    with pytest.raises(Py4JJavaError) as caught:
        call()
    return caught.value.java_exception


def paths(table: Table) -> list[str]:
    return sorted(task.file.file_path for task in table.pyiceberg().scan().plan_files())


def test_each_operation_reports_what_it_did_to_the_table(icepress, table, tmp_path):
    rows, old = table.rows(), table.pyiceberg().scan().plan_files()
    size = sum(task.file.file_size_in_bytes for task in old)
    icepress = icepress.withStateFolder(str(tmp_path / "state"))

    seen = icepress.inspect("db.t", {})
    assert (seen.files(), seen.bytes(), seen.rows()) == (10, size, 10)
    assert (seen.snapshots(), seen.deleteFiles(), seen.reclaimableBytes()) == (5, 0, 0)

    merged = icepress.rewriteManifests("db.t", {})
    assert (merged.manifestsBefore(), merged.manifestsAfter()) == (5, len(table.manifests()))

    done = icepress.compact("db.t", {})
    summary = table.snapshot()["summary"]
    assert done.status().name() == "COMMITTED"
    assert done.snapshotId().getAsLong() == table.snapshot()["snapshot-id"]
    assert (done.filesBefore(), done.filesRewritten(), done.bytesRewritten()) == (10, 10, size)
    assert (done.filesAfter(), done.filesWritten(), done.rowsWritten()) == (2, 2, 10)
    assert done.bytesWritten() == int(summary["added-files-size"])
    assert json.loads(done.toJson())["message"] == done.message()

    before = {path: path.stat().st_size for path in table.warehouse.files()}
    expired = icepress.expire("db.t", {"expire-older-than": "0s"})
    gone = before.keys() - table.warehouse.files()
    assert (expired.snapshotsExpired(), expired.filesDeleted()) == (6, len(gone))
    assert expired.bytesDeleted() == sum(before[path] for path in gone)
    assert str(tmp_path / "state") in expired.deletionLists()[0]

    stray = table.folder() / "data" / 'stray "é" 🧊.parquet'
    stray.write_text("stray")
    recent = {"orphans-older-than": "0s", "allow-recent-orphans": "true"}
    listed = icepress.withDryRun().removeOrphans("db.t", recent)
    assert (list(listed.filesToDelete()), stray.exists()) == ([f"file://{stray}"], True)
    assert (icepress.removeOrphans("db.t", recent).filesDeleted(), stray.exists()) == (1, False)
    assert table.rows() == rows


def test_a_dry_run_and_a_table_that_needs_nothing_write_nothing(icepress, table):
    before, dry = table.warehouse.files(), icepress.withDryRun()

    assert dry.compact("db.t", {}).status().name() == "DRY_RUN"
    chunk = dry.plan("db.t", {}).chunks()[0]
    assert thrown(lambda: dry.rewrite(chunk)).kind().name() == "INVALID_INPUT"
    idle = icepress.compact("db.t", {"where": "id = 0"})

    assert (idle.status().name(), idle.snapshotId().isPresent()) == ("NOTHING_TO_DO", False)
    assert "too_few_files" in [skipped.reason() for skipped in idle.skipped()]
    assert table.warehouse.files() == before


def test_plans_chunks_and_results_are_serialized_without_secrets(view, icepress, table):
    def sent(value: Any) -> Any:
        data = view.Probes.serialize(value)
        assert SECRET.encode() not in data
        return view.Probes.deserialize(data)

    rows, plan = table.rows(), sent(icepress.plan("db.t", {}))
    results = [sent(icepress.rewrite(sent(chunk))) for chunk in plan.chunks()]
    icepress.commit(plan, results)

    assert sorted(path for result in results for path in result.files()) == paths(table)
    assert sum(result.rows() for result in results) == 10
    size = int(table.snapshot()["summary"]["total-files-size"])
    assert sum(result.bytes() for result in results) == size
    assert table.rows() == rows


def test_only_the_callers_own_files_are_rewritten(icepress, table):
    rows, (first, second, *rest) = table.rows(), paths(table)

    plan = icepress.planFiles("db.t", [first, second], {})
    icepress.commit(plan, [icepress.rewrite(chunk) for chunk in plan.chunks()])

    assert (len(paths(table)), table.rows()) == (9, rows)
    assert set(rest) < set(paths(table))
    assert first in thrown(lambda: icepress.planFiles("db.t", [first], {})).getMessage()
    assert first in thrown(lambda: icepress.planFiles("db.t", rest, [first], {})).getMessage()


def test_a_damaged_file_is_named_once_the_rest_is_committed(icepress, table):
    damaged = paths(table)[0]
    local_path(damaged).write_bytes(b"not Parquet")

    report = thrown(lambda: icepress.compact("db.t", {})).report().get()

    assert [failure.file().get() for failure in report.failures()] == [damaged]
    assert len(paths(table)) == 3


def test_a_lost_race_is_a_conflict(icepress, table):
    plan = icepress.plan("db.t", {})
    results = [icepress.rewrite(chunk) for chunk in plan.chunks()]
    table.pyiceberg().delete()

    error = thrown(lambda: icepress.commit(plan, results))

    assert error.getClass().getName() == "io.icepress.CommitConflictException"
    assert (error.report().get().status().name(), table.rows()) == ("CONFLICT", [])


def test_a_commit_without_an_answer_has_an_unknown_outcome(view, table):
    class Unanswering(Server):
        def answer(self, request: Request) -> Reply | None:
            loaded = {"metadata-location": table.metadata_location(), "metadata": table.metadata()}
            body = {"defaults": {}, "overrides": {}} if "/config" in request.target else loaded
            return json_reply(200, body) if request.method == "GET" else None

    with closing(Unanswering()) as server:
        properties = {"catalog-impl": "org.apache.iceberg.rest.RESTCatalog", "uri": server.url}
        icepress = view.Icepress.forCatalog({**properties, "token": SECRET})
        error = thrown(lambda: icepress.compact("db.t", {}))

    assert error.getClass().getName() == "io.icepress.UnknownOutcomeException"
    assert SECRET not in error.report().get().toJson()


@pytest.mark.parametrize(
    ("name", "options", "kind", "named"),
    [
        ("db.none", {}, "NOT_FOUND", "db.none"),
        ("db.t", {"min-input-filez": "2"}, "INVALID_INPUT", "min-input-filez"),
    ],
)
def test_an_error_has_a_kind_and_names_its_cause(icepress, warehouse, name, options, kind, named):
    warehouse.create(SCHEMA)

    error = thrown(lambda: icepress.compact(name, options))

    assert (error.kind().name(), named in error.getMessage()) == (kind, True)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("catalog-impl", "org.apache.iceberg.hive.HiveCatalog"),
        ("client.assume-role.arn", "arn:aws:iam::444455556666:role/writer"),
        ("s3.sse.type", "custom"),
        ("s3.sse.type", "kms"),
    ],
)
def test_a_property_that_must_not_be_ignored_is_refused(view, key, value):
    error = thrown(lambda: view.Icepress.forCatalog({"type": "glue", key: value}))

    assert (error.kind().name(), key in error.getMessage()) == ("UNSUPPORTED", True)


def test_progress_ends_at_the_size_of_the_input(view, icepress, table):
    size = int(table.snapshot()["summary"]["total-files-size"])

    heard = [tuple(call) for call in view.Probes.progress(icepress)]

    assert (heard == sorted(heard), heard[-1]) == (True, (size, size))


@pytest.mark.parametrize(
    ("by_interrupt", "ending"), [(True, "CANCELLED, and still interrupted"), (False, "enough")]
)
def test_a_stopped_call_leaves_nothing_behind(view, icepress, table, by_interrupt, ending):
    before = table.warehouse.files()

    # The lock keeps the call from finishing before it is told to stop.
    with closing(sqlite3.connect(table.warehouse.database)) as lock:
        lock.execute("BEGIN EXCLUSIVE")
        call = view.Probes.stopped(icepress, by_interrupt)

    assert call.get() == ending
    assert table.warehouse.files() == before


def test_bad_input_to_the_native_methods_is_an_error_and_harms_no_later_call(view, icepress, table):
    def request(**fields: object) -> bytes:
        return json.dumps({"catalog": {"uri": table.warehouse.uri}, **fields}).encode()

    sound = request(op="inspect", table="db.t")
    requests = [
        *(None, b"", b"\xff\xfe\0", b"null", b"[" * 1_000_000, sound[:-9]),
        request(op="explode", table="db.t"),
        request(op="compact", table="db.\ud800"),
        request(op="compact", table="db.t", options={"where": "(" * 100_000}),
        request(op="compact", table="db.t", options={"target-file-size-bytes": "9" * 99}),
        request(op="rewrite", chunk="{}"),
        request(op="commit", plan="\0", results=[None]),
    ]
    handles = [view.Probes.abandon(sound), 0, -1, 2**63 - 1, -(2**63)]

    replies = [*map(view.Probes.ask, requests), *map(view.Probes.use, handles)]

    for reply in map(json.loads, replies):
        assert "error" in reply or reply["status"] == "failed", reply
    assert icepress.compact("db.t", {}).filesAfter() == 2
