"""A catalog of each kind, with tables that PyIceberg writes and reads.

The tables of Glue and S3 Tables are on the emulator's S3, and those of SeaweedFS on its own. The
others are on disk, unless a test asks for S3.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4

import pytest
from pyiceberg.catalog import Catalog
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.catalog.sql import SqlCatalog

from tests.support.aws.emulator import REGION, Emulator
from tests.support.aws.proxy import Proxy
from tests.support.aws.tables import BUCKET, SCHEMA, Lake, Table
from tests.support.catalogs.gateway import Gateway
from tests.support.catalogs.postgresql import Database, Postgresql
from tests.support.catalogs.s3_tables import TABLE_BUCKET, S3Tables
from tests.support.catalogs.seaweed import Seaweed
from tests.support.cli import Icepress, Outcome, Running
from tests.support.disk import sizes
from tests.support.paths import local_path
from tests.support.rest_server import rest_server
from tests.support.warehouse import Warehouse

KINDS = ("sqlite", "postgresql", "glue", "rest")


class Servers:
    """The emulator and the catalogs' servers. Each starts when it is first needed."""

    _KEY = pytest.StashKey["Servers"]()

    @classmethod
    def of(cls, config: pytest.Config) -> "Servers":
        """Those of this run. A session fixture would start them anew for each folder of tests."""
        if cls._KEY not in config.stash:
            config.stash[cls._KEY] = servers = cls()
            config.add_cleanup(servers.close)
        return config.stash[cls._KEY]

    def __init__(self, aws: Lake | None = None) -> None:
        """`aws` is an emulator that runs already, such as the one that a stack is deployed on."""
        self._running_aws = aws
        self._open = ExitStack()
        self._folder = Path(self._open.enter_context(TemporaryDirectory(prefix="icepress-")))

    def close(self) -> None:
        self._open.close()

    @cached_property
    def aws(self) -> Lake:
        if self._running_aws:
            return self._running_aws
        emulator = Emulator(self._folder)
        emulator.start({})
        self._open.callback(emulator.stop)
        return Lake(emulator)

    @cached_property
    def aws_proxy(self) -> Proxy:
        return self._open.enter_context(closing(Proxy(self.aws.emulator.port)))

    @cached_property
    def warehouse(self) -> Warehouse:
        """What the REST server keeps its tables in."""
        return self._open.enter_context(closing(Warehouse(self._folder / "rest")))

    @cached_property
    def rest_url(self) -> str:
        storage = {
            "io-impl": "org.apache.iceberg.io.ResolvingFileIO",
            "s3.endpoint": self.aws.emulator.url,
            "s3.path-style-access": "true",
        }
        return self._open.enter_context(rest_server(self.warehouse, storage))

    @cached_property
    def gateway(self) -> Gateway:
        port = int(self.rest_url.rpartition(":")[2])
        return self._open.enter_context(closing(Gateway(port)))

    @cached_property
    def postgresql(self) -> Postgresql:
        return self._open.enter_context(closing(Postgresql()))

    @cached_property
    def seaweed(self) -> Seaweed:
        # PyIceberg reaches it through boto3 and PyArrow, which read this process's environment.
        patch = self._open.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        seaweed = Seaweed(self._folder / "seaweed")
        seaweed.launch()
        self._open.callback(seaweed.stop)
        seaweed.make_table_bucket()
        return seaweed

    @cached_property
    def s3_tables(self) -> S3Tables:
        return self._open.enter_context(closing(S3Tables(self.aws, self._folder)))


