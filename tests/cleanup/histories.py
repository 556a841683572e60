"""Seeded random histories, and Iceberg Java's expiry as the judge of what to keep."""

import itertools
import random
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.support.cleanup.tables import DAY_MS, Subject, create, days_ago
from tests.support.java.tables import Lake, rows
from tests.support.paths import local_path

# Limits are whole days and ages are not, so it does not matter who looks at the clock first.
DAYS_PER_ERA = 10
LIMITS = (1, 2, 4, 7, 13)


class History:
    """Makes random commits. The seed decides the format version and the table's properties."""

    def __init__(self, lake: Lake, seed: int) -> None:
        self.random = random.Random(seed)
        self.version = 1 + seed % 3
        self.numbers = itertools.count()
        self.ages: dict[int, float] = {}
        self.staged: list[int] = []
        self.removed: list[Any] = []
        self.table = create(
            lake, self.version, partition=["region"] * (seed % 2), properties=self._properties()
        )
        self.append()

    def live_through_an_era(self, commits: int) -> None:
        """Earlier snapshots grow older, and new ones spread over the days up to now.

        The history ends so that icepress has no reason to keep more than Java: each branch has
        statistics at its head, and a `replace` is as old as its parent, which so gets no grace.
        """
        actions: dict[Callable[[], None], int] = {
            self.append: 4,
            self.overwrite: 4,
            self.remove_file: 3,
            self.add_removed_file: 3,
            self.delete_rows: 3 * (self.version > 1),
            self.roll_back: 2,
            self.stage: 2,
            self.publish: 1,
            self.make_ref: 4,
            self.drop_ref: 1,
            self.set_retention: 3,
            self.compute_statistics: 2,
            self.rewrite_manifests: 1,
            self.maintain: 1,
        }
        for action in self.random.choices(list(actions), list(actions.values()), k=commits):
            self.table.branch = self.random.choice(["main", *self._refs("branch")])
            action()
        self.table.branch = "main"
        for branch in self._refs("branch"):
            self.table.add_statistics(self.table.metadata()["refs"][branch]["snapshot-id"])

        ids = self.table.snapshot_ids()
        self.ages = {id_: age + DAYS_PER_ERA for id_, age in self.ages.items()}
        new = [id_ for id_ in ids if id_ not in self.ages]
        days = sorted((self.random.randrange(DAYS_PER_ERA) + 0.5 for _ in new), reverse=True)
        self.ages.update(zip(new, days, strict=True))
        for snapshot in self.table.snapshots():
            parent = snapshot.get("parent-snapshot-id")
            if snapshot["summary"]["operation"] == "replace" and parent in ids:
                self.ages[snapshot["snapshot-id"]] = self.ages[parent]
        self.table.date(*(self.ages[id_] for id_ in ids))

    def append(self) -> None:
        table = self.table.java()
        append = table.newAppend() if self.random.random() < 0.5 else table.newFastAppend()
        for file in self._new_files():
            append.appendFile(file)
        append.toBranch(self.table.branch).commit()

    def overwrite(self) -> None:
        overwrite = self.table.java().newOverwrite().toBranch(self.table.branch)
        for file in self._give_up_files(3):
            overwrite.deleteFile(file)
        for file in self._new_files():
            overwrite.addFile(file)
        overwrite.commit()

    def remove_file(self) -> None:
        for file in self._give_up_files(1):
            self.table.change().commitRemovalOf(file.location())

    def add_removed_file(self) -> None:
        live = {file.location() for file in self.table.live_files()}
        choices = [
            file
            for file in self.removed
            if file.location() not in live and local_path(file.location()).exists()
        ]
        if choices:
            self.table.add(self.random.choice(choices))

    def delete_rows(self) -> None:
        live = self.table.read()
        doomed = self.random.sample(live, min(2, len(live)))
        if doomed and self.random.random() < 0.3:
            self.table.delete_keys([{"id": row["id"], "region": row["region"]} for row in doomed])
        elif doomed:
            self.table.delete_positions(row["id"] for row in doomed)

    def roll_back(self) -> None:
        """Any snapshot will do, so a branch may also jump to another line of history."""
        target, refs = self._any_snapshot(), self.table.java().manageSnapshots()
        if self.table.branch == "main":
            refs.setCurrentSnapshot(target).commit()
        else:
            refs.replaceBranch(self.table.branch, target).commit()

    def stage(self) -> None:
        append = self.table.java().newAppend().stageOnly()
        for file in self._new_files():
            append.appendFile(file)
        append.commit()
        self.staged.append(self.table.snapshot_ids()[-1])

    def publish(self) -> None:
        self.table.branch = "main"
        if self.staged and (staged := self.staged.pop()) in self.table.snapshot_ids():
            added = self.table.java().snapshot(staged).addedDataFiles(self.table.java().io())
            live = {file.location() for file in self.table.live_files()}
            if staged not in self._main_line() and not live & {it.location() for it in added}:
                self.table.java().manageSnapshots().cherrypick(staged).commit()

    def make_ref(self) -> None:
        name, refs = f"ref{next(self.numbers)}", self.table.java().manageSnapshots()
        make = refs.createTag if self.random.random() < 0.5 else refs.createBranch
        make(name, self._any_snapshot())
        if self.random.random() < 0.5:
            refs.setMaxRefAgeMs(name, self._limit_ms())
        refs.commit()

    def drop_ref(self) -> None:
        refs = self.table.java().manageSnapshots()
        if self.table.branch != "main":
            refs.removeBranch(self.table.branch).commit()
        elif tags := self._refs("tag"):
            refs.removeTag(self.random.choice(tags)).commit()

    def set_retention(self) -> None:
        refs, branch = self.table.java().manageSnapshots(), self.table.branch
        match self.random.randrange(3):
            case 0:
                refs.setMinSnapshotsToKeep(branch, self.random.randint(1, 4))
            case 1:
                refs.setMaxSnapshotAgeMs(branch, self._limit_ms())
            case _:
                refs.setMaxRefAgeMs(branch, self._limit_ms())
        refs.commit()

    def compute_statistics(self) -> None:
        self.table.add_statistics(self._any_snapshot())

    def rewrite_manifests(self) -> None:
        self.table.java().rewriteManifests().commit()

    def maintain(self) -> None:
        """Puts snapshots of our own into the history."""
        command = self.random.choice([("manifests",), ("compact", "--min-input-files", 2)])
        self.table.run(*command, "--branch", self.table.branch)

    def _properties(self) -> dict[str, str]:
        choices = {
            "history.expire.max-snapshot-age-ms": self._limit_ms(),
            "history.expire.min-snapshots-to-keep": self.random.randint(1, 3),
            "history.expire.max-ref-age-ms": self._limit_ms(),
            "commit.manifest.min-count-to-merge": 3,
        }
        return {key: str(it) for key, it in choices.items() if self.random.random() < 0.5}

    def _limit_ms(self) -> int:
        return self.random.choice(LIMITS) * DAY_MS

    def _new_files(self) -> list[Any]:
        regions = self.random.choices(["east", "west"], k=3)
        return self.table.write([row for it in regions for row in rows([next(self.numbers)], it)])

    def _give_up_files(self, at_most: int) -> list[Any]:
        live = sorted(self.table.live_files(), key=self._lowest_id)
        files = self.random.sample(live, min(at_most, len(live)))
        self.removed += files
        return files

    def _lowest_id(self, file: Any) -> int:
        """Orders files the same way in every run, which their random names would not."""
        lake = self.table.lake
        convert = lake.iceberg.types.Conversions.fromByteBuffer
        return int(convert(lake.iceberg.types.Types.LongType.get(), file.lowerBounds()[1]))

    def _any_snapshot(self) -> int:
        return self.random.choice(self.table.snapshot_ids())

    def _main_line(self) -> list[int]:
        return list(self.table.lake.iceberg.util.SnapshotUtil.currentAncestorIds(self.table.java()))

    def _refs(self, kind: str) -> list[str]:
        refs = self.table.metadata()["refs"]
        return sorted(name for name, ref in refs.items() if ref["type"] == kind)


