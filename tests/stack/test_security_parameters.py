"""What the parameters for catalogs, keys, networks and roles make, read back from the emulator."""

import json
import re
import tomllib
from collections.abc import Iterator
from functools import cache
from typing import Any

import pytest
from botocore.exceptions import ClientError
from cfnlint.decode import cfn_yaml

from tests.support.aws.emulator import ACCOUNT, REGION, Emulator
from tests.support.aws.stack import (
    FUNCTIONS,
    TEMPLATE,
    Stack,
    as_list,
    assert_within_limits,
    deploy,
    resolve,
    size,
)
from tests.support.paths import REPOSITORY

FUNCTION_ROLES = {name.replace("Function", "Role") for name in FUNCTIONS.values()}
WRITERS = {"RewriteChunkRole", "CommitRole", "VacuumLoopRole"}
COMMITTERS = {"CommitRole", "VacuumLoopRole"}
IAM = f"arn:aws:iam::{ACCOUNT}"
SECRET = f"arn:aws:secretsmanager:{REGION}:{ACCOUNT}:secret:icepress/catalog-a1B2c3"
TABLE_BUCKET = f"arn:aws:s3tables:{REGION}:{ACCOUNT}:bucket/tables"
EXTRA = f"{IAM}:policy/extra"
URI = "http://127.0.0.1:1/api/catalog"


def key(name: str) -> str:
    """As long as a real key's ARN."""
    return f"arn:aws:kms:{REGION}:{ACCOUNT}:key/{name:0<36}"


# Every option that any catalog can have, with lists as long as docs/deploy.md promises.
COMMON = {
    "Tables": ",".join(f"a_database.a_long_name_of_{number:03}" for number in range(80)),
    "ExcludeTables": "*.tmp_*",
    "DataLocations": ",".join(f"a-bucket-of-the-lake/warehouse/team-{n:04}" for n in range(20)),
    "DataBucket": "lake",
    "MoreDataBuckets": "lake-2,lake-3",
    "KmsKeyArn": key("data"),
    "MoreKmsKeyArns": f"{key('more1')},{key('more2')}",
    "CatalogKmsKeyArn": key("catalog"),
    "StateKmsKeyArn": key("state"),
    "LogKmsKeyArn": key("logs"),
    "LogRetentionDays": "365",
    "AccessLogBucket": "access-logs",
    "CatalogProperties": "s3.requester-pays=true,client.assume-role.external-id=icepress",
    "AssumeRoleArn": f"{IAM}:role/lake",
    "UseLakeFormation": "true",
    "PolicyFile": f"s3://icepress-artifacts-{ACCOUNT}-{REGION}/icepress/policy-{'0' * 32}.toml",
    "SubnetIds": "subnet-0a,subnet-0b",
    "SecurityGroupIds": "sg-0a",
    "ExtraPolicyArn": EXTRA,
    "UseAthena": "true",
    "EmrClusterIds": "j-ONE",
    "EmrVirtualClusterIds": "one",
    "EmrExecutionRoleArn": f"{IAM}:role/jobs",
}
REST = {"CatalogUri": URI, "CatalogSecretArn": SECRET, "SecretKmsKeyArn": key("secret")}
CATALOGS = {
    "glue": {},
    "rest": REST,
    "glue-rest": REST | {"UseGlueRest": "true"},
    "s3-tables": {"TableBucketArn": TABLE_BUCKET},
}


@pytest.fixture(scope="module")
def stacks(emulator: Emulator) -> Iterator[dict[str, Stack]]:
    """One on each kind of catalog."""
    extra = {"Effect": "Allow", "Action": "execute-api:Invoke", "Resource": "*"}
    document = json.dumps({"Version": "2012-10-17", "Statement": [extra]})
    emulator.client("iam").create_policy(PolicyName="extra", PolicyDocument=document)
    emulator.client("s3").create_bucket(Bucket=COMMON["AccessLogBucket"])
    made = {
        name: Stack.without_code(emulator, name, **COMMON, **catalog)
        for name, catalog in CATALOGS.items()
    }
    # The tests read each role's policies many times, and none changes them.
    for stack in made.values():
        stack.policies = cache(stack.policies)
    yield made
    for stack in made.values():
        stack.delete()


