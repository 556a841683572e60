"""How infra/deploy previews and changes a stack, and what it refuses to do to one."""

import re
import shutil
import time
from contextlib import closing
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any
from urllib.parse import parse_qs

import pytest
from cfnlint.decode import cfn_yaml

from tests.support.aws.emulator import REGION, Emulator
from tests.support.aws.proxy import Proxy, Reply, Request
from tests.support.aws.stack import (
    RELEASED_TEMPLATE,
    TEMPLATE,
    Stack,
    deploy,
    path_with,
    run_program,
    stub_zips,
    write_aws,
)
from tests.support.aws.tables import BUCKET
from tests.support.paths import REPOSITORY, binary

pytestmark = pytest.mark.slow

ARTIFACTS = "own-artifacts"
REQUIRED = {"Tables": "db.*", "DataBucket": BUCKET}
POLICY = "[defaults]\nexpiry = false\n"


class Deployer:
    """Someone with built functions, a bucket for them, and the command line on the PATH."""

    def __init__(self, emulator: Emulator, folder: Path) -> None:
        self.emulator = emulator
        # A suggested command must quote the space.
        self.zips = stub_zips(folder / "built functions", "x86_64")
        self.programs = folder / "programs"
        self.programs.mkdir()
        write_aws(emulator, self.programs)
        (self.programs / "icepress").symlink_to(binary("icepress"))
        self.variables = path_with(self.programs)
        emulator.client("s3").create_bucket(Bucket=ARTIFACTS)

    def __call__(self, stack: str, *arguments: object, expect: int = 0) -> CompletedProcess[str]:
        options = "--stack", stack, "--zips", self.zips, "--artifact-bucket", ARTIFACTS
        done = deploy(self.emulator, *options, *arguments, env=self.variables)
        assert done.returncode == expect, done.stderr
        return done

    def new(self, stack: str, *arguments: object, expect: int = 0) -> CompletedProcess[str]:
        required = [f"{name}={value}" for name, value in REQUIRED.items()]
        return self(stack, *required, *arguments, expect=expect)

    def type(self, command: str) -> CompletedProcess[str]:
        done = run_program(self.emulator, "bash", "-c", command, env=self.variables)
        assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
        return done

    def create(self, name: str, template: Path = TEMPLATE, **parameters: str) -> Stack:
        """Makes a stack without the script, which is quicker."""
        return Stack.without_code(self.emulator, name, template, **REQUIRED, **parameters)


@pytest.fixture
def deployer(emulator: Emulator, tmp_path: Path) -> Deployer:
    return Deployer(emulator, tmp_path)


@pytest.fixture
def policy(tmp_path: Path) -> Path:
    file = tmp_path / "our policy.toml"
    file.write_text(POLICY)
    return file


def suggested_commands(done: CompletedProcess[str]) -> list[str]:
    return [line.strip() for line in done.stderr.splitlines() if line.startswith("  ")]


def change_sets(stack: Stack) -> list[Any]:
    cloudformation = stack.emulator.client("cloudformation")
    listed = cloudformation.list_change_sets(StackName=stack.name)["Summaries"]
    return [item for item in listed if item["ExecutionStatus"] != "EXECUTE_COMPLETE"]


def stack_names(emulator: Emulator) -> set[str]:
    listed = emulator.client("cloudformation").list_stacks()["StackSummaries"]
    return {item["StackName"] for item in listed if item["StackStatus"] != "DELETE_COMPLETE"}


def make_bucket(emulator: Emulator, name: str, *rules: dict[str, Any]) -> None:
    s3 = emulator.client("s3")
    s3.create_bucket(Bucket=name)
    configuration = {"Rules": list(rules)}
    s3.put_bucket_lifecycle_configuration(Bucket=name, LifecycleConfiguration=configuration)


def expiry_of(prefix: str, status: str = "Enabled") -> dict[str, Any]:
    return {"Status": status, "Filter": {"Prefix": prefix}, "Expiration": {"Days": 30}}


