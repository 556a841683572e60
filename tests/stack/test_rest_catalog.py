"""The stack on Iceberg Java's REST server.

The catalog wants an OAuth2 token, whose credential is in Secrets Manager. The stack's roles have no
right to the data, so only the keys that the catalog vends can reach it.
"""

import json
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote_plus
from uuid import uuid4

import pytest

from tests.support.aws.emulator import wait_for
from tests.support.aws.stack import FUNCTIONS, Stack, tables_of
from tests.support.aws.tables import Table
from tests.support.catalogs.access import CLIENT_ID, Keys, OAuth, admit_only, vend, when_asked
from tests.support.catalogs.gateway import Gateway, refuse
from tests.support.catalogs.sites import Servers, Site, open_site_on
from tests.support.cli import HANG_SECONDS
from tests.support.reports import by_table, findings

API_KEY = "api-key-5c1e"
VENDED = Keys()
# How many tables dispatch loads side by side, and how long it waits before it puts one off.
LOADS_AT_ONCE = 16
FIRST_PATIENCE_SECONDS = 3
FREE_EVERYTHING = """
[defaults]
expire-older-than = "0s"
"""
# Before it deletes a file, a run loads every table, to see whether another needs that file.
DELETE_NOTHING = """
[defaults]
expiry = false
orphan-removal = false
"""


class Secret:
    """The secret in Secrets Manager, and the gate that takes its current credential."""

    def __init__(self, emulator) -> None:
        self.oauth = OAuth()
        self._manager = emulator.client("secretsmanager")
        self.arn = self._manager.create_secret(Name=uuid4().hex, SecretString=self.text)["ARN"]

    @property
    def text(self) -> str:
        credential = f"{CLIENT_ID}:{self.oauth.client_secret}"
        return json.dumps({"credential": credential, "header.X-Api-Key": API_KEY})

    def rotate(self) -> None:
        self.oauth.client_secret = f"rotated-{uuid4().hex}"
        self.oauth.revoke_all()
        self.store(self.text)

    def store(self, text: str) -> None:
        self._manager.put_secret_value(SecretId=self.arn, SecretString=text)


@pytest.fixture(scope="module")
def secret(emulator) -> Secret:
    return Secret(emulator)


@pytest.fixture(scope="module")
def stack(stack: Stack, catalog_servers: Servers, secret: Secret) -> Iterator[Stack]:
    on_rest = stack.copy(
        "on-rest",
        Tables="db.*,Sales.EU.*",
        CatalogUri=catalog_servers.gateway.url,
        CatalogSecretArn=secret.arn,
        CatalogProperties=f"scope=lake,s3.endpoint={catalog_servers.aws_proxy.url}",
        DataBucket="",
        DataPrefix="",
        MoreDataBuckets="",
    )
    yield on_rest
    on_rest.delete()


@pytest.fixture(autouse=True)
def rest(catalog_servers: Servers, secret: Secret, proxy, tmp_path) -> Iterator[Site]:
    with open_site_on(catalog_servers, "rest-on-s3", tmp_path) as site:
        catalog_servers.gateway.gate = secret.oauth
        catalog_servers.gateway.on(
            "LoadTable", when_asked(lambda body: vend(body, VENDED.vended()))
        )
        admit_only(catalog_servers.aws_proxy, VENDED)
        yield site


@pytest.fixture
def gateway(catalog_servers: Servers) -> Gateway:
    return catalog_servers.gateway


def hold(gateway: Gateway, secret: Secret, table: Table) -> threading.Event:
    """Keeps every request about a table waiting until the event is set."""
    released = threading.Event()

    def gate(request):
        if request.key.endswith(f"/tables/{table.name.rpartition('.')[2]}"):
            released.wait(HANG_SECONDS)
        return secret.oauth(request)

    gateway.gate = gate
    return released


def history_of(stack: Stack, execution_arn: str) -> str:
    pages = stack.emulator.client("stepfunctions").get_paginator("get_execution_history")
    return str([page["events"] for page in pages.paginate(executionArn=execution_arn)])


def log_of(stack: Stack, function: str) -> str:
    pages = stack.emulator.client("logs").get_paginator("filter_log_events")
    found = pages.paginate(logGroupName=f"/icepress/{stack.name}/{function}")
    return "\n".join(event["message"] for page in found for event in page["events"])


