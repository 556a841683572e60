"""What queries in flight, streaming jobs and work that waits to be published need of a table."""

import pytest

from tests.cleanup.test_maintain import IDLE, NOW, only, statuses
from tests.support.cleanup.clock import pass_days
from tests.support.cleanup.tables import Subject, create, overwritten
from tests.support.java.tables import Lake, rows

FIVE_DAYS = ("--expire-older-than", "5d")
WRITERS = {
    "spark.sql.streaming.queryId": "spark_checkpoint",
    "kafka.connect.offsets.control-iceberg.cg-sink": "kafka_connect_offsets",
}


def idle_for(lake: Lake, days: float) -> Subject:
    """Five files to compact, from one commit."""
    table = create(lake)
    table.insert(*(rows([id_]) for id_ in range(5)))
    pass_days(table, days)
    return table


def test_the_files_of_an_idle_table_outlive_their_compaction_by_the_retention_age(
    lake: Lake,
) -> None:
    table = idle_for(lake, 90)
    originals = table.reached().keys()

    assert table.run("maintain").deleted == set()
    pass_days(table, 4.9)
    table.is_left_alone_by("maintain")
    assert table.ids_by_snapshot() == [[0, 1, 2, 3, 4]] * 2

    pass_days(table, 0.2)
    assert table.run("maintain").deleted == originals


def test_an_age_of_zero_frees_the_replaced_files_in_the_same_run(lake: Lake) -> None:
    table = idle_for(lake, 1)
    originals = table.reached().keys()

    assert table.run("maintain", *NOW).deleted == originals


@pytest.mark.parametrize(("key", "reason"), WRITERS.items())
def test_a_streaming_writer_keeps_the_chain_to_its_newest_commit(
    lake: Lake, key: str, reason: str
) -> None:
    table = overwritten(lake, 30, 20, 15, 10)
    with table.edit_metadata() as metadata:
        for snapshot in metadata["snapshots"][:2]:
            snapshot["summary"][key] = "7"

    assert table.expire(*NOW).skipped(reason)
    assert table.ids_by_snapshot() == [[1], [2], [3]]

    table.expire("--flink-checkpoint-age", "19d")
    assert table.ids_by_snapshot() == [[3]]


def test_the_last_write_stays_for_streaming_readers_unless_an_age_is_set(lake: Lake) -> None:
    table = idle_for(lake, 10)
    table.run("compact")
    pass_days(table, 10)

    assert table.is_left_alone_by("expire").skipped("streaming_reader")

    assert table.expire(*FIVE_DAYS).report["snapshots_expired"] == 1


def test_maintain_says_that_it_waits_for_a_branch_and_compact_does_not_wait(lake: Lake) -> None:
    table = idle_for(lake, 1)
    table.java().newAppend().appendFile(*table.write(rows([5]))).toBranch("audit").commit()

    report = only(table.is_left_alone_by("maintain"))

    assert statuses(report) == [IDLE] * 4
    assert "the branch audit waits to be published" in report["message"]
    assert [it["reason"] for it in report["compaction"]["skipped"]] == ["awaiting_publication"]
    assert table.run("compact").status == "committed"
