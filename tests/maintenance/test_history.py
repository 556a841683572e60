"""`history`, `status`, suspension, `pause` and `resume`."""

import time
from contextlib import closing

import pytest

from tests.maintenance.site import Site
from tests.support.compaction.steps import Run
from tests.support.warehouse import Warehouse


def standing(site: Site, name: str = "db.t") -> tuple[str, int]:
    report = site.one("status", name)
    return report["state"], report["failures_in_a_row"]


def fail(site: Site, times: int) -> None:
    for _ in range(times):
        assert site.one("maintain", "db.t", expect=1)["status"] == "failed"


def test_history_says_what_each_run_did_newest_first(site: Site) -> None:
    table = site.table()
    size, before, orphan = table.bytes(), site.contents(), table.orphan()
    before[orphan] = orphan.read_bytes()
    assert site.runs() == []

    start_ms = time.time_ns() // 1_000_000
    site.run("maintain", "db.t", "--expire-older-than", "0s")
    end_ms = time.time_ns() // 1_000_000
    deleted = [content for path, content in before.items() if not path.exists()]
    with table.broken():
        site.run("maintain", "db.t", expect=1)
    site.run("maintain", "db.t")

    idle, failed, worked = site.runs()
    assert [idle["status"], failed["status"]] == ["nothing_to_do", "failed"]
    assert worked["status"] == "done"
    assert (worked["table"], worked["failure"]) == ("db.t", None)
    assert (worked["files_compacted"], worked["bytes_compacted"]) == (5, size)
    assert worked["files_deleted"] == len(deleted)
    assert worked["bytes_deleted"] == sum(map(len, deleted))
    assert (
        start_ms <= worked["started_ms"] <= worked["started_ms"] + worked["duration_ms"] <= end_ms
    )
    assert 0 <= worked["estimated_cost_usd"] < 0.01
    assert table.snapshot()["manifest-list"].rpartition("/")[2] in str(failed["failure"])
    assert (idle["files_compacted"], idle["files_deleted"], idle["failure"]) == (0, 0, None)
    assert len({run["run"] for run in (idle, failed, worked)}) == 3
    assert site.runs("db.t", "--limit", 2) == [idle, failed]
    assert site.one("status", "db.t")["last_run"] == idle


def test_commands_for_one_step_are_recorded_and_dry_runs_are_not(site: Site) -> None:
    site.table()
    with site.unchanged():
        site.run("maintain", "db.t", "--dry-run")
        site.run("compact", "db.t", "--dry-run")

    site.run("compact", "db.t")
    site.run("expire", "db.t", "--older-than", "0s")

    expiry, compaction = site.runs()
    assert (compaction["status"], compaction["files_compacted"]) == ("done", 5)
    # The five files, their manifest and its list.
    assert (expiry["status"], expiry["files_deleted"]) == ("done", 7)


def test_history_follows_a_renamed_table_and_not_its_name(site: Site) -> None:
    site.table()
    site.run("maintain", "db.t")

    site.warehouse.catalog.rename_table("db.t", "db.renamed")
    site.table()

    assert [run["files_compacted"] for run in site.runs("db.renamed")] == [5]
    assert site.runs("db.t") == []


def test_status_says_which_tables_are_due_and_our_own_commit_makes_none_due(site: Site) -> None:
    busy, _ = site.table("db.busy"), site.table("db.calm")
    site.policy("[defaults]\ndue-after-commits = 2\nmin-interval = '0s'")
    site.run("maintain", "db.*")

    def due() -> set[str]:
        with site.unchanged():
            return {name for name, it in site.each("status").items() if it["due"]}

    assert due() == set()
    busy.add({"eu": 1})
    busy.add({"eu": 1})
    assert due() == {"db.busy"}
    site.run("maintain", "db.busy")
    assert due() == set()


@pytest.mark.parametrize("part", ["manifest list", "metadata"])
def test_the_fourth_failure_in_a_row_suspends_a_table_until_it_is_resumed(
    site: Site, part: str
) -> None:
    table = site.table()
    with table.broken(part):
        fail(site, 3)
        assert standing(site) == ("active", 3)
        fail(site, 1)
        assert standing(site) == ("suspended", 4)

    other = site.table("db.other")
    reports = site.each("maintain", "db.*")
    assert reports["db.t"]["status"] == "suspended"
    assert "icepress resume" in reports["db.t"]["message"]
    assert (table.is_compacted(), other.is_compacted()) == (False, True)

    site.run("resume", "db.t")
    assert standing(site) == ("active", 0)
    site.run("maintain", "db.t")
    assert table.is_compacted()


def test_a_success_or_a_resume_starts_the_count_again(site: Site) -> None:
    table = site.table()
    with table.broken():
        fail(site, 3)
    site.run("maintain", "db.t")
    assert standing(site) == ("active", 0)

    with table.broken():
        fail(site, 4)
        site.run("resume", "db.t")
        fail(site, 1)

    assert standing(site) == ("active", 1)


def test_a_suspended_table_can_be_mended_by_hand(site: Site) -> None:
    table = site.table()
    with table.broken():
        fail(site, 4)

    assert site.run("compact", "db.t")["status"] == "committed"


def test_a_mistyped_option_does_not_count_against_the_table(site: Site) -> None:
    site.table()

    site.run("maintain", "db.t", "--where", "regoin = 'eu'", expect=2)
    site.run("maintain", "db.t", "--sort-order", "regoin", expect=2)
    site.run("maintain", "db.t", "--orphans-older-than", "1h", expect=2)

    assert standing(site) == ("active", 0)


