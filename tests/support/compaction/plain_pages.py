"""Data files whose pages are all plain, as Parquet's Java writer leaves its widest columns."""

from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.io.pyarrow import parquet_file_to_data_file

from tests.support.manifests import Entry
from tests.support.parquet_pages import first_byte
from tests.support.warehouse import Table

# A page's header is written afresh, and is shorter than this.
HEADER_BYTES = 64


def add_plain_files(table: Table, batches: Iterable[pa.Table], hides_nulls: bool = False) -> None:
    """Commits each batch as a file, with a page for each column. The pages are of version 1 and 2
    in turns. If `hides_nulls` is set, the manifests say that no column has a null."""
    for number, batch in enumerate(batches):
        loaded = table.pyiceberg()
        with_ids = loaded.schema().as_arrow()
        fields = [
            field.with_metadata(with_ids.field(field.name).metadata) for field in batch.schema
        ]
        path = table.folder() / "data" / f"plain-{number}.parquet"
        path.parent.mkdir(exist_ok=True)
        pq.write_table(
            batch.cast(pa.schema(fields)),
            path,
            use_dictionary=False,
            data_page_version="2.0" if number % 2 else "1.0",
            compression="zstd",
            # Another level than the table's, so that a second compression gives other bytes.
            compression_level=9,
            write_page_index=True,
        )

        file = parquet_file_to_data_file(loaded.io, loaded.metadata, path.as_uri())
        if hides_nulls:
            file.null_value_counts.update(dict.fromkeys(file.null_value_counts, 0))
        with loaded.transaction() as changes, changes.update_snapshot().fast_append() as append:
            append.append_data_file(file)


def spliced_pages(inputs: Iterable[Entry], outputs: Sequence[Entry], column: str) -> list[bool]:
    """For each input, oldest first, whether an output has its one page of a column unchanged."""
    written = [file.path.read_bytes() for file in outputs]
    found = []
    for file in sorted(inputs, key=lambda file: file.sequence_number):
        footer = pq.read_metadata(file.path)
        chunk = footer.row_group(0).column(footer.schema.names.index(column))
        start = first_byte(chunk)
        body = file.path.read_bytes()[start + HEADER_BYTES : start + chunk.total_compressed_size]
        found.append(any(body in content for content in written))
    return found


def is_required(file: Entry, column: str) -> bool:
    return not pq.read_schema(file.path).field(column).nullable
