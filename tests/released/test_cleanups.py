"""A clean-up that a release left half done is finished from its checkpoint."""

import json
import sys

import pytest

from tests.released.cloud import STATE, TABLE
from tests.released.contents import rows_in
from tests.released.scenes import scenes_named
from tests.support.aws.tables import BUCKET
from tests.support.cli import Running, sealed_environment
from tests.support.paths import REPOSITORY

LAKE = f"s3://{BUCKET}/"


@pytest.mark.parametrize(("release", "name"), scenes_named("expiry-"))
def test_an_expiry_is_finished(cloud, restore, name):
    notes = restore(name).notes
    before = set(cloud.locations(LAKE))

    report = cloud.icepress("expire", TABLE)

    # The snapshots are gone already, so only the checkpoint knows their files.
    assert (report["status"], report["snapshots_expired"]) == ("done", 0)
    assert sorted(before - set(cloud.locations(LAKE))) == notes["dead"]
    assert cloud.locations("/candidates/") == []
    assert rows_in(cloud.table()) == notes["rows"]


def test_an_orphan_removal_is_finished(cloud, restore):
    notes = restore("orphans-before-their-deletes").notes
    before = set(cloud.locations(LAKE))

    report = cloud.icepress("orphans", TABLE)

    # A new listing would find them too recent, so only the checkpoint knows them for orphans.
    assert report["status"] == "done"
    assert sorted(before - set(cloud.locations(LAKE))) == notes["dead"]
    assert rows_in(cloud.table()) == notes["rows"]


def test_a_checkpoints_hashes_still_protect_the_live_files(cloud, restore):
    """A checkpoint holds the live files as hashes, and the manifests behind them are not reread."""
    notes = restore("orphans-before-their-deletes").notes
    live = LAKE + cloud.table().files()[0]
    folder, _, name = live.rpartition("/")
    lookalikes = [f"{folder}/./{name}", f"{folder}/region=eu/{name}"]
    (segment,) = cloud.locations("/candidates/")
    candidates = cloud.get_json(segment)
    for path in (live, *lookalikes):
        candidates["files"].append({"path": path, "reason": "orphan", "bytes": 1})
    cloud.put(segment, json.dumps(candidates))

    report = cloud.icepress("orphans", TABLE)

    assert report["files_deleted"] == len(notes["dead"])
    assert [(item["reason"], item["examples"]) for item in report["skipped"]] == [
        ("ambiguous", lookalikes)
    ]
    assert rows_in(cloud.table()) == notes["rows"]


def test_a_checkpoints_hashes_still_say_which_manifests_have_been_read(cloud, restore):
    scene = restore("orphans-before-their-deletes")
    cloud.table().append()

    cloud.icepress("orphans", TABLE)

    read = {LAKE + request.key for request in cloud.proxy.seen("GetObject", key=r"-m0\.avro")}
    assert len(read) == 1
    assert read.isdisjoint(scene.objects)


def test_a_deletion_list_is_read_by_the_tool_that_restores_files(cloud, restore):
    notes = restore("orphans-before-their-deletes").notes
    tool = [sys.executable, str(REPOSITORY / "tools" / "restore-deleted"), f"{STATE}/deleted"]
    environment = {**sealed_environment(cloud.folder), **cloud.endpoints}

    outcome = Running(tool, environment, cloud.folder).wait()

    assert f"already there: {len(notes['dead'])}," in outcome.stdout