def test_a_released_stack_is_previewed_updated_in_place_and_led_on_by_the_printed_command(
    emulator, deployer, policy
):
    released = deployer.create("old", RELEASED_TEMPLATE, MaxConcurrency="40")
    before = released.description, released.resources, released.variables("plan")
    changes = "--policy", policy, "Mode=observe", "--region", REGION

    preview = deployer("old", "--preview", *changes).stdout.splitlines()

    assert "set          Mode=observe" in preview
    assert "add          NoTablesAlarm (AWS::CloudWatch::Alarm)" in preview
    assert "change       PlanFunction (AWS::Lambda::Function)" in preview
    assert re.fullmatch(r"\d+ to add, \d+ to change, 0 to replace.*, 0 to remove\.", preview[-1])
    previewed = Stack(emulator, "old")
    assert (previewed.description, previewed.resources, previewed.variables("plan")) == before
    assert change_sets(previewed) == []
    assert emulator.objects(ARTIFACTS, "icepress/policy-") == {}

    done = deployer("old", *changes)

    observing = Stack(emulator, "old")
    assert observing.resources.items() >= released.resources.items()
    assert observing.outputs == released.outputs
    assert dict(line.split("\t") for line in done.stdout.splitlines()) == observing.outputs
    assert "Uploading" not in done.stderr
    (key,) = emulator.objects(ARTIFACTS, "icepress/policy-")
    stored = emulator.client("s3").get_object(Bucket=ARTIFACTS, Key=key)["Body"].read()
    assert stored.decode() == POLICY
    assert observing.parameters["PolicyFile"] == f"s3://{ARTIFACTS}/{key}"
    assert observing.parameters["MaxConcurrency"] == "40"
    *commands, turn_on = suggested_commands(done)
    assert commands == [
        f"AWS_REGION={REGION} icepress doctor --stack old",
        f"AWS_REGION={REGION} icepress inspect --stack old",
        f"AWS_REGION={REGION} icepress run '*' --stack old",
        f"AWS_REGION={REGION} icepress history --stack old",
    ]
    assert done.stderr.endswith(f" --region {REGION} Mode=compact\n")

    done = deployer.type(turn_on)

    compacting = Stack(emulator, "old")
    assert compacting.parameters == observing.parameters | {"Mode": "compact"}
    assert compacting.variables("plan")["ICEPRESS_MODE"] == "compact"
    assert done.stderr.endswith(f" --region {REGION} Mode=full\n")

    unchanged = deployer("old", "--preview", "--policy", policy)

    assert unchanged.stdout == "Nothing would change in the stack old.\n"
    # The AWS CLI leaves a change set behind even if it is empty.
    assert change_sets(compacting) == []
    compacting.delete()


def test_the_preview_of_a_new_stack_leaves_none_and_warns_of_what_was_left_out(
    emulator, deployer, policy
):
    emulator.client("s3").create_bucket(Bucket="fresh-statebucket-1a2b3c")
    (deployer.programs / "icepress").unlink()

    done = deployer.new("Fresh", "--preview", "--policy", policy)

    assert "add          StateBucket (AWS::S3::Bucket)" in done.stdout
    assert "Fresh" not in stack_names(emulator)
    assert "To look first, add Mode=observe." in done.stderr
    assert "add ExistingStateBucket=fresh-statebucket-1a2b3c" in done.stderr
    assert f"icepress is not on PATH, so {policy} was not checked" in done.stderr


@pytest.mark.parametrize(
    ("content", "exit_status", "message"),
    [("", 2, "is empty"), (" \r\n", 2, "is empty"), ("[defaults]\nexpirey = false\n", 1, "line 2")],
)
def test_an_empty_or_invalid_policy_is_refused(deployer, policy, content, exit_status, message):
    policy.write_text(content)

    done = deployer.new("refused", "--policy", policy, expect=exit_status)

    assert message in done.stderr


