"""Deploys the template through infra/deploy, and starts what it made."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast
from uuid import uuid4

from botocore.exceptions import ClientError

from tests.support.aws.emulator import ACCOUNT, REGION, Emulator, wait_for
from tests.support.cli import HANG_SECONDS
from tests.support.paths import REPOSITORY

FUNCTIONS = {
    "dispatch": "DispatchFunction",
    "plan": "PlanFunction",
    "rewrite-chunk": "RewriteChunkFunction",
    "commit": "CommitFunction",
    "vacuum-loop": "VacuumLoopFunction",
}

# What the stack that the tests share is deployed with.
MAX_CONCURRENCY = 8
SECOND_BUCKET = "annex"
CLUSTER = "j-SPARK"
SCHEDULES = ("SweepSchedule", "TickSchedule")

# What infra/deploy needs on its PATH, apart from the AWS CLI and cargo.
UNIX_PROGRAMS = "awk bash cat cp date dirname grep mkdir mktemp od rm sed sha256sum tr unzip"
QUICK_AWS = REPOSITORY / "tests/stack/quick_aws.py"
TEMPLATE = REPOSITORY / "infra/template.yaml"
# The template of the first release, commit c752fd9.
RELEASED_TEMPLATE = REPOSITORY / "tests/stack/released-template.yaml"
TEMPLATE_BUCKET = "templates"
CAPABILITIES = ["CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND"]


def write_zips(folder: Path, programs: Mapping[str, bytes]) -> Path:
    """Packs each program as cargo-lambda does."""

    def pack(name: str, program: bytes) -> None:
        (folder / name).mkdir(parents=True)
        entry = zipfile.ZipInfo("bootstrap")
        entry.external_attr = 0o100755 << 16
        with zipfile.ZipFile(folder / name / "bootstrap.zip", "w") as archive:
            archive.writestr(entry, program, zipfile.ZIP_DEFLATED, compresslevel=1)

    with ThreadPoolExecutor() as pool:
        list(pool.map(pack, programs.keys(), programs.values()))
    return folder


def elf_header(architecture: str) -> bytes:
    """Enough of a program for a stack that is only looked at."""
    return b"\x7fELF".ljust(18, b"\0") + bytes([{"x86_64": 62, "arm64": 183}[architecture], 0])


def stub_zips(folder: Path, architecture: str) -> Path:
    return write_zips(folder / "zips", dict.fromkeys(FUNCTIONS, elf_header(architecture)))


def path_with(folder: Path) -> dict[str, str]:
    """A PATH that holds what is in `folder`, and the basic Unix programs."""
    for name in UNIX_PROGRAMS.split():
        program = shutil.which(name)
        assert program, f"{name} is not on PATH"
        (folder / name).symlink_to(program)
    return {"PATH": str(folder)}


def write_aws(emulator: Emulator, folder: Path) -> None:
    """Puts an `aws` command into `folder` that is given the emulator's address on every call."""
    program = folder / "aws"
    command = [sys.executable, "-P", str(QUICK_AWS), "--endpoint-url", emulator.url]
    program.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    program.chmod(0o755)


