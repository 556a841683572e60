"""Credentials that a REST catalog vends. The command line has none of its own."""

import time
from urllib.parse import parse_qsl
from uuid import uuid4

import pytest

from tests.stores.marks import on_azure
from tests.support.catalogs.access import bearer, vend, when_asked
from tests.support.stores import gcs
from tests.support.stores.azure import ACCOUNT, HOST, KEY, container_sas
from tests.support.stores.emulator import query_of

AT_ONCE = ("--expire-older-than=0s", "--orphans-older-than=0s", "--allow-recent-orphans")


class Vendor:
    """Makes credentials for a site's bucket, and tells which of them a request bears."""

    def __init__(self, site) -> None:
        self._site = site
        self._is_gcs = site.location.startswith("gs:")
        self._valid: set[str] = set()
        self.issued: list[str] = []
        if self._is_gcs:
            site.store.proxy.gate = gcs.admit_tokens(self._valid)

    def config(self, lifetime: float = 3600, is_valid: bool = True) -> dict[str, str]:
        """The store takes them for an hour, whatever `lifetime` the catalog states."""
        expiry = str(round((time.time() + lifetime) * 1000))
        if self._is_gcs:
            token = f"ya29.{uuid4().hex}"
            if is_valid:
                self._valid.add(token)
            self.issued.append(token)
            return {"gcs.oauth2.token": token, "gcs.oauth2.token-expires-at": expiry}
        # Each ends at another second, so that no two are the same.
        container = self._site.bucket if is_valid else "other"
        sas = container_sas(container, lifetime=3600 + 60 * len(self.issued))
        self.issued.append(dict(parse_qsl(sas))["sig"])
        return {f"adls.sas-token.{HOST}": sas, f"adls.sas-token-expires-at-ms.{HOST}": expiry}

    def number_of(self, request) -> int:
        """Which of those that were issued the request bears."""
        if self._is_gcs:
            return self.issued.index(bearer(request))
        return self.issued.index(query_of(request)["sig"])


@pytest.fixture
def vendor(rest) -> Vendor:
    return Vendor(rest)


def test_those_with_the_longest_prefix_serve_every_step(rest, gateway, vendor):
    table, right, wrong = rest.table(), vendor.config(), vendor.config(is_valid=False)
    table.put("data/orphan.parquet")

    def among_others(body):
        vend(body, right)
        wider = {"prefix": rest.location, "config": wrong}
        elsewhere = {"prefix": f"{rest.location}/{'x' * 100}", "config": wrong}
        body["storage-credentials"] = [wider, *body["storage-credentials"], elsewhere]
        body["config"] = wrong

    gateway.on("LoadTable", when_asked(among_others))

    rest("maintain", table.name, *AT_ONCE)

    assert len(table.files()) == 1
    table.assert_clean()


@pytest.mark.slow
def test_a_prefix_may_be_as_short_as_the_scheme(rest, gateway, vendor):
    table = rest.table()
    credentials = [{"prefix": rest.location.partition(":")[0], "config": vendor.config()}]
    gateway.on(
        "LoadTable", when_asked(lambda body: body.update({"storage-credentials": credentials}))
    )

    rest("compact", table.name)

    table.assert_compacted()


def test_those_and_an_endpoint_in_the_tables_config_serve_each_step_by_itself(
    rest, gateway, vendor
):
    table, config = rest.table(), vendor.config() | rest.settings
    gateway.on("LoadTable", when_asked(lambda body: body.update(config=config)))
    rest.settings = {}

    rest("plan", table.name, "--out", rest.root / "run")
    rest("rewrite", rest.root / "run")
    rest("commit", rest.root / "run")

    table.assert_compacted()


def test_those_that_expire_in_mid_run_are_renewed(rest, gateway, vendor, proxy):
    table, old, new = rest.table(), vendor.config(), vendor.config()
    used = []

    def outlast_the_old_ones(request, forward):
        used.append(vendor.number_of(request))
        if len(used) == 1:
            time.sleep(1.1)
        return forward()

    def latest(body):
        soon = str(round((time.time() + 1) * 1000))
        expiring = {key: soon if "expires" in key else value for key, value in old.items()}
        vend(body, new if used else expiring)

    proxy.on("GetObject", outlast_the_old_ones)
    proxy.on("PutObject", outlast_the_old_ones)
    gateway.on("LoadTable", when_asked(latest))

    rest("compact", table.name)

    assert used[0] == 0
    assert set(used[1:]) == {1}
    table.assert_compacted()


def test_each_table_of_a_run_is_reached_with_its_own(rest, gateway, vendor, proxy):
    # One location is the start of the other.
    tables = [rest.table("db.t"), rest.table("db.t2")]
    configs = {table.folder: vendor.config() for table in tables}

    def own(body):
        vend(body, configs[body["metadata"]["location"] + "/"])

    gateway.on("LoadTable", when_asked(own))

    rest("maintain", "db.*")

    for number, table in enumerate(tables):
        table.assert_compacted()
        folder = table.folder.removeprefix(f"{rest.location}/")
        requests = proxy.seen("GetObject", "PutObject", key=f"^{folder}")
        assert set(map(vendor.number_of, requests)) == {number}


def test_they_win_over_our_own(rest, gateway, vendor, proxy):
    table, config = rest.table(), vendor.config()
    gateway.on("LoadTable", when_asked(lambda body: vend(body, config)))
    rest.settings |= rest.store.credentials()

    rest("compact", table.name)

    assert set(map(vendor.number_of, proxy.requests)) == {0}
    table.assert_compacted()


@pytest.mark.slow
def test_our_own_serve_when_none_are_vended(rest):
    table = rest.table()
    rest.settings |= rest.store.credentials()

    rest("compact", table.name)

    table.assert_compacted()


AZURE_FORMS = {
    "by account": lambda sas: {f"adls.sas-token.{ACCOUNT}": sas},
    "for PyIceberg": lambda sas: {"adls.sas-token": sas, "adls.account-name": ACCOUNT},
    "among other accounts": lambda sas: {
        "adls.sas-token.aaa.dfs.core.windows.net": container_sas("other"),
        f"adls.sas-token.{HOST}": f"?{sas}",
        f"adls.sas-token.{ACCOUNT}2.dfs.core.windows.net": container_sas("other"),
    },
    "shared key": lambda _sas: {
        "adls.auth.shared-key.account.name": ACCOUNT,
        "adls.auth.shared-key.account.key": KEY,
    },
}


@on_azure
@pytest.mark.parametrize("form", AZURE_FORMS)
def test_each_form_that_is_vended_for_azure_wins_over_our_own_signature(rest, gateway, form):
    table, config = rest.table(), AZURE_FORMS[form](container_sas(rest.bucket))
    rest.settings[f"adls.sas-token.{HOST}"] = container_sas("state")
    gateway.on("LoadTable", when_asked(lambda body: body.update(config=config)))

    rest("compact", table.name)

    table.assert_compacted()


@on_azure
def test_they_serve_the_tables_files_under_another_spelling(rest, gateway, vendor):
    table, config = rest.table(), vendor.config()
    wasbs = f"wasbs://{rest.bucket}@{HOST.replace('.dfs.', '.blob.')}"
    table.add_files({"data/old.parquet": [b"a"]}, root=wasbs)
    gateway.on("LoadTable", when_asked(lambda body: vend(body, config)))

    rest("compact", table.name)

    table.assert_compacted()
