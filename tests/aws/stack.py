"""Deploys the template through infra/deploy, and starts what it made."""

import json
import os
import subprocess
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tests.aws.emulator import PROGRAMS, Emulator, wait_for
from tests.support.cli import HANG_SECONDS
from tests.support.paths import REPOSITORY

FUNCTIONS = {
    "plan": "PlanFunction",
    "rewrite-chunk": "RewriteChunkFunction",
    "commit": "CommitFunction",
    "vacuum-loop": "VacuumLoopFunction",
}


def write_zips(folder: Path, programs: Mapping[str, bytes]) -> Path:
    """Packs each program as cargo-lambda does."""
    for name, program in programs.items():
        (folder / name).mkdir(parents=True)
        entry = zipfile.ZipInfo("bootstrap")
        entry.external_attr = 0o100755 << 16
        with zipfile.ZipFile(folder / name / "bootstrap.zip", "w") as archive:
            archive.writestr(entry, program, zipfile.ZIP_DEFLATED, compresslevel=1)
    return folder


def elf_header(architecture: str) -> bytes:
    """Enough of a program for a stack that is only looked at."""
    return b"\x7fELF".ljust(18, b"\0") + bytes([{"x86_64": 62, "arm64": 183}[architecture], 0])


def deploy(
    emulator: Emulator, *arguments: object, env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    path = f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        [REPOSITORY / "infra/deploy", *map(str, arguments)],
        env={**emulator.environment(), "PATH": path, **(env or {})},
        cwd=emulator.folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=HANG_SECONDS,
    )


@dataclass(frozen=True)
class Execution:
    status: str
    output: Any
    error: str | None
    cause: str | None

    def succeeded(self) -> Any:
        assert self.status == "SUCCEEDED", self
        return self.output

    def failed(self, error: str) -> str:
        assert (self.status, self.error) == ("FAILED", error), self
        return self.cause


class Stack:
    def __init__(self, emulator: Emulator, name: str) -> None:
        self.emulator = emulator
        self.name = name

    @classmethod
    def deployed(cls, emulator: Emulator, name: str, *arguments: object, **env: str) -> "Stack":
        done = deploy(emulator, "--stack", name, *arguments, env=env)
        assert done.returncode == 0, done.stderr
        stack = cls(emulator, name)
        assert stack.resources["StateMachine"] in done.stdout
        return stack

    @cached_property
    def resources(self) -> dict[str, str]:
        """Physical ids by logical id."""
        cloudformation = self.emulator.client("cloudformation")
        listed = cloudformation.describe_stack_resources(StackName=self.name)["StackResources"]
        return {item["LogicalResourceId"]: item["PhysicalResourceId"] for item in listed}

    def function(self, name: str) -> dict[str, Any]:
        function = self.resources[FUNCTIONS[name]]
        return self.emulator.client("lambda").get_function_configuration(FunctionName=function)

    @contextmanager
    def reconfigured(self, name: str, **settings: Any) -> Iterator[None]:
        """Changes a function's settings for a while, which is quicker than deploying again."""
        before = self.function(name)

        def update(values: Mapping[str, Any]) -> None:
            self.emulator.client("lambda").update_function_configuration(
                FunctionName=before["FunctionName"], **{key: values[key] for key in settings}
            )
            wait_for(lambda: self.function(name)["LastUpdateStatus"] == "Successful")

        update(settings)
        try:
            yield
        finally:
            update(before)

    def schedule(self) -> dict[str, Any]:
        return self.emulator.client("scheduler").get_schedule(Name=self.resources["Schedule"])

    def state(self) -> dict[str, str]:
        return self.emulator.objects(self.resources["StateBucket"])

    def start(self, value: object) -> str:
        return self.emulator.client("stepfunctions").start_execution(
            stateMachineArn=self.resources["StateMachine"], input=json.dumps(value)
        )["executionArn"]

    def wait(self, execution_arn: str) -> Execution:
        def ended() -> dict[str, Any] | None:
            machines = self.emulator.client("stepfunctions")
            found = machines.describe_execution(executionArn=execution_arn)
            return None if found["status"] == "RUNNING" else found

        found = wait_for(ended)
        output = json.loads(found["output"]) if found["status"] == "SUCCEEDED" else None
        return Execution(found["status"], output, found.get("error"), found.get("cause"))

    def run(self, value: object) -> Execution:
        return self.wait(self.start(value))

    def delete(self) -> None:
        cloudformation = self.emulator.client("cloudformation")
        stack_id = cloudformation.describe_stacks(StackName=self.name)["Stacks"][0]["StackId"]
        cloudformation.delete_stack(StackName=self.name)

        def ended() -> str | None:
            status = cloudformation.describe_stacks(StackName=stack_id)["Stacks"][0]["StackStatus"]
            return None if status.endswith("IN_PROGRESS") else status

        assert wait_for(ended) == "DELETE_COMPLETE"
