"""Compaction by Athena and by EMR, polled from the state machine. Both are scripted."""

from collections.abc import Iterator
from typing import Any

import pytest

from tests.support.aws.athena import SUCCEEDED, failed, with_athena
from tests.support.aws.emulator import wait_for
from tests.support.aws.proxy import Forward, Proxy, Reply, Request, json_reply, refuse
from tests.support.aws.stack import CLUSTER, Stack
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
def stop_events(stack: Stack) -> Iterator[None]:
    with stack.sending_stop_events():
        yield


@pytest.fixture
def table(lake: Lake, proxy: Proxy) -> Table:
    return lake.table()


def stop(stack: Stack, execution_arn: str) -> None:
    stack.emulator.client("stepfunctions").stop_execution(executionArn=execution_arn)


def tell_of_stop(stack: Stack, execution_arn: str) -> str:
    """Gives the function the event that the rule sends for an execution that ended early."""
    event = {"source": "aws.states", "detail": {"executionArn": execution_arn, "status": "ABORTED"}}
    return invoke(stack, "VacuumLoopFunctionArn", event)["message"]


def job_records(stack: Stack) -> list[str]:
    return [key for key in stack.state() if key.startswith("jobs/")]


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
    assert job_records(stack) == []


def test_a_step_that_outlasts_its_timeout_is_cancelled_once(stack, table, proxy, cluster):
    cluster.statuses = [{"State": "RUNNING"}]

    execution = stack.run({"table": table.name, **ON_EMR, "engine_timeout": "1s"})
    cluster.statuses = [{"State": "CANCEL_PENDING"}]
    tell_of_stop(stack, execution.arn)

    execution.failed("Icepress.LimitReached")
    assert [request.json["StepIds"] for request in proxy.seen("CancelSteps")] == [["s-0"]]


def test_a_step_that_its_run_could_not_cancel_is_cancelled_at_the_event(stack, table, proxy):
    proxy.on("CancelSteps", refuse(400, "AccessDeniedException"), times=1)
    Cluster(proxy).statuses = [{"State": "RUNNING"}]

    execution = stack.run({"table": table.name, **ON_EMR, "engine_timeout": "1s"})

    assert "s-0 may still be running" in execution.failed("Icepress.LimitReached")
    assert tell_of_stop(stack, execution.arn).startswith("Cancelled s-0")
    assert job_records(stack) == []


@pytest.mark.usefixtures("stop_events")
def test_stopping_an_execution_cancels_its_step(stack, table, proxy, cluster):
    cluster.statuses = [{"State": "RUNNING"}]
    arn = stack.start({"table": table.name, **ON_EMR})
    wait_for(lambda: proxy.seen("DescribeStep"))

    stop(stack, arn)

    wait_for(lambda: job_records(stack) == [])
    assert [request.json["StepIds"] for request in proxy.seen("CancelSteps")] == [["s-0"]]
    assert "no job" in tell_of_stop(stack, arn)


@pytest.mark.usefixtures("stop_events")
def test_stopping_an_execution_cancels_its_query(stack, lake, proxy, athena):
    athena.endings = [{"State": "RUNNING"}]
    arn = stack.start(with_athena(lake.table(files=1)))
    wait_for(lambda: athena.seen("GetQueryExecution"))
    assert not athena.seen("StopQueryExecution")

    stop(stack, arn)

    wait_for(lambda: job_records(stack) == [])
    stopped = [request.json["QueryExecutionId"] for request in athena.seen("StopQueryExecution")]
    assert set(stopped) == {"query-0"}


@pytest.mark.usefixtures("stop_events")
def test_stopping_an_execution_cancels_its_vacuum_even_at_the_second_try(stack, table, athena):
    athena.endings = [{"State": "RUNNING"}]
    athena.refuse("StopQueryExecution", "AccessDeniedException", "Not now", times=1)
    arn = stack.start({"table": table.name, "vacuum_engine": "athena"})
    wait_for(lambda: athena.seen("GetQueryExecution"))

    stop(stack, arn)
    wait_for(lambda: athena.seen("StopQueryExecution"))
    tell_of_stop(stack, arn)

    stopped = [request.json["QueryExecutionId"] for request in athena.seen("StopQueryExecution")]
    assert (stopped[:2], job_records(stack)) == (["query-0"] * 2, [])


def test_a_step_that_starts_after_the_stop_was_told_is_cancelled(stack, table, proxy):
    told = []

    def stop_first(_request: Request, _forward: Forward) -> Reply:
        arn = stack.executions()[-1]
        stop(stack, arn)
        told.append(tell_of_stop(stack, arn))
        return json_reply(200, {"Steps": []})

    proxy.on("ListSteps", stop_first)
    Cluster(proxy).statuses = [{"State": "RUNNING"}]
    stack.start({"table": table.name, **ON_EMR})

    request = wait_for(lambda: proxy.seen("CancelSteps"))[0]
    assert (request.json["StepIds"], told) == (["s-0"], ["The execution left no job running."])
    wait_for(lambda: job_records(stack) == [])


def test_a_job_that_has_ended_leaves_nothing_to_cancel(stack, table, proxy, cluster):
    execution = stack.run({"table": table.name, **ON_EMR})

    assert (execution.status, job_records(stack)) == ("SUCCEEDED", [])
