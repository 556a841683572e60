"""Whatever a table's metadata says, no file that is not the table's is written or deleted.

tests/cleanup has the plain cases: paths that lie elsewhere, or that climb out with `..`.
"""

from pathlib import Path

import pytest

from tests.support.cleanup.tables import Subject, create, overwritten
from tests.support.disk import stray
from tests.support.java.tables import Lake, rows

NOW = ("--older-than", "0s")
TRIMS_ITS_LOG = {
    "write.metadata.delete-after-commit.enabled": "true",
    "write.metadata.previous-versions-max": "1",
}


def link_out(table: Subject) -> tuple[Path, Path]:
    """A link in the table's folder, and the folder outside that it leads to."""
    link, target = table.folder() / "link", table.warehouse.root / "elsewhere"
    target.mkdir()
    link.symlink_to(target)
    return link, target


def test_expiry_does_not_delete_through_a_link(lake: Lake) -> None:
    table = create(lake)
    link, target = link_out(table)
    table.add(table.write_to(link / "rows.parquet", [0]))
    table.add_statistics(table.head(), link / "statistics")
    table.overwrite([1])
    table.add_statistics(table.head())

    run = table.run("expire", *NOW)

    assert {path.name for path in target.iterdir()} == {"rows.parquet", "statistics"}
    assert sum(entry["files"] for entry in run.skipped("outside_table")) == 2


def test_a_table_that_is_reached_through_a_link_is_still_cleaned(lake: Lake) -> None:
    root = lake.warehouse.root
    (root / "disk").mkdir()
    (root / "mount").symlink_to(root / "disk")
    table = overwritten(lake, 20, 10, location=f"file://{root}/mount/t")

    lake.warehouse.icepress("expire", table.name)

    assert len(list(root.glob("disk/t/data/*.parquet"))) == 1


@pytest.mark.parametrize("command", [("compact", "--rewrite-all"), ("expire", *NOW)])
def test_a_commit_deletes_no_logged_file_that_lies_elsewhere(
    lake: Lake, command: tuple[str, ...]
) -> None:
    table = overwritten(lake, 20, 10, properties=TRIMS_ITS_LOG)
    folder, (link, _) = table.folder(), link_out(table)
    ours = stray(folder / "metadata" / "0.metadata.json")
    others = [
        stray(link / "1.metadata.json"),
        stray(folder / ".." / "2.metadata.json"),
        stray(folder.with_name("t2") / "3.metadata.json"),
    ]
    with table.edit_metadata() as metadata:
        entries = ({"timestamp-ms": 0, "metadata-file": f"file://{it}"} for it in (ours, *others))
        metadata["metadata-log"][:0] = entries

    lake.warehouse.icepress(command[0], table.name, *command[1:])

    assert not ours.exists()
    assert [path for path in others if not path.exists()] == []


@pytest.mark.parametrize(
    ("key", "folder", "neighbour"),
    [
        ("write.data.path", "{warehouse}", "{warehouse}/db/u"),
        ("write.folder-storage.path", "{warehouse}/db/t/..", "{warehouse}/db/t/../u"),
        ("write.object-storage.path", "{warehouse}/db/u/data", "{warehouse}/db/u"),
        ("comment", "", "{warehouse}/db/t/u"),
    ],
    ids=["around it", "by climbing", "inside it", "it lies inside"],
)
def test_expiry_spares_a_neighbours_file_in_a_folder_that_the_table_claims(
    lake: Lake, key: str, folder: str, neighbour: str
) -> None:
    warehouse = f"file://{lake.warehouse.folder}"
    table = create(lake, location=f"{warehouse}/db/t")
    other = create(lake, name="db.u", location=neighbour.format(warehouse=warehouse))
    other.insert(rows([7]))
    (file,) = other.live_files()
    # Java takes `..` out of the paths that it makes.
    spelling = f"{neighbour.format(warehouse=warehouse)}/data/{Path(file.location()).name}"
    table.add(table.respelled(file, spelling))
    table.overwrite([1])
    table.set_properties({key: folder.format(warehouse=warehouse)})

    lake.warehouse.icepress("expire", table.name, *NOW, expect=None)

    assert [path for path in other.reached() if not path.exists()] == []


@pytest.mark.parametrize("location", ["{root}/papers", "{root}/warehouse/../papers"])
def test_a_location_that_holds_nothing_of_the_table_is_not_swept(lake: Lake, location: str) -> None:
    table, root = overwritten(lake, 1), lake.warehouse.root
    stray(root / "papers" / "only-copy.parquet")
    with table.edit_metadata() as metadata:
        metadata["location"] = f"file://{location.format(root=root)}"

    assert "papers" in table.refuses("orphans")


def test_slashes_in_a_uuid_or_a_partition_lead_nowhere(lake: Lake) -> None:
    table, climb = create(lake, partition=["region"]), "../../../escaped"
    table.insert(*(rows([id_], f"/../{climb}") for id_ in range(5)))
    read, root = table.read(), lake.warehouse.root
    with table.edit_metadata() as metadata:
        metadata["table-uuid"] = "../../escaped".ljust(36, "0")
        metadata["partition-specs"][0]["fields"][0]["name"] = climb

    run = table.run("maintain", "--expire-older-than", "0s")

    (file,) = table.data_files()
    assert file.path.resolve().parent.parent == table.folder() / "data"
    assert all(path.is_relative_to(table.folder()) for path in run.created | run.deleted)
    assert list(root.rglob("escaped*")) == []
    assert table.read() == read
