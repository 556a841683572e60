"""A catalog in PostgreSQL that Java's JDBC catalog and PyIceberg make, and write to meanwhile."""

import json
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any

import pyarrow as pa
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.exceptions import CommitFailedException

from tests.support.aws.emulator import wait_for
from tests.support.catalogs.postgresql import OWNER, PASSWORD
from tests.support.catalogs.postgresql_proxy import PostgresqlProxy
from tests.support.catalogs.sites import PostgresqlSite, properties
from tests.support.java.schemas import to_json
from tests.support.ownership import FREE_EVERYTHING
from tests.support.reports import by_table

LOGIN = {"jdbc.user": OWNER, "jdbc.password": PASSWORD}
PATIENT = {"commit.retry.num-retries": "1000", "commit.retry.min-wait-ms": "10"}
COLUMNS = "SELECT column_name FROM information_schema.columns WHERE table_name = 'iceberg_tables'"


class JdbcCatalog:
    """Java's catalog, with a table `db.t`. Java creates the database's tables, in this version."""

    def __init__(self, site: PostgresqlSite, jvm: Any, version: str) -> None:
        self._jvm = jvm
        iceberg = jvm.org.apache.iceberg
        self._identifier = iceberg.catalog.TableIdentifier.parse
        self._schema = iceberg.SchemaParser.fromJson(json.dumps(to_json({"id": "long"})))
        hadoop = jvm.org.apache.hadoop.conf.Configuration(False)
        hadoop.set("fs.file.impl", "Catalogs$PlainFileSystem")
        settings = {
            "uri": site.database.jdbc_uri(),
            "warehouse": f"file://{site.root}/java",
            "jdbc.schema-version": version,
        }

        site.database.query("DROP TABLE iceberg_tables, iceberg_namespace_properties")
        self.catalog = iceberg.jdbc.JdbcCatalog()
        self.catalog.setConf(hadoop)
        self.catalog.initialize("lake", settings | LOGIN)
        self.catalog.createNamespace(self._identifier("db.t").namespace())
        builder = self.catalog.buildTable(self._identifier("db.t"), self._schema)
        builder.withProperties(PATIENT).create()

    def load(self) -> Any:
        return self.catalog.loadTable(self._identifier("db.t"))

    def append(self, id_: int) -> None:
        self._jvm.Change(self.load(), "main").insert(json.dumps([{"id": id_}]), []).commit()

    def ids(self) -> list[int]:
        table = self.load()
        rows = self._jvm.Reader(table, table.currentSnapshot().snapshotId()).rows()
        return sorted(row["id"] for row in json.loads(rows))

    def create_view(self, name: str) -> None:
        identifier = self._identifier(name)
        view = self.catalog.buildView(identifier).withSchema(self._schema)
        view.withDefaultNamespace(identifier.namespace()).withQuery("spark", "SELECT 1").create()

    def close(self) -> None:
        self.catalog.close()


@contextmanager
def appending(append: Callable[[int], None], first_id: int) -> Iterator[Callable[[], list[int]]]:
    """Appends one id after another in a thread. It gives a way to ask for those committed."""
    ids, over = [], threading.Event()

    def work() -> None:
        while not over.wait(0.05):
            append(first_id + len(ids))
            ids.append(first_id + len(ids))

    def committed() -> list[int]:
        if working.done():
            working.result()
        return list(ids)

    with ThreadPoolExecutor() as pool:
        working = pool.submit(work)
        try:
            yield committed
        finally:
            over.set()


def append_with(catalog: SqlCatalog, id_: int) -> None:
    while True:
        try:
            catalog.load_table("db.t").append(pa.table({"id": [id_]}))
        except CommitFailedException:
            continue
        return


@pytest.mark.parametrize("version", ["V0", "V1"])
def test_javas_table_is_maintained_with_javas_settings_in_either_schema(postgresql, java, version):
    database = postgresql.database
    with closing(JdbcCatalog(postgresql, java.jvm, version)) as jdbc:
        for id_ in range(5):
            jdbc.append(id_)
        columns = database.query(COLUMNS)
        assert (("iceberg_type",) in columns) == (version == "V1")

        postgresql.at(database.jdbc_uri(), "maintain", "*", *FREE_EVERYTHING, *properties(LOGIN))

        assert jdbc.load().currentSnapshot().summary()["total-data-files"] == "1"
        assert len(jdbc.load().history()) == 1
        jdbc.append(5)
        assert jdbc.ids() == list(range(6))
        assert database.query(COLUMNS) == columns


def test_a_view_is_no_table_and_no_obstacle(postgresql, java):
    views = "SELECT * FROM iceberg_tables WHERE iceberg_type = 'VIEW'"
    with closing(JdbcCatalog(postgresql, java.jvm, "V1")) as jdbc:
        jdbc.append(0)
        jdbc.create_view("db.v")
    before = postgresql.database.query(views)

    assert set(by_table(postgresql("maintain", "*", *FREE_EVERYTHING))) == {"db.t"}
    (failure,) = postgresql("compact", "db.v", expect=1)["failures"]

    assert (failure["kind"], "view" in failure["message"]) == ("not_found", True)
    assert postgresql.database.query(views) == before != []


def test_a_schema_that_pyiceberg_upgrades_during_a_run_does_no_harm(postgresql):
    table, database = postgresql.table(), postgresql.database
    database.query("ALTER TABLE iceberg_tables DROP COLUMN iceberg_type")

    def upgrade_first(update) -> None:
        SqlCatalog("lake", uri=database.uri("postgresql+psycopg2"), schema_version="v1").close()
        update.forward()

    with closing(PostgresqlProxy(database.server.port)) as proxy:
        proxy.script = [upgrade_first]
        postgresql.at(database.uri(port=proxy.port), "maintain", table.name, *FREE_EVERYTHING)

    assert database.query("SELECT iceberg_type FROM iceberg_tables") == [(None,)]
    assert len(table.files()) == 1
    table.assert_clean()


@pytest.mark.parametrize("version", ["V0", "V1"])
def test_every_row_is_kept_while_java_and_pyiceberg_append(postgresql, java, version):
    uri = postgresql.database.uri("postgresql+psycopg2")
    with (
        closing(JdbcCatalog(postgresql, java.jvm, version)) as jdbc,
        closing(SqlCatalog("lake", uri=uri)) as pyiceberg,
    ):
        with (
            appending(jdbc.append, 0) as by_java,
            appending(lambda id_: append_with(pyiceberg, id_), 1_000_000) as by_pyiceberg,
        ):
            for _ in range(3):
                java_before, pyiceberg_before = len(by_java()), len(by_pyiceberg())
                wait_for(lambda before=java_before: len(by_java()) > before)
                wait_for(lambda before=pyiceberg_before: len(by_pyiceberg()) > before)
                postgresql("maintain", "db.t", "--rewrite-all")

        written = by_java() + by_pyiceberg()
        summaries = [snapshot.summary for snapshot in pyiceberg.load_table("db.t").snapshots()]
        assert sum(it.operation.value == "append" for it in summaries) == len(written)
        assert sum(int(it["deleted-data-files"] or 0) > 0 for it in summaries) == 3

        postgresql("maintain", "db.t", *FREE_EVERYTHING)

        assert jdbc.ids() == written
        assert sorted(pyiceberg.load_table("db.t").scan().to_arrow()["id"].to_pylist()) == written