def test_a_policy_is_not_put_where_it_would_expire(emulator, deployer, policy):
    make_bucket(emulator, "tidy", expiry_of("icepress/"))

    done = deployer.new("refused", "--policy", policy, "--artifact-bucket=tidy", expect=1)

    assert "a lifecycle rule of tidy would expire icepress/policy-" in done.stderr
    assert emulator.objects("tidy") == {}


@pytest.mark.parametrize(
    ("value", "is_allowed"),
    [
        ("s3://config/team=data/policy-1.toml", True),
        ("s3://config/*", False),
        ("s3://conf*/policy.toml", False),
        ("s3://config/policy.tom?", False),
        ("s3://config/${aws:username}", False),
        ("s3://config/", False),
        ("policy.toml", False),
    ],
)
def test_a_policy_file_names_exactly_one_object(value, is_allowed):
    pattern = cfn_yaml.load(TEMPLATE)["Parameters"]["PolicyFile"]["AllowedPattern"]

    assert bool(re.fullmatch(pattern, value)) == is_allowed


def test_a_stack_leaves_its_state_bucket_only_when_told_to(emulator, deployer):
    own = deployer.create("moving").outputs["StateBucket"]
    make_bucket(emulator, "by-hand", expiry_of("", "Disabled"), expiry_of("history/"))
    emulator.client("s3").put_bucket_versioning(
        Bucket="by-hand", VersioningConfiguration={"Status": "Enabled"}
    )

    done = deployer("moving", f"ExistingStateBucket={own}", expect=2)
    assert f"made {own} and already uses it" in done.stderr
    done = deployer.new("refused", f"ExistingStateBucket={own}", expect=1)
    assert f"the stack moving still uses {own}" in done.stderr

    done = deployer("moving", "ExistingStateBucket=by-hand", "--switch-state-bucket")

    assert "no lifecycle rule of by-hand expires old runs" in done.stderr
    assert "by-hand keeps old versions, and no lifecycle rule expires them" in done.stderr
    assert "found no policy.toml in by-hand" in done.stderr
    moved = Stack(emulator, "moving")
    assert moved.outputs["StateBucket"] == "by-hand"
    emulator.client("s3").head_bucket(Bucket=own)

    done = deployer("moving", "ExistingStateBucket=", expect=2)
    assert "from by-hand to a new, empty bucket" in done.stderr
    assert "add --switch-state-bucket" in done.stderr
    moved.delete()


def test_an_adopted_bucket_takes_the_place_of_the_stacks_own_in_every_role(deployer):
    def rights(stack: Stack) -> set[tuple[str, str, str]]:
        return {
            (role, action, resource.replace(stack.outputs["StateBucket"], "STATE"))
            for role in stack.resources
            if role.endswith("Role")
            for action, resources in stack.grants(role).items()
            for resource in resources
            if action.startswith("s3:")
        }

    engines = {
        "UseAthena": "true",
        "EmrVirtualClusterIds": "one",
        "EmrExecutionRoleArn": "arn:aws:iam::000000000000:role/jobs",
    }
    owner = deployer.create("owner", **engines)
    adopter = deployer.create("adopter", ExistingStateBucket="earlier-state", **engines)

    assert rights(adopter) == rights(owner)
    assert "StateBucket" not in adopter.resources
    assert adopter.variables("commit")["ICEPRESS_STATE"] == "s3://earlier-state"
    owner.delete()
    adopter.delete()


def test_a_bucket_that_would_lose_the_state_or_that_holds_tables_is_not_adopted(emulator, deployer):
    make_bucket(emulator, "forgetful", expiry_of(""))

    done = deployer.new("refused", "ExistingStateBucket=forgetful", expect=1)
    assert "a lifecycle rule of forgetful expires policy.toml" in done.stderr
    done = deployer.new("refused", "MoreDataBuckets=one, two", "ExistingStateBucket=two", expect=2)
    assert "the bucket two holds tables" in done.stderr
    done = deployer.new("refused", "DataLocations=a-b, two/x", "ExistingStateBucket=two", expect=2)
    assert "the bucket two holds tables" in done.stderr
    assert "refused" not in stack_names(emulator)


