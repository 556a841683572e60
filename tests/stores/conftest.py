"""One emulator of each store serves every test in this folder. Each test has its own bucket."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support.catalogs.gateway import Gateway
from tests.support.catalogs.sites import Servers
from tests.support.stores.azure import Azurite
from tests.support.stores.emulator import StoreEmulator, StoreProxy
from tests.support.stores.gcs import CloudStorage
from tests.support.stores.rest import RestFront
from tests.support.stores.sites import StoreSite
from tests.support.warehouse import Warehouse


@pytest.fixture(scope="package")
def gcs(tmp_path_factory: pytest.TempPathFactory) -> Iterator[CloudStorage]:
    with closing(CloudStorage(tmp_path_factory.mktemp("gcs"))) as emulator:
        yield emulator


@pytest.fixture(scope="package")
def azure(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Azurite]:
    with closing(Azurite(tmp_path_factory.mktemp("azure"))) as emulator:
        yield emulator


@pytest.fixture(params=["gcs", "azure"])
def store(request: pytest.FixtureRequest) -> StoreEmulator:
    """Each store in turn, unless the test has one of the marks in `marks.py`."""
    emulator = request.getfixturevalue(request.param)
    emulator.proxy.reset()
    return emulator


@pytest.fixture
def proxy(store: StoreEmulator) -> StoreProxy:
    return store.proxy


@pytest.fixture
def site(request: pytest.FixtureRequest, warehouse: Warehouse, store: StoreEmulator) -> StoreSite:
    """A SQLite catalog."""
    warehouse.catalog.properties.update(store.file_io_properties)
    servers = Servers.of(request.config)
    return StoreSite(warehouse.catalog, warehouse.uri, warehouse.root, servers, store)


@pytest.fixture(scope="package")
def _rest_servers() -> Iterator[tuple[RestFront, Gateway]]:
    with closing(RestFront()) as front, closing(Gateway(urlsplit(front.url).port)) as gateway:
        yield front, gateway


@pytest.fixture
def gateway(_rest_servers: tuple[RestFront, Gateway], site: StoreSite) -> Gateway:
    front, gateway = _rest_servers
    front.catalog = site.catalog
    gateway.reset()
    return gateway


@pytest.fixture
def rest(site: StoreSite, gateway: Gateway, tmp_path: Path) -> StoreSite:
    """A REST catalog. The command line is told where the store is, and has no credentials."""
    served = StoreSite(site.catalog, gateway.url, tmp_path, site.servers, site.store)
    served.settings = site.store.endpoint()
    return served
