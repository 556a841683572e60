"""The stack, under its own roles, on tables that another system owns."""

import json

import pytest

from tests.support.aws.athena import MORE_RUNS_NEEDED, with_athena
from tests.support.aws.glue_fields import add_fields
from tests.support.aws.proxy import after, first
from tests.support.aws.stack import CLUSTER, glue_event, tables_of
from tests.support.aws.state_machine import Walker, invoke
from tests.support.ownership import DELTA_LOG, LATER_MARKERS

pytestmark = pytest.mark.usefixtures("proxy")

DAY_MS = 86_400_000


def assert_skipped(summary, owner: str) -> None:
    assert summary["status"] == "skipped"
    assert owner in summary["message"]


@pytest.mark.parametrize(("marker", "owner"), LATER_MARKERS.items())
def test_a_run_is_skipped_and_nobody_is_alarmed(stack, lake, messages, marker, owner):
    table = lake.table()
    table.put(marker)
    before = table.objects(), table.glue()

    summary = stack.run({"table": table.name, "expire_older_than": "0s"}).succeeded()

    assert_skipped(summary, owner)
    assert (table.objects(), table.glue()) == before
    assert messages() == []


@pytest.mark.slow
@pytest.mark.parametrize("sign", ["file", "property", "glue"])
def test_an_owned_table_is_not_started_again_at_every_sweep(
    stack, lake, runs, proxy, operator, messages, sign
):
    owned = lake.table("owned", properties={"delta-version": "3"} if sign == "property" else {})
    plain = lake.table("plain")
    if sign == "file":
        owned.put(DELTA_LOG)
    if sign == "glue":
        add_fields(proxy, owned, {"IsMaterializedView": True})
    before = owned.objects(), owned.glue()

    ended = {run.input["table"]: run.succeeded()["status"] for run in runs.of_a_sweep()}

    assert ended.pop(plain.name) == "committed"
    assert set(ended.values()) <= {"skipped"}
    assert runs.of_a_sweep() == []
    stack.notify(glue_event(owned.name))
    stack.tick()
    assert tables_of(runs.new()) == []
    assert (owned.objects(), owned.glue()) == before
    (standing,) = operator("status", owned.name).report["tables"]
    assert (standing["state"], standing["failures_in_a_row"], messages()) == ("active", 0, [])


def test_a_table_is_taken_up_within_a_day_once_its_owner_has_let_go(stack, lake, runs):
    table = lake.table(properties={"delta-version": "3"})
    runs.of_a_sweep()
    table.assert_not_compacted()

    table.load().transaction().remove_properties("delta-version").commit_transaction()
    key = f"tables/{table.load().metadata.table_uuid}/standing.json"
    standing = json.loads(stack.get(key))
    standing["other_owner_seen_ms"] -= DAY_MS
    stack.put(key, json.dumps(standing))
    runs.of_a_sweep()

    table.assert_compacted()


@pytest.mark.parametrize(("moment", "commits"), [("rewrite", 0), ("clean-up", 1)])
def test_a_delta_log_that_appears_in_the_middle_of_a_run_ends_it(
    stack, lake, proxy, moment, commits
):
    table = lake.table()
    before = table.objects()
    if moment == "rewrite":
        proxy.on("PutObject", first(lambda: table.put(DELTA_LOG)), key=r"\.parquet$", times=1)
    else:
        proxy.on("UpdateTable", after(lambda: table.put(DELTA_LOG)), times=1)

    run = stack.run({"table": table.name, "expire_older_than": "0s"})

    assert "Delta" in run.failed("Icepress.Refused")
    assert len(proxy.seen("UpdateTable")) == commits
    assert before.items() <= table.objects().items()


@pytest.mark.parametrize(
    "engines",
    [
        {"engine": "athena"},
        {"engine": "emr-ec2", "emr_cluster_id": CLUSTER},
        {"compaction": False, "vacuum_engine": "athena"},
    ],
    ids=["optimize", "spark", "vacuum"],
)
def test_no_other_engine_gets_a_job(stack, lake, proxy, athena, engines):
    table = lake.table()
    table.put("schema/schema-0")

    assert_skipped(stack.run({"table": table.name, **engines}).succeeded(), "Paimon")
    assert athena.requests == []
    assert proxy.seen("AddJobFlowSteps") == []


def test_athena_gets_no_further_round_once_there_is_an_owner(stack, lake, athena):
    table = lake.table(files=1)
    athena.endings = [MORE_RUNS_NEEDED]

    def owned_after_the_first_query(resource, event):
        if athena.queries:
            table.put(DELTA_LOG)
        return invoke(stack, resource, event)

    run = Walker(owned_after_the_first_query, "owned").run(with_athena(table))

    assert "Delta" in run.failed("Icepress.Refused")
    assert len(athena.queries) == 1
