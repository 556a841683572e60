"""Trino starts once, so all tests share one warehouse, and each has a table name of its own."""

from collections.abc import Iterator
from contextlib import closing
from uuid import uuid4

import pytest
from py4j.java_gateway import JavaGateway

from tests.support.java.tables import Lake
from tests.support.warehouse import Warehouse
from tests.trino.server import Trino, trino_server


@pytest.fixture(scope="package")
def lake(tmp_path_factory: pytest.TempPathFactory, java: JavaGateway) -> Iterator[Lake]:
    with closing(Warehouse(tmp_path_factory.mktemp("lake"))) as warehouse:
        opened = Lake(warehouse, java)
        with closing(opened.catalog):
            yield opened


@pytest.fixture(scope="package")
def trino(lake: Lake) -> Iterator[Trino]:
    with trino_server(lake.warehouse) as client:
        yield client


@pytest.fixture
def name() -> str:
    """A name that no table has yet."""
    return f"db.t_{uuid4().hex}"
