"""Runs the stack's functions without a stack, so that a test sets each event and its deadline."""

import json
import queue
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tests.support.aws.emulator import ACCOUNT, REGION, wait_for
from tests.support.aws.proxy import Reply, Request, Server, json_reply
from tests.support.aws.state_machine import StateError
from tests.support.cli import HANG_SECONDS
from tests.support.paths import binary

STATE_MACHINE = f"arn:aws:states:{REGION}:{ACCOUNT}:stateMachine:released"


def execution_arn(name: str) -> str:
    return f"arn:aws:states:{REGION}:{ACCOUNT}:execution:released:{name}"


class Function(Server):
    """One warm function, and the Lambda runtime API from which it takes its events."""

    def __init__(self, name: str, folder: Path, environment: Mapping[str, str]) -> None:
        self._events: queue.Queue[Reply | None] = queue.Queue()
        self._outcomes: queue.Queue[Request] = queue.Queue()
        super().__init__()
        self._name = name
        self._log = folder / f"{name}.log"
        runtime = {
            "AWS_LAMBDA_RUNTIME_API": self.url.removeprefix("http://"),
            "AWS_LAMBDA_FUNCTION_NAME": name,
            "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": "1024",
            "AWS_LAMBDA_FUNCTION_VERSION": "1",
        }
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [binary(name)],
                env={**environment, **runtime},
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        wait_for(lambda: self.requests or self._process.poll() is not None)

    def invoke(self, event: object, seconds: int = HANG_SECONDS) -> Any:
        """The reply. With no `seconds` to work in, a step does the least that it can."""
        assert self._process.poll() is None, self._log.read_text()
        headers = {
            "Lambda-Runtime-Aws-Request-Id": "request",
            "Lambda-Runtime-Deadline-Ms": str(int((time.time() + seconds) * 1000)),
            "Lambda-Runtime-Invoked-Function-Arn": (
                f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:{self._name}"
            ),
        }
        self._events.put(Reply(200, headers, json.dumps(event).encode()))
        outcome = self._outcomes.get(timeout=HANG_SECONDS)
        if outcome.target.endswith("/error"):
            raise StateError(outcome.json["errorType"], outcome.body.decode())
        return outcome.json

    def metrics(self) -> list[dict[str, Any]]:
        """The records that it has written in CloudWatch's embedded metric format."""
        lines = self._log.read_text().splitlines()
        return [json.loads(line) for line in lines if '"CloudWatchMetrics"' in line]

    def answer(self, request: Request) -> Reply | None:
        if request.target.endswith("/invocation/next"):
            return self._events.get()
        self._outcomes.put(request)
        return Reply(202, {}, b"")

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._events.put(None)
        super().close()


class StepFunctions(Server):
    """Notes the executions that dispatch starts, and runs none. All have the same `status`."""

    def __init__(self) -> None:
        super().__init__()
        self.reset()

    def reset(self) -> None:
        super().reset()
        self.status = "RUNNING"

    def inputs(self) -> list[dict[str, Any]]:
        return [json.loads(request.json["input"]) for request in self.seen("StartExecution")]

    def answer(self, request: Request) -> Reply:
        match request.operation:
            case "StartExecution":
                body = {"executionArn": execution_arn(request.json["name"]), "startDate": 0}
            case "DescribeExecution":
                body = {**request.json, "stateMachineArn": STATE_MACHINE, "status": self.status}
            case _:
                body = {"executions": []}
        return json_reply(200, body)
