"""The bytes that arrived and that runs wrote, in `history` and `inspect`, against the manifests."""

import re

import pytest

from tests.maintenance.site import Site
from tests.support.cli import Icepress
from tests.support.java.tables import Lake, rows
from tests.support.manifests import ADDED, entries_of, read_avro
from tests.support.warehouse import Table

HOURS_IN_MONTH = 720


def bytes_added(table: Table, first: int, end: int | None = None) -> int:
    """The size of the files that a slice of the table's snapshots added."""
    total = 0
    for snapshot in table.snapshots()[first:end]:
        for manifest in read_avro(snapshot["manifest-list"]):
            for entry in entries_of(manifest):
                if entry.status == ADDED and entry.snapshot_id == snapshot["snapshot-id"]:
                    total += entry.size
    return total


def maintain(site: Site, table: Table, counted: int, *options: object) -> tuple[int, int]:
    """The bytes that arrived after the first `counted` snapshots, and those that the run wrote."""
    before = len(table.snapshots())
    site.run("maintain", table.name, *options)
    return bytes_added(table, counted, before), bytes_added(table, before)


def recorded(site: Site) -> list[tuple[int, int]]:
    """Each run's bytes that arrived and that it wrote, from the oldest run on."""
    runs = sorted(site.runs(), key=lambda run: run["started_ms"])
    return [(run["bytes_arrived"], run["bytes_written"]) for run in runs]


def last_month_in_text(site: Site) -> str:
    warehouse = site.warehouse
    icepress = Icepress(warehouse.icepress.home, "--catalog", warehouse.uri, "--state", site.state)
    text = " ".join(icepress("inspect", "db.t").stdout.split())
    return text.partition("Last month")[2].partition("Next run")[0].strip(": ")


def test_history_counts_each_byte_once_and_no_merge_as_an_arrival(site: Site) -> None:
    table = site.table()
    backlog = maintain(site, table, counted=0)
    table.add({"eu": 1})
    too_few = maintain(site, table, counted=2)
    table.add({"eu": 2})
    table.add({"eu": 3})
    merged = maintain(site, table, counted=3)
    site.run("maintain", table.name)

    assert too_few[1] == 0
    assert min(*backlog, too_few[0], *merged) > 0
    assert recorded(site) == [backlog, too_few, merged, (0, 0)]


def test_a_backlog_is_no_arrival_even_if_a_compact_came_first(site: Site) -> None:
    table = site.table()
    site.run("compact", table.name)
    site.run("maintain", table.name)
    site.run("maintain", table.name)

    recent = site.one("inspect", table.name)["recent_runs"]

    assert (recent["runs"], recent["bytes_arrived"]) == (1, 0)


def test_what_arrives_before_a_compact_is_counted_by_the_next_maintain(site: Site) -> None:
    table = site.table(files=1)
    site.run("maintain", table.name)
    table.add({"eu": 5})
    site.run("compact", table.name)
    site.run("maintain", table.name)

    assert recorded(site)[1:] == [(0, bytes_added(table, 2)), (bytes_added(table, 1, 2), 0)]


def test_delete_files_count_and_a_conversion_is_no_arrival(site: Site, lake: Lake) -> None:
    table = lake.create(2)
    table.insert(rows(range(5000)))
    table.delete_keys(rows([1]))

    converted = maintain(site, table, counted=0)
    site.run("maintain", table.name)

    (positions,) = table.deletes()
    assert converted[1] == positions.size
    assert recorded(site) == [converted, (0, 0)]


def test_inspect_sums_up_the_runs_after_the_first(site: Site) -> None:
    table = site.table()
    site.run("maintain", table.name)
    arrived = 0
    written = 0
    for files in (5, 7):
        counted = len(table.snapshots())
        table.add({"eu": files})
        arrived_now, written_now = maintain(site, table, counted)
        arrived += arrived_now
        written += written_now
    first, *later = sorted(site.runs(), key=lambda run: run["started_ms"])
    # Runs in quick succession stand for an hour each.
    monthly_cost = sum(run["estimated_cost_usd"] for run in later) / 2 * HOURS_IN_MONTH

    recent = site.one("inspect", table.name)["recent_runs"]
    text = last_month_in_text(site)

    assert min(written, monthly_cost) > 0
    assert recent == {
        "runs": 2,
        "since_ms": first["started_ms"],
        "bytes_arrived": arrived,
        "bytes_written": written,
        "write_ratio": pytest.approx(written / arrived, abs=0.006),
        "estimated_monthly_cost_usd": pytest.approx(monthly_cost, abs=0.0001),
    }
    sizes = re.match(r"2 runs wrote (\S+) KiB while (\S+) KiB arrived", text)
    assert sizes, text
    assert float(sizes[1]) == pytest.approx(written / 1024, abs=0.06)
    assert float(sizes[2]) == pytest.approx(arrived / 1024, abs=0.06)
    assert f"or {recent['write_ratio']:.1f} bytes for each" in text
    assert f"About ${recent['estimated_monthly_cost_usd']:.2f} a month" in text


def test_there_is_no_estimate_after_one_run_and_no_ratio_until_bytes_arrive(site: Site) -> None:
    table = site.table()

    site.run("maintain", table.name)

    recent = site.one("inspect", table.name)["recent_runs"]
    assert recent["runs"] == 0
    assert recent["estimated_monthly_cost_usd"] is None
    assert last_month_in_text(site) == "No figures until the table's second run."

    site.run("maintain", table.name)

    recent = site.one("inspect", table.name)["recent_runs"]
    assert recent["runs"] == 1
    assert recent["write_ratio"] is None
    assert "bytes for each" not in last_month_in_text(site)
