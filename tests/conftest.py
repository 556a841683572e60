"""Fixtures for every test folder."""

import gc
from collections.abc import Iterator
from pathlib import Path

import pytest
from py4j.java_gateway import JavaGateway
from pyiceberg.table import Transaction

from tests.support import spark
from tests.support.java import jvm
from tests.support.java.tables import Lake
from tests.support.warehouse import Warehouse

# pytest shows the values in a failed assertion only for test modules and for those named here.
pytest.register_assert_rewrite(
    "tests.support.cleanup.runs",
    "tests.support.cleanup.tables",
    "tests.support.compaction.checks",
    "tests.support.compaction.file_checks",
    "tests.support.java.checks",
)


@pytest.fixture(scope="session", autouse=True)
def _quick_pyiceberg() -> Iterator[None]:
    """PyIceberg deep-copies its frozen metadata at each look, even with no update to apply."""
    updated = Transaction.table_metadata.fget
    quick = property(lambda self: updated(self) if self._updates else self._table.metadata)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Transaction, "table_metadata", quick)
        yield


@pytest.fixture
def warehouse(tmp_path: Path) -> Iterator[Warehouse]:
    made = Warehouse(tmp_path)
    yield made
    made.close()


@pytest.fixture(scope="session")
def java() -> Iterator[JavaGateway]:
    with jvm.new_iceberg() as gateway:
        yield gateway


@pytest.fixture
def lake(warehouse: Warehouse, java: JavaGateway) -> Iterator[Lake]:
    opened = Lake(warehouse, java)
    yield opened
    opened.catalog.close()


def pytest_collection_finish() -> None:
    # The engines' modules are large, and every full collection would walk them again.
    gc.freeze()


def pytest_sessionfinish() -> None:
    spark.stop()
