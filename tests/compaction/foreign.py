"""Data files and manifests that a writer other than Iceberg Java made."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any
from uuid import uuid4

import fastavro
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq

from tests.support.java.tables import JavaTable, Lake, PartitionField, Row
from tests.support.paths import local_path

# Changes an Avro file's schema and records in place.
AvroEdit = Callable[[dict[str, Any], list[Any]], None]


def mapped_table(
    lake: Lake, columns: Mapping[str, Any], partition: Sequence[PartitionField] = ()
) -> JavaTable:
    """An empty table with a name mapping, so that its files need no field ids."""
    table = lake.create(2, columns, partition)
    mapping = lake.iceberg.mapping
    names = mapping.NameMappingParser.toJson(mapping.MappingUtil.create(table.java().schema()))
    table.set_properties({"schema.name-mapping.default": names})
    return table


def new_path(table: JavaTable, ending: str) -> Path:
    return table.warehouse.folder / f"{uuid4()}.{ending}"


def adopt(table: JavaTable, path: Path, records: int, partition: str | None = None) -> Path:
    """Appends a file with no metrics. `partition` is a path, such as `region=east`."""
    java = table.java()
    entry = table.lake.iceberg.DataFiles.builder(java.spec()).withPath(f"file://{path}")
    entry.withFileSizeInBytes(path.stat().st_size).withRecordCount(records)
    if partition is not None:
        entry.withPartitionPath(partition)
    java.newAppend().appendFile(entry.build()).commit()
    return path


def add_arrow(
    table: JavaTable, file_format: str, data: pa.Table, partition: str | None = None
) -> Path:
    """Appends a Parquet or ORC file that PyArrow writes."""
    path = new_path(table, file_format)
    if file_format == "orc":
        pyarrow.orc.write_table(data, path)
    else:
        pq.write_table(data, path, store_schema=False, compression="zstd")
    return adopt(table, path, len(data), partition)


def add_avro(
    table: JavaTable,
    types: Mapping[str, Any],
    records: list[Row],
    partition: str | None = None,
    codec: str = "null",
) -> Path:
    """Appends an Avro file. `types` gives the Avro type of each column."""
    path = new_path(table, "avro")
    with path.open("wb") as file:
        fastavro.writer(file, avro_record("row", types), records, codec=codec)
    return adopt(table, path, len(records), partition)


def avro_record(name: str, types: Mapping[str, Any]) -> dict[str, Any]:
    fields = [{"name": field, "type": kind} for field, kind in types.items()]
    return {"type": "record", "name": name, "fields": fields}


def avro_field(record: dict[str, Any], *names: str) -> dict[str, Any]:
    """The field of a record's schema that these names lead to."""
    (field,) = (field for field in record["fields"] if field["name"] == names[0])
    return avro_field(field["type"], *names[1:]) if names[1:] else field


def avro_schema(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        return json.loads(fastavro.reader(file).metadata["avro.schema"])


def edit_manifests(table: JavaTable, edit: AvroEdit, codec: str = "deflate") -> None:
    """Rewrites each manifest of the head where it lies."""
    for manifest in table.manifests():
        _edit_avro(local_path(manifest["manifest_path"]), edit, codec)

    def correct_lengths(_schema: dict[str, Any], manifests: list[Any]) -> None:
        for manifest in manifests:
            manifest["manifest_length"] = local_path(manifest["manifest_path"]).stat().st_size

    edit_manifest_list(table, correct_lengths, codec)


def edit_manifest_list(table: JavaTable, edit: AvroEdit, codec: str = "deflate") -> None:
    _edit_avro(local_path(table.snapshot()["manifest-list"]), edit, codec)


def _edit_avro(path: Path, edit: AvroEdit, codec: str) -> None:
    schema = avro_schema(path)
    with path.open("rb") as file:
        reader = fastavro.reader(file)
        records = list(reader)
        header = {key: it for key, it in reader.metadata.items() if not key.startswith("avro.")}
    edit(schema, records)
    with path.open("wb") as file:
        fastavro.writer(file, schema, records, metadata=header, codec=codec)
