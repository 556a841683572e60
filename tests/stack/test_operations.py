"""What the stack tells its owner, and how it takes orders and surprises."""

import json
import math
import threading
import time
from collections import Counter
from typing import Any

import pytest

from tests.support.aws.emulator import wait_for
from tests.support.aws.proxy import after, first, json_reply, refuse
from tests.support.aws.stack import Stack, tables_of
from tests.support.cli import HANG_SECONDS, Icepress
from tests.support.paths import REPOSITORY

OUTPUTS = "/data/icepress-"
DAY_MS = 86_400_000
UNITS = {"Count", "Bytes", "Seconds"}


def history(operator: Icepress, table: str) -> list[dict[str, Any]]:
    (listed,) = operator("history", table).report["tables"]
    return listed["runs"]


def status(operator: Icepress) -> dict[str, dict[str, Any]]:
    return {item["table"]: item for item in operator("status").report["tables"]}


def metrics(stack: Stack, function: str, since: float) -> Counter[str]:
    """The sums of what a function has logged in CloudWatch's embedded format, which is checked."""
    group = f"/icepress/{stack.name}/{function}"
    pages = stack.emulator.client("logs").get_paginator("filter_log_events")
    sums: Counter[str] = Counter()
    for page in pages.paginate(logGroupName=group, startTime=int(since * 1000)):
        for line in (event["message"] for event in page["events"] if '"_aws"' in event["message"]):
            record = json.loads(line)
            assert type(record["_aws"]["Timestamp"]) is int
            assert since - 1 <= record["_aws"]["Timestamp"] / 1000 <= time.time()
            (directive,) = record["_aws"]["CloudWatchMetrics"]
            # A dimension for the table would be billed once for each.
            assert (directive["Namespace"], directive["Dimensions"]) == ("icepress", [["Stack"]])
            assert record["Stack"] == stack.name
            for metric in directive["Metrics"]:
                assert metric["Unit"] in UNITS
                assert type(record[metric["Name"]]) in (int, float)
                sums[metric["Name"]] += record[metric["Name"]]
    return sums


@pytest.mark.slow
def test_of_20_tables_19_are_maintained_and_the_broken_one_is_suspended_until_resumed(
    stack, lake, runs, operator, messages
):
    stack.put("policy.toml", "[defaults]\nmin-input-files = 2\n")
    sound = [lake.table(f"table_{number:02}", files=2) for number in range(19)]
    broken = lake.table("broken", files=3)
    mend = broken.lose_a_manifest()

    ended = runs.of_a_sweep()

    assert tables_of(ended) == [table.name for table in (broken, *sound)]
    assert tables_of([run for run in ended if run.status != "SUCCEEDED"]) == [broken.name]
    for table in sound:
        table.assert_compacted()
    for failures in (1, 2, 3):
        standing = status(operator)[broken.name]
        assert (standing["state"], standing["failures_in_a_row"]) == ("active", failures)
        assert not any("suspended" in message for message in messages())
        (again,) = runs.of_a_sweep()
        assert broken.folder in again.failed("Icepress.NotFound")

    states = {name: item["state"] for name, item in status(operator).items()}
    assert states == {table.name: "active" for table in sound} | {broken.name: "suspended"}
    assert any("suspended" in message and broken.name in message for message in messages())
    mend()
    since = time.time()
    assert runs.of_a_sweep() == []
    assert metrics(stack, "dispatch", since)["TablesSuspended"] == 1
    stack.start({"table": broken.name})
    assert [run.succeeded()["status"] for run in runs.new()] == ["suspended"]

    operator("resume", broken.name)

    assert tables_of(runs.of_a_sweep()) == [broken.name]
    broken.assert_compacted()
    standing = status(operator)[broken.name]
    assert (standing["state"], standing["failures_in_a_row"]) == ("active", 0)


def test_a_pause_in_the_middle_of_a_run_stops_it_before_its_commit(
    stack, lake, runs, proxy, operator, messages
):
    table = lake.table()
    proxy.on("PutObject", first(lambda: operator("pause", table.name)), key=OUTPUTS, times=1)

    (run,) = runs.of_a_sweep()

    assert run.succeeded()["status"] == "paused"
    assert proxy.seen("UpdateTable") == []
    table.assert_not_compacted()
    assert (history(operator, table.name)[0]["status"], messages()) == ("paused", [])
    assert runs.of_a_sweep() == []
    operator("resume", table.name)
    runs.of_a_sweep()
    table.assert_compacted()


