"""Missing and damaged files give an error that names them, and are never replaced."""

from contextlib import contextmanager
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.support.compaction.checks import check_rows, check_snapshot, paths, unchanged
from tests.support.compaction.steps import Run
from tests.support.paths import local_path
from tests.support.samples import plain_table


def remove(path: Path) -> None:
    path.unlink()


def empty(path: Path) -> None:
    path.write_bytes(b"")


def truncate(path: Path) -> None:
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2])


def overwrite(path: Path, offset: int) -> None:
    """Leaves the size as it is, so that only reading the file can tell."""
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * 32)


def spoil_footer(path: Path) -> None:
    overwrite(path, path.stat().st_size - 8 - pq.read_metadata(path).serialized_size)


def spoil_first_page(path: Path) -> None:
    overwrite(path, len(b"PAR1"))


def drop_a_row(path: Path) -> None:
    """Leaves a sound Parquet file of the same size, which only its row count gives away."""
    size = path.stat().st_size
    rows = pq.ParquetFile(path).read().slice(1)
    pq.write_table(rows, path, compression="zstd", store_schema=False, write_statistics=False)
    content, footer = path.read_bytes(), pq.read_metadata(path).serialized_size + 8
    assert len(content) <= size
    path.write_bytes(content[:-footer] + bytes(size - len(content)) + content[-footer:])


@pytest.fixture
def table(warehouse):
    return plain_table(warehouse, parts=["hurt", "sound"])


def files_in(table, part):
    return sorted(file.path for file in table.data_files() if file.partition == (part,))


@pytest.mark.parametrize(
    "damage", [remove, empty, truncate, spoil_footer, spoil_first_page, drop_a_row]
)
def test_a_damaged_input_is_named_and_the_others_are_committed(warehouse, table, damage):
    rows, inputs = table.rows(), files_in(table, "hurt")
    victim = inputs[2]
    original = victim.read_bytes()
    damage(victim)

    report = table.compact(expect=1)

    (failure,) = report["failures"]
    assert victim.name in failure["message"]
    assert failure["kind"] == ("not_found" if damage is remove else "corrupt")
    assert report["snapshot_id"] == str(table.snapshot()["snapshot-id"])
    (output,) = set(files_in(table, "hurt")) - {victim}
    written = set(warehouse.folder.rglob("*icepress-*.parquet*"))
    assert written == {output, *files_in(table, "sound")}
    check_snapshot(table)

    victim.write_bytes(original)
    check_rows(table, rows)
    assert table.compact("--min-input-files", 2)["files_after"] == 2
    check_rows(table, rows)


def test_when_only_one_file_is_sound_nothing_is_left_behind(warehouse):
    table = plain_table(warehouse)
    for file in table.data_files()[1:]:
        truncate(file.path)
    with unchanged(table):
        report = table.compact(expect=1)
    assert (report["status"], report["snapshot_id"]) == ("failed", None)


@contextmanager
def unreadable(path):
    """A fault that says nothing about the file itself: its name is a link that leads to itself."""
    original = path.read_bytes()
    path.unlink()
    path.symlink_to(path)
    yield
    path.unlink()
    path.write_bytes(original)


def test_rewrite_and_commit_both_name_a_missing_input(table):
    run = Run(table)
    inputs = files_in(table, "hurt")
    inputs[0].unlink()

    rewrite = run.rewrite(expect=1)
    commit = run.commit(expect=1)

    assert (rewrite["status"], rewrite["chunks_done"]) == ("failed", 2)
    for report in (rewrite, commit):
        (failure,) = report["failures"]
        assert inputs[0].name in failure["message"]
    assert set(files_in(table, "hurt")) & set(inputs) == {inputs[0]}
    assert len(files_in(table, "sound")) == 1


def test_commit_gives_the_cause_of_a_chunk_that_failed_in_another_process(table):
    run = Run(table)
    inputs = files_in(table, "hurt")

    with unreadable(inputs[0]):
        rewrite = run.rewrite(expect=1)
    commit = run.commit(expect=1)

    assert (rewrite["status"], rewrite["chunks_done"]) == ("failed", 1)
    for report in (rewrite, commit):
        (failure,) = report["failures"]
        assert inputs[0].name in failure["message"]
    assert files_in(table, "hurt") == inputs
    assert len(files_in(table, "sound")) == 1


def test_a_failed_chunk_can_be_run_again_once_its_input_can_be_read(table):
    rows, run = table.rows(), Run(table)
    with unreadable(files_in(table, "hurt")[0]):
        run.rewrite(expect=1)

    assert run.rewrite()["chunks_done"] == 1

    assert run.commit()["files_after"] == 2
    check_rows(table, rows)


@pytest.mark.parametrize("damage", [remove, truncate, spoil_footer, drop_a_row])
def test_a_damaged_output_is_refused_at_commit(table, damage):
    rows, inputs, run = table.rows(), files_in(table, "hurt"), Run(table)
    run.rewrite()
    (victim,) = (path for path in run.outputs() if path.parent.name == "part=hurt")
    damage(victim)

    (failure,) = run.commit(expect=1)["failures"]

    assert victim.name in failure["message"]
    assert files_in(table, "hurt") == inputs
    assert victim not in paths(table.data_files())
    check_rows(table, rows)


@pytest.mark.parametrize("damage", [remove, truncate])
@pytest.mark.parametrize("part", ["metadata", "manifest-list", "manifest"])
def test_damaged_table_metadata_stops_the_run(table, part, damage):
    locations = {
        "metadata": table.metadata_location(),
        "manifest-list": table.snapshot()["manifest-list"],
        "manifest": table.manifests()[2]["manifest_path"],
    }
    victim = local_path(locations[part])
    damage(victim)

    with unchanged(table):
        (failure,) = table.compact(expect=1)["failures"]

    assert victim.name in failure["message"]
    assert failure["kind"] == ("not_found" if damage is remove else "corrupt")


def test_a_manifest_cut_off_after_its_header_is_not_taken_for_an_empty_one(table):
    victim = local_path(table.manifests()[2]["manifest_path"])
    content = victim.read_bytes()
    marker = content[-16:]
    victim.write_bytes(content[: content.index(marker) + len(marker)])

    with unchanged(table):
        (failure,) = table.compact(expect=1)["failures"]

    assert victim.name in failure["message"]


def test_a_data_folder_that_cannot_be_made_is_an_error_that_names_it(warehouse, table):
    obstacle = warehouse.folder / "obstacle"
    obstacle.write_text("a file where a folder should be")
    table.set_properties({"write.data.path": f"file://{obstacle}/data"})

    with unchanged(table):
        report = table.compact(expect=1)

    assert str(obstacle) in report["failures"][0]["message"]
