"""Both bindings on a catalog in PostgreSQL, and the settings that they pass on for storage."""

import pickle
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pytest
from py4j.protocol import Py4JJavaError
from pyiceberg.catalog.sql import SqlCatalog

from tests.support.bindings import java_build, jvm
from tests.support.bindings.python_package import icepress as icepress
from tests.support.catalogs.postgresql import OWNER, PASSWORD
from tests.support.catalogs.postgresql_proxy import PostgresqlProxy, Update
from tests.support.catalogs.sites import PostgresqlSite, Servers, open_site
from tests.support.java.jvm import javac

STORAGE = {
    "s3.endpoint": "s3",
    "gcs.service.host": "gcs",
    "adls.account-name": "account",
}
VENDED = {
    "s3.access-key-id": "key",
    "gcs.oauth2.token": "token",
    "gcs.oauth2.token-expires-at": "1",
    "adls.sas-token.account.dfs.core.windows.net": "signature",
    "adls.sas-token-expires-at-ms.account.dfs.core.windows.net": "1",
    "adls.token": "token",
}


@pytest.fixture
def site(
    request: pytest.FixtureRequest, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> Iterator[PostgresqlSite]:
    with open_site("postgresql", request.config, tmp_path) as opened:
        for name, value in opened.endpoints().items():
            monkeypatch.setenv(name, value)
        yield opened


@pytest.fixture(scope="module")
def view(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Any]:
    """The jar's package, in a JVM that has no JDBC driver."""
    home, jar = tmp_path_factory.mktemp("java"), java_build.jar()
    classes = javac(home / "classes", [jar], Path(__file__).parent / "java" / "Probes.java")
    env = Servers.of(request.config).postgresql.no_default_server()
    with jvm.started(home, [jar, classes], env) as started:
        yield started.view.io.icepress
        assert PASSWORD not in started.log.read_text()


def test_python_takes_each_uri_that_sqlalchemy_takes(icepress, site):
    table, database = site.table(files=1), site.database
    database.query(f'CREATE SCHEMA "Ice" AUTHORIZATION {OWNER}')
    database.query('ALTER TABLE iceberg_tables SET SCHEMA "Ice"')
    database.query('ALTER TABLE iceberg_namespace_properties SET SCHEMA "Ice"')
    database.query("""INSERT INTO "Ice".iceberg_tables VALUES ('other', 'db', 't')""")
    scheme, options = "postgresql+psycopg2", 'options=-c+search_path%3D"Ice"'
    # SQLAlchemy needs an escape only for the `@` and the `%`.
    user = database.server.new_role("a/b?c#d:e+f é@%")
    unescaped = database.uri(scheme, user).replace(PASSWORD, "a/b?c#d:e+f é%40%25")

    for uri in (f"{unescaped}?{options}", f"{database.socket_uri(scheme)}&{options}"):
        with closing(SqlCatalog("lake", uri=uri)) as catalog:
            assert icepress.inspect(catalog.load_table(table.name)).files == 1


def test_python_pickles_no_password_and_keeps_none_in_the_state_folder(icepress, site):
    table, state = site.table(), site.root / "state"

    plan = icepress.plan(table.name, catalog=site.address)
    results = [icepress.rewrite(chunk, catalog=site.catalog.properties) for chunk in plan.chunks]
    committed = icepress.commit(table.load(), plan, results, state=state)
    table.assert_compacted()
    maintained = icepress.maintain(table.load(), expire_older_than="0s", state=state)
    with pytest.raises(icepress.IcepressError) as raised:
        icepress.compact("db.missing", catalog=site.catalog)

    table.assert_clean()
    stored = [path.read_bytes() for path in state.rglob("*") if path.is_file()]
    pickled = pickle.dumps((plan, results, committed, maintained, raised.value))
    assert stored
    assert not any(PASSWORD.encode() in content for content in (pickled, *stored))


def test_python_obeys_a_pause_that_the_command_made_under_another_form_of_uri(icepress, site):
    table, state = site.table(), site.root / "state"
    jdbc_uri = site.database.jdbc_uri(user=OWNER, password=PASSWORD)
    site.at(jdbc_uri, "pause", table.name, "--state", state)

    report = icepress.compact(table.load(), state=state)

    assert report.status == "paused"
    assert PASSWORD not in report.message
    table.assert_not_compacted()


@pytest.mark.slow
def test_python_raises_an_unknown_outcome_for_an_update_that_is_lost(icepress, site):
    table = site.table()

    with closing(PostgresqlProxy(site.database.server.port)) as proxy:
        proxy.script = [Update.hang_up]
        with pytest.raises(icepress.UnknownOutcomeError) as raised:
            icepress.compact(table.name, catalog=site.database.uri(port=proxy.port))

    assert PASSWORD not in str(raised.value)
    table.assert_not_compacted()


def test_python_takes_each_clouds_settings_from_a_file_io_but_none_that_may_be_vended(icepress):
    file_io = {**STORAGE, **VENDED, "uri": "sqlite:///other.db", "jdbc.password": PASSWORD}

    assert icepress._catalogs.storage_properties(file_io, is_rest=False) == STORAGE | VENDED
    assert icepress._catalogs.storage_properties(file_io, is_rest=True) == STORAGE


def test_java_takes_a_jdbc_catalogs_properties_and_serializes_no_password(view, site):
    def sent(value: Any) -> Any:
        data = view.Probes.serialize(value)
        assert PASSWORD.encode() not in data
        return view.Probes.deserialize(data)

    table = site.table()
    icepress = view.Icepress.forCatalog(
        {
            "catalog-impl": "org.apache.iceberg.jdbc.JdbcCatalog",
            "uri": site.database.jdbc_uri(),
            "jdbc.user": OWNER,
            "jdbc.password": PASSWORD,
            "jdbc.schema-version": "V1",
        }
    )

    plan = sent(icepress.plan(table.name, {}))
    results = [sent(icepress.rewrite(sent(chunk))) for chunk in plan.chunks()]
    sent(icepress.commit(plan, results))
    with pytest.raises(Py4JJavaError) as caught:
        icepress.compact("db.missing", {})

    table.assert_compacted()
    assert sent(caught.value.java_exception).kind().name() == "NOT_FOUND"


def test_java_sends_workers_each_clouds_settings_and_nothing_of_a_sql_catalog(view, site):
    database, storage = site.database, {**STORAGE, **VENDED, "client.region": "region"}
    schemes = ("postgresql", "postgres", "postgresql+psycopg2", "PostgreSQL")

    for uri in (*map(database.uri, schemes), database.jdbc_uri(), "sqlite:///catalog.db"):
        catalog = {"uri": uri, "type": "jdbc", "jdbc.password": PASSWORD, **storage}
        assert dict(view.Probes.forWorkers(catalog)) == storage, uri
