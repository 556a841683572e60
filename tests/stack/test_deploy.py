"""infra/deploy, and what the template makes of its parameters."""

import json
from concurrent.futures import Future, ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import pytest

from tests.support.aws.emulator import ACCOUNT, REGION, Emulator
from tests.support.aws.stack import (
    FUNCTIONS,
    SECOND_BUCKET,
    Stack,
    assert_within_limits,
    deploy,
    glue_event,
    path_with,
    stub_zips,
    write_aws,
)
from tests.support.aws.tables import BUCKET, PREFIX
from tests.support.paths import REPOSITORY

KEY = f"arn:aws:kms:{REGION}:{ACCOUNT}:key/00000000-0000-0000-0000-000000000000"
TOPIC = f"arn:aws:sns:{REGION}:{ACCOUNT}:alerts"
BOUNDARY = f"arn:aws:iam::{ACCOUNT}:policy/boundary"
JOB_ROLE = f"arn:aws:iam::{ACCOUNT}:role/spark-jobs"
OWNER = "444455556666"
# As long as one that `infra/deploy --policy` makes.
POLICY_OBJECT = f"icepress-artifacts-{ACCOUNT}-ap-southeast-2/icepress/policy-{'0' * 32}.toml"
# As long a list as docs/deploy.md promises.
MANY_TABLES = [f"a_database.a_long_name_of_{number:03}" for number in range(100)]
GLUE_REST = f"https://glue.{REGION}.amazonaws.com/iceberg"
REQUIRED = ("Tables=db.events", f"DataBucket={BUCKET}")

# Stands in for a release build, which takes many minutes.
CARGO = """#!/bin/sh
folder=$(dirname "$0")
[ "$2" = build ] || exit 0
echo "$@" > "$folder/arguments"
while [ "$1" != --lambda-dir ]; do shift; done
cp -R "$folder/zips" "$2"
"""


def write_cargo(folder: Path, script: str) -> None:
    (folder / "cargo").write_text(script)
    (folder / "cargo").chmod(0o755)


def attributes(stack: Stack, output: str) -> dict[str, str]:
    sqs = stack.emulator.client("sqs")
    found = sqs.get_queue_attributes(QueueUrl=stack.outputs[output], AttributeNames=["All"])
    return found["Attributes"]


def given(stack: Stack, resource: str) -> dict[str, Any]:
    """A resource's properties in the template, for settings that the emulator drops."""
    cloudformation = stack.emulator.client("cloudformation")
    found = cloudformation.get_template(StackName=stack.name, TemplateStage="Processed")
    return found["TemplateBody"]["Resources"][resource]["Properties"]


@pytest.fixture(scope="module")
def build_folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("build")


def deploy_second(emulator: Emulator, build_folder: Path) -> Stack:
    """A stack with many optional parameters, from the example file as Windows would save it."""
    example = (REPOSITORY / "infra/parameters.example").read_text()
    parameters = build_folder / "parameters"
    parameters.write_text(
        f"{example}KmsKeyArn = {KEY}\nAthenaWorkGroup=maintenance\nAthenaOutputBucket=results\n"
        f'AthenaOutputPrefix=/athena/icepress/\nScheduleExpression="cron(0 3 * * ? *)"\n'
        f"Tables={','.join(MANY_TABLES)}\nExcludeTables=*.tmp_*,sales.old\nCatalogId={OWNER}\n"
        f"MoreDataBuckets=lake-2, lake-3\nUseLakeFormation=True\nPermissionsBoundary={BOUNDARY}\n"
        f"EmrClusterIds=j-ONE,j-TWO\nEmrVirtualClusterIds=one,two\nEmrExecutionRoleArn={JOB_ROLE}\n"
        f"PolicyFile=s3://{POLICY_OBJECT}\nNoticeFormat=Chat\n"
        "AlarmEmail=team@example.com\nDebounceSeconds=300\nMaxConcurrency=40\n"
        f"AlarmTopicArn={TOPIC}\nVacuumEngine=athena\nMemorySize=2048\nArchitecture=arm64",
        encoding="utf-8-sig",
        newline="\r\n",
    )
    emulator.client("sns").create_topic(Name="alerts")
    everything = {"Effect": "Allow", "Action": "*", "Resource": "*"}
    emulator.client("iam").create_policy(
        PolicyName="boundary",
        PolicyDocument=json.dumps({"Version": "2012-10-17", "Statement": [everything]}),
    )
    stub_zips(build_folder, "arm64")
    write_cargo(build_folder, CARGO)
    write_aws(emulator, build_folder)
    path = path_with(build_folder)
    in_one_bucket = "DataLocations=", "DataBucket=example-lake", "DataPrefix="
    return Stack.deployed(emulator, "second", *in_one_bucket, "--parameters", parameters, **path)