def test_pause_and_resume_take_patterns(site: Site) -> None:
    tables = [site.table(name) for name in ("db.a", "db.b", "db.c", "hr.a")]

    def paused() -> set[str]:
        return {name for name, it in site.each("status").items() if it["state"] == "paused"}

    with site.unchanged():
        site.run("pause", "*", "--dry-run")
    site.run("pause", "db.*", "--exclude", "db.c")
    site.run("pause", "db.a")
    with site.unchanged():
        site.run("resume", "*", "--dry-run")
    assert paused() == {"db.a", "db.b"}

    site.run("resume", "*.a")
    assert paused() == {"db.b"}
    assert site.each("maintain", "*")["db.b"]["status"] == "paused"
    assert [table.is_compacted() for table in tables] == [True, False, True, True]


def test_an_odd_name_is_paused_and_resumed_like_any_other(site: Site) -> None:
    odd, plain = site.table("db.a, b*/c"), site.table("hr.plain")

    site.run("pause", "db.*")
    site.run("maintain", "*")
    assert (odd.is_compacted(), plain.is_compacted()) == (False, True)

    site.run("resume", "db.*")
    site.run("maintain", "db.*")
    assert odd.is_compacted()
    assert [run["files_compacted"] for run in site.runs("db.*")] == [5]


def test_a_name_that_cannot_be_typed_is_passed_over_and_harms_no_other(site: Site) -> None:
    site.table("db.tab\tbed", files=0)
    site.table("db.blank ", files=0)
    site.table("db.plain")

    outcome = site.warehouse.icepress("--state", site.state, "pause", "db.*")

    assert "db.tab\\tbed" in outcome.stderr
    assert "db.blank " in outcome.stderr
    assert {name: it["state"] for name, it in site.each("status").items()} == {"db.plain": "paused"}


def test_pauses_at_the_same_moment_all_hold(site: Site) -> None:
    names = [site.table(f"db.t{number}", files=0).name for number in range(6)]

    start = site.warehouse.icepress.start
    for running in [start("--state", site.state, "pause", name) for name in names]:
        running.wait()

    assert [it["state"] for it in site.each("status").values()] == ["paused"] * 6


def test_a_pause_holds_through_a_rename_and_for_a_new_table_of_that_name(site: Site) -> None:
    site.table()
    site.run("pause", "db.t")

    site.warehouse.catalog.rename_table("db.t", "db.renamed")
    site.table()

    assert [it["status"] for it in site.each("maintain", "db.*").values()] == ["paused"] * 2
    site.run("resume", "db.*")
    assert [it["compaction"]["status"] for it in site.each("maintain", "db.*").values()] == [
        "committed"
    ] * 2


@pytest.mark.parametrize("command", ["compact", "manifests", "expire", "orphans"])
def test_a_command_for_one_step_obeys_a_pause(site: Site, command: str) -> None:
    table = site.table()
    table.add({"eu": 1})
    table.age(10)
    table.orphan()
    before, location = site.warehouse.files(), table.metadata_location()
    site.run("pause", "db.t")

    (failure,) = site.run(command, "db.t", expect=1)["failures"]

    assert failure["kind"] == "cancelled"
    assert "icepress resume" in failure["message"]
    assert (site.warehouse.files(), table.metadata_location()) == (before, location)
    assert standing(site) == ("paused", 0)


def test_a_pause_after_the_rewrite_stops_the_commit(site: Site) -> None:
    table = site.table()
    run = Run(table)
    run.rewrite()
    site.run("pause", "db.t")

    (failure,) = site.run("commit", run.folder, expect=1)["failures"]

    assert failure["kind"] == "cancelled"
    assert not table.is_compacted()
    site.run("resume", "db.t")
    site.run("commit", run.folder)
    assert table.is_compacted()
    assert len(table.rows()) == 15


def test_a_damaged_list_of_pauses_is_not_taken_for_an_empty_one(site: Site) -> None:
    table = site.table()
    site.run("pause", "db.t")
    holds = site.state / "holds.json"
    holds.write_bytes(holds.read_bytes()[:-5])

    report = site.run("maintain", "db.t", expect=1)

    assert "holds.json" in str(report)
    assert not table.is_compacted()


@pytest.mark.parametrize("mistyped", ["db.ordres", "bd.*"])
def test_a_pause_that_stops_nothing_is_not_reported_as_done(site: Site, mistyped: str) -> None:
    site.table("db.orders")

    report = site.run("pause", mistyped, expect=None)

    assert report["status"] == "failed"


def test_a_renamed_tables_pause_outlives_that_of_a_new_table_of_its_name(site: Site) -> None:
    site.table()
    site.run("pause", "db.t")
    site.warehouse.catalog.rename_table("db.t", "db.renamed")
    site.table()

    site.run("pause", "db.t")
    assert standing(site, "db.renamed")[0] == "paused"
    site.run("resume", "db.t")

    assert [standing(site, name)[0] for name in ("db.t", "db.renamed")] == ["active", "paused"]


def test_a_pause_leaves_the_same_name_in_another_catalog_alone(site: Site, tmp_path) -> None:
    site.table()
    (tmp_path / "other").mkdir()
    with closing(Warehouse(tmp_path / "other")) as warehouse:
        other = Site(warehouse)
        other.state = site.state
        other.table()

        site.run("pause", "db.t")

        assert (standing(site)[0], standing(other)[0]) == ("paused", "active")


@pytest.mark.parametrize("narrowing", ["--observe", "--compaction=false", "--where=id < 0"])
def test_a_run_that_its_caller_narrowed_leaves_the_table_due(site: Site, narrowing: str) -> None:
    site.table()

    site.run("maintain", "db.t", narrowing)

    assert site.one("status", "db.t")["due"] == "new"
