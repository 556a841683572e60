"""`tag`, which makes restore points, and what `inspect` says about the bytes that refs keep."""

from datetime import UTC, datetime, tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from tests.support.catalogs.sites import open_site
from tests.support.cleanup.clock import pass_days
from tests.support.cleanup.tables import DAY_MS, Subject, create, overwritten
from tests.support.java.tables import Lake, rows
from tests.support.lifecycle.retention import (
    DAY,
    HOUR,
    about,
    check_obeys_a_pause,
    now_away_from_the_end_of,
    start_of,
    to_ms,
    write_policy,
)

DAILY = "--restore-points=7 daily"
DAILY_AND_MONTHLY = "--restore-points=7 daily, 12 monthly"
EVERY_PERIOD = "--restore-points=24 hourly, 7 daily, 4 weekly, 12 monthly, 3 yearly"


@pytest.fixture(autouse=True)
def now() -> datetime:
    return now_away_from_the_end_of(HOUR, margin_seconds=20)


def daily(moment: datetime) -> str:
    return f"icepress-daily-{moment:%Y-%m-%d}"


def monthly(moment: datetime) -> str:
    return f"icepress-monthly-{moment:%Y-%m}"


def ends_of_every_period(now: datetime, zone: tzinfo) -> dict[str, int]:
    """The tags of `EVERY_PERIOD`, each with the time at which it is to end."""
    local = now.astimezone(zone)
    today = start_of("day", local)
    ends = {
        f"icepress-hourly-{local:%Y-%m-%dT%H}": start_of("hour", local) + 24 * HOUR,
        daily(local): today + 7 * DAY,
        f"icepress-weekly-{local:%G-W%V}": today + (28 - local.weekday()) * DAY,
        monthly(local): start_of("month", local).replace(year=local.year + 1),
        f"icepress-yearly-{local:%Y}": start_of("year", local).replace(year=local.year + 3),
    }
    return {name: to_ms(end) for name, end in ends.items()}


def tags(table: Subject) -> dict[str, int]:
    """The snapshot of each tag, as Java reads it."""
    refs = table.java().refs()
    return {name: refs[name].snapshotId() for name in refs if refs[name].isTag()}


def end_in_java(table: Subject, name: str) -> int:
    """Java counts a ref's age from the time of its snapshot, and not from when it was made."""
    java = table.java()
    return java.snapshot(name).timestampMillis() + java.refs()[name].maxRefAgeMs()


@pytest.mark.parametrize(
    ("version", "zone"), [(1, "UTC"), (2, "Pacific/Kiritimati"), (3, "Pacific/Pago_Pago")]
)
def test_java_reads_a_tag_for_each_period_that_ends_with_its_last_period(
    lake: Lake, now: datetime, version: int, zone: str
):
    table = overwritten(lake, 500, 400, version=version)
    snapshots = table.snapshots()
    ends = ends_of_every_period(now, ZoneInfo(zone))

    run = table.run("tag", EVERY_PERIOD, f"--time-zone={zone}")

    assert run.status == "done"
    assert tags(table) == dict.fromkeys(ends, table.head())
    assert {name: end_in_java(table, name) for name in ends} == ends
    assert {tag["name"]: tag["expires_ms"] for tag in run.report["tags"]} == ends
    assert {tag["snapshot_id"] for tag in run.report["tags"]} == {str(table.head())}
    assert table.snapshots() == snapshots


def test_a_repeat_makes_no_second_tag_and_does_not_move_the_first(lake: Lake, now: datetime):
    table = overwritten(lake, 0)
    first = table.head()
    table.run("tag", DAILY)
    table.overwrite([1])

    assert "tags" not in table.is_left_alone_by("tag", DAILY).report

    table.run("tag", DAILY_AND_MONTHLY)
    assert tags(table) == {daily(now): first, monthly(now): table.head()}


def test_other_peoples_refs_are_left_as_they_are_even_under_our_names(lake: Lake, now: datetime):
    table = overwritten(lake, 2, 1)
    first, _ = table.snapshot_ids()
    refs = table.java().manageSnapshots()
    refs.createTag("audit", first).setMaxRefAgeMs("audit", 90 * DAY_MS)
    refs.createTag("icepress-daily-2020-01-01", first)
    refs.createTag(daily(now), first)
    refs.createBranch(monthly(now), first)
    refs.commit()
    before = table.metadata()["refs"]

    about(table, "maintain", EVERY_PERIOD, "--expire-older-than=0s")

    after = table.metadata()["refs"]
    assert {name: after[name] for name in before} == before
    assert len(after) == len(before) + 3


@pytest.mark.parametrize("expirer", ["icepress", "java"])
def test_a_restore_point_outlasts_expiry_until_its_own_end(lake: Lake, now: datetime, expirer: str):
    table = overwritten(lake, 400)
    table.run("tag", DAILY_AND_MONTHLY)
    table.overwrite([1])

    def expire_after(days: float) -> set[str]:
        pass_days(table, days)
        if expirer == "java":
            table.expire_all_but_newest()
        else:
            table.run("expire", "--older-than=0s")
        return set(tags(table))

    assert expire_after(5.9) == {daily(now), monthly(now)}
    assert expire_after(1.2) == {monthly(now)}
    assert [row["id"] for row in table.read(table.head(monthly(now)))] == [0]
    assert expire_after(360) == set()
    assert table.ids_by_snapshot() == [[1]]


