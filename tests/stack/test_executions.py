"""The deployed stack at work: the real template, state machine and functions, under IAM."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import pyarrow as pa
import pytest

from tests.support.aws.athena import MORE_RUNS_NEEDED, SUCCEEDED, with_athena
from tests.support.aws.emulator import wait_for
from tests.support.aws.proxy import first, lose_reply, refuse
from tests.support.aws.stack import MAX_CONCURRENCY, SECOND_BUCKET
from tests.support.aws.state_machine import StateError, Walker, invoke
from tests.support.aws.tables import BUCKET, SCHEMA
from tests.support.cli import HANG_SECONDS

pytestmark = pytest.mark.usefixtures("proxy", "athena")

THREE_ROUNDS = (MORE_RUNS_NEEDED, MORE_RUNS_NEEDED, SUCCEEDED)
INPUTS = r"/data/(?!.*icepress-).*\.parquet$"
SHORT_TIMEOUT_SECONDS = 7
HOUR_MS = 3_600_000


def test_a_table_is_compacted_and_then_vacuumed_by_athena_in_three_rounds(stack, lake, athena):
    table = lake.table(regions=("eu", "us"))
    athena.endings = list(THREE_ROUNDS)

    with stack.with_variables("plan", ICEPRESS_VACUUM_ENGINE="athena"):
        summary = stack.run({"table": table.name}).succeeded()

    table.assert_compacted(files=2)
    assert (summary["table"], summary["compaction"]["status"]) == (table.name, "committed")
    assert (summary["compaction"]["files_before"], summary["compaction"]["files_after"]) == (10, 2)
    assert (summary["vacuum"]["status"], summary["vacuum"]["rounds"]) == ("done", 3)
    assert summary["message"]
    assert len({query.request["ClientRequestToken"] for query in athena.queries}) == 3
    for query in athena.queries:
        assert query.request["QueryString"] == "VACUUM events"
        assert query.request["QueryExecutionContext"]["Database"] == "db"
        assert query.request["WorkGroup"] == stack.resources["OwnWorkGroup"]
        assert "ResultConfiguration" not in query.request


def test_a_second_run_commits_nothing_and_vacuums_with_a_new_token(stack, lake, athena):
    table = lake.table()
    stack.run(with_athena(table)).succeeded()
    before = table.objects(), table.glue()

    summary = stack.run(with_athena(table)).succeeded()

    assert summary["compaction"]["status"] == "nothing_to_do"
    assert (table.objects(), table.glue()) == before
    assert len(athena.queries) == 2


def test_a_partition_cut_into_chunks_is_planned_again_until_it_is_one_file(stack, lake):
    table = lake.table(files=0)
    table.add_files({f"data/{number}.parquet": [b"a"] for number in range(10)})
    half = sum(task.file.file_size_in_bytes for task in table.load().scan().plan_files()) // 2
    options = {"max_chunk_size_bytes": half + 100, "min_input_files": 2, "rules": "spark"}

    report = stack.run({"table": table.name, **options}).succeeded()["compaction"]

    assert (report["rounds"], report["files_before"], report["files_after"]) == (2, 10, 1)
    assert table.compactions() == 2
    assert table.rows() == table.written


def test_options_in_the_input_reach_the_run(stack, lake):
    table = lake.table(files=2)

    summary = stack.run({"table": table.name, "min_input_files": 2, "vacuum": False}).succeeded()

    assert summary["vacuum"]["status"] == "skipped"
    table.assert_compacted()


def test_a_sort_order_in_the_input_sorts_the_table(stack, lake):
    table = lake.table()

    stack.run({"table": table.name, "sort_order": "id DESC"}).succeeded()

    table.assert_compacted()
    ids = table.load().scan().to_arrow()["id"].to_pylist()
    assert ids == sorted(ids, reverse=True)


@pytest.mark.parametrize(("given", "allowed"), [({}, MAX_CONCURRENCY), ({"max_concurrency": 2}, 2)])
def test_a_run_rewrites_no_more_chunks_at_once_than_its_input_and_the_stack_allow(
    stack, lake, given, allowed
):
    table = lake.table()
    walker = Walker(partial(invoke, stack), "capped")

    walker.run({"table": table.name, "vacuum": False, **given}).succeeded()

    (concurrency,) = walker.concurrencies
    assert concurrency <= allowed


def test_a_table_in_another_of_the_stacks_buckets_is_compacted_and_cleaned(stack, lake, emulator):
    emulator.client("s3").create_bucket(Bucket=SECOND_BUCKET)
    created = lake.catalog.create_table("db.elsewhere", SCHEMA, f"s3://{SECOND_BUCKET}/elsewhere")
    for number in range(2):
        created.append(pa.table([[number], ["eu"], [b"a"]], SCHEMA))

    stack.run(
        {"table": "db.elsewhere", "min_input_files": 2, "expire_older_than": "0s"}
    ).succeeded()

    assert sorted(created.refresh().scan().to_arrow()["id"].to_pylist()) == [0, 1]
    assert len(emulator.objects(SECOND_BUCKET, "elsewhere/data/")) == 1


@pytest.mark.parametrize(("database", "name"), [("db", "tmp_load"), ("web_10", "events")])
def test_a_table_that_is_excluded_or_that_no_pattern_names_is_refused(stack, lake, database, name):
    table = lake.table(name, files=2, database=database)
    before = table.objects(), table.glue()

    cause = stack.run({"table": table.name, "min_input_files": 2}).failed("Icepress.Refused")

    assert table.name in cause
    assert (table.objects(), table.glue()) == before


def test_a_dry_run_says_what_it_would_do_and_writes_nothing(stack, lake, athena):
    table = lake.table()
    before = table.objects(), table.glue(), stack.state()

    summary = stack.run({**with_athena(table), "dry_run": True}).succeeded()

    assert summary["compaction"]["status"] == "dry_run"
    assert summary["compaction"]["files_rewritten"] == 5
    assert (table.objects(), table.glue(), stack.state()) == before
    assert athena.requests == []


@pytest.mark.parametrize(
    ("value", "named"),
    [
        ({"table": "db.events", "dryrun": True}, "dry_run"),
        ({"table": "db.events", "min_input_file": 2}, "min_input_files"),
        ({"table": "db.events", "dry_run": "perhaps"}, "dry_run"),
        ({"table": "db.events", "vacuum_engine": "spark"}, "athena"),
        ({"tables": ["db.events", "db.orders"]}, "table"),
        ({"table": "db.events", "max_concurrency": 0}, "max_concurrency"),
        ({"tabel": "db.events"}, "table"),
        ({"Comment": "Insert your JSON here"}, "table"),
        ({}, "table"),
        ("db.events", "table"),
    ],
)
def test_wrong_input_fails_at_once_and_names_the_right_key(stack, proxy, value, named):
    assert named in stack.run(value).failed("Icepress.InvalidInput")
    assert proxy.requests == []


def test_a_damaged_file_stays_the_others_are_committed_and_the_run_fails(
    stack, lake, emulator, athena
):
    table = lake.table(regions=("eu", "us"))
    broken = [key for key in table.files() if "region=us" in key]
    s3, victim = emulator.client("s3"), {"Bucket": BUCKET, "Key": broken[2]}
    whole = s3.get_object(**victim)["Body"].read()
    s3.put_object(**victim, Body=whole[:-20])

    cause = stack.run(with_athena(table)).failed("Icepress.Corrupt")

    assert broken[2] in cause
    assert set(broken) & set(table.files()) == {broken[2]}
    assert athena.requests == []
    s3.put_object(**victim, Body=whole)
    table.assert_compacted(files=3)
    # The failed run let go of the table.
    again = stack.run({"table": table.name, "min_input_files": 2, "rules": "spark"})
    assert again.succeeded()["compaction"]["files_after"] == 2


def test_a_chunk_that_keeps_crashing_fails_the_run_with_lambdas_reason(stack, lake):
    table = lake.table()

    def crashing(resource: str, event: dict[str, Any]) -> Any:
        if event.get("action") == "rewrite":
            raise StateError("Runtime.ExitError", "Runtime exited with error: signal: killed")
        return invoke(stack, resource, event)

    execution = Walker(crashing, "crashing").run({"table": table.name})

    assert "Runtime.ExitError" in execution.failed("Icepress.Internal")
    assert "signal: killed" in execution.cause
    table.assert_not_compacted()


def test_a_missing_input_is_reported_as_missing_and_not_as_denied(stack, lake, emulator):
    table = lake.table()
    files = table.files()
    emulator.client("s3").delete_object(Bucket=BUCKET, Key=files[0])

    assert files[0] in stack.run({"table": table.name}).failed("Icepress.NotFound")
    assert set(table.files()) & set(files) == {files[0]}


def test_a_table_outside_the_prefix_is_denied_and_the_permission_is_named(stack, lake):
    table = lake.table(folder="warehouse-2/events/")

    cause = stack.run({"table": table.name}).failed("Icepress.AccessDenied")

    assert "s3:GetObject" in cause
    assert table.folder in cause


def test_a_denied_commit_fails_the_run_with_a_readable_cause(stack, lake, proxy):
    table = lake.table()
    proxy.on("UpdateTable", refuse(400, "AccessDeniedException"))

    cause = stack.run({"table": table.name}).failed("Icepress.AccessDenied")

    assert "glue:UpdateTable" in cause
    assert "errorMessage" not in cause
    table.assert_not_compacted()


def test_a_lost_glue_reply_ends_as_success_and_deletes_nothing(stack, lake, proxy):
    table = lake.table()
    proxy.on("UpdateTable", lose_reply, times=1)

    summary = stack.run({"table": table.name, "vacuum": False}).succeeded()

    assert summary["compaction"]["status"] == "committed"
    table.assert_compacted()
    assert proxy.seen("DeleteObject", "DeleteObjects") == []


def test_an_append_that_beats_the_commit_is_kept_and_the_lost_attempt_is_cleared(
    stack, lake, proxy
):
    table = lake.table()
    proxy.on("UpdateTable", first(table.append), times=1)

    stack.run({"table": table.name}).succeeded()

    table.assert_compacted(files=2)
    deleted = {request.key for request in proxy.seen("DeleteObject")}
    assert any(key.endswith(".metadata.json") for key in deleted)
    assert not deleted & table.objects().keys()


def test_a_second_execution_finds_the_table_busy_and_leaves_it_to_the_first(
    stack, lake, proxy, athena
):
    table = lake.table()
    go_on = threading.Event()
    proxy.on("UpdateTable", first(lambda: go_on.wait(HANG_SECONDS)), times=1)
    holder = stack.start(with_athena(table))
    wait_for(lambda: proxy.seen("UpdateTable"))

    # Twice, because a busy execution must not release a lease that is not its own.
    others = [stack.run(with_athena(table)) for _ in range(2)]
    go_on.set()

    assert [other.succeeded()["status"] for other in others] == ["busy", "busy"]
    assert stack.wait(holder).succeeded()["compaction"]["status"] == "committed"
    table.assert_compacted()
    assert len(athena.queries) == 1


def test_the_lease_of_a_holder_that_cannot_be_asked_about_is_taken_over_once_it_expires(
    stack, lake, emulator
):
    table = lake.table()
    start = {"action": "start", "execution_id": "unknown", "input": {"table": table.name}}
    invoke(stack, "PlanFunctionArn", start)
    assert stack.run({"table": table.name}).succeeded()["status"] == "busy"

    s3, key = emulator.client("s3"), f"leases/{table.load().metadata.table_uuid}.json"
    lease = {"Bucket": stack.resources["StateBucket"], "Key": key}
    held = json.load(s3.get_object(**lease)["Body"])
    s3.put_object(**lease, Body=json.dumps({**held, "expires_ms": held["expires_ms"] - HOUR_MS}))

    assert stack.run({"table": table.name}).succeeded()["status"] == "committed"


def test_two_executions_started_together_do_the_work_once(stack, lake, proxy):
    table = lake.table()
    together = threading.Barrier(2, timeout=HANG_SECONDS)
    proxy.on("PutObject", first(together.wait), key="^leases/", times=2)

    for execution in [stack.start({"table": table.name}) for _ in range(2)]:
        stack.wait(execution).succeeded()

    table.assert_compacted()
    assert len(proxy.seen("PutObject", key=r"/data/icepress-")) == 1


def test_every_step_run_again_changes_nothing_more(stack, lake, athena):
    table = lake.table(regions=("eu", "us"))
    athena.endings = list(THREE_ROUNDS)

    def twice(resource: str, event: dict[str, Any]) -> Any:
        invoke(stack, resource, event)
        before = table.objects(), table.glue()
        reply = invoke(stack, resource, event)
        assert (table.objects(), table.glue()) == before, (resource, event)
        return reply

    summary = Walker(twice, "one-after-the-other").run(with_athena(table)).succeeded()

    table.assert_compacted(files=2)
    assert summary["compaction"]["status"] == "committed"
    assert (summary["compaction"]["files_before"], summary["compaction"]["files_after"]) == (10, 2)
    assert summary["vacuum"]["rounds"] == len(athena.queries) == 3


def test_every_step_run_twice_at_once_commits_once(stack, lake, athena):
    table = lake.table(regions=("eu", "us"))

    def twins(resource: str, event: dict[str, Any]) -> Any:
        with ThreadPoolExecutor() as pool:
            return list(pool.map(invoke, [stack] * 2, [resource] * 2, [event] * 2))[-1]

    summary = Walker(twins, "at-once").run(with_athena(table)).succeeded()

    table.assert_compacted(files=2)
    assert summary["compaction"]["status"] == "committed"
    assert len(athena.queries) == 1


def test_a_chunk_near_its_deadline_keeps_its_work_and_goes_on_in_another_invocation(
    stack, lake, proxy
):
    table = lake.table(files=0)
    table.add_files({f"data/{number:03}.parquet": [b"a"] for number in range(150)})
    invoked: list[float] = []

    def note_invocation() -> None:
        invoked.append(time.monotonic())

    def stall_until_work_is_saved() -> None:
        if not proxy.seen("PutObject", key="/results/"):
            time.sleep(max(0, invoked[-1] + 0.8 * SHORT_TIMEOUT_SECONDS - time.monotonic()))

    proxy.on("GetObject", first(note_invocation), key="/chunks/0.json$")
    proxy.on("GetObject", first(stall_until_work_is_saved), key=INPUTS)

    with stack.reconfigured("rewrite-chunk", Timeout=SHORT_TIMEOUT_SECONDS):
        summary = stack.run({"table": table.name, "vacuum": False}).succeeded()

    assert summary["compaction"]["chunks"] == 1
    parts = proxy.seen("PutObject", key="/results/0/")
    assert len(parts) > 1
    table.assert_compacted(files=len(parts))