def deploy_plain(emulator: Emulator, folder: Path) -> Stack:
    """A stack that asks for nothing optional. The test of updates and deletion ends it."""
    zips = stub_zips(folder, "arm64")
    tags = "--tag", "team=data platform", "--tag=stage=trial", "--tag", "rule=a=b"
    return Stack.deployed(emulator, "plain", "--zips", zips, *tags, *REQUIRED, "Architecture=arm64")


@pytest.fixture(scope="module")
def deployments(
    request: pytest.FixtureRequest,
    emulator: Emulator,
    build_folder: Path,
    tmp_path_factory: pytest.TempPathFactory,
) -> tuple[Future[Stack], Future[Stack]]:
    """Side by side with the shared stack's, since most of the time goes on starting the AWS CLI."""
    with ThreadPoolExecutor() as pool:
        second = pool.submit(deploy_second, emulator, build_folder)
        plain = pool.submit(deploy_plain, emulator, tmp_path_factory.mktemp("plain"))
        request.getfixturevalue("stack")
    return second, plain


@pytest.fixture
def second(deployments: tuple[Future[Stack], Future[Stack]]) -> Stack:
    return deployments[0].result()


@pytest.fixture
def plain(deployments: tuple[Future[Stack], Future[Stack]]) -> Stack:
    return deployments[1].result()


@pytest.mark.slow
def test_the_functions_are_built_for_the_architecture_that_is_deployed(second, build_folder):
    assert (build_folder / "arguments").read_text().startswith("lambda build --release")
    assert "--arm64" in (build_folder / "arguments").read_text().split()
    assert all(
        f"--package {name}" in (build_folder / "arguments").read_text() for name in FUNCTIONS
    )
    assert all(second.function(name)["Architectures"] == ["arm64"] for name in FUNCTIONS)


def test_optional_parameters_reach_the_functions_and_the_schedule(second):
    vacuum = second.variables("vacuum-loop")
    of_all = {"ICEPRESS_KMS_KEY": KEY, "ICEPRESS_CATALOG_ID": OWNER, "ICEPRESS_STACK": "second"}
    of_those_that_decide = {
        "ICEPRESS_TABLES": ",".join(MANY_TABLES),
        "ICEPRESS_EXCLUDE": "*.tmp_*,sales.old",
        "ICEPRESS_VACUUM_ENGINE": "athena",
        "ICEPRESS_MAX_CONCURRENCY": "40",
        "ICEPRESS_TOPIC": TOPIC,
        "ICEPRESS_MODE": "observe",
        "ICEPRESS_POLICY": f"s3://{POLICY_OBJECT}",
        "ICEPRESS_NOTICE_FORMAT": "chat",
    }

    assert all(second.variables(name).items() >= of_all.items() for name in FUNCTIONS)
    for name in ("plan", "dispatch"):
        assert second.variables(name).items() >= of_those_that_decide.items()
    assert vacuum["ICEPRESS_ATHENA_WORKGROUP"] == "maintenance"
    assert vacuum["ICEPRESS_ATHENA_OUTPUT"] == "s3://results/athena/icepress/"
    assert {second.function(name)["MemorySize"] for name in FUNCTIONS.keys() - {"dispatch"}} == {
        2048
    }
    assert second.schedules["SweepSchedule"]["ScheduleExpression"] == "cron(0 3 * * ? *)"


