"""One repetition of planning a compaction, on a table that has metadata and no data files."""

import io
import random
import shutil
from pathlib import Path
from uuid import UUID

import fastavro
from fastavro.write import Writer

from tests.bench import jvm
from tests.bench.compaction_data import LINEITEM
from tests.bench.dataset import Dataset, Generated, in_new_catalog
from tests.bench.measure import CPU, WALL, Figures, measure, measure_icepress, require
from tests.bench.table_writer import Record, TableWriter
from tests.support.paths import local_path

FILES, FILES_PER_PARTITION = 1_000_000, 1000
TABLE_FILES, PLANNED = "Files in the table", "Files in the plan"


def plan_with_icepress(scale: float) -> Figures:
    source = MANY_FILES.load(scale)
    with in_new_catalog(source.metadata_file) as table:
        figures, report = measure_icepress(table, "plan", "--out", table.warehouse.root / "plan")
    require(report["status"] == "planned", f"nothing was planned: {report['message']}")
    require(report["files_before"] == source.facts["files"], "it miscounted the files")
    return figures | {TABLE_FILES: source.facts["files"], PLANNED: report["files_rewritten"]}


def plan_with_java(scale: float) -> Figures:
    """Timed after it has planned a table of a tenth the size."""
    source = MANY_FILES.load(scale)
    with in_new_catalog(source.metadata_file) as table:
        warehouse = table.warehouse
        warehouse.register("db.tenth", f"file://{MANY_FILES.load(scale / 10).metadata_file}")
        java = [shutil.which("java"), f"-Xmx{jvm.HEAP}", "-cp", jvm.class_path(jvm.SPARK_JARS)]
        catalog = [warehouse.name, warehouse.database, warehouse.folder]
        figures, own = measure([*java, "Planner", *catalog, "db.tenth", table.name], warehouse.root)
    require(own["files"] == source.facts["files"], "it left files out")
    figures |= {WALL: own["wall_seconds"], CPU: own["cpu_seconds"]}
    return figures | {TABLE_FILES: source.facts["files"], PLANNED: own["files"]}


def _many_files(folder: Path, scale: float) -> Generated:
    """A manifest for each partition. Its entries have the sizes and metrics of lineitem's files."""
    with in_new_catalog(LINEITEM.load(0.01 if scale < 0.1 else 1).metadata_file) as table:
        models, writer = table.data_files(), TableWriter.like(folder, table.metadata())
    _partition_by_batch(writer.metadata)
    rng, files, first = random.Random(0), [], _batch(0)
    for number in range(FILES_PER_PARTITION):
        name = f"00000-{number}-{UUID(int=rng.getrandbits(128))}.parquet"
        location = writer.location(folder / "data" / f"batch={first}" / name)
        own = {"file_path": location, "partition": {"batch": first}}
        files.append(models[number % len(models)].file | own)
    manifests = [writer.write_manifest(files)]
    for number in range(1, round(FILES * scale / FILES_PER_PARTITION)):
        path = folder / "metadata" / f"{number}-m0.avro"
        copy_replacing(local_path(manifests[0]["manifest_path"]), path, first, _batch(number))
        own = {"manifest_path": writer.location(path)}
        manifests.append(manifests[0] | own | {"manifest_length": path.stat().st_size})
    writer.commit("append", manifests)
    return Generated(writer.finish(), {"files": len(manifests) * FILES_PER_PARTITION})


def _batch(number: int) -> str:
    return f"batch-{number:07}"


def _partition_by_batch(metadata: Record) -> None:
    column = metadata["last-column-id"] = metadata["last-column-id"] + 1
    field = {"id": column, "name": "batch", "required": False, "type": "string"}
    metadata["schemas"][-1]["fields"].append(field)
    partition = {"source-id": column, "field-id": 1000, "name": "batch", "transform": "identity"}
    metadata["partition-specs"][0]["fields"] = [partition]
    metadata["last-partition-id"] = 1000


def copy_replacing(source: Path, target: Path, old: str, new: str) -> None:
    """Swaps equally long strings in an Avro file's blocks. Encoding anew would take minutes."""
    with source.open("rb") as reading, target.open("wb") as writing:
        blocks = fastavro.block_reader(reading)
        writer = Writer(writing, blocks.writer_schema, "deflate", metadata=dict(blocks.metadata))
        for block in blocks:
            content: io.BytesIO = block.bytes_  # type: ignore[attr-defined]
            content.getbuffer()[:] = content.getvalue().replace(old.encode(), new.encode())
            writer.write_block(block)


MANY_FILES = Dataset("many-files", _many_files)
