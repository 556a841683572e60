"""Restoring deleted objects in a versioned bucket, by the steps of docs/safety.md."""

import json
import shlex
import subprocess
import sys
from pathlib import Path
from uuid import uuid4

import pytest

from tests.support.aws.emulator import Emulator
from tests.support.aws.proxy import Proxy, Reply, refuse
from tests.support.aws.tables import DATABASE, SCHEMA, Lake, Table
from tests.support.cli import HANG_SECONDS, Icepress
from tests.support.paths import REPOSITORY
from tests.support.rows import rows_of
from tests.support.safety_manual import snippet


class Bucket:
    """A new versioned bucket, and the script's way to it."""

    def __init__(self, emulator: Emulator, proxy: Proxy, folder: Path) -> None:
        self.s3, self.name, self.folder = emulator.client("s3"), uuid4().hex, folder
        self.environment = {**emulator.environment(), "AWS_ENDPOINT_URL": proxy.url}
        self.s3.create_bucket(Bucket=self.name)
        self.s3.put_bucket_versioning(
            Bucket=self.name, VersioningConfiguration={"Status": "Enabled"}
        )

    def put(self, key: str, content: str) -> None:
        self.s3.put_object(Bucket=self.name, Key=key, Body=content)

    def delete(self, *keys: str) -> None:
        for key in keys:
            self.s3.delete_object(Bucket=self.name, Key=key)

    def contents(self) -> dict[str, str]:
        keys = (it["Key"] for it in self.s3.list_objects_v2(Bucket=self.name).get("Contents", []))
        get = self.s3.get_object
        return {key: get(Bucket=self.name, Key=key)["Body"].read().decode() for key in keys}

    def versions(self, kind: str = "Versions") -> set[tuple[str, str]]:
        listed = self.s3.list_object_versions(Bucket=self.name).get(kind, [])
        return {(item["Key"], item["VersionId"]) for item in listed}

    def list_of(self, *locations: str, version: int = 1) -> Path:
        files = [{"path": it, "reason": "data", "bytes": 1} for it in locations]
        path = self.folder / f"{uuid4()}.json"
        path.write_text(json.dumps({"version": version, "files": files}))
        return path

    def run(self, script: str, *words: object, expect: int = 0) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [sys.executable, REPOSITORY / script, *map(str, words)],
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=HANG_SECONDS,
        )
        assert (done.returncode, "Traceback" in done.stderr) == (expect, False), done
        return done

    def restore(self, *words: object, expect: int = 0) -> subprocess.CompletedProcess[str]:
        return self.run("tools/restore-deleted", *words, expect=expect)


@pytest.fixture
def bucket(emulator: Emulator, proxy: Proxy, tmp_path: Path) -> Bucket:
    return Bucket(emulator, proxy, tmp_path)


def test_an_expired_snapshot_is_read_again_after_the_documented_steps(
    lake: Lake, bucket: Bucket, tmp_path: Path
) -> None:
    name, state = bucket.name, f"s3://{bucket.name}/state"
    lake.catalog.create_table((DATABASE, name), SCHEMA, f"s3://{name}/t")
    table = Table(lake, name, "t/")
    table.append(files=2)
    lost, snapshot_id = table.written, table.load().current_snapshot().snapshot_id
    table.overwrite()
    table.append()
    cli = Icepress(tmp_path / "home", "--catalog", "glue", "--state", state, "--json")

    def icepress(*words: object, expect: int = 0) -> dict:
        return cli(*words, env=bucket.environment, expect=expect).report

    report = icepress("expire", table.name, "--older-than", "0s")
    (lists,) = report["deletion_lists"]
    versions, markers = bucket.versions(), bucket.versions("DeleteMarkers")
    names = {"catalog": lake.catalog, "snapshot_id": snapshot_id}
    read = snippet("StaticTable").replace("db.t", table.name)
    with pytest.raises(FileNotFoundError):
        exec(read, names)

    steps = snippet("tools/restore-deleted").replace("db.t", table.name).replace("$LISTS", lists)
    pause, preview, restore = (shlex.split(line, comments=True) for line in steps.splitlines())
    icepress(*pause[1:])
    assert f"would restore: {report['files_deleted']}," in bucket.run(*preview).stdout
    assert bucket.versions("DeleteMarkers") == markers
    assert f"restored: {report['files_deleted']}," in bucket.run(*restore).stdout
    exec(read, names)

    assert rows_of(names["rows"]) == lost
    assert table.rows() == table.written
    assert bucket.versions() >= versions
    assert "restored: 0," in bucket.restore(lists.rsplit("/", 1)[0]).stdout

    sweep = ("orphans", table.name, "--older-than", "0s", "--allow-recent-orphans")
    assert cli(*sweep, env=bucket.environment, expect=None).report.get("files_deleted", 0) == 0
    icepress("resume", table.name)
    assert icepress(*sweep)["files_deleted"] == report["files_deleted"]


def test_only_the_markers_over_listed_keys_go_however_versions_are_paged(
    bucket: Bucket, proxy: Proxy
) -> None:
    def one_at_a_time(request, forward) -> Reply:
        request.target += "&max-keys=1"
        return forward()

    twice, odd, rewritten, unlisted = "t/a", "t/k=x+y%2Fz é/b", "t/c", "t/a.longer"
    for key in (twice, odd, rewritten, unlisted):
        bucket.put(key, "older")
        bucket.put(key, "newer")
    bucket.delete(twice, twice, twice, odd, rewritten, unlisted)
    bucket.put(rewritten, "newest")
    versions = bucket.versions()
    proxy.on("ListObjects", one_at_a_time)

    listed = bucket.list_of(*(f"s3a://{bucket.name}/{key}" for key in (twice, odd, rewritten)))
    done = bucket.restore(listed)

    assert done.stdout.endswith("restored: 2, already there: 1, cannot restore: 0\n")
    assert bucket.contents() == {twice: "newer", odd: "newer", rewritten: "newest"}
    assert bucket.versions() == versions
    assert {key for key, _ in bucket.versions("DeleteMarkers")} == {rewritten, unlisted}
    assert any("version-id-marker" in request.target for request in proxy.seen("ListObjects"))


def test_what_cannot_be_restored_is_named_and_holds_up_no_other(
    bucket: Bucket, proxy: Proxy
) -> None:
    for key in ("purged.longer", "denied", "sound"):
        bucket.put(key, key)
    bucket.delete("purged", "purged.longer", "denied", "sound")
    proxy.on("DeleteObject", refuse(403, "AccessDenied"), key="denied")
    root = f"s3://{bucket.name}"
    hopeless = [f"{root}/purged", f"{root}/denied", "file:///lake/t/f"]

    done = bucket.restore(bucket.list_of(*hopeless, f"{root}/sound"), expect=1)

    assert [it for it in hopeless if f"cannot restore {it}: " not in done.stderr] == []
    assert bucket.contents() == {"sound": "sound"}


def test_a_list_of_an_unknown_version_stops_it_before_any_change(bucket: Bucket) -> None:
    bucket.put("a", "a")
    bucket.delete("a")
    lists = [bucket.list_of(f"s3://{bucket.name}/a", version=version) for version in (1, 2)]

    assert lists[1].name in bucket.restore(*lists, expect=1).stderr
    assert bucket.contents() == {}
