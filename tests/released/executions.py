"""Walks a release's state machine over functions that run without a stack."""

import json
from typing import Any

from tests.released.cloud import Cloud
from tests.support.aws.stack import FUNCTIONS
from tests.support.aws.state_machine import StateError
from tests.support.cli import HANG_SECONDS

PROGRAMS = {f"{logical_id}Arn": name for name, logical_id in FUNCTIONS.items()}


def take_step(
    cloud: Cloud, resource: str, event: dict[str, Any], seconds: int = HANG_SECONDS
) -> dict[str, Any]:
    """Does what a state asks for, and gives `{"reply": ...}` or `{"error": ..., "cause": ...}`."""
    if resource == "GetObjectArn":
        return {"reply": json.load(cloud.s3.get_object(**event)["Body"])}
    try:
        return {"reply": cloud.function(PROGRAMS[resource]).invoke(event, seconds)}
    except StateError as error:
        return {"error": error.name, "cause": error.cause}


def reply_of(outcome: dict[str, Any]) -> Any:
    """The outcome of a step, as the walker expects it."""
    if "error" in outcome:
        raise StateError(outcome["error"], outcome["cause"])
    return outcome["reply"]
