"""`recompress`, which rewrites a quiet partition once with a stronger codec, if that pays."""

from collections.abc import Iterable
from itertools import pairwise
from random import Random

import pyarrow.parquet as pq
import pytest

from tests.support.cleanup.clock import pass_days
from tests.support.cleanup.tables import Subject, create
from tests.support.java.checks import assert_same_rows, check_survives_expiry, leaves_alone
from tests.support.java.tables import File, Lake, Row
from tests.support.lifecycle.retention import (
    about,
    check_commits,
    check_obeys_a_pause,
    operations,
    write_policy,
)
from tests.support.paths import local_path

COLD = "--cold-after=30d"
COLUMNS = {"id": "long!", "region": "string", "body": "binary"}
SNAPPY = {"write.parquet.compression-codec": "snappy"}
WORDS = (b"ice", b"press", b"floe", b"berg", b"firn", b"serac", b"rime", b"moraine")


def prose(ids: Iterable[int], region: str = "east") -> list[Row]:
    """Rows that zstd makes far smaller than Snappy does."""
    return [
        {"id": id_, "region": region, "body": b" ".join(Random(id_).choices(WORDS, k=40)).hex()}
        for id_ in ids
    ]


def noise(ids: Iterable[int], region: str = "east") -> list[Row]:
    """Rows that no codec makes smaller."""
    return [{"id": id_, "region": region, "body": Random(id_).randbytes(500).hex()} for id_ in ids]


def quiet(lake: Lake, *batches: list[Row], version: int = 2) -> Subject:
    """A table in Snappy, partitioned by region, that was last written 40 days ago."""
    table = create(lake, version, partition=["region"], properties=SNAPPY, columns=COLUMNS)
    table.insert(*batches or [prose(range(200))])
    pass_days(table, 40)
    return table


def recompress(table: Subject, *options: object):
    rows = table.read()
    run = check_commits(table, "recompress", COLD, *options)
    # On format version 3 this compares each row's id and sequence number too.
    assert_same_rows(table.read(), rows)
    return run


def cold_files(table: Subject) -> list[File]:
    return [file for file in table.data() if "-cold" in local_path(file.location).name]


def merging_beside(cold: File, times_its_size: int = 7) -> tuple[object, ...]:
    """Options under which any two small files are merged, with a target that is a multiple."""
    return ("--min-input-files", 2, "--target-file-size-bytes", times_its_size * cold.size)


def codecs(files: Iterable[File]) -> set[str]:
    found = set()
    for file in files:
        footer = pq.read_metadata(local_path(file.location))
        for number in range(footer.num_row_groups):
            group = footer.row_group(number)
            found |= {group.column(column).compression for column in range(group.num_columns)}
    return found


@pytest.mark.parametrize("version", [1, 2, 3], ids=["v1", "v2", "v3"])
def test_a_quiet_partition_is_recompressed_once(lake: Lake, version: int):
    table = quiet(lake, prose(range(200)), prose(range(200, 400)), version=version)
    if version > 1:
        table.delete_positions([1, 201])
        table.delete_keys([{"id": 2, "region": "east"}])
        pass_days(table, 40)

    report = recompress(table).report

    assert operations(table)[-1] == "replace"
    assert cold_files(table) == table.data()
    assert codecs(table.data()) == {"ZSTD"}
    assert report["rewrite"]["bytes_written"] < 0.9 * report["rewrite"]["bytes_rewritten"]
    assert table.metadata()["properties"].items() >= SNAPPY.items()

    pass_days(table, 40)
    table.is_left_alone_by("recompress", COLD, "--cold-level=19")
    # Another state folder knows nothing of the first run.
    assert lake.warehouse.icepress("recompress", "db.t", COLD).report["status"] == "nothing_to_do"
    check_survives_expiry(table)


def test_each_partition_is_judged_by_its_own_sample_and_its_newest_file(lake: Lake):
    table = quiet(
        lake, prose(range(200)), noise(range(200, 400), "random"), prose(range(400, 600), "busy")
    )
    table.insert(prose([600], "busy"))
    pass_days(table, 29)

    run = recompress(table)

    assert [file.partition for file in cold_files(table)] == ["region=east"]
    assert [entry["files"] for entry in run.skipped("does_not_pay")] == [1]
    assert [entry["files"] for entry in run.skipped("not_quiet")] == [2]


def test_where_it_does_not_pay_nothing_is_written(lake: Lake):
    table = quiet(lake, noise(range(200)))

    assert table.is_left_alone_by("recompress", COLD).skipped("does_not_pay")


def test_a_file_whose_snapshot_has_expired_is_dated_by_its_modification_time(lake: Lake):
    table = quiet(lake)
    table.insert(prose(range(200, 400), "busy"))
    table.insert()
    table.expire_all_but_newest()

    recompress(table)

    assert [file.partition for file in cold_files(table)] == ["region=east"]


