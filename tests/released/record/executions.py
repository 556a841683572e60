"""Executions of the state machine, with a scene before each step that a function takes."""

import json
from collections.abc import Collection
from typing import Any

from tests.released.cloud import STATE, TABLE, Cloud
from tests.released.contents import rows_in
from tests.released.executions import reply_of, take_step
from tests.released.functions import execution_arn
from tests.released.scenes import Scene, Scenes
from tests.support.aws.athena import MORE_RUNS_NEEDED
from tests.support.aws.state_machine import Walker
from tests.support.aws.tables import Table
from tests.support.cli import HANG_SECONDS


def native(cloud: Cloud) -> Scenes:
    """The first rewrite and the first clean-up meet their deadlines, and leave half their work."""
    table = cloud.new_table(files=3)
    cloud.put(f"{STATE}/policy.toml", "[defaults]\nmin-input-files = 2\n")
    given = {"table": TABLE, "expire_older_than": "0s", "trigger": "commits"}
    hurried = ("RewriteChunkFunctionArn", "VacuumLoopFunctionArn")
    yield from _record(cloud, "native", given, table, hurried)


def failing(cloud: Cloud) -> Scenes:
    table = cloud.new_table(regions=("eu", "us"))
    table.lose_a_file()
    yield from _record(cloud, "failing", {"table": TABLE, "min_input_files": 2})


def on_athena(cloud: Cloud) -> Scenes:
    table = cloud.new_table()
    cloud.athena.endings = [{"State": "SUCCEEDED"}, MORE_RUNS_NEEDED]
    engines = {"engine": "athena", "vacuum_engine": "athena"}
    yield from _record(cloud, "athena", {"table": TABLE, "min_input_files": 2, **engines}, table)


def paused(cloud: Cloud) -> Scenes:
    table = cloud.new_table(files=1)
    cloud.icepress("pause", TABLE)
    yield from _record(cloud, "paused", {"table": TABLE}, table)


def refused(cloud: Cloud) -> Scenes:
    table = cloud.new_table(files=1)
    yield from _record(cloud, "refused", {"table": TABLE, "max_table_size_bytes": 1}, table)


def _record(
    cloud: Cloud,
    name: str,
    given: dict[str, Any],
    table: Table | None = None,
    hurried: Collection[str] = (),
) -> Scenes:
    """Walks one execution. The first call of each `hurried` function has no time to work in."""
    steps: list[dict[str, Any]] = []
    scenes: dict[str, Scene] = {}

    def call(resource: str, event: dict[str, Any]) -> Any:
        is_first = all(step["resource"] != resource for step in steps)
        is_hurried = is_first and resource in hurried
        # One poll of a running query stands for all.
        is_another_poll = [_is_waiting(step) for step in steps[-2:]] == [True, True]
        if resource != "GetObjectArn" and not is_another_poll:
            queries = [[query.request, [*query.statuses]] for query in cloud.athena.queries]
            athena = {"queries": queries, "endings": [*cloud.athena.endings]}
            scene = Scene.capture(cloud, steps_taken=len(steps), athena=athena)
            scenes[f"execution-{name}-{len(steps):02}"] = scene
        outcome = take_step(cloud, resource, event, 0 if is_hurried else HANG_SECONDS)
        steps.append({"resource": resource, "event": event, "is_hurried": is_hurried, **outcome})
        return reply_of(outcome)

    ended = Walker(call, execution_arn(name)).run(given)
    execution = {
        "arn": execution_arn(name),
        "input": given,
        "steps": steps,
        "ending": {"status": ended.status, "output": ended.output, "error": ended.error},
        "rows": rows_in(table) if table else None,
        "history": cloud.icepress("history", TABLE)["tables"],
    }
    for scene in scenes.values():
        scene.files["execution.json"] = json.dumps(execution, indent=1).encode()
    yield from scenes.items()


def _is_waiting(step: dict[str, Any]) -> bool:
    is_vacuum = step["resource"] == "VacuumLoopFunctionArn"
    return is_vacuum and step.get("reply", {}).get("status") == "waiting"


RECORDERS = (native, failing, on_athena, paused, refused)
