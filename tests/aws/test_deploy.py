"""infra/deploy, and what the template makes of its parameters."""

import shutil
from pathlib import Path
from typing import Any

import pytest

from tests.aws.emulator import ACCOUNT, PROGRAMS, REGION, Emulator
from tests.aws.lake import BUCKET, PREFIX
from tests.aws.stack import FUNCTIONS, Stack, deploy, elf_header, write_zips
from tests.support.paths import REPOSITORY

KEY = f"arn:aws:kms:{REGION}:{ACCOUNT}:key/00000000-0000-0000-0000-000000000000"
TOPIC = f"arn:aws:sns:{REGION}:{ACCOUNT}:alerts"
REQUIRED = ("Tables=db.events", f"DataBucket={BUCKET}")

# Stands in for a release build, which takes many minutes.
CARGO = """#!/bin/sh
folder=$(dirname "$0")
[ "$2" = build ] || exit 0
echo "$@" > "$folder/arguments"
while [ "$1" != --lambda-dir ]; do shift; done
cp -R "$folder/zips" "$2"
"""


def path_with(folder: Path, *tools: str) -> dict[str, str]:
    """A PATH that holds what is in `folder`, `tools` and the basic Unix programs."""
    for tool in tools:
        (folder / tool).symlink_to(PROGRAMS / tool)
    for tool in [
        "awk",
        "bash",
        "cat",
        "cp",
        "dirname",
        "grep",
        "mkdir",
        "mktemp",
        "od",
        "rm",
        "sed",
        "tr",
        "unzip",
    ]:
        (folder / tool).symlink_to(shutil.which(tool))
    return {"PATH": str(folder)}


def write_cargo(folder: Path, script: str) -> None:
    (folder / "cargo").write_text(script)
    (folder / "cargo").chmod(0o755)


def stub_zips(folder: Path, architecture: str) -> Path:
    return write_zips(folder / "zips", dict.fromkeys(FUNCTIONS, elf_header(architecture)))


def grants(stack: Stack, role: str) -> dict[str, set[str]]:
    """The resources on which a role may take each action."""
    iam, name = stack.emulator.client("iam"), stack.resources[role]
    documents = [
        iam.get_role_policy(RoleName=name, PolicyName=policy)["PolicyDocument"]
        for policy in iam.list_role_policies(RoleName=name)["PolicyNames"]
    ]
    for policy in iam.list_attached_role_policies(RoleName=name)["AttachedPolicies"]:
        version = iam.get_policy(PolicyArn=policy["PolicyArn"])["Policy"]["DefaultVersionId"]
        found = iam.get_policy_version(PolicyArn=policy["PolicyArn"], VersionId=version)
        documents.append(found["PolicyVersion"]["Document"])
    granted: dict[str, set[str]] = {}
    for statement in (statement for document in documents for statement in document["Statement"]):
        for action in as_list(statement["Action"]):
            granted.setdefault(action, set()).update(as_list(statement["Resource"]))
    return granted


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


@pytest.fixture(scope="module")
def build_folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("build")


@pytest.fixture(scope="module")
def second(emulator: Emulator, build_folder: Path) -> Stack:
    """A stack with every optional parameter, from the example file as Windows would save it."""
    example = (REPOSITORY / "infra/parameters.example").read_text()
    parameters = build_folder / "parameters"
    parameters.write_text(
        f"{example}KmsKeyArn = {KEY}\nAthenaWorkGroup=maintenance\nAthenaOutputBucket=results\n"
        f'AthenaOutputPrefix=/athena/icepress/\nScheduleExpression="cron(0 3 * * ? *)"\n'
        f"AlarmTopicArn={TOPIC}\nVacuumEngine=athena\nMemorySize=1024\nArchitecture=arm64",
        encoding="utf-8-sig",
        newline="\r\n",
    )
    stub_zips(build_folder, "arm64")
    write_cargo(build_folder, CARGO)
    path = path_with(build_folder, "aws")
    return Stack.deployed(emulator, "second", "DataPrefix=", "--parameters", parameters, **path)