def test_the_codec_and_the_level_are_the_ones_asked_for(lake: Lake):
    table = quiet(lake)
    start = table.metadata_location()

    def cold_file(codec: str, level: int) -> File:
        table.point_at(start)
        options = (COLD, f"--cold-codec={codec}", f"--cold-level={level}")
        lake.warehouse.icepress("recompress", "db.t", *options)
        (file,) = cold_files(table)
        assert codecs([file]) == {codec.upper()}
        assert pq.ParquetFile(local_path(file.location)).read().num_rows == 200
        return file

    assert cold_file("zstd", 19).size < 0.95 * cold_file("zstd", 1).size
    cold_file("gzip", 9)
    cold_file("brotli", 9)


def test_compaction_does_not_undo_it(lake: Lake):
    table = quiet(lake)
    recompress(table)
    cold = cold_files(table)
    eager = merging_beside(*cold)

    table.insert(prose(range(200, 210)))
    leaves_alone(table, *eager)

    table.insert(prose(range(210, 220)))
    assert table.compact(*eager)["files_rewritten"] == 2
    pass_days(table, 2)
    about(table, "maintain", *eager)

    assert cold_files(table) == cold


def test_a_cold_file_under_an_eighth_of_the_target_is_merged_like_any_other(lake: Lake):
    table = quiet(lake)
    recompress(table)
    (cold,) = cold_files(table)
    table.insert(prose(range(200, 210)))

    assert table.compact(*merging_beside(cold, times_its_size=9))["files_rewritten"] == 2


def test_late_rows_are_recompressed_without_the_files_that_are_already_cold(lake: Lake):
    table = quiet(lake)
    recompress(table)
    (first,) = cold_files(table)
    table.insert(prose(range(200, 400)))
    pass_days(table, 40)

    recompress(table)

    assert first in table.data()
    assert len(cold_files(table)) == len(table.data()) == 2
    leaves_alone(table, *merging_beside(first))


def test_a_sorted_table_stays_sorted_and_is_not_sorted_again(lake: Lake):
    table = quiet(lake, *(prose(range(first, 1600, 4)) for first in range(4)))
    key = lake.iceberg.expressions.Expressions.ref("id")
    table.java().replaceSortOrder().asc(key, lake.iceberg.NullOrder.NULLS_FIRST).commit()
    size = sum(file.size for file in table.data())
    table.set_properties({"write.target-file-size-bytes": str(size // 6)})
    assert table.compact()["files_after"] >= 4
    leaves_alone(table)
    pass_days(table, 40)

    recompress(table)

    assert len(cold_files(table)) == len(table.data()) > 1
    order = table.metadata()["default-sort-order-id"]
    assert {entry.file["sort_order_id"] for entry in table.data_files()} == {order}
    ids = sorted(pq.ParquetFile(it.path).read()["id"].to_pylist() for it in table.data_files())
    assert all(earlier == sorted(earlier) for earlier in ids)
    assert all(earlier[-1] < later[0] for earlier, later in pairwise(ids))
    leaves_alone(table)
    assert about(table, "maintain", COLD)["compaction"]["status"] == "nothing_to_do"


def test_a_writer_that_gets_in_before_the_commit_keeps_its_rows_and_its_deletes(lake: Lake):
    table = quiet(lake, version=3)
    with table.racing():
        table.insert(prose([200]))
        table.delete_positions([7])
        table.delete_keys([{"id": 8, "region": "east"}])
        writers_rows = table.read()

    assert table.run("recompress", COLD, expect=None).status in ("done", "conflict")

    assert_same_rows(table.read(), writers_rows)


def test_a_bad_option_is_a_usage_error_that_names_the_fault(lake: Lake):
    table = quiet(lake)

    assert "cold-after" in table.refuses("recompress", expect=2)
    assert "snappy" in table.refuses("recompress", COLD, "--cold-codec=snappy", expect=2)
    assert "cold-level" in table.refuses("recompress", COLD, "--cold-level=99", expect=2)


def test_maintain_recompresses_only_once_the_policy_asks(lake: Lake):
    table = quiet(lake)
    assert "recompress" not in about(table, "maintain")
    write_policy(lake.warehouse, "[defaults]\ncold-after = '30d'\ncold-codec = 'gzip'")

    assert about(table, "maintain")["recompress"]["status"] == "done"

    assert codecs(table.data()) == {"GZIP"}
    assert about(table, "maintain")["status"] == "nothing_to_do"


def test_a_dry_run_counts_the_files_of_the_real_run_which_alone_is_in_the_history(lake: Lake):
    table = quiet(lake, prose(range(200)), noise(range(200, 400), "random"))

    preview = table.run("recompress", COLD, "--dry-run").report
    report = recompress(table, "--verify").report

    assert preview["status"] == "dry_run"
    assert preview["skipped"] == report["skipped"]
    for figure in ("files_rewritten", "bytes_rewritten"):
        assert preview["rewrite"][figure] == report["rewrite"][figure]
    assert [run["status"] for run in about(table, "history")["runs"]] == ["done"]


def test_it_obeys_a_pause(lake: Lake):
    check_obeys_a_pause(quiet(lake), "recompress", COLD)
