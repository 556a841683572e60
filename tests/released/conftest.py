from collections.abc import Callable, Iterator
from contextlib import closing

import pytest

from tests.released.cloud import Cloud
from tests.released.releases import RELEASES
from tests.released.scenes import Scene, read_scenes
from tests.support.catalogs.sites import Servers


@pytest.fixture(scope="package")
def cloud(pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cloud]:
    lake = Servers.of(pytestconfig).aws
    with closing(Cloud(lake, tmp_path_factory.mktemp("released"))) as opened:
        yield opened


@pytest.fixture(params=RELEASES)
def release(request: pytest.FixtureRequest) -> str:
    return request.param


@pytest.fixture
def restore(cloud: Cloud, release: str) -> Callable[[str], Scene]:
    """Puts one of the release's scenes in place."""
    return lambda name: read_scenes(release)[name].restore(cloud)
