"""Tests sort and z-order compaction, against a sort in plain Python and what other engines read."""

import pytest

pytest.register_assert_rewrite("tests.sorting.checks")
