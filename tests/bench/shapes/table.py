"""Writes the table that a shape describes."""

import json
from dataclasses import dataclass
from pathlib import Path
from random import Random

import pyarrow as pa

from tests.bench.dataset import CODEC
from tests.bench.shapes import history
from tests.bench.shapes.data_files import DataFile, write_data_files
from tests.bench.shapes.deletes import Deletes, write_deletes
from tests.bench.shapes.manifests import batch_name, claim_sort_order, copy_with_files
from tests.bench.shapes.schema import arrow_schema, iceberg_fields, id_of
from tests.bench.shapes.shape import FileFormat, Shape
from tests.bench.table_writer import Record, TableWriter
from tests.support.paths import local_path


@dataclass(frozen=True)
class WrittenTable:
    shape: Shape
    metadata_file: Path
    live_ids: dict[Path, pa.Array]
    """For each data file, the ids of the rows that are not deleted."""
    delete_files: set[Path]


def write_table(shape: Shape, deletes: Deletes, folder: Path, rng: Random) -> WrittenTable:
    schema, last_column_id = arrow_schema(shape.stored_columns)
    writer = TableWriter.create(folder, {})
    writer.metadata["schemas"][0]["fields"] = iceberg_fields(schema)
    writer.metadata["last-column-id"] = last_column_id
    writer.metadata["properties"] = _properties(shape, schema)

    manifests, files = _append(writer, shape, schema)
    deletion = write_deletes(deletes, files, rng)
    if deletion.records:
        writer.commit("delete", [writer.write_manifest(deletion.records), *manifests])
    _add_history(writer.metadata, shape)

    delete_files = {local_path(record["file_path"]) for record in deletion.records}
    return WrittenTable(shape, writer.finish(), deletion.live_ids, delete_files)


def _properties(shape: Shape, schema: pa.Schema) -> dict[str, str]:
    properties = {**CODEC, **shape.properties}
    if shape.file_format is FileFormat.ORC:
        # PyArrow does not write Iceberg's field ids into ORC.
        mapping = [{"field-id": id_of(field), "names": [field.name]} for field in schema]
        properties["schema.name-mapping.default"] = json.dumps(mapping)
    return properties


def _append(
    writer: TableWriter, shape: Shape, schema: pa.Schema
) -> tuple[list[Record], list[DataFile]]:
    """Commits all the data files, and returns them after their manifests."""
    first_batch = write_data_files(shape, schema, writer.folder / "data" / batch_name(0))
    first_manifest = writer.write_manifest([file.record for file in first_batch])
    if shape.presorted:
        history.add_sort_order(writer.metadata)
        first_manifest = claim_sort_order(first_manifest, history.SORT_ORDER_ID)

    manifests = [first_manifest]
    files = list(first_batch)
    for number in range(1, shape.manifests):
        manifest, links = copy_with_files(first_manifest, first_batch, number)
        manifests.append(manifest)
        files += links
    writer.commit("append", manifests)
    return manifests, files


def _add_history(metadata: Record, shape: Shape) -> None:
    history.add_empty_appends(metadata, shape.old_snapshots)
    if shape.initial_defaults:
        history.add_columns_with_defaults(metadata, shape.initial_defaults)
    history.add_old_schemas(metadata, shape.old_schemas)
    if shape.new_partitions:
        history.add_partition_spec(metadata, shape.new_partitions)
