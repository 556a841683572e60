"""Scenes with what dispatch keeps: notices that it has not acted on, and its backlog."""

import json
from typing import Any

from tests.released.cloud import STATE, Cloud
from tests.released.scenes import Scene, Scenes
from tests.support.aws.proxy import first

SWEEP = {"action": "sweep"}


def notices(cloud: Cloud) -> Scenes:
    for name, event in {"commit": _commit_notice("released.events"), "sweep": SWEEP}.items():
        cloud.clear()
        cloud.new_table(files=1, properties={"icepress.due-after-commits": "1"})
        yield f"notice-of-a-{name}", _after_storing(cloud, event)


def backlog(cloud: Cloud) -> Scenes:
    """One table runs, one waits for room, one needs nothing, and one is to be looked at later."""
    cloud.put(f"{STATE}/policy.toml", '[defaults]\nmin-interval = "0s"\n')
    cloud.new_table("running", files=2)
    cloud.new_table("waiting", files=1)
    cloud.icepress("maintain", cloud.new_table("settled", files=0).name)
    dispatch = cloud.function("dispatch")
    reply = dispatch.invoke(SWEEP)
    assert (reply["started"], reply["waiting"]) == (1, 1), reply
    dispatch.invoke(_commit_notice(cloud.new_table("noticed", files=1).name))
    (started,) = cloud.step_functions.seen("StartExecution")
    yield "backlog", Scene.capture(cloud, execution=started.json["name"])


def _commit_notice(table: str) -> dict[str, Any]:
    return {"Records": [{"messageId": "1", "body": json.dumps({"version": 1, "table": table})}]}


def _after_storing(cloud: Cloud, event: dict[str, Any]) -> Scene:
    """The scene when dispatch has stored the event, and is about to take its lease."""
    scenes = []
    capture = first(lambda: scenes.append(Scene.capture(cloud)))
    cloud.proxy.on("PutObject", capture, key="leases/dispatch", times=1)
    cloud.function("dispatch").invoke(event)
    scenes[0].notes["inputs"] = cloud.step_functions.inputs()
    assert scenes[0].notes["inputs"]
    return scenes[0]


RECORDERS = (notices, backlog)
