"""Compaction by Athena and by EMR, polled from the state machine. Both are scripted."""

from typing import Any

import pytest

from tests.support.aws.athena import SUCCEEDED, failed
from tests.support.aws.proxy import Forward, Proxy, Reply, Request, json_reply
from tests.support.aws.stack import CLUSTER
from tests.support.aws.state_machine import Walker, invoke
from tests.support.aws.tables import Lake, Table

MORE_RUNS_NEEDED = failed("ICEBERG_OPTIMIZE_MORE_RUNS_NEEDED: Processed 100 partitions.")
ON_EMR = {"engine": "emr-ec2", "emr_cluster_id": CLUSTER}


class Cluster:
    """Answers for EMR on EC2. Each poll sees the next of `statuses`, and the last one stays."""

    OPERATIONS = ("ListSteps", "AddJobFlowSteps", "DescribeStep", "CancelSteps")

    def __init__(self, proxy: Proxy) -> None:
        self.steps: list[dict[str, Any]] = []
        self.statuses = [{"State": state} for state in ("PENDING", "RUNNING", "COMPLETED")]
        self.loses_first_reply = False
        self.on_poll = lambda: None
        for operation in self.OPERATIONS:
            proxy.on(operation, self._answer)

    def _answer(self, request: Request, _forward: Forward) -> Reply | None:
        match request.operation:
            case "ListSteps":
                steps = [step | {"Status": self.statuses[0]} for step in self.steps]
                return json_reply(200, {"Steps": steps})
            case "AddJobFlowSteps":
                (step,) = request.json["Steps"]
                self.steps.append({"Id": f"s-{len(self.steps)}", "Name": step["Name"]})
                if self.loses_first_reply and len(self.steps) == 1:
                    return None
                return json_reply(200, {"StepIds": [self.steps[-1]["Id"]]})
            case "DescribeStep":
                self.on_poll()
                status = self.statuses.pop(0) if len(self.statuses) > 1 else self.statuses[0]
                return json_reply(200, {"Step": {"Id": request.json["StepId"], "Status": status}})
        self.statuses = [{"State": "CANCELLED"}]
        return json_reply(200, {"CancelStepsInfoList": []})


@pytest.fixture
def cluster(proxy: Proxy) -> Cluster:
    return Cluster(proxy)


@pytest.fixture
def table(lake: Lake, proxy: Proxy) -> Table:
    return lake.table()


def test_athena_optimizes_in_rounds_and_the_clean_up_follows(stack, lake, proxy, athena):
    table = lake.table(regions=("eu", "us"))
    stack.put("policy.toml", f'[tables."{table.name}"]\nengine = "athena"\n')
    athena.endings = [MORE_RUNS_NEEDED, MORE_RUNS_NEEDED, SUCCEEDED]
    given = {"table": table.name, "where": "region = 'eu'", "vacuum_engine": "athena"}

    summary = stack.run(given).succeeded()

    *rounds, vacuum = (query.request["QueryString"] for query in athena.queries)
    assert rounds == ["OPTIMIZE events REWRITE DATA USING BIN_PACK WHERE region = 'eu'"] * 3
    assert vacuum == "VACUUM events"
    assert {q.request["WorkGroup"] for q in athena.queries} == {stack.resources["OwnWorkGroup"]}
    assert (summary["compaction"]["engine"], summary["vacuum"]["status"]) == ("athena", "done")
    assert proxy.seen("GetObject", "PutObject", key="/data/") == []


def test_a_failed_optimize_fails_the_run_with_athenas_reason(stack, table, athena):
    athena.endings = [failed("ICEBERG_TOO_MANY_OPEN_PARTITIONS: Exceeded limit of 100")]

    cause = stack.run({"table": table.name, "engine": "athena"}).failed("Icepress.AthenaFailed")

    assert "ICEBERG_TOO_MANY_OPEN_PARTITIONS" in cause
    assert len(athena.queries) == 1


def test_a_spark_step_is_polled_to_its_end_and_the_clean_up_follows(stack, table, proxy, cluster):
    summary = stack.run({"table": table.name, **ON_EMR, "expire_older_than": "0s"}).succeeded()

    (added,) = (request.json for request in proxy.seen("AddJobFlowSteps"))
    assert added["JobFlowId"] == CLUSTER
    assert "rewrite_data_files" in " ".join(added["Steps"][0]["HadoopJarStep"]["Args"])
    assert len(proxy.seen("DescribeStep")) == 3
    assert (summary["compaction"]["engine"], summary["compaction"]["job_id"]) == ("emr-ec2", "s-0")
    order = [request.operation for request in proxy.seen("DescribeStep", "UpdateTable")]
    assert order == [*["DescribeStep"] * 3, "UpdateTable"]
    table.assert_clean()


def test_neither_a_lost_reply_nor_a_repeated_invocation_adds_a_second_step(stack, table, cluster):
    cluster.loses_first_reply = True

    def twice(resource: str, event: dict[str, Any]) -> Any:
        invoke(stack, resource, event)
        return invoke(stack, resource, event)

    Walker(twice, "spark-twice").run({"table": table.name, **ON_EMR}).succeeded()

    assert len(cluster.steps) == 1


def test_a_failed_step_fails_the_run_with_emrs_reason(stack, table, cluster, messages):
    details = {"Reason": "Unknown Error.", "Message": "java.lang.OutOfMemoryError"}
    cluster.statuses = [{"State": "RUNNING"}, {"State": "FAILED", "FailureDetails": details}]

    cause = stack.run({"table": table.name, **ON_EMR}).failed("Icepress.EngineFailed")

    assert "OutOfMemoryError" in cause
    assert ["OutOfMemoryError" in message for message in messages()] == [True]
    assert len(cluster.steps) == 1


def test_a_pause_cancels_the_step(stack, table, proxy, cluster, operator):
    cluster.statuses = [{"State": "RUNNING"}]
    cluster.on_poll = lambda: operator("pause", table.name)

    summary = stack.run({"table": table.name, **ON_EMR}).succeeded()

    assert summary["status"] == "paused"
    assert [request.json["StepIds"] for request in proxy.seen("CancelSteps")] == [["s-0"]]


def test_a_step_that_outlasts_its_timeout_is_cancelled(stack, table, proxy, cluster):
    cluster.statuses = [{"State": "RUNNING"}]

    stack.run({"table": table.name, **ON_EMR, "engine_timeout": "1s"}).failed(
        "Icepress.LimitReached"
    )

    assert [request.json["StepIds"] for request in proxy.seen("CancelSteps")] == [["s-0"]]
