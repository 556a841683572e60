"""The encryption and the ACL that a property, or a REST catalog's answer, asks of each write."""

import pytest

from tests.support.catalogs.access import Keys, vend
from tests.support.catalogs.gateway import amend
from tests.support.catalogs.sites import Site, properties

pytestmark = pytest.mark.parametrize("rest", ["rest-on-s3"], indirect=True)

KEY = "arn:aws:kms:us-east-1:000000000000:key/00000000-0000-0000-0000-000000000000"
OTHER_KEY = "arn:aws:kms:us-east-1:000000000000:key/11111111-1111-1111-1111-111111111111"
WRITES = ("PutObject", "CreateMultipartUpload")
HEADERS = (
    "x-amz-server-side-encryption",
    "x-amz-server-side-encryption-aws-kms-key-id",
    "x-amz-acl",
)
# Settings, and the values of `HEADERS` that they call for.
CASES = {
    "s3": ({"s3.sse.type": "s3"}, ("AES256", None, None)),
    "kms": ({"s3.sse.type": "kms"}, ("aws:kms", None, None)),
    "kms with a key": ({"s3.sse.type": "kms", "s3.sse.key": KEY}, ("aws:kms", KEY, None)),
    "dsse-kms": ({"s3.sse.type": "dsse-kms", "s3.sse.key": KEY}, ("aws:kms:dsse", KEY, None)),
    "acl": ({"s3.acl": "bucket-owner-read"}, (None, None, "bucket-owner-read")),
}


def small_table(rest: Site, name: str = "db.t"):
    return rest.table(name, files=2, properties={"icepress.min-input-files": "2"})


def sent(rest: Site, table) -> set[tuple[str | None, ...]]:
    """The values of `HEADERS` in the writes to a table."""
    writes = rest.servers.aws_proxy.seen(*WRITES, key=table.folder)
    return {tuple(request.headers[name] for name in HEADERS) for request in writes}


def ask_for(rest: Site, source: str, settings: dict[str, str]) -> list[str]:
    """Has the catalog's answers ask for the settings, or else gives the flags that do."""
    if source == "property":
        return properties(settings)
    rest.servers.gateway.on("LoadTable", amend(lambda body: body.update(config=settings)))
    return []


@pytest.mark.parametrize("source", ["property", "answer"])
@pytest.mark.parametrize("case", CASES)
def test_every_write_carries_what_was_asked_for(rest, source, case):
    table, (settings, headers) = small_table(rest), CASES[case]
    seen = set()

    def take_the_headers(request, forward):
        """The emulator knows neither DSSE nor the default KMS key."""
        seen.add(tuple(request.headers[name] for name in HEADERS))
        for name in HEADERS:
            del request.headers[name]
        return forward()

    for operation in WRITES:
        rest.servers.aws_proxy.on(operation, take_the_headers, key=table.folder)

    rest("compact", table.name, *ask_for(rest, source, settings))

    assert seen == {headers}
    table.assert_compacted()


@pytest.mark.parametrize("source", ["property", "answer"])
def test_a_key_of_the_customers_own_is_refused_and_not_shown(rest, source):
    table, secret = small_table(rest), "c2VjcmV0LWtleQ=="
    flags = ask_for(rest, source, {"s3.sse.type": "custom", "s3.sse.key": secret})

    outcome = rest.run("compact", table.name, *flags, expect=None)

    assert outcome.report["status"] == "failed"
    assert "s3.sse.type" in outcome.report["message"]
    assert secret not in outcome.stdout + outcome.stderr
    assert sent(rest, table) == set()


def test_each_table_of_a_run_is_written_under_its_own_key(rest, gateway):
    tables = {name: small_table(rest, f"db.{name}") for name in ("a", "b", "c")}

    def under(key):
        def change(body):
            body["config"] = {"s3.sse.type": "kms", "s3.sse.key": key}

        return amend(change)

    gateway.on("LoadTable", under(KEY), key="/tables/a$")
    gateway.on("LoadTable", under(OTHER_KEY), key="/tables/b$")

    rest("maintain", "db.*")

    assert {name: sent(rest, table) for name, table in tables.items()} == {
        "a": {("aws:kms", KEY, None)},
        "b": {("aws:kms", OTHER_KEY, None)},
        "c": {(None, None, None)},
    }


def test_vended_keys_and_separate_steps_keep_the_tables_encryption(rest, gateway):
    table, (settings, headers) = small_table(rest), CASES["kms with a key"]
    keys = Keys(id="test", secret="test", token=None)

    def change(body):
        vend(body, keys.properties())
        body["config"] = settings

    gateway.on("LoadTable", amend(change))

    rest("plan", table.name, "--out", rest.root / "run")
    rest("rewrite", rest.root / "run")
    rest("commit", rest.root / "run")

    assert sent(rest, table) == {headers}
    table.assert_compacted()