def test_a_writer_that_gets_in_first_keeps_its_commit_and_its_tag(lake: Lake, now: datetime):
    table = overwritten(lake, 1)
    first = table.head()
    with table.racing():
        table.insert(rows([1]))
        table.tag(daily(now), first)

    report = table.run("tag", DAILY_AND_MONTHLY).report

    assert table.ids() == [0, 1]
    assert table.metadata()["refs"][daily(now)] == {"snapshot-id": first, "type": "tag"}
    assert [tag["name"] for tag in report["tags"]] == [monthly(now)]
    assert end_in_java(table, monthly(now)) == ends_of_every_period(now, UTC)[monthly(now)]


def test_a_rest_catalog_stores_the_tag_with_its_age(
    request: pytest.FixtureRequest, tmp_path: Path, now: datetime
):
    with open_site("rest", request.config, tmp_path) as site:
        table = site.table(files=1)

        assert site("tag", "db.t", DAILY)["status"] == "done"
        assert site("tag", "db.t", DAILY)["status"] == "nothing_to_do"

        head = table.load().current_snapshot()
        ref = table.load().refs()[daily(now)]
    assert (ref.snapshot_ref_type, ref.snapshot_id) == ("tag", head.snapshot_id)
    assert head.timestamp_ms + ref.max_ref_age_ms == ends_of_every_period(now, UTC)[daily(now)]


def test_a_table_with_no_snapshot_gets_no_tag(lake: Lake):
    create(lake).is_left_alone_by("tag", DAILY)


def test_the_head_of_the_named_branch_is_tagged(lake: Lake, now: datetime):
    table = overwritten(lake, 2, 1)
    first, _ = table.snapshot_ids()
    table.java().manageSnapshots().createBranch("trial", first).commit()

    table.run("tag", DAILY, "--branch=trial")

    assert tags(table) == {daily(now): first}


def test_a_bad_schedule_is_a_usage_error_that_names_the_option(lake: Lake):
    table = overwritten(lake, 1)

    assert "restore-points" in table.refuses("tag", expect=2)
    for schedule in ("daily", "7", "0 daily", "7 fortnightly", "7 daily, 3 daily"):
        assert "restore-points" in table.refuses("tag", f"--restore-points={schedule}", expect=2)


def test_maintain_tags_what_it_has_compacted_once_the_policy_asks(lake: Lake, now: datetime):
    table = create(lake)
    table.insert(rows([0]))
    assert "tag" not in about(table, "maintain")
    write_policy(lake.warehouse, "[defaults]\nrestore-points = '7 daily'")
    assert "tag" not in about(table, "maintain", "--restore-points=none")
    table.insert(*(rows([id_]) for id_ in range(1, 9)))

    report = about(table, "maintain")

    assert (report["compaction"]["status"], report["tag"]["status"]) == ("committed", "done")
    assert tags(table) == {daily(now): table.head()}
    assert about(table, "maintain")["tag"]["status"] == "nothing_to_do"


def test_a_dry_run_names_the_tags_of_the_real_run_which_alone_is_in_the_history(lake: Lake):
    table = overwritten(lake, 1)

    preview = table.run("tag", DAILY_AND_MONTHLY, "--dry-run").report
    report = table.run("tag", DAILY_AND_MONTHLY).report

    assert preview["status"] == "dry_run"
    assert preview["tags"] == report["tags"]
    assert [run["status"] for run in about(table, "history")["runs"]] == ["done"]


def test_it_obeys_a_pause(lake: Lake):
    check_obeys_a_pause(overwritten(lake, 1), "tag", DAILY)


def test_inspect_shows_the_bytes_that_each_ref_keeps(lake: Lake, now: datetime):
    table = create(lake)
    table.insert(rows(range(10)))
    table.tag("first", table.head())
    (shared,) = table.files()
    table.insert(rows(range(10, 50)))
    table.delete_keys([{"id": 10}])
    table.java().manageSnapshots().createBranch("trial").commit()
    on_the_branch = sum(file.size for file in table.files())
    table.overwrite([99])
    table.run("tag", DAILY)

    refs = {ref["name"]: ref for ref in about(table, "inspect")["refs"]}

    figures = {
        name: (ref["kind"], ref["files"], ref["bytes"], ref["bytes_alone"], ref["expires_ms"])
        for name, ref in refs.items()
    }
    assert figures == {
        "first": ("tag", 1, shared.size, 0, None),
        "trial": ("branch", 3, on_the_branch, on_the_branch - shared.size, None),
        daily(now): ("tag", 0, 0, 0, end_in_java(table, daily(now))),
    }
    for name, ref in refs.items():
        assert ref["snapshot_id"] == str(table.head(name))
