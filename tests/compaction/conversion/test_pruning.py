"""A conversion does not read what cannot hold a key. Each test takes that part away."""

from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

import pyarrow.parquet as pq

from tests.compaction.conversion.checks import CONVERTING, checked_conversion, equality_files
from tests.support.java.tables import JavaTable, Lake, rows
from tests.support.paths import local_path
from tests.support.reports import Report

# Java then writes a row group for each 100 rows.
SMALL_ROW_GROUPS = {"write.parquet.row-group-size-bytes": "1"}
BLOOM_FILTER = {
    "write.parquet.bloom-filter-enabled.column.name": "true",
    "write.parquet.bloom-filter-max-bytes": "512",
}


@contextmanager
def zeroed(path: Path, places: list[range]) -> Iterator[None]:
    whole = path.read_bytes()
    damaged = bytearray(whole)
    for place in places:
        damaged[place.start : place.stop] = bytes(len(place))
    path.write_bytes(damaged)
    yield
    path.write_bytes(whole)


def pages_other_than(path: Path, row_group: int, column: str) -> list[range]:
    """The places of all column chunks but one."""
    metadata = pq.read_metadata(path)
    assert metadata.num_row_groups > 1
    places = []
    for group in range(metadata.num_row_groups):
        for number in range(metadata.num_columns):
            chunk = metadata.row_group(group).column(number)
            if (group, chunk.path_in_schema) != (row_group, column):
                start = chunk.dictionary_page_offset or chunk.data_page_offset
                places.append(range(start, start + chunk.total_compressed_size))
    return places


def convert_without(table: JavaTable, path: Path, places: list[range]) -> None:
    def commit() -> Report:
        with zeroed(path, places):
            return table.compact(*CONVERTING)

    checked_conversion(table, commit)
    assert equality_files(table) == []


def test_a_file_whose_bounds_lie_between_the_keys_is_not_opened(lake: Lake) -> None:
    table = lake.create(2)
    for start in (0, 100, 200):
        table.insert(rows(range(start, start + 100)))
    table.delete_keys(rows([99, 200]))
    middle = table.data()[1]

    convert_without(table, local_path(middle.location), [range(middle.size)])


def test_only_the_key_column_of_a_row_group_within_bounds_is_read(lake: Lake) -> None:
    table = lake.create(2, properties=SMALL_ROW_GROUPS)
    table.insert(rows(range(300)))
    table.delete_keys(rows([100, 199]))
    path = local_path(table.data()[0].location)

    convert_without(table, path, pages_other_than(path, 1, "id"))


def test_a_row_group_whose_bloom_filter_lacks_the_key_is_not_read(lake: Lake) -> None:
    table = lake.create(2, properties=SMALL_ROW_GROUPS | BLOOM_FILTER)
    names = [sha256(str(id_).encode()).hexdigest() for id_ in range(300)]
    # This one lies within the bounds of every row group.
    names[150] = "8"
    table.insert([{"id": id_, "name": name} for id_, name in enumerate(names)])
    table.delete_keys([{"name": "8"}], ["name"])
    path = local_path(table.data()[0].location)

    convert_without(table, path, pages_other_than(path, 1, "name"))
