"""Which tables dispatch starts, when, and how many at once."""

import json
import re
import threading
import time
from typing import Any

import pytest

from tests.support.aws.emulator import wait_for
from tests.support.aws.proxy import Proxy, first, json_reply
from tests.support.aws.stack import FUNCTIONS, MAX_CONCURRENCY, Stack, glue_event, tables_of
from tests.support.aws.state_machine import invoke
from tests.support.aws.tables import BUCKET, DATABASE, Table, key_of
from tests.support.cli import HANG_SECONDS

# Dispatch keeps three for itself.
ROOM = MAX_CONCURRENCY - 3
MEMORY = "dispatch/memory.json"
TABLE_LEASES = "^leases/(?!dispatch)"
# So that it is never the rest between runs that keeps one from starting.
EAGER = '[defaults]\nmin-interval = "0s"\n'


def notice(table: Table) -> dict[str, Any]:
    return {"version": 1, "table": table.name}


def started(proxy: Proxy) -> list[dict[str, Any]]:
    """The inputs of the executions that dispatch asked for, in that order."""
    return [json.loads(request.json["input"]) for request in proxy.seen("StartExecution")]


def hold_runs(proxy: Proxy) -> threading.Event:
    """Keeps every run at its first step until the event is set."""
    go_on = threading.Event()
    proxy.on("PutObject", first(lambda: go_on.wait(HANG_SECONDS)), key=TABLE_LEASES)
    return go_on


def claim(table: Table, files: int, size: int) -> None:
    """Has the newest snapshot's summary speak of many more files than there are."""
    with table.edit_metadata() as metadata:
        for kind in ("total", "added"):
            totals = {f"{kind}-data-files": str(files), f"{kind}-files-size": str(size)}
            metadata["snapshots"][-1]["summary"] |= totals


def register(stack: Stack, name: str, like: Table, **changes: Any) -> None:
    """Puts a second entry for a table into Glue."""
    entry = {key: like.glue()[key] for key in ("TableType", "Parameters", "StorageDescriptor")}
    stack.emulator.client("glue").create_table(
        DatabaseName=DATABASE, TableInput={"Name": name, **entry, **changes}
    )


def test_the_schedule_maintains_each_named_table_once_and_nothing_else(stack, lake, runs, emulator):
    named = [lake.table("2024-events"), lake.table("events", database="web_1")]
    for name in ("tmp_load", "orders__dbt_tmp", "orders__dbt_backup"):
        lake.table(name, files=1)
    unnamed = lake.table("clicks", files=1, database="web_1")
    register(stack, "hive", unnamed, Parameters={}, StorageDescriptor={"Location": "s3://hive/t"})
    register(stack, "view", unnamed, TableType="VIRTUAL_VIEW", Parameters={}, StorageDescriptor={})
    schedule, earlier = stack.schedules["SweepSchedule"], len(stack.executions())

    # The same target, due now and not in an hour.
    emulator.client("scheduler").create_schedule(
        Name="now",
        ScheduleExpression="at(2020-01-01T00:00:00)",
        FlexibleTimeWindow=schedule["FlexibleTimeWindow"],
        Target=schedule["Target"],
    )
    wait_for(lambda: len(stack.executions()) >= earlier + 2)
    wait_for(lambda: stack.tick()["status"] == "done")

    ended = runs.new()
    assert tables_of(ended) == [table.name for table in named]
    assert [run.succeeded()["status"] for run in ended] == ["committed"] * 2
    for table in named:
        table.assert_compacted()


def test_a_table_with_two_names_is_started_once(stack, lake, runs):
    register(stack, "alias", lake.table(files=2))

    assert len(runs.of_a_sweep()) == 1


def test_a_table_whose_metadata_is_lost_stops_no_other_and_is_reported(
    lake, runs, emulator, operator
):
    broken, sound = lake.table("broken", files=1), lake.table("sound")
    lost = key_of(broken.load().metadata_location)
    emulator.client("s3").delete_object(Bucket=BUCKET, Key=lost)

    runs.of_a_sweep()

    sound.assert_compacted()
    (listed,) = operator("history", broken.name).report["tables"]
    assert [run["status"] for run in listed["runs"]] == ["failed"]
    assert lost in str(listed["runs"][0]["failure"])


@pytest.mark.slow
def test_large_metadata_is_read_alone_and_not_again_after_a_pass_has_died_of_it(
    stack, lake, runs, proxy
):
    large, small = lake.table("large"), lake.table("small")
    with large.edit_metadata() as metadata:
        metadata["properties"]["comment"] = "x" * 5 * 2**20
    metadata_key = re.escape(key_of(large.load().metadata_location))
    while_reading = []

    def note_memory(_request, forward):
        while_reading.append(stack.get(MEMORY))
        return forward()

    # The first request only finds that the file is large.
    proxy.on("GetObject", lambda _request, forward: forward(), key=metadata_key, times=1)
    proxy.on("GetObject", note_memory, key=metadata_key, times=1)
    assert tables_of(runs.of_a_sweep()) == [large.name, small.name]
    large.assert_compacted()

    # This is what the next pass would have found, had that one died.
    stack.put(MEMORY, while_reading[0])
    proxy.reset()
    assert large.name in tables_of(runs.of_a_sweep())
    triggers = {it["trigger"] for it in started(proxy) if it["table"] == large.name}
    assert triggers == {"unreadable"}


