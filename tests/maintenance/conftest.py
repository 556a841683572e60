import pytest

from tests.maintenance.site import Site
from tests.support.warehouse import Warehouse


@pytest.fixture
def site(warehouse: Warehouse) -> Site:
    return Site(warehouse)
