"""Random settings for a table, and for each of the two Parquet writers."""

from io import BytesIO
from random import Random
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tests.differential.schemas import Field

# Iceberg's name and PyArrow's. Java has no Brotli codec.
CODECS = {
    "zstd": "zstd",
    "snappy": "snappy",
    "gzip": "gzip",
    "lz4_raw": "lz4",
    "uncompressed": "none",
}
CODEC = "write.parquet.compression-codec"
METRICS_MODES = ("none", "counts", "full", "truncate(1)", "truncate(3)", "truncate(16)")
ENCODINGS = {
    "BOOLEAN": ["PLAIN", "RLE"],
    "INT32": ["PLAIN", "DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
    "INT64": ["PLAIN", "DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
    "FLOAT": ["PLAIN", "BYTE_STREAM_SPLIT"],
    "DOUBLE": ["PLAIN", "BYTE_STREAM_SPLIT"],
    "BYTE_ARRAY": ["PLAIN", "DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"],
    "FIXED_LEN_BYTE_ARRAY": ["PLAIN", "DELTA_BYTE_ARRAY", "BYTE_STREAM_SPLIT"],
}


def table_properties(rng: Random, uniform: bool) -> dict[str, str]:
    """A `uniform` table has row groups so small that its writers' are worth keeping whole."""
    choices: dict[str, list[Any]] = {
        CODEC: list(CODECS),
        "write.parquet.page-size-bytes": [None, 256, 2048],
        "write.parquet.page-row-limit": [None, 7, 32, 100],
        "write.parquet.row-group-size-bytes": [2048, 8192] if uniform else [None, None, 16384],
        "write.parquet.row-group-limit": [None, None, None, 50, 150],
        "write.parquet.dict-size-bytes": [None, None, 64, 1024],
        "write.parquet.bloom-filter-max-bytes": [64, 1024, 4096],
        "write.metadata.metrics.default": [*[None] * 6, *METRICS_MODES],
        "write.metadata.metrics.max-inferred-column-defaults": [*[None] * 8, 3],
        "write.metadata.compression-codec": [None, None, None, "gzip"],
        "write.avro.compression-codec": [None, "snappy", "zstd", "uncompressed"],
        "write.object-storage.enabled": [None, None, None, "true"],
        "commit.manifest.target-size-bytes": [None, None, None, 30_000],
    }
    chosen = {key: rng.choice(values) for key, values in choices.items()}
    return {key: str(value) for key, value in chosen.items() if value is not None}


def column_properties(rng: Random, schema: Field) -> dict[str, str]:
    properties = {}
    bloom_share, mode_share = rng.choice([0, 0.3, 1]), rng.choice([0, 0.3])
    for field in schema.descendants(through_collections=False):
        if field.is_primitive and rng.random() < bloom_share:
            properties[f"write.parquet.bloom-filter-enabled.column.{field.name}"] = "true"
        if field.is_primitive and rng.random() < mode_share:
            properties[f"write.metadata.metrics.column.{field.name}"] = rng.choice(METRICS_MODES)
    return properties


def java_settings(rng: Random, codec: str) -> dict[str, str]:
    return {
        CODEC: codec,
        "write.parquet.page-version": rng.choice(["v1", "v2"]),
        "parquet.enable.dictionary": rng.choice(["true", "true", "false"]),
        # A small dictionary overflows, and the chunk goes on in another encoding.
        "write.parquet.dict-size-bytes": rng.choice(["100", "600", "2097152"]),
        "write.parquet.page-row-limit": rng.choice(["10", "50", "20000"]),
        "write.parquet.row-group-size-bytes": rng.choice(["4096", "134217728"]),
    }


def arrow_settings(rng: Random, rows: pa.Table, codec: str, uniform: bool) -> dict[str, Any]:
    """Arguments for `write_table`."""
    settings: dict[str, Any] = {
        "store_decimal_as_integer": uniform or rng.random() < 0.5,
        "store_schema": rng.random() < 0.5,
    }
    empty = BytesIO()
    pq.write_table(rows.slice(0, 0), empty, **settings)
    types = {it.path: it.physical_type for it in pq.read_metadata(empty).schema}
    dictionary_share, bloom_share = rng.choice([0, 0.5, 1]), rng.choice([0, 0.5, 1])
    in_dictionary = [path for path in types if rng.random() < dictionary_share]
    with_bloom = [it for it in types if types[it] != "BOOLEAN" and rng.random() < bloom_share]
    return settings | {
        "compression": CODECS[codec],
        "data_page_version": rng.choice(["1.0", "2.0"]),
        "use_dictionary": in_dictionary,
        "column_encoding": {
            path: rng.choice(ENCODINGS[kind])
            for path, kind in types.items()
            if path not in in_dictionary
        },
        "dictionary_pagesize_limit": rng.choice([None, None, 100]),
        "row_group_size": rng.choice([None, None, 40, 130]),
        "data_page_size": rng.choice([None, 200]),
        "max_rows_per_page": rng.choice([None, 11, 64]),
        "write_batch_size": rng.choice([None, 16]),
        "write_statistics": rng.random() < (0.95 if uniform else 0.8),
        "write_page_index": rng.random() < (0.9 if uniform else 0.5),
        "write_page_checksum": rng.random() < 0.5,
        "bloom_filter_options": {path: {"ndv": len(rows)} for path in with_bloom},
    }
