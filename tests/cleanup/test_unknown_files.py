"""An orphan must be something that an Iceberg writer leaves, by its ending or by its folder."""

from tests.support.cleanup.tables import overwritten
from tests.support.disk import stray
from tests.support.java.tables import Lake

WRITERS = ["data/000000_0", "data/day=1/part", "metadata/staged", "x1/y2/f.parquet", "old/f.avro"]
OTHERS = ["checkpoint/metadata", "data/checkpoint/offsets/0", "export.csv", "manifest/manifest-1"]


def test_other_files_are_reported_and_stay_until_the_option_sweeps_them(lake: Lake) -> None:
    table = overwritten(lake, 1)
    writers = {stray(table.folder() / name) for name in WRITERS}
    others = {stray(table.folder() / name) for name in OTHERS}

    run = table.run("orphans")

    assert run.deleted == writers
    (unknown,) = run.skipped("unknown_file")
    assert unknown["files"] == len(others)
    assert "remove-unknown-files" in unknown["detail"]
    assert table.run("orphans", "--remove-unknown-files").deleted == others


def test_the_option_spares_young_and_hidden_files(lake: Lake) -> None:
    table = overwritten(lake, 1)
    stray(table.folder() / "export.csv", days=2)
    stray(table.folder() / "_checkpoint" / "metadata")

    table.is_left_alone_by("orphans", "--remove-unknown-files")
