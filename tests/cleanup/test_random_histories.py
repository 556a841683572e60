"""ICEPRESS_TEST_SEEDS=200 runs that many histories, and ICEPRESS_TEST_SEEDS=50:60 that range."""

import os

import pytest

from tests.cleanup.histories import LIMITS, History, Kept, kept_by_java
from tests.support.cleanup.runs import previewed
from tests.support.java.tables import Lake

SEEDS = range(*map(int, os.environ.get("ICEPRESS_TEST_SEEDS", "6").split(":")))
ERAS = 2
COMMITS_PER_ERA = 22


@pytest.mark.parametrize("seed", SEEDS)
def test_expiry_keeps_what_java_keeps_and_java_reads_all_of_it(lake: Lake, seed: int) -> None:
    history = History(lake, seed)
    table, expired = history.table, 0
    # Later eras build on a history with gaps.
    for _ in range(ERAS):
        history.live_through_an_era(COMMITS_PER_ERA)
        days = history.random.choice([None, None, *LIMITS[:3]])
        count = history.random.choice([None, None, 1, 3])
        # Java keeps nothing for streaming readers.
        options = ["--flink-checkpoint-age", "0s"]
        options += ["--older-than", f"{days}d"] if days else []
        options += ["--retain-last", str(count)] if count else []
        before, expected = Kept.of(table), kept_by_java(table, days, count)
        rows = {it["snapshot-id"]: table.read(it["snapshot-id"]) for it in expected.snapshots}
        preview = previewed(table.run("expire", "--dry-run", *options).report)

        run = table.run("expire", *options)

        assert Kept.of(table) == expected
        assert table.read_every_snapshot() == rows
        assert run.recorded == preview
        assert run.report["snapshots_expired"] == len(before.snapshots) - len(expected.snapshots)
        assert set(run.report["refs_removed"]) == before.refs.keys() - expected.refs.keys()
        table.is_left_alone_by("expire", *options)
        expired += run.report["snapshots_expired"]

    # Statistics that newer ones replaced are the only orphans that these histories leave.
    table.age_files()
    unreached = expected.files - table.reached().keys()
    assert {path.suffix for path in unreached} <= {".stats"}
    assert table.run("orphans").deleted == unreached
    assert expired > 0, "this seed tests nothing"
