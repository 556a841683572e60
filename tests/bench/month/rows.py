"""The rows of every table: orders of about 100 bytes each, once they are compressed."""

from base64 import b64encode
from random import Random
from typing import NamedTuple

ROW_BYTES = 100
CUSTOMERS = 1_000_000
PRODUCTS = 100_000
STATUSES = ("placed", "paid", "packed", "shipped", "returned")
# Random bytes compress as well in a small file as in a large one, so merging saves only footers.
PAYLOAD_BYTES = 66

# The Iceberg types of the columns of `Row`. Their field ids count from 1.
COLUMNS = {
    "id": "long",
    "happened_at": "timestamptz",
    "customer": "long",
    "product": "long",
    "cents": "long",
    "status": "string",
    "session": "string",
    "payload": "string",
}
FIELD_IDS = {name: number for number, name in enumerate(COLUMNS, start=1)}
KEY = "id"


class Row(NamedTuple):
    id: int
    happened_at: int
    """In microseconds since the Unix epoch."""
    customer: int
    product: int
    cents: int
    status: str
    session: str
    payload: str


def random_row(random: Random, key: int, happened_ms: int) -> Row:
    return Row(
        id=key,
        happened_at=happened_ms * 1000,
        customer=random.randrange(CUSTOMERS),
        product=random.randrange(PRODUCTS),
        cents=random.randrange(100_000),
        status=random.choice(STATUSES),
        session=random.randbytes(16).hex(),
        payload=b64encode(random.randbytes(PAYLOAD_BYTES)).decode(),
    )
