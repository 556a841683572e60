"""Searches a table's files for a string, as an auditor would who trusts no metadata.

Every file is searched as it is stored, and again in each form that it can be decoded to. A file of
an unknown format fails the search, since nothing could be said of it.
"""

import gzip
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import fastavro
import mmh3
import pyarrow as pa
import pyarrow.parquet as pq

from tests.support import duck
from tests.support.manifests import DELETED
from tests.support.parquet_pages import (
    COMPRESSED_SIZE,
    DATA_PAGE_V2,
    UNCOMPRESSED_SIZE,
    first_byte,
    thrift_struct,
)

# Field numbers of PageHeader and of DataPageHeaderV2 in parquet.thrift.
DICTIONARY_PAGE = 7
DEFINITION_LEVELS_SIZE, REPETITION_LEVELS_SIZE, IS_COMPRESSED = 5, 6, 7
THETA_SEED = 9001


@dataclass(frozen=True)
class Trace:
    file: str
    place: str
    """Where in the file, such as "dictionary" or "tombstone"."""


def traces_under(folder: Path, value: str) -> set[Trace]:
    """Searches every file below a folder, with its path. An empty folder's name is not searched."""
    files = {str(path): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    return traces_in(files, value)


def traces_in(files: Mapping[str, bytes], value: str) -> set[Trace]:
    """Searches files, which are given by name."""
    found = set()
    for name, content in files.items():
        if value in name:
            found.add(Trace(name, "name"))
        if value.encode() in content:
            found.add(Trace(name, "stored bytes"))
        found.update(Trace(name, place) for place in _decoded_places(name, content, value))
    return found


def places(traces: Iterable[Trace]) -> set[str]:
    return {trace.place for trace in traces}


def _decoded_places(name: str, content: bytes, value: str) -> Iterator[str]:
    if content.startswith(b"PAR1"):
        yield from _places_in_parquet(content, value)
    elif content.startswith(b"Obj\x01"):
        yield from _places_in_avro(content, value)
    elif content.startswith(b"PFA1"):
        yield from _places_in_puffin(content, value)
    elif ".json" in name:
        is_gzip = content.startswith(b"\x1f\x8b")
        if _holds(json.loads(gzip.decompress(content) if is_gzip else content), value):
            yield "json"
    else:
        raise AssertionError(f"{name} cannot be decoded, and so cannot be searched")


def _holds(decoded: Any, value: str) -> bool:
    """Whether the value is part of any text or bytes in nested lists and dicts."""
    match decoded:
        case str():
            return value in decoded
        case bytes():
            return value.encode() in decoded
        case dict():
            return _holds(list(decoded.items()), value)
        case list() | tuple():
            return any(_holds(item, value) for item in decoded)
    return False


def _places_in_parquet(content: bytes, value: str) -> Iterator[str]:
    file = pq.ParquetFile(BytesIO(content))
    if _holds(file.read().to_pylist(), value):
        yield "row"

    groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
    chunks = [group.column(number) for group in groups for number in range(group.num_columns)]
    for chunk in chunks:
        for place, page in _pages(content, chunk):
            if _holds(page, value):
                yield place

    footer_start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    if _holds(content[footer_start:], value):
        yield "footer"
    # Bloom filters lie between the pages and the footer too, but they hold only bits.
    pages_end = max((first_byte(it) + it.total_compressed_size for it in chunks), default=0)
    if _holds(content[pages_end:footer_start], value):
        yield "page index"

    filtered_columns = {
        chunk.path_in_schema
        for chunk in chunks
        if chunk.bloom_filter_offset and chunk.physical_type == "BYTE_ARRAY"
    }
    if any(_bloom_filter_admits(content, column, value) for column in filtered_columns):
        yield "bloom filter"


def _pages(content: bytes, chunk: pq.ColumnChunkMetaData) -> Iterator[tuple[str, bytes]]:
    """Each page of a column chunk, decompressed. A dictionary may have entries that no row uses."""
    stream = BytesIO(content)
    end = stream.seek(first_byte(chunk)) + chunk.total_compressed_size
    while stream.tell() < end:
        header = thrift_struct(stream)
        page = stream.read(header[COMPRESSED_SIZE])
        details = header.get(DATA_PAGE_V2, {})
        if chunk.compression != "UNCOMPRESSED" and details.get(IS_COMPRESSED, True):
            levels = details.get(DEFINITION_LEVELS_SIZE, 0) + details.get(REPETITION_LEVELS_SIZE, 0)
            size = header[UNCOMPRESSED_SIZE] - levels
            page = pa.decompress(page[levels:], size, chunk.compression.lower(), asbytes=True)
        yield "dictionary" if DICTIONARY_PAGE in header else "data page", page


def _bloom_filter_admits(content: bytes, column: str, value: str) -> bool:
    query = "SELECT bool_and(bloom_filter_excludes) FROM parquet_bloom_probe(?, ?, ?)"
    with NamedTemporaryFile(suffix=".parquet") as copy, duck.connect() as connection:
        copy.write(content)
        copy.flush()
        ((is_excluded,),) = connection.execute(query, [copy.name, column, value]).fetchall()
    return not is_excluded


def _places_in_avro(content: bytes, value: str) -> Iterator[str]:
    records: list[Any] = list(fastavro.reader(BytesIO(content)))
    for record in records:
        if not _holds(record, value):
            continue
        if "manifest_path" in record:
            yield "manifest list"
        elif "data_file" not in record:
            yield "row"
        elif record["status"] == DELETED:
            yield "tombstone"
        else:
            yield "manifest"


def _places_in_puffin(content: bytes, value: str) -> Iterator[str]:
    footer_size = int.from_bytes(content[-12:-8], "little")
    footer = json.loads(content[-12 - footer_size : -12])
    if _holds(footer, value):
        yield "puffin footer"
    for entry in footer["blobs"]:
        blob = content[entry["offset"] : entry["offset"] + entry["length"]]
        if codec := entry.get("compression-codec"):
            blob = pa.CompressedInputStream(pa.BufferReader(blob), codec).read()
        if _holds(blob, value):
            yield "puffin blob"
        if _theta_hash(value) in blob:
            yield "sketch"


def _theta_hash(value: str) -> bytes:
    """What a theta sketch stores for a string. It confirms a guess, as a bloom filter does."""
    first_half, _ = mmh3.hash64(value.encode(), THETA_SEED, signed=False)
    return (first_half >> 1).to_bytes(8, "little")
