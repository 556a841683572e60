"""What a Flink job needs in order to restore from its last checkpoint without loss or repeats."""

from pathlib import Path
from uuid import uuid4

import pytest

from tests.support.cleanup.tables import Subject, overwritten
from tests.support.disk import damaged, set_age
from tests.support.java.tables import Lake, rows
from tests.support.paths import local_path

JOB, OTHER_JOB = "a1" * 16, "b2" * 16
OPERATOR, OTHER_OPERATOR = "c3" * 16, "d4" * 16
STAGED = f"{JOB}-{OPERATOR}-00000-0-17-00001.avro"


def with_checkpoints(lake: Lake, *snapshots: tuple[float, str | None, str | None]) -> Subject:
    """Each snapshot is given by its age in days, its job and its operator."""
    table = overwritten(lake, *(age for age, _, _ in snapshots))
    with table.edit_metadata() as metadata:
        for number, (_, job, operator) in enumerate(snapshots):
            summary = metadata["snapshots"][number]["summary"]
            if job:
                summary["flink.job-id"] = job
                summary["flink.max-committed-checkpoint-id"] = str(number + 1)
            if operator:
                summary["flink.operator-id"] = operator
    return table


def by_others(*ages: float) -> list[tuple[float, None, None]]:
    return [(age, None, None) for age in ages]


@pytest.mark.parametrize("operator", [OPERATOR, None], ids=["operator", "old-flink-names-none"])
def test_the_chain_from_a_jobs_newest_checkpoint_stays_and_the_job_is_reported(
    lake: Lake, operator: str | None
) -> None:
    table = with_checkpoints(lake, (30, JOB, operator), (20, JOB, operator), *by_others(15, 10, 1))

    run = table.expire()

    assert table.ids_by_snapshot() == [[1], [2], [3], [4]]
    for each in (run, table.is_left_alone_by("expire")):
        (held,) = each.skipped("flink_checkpoint")
        assert JOB in str(held)


@pytest.mark.parametrize("other", [(OTHER_JOB, OPERATOR), (JOB, OTHER_OPERATOR)], ids=str)
def test_each_job_and_operator_has_a_chain_of_its_own(lake: Lake, other: tuple[str, str]) -> None:
    table = with_checkpoints(lake, (30, *other), (25, *other), *[(20, JOB, OPERATOR)] * 2)

    table.expire()

    assert table.ids_by_snapshot() == [[1], [2], [3]]


def test_a_running_job_holds_nothing_back_and_is_not_reported(lake: Lake) -> None:
    table = with_checkpoints(lake, (20, JOB, OPERATOR), (2, JOB, OPERATOR), *by_others(1))

    assert table.expire().skipped("flink_checkpoint") == []

    assert table.ids_by_snapshot() == [[1], [2]]


def test_a_checkpoint_is_given_up_after_35_days_or_the_age_that_is_set(lake: Lake) -> None:
    table = with_checkpoints(
        lake, (35.5, OTHER_JOB, OPERATOR), (34.5, JOB, OPERATOR), *by_others(20, 10)
    )
    table.is_left_alone_by("expire", "--flink-checkpoint-age", "36d")

    table.expire()
    assert table.ids_by_snapshot() == [[1], [2], [3]]

    table.expire("--flink-checkpoint-age", "30d")
    assert table.ids_by_snapshot() == [[3]]


def test_a_job_that_writes_to_a_branch_keeps_its_chain_there(lake: Lake) -> None:
    table = with_checkpoints(lake, *by_others(30), (25, JOB, OPERATOR), *by_others(20, 15))
    ids = table.snapshot_ids()
    table.java().manageSnapshots().createBranch("stream", ids[3]).commit()
    table.java().manageSnapshots().rollbackTo(ids[0]).commit()

    table.is_left_alone_by("expire")


def test_after_a_rollback_the_checkpoint_that_the_job_will_find_stays(lake: Lake) -> None:
    table = with_checkpoints(lake, (30, JOB, OPERATOR), *by_others(25, 20), (15, JOB, OPERATOR))
    table.java().manageSnapshots().rollbackTo(table.snapshot_ids()[2]).commit()

    table.run("expire")

    assert table.ids_by_snapshot()[:3] == [[0], [1], [2]]


def stage(table: Subject, manifest: Path, deletes: bool = False) -> set[Path]:
    """Leaves what a checkpoint does before its commit: a manifest, and the file that it names."""
    with table.abandoned() as left:
        if deletes:
            table.delete_keys([{"id": 0}])
        else:
            table.insert(rows([9]))
        written = table.newest_manifest()
    manifest.parent.mkdir(exist_ok=True)
    written.rename(manifest)
    (content,) = (path for path in left if path.suffix == ".parquet")
    for path in left - {written, content}:
        path.unlink()
    return {manifest, content}


@pytest.mark.parametrize("version", [1, 2, 3])
def test_staged_manifests_and_their_files_are_no_orphans(lake: Lake, version: int) -> None:
    table = overwritten(lake, 1, version=version)
    metadata = table.folder() / "metadata"
    stage(table, metadata / STAGED)
    stage(table, metadata / f"{JOB}-{OPERATOR}-00003-12-123456-100001.avro", deletes=version > 1)
    # Old versions name no operator, and the dynamic sink adds a suffix.
    stage(table, metadata / f"{JOB}-00000-0-17-00001.avro")
    stage(table, metadata / f"{JOB}-{OPERATOR}-00000-0-17-00001-{uuid4()}.avro")
    of_another_writer = stage(table, metadata / f"{uuid4()}-m0.avro")
    table.age_files(34)

    assert table.run("orphans").deleted == of_another_writer


def test_staged_manifests_are_spared_for_as_long_as_checkpoints_are(lake: Lake) -> None:
    table = overwritten(lake, 1)
    staged = stage(table, table.folder() / "metadata" / STAGED)
    table.age_files(36)

    table.is_left_alone_by("orphans", "--flink-checkpoint-age", "40d")
    assert table.run("orphans").deleted == staged


def test_a_young_staged_manifest_spares_a_file_of_any_age(lake: Lake) -> None:
    table = overwritten(lake, 1)
    manifest = table.folder() / "metadata" / STAGED
    stage(table, manifest)
    table.age_files(100)
    set_age(manifest, 0)

    table.is_left_alone_by("orphans")


@pytest.mark.parametrize(
    ("key", "folder"),
    [
        ("flink.manifests.location", "warehouse/db/t/_staged"),
        ("flink.manifests.location", "elsewhere"),
        ("write.metadata.path", "elsewhere"),
    ],
)
def test_files_are_spared_when_flink_stages_its_manifests_in_another_folder(
    lake: Lake, key: str, folder: str
) -> None:
    staging = lake.warehouse.root / folder
    table = overwritten(lake, 1, properties={key: f"file://{staging}"})
    stage(table, staging / STAGED)
    (orphan,) = table.write(rows([8]))
    table.age_files()

    assert table.run("orphans").deleted == {local_path(orphan.location())}


def test_a_staged_manifest_that_cannot_be_read_stops_orphan_removal(lake: Lake) -> None:
    table = overwritten(lake, 1)
    manifest = table.folder() / "metadata" / STAGED
    stage(table, manifest)
    table.age_files()

    with damaged(manifest):
        assert STAGED in table.refuses("orphans")