def everything_readable(stack: Stack) -> dict[str, str]:
    """All that the stack shows or has stored, by where it is."""
    texts = {"the stack": str(stack.description), "the template": stack.template}
    for function in FUNCTIONS:
        texts[f"the settings of {function}"] = str(stack.function(function))
        texts[f"the log of {function}"] = log_of(stack, function)
    machines = stack.emulator.client("stepfunctions")
    listed = machines.list_executions(stateMachineArn=stack.resources["StateMachine"])
    for arn in (execution["executionArn"] for execution in listed["executions"]):
        texts[arn] = history_of(stack, arn)
    # The bucket keeps versions, so what a run has deleted can still be read.
    s3, bucket = stack.emulator.client("s3"), stack.outputs["StateBucket"]
    for version in s3.list_object_versions(Bucket=bucket)["Versions"]:
        key, version_id = version["Key"], version["VersionId"]
        content = s3.get_object(Bucket=bucket, Key=key, VersionId=version_id)["Body"].read()
        texts[f"{key} at {version_id}"] = content.decode("latin-1")
    return texts


def test_a_sweep_maintains_the_selected_tables_and_a_second_starts_nothing(
    stack, rest, gateway, runs, operator
):
    stack.put("policy.toml", FREE_EVERYTHING)
    tables = [rest.table("Sales.EU.Orders"), rest.table("db.events", regions=("eu", "us"))]

    ended = runs.of_a_sweep()

    assert tables_of(ended) == [table.name for table in tables]
    assert [run.succeeded()["status"] for run in ended] == ["committed"] * 2
    assert [len(table.files()) for table in tables] == [1, 2]
    for table in tables:
        table.assert_clean()
    assert {request.headers["X-Api-Key"] for request in gateway.seen("LoadTable")} == {API_KEY}
    assert runs.of_a_sweep() == []

    statuses = by_table(operator("status").report)
    assert statuses.keys() == {table.name for table in tables}
    assert [statuses[it.name]["last_run"]["files_compacted"] for it in tables] == [5, 10]


def test_a_sweep_loads_no_table_that_is_not_selected(stack, rest, gateway, runs):
    stack.put("policy.toml", DELETE_NOTHING)
    table = rest.table("db.chosen")
    for name in ("db.tmp_load", "other.t", "Sales.US.Orders"):
        rest.table(name, files=0)

    assert tables_of(runs.of_a_sweep()) == [table.name]

    assert {it.key for it in gateway.seen("LoadTable")} == {"namespaces/db/tables/chosen"}


def test_a_writers_notice_keeps_its_case(stack, rest, runs):
    stack.put("policy.toml", f"{DELETE_NOTHING}due-after-commits = 1\n")
    table, namesake = rest.table("Sales.EU.Clicks"), rest.table("Sales.EU.clicks")

    stack.notify({"version": 1, "table": table.name})

    assert tables_of(runs.new()) == [table.name]
    table.assert_compacted()
    namesake.assert_not_compacted()


def test_every_function_uses_the_secret_and_the_vended_keys_and_none_gives_them_away(
    stack, rest, runs, secret
):
    stack.put("policy.toml", FREE_EVERYTHING)
    table = rest.table("db.private", regions=("eu", "us"))

    # This starts each function anew, so that it reads the secret while it logs.
    with stack.with_variables(*FUNCTIONS, RUST_LOG="debug"):
        (run,) = runs.of_a_sweep()

    run.succeeded()
    table.assert_clean()
    texts = everything_readable(stack)
    for function in FUNCTIONS:
        assert "GetSecretValue" in texts[f"the log of {function}"], function
    assert any("plan.json" in place for place in texts)
    hidden = [secret.oauth.client_secret, API_KEY, VENDED.secret, VENDED.token]
    for word in {*hidden, *map(quote_plus, hidden), *secret.oauth.issued}:
        assert [place for place, text in texts.items() if word in text] == [], word


@pytest.mark.slow
def test_warm_functions_pick_up_a_rotated_secret(stack, rest, runs, secret):
    stack.put("policy.toml", FREE_EVERYTHING)
    rest.table("db.before")
    (warming,) = runs.of_a_sweep()
    warming.succeeded()
    table = rest.table("db.after")

    secret.rotate()
    (run,) = runs.of_a_sweep()

    assert run.succeeded()["status"] == "committed"
    table.assert_clean()


def test_a_warm_function_deletes_nothing_while_a_new_secret_is_refused(stack, rest, secret):
    """Its old token still serves for the table itself, but it could not look for a second name."""
    stack.put("policy.toml", FREE_EVERYTHING)
    stack.run({"table": rest.table("db.warming").name}).succeeded()
    table = rest.table("db.shared")
    rest.catalog.register_table("db.twin", table.load().metadata_location)
    before = table.objects()
    secret.store(json.dumps({"credential": f"{CLIENT_ID}:not-yet-valid"}))

    try:
        run = stack.run({"table": table.name})
    finally:
        secret.store(secret.text)

    run.failed("Icepress.AccessDenied")
    table.assert_compacted()
    assert before.items() <= table.objects().items()


