"""A state folder in either store: the history, pauses, the policy, leases and checkpoints."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import pytest

from tests.stores.marks import on_azure, on_gcs
from tests.support.aws.emulator import wait_for
from tests.support.aws.proxy import Reply, error_reply, first, lose_reply
from tests.support.cli import HANG_SECONDS, Running
from tests.support.stores.hierarchy import hierarchical_listing

NEW_FILE = r"icepress-.*\.parquet"
HOUR_MS = 60 * 60 * 1000


@pytest.fixture
def state(site) -> str:
    return f"{site.location}/state"


@pytest.fixture
def table(site):
    return site.table(files=2, properties={"icepress.min-input-files": "2"})


def only(report):
    (table,) = report["tables"]
    return table


@contextmanager
def held(site, operation, key, *arguments) -> Iterator[Running]:
    """A command whose first such request gets no answer until the end."""
    arrived, released = threading.Event(), threading.Event()

    def hold(_request, forward):
        arrived.set()
        released.wait(HANG_SECONDS)
        # The request of a process that was killed never takes effect.
        return forward() if running.process.poll() is None else None

    site.store.proxy.on(operation, hold, key=key, times=1)
    running = site.start(*arguments)
    try:
        wait_for(lambda: arrived.is_set() or running.process.poll() is not None)
        assert arrived.is_set(), running.wait(None)
        yield running
    finally:
        released.set()


def kill(running: Running) -> None:
    running.process.kill()
    running.process.communicate()


def let_the_lease_expire(site, state: str) -> None:
    (location,) = site.objects(f"{state}/leases/")
    lease = json.loads(site.store.get(location))
    lease["expires_ms"] -= HOUR_MS
    site.store.put(location, json.dumps(lease).encode())


def test_the_policy_the_history_and_the_deletion_lists_are_kept_there(site, state):
    table, policy = site.table(files=2), site.root / "mine.toml"
    policy.write_text('[tables."db.*"]\nmin-input-files = 2\nexpire-older-than = "0s"\n')

    site("--state", state, "policy", "upload", policy)
    site("--state", state, "maintain", table.name)

    assert len(table.files()) == 1
    table.assert_clean()
    assert len(only(site("--state", state, "history", table.name))["runs"]) == 1
    assert only(site("--state", state, "status"))["state"] == "active"
    assert site.objects(f"{state}/deleted/")
    assert [path for path in (site.root / "home").rglob("*") if path.is_file()] == []


def test_a_pause_in_mid_run_stops_it_until_resume(site, state, table, proxy):
    pause = first(lambda: site("--state", state, "pause", table.name))
    proxy.on("PutObject", pause, key=NEW_FILE, times=1)

    assert only(site("--state", state, "maintain", table.name))["status"] == "paused"

    table.assert_not_compacted()
    site("--state", state, "resume", table.name)
    site("--state", state, "maintain", table.name)
    table.assert_compacted()


def test_a_second_run_finds_the_table_busy_until_the_first_has_ended(site, state, table):
    command = ("--state", state, "maintain", table.name)

    with held(site, "PutObject", NEW_FILE, *command) as running:
        assert only(site(*command))["status"] == "busy"
    running.wait()

    table.assert_compacted()
    assert only(site(*command))["status"] == "nothing_to_do"


def test_a_dead_holders_lease_is_taken_over_once_it_has_expired(site, state, table):
    command = ("--state", state, "maintain", table.name)
    with held(site, "PutObject", NEW_FILE, *command) as running:
        kill(running)

    assert only(site(*command))["status"] == "busy"
    let_the_lease_expire(site, state)
    site(*command)

    table.assert_compacted()


def test_a_run_whose_lease_was_written_without_an_answer_knows_it_for_its_own(
    site, state, table, proxy
):
    proxy.on("PutObject", lose_reply, key="/leases/", times=1)

    site("--state", state, "maintain", table.name)

    table.assert_compacted()


def interrupt_before_it_deletes(site, table, *command) -> None:
    """Leaves the checkpoint of a scan that has listed everything and found one orphan."""
    table.put("data/found-before.parquet")
    site.store.proxy.on("ListObjects", site.store.backdating())
    with held(site, "DeleteObject", "found-before", *command) as running:
        kill(running)
    site.store.proxy.reset()


def test_an_interrupted_scan_goes_on_from_its_checkpoint(site, state, table):
    command = ("--state", state, "orphans", table.name)
    interrupt_before_it_deletes(site, table, *command)

    # Listed anew, the orphan would be too recent.
    assert site(*command)["files_deleted"] == 1

    assert table.objects().keys() == table.reachable()


def stop_listing_at(site, state: str, name: str) -> None:
    # Only a deadline ends a step within the listing, and the command line has none.
    (location,) = (it for it in site.objects(f"{state}/") if it.endswith("/orphans.json"))
    checkpoint = json.loads(site.store.get(location))
    checkpoint["job"].update(is_listed=False, after=name)
    site.store.put(location, json.dumps(checkpoint).encode())


@on_azure
def test_a_listing_that_is_wrongly_empty_after_a_name_is_made_again(site, state, table, proxy):
    command = ("--state", state, "orphans", table.name)
    interrupt_before_it_deletes(site, table, *command)
    stop_listing_at(site, state, "data/p=b/f.parquet")
    files = table.put("data/p=a/f.parquet", "data/p=c/f.parquet")

    def as_onelake_did(request, forward):
        if "startFrom" in request.target:
            return Reply(200, {}, b"<EnumerationResults><Blobs/></EnumerationResults>")
        return site.store.backdating()(request, forward)

    proxy.on("ListObjects", as_onelake_did)
    site(*command)

    assert any("startFrom" in request.target for request in proxy.seen("ListObjects"))
    assert files - table.objects().keys() == {f"{table.folder}data/p=c/f.parquet"}


@pytest.mark.parametrize(
    ("store", "is_hierarchical", "stopped_in", "still_to_list"),
    [
        ("gcs", False, "p=a-b", ["p=a", "p=a0"]),
        ("azure", False, "p=a-b", ["p=a", "p=a0"]),
        ("azure", True, "p=a-b", ["p=a0"]),
        ("azure", True, "p=a", ["p=a b", "p=a-b", "p=a0"]),
    ],
    indirect=["store"],
    ids=["gcs", "azure", "hierarchical", "hierarchical, early"],
)
def test_a_listing_goes_on_in_the_stores_own_order(
    site, state, table, proxy, is_hierarchical, stopped_in, still_to_list
):
    command = ("--state", state, "orphans", table.name)
    interrupt_before_it_deletes(site, table, *command)
    stop_listing_at(site, state, f"data/{stopped_in}/f.parquet")
    files = table.put(*(f"data/{it}/f.parquet" for it in ("p=a b", "p=a-b", "p=a", "p=a0")))
    listing = hierarchical_listing(site.store, 2) if is_hierarchical else site.store.backdating()
    proxy.on("ListObjects", listing)

    site(*command)

    deleted = files - table.objects().keys()
    assert deleted == {f"{table.folder}data/{folder}/f.parquet" for folder in still_to_list}


@pytest.mark.slow
@on_gcs
def test_runs_get_by_on_one_write_a_second_to_each_object(site, state, table, proxy):
    written_at = {}

    def limit_the_rate(request, forward):
        if time.monotonic() < written_at.get(request.key, 0) + 1:
            return error_reply(request, 429, "SlowDown", "The object's rate limit is exceeded.")
        written_at[request.key] = time.monotonic()
        return forward()

    proxy.on("PutObject", limit_the_rate)
    command = ("--state", state, "maintain", table.name)

    site(*command)

    table.assert_compacted()
    assert only(site(*command))["status"] == "nothing_to_do"