def test_by_default_dispatch_sweeps_hourly_ticks_each_minute_and_allows_100_functions(plain):
    found = {
        (item["State"], item["ScheduleExpression"], json.loads(item["Target"]["Input"])["action"])
        for item in plain.schedules.values()
        if item["Target"]["Arn"] == plain.function("dispatch")["FunctionArn"]
    }

    assert found == {("ENABLED", "rate(1 hour)", "sweep"), ("ENABLED", "rate(1 minute)", "tick")}
    assert plain.variables("dispatch")["ICEPRESS_MAX_CONCURRENCY"] == "100"


def test_by_default_the_mode_is_full_the_policy_is_the_state_buckets_and_notices_are_text(plain):
    defaults = {"ICEPRESS_MODE": "full", "ICEPRESS_POLICY": "", "ICEPRESS_NOTICE_FORMAT": "text"}

    for name in ("plan", "dispatch"):
        assert plain.variables(name).items() >= defaults.items()


def test_only_plan_and_dispatch_can_read_the_deployed_policy_and_nothing_beside_it(second):
    bucket = POLICY_OBJECT.partition("/")[0]

    in_that_bucket = {
        (role, action, resource)
        for role in second.roles
        for action, resources in second.grants(role).items()
        for resource in resources
        if bucket in resource
    }

    policy = f"arn:aws:s3:::{POLICY_OBJECT}"
    assert in_that_bucket == {
        ("PlanRole", "s3:GetObject", policy),
        ("DispatchRole", "s3:GetObject", policy),
    }


def test_commit_events_of_the_stacks_catalog_and_no_others_go_to_the_queue(emulator, plain, second):
    events, commit = emulator.client("events"), glue_event("db.events")
    partitions = commit | {"detail": commit["detail"] | {"typeOfChange": "BatchCreatePartition"}}
    database = commit | {"detail-type": "Glue Data Catalog Database State Change"}
    samples = [commit, commit | {"account": OWNER}, partitions, database]

    def matches(stack: Stack) -> list[bool]:
        pattern = events.describe_rule(Name=stack.resources["CommitRule"])["EventPattern"]
        return [
            events.test_event_pattern(EventPattern=pattern, Event=json.dumps(sample))["Result"]
            for sample in samples
        ]

    assert matches(plain) == [True, False, False, False]
    assert matches(second) == [False, True, False, False]
    rule = events.describe_rule(Name=plain.resources["CommitRule"])
    (target,) = events.list_targets_by_rule(Rule=rule["Name"])["Targets"]
    queue = attributes(plain, "NoticeQueueUrl")
    (statement,) = json.loads(queue["Policy"])["Statement"]
    assert target["Arn"] == statement["Resource"] == queue["QueueArn"]
    assert statement["Condition"] == {"ArnEquals": {"aws:SourceArn": rule["Arn"]}}


def test_notices_are_gathered_by_two_pollers_and_unusable_ones_are_set_aside(emulator, second):
    poller = emulator.client("lambda").get_event_source_mapping(
        UUID=second.resources["NoticePoller"]
    )
    queue, dispatch = attributes(second, "NoticeQueueUrl"), second.function("dispatch")

    assert poller["EventSourceArn"] == queue["QueueArn"]
    assert poller["FunctionArn"] == dispatch["FunctionArn"]
    assert poller["MaximumBatchingWindowInSeconds"] == 300
    assert poller["ScalingConfig"] == {"MaximumConcurrency": 2}
    assert poller["FunctionResponseTypes"] == ["ReportBatchItemFailures"]
    assert int(queue["VisibilityTimeout"]) >= 6 * dispatch["Timeout"] + 300
    dead_letters = attributes(second, "DeadLetterQueueUrl")["QueueArn"]
    assert json.loads(queue["RedrivePolicy"])["deadLetterTargetArn"] == dead_letters