def test_metadata_that_would_fill_a_function_is_refused_by_name(stack, lake):
    table = lake.table(files=1)
    with table.edit_metadata() as metadata:
        metadata["properties"]["comment"] = "x" * 22_000_000

    with stack.reconfigured("plan", MemorySize=128):
        execution = stack.run({"table": table.name})

    assert "raise MemorySize" in execution.failed("Icepress.Refused")


def test_an_unchanged_table_is_passed_over_without_reading_a_manifest(stack, lake, runs, proxy):
    table = lake.table()
    assert tables_of(runs.of_a_sweep()) == [table.name]
    proxy.reset()

    assert runs.of_a_sweep() == []

    assert proxy.seen("GetTables")
    assert proxy.seen("GetObject", "HeadObject", key=r"\.(avro|parquet)$") == []
    table.append()
    assert tables_of(runs.of_a_sweep()) == [table.name]


def test_a_change_of_policy_needs_no_deployment_and_makes_an_unchanged_table_due(stack, lake, runs):
    table = lake.table(files=2)
    runs.of_a_sweep()
    table.assert_not_compacted()

    stack.put("policy.toml", '[tables."db.*"]\nmin-input-files = 2\n')
    runs.of_a_sweep()

    table.assert_compacted()


@pytest.mark.slow
def test_the_worst_tables_start_first_and_the_rest_wait_for_room(stack, lake, runs, proxy):
    # Neither in the order of their names nor against it.
    files = {"a": 30, "b": 70, "c": 10, "d": 50, "e": 20, "f": 60, "g": 40}
    for name, count in files.items():
        claim(lake.table(name, files=1), count, count * 1000)
    worst_first = [f"db.{name}" for name in sorted(files, key=files.get, reverse=True)]
    go_on = hold_runs(proxy)

    replies = stack.sweep(), stack.tick(), stack.sweep()
    go_on.set()

    counts = [(reply["started"], reply["waiting"]) for reply in replies]
    assert counts == [(ROOM, 2), (0, 2), (0, 2)]
    assert [run.input["max_concurrency"] for run in runs.new()] == [1] * ROOM
    assert stack.tick()["waiting"] == 0
    assert len(runs.new()) == 2
    assert [value["table"] for value in started(proxy)] == worst_first


def test_a_large_table_gets_several_functions_and_they_count_against_the_cap(
    stack, lake, runs, proxy
):
    claim(lake.table("large", files=1), files=100_000, size=2**40)
    for number in range(ROOM - 1):
        lake.table(f"small_{number}", files=2)
    go_on = hold_runs(proxy)

    stack.sweep()
    reply = stack.tick()
    go_on.set()

    shares = {run.input["table"]: run.input["max_concurrency"] for run in runs.new()}
    assert shares["db.large"] > 1
    assert sum(shares.values()) <= ROOM
    assert reply["waiting"] == ROOM - len(shares) > 0


def test_runs_started_by_hand_count_against_the_cap(stack, lake, runs, proxy):
    busy, other = lake.table("busy", files=2), lake.table("other", files=2)
    go_on = hold_runs(proxy)
    stack.start({"table": busy.name, "max_concurrency": ROOM})

    reply = stack.sweep()
    go_on.set()

    assert (reply["started"], tables_of(runs.new())) == (0, [busy.name])
    stack.tick()
    assert other.name in tables_of(runs.new())


def test_every_page_of_another_accounts_catalog_is_read_and_every_request_names_it(
    stack, lake, runs, proxy
):
    tables = [lake.table("a", files=1), lake.table("b", files=1)]
    tables.append(lake.table("events", database="web_1"))
    owner = "444455556666"

    def an_empty_page_and_then_one_item_a_page(request, forward):
        ((key, items),) = (pair for pair in json.loads(forward().body).items() if "List" in pair[0])
        page = int(request.json.get("NextToken", 0))
        more = {"NextToken": str(page + 1)} if page < len(items) else {}
        return json_reply(200, {key: items[page - 1 : page] if page else [], **more})

    for operation in ("GetDatabases", "GetTables"):
        proxy.on(operation, an_empty_page_and_then_one_item_a_page)

    with stack.with_variables(*FUNCTIONS, ICEPRESS_CATALOG_ID=owner):
        ended = runs.of_a_sweep()

    assert tables_of(ended) == [table.name for table in tables]
    assert all(run.succeeded() for run in ended)
    tables[-1].assert_compacted()
    to_glue = [r for r in proxy.requests if "Glue" in r.headers.get("X-Amz-Target", "")]
    assert {request.json.get("CatalogId") for request in to_glue} == {owner}


