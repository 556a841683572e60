"""The fixtures of tests/aws and tests/stack, which each import them in their `conftest.py`.

pytest keeps a fixture apart for each file that imports it, so each folder has its own emulator.
"""

from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.aws.athena import Athena
from tests.support.aws.emulator import Emulator
from tests.support.aws.proxy import Proxy
from tests.support.aws.tables import Lake
from tests.support.cli import Icepress, Running


@pytest.fixture(scope="session")
def servers(tmp_path_factory: pytest.TempPathFactory) -> Iterator[tuple[Emulator, Proxy, Athena]]:
    emulator = Emulator(tmp_path_factory.mktemp("emulator"))
    with (
        pytest.MonkeyPatch.context() as patch,
        closing(Proxy(emulator.port)) as proxy,
        closing(Athena()) as athena,
    ):
        # boto3 and PyArrow read this process's environment too.
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", str(emulator.folder / "none"))
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(emulator.folder / "none"))
        patch.delenv("AWS_PROFILE", raising=False)
        emulator.start(
            {
                "AWS_ENDPOINT_URL_S3": proxy.url,
                "AWS_ENDPOINT_URL_GLUE": proxy.url,
                "AWS_ENDPOINT_URL_SFN": proxy.url,
                "AWS_ENDPOINT_URL_EMR": proxy.url,
                "AWS_ENDPOINT_URL_ATHENA": athena.url,
            }
        )
        yield emulator, proxy, athena
        emulator.stop()


@pytest.fixture(scope="session")
def emulator(servers: tuple[Emulator, Proxy, Athena]) -> Emulator:
    return servers[0]


@pytest.fixture
def proxy(servers: tuple[Emulator, Proxy, Athena]) -> Iterator[Proxy]:
    """Stands between icepress and S3, Glue, Step Functions and EMR.

    The tests' own clients go round it.
    """
    servers[1].reset()
    yield servers[1]
    servers[1].reset()


@pytest.fixture
def athena(servers: tuple[Emulator, Proxy, Athena]) -> Iterator[Athena]:
    servers[2].reset()
    yield servers[2]
    servers[2].reset()


@pytest.fixture(scope="session")
def lake(emulator: Emulator) -> Lake:
    return Lake(emulator)


@pytest.fixture
def icepress(proxy: Proxy, tmp_path: Path) -> Icepress:
    """The command line, on the emulator's Glue and S3."""
    return through_proxy(proxy, tmp_path, "--catalog", "glue", "--state", tmp_path / "state")


def through_proxy(proxy: Proxy, folder: Path, *global_arguments: object) -> Icepress:
    """The command line, with the proxy as its AWS endpoint."""

    class ThroughProxy(Icepress):
        def start(self, *arguments: object, env: Mapping[str, str] | None = None) -> Running:
            return super().start(*arguments, env={"AWS_ENDPOINT_URL": proxy.url, **(env or {})})

    return ThroughProxy(folder / "home", *global_arguments, "--json")
