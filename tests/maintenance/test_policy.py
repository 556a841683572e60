"""What the policy's settings do, and which one wins."""

import time
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import pytest

from tests.maintenance.site import Site, Small, settings, skipped
from tests.support.disk import DAY_SECONDS

SWITCHES = ("compaction", "manifest-merging", "expiry", "orphan-removal")
DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
TOKYO = timezone(timedelta(hours=9))


def test_options_then_properties_then_the_policy_then_standard_properties(site: Site) -> None:
    site.policy("""
        [defaults]
        min-input-files = 2
        delete-file-threshold = 2
        target-file-size-bytes = "64 MiB"
    """)
    ours = {"icepress.min-input-files": "3", "icepress.delete-file-threshold": "3"}
    standard = {
        "write.target-file-size-bytes": "1048576",
        "history.expire.min-snapshots-to-keep": "7",
    }
    site.table(files=0, properties=ours | standard)

    found = settings(site.one("inspect", "db.t", "--min-input-files", 4))

    assert found["min-input-files"] == ("4", "option")
    assert found["delete-file-threshold"] == ("3", "table property")
    assert found["target-file-size-bytes"] == ("64.0 MiB", "policy")
    assert found["retain-last"] == ("7", "history.expire.min-snapshots-to-keep")
    assert found["due-after-commits"] == ("20", "default")


@pytest.mark.parametrize("command", ["compact", "maintain"])
def test_a_run_goes_by_the_setting_that_wins(site: Site, command: str) -> None:
    site.policy("[defaults]\nmin-input-files = 2")
    plain = site.table("db.plain", files=2)
    picky = site.table("db.picky", files=2, properties={"icepress.min-input-files": "3"})

    site.run(command, plain.name)
    site.run(command, picky.name)
    assert (plain.is_compacted(), picky.is_compacted()) == (True, False)

    site.run(command, picky.name, "--min-input-files", 2)
    assert picky.is_compacted()


@pytest.mark.parametrize("step", [1, -1], ids=["widest-first", "narrowest-first"])
def test_the_more_specific_pattern_wins_key_by_key(site: Site, step: int) -> None:
    entries = [
        "[defaults]\nmin-input-files = 2\ndue-after-commits = 2",
        '[tables."*"]\nmin-input-files = 3',
        '[tables."sales.*"]\nmin-input-files = 4\ndue-after-commits = 4',
        '[tables."sales.order*"]\nmin-input-files = 6',
        '[tables."Sales.Order"]\nmin-input-files = 7',
    ]
    site.policy("\n".join(entries[::step]))
    expected = {
        "hr.people": ["3", "2"],
        "sales.returns": ["4", "4"],
        "sales.orders": ["6", "4"],
        "sales.order": ["7", "4"],
    }
    for name in expected:
        site.table(name, files=0)

    found = {name: settings(it) for name, it in site.each("inspect", "*").items()}

    keys = ("min-input-files", "due-after-commits")
    assert {name: [it[key][0] for key in keys] for name, it in found.items()} == expected


def test_a_named_policy_file_takes_the_place_of_the_stored_one(site: Site, tmp_path: Path) -> None:
    site.policy("[defaults]\nmin-input-files = 2\ndue-after-commits = 2")
    site.table(files=0)
    other = tmp_path / "other.toml"
    other.write_text("[defaults]\nmin-input-files = 3")

    by_flag = site.run("--policy", other, "inspect", "db.t")
    by_variable = site.run("inspect", "db.t", env={"ICEPRESS_POLICY": str(other)})

    for report in (by_flag, by_variable):
        found = settings(report["tables"][0])
        assert found["min-input-files"] == ("3", "policy")
        assert found["due-after-commits"] == ("20", "default")


def with_snapshots(site: Site, name: str, properties: dict[str, str]) -> Small:
    """Three snapshots, each ten days old, to which no last merge adds a fourth."""
    properties = properties | {"icepress.compaction": "false"}
    table = site.table(name, files=1, properties=properties)
    table.add({"eu": 1})
    table.add({"eu": 1})
    table.age(10)
    return table


@pytest.mark.parametrize(
    ("command", "declared"),
    [
        ("maintain", {"history.expire.max-snapshot-age-ms": str(30 * DAY_SECONDS * 1000)}),
        ("maintain", {"history.expire.min-snapshots-to-keep": "3"}),
        ("expire", {"vacuum_max_snapshot_age_seconds": str(30 * DAY_SECONDS)}),
    ],
    ids=["age", "count", "Athena's age"],
)
def test_a_policy_shortens_a_declared_retention_only_if_it_says_so(
    site: Site, command: str, declared: dict[str, str]
) -> None:
    table = with_snapshots(site, "db.t", declared)
    policy = '[defaults]\nexpire-older-than = "1 day"\nretain-last = 1\n'

    site.policy(policy)
    site.run(command, "db.t")
    assert len(table.snapshots()) == 3
    assert next(iter(declared)) in {it["source"] for it in site.one("inspect", "db.t")["settings"]}

    site.policy(policy + "shorten-retention = true")
    site.run(command, "db.t")
    assert len(table.snapshots()) == 1


