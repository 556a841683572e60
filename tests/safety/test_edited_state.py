"""An edited plan, result or checkpoint gets no file written or deleted outside the table."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

from tests.support.cleanup.runs import state_folder
from tests.support.cleanup.tables import Subject, create, overwritten
from tests.support.cli import Icepress
from tests.support.compaction.steps import Run
from tests.support.disk import contents, stray, undeletable
from tests.support.java.tables import Lake, rows


@pytest.fixture
def table(lake: Lake) -> Subject:
    made = create(lake)
    made.insert(rows([0]), rows([1]))
    return made


@pytest.fixture
def run(table: Subject) -> Run:
    return Run(table, "--rewrite-all")


@pytest.fixture
def elsewhere(lake: Lake) -> Iterator[Path]:
    """A folder that nothing may change."""
    folder = stray(lake.warehouse.root / "elsewhere" / "only-copy.json").parent
    before = contents(folder)
    yield folder
    assert contents(folder) == before


@contextmanager
def edited(folder: Path, pattern: str) -> Iterator[dict[str, Any]]:
    (path,) = folder.glob(pattern)
    document = json.loads(path.read_text())
    yield document
    path.write_text(json.dumps(document))


def check_commit_is_refused(run: Run) -> str:
    location = run.table.metadata_location()
    report = run.commit(expect=None)
    assert report["status"] in ("failed", "conflict")
    assert run.table.metadata_location() == location
    return str(report["message"])


def test_rewrite_refuses_a_plan_whose_locations_are_not_the_tables(
    run: Run, elsewhere: Path
) -> None:
    target, hashed = f"file://{elsewhere}", {"write.object-storage.enabled": "true"}
    honest = json.loads((run.folder / "plan.json").read_text())["definition"]
    for change in (
        {"location": target},
        {"location": f"{honest['location']}/../../../elsewhere"},
        {"properties": {"write.data.path": target}},
        {"properties": {"write.folder-storage.path": target}},
        {"properties": {"write.object-storage.path": target, **hashed}},
    ):
        with edited(run.folder, "plan.json") as plan:
            plan["definition"] = honest | change
        assert run.rewrite(expect=None)["status"] == "failed", change
        assert run.outputs() == []


def test_commit_refuses_files_that_were_written_elsewhere_without_a_catalog(run: Run) -> None:
    root = run.table.warehouse.root
    with edited(run.folder, "plan.json") as plan:
        plan["definition"]["location"] += "2"
    Icepress(root / "home")("rewrite", run.folder)
    (output,) = run.outputs()

    check_commit_is_refused(run)

    assert output.exists()


def test_a_plans_id_cannot_lead_out_of_its_folder(run: Run, elsewhere: Path) -> None:
    with edited(run.folder, "plan.json") as plan:
        plan["id"] = "../elsewhere"

    assert "plan.json" in run.rewrite(expect=1)["message"]


def test_commit_refuses_a_plan_whose_schema_lost_a_column(run: Run) -> None:
    with edited(run.folder, "plan.json") as plan:
        plan["definition"]["schemas"][0]["fields"].pop()
    Icepress(run.table.warehouse.root / "home")("rewrite", run.folder)

    check_commit_is_refused(run)


def test_commit_refuses_a_result_that_names_a_file_which_its_attempt_did_not_write(
    run: Run,
) -> None:
    run.rewrite()
    (output,), folder = run.outputs(), run.table.folder()
    (result,) = run.folder.glob("*/results/0/*.json")
    honest = result.read_text()
    for foreign in (
        folder.with_name("t2") / output.name,
        folder / ".." / output.name,
        folder / "data" / "someone-elses.parquet",
    ):
        foreign.parent.mkdir(exist_ok=True)
        shutil.copy(output, foreign)
        result.write_text(honest.replace(str(output), str(foreign)))
        assert foreign.name in check_commit_is_refused(run)
        assert foreign.exists()

    result.write_text(honest)
    assert run.commit()["status"] == "committed"


@pytest.fixture
def stopped(lake: Lake) -> Subject:
    """Its expiry has one file left to delete, and so a checkpoint and a list of candidates."""
    table = overwritten(lake, 20, 10)
    (dead,) = table.files(table.snapshot_ids()[0])
    (path,) = table.folder().rglob(Path(dead.location).name)
    with undeletable(path):
        table.run("expire", expect=1)
    return table


def clean(table: Subject, command: str) -> dict[str, Any]:
    state = state_folder(table.warehouse)
    return table.warehouse.icepress("--state", state, command, table.name, expect=None).report


def test_candidates_that_are_live_or_lie_elsewhere_stay(stopped: Subject, elsewhere: Path) -> None:
    folder, state = stopped.folder(), state_folder(stopped.warehouse)
    sibling = stray(folder.with_name("t2") / "file")
    others = [*elsewhere.iterdir(), folder / ".." / "t2" / "file", sibling, *stopped.reached()]
    with edited(state, "tables/*/candidates/*") as candidates:
        (dead,) = candidates["files"]
        candidates["files"] += [dead | {"path": f"file://{path}"} for path in others]

    assert clean(stopped, "expire")["files_deleted"] == 1

    assert [path for path in others if not path.exists()] == []


def test_a_checkpoint_cannot_send_the_deletion_list_elsewhere(
    stopped: Subject, elsewhere: Path
) -> None:
    with edited(state_folder(stopped.warehouse), "tables/*/expire.json") as checkpoint:
        checkpoint["job"]["sweep"]["name"] = "../../../elsewhere"

    assert "expire.json" in clean(stopped, "expire")["message"]


def test_a_checkpoint_cannot_pass_a_file_off_as_its_list_of_candidates(
    table: Subject, elsewhere: Path
) -> None:
    state, orphan = state_folder(table.warehouse), stray(table.folder() / "data" / "orphan")
    (folder := state / "tables" / table.metadata()["table-uuid"]).mkdir(parents=True)
    (folder / "candidates").mkdir()
    job = {
        "started_ms": 0,
        "terms": {"location": "", "age_ms": 0, "flink_age_ms": 0},
        "reach": {"snapshot_ids": [], "manifests": ["", ""], "files": ""},
        "is_listed": False,
        "stray_metadata": [],
        "objects": 0,
        "orphans": 0,
    }

    def give_up(segment: str) -> dict[str, Any]:
        """The job is stale, so its lists of candidates are deleted unread."""
        sweep = {"name": "sweep", "segments": [["orphan", segment]]}
        checkpoint = {"version": 1, "job": job | {"sweep": sweep}}
        (folder / "orphans.json").write_text(json.dumps(checkpoint))
        return clean(table, "orphans")

    own = stray(folder / "candidates" / "00000-own.json")
    assert give_up(own.name)["status"] == "done"
    assert (own.exists(), orphan.exists()) == (False, False)

    assert "orphans.json" in give_up("../../../../elsewhere/only-copy.json")["message"]


def test_a_remembered_uuid_cannot_send_a_broken_tables_history_elsewhere(
    table: Subject, elsewhere: Path
) -> None:
    clean(table, "maintain")
    with edited(state_folder(table.warehouse), "names/*.json") as name:
        name["identity"] = "../../elsewhere"
    table.point_at(f"{table.metadata_location()}.gone")

    assert clean(table, "maintain")["status"] == "failed"
