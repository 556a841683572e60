"""An input table, which is generated once and kept in the cache folder."""

import json
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.support.paths import CACHE
from tests.support.warehouse import Table, Warehouse

FOLDER = CACHE / "bench"
CODEC_PROPERTY = "write.parquet.compression-codec"
# On a table that names no codec, Iceberg Java writes gzip.
CODEC = {CODEC_PROPERTY: "zstd", "write.parquet.compression-level": "3"}

_generated: set[Path] = set()


@dataclass(frozen=True)
class Generated:
    metadata_file: Path
    facts: dict[str, Any]
    """What a run's outcome is checked against, worked out without icepress."""


@dataclass(frozen=True)
class Dataset:
    name: str
    generate: Callable[[Path, float], Generated]
    """Takes an empty folder and the scale."""
    depends_on_icepress: bool = False
    """Whether the binary writes the files, so that each run of the benchmark makes them anew."""

    def load(self, scale: float) -> Generated:
        folder = FOLDER / f"{self.name}-{scale:g}"
        # Written last, so that an interrupted attempt starts again.
        index = folder / "dataset.json"
        is_stale = self.depends_on_icepress and folder not in _generated
        if is_stale or not index.exists():
            print(f"Generating {folder}", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            made = self.generate(folder, scale)
            index.write_text(json.dumps([str(made.metadata_file), made.facts]))
            _generated.add(folder)
        metadata_file, facts = json.loads(index.read_text())
        return Generated(Path(metadata_file), facts)


@contextmanager
def scratch_warehouse() -> Iterator[Warehouse]:
    """An empty warehouse on the datasets' disk."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix="scratch-", dir=FOLDER) as scratch,
        closing(Warehouse(Path(scratch))) as warehouse,
    ):
        yield warehouse


@contextmanager
def in_new_catalog(metadata_file: Path) -> Iterator[Table]:
    """The table where it is, in a scratch warehouse."""
    with scratch_warehouse() as warehouse:
        yield warehouse.register("db.t", f"file://{metadata_file}")


@contextmanager
def writing_to_scratch(
    metadata_file: Path, properties: Mapping[str, str] | None = None
) -> Iterator[Table]:
    """The table with its location moved to a scratch warehouse, so that new files go there."""
    with scratch_warehouse() as warehouse:
        copy = warehouse.folder / "metadata" / metadata_file.name
        copy.parent.mkdir()
        copy.write_text(moved(metadata_file, f"file://{warehouse.folder}", properties))
        yield warehouse.register("db.t", f"file://{copy}")


def moved(metadata_file: Path, location: str, more: Mapping[str, str] | None = None) -> str:
    """The file's JSON, for a table that writes to `location` with the benchmark's codec.

    `more` holds further table properties.
    """
    metadata = json.loads(metadata_file.read_text())
    properties = {**metadata.get("properties", {}), **CODEC, **(more or {})}
    return json.dumps(metadata | {"location": location, "properties": properties})
