"""A table of icepress's own outputs, as the later merges of size tiers meet them."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from tests.bench.compaction_data import LINEITEM
from tests.bench.dataset import Dataset, Generated, in_new_catalog, scratch_warehouse
from tests.bench.measure import measure_icepress, require
from tests.bench.table_writer import Record, TableWriter
from tests.support.manifests import Entry

FILES = 10
# At this scale, a tenth of lineitem compacts into about 20 MB.
LINEITEM_SCALE = 1.3


def _own_outputs(folder: Path, scale: float) -> Generated:
    """Each file is the compaction of another tenth of lineitem's small files."""
    source = LINEITEM.load(scale * LINEITEM_SCALE)
    with in_new_catalog(source.metadata_file) as table:
        metadata = table.metadata()
        small_files = sorted(table.data_files(), key=lambda entry: entry.sequence_number)
    require(len(small_files) >= FILES, "the scale is too small for ten files")

    writer = TableWriter.like(folder, metadata)
    manifests = []
    for number in range(FILES):
        first = len(small_files) * number // FILES
        end = len(small_files) * (number + 1) // FILES
        file = _compacted(small_files[first:end], metadata, folder / "data" / f"{number}.parquet")
        manifests.append(writer.write_manifest([file]))
        writer.commit("append", manifests)
    return Generated(writer.finish(), source.facts)


def _compacted(small_files: Sequence[Entry], metadata: Record, path: Path) -> Record:
    """Compacts the files into `path`, in a table with no properties, and returns its record."""
    with scratch_warehouse() as warehouse:
        writer = TableWriter.like(warehouse.folder / "t", metadata)
        writer.commit("append", [writer.write_manifest([entry.file for entry in small_files])])
        table = warehouse.register("db.t", f"file://{writer.finish()}")

        _, report = measure_icepress(table, "compact", "--rewrite-all")
        require(report["status"] == "committed", f"nothing was committed: {report['message']}")
        (output,) = table.data_files()
        shutil.move(output.path, path)
        return output.file | {"file_path": f"file://{path}"}


OWN_OUTPUTS = Dataset("own-outputs", _own_outputs, depends_on_icepress=True)
