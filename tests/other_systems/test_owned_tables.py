"""A table that Paimon or delta-rs owns, and that the catalog shows as Iceberg, stays as it is."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from py4j.java_gateway import JavaGateway

from tests.other_systems.paimon import PaimonTable
from tests.support.cleanup.clock import pass_days
from tests.support.cleanup.tables import Subject
from tests.support.disk import sizes
from tests.support.java.jvm import paimon_library
from tests.support.java.tables import Lake
from tests.support.paths import local_path

# Each is written by a commit of its own, which makes enough files to compact.
IDS = list(range(6))
RECKLESS_ORPHANS = ("--older-than", "0s", "--allow-recent-orphans", "--allow-mass-deletion")
RECKLESS_COMMANDS = (
    ("compact", "--rewrite-all"),
    ("manifests",),
    ("expire", "--older-than", "0s"),
    ("orphans", *RECKLESS_ORPHANS),
)


@dataclass(frozen=True)
class Owned:
    owner: str
    twin: Subject
    """The Iceberg table over the owner's files."""
    append: Callable[[Iterable[int]], None]
    """Commits through the owner's library."""
    ids: Callable[[], list[int]]
    """Reads through the owner's library."""


@pytest.fixture(scope="module")
def paimon() -> Iterator[JavaGateway]:
    with paimon_library() as library:
        yield library


def paimon_table(lake: Lake, request: pytest.FixtureRequest, storage: str) -> Owned:
    """Paimon writes the Iceberg metadata itself, in the place that `storage` chooses."""
    folder = lake.warehouse.folder
    options = {"metadata.iceberg.storage": storage}
    table = PaimonTable(request.getfixturevalue("paimon"), folder, options)
    for id_ in IDS:
        table.append([id_])
    (newest,) = folder.rglob(f"v{len(IDS)}.metadata.json")
    lake.warehouse.register("db.t", f"file://{newest}")
    return Owned("Paimon", Subject(lake, "db.t"), table.append, table.ids)


def delta_table(lake: Lake, _: pytest.FixtureRequest, shared: str) -> Owned:
    """Delta's folder is the twin's location or only its data folder, as `shared` says."""
    folder = lake.warehouse.folder / "delta"
    schema = pa.schema({"id": pa.int64()})

    def append(ids: Iterable[int]) -> None:
        write_deltalake(folder, pa.table({"id": list(ids)}, schema), mode="append")

    def read() -> list[int]:
        return sorted(DeltaTable(folder).to_pyarrow_table()["id"].to_pylist())

    for id_ in IDS:
        append([id_])
    if shared == "location":
        lake.warehouse.create(schema, location=f"file://{folder}")
    else:
        lake.warehouse.create(schema, properties={"write.data.path": f"file://{folder}"})
    twin = Subject(lake, "db.t")
    for location in DeltaTable(folder).file_uris():
        twin.pyiceberg().add_files([f"file://{local_path(location)}"])
    pass_days(twin, 10)
    return Owned("Delta", twin, append, read)


TABLES = {
    "paimon, metadata in its folder": partial(paimon_table, storage="table-location"),
    "paimon, metadata apart": partial(paimon_table, storage="hadoop-catalog"),
    "delta, same location": partial(delta_table, shared="location"),
    "delta, same data folder": partial(delta_table, shared="data folder"),
}


@pytest.fixture(params=TABLES)
def owned(lake: Lake, request: pytest.FixtureRequest) -> Owned:
    """A table whose files are older than any default age, and that Iceberg Java can read."""
    made = TABLES[request.param](lake, request)
    assert made.ids() == IDS
    # Paimon's metadata names a current snapshot, but no branch.
    current = made.twin.snapshot()["snapshot-id"]
    assert [row["id"] for row in made.twin.read(current)] == IDS
    made.twin.age_files(10)
    return made


def everything_stored(table: Subject) -> tuple[str, dict[Path, bytes]]:
    files = {path: path.read_bytes() for path in sizes(table.warehouse.folder)}
    return table.metadata_location(), files


def test_maintain_skips_the_table_and_its_owner_carries_on(owned: Owned) -> None:
    before = everything_stored(owned.twin)

    outcome = owned.twin.warehouse.icepress("maintain", "db.*", expect=None)

    assert owned.ids() == IDS
    assert everything_stored(owned.twin) == before
    assert (outcome.exit_status, outcome.report["status"]) == (0, "skipped")
    assert owned.owner in outcome.report["message"]
    owned.append([100])
    assert owned.ids() == [*IDS, 100]


def test_no_command_touches_the_table_whatever_its_options(owned: Owned) -> None:
    before = everything_stored(owned.twin)

    outcomes = [
        owned.twin.warehouse.icepress(command, "db.t", *options, expect=None)
        for command, *options in RECKLESS_COMMANDS
    ]

    assert owned.ids() == IDS
    assert everything_stored(owned.twin) == before
    for outcome in outcomes:
        assert outcome.exit_status == 1, outcome
        assert owned.owner in outcome.report["message"], outcome
