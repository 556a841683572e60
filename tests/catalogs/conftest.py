import threading
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support.catalogs.gateway import Gateway
from tests.support.catalogs.s3_tables import S3Tables
from tests.support.catalogs.sites import KINDS, S3TablesSite, Servers, Site, open_site
from tests.support.cli import HANG_SECONDS


@pytest.fixture(scope="package", autouse=True)
def _early_seaweed(request: pytest.FixtureRequest) -> None:
    """SeaweedFS holds back every write in its first 15 seconds, in which other tests can run."""
    if any("seaweedfs" in item.name for item in request.session.items):
        _ = Servers.of(request.config).seaweed


@pytest.fixture(params=(*KINDS, "seaweedfs", "s3tables"))
def site(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[Site]:
    """Each catalog in turn."""
    with open_site(request.param, request.config, tmp_path) as opened:
        yield opened


@pytest.fixture
def rest(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[Site]:
    with open_site(getattr(request, "param", "rest"), request.config, tmp_path) as opened:
        yield opened


@pytest.fixture
def gateway(rest: Site) -> Gateway:
    return rest.servers.gateway


@pytest.fixture
def postgresql(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[Site]:
    with open_site(getattr(request, "param", "postgresql"), request.config, tmp_path) as opened:
        yield opened


@pytest.fixture
def s3_tables(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[Site]:
    """It fails a test in which a table's storage was so much as asked to list or delete."""
    with open_site("s3tables", request.config, tmp_path) as opened:
        yield opened


@pytest.fixture
def service(s3_tables: S3TablesSite) -> S3Tables:
    return s3_tables.service


@pytest.fixture
def silence():
    """Keeps a request waiting until the test is over."""
    over = threading.Event()
    yield lambda *_: over.wait(HANG_SECONDS) and None
    over.set()
