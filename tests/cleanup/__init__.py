"""Expiry, orphan removal, manifest rewrites and `maintain`, on local disk with a SQLite catalog."""

import pytest

pytest.register_assert_rewrite("tests.vacuum.tables", "tests.vacuum.runs")