def test_two_stacks_in_one_region_share_no_resource(stack, plain):
    assert not set(stack.resources.values()) & set(plain.resources.values())


def test_empty_prefixes_and_prefixes_typed_with_slashes_give_patterns_that_match(stack, second):
    for deployed, data, more in (
        (stack, f"{BUCKET}/{PREFIX}", [SECOND_BUCKET]),
        (second, "example-lake", ["lake-2", "lake-3"]),
    ):
        state = deployed.resources["StateBucket"]
        folders = data, f"{state}/tables", f"{state}/jobs"
        expected = {f"arn:aws:s3:::{folder}/*" for folder in folders}
        expected |= {f"arn:*:s3:::{bucket}/*" for bucket in more}
        assert deployed.grants("VacuumLoopRole")["s3:DeleteObject"] == expected
    results = "arn:aws:s3:::results/athena/icepress/*"
    assert results in second.grants("VacuumLoopRole")["s3:PutObject"]


def test_compaction_can_delete_only_files_of_the_kinds_that_it_writes(stack):
    folders = f"arn:aws:s3:::{BUCKET}/{PREFIX}", f"arn:*:s3:::{SECOND_BUCKET}"
    own = {f"{folder}/*icepress-*" for folder in folders}
    metadata = {f"{folder}/*.metadata.json" for folder in folders}
    manifests = {f"{folder}/*1ce94e55-*.avro" for folder in folders}

    assert "s3:DeleteObject" not in stack.grants("PlanRole")
    assert stack.grants("RewriteChunkRole")["s3:DeleteObject"] == own
    assert stack.grants("CommitRole")["s3:DeleteObject"] == own | metadata | manifests


def test_only_vacuum_can_list_old_versions_and_no_role_can_read_or_delete_one(stack):
    buckets = {f"arn:aws:s3:::{BUCKET}", f"arn:*:s3:::{SECOND_BUCKET}"}

    on_versions = {
        (role, action): resources
        for role in stack.roles
        for action, resources in stack.grants(role).items()
        if "Version" in action
    }

    assert on_versions == {
        ("VacuumLoopRole", "s3:GetBucketVersioning"): buckets,
        ("VacuumLoopRole", "s3:ListBucketVersions"): buckets,
    }


def test_only_the_named_tables_can_be_updated_and_only_by_commit_and_vacuum(stack):
    glue, table = f"arn:aws:glue:{REGION}:{ACCOUNT}", "arn:*:glue:*:*:table"
    tables = {f"{table}/db/*", f"{table}/web_?/events", f"{table}/db/ev*"}

    for role in ("CommitRole", "VacuumLoopRole"):
        expected = {f"{glue}:catalog", f"{glue}:database/*", *tables}
        assert stack.grants(role)["glue:UpdateTable"] == expected
        assert stack.grants(role, "Deny") == {"glue:UpdateTable": {f"{table}/db/tmp_*"}}
    for role in set(stack.roles) - {"CommitRole", "VacuumLoopRole"}:
        assert "glue:UpdateTable" not in stack.grants(role)


def test_with_another_accounts_catalog_no_role_can_reach_this_accounts(second):
    catalogs = {
        resource
        for role in second.roles
        for resources in second.grants(role).values()
        for resource in resources
        if resource.endswith(":catalog")
    }

    assert catalogs == {f"arn:aws:glue:{REGION}:{OWNER}:catalog"}


def test_dispatch_can_read_no_row_and_change_no_table_and_no_function_can_change_the_policy(plain):
    dispatch, state = plain.grants("DispatchRole"), f"arn:aws:s3:::{plain.resources['StateBucket']}"

    on_data = {
        (action, resource)
        for action, resources in dispatch.items()
        for resource in resources
        if action.startswith("s3:") and not resource.startswith(state)
    }
    bucket = f"arn:aws:s3:::{BUCKET}"
    assert on_data == {("s3:ListBucket", bucket), ("s3:GetObject", f"{bucket}/*.metadata.json*")}
    assert dispatch["s3:DeleteObject"] == {f"{state}/dispatch/*"}
    for role in plain.roles:
        written = plain.grants(role).get("s3:PutObject", ())
        assert not any(fnmatchcase(f"{state}/policy.toml", pattern) for pattern in written)


