"""The Python package and the jar reach both stores, with the properties that their callers have."""

import pickle
from collections.abc import Iterator
from typing import Any

import pytest

from tests.support.bindings import java_build, jvm
from tests.support.bindings.python_package import icepress as icepress
from tests.support.stores.sites import only_loopback


@pytest.fixture(scope="module")
def java_package(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Any]:
    home = tmp_path_factory.mktemp("java")
    with jvm.started(home, [java_build.jar()], only_loopback(home)) as started:
        yield started.view.io.icepress


def test_python_takes_the_stores_properties_from_pyicebergs_catalog(icepress, site, monkeypatch):
    for name, value in site.endpoints().items():
        monkeypatch.setenv(name, value)
    site.catalog.properties.update(site.settings)
    table, state = site.table(), f"{site.location}/state"
    loaded = table.load()

    plan = icepress.plan(loaded)
    results = [icepress.rewrite(chunk, catalog=site.settings) for chunk in plan.chunks]
    icepress.commit(loaded, plan, results)
    table.assert_compacted()
    icepress.maintain(loaded, state=state, expire_older_than="0s")

    table.assert_clean()
    assert site.objects(f"{state}/")
    assert site.store.secret.encode() not in pickle.dumps((plan, results))


def test_java_takes_the_stores_properties_with_the_catalogs(java_package, site):
    table, state = site.table(), f"{site.location}/state"
    icepress = java_package.Icepress.forCatalog({"uri": site.address, **site.settings})

    icepress.withStateFolder(state).maintain(table.name, {"expire-older-than": "0s"})

    assert len(table.files()) == 1
    table.assert_clean()
    assert site.objects(f"{state}/")