class Site:
    """A catalog, as PyIceberg and the command line see it. Only the latter goes through proxies."""

    def __init__(
        self, catalog: Catalog, address: str, root: Path, servers: Servers, *flags: str
    ) -> None:
        self.catalog = catalog
        self.address = address
        self.root = root
        self.servers = servers
        self.is_on_s3 = False
        self._icepress = Icepress(root / "home", "--catalog", address, "--json", *flags)
        self._namespaces: set[str] = set()

    @property
    def emulator(self) -> Emulator:
        return self.servers.aws.emulator

    def endpoints(self) -> dict[str, str]:
        """The variables that lead the command line to this site's AWS."""
        return {"AWS_ENDPOINT_URL": self.servers.aws_proxy.url} if self.is_on_s3 else {}

    def start(self, *arguments: object, env: Mapping[str, str] | None = None) -> Running:
        return self._icepress.start(*arguments, env={**self.endpoints(), **(env or {})})

    def run(
        self, *arguments: object, expect: int | None = 0, env: Mapping[str, str] | None = None
    ) -> Outcome:
        return self.start(*arguments, env=env).wait(expect)

    def __call__(self, *arguments: object, **others: Any) -> dict[str, Any]:
        """Runs the command line, and gives its report."""
        return self.run(*arguments, **others).report

    def table(
        self,
        name: str = "db.t",
        files: int = 5,
        regions: tuple[str, ...] = (),
        folder: str | None = None,
        properties: Mapping[str, str] | None = None,
    ) -> Table:
        """A table with a snapshot for each of `files`. With `regions`, it is partitioned."""
        namespace, _, last = name.rpartition(".")
        if namespace not in self._namespaces:
            self.catalog.create_namespace_if_not_exists(namespace)
            self._namespaces.add(namespace)
        table, location = self._place(namespace, last, folder)
        created = self.catalog.create_table(
            name, SCHEMA, location, properties={**(properties or {})}
        )
        if regions:
            with created.update_spec() as spec:
                spec.add_identity("region")
        table.append(files, regions or ("eu",))
        return table

    def _place(self, namespace: str, name: str, folder: str | None) -> tuple[Table, str]:
        """A table that is about to be created, and its location."""
        if self.is_on_s3:
            folder = folder or f"{uuid4()}/"
            return S3Table(self, name, folder, namespace), f"s3://{BUCKET}/{folder}"
        folder = folder or f"file://{self.root}/{uuid4()}/"
        return LocalTable(self, name, folder, namespace), folder

    def clear(self) -> None:
        for namespace in self._namespaces:
            for identifier in self.catalog.list_tables(namespace):
                self.catalog.drop_table(identifier)
        for namespace in sorted(self._namespaces - {"db"}, reverse=True):
            if self.catalog.namespace_exists(namespace):
                self.catalog.drop_namespace(namespace)


class PostgresqlSite(Site):
    def __init__(self, database: Database, root: Path, servers: Servers, is_on_s3: bool) -> None:
        self.database = database
        storage = servers.aws.catalog.properties if is_on_s3 else {}
        catalog = SqlCatalog("lake", uri=database.uri("postgresql+psycopg2"), **storage)
        super().__init__(catalog, database.uri(), root, servers)
        self.is_on_s3 = is_on_s3

    def endpoints(self) -> dict[str, str]:
        return {**super().endpoints(), **self.database.server.no_default_server()}

    def at(
        self,
        address: str,
        *arguments: object,
        expect: int | None = 0,
        env: Mapping[str, str] | None = None,
    ) -> Outcome:
        """Runs the command line with another `--catalog`."""
        icepress = Icepress(self.root / "home", "--catalog", address, "--json")
        return icepress(*arguments, expect=expect, env={**self.endpoints(), **(env or {})})


class SeaweedSite(Site):
    def __init__(self, root: Path, servers: Servers) -> None:
        seaweed, settings = servers.seaweed, dict(Seaweed.CATALOG_PROPERTIES)
        for_pyiceberg = {
            "client.access-key-id": "test",
            "client.secret-access-key": "test",
            "client.region": REGION,
            "py-io-impl": "pyiceberg.io.pyarrow.PyArrowFileIO",
            "s3.endpoint": seaweed.url,
            "s3.resolve-region": "false",
        }
        catalog = RestCatalog("seaweed", uri=seaweed.catalog_url, **settings, **for_pyiceberg)
        super().__init__(catalog, seaweed.catalog_url, root, servers, *properties(settings))
        self.is_on_s3 = True

    @property
    def emulator(self) -> Emulator:
        return self.servers.seaweed

    def endpoints(self) -> dict[str, str]:
        return {"AWS_ENDPOINT_URL": self.emulator.url}

    def _place(self, namespace: str, name: str, folder: str | None) -> tuple[Table, str]:
        # Its bucket takes a table's files only two folders down.
        return super()._place(namespace, name, folder or f"{namespace}/{name}/")


class S3TablesSite(Site):
    def __init__(self, root: Path, servers: Servers) -> None:
        self.service = servers.s3_tables
        super().__init__(self.service.catalog, TABLE_BUCKET, root, servers)
        self.is_on_s3 = True

    def endpoints(self) -> dict[str, str]:
        return dict.fromkeys(("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL_S3TABLES"), self.service.url)

    def _place(self, namespace: str, name: str, folder: str | None) -> tuple[Table, str]:
        assert folder is None, "the service chooses a table's location"
        location = self.service.new_location()
        return BucketTable(self, name, f"{location}/", namespace), location