def test_the_schedules_and_the_machine_have_no_rights_on_data(stack):
    machine = stack.grants("StateMachineRole")
    items = f"arn:aws:s3:::{stack.resources['StateBucket']}/runs/*/items.json"
    functions = {stack.function(name)["FunctionArn"] for name in FUNCTIONS}
    dispatch = {stack.function("dispatch")["FunctionArn"]}

    assert stack.grants("ScheduleRole") == {"lambda:InvokeFunction": dispatch}
    assert {a: r for a, r in machine.items() if a.startswith("s3:")} == {"s3:GetObject": {items}}
    # The emulator does not enforce this role, so what it needs is checked here.
    assert machine["states:StartExecution"] == {stack.resources["StateMachine"]}
    assert machine["lambda:InvokeFunction"] == functions - dispatch


def test_rights_on_engines_and_lake_formation_come_only_when_asked_for(plain, stack, second):
    def holders(of: Stack) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for role in of.roles:
            for service in {action.partition(":")[0] for action in of.grants(role)}:
                found.setdefault(service, set()).add(role)
        always = {"s3", "glue", "logs", "states", "lambda", "sns", "sqs", "xray"}
        return {service: found[service] for service in found.keys() - always}

    engines = {"athena": {"VacuumLoopRole"}, "elasticmapreduce": {"VacuumLoopRole"}}
    functions = {name.replace("Function", "Role") for name in FUNCTIONS.values()}

    assert holders(plain) == {}
    assert "OwnWorkGroup" not in plain.resources
    assert holders(stack) == engines
    assert holders(second) == engines | {
        "emr-containers": {"VacuumLoopRole"},
        "iam": {"VacuumLoopRole"},
        "lakeformation": functions,
        "kms": functions,
    }


def test_jobs_can_run_only_on_the_named_clusters_and_under_the_named_role(second):
    granted = second.grants("VacuumLoopRole")
    clusters = {f"arn:*:elasticmapreduce:*:*:cluster/{name}" for name in ("j-ONE", "j-TWO")}
    virtual = {f"arn:*:emr-containers:*:*:/virtualclusters/{name}" for name in ("one", "two")}

    for action in ("ListSteps", "AddJobFlowSteps", "DescribeStep", "CancelSteps"):
        assert granted[f"elasticmapreduce:{action}"] == clusters
    assert granted["emr-containers:StartJobRun"] == virtual
    for action in ("DescribeJobRun", "CancelJobRun"):
        assert granted[f"emr-containers:{action}"] == {f"{arn}/jobruns/*" for arn in virtual}
    assert granted["iam:PassRole"] == {JOB_ROLE}
    assert f"arn:aws:s3:::{second.resources['StateBucket']}/emr/*" in granted["s3:PutObject"]


def test_a_hundred_names_fit_the_limits_of_iam_and_lambda(second):
    assert_within_limits(second)


def test_every_role_has_the_permissions_boundary(second):
    # The emulator drops it.
    bounded = {"Fn::If": ["HasBoundary", {"Ref": "PermissionsBoundary"}, {"Ref": "AWS::NoValue"}]}

    assert len(second.roles) == 7
    assert all(given(second, role)["PermissionsBoundary"] == bounded for role in second.roles)


def test_kms_rights_come_only_with_a_key_and_only_writers_may_encrypt(stack, second):
    def kms(of: Stack, role: str) -> dict[str, set[str]]:
        return {a: r for a, r in of.grants(role).items() if a.startswith("kms:")}

    assert kms(second, "PlanRole") == kms(second, "DispatchRole") == {"kms:Decrypt": {KEY}}
    for role in ("RewriteChunkRole", "CommitRole", "VacuumLoopRole"):
        assert kms(second, role) == {"kms:Decrypt": {KEY}, "kms:GenerateDataKey": {KEY}}
        assert kms(stack, role) == {}


