"""The lifecycle steps in the Python package: their calls, and the fields of their reports."""

import copy
import pickle
from datetime import datetime, timedelta

import pytest

from tests.bindings.events import (
    ALL_OPTIONS,
    IN_DATE_IDS,
    OPTIONS_BY_STEP,
    STEPS,
    delete_behind_a_tag,
    events,
    ids,
)
from tests.bindings.printed import as_printed
from tests.support.bindings.python_package import icepress as icepress
from tests.support.disk import contents
from tests.support.paths import local_path


@pytest.fixture
def table(warehouse):
    return events(warehouse)


def call_every_step(icepress, table, **arguments):
    loaded = table.pyiceberg()
    return [
        icepress.expire_rows(loaded, **OPTIONS_BY_STEP["expire_rows"], **arguments),
        icepress.erase(loaded, **arguments),
        icepress.tag(loaded, **OPTIONS_BY_STEP["tag"], **arguments),
        icepress.recompress(loaded, **OPTIONS_BY_STEP["recompress"], **arguments),
        icepress.compute_statistics(loaded, **arguments),
    ]


def test_old_rows_are_removed_and_the_pyiceberg_table_is_refreshed(icepress, table):
    loaded = table.pyiceberg()
    told = []

    report = icepress.expire_rows(
        loaded,
        row_ttl=timedelta(days=30),
        row_ttl_column="day",
        progress=lambda *bytes_: told.append(bytes_),
    )

    assert ids(table) == list(IN_DATE_IDS)
    assert (report.status, report.snapshot_id) == ("done", loaded.current_snapshot().snapshot_id)
    assert (report.rows.column, report.rows.rows_removed) == ("day", 30)
    assert (report.rows.files_dropped, report.rewrite.files_rewritten) == (1, 1)
    assert told[-1] == (report.rewrite.bytes_rewritten, report.rewrite.bytes_rewritten)


def test_removing_most_rows_raises_with_the_report(icepress, table):
    before = ids(table)

    with pytest.raises(icepress.IcepressError, match="row-ttl-max-share") as raised:
        icepress.expire_rows(
            table.pyiceberg(),
            row_ttl="1h",
            row_ttl_column="day",
            row_ttl_from="clock",
            row_ttl_lateness="1h",
        )

    assert (raised.value.kind, raised.value.report.status) == ("refused", "failed")
    assert ids(table) == before


def test_an_erasure_names_the_tag_in_its_way_until_that_is_gone(icepress, table):
    tagged = delete_behind_a_tag(table)
    loaded = table.pyiceberg()
    deleting = loaded.current_snapshot().snapshot_id

    erasure = icepress.erase(loaded, within=timedelta(days=30)).erasure

    assert erasure.state == "held_back"
    (holder,) = (it for it in erasure.holders if it.kind == "tag")
    assert (holder.name, holder.snapshot_id, holder.is_late) == ("audit", tagged, True)
    deletion = erasure.oldest_deletion
    assert deletion.snapshot_id == deleting
    deleted_at = datetime.fromisoformat(deletion.deleted_at)
    assert datetime.fromisoformat(deletion.deadline) == deleted_at + timedelta(days=30)

    loaded.manage_snapshots().remove_tag("audit").commit()
    icepress.expire(loaded, older_than="0s")
    erasure = icepress.erase(loaded).erasure
    assert (erasure.state, erasure.oldest_deletion, erasure.holders) == ("erased", None, ())


def test_a_restore_point_is_made_once_and_inspect_shows_what_it_keeps(icepress, table):
    loaded = table.pyiceberg()

    (point,) = icepress.tag(loaded, restore_points="2 yearly").tags

    assert loaded.refs()[point.name].snapshot_id == point.snapshot_id
    assert icepress.tag(loaded, restore_points="2 yearly").tags == ()

    before = icepress.inspect(loaded).bytes
    loaded.delete("id < 10")
    health = icepress.inspect(loaded)
    (ref,) = health.refs
    assert (ref.name, ref.kind, ref.snapshot_id) == (point.name, "tag", point.snapshot_id)
    assert (ref.expires_ms, ref.files) == (point.expires_ms, 1)
    assert ref.bytes == ref.bytes_alone == before - health.bytes


def test_cold_files_are_recompressed(icepress, table):
    before = table.rows()

    rewrite = icepress.recompress(table.pyiceberg(), cold_after="1d", cold_level=5).rewrite

    assert (rewrite.files_rewritten, rewrite.files_written) == (2, len(table.data_files()))
    assert rewrite.bytes_written < rewrite.bytes_rewritten
    assert table.rows() == before


