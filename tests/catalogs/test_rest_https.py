"""A REST catalog and an S3 whose certificates a private authority has signed."""

from collections.abc import Iterator
from contextlib import closing

import pytest

from tests.catalogs.keeping import with_dead_files
from tests.support.aws.proxy import Reply
from tests.support.catalogs.access import OAuth
from tests.support.catalogs.https import Authority, HttpsFront
from tests.support.catalogs.sites import properties
from tests.support.ownership import CHANGES

on_s3 = pytest.mark.parametrize("rest", ["rest-on-s3"], indirect=True)


@pytest.fixture(scope="module")
def authority(tmp_path_factory: pytest.TempPathFactory) -> Authority:
    return Authority(tmp_path_factory.mktemp("ours"))


@pytest.fixture(scope="module")
def stranger(tmp_path_factory: pytest.TempPathFactory) -> Authority:
    """An authority that has signed for neither server."""
    return Authority(tmp_path_factory.mktemp("stranger"))


@pytest.fixture
def catalog(gateway, authority) -> Iterator[HttpsFront]:
    with closing(HttpsFront(gateway.url, authority)) as front:
        yield front


@pytest.fixture
def s3(rest, authority) -> Iterator[HttpsFront]:
    with closing(HttpsFront(rest.servers.aws_proxy.url, authority)) as front:
        yield front


def trusting(bundle) -> list[str]:
    return properties({"ssl.cabundle": bundle})


@on_s3
@pytest.mark.parametrize("setting", ["ssl.cabundle", "ssl.ca-certificates", "AWS_CA_BUNDLE"])
def test_each_setting_makes_the_catalog_and_s3_trusted(
    rest, gateway, catalog, s3, authority, stranger, setting
):
    table, both = rest.table(), rest.root / "both.pem"
    both.write_text(stranger.bundle.read_text() + authority.bundle.read_text())
    # A property wins over the variable.
    variable = both if setting == "AWS_CA_BUNDLE" else stranger.bundle
    given = {"ssl.cabundle": both, "ssl.ca-certificates": both.read_text()}
    settings = {setting: given[setting]} if setting in given else {}
    flags = ["--catalog", catalog.url, *properties({"s3.endpoint": s3.url, **settings})]

    rest("compact", table.name, *flags, env={"AWS_CA_BUNDLE": str(variable)})

    table.assert_compacted()
    assert len(catalog.requests) == len(gateway.requests)
    assert len(s3.requests) == len(rest.servers.aws_proxy.requests)


@pytest.mark.parametrize("trusted", ["nobody", "a stranger"])
def test_a_catalog_that_is_not_trusted_is_tried_once(rest, catalog, stranger, trusted):
    flags = trusting(stranger.bundle) if trusted == "a stranger" else []

    report = rest("compact", "db.t", "--catalog", catalog.url, *flags, expect=1)

    assert "ssl.cabundle" in report["message"]
    assert (catalog.connections, catalog.requests) == (1, [])


@on_s3
def test_an_s3_that_is_not_trusted_is_tried_once(rest, s3):
    table = rest.table(files=0)
    flags = properties({"s3.endpoint": s3.url})

    # `compact` would read the table a second time, to record its failure.
    report = rest("plan", table.name, "--out", rest.root / "run", *flags, expect=1)

    assert "ssl.cabundle" in report["message"]
    assert (s3.connections, s3.requests) == (1, [])


@pytest.mark.parametrize("command", ["expire", "orphans"])
@pytest.mark.parametrize("operation", ["LoadTable", "ListTables"])
def test_nothing_is_deleted_if_only_a_neighbour_meets_an_untrusted_server(
    rest, gateway, catalog, command, operation
):
    """So it may be with one bad server behind a balancer. The neighbour is the same table."""
    table = with_dead_files(rest)
    rest.table("other.t", files=0)
    rest.catalog.register_table("other.twin", table.load().metadata_location)
    before = table.objects()

    def to_the_untrusted_server(request, _forward):
        return Reply(307, {"Location": catalog.url + request.target}, b"")

    gateway.on(operation, to_the_untrusted_server, key="/other/tables")

    report = rest(command, table.name, *CHANGES[command], expect=1)

    assert "ssl.cabundle" in report["message"]
    assert (table.objects(), gateway.seen("CommitTable")) == (before, [])


@pytest.mark.parametrize("content", [None, "no certificate"], ids=["missing", "not PEM"])
def test_a_bundle_that_cannot_be_used_is_named_before_any_request(rest, catalog, content):
    bundle = rest.root / "bundle.pem"
    if content:
        bundle.write_text(content)

    report = rest("compact", "db.t", "--catalog", catalog.url, *trusting(bundle), expect=None)

    assert report["status"] == "failed"
    assert str(bundle) in report["message"]
    assert "ssl.cabundle" in report["message"]
    assert catalog.connections == 0


def test_a_redirect_from_http_to_https_takes_the_token_along(rest, gateway, catalog, authority):
    table, oauth = rest.table(), OAuth()

    def https_only(request):
        if request.headers["Host"] in catalog.url:
            return oauth(request)
        return Reply(308, {"Location": catalog.url + request.target}, b"")

    gateway.gate = https_only
    signed_in = {"ICEPRESS_CATALOG_TOKEN": oauth.issue()}

    rest("compact", table.name, *trusting(authority.bundle), env=signed_in)

    table.assert_compacted()


def test_a_redirect_from_https_to_http_is_not_followed(rest, gateway, catalog, authority):
    gateway.gate = lambda request: Reply(307, {"Location": gateway.url + request.target}, b"")
    flags = ["--catalog", catalog.url, *trusting(authority.bundle)]

    report = rest("compact", "db.t", *flags, expect=1)

    assert gateway.url in report["message"]
    assert len(gateway.requests) == len(catalog.requests) == 1
