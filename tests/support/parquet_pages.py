"""Lists a Parquet file's pages, which no Python library shows."""

from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

# Field numbers of PageHeader in parquet.thrift.
UNCOMPRESSED_SIZE, COMPRESSED_SIZE, DATA_PAGE, DATA_PAGE_V2 = 2, 3, 5, 8
# Type numbers of Thrift's compact protocol.
TRUE, FALSE, I32, I64, BINARY, STRUCT = 1, 2, 5, 6, 8, 12


@dataclass(frozen=True)
class DataPage:
    values: int
    uncompressed_bytes: int


def first_byte(chunk: pq.ColumnChunkMetaData) -> int:
    if chunk.has_dictionary_page:
        return int(chunk.dictionary_page_offset)
    return int(chunk.data_page_offset)


def data_pages(path: Path, column: str) -> list[DataPage]:
    footer, stream, pages = pq.read_metadata(path), BytesIO(path.read_bytes()), []
    for group in range(footer.num_row_groups):
        chunk = footer.row_group(group).column(footer.schema.names.index(column))
        end = stream.seek(first_byte(chunk)) + chunk.total_compressed_size
        while stream.tell() < end:
            header = thrift_struct(stream)
            stream.read(header[COMPRESSED_SIZE])
            if details := header.get(DATA_PAGE) or header.get(DATA_PAGE_V2):
                pages.append(DataPage(details[1], header[UNCOMPRESSED_SIZE]))
    return pages


def thrift_struct(stream: BytesIO) -> dict[int, Any]:
    fields: dict[int, Any] = {}
    number = 0
    while tag := stream.read(1)[0]:
        number, kind = number + (tag >> 4), tag & 0x0F
        if kind in (I32, I64):
            zigzag = _varint(stream)
            fields[number] = (zigzag >> 1) ^ -(zigzag & 1)
        elif kind == BINARY:
            fields[number] = stream.read(_varint(stream))
        elif kind == STRUCT:
            fields[number] = thrift_struct(stream)
        else:
            fields[number] = {TRUE: True, FALSE: False}[kind]
    return fields


def _varint(stream: BytesIO) -> int:
    value = shift = 0
    while (byte := stream.read(1)[0]) & 0x80:
        value |= (byte & 0x7F) << shift
        shift += 7
    return value | byte << shift
