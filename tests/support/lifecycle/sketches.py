"""A table's distinct counts, as Iceberg Java, Java's DataSketches and Spark's planner see them."""

import struct
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from tests.support.java.tables import JavaTable, Lake, Row
from tests.support.warehouse import Table

THETA = "apache-datasketches-theta-v1"
PACKING = {"boolean": "?", "int": "<i", "long": "<q"}
FLOAT_PACKING = {"float": "<f", "double": "<d"}


@dataclass(frozen=True)
class Blob:
    kind: str
    fields: list[int]
    snapshot_id: int
    sequence_number: int
    properties: dict[str, str]
    content: bytes


def head_entry(table: JavaTable) -> dict[str, Any]:
    """The head's entry in the metadata's list of statistics. Trino fails if there are two."""
    entries = table.metadata().get("statistics", [])
    (entry,) = (entry for entry in entries if entry["snapshot-id"] == table.head())
    return dict(entry)


def stored_blobs(table: JavaTable) -> list[Blob]:
    """What Java reads from the head's Puffin file, which must agree with the table's metadata."""
    entry, iceberg = head_entry(table), table.lake.iceberg
    file = table.java().io().newInputFile(entry["statistics-path"])
    assert file.getLength() == entry["file-size-in-bytes"], entry
    builder = iceberg.puffin.Puffin.read(file).withFooterSize(entry["file-footer-size-in-bytes"])
    blobs = []
    with closing(builder.build()) as reader:
        for described in reader.fileMetadata().blobs():
            content = reader.readAll([described]).iterator().next().second()
            blob = Blob(
                kind=described.type(),
                fields=list(described.inputFields()),
                snapshot_id=described.snapshotId(),
                sequence_number=described.sequenceNumber(),
                properties=dict(described.properties()),
                content=bytes(iceberg.util.ByteBuffers.toByteArray(content)),
            )
            blobs.append(blob)
    listed = [(it["type"], it["fields"], it.get("properties", {})) for it in entry["blob-metadata"]]
    assert listed == [(blob.kind, blob.fields, blob.properties) for blob in blobs], entry
    return blobs


def store_blobs(table: JavaTable, blobs: Iterable[Blob]) -> None:
    """Gives the head a Puffin file with these blobs, as another writer would."""
    iceberg, java = table.lake.iceberg, table.java()
    location = f"{java.location()}/metadata/{table.head()}-by-another-writer.stats"
    builder = iceberg.puffin.Puffin.write(java.io().newOutputFile(location))
    with closing(builder.createdBy("another writer").build()) as writer:
        for blob in blobs:
            about = (blob.kind, blob.fields, blob.snapshot_id, blob.sequence_number)
            content = table.lake.jvm.java.nio.ByteBuffer.wrap(blob.content)
            writer.add(iceberg.puffin.Blob(*about, content, None, blob.properties))
    described = getattr(iceberg.GenericBlobMetadata, "from")(writer.writtenBlobsMetadata())
    sizes = (writer.fileSize(), writer.footerSize())
    file = iceberg.GenericStatisticsFile(table.head(), location, *sizes, described)
    java.updateStatistics().setStatistics(file).commit()


def stored_sketches(table: JavaTable) -> dict[str, bytes]:
    """The head's sketch of each column. The `ndv` beside each must be Java's estimate from it."""
    schema, sketches = table.java().schema(), {}
    for blob in stored_blobs(table):
        if blob.kind != THETA:
            continue
        (field_id,) = blob.fields
        column = schema.findColumnName(field_id)
        assert column is not None, f"field {field_id} has a sketch, and is not in the schema"
        assert column not in sketches, f"{column} has two sketches"
        estimated = estimate(table.lake, blob.content)
        assert abs(int(blob.properties["ndv"]) - estimated) < 1, (column, blob.properties)
        sketches[column] = blob.content
    return sketches


def stored_counts(table: JavaTable) -> dict[str, int]:
    sketches = stored_sketches(table)
    return {column: int(estimate(table.lake, sketch)) for column, sketch in sketches.items()}


def estimate(lake: Lake, *sketches: bytes) -> float:
    """How many values Java finds in the union of the sketches."""
    library = _datasketches(lake)
    # Larger than any of the sketches, so that the union itself loses nothing.
    union = library.theta.SetOperation.builder().setNominalEntries(2**14).buildUnion()
    for sketch in sketches:
        union.union(library.theta.CompactSketch.wrap(library.memory.Memory.wrap(sketch)))
    return float(union.getResult().getEstimate())