def deploy(
    emulator: Emulator, *arguments: object, env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    return run_program(emulator, REPOSITORY / "infra/deploy", *arguments, env=env)


def resolve(*options: object, **parameters: str) -> Any:
    """What infra/resolve prints."""
    words = [*map(str, options), *(f"{name}={value}" for name, value in parameters.items())]
    place = ["--account", ACCOUNT, "--region", REGION]
    command = [sys.executable, str(REPOSITORY / "infra/resolve"), *place, *words]
    return json.loads(subprocess.check_output(command, timeout=HANG_SECONDS))


def upload_template(emulator: Emulator, template: str) -> str:
    """Gives its URL."""
    s3, key = emulator.client("s3"), f"{uuid4()}.yaml"
    s3.create_bucket(Bucket=TEMPLATE_BUCKET)
    s3.put_object(Bucket=TEMPLATE_BUCKET, Key=key, Body=template)
    return f"{emulator.url}/{TEMPLATE_BUCKET}/{key}"


def run_program(
    emulator: Emulator, *command: object, env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """Runs a command as the emulator's administrator."""
    programs = Path(tempfile.mkdtemp(dir=emulator.folder))
    write_aws(emulator, programs)
    path = f"{programs}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        list(map(str, command)),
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
    input: Any = None
    arn: str = ""

    def succeeded(self) -> Any:
        assert self.status == "SUCCEEDED", self
        return self.output

    def failed(self, error: str) -> str:
        assert (self.status, self.error) == ("FAILED", error), self
        return cast(str, self.cause)


class Stack:
    def __init__(self, emulator: Emulator, name: str) -> None:
        self.emulator = emulator
        self.name = name
        # As they were deployed, by logical id.
        self.schedules: dict[str, dict[str, Any]] = {}
        # As it was deployed, if this object lifted it.
        self.bucket_policy: str | None = None

    @classmethod
    def deployed(cls, emulator: Emulator, name: str, *arguments: object, **env: str) -> "Stack":
        done = deploy(emulator, "--stack", name, *arguments, env=env)
        assert done.returncode == 0, done.stderr
        stack = cls(emulator, name)
        assert stack.resources["StateMachine"] in done.stdout
        return stack.prepared()

    @classmethod
    def created(cls, emulator: Emulator, name: str, template: str, **parameters: str) -> "Stack":
        """Deploys a template whose code is uploaded already, in less time than infra/deploy."""
        emulator.client("cloudformation").create_stack(
            StackName=name,
            TemplateURL=upload_template(emulator, template),
            Parameters=[{"ParameterKey": k, "ParameterValue": v} for k, v in parameters.items()],
            Capabilities=CAPABILITIES,
        )
        return cls(emulator, name)._settled("CREATE_COMPLETE")

    @classmethod
    def without_code(
        cls, emulator: Emulator, name: str, template: Path = TEMPLATE, **parameters: str
    ) -> "Stack":
        """A stack that is only looked at. Its functions cannot run."""
        s3 = emulator.client("s3")
        s3.create_bucket(Bucket=TEMPLATE_BUCKET)
        zips = stub_zips(Path(tempfile.mkdtemp(dir=emulator.folder)), "x86_64")
        s3.upload_file(str(zips / "plan/bootstrap.zip"), TEMPLATE_BUCKET, "code")
        s3.upload_file(str(REPOSITORY / "statemachine/maintain.asl.json"), TEMPLATE_BUCKET, "steps")
        text = re.sub("CodeUri: .*", f"CodeUri: s3://{TEMPLATE_BUCKET}/code", template.read_text())
        text = re.sub("DefinitionUri: .*", f"DefinitionUri: s3://{TEMPLATE_BUCKET}/steps", text)
        return cls.created(emulator, name, text, **parameters)

    @property
    def template(self) -> str:
        """As it was deployed, with the addresses of its code."""
        cloudformation = self.emulator.client("cloudformation")
        found = cloudformation.get_template(StackName=self.name, TemplateStage="Original")
        return str(found["TemplateBody"])

    def copy(self, name: str, **parameters: str) -> "Stack":
        """Another stack with the same code, and the same parameters except for those given."""
        values = self.parameters | parameters
        return Stack.created(self.emulator, name, self.template, **values)

    def updated(self, **parameters: str) -> "Stack":
        """This stack after an update of some parameters, as from CloudFormation's console."""
        values = self.parameters | parameters
        self.emulator.client("cloudformation").update_stack(
            StackName=self.name,
            UsePreviousTemplate=True,
            Parameters=[{"ParameterKey": k, "ParameterValue": v} for k, v in values.items()],
            Capabilities=CAPABILITIES,
        )
        return Stack(self.emulator, self.name)._settled("UPDATE_COMPLETE")

    def upgraded(self, template: str) -> "Stack":
        """This stack after an update to another template, with the values that it had."""
        self.emulator.client("cloudformation").update_stack(
            StackName=self.name,
            TemplateURL=upload_template(self.emulator, template),
            Parameters=[{"ParameterKey": key, "UsePreviousValue": True} for key in self.parameters],
            Capabilities=CAPABILITIES,
        )
        return Stack(self.emulator, self.name)._settled("UPDATE_COMPLETE")

    def _settled(self, expected_status: str) -> "Stack":
        def ended() -> dict[str, Any] | None:
            found = Stack(self.emulator, self.name).description
            return None if found["StackStatus"].endswith("IN_PROGRESS") else found

        description = wait_for(ended)
        assert description["StackStatus"] == expected_status, description
        return self.prepared()

    def prepared(self) -> "Stack":
        """Makes a stack that was just deployed fit to run in a test."""
        self._lift_bucket_policy()
        self._hold_schedules()
        self._hold_stop_events()
        return self

    def _lift_bucket_policy(self) -> None:
        """The policy refuses plain HTTP, which is all that the emulator speaks."""
        if "StateBucketPolicy" not in self.resources:
            return
        s3, bucket = self.emulator.client("s3"), self.resources["StateBucket"]
        try:
            self.bucket_policy = s3.get_bucket_policy(Bucket=bucket)["Policy"]
        except ClientError as error:
            # An update does not put back a policy that was lifted before.
            if error.response["Error"]["Code"] != "NoSuchBucketPolicy":
                raise
        else:
            s3.delete_bucket_policy(Bucket=bucket)

    def _hold_schedules(self) -> None:
        """No timer may start a run in the middle of a test. `sweep` and `tick` stand in."""
        scheduler = self.emulator.client("scheduler")
        for name in self.resources.keys() & SCHEDULES:
            found = self.schedules[name] = scheduler.get_schedule(Name=self.resources[name])
            kept = ("Name", "ScheduleExpression", "FlexibleTimeWindow", "Target")
            scheduler.update_schedule(**{key: found[key] for key in kept}, State="DISABLED")

    def _hold_stop_events(self) -> None:
        """An event comes after its execution has ended, and so could reach into the next test."""
        if rule := self.resources.get("StoppedRunsRule"):
            self.emulator.client("events").disable_rule(Name=rule)

    @contextmanager
    def sending_stop_events(self) -> Iterator[None]:
        """Lets the rule tell vacuum-loop of executions that end early, as it does when deployed."""
        self.emulator.client("events").enable_rule(Name=self.resources["StoppedRunsRule"])
        try:
            yield
        finally:
            self._hold_stop_events()

    @cached_property
    def description(self) -> dict[str, Any]:
        cloudformation = self.emulator.client("cloudformation")
        description: dict[str, Any] = cloudformation.describe_stacks(StackName=self.name)["Stacks"][
            0
        ]
        return description

    @property
    def outputs(self) -> dict[str, str]:
        return {item["OutputKey"]: item["OutputValue"] for item in self.description["Outputs"]}

    @property
    def parameters(self) -> dict[str, str]:
        listed = self.description["Parameters"]
        return {item["ParameterKey"]: item["ParameterValue"] for item in listed}

    @cached_property
    def resources(self) -> dict[str, str]:
        """Physical ids by logical id."""
        cloudformation = self.emulator.client("cloudformation")
        listed = cloudformation.describe_stack_resources(StackName=self.name)["StackResources"]
        return {item["LogicalResourceId"]: item["PhysicalResourceId"] for item in listed}

    def function(self, name: str) -> dict[str, Any]:
        function = self.resources[FUNCTIONS[name]]
        functions = self.emulator.client("lambda")
        return dict(functions.get_function_configuration(FunctionName=function))

    def variables(self, name: str) -> dict[str, str]:
        return dict(self.function(name)["Environment"]["Variables"])

    def with_variables(self, *names: str, **variables: str) -> AbstractContextManager[None]:
        """As if a parameter had set these for the named functions."""
        changed = {name: self.variables(name) | variables for name in names}
        return self._changed(
            {name: {"Environment": {"Variables": changed[name]}} for name in names}
        )

    def reconfigured(self, name: str, **settings: Any) -> AbstractContextManager[None]:
        return self._changed({name: settings})

    @contextmanager
    def _changed(self, settings: Mapping[str, Mapping[str, Any]]) -> Iterator[None]:
        """Changes functions' settings for a while, which is quicker than deploying again."""
        before = {name: self.function(name) for name in settings}

        def update(values: Mapping[str, Mapping[str, Any]]) -> None:
            for name, keys in settings.items():
                self.emulator.client("lambda").update_function_configuration(
                    FunctionName=before[name]["FunctionName"],
                    **{key: values[name][key] for key in keys},
                )
            wait_for(
                lambda: all(
                    self.function(name)["LastUpdateStatus"] == "Successful" for name in settings
                )
            )

        update(settings)
        try:
            yield
        finally:
            update(before)

    @property
    def roles(self) -> list[str]:
        """The logical ids of the roles that the stack made."""
        return [name for name in self.resources if name.endswith("Role")]

    def grants(self, role: str, effect: str = "Allow") -> dict[str, set[str]]:
        """The resources on which a role may take each action."""
        granted: dict[str, set[str]] = {}
        inline, managed = self.policies(role)
        for statement in (s for document in inline + managed for s in document["Statement"]):
            for action in as_list(statement["Action"]) if statement["Effect"] == effect else []:
                granted.setdefault(action, set()).update(as_list(statement["Resource"]))
        return granted

    def policies(self, role: str) -> tuple[list[Any], list[Any]]:
        """The documents of a role's inline policies, and of its managed ones."""
        iam, name = self.emulator.client("iam"), self.resources[role]
        inline = [
            iam.get_role_policy(RoleName=name, PolicyName=policy)["PolicyDocument"]
            for policy in iam.list_role_policies(RoleName=name)["PolicyNames"]
        ]
        managed = []
        for policy in iam.list_attached_role_policies(RoleName=name)["AttachedPolicies"]:
            version = iam.get_policy(PolicyArn=policy["PolicyArn"])["Policy"]["DefaultVersionId"]
            found = iam.get_policy_version(PolicyArn=policy["PolicyArn"], VersionId=version)
            managed.append(found["PolicyVersion"]["Document"])
        return inline, managed

    def alarms(self) -> dict[str, dict[str, Any]]:
        """By the names of their metrics."""
        names = [value for name, value in self.resources.items() if name.endswith("Alarm")]
        found = self.emulator.client("cloudwatch").describe_alarms(AlarmNames=names)
        return {alarm["MetricName"]: alarm for alarm in found["MetricAlarms"]}

    def get(self, key: str) -> bytes:
        bucket = self.outputs["StateBucket"]
        return bytes(self.emulator.client("s3").get_object(Bucket=bucket, Key=key)["Body"].read())

    def put(self, key: str, content: str | bytes) -> None:
        """Stores an object in the state bucket, unchecked."""
        bucket = self.outputs["StateBucket"]
        self.emulator.client("s3").put_object(Bucket=bucket, Key=key, Body=content)

    def forget(self) -> None:
        """Empties the state bucket."""
        if keys := [{"Key": key} for key in self.state()]:
            bucket = self.outputs["StateBucket"]
            self.emulator.client("s3").delete_objects(Bucket=bucket, Delete={"Objects": keys})

    def sweep(self) -> dict[str, Any]:
        return self._fire("SweepSchedule")

    def tick(self) -> dict[str, Any]:
        return self._fire("TickSchedule")

    def _fire(self, schedule: str) -> dict[str, Any]:
        """Gives a schedule's input to its target, and returns the reply or the error."""
        target = self.schedules[schedule]["Target"]
        functions = self.emulator.client("lambda")
        reply = functions.invoke(FunctionName=target["Arn"], Payload=target["Input"])
        payload: dict[str, Any] = json.load(reply["Payload"])
        return payload

    def notify(self, *bodies: object) -> None:
        """Sends notices to the queue, and waits until dispatch has taken them all."""
        sqs, queue = self.emulator.client("sqs"), self.outputs["NoticeQueueUrl"]
        entries = [{"Id": str(n), "MessageBody": json.dumps(body)} for n, body in enumerate(bodies)]
        for start in range(0, len(entries), 10):
            sqs.send_message_batch(QueueUrl=queue, Entries=entries[start : start + 10])

        def is_empty() -> bool:
            counts = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
            found = sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=counts)["Attributes"]
            return all(found[count] == "0" for count in counts)

        wait_for(is_empty)

    def executions(self) -> list[str]:
        """The ARNs of all runs so far, oldest first."""
        machines = self.emulator.client("stepfunctions")
        listed = machines.list_executions(stateMachineArn=self.resources["StateMachine"])
        return [run["executionArn"] for run in listed["executions"][::-1] if "mapRunArn" not in run]

    def state(self) -> dict[str, str]:
        return self.emulator.objects(self.outputs["StateBucket"])

    def start(self, value: object) -> str:
        started = self.emulator.client("stepfunctions").start_execution(
            stateMachineArn=self.resources["StateMachine"], input=json.dumps(value)
        )
        return str(started["executionArn"])

    def wait(self, execution_arn: str) -> Execution:
        def ended() -> dict[str, Any] | None:
            machines = self.emulator.client("stepfunctions")
            found = machines.describe_execution(executionArn=execution_arn)
            # The emulator sets the status before the output or the error, and this date last.
            return found if "stopDate" in found else None

        found = wait_for(ended)
        output = json.loads(found["output"]) if found["status"] == "SUCCEEDED" else None
        ending = found["status"], output, found.get("error"), found.get("cause")
        return Execution(*ending, json.loads(found["input"]), execution_arn)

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


class Runs:
    """The executions that start from now on."""

    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        self._seen = set(stack.executions())

    def new(self) -> list[Execution]:
        """Waits for those that have started since the last call."""
        started = [arn for arn in self._stack.executions() if arn not in self._seen]
        self._seen.update(started)
        return list(map(self._stack.wait, started))

    def of_a_sweep(self) -> list[Execution]:
        """Sweeps, and ticks for as long as tables wait."""
        reply = self._stack.sweep()
        assert reply.get("status") == "done", reply
        ended = self.new()
        while reply["waiting"]:
            reply = self._stack.tick()
            assert reply.get("started"), reply
            ended += self.new()
        return ended


def tables_of(executions: list[Execution]) -> list[str]:
    return sorted(execution.input["table"] for execution in executions)


def glue_event(table: str) -> dict[str, Any]:
    """What EventBridge delivers after a commit."""
    database, name = table.split(".")
    return {
        "version": "0",
        "id": str(uuid4()),
        "detail-type": "Glue Data Catalog Table State Change",
        "source": "aws.glue",
        "account": ACCOUNT,
        "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "region": REGION,
        "resources": [f"arn:aws:glue:{REGION}:{ACCOUNT}:table/{database}/{name}"],
        "detail": {
            "databaseName": database,
            "tableName": name,
            "typeOfChange": "UpdateTable",
            "changedPartitions": [],
        },
    }


def size(document: Any) -> int:
    """As IAM counts it."""
    return len(json.dumps(document, separators=(",", ":")))


def assert_within_limits(stack: Stack) -> None:
    """Those of IAM on a role's policies, and of Lambda on a function's variables."""
    for role in stack.roles:
        inline, managed = stack.policies(role)
        assert sum(map(size, inline)) <= 10_240, role
        assert len(managed) <= 10, role
        assert all(size(policy) <= 6144 for policy in managed), role
    assert all(size(stack.variables(name)) <= 4096 for name in FUNCTIONS)


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