def statements(stack: Stack, role: str) -> list[dict[str, Any]]:
    inline, managed = stack.policies(role)
    return [statement for document in inline + managed for statement in document["Statement"]]


def holders(stack: Stack, service: str) -> dict[str, set[str]]:
    """The roles that may take each action of a service."""
    found: dict[str, set[str]] = {}
    for role in stack.roles:
        for action in stack.grants(role):
            if action.startswith(f"{service}:"):
                found.setdefault(action.partition(":")[2], set()).add(role)
    return found


@pytest.mark.parametrize("catalog", CATALOGS)
def test_every_option_at_once_fits_the_limits_of_iam_and_lambda(stacks, catalog):
    assert_within_limits(stacks[catalog])


def test_all_five_functions_are_told_of_the_catalog_and_of_no_other(stacks):
    of_all = {
        "ICEPRESS_CATALOG_PROPERTIES": COMMON["CatalogProperties"],
        "ICEPRESS_ASSUME_ROLE": COMMON["AssumeRoleArn"],
    }
    of_rest = {"ICEPRESS_CATALOG_URI": URI, "ICEPRESS_CATALOG_SECRET": SECRET}
    of_s3_tables = {"ICEPRESS_TABLE_BUCKET": TABLE_BUCKET}
    optional = of_all | of_rest | of_s3_tables

    for catalog, own in (("glue", {}), ("rest", of_rest), ("s3-tables", of_s3_tables)):
        for function in FUNCTIONS:
            variables = stacks[catalog].variables(function)
            assert {name: variables[name] for name in variables.keys() & optional} == of_all | own


@pytest.mark.parametrize("catalog", ["rest", "s3-tables"])
def test_another_catalog_gets_no_right_on_glue_or_an_engine_and_no_rule(stacks, catalog):
    stack = stacks[catalog]

    for service in ("glue", "athena", "elasticmapreduce", "emr-containers", "iam"):
        assert holders(stack, service) == {}
    assert not {"CommitRule", "StoppedRunsRule", "OwnWorkGroup"} & stack.resources.keys()
    assert "NoticePoller" in stack.resources


def test_through_glues_rest_endpoint_all_load_tables_and_two_commit(stacks):
    stack = stacks["glue-rest"]

    glue = holders(stack, "glue")

    assert glue["GetCatalog"] == glue["GetTable"] == FUNCTION_ROLES
    assert glue["UpdateTable"] == COMMITTERS
    assert all("glue:UpdateTable" in stack.grants(role, "Deny") for role in COMMITTERS)


def test_on_s3_tables_each_function_has_what_its_step_needs_in_that_bucket(stacks):
    stack = stacks["s3-tables"]

    assert holders(stack, "s3tables") == {
        "ListNamespaces": {"DispatchRole"},
        "ListTables": {"DispatchRole"},
        "GetTable": FUNCTION_ROLES - {"RewriteChunkRole"},
        "GetTableMaintenanceConfiguration": FUNCTION_ROLES - {"RewriteChunkRole"},
        "GetTableData": FUNCTION_ROLES,
        "PutTableData": WRITERS,
        "UpdateTableMetadataLocation": COMMITTERS,
    }
    assert stack.grants("DispatchRole")["s3tables:ListTables"] == {TABLE_BUCKET}
    assert stack.grants("CommitRole")["s3tables:PutTableData"] == {f"{TABLE_BUCKET}/table/*"}
    assert holders(stacks["glue"], "s3tables") == {}