@dataclass(frozen=True)
class Kept:
    """What a table has left."""

    snapshots: list[Any]
    refs: dict[str, Any]
    snapshot_log: list[Any]
    statistics: list[Any]
    files: set[Path]

    @staticmethod
    def of(table: Subject) -> "Kept":
        metadata = table.metadata()
        return Kept(
            snapshots=sorted(metadata["snapshots"], key=lambda it: it["snapshot-id"]),
            refs=metadata["refs"],
            snapshot_log=metadata["snapshot-log"],
            statistics=sorted(metadata.get("statistics", []), key=lambda it: it["snapshot-id"]),
            files={it for it in table.warehouse.files() if not it.name.endswith(".metadata.json")},
        )


def kept_by_java(table: Subject, older_than_days: int | None, retain_last: int | None) -> Kept:
    """Lets Java expire a twin. Manifests hold full paths, so the twin takes the table's place."""
    folder, original = table.folder(), table.warehouse.root / "original"
    shutil.copytree(folder, original)
    with table.abandoned():
        expiry = table.java().expireSnapshots()
        if older_than_days is not None:
            expiry.expireOlderThan(days_ago(older_than_days))
        if retain_last is not None:
            expiry.retainLast(retain_last)
        # Where main is the only ref, Java would follow tombstones instead of looking at what is
        # reachable, and delete files that were added again.
        shortcut = expiry.getClass().getDeclaredField("incrementalCleanup")
        shortcut.setAccessible(True)
        shortcut.set(expiry, False)
        expiry.commit()
        kept = Kept.of(table)
    shutil.rmtree(folder)
    original.rename(folder)
    return kept
