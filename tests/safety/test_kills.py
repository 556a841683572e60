"""SIGKILL at a random moment leaves the table whole, and the next run finishes the job.

`ICEPRESS_KILLS` says how many kills there are in all. Only those that hit a live process count.
"""

import json
import os
import random
import shutil
import signal
import statistics
import subprocess
import time
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from tests.support.cleanup.tables import Subject, create
from tests.support.cli import HANG_SECONDS
from tests.support.disk import sizes, stray
from tests.support.java.tables import Lake, rows
from tests.support.paths import local_path

STEPS = ("plan", "rewrite", "commit", "manifests", "expire", "orphans")
VICTIMS = (
    *("rewrite", "commit", "maintain", "expire"),
    *("maintain", "manifests", "maintain", "orphans"),
)
KILLS = int(os.environ.get("ICEPRESS_KILLS", len(VICTIMS)))
SHARES = {2: range(KILLS // 2), 3: range(KILLS // 2, KILLS)}
BUSY_REGIONS, QUIET_REGIONS, FILES, FILE_ROWS = ("east", "west"), 3, 5, 20
# Deleting is so quick that it takes hundreds of orphans for a kill to land among them.
STRAYS = min(3 * KILLS, 600)
# Runs vary in length, and the end of a slow one must be within reach too.
OVERSHOOT = 1.3


def untidy(lake: Lake, version: int) -> Subject:
    """It has work for every step: small files, both kinds of delete, and many manifests."""
    table = create(lake, version, partition=["region"])
    for number in range(QUIET_REGIONS):
        table.insert(rows([-1 - number], f"region {number}"))
    starts = range(0, FILES * len(BUSY_REGIONS) * FILE_ROWS, FILE_ROWS)
    table.insert(
        *(rows(range(at, at + FILE_ROWS), BUSY_REGIONS[n % 2]) for n, at in enumerate(starts))
    )
    table.delete_positions(range(3, starts.stop, 7))
    table.upsert(rows(range(5), "east", name="changed"))
    return table


class Site:
    """One table, which can be put back as it was before any command."""

    def __init__(self, table: Subject) -> None:
        self.table, self.root = table, table.warehouse.root
        self.rows = table.read()
        self.strays = {stray(table.folder() / "data" / f"stray-{n}") for n in range(STRAYS)}
        self.original = table.warehouse.files()
        lasting = {local_path(file.location) for file in table.data()[:QUIET_REGIONS]}
        self.superseded = table.reached().keys() - lasting
        self.seconds: dict[str, list[float]] = defaultdict(list)
        self.locations: dict[str, str] = {}
        for name in ("state", "run"):
            (self.root / name).mkdir()
        self.save("maintain")
        for step in STEPS:
            self.save(step)
            assert not self.was_killed(step, after=HANG_SECONDS)
        self.restore("maintain")
        assert not self.was_killed("maintain", after=HANG_SECONDS)

    def words(self, command: str) -> tuple[object, ...]:
        name, run = self.table.name, self.root / "run"
        arguments = {
            "maintain": (name, "--expire-older-than", "0s", "--min-input-manifests", 2),
            "plan": (name, "--out", run),
            "rewrite": (run,),
            "commit": (run,),
            "expire": (name, "--older-than", "0s"),
        }
        return "--state", self.root / "state", command, *arguments.get(command, (name,))

    def save(self, command: str) -> None:
        self.locations[command] = self.table.metadata_location()
        _link_folders(self.root, self.root / "before" / command)

    def restore(self, command: str) -> None:
        _link_folders(self.root / "before" / command, self.root)
        self.table.point_at(self.locations[command])

    def was_killed(self, command: str, after: float) -> bool:
        """Runs a command for at most so many seconds. If it ends by itself, notes its time."""
        running = self.table.warehouse.icepress.start(*self.words(command))
        started = time.monotonic()
        try:
            running.process.communicate(timeout=after)
        except subprocess.TimeoutExpired:
            running.process.send_signal(signal.SIGKILL)
            running.process.communicate()
        if running.process.returncode == -signal.SIGKILL:
            return True
        running.wait()
        self.seconds[command].append(time.monotonic() - started)
        return False

    def kill(self, command: str, rng: random.Random) -> None:
        while True:
            self.restore(command)
            longest = OVERSHOOT * statistics.median(self.seconds[command])
            if self.was_killed(command, after=rng.uniform(0, longest)):
                return

    def phase(self) -> str:
        """How far the work has come, going by what is on disk."""
        files, metadata = self.table.warehouse.files(), self.table.metadata()
        logged = [entry["metadata-file"] for entry in metadata["metadata-log"]]
        commits = len(logged) - [*logged, self.locations["plan"]].index(self.locations["plan"])
        known = {*self.table.reached(), *map(local_path, [*logged, self.table.metadata_location()])}
        unpublished = {path.parent.name for path in files - self.original - known}
        if commits == 0 and "metadata" in unpublished:
            return "committing"
        if commits == 0:
            return "with new data files" if unpublished else "before any write"
        if commits == 1:
            return "merging manifests" if unpublished else "after the compaction"
        if commits == 2:
            return "committing the expiry" if unpublished else "after the merge"
        for kind, dead in (("expired files", self.superseded), ("orphans", self.strays)):
            if left := dead & files:
                return f"{'before deleting' if left == dead else 'deleting'} {kind}"
        return "after the last delete"

    def check_whole(self) -> None:
        assert self.table.read() == self.rows
        assert [path for path in self.table.reached() if not path.is_file()] == []

    def finish(self, command: str) -> None:
        """Runs the killed command again, and the steps that follow it."""
        for step in STEPS[STEPS.index(command) :] if command in STEPS else [command]:
            self.table.warehouse.icepress(*self.words(step))

    def check_finished(self) -> None:
        table = self.table
        gone = self.original - table.warehouse.files()
        assert gone == self.superseded | self.strays
        lists = (self.root / "state").glob("deleted/*/*/*.json")
        recorded = (file for path in lists for file in json.loads(path.read_text())["files"])
        assert gone <= {local_path(file["path"]) for file in recorded}

        # What the killed process wrote is still too young for the usual age.
        table.warehouse.icepress(
            *self.words("orphans"), "--older-than", "0s", "--allow-recent-orphans"
        )
        metadata = table.metadata()
        logged = [entry["metadata-file"] for entry in metadata["metadata-log"]]
        needed = {*table.reached(), *map(local_path, [*logged, table.metadata_location()])}
        assert {path for path in sizes(table.folder()) if path.suffix != ".crc"} == needed
        assert (len(metadata["snapshots"]), len(table.manifests())) == (1, 1)
        assert (len(table.data()), table.deletes()) == (len(BUSY_REGIONS) + QUIET_REGIONS, [])
        assert table.read() == self.rows


def _link_folders(source: Path, target: Path) -> None:
    """Links will do for copies, since no file is ever changed in place."""
    for name in ("warehouse", "state", "run"):
        shutil.rmtree(target / name, ignore_errors=True)
        shutil.copytree(source / name, target / name, copy_function=os.link)


@pytest.mark.parametrize("version", SHARES)
def test_a_kill_leaves_the_table_whole_and_the_next_run_finishes(
    lake: Lake, version: int, capsys: pytest.CaptureFixture[str]
) -> None:
    site, hits = Site(untidy(lake, version)), Counter[tuple[str, str]]()

    for number in SHARES[version]:
        command = VICTIMS[number % len(VICTIMS)]
        site.kill(command, random.Random(number))
        print(f"kill {number}, of {command}")
        site.check_whole()
        hits[command, site.phase()] += 1
        site.finish(command)
        site.check_finished()

    if "ICEPRESS_KILLS" in os.environ:
        with capsys.disabled():
            print(f"\n{hits.total()} kills on format version {version}")
            for (command, phase), count in sorted(hits.items()):
                print(f"{count:5}  {command}: {phase}")
