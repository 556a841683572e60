"""Trino reads pages that icepress took over as another writer had compressed them."""

import pyarrow as pa
import pytest

from tests.support.cleanup.tables import Subject
from tests.support.compaction.plain_pages import add_plain_files, spliced_pages
from tests.support.java.tables import Lake
from tests.trino.server import Trino
from tests.trino.tables import compact
from tests.trino.test_codecs import SCHEMA, assert_trino_reads, batch


@pytest.mark.parametrize("is_optional", [True, False])
def test_spliced_pages(trino: Trino, lake: Lake, name: str, is_optional: bool) -> None:
    stored = SCHEMA.set(2, pa.field("text", pa.string(), is_optional))
    batches = [batch(first_id, 2000).cast(stored) for first_id in (0, 2000, 4000)]
    written = lake.warehouse.create(SCHEMA, name)
    add_plain_files(written, batches)
    inputs = written.data_files()

    table = Subject(lake, name)
    compact(table, "--rewrite-all")

    assert spliced_pages(inputs, written.data_files(), "text") == [True] * 3
    assert_trino_reads(trino, table, batches)
