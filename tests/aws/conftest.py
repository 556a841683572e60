"""One emulator and one deployed stack serve every test. Each test makes its own tables."""

import platform
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest

from tests.aws.athena import Athena
from tests.aws.emulator import Emulator
from tests.aws.lake import BUCKET, PREFIX, Lake
from tests.aws.proxy import Proxy
from tests.aws.stack import FUNCTIONS, Stack, write_zips
from tests.support.cli import Icepress
from tests.support.paths import binary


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
    """Stands between icepress and S3 and Glue. The tests' own clients go round it."""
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


@pytest.fixture(scope="session")
def stack(emulator: Emulator, tmp_path_factory: pytest.TempPathFactory) -> Stack:
    """The real template and functions. Its prefix is typed with a closing slash."""
    programs = {name: binary(name).read_bytes() for name in FUNCTIONS}
    return Stack.deployed(
        emulator,
        "icepress",
        "--zips",
        write_zips(tmp_path_factory.mktemp("zips"), programs),
        "Tables=db.events, db.orders,db.2024-events",
        f"DataBucket={BUCKET}",
        f"DataPrefix={PREFIX}/",
        f"Architecture={'x86_64' if platform.machine() == 'x86_64' else 'arm64'}",
    )


@pytest.fixture
def icepress(proxy: Proxy, tmp_path: Path) -> Icepress:
    """The command line, on the emulator's Glue and S3."""

    class ThroughProxy(Icepress):
        def start(self, *arguments, env=None):
            return super().start(*arguments, env={"AWS_ENDPOINT_URL": proxy.url, **(env or {})})

    return ThroughProxy(
        tmp_path / "home", "--catalog", "glue", "--state", tmp_path / "state", "--json"
    )
