"""One bad file is named and left out, and the rest of its partition is compacted at once."""

from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.compaction.foreign import adopt, new_path
from tests.support.compaction.checks import unchanged
from tests.support.java.tables import JavaTable, Lake, rows
from tests.support.paths import local_path
from tests.support.reports import Report

# The file is long enough that some of its rows are written out before a late fault shows.
IDS = range(1000, 21_000)
ROWS_IN_A_GROUP = 2000
FILE_BYTES = 200_000
SORT = ("--sort-order", "name")


def write_victim(path: Path, ids: list[int | None], size: int = FILE_BYTES) -> None:
    """Pads the file to `size`, so that its size does not give another fault away."""
    fields = [
        pa.field("id", pa.int64(), metadata={"PARQUET:field_id": "1"}),
        pa.field("name", pa.string(), metadata={"PARQUET:field_id": "3"}),
    ]
    data = pa.table([ids, [f"name {id_}" for id_ in ids]], schema=pa.schema(fields))
    pq.write_table(data, path, ROWS_IN_A_GROUP, compression="zstd", store_schema=False)
    content = path.read_bytes()
    footer = len(content) - 8 - pq.read_metadata(path).serialized_size
    path.write_bytes(content[:footer] + bytes(size - len(content)) + content[footer:])


def too_few_rows(path: Path) -> None:
    write_victim(path, [*IDS[:-1]])


def too_many_rows(path: Path) -> None:
    write_victim(path, [*IDS, IDS.stop])


def wrong_size(path: Path) -> None:
    write_victim(path, [*IDS], FILE_BYTES + 100)


def null_in_a_required_column(path: Path) -> None:
    write_victim(path, [*IDS[:-1], None])


def damaged_page(path: Path) -> None:
    chunk = pq.read_metadata(path).row_group(7).column(1)
    with path.open("r+b") as file:
        file.seek(chunk.data_page_offset)
        file.write(b"\xff" * 32)


def missing(path: Path) -> None:
    path.unlink()


def table_with_victim(lake: Lake, has_deletes: bool) -> tuple[JavaTable, Path]:
    """The victim is sound as yet. It has older and newer files in its partition."""
    table = lake.create(2, partition=["region"])
    # The victim's row groups are then too small to be copied, which would read no page.
    table.set_properties({"write.parquet.row-group-size-bytes": "49152"})
    table.insert(*(rows([id_, id_ + 10]) for id_ in range(3)))
    victim = new_path(table, "parquet")
    write_victim(victim, [*IDS])
    adopt(table, victim, len(IDS), "region=east")
    table.insert(*(rows([id_, id_ + 10]) for id_ in range(3, 6)))
    if has_deletes:
        # Each delete file applies to the victim and to a sound file.
        table.delete_positions([0, IDS[5]], partition_wide=True)
        table.delete_keys(rows([4, IDS[6]]))
    return table, victim


def in_one_command(table: JavaTable, *options: object) -> Report:
    return table.compact(*options, expect=1)


def in_steps(table: JavaTable, *options: object) -> Report:
    icepress, folder = table.warehouse.icepress, table.warehouse.root / "run"
    icepress("plan", table.name, "--out", folder, *options)
    icepress("rewrite", folder, expect=None)
    return icepress("commit", folder, expect=1).report


@pytest.mark.parametrize(
    ("options", "has_deletes", "run"),
    [
        pytest.param((), False, in_one_command, id="binpack"),
        pytest.param((), True, in_steps, id="binpack-deletes-steps"),
        pytest.param(SORT, False, in_steps, id="sort-steps"),
        pytest.param(SORT, True, in_one_command, id="sort-deletes"),
    ],
)
@pytest.mark.parametrize(
    "damage",
    [too_few_rows, too_many_rows, wrong_size, null_in_a_required_column, damaged_page, missing],
)
def test_the_rest_of_the_partition_is_compacted_in_the_same_run(
    lake: Lake,
    damage: Callable[[Path], None],
    options: tuple[str, ...],
    has_deletes: bool,
    run: Callable[..., Report],
) -> None:
    table, victim = table_with_victim(lake, has_deletes)
    digest, content = table.reader().digest(), victim.read_bytes()
    damage(victim)

    report = run(table, *options)

    assert report["status"] == "failed"
    (failure,) = report["failures"]
    assert victim.name in failure["message"]
    assert failure["kind"] == ("not_found" if damage is missing else "corrupt")
    assert report["snapshot_id"] == str(table.head())
    assert (report["files_rewritten"], report["files_after"]) == (6, 2)
    assert [local_path(file.location) for file in table.data() if not file.is_ours] == [victim]
    written = {local_path(file.location) for file in table.files() if file.is_ours}
    assert set(lake.warehouse.folder.rglob("*icepress-*.parquet*")) == written

    with unchanged(table):
        table.compact(*options, expect=None)

    # Once the file is mended, no row is lost or doubled, and its deletes still apply.
    victim.write_bytes(content)
    assert table.reader().digest() == digest


def test_each_of_several_bad_files_is_named(lake: Lake) -> None:
    table = lake.create(2)
    table.insert(*(rows([id_]) for id_ in range(9)))
    victims = [local_path(file.location) for file in table.data()[::3]]
    for victim in victims:
        victim.write_bytes(bytes(victim.stat().st_size))

    report = table.compact(expect=1)

    messages = " ".join(failure["message"] for failure in report["failures"])
    assert all(victim.name in messages for victim in victims)
    assert (report["files_rewritten"], report["files_after"]) == (6, 4)


@pytest.mark.parametrize("kind", ["position", "equality"])
def test_a_bad_delete_file_never_brings_its_rows_back(lake: Lake, kind: str) -> None:
    table = lake.create(2)
    table.insert(*(rows([id_, id_ + 10]) for id_ in range(6)))
    if kind == "position":
        table.delete_positions([0])
    else:
        table.delete_keys(rows([0]))
    expected = table.read()
    (deletes,) = table.deletes()
    victim = local_path(deletes.location)
    content = victim.read_bytes()
    victim.write_bytes(bytes(len(content)))

    report = table.compact(expect=1)

    assert victim.name in report["failures"][0]["message"]
    victim.write_bytes(content)
    assert table.read() == expected
