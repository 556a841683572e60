"""A Glue database or REST namespace that is denied or broken hides only itself."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support.aws import proxy
from tests.support.aws.tables import Table
from tests.support.catalogs import gateway
from tests.support.catalogs.sites import Site, open_site
from tests.support.ownership import CHANGES

FAULTS = {
    "glue-denied": proxy.refuse(400, "AccessDeniedException"),
    "glue-federated": proxy.refuse(400, "FederationSourceException"),
    "glue-broken": proxy.refuse(500, "InternalServiceException"),
    "rest-denied": gateway.refuse(403),
    "rest-broken": gateway.refuse(500),
}
DENIALS = ["glue-denied", "rest-denied"]


class Catalog:
    """A site with one table, and one way for requests about a namespace to fail."""

    def __init__(self, site: Site, fault: proxy.Fault) -> None:
        self.site = site
        self._fault = fault
        self._is_glue = site.address == "glue"
        self._server = site.servers.aws_proxy if self._is_glue else site.servers.gateway
        # Both expiry and orphan removal have work on it.
        self.table: Table = site.table(files=1)
        self.table.overwrite()
        self.orphans = self.table.put("data/orphan.parquet")
        # It is listed before the table's own namespace.
        site.table("closed.t", files=0)

    def close(self, namespace: str) -> None:
        def fault(request, forward):
            if self._is_glue:
                is_closed = request.json["DatabaseName"] == namespace
            else:
                parents = parse_qs(urlsplit(request.target).query).get("parent")
                is_closed = parents == [namespace] or f"/namespaces/{namespace}/" in request.target
            return self._fault(request, forward) if is_closed else forward()

        for operation in ("GetTables", "ListTables", "ListNamespaces"):
            self._server.on(operation, fault)

    def close_the_list_of_namespaces(self) -> None:
        self._server.on("GetDatabases" if self._is_glue else "ListNamespaces", self._fault)

    def clean(self, command: str, expect: int = 0) -> dict:
        return self.site(command, self.table.name, *CHANGES[command], expect=expect)


@pytest.fixture(params=FAULTS)
def catalog(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[Catalog]:
    with open_site(request.param.partition("-")[0], request.config, tmp_path) as site:
        yield Catalog(site, FAULTS[request.param])


def unread(report: dict) -> str:
    (item,) = (it for it in report["skipped"] if it["reason"] == "unread_neighbour")
    return " ".join(item["examples"])


def test_expiry_and_orphan_removal_go_on_and_name_it(catalog):
    catalog.close("closed")

    reports = catalog.clean("expire"), catalog.clean("orphans")

    catalog.table.assert_clean()
    assert ["closed" in unread(report) for report in reports] == [True, True]


def test_a_second_name_in_another_namespace_still_stops_expiry(catalog):
    site, table = catalog.site, catalog.table
    site.table("other.t", files=0)
    site.catalog.register_table("other.twin", table.load().metadata_location)
    before = table.objects()
    catalog.close("closed")

    report = catalog.clean("expire", expect=1)

    assert "other.twin" in report["message"]
    assert table.objects() == before


@pytest.mark.parametrize("catalog", DENIALS, indirect=True)
def test_a_table_inside_from_another_namespace_still_stops_orphan_removal(catalog):
    inner = catalog.site.table("other.inner", files=0, folder=f"{catalog.table.folder}inner/")
    before = catalog.table.objects()
    catalog.close("closed")

    assert inner.name in catalog.clean("orphans", expect=1)["message"]
    assert catalog.table.objects() == before


@pytest.mark.parametrize("catalog", DENIALS, indirect=True)
@pytest.mark.parametrize("hidden", ["its own namespace", "the list of namespaces"])
def test_orphan_removal_stops_if_it_cannot_see_the_nearest_tables(catalog, hidden):
    before = catalog.table.objects()
    if hidden == "its own namespace":
        catalog.close("db")
    else:
        catalog.close_the_list_of_namespaces()

    (failure,) = catalog.clean("orphans", expect=1)["failures"]

    assert failure["kind"] == "access_denied"
    assert catalog.table.objects() == before


@pytest.mark.parametrize("catalog", ["rest-broken"], indirect=True)
def test_an_outage_of_the_tables_own_namespace_does_not_hide_a_second_name(catalog):
    site, table = catalog.site, catalog.table
    site.catalog.register_table("db.twin", table.load().metadata_location)
    before = table.objects()
    catalog.close("db")

    catalog.clean("expire", expect=1)

    assert table.objects() == before


@pytest.mark.parametrize("catalog", DENIALS, indirect=True)
def test_an_expiry_that_can_see_no_other_table_says_so(catalog):
    catalog.close_the_list_of_namespaces()

    report = catalog.clean("expire")

    assert len(catalog.table.load().snapshots()) == 1
    assert "unread_neighbour" in [item["reason"] for item in report["skipped"]]


def test_a_wildcard_still_finds_the_tables_of_other_namespaces(catalog):
    catalog.close("closed")

    outcome = catalog.site.run("status", "*.t", expect=None)

    assert catalog.table.name in [item["table"] for item in outcome.report["tables"]]
    assert "closed" in outcome.stdout + outcome.stderr
