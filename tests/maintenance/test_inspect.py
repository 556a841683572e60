"""`inspect`, held against the table's own manifests and against what the next run then does."""

import pytest

from tests.maintenance.site import Site
from tests.support.disk import reached
from tests.support.java.tables import Lake, rows
from tests.support.manifests import EQUALITY_DELETES, POSITION_DELETES

LOOKING = ("inspect", "doctor", "status", "history")


def test_files_sizes_and_worst_partitions_are_those_of_the_manifests(site: Site) -> None:
    table = site.table(files=1, regions=["calm", "worst", "bad", "large"])
    table.add({"worst": 8, "bad": 4})
    table.add({"large": 1}, rows=300_000)
    files = table.data_files()
    large = max(file.size for file in files)
    assert large > 1 << 20

    found = site.one("inspect", "db.t", "--target-file-size-bytes", large)

    assert (found["files"], found["bytes"]) == (len(files), table.bytes())
    assert found["rows"] == sum(file.records for file in files)
    bars = [(bar["files"], bar["bytes"]) for bar in found["file_sizes"] if bar["files"]]
    assert bars == [(len(files) - 1, table.bytes() - large), (1, large)]
    assert [it["partition"] for it in found["worst_partitions"][:2]] == [
        "region=worst",
        "region=bad",
    ]
    for partition in found["worst_partitions"]:
        sizes = [it.size for it in files if f"region={it.partition[0]}" == partition["partition"]]
        assert (partition["files"], partition["bytes"]) == (len(sizes), sum(sizes))
        assert partition["small_files"] == sum(size < large for size in sizes)
    assert set(found["deletes"].values()) == {0}


@pytest.mark.parametrize("version", [2, 3])
def test_the_delete_load_is_that_of_the_manifests(site: Site, lake: Lake, version: int) -> None:
    table = lake.create(version, partition=["region"])
    table.insert(rows(range(5)), rows(range(5, 10)), rows(range(10, 15), "west"))
    table.delete_positions([0, 1, 5, 10])
    table.delete_keys(rows([2, 3]))
    deletes = table.delete_files()
    kinds = [file.content for file in deletes]
    assert (kinds.count(POSITION_DELETES), kinds.count(EQUALITY_DELETES)) == (3, 1)

    found = site.one("inspect", "db.t")

    assert found["deletes"] == {
        "position_files": 3 if version == 2 else 0,
        "vectors": 3 if version == 3 else 0,
        "equality_files": 1,
        "rows": 6,
        # Vectors may share a file, so each counts with its own length.
        "bytes": sum(it.file.get("content_size_in_bytes") or it.size for it in deletes),
    }
    worst = found["worst_partitions"][0]
    assert (worst["partition"], worst["files"], worst["delete_files"]) == ("region=east", 2, 3)


def test_snapshots_and_reclaimable_bytes_are_what_expiry_then_finds(site: Site) -> None:
    table = site.table()
    site.run("compact", "db.t")
    table.add({"eu": 1})
    table.age(10)
    table.add({"eu": 1})
    times = [snapshot["timestamp-ms"] for snapshot in table.snapshots()]
    metadata = table.metadata()
    kept = reached(metadata | {"snapshots": [table.snapshot()]})
    freed = sum(path.stat().st_size for path in reached(metadata).keys() - kept.keys())

    found = site.one("inspect", "db.t")

    assert found["snapshots"] == {
        "count": 4,
        "oldest_ms": min(times),
        "newest_ms": max(times),
        "expirable": 3,
    }
    assert found["reclaimable_bytes"] == freed
    assert site.one("inspect", "db.t", "--retain-last", 4)["reclaimable_bytes"] == 0
    assert site.run("expire", "db.t")["bytes_deleted"] == freed


def test_the_next_run_does_what_was_foretold(site: Site) -> None:
    site.table(regions=["eu", "uk"]).add({"us": 2})

    foretold = site.one("inspect", "db.t")["next_run"]
    done = site.one("maintain", "db.t")["compaction"]

    keys = ("files_rewritten", "bytes_rewritten", "files_written", "files_after")
    assert [foretold["compaction"][key] for key in keys] == [done[key] for key in keys]
    assert done["files_rewritten"] == 10
    assert "10" in foretold["message"]
    assert 0 < foretold["estimated_cost_usd"] < 0.01


def test_it_says_why_the_next_run_would_do_nothing(site: Site) -> None:
    causes = {
        "db.a": ({"icepress.min-input-files": "9"}, "min-input-files"),
        "db.b": ({"icepress.compaction": "false"}, "off"),
        "db.c": ({"icepress.blackout": "0:00-24:00"}, "blackout"),
        "db.d": ({"icepress.quiet-time": "1d"}, "quiet"),
        "db.e": ({"icepress.observe": "true"}, "observe"),
        "db.f": ({}, "paused"),
    }
    for name, (properties, _) in causes.items():
        site.table(name, properties=properties)
    site.run("pause", "db.f")

    found = site.each("inspect", "db.*")

    messages = {name: it["next_run"]["message"] for name, it in found.items()}
    assert {name: it for name, it in messages.items() if causes[name][1] not in it} == {}


def test_a_table_without_a_snapshot_has_zeros(site: Site) -> None:
    site.table(files=0)

    found = site.one("inspect", "db.t")

    assert [found[key] for key in ("files", "bytes", "rows", "reclaimable_bytes")] == [0] * 4
    assert (found["snapshots"]["count"], found["worst_partitions"]) == (0, [])


def test_looking_writes_nothing(site: Site) -> None:
    table = site.table()
    table.add({"eu": 1})
    table.age(10)
    table.orphan()

    for command in LOOKING:
        with site.unchanged():
            assert site.each(command, "db.*").keys() == {"db.t"}


def test_a_name_or_a_value_cannot_steer_the_terminal(site: Site) -> None:
    site.table("db.plain", regions=["\x1b]0;title\x07\r"], column="\x1b[2J")
    site.table("db.odd\x1b[2J", files=0)
    site.warehouse.icepress.global_arguments = ("--catalog", site.warehouse.uri)

    for command in ("maintain", "pause", *LOOKING):
        printed = site.warehouse.icepress("--state", site.state, command, "db.*")
        assert "db.plain" in printed.stdout
        assert not {"\x1b", "\x07"} & set(printed.stdout + printed.stderr)
