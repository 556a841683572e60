"""One emulator and one deployed stack serve every test. Each test makes its own tables."""

import json
import platform
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from uuid import uuid4

import pytest

from tests.support.aws.emulator import Emulator
from tests.support.aws.fixtures import athena as athena
from tests.support.aws.fixtures import emulator as emulator
from tests.support.aws.fixtures import icepress as icepress
from tests.support.aws.fixtures import lake as lake
from tests.support.aws.fixtures import proxy as proxy
from tests.support.aws.fixtures import servers as servers
from tests.support.aws.fixtures import through_proxy
from tests.support.aws.proxy import Proxy
from tests.support.aws.stack import (
    CLUSTER,
    FUNCTIONS,
    MAX_CONCURRENCY,
    SECOND_BUCKET,
    Runs,
    Stack,
    write_zips,
)
from tests.support.aws.tables import BUCKET, PREFIX, Lake
from tests.support.catalogs.sites import Servers
from tests.support.cli import Icepress
from tests.support.paths import binary


@pytest.fixture(scope="session")
def stack(emulator: Emulator, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Stack]:
    """The real template and functions. Its prefix is typed with a closing slash."""
    programs = {name: binary(name).read_bytes() for name in FUNCTIONS}
    deployed = Stack.deployed(
        emulator,
        "icepress",
        "--zips",
        write_zips(tmp_path_factory.mktemp("zips"), programs),
        "Tables=db.*, Web_?.events,db.ev*",
        "ExcludeTables=db.tmp_*",
        f"DataBucket={BUCKET}",
        f"DataPrefix={PREFIX}/",
        f"MoreDataBuckets={SECOND_BUCKET}",
        f"MaxConcurrency={MAX_CONCURRENCY}",
        "UseAthena=true",
        f"EmrClusterIds={CLUSTER}",
        f"Architecture={'x86_64' if platform.machine() == 'x86_64' else 'arm64'}",
    )
    # After a function that logs nothing, the emulator waits 50 ms for a first line. That is of use
    # only for those that write metrics.
    talkative = "warn,icepress=info,lambda_runtime=trace"
    with deployed.with_variables("rewrite-chunk", "commit", "vacuum-loop", RUST_LOG=talkative):
        yield deployed


@pytest.fixture(scope="module")
def catalog_servers(lake: Lake) -> Iterator[Servers]:
    """For the tests of a stack on another catalog than Glue."""
    with closing(Servers(lake)) as opened:
        yield opened


@pytest.fixture(autouse=True)
def fresh_state(request: pytest.FixtureRequest) -> None:
    """No test of the stack inherits another's policy, pauses or failures."""
    if "stack" in request.fixturenames:
        request.getfixturevalue("stack").forget()


@pytest.fixture
def runs(stack: Stack, lake: Lake, proxy: Proxy) -> Runs:
    """For a test of dispatch, which is to find no tables but the test's own."""
    lake.drop_tables()
    return Runs(stack)


@pytest.fixture
def messages(stack: Stack, emulator: Emulator) -> Iterator[Callable[[], list[str]]]:
    """Gives what was published to the stack's topic since the last call."""
    sqs, sns = emulator.client("sqs"), emulator.client("sns")
    sender = {"Service": "sns.amazonaws.com"}
    statement = {
        "Effect": "Allow",
        "Principal": sender,
        "Action": "sqs:SendMessage",
        "Resource": "*",
    }
    policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    queue = sqs.create_queue(QueueName=uuid4().hex, Attributes={"Policy": policy})["QueueUrl"]
    arn = sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=["QueueArn"])["Attributes"]
    subscription = sns.subscribe(
        TopicArn=stack.outputs["TopicArn"], Protocol="sqs", Endpoint=arn["QueueArn"]
    )

    def receive() -> list[str]:
        received = sqs.receive_message(
            QueueUrl=queue, MaxNumberOfMessages=10, VisibilityTimeout=900
        )
        return [json.loads(item["Body"])["Message"] for item in received.get("Messages", [])]

    yield receive
    sns.unsubscribe(SubscriptionArn=subscription["SubscriptionArn"])


@pytest.fixture
def operator(stack: Stack, proxy: Proxy, tmp_path: Path) -> Icepress:
    """The command line of someone who knows only the stack's name."""
    return through_proxy(proxy, tmp_path, "--stack", stack.name)