def test_the_functions_are_built_for_the_architecture_that_is_deployed(second, build_folder):
    assert (build_folder / "arguments").read_text().startswith("lambda build --release")
    assert "--arm64" in (build_folder / "arguments").read_text().split()
    assert all(second.function(name)["Architectures"] == ["arm64"] for name in FUNCTIONS)


def test_optional_parameters_reach_the_functions_and_the_schedule(second):
    vacuum = second.function("vacuum-loop")["Environment"]["Variables"]

    assert second.function("plan")["Environment"]["Variables"]["ICEPRESS_VACUUM_ENGINE"] == "athena"
    assert vacuum["ICEPRESS_ATHENA_WORKGROUP"] == "maintenance"
    assert vacuum["ICEPRESS_ATHENA_OUTPUT"] == "s3://results/athena/icepress/"
    assert {second.function(name)["MemorySize"] for name in FUNCTIONS} == {1024}
    assert second.function("commit")["Environment"]["Variables"]["ICEPRESS_KMS_KEY"] == KEY
    assert second.schedule()["ScheduleExpression"] == "cron(0 3 * * ? *)"


def test_two_stacks_in_one_region_share_no_resource(stack, second):
    assert not set(stack.resources.values()) & set(second.resources.values())


def test_empty_prefixes_and_prefixes_typed_with_slashes_give_patterns_that_match(stack, second):
    for deployed, data in ((stack, f"{BUCKET}/{PREFIX}"), (second, "example-lake")):
        checkpoints = f"{deployed.resources['StateBucket']}/tables"
        expected = {f"arn:aws:s3:::{folder}/*" for folder in (data, checkpoints)}
        assert grants(deployed, "VacuumLoopRole")["s3:DeleteObject"] == expected
    results = "arn:aws:s3:::results/athena/icepress/*"
    assert results in grants(second, "VacuumLoopRole")["s3:PutObject"]


def test_compaction_can_delete_only_files_of_the_kinds_that_it_writes(stack):
    data = f"arn:aws:s3:::{BUCKET}/{PREFIX}"

    assert "s3:DeleteObject" not in grants(stack, "PlanRole")
    assert grants(stack, "RewriteChunkRole")["s3:DeleteObject"] == {f"{data}/*icepress-*"}
    assert grants(stack, "CommitRole")["s3:DeleteObject"] == {
        f"{data}/*icepress-*",
        f"{data}/*.metadata.json",
    }


def test_only_the_listed_tables_can_be_updated_and_only_by_commit_and_vacuum(stack):
    glue = f"arn:aws:glue:{REGION}:{ACCOUNT}"
    tables = {f"arn:*:glue:*:*:table/db/{name}" for name in ("events", "orders", "2024-events")}

    for role in ("CommitRole", "VacuumLoopRole"):
        expected = {f"{glue}:catalog", f"{glue}:database/*", *tables}
        assert grants(stack, role)["glue:UpdateTable"] == expected
    for role in ("PlanRole", "RewriteChunkRole", "StateMachineRole"):
        assert "glue:UpdateTable" not in grants(stack, role)


def test_the_schedule_and_the_machine_have_no_rights_on_data(stack):
    machine = grants(stack, "StateMachineRole")
    items = f"arn:aws:s3:::{stack.resources['StateBucket']}/runs/*/items.json"
    start = {stack.resources["StateMachine"]}

    assert grants(stack, "ScheduleRole") == {"states:StartExecution": start}
    assert {a: r for a, r in machine.items() if a.startswith("s3:")} == {"s3:GetObject": {items}}
    # The emulator does not enforce this role, so what it needs is checked here.
    assert machine["states:StartExecution"] == start
    functions = {stack.function(name)["FunctionArn"] for name in FUNCTIONS}
    assert machine["lambda:InvokeFunction"] == functions


def test_kms_rights_come_only_with_a_key_and_only_writers_may_encrypt(stack, second):
    def kms(of: Stack, role: str) -> dict[str, set[str]]:
        return {a: r for a, r in grants(of, role).items() if a.startswith("kms:")}

    assert kms(second, "PlanRole") == {"kms:Decrypt": {KEY}}
    for role in ("RewriteChunkRole", "CommitRole", "VacuumLoopRole"):
        assert kms(second, role) == {"kms:Decrypt": {KEY}, "kms:GenerateDataKey": {KEY}}
        assert kms(stack, role) == {}


