"""The lifecycle steps in the jar: their calls, and the accessors of their reports."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import pytest
from py4j.protocol import Py4JJavaError

from tests.bindings.events import (
    ALL_OPTIONS,
    IN_DATE_IDS,
    OPTIONS_BY_STEP,
    STEPS,
    delete_behind_a_tag,
    events,
    ids,
)
from tests.support.bindings import java_build, jvm
from tests.support.disk import contents


@pytest.fixture(scope="module")
def view(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Any]:
    with jvm.started(tmp_path_factory.mktemp("java"), [java_build.jar()]) as started:
        yield started.view.io.icepress


@pytest.fixture
def state(tmp_path: Path) -> Path:
    return tmp_path / "state"


@pytest.fixture
def icepress(view: Any, warehouse: Any, state: Path) -> Any:
    return view.Icepress.forCatalog({"uri": warehouse.uri}).withStateFolder(str(state))


@pytest.fixture
def table(warehouse):
    return events(warehouse)


def call_every_step(icepress) -> list[Any]:
    return [
        icepress.expireRows("db.t", OPTIONS_BY_STEP["expire_rows"]),
        icepress.erase("db.t", {}),
        icepress.tag("db.t", OPTIONS_BY_STEP["tag"]),
        icepress.recompress("db.t", OPTIONS_BY_STEP["recompress"]),
        icepress.computeStatistics("db.t", {}),
    ]


def reports_of_steps(run) -> list[Any]:
    return [run.expireRows(), run.erase(), run.tag(), run.recompress(), run.statistics()]


def file_sizes(table) -> list[int]:
    return sorted(task.file.file_size_in_bytes for task in table.pyiceberg().scan().plan_files())


def test_old_rows_are_removed(icepress, table):
    only_old, mixed = file_sizes(table)
    last_write = datetime.fromtimestamp(table.snapshot()["timestamp-ms"] / 1000, UTC)

    report = icepress.expireRows("db.t", OPTIONS_BY_STEP["expire_rows"])

    assert ids(table) == list(IN_DATE_IDS)
    assert report.snapshotId().getAsLong() == table.snapshot()["snapshot-id"]
    assert report.cutoff().get() == str(last_write.date() - timedelta(days=30))
    assert (report.rowsRemoved(), report.filesDropped(), report.bytesDropped()) == (30, 1, only_old)
    assert (report.filesRewritten(), report.bytesRewritten()) == (1, mixed)
    assert (report.deleteFilesRemoved(), report.erasure().isEmpty()) == (0, True)
    assert (len(report.tags()), len(report.distinctCounts())) == (0, 0)


def test_removing_too_many_rows_is_thrown_with_the_steps_report(icepress, table):
    before = ids(table)

    with pytest.raises(Py4JJavaError) as caught:
        icepress.maintain("db.t", {**OPTIONS_BY_STEP["expire_rows"], "row-ttl-max-share": "0.001"})

    error = caught.value.java_exception
    assert error.kind().name() == "REFUSED"
    step = error.maintenanceReport().get().expireRows().get()
    assert error.report().get().toJson() == step.toJson()
    assert ids(table) == before


def test_an_erasure_names_the_tag_in_its_way_until_that_is_gone(icepress, table):
    tagged = delete_behind_a_tag(table)
    deleted_ms = table.snapshot()["timestamp-ms"]

    erasure = icepress.erase("db.t", {"erase-within": "30d"}).erasure().get()

    assert erasure.state() == "held_back"
    assert erasure.oldestDeletion().get().toEpochMilli() == deleted_ms
    assert erasure.erasedBefore().get().toEpochMilli() <= deleted_ms
    allowed = timedelta(milliseconds=erasure.deadline().get().toEpochMilli() - deleted_ms)
    assert allowed == timedelta(days=30)
    assert erasure.holderCount() == len(erasure.holders())
    assert list(erasure.unchecked()) == json.loads(erasure.toString())["unchecked"]
    (holder,) = (it for it in erasure.holders() if it.kind() == "tag")
    assert (holder.name(), holder.snapshotId().getAsLong()) == ("audit", tagged)
    assert (holder.isLate(), holder.until().isEmpty()) == (True, True)
    assert holder.detail()

    table.pyiceberg().manage_snapshots().remove_tag("audit").commit()
    icepress.expire("db.t", {"expire-older-than": "0s"})
    erasure = icepress.erase("db.t", {}).erasure().get()
    assert (erasure.state(), erasure.oldestDeletion().isEmpty()) == ("erased", True)


def test_a_restore_point_is_made_and_inspect_shows_what_it_keeps(icepress, table):
    only_old, _ = file_sizes(table)
    tagged = table.snapshot()["snapshot-id"]

    report = icepress.tag("db.t", {"restore-points": "2 yearly"})
    table.pyiceberg().delete("id < 10")

    (name,) = report.tags()
    (ref,) = icepress.inspect("db.t", {}).refs()
    assert (ref.name(), ref.kind(), ref.snapshotId()) == (name, "tag", tagged)
    assert (ref.files(), ref.bytes(), ref.bytesAlone()) == (1, only_old, only_old)
    (printed,) = json.loads(report.toJson())["tags"]
    assert ref.expires().get().toEpochMilli() == printed["expires_ms"]


def test_cold_files_are_recompressed_once_they_are_quiet(icepress, table):
    written_ms = table.snapshot()["timestamp-ms"]
    too_early = icepress.recompress("db.t", {"cold-after": "3d"})
    assert too_early.nextDue().get().toEpochMilli() > written_ms

    report = icepress.recompress("db.t", OPTIONS_BY_STEP["recompress"])

    sizes = file_sizes(table)
    assert (report.filesRewritten(), report.rowsRemoved()) == (2, 0)
    assert (report.filesWritten(), report.bytesWritten()) == (len(sizes), sum(sizes))


def test_the_named_columns_are_counted(icepress, table):
    report = icepress.computeStatistics("db.t", {"statistics-columns": "id,day"})

    assert dict(report.distinctCounts()) == {"id": 1030, "day": 2}
    assert len(table.metadata()["statistics"]) == 1


def test_a_dry_run_and_a_pause_change_nothing(icepress, warehouse, table, state):
    before = contents(warehouse.folder)

    previews = call_every_step(icepress.withDryRun())
    warehouse.icepress("--state", state, "pause", table.name)
    paused = call_every_step(icepress)

    statuses = [report.status().name() for report in previews]
    assert statuses == ["DRY_RUN", "NOTHING_TO_DO", "DRY_RUN", "DRY_RUN", "DRY_RUN"]
    assert {report.status().name() for report in paused} == {"PAUSED"}
    assert contents(warehouse.folder) == before


def test_maintain_has_the_report_of_each_step_that_is_on(icepress, table):
    run = icepress.maintain("db.t", ALL_OPTIONS)

    assert list(run.cleanups()) == ["manifests", "expire", "orphans", *STEPS]
    printed = json.loads(run.toJson())
    reports = [json.loads(report.get().toJson()) for report in reports_of_steps(run)]
    assert reports == [printed[step] for step in STEPS]
    assert ids(table) == list(IN_DATE_IDS)
    assert all(report.isEmpty() for report in reports_of_steps(icepress.maintain("db.t", {})))