def test_a_policy_may_lengthen_a_declared_retention_and_shorten_the_default(site: Site) -> None:
    longer = with_snapshots(site, "db.longer", {"history.expire.max-snapshot-age-ms": "1000"})
    shorter = site.table("db.shorter", files=1)
    shorter.add({"eu": 1})
    site.policy("""
        [tables."db.longer"]
        expire-older-than = "30 days"
        [tables."db.shorter"]
        expire-older-than = "0s"
    """)

    site.run("maintain", "db.*")

    assert (len(longer.snapshots()), len(shorter.snapshots())) == (3, 1)


class Neglected:
    """A table with work for each of the four steps."""

    OPTIONS = ("--min-input-manifests", 2)

    def __init__(self, site: Site, properties: dict[str, str] | None = None) -> None:
        self.table = site.table(regions=["eu"], properties=properties)
        self.oldest = self.table.snapshot()["snapshot-id"]
        self.table.add({"uk": 1})
        self.table.add({"us": 1})
        self.table.age(10)
        self.orphan = self.table.orphan()

    def work_done(self) -> set[str]:
        done = (
            self.table.is_compacted(),
            len(self.table.manifests()) == 1,
            self.oldest not in {it["snapshot-id"] for it in self.table.snapshots()},
            not self.orphan.exists(),
        )
        return {switch for switch, is_done in zip(SWITCHES, done, strict=True) if is_done}


@pytest.mark.parametrize("switch", SWITCHES)
def test_each_step_is_switched_off_by_itself(site: Site, switch: str) -> None:
    neglected = Neglected(site)
    site.policy(f'[tables."db.*"]\n{switch} = false')

    site.run("maintain", "db.t", *Neglected.OPTIONS)
    assert neglected.work_done() == set(SWITCHES) - {switch}

    site.run("maintain", "db.t", *Neglected.OPTIONS, f"--{switch}", "true")
    assert neglected.work_done() == set(SWITCHES)


def test_a_table_can_switch_steps_off_for_itself(site: Site) -> None:
    neglected = Neglected(site, {"icepress.expiry": "false", "icepress.orphan_removal": "OFF"})

    site.run("maintain", "db.t", *Neglected.OPTIONS, "--manifest-merging", "false")

    assert neglected.work_done() == {"compaction"}


def test_a_command_for_one_step_ignores_switches_observe_and_blackout(site: Site) -> None:
    neglected = Neglected(site)
    off = "".join(f"{switch} = false\n" for switch in SWITCHES)
    site.policy(f'[defaults]\n{off}observe = true\nblackout = "0:00-24:00"')

    for command in ("compact", "manifests", "expire", "orphans"):
        site.run(command, "db.t")

    assert neglected.work_done() == set(SWITCHES)


def test_observing_records_what_would_happen_and_leaves_the_table_alone(site: Site) -> None:
    neglected = Neglected(site)
    before = site.warehouse.files(), neglected.table.metadata_location()
    site.policy("[defaults]\nobserve = true")

    report = site.one("maintain", "db.t", *Neglected.OPTIONS)

    assert (site.warehouse.files(), neglected.table.metadata_location()) == before
    assert report["status"] == "observed"
    (run,) = site.runs()
    assert (run["status"], run["files_compacted"], run["files_deleted"]) == ("observed", 0, 0)
    for step in ("compaction", "manifests", "expire", "orphans"):
        assert report[step]["status"] == "dry_run"
        assert report[step]["message"] in run["message"]

    site.policy("[defaults]\nobserve = false")
    site.run("maintain", "db.t", *Neglected.OPTIONS)
    assert neglected.work_done() == set(SWITCHES)


def hours(start: int, end: int, zone: timezone = UTC) -> str:
    """A window whose ends are these many hours from now."""
    now = datetime.now(zone)
    return "-".join(f"{now + timedelta(hours=offset):%H:%M}" for offset in (start, end))


def days(first: int, last: int) -> str:
    """The whole days that are these many days from today."""
    today = datetime.now(UTC).weekday()
    return f"{DAYS[(today + first) % 7]}-{DAYS[(today + last) % 7]} 0:00-24:00"


