from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support.catalogs.gateway import Gateway
from tests.support.catalogs.sites import KINDS, Site, open_site


@pytest.fixture(params=KINDS)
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