def test_a_pause_after_snapshots_have_expired_keeps_their_files_until_resume(
    stack, lake, proxy, operator
):
    table = lake.table(files=2)
    table.overwrite()
    before, expire = table.objects(), {"table": table.name, "expire_older_than": "0s"}
    proxy.on("UpdateTable", after(lambda: operator("pause", "db.*")), times=1)

    assert stack.run(expire).succeeded()["status"] == "paused"

    assert before.keys() <= table.objects().keys()
    operator("resume", "db.*")
    stack.run(expire).succeeded()
    table.assert_clean()


@pytest.mark.parametrize("fate", ["dropped", "replaced"])
@pytest.mark.parametrize("moment", ["rewrite", "clean-up"])
def test_a_table_that_goes_in_the_middle_of_a_run_is_skipped_and_its_successor_left_alone(
    stack, lake, proxy, messages, fate, moment
):
    table, successors = lake.table(), []

    def go() -> None:
        table.drop()
        if fate == "replaced":
            successor = lake.table(table.name.partition(".")[2], files=2)
            successors.append((successor, successor.objects(), successor.glue()))

    if moment == "rewrite":
        proxy.on("PutObject", first(go), key=OUTPUTS, times=1)
    else:
        proxy.on("UpdateTable", after(go), times=1)

    summary = stack.run({"table": table.name, "expire_older_than": "0s"}).succeeded()

    assert (summary["status"], messages()) == ("skipped", [])
    assert len(successors) == (fate == "replaced")
    for successor, objects, entry in successors:
        assert (successor.objects(), successor.glue()) == (objects, entry)


def test_losing_to_a_writer_is_no_failure(stack, lake, proxy, operator, messages):
    table = lake.table()
    proxy.on("PutObject", first(table.overwrite), key=OUTPUTS, times=1)

    stack.run({"table": table.name}).succeeded()

    table.assert_not_compacted()
    (standing,) = operator("status", table.name).report["tables"]
    assert (standing["failures_in_a_row"], messages()) == (0, [])


def test_a_stopped_execution_is_recorded_and_its_lease_is_taken_over_at_once(
    stack, lake, runs, proxy, emulator, operator
):
    table, is_held, go_on = lake.table(), threading.Event(), threading.Event()

    def hold_and_then_refuse(request, forward):
        is_held.set()
        go_on.wait(HANG_SECONDS)
        return refuse(403, "AccessDenied")(request, forward)

    proxy.on("PutObject", hold_and_then_refuse, key=OUTPUTS, times=1)
    stack.sweep()
    holder = stack.executions()[-1]
    wait_for(is_held.is_set)
    assert stack.run({"table": table.name}).succeeded()["status"] == "busy"

    emulator.client("stepfunctions").stop_execution(executionArn=holder)
    stack.tick()
    runs.new()
    stack.run({"table": table.name}).succeeded()
    go_on.set()

    table.assert_compacted()
    assert "stopped" in [run["status"] for run in history(operator, table.name)]


def test_an_execution_that_timed_out_is_recorded_and_reported_as_a_failure(
    stack, lake, runs, proxy, operator, messages
):
    table = lake.table(files=1)
    ending = {"executionArn": "arn:ran-for-a-day", "startDate": 0, "status": "TIMED_OUT"}
    for operation in ("StartExecution", "DescribeExecution"):
        proxy.on(operation, lambda _request, _forward: json_reply(200, ending))

    stack.sweep()
    stack.tick()
    stack.tick()

    assert [run["status"] for run in history(operator, table.name)] == ["failed"]
    (message,) = messages()
    assert all(part in message for part in (table.name, "timed out", "arn:ran-for-a-day"))


def test_a_table_with_a_damaged_file_is_compacted_and_not_suspended(stack, lake, runs, operator):
    table = lake.table()
    lost = table.files()[0]
    table.lose_a_file()

    (run,) = runs.of_a_sweep()

    assert lost in run.failed("Icepress.NotFound")
    assert (len(table.files()), lost in table.files()) == (2, True)
    standing = status(operator)[table.name]
    assert (standing["state"], standing["failures_in_a_row"]) == ("active", 0)


def test_a_table_that_has_been_due_for_a_day_is_overdue_until_a_run_succeeds(stack, lake, runs):
    def overdue() -> int:
        since = time.time()
        stack.tick()
        return metrics(stack, "dispatch", since)["TablesOverdue"]

    table = lake.table()
    mend = table.lose_a_manifest()
    runs.of_a_sweep()
    assert overdue() == 0

    memory = json.loads(stack.get("dispatch/memory.json"))
    memory["tables"][table.name]["due_since_ms"] -= DAY_MS
    stack.put("dispatch/memory.json", json.dumps(memory))

    assert overdue() == 1
    mend()
    runs.of_a_sweep()
    assert overdue() == 0


