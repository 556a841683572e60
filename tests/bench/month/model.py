"""The rows that a table must hold, kept apart from any reader of it."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

from tests.bench.month.rows import Row


class Fingerprint(NamedTuple):
    """What tests/bench/java/RowFingerprint.java also computes. The order of rows has no effect."""

    rows: int
    hash_sum: int


class Model:
    def __init__(self) -> None:
        self._hash_by_key: dict[int, int] = {}

    def put(self, rows: Iterable[Row]) -> None:
        """Adds rows, each in the place of any earlier row with its key."""
        for row in rows:
            text = "|".join(map(str, row))
            digest = hashlib.sha256(text.encode()).digest()
            self._hash_by_key[row.id] = int.from_bytes(digest[:8], "big")

    def fingerprint(self) -> Fingerprint:
        return Fingerprint(len(self._hash_by_key), sum(self._hash_by_key.values()) % 2**64)
