"""Patterns that match no table, in the stack's `Tables` or in its policy, are named."""

import time

from tests.support.aws.stack import Stack, tables_of

POLICY = '[tables."db.ordrs"]\nexpiry = false\n[tables."db.cl*"]\nexpiry = false\n'


def dispatch_log(stack: Stack, since: float) -> list[str]:
    pages = stack.emulator.client("logs").get_paginator("filter_log_events")
    found = pages.paginate(
        logGroupName=f"/icepress/{stack.name}/dispatch", startTime=int(since * 1000)
    )
    return [event["message"] for page in found for event in page["events"]]


def is_named(lines: list[str], pattern: str, nearest: str = "") -> bool:
    return any(pattern in line and nearest in line for line in lines)


def test_a_sweep_logs_each_with_the_nearest_name_and_goes_on(stack, lake, runs):
    tables = [lake.table(name, files=1) for name in ("clicks", "orders")]
    lake.table("events", files=1)
    stack.put("policy.toml", POLICY)
    since = time.time()

    with stack.with_variables("dispatch", ICEPRESS_TABLES="db.click?,db.orders,db.evnts"):
        ended = runs.of_a_sweep()

    lines = dispatch_log(stack, since)
    assert is_named(lines, "db.evnts", "db.events"), lines
    assert is_named(lines, "db.ordrs", "db.orders"), lines
    assert not is_named(lines, "db.click?")
    assert not is_named(lines, "db.cl*")
    assert tables_of(ended) == [table.name for table in tables]


def test_upload_and_doctor_find_the_catalog_from_the_stacks_name(
    stack, lake, runs, operator, tmp_path
):
    for name in ("clicks", "orders", "events"):
        lake.table(name, files=1)
    lake.table("event", files=1, database="web_1")
    path = tmp_path / "mine.toml"
    path.write_text(f'[defaults]\nexpire-older-than = "1d"\n{POLICY}')

    uploaded = operator("policy", "upload", path).report
    examined = operator("doctor", expect=None).report

    assert is_named(uploaded["warnings"], "db.ordrs", "db.orders")
    assert is_named(examined["warnings"], "db.ordrs", "db.orders")
    # This one is among the stack's own `Tables`.
    assert is_named(examined["warnings"], "web_?.events", "web_1.event")
    assert not is_named(uploaded["warnings"] + examined["warnings"], "db.cl*")
    assert {item["table"] for item in uploaded["shorter_retention"]} == {"db.events", "db.orders"}