def test_a_secret_that_is_no_json_object_fails_a_run_and_is_not_quoted(stack, rest, secret):
    table, mistake = rest.table("db.locked", files=0), f"{CLIENT_ID}:typed-in-bare"
    secret.rotate()
    secret.store(mistake)

    try:
        run = stack.run({"table": table.name})
    finally:
        secret.store(secret.text)

    # The error's name depends on whether the function was warm, and tried the old secret first.
    assert run.status == "FAILED"
    assert "must be a JSON object" in run.cause
    assert [place for place, text in everything_readable(stack).items() if mistake in text] == []


def test_a_table_that_hangs_on_loading_delays_the_start_of_no_other(
    stack, rest, gateway, runs, secret
):
    stack.put("policy.toml", DELETE_NOTHING)
    # It comes first in the listing.
    hanging, sound = rest.table("db.a_hanging"), rest.table("db.sound")
    released = hold(gateway, secret, hanging)

    with ThreadPoolExecutor() as pool:
        sweep = pool.submit(stack.sweep)
        try:
            (run,) = wait_for(runs.new)
            assert not sweep.done(), "dispatch gave the table up before it started the other"
        finally:
            released.set()

    assert (run.input["table"], run.succeeded()["status"]) == (sound.name, "committed")
    sound.assert_compacted()
    # The same sweep starts the slow table, once that has answered.
    assert tables_of(runs.new()) == [hanging.name]
    hanging.assert_compacted()


@pytest.mark.slow
def test_if_every_table_is_slow_to_load_the_later_ones_are_waited_for_at_once(
    stack, rest, gateway, secret
):
    stack.put("policy.toml", DELETE_NOTHING)
    # The second round starts while the first is still timing out, so only the third is certain.
    names = [f"t{number:02}" for number in range(3 * LOADS_AT_ONCE)]
    for name in names:
        rest.table(f"db.{name}", files=0)
    first_loads = set()

    def gate(request):
        if request.operation == "LoadTable" and request.key not in first_loads:
            first_loads.add(request.key)
            time.sleep(FIRST_PATIENCE_SECONDS + 0.5)
        return secret.oauth(request)

    gateway.gate = gate

    sweep = stack.sweep()

    assert sweep["examined"] == len(names)
    loads = [len(gateway.seen("LoadTable", key=f"/{name}$")) for name in names]
    first_round, last_round = loads[:LOADS_AT_ONCE], loads[-LOADS_AT_ONCE:]
    assert min(first_round) == 2
    # A run that the sweep has started loads its table again.
    assert last_round.count(1) >= LOADS_AT_ONCE - sweep["started"] > 0


def test_a_table_that_always_fails_to_load_gets_a_run_that_says_so(stack, rest, gateway, runs):
    broken = rest.table("db.broken", files=0)
    gateway.reset()
    # Both of dispatch's loads fail, with all their attempts. The run's load is refused for good.
    gateway.on("LoadTable", refuse(500), key="/broken$", times=9)
    gateway.on("LoadTable", refuse(403), key="/broken$")

    (run,) = runs.of_a_sweep()

    assert (run.input["table"], run.input["trigger"]) == (broken.name, "unreadable")
    run.failed("Icepress.AccessDenied")


def test_a_run_compacts_but_deletes_nothing_while_another_table_hangs(stack, rest, gateway, secret):
    stack.put("policy.toml", FREE_EVERYTHING)
    table, hanging = rest.table("db.patient"), rest.table("other.hanging", files=0)
    before = table.objects()
    impatient = f"{stack.parameters['CatalogProperties']},rest.client.socket-timeout-ms=2000"
    released = hold(gateway, secret, hanging)

    with stack.with_variables("vacuum-loop", ICEPRESS_CATALOG_PROPERTIES=impatient):
        run = stack.run({"table": table.name})
    released.set()

    assert f"put off until the catalog answers for {hanging.name}" in run.succeeded()["message"]
    table.assert_compacted()
    assert before.items() <= table.objects().items()


def test_doctor_finds_the_catalog_and_its_secret_from_the_stacks_name(rest, operator):
    table = rest.table("Sales.EU.Returns", files=1)
    rest.table("other.t", files=0)

    examined = by_table(operator("doctor").report)

    assert examined.keys() == {table.name}
    assert findings(examined[table.name], "permissions", "ok")


@pytest.mark.parametrize("engine", ["engine", "vacuum_engine"])
def test_athena_is_refused(stack, rest, athena, engine):
    table = rest.table("db.for_athena")

    cause = stack.run({"table": table.name, engine: "athena"}).failed("Icepress.InvalidInput")

    assert "Glue" in cause
    assert athena.requests == []
