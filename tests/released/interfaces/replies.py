"""What the stack's functions make of inputs and notices, and the metrics that they write."""

import json
from collections.abc import Iterator
from typing import Any

from tests.released.cloud import DATABASE, TABLE, Cloud
from tests.released.executions import reply_of, take_step
from tests.released.facts import json_facts
from tests.released.functions import execution_arn
from tests.support.aws.proxy import refuse
from tests.support.aws.stack import glue_event
from tests.support.aws.state_machine import Walker


def describe(cloud: Cloud) -> set[str]:
    facts = {*_describe_executions(cloud), *_describe_dispatch(cloud)}
    for function in ("plan", "dispatch"):
        facts.update(_describe_metrics(function, cloud.function(function).metrics()[-1]))
    return facts


def _describe_executions(cloud: Cloud) -> Iterator[str]:
    def call(resource: str, event: dict[str, Any]) -> Any:
        return reply_of(take_step(cloud, resource, event))

    def execute(situation: str, **given: object) -> Iterator[str]:
        ended = Walker(call, execution_arn(situation.replace(" ", "-"))).run(given)
        yield f"{situation}: {ended.status}, with the error {ended.error}"
        yield from json_facts(situation, ended.output)

    table = cloud.new_table()
    yield from execute("a wrong key", table=TABLE, no_such_key=1)
    yield from execute("no such table", table=f"{DATABASE}.missing")
    yield from execute("a table that is left out", table="other.events")
    cloud.proxy.on("GetTable", refuse(400, "AccessDeniedException"))
    yield from execute("a denied table", table=TABLE)
    cloud.proxy.reset()
    lenient = {"Comment": "", "dry-run": "True", "min-input-files": 2.0, "where": None}
    yield from execute("a dry run in lenient spellings", table=f" {TABLE}", **lenient)
    yield from execute("no vacuum", table=TABLE, vacuum=False, max_concurrency=1)
    yield from execute("a whole run", table=TABLE, min_input_files=2, expire_older_than="0s")
    cloud.put(table.load().metadata_location, "damaged")
    yield from execute("a damaged table", table=TABLE)


def _describe_dispatch(cloud: Cloud) -> Iterator[str]:
    def from_queue(body: object) -> dict[str, Any]:
        return {"Records": [{"messageId": "1", "body": json.dumps(body)}]}

    events = {
        "a writer's notice": from_queue({"version": 1, "table": TABLE}),
        "Glue's event": from_queue(glue_event(TABLE)),
        "an unreadable notice": from_queue("nonsense"),
        "a sweep": {"action": "sweep"},
    }
    for situation, event in events.items():
        cloud.clear()
        cloud.new_table(files=1, properties={"icepress.due-after-commits": "1"})
        yield from json_facts(f"dispatch, {situation}", cloud.function("dispatch").invoke(event))
        for given in cloud.step_functions.inputs():
            yield from json_facts(f"dispatch, {situation}, starts", given)


def _describe_metrics(function: str, record: dict[str, Any]) -> Iterator[str]:
    yield from json_facts(f"the metrics of {function}", record)
    for group in record["_aws"]["CloudWatchMetrics"]:
        for metric in group["Metrics"]:
            for dimensions in group["Dimensions"]:
                name = f"{group['Namespace']} {metric['Name']}"
                yield f"metric {name} is in {metric['Unit']}, by {', '.join(dimensions)}"