@pytest.mark.parametrize("columns", [["id", "day"], "id,day"])
def test_the_named_columns_are_counted(icepress, table, columns):
    loaded = table.pyiceberg()

    counts = icepress.compute_statistics(loaded, columns=columns).distinct_counts

    assert [(it.name, it.distinct) for it in counts.columns] == [("id", 1030), ("day", 2)]
    (file,) = loaded.metadata.statistics
    assert (counts.snapshot_id, counts.path) == (file.snapshot_id, file.statistics_path)
    assert local_path(counts.path).is_file()


@pytest.mark.parametrize(
    ("function", "options", "words"),
    [
        ("expire_rows", {}, "row-ttl"),
        ("tag", {}, "restore-points"),
        ("recompress", {}, "cold-after"),
        ("erase", {"row_ttl": "30d"}, "does not apply to erase"),
        ("compute_statistics", {"columns": ["absent"]}, "absent"),
        ("compute_statistics", {"columns": []}, "statistics.columns"),
    ],
)
def test_a_missing_or_wrong_option_is_named(icepress, table, function, options, words):
    before = table.metadata_location()

    with pytest.raises(icepress.IcepressError, match=words) as raised:
        getattr(icepress, function)(table.pyiceberg(), **options)

    assert raised.value.kind == "invalid_input"
    assert table.metadata_location() == before


def test_a_dry_run_and_a_pause_change_nothing(icepress, warehouse, table, tmp_path):
    state = tmp_path / "state"
    before = contents(warehouse.folder)

    previews = call_every_step(icepress, table, state=state, dry_run=True)
    warehouse.icepress("--state", state, "pause", table.name)
    paused = call_every_step(icepress, table, state=state)

    statuses = [report.status for report in previews]
    assert statuses == ["dry_run", "nothing_to_do", "dry_run", "dry_run", "dry_run"]
    assert {report.status for report in paused} == {"paused"}
    assert contents(warehouse.folder) == before


def test_maintain_has_the_report_of_each_step_that_is_on(icepress, table):
    loaded = table.pyiceberg()
    assert list(icepress.inspect(loaded, **ALL_OPTIONS).next_run.lifecycle) == STEPS

    report = icepress.maintain(loaded, **ALL_OPTIONS)

    assert list(report.cleanups) == ["manifests", "expire", "orphans", *STEPS]
    for step in STEPS:
        assert getattr(report, step) is report.cleanups[step]
    assert report.expire_rows.rows.rows_removed == 30
    assert ids(table) == list(IN_DATE_IDS)
    assert {pickle.loads(pickle.dumps(report))} == {report}

    plain = icepress.maintain(loaded)
    assert [getattr(plain, step) for step in STEPS] == [None] * len(STEPS)


def test_reports_have_every_field_and_value_of_the_command_lines_json(icepress, warehouse, table):
    from icepress._reports import inspection, maintenance_report

    delete_behind_a_tag(table)
    flags = [f"--{name}={value}" for name, value in ALL_OPTIONS.items()]
    (health,) = warehouse.icepress("inspect", table.name, *flags).report["tables"]
    (run,) = warehouse.icepress("maintain", table.name, *flags).report["tables"]

    assert health["refs"]
    assert run["erase"]["erasure"]["holders"]
    assert run["tag"]["tags"]
    assert as_printed(inspection(health)) == health
    fields = as_printed(maintenance_report(run))
    del fields["cleanups"]
    assert fields == run


def test_reports_from_before_the_lifecycle_steps_are_still_made_and_unpickled(icepress, table):
    cleanup = icepress.CleanupReport("db.t", "done", "", None, (), (), 0, 0, 0, (), 0, 0, 0, (), ())
    run = icepress.MaintenanceReport("db.t", "done", "", None, None, None, None, None, {})
    health = icepress.inspect(table.pyiceberg())
    added_fields = [
        (cleanup, ["rows", "rewrite", "erasure", "tags", "distinct_counts", "next_due_ms"]),
        (run, STEPS),
        (health, ["refs"]),
        (health.next_run, ["lifecycle"]),
    ]

    for report, names in added_fields:
        older = copy.copy(report)
        for name in names:
            del vars(older)[name]
        assert pickle.loads(pickle.dumps(older)) == report
