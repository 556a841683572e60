"""--output-spec-id sorts rows by their new partitions, however many there are."""

import json

import pyarrow.parquet as pq

from tests.sorting.checks import DEBUG, passes
from tests.sorting.tables import MIB, SPILLING, create, cut, keyed
from tests.support.compaction.checks import check_rows, ids_by_partition
from tests.support.compaction.steps import Run

MOVE = ("--output-spec-id", "current")


def partitioned_since(warehouse, batches):
    """A table that was partitioned by `k` only after the batches were written."""
    table = create(warehouse, batches)
    with table.pyiceberg().update_spec() as spec:
        spec.add_identity("k")
    return table


def test_one_pass_that_spills_keeps_the_order_of_each_partitions_rows(warehouse):
    table = partitioned_since(warehouse, [keyed([n % 30 for n in range(3000)], width=1000)])

    outcome = warehouse.icepress("compact", table.name, *MOVE, *SPILLING, "--verify", env=DEBUG)

    (only,) = passes(outcome)
    assert (only.rows, only.spilled > 1) == (3000, True)
    files = table.data_files()
    assert len(files) == 30
    for file in files:
        ids = pq.ParquetFile(file.path).read()["id"].to_pylist()
        assert ids == list(range(ids[0], 3000, 30))


def test_a_chunk_over_the_disk_budget_is_moved_in_several_parts(warehouse):
    table = partitioned_since(warehouse, cut(keyed([n % 3 for n in range(3000)], width=2000), 4))
    run = Run(table, *MOVE, *SPILLING, "--disk-budget-bytes", MIB)

    run.rewrite()

    assert len(list(run.folder.rglob("results/0/*.json"))) > 2
    assert run.commit()["status"] == "committed"
    moved = sorted(sorted(ids) for ids in ids_by_partition(table.data_files()).values())
    assert moved == [list(range(k, 3000, 3)) for k in range(3)]


def test_a_chunk_that_the_first_release_began_is_finished_partition_by_partition(warehouse):
    table = partitioned_since(warehouse, [keyed([1] * 5), keyed([0, 1] * 5, 5)])
    rows = table.rows()
    run = Run(table, *MOVE)

    # The pass of the first partition has got as far as the second input. All that comes before
    # belongs to the second partition, and is still to be written.
    part = {
        "version": 1,
        "attempt": "of-the-first-release",
        "started_ms": table.metadata()["last-updated-ms"],
        "start": {"pass": 0, "input": 0, "row": 0},
        "end": {"pass": 0, "input": 1, "row": 0},
        "outputs": [],
        "rows_deleted": [],
        "kept": [],
    }
    (chunks,) = run.folder.glob("*/chunks")
    results = chunks.with_name("results") / "0"
    results.mkdir(parents=True)
    (results / "0-0-0.json").write_text(json.dumps(part))
    run.rewrite()

    assert run.commit()["files_after"] == 2
    check_rows(table, rows)
