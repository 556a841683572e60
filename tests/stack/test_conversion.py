"""The stack converts equality deletes, in a round of its own after those that rewrite."""

import pytest

from tests.support.aws.deletes import delete_by_key

pytestmark = pytest.mark.usefixtures("proxy")


def test_one_execution_merges_small_files_and_then_converts_equality_deletes(stack, lake):
    table = lake.table(files=0)
    table.add_files({"data/large.parquet": [b"a"] * 3000})
    table.add_files({f"data/small-{number}.parquet": [b"b"] * 2 for number in range(5)})
    # Two of these rows are in the large file, and one is in a small file.
    delete_by_key(table, 7, 2999, 3004)

    report = stack.run({"table": table.name}).succeeded()["compaction"]

    loaded = table.load()
    snapshots = sorted(loaded.snapshots(), key=lambda snapshot: snapshot.sequence_number)
    assert [it.summary.operation.value for it in snapshots[3:]] == ["replace", "overwrite"]
    assert report["rounds"] == 2
    assert report["files_rewritten"] == 5
    assert report["delete_files_converted"] == 1
    # PyIceberg refuses to read a table that still has equality deletes.
    table.assert_compacted(files=2)
    (large,) = (task for task in loaded.scan().plan_files() if task.delete_files)
    assert large.file.file_path.endswith("/large.parquet")
    assert [file.record_count for file in large.delete_files] == [2]