def test_only_the_functions_get_the_secret_the_role_and_the_extra_policy(stacks):
    stack = stacks["rest"]

    assert holders(stack, "secretsmanager") == {"GetSecretValue": FUNCTION_ROLES}
    assert holders(stack, "sts") == {"AssumeRole": FUNCTION_ROLES}
    assert holders(stack, "execute-api") == {"Invoke": FUNCTION_ROLES}
    granted = stack.grants("PlanRole")
    assert granted["secretsmanager:GetSecretValue"] == {SECRET}
    assert granted["sts:AssumeRole"] == {COMMON["AssumeRoleArn"]}


def test_each_key_works_only_through_its_own_service_and_only_writers_encrypt_data(stacks):
    def uses(role: str) -> set[tuple[str, str, str]]:
        return {
            (action, resource, statement["Condition"]["StringLike"]["kms:ViaService"])
            for statement in statements(stacks["rest"], role)
            for action in as_list(statement["Action"])
            for resource in as_list(statement["Resource"])
            if action.startswith("kms:")
        }

    def use(actions: str, names: str, service: str) -> set[tuple[str, str, str]]:
        return {
            (f"kms:{action}", key(name), f"{service}.*")
            for action in actions.split()
            for name in names.split()
        }

    of_all = (
        use("Decrypt", "data more1 more2", "s3")
        | use("Decrypt GenerateDataKey", "state", "s3")
        | use("Decrypt GenerateDataKey", "logs", "logs")
        | use("Decrypt GenerateDataKey Encrypt", "catalog", "glue")
        | use("Decrypt", "secret", "secretsmanager")
    )
    for role in FUNCTION_ROLES - WRITERS:
        assert uses(role) == of_all
    for role in WRITERS:
        assert uses(role) == of_all | use("GenerateDataKey", "data more1 more2", "s3")
    assert uses("StateMachineRole") == use("Decrypt", "state", "s3")
    assert stacks["rest"].variables("commit")["ICEPRESS_KMS_KEY"] == key("data")


def test_every_log_group_has_the_key_and_the_retention(emulator, stacks):
    names = [value for name, value in stacks["glue"].resources.items() if name.endswith("Logs")]
    logs = emulator.client("logs")

    groups = [logs.describe_log_groups(logGroupNamePrefix=name)["logGroups"][0] for name in names]

    assert [(it["retentionInDays"], it["kmsKeyId"]) for it in groups] == [(365, key("logs"))] * 6


def test_in_a_vpc_lambda_may_make_interfaces_and_the_code_may_not(emulator, stacks):
    stack = stacks["glue"]

    assert holders(stack, "ec2")["CreateNetworkInterface"] == FUNCTION_ROLES
    (denial,) = [it for it in statements(stack, "PlanRole") if it["Effect"] == "Deny"]
    assert denial["Action"] == "ec2:*"
    assert list(denial["Condition"]["ArnLike"]) == ["lambda:SourceFunctionArn"]
    # The emulator drops the setting itself, so this reads it as SAM leaves it.
    found = emulator.client("cloudformation").get_template(
        StackName=stack.name, TemplateStage="Processed"
    )
    setting = cfn_yaml.load(TEMPLATE)["Globals"]["Function"]["VpcConfig"]
    for name in FUNCTIONS.values():
        assert found["TemplateBody"]["Resources"][name]["Properties"]["VpcConfig"] == setting
    network = {"SubnetIds": ["subnet-0a", "subnet-0b"], "SecurityGroupIds": ["sg-0a"]}
    assert resolve(**COMMON)["Globals"]["Function"]["VpcConfig"] == network