def test_an_unpacked_release_deploys_a_rest_stack_whose_names_keep_their_case(deployer, tmp_path):
    release = tmp_path / "release"
    for folder in ("infra", "statemachine"):
        shutil.copytree(REPOSITORY / folder, release / folder, ignore=shutil.ignore_patterns(".*"))
    (deployer.programs / "icepress").unlink()
    options = "--stack=unpacked", "--zips", deployer.zips, "--artifact-bucket", ARTIFACTS
    parameters = "Tables=Sales.EU.*", "CatalogUri=http://127.0.0.1:1/api", "UseAthena=true"

    done = run_program(
        deployer.emulator, release / "infra/deploy", *options, *parameters, env=deployer.variables
    )

    assert done.returncode == 0, done.stderr
    assert "Athena and EMR work only with Glue's own API" in done.stderr
    assert "icepress, which is not on PATH" in done.stderr
    assert "cargo" not in done.stderr
    stack = Stack(deployer.emulator, "unpacked")
    assert stack.variables("plan")["ICEPRESS_TABLES"] == "Sales.EU.*"
    stack.delete()


class EarlyValidation(Proxy):
    """Refuses each change set as AWS's API reference describes, which the emulator cannot do."""

    REASON = "Resource of type AWS::Logs::LogGroup already exists."

    def answer(self, request: Request) -> Reply | None:
        is_form = "urlencoded" in request.headers.get("Content-Type", "")
        form = parse_qs(request.body.decode()) if is_form else {}
        (action,) = form.get("Action", [""])
        match action:
            case "CreateChangeSet":
                (self.name,) = form["ChangeSetName"]
                result = f"<Id>{self.name}</Id>"
            case "DescribeChangeSet":
                reason = "The following hook(s)/validation failed"
                result = f"<Status>FAILED</Status><StatusReason>{reason}</StatusReason>"
            case "ListChangeSets":
                earlier = f"awscli-cloudformation-package-deploy-{int(time.time()) - 3600}"
                members = "".join(
                    f"<member><ChangeSetName>{name}</ChangeSetName><Status>FAILED</Status></member>"
                    for name in (earlier, self.name)
                )
                result = f"<Summaries>{members}</Summaries>"
            case "DescribeEvents":
                resource = "PlanLogs" if form["ChangeSetName"] == [self.name] else "MendedLogs"
                result = (
                    "<OperationEvents><member><EventType>STACK_EVENT</EventType></member>"
                    "<member><EventType>VALIDATION_ERROR</EventType>"
                    f"<LogicalResourceId>{resource}</LogicalResourceId>"
                    "<ResourceType>AWS::Logs::LogGroup</ResourceType>"
                    f"<ValidationStatusReason>{self.REASON}</ValidationStatusReason>"
                    "</member></OperationEvents>"
                )
            case _:
                return super().answer(request)
        body = f"<{action}Response><{action}Result>{result}</{action}Result></{action}Response>"
        return Reply(200, {"Content-Type": "text/xml"}, body.encode())


def test_the_resource_that_early_validation_refused_is_named(emulator, deployer):
    with closing(EarlyValidation(emulator.port)) as service:
        program = deployer.programs / "aws"
        program.write_text(program.read_text().replace(emulator.url, service.url))

        done = deployer.new("invalid", expect=1)

    refusals = [line for line in done.stderr.splitlines() if "CloudFormation refused" in line]
    assert refusals == [
        f"deploy: CloudFormation refused PlanLogs (AWS::Logs::LogGroup): {EarlyValidation.REASON}"
    ]
