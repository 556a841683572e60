"""`expire-rows`, which is the one step that changes a table's rows.

The random test takes its seeds from `ICEPRESS_CASES`, such as `0..500` for a range or `7` for one.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime
from threading import Event

import pytest

from tests.support.cleanup.clock import pass_days
from tests.support.cleanup.tables import Subject, create
from tests.support.disk import damaged
from tests.support.java.checks import assert_same_rows, check_survives_expiry
from tests.support.java.tables import Lake, rows
from tests.support.lifecycle.retention import (
    DAY,
    MICROSECOND,
    NO_METRICS,
    RandomEvents,
    about,
    aged,
    check_commits,
    check_obeys_a_pause,
    date_last_write,
    events,
    operations,
    spell,
    write_policy,
)
from tests.support.ownership import refusal
from tests.support.paths import local_path

# With this age, the lateness is three days.
TTL = ("--row-ttl=30d", "--row-ttl-column=ts")
ANY_SHARE = "--row-ttl-max-share=1"

# Three files, as the age in days of each id.
OLD = {1: 50, 2: 40}
STRADDLING = {3: 45, 4: 20, 5: 10}
IN_DATE = {6: 5, 7: 3, 8: 1}
KEPT = [4, 5, 6, 7, 8]


def three_files(lake: Lake, **options) -> Subject:
    return events(lake, aged(OLD), aged(STRADDLING), aged(IN_DATE), **options)


def expire_rows(table: Subject, *options: object):
    return check_commits(table, "expire-rows", *options)


def seeds() -> range:
    first, _, end = os.environ.get("ICEPRESS_CASES", "0..9").partition("..")
    return range(int(first), int(end or int(first) + 1))


@pytest.mark.parametrize("seed", seeds())
def test_on_a_random_table_sparks_delete_removes_every_row_that_we_remove(lake: Lake, seed: int):
    case = RandomEvents(lake, seed)
    table = case.table
    before = table.read()
    has_replaced_a_vector = any("removed-dvs" in it["summary"] for it in table.snapshots())
    twin = lake.warehouse.register("db.twin", table.metadata_location())
    # Without the test for null, Iceberg Java would drop the partition of the rows with no time.
    lake.warehouse.sql(f"DELETE FROM db.twin WHERE ts IS NOT NULL AND ts < {case.spark_cutoff()}")
    kept_by_spark = set(lake.table(twin.name).ids())
    assert kept_by_spark == {row["id"] for row in before if not case.is_old(row["id"])}
    preview = table.run("expire-rows", *case.options, "--dry-run").report

    run = expire_rows(table, *case.options)

    kept = set(table.ids())
    assert kept_by_spark <= kept
    # On format version 3 this compares each row's id and sequence number too.
    assert_same_rows(table.read(), [row for row in before if row["id"] in kept])
    late = [id_ for id_ in kept if case.is_too_late(id_)]
    assert [id_ for id_ in late if case.is_provably_old(id_)] == []
    if late:
        assert run.skipped("unproven")

    figures = run.report["rows"]
    assert datetime.fromisoformat(figures["cutoff"]).replace(tzinfo=UTC) == case.cutoff
    assert figures == preview["rows"]
    # A file is dropped unread, so its count may include rows that were already deleted.
    assert figures["rows_removed"] >= len(before) - len(kept)
    if not case.has_deletes:
        assert figures["rows_removed"] == len(before) - len(kept)

    table.is_left_alone_by("expire-rows", *case.options)
    # Once Java has replaced one vector of a Puffin file, its own expiry deletes the others too.
    if not has_replaced_a_vector:
        check_survives_expiry(table)


@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamptz", "timestamptz_ns"])
def test_a_row_on_the_cutoff_stays_and_the_one_just_before_it_goes(lake: Lake, kind: str):
    cutoff = datetime(2024, 2, 29, 12, 30, 15, 250_000, UTC)
    just_before = cutoff - (DAY if kind == "date" else MICROSECOND)
    times = [just_before, cutoff, just_before, cutoff, None, cutoff - 10 * DAY]
    found = [{"id": id_, "ts": spell(moment, kind)} for id_, moment in enumerate(times)]
    # The first two are judged by their files' bounds, and the others row by row.
    table = events(lake, found[:1], found[1:2], found[2:], version=3, kind=kind)
    date_last_write(table, cutoff + 30 * DAY)

    report = expire_rows(table, *TTL, ANY_SHARE).report

    assert table.ids() == [1, 3, 4]
    expected = "2024-02-29" if kind == "date" else "2024-02-29T12:30:15.250Z"
    assert (report["rows"]["column"], report["rows"]["cutoff"]) == ("ts", expected)


@pytest.mark.parametrize("version", [2, 3], ids=["v2", "v3"])
def test_an_old_file_is_dropped_unread_with_its_position_deletes(lake: Lake, version: int):
    table = events(lake, aged(OLD), aged(IN_DATE), version=version)
    table.delete_positions([1, 6])

    with ExitStack() as stack:
        for file in table.data():
            stack.enter_context(damaged(local_path(file.location)))
        report = table.run("expire-rows", *TTL).report

    assert table.ids() == [7, 8]
    assert operations(table)[-1] == "delete"
    assert report["rows"]["files_dropped"] == 1
    assert [file.target for file in table.deletes()] == [file.location for file in table.data()]
    check_survives_expiry(table)


def test_a_row_in_date_that_was_already_deleted_is_not_counted_as_removed(lake: Lake):
    table = events(lake, aged(STRADDLING), aged(IN_DATE))
    table.delete_positions([5])

    report = expire_rows(table, *TTL).report

    assert table.ids() == [4, 6, 7, 8]
    assert report["rows"]["rows_removed"] == 1


def test_a_straddling_file_waits_until_its_oldest_row_is_past_the_lateness(lake: Lake):
    table = events(lake, aged({1: 32.9, 2: 1}), aged({3: 33.1, 4: 30.1, 5: 29.9, 6: 1}))

    expire_rows(table, *TTL)
    assert table.ids() == [1, 2, 5, 6]
    assert operations(table) == ["append", "overwrite"]

    expire_rows(table, *TTL, "--row-ttl-lateness=2d")
    assert table.ids() == [2, 5, 6]


def test_a_null_stays_though_every_other_row_of_its_file_is_old(lake: Lake):
    table = events(lake, aged({1: 50, 2: None}), aged({3: None}), aged(IN_DATE))

    expire_rows(table, *TTL)

    assert table.ids() == [2, 3, 6, 7, 8]


def test_without_metrics_only_a_partition_proves_that_rows_are_old(lake: Lake):
    table = events(lake, aged({0: 60}), properties=NO_METRICS)
    table.repartition(add=[("day", "ts")])
    table.insert(aged({**OLD, 3: None, **IN_DATE}))

    run = expire_rows(table, *TTL)

    assert table.ids() == [0, 3, 6, 7, 8]
    assert [entry["files"] for entry in run.skipped("unproven")] == [1]


def test_the_column_is_followed_through_a_rename_and_not_by_its_name(lake: Lake):
    table = three_files(lake)
    with table.alter() as schema:
        schema.renameColumn("ts", "seen")
    with table.alter() as schema:
        schema.addColumn("ts", lake.type("timestamptz"))

    table.is_left_alone_by("expire-rows", *TTL)
    expire_rows(table, "--row-ttl=30d", "--row-ttl-column=seen")

    assert table.ids() == KEPT


def test_only_the_named_branch_loses_rows(lake: Lake):
    table = three_files(lake)
    table.java().manageSnapshots().createBranch("trial").commit()
    main = table.head()

    table.run("expire-rows", *TTL, "--branch=trial")

    assert table.head() == main
    table.branch = "trial"
    assert table.ids() == KEPT


def append_old_and_new_rows(table: Subject) -> None:
    table.insert(aged({11: 60}), aged({12: 60, 13: 1}), aged({14: 0}))


def renew_old_rows(table: Subject) -> None:
    table.upsert(aged({1: 0, 3: 0, 4: 0}))


def delete_by_position(table: Subject) -> None:
    table.delete_positions([1, 4])


def merge_all_files(table: Subject) -> None:
    rewrite = table.java().newRewrite()
    for file in table.live_files():
        rewrite.deleteFile(file)
    (merged,) = table.write(table.read())
    rewrite.addFile(merged).commit()


@pytest.mark.parametrize(
    ("write", "in_date"),
    [
        (append_old_and_new_rows, [*KEPT, 13, 14]),
        (renew_old_rows, [1, 3, *KEPT]),
        (delete_by_position, [5, 6, 7, 8]),
        (merge_all_files, KEPT),
    ],
    ids=["append", "upsert", "delete", "compaction"],
)
@pytest.mark.parametrize("version", [2, 3], ids=["v2", "v3"])
@pytest.mark.parametrize("commit", ["drop", "rewrite"])
def test_a_writer_that_gets_in_before_the_commit_loses_no_row_that_is_in_date(
    lake: Lake, commit: str, version: int, write: Callable[[Subject], None], in_date: list[int]
):
    # The writer gets in before the first commit, which with no wholly old file is the rewrite.
    files = [OLD, STRADDLING] if commit == "drop" else [OLD | STRADDLING]
    table = events(lake, *map(aged, files), aged(IN_DATE), version=version)
    with table.racing():
        write(table)
        writers_head = table.head()
        writers_rows = table.read()

    run = table.run("expire-rows", *TTL, expect=None)

    assert writers_head in table.snapshot_ids()
    kept = table.ids()
    assert set(in_date) <= set(kept)
    assert table.read() == [row for row in writers_rows if row["id"] in kept]
    if write is append_old_and_new_rows:
        assert run.status == "done"
    else:
        assert run.status in ("done", "conflict", "nothing_to_do")
    expire_rows(table, *TTL)
    assert table.ids() == in_date


@pytest.mark.parametrize("files", [[OLD], [STRADDLING]], ids=["drop", "rewrite"])
@pytest.mark.parametrize("ttl", ["off", "90d"])
def test_nothing_is_committed_once_the_owner_has_changed_the_retention(lake: Lake, files, ttl: str):
    properties = {"icepress.row-ttl": "30d", "icepress.row-ttl-column": "ts"}
    table = events(lake, *map(aged, files), aged(IN_DATE), properties=properties)
    before = table.read()
    with table.racing():
        table.set_properties({"icepress.row-ttl": ttl})

    run = table.run("expire-rows", expect=None)

    assert run.status in ("failed", "conflict")
    assert operations(table) == ["append"]
    assert table.read() == before


def test_a_writer_that_never_pauses_loses_no_row_that_is_in_date(lake: Lake):
    table = three_files(lake, version=3, properties={"commit.retry.num-retries": "100"})
    has_written, should_stop = Event(), Event()

    def write() -> list[int]:
        in_date = []
        first = 100
        while not should_stop.is_set():
            table.insert(aged({first: 50}), aged({first + 1: 50, first + 2: 29, first + 3: 0}))
            in_date += [first + 2, first + 3]
            first += 4
            has_written.set()
            should_stop.wait(0.1)
        return in_date

    statuses = []
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            for _ in range(4):
                assert has_written.wait(60)
                has_written.clear()
                outcome = lake.warehouse.icepress(
                    "expire-rows", "db.t", *TTL, ANY_SHARE, expect=None
                )
                statuses.append(outcome.report["status"])
        finally:
            should_stop.set()

    assert "done" in statuses
    assert "failed" not in statuses
    expire_rows(table, *TTL, ANY_SHARE)
    assert table.ids() == KEPT + writer.result()


@pytest.mark.parametrize(
    "files",
    [
        [{1: 50, 2: 50, 3: 50}, {4: 1, 5: 1}],
        [{1: 50, 2: 50, 3: 50, 4: 1, 5: 1}],
        [{1: 50}, {2: 50, 3: 50, 4: 1}, {5: 1}],
        # Bounds alone would suggest that hardly any of this file is old.
        [{1: 34, 2: 34, 3: 34, 4: -900, 5: -900}],
    ],
    ids=["whole-files", "straddling", "both", "skewed"],
)
def test_removing_over_half_of_a_table_takes_an_override(lake: Lake, files):
    table = events(lake, *map(aged, files))

    assert "row-ttl-max-share" in table.refuses("expire-rows", *TTL)
    preview = table.run("expire-rows", *TTL, "--dry-run", expect=1).report
    assert "row-ttl-max-share" in refusal(preview)
    table.refuses("expire-rows", *TTL, "--row-ttl-max-share=0.59")

    expire_rows(table, *TTL, ANY_SHARE)
    assert table.ids() == [4, 5]


def test_exactly_half_may_go_and_the_rows_in_date_of_a_straddling_file_do_not_count(lake: Lake):
    table = events(lake, aged({1: 900, 2: 900}), aged({3: 900, 4: 29, 5: 29, 6: 29}))

    expire_rows(table, *TTL)

    assert table.ids() == [4, 5, 6]


@pytest.mark.parametrize("version", [2, 3], ids=["v2", "v3"])
def test_the_share_is_of_the_rows_that_position_deletes_have_left(lake: Lake, version: int):
    table = events(lake, aged(OLD), aged(IN_DATE), version=version)
    table.delete_positions([6, 7])
    assert "row-ttl-max-share" in table.refuses("expire-rows", *TTL)

    table.delete_positions([1])
    expire_rows(table, *TTL)

    assert table.ids() == [8]


def stalled(lake: Lake) -> Subject:
    """A table that was last written 100 days ago, when row 1 alone was old."""
    table = events(lake, aged({1: 140}), *(aged({id_: 110}) for id_ in range(2, 7)))
    pass_days(table, 100)
    return table


def test_the_clock_empties_a_stalled_table_only_if_its_owner_says_so(lake: Lake):
    table = stalled(lake)

    expire_rows(table, *TTL, ANY_SHARE)
    assert table.ids() == [2, 3, 4, 5, 6]

    table.refuses("expire-rows", *TTL, "--row-ttl-from=clock")
    expire_rows(table, *TTL, "--row-ttl-from=clock", ANY_SHARE)
    assert table.ids() == []


def test_maintenance_is_not_taken_for_a_write_even_once_the_last_write_has_expired(lake: Lake):
    table = stalled(lake)
    expire_rows(table, *TTL)
    assert table.compact()["status"] == "committed"
    table.is_left_alone_by("expire-rows", *TTL, ANY_SHARE)

    table.expire_all_but_newest()

    assert operations(table) == ["replace"]
    table.is_left_alone_by("expire-rows", *TTL, ANY_SHARE)
    # Another state folder knows nothing of the earlier runs.
    lake.warehouse.icepress("expire-rows", "db.t", *TTL, ANY_SHARE)
    assert table.ids() == [2, 3, 4, 5, 6]


def test_a_write_that_was_rolled_back_is_forgotten(lake: Lake):
    table = stalled(lake)
    expire_rows(table, *TTL)
    pass_days(table, 1)
    before_the_write = table.head()
    table.insert(aged({7: 0}))
    table.refuses("expire-rows", *TTL)

    table.java().manageSnapshots().rollbackTo(before_the_write).commit()
    table.expire_all_but_newest()

    assert operations(table) == ["delete"]
    table.is_left_alone_by("expire-rows", *TTL, ANY_SHARE)


def test_our_own_overwrite_and_a_writers_empty_commit_do_not_move_the_cutoff(lake: Lake):
    table = events(lake, aged({1: 140, 2: 110, 3: 110}))
    pass_days(table, 100)
    expire_rows(table, *TTL)
    table.insert()

    table.is_left_alone_by("expire-rows", *TTL, ANY_SHARE)

    assert table.ids() == [2, 3]


def test_a_writer_whose_clock_is_ahead_does_not_make_rows_old(lake: Lake):
    table = three_files(lake)
    pass_days(table, -365)

    table.run("expire-rows", *TTL, ANY_SHARE, expect=None)

    assert set(KEPT) <= set(table.ids())


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ([], "row-ttl"),
        (["--row-ttl=30d"], "row-ttl-column"),
        (["--row-ttl=30m", "--row-ttl-column=ts"], "row-ttl"),
        (["--row-ttl=30d", "--row-ttl-column=tz"], "tz"),
        (["--row-ttl=30d", "--row-ttl-column=id"], "id"),
        ([*TTL, "--row-ttl-from=yesterday"], "yesterday"),
        ([*TTL, "--row-ttl-max-share=50"], "row-ttl-max-share"),
    ],
)
def test_a_bad_option_is_a_usage_error_that_names_the_fault(lake: Lake, options, fault: str):
    assert fault in three_files(lake).refuses("expire-rows", *options, expect=2)


@pytest.mark.parametrize(
    "policy",
    [
        "[defaults]\nrow-ttl = '30d'",
        "[tables.'db.*']\nrow-ttl = '30d'",
        "[defaults]\nrow-ttl-column = 'ts'\n[tables.'db.*']\nrow-ttl = '30d'",
    ],
    ids=["defaults", "wildcard", "column-elsewhere"],
)
def test_no_wildcard_switches_it_on_without_naming_the_column(lake: Lake, policy: str):
    table = three_files(lake, properties={"icepress.row-ttl-column": "ts"})
    write_policy(lake.warehouse, policy)

    assert "row-ttl-column" in table.refuses("maintain", expect=2)


@pytest.mark.parametrize("section", ["[defaults]", "[tables.'db.*']"])
def test_only_a_table_that_is_named_in_full_can_have_the_override(lake: Lake, section: str):
    table = three_files(lake)
    options = "row-ttl = '2d'\nrow-ttl-column = 'ts'\nrow-ttl-max-share = 1"

    write_policy(lake.warehouse, f"{section}\n{options}")
    assert "named in full" in table.refuses("maintain", expect=2)

    write_policy(lake.warehouse, f"[tables.'db.t']\n{options}")
    about(table, "maintain")
    assert table.ids() == [8]


def test_a_wildcard_passes_over_tables_that_lack_its_column_or_opt_out(lake: Lake):
    table = three_files(lake)
    exempt = three_files(lake, name="db.exempt", properties={"icepress.row-ttl": "off"})
    undated = create(lake, name="db.undated")
    undated.insert(rows([1]))
    write_policy(lake.warehouse, "[tables.'db.*']\nrow-ttl = '30d'\nrow-ttl-column = 'ts'")

    assert about(table, "maintain")["expire_rows"]["status"] == "done"
    assert "expire_rows" not in about(exempt, "maintain")
    skipped = about(undated, "maintain")["expire_rows"]["skipped"]

    assert [entry["reason"] for entry in skipped] == ["no_such_column"]
    assert (table.ids(), exempt.ids(), undated.ids()) == (KEPT, [1, 2, 3, *KEPT], [1])


def test_maintain_removes_rows_only_once_it_is_asked_to(lake: Lake):
    table = three_files(lake)
    assert "expire_rows" not in about(table, "maintain")
    table.set_properties({"icepress.row-ttl": "30d", "icepress.row-ttl-column": "ts"})

    assert about(table, "inspect")["next_run"]["lifecycle"]["expire_rows"]["status"] == "dry_run"
    assert about(table, "maintain", "--dry-run")["expire_rows"]["rows"]["rows_removed"] == 3
    report = about(table, "maintain")

    assert (report["status"], report["expire_rows"]["rows"]["rows_removed"]) == ("done", 3)
    assert table.ids() == KEPT
    assert about(table, "maintain")["expire_rows"]["status"] == "nothing_to_do"


def test_a_refusal_under_maintain_fails_the_run_and_does_not_stop_the_later_steps(lake: Lake):
    table = three_files(lake)
    options = ("--row-ttl=2d", "--row-ttl-column=ts", "--restore-points=7 daily")

    report = about(table, "maintain", *options, expect=1)

    assert "row-ttl-max-share" in refusal(report["expire_rows"])
    assert report["tag"]["status"] == "done"
    assert table.ids() == [1, 2, 3, *KEPT]


def test_refusals_do_not_suspend_the_tables_other_maintenance(lake: Lake):
    table = three_files(lake)
    for _ in range(4):
        about(table, "maintain", "--row-ttl=2d", "--row-ttl-column=ts", expect=1)

    report = about(table, "maintain", "--restore-points=7 daily")

    assert (report["status"], report["tag"]["status"]) == ("done", "done")


def test_a_dry_run_gives_the_figures_of_the_real_run_which_alone_is_in_the_history(lake: Lake):
    table = three_files(lake)

    preview = table.run("expire-rows", *TTL, "--dry-run").report
    assert about(table, "history")["runs"] == []
    report = expire_rows(table, *TTL).report

    assert operations(table) == ["append", "delete", "overwrite"]
    assert preview["status"] == "dry_run"
    assert preview["rows"] == report["rows"]
    assert (report["rows"]["rows_removed"], report["rows"]["files_dropped"]) == (3, 1)
    for figure in ("files_rewritten", "bytes_rewritten"):
        assert preview["rewrite"][figure] == report["rewrite"][figure]
    (recorded,) = about(table, "history")["runs"]
    assert (recorded["status"], recorded["rows_expired"]) == ("done", 3)


def test_it_obeys_a_pause(lake: Lake):
    check_obeys_a_pause(three_files(lake), "expire-rows", *TTL)


def test_verify_accepts_a_rewrite_that_leaves_out_old_rows(lake: Lake):
    table = three_files(lake, version=3)

    expire_rows(table, *TTL, "--verify")

    assert table.ids() == KEPT
