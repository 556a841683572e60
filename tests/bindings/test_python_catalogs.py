"""The Python package finds a table, and its storage, with the settings of PyIceberg's catalog."""

import base64
import pickle

import boto3
import pytest
from pyiceberg.catalog.glue import GlueCatalog
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.catalog.rest.auth import AuthManager
from pyiceberg.catalog.sql import SqlCatalog

from tests.support.aws.proxy import Request
from tests.support.bindings.python_package import icepress as icepress
from tests.support.bindings.python_package import site as site
from tests.support.catalogs.access import (
    CLIENT_ID,
    CLIENT_SECRET,
    CREDENTIAL,
    Keys,
    OAuth,
    admit_only,
    vend,
)
from tests.support.catalogs.gateway import amend, error_reply, refuse
from tests.support.catalogs.sites import KINDS


def on(*kinds: str) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("site", kinds, indirect=True)


def is_pyicebergs(request: Request) -> bool:
    return request.headers.get("User-Agent", "").startswith("PyIceberg")


@on(*KINDS)
def test_a_table_is_compacted_on_its_own_catalog_and_refreshed(icepress, site):
    table = site.table()
    loaded = table.load()

    report = icepress.compact(loaded)

    assert isinstance(report, icepress.CompactionReport)
    assert (report.status, report.files_before, report.files_after) == ("committed", 5, 1)
    assert loaded.current_snapshot().snapshot_id == report.snapshot_id
    table.assert_compacted()


def test_one_of_two_catalogs_in_a_file_is_found_after_a_change_of_folder(
    icepress, site, monkeypatch
):
    namesake = site.table()
    monkeypatch.chdir(site.root)
    second = SqlCatalog("second", uri="sqlite+pysqlite:///catalog.db")
    second.create_namespace("db")
    table = second.create_table("db.t", namesake.load().schema(), f"file://{site.root}/second")
    monkeypatch.chdir(site.root / "home")

    assert icepress.inspect(table).files == 0
    second.close()


def test_a_catalog_that_icepress_cannot_open_is_unsupported(icepress):
    catalogs = {"in memory": SqlCatalog("a", uri="sqlite://"), "NoopCatalog": NoopCatalog("b")}

    for words, catalog in catalogs.items():
        with pytest.raises(icepress.IcepressError, match=words) as raised:
            icepress.compact("db.t", catalog=catalog)
        assert raised.value.kind == "unsupported"


def test_a_sqlite_catalog_in_wal_mode_is_refused_and_its_log_is_left_in_place(icepress, site):
    table = site.table(files=1)
    with site.catalog.engine.connect() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode=WAL")

    for where in ({"table": table.load()}, {"table": table.name, "catalog": site.address}):
        with pytest.raises(icepress.IcepressError, match="WAL mode") as raised:
            icepress.inspect(**where)
        assert raised.value.kind == "unsupported"
    table.append()

    assert site("inspect", table.name)["tables"][0]["files"] == 2


def test_a_missing_sqlite_file_is_not_found_and_not_made(icepress, tmp_path):
    with pytest.raises(icepress.IcepressError) as raised:
        icepress.inspect("db.t", catalog=f"sqlite:///{tmp_path}/absent.db")

    assert raised.value.kind == "not_found"
    assert not (tmp_path / "absent.db").exists()


def test_the_tables_own_properties_cannot_name_another_catalog(icepress, site):
    table = site.table(properties={"type": "rest", "uri": "sqlite:///absent.db", "name": "other"})

    assert icepress.compact(table.load()).status == "committed"