class S3Table(Table):
    def load(self) -> Any:
        # By its dotted name, since the namespace may have several levels.
        return self._lake.catalog.load_table(self.name)

    def drop(self) -> None:
        self._lake.catalog.drop_table(self.name)


class LocalTable(S3Table):
    """Where the other gives a key, this gives a whole location."""

    def objects(self) -> dict[str, str]:
        found = sizes(local_path(self.folder))
        return {f"file://{path}": str(size) for path, size in found.items()}

    def reachable(self) -> set[str]:
        # Java spells the metadata files that it writes with one slash.
        return {f"file://{local_path(location)}" for location in super().reachable()}

    def put(self, *names: str) -> set[str]:
        locations = {self.folder + name for name in names}
        for path in map(local_path, locations):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("stray")
        return locations

    @contextmanager
    def edit_metadata(self) -> Iterator[dict[str, Any]]:
        path = local_path(self.load().metadata_location)
        metadata = json.loads(path.read_text())
        yield metadata
        path.write_text(json.dumps(metadata))


class BucketTable(S3Table):
    """A table that has a bucket to itself. It gives whole locations, as `LocalTable` does."""

    @property
    def bucket(self) -> str:
        return urlsplit(self.folder).netloc

    def objects(self) -> dict[str, str]:
        found = self._lake.emulator.objects(self.bucket)
        return {self.folder + key: etag for key, etag in found.items()}

    def put(self, *names: str) -> set[str]:
        for name in names:
            self._lake.emulator.client("s3").put_object(Bucket=self.bucket, Key=name, Body=b"stray")
        return {self.folder + name for name in names}

    @contextmanager
    def edit_metadata(self) -> Iterator[dict[str, Any]]:
        s3 = self._lake.emulator.client("s3")
        key = self.load().metadata_location.removeprefix(self.folder)
        metadata = json.load(s3.get_object(Bucket=self.bucket, Key=key)["Body"])
        yield metadata
        s3.put_object(Bucket=self.bucket, Key=key, Body=json.dumps(metadata))


def open_site(kind: str, config: pytest.Config, root: Path) -> AbstractContextManager[Site]:
    """An empty catalog.

    `kind` is one of `KINDS`, or `postgresql-on-s3`, `rest-on-s3`, `seaweedfs` or `s3tables`.
    """
    return open_site_on(Servers.of(config), kind, root)


@contextmanager
def open_site_on(servers: Servers, kind: str, root: Path) -> Iterator[Site]:
    if kind == "sqlite":
        with closing(Warehouse(root)) as warehouse:
            yield Site(warehouse.catalog, warehouse.uri, root, servers)
        return
    if kind in ("postgresql", "postgresql-on-s3"):
        with _postgresql_site(servers, root, is_on_s3=kind != "postgresql") as opened:
            yield opened
        return
    site = _served_site(servers, kind, root)
    try:
        yield site
    finally:
        site.clear()
    if isinstance(site, S3TablesSite):
        assert not site.service.refused, site.service.refused


@contextmanager
def _postgresql_site(servers: Servers, root: Path, is_on_s3: bool) -> Iterator[Site]:
    if is_on_s3:
        servers.aws_proxy.reset()
    with servers.postgresql.database() as database:
        site = PostgresqlSite(database, root, servers, is_on_s3)
        with closing(site.catalog):
            yield site


def _served_site(servers: Servers, kind: str, root: Path) -> Site:
    if kind == "seaweedfs":
        return SeaweedSite(root, servers)
    if kind == "s3tables":
        servers.s3_tables.reset()
        return S3TablesSite(root, servers)
    servers.aws_proxy.reset()
    if kind == "glue":
        site = Site(servers.aws.catalog, "glue", root, servers)
    else:
        servers.gateway.reset()
        storage = servers.aws.catalog.properties if kind == "rest-on-s3" else {}
        catalog = RestCatalog("rest", uri=servers.rest_url, **storage)
        site = Site(catalog, servers.gateway.url, root, servers)
    site.is_on_s3 = kind != "rest"
    return site


def properties(settings: Mapping[str, object]) -> list[str]:
    """The flags that give these catalog properties."""
    return [f"--catalog-property={key}={value}" for key, value in settings.items()]