def test_each_alarm_watches_its_own_stack_and_only_a_silent_dispatch_minds_missing_data(second):
    alarms = second.alarms()
    machine = "AWS/States", "StateMachineArn", second.resources["StateMachine"]
    own = "icepress", "Stack", second.name
    queue = "AWS/SQS", "QueueName", second.outputs["DeadLetterQueueUrl"].rpartition("/")[2]

    watched = {
        metric: (alarm["Namespace"], dimension["Name"], dimension["Value"])
        for metric, alarm in alarms.items()
        for dimension in alarm["Dimensions"]
    }
    assert watched == {
        **dict.fromkeys(["ExecutionsFailed", "ExecutionsTimedOut"], machine),
        **dict.fromkeys(["TablesSuspended", "TablesOverdue", "ErasuresAtRisk", "Dispatches"], own),
        "TablesMatched": own,
        "ApproximateNumberOfMessagesVisible": queue,
    }
    for metric, alarm in alarms.items():
        fires = (
            alarm["ComparisonOperator"],
            alarm["Threshold"],
            alarm["TreatMissingData"] == "breaching",
        )
        if metric == "Dispatches":
            assert fires == ("LessThanThreshold", 1, True)
        elif metric == "TablesMatched":
            assert fires == ("LessThanThreshold", 1, False)
        else:
            assert fires == ("GreaterThanThreshold", 0, False)


def test_one_sweep_that_finds_no_table_raises_an_alarm_that_lasts_until_the_next_sweep(second):
    alarm = second.alarms()["TablesMatched"]

    assert (alarm["EvaluationPeriods"], alarm["TreatMissingData"]) == (1, "ignore")
    assert alarm["AlarmDescription"].endswith(f"AWS_REGION={REGION} icepress doctor --stack second")


def test_alarms_and_notices_go_to_the_given_topic_or_else_to_the_stacks_own(
    emulator, plain, second
):
    assert "OwnTopic" not in second.resources
    for stack, topic in ((second, TOPIC), (plain, plain.resources["OwnTopic"])):
        assert {tuple(alarm["AlarmActions"]) for alarm in stack.alarms().values()} == {(topic,)}
        assert stack.grants("PlanRole")["sns:Publish"] == {topic}
        assert stack.variables("plan")["ICEPRESS_TOPIC"] == stack.outputs["TopicArn"] == topic
    (mail,) = emulator.client("sns").list_subscriptions_by_topic(TopicArn=TOPIC)["Subscriptions"]
    assert (mail["Protocol"], mail["Endpoint"]) == ("email", "team@example.com")


def test_the_state_bucket_is_private_encrypted_and_keeps_checkpoints_pauses_and_policy(second):
    bucket = given(second, "StateBucket")
    rules = bucket["LifecycleConfiguration"]["Rules"]

    assert list(bucket["PublicAccessBlockConfiguration"].values()) == [True] * 4
    assert bucket["BucketEncryption"]["ServerSideEncryptionConfiguration"]
    expiring = {rule["Prefix"] for rule in rules if "ExpirationInDays" in rule}
    assert expiring == {"runs/", "leases/", "athena/", "emr/", "jobs/", "history/", "deleted/"}