@on("glue")
def test_the_callers_own_glue_client_and_storage_keys_are_used_and_never_pickled(icepress, site):
    table, glue_keys, s3_keys = site.table(), Keys(), Keys()
    proxy = site.servers.aws_proxy
    admit_only(proxy, glue_keys, service="glue")
    admit_only(proxy, s3_keys)
    client = boto3.client(
        "glue",
        region_name="us-east-1",
        endpoint_url=proxy.url,
        aws_access_key_id=glue_keys.id,
        aws_secret_access_key=glue_keys.secret,
        aws_session_token=glue_keys.token,
    )
    catalog = GlueCatalog("own", client, **site.catalog.properties)
    loaded = catalog.load_table(table.name)
    # PyIceberg's side of the tests cannot sign, so only the table's FileIO goes by the proxy.
    storage = {"s3.endpoint": proxy.url, "s3.sse-kms-key-id": "key-1", **s3_keys.properties()}

    loaded.io.properties = storage
    plan = icepress.plan(loaded)
    results = [icepress.rewrite(chunk, catalog=storage) for chunk in plan.chunks]
    loaded.io.properties = storage
    icepress.commit(loaded, plan, results)

    table.assert_compacted()
    key_header = "x-amz-server-side-encryption-aws-kms-key-id"
    assert {request.headers[key_header] for request in proxy.seen("PutObject")} == {"key-1"}
    pickled = pickle.dumps((plan, results))
    for keys in (glue_keys, s3_keys):
        assert keys.secret.encode() not in pickled
        assert keys.token.encode() not in pickled


@on("rest-on-s3")
def test_a_worker_signs_in_and_gets_vended_keys_from_the_catalogs_properties(icepress, site):
    table, keys, gateway = site.table(), Keys(), site.servers.gateway
    gateway.gate = oauth = OAuth()
    admit_only(site.servers.aws_proxy, keys)

    def vend_to_icepress(request, forward):
        config = {**keys.vended(), "s3.endpoint": site.servers.aws_proxy.url}
        change = amend(lambda body: vend(body, config))
        return forward() if is_pyicebergs(request) else change(request, forward)

    gateway.on("LoadTable", vend_to_icepress)
    signing_in = {"credential": CREDENTIAL, "oauth2-server-uri": f"{gateway.url}/tokens"}
    catalog = RestCatalog("rest", **site.catalog.properties | signing_in | {"uri": gateway.url})
    loaded = catalog.load_table(table.name)

    plan = icepress.plan(loaded)
    results = [icepress.rewrite(chunk, catalog=catalog.properties) for chunk in plan.chunks]
    icepress.commit(loaded, plan, results)

    table.assert_compacted()
    pickled = pickle.dumps((plan, results))
    for secret in (CLIENT_SECRET, keys.secret, keys.token, *oauth.issued):
        assert secret.encode() not in pickled


class Custom(AuthManager):
    def auth_header(self) -> str:
        return "Custom 42"


@on("rest")
@pytest.mark.parametrize(
    ("auth", "header"),
    [
        ({"type": "noop"}, None),
        (
            {"type": "basic", "basic": {"username": "a", "password": "b"}},
            f"Basic {base64.b64encode(b'a:b').decode()}",
        ),
        ({"type": "custom", "impl": f"{__name__}.Custom"}, "Custom 42"),
    ],
    ids=["noop", "basic", "custom"],
)
def test_pyicebergs_auth_setting_wins_over_a_token(icepress, site, auth, header):
    table, gateway = site.table(files=1), site.servers.gateway
    gateway.gate = lambda it: None if it.headers["Authorization"] == header else error_reply(401)
    catalog = RestCatalog("rest", uri=gateway.url, auth=auth, token="unused")

    assert icepress.inspect(table.name, catalog=catalog).files == 1


@on("rest")
def test_pyicebergs_oauth2_setting_becomes_client_credentials(icepress, site):
    table, gateway = site.table(files=1), site.servers.gateway
    gateway.gate = OAuth()
    client = {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}
    auth = {"type": "oauth2", "oauth2": {**client, "token_url": f"{gateway.url}/own/tokens"}}

    assert icepress.inspect(table.name, catalog={"uri": gateway.url, "auth": auth}).files == 1
    assert [request.target for request in gateway.seen("GetToken")] == ["/own/tokens"]


@on("rest")
def test_an_unanswered_commit_is_an_unknown_outcome_error_and_no_conflict(icepress, site):
    table = site.table()
    site.servers.gateway.on("CommitTable", refuse(503))

    with pytest.raises(icepress.UnknownOutcomeError) as raised:
        icepress.compact(table.name, catalog=site.address)

    assert not isinstance(raised.value, icepress.ConflictError)
    assert raised.value.report.status == "unknown"
    table.assert_not_compacted()
