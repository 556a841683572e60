"""Sort and z-order compaction, judged by a sort in plain Python and by what other engines read."""

import pytest

pytest.register_assert_rewrite("tests.clustering.checks")
