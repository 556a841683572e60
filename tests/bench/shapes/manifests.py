"""Manifests that `TableWriter` does not write, or would take minutes over."""

from collections.abc import Sequence
from pathlib import Path

import fastavro

from tests.bench.planning import copy_replacing
from tests.bench.shapes.data_files import DataFile
from tests.bench.table_writer import Record, entry_schema, write_avro
from tests.support.manifests import read_avro
from tests.support.paths import local_path

SORT_ORDER_FIELD = {"field-id": 140, "name": "sort_order_id", "type": ["null", "int"]}


def batch_name(number: int) -> str:
    """The folder of one manifest's files. All these names have the same length."""
    return f"batch-{number:07}"


def copy_with_files(
    manifest: Record, files: Sequence[DataFile], number: int
) -> tuple[Record, list[DataFile]]:
    """Links the first batch's files into another batch, and gives that batch a manifest."""
    folder = files[0].path.parent.with_name(batch_name(number))
    folder.mkdir()
    links = [file.linked_as(folder / file.path.name) for file in files]

    source = local_path(manifest["manifest_path"])
    path = source.with_name(f"{number}-m0.avro")
    copy_replacing(source, path, batch_name(0), batch_name(number))
    return _describing(manifest, path), links


def claim_sort_order(manifest: Record, order_id: int) -> Record:
    """Writes a manifest again, with every file marked as being in this order."""
    path = local_path(manifest["manifest_path"])
    with path.open("rb") as file:
        metadata = fastavro.reader(file).metadata
    header = {key: value for key, value in metadata.items() if not key.startswith("avro.")}

    entries = read_avro(manifest["manifest_path"])
    for entry in entries:
        entry["data_file"]["sort_order_id"] = order_id

    schema = entry_schema([])
    (data_file,) = (field for field in schema["fields"] if field["name"] == "data_file")
    data_file["type"]["fields"].append(SORT_ORDER_FIELD)
    write_avro(path, schema, entries, header)
    return _describing(manifest, path)


def _describing(manifest: Record, path: Path) -> Record:
    return manifest | {"manifest_path": f"file://{path}", "manifest_length": path.stat().st_size}