def test_a_failed_run_sends_one_notice_with_the_table_the_cause_and_the_execution(
    stack, lake, runs, operator, messages
):
    table = lake.table()
    lost = table.files()[0]
    table.lose_a_file()

    (run,) = runs.of_a_sweep()
    stack.tick()

    (message,) = messages()
    assert all(part in message for part in (table.name, lost, run.arn))
    (recorded,) = history(operator, table.name)
    assert recorded["status"] == "failed"
    assert lost in str(recorded["failure"])


def test_history_metrics_dashboard_and_alarms_agree_on_what_was_done(
    stack, lake, runs, emulator, operator
):
    stack.put("policy.toml", '[defaults]\nexpire-older-than = "0s"\n')
    table, broken = lake.table(), lake.table("broken")
    broken.lose_a_manifest()
    size = sum(task.file.file_size_in_bytes for task in table.load().scan().plan_files())
    before, since = table.objects(), time.time()

    runs.of_a_sweep()

    (run,) = history(operator, table.name)
    deleted = len(before.keys() - table.objects().keys())
    assert (run["status"], run["files_compacted"], run["bytes_compacted"]) == ("done", 5, size)
    assert run["files_deleted"] == deleted > 5
    assert run["bytes_deleted"] > size
    assert run["estimated_cost_usd"] > 0
    assert since <= run["started_ms"] / 1000 <= time.time() - run["duration_ms"] / 1000
    logged = {**metrics(stack, "plan", since), **metrics(stack, "dispatch", since)}
    (failed,) = history(operator, broken.name)
    seconds = sum(math.ceil(each["duration_ms"] / 1000) for each in (run, failed))
    assert seconds > 0
    assert logged == {
        **{"FilesCompacted": 5, "BytesCompacted": size},
        **{"FilesDeleted": deleted, "BytesDeleted": run["bytes_deleted"]},
        **{"RunsSucceeded": 1, "RunsFailed": 1, "RunSeconds": seconds},
        **{"Dispatches": 1, "TablesMatched": 2, "TablesStarted": 2},
        **{"TablesWaiting": 0, "TablesSuspended": 0, "TablesOverdue": 0, "ErasuresAtRisk": 0},
    }
    found = emulator.client("cloudwatch").get_dashboard(
        DashboardName=stack.outputs["DashboardName"]
    )
    widgets = json.loads(found["DashboardBody"])["widgets"]
    drawn = {tuple(line) for widget in widgets for line in widget["properties"]["metrics"]}
    assert drawn >= {("icepress", name, "Stack", stack.name) for name in logged}
    watched = {name for name, alarm in stack.alarms().items() if alarm["Namespace"] == "icepress"}
    assert watched < logged.keys()


def test_observing_records_what_would_be_done_and_changes_nothing(stack, lake, runs, operator):
    stack.put("policy.toml", '[defaults]\nobserve = true\nexpire-older-than = "0s"\n')
    table = lake.table()
    before = table.objects(), table.glue()

    (run,) = runs.of_a_sweep()

    assert run.succeeded()["status"] == history(operator, table.name)[0]["status"] == "observed"
    assert run.output["compaction"]["files_rewritten"] == 5
    assert (table.objects(), table.glue()) == before


def test_in_a_blackout_neither_dispatch_nor_the_console_touches_a_table(stack, lake, runs):
    stack.put("policy.toml", '[defaults]\nblackout = "0:00-24:00"\n')
    table = lake.table()

    stack.sweep()

    assert runs.new() == []
    assert stack.run({"table": table.name}).succeeded()["status"] == "blackout"
    table.assert_not_compacted()


def test_the_stacks_name_gives_the_command_line_its_state_and_its_tables(
    stack, lake, runs, operator
):
    table = lake.table()
    outside = lake.table("outside", files=1, folder="warehouse-2/outside/")
    lake.table("tmp_load", files=1)
    lake.table("clicks", files=1, database="web_1")
    example = REPOSITORY / "infra/policy.example.toml"

    operator("policy", "upload", example)

    assert stack.get("policy.toml") == example.read_bytes()
    assert status(operator).keys() == {table.name, outside.name}
    operator("maintain", table.name, "--quiet-time", "0s")
    table.assert_compacted()
    assert any(key.startswith("history/") for key in stack.state())
    problems = {
        item["table"]: [
            found["message"] for found in item["findings"] if found["level"] == "problem"
        ]
        for item in operator("doctor", expect=1).report["tables"]
    }
    assert problems[table.name] == []
    assert any("warehouse-2" in message for message in problems[outside.name])


def test_a_stack_that_does_not_exist_is_named(proxy, tmp_path):
    icepress, env = Icepress(tmp_path / "home", "--json"), {"AWS_ENDPOINT_URL": proxy.url}

    report = icepress("--stack", "absent", "status", expect=1, env=env).report

    assert "absent" in report["message"]
