"""Signing in to a REST catalog: OAuth2, bearer tokens and SigV4."""

import time

import pytest

from tests.catalogs.keeping import with_dead_files
from tests.support.aws.proxy import after
from tests.support.catalogs.access import CREDENTIAL, Keys, OAuth, bearer, form
from tests.support.catalogs.gateway import error_reply
from tests.support.catalogs.sites import properties
from tests.support.ownership import CHANGES

SIGNED_IN = {"ICEPRESS_CATALOG_CREDENTIAL": CREDENTIAL}


def test_client_credentials_are_exchanged_for_one_token_that_serves_the_whole_run(rest, gateway):
    table = rest.table()
    gateway.gate = OAuth()

    rest("compact", table.name, env=SIGNED_IN)

    (exchange,) = gateway.seen("GetToken")
    assert (exchange.target, form(exchange)["scope"]) == ("/v1/oauth/tokens", "catalog")
    table.assert_compacted()


def test_the_token_can_come_from_another_address_for_another_scope(rest, gateway):
    table = rest.table(files=0)
    gateway.gate = OAuth()
    wishes = {"scope": "PRINCIPAL_ROLE:ALL", "audience": "lake", "resource": "urn:lake"}
    address = {"credential": CREDENTIAL, "oauth2-server-uri": f"{gateway.url}/realm/tokens"}

    rest("compact", table.name, *properties(wishes | address))

    (exchange,) = gateway.seen("GetToken")
    assert exchange.target == "/realm/tokens"
    assert wishes.items() <= form(exchange).items()


def test_a_token_that_expires_mid_run_is_renewed_without_a_refusal(rest, gateway):
    table = rest.table()
    gateway.gate = oauth = OAuth(first_lifetime=1)
    gateway.on("LoadTable", after(lambda: time.sleep(1.1)), times=1)

    rest("compact", table.name, env=SIGNED_IN)

    _, renewed = oauth.issued
    assert [bearer(request) for request in gateway.seen("CommitTable")] == [renewed]
    table.assert_compacted()


@pytest.mark.parametrize(
    ("operation", "place"),
    [("ListNamespaces", "/namespaces"), ("ListTables", "/other/"), ("LoadTable", "/twin")],
)
def test_nothing_is_deleted_if_no_token_can_be_had_to_ask_about_a_neighbour(
    rest, gateway, operation, place
):
    """The neighbour is the same table, and the next request would get a token again."""
    table = with_dead_files(rest)
    rest.table("other.t", files=0)
    rest.catalog.register_table("other.twin", table.load().metadata_location)
    before = table.objects()
    oauth = OAuth()
    refusals = [error_reply(401, "who?")]

    def gate(request):
        if request.operation == operation and place in request.target and not oauth.revoked:
            oauth.revoke_all()
        if request.operation == "GetToken" and oauth.revoked and refusals:
            return refusals.pop()
        return oauth(request)

    gateway.gate = gate

    report = rest("expire", table.name, *CHANGES["expire"], env=SIGNED_IN, expect=1)

    assert "cannot get an OAuth2 token" in report["message"]
    assert (table.objects(), gateway.seen("CommitTable")) == (before, [])


@pytest.mark.parametrize("status", [401, 419])
def test_a_token_that_is_refused_at_the_commit_is_renewed(rest, gateway, status):
    table = rest.table()
    oauth = OAuth(refusal=status)

    def gate(request):
        if request.operation == "CommitTable" and not oauth.revoked:
            oauth.revoke_all()
        return oauth(request)

    gateway.gate = gate

    rest("compact", table.name, env=SIGNED_IN)

    assert [bearer(request) for request in gateway.seen("CommitTable")] == oauth.issued
    table.assert_compacted()


def test_a_wrong_secret_is_denied_and_not_tried_again_and_again(rest, gateway):
    gateway.gate = OAuth()

    report = rest("compact", "db.t", *properties({"credential": "maintenance:wrong"}), expect=1)

    assert report["failures"][0]["kind"] == "access_denied"
    assert "invalid_client" in report["message"]
    assert len(gateway.requests) == 1


def test_a_bearer_token_is_sent_as_it_is_and_never_exchanged(rest, gateway):
    table = rest.table()
    gateway.gate = oauth = OAuth()
    signed_in = {"ICEPRESS_CATALOG_TOKEN": oauth.issue()}

    rest("compact", table.name, env=signed_in)
    oauth.revoke_all()
    (failure,) = rest("compact", table.name, env=signed_in, expect=1)["failures"]

    assert failure["kind"] == "access_denied"
    assert gateway.seen("GetToken") == []
    table.assert_compacted()


@pytest.mark.parametrize(
    ("settings", "service", "region"),
    [
        ({"rest.sigv4-enabled": "true"}, "execute-api", "us-east-1"),
        (
            {
                "rest.auth.type": "sigv4",
                "rest.signing-name": "glue",
                "rest.signing-region": "eu-west-1",
            },
            "glue",
            "eu-west-1",
        ),
        ({"rest.signing-name": "glue"}, "glue", "us-east-1"),
        ({"rest.signing-name": "s3tables"}, "s3tables", "us-east-1"),
    ],
    ids=["defaults", "glue", "the name glue alone", "the name s3tables alone"],
)
def test_every_request_has_the_signature_that_botocore_gives_it(
    rest, gateway, settings, service, region
):
    # The names and the warehouse need escaping, in the path and in the query.
    table, keys = rest.table("a.é.t"), Keys()
    gateway.gate = lambda it: None if keys.signed(it, service, region) else error_reply(403)
    variables = {
        "AWS_ACCESS_KEY_ID": keys.id,
        "AWS_SECRET_ACCESS_KEY": keys.secret,
        "AWS_SESSION_TOKEN": keys.token,
    }
    flags = properties({**settings, "warehouse": "123456789012:catalog/a b", "rest-page-size": 1})

    rest("maintain", "*", *flags, env=variables)

    table.assert_compacted()
    assert all(keys.signed(request, service, region) for request in gateway.requests)
    rest("compact", table.name, *flags, env=variables | {"AWS_SECRET_ACCESS_KEY": "x"}, expect=1)


@pytest.mark.parametrize(
    "settings",
    [{"rest.signing-name": "glue", "rest.sigv4-enabled": "false"}, {"rest.signing-name": "other"}],
    ids=["switched off", "another name"],
)
def test_a_signing_name_does_not_always_turn_signing_on(rest, gateway, settings):
    table = rest.table(files=0)

    rest("compact", table.name, *properties(settings))

    assert {request.headers["Authorization"] for request in gateway.requests} == {None}