def test_an_update_keeps_earlier_values_and_deletion_keeps_state_and_tables(
    emulator, lake, plain, tmp_path
):
    def tags(stack: Stack) -> dict[str, str]:
        return {tag["Key"]: tag["Value"] for tag in stack.description["Tags"]}

    table = lake.table()
    before = table.objects(), table.glue()
    assert tags(plain) == {"team": "data platform", "stage": "trial", "rule": "a=b"}
    plain.updated(Mode="observe", PolicyFile="s3://config/policy.toml")
    config = tmp_path / "config"
    config.write_text("[profile work]\naws_access_key_id = test\naws_secret_access_key = test\n")
    options = "--stack", plain.name, "--zips", stub_zips(tmp_path, "arm64"), "--profile", "work"
    changes = "ScheduleExpression=", "PolicyFile=", "--tag=stage=", "--tag=cost=7"

    done = deploy(emulator, *options, *changes, env={"AWS_CONFIG_FILE": str(config)})

    assert done.returncode == 0, done.stderr
    updated = Stack(emulator, plain.name)
    variables = updated.variables("dispatch")
    assert (variables["ICEPRESS_MODE"], variables["ICEPRESS_POLICY"]) == ("observe", "")
    assert "arn:aws:s3:::config/policy.toml" not in updated.grants("PlanRole")["s3:GetObject"]
    assert "  AWS_PROFILE=work icepress inspect --stack plain\n" in done.stderr
    assert done.stderr.endswith(" --profile work Mode=compact\n")
    assert updated.function("plan")["Architectures"] == ["arm64"]
    assert tags(updated) == {"team": "data platform", "rule": "a=b", "cost": "7"}
    # With no schedule nothing starts a run, and nothing expects dispatch to be heard from.
    starters = {"SweepSchedule", "TickSchedule", "NoticePoller", "CommitRule"}
    assert starters <= plain.resources.keys() - updated.resources.keys()
    assert not {"Dispatches", "TablesMatched"} & updated.alarms().keys()
    assert "ExecutionsFailed" in updated.alarms()

    updated.put("runs/kept", b"")
    updated.delete()

    assert list(updated.state()) == ["runs/kept"]
    assert (table.objects(), table.glue()) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Table=db.events"], "unknown parameter 'Table'. The parameters are: Tables, Exclude"),
        (["db.events"], "expected Name=value"),
        (["--stak", "x"], "unknown option --stak"),
        (["--tag", "team"], "--tag needs KEY=VALUE"),
        (["--stack"], "--stack needs a value"),
        (["--preview=no"], "--preview takes no value"),
        (["--policy=absent.toml"], "cannot read the policy file absent.toml"),
        (["--policy=p.toml", "PolicyFile="], "--policy sets PolicyFile"),
        (["--stack=new", "--zips=.", "Tables=a.b", f"CatalogUri={GLUE_REST}"], "UseGlueRest=true"),
        (["--parameters=absent.txt"], "cannot read the parameters file absent.txt"),
        (["--stack=new", "--zips=.", "DataBucket=lake"], "a new stack needs Tables"),
        (["--stack=new", "--zips=.", "Tables=db.events"], "a stack on Glue needs DataLocations"),
    ],
)
def test_wrong_usage_is_explained(emulator, arguments, message):
    done = deploy(emulator, *arguments)

    assert done.returncode == 2
    assert message in done.stderr


@pytest.mark.parametrize(
    ("has_aws", "cargo", "message"),
    [
        (False, None, "the AWS CLI (aws) is not on PATH"),
        (True, None, "cargo is not on PATH"),
        (True, "#!/bin/sh\nexit 101", "pip install cargo-lambda"),
    ],
)
def test_a_missing_tool_is_named(emulator, tmp_path, has_aws, cargo, message):
    if has_aws:
        write_aws(emulator, tmp_path)
    if cargo:
        write_cargo(tmp_path, cargo)

    done = deploy(emulator, *REQUIRED, env=path_with(tmp_path))

    assert done.returncode == 1
    assert message in done.stderr


def test_zips_for_another_processor_are_refused(emulator, tmp_path):
    done = deploy(emulator, "--stack=new", "--zips", stub_zips(tmp_path, "arm64"), *REQUIRED)

    assert done.returncode == 1
    assert "holds no Linux bootstrap for Architecture=x86_64" in done.stderr


def test_a_table_name_that_would_widen_a_policy_is_refused(emulator, tmp_path):
    zips = stub_zips(tmp_path, "x86_64")

    done = deploy(emulator, "--stack=new", "--zips", zips, *REQUIRED, "Tables=db.events,sales*")

    assert done.returncode == 1
    assert "must be a list such as sales.*,web.events" in done.stderr
