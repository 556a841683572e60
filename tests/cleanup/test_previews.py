"""A preview takes the steps in sequence, and lists every file that the run would delete."""

import json
from pathlib import Path
from typing import Any

import pytest

from tests.cleanup.test_maintain import NOW, fragmented, only
from tests.support.cleanup.clock import pass_days
from tests.support.cleanup.runs import state_folder
from tests.support.cleanup.tables import Subject
from tests.support.java.tables import Lake, rows
from tests.support.paths import local_path
from tests.support.reports import Report

CLEANUPS = ("manifests", "expire", "orphans")
SHORT_LOG = {
    "write.metadata.delete-after-commit.enabled": "true",
    "write.metadata.previous-versions-max": "2",
}


def listed(reports: Report) -> set[Path]:
    return {local_path(file["path"]) for step in CLEANUPS for file in reports[step]["files"]}


def ask(table: Subject, command: str, *options: object) -> Any:
    state = state_folder(table.warehouse)
    (report,) = table.warehouse.icepress("--state", state, command, table.name, *options).report[
        "tables"
    ]
    return report


def deleted_by_maintain(table: Subject, *options: object) -> set[Path]:
    before = table.warehouse.files()
    ask(table, "maintain", *options)
    return before - table.warehouse.files()


def test_every_preview_lists_the_files_that_the_compaction_would_free(lake: Lake) -> None:
    table = fragmented(lake, partitions=10, properties={"icepress.expire-older-than": "0s"})

    dry_run = listed(only(table.run("maintain", "--dry-run")))
    observed = listed(ask(table, "maintain", "--observe"))
    inspected = listed(ask(table, "inspect")["next_run"])
    (cost,) = (it for it in ask(table, "doctor")["findings"] if it["check"] == "cost")
    deleted = deleted_by_maintain(table)

    assert len([path for path in deleted if path.suffix == ".parquet"]) == 5 + 1
    assert dry_run == observed == inspected == deleted
    assert {local_path(file["path"]) for file in cost["files"]} == deleted


def test_a_file_that_only_a_later_round_would_replace_is_listed(lake: Lake) -> None:
    table = fragmented(lake)
    table.insert(*(rows([id_]) for id_ in range(5, 10)))
    # Three groups leave one file over, which the second round packs with their outputs.
    in_threes = ("--min-input-files", 3, "--max-file-group-input-files", 3)
    options = (*NOW, "--rules", "spark", *in_threes)
    originals = {path for path, kind in table.reached().items() if kind == "data"}

    preview = listed(only(table.run("maintain", *options, "--dry-run")))

    assert preview == deleted_by_maintain(table, *options) > originals


def test_a_snapshot_that_the_compaction_pushes_past_the_count_is_listed(lake: Lake) -> None:
    table = fragmented(lake, partitions=1)
    pass_days(table, 90)
    oldest = local_path(table.snapshots()[0]["manifest-list"])

    preview = listed(only(table.run("maintain", "--retain-last", 2, "--dry-run")))

    assert oldest in preview
    assert preview == deleted_by_maintain(table, "--retain-last", 2)


def test_a_snapshot_that_only_a_later_round_pushes_past_the_count_is_listed(lake: Lake) -> None:
    table = fragmented(lake, partitions=2)
    options = (*NOW, "--retain-last", 3, "--sort-order", "id")

    preview = listed(only(table.run("maintain", *options, "--dry-run")))

    # A sort's rounds cannot be foreseen, so any of the three may go.
    assert {local_path(snapshot["manifest-list"]) for snapshot in table.snapshots()} <= preview
    assert deleted_by_maintain(table, *options) <= preview


def test_no_list_is_given_for_a_clean_up_that_athena_would_do(lake: Lake) -> None:
    table = fragmented(lake, properties={"icepress.vacuum-engine": "athena"})

    next_run = ask(table, "inspect")["next_run"]

    assert [next_run[step] for step in CLEANUPS] == [None] * 3
    assert "VACUUM" in next_run["message"]


def test_metadata_files_that_the_commits_push_out_of_the_log_are_listed(lake: Lake) -> None:
    table = fragmented(lake, partitions=10, properties=SHORT_LOG)

    preview = listed(only(table.run("maintain", *NOW, "--dry-run")))

    assert len([path for path in preview if path.name.endswith(".metadata.json")]) == 3
    assert preview == deleted_by_maintain(table, *NOW)


@pytest.mark.parametrize("version", [2, 3])
def test_delete_files_that_the_compaction_would_retire_are_listed(lake: Lake, version: int) -> None:
    table = fragmented(lake, version=version)
    table.delete_positions([0])
    table.upsert(rows([1]))

    preview = only(table.run("maintain", *NOW, "--dry-run"))

    assert "deletes" in json.dumps([file["reason"] for file in preview["expire"]["files"]])
    assert listed(preview) == deleted_by_maintain(table, *NOW)
