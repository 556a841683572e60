"""When `maintain` expires snapshots, and how little an expiry has to read."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.support.cleanup.runs import maintain_at, state_folder
from tests.support.cleanup.tables import Subject, create, days_ago, overwritten
from tests.support.disk import damaged
from tests.support.java.tables import Lake, rows
from tests.support.paths import local_path
from tests.support.reports import Report

ALL_BUT_THE_LAST = ("--older-than", "0s", "--retain-last")
GIB = 2**30


def just_expired(lake: Lake, *ages: float) -> Subject:
    """An expiry has just run, and left snapshots of these ages in days. Five days are kept."""
    table = overwritten(lake, 10, *ages)
    assert expiry_of_maintain(table)["snapshots_expired"] == 1
    return table


def expiry_of_maintain(table: Subject, *options: object) -> Report:
    (report,) = table.run("maintain", *options).report["tables"]
    return dict(report["expire"])


def expiry_after(table: Subject, hours: float, *options: str) -> Report:
    """The expiry of a `maintain` whose clock is this far ahead."""
    report = maintain_at(table.warehouse, table.name, days_ago(-hours / 24), *options)
    return dict(report["expire"])


def assert_put_off(report: Report) -> None:
    assert report["status"] == "nothing_to_do"
    assert "put off (expiry-interval)" in report["message"]


def test_an_expiry_that_frees_little_waits_for_nearly_a_day(lake: Lake) -> None:
    # The oldest snapshot may expire in twelve hours.
    table = just_expired(lake, 4.5, 0)

    assert_put_off(expiry_after(table, hours=20))
    assert table.ids_by_snapshot() == [[1], [2]]

    # A daily run that comes a little early must not miss its turn.
    assert expiry_after(table, hours=23)["snapshots_expired"] == 1
    assert table.ids_by_snapshot() == [[2]]


def test_expiry_interval_sets_the_wait(lake: Lake) -> None:
    table = just_expired(lake, 4.5, 0)

    assert_put_off(expiry_after(table, 30, "expiry-interval=48h"))

    assert expiry_after(table, 30, "expiry-interval=28h")["snapshots_expired"] == 1


@pytest.mark.parametrize("command", ["maintain --expiry-interval 0s", "expire"])
def test_these_commands_never_wait(lake: Lake, command: str) -> None:
    table = just_expired(lake, 4, 0)
    table.date(5.1, 0)
    assert_put_off(expiry_of_maintain(table))

    run = table.run(*command.split())

    assert table.ids_by_snapshot() == [[2]]
    assert "data" in run.recorded.values()


def test_an_expiry_that_frees_a_gibibyte_does_not_wait(lake: Lake) -> None:
    table = just_expired(lake, 4, 0)
    table.date(5.1, 0)
    with table.edit_metadata() as metadata:
        metadata["snapshots"][-1]["summary"]["removed-files-size"] = str(GIB)

    assert expiry_of_maintain(table)["snapshots_expired"] == 1


def test_a_shorter_retention_takes_effect_at_once(lake: Lake) -> None:
    table = just_expired(lake, 4, 0)

    assert expiry_of_maintain(table, "--expire-older-than", "2d")["snapshots_expired"] == 1


def manifests_of(table: Subject) -> set[Path]:
    return {path for path, kind in table.reached().items() if kind == "manifest"}


@contextmanager
def unreadable(paths: Iterable[Path]) -> Iterator[None]:
    """An expiry fails if it reads one of these files for a snapshot that is kept."""
    with ExitStack() as stack:
        for path in paths:
            stack.enter_context(damaged(path))
        yield


def test_the_expiry_of_an_append_reads_no_manifest(lake: Lake) -> None:
    table = create(lake)
    for id_ in range(3):
        table.insert(rows([id_]))
    oldest_list = local_path(table.snapshots()[0]["manifest-list"])

    with unreadable(manifests_of(table)):
        run = table.run("expire", *ALL_BUT_THE_LAST, 2)

    assert run.recorded == {oldest_list: "manifest_list"}
    assert table.ids_by_snapshot() == [[0, 1], [0, 1, 2]]


def indexed(lake: Lake) -> Subject:
    """Three snapshots, of which an expiry has indexed the first two.

    The first has rows 1 and 2 in two files and one manifest. The second drops the file of row 1.
    So once the first expires, only a manifest in the index shows that the other file is needed.
    """
    table = create(lake)
    table.overwrite([0])
    dropped, kept = table.write(rows([1])) + table.write(rows([2]))
    table.replace_all_with(dropped, kept)
    table.java().newDelete().deleteFile(dropped).commit()
    table.expire(*ALL_BUT_THE_LAST, 2)
    table.insert(rows([3]))
    return table


def index_of(table: Subject) -> Path:
    return (
        state_folder(table.warehouse) / "tables" / table.metadata()["table-uuid"] / "manifests.json"
    )


def manifests_read_earlier(table: Subject) -> set[Path]:
    """The manifests that the head of an `indexed` table has from its parent."""
    of_head = {local_path(manifest["manifest_path"]) for manifest in table.manifests()}
    return of_head - {table.newest_manifest()}


def test_a_later_expiry_does_not_read_the_kept_manifests_again(lake: Lake) -> None:
    table = indexed(lake)
    before = table.reached()

    with unreadable(manifests_read_earlier(table)):
        run = table.run("expire", *ALL_BUT_THE_LAST, 2)

    assert run.deleted == before.keys() - table.reached().keys()
    assert "data" in run.recorded.values()
    assert table.ids_by_snapshot() == [[2], [2, 3]]


def test_without_the_index_the_kept_manifests_are_read(lake: Lake) -> None:
    table = indexed(lake)
    index_of(table).unlink()

    with unreadable(manifests_read_earlier(table)):
        run = table.run("expire", *ALL_BUT_THE_LAST, 2, expect=1)

    assert run.deleted == set()


def with_other_files(index: Path) -> None:
    """Leaves a well-formed index, in which no manifest has any file of the table."""
    stored = json.loads(index.read_text())
    stored["files"] = stored["files"].swapcase()
    index.write_text(json.dumps(stored))


CHANGES: dict[str, Callable[[Path], object]] = {
    "whole": lambda _: None,
    "missing": Path.unlink,
    "cut-short": lambda index: index.write_bytes(index.read_bytes()[:-30]),
    "of-another-shape": lambda index: index.write_text('{"files": 7}'),
    "with-other-files": with_other_files,
}


@pytest.mark.parametrize("how", CHANGES)
def test_the_same_files_are_deleted_whatever_became_of_the_index(lake: Lake, how: str) -> None:
    table = indexed(lake)
    CHANGES[how](index_of(table))

    run = table.expire(*ALL_BUT_THE_LAST, 2)

    assert list(run.recorded.values()).count("data") == 1
    assert table.ids_by_snapshot() == [[2], [2, 3]]
    assert json.loads(index_of(table).read_text())["manifests"]
