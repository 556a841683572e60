"""Deletes, format versions, file formats and evolution, with Iceberg Java as the judge."""

import pytest

pytest.register_assert_rewrite("tests.formats.checks")