def java_sketch(lake: Lake, kind: str, values: Iterable[Any]) -> bytes:
    """Java's sketch of these values of an Iceberg type, which are spelled as in a `Row`."""
    sketch = _datasketches(lake).theta.UpdateSketch.builder().build()
    java_type = lake.type(kind)
    for value in set(values) - {None}:
        sketch.update(_single_value_bytes(lake, kind, java_type, value))
    return bytes(sketch.compact().toByteArray())


def assert_sketches_hold_the_live_values(table: JavaTable) -> None:
    """Each primitive column's sketch has Java's hashes and no others. It suits small tables."""
    lake, live, sketches = table.lake, table.read(), stored_sketches(table)
    columns = _primitive_columns(table)
    assert sketches.keys() == columns.keys(), f"the sketches are of {list(sketches)}"
    for column, kind in columns.items():
        wanted = java_sketch(lake, kind, (row[column] for row in live))
        stored, right = estimate(lake, sketches[column]), estimate(lake, wanted)
        assert stored == right, f"{column} has {right} values, and its sketch {stored}"
        united = estimate(lake, sketches[column], wanted)
        assert united == right, f"{united - right} hashes of {column} are not Java's"


def planned_distinct_counts(table: Table) -> dict[str, int]:
    """What Spark's cost-based optimizer knows of each column."""
    spark = table.warehouse.spark
    spark.conf.set("spark.sql.cbo.enabled", "true")
    try:
        plan = spark.table(table.name)._jdf.queryExecution().optimizedPlan()
        columns = plan.stats().attributeStats().iterator()
    finally:
        spark.conf.unset("spark.sql.cbo.enabled")
    counts = {}
    while columns.hasNext():
        column = columns.next()
        distinct = column._2().distinctCount()
        if distinct.isDefined():
            counts[column._1().name()] = int(str(distinct.get()))
    return counts


def numbered_rows(columns: Mapping[str, str], numbers: Iterable[int]) -> list[Row]:
    """A row for each number. Different numbers give different values, in all but a boolean."""
    return [
        {column: _numbered(kind.removesuffix("!"), number) for column, kind in columns.items()}
        for number in numbers
    ]


def numbered_counts(columns: Mapping[str, str], numbers: int) -> dict[str, int]:
    """The true distinct counts of `numbered_rows`, for so many different numbers."""
    return {column: 2 if kind == "boolean" else numbers for column, kind in columns.items()}


def _numbered(kind: str, number: int) -> Any:
    # Half of the values are negative, or before 1970, and they take various numbers of bytes.
    signed = number if number % 2 else -number
    moment = datetime(1970, 1, 1) + timedelta(microseconds=signed * 1_000_003)
    match kind.partition("(")[0]:
        case "boolean":
            return signed > 0
        case "int" | "long":
            return signed
        case "float" | "double":
            return str(signed / 8)
        case "decimal":
            return str(Decimal(signed) / 4)
        case "date":
            return (date(1970, 1, 1) + timedelta(days=signed)).isoformat()
        case "time":
            return moment.time().isoformat()
        case "timestamp":
            return moment.isoformat()
        case "timestamptz":
            return f"{moment.isoformat()}Z"
        case "string":
            return f"névé {number}"
        case "uuid":
            return str(UUID(int=number * (2**100 + 1)))
        case "fixed[3]" | "binary":
            return f"{number:06x}"
    raise ValueError(f"there are no numbered values of type {kind}")


def _primitive_columns(table: JavaTable) -> dict[str, str]:
    fields = table.java().schema().columns()
    return {it.name(): it.type().toString() for it in fields if it.type().isPrimitiveType()}


def _single_value_bytes(lake: Lake, kind: str, java_type: Any, value: Any) -> bytes:
    """The bytes that the spec gives a value in a bound, which are those that a sketch hashes."""
    if kind in PACKING:
        return struct.pack(PACKING[kind], value)
    if kind in FLOAT_PACKING:
        return struct.pack(FLOAT_PACKING[kind], float(value))
    if kind.startswith(("binary", "fixed")):
        return bytes.fromhex(value)
    literal = lake.iceberg.expressions.Expressions.lit(value).to(java_type)
    return bytes(lake.iceberg.util.ByteBuffers.toByteArray(literal.toByteBuffer()))


def _datasketches(lake: Lake) -> Any:
    """The copy in Iceberg's Spark jar."""
    return lake.iceberg.shaded.org.apache.datasketches