def test_failed_and_timed_out_runs_raise_alarms_on_the_topic(emulator, second):
    alarms = emulator.client("cloudwatch").describe_alarms(AlarmNamePrefix="second")["MetricAlarms"]
    machine = [{"Name": "StateMachineArn", "Value": second.resources["StateMachine"]}]

    assert {alarm["MetricName"] for alarm in alarms} == {"ExecutionsFailed", "ExecutionsTimedOut"}
    assert all((a["Dimensions"], a["AlarmActions"]) == (machine, [TOPIC]) for a in alarms)


def test_the_state_bucket_is_private_encrypted_and_clears_all_but_checkpoints(emulator, second):
    # The emulator drops these settings, so they are read from the template that it was given.
    found = emulator.client("cloudformation").get_template(
        StackName=second.name, TemplateStage="Processed"
    )
    bucket = found["TemplateBody"]["Resources"]["StateBucket"]["Properties"]
    rules = bucket["LifecycleConfiguration"]["Rules"]

    assert list(bucket["PublicAccessBlockConfiguration"].values()) == [True] * 4
    assert bucket["BucketEncryption"]["ServerSideEncryptionConfiguration"]
    expiring = {rule["Prefix"] for rule in rules if "ExpirationInDays" in rule}
    assert expiring == {"runs/", "leases/", "athena/", "deleted/"}


def test_an_update_keeps_earlier_values_and_deletion_keeps_state_and_tables(
    emulator, lake, tmp_path
):
    table = lake.table()
    before = table.objects(), table.glue()
    zips = stub_zips(tmp_path, "arm64")
    Stack.deployed(emulator, "passing", "--zips", zips, *REQUIRED, "Architecture=arm64")

    updated = Stack.deployed(emulator, "passing", "--zips", zips, "ScheduleExpression=")

    assert "Schedule" not in updated.resources
    assert updated.function("plan")["Architectures"] == ["arm64"]

    bucket = updated.resources["StateBucket"]
    emulator.client("s3").put_object(Bucket=bucket, Key="runs/kept", Body=b"")
    updated.delete()

    assert list(emulator.objects(bucket)) == ["runs/kept"]
    assert (table.objects(), table.glue()) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Table=db.events"], "unknown parameter 'Table'. The parameters are: Tables, DataBucket"),
        (["db.events"], "expected Name=value"),
        (["--stak", "x"], "unknown option --stak"),
        (["--stack"], "--stack needs a value"),
        (["--parameters=absent.txt"], "cannot read the parameters file absent.txt"),
        (["--stack=new", "--zips=.", "Tables=db.events"], "a new stack needs DataBucket"),
    ],
)
def test_wrong_usage_is_explained(emulator, arguments, message):
    done = deploy(emulator, *arguments)

    assert done.returncode == 2
    assert message in done.stderr


@pytest.mark.parametrize(
    ("tools", "cargo", "message"),
    [
        ([], None, "the AWS CLI (aws) is not on PATH"),
        (["aws"], None, "cargo is not on PATH"),
        (["aws"], "#!/bin/sh\nexit 101", "pip install cargo-lambda"),
    ],
)
def test_a_missing_tool_is_named(emulator, tmp_path, tools, cargo, message):
    if cargo:
        write_cargo(tmp_path, cargo)

    done = deploy(emulator, *REQUIRED, env=path_with(tmp_path, *tools))

    assert done.returncode == 1
    assert message in done.stderr


def test_zips_for_another_processor_are_refused(emulator, tmp_path):
    done = deploy(emulator, "--stack=new", "--zips", stub_zips(tmp_path, "arm64"), *REQUIRED)

    assert done.returncode == 1
    assert "holds no Linux bootstrap for Architecture=x86_64" in done.stderr


def test_a_table_name_that_would_widen_a_policy_is_refused(emulator, tmp_path):
    zips = stub_zips(tmp_path, "x86_64")

    done = deploy(emulator, "--stack=new", "--zips", zips, *REQUIRED, "Tables=db.events,db.*")

    assert done.returncode == 1
    assert "must be a list such as sales.orders,sales.refunds" in done.stderr
