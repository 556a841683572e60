"""Fixtures for every test folder."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support import spark
from tests.support.warehouse import Warehouse


@pytest.fixture
def warehouse(tmp_path: Path) -> Iterator[Warehouse]:
    made = Warehouse(tmp_path)
    yield made
    made.close()


def pytest_sessionfinish() -> None:
    spark.stop()