def test_a_sweep_that_finds_dispatch_busy_is_not_lost(stack, lake, runs, proxy):
    """On AWS the hourly sweep and a tick fire in the same second."""
    table, replies = lake.table(files=2), []
    sweep = threading.Thread(target=lambda: replies.append(stack.sweep()))

    def sweep_meanwhile() -> None:
        asked = len(proxy.seen("GetObject", "PutObject", key="^leases/dispatch"))
        sweep.start()
        wait_for(lambda: len(proxy.seen("GetObject", "PutObject", key="^leases/dispatch")) > asked)
        # It may give up at once, or wait for the lease.
        sweep.join(1)

    proxy.on("GetObject", first(sweep_meanwhile), key="^dispatch/memory", times=1)

    stack.tick()
    sweep.join()
    stack.tick()

    assert tables_of(runs.new()) == [table.name], replies


@pytest.mark.slow
def test_a_burst_of_50_commit_events_leads_to_one_run_and_its_own_commit_to_none(stack, lake, runs):
    stack.put("policy.toml", EAGER)
    table = lake.table(files=50)

    # The emulator ignores the batching window, so these reach two pollers in several batches.
    stack.notify(*(glue_event(table.name) for _ in range(50)))
    stack.tick()

    (run,) = runs.new()
    assert run.succeeded()["compaction"]["files_before"] == 50
    table.assert_compacted()

    # Now a single commit would do, but not one of icepress's own.
    stack.put("policy.toml", f'{EAGER}due-after-commits = 1\ndue-after = "0s"\n')
    stack.notify(glue_event(table.name))
    stack.tick()
    assert runs.new() == []

    table.append()
    stack.notify(glue_event(table.name))
    assert tables_of(runs.new()) == [table.name]


def test_below_the_threshold_nothing_runs_however_many_notices_come(stack, lake, runs):
    table = lake.table(files=19)

    stack.notify(*[notice(table)] * 30)
    stack.tick()

    assert runs.new() == []
    table.append()
    stack.notify(notice(table))
    assert tables_of(runs.new()) == [table.name]


def test_a_single_commit_is_due_once_it_has_waited_long_enough(stack, lake, runs):
    stack.put("policy.toml", f'{EAGER}[tables."db.soon"]\ndue-after = "2s"\n')
    soon, later = lake.table("soon", files=1), lake.table("later", files=1)
    sent = time.monotonic()

    stack.notify(notice(soon), notice(later))
    ended = wait_for(lambda: stack.tick() and runs.new())

    assert time.monotonic() - sent >= 2
    assert tables_of(ended) == [soon.name]


def test_notices_start_no_run_soon_after_the_last(stack, lake, runs):
    stack.put("policy.toml", "[defaults]\ndue-after-commits = 1\n")
    table = lake.table(files=1)
    stack.notify(notice(table))
    assert len(runs.new()) == 1

    table.append()
    stack.notify(notice(table))
    stack.tick()

    assert runs.new() == []


def test_only_notices_that_cannot_be_read_go_back_to_the_queue(stack, lake, runs):
    stack.put("policy.toml", "[defaults]\ndue-after-commits = 1\n")
    table, excluded = lake.table(files=1), lake.table("tmp_load", files=1)
    unreadable = {"text": "hello", "empty": "{}", "newer": '{"version": 2, "table": "db.events"}'}
    readable = {
        "due": json.dumps(notice(table)),
        "excluded": json.dumps(notice(excluded)),
        "dropped": json.dumps(glue_event("db.dropped")),
    }
    records = [
        {"messageId": name, "body": body, "eventSource": "aws:sqs"}
        for name, body in (unreadable | readable).items()
    ]

    reply = invoke(stack, "DispatchFunctionArn", {"Records": records})

    assert {item["itemIdentifier"] for item in reply["batchItemFailures"]} == unreadable.keys()
    assert tables_of(runs.new()) == [table.name]


@pytest.mark.parametrize("content", ["[defaults]\nexpirey = false\n", "[defaults]\n[tables"])
def test_an_unreadable_policy_stops_all_work_until_it_is_mended(stack, lake, runs, content):
    table = lake.table()
    before = table.objects(), table.glue()
    stack.put("policy.toml", content)

    reply = stack.sweep()

    assert "line 2" in reply["errorMessage"]
    assert runs.new() == []
    stack.start({"table": table.name})
    (by_hand,) = runs.new()
    assert "line 2" in by_hand.failed("Icepress.InvalidInput")
    assert (table.objects(), table.glue()) == before
    stack.put("policy.toml", "")
    runs.of_a_sweep()
    table.assert_compacted()
