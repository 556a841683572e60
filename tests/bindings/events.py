"""A table on which each lifecycle step has work, and the options that switch the steps on."""

from datetime import UTC, date, datetime, timedelta

import pyarrow as pa

from tests.support.cleanup.clock import pass_days
from tests.support.warehouse import Table, Warehouse

OLD_DAY = date(2001, 1, 1)
IN_DATE_IDS = range(30, 1030)
STEPS = ["expire_rows", "erase", "tag", "recompress", "statistics"]
OPTIONS_BY_STEP = {
    "expire_rows": {"row-ttl": "30d", "row-ttl-column": "day"},
    "erase": {"erase-within": "30d"},
    "tag": {"restore-points": "7 daily"},
    "recompress": {"cold-after": "1d"},
    "statistics": {"statistics": "true"},
}
ALL_OPTIONS = {name: value for step in STEPS for name, value in OPTIONS_BY_STEP[step].items()}


def events(warehouse: Warehouse) -> Table:
    """Two uncompressed files from two days ago.

    The first has 10 old rows. The second has 20 old rows, and 1,000 that are in date.
    """
    only_old = _rows(range(10), OLD_DAY)
    in_date = _rows(IN_DATE_IDS, datetime.now(UTC).date() - timedelta(days=2))
    mixed = pa.concat_tables([_rows(range(10, 30), OLD_DAY), in_date])

    properties = {"write.parquet.compression-codec": "uncompressed"}
    table = warehouse.create(only_old.schema, properties=properties)
    table.append(only_old, mixed)
    pass_days(table, 2)
    return table


def ids(table: Table) -> list[int]:
    return sorted(row[0] for row in table.rows(select="id"))


def delete_behind_a_tag(table: Table) -> int:
    """Tags the head as `audit`, deletes the first file's rows, and gives the tagged snapshot."""
    tagged = table.snapshot()["snapshot-id"]
    table.pyiceberg().manage_snapshots().create_tag(tagged, "audit").commit()
    table.pyiceberg().delete("id < 10")
    return tagged


def _rows(numbers: range, day: date) -> pa.Table:
    notes = [f"the note of the event with the number {number}" for number in numbers]
    return pa.table({"id": list(numbers), "day": [day] * len(numbers), "note": notes})
