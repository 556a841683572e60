"""The stack on a scripted S3 Tables, which gives each function only the rights of its role.

Every test here also fails if a function asks a table's storage for a listing or a deletion.
"""

import hashlib
from collections.abc import Iterator

import pytest

from tests.support.aws.proxy import Request, first
from tests.support.aws.stack import FUNCTIONS, Stack, tables_of
from tests.support.catalogs.s3_tables import COMMIT, TABLE_BUCKET, S3Tables, compaction, retention
from tests.support.catalogs.sites import Servers, Site, open_site_on
from tests.support.reports import by_table, findings

ADMINISTRATOR = "test"
# The other rights are about a table.
RIGHTS_ON_THE_BUCKET = ("ListNamespaces", "ListTables")
EVERY_STEP = """
[defaults]
shorten-retention = true
expire-older-than = "0s"
restore-points = "1 daily"
statistics = true

[tables."db.sorted"]
sort-order = "id DESC"
"""


class Rights:
    """Judges a function's request by the policies of its role."""

    def __init__(self, stack: Stack) -> None:
        grants = {stack.resources[role]: stack.grants(role) for role in stack.roles}
        # The name and the grants of each function, by the id of the key that it signs with.
        self._functions = {}
        for name in FUNCTIONS:
            function = stack.function(name)
            role_name = function["Role"].rpartition("/")[2]
            self._functions[key_id_of(function)] = name, grants[role_name]
        self.denied: list[tuple[str, str]] = []

    def allow(self, request: Request, right: str) -> bool:
        key_id = request.headers["Authorization"].partition("Credential=")[2].partition("/")[0]
        if key_id == ADMINISTRATOR:
            return True
        name, grants = self._functions[key_id]
        resource = TABLE_BUCKET if right in RIGHTS_ON_THE_BUCKET else f"{TABLE_BUCKET}/table/*"
        if resource in grants.get(f"s3tables:{right}", ()):
            return True
        self.denied.append((name, right))
        return False


def key_id_of(function: dict) -> str:
    """How the emulator names a function's access key."""
    digest = hashlib.sha256(f"{function['FunctionArn']}:{function['Role']}".encode())
    return f"ASIA{digest.hexdigest()[:16].upper()}"


@pytest.fixture(scope="module")
def service(catalog_servers: Servers) -> S3Tables:
    return catalog_servers.s3_tables


@pytest.fixture(scope="module")
def stack(stack: Stack, service: S3Tables) -> Iterator[Stack]:
    on_s3_tables = stack.copy(
        "on-s3-tables",
        Tables="db.*",
        TableBucketArn=TABLE_BUCKET,
        CatalogProperties=f"s3tables.endpoint={service.url},s3.endpoint={service.url}",
        DataBucket="",
        DataPrefix="",
        MoreDataBuckets="",
    )
    yield on_s3_tables
    on_s3_tables.delete()


@pytest.fixture(scope="module")
def rights(stack: Stack) -> Rights:
    return Rights(stack)


@pytest.fixture(autouse=True)
def s3_tables(catalog_servers: Servers, rights: Rights, proxy, tmp_path) -> Iterator[Site]:
    rights.denied.clear()
    with open_site_on(catalog_servers, "s3tables", tmp_path) as site:
        catalog_servers.s3_tables.allows = rights.allow
        yield site
    assert rights.denied == []


def test_a_sweep_does_every_step_but_deletes_no_file_and_a_second_starts_nothing(
    stack, s3_tables, service, runs, operator
):
    stack.put("policy.toml", EVERY_STEP)
    plain, ordered = s3_tables.table("db.plain"), s3_tables.table("db.sorted")
    service.fields[s3_tables.table("db.of_aws", files=0).name] = {"type": "aws"}
    service.page_size = 2
    before = plain.objects() | ordered.objects()

    ended = runs.of_a_sweep()

    assert tables_of(ended) == [plain.name, ordered.name]
    assert [run.succeeded()["status"] for run in ended] == ["committed"] * 2
    for table in (plain, ordered):
        metadata = table.load().metadata
        assert (table.rows(), len(table.files())) == (table.written, 1)
        assert (len(metadata.snapshots), len(metadata.statistics), len(metadata.refs)) == (1, 1, 2)
    ids = ordered.load().scan().to_arrow()["id"].to_pylist()
    assert ids == sorted(ids, reverse=True)
    assert before.items() <= (plain.objects() | ordered.objects()).items()
    assert runs.of_a_sweep() == []

    statuses = by_table(operator("status").report)
    assert statuses.keys() == {plain.name, ordered.name}
    assert [it["last_run"]["files_compacted"] for it in statuses.values()] == [5, 5]


def test_the_services_retention_decides_which_snapshots_stay(stack, s3_tables, service):
    table = s3_tables.table("db.kept")
    service.maintenance[table.name] = retention("enabled", snapshots=3)

    stack.run({"table": table.name, "expire_older_than": "0s"}).succeeded()

    table.assert_compacted()
    assert len(table.load().snapshots()) == 3


def test_a_run_that_loses_to_an_overwrite_leaves_its_files_to_the_service(
    stack, s3_tables, service
):
    table = s3_tables.table("db.raced")
    service.on(COMMIT, first(table.overwrite), times=1)

    stack.run({"table": table.name}).succeeded()

    table.assert_not_compacted()
    assert any("/data/icepress-" in left for left in table.objects().keys() - table.reachable())


def test_doctor_finds_the_bucket_from_the_stacks_name(s3_tables, service, operator):
    ours, shared = s3_tables.table("db.ours", files=1), s3_tables.table("db.shared", files=1)
    service.maintenance[shared.name] = compaction("enabled")

    examined = by_table(operator("doctor", expect=1).report)

    assert {it["level"] for it in examined[ours.name]["findings"]} == {"ok"}
    assert findings(examined[shared.name], "optimizer", "problem")


def test_athena_is_refused(stack, s3_tables, athena):
    table = s3_tables.table("db.for_athena")

    cause = stack.run({"table": table.name, "engine": "athena"}).failed("Icepress.InvalidInput")

    assert "Glue" in cause
    assert athena.requests == []