def test_nothing_runs_in_a_blackout(site: Site) -> None:
    # Of the two long windows, whatever the time, at least one runs over midnight.
    inside = {
        "now": f'"{hours(-2, 2)}"',
        "since_long": f'"{hours(-21, 2)}"',
        "for_long": f'"{hours(-2, 21)}"',
        "today": f'"{days(0, 1)}"',
        "over_the_weeks_end": f'"{days(3, 1).upper()}"',
        "second_of_two": f'"{hours(4, 6)}, {hours(-2, 2)}"',
        "second_of_an_array": f'["{days(3, 4)}", "{hours(-2, 2)}"]',
        "tokyo": f'"{hours(-2, 2, TOKYO)}"\ntime-zone = "Asia/Tokyo"',
    }
    outside = {
        "later": f'"{hours(2, 4)}"',
        "all_other_hours": f'"{hours(2, -2)}"',
        "other_days": f'"{days(2, 6)}"',
        "none": '"none"',
        "tokyos_hours_in_utc": f'"{hours(-2, 2, TOKYO)}"',
        "utcs_hours_in_tokyo": f'"{hours(-2, 2)}"\ntime-zone = "asia/tokyo"',
    }
    windows = inside | outside
    entries = (f'[tables."db.{name}"]\nblackout = {it}\n' for name, it in windows.items())
    site.policy('[defaults]\nblackout = "0:00-24:00"\n' + "".join(entries))
    tables = {name: site.table(f"db.{name}") for name in windows}

    reports = site.each("maintain", "db.*")

    assert {name for name in windows if reports[f"db.{name}"]["status"] == "blackout"} == {*inside}
    assert {name for name, table in tables.items() if table.is_compacted()} == {*outside}


@pytest.mark.parametrize("command", ["maintain", "compact"])
def test_a_partition_is_left_alone_until_it_has_been_quiet(site: Site, command: str) -> None:
    table = site.table(regions=["old", "busy"])
    table.age(1)
    table.add({"busy": 1})
    site.policy('[defaults]\nquiet-time = "2h"')

    report = site.run(command, "db.t")

    assert table.files_by_region() == {"old": 1, "busy": 6}
    compaction = report["tables"][0]["compaction"] if command == "maintain" else report
    assert skipped(compaction)["not_quiet"] == 6

    table.age(0.1)
    site.run(command, "db.t")
    assert table.files_by_region() == {"old": 1, "busy": 1}


def test_a_partition_whose_snapshots_have_expired_is_quiet(site: Site) -> None:
    table = site.table(regions=["old"])
    table.age(10)
    table.add({"busy": 5})
    site.run("expire", "db.t")
    assert len(table.snapshots()) == 1

    site.run("compact", "db.t", "--quiet-time", "2h")

    assert table.files_by_region() == {"old": 1, "busy": 5}


def test_a_run_stops_at_its_cap_and_the_next_goes_on(site: Site) -> None:
    table = site.table(regions=["aa", "bb", "cc"])
    cap = table.bytes() * 2 // 3 + 10
    site.policy(f"[defaults]\nmax-bytes-per-run = {cap}")

    compaction = site.one("maintain", "db.t")["compaction"]

    assert compaction["bytes_rewritten"] <= cap
    assert sorted(table.files_by_region().values()) == [1, 1, 5]
    assert skipped(compaction)["over_limit"] == 5
    site.run("maintain", "db.t")
    assert len(table.data_files()) == 3


def test_a_partition_that_is_larger_than_the_cap_is_still_worked_on(site: Site) -> None:
    table = site.table(files=20)
    cap = table.bytes() // 2

    compaction = site.one("maintain", "db.t", "--max-bytes-per-run", cap)["compaction"]

    assert 0 < compaction["bytes_rewritten"] <= cap


def test_the_caps_are_finite_by_default(site: Site) -> None:
    site.table(files=0)

    found = settings(site.one("inspect", "db.t"))

    assert found["max-bytes-per-run"] == ("1 TiB", "default")
    assert found["max-bytes-per-day"] == ("2 TiB", "default")


@pytest.fixture
def one_utc_day() -> None:
    """Lets midnight pass, if it is near."""
    if (left := DAY_SECONDS - time.time() % DAY_SECONDS) < 60:
        time.sleep(left + 1)


@pytest.mark.usefixtures("one_utc_day")
def test_the_days_cap_counts_every_run_of_a_table_and_lets_clean_up_go_on(site: Site) -> None:
    table = site.table(regions=["aa"])
    site.policy(f"[defaults]\nmax-bytes-per-day = {2 * table.bytes()}")
    site.run("maintain", "db.t")

    table.add({"bb": 5, "cc": 5})
    site.run("maintain", "db.t")
    assert sorted(table.files_by_region().values()) == [1, 1, 5]

    other = site.table("db.other")
    report = site.each("maintain", "db.*", "--expire-older-than", "0s")["db.t"]
    assert sorted(table.files_by_region().values()) == [1, 1, 5]
    assert "max-bytes-per-day" in str(report["compaction"])
    assert len(table.snapshots()) == 1
    assert other.is_compacted()
