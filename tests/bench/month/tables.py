"""The tables whose month is simulated, by the names of their scenarios."""

from dataclasses import dataclass

from tests.bench.workload import Order

MIB = 2**20
FULL_SIZE_TARGET_BYTES = 512 * MIB
ROW_GROUPS_PER_FILE = 4


@dataclass(frozen=True)
class MonthTable:
    title: str
    upserts: bool = False
    by_day: bool = False
    """Whether the table is partitioned by day, and some of its rows arrive late."""
    order: Order | None = None
    format_version: int = 2

    @property
    def target_bytes(self) -> int:
        """The target size of a file. A commit must bring far more bytes of rows than of footers.

        An upsert commit is the larger share of a file, so that table can have the smaller files.
        """
        return 2 * MIB if self.upserts else 8 * MIB

    @property
    def full_size_factor(self) -> float:
        """How many times larger each file would be at Iceberg's default target size."""
        return FULL_SIZE_TARGET_BYTES / self.target_bytes


BY_CUSTOMER = Order(("customer",))
BY_CUSTOMER_AND_PRODUCT = Order(("customer", "product"), curve="zorder")

TABLES = {
    "month-appends": MonthTable("A month of appends"),
    "month-by-day": MonthTable("A month of appends, by day and with late rows", by_day=True),
    "month-sorted": MonthTable("A month of appends, sorted", order=BY_CUSTOMER),
    "month-sorted-by-day": MonthTable(
        "A month of appends, sorted, by day and with late rows", by_day=True, order=BY_CUSTOMER
    ),
    "month-zorder": MonthTable("A month of appends, z-ordered", order=BY_CUSTOMER_AND_PRODUCT),
    "month-upserts-v2": MonthTable("A month of upserts, on format version 2", upserts=True),
    "month-upserts-v3": MonthTable(
        "A month of upserts, on format version 3", upserts=True, format_version=3
    ),
}