def test_the_state_bucket_has_its_key_and_keeps_no_old_version_for_ever():
    bucket = resolve(**COMMON)["Resources"]["StateBucket"]["Properties"]
    rules = bucket["LifecycleConfiguration"]["Rules"]

    (encryption,) = bucket["BucketEncryption"]["ServerSideEncryptionConfiguration"]
    default = {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": key("state")}
    assert encryption == {"ServerSideEncryptionByDefault": default, "BucketKeyEnabled": True}
    assert bucket["LoggingConfiguration"]["DestinationBucketName"] == COMMON["AccessLogBucket"]
    days = {
        rule.get("Prefix", ""): rule["NoncurrentVersionExpiration"]["NoncurrentDays"]
        for rule in rules
        if "NoncurrentVersionExpiration" in rule
    }
    busy = ("dispatch/", "leases/", "runs/", "tables/")
    quiet = ("athena/", "emr/", "jobs/", "history/", "deleted/", "names/")
    files = ("holds.json", "policy.toml")
    assert days == dict.fromkeys(busy, 1) | dict.fromkeys(quiet + files, 30)
    # S3 removes delete markers by itself where a rule expires objects by age.
    for rule in (rule for rule in rules if "Prefix" in rule):
        assert ("ExpirationInDays" in rule) != ("ExpiredObjectDeleteMarker" in rule), rule


def test_vacuum_loop_hears_of_its_own_stacks_executions_that_end_early(emulator, stacks):
    stack, events = stacks["glue"], emulator.client("events")
    rule = events.describe_rule(Name=stack.resources["StoppedRunsRule"])
    function = stack.function("vacuum-loop")["FunctionArn"]

    def matches(status: str, of: Stack = stack) -> bool:
        event = {
            "id": "1",
            "account": ACCOUNT,
            "region": REGION,
            "time": "2027-01-01T00:00:00Z",
            "resources": [],
            "source": "aws.states",
            "detail-type": "Step Functions Execution Status Change",
            "detail": {"stateMachineArn": of.outputs["StateMachineArn"], "status": status},
        }
        reply = events.test_event_pattern(
            EventPattern=rule["EventPattern"], Event=json.dumps(event)
        )
        return reply["Result"]

    assert all(map(matches, ["ABORTED", "TIMED_OUT", "FAILED"]))
    assert not any([matches("RUNNING"), matches("SUCCEEDED"), matches("ABORTED", stacks["rest"])])
    (target,) = events.list_targets_by_rule(Rule=rule["Name"])["Targets"]
    assert target["Arn"] == function
    policy = json.loads(emulator.client("lambda").get_policy(FunctionName=function)["Policy"])
    assert [it["Condition"] for it in policy["Statement"]] == [
        {"ArnLike": {"AWS:SourceArn": rule["Arn"]}}
    ]
    # It is on even where the schedule is off.
    without_schedule = resolve(**COMMON, ScheduleExpression="")["Resources"]
    assert "State" not in without_schedule["StoppedRunsRule"]["Properties"]


@pytest.mark.parametrize("catalog", CATALOGS)
def test_the_printed_policies_are_those_that_a_deployed_stack_has(stacks, catalog):
    stack = stacks[catalog]
    named = ["StateBucket", "StateMachine", "NoticeQueue", "OwnTopic", *FUNCTIONS.values()]
    names = [f"--name={it}={re.split('[:/]', stack.resources[it])[-1]}" for it in named]

    printed = resolve("--roles", "--stack", stack.name, *names, **stack.parameters)

    assert len(printed) == 7
    for ending, role in printed.items():
        inline, managed = stack.policies(ending.title().replace("-", "") + "Role")
        deployed = [it for it in inline + managed if "execute-api" not in json.dumps(it)]
        assert sorted(role["Policies"].values(), key=size) == sorted(deployed, key=size)


def test_the_sweep_is_made_after_everything_but_the_other_ways_to_start_dispatch():
    """The emulator makes one resource at a time, so this reads the order from the template."""
    resources = cfn_yaml.load(TEMPLATE)["Resources"]

    def earlier_than(name: str) -> set[str]:
        found, unread = set(), [name]
        while unread:
            resource = resources[unread.pop()]
            references = r'(?:"Ref": "|"Fn::GetAtt": \["|\$\{)(\w+)'
            direct = set(re.findall(references, json.dumps(resource))) & resources.keys()
            direct.update(as_list(resource.get("DependsOn", [])))
            unread += direct - found
            found |= direct
        return found

    later = resources.keys() - earlier_than("SweepSchedule") - {"SweepSchedule"}

    assert later == {"TickSchedule", "NoticeQueuePolicy", "DeadLetterQueuePolicy"}
    assert all("SweepSchedule" in earlier_than(name) for name in later)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({}, "A stack on Glue needs DataLocations or DataBucket"),
        ({"DataLocations": "lake/*"}, "with no s3://, wildcard or dollar sign"),
        ({"DataLocations": "lake", "DataPrefix": "a"}, "DataPrefix needs DataBucket"),
        ({"DataLocations": "lake", "CatalogSecretArn": SECRET}, "needs CatalogUri"),
        ({"TableBucketArn": TABLE_BUCKET, "CatalogUri": URI}, "TableBucketArn excludes"),
        ({"CatalogUri": URI, "SubnetIds": "subnet-0a"}, "SubnetIds needs SecurityGroupIds"),
        ({"CatalogUri": URI, "SecurityGroupIds": "sg-0a"}, "SecurityGroupIds needs SubnetIds"),
        (
            {"CatalogUri": URI, "ExistingRolePrefix": f"{IAM}:role/a-", "ExtraPolicyArn": EXTRA},
            "ExistingRolePrefix excludes",
        ),
    ],
)
def test_the_template_refuses_parameters_that_cannot_work(emulator, parameters, message):
    with pytest.raises(ClientError, match=message):
        Stack.without_code(emulator, "refused", Tables="db.*", **parameters)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("CatalogProperties", "warehouse=lake,token=hunter2"),
        ("CatalogProperties", "s3.secret-access-key=hunter2,warehouse=lake"),
        ("CatalogProperties", "warehouse=lake,hunter2"),
        ("CatalogUri", "https://me:hunter2@catalog.example.com"),
        ("CatalogUri", "https://catalog.example.com/?token=hunter2"),
    ],
)
def test_a_secret_in_a_parameter_is_refused_and_not_repeated(emulator, name, value):
    done = deploy(emulator, f"{name}={value}")

    assert done.returncode == 2
    assert name in done.stderr
    assert "hunter2" not in done.stderr
    assert not re.fullmatch(cfn_yaml.load(TEMPLATE)["Parameters"][name]["AllowedPattern"], value)


