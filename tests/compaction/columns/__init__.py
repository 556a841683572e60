"""Tests tables with shredded variants, geometries and geographies."""

import pytest

pytest.register_assert_rewrite("tests.compaction.columns.checks")