def test_the_script_the_template_and_the_functions_take_the_same_properties():
    pattern = cfn_yaml.load(TEMPLATE)["Parameters"]["CatalogProperties"]["AllowedPattern"]
    script = (REPOSITORY / "infra/deploy").read_text()
    source = (REPOSITORY / "crates/icepress-stack/src/lake.rs").read_text()

    of_script = re.findall(r"CATALOG_KEYS=\(([^)]*)\)", script)[0].split()
    of_template = re.findall(r"\(\(([^)]*)\)", pattern)[0].replace("\\", "").split("|")
    of_functions = re.findall(r"PUBLIC_KEYS: .* = \[([^]]*)\]", source)[0]

    assert of_script == of_template
    assert sorted(of_script) == re.findall(r'"(.*)"', of_functions)
    assert re.fullmatch(pattern, ",".join(f"{name}=a=b c" for name in of_script))


def test_the_manual_names_every_parameter_and_every_waived_rule():
    parameters = cfn_yaml.load(TEMPLATE)["Parameters"]
    waivers = tomllib.loads((REPOSITORY / "tools/security-waivers.toml").read_text())["waiver"]
    example = (REPOSITORY / "infra/parameters.example").read_text()
    deploying = (REPOSITORY / "docs/deploy.md").read_text()
    security = (REPOSITORY / "docs/security.md").read_text()

    assert set(re.findall(r"^(?:# )?(\w+)=", example, re.MULTILINE)) == parameters.keys()
    assert [name for name in parameters if f"`{name}`" not in deploying] == []
    assert set(re.findall(r"CKV_AWS_\d+", security)) == {waiver["rule"] for waiver in waivers}
